"""`reconciler classify`."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from reconciler.cli.importing import path_named
from reconciler.cli.options import DEFAULT_PATHS, Env, ExitCode, Format, Output, SandboxFile
from reconciler.cli.output import emit
from reconciler.cli.target import connecting_to
from reconciler.contracts import load
from reconciler.contracts.loader import no_contracts
from reconciler.engine.classify import propose
from reconciler.formats.documents import new_document
from reconciler.importing.rules_file import rules_text
from reconciler.importing.saving import save_all
from reconciler.model import codes
from reconciler.model.findings import Level, ReconcilerError, error
from reconciler.reports import findings
from reconciler.reports.proposals import encode_proposals, proposal_lines
from reconciler.reports.terminal import Line


def classify(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="A catalog, a schema or a table. Default: the project's catalogs."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A new NAME.classify.yaml for the rules.")] = None,
    project: Annotated[
        str | None,
        typer.Option("--contracts", metavar="PATH", help="The project's folder. Default: contracts, if it is there."),
    ] = None,
    env: Env = None,
    sandbox: SandboxFile = None,
    output: Output = Format.TEXT,
) -> ExitCode:
    """Propose rules for columns that look like PII.

    Goes by names, comments, types, lineage and class.* tags. Reads no data, and writes nothing to Unity Catalog.
    """
    asked = list(map(path_named, names or ()))
    if out and not out.name.endswith((".classify.yaml", ".classify.yml")):
        raise ReconcilerError(error(codes.USAGE, f"{out} would not load as rules.", "Name it NAME.classify.yaml."))
    if out and os.path.lexists(out):
        raise ReconcilerError(error(codes.FILE_EXISTS, f"{out} is there already.", "Choose another --out."))
    if project and not os.path.lexists(project):
        raise ReconcilerError(no_contracts(project))
    contracts = load([project or DEFAULT_PATHS[0]], env, allow_empty=True)
    opened, (tables, rules, found) = propose(contracts, asked, connecting_to(sandbox))
    written = save_all({out: rules_text(rules)}, force=False) if out and rules else []
    failed = any(finding.level is Level.ERROR for finding in found)
    document = new_document(
        "classify",
        found,
        complete=not failed,
        target=asdict(opened.target),
        connection=asdict(opened.connection),
        tables_checked=tables,
        **encode_proposals(rules),
        file=written[0].as_posix() if written else None,
    )
    columns = findings.count(sum(len(rule.columns) for rule in rules), "column")
    what = f"Proposed {findings.count(len(rules), 'rule')} for {columns}" if rules else "Nothing to propose"
    saved = f" Wrote {out}." if written else " --out NAME.classify.yaml writes them." * bool(rules)
    lines: list[Line] = [
        findings.heading("Likely PII in", opened.target, opened.connection),
        *proposal_lines(rules),
        *findings.about_the_run(found),
        [],
        [(f"{what}; {findings.count(tables, 'table')} checked.{saved}", "bold")],
        *findings.incomplete(found),
    ]
    emit(output, document, lines)
    return ExitCode.FAILED if failed else ExitCode.OK

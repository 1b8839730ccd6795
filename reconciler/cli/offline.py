"""The commands that need no workspace: validate, validate-bundle, render and show."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
import yaml

from reconciler import clock, kinds
from reconciler.cli.options import (
    DEFAULT_PATHS,
    DbtManifest,
    DocumentFormat,
    DocumentOutput,
    Env,
    ExitCode,
    Format,
    Output,
    Paths,
    ReportFormat,
    ReportOutput,
    UnusedSandboxFile,
)
from reconciler.cli.output import emit
from reconciler.cli.pipelines import CompareWith, Form, RenderAs, dotted_names, render_rules, with_breaking_changes
from reconciler.contracts import Contracts, load
from reconciler.engine.dbt import with_conflicts
from reconciler.formats import documents, plan_file
from reconciler.importing import yaml_text
from reconciler.model import codes
from reconciler.model.findings import Finding, Level, ReconcilerError, error
from reconciler.model.securables import SECURABLES
from reconciler.model.state import Listing
from reconciler.model.wording import with_article
from reconciler.odcs.export import as_odcs, not_exported
from reconciler.planning.declared import declared_changes, in_script_order
from reconciler.planning.grant_sets import spread
from reconciler.reports import findings, terminal
from reconciler.reports.changes import grouped
from reconciler.reports.render import as_lines
from reconciler.reports.script import script


def validate(
    paths: Paths = None,
    env: Env = None,
    output: ReportOutput = ReportFormat.TEXT,
    _: UnusedSandboxFile = None,
    base: CompareWith = None,
    dbt: DbtManifest = None,
) -> ExitCode:
    """Check contract files, offline. Reports every error at once."""
    contracts = load(paths or DEFAULT_PATHS, env)
    if base is not None:
        contracts = with_breaking_changes(contracts, base)
    if dbt is not None:
        contracts = with_conflicts(contracts, dbt)
    bundles = [
        {
            "securable": str(each.name),
            "securable_type": each.name.type,
            "source": str(each.source),
            "operations": each.operations,
            "metadata": each.metadata,
        }
        for each in contracts.objects
    ]
    document = documents.new_document(
        "validate", contracts.findings, environment=contracts.environment.name, bundles=bundles
    )
    emit(output, document, _validated(contracts))
    return ExitCode.OK


def validate_bundle(
    prefix: Annotated[str, typer.Argument(metavar="PREFIX", help="The bundle's path, less .access.yaml and the like.")],
    env: Env = None,
    output: ReportOutput = ReportFormat.TEXT,
    _: UnusedSandboxFile = None,
) -> ExitCode:
    """Check one bundle, offline."""
    return validate([prefix], env, output)


def render(
    paths: Paths = None,
    env: Env = None,
    output: Output = Format.TEXT,
    _: UnusedSandboxFile = None,
    form: RenderAs = None,
) -> ExitCode:
    """Print the SQL for everything declared, offline.

    It has the forms that plain tables take. With --as, it prints a pipeline's SQL or an ODCS contract instead.
    """
    contracts = load(paths or DEFAULT_PATHS, env)
    if form is Form.ODCS:
        return _render_odcs(contracts, output)
    if form is not None:
        return render_rules(contracts, form, output)
    spread_out = spread(contracts, Listing())
    in_sql = [each for each in spread_out if each.name.type in SECURABLES and SECURABLES[each.name.type].objects]
    changes = declared_changes(in_sql, contracts.environment, clock.now())
    by_name = {own[0].securable: own for own in grouped(changes, lambda change: change.securable).values()}
    statements = [
        (str(name), kinds.write(batch, name.type).text)
        for name in in_script_order(by_name)
        for batch in kinds.batches(by_name[name], name.type)
    ]
    globs = dict.fromkeys(s for each in contracts.grant_sets if each.in_scope for s in each.globs.values())
    globs |= dict.fromkeys(rule.source for rule in contracts.rules if rule.in_scope)
    unmatched = (
        Finding(codes.NOT_RENDERED, Level.NOTE, "A glob is matched only against a catalog.", source=s) for s in globs
    )
    over_rest = (
        Finding(
            codes.NOT_RENDERED,
            Level.NOTE,
            f"{with_article(each.name.type.noun).capitalize()} is written over REST, not in SQL.",
            source=each.source,
        )
        for each in contracts.objects
        if each.name.type not in SECURABLES or SECURABLES[each.name.type].collection
    )
    contracts = replace(contracts, findings=(*contracts.findings, *unmatched, *over_rest, *dotted_names(contracts)))
    environment = contracts.environment.name
    if output is Format.JSON:
        listed = [{"securable": name, "statement": statement} for name, statement in statements]
        emit(
            output, documents.new_document("render", contracts.findings, environment=environment, statements=listed), []
        )
    else:
        terminal.show(findings.standalone(contracts.findings), sys.stderr)
        sys.stdout.write(script(statements, environment))
    return ExitCode.OK


def show(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A saved plan, or any saved JSON output.")],
    output: DocumentOutput = DocumentFormat.TEXT,
    _: UnusedSandboxFile = None,
) -> ExitCode:
    """Render a saved plan or report, offline."""
    document = plan_file.read_unedited(file)
    emit(output, document, as_lines(document))
    return ExitCode.OK


def _render_odcs(contracts: Contracts, output: Format) -> ExitCode:
    tables = [each for each in contracts.objects if each.name.is_table]
    if len(tables) != 1:
        message = f"--as odcs writes one table's bundle, and the paths hold {len(tables):,}."
        raise ReconcilerError(error(codes.USAGE, message, "Give that bundle's prefix."))
    text, found = yaml_text.dump(as_odcs(tables[0])), [*contracts.findings, *not_exported(tables[0])]
    if output is Format.JSON:
        environment, contract = contracts.environment.name, yaml.safe_load(text)
        emit(output, documents.new_document("render", found, environment=environment, contract=contract), [])
    else:
        terminal.show(findings.standalone(found), sys.stderr)
        sys.stdout.write(text)
    return ExitCode.OK


def _validated(contracts: Contracts) -> Iterator[terminal.Line]:
    yield from findings.standalone(contracts.findings)
    environment = f" for environment {name}" if (name := contracts.environment.name) else ""
    bundles = sum(sum(feed.in_scope for feed in each.feeds) or 1 for each in contracts.objects)
    bundles += len({each.source for each in contracts.grant_sets if each.in_scope})
    bundles += len({rule.source.file for rule in contracts.rules if rule.in_scope})
    yield [(f"Valid: {findings.count(bundles, 'bundle')}{environment}.", "bold green")]

"""`reconciler access`."""

import os
import sys
from dataclasses import asdict
from typing import Annotated

import typer

from reconciler.cli.options import DEFAULT_PATHS, Env, ExitCode, SandboxFile, TableFormat, TableOutput
from reconciler.cli.output import emit
from reconciler.cli.target import connecting_to
from reconciler.contracts import load
from reconciler.contracts.loader import no_contracts
from reconciler.engine.access import access_report
from reconciler.formats.documents import new_document
from reconciler.formats.review import encode_access
from reconciler.model import codes
from reconciler.model.findings import Level, ReconcilerError, error, is_complete
from reconciler.model.names import name_parts
from reconciler.reports import findings, terminal
from reconciler.reports.access import access_csv, access_lines


def access(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A table or volume, a schema or a catalog.")
    ] = None,
    principal: Annotated[
        str | None, typer.Option(metavar="P", help="Only this user, group or service principal.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Cover the project's catalogs; with no project, every catalog.")
    ] = False,
    project: Annotated[
        str | None,
        typer.Option("--contracts", metavar="PATH", help="The project's folder. Default: contracts, if it is there."),
    ] = None,
    env: Env = None,
    sandbox: SandboxFile = None,
    output: TableOutput = TableFormat.TEXT,
) -> ExitCode:
    """Say who can read, write and manage what today.

    Shows the grants that each ability comes through. Give a NAME, --principal or --all. Writes nothing.
    """
    parts = name_parts(name or "x")
    if (
        not (name or principal or everything)
        or (name and everything)
        or len(parts) > 3
        or not all(parts)
        or "${" in (name or "")
    ):
        raise ReconcilerError(
            error(codes.USAGE, "Give a name such as main.sales.orders, or --principal, or --all.", "See --help.")
        )
    if project and not os.path.lexists(project):
        raise ReconcilerError(no_contracts(project))
    contracts = load([project or DEFAULT_PATHS[0]], env, allow_empty=True)
    opened, entries, found = access_report(contracts, parts if name else None, principal, connecting_to(sandbox))
    if output is TableFormat.CSV:
        terminal.show(
            [findings.heading("Access in", opened.target, opened.connection), *findings.about_the_run(found)],
            sys.stderr,
        )
        sys.stdout.write(access_csv(entries))
    else:
        listed = [
            {key: value for key, value in encode_access(each).items() if key not in ("direction", "already_reads")}
            for each in entries
        ]
        place = {"target": asdict(opened.target), "connection": asdict(opened.connection)}
        document = new_document("access", found, complete=is_complete(found), **place, access=listed)
        emit(
            output,
            document,
            [findings.heading("Access in", opened.target, opened.connection), *access_lines(entries, found)],
        )
    return ExitCode.FAILED if any(finding.level is Level.ERROR for finding in found) else ExitCode.OK

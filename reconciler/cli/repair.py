"""`reconciler repair`."""

from contextlib import closing
from typing import Annotated

import typer

from reconciler.cli.options import (
    DEFAULT_PATHS,
    ContractsPath,
    Env,
    ExitCode,
    JournalFile,
    ReportFormat,
    ReportOutput,
    SandboxFile,
)
from reconciler.cli.output import ApplyProgress, emit
from reconciler.cli.signals import stopping_on_signals
from reconciler.cli.target import connecting_to
from reconciler.engine import repair as engine
from reconciler.evidence.journal import Journal
from reconciler.formats.documents import encode_result
from reconciler.reports import text


def repair(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Tables, schemas or catalogs. Default: all.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="The last commit applied, where no ledger says which it is.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what it would write, and write nothing.")] = False,
    contracts: ContractsPath = DEFAULT_PATHS[0],
    journal_file: JournalFile = None,
    env: Env = None,
    sandbox: SandboxFile = None,
    output: ReportOutput = ReportFormat.TEXT,
) -> ExitCode:
    """Put back the protection that a rebuild took.

    Also ends expired grants. Follows the last applied commit, and needs no approval since it can only close.
    Exits 2 if the rest needs a plan.
    """
    request = engine.Request(names or (), contracts, env, base, connecting_to(sandbox))
    if dry_run:
        result = engine.repair(request, None)
    else:
        with closing(Journal(journal_file)) as journal, ApplyProgress() as progress:
            result = engine.repair(request, engine.Writing(journal, progress, stopping_on_signals))
    emit(output, encode_result(result), text.result_lines(result))
    if not result.succeeded:
        return ExitCode.FAILED
    return ExitCode.DIFFERENCES if result.leaves_work else ExitCode.OK

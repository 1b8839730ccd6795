"""`reconciler mark-applied`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from reconciler.cli.options import DEFAULT_PATHS, Env, ExitCode, SandboxFile
from reconciler.cli.target import connecting_to
from reconciler.contracts import load
from reconciler.engine.mark_applied import move_tag
from reconciler.evidence.journal import DEFAULT_FOLDER
from reconciler.formats.documents import encode_plan
from reconciler.model import codes
from reconciler.model.changes import Origin
from reconciler.model.findings import ReconcilerError, error
from reconciler.reports import terminal, text
from reconciler.reports.findings import count


def mark_applied(
    path: Annotated[str, typer.Argument(metavar="[PATH]", help="The whole project.")] = DEFAULT_PATHS[0],
    journal: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help=f"The apply's journal, or a folder of them. Default: {DEFAULT_FOLDER}."),
    ] = None,
    env: Env = None,
    sandbox: SandboxFile = None,
) -> ExitCode:
    """Move the base here, for each object that is applied.

    Plans again, and moves the local tag reconciler/applied/ENV. Exits 2 if merged changes are pending.
    """
    contracts = load([path], env, with_history=True)
    if sandbox is not None and contracts.environment.name and contracts.environment.sandbox is None:
        message = f"A rehearsal on a sandbox says nothing of what is applied to '{contracts.environment.name}'."
        raise ReconcilerError(
            error(codes.WRONG_TARGET, message, "Leave out --sandbox, or choose a sandbox's environment.")
        )
    made, tag, base, pending, moves = move_tag(contracts, path, journal, connecting_to(sandbox))
    comparison, head = made.comparison, base.commit
    where = f"{made.connection.kind} {made.connection.location}"
    if comparison.complete and not pending:
        state = (
            "Only drift is left to repair"
            if any(change.origin is Origin.DRIFT for change in comparison.pending)
            else "Nothing is pending"
        )
        terminal.show([[(f"{state} in {where}. The tag {tag} is now at {head[:7]}.", "bold green")]], sys.stdout)
        return ExitCode.OK
    why = f"{count(len(pending), 'change')} pending" if comparison.complete else "not all was checked"
    but = f", but for {count(len(base.behind), 'object')}" if base.behind else ""
    said = f"The tag {tag} is now at {head[:7]}{but}: {why}." if moves else f"The tag {tag} stays where it is: {why}."
    terminal.show([*text.plan_lines(made, encode_plan(made, "plan")["digest"]), [(said, "bold yellow")]], sys.stdout)
    return ExitCode.DIFFERENCES if comparison.complete else ExitCode.FAILED

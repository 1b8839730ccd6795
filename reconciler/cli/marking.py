"""`reconciler mark-applied`."""

import sys
from typing import Annotated

import typer

from reconciler import clock
from reconciler.cli.options import DEFAULT_PATHS, Env, ExitCode, SandboxFile
from reconciler.cli.planning import make_plan
from reconciler.contracts import load
from reconciler.contracts.loader import absolute
from reconciler.git.recall import repository_of
from reconciler.git.repository import applied_tag
from reconciler.git.snapshots import snapshots_of
from reconciler.model.findings import ReconcilerError, error
from reconciler.model.plan import WRONG_TARGET, Base
from reconciler.planning.documents import encode_plan
from reconciler.reports import terminal, text
from reconciler.reports.findings import count


def mark_applied(
    path: Annotated[str, typer.Argument(metavar="[PATH]", help="The whole project.")] = DEFAULT_PATHS[0],
    env: Env = None,
    sandbox: SandboxFile = None,
) -> ExitCode:
    """Move the base here, if nothing is pending.

    Plans again, and moves the local tag reconciler/applied/ENV. Exits 2 if changes are pending.
    """
    contracts = load([path], env, with_history=True)
    if sandbox is not None and contracts.environment.name and contracts.environment.sandbox is None:
        message = f"A rehearsal on a sandbox says nothing of what is applied to '{contracts.environment.name}'."
        raise ReconcilerError(error(WRONG_TARGET, message, "Leave out --sandbox, or choose a sandbox's environment."))
    repository, tag = repository_of(contracts), applied_tag(contracts.environment.name)
    if contracts.roots != (absolute(path),):
        raise ReconcilerError(error("usage", f"'{path}' is a part of a project.", "The tag stands for the whole."))
    head = repository.commit("HEAD")
    if head is None or repository.has_uncommitted_contracts(contracts.roots):
        raise ReconcilerError(error("git", "The contracts have changes that are not committed.", "Commit them."))
    # From before the read: a table that is made later has not been seen, and its grants are no repairs.
    started = clock.now()
    made = make_plan([path], env, sandbox, tag)
    comparison, old = made.comparison, repository.base(tag, contracts.environment.name)
    where = f"{made.connection.kind} {made.connection.location}"
    metastore = made.target.metastore if made.connection.kind == "workspace" else None
    if old is not None and old.metastore not in (None, metastore):
        message = f"The tag {tag} is for metastore {old.metastore}, and this is {where}."
        raise ReconcilerError(error(WRONG_TARGET, message, "If the environment has really moved, delete the tag."))
    with snapshots_of(repository, contracts) as snapshots:
        snapshots.at(head)  # a base that does not load from git alone would name no reviewers
    if comparison.pending or not comparison.complete:
        why = f"{count(len(comparison.pending), 'change')} pending" if comparison.complete else "not all was checked"
        lines = text.plan_lines(made, encode_plan(made, "plan")["digest"])
        terminal.show([*lines, [(f"The tag {tag} stays where it is: {why}.", "bold yellow")]], sys.stdout)
        return ExitCode.DIFFERENCES if comparison.complete else ExitCode.FAILED
    waiting = frozenset(change.securable.label for change in comparison.waiting)
    repository.tag(tag, Base(head, started, waiting, metastore), f"Applied to {made.target}.")
    terminal.show([[(f"Nothing is pending in {where}. The tag {tag} is now at {head[:7]}.", "bold green")]], sys.stdout)
    return ExitCode.OK

"""The steps of `mark-applied`: plan again, and move the base's tag for each object that is applied."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from reconciler import clock
from reconciler.contracts import Contracts
from reconciler.contracts.loader import absolute
from reconciler.engine.base import history_from, ledger_in_force
from reconciler.engine.plan import plan_against, refuse_bad_input
from reconciler.engine.target import Connect, when_needed
from reconciler.evidence.journal import DEFAULT_FOLDER, read_journals
from reconciler.formats.documents import decode_change
from reconciler.git.history import ProjectHistory, repository_of
from reconciler.git.repository import applied_tag
from reconciler.git.snapshots import snapshots_of
from reconciler.github.job import Job
from reconciler.kinds import declares_anything
from reconciler.model import codes
from reconciler.model.base import Base
from reconciler.model.changes import Change
from reconciler.model.findings import ReconcilerError, error
from reconciler.model.names import most_specific
from reconciler.model.plan import Plan, Status
from reconciler.planning import bases

_MISSING = (codes.MISSING_TABLE, codes.MISSING_OBJECT)


class MarkResult(NamedTuple):
    plan: Plan
    tag: str
    base: Base  # at HEAD
    pending: Sequence[Change]
    moved: bool


def move_tag(contracts: Contracts, path: str, journal: Path | None, connect: Connect) -> MarkResult:
    repository, tag = repository_of(contracts), applied_tag(contracts.environment.name)
    if contracts.roots != (absolute(path),):
        raise ReconcilerError(error(codes.USAGE, f"'{path}' is a part of a project.", "The tag stands for the whole."))
    head = repository.commit("HEAD")
    if head is None or repository.has_uncommitted_contracts(contracts.roots):
        raise ReconcilerError(error(codes.GIT, "The contracts have changes that are not committed.", "Commit them."))
    # From before the read: a table that is made later has not been seen, and its grants are no repairs.
    started = clock.now()
    with when_needed(connect, contracts.environment) as target:
        history = history_from(contracts, [path], tag, ledger_in_force(contracts, target))
        made = refuse_bad_input(plan_against(history, [path], target()))
    if history.ledger and history.ledger.problem:
        raise ReconcilerError(history.ledger.problem)
    comparison, old = made.comparison, history.base
    where = f"{made.connection.kind} {made.connection.location}"
    metastore = made.target.metastore if made.connection.kind == "workspace" else None
    if old is not None and old.metastore not in (None, metastore):
        message = f"The tag {tag} is for metastore {old.metastore}, and this is {where}."
        raise ReconcilerError(
            error(codes.WRONG_TARGET, message, "If the environment has really moved, delete the tag.")
        )
    with snapshots_of(repository, contracts) as snapshots:
        snapshots.at(head)  # a base that does not load from git alone would name no reviewers
    pending = bases.unapplied(comparison, () if history.ledger else _done(made, journal))
    new = replace(bases.moved(old and (old.marked or old), comparison, pending, head, started), metastore=metastore)
    moves = (comparison.complete and not pending) or _anything_applied(new, history, made, pending)
    if moves:
        repository.tag(tag, new, f"Applied to {made.target}.")
    return MarkResult(made, tag, new, pending, moves)


def _done(made: Plan, journal: Path | None) -> list[Change]:
    """With no ledger, only a journal shows that a change which takes no statement was approved."""
    asked = [change for change in made.comparison.pending if not change.kind.is_written]
    if not asked or (journal is None and Job.current()):
        return asked  # a workflow that passes no journal runs this only when its elevated job has succeeded
    place, target = journal or DEFAULT_FOLDER, made.target
    since = made.inputs.base and min(each.applied_at for each in (made.inputs.base, *made.inputs.base.behind.values()))
    runs, _ = read_journals([place] if place.exists() else [])
    return [
        decode_change(change)
        for run in sorted(runs, key=lambda run: run.fields["started_at"])  # a grant's latest expiry counts
        if (run.fields["environment"], run.fields["metastore"]) == (target.environment, target.metastore)
        if not since or datetime.fromisoformat(run.fields["started_at"]) >= since
        for change in run.changes
        if change["status"] == Status.DONE
    ]


def _anything_applied(new: Base, history: ProjectHistory, made: Plan, pending: Sequence[Change]) -> bool:
    """Whether anything may have been applied. If not, the tag stays, and with it the reviewers."""
    touched = history.touched
    if not pending:
        return bool(made.comparison.checked or made.comparison.others_checked)
    if touched and touched.grant_sets:
        return made.comparison.checked > sum(name.is_table for name in new.behind)
    names = touched.names if touched else [each.name for each in history.contracts.objects if declares_anything(each)]
    missing = {found.securable for found in made.comparison.findings if found.code in _MISSING}
    return any(name not in missing and not most_specific(new.behind, name) for name in names)

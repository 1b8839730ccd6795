"""The contracts as they were last applied. Nothing that was merged since has a say, not even whether it loads."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from reconciler.contracts import Contracts
from reconciler.contracts.loader import no_contracts, project_root, unloaded
from reconciler.engine.base import environments_with_a_ledger, ledger_in_force
from reconciler.engine.target import Connect, when_needed
from reconciler.git.history import repository_of
from reconciler.git.repository import Repository, applied_tag
from reconciler.git.snapshots import Snapshots, snapshots_of, why_not
from reconciler.model import codes
from reconciler.model.base import NEVER, Base, Ledger
from reconciler.model.findings import ReconcilerError, error


@dataclass(frozen=True, slots=True)
class Applied:
    base: Base
    ledger: Ledger | None
    by_commit: dict[str, Contracts]  # the base's, and those of the objects that stayed behind
    merged: Contracts  # the newest that load
    marked: Contracts | None  # the tag's, where it is ahead of the ledger

    @property
    def contracts(self) -> Contracts:
        return self.by_commit[self.base.commit]


def last_applied(path: str, env: str | None, ref: str | None, connect: Connect) -> Applied:
    shell = unloaded(project_root(path), env)
    repository = repository_of(shell)
    with snapshots_of(repository, shell) as snapshots:
        merged = next(_loading(repository, snapshots), None)
    if merged is None:
        raise ReconcilerError(replace(no_contracts(path), message=f"No commit has contracts that load in '{path}'."))
    name = merged.environment.name
    with snapshots_of(repository, merged) as snapshots:
        ledger, given = _ledger(merged, connect), repository.base(ref, name) if ref else None
        if ledger and ledger.problem and (given is None or _at(given.commit, snapshots).environment.ledger):
            raise ReconcilerError(ledger.problem)
        base = _checked((ledger and ledger.base) or given, repository, name)
        commits = {base.commit, *(each.commit for each in base.behind.values() if each.applied_at != NEVER)}
        tagged, marked = given or repository.base(applied_tag(name), name), None
        if tagged and tagged.commit != base.commit and repository.is_behind(base.commit, tagged.commit):
            with suppress(ReconcilerError):
                marked = snapshots.at(tagged.commit)
        return Applied(base, ledger, {commit: _at(commit, snapshots) for commit in commits}, merged, marked)


def _loading(repository: Repository, snapshots: Snapshots) -> Iterator[Contracts]:
    """Newest first."""
    for commit in reversed(repository.commits_at_hand() if repository.commit("HEAD") else []):
        with suppress(ReconcilerError):
            found = _at(commit, snapshots)
            if found.objects or found.grant_sets or found.rules:
                yield found


def _ledger(merged: Contracts, connect: Connect) -> Ledger | None:
    """A merge must not aim the search for it at a sandbox, or at a host or a warehouse that is not there."""
    earlier = environments_with_a_ledger(merged)
    sandbox = merged.environment.sandbox if all(each.sandbox for each in earlier) else None
    *others, last = dict.fromkeys(each.warehouse_id for each in (merged.environment, *reversed(earlier)))

    def read(warehouse_id: str | None) -> Ledger | None:
        environment = replace(merged.environment, expect_host=None, sandbox=sandbox, warehouse_id=warehouse_id)
        with when_needed(connect, environment) as target:
            return ledger_in_force(merged, target)

    for warehouse_id in others:
        with suppress(ReconcilerError):
            return read(warehouse_id)
    return read(last)


def _checked(base: Base | None, repository: Repository, environment: str | None) -> Base:
    if base is None:
        message = "Nothing shows which commit was last applied, and repair follows no other."
        advice = f"With no ledger, give --base {applied_tag(environment)}. Either exists once a plan has been applied."
        raise ReconcilerError(error(codes.NO_BASE, message, advice))
    if repository.commit(base.commit) is None:
        message = f"The ledger's base, {base.commit[:7]}, is not in this clone."
        raise ReconcilerError(error(codes.UNKNOWN_BASE, message, "Fetch the branch with all its history."))
    # Whoever can push can put the tag on a commit that no one has seen.
    for each in () if base.in_ledger else (base, *base.behind.values()):
        if not (repository.commit(each.commit) and repository.is_behind(each.commit, "HEAD")):
            message = f"The base {each.commit[:7]} is not in the history of this commit."
            raise ReconcilerError(error(codes.BASE_NOT_BEHIND, message, "Check out the branch that is applied."))
    return base


def _at(commit: str, snapshots: Snapshots) -> Contracts:
    try:
        return snapshots.at(commit)
    except ReconcilerError as problem:
        message = f"The contracts of commit {commit[:7]} do not load: {why_not(problem)}."
        raise ReconcilerError(error(codes.UNKNOWN_BASE, message, "Give a commit that was applied.")) from None

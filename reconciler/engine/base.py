"""Finds the base: in the ledger if the environment has one, and otherwise where --base points."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from reconciler import clock
from reconciler.contracts import Contracts
from reconciler.engine.target import OpenTarget
from reconciler.evidence import ledger as ledger_table
from reconciler.git.history import ProjectHistory, load_history, repository_of
from reconciler.git.repository import Repository, applied_tag
from reconciler.git.snapshots import snapshots_of
from reconciler.model import codes
from reconciler.model.base import Base, Ledger
from reconciler.model.contract import Environment, EvidenceSchema
from reconciler.model.findings import Finding, Level, ReconcilerError, error
from reconciler.model.names import PROJECT
from reconciler.model.wording import and_more

_SETS_A_LEDGER = r"""(^|[^[:alnum:]_.])ledger["']?[[:space:]]*:"""
_POINTS_OUTSIDE = r"\.\./"
_PROJECT = ("project.yaml", "project.yml")
_TIME_TO_APPLY = timedelta(days=1)
_MAX_NAMED = 5


def ledgers_of(contracts: Contracts) -> list[EvidenceSchema]:
    """All that the environment has had, oldest first: a change must not get past the ledger by taking it out."""
    return list(filter(None, dict.fromkeys(each.ledger for each in environments_with_a_ledger(contracts))))


def environments_with_a_ledger(contracts: Contracts) -> list[Environment]:
    """As each commit that set one had it, and as it is now."""
    found = []
    if repository := Repository.around(contracts.roots[0]):
        files = {Path(each.source.root, each.source.file).absolute() for each in contracts.security_settings.values()}
        places = [*contracts.roots, *(file for file in files if file.is_relative_to(repository.top))]
        commits = set(repository.commits_changing(_SETS_A_LEDGER, places))
        # An environment file outside the folder can be left behind, by pointing the project at another.
        for commit in repository.commits_changing(_POINTS_OUTSIDE, [r / n for r in contracts.roots for n in _PROJECT]):
            commits.update(filter(None, (commit, repository.commit(f"{commit}~"))))
        with snapshots_of(repository, contracts) as snapshots:
            is_due = False  # what a commit that does not load has set shows in the next that does
            for commit in repository.commits_at_hand() if commits else ():
                if is_due := is_due or commit in commits:
                    with suppress(ReconcilerError):
                        found.append(snapshots.at(commit).environment)
                        is_due = False
    found = [each for each in (*found, contracts.environment) if each.ledger]
    if found and repository:
        repository.require_whole_history()  # an earlier ledger may be in the commits that are missing
    return found


def ledger_in_force(contracts: Contracts, connect: Callable[[], OpenTarget]) -> Ledger | None:
    """A ledger gives way once it has recorded a commit that names another, or none. An empty one gives way at once."""
    waiting, last, read = ledgers_of(contracts), None, set()
    while waiting:
        schema = waiting.pop(0)
        ledger = ledger_table.read(connect().workspace, schema, contracts.environment.name)
        if ledger.problem:
            return ledger
        if ledger.base is None:
            if not waiting and schema == contracts.environment.ledger:
                return (
                    replace(last, schema=schema, rows=ledger.rows, uses=(*last.uses, *ledger.uses)) if last else ledger
                )
            continue
        read.add(schema)
        successor = _ledger_at(ledger.base.of(PROJECT).commit, contracts, schema)
        if successor in read:
            return ledger
        if successor is None and schema == contracts.environment.ledger:  # turned off, and on again
            return replace(ledger, base=None)
        last = ledger if successor else None
        waiting = list(dict.fromkeys(filter(None, [successor, *waiting])))
    return last


def history_from(
    contracts: Contracts, paths: Sequence[str], ref: str | None, ledger: Ledger | None, fallback: Base | None = None
) -> ProjectHistory:
    """With no `ref` and no ledger there is no history, unless a saved plan has a `fallback`."""
    name = contracts.environment.name
    if ledger is None:
        base = (repository_of(contracts).base(ref, name) if ref else None) or fallback
        return load_history(contracts, paths, base) if ref or base else ProjectHistory(contracts)
    repository = repository_of(contracts) if ref or ledger.base else Repository.around(contracts.roots[0])
    if repository is None or ledger.base is None:
        tagged = repository.base(ref or applied_tag(name), name) if repository else None
        return load_history(contracts, paths, tagged, ledger)
    if repository.commit(ledger.base.commit) is None:
        message = f"The ledger's base, {ledger.base.commit[:7]}, is not in this clone."
        advice = (
            "Fetch the branch with all its history. If the commit is gone, see 'Resetting the base' in docs/github.md."
        )
        raise ReconcilerError(error(codes.UNKNOWN_BASE, message, advice))
    marked = repository.base(ref or applied_tag(name), name)
    if marked and not (
        repository.is_behind(ledger.base.commit, marked.commit) and repository.is_behind(marked.commit, "HEAD")
    ):
        marked = None
    return load_history(contracts, paths, replace(ledger.base, marked=marked), ledger)


def stale(base: Base, contracts: Contracts) -> Iterator[Finding]:
    """While the base is behind, what is changed by hand cannot be told from what was never applied."""
    repository, latest = repository_of(contracts), base.marked or base
    advice = "Look at the last run of the apply workflow, fix what stopped it, and start a new one."
    for commit in repository.commits_since(latest.commit, contracts.roots)[:1]:
        if clock.now() - (merged := repository.time_of(commit)) > _TIME_TO_APPLY:
            message = f"The base is still {latest.commit[:7]}, although {commit[:7]} was merged on {merged.date()}."
            yield Finding(codes.STALE_BASE, Level.WARNING, message, advice)
    if names := [name.label for name in sorted(latest.behind)]:
        message = f"The last apply did not finish with {and_more(names, _MAX_NAMED)}, whose base stays behind."
        yield Finding(codes.STALE_BASE, Level.WARNING, message, advice)


def _ledger_at(commit: str, contracts: Contracts, unless_known: EvidenceSchema) -> EvidenceSchema | None:
    with suppress(ReconcilerError), snapshots_of(repository_of(contracts), contracts) as snapshots:
        return snapshots.at(commit).environment.ledger
    return unless_known

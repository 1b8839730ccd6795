"""Refuses a plan for objects whose contracts the branch has since changed."""

from collections.abc import Collection

from reconciler.contracts import Contracts
from reconciler.git.repository import Repository
from reconciler.git.snapshots import snapshots_of, why_not
from reconciler.model import codes
from reconciler.model.findings import Finding, Level, ReconcilerError, RefusedError, error
from reconciler.model.names import FullName
from reconciler.planning.touched import asked_of, by_name

_ADVICE = "Plan and apply the tip instead."


def check_tip(
    repository: Repository, ref: str, contracts: Contracts, names: Collection[FullName], *, with_access: bool
) -> None:
    """`contracts` are the checkout's, without their history."""
    if not names:
        return
    tip = repository.commit(ref)
    if tip is None:
        message = f"The branch's tip, {ref}, is not in this clone, so newer contracts cannot be ruled out."
        raise RefusedError(error(codes.SUPERSEDED, message, f"{_ADVICE} actions/checkout needs `fetch-depth: 0`."))
    if repository.is_behind(tip, "HEAD"):
        return
    try:
        with snapshots_of(repository, contracts) as snapshots:
            newer = snapshots.at(tip)
    except ReconcilerError as problem:
        message = f"The branch has moved on to {tip[:7]}, whose contracts do not load: {why_not(problem)}."
        raise RefusedError(error(codes.SUPERSEDED, message, "Fix them, and apply that commit.")) from None
    old, new = by_name(contracts), by_name(newer)
    refusals = [
        Finding(codes.SUPERSEDED, Level.ERROR, f"The tip, {tip[:7]}, has another contract for {name}.", _ADVICE, name)
        for name in sorted(names)
        if asked_of(old.get(name), with_access=with_access) != asked_of(new.get(name), with_access=with_access)
        or (with_access and (_shared(contracts, name) != _shared(newer, name) or contracts.rules != newer.rules))
    ]
    if refusals:
        raise RefusedError(*refusals)


def _shared(contracts: Contracts, name: FullName) -> object:
    grant_sets = (grant_set for grant_set in contracts.grant_sets if grant_set.reaches(name, contracts.ignore))
    return {(grant.identity, grant.expires) for grant_set in grant_sets for grant in grant_set.grants}

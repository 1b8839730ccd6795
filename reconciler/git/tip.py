"""Refuses a plan for objects whose contracts the branch has since changed."""

from collections.abc import Collection, Mapping

from reconciler.contracts import Contracts
from reconciler.git.repository import Repository
from reconciler.git.snapshots import snapshots_of, why_not
from reconciler.model.contract import Access, Contract
from reconciler.model.findings import Finding, Level, ReconcilerError, RefusedError, error
from reconciler.model.names import FullName

SUPERSEDED = "superseded"

_ADVICE = "Plan and apply the tip instead."


def check_tip(
    repository: Repository, ref: str, contracts: Contracts, names: Collection[FullName], *, with_access: bool
) -> None:
    """`contracts` are the checkout's, with nothing recalled."""
    if not names:
        return
    tip = repository.commit(ref)
    if tip is None:
        message = f"The branch's tip, {ref}, is not in this clone, so newer contracts cannot be ruled out."
        raise RefusedError(error(SUPERSEDED, message, f"{_ADVICE} actions/checkout needs `fetch-depth: 0`."))
    if repository.is_behind(tip, "HEAD"):
        return
    try:
        with snapshots_of(repository, contracts) as snapshots:
            newer = snapshots.at(tip)
    except ReconcilerError as fault:
        message = f"The branch has moved on to {tip[:7]}, whose contracts do not load: {why_not(fault)}."
        raise RefusedError(error(SUPERSEDED, message, "Mend them, and apply that commit.")) from None
    old, new = ({**each.elsewhere, **{c.name: c for c in each.objects}} for each in (contracts, newer))
    refusals = [
        Finding(SUPERSEDED, Level.ERROR, f"The tip, {tip[:7]}, has another contract for {name}.", _ADVICE, name)
        for name in sorted(names)
        if _asked(old, name, with_access) != _asked(new, name, with_access)
        or (with_access and _shared(contracts, name) != _shared(newer, name))
    ]
    if refusals:
        raise RefusedError(*refusals)


def _shared(contracts: Contracts, name: FullName) -> object:
    shares = (share for share in contracts.shared if share.reaches(name, contracts.ignore))
    return {(grant.identity, grant.expires) for share in shares for grant in share.grants}


def _asked(contracts: Mapping[FullName, Contract], name: FullName, with_access: bool) -> object:
    """Everything that decides what is written, and nothing about where it is said."""
    contract = contracts.get(name)
    if contract is None:
        return None
    annotations, access = contract.annotations, contract.access or Access(contract.source)
    described = [{key: found.value for key, found in part.items()} for part in (annotations.comments, annotations.tags)]
    quality = contract.quality
    if not with_access:
        return described
    return (
        described,
        contract.ignored,
        (quality, set(quality.nullable), set(quality.removed_constraints)) if quality and quality.constraints else None,
        {(grant.identity, grant.expires) for grant in access.grants or ()},
        {grant.identity for grant in access.removed_grants},
        {column: declared.value for column, declared in contract.protections()},
        {name: declared.value for name, declared in access.policies.items()},
        [declared and declared.value for declared in (access.owner, contract.function)],
        (access.revoke_unmanaged is None, access.enforced, access.reconciles),
    )

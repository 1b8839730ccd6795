"""Protection that an opening relies on, and that another object's contract declares."""

from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import replace

from reconciler.kinds.protection import cannot_be_bound
from reconciler.model import codes
from reconciler.model.changes import WAITS_FOR_COLUMN, WAITS_FOR_VISIBILITY, Change, Kind, Lane, Phase
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level
from reconciler.model.functions import callees
from reconciler.model.lineage import Lineage
from reconciler.model.names import FullName
from reconciler.model.privileges import TO_READ
from reconciler.model.securables import SecurableType
from reconciler.model.state import LiveState
from reconciler.planning.dependencies import Dependencies


def prerequisites_of(
    subjects: Sequence[Contract], others: Iterable[Contract], shown: Set[FullName] = frozenset()
) -> list[Contract]:
    """Those of the other contracts that protect what the subjects may open: above it, beneath it, or run on it.

    `shown` is what their views read.
    """
    opening = {contract.name for contract in subjects if contract.access is not None}
    above = {parent for name in opening for parent in name.parents} | {p for name in shown for p in name.with_parents}
    by_name = {contract.name: contract for contract in others}
    found = {
        name: contract
        for name, contract in by_name.items()
        if (name in above or not opening.isdisjoint(name.parents))
        and (_protects(contract) or contract.annotations.tags)
        and (contract.function is None or name in shown)
    }
    pending = [*subjects, *found.values()]
    while pending:
        for name in [name for name in _runs(pending.pop()) if name in by_name and name not in found]:
            found[name] = by_name[name]
            pending.append(by_name[name])
    return list(found.values())


def held_for_gaps(
    changes: Iterable[Change], contracts: Sequence[Contract], live: LiveState, about_rules: Iterable[Finding]
) -> tuple[Change, ...]:
    """Holds what would open a table whose protection waits for a column, or could not be checked."""
    dependencies, policies = Dependencies(live), _may_have_policies(contracts, live)
    for found in about_rules:  # where rules could not be matched, any column may lack its class and its mask
        if found.code == codes.COULD_NOT_CHECK and (place := found.securable) and found.source:
            beneath = tuple(name for name in live.objects if place.covers(name))
            dependencies.add(
                Change(Kind.MASK, place, None, "", found.source, held=WAITS_FOR_VISIBILITY, affects=beneath)
            )
    for contract in contracts:
        gap = Change(Kind.MASK, contract.name, None, "", contract.source, held=WAITS_FOR_COLUMN)
        if contract.name in live.unseen and (_protects(contract) or (policies and _sets_governed_tag(contract, live))):
            dependencies.add(replace(gap, held=WAITS_FOR_VISIBILITY, affects=_users(contract.name, contracts)))
        elif contract.name in live.objects and cannot_be_bound(contract, live.objects[contract.name]):
            dependencies.add(gap)
    waits = ((c, dependencies.on(c) if c.enforced and c.lane is Lane.ELEVATED else None) for c in changes)
    return tuple(replace(change, held=gap.held) if gap else change for change, gap in waits)


def missing_protection(
    changes: Iterable[Change], left_out: Collection[Change], contracts: Sequence[Contract], live: LiveState
) -> Iterator[Finding]:
    """`left_out` are the prerequisites' own changes, which this run will not write."""
    dependencies = Dependencies(live)
    policies = _may_have_policies(contracts, live)
    for change in left_out:
        matched = change.kind is Kind.TAG and policies and live.may_govern(change.name)
        if (
            change.enforced
            and change.after is not None
            and (change.kind.protects or matched or change.phase is Phase.GOVERN)
        ):
            # As if new: a replacement that is missing holds as much as an addition does.
            dependencies.add(replace(change, before=None, affects=_users(change.securable, contracts)))
    for change in changes if left_out else ():
        if change.enforced and change.lane is Lane.ELEVATED and (prerequisite := dependencies.on(change)):
            yield _relies_on(change, f"the {prerequisite.subject} of {prerequisite.securable}", prerequisite)


def missing_revokes(changes: Iterable[Change], left_out: Iterable[Change], lineage: Lineage) -> Iterator[Finding]:
    """A reader whom the contracts revoke, in a change that this run will not write, would gain from a looser mask."""
    revokes = {c.securable: c for c in left_out if c.enforced and c.phase is Phase.REVOKE and c.before in TO_READ}
    for change in changes if revokes else ():
        reached = (change.securable, *change.affects)
        places = (place for name in (*reached, *sorted(lineage.above(reached))) for place in name.with_parents)
        if (
            change.enforced
            and change.loosens_protection
            and (revoke := next(filter(None, map(revokes.get, places)), None))
        ):
            yield _relies_on(change, f"revoking the {revoke.subject} on {revoke.securable}", revoke)


def _relies_on(change: Change, what: str, prerequisite: Change) -> Finding:
    message = (
        f"The {change.subject} ({change.action}) relies on {what}, "
        f"which is not as {prerequisite.source} declares, and is not in this plan."
    )
    advice = "Plan both together: give the whole project, and leave out --changed."
    return Finding(codes.PROTECTION_MISSING, Level.ERROR, message, advice, change.securable, None, change.source, True)


def _may_have_policies(contracts: Sequence[Contract], live: LiveState) -> bool:
    return any(actual.policies != () for actual in live.objects.values()) or any(each.policies for each in contracts)


def _sets_governed_tag(contract: Contract, live: LiveState) -> bool:
    return any(live.may_govern(tag.key) for tag in contract.annotations.tags)


def _protects(contract: Contract) -> bool:
    enforced = contract.access is not None and contract.access.enforced
    return enforced and bool(contract.function or contract.functions())


def _runs(contract: Contract) -> set[FullName]:
    definition = contract.function.value if contract.function else None
    return callees(contract.name, definition.body) if definition else contract.functions()


def _users(function: FullName, contracts: Sequence[Contract]) -> tuple[FullName, ...]:
    """The objects whose contracts run it, also through other functions. None, if it is no function."""
    if function.type is not SecurableType.FUNCTION:
        return ()
    found = {function}
    while more := {c.name for c in contracts if c.name not in found and not found.isdisjoint(_runs(c))}:
        found |= more
    containers = [name for name in found if name.is_container]
    return tuple(found | {c.name for c in contracts if any(name.covers(c.name) for name in containers)})

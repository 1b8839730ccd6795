"""What tags, policies and grants need of the governed tags that the project defines."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from reconciler.model.changes import WAITS_FOR_DEFINITION, WAITS_FOR_VISIBILITY, Change, Kind, Lane, Phase
from reconciler.model.contract import Contract
from reconciler.model.governed_tags import KEY
from reconciler.model.policies import Condition
from reconciler.model.state import LiveState
from reconciler.planning.dependencies import Dependencies


def definitions_for(contracts: Sequence[Contract], others: Iterable[Contract]) -> list[Contract]:
    """Those of the other contracts that define a tag which these set or match."""
    if not (defined := [each for each in others if each.tag]):
        return []
    keys = {tag.key for each in contracts for tag in each.annotations.tags}
    tests = [test for each in contracts for p, _ in each.policies.values() if p for test in p.conditions()]
    return [each for each in defined if (key := str(each.name)) in keys or any(test.may_read(key) for test in tests)]


def as_declared(live: LiveState, contracts: Iterable[Contract]) -> LiveState:
    """With the governed tags as they will be, which is what lanes and values are judged by."""
    if (governed := live.governed_tags) is None:
        return live
    later = {
        str(each.name): governed.get(str(each.name), frozenset()).union(each.tag.values).difference(each.tag.removed)
        for each in contracts
        if each.tag
    }
    return replace(live, governed_tags={**governed, **later}) if later else live


def held_for_definitions(
    changes: Sequence[Change], left_out: Iterable[Change], contracts: Iterable[Contract], live: LiveState
) -> tuple[Change, ...]:
    """Holds what needs a definition that could not be read or is another environment's, and what relies on that."""
    gaps = [
        replace(change, held=WAITS_FOR_DEFINITION)
        for change in (*changes, *left_out)
        if change.phase is Phase.GOVERN and not change.enforced
    ]
    gaps += (
        Change(Kind.GOVERNED_TAG, each.name, None, str(each.name), each.source, key=KEY, held=WAITS_FOR_VISIBILITY)
        for each in contracts
        if each.tag and each.name in live.unseen
    )
    if not gaps:
        return tuple(changes)
    dependencies, held = Dependencies(live), {}
    for gap in gaps:
        dependencies.add(gap)
    for change in sorted(changes, key=lambda change: change.phase):
        if change.enforced and change.lane is Lane.ELEVATED and (earlier := dependencies.on(change)):
            held[change] = replace(change, held=earlier.held)
            dependencies.add(held[change])
    return tuple(held.get(change, change) for change in changes)


def may_name(condition: Condition, key: str, value: str) -> bool:
    """A condition that is not understood may name anything."""
    if condition.text is None:
        return (key, value) in condition.tags + condition.unless
    return condition.operator is None or any(may_name(operand, key, value) for operand in condition.operands)

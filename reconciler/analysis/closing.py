"""Which changes can only close access, so that `repair` may write them with no approval. Each check says why not."""

from collections.abc import Iterator, Mapping, Sequence

from reconciler.analysis.impact import Impact, TableImpact
from reconciler.model import codes
from reconciler.model.access import Direction
from reconciler.model.changes import Action, Change, Kind, Lane, Phase
from reconciler.model.findings import Finding
from reconciler.model.function_bodies import may_read_data
from reconciler.model.lineage import Lineage
from reconciler.model.names import FullName
from reconciler.model.plan import Comparison
from reconciler.model.state import Binding, LiveState, TagId
from reconciler.model.tags import is_pii_key

NEEDS_APPROVAL = "needs approval"
Barred = Iterator[tuple[Change, str]]


def by_kind(changes: Sequence[Change], findings: Sequence[Finding]) -> Barred:
    """`changes` are all that the contracts ask for."""
    blocked = {(found.securable, found.source): found for found in findings if found.blocking}
    checked = {change.securable for change in changes if change.makes_way}
    checked |= {found.securable for found in findings if found.code == codes.CHECK_CONFLICT and found.securable}
    for change in changes:
        if change.held or not _is_repairable(change):
            yield change, change.held or NEEDS_APPROVAL
        elif change.kind.protects and change.securable in checked:
            yield change, "a CHECK constraint must go first"
        elif change.phase is not Phase.REVOKE and (found := blocked.get((change.securable, change.source))):
            yield change, f"see {found.code}"


def by_impact(changes: Sequence[Change], findings: Sequence[Finding], live: LiveState, stale: set[FullName]) -> Barred:
    """`changes` know what they reach. `stale` are the functions that differ from their contracts."""
    impact = Impact(changes, live)
    is_blind = any(found.code == codes.REACH_UNKNOWN for found in findings)
    for change in changes:
        matched = change.kind is Kind.TAG and live.may_govern(change.name)
        if change.kind is Kind.TAG and (change.lifts_protection or change.may_be_read):
            yield change, "it may lift a mask or filter"
        elif (matched or change.kind.protects) and _lacks_policies(change.securable, live):
            yield change, "the policies there could not be listed"
        elif matched and change.securable.is_container and is_blind:
            yield change, "the tables beneath it could not be read"
        elif isinstance(change.after, Binding) and _may_fetch(change.after, live, stale):
            yield change, _is_stale(change.after)
    for table in impact.tables:
        yield from _through_policies(table, changes, live, stale)


def by_tag_readers(changes: Sequence[Change], readers: Mapping[FullName, bool]) -> Barred:
    """A tag that turns a mask on does not wait for the mere chance that an unread function elsewhere looks it up."""
    for change in (change for change in changes if change.kind is Kind.TAG):
        if function := min(
            (name for name, known in readers.items() if known or not change.adds_protection), default=None
        ):
            yield change, f"{function} protects data and {'reads' if readers[function] else 'may read'} tags"


def by_conflict(changes: Sequence[Change], findings: Sequence[Finding], live: LiveState) -> Barred:
    """A tag gives way first, so that the column keeps the mask of its own."""
    conflicts = {(f.securable, f.column and f.column.lower()) for f in findings if f.code == codes.POLICY_CONFLICT}
    for table in Impact(changes, live).tables if conflicts else ():
        for column in (column for name, column in conflicts if name == table.table.name):
            causes = [c for c, touched in table.causes.items() if any(each.column == column for each in touched)]
            for change in [change for change in causes if change.kind is Kind.TAG] or causes:
                yield change, "it would conflict with a policy"


def by_gain(reviewed: Comparison, live: LiveState) -> Barred:
    """A mask can hand out other data than its column's."""
    gained = {each.securable for each in reviewed.review.access or () if each.direction is Direction.GAIN}
    gained |= Lineage(live).beneath(gained)
    for change in reviewed.changes:
        protects = change.kind.protects or change.adds_protection
        if protects and not gained.isdisjoint((change.securable, *change.affects)):
            yield change, "it may show someone more"


def is_protection(change: Change, live: LiveState) -> bool:
    """Whether data may be open for as long as it is not written."""
    if change.kind is Kind.TAG:
        return change.after is not None and (change.adds_protection or live.may_govern(change.name))
    return (change.kind.protects and change.after is not None) or change.ends_expired


def _is_repairable(change: Change) -> bool:
    match change.kind:
        case Kind.COMMENT:
            return change.after is not None
        case Kind.TAG:  # an elevated tag may be protection, so it is never replaced
            return change.action is Action.ADD or (change.action is Action.UPDATE and change.lane is Lane.STANDARD)
        case Kind.MASK | Kind.ROW_FILTER:
            return change.action is Action.ADD
        case _:
            return change.ends_expired


def by_class(changes: Sequence[Change], lowered: Sequence[Finding]) -> Barred:
    """A new tag can narrow or lower a class that is there."""
    places = {found.source for found in lowered}
    tables = {change.securable for change in changes if change.source in places}
    retagging = (change for change in changes if change.kind is Kind.TAG and is_pii_key(change.name))
    yield from ((change, "it would lower a PII class") for change in retagging if change.securable in tables)


def _lacks_policies(name: FullName, live: LiveState) -> bool:
    beneath = (each for each in live.objects.values() if name in each.name.parents) if name.is_container else ()
    return any(each.policies is None for each in (live.objects[name], *beneath))


def _through_policies(table: TableImpact, changes: Sequence[Change], live: LiveState, stale: set[FullName]) -> Barred:
    for change, touched in table.causes.items():
        for protection in touched if change.kind is Kind.TAG else ():
            if _may_fetch(protection.binding, live, stale):
                yield change, _is_stale(protection.binding)
    # Tags are written one by one, and some may fail. So none may turn off what is in force, even for a while.
    in_force = [each.via.policy for each in table.before if each.via]
    places = table.table.name.with_parents
    for change in (c for c in changes if c.kind is Kind.TAG and c.securable in places) if in_force else ():
        above = (live.objects.get(parent) for parent in change.securable.parents if change.column is None)
        overrides = any(parent is None or TagId(None, change.name) in parent.tags for parent in above)
        conditions = (each for policy in in_force for each in policy.conditions() if each.may_read(change.name))
        if any(overrides or not each.only_adds for each in conditions):
            yield change, "it may lift a mask or filter"


def _may_fetch(binding: Binding, live: LiveState, stale: set[FullName]) -> bool:
    """A function that was changed by hand is still better than none, unless it has other data to hand out."""
    behind = live.functions_behind(binding.function)
    known = {name: definition for name, definition in behind.items() if definition}
    return not stale.isdisjoint(behind) and bool(binding.columns or may_read_data(binding.function, known))


def _is_stale(binding: Binding) -> str:
    return f"{binding.function} is not as its contract says"

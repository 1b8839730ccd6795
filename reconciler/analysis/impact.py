"""What changes do beyond their own object: which tables each function, policy and tag reaches, and how."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from reconciler.model.changes import Change, Kind
from reconciler.model.functions import with_callers
from reconciler.model.names import FullName, fold
from reconciler.model.policies import Attached
from reconciler.model.protection import Protection, protections_in_force
from reconciler.model.state import LiveObject, LiveState
from reconciler.planning.projection import project


@dataclass(frozen=True, slots=True)
class TableImpact:
    table: LiveObject
    before: Sequence[Protection]
    after: Sequence[Protection]
    causes: Mapping[
        Change, Sequence[Protection]
    ]  # each change with the masks and filters, of either state, that it bears on


class Impact:
    """`live` holds every table that the changes may reach, with its parents."""

    def __init__(self, changes: Sequence[Change], live: LiveState) -> None:
        self.live = live
        self._changes = changes
        self._by_object: defaultdict[FullName, list[Change]] = defaultdict(list)
        for change in changes:
            if change.enforced and (change.kind.protects or change.kind is Kind.TAG):
                self._by_object[change.securable].append(change)
        definitions = {name: actual.definition for name, actual in live.objects.items() if actual.definition}
        self.dependants = {c: with_callers(c.securable, definitions) for c in changes if c.kind is Kind.FUNCTION}
        self.policies = sorted({each for actual in live.objects.values() for each in actual.policies or ()}, key=str)

    @cached_property
    def tables(self) -> list[TableImpact]:
        if not (self.policies or self.dependants or any(change.kind is Kind.POLICY for change in self._changes)):
            return []
        future = project(self.live, (change for own in self._by_object.values() for change in own))
        effects = []
        for name in sorted(self.live.objects):
            old, new = (
                protections_in_force(self.live.objects[name], self.live),
                protections_in_force(future.objects[name], future),
            )
            if old or new:
                effects.append(TableImpact(self.live.objects[name], old, new, dict(self._causes(name, old, new))))
        return effects

    def changes(self) -> tuple[Change, ...]:
        """With what each affects."""
        affected = defaultdict(list)
        running, coming = set(), set()
        for effect in self.tables:
            for change, touched in effect.causes.items():
                if change.securable != effect.table.name or change.kind is Kind.POLICY:
                    affected[change].append(effect.table.name)
                running |= {change for protection in touched if protection in effect.before}
                coming |= {change for protection in touched if protection in effect.after}
        changes = []
        for change in self._changes:
            reaching = self._with_reach(change, affected.get(change, ()), change in running)
            is_matched = change.kind is Kind.TAG and (change in running or change in coming)
            changes.append(
                replace(
                    reaching,
                    lifts_protection=change.lifts_protection or change in running,
                    adds_protection=change.adds_protection or change in coming,
                )
                if is_matched
                else reaching
            )
        return tuple(changes)

    def policies_using(self, change: Change) -> list[Attached]:
        return [attached for attached in self.policies if attached.policy.function in self.dependants[change]]

    def _with_reach(self, change: Change, tables: Iterable[FullName], running: bool) -> Change:
        if change.kind is not Kind.FUNCTION:
            return replace(change, affects=tuple(sorted({*change.affects, *tables}))) if tables else change
        callers = sorted(self.dependants[change] - {change.securable})
        used_by = (*map(str, self.policies_using(change)), *(name.label for name in callers))
        # What the caller cannot see may use it too, so only a new signature, which no binding could take, goes early.
        early = not (running or used_by) and getattr(change.before, "types", None) != getattr(change.after, "types", ())
        return replace(change, affects=tuple(tables), used_by=used_by, in_use=not early)

    def _causes(
        self, name: FullName, old: Sequence[Protection], new: Sequence[Protection]
    ) -> Iterator[tuple[Change, list[Protection]]]:
        both = list(dict.fromkeys((*old, *new)))
        moved = [protection for protection in both if (protection in old) != (protection in new)]
        for change, functions in self.dependants.items():
            if touched := [protection for protection in both if protection.binding.function in functions]:
                yield change, touched
        for change in (change for place in name.with_parents for change in self._by_object.get(place, ())):
            if touched := [protection for protection in moved if _bears_on(change, protection)]:
                yield change, touched


def _bears_on(change: Change, protection: Protection) -> bool:
    column = change.folded_column
    if protection.via is None:
        return change.kind in (Kind.MASK, Kind.ROW_FILTER) and column == protection.column
    if change.kind is Kind.POLICY:
        return protection.via.identity == (change.securable, fold(change.name))
    if change.kind is not Kind.TAG:
        return False
    when, *on_columns = protection.via.policy.conditions()
    if column is None:
        return when.may_read(change.name)
    # A tag on another column bears on a mask only through the conditions after the first.
    relevant = on_columns[1:] if protection.column not in (None, column) else on_columns
    return any(condition.may_read(change.name) for condition in relevant)

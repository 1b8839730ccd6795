"""The catalog as it would be after some changes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from reconciler import kinds
from reconciler.model.changes import Change, Kind
from reconciler.model.contract import Contract
from reconciler.model.names import FullName
from reconciler.model.state import LiveObject, LiveState


def project(live: LiveState, changes: Iterable[Change]) -> LiveState:
    grouped: defaultdict[tuple[FullName, Kind], list[Change]] = defaultdict(list)
    for change in (change for change in changes if change.kind.is_written):
        for name in _shown_on(change, live):
            grouped[name, change.kind].append(change)
    objects = dict(live.objects)
    for (name, kind), own in grouped.items():
        objects[name] = kinds.module_of(kind).project(own, objects.get(name) or LiveObject(name, live.type_of(name)))
    return replace(live, objects=objects)


def with_declared_functions(live: LiveState, contracts: Iterable[Contract]) -> LiveState:
    """A contract stands in for a function's text that is not shown, or not there yet."""
    declared = {
        each.name: LiveObject(each.name, each.name.type, definition=each.function.value)
        for each in contracts
        if each.function and each.function.value
    }
    return replace(live, objects={**declared, **live.objects})


def _shown_on(change: Change, live: LiveState) -> Iterable[FullName]:
    """An object lists the policies above it with its own."""
    return filter(change.securable.covers, live.objects) if change.kind is Kind.POLICY else [change.securable]

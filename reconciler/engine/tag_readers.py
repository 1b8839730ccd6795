"""A mask or filter can select from information_schema, and then an ordinary tag decides who sees what."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from reconciler.model.changes import Change, Kind, Lane
from reconciler.model.contract import Contract
from reconciler.model.function_bodies import called_by, read_by
from reconciler.model.names import FullName
from reconciler.model.protection import protections_in_force
from reconciler.model.securables import SecurableType
from reconciler.model.state import LiveObject, LiveState
from reconciler.planning.projection import with_declared_functions

if TYPE_CHECKING:
    from reconciler.unity.reader import Reader


def with_tag_readers(
    changes: Sequence[Change], live: LiveState, project: Sequence[Contract], reader: "Reader", *, with_access: bool
) -> tuple[list[Change], LiveState]:
    """The standard writer is not shown functions, so without access only what is known to read tags counts."""
    tagged = {change.securable for change in changes if change.kind is Kind.TAG}
    if not tagged:
        return list(changes), live
    seen = live if with_access else reader.with_objects(LiveState(), tagged)[0]
    bound = {name: _running_on(actual, seen) for name, actual in seen.objects.items()}
    for contract in project:
        bound[contract.name] = bound.get(contract.name, set()) | contract.functions()
    functions = set[FullName]().union(*bound.values())
    declared = {each.name: each.function.value for each in project if each.function and each.function.value}
    called = {name for caller, definition in declared.items() for name in called_by(caller, definition.body)}
    seen = reader.with_functions(seen, functions | called if functions else ())
    known = with_declared_functions(seen, project)

    tables = {
        function: [read_by(each.body) if each else None for each in known.functions_behind(function).values()]
        for function in functions
    }
    read = {function: set[FullName]().union(*filter(None, own)) for function, own in tables.items()}
    certain = {function for function in functions if any(map(_lists_tags, read[function]))}
    doubtful: set[FullName] = set()
    if with_access:
        sources, _ = reader.with_objects(seen, set[FullName]().union(*(read[name] for name in functions - certain)))
        doubtful = {name for name in functions if None in tables[name] or any(map(sources.may_be_view, read[name]))}
    users = sorted(name for name, own in bound.items() if own & certain)
    if with_access:
        beneath = reader.listing([name for name in users if name.is_container], [SecurableType.TABLE]).names
        live = replace(reader.with_objects(seen, [*users, *beneath])[0], tag_readers=frozenset(certain))
    affected = tuple(n for n, actual in sorted(live.objects.items()) if n.is_table and actual.functions() & certain)

    in_doubt = {p: min(own & doubtful) for name, own in bound.items() if own & doubtful for p in name.with_parents}

    def judged(change: Change) -> Change:
        if change.kind is not Kind.TAG:
            return change
        if certain:
            why = f"{min(certain)} protects data and reads tags"
            return replace(
                change, lane=Lane.ELEVATED, reason=why, lifts_protection=True, adds_protection=True, affects=affected
            )
        own = in_doubt.get(change.securable)
        if own and change.lane is Lane.STANDARD:
            change = replace(change, lane=Lane.ELEVATED, reason=f"{own} protects data here and may read tags")
        return replace(change, may_be_read=True) if own else change

    return list(map(judged, changes)), live


def tag_readers_in(reader: "Reader", live: LiveState, catalogs: Collection[str]) -> dict[FullName, bool]:
    """Those that protect anything there, with or without a contract. False for one whose text is not shown."""
    types = (SecurableType.CATALOG, SecurableType.SCHEMA, SecurableType.FUNCTION)
    listed = reader.listing({FullName.of([catalog]) for catalog in catalogs}, types).names
    functions = [name for name in listed if not name.is_container]
    live, suspects = reader.with_functions(live, functions), {}
    for function in functions:
        tables = [read_by(each.body) if each else None for each in live.functions_behind(function).values()]
        is_known = any(_lists_tags(table) for own in tables for table in own or ())
        if is_known or None in tables:
            suspects[function] = is_known
    if not suspects:
        return {}
    users, _ = reader.tables_bound_to(suspects)
    live, _ = reader.with_objects(live, [*users, *(name for name in listed if name.is_container)])
    live, _ = reader.with_masks_confirmed(live, users & live.objects.keys())
    return {name: suspects[name] for actual in live.objects.values() for name in actual.functions() & suspects.keys()}


def _running_on(actual: LiveObject, live: LiveState) -> set[FullName]:
    return (
        {protection.binding.function for protection in protections_in_force(actual, live)}
        if actual.name.is_table
        else actual.functions()
    )


def _lists_tags(table: FullName) -> bool:
    return table.schema == "information_schema" and table.name.endswith("_tags")

"""Column masks and the row filter, which differ only in what they are bound to."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from reconciler.kinds.common import (
    Declarations,
    enforced_access,
    line,
    new_fields,
    transition,
)
from reconciler.kinds.signatures import function_findings
from reconciler.kinds.subject import Subject
from reconciler.model import codes
from reconciler.model.changes import Action, Change, Kind, Value
from reconciler.model.constants import decode_constants, encode_constants
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import FullName, fold
from reconciler.model.privileges import MANAGE
from reconciler.model.roles import RequiredPrivilege
from reconciler.model.securables import ObjectType, SecurableType, TableType
from reconciler.model.spelling import near_miss, suggest
from reconciler.model.state import Binding, LiveObject, same_binding
from reconciler.model.stored_names import decode_name
from reconciler.model.writes import Statement
from reconciler.sql import ddl
from reconciler.sql.quoting import full_name, identifier, literal

_ANY_BINDING = Binding(FullName("", "", ""))
_COLUMNS_FIELD = {Kind.MASK: "using_columns", Kind.ROW_FILTER: "columns"}


def declared(contract: Contract) -> Declarations:
    found: dict[Kind, dict[Hashable, object]] = {}
    for column, (binding, _) in contract.protections():
        found.setdefault(Kind.ROW_FILTER if column is None else Kind.MASK, {})[column] = binding
    return found


def diff(subject: Subject) -> Iterator[Change | Finding]:
    table, access = subject.actual, subject.contract.access
    asked = dict(subject.contract.protections())
    held = access.held if access else None
    found = [
        item for column, (wanted, source) in asked.items() for item in _diff_one(subject, column, wanted, source, held)
    ]
    yield from found
    yield from _unsafe_transition(subject, [item for item in found if isinstance(item, Change)])
    for column in (None, *table.masks):
        if column not in asked and table.has(column) and (binding := table.protection(column)):
            name = table.spelling(column)
            yield subject.unmanaged(f"The {_in_words(name)}, {binding},", name)


def was_declared(change: Change, at_base: Contract, _: Subject) -> bool:
    asked = dict(at_base.protections()).get(change.folded_column) if enforced_access(at_base) else None
    return asked is not None and same_binding(asked.value, _new_binding(change))


def in_effect(change: Change, table: LiveObject) -> bool:
    return same_binding(table.protection(change.column), _new_binding(change))


def project(changes: Sequence[Change], table: LiveObject) -> LiveObject:
    bound: dict[str | None, Binding | None] = {None: table.row_filter}
    bound.update(table.masks.items())
    bound.update((change.folded_column, _new_binding(change)) for change in changes)
    return _bound_to(table, bound)


def opposite(contract: Contract, table: LiveObject, _: datetime) -> LiveObject:
    return _bound_to(table, {column: _ANY_BINDING for column, each in contract.protections() if each.value is None})


def required_privileges(name: FullName, _: ObjectType) -> list[RequiredPrivilege]:
    return [RequiredPrivilege(MANAGE, name)]


def batch_key(change: Change, _: ObjectType) -> Hashable:
    return change.column


def write(batch: Sequence[Change], object_type: ObjectType) -> Statement:
    (change,) = batch
    alter, binding = ddl.alter(change.securable, object_type, change.column), _new_binding(change)
    if binding is None:
        return Statement(f"{alter} DROP {'MASK' if change.kind is Kind.MASK else 'ROW FILTER'}")
    function = full_name(binding.function)
    columns = ", ".join(identifier(each) if isinstance(each, str) else literal(each.text) for each in binding.arguments)
    if change.kind is Kind.ROW_FILTER:
        return Statement(f"{alter} SET ROW FILTER {function} ON ({columns})")
    return Statement(f"{alter} SET MASK {function}" + (f" USING COLUMNS ({columns})" if columns else ""))


def encode(kind: Kind, value: Value) -> object:
    assert isinstance(value, Binding)
    return {
        "function": str(value.function),
        _COLUMNS_FIELD[kind]: list(value.columns),
        **encode_constants(value.constants),
    }


def decode(kind: Kind, stored: Any) -> Binding:
    function = decode_name(stored["function"], SecurableType.FUNCTION)
    return Binding(function, tuple(stored[_COLUMNS_FIELD[kind]]), decode_constants(stored))


def describe(changes: Sequence[Change]) -> str:
    return line(changes, [transition(change) + new_fields(change, encode) for change in changes])


def cannot_be_bound(contract: Contract, table: LiveObject) -> bool:
    """Whether a mask or filter that is to be written waits for a column."""
    if contract.access is None or not contract.access.enforced:
        return False
    return any(wanted and _missing_columns(table, column, wanted) for column, (wanted, _) in contract.protections())


def to_be_bound(contract: Contract, table: LiveObject) -> bool:
    """Whether a mask or filter is declared that the table lacks and could take."""
    return any(
        wanted and not _missing_columns(table, column, wanted) and not same_binding(table.protection(column), wanted)
        for column, (wanted, _) in contract.protections()
    )


def _diff_one(
    subject: Subject, column: str | None, wanted: Binding | None, source: Source, held: str | None
) -> Iterator[Change | Finding]:
    table, enforced = subject.actual, held is None
    if wanted is not None:
        if obstacles := list(_obstacles_to_binding(subject, column, wanted, source, enforced)):
            yield from obstacles
            return
        wanted = replace(wanted, columns=tuple(table.columns[fold(name)] for name in wanted.columns))
    elif not table.has(column):
        if meant := near_miss(column or "", table.masks):
            message = f"{table.name} has no column '{column}' to take a mask off."
            yield subject.finding(
                codes.MISSING_COLUMN, Level.WARNING, message, source, f"Did you mean '{meant}'?", column
            )
        return
    elif table.type is TableType.VIEW:
        return

    name, current = table.spelling(column), table.protection(column)
    differs = not same_binding(current, wanted)
    if wanted is not None:
        yield from function_findings(subject, name, wanted, source, differs=differs)
    if differs:
        kind = Kind.ROW_FILTER if column is None else Kind.MASK
        if current and current.constants and not (wanted and wanted.constants):
            # Only a contract with constants needs a caller that sees them, and planner and writer must agree.
            current = replace(current, constants=(), has_constant=True)
        reason = "it is passed a constant now" if current and current.has_constant else None
        yield Change(kind, table.name, current, wanted, source, name, level=Level.ERROR, reason=reason, held=held)


def _obstacles_to_binding(
    subject: Subject, column: str | None, wanted: Binding, source: Source, enforced: bool
) -> Iterator[Finding]:
    table = subject.actual
    if table.type is TableType.VIEW:
        message = f"{table.name} is a view, and Unity Catalog allows no {_in_words(column)} of a view."
        advice = "Protect the table beneath it, or put the logic in the view's query."
        yield subject.obstacle(codes.PROTECTION_ON_VIEW, message, source, advice, column, blocking=enforced)
        return
    for name in _missing_columns(table, column, wanted):
        message = f"The {_in_words(column)} needs the column '{name}', which {table.name} does not have."
        advice = suggest(name, table.columns.values()) or "Run the pipeline that adds it, or correct the name."
        yield subject.finding(codes.MISSING_COLUMN, Level.ERROR, message, source, advice, name)


def _missing_columns(table: LiveObject, column: str | None, wanted: Binding) -> list[str]:
    return [name for name in (column, *wanted.columns) if name is not None and not table.has(name)]


def _unsafe_transition(subject: Subject, changes: list[Change]) -> Iterator[Finding]:
    replaced = {change.kind: change for change in changes if change.action is Action.UPDATE and change.enforced}
    if Kind.MASK in replaced and Kind.ROW_FILTER in replaced:
        message = (
            "The row filter and a mask are both replaced. Between the two statements, readers could see values "
            "that neither the old nor the new pair shows."
        )
        advice = "Use two plans: first the replacement that hides more, then the other."
        yield subject.obstacle(
            codes.UNSAFE_TRANSITION, message, replaced[Kind.ROW_FILTER].source, advice, blocking=True
        )


def _in_words(column: str | None) -> str:
    return "row filter" if column is None else f"mask on column '{column}'"


def _new_binding(change: Change) -> Binding | None:
    return change.after if isinstance(change.after, Binding) else None


def _bound_to(table: LiveObject, bound: Mapping[str | None, Binding | None]) -> LiveObject:
    masks = {column: binding for column, binding in bound.items() if column is not None and binding}
    return replace(table, row_filter=bound.get(None), masks=masks)

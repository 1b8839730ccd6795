"""Turns changes into statements, in the form that each type of table takes. Every statement is safe to repeat."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from reconciler.model.changes import Change, Kind
from reconciler.model.privileges import ALL_PRIVILEGES
from reconciler.model.rights import Holding, Need
from reconciler.model.state import Binding, TableType
from reconciler.unity.sql import full_name, identifier, literal, privilege

_KEYWORD = {
    TableType.TABLE: "TABLE",
    TableType.FOREIGN: "TABLE",
    TableType.VIEW: "VIEW",
    TableType.MATERIALIZED_VIEW: "MATERIALIZED VIEW",
    TableType.STREAMING_TABLE: "STREAMING TABLE",
}


def batches(changes: Iterable[Change], table_type: TableType) -> list[tuple[Change, ...]]:
    """One table's changes in the order to write them, grouped as they can share a statement."""
    grouped: dict[Hashable, list[Change]] = {}
    for change in sorted(changes, key=lambda change: change.order):
        grouped.setdefault((change.phase, change.kind, _shared_by(change, table_type)), []).append(change)
    return [tuple(batch) for batch in grouped.values()]


def statement(batch: Sequence[Change], table_type: TableType) -> str:
    """Raises UnquotableError for a name that cannot be written."""
    return _WRITERS[batch[0].kind](batch, table_type)


def grant_need(need: Need, principal: str) -> str:
    """For an admin to run; never sent."""
    return f"GRANT {_privilege_on(need)} TO {identifier(principal)};"


def revoke_holding(holding: Holding) -> str:
    return f"REVOKE {_privilege_on(holding.what)} FROM {identifier(holding.principal)};"


def _privilege_on(need: Need) -> str:
    return f"{privilege(need.privilege)} ON {need.kind.upper()} {'.'.join(map(identifier, need.path))}"


def _shared_by(change: Change, table_type: TableType) -> Hashable:
    if change.kind is Kind.GRANT:
        # ALL PRIVILEGES stands alone in the grammar.
        return change.key, ALL_PRIVILEGES in (change.before, change.after)
    if change.kind is Kind.COMMENT and table_type is TableType.TABLE:
        # Each statement is a Delta commit, which can fail other people's running writes.
        return change.column is None
    return change.column


def _comment(batch: Sequence[Change], table_type: TableType) -> str:
    first = batch[0]
    name = full_name(first.securable)
    if first.column is not None and table_type is TableType.TABLE:
        parts = (f"{identifier(change.column or '')} COMMENT {literal(str(change.after or ''))}" for change in batch)
        return f"ALTER TABLE {name} ALTER COLUMN {', '.join(parts)}"
    subject = f"TABLE {name}" if first.column is None else f"COLUMN {name}.{identifier(first.column)}"
    return f"COMMENT ON {subject} IS {'NULL' if first.after is None else literal(str(first.after))}"


def _tags(batch: Sequence[Change], table_type: TableType) -> str:
    alter = _alter(batch[0], table_type)
    if batch[0].after is None:
        return f"{alter} UNSET TAGS ({', '.join(literal(change.key or '') for change in batch)})"
    pairs = (f"{literal(change.key or '')} = {literal(str(change.after))}" for change in batch)
    return f"{alter} SET TAGS ({', '.join(pairs)})"


def _grant(batch: Sequence[Change], _: TableType) -> str:
    first = batch[0]
    privileges = ", ".join(privilege(str(change.after or change.before)) for change in batch)
    verb, preposition = ("REVOKE", "FROM") if first.after is None else ("GRANT", "TO")
    return f"{verb} {privileges} ON TABLE {full_name(first.securable)} {preposition} {identifier(first.key or '')}"


def _mask(batch: Sequence[Change], table_type: TableType) -> str:
    (change,) = batch
    if not isinstance(change.after, Binding):
        return f"{_alter(change, table_type)} DROP MASK"
    using = f" USING COLUMNS {_column_list(change.after)}" if change.after.columns else ""
    return f"{_alter(change, table_type)} SET MASK {full_name(change.after.function)}{using}"


def _row_filter(batch: Sequence[Change], table_type: TableType) -> str:
    (change,) = batch
    if not isinstance(change.after, Binding):
        return f"{_alter(change, table_type)} DROP ROW FILTER"
    function = full_name(change.after.function)
    return f"{_alter(change, table_type)} SET ROW FILTER {function} ON {_column_list(change.after)}"


def _alter(change: Change, table_type: TableType) -> str:
    name = full_name(change.securable)
    if change.column is None:
        return f"ALTER {_KEYWORD[table_type]} {name}"
    # A view's columns are altered with ALTER TABLE; only the newest runtimes take ALTER VIEW there.
    keyword = "TABLE" if table_type is TableType.VIEW else _KEYWORD[table_type]
    return f"ALTER {keyword} {name} ALTER COLUMN {identifier(change.column)}"


def _column_list(binding: Binding) -> str:
    return f"({', '.join(map(identifier, binding.columns))})"


_WRITERS: dict[Kind, Callable[[Sequence[Change], TableType], str]] = {
    Kind.COMMENT: _comment,
    Kind.TAG: _tags,
    Kind.GRANT: _grant,
    Kind.MASK: _mask,
    Kind.ROW_FILTER: _row_filter,
}

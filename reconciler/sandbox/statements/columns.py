"""Column definitions, and ALTER TABLE ADD, DROP and RENAME COLUMN."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from reconciler.sandbox.errors import SqlError, invalid, unsupported
from reconciler.sandbox.records import Column, GovernedTag, Table
from reconciler.sandbox.scope import Scope, resolve_column
from reconciler.sandbox.sql.cursor import Cursor
from reconciler.sandbox.sql.types import read_type
from reconciler.sandbox.statements import constraints, protection, unimplemented
from reconciler.sandbox.statements.objects import require_distinct

T = TypeVar("T")

UNTYPED = ""
CONSTRAINTS = ("CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY", "CHECK (", "UNIQUE (")


def read_column_definition(scope: Scope, cursor: Cursor, table_keyword: str) -> Column:
    """The type may be left out, for a query to supply. A mask is read here and checked by the caller."""
    if cursor.at(*CONSTRAINTS):
        raise unsupported("constraints inside CREATE. Add them with ALTER TABLE")
    name = cursor.identifier()
    if "\0" in name:
        raise invalid("A column's name cannot hold a NUL character.")
    is_typed = table_keyword != "VIEW" and not cursor.at(",", ")", "COMMENT", "MASK", "NOT NULL")
    comments: dict[str, str] = {}
    column = Column(name, read_type(cursor, comments).text if is_typed else UNTYPED, field_comments=comments)
    unused_options = ["COMMENT"] if table_keyword == "VIEW" else ["COMMENT", "NOT NULL", "MASK"]
    while option := cursor.accept(*unused_options):
        unused_options.remove(option)
        if option == "COMMENT":
            column = replace(column, comment=cursor.string())
        elif option == "MASK":
            column = replace(column, mask=protection.read_mask(scope, cursor))
        else:
            column = replace(column, nullable=False)
    if cursor.at(*CONSTRAINTS, "REFERENCES", "DEFAULT", "GENERATED"):
        raise unsupported("constraints, defaults and generated columns")
    return column


def add_columns(scope: Scope, cursor: Cursor, table: Table) -> Table:
    scope.access.require("MODIFY", table)
    added = _read_list(cursor, lambda: _read_added_column(scope, cursor))
    table = replace(table, columns=(*table.columns, *added))
    require_distinct((column.name for column in table.columns), "FIELD_ALREADY_EXISTS")
    for column in added:
        if column.type == UNTYPED or not column.nullable:
            raise invalid(f"The added column `{column.name}` needs a data type, and cannot be NOT NULL.")
        if column.mask:
            scope.access.require_manage(table)
            table = protection.with_mask(scope, table, column, column.mask)
    scope.metastore.set_rows(table, [[*row, *[None] * len(added)] for row in scope.metastore.rows_of(table)])
    return table


def drop_columns(scope: Scope, cursor: Cursor, table: Table) -> Table:
    scope.access.require("MODIFY", table)
    if_exists = cursor.accept("IF EXISTS")
    names = _read_list(cursor, lambda: _read_column_name(cursor))
    dropped = [resolve_column(table, name) for name in names if not if_exists or table.find_column(name)]
    for column in dropped:
        constraints.require_unconstrained(table, column)
        if governed := next((key for key in column.tags if scope.metastore.get(GovernedTag, key)), None):
            raise invalid(f"The column `{column.name}` cannot be dropped while it has the governed tag '{governed}'.")
    kept = [position for position, column in enumerate(table.columns) if column not in dropped]
    if not kept:
        raise SqlError("DELTA_EMPTY_DATA", f"{table.label} must keep at least one column.")
    scope.metastore.set_rows(table, [[row[position] for position in kept] for row in scope.metastore.rows_of(table)])
    return replace(table, columns=tuple(table.columns[position] for position in kept))


def rename_column(scope: Scope, cursor: Cursor, table: Table) -> Table:
    scope.access.require("MODIFY", table)
    column = resolve_column(table, _read_column_name(cursor))
    constraints.require_unconstrained(table, column)
    cursor.expect("TO")
    table = table.with_column(column, replace(column, name=cursor.identifier()))
    require_distinct((each.name for each in table.columns), "FIELD_ALREADY_EXISTS")
    return table


def _read_added_column(scope: Scope, cursor: Cursor) -> Column:
    _refuse_field(cursor)
    column = read_column_definition(scope, cursor, "TABLE")
    unimplemented.refuse(cursor, ("FIRST", "AFTER"), "ADD COLUMN ...")
    return column


def _read_column_name(cursor: Cursor) -> str:
    _refuse_field(cursor)
    return cursor.identifier()


def _refuse_field(cursor: Cursor) -> None:
    if cursor.peek(1)[:2] == ("symbol", "."):
        raise unsupported("changes to a field inside a struct")


def _read_list(cursor: Cursor, read_item: Callable[[], T]) -> list[T]:
    return cursor.parenthesized(read_item) if cursor.at("(") else cursor.separated(read_item)

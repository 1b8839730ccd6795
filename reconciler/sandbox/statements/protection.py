"""Attaching masks and row filters."""

from dataclasses import replace

from reconciler.sandbox.errors import SqlError, invalid
from reconciler.sandbox.records import Argument, Binding, Column, Function, Table
from reconciler.sandbox.scope import Scope, resolve_column
from reconciler.sandbox.sql.cursor import Cursor
from reconciler.sandbox.sql.tokens import string_literal
from reconciler.sandbox.sql.types import data_type
from reconciler.sandbox.statements.constraints import checks
from reconciler.sandbox.statements.functions import tables_read_by


def read_mask(scope: Scope, cursor: Cursor) -> Binding:
    function = scope.resolve(Function, cursor.name())
    return Binding(function.key, tuple(read_using_columns(cursor)))


def read_using_columns(cursor: Cursor) -> list[Argument]:
    return cursor.parenthesized(lambda: _read_argument(cursor)) if cursor.accept("USING COLUMNS") else []


def read_row_filter(scope: Scope, cursor: Cursor) -> Binding:
    function = scope.resolve(Function, cursor.name())
    cursor.expect("ON")
    return Binding(function.key, tuple(cursor.parenthesized(lambda: _read_argument(cursor), may_be_empty=True)))


def with_mask(scope: Scope, table: Table, column: Column, mask: Binding) -> Table:
    _require_no_check(table, "COLUMN_MASKS_CHECK_CONSTRAINT_UNSUPPORTED")
    function = usable_function(scope, table.key, mask, len(mask.arguments) + 1)
    column_type = data_type(column.type)
    if not column_type.casts_to(data_type(function.parameters[0].type)):
        raise invalid(f"{function.label} cannot take the column `{column.name}`, which is {column.type}.")
    if not data_type(function.returns).casts_to(column_type):
        raise invalid(f"{function.label} returns {function.returns}, which does not cast to {column.type}.")
    return table.with_column(column, replace(column, mask=_with_column_names_of(table, mask)))


def with_row_filter(scope: Scope, table: Table, row_filter: Binding) -> Table:
    _require_no_check(table, "ROW_LEVEL_SECURITY_CHECK_CONSTRAINT_UNSUPPORTED")
    require_boolean(usable_function(scope, table.key, row_filter, len(row_filter.arguments)))
    return replace(table, row_filter=_with_column_names_of(table, row_filter))


def require_boolean(function: Function) -> None:
    if function.returns != "boolean":
        raise invalid(f"{function.label} returns {function.returns}, and a row filter must return boolean.")


def _require_no_check(table: Table, error_class: str) -> None:
    if names := checks(table):
        raise SqlError(error_class, f"{table.label} has the CHECK constraint {', '.join(names)}.")


def _read_argument(cursor: Cursor) -> Argument:
    if cursor.peek().kind == "string":
        return Argument(string_literal(cursor.string()), is_column=False)
    if constant := cursor.accept("TRUE", "FALSE", "NULL"):
        return Argument(constant, is_column=False)
    sign = cursor.accept("-") or ""
    if cursor.peek().kind == "number":
        return Argument(sign + cursor.take().value, is_column=False)
    if sign:
        raise cursor.error("a number")
    return Argument(cursor.identifier(), is_column=True)


def usable_function(scope: Scope, protected_name: str, binding: Binding, argument_count: int) -> Function:
    function = scope.resolve(Function, binding.function.split("."))
    scope.access.require("EXECUTE", function)
    if function.language != "SQL":
        raise invalid(f"{function.label} is not a SQL function. Wrap it in one.")
    if not function.accepts(argument_count):
        message = f"{function.label} has {len(function.parameters)} parameter(s), and would get {argument_count}."
        raise SqlError("WRONG_NUM_ARGS", message)
    for read in tables_read_by(scope, function):
        if read.is_protected or read.key == protected_name:
            raise invalid(f"{function.label} reads {read.key}, and may not read a table with a mask or row filter.")
    return function


def _with_column_names_of(table: Table, binding: Binding) -> Binding:
    arguments = (
        replace(argument, text=resolve_column(table, argument.text).name) if argument.is_column else argument
        for argument in binding.arguments
    )
    return replace(binding, arguments=tuple(arguments))

"""CREATE FUNCTION, for scalar functions."""

from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from sqlglot import exp

from reconciler.sandbox.errors import SqlError, invalid, unsupported
from reconciler.sandbox.query import information_schema
from reconciler.sandbox.query.compiler import infer_return_type
from reconciler.sandbox.query.parsing import called_function, parse_expression
from reconciler.sandbox.records import Function, Parameter, Table
from reconciler.sandbox.scope import Scope
from reconciler.sandbox.sql.cursor import Cursor
from reconciler.sandbox.sql.types import read_type
from reconciler.sandbox.statements.objects import (
    already_exists,
    claim_name,
    read_comment,
    read_if_not_exists,
    require_distinct,
)

_TO_BE_INFERRED = ""
_CHARACTERISTICS = ("LANGUAGE", "COMMENT", "DETERMINISTIC", "NOT DETERMINISTIC", "CONTAINS SQL", "READS SQL DATA")
# sqlglot reads these bare words as columns in some calls, such as timestampadd(DAY, 1, t).
_TIME_UNITS = frozenset(
    {"year", "quarter", "month", "week", "day", "dayofyear", "hour", "minute", "second", "millisecond", "microsecond"}
)


def create(scope: Scope, cursor: Cursor, *, or_replace: bool) -> None:
    """A replaced function is a new one: it loses its grants and tags, and the replacer owns it."""
    if_not_exists = read_if_not_exists(cursor, or_replace=or_replace)
    function = _read_function(scope, cursor, claim_name(scope, Function, cursor.subject(), "CREATE_FUNCTION"))
    if existing := scope.metastore.get(Function, function.key):
        if if_not_exists:
            return
        if not or_replace:
            raise already_exists(existing)
        scope.access.require_manage(existing)
        if [each.type for each in existing.parameters] != [each.type for each in function.parameters]:
            raise invalid(f"Replacing {existing.label} cannot change the number or the types of its parameters.")
    if function.language == "SQL":
        _check_references(scope, function)
    if function.returns == _TO_BE_INFERRED:
        if function.language != "SQL":
            raise SqlError("PARSE_SYNTAX_ERROR", "Only a SQL function can leave out RETURNS.")
        function = replace(function, returns=infer_return_type(scope, function))
    scope.metastore.put(function)


def tables_read_by(scope: Scope, function: Function) -> list[Table]:
    inside = replace(scope, namespace=function.namespace)
    return [inside.resolve(Table, name) for name in _table_names(function.body)]


@lru_cache(maxsize=256)  # one mask is set on many columns
def _table_names(text: str) -> tuple[list[str], ...]:
    body = parse_expression(text)
    named_queries = {named.alias.lower() for named in body.find_all(exp.CTE)}
    return tuple(
        [part.name for part in table.parts]
        for table in body.find_all(exp.Table)
        if isinstance(table.this, exp.Identifier)
        and table.db.lower() != information_schema.NAME
        and (table.db or table.name.lower() not in named_queries)
    )


def _read_function(scope: Scope, cursor: Cursor, key: str) -> Function:
    parameters = cursor.parenthesized(lambda: _read_parameter(cursor), may_be_empty=True)
    require_distinct((parameter.name for parameter in parameters), "DUPLICATE_ROUTINE_PARAMETER_NAMES")
    if any(earlier.default and not later.default for earlier, later in pairwise(parameters)):
        raise invalid("Every parameter after one with a DEFAULT needs a DEFAULT too.")
    if cursor.at("RETURNS TABLE"):
        raise unsupported("table functions")
    returns = read_type(cursor).text if cursor.accept("RETURNS") else _TO_BE_INFERRED
    language, comment, deterministic = "SQL", None, True
    while characteristic := cursor.accept(*_CHARACTERISTICS):
        if characteristic == "LANGUAGE":
            language = cursor.expect("SQL", "PYTHON")
        elif characteristic == "COMMENT":
            comment = cursor.string()
        elif characteristic == "NOT DETERMINISTIC":
            deterministic = False
    return Function(
        key=key,
        owner=scope.access.principal,
        created_by=scope.access.principal,
        comment=comment,
        parameters=tuple(parameters),
        returns=returns,
        body=_read_body(cursor, language),
        language=language,
        deterministic=deterministic,
        namespace=scope.namespace,
    )


def _read_parameter(cursor: Cursor) -> Parameter:
    name, parameter_type = cursor.identifier(), read_type(cursor).text
    default = cursor.text_until(",", ")", "COMMENT") if cursor.accept("DEFAULT") else None
    if default and parse_expression(default).find(exp.Column, exp.Select):
        raise SqlError("INVALID_DEFAULT_VALUE", f"The default of `{name}` must be a constant expression.")
    return Parameter(name, parameter_type, default, read_comment(cursor))


def _read_body(cursor: Cursor, language: str) -> str:
    if language == "SQL":
        cursor.expect("RETURN")
        return cursor.rest_with_comments()
    cursor.expect("AS")
    if cursor.peek().kind != "dollar_quoted":
        raise cursor.error("a body between $$ and $$")
    return cursor.take().value


def _check_references(scope: Scope, function: Function) -> None:
    """Built-in functions are not checked: the sandbox knows too few of them to call one unknown."""
    for table in tables_read_by(scope, function):
        scope.access.require("SELECT", table)
    body = parse_expression(function.body)
    if body.find(exp.Placeholder):
        raise SqlError("UNBOUND_SQL_PARAMETER", "A function's body cannot hold a parameter marker.")
    for node in body.find_all(exp.Dot):
        if called := called_function(node):
            scope.access.require("EXECUTE", scope.resolve(Function, called[0]))
    known = {parameter.name.lower() for parameter in function.parameters} | {function.parts[-1]} | _TIME_UNITS
    for column in body.find_all(exp.Column):
        name = column.parts[0].name
        if name.lower() not in known and not column.find_ancestor(exp.Select, exp.Lambda):
            raise SqlError("UNRESOLVED_COLUMN", f"`{name}` is not a parameter of {function.label}.")

"""Puts the bodies of SQL functions in place of their calls, and constants in place of their parameters."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from reconciler.analysis.sql.conditions import reference
from reconciler.model.constants import Constant, Constants
from reconciler.model.functions import Definition, Parameter
from reconciler.model.names import FullName, fold
from reconciler.model.securables import SecurableType
from reconciler.model.sql_text import parsed

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

_MOST_NODES = 20_000  # calls of calls can double at each step
_DIGITS = {"tinyint": 2, "smallint": 4, "int": 9, "bigint": 18}  # that always fit


def call_of(node: "Expr") -> "tuple[tuple[str, ...], list[Expr]] | None":
    """The name and the arguments, if it calls a function that sqlglot does not know, or any by a qualified name."""
    from sqlglot import exp

    if isinstance(node, exp.Dot) and isinstance(call := node.expression, exp.Func):
        above = (part.name for part in node.this.find_all(exp.Identifier, bfs=False))
        name = call.name if isinstance(call, exp.Anonymous) else call.sql_name()
        return tuple(map(fold, (*above, name))), [each for each in call.iter_expressions() if each.key != "identifier"]
    return ((fold(node.name),), node.expressions) if isinstance(node, exp.Anonymous) else None


def inlined(tree: "Expr", definitions: Mapping[FullName, Definition]) -> "Expr":
    """Changes the tree. A call stays if its function has a query, is not among those, or is named in short."""
    from sqlglot import exp

    holder, room = exp.Paren(this=tree), _MOST_NODES
    pending = list(holder.find_all(exp.Dot)) if definitions else []
    while pending and room > 0:
        node = pending.pop()  # the innermost first
        name, arguments = call_of(node) or ((), [])
        definition = definitions.get(FullName.of(name, SecurableType.FUNCTION)) if len(name) == 3 else None
        if definition and (body := _with_arguments(definition, arguments)):
            room -= sum(1 for _ in node.replace(body).walk())
            pending += body.find_all(exp.Dot)
    root: Expr = holder.this.pop()
    return root


def with_constants(tree: "Expr", parameters: tuple[Parameter, ...], constants: Constants) -> "tuple[Expr, int]":
    """Changes the tree, and counts the parameters filled. One that is left may hold anything."""
    from sqlglot import exp

    if not constants or tree.find(exp.Query, exp.Lambda):  # a name there may mean something else
        return tree, 0
    given = ((parameters[at], each) for at, each in constants if at < len(parameters))
    values = {fold(name): value for (name, kind), each in given if (value := _as_cast(each, kind.lower()))}
    holder = exp.Paren(this=tree)
    for column in list(holder.find_all(exp.Column)):
        if not column.table and fold(column.name) in values:
            column.replace(values[fold(column.name)].copy())
    return holder.this.pop(), len(values)


def _as_cast(constant: Constant, data_type: str) -> "Expr | None":
    """The value that the parameter gets, where no cast can round it or fail."""
    from sqlglot import exp

    if constant.is_sql:
        return exp.Null() if constant.text.lower() == "null" else None
    if data_type == "boolean" and constant.text in ("true", "false"):
        return exp.Boolean(this=constant.text == "true")
    if data_type in _DIGITS and re.fullmatch(rf"-?[0-9]{{1,{_DIGITS[data_type]}}}", constant.text):
        return exp.Literal.number(int(constant.text))
    return exp.Literal.string(constant.text) if data_type == "string" else None


def _with_arguments(definition: Definition, arguments: "list[Expr]") -> "Expr | None":
    from sqlglot import exp

    body = parsed(definition.body)
    if body is None or body.find(exp.Query, exp.Lambda, exp.Star) or len(arguments) != len(definition.parameters):
        return None
    given = {fold(parameter.name): each for parameter, each in zip(definition.parameters, arguments, strict=True)}
    result = exp.Paren(this=body.copy())
    for column in list(result.find_all(exp.Column)):
        name, *fields = reference(column) or ("",)
        if name not in given or isinstance(given[name], exp.Kwarg):
            return None
        value: Expr = given[name].copy()
        value = value if isinstance(value, exp.Literal) else exp.Paren(this=value)
        for each in fields:
            value = exp.Dot(this=value, expression=exp.to_identifier(each))
        column.replace(value)
    return result

"""Typed nulls in place of tables, parameters and SQL functions, whose types sqlglot cannot look up."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from sqlglot import exp

from reconciler.sandbox.errors import SqlError
from reconciler.sandbox.query.annotation import typed_null, typed_row
from reconciler.sandbox.records import Function, Parameter, Securable, Table
from reconciler.sandbox.scope import Scope
from reconciler.sandbox.sql.queries import called_function
from reconciler.sandbox.sql.types import data_type

S = TypeVar("S", bound=Securable)


class StandIns:
    def __init__(self, scope: Scope, tree: exp.Expr, parameters: Sequence[Parameter]) -> None:
        self._scope = scope
        self._tree = tree
        self._parameters = {parameter.name.lower(): parameter.type for parameter in parameters}
        self._named_queries = {named.alias.lower() for named in tree.find_all(exp.CTE)}

    @property
    def may_hold_structs(self) -> bool:
        types = list(self._parameters.values())
        for node in self._tree.walk():
            if isinstance(node, exp.Struct):
                return True
            if table := self._table(node):
                types += [column.type for column in table.columns]
            elif function := self._function(node):
                types.append(function.returns)
        return any(data_type(each).holds_struct for each in types)

    def replacement(self, node: exp.Expr) -> exp.Expr:
        if table := self._table(node):
            row = typed_row((column.name, column.type) for column in table.columns)
            alias = node.args.get("alias") or exp.TableAlias(this=node.this)
            return exp.Subquery(this=row, alias=alias, joins=node.args.get("joins"))
        if function := self._function(node):
            # The arguments stay in the tree, since they need types too.
            arguments = exp.Anonymous(this="arguments", expressions=(node.expression or node).expressions)
            call = typed_null(function.returns)
            call.set("this", arguments)
            return call
        if isinstance(node, exp.Column):
            # Inside a subquery the name may be a column's.
            select = node.parent_select
            if node.name.lower() in self._parameters and not (select and select.args.get("from_")):
                return typed_null(self._parameters[node.name.lower()])
            node.set("catalog", None)
            node.set("db", None)
        return node

    def _table(self, node: exp.Expr) -> Table | None:
        if isinstance(node, exp.Table) and (node.db or node.name.lower() not in self._named_queries):
            return self._find(Table, [part.name for part in node.parts])
        return None

    def _function(self, node: exp.Expr) -> Function | None:
        if qualified := called_function(node):
            return self._find(Function, qualified[0])
        if isinstance(node, exp.Anonymous) and not (isinstance(node.parent, exp.Dot) and node.arg_key == "expression"):
            return self._find(Function, [node.name])
        return None

    def _find(self, securable_type: type[S], name: Sequence[str]) -> S | None:
        with suppress(SqlError):  # the compiler reports a bad name
            return self._scope.find(securable_type, name)
        return None

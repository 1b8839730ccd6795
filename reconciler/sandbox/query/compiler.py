"""Turning a Databricks query into DuckDB SQL that can read only what its caller may."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from sqlglot import ErrorLevel, exp

from reconciler.sandbox.access import Access
from reconciler.sandbox.errors import SqlError, cannot_run_locally
from reconciler.sandbox.policies import applying_policies, with_policies
from reconciler.sandbox.query import information_schema
from reconciler.sandbox.query.annotation import annotate, type_of
from reconciler.sandbox.query.expressions import adapt, cast, column_reference, failure, obstacle
from reconciler.sandbox.query.stand_ins import StandIns
from reconciler.sandbox.query.structs import refuse_mixed_fields
from reconciler.sandbox.records import Binding, Column, Function, Parameter, Securable, Table
from reconciler.sandbox.scope import Scope, resolve_column
from reconciler.sandbox.sql.queries import called_function, parse_expression, parse_query
from reconciler.sandbox.sql.types import data_type

_MEMBERSHIP_TESTS = ("is_account_group_member", "is_member")
_SOURCE = "source"


def compile_query(scope: Scope, query: exp.Expr) -> str:
    return _generate(_Compiler(scope, scope.access, shape_only=False).compile_whole(query))


def describe_query(scope: Scope, query: exp.Expr) -> list[Column]:
    """The query's columns, which it has even if it cannot run locally."""
    sql = _generate(_Compiler(scope, scope.access, shape_only=True).compile_whole(query.copy()))
    try:
        return scope.engine.describe(sql)
    except SqlError as error:
        # A view's column of unknown type is recorded as a string. See whether that is all that is wrong.
        compiler = _Compiler(scope, scope.access, shape_only=True, opens_views=True)
        try:
            scope.engine.describe(_generate(compiler.compile_whole(query)))
        except SqlError:
            raise error from None
        if not compiler.untyped:
            raise
        raise _unknown_type(compiler.untyped, "Cast its result where it is called") from None


def infer_return_type(scope: Scope, function: Function) -> str:
    compiler = _Compiler(scope, scope.access, shape_only=True)
    body = compiler.function_body(function, [exp.Null() for _ in function.parameters])
    sql = _generate(exp.Select(expressions=[body]))
    if compiler.untyped and scope.engine.is_untyped(sql):
        raise _unknown_type(compiler.untyped, f"Add RETURNS to {function.key}")
    return scope.engine.describe(sql)[0].type


def _unknown_type(reasons: Sequence[str], advice: str) -> SqlError:
    return cannot_run_locally(f"{', '.join(dict.fromkeys(reasons))}, whose type it does not know. {advice}.")


@dataclass(frozen=True)
class _Compiler:
    scope: Scope  # inside a view or function this has the owner's rights and namespace
    caller: Access  # whom current_user() and membership tests refer to, at any depth
    shape_only: bool  # the SQL is good for its columns, and for nothing else
    opens_views: bool = False  # with shape_only, a view's types come from its query and not from its record
    untyped: list[str] = field(default_factory=list)  # what could not run and has no known type, at any depth
    refreshing: Table | None = None  # the materialized view or streaming table whose query this is
    entered: tuple[Securable, ...] = ()
    named_queries: Mapping[str, str] = field(default_factory=dict)
    arguments: Mapping[str, exp.Expr] = field(default_factory=dict)

    def compile_whole(self, tree: exp.Expr, parameters: Sequence[Parameter] = ()) -> exp.Expr:
        """Compiles a query or a function's body, after working out its types if anything depends on them."""
        stand_ins = StandIns(self.scope, tree, parameters)
        if stand_ins.may_hold_structs or (self.shape_only and any(map(obstacle, tree.find_all(exp.Func, exp.Bracket)))):
            typed = annotate(tree, stand_ins.replacement)
            if typed and not self.shape_only:
                refuse_mixed_fields(typed)
        return self.compile(tree)

    def compile(self, node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Table):
            return self._relation(node)
        if special := self._argument(node) or self._identity(node) or self._function_call(node):
            return special
        if reason := obstacle(node):
            return self._refuse(node, reason)
        if isinstance(node, exp.Select):
            node.set("expressions", [_named(projection) for projection in node.expressions])
        if isinstance(node, exp.Values):
            _name_value_columns(node)
        if isinstance(node, exp.Column):
            node.set("catalog", None)  # every relation gets a one-part alias
            node.set("db", None)
        self._with_named_queries(node)._compile_children(node)
        return adapt(node)

    def _compile_children(self, node: exp.Expr) -> None:
        for key, value in list(node.args.items()):
            if isinstance(value, list):
                node.set(key, [self.compile(item) if isinstance(item, exp.Expr) else item for item in value])
            elif isinstance(value, exp.Expr) and not isinstance(value, exp.With | exp.DataType):
                node.set(key, self.compile(value))

    def _with_named_queries(self, node: exp.Expr) -> Self:
        """Renames each WITH query, so that none can stand in for a table that a mask or view reads."""
        clause = node.args.get("with_")
        if clause is None:
            return self
        if reason := obstacle(clause):
            raise cannot_run_locally(reason)
        compiler = self
        for named in clause.expressions:
            named.set("this", compiler.compile(named.this))
            hidden_name = f"q_{secrets.token_hex(8)}"
            compiler = replace(compiler, named_queries={**compiler.named_queries, named.alias.lower(): hidden_name})
            named.args["alias"].set("this", exp.to_identifier(hidden_name))
        return compiler

    def _refuse(self, node: exp.Expr, reason: str) -> exp.Expr:
        if isinstance(node, exp.Func | exp.Window | exp.Filter | exp.Bracket):
            if self.shape_only:
                if known := type_of(node):
                    return cast(exp.Null(), known)
                self.untyped.append(reason)
                return exp.Null()
            if self.entered and isinstance(self.entered[-1], Function) and node.parent_select is None:
                # Only the callers who reach this branch of a mask are refused.
                return failure(cannot_run_locally(reason))
        raise cannot_run_locally(reason)

    def _identity(self, node: exp.Expr) -> exp.Expr | None:
        if isinstance(node, exp.CurrentUser | exp.SessionUser):
            return exp.Literal.string(self.caller.principal)
        if isinstance(node, exp.Anonymous) and node.name.lower() in _MEMBERSHIP_TESTS:
            if len(node.expressions) != 1:
                raise SqlError("WRONG_NUM_ARGS", f"{node.name} takes one argument.")
            groups = [exp.Literal.string(name) for name in sorted(self.caller.groups)]
            return exp.Paren(this=exp.In(this=exp.Paren(this=self.compile(node.expressions[0])), expressions=groups))
        return None

    def _argument(self, node: exp.Expr) -> exp.Expr | None:
        if not self.arguments or not isinstance(node, exp.Column):
            return None
        names = [part.name for part in node.parts]
        if len(names) > 1 and names[0].lower() == self.entered[-1].parts[-1]:
            del names[0]
        if names[0].lower() not in self.arguments:
            raise SqlError("UNRESOLVED_COLUMN", f"`{names[0]}` is not a parameter of {self.entered[-1].label}.")
        value: exp.Expr = exp.Paren(this=self.arguments[names[0].lower()].copy())
        for struct_field in names[1:]:
            value = exp.Dot(this=value, expression=exp.to_identifier(struct_field))
        return value

    def _function_call(self, node: exp.Expr) -> exp.Expr | None:
        call: exp.Func
        if qualified := called_function(node):
            name, call = qualified
        elif isinstance(node, exp.Anonymous) and self.scope.namespace[1:] and self.scope.find(Function, [node.name]):
            name, call = [node.name], node
        else:
            return None
        function = self.scope.resolve(Function, name)
        self.scope.access.require("EXECUTE", function)
        return self._inline(function, [self.compile(argument) for argument in call.expressions])

    def _inline(self, function: Function, arguments: Sequence[exp.Expr]) -> exp.Expr:
        if not function.accepts(len(arguments)):
            raise SqlError("WRONG_NUM_ARGS", f"{function.label} cannot be called with {len(arguments)} argument(s).")
        returns = data_type(function.returns)
        if function.language != "SQL":
            return cast(failure(cannot_run_locally(f"the {function.language} function {function.key}")), returns)
        return cast(self.function_body(function, arguments), returns)

    def function_body(self, function: Function, arguments: Sequence[exp.Expr]) -> exp.Expr:
        inside = self._enter(function, function.namespace)
        omitted = function.parameters[len(arguments) :]
        defaults = [inside.compile(parse_expression(each.default)) for each in omitted if each.default]
        values = {
            parameter.name.lower(): cast(value, data_type(parameter.type))
            for parameter, value in zip(function.parameters, [*arguments, *defaults], strict=True)
        }
        body = parse_expression(function.body)
        if not (values and body.find(exp.Select)):
            return replace(inside, arguments=values).compile_whole(body, function.parameters)
        # In a subquery a column hides a parameter of the same name; an outer row of arguments gives just that.
        row = _subquery(exp.Select(expressions=list(values.values())), function.parts[-1], list(values))
        return exp.Subquery(this=_select([inside.compile_whole(body, function.parameters)], row))

    def _enter(self, definition: Securable, namespace: Sequence[str]) -> "_Compiler":
        if any(each.id == definition.id for each in self.entered):
            raise SqlError("RECURSIVE_DEFINITION", f"{definition.label} refers to itself.")
        scope = replace(self.scope, access=Access(self.scope.metastore, definition.owner), namespace=namespace)
        inside = replace(self, scope=scope, entered=(*self.entered, definition), named_queries={}, arguments={})
        if isinstance(definition, Table) and definition.keyword != "VIEW":
            # Its rows are those that its owner's refresh would have stored, whoever reads them.
            return replace(inside, caller=scope.access, refreshing=definition)
        return inside

    def _relation(self, node: exp.Table) -> exp.Expr:
        extras = {key for key, value in node.args.items() if value} - {"this", "db", "catalog", "alias", "joins"}
        if extras or not isinstance(node.this, exp.Identifier):
            raise cannot_run_locally(f"reading from {node.sql('databricks', unsupported_level=ErrorLevel.IGNORE)[:60]}")
        relation = self._named_relation([part.name.lower() for part in node.parts])
        relation.set("alias", node.args.get("alias") or exp.TableAlias(this=node.this))
        relation.set("joins", [self.compile(join) for join in node.args.get("joins") or ()])
        return relation

    def _named_relation(self, name: Sequence[str]) -> exp.Expr:
        if len(name) == 1 and name[0] in self.named_queries:
            return exp.table_(self.named_queries[name[0]])
        catalog, schema, last = self.scope.qualify(Table, name)
        if schema == information_schema.NAME:
            return exp.table_(information_schema.load(replace(self.scope, access=self.caller), catalog, last))
        table = self.scope.resolve(Table, name)
        self.scope.access.require("SELECT", table)
        if self.shape_only:
            return exp.Subquery(this=self._protected(table))
        if self.refreshing and (applying := applying_policies(self.scope.metastore, table, self.caller)):
            message = f"{self.refreshing.label} cannot be refreshed: {applying[0][0].label} applies to its owner."
            raise SqlError("UC_ABAC_REFRESH_NOT_EXEMPT", message)
        return exp.Subquery(this=self._protected(with_policies(self.scope.metastore, table, self.caller)))

    def _protected(self, table: Table) -> exp.Select:
        projections: list[exp.Expr] = []
        for column in table.columns:
            value = column_reference(column.name, _SOURCE)
            if column.mask and not self.shape_only:
                value = cast(self._bound(table, column.mask, value), data_type(column.type))
            projections.append(exp.Alias(this=value, alias=exp.to_identifier(column.name)))
        select = _select(projections, self._unprotected(table))
        if table.row_filter and not self.shape_only:
            select.set("where", exp.Where(this=self._bound(table, table.row_filter)))
            # Keeps DuckDB from trying the reader's own conditions, which can fail, on hidden rows.
            select.set("offset", exp.Offset(expression=exp.Literal.number(0)))
        return select

    def _bound(self, table: Table, binding: Binding, *leading: exp.Expr) -> exp.Expr:
        function = self.scope.metastore.get(Function, binding.function)
        if function is None:
            message = f"{table.label} depends on the function {binding.function}, which does not exist."
            raise SqlError("UC_DEPENDENCY_DOES_NOT_EXIST", message)
        arguments = [
            column_reference(resolve_column(table, argument.text).name, _SOURCE)
            if argument.is_column
            else self.compile(parse_expression(argument.text))
            for argument in binding.arguments
        ]
        return self._inline(function, [*leading, *arguments])

    def _unprotected(self, table: Table) -> exp.Expr:
        metastore = self.scope.metastore
        if table.query is None or (self.shape_only and not self.opens_views):
            name = self.scope.engine.table(metastore.version, table.id, table.columns, lambda: metastore.rows_of(table))
            return exp.table_(name, alias=_SOURCE)
        query = parse_query(table.query)
        # A star was expanded when the view was made, so its columns are found by name, not by position.
        names = [] if query.is_star else table.query_columns
        source = _subquery(self._enter(table, table.namespace).compile_whole(query), _SOURCE, names)
        columns = [column_reference(name, _SOURCE) for name in table.query_columns]
        return _subquery(_select(columns, source), _SOURCE, [column.name for column in table.columns])


def _generate(compiled: exp.Expr) -> str:
    try:
        return compiled.sql("duckdb", identify=True, comments=False, unsupported_level=ErrorLevel.RAISE)
    except Exception as error:  # sqlglot's generator fails in many ways on trees that it parsed too leniently
        raise cannot_run_locally(str(error)) from error


def _select(projections: list[exp.Expr], source: exp.Expr) -> exp.Select:
    return exp.Select(expressions=projections, from_=exp.From(this=source))


def _subquery(query: exp.Expr, alias: str, columns: Sequence[str]) -> exp.Subquery:
    names = [exp.to_identifier(column) for column in columns]
    return exp.Subquery(this=query, alias=exp.TableAlias(this=exp.to_identifier(alias), columns=names))


def _named(projection: exp.Expr) -> exp.Expr:
    """Names a computed column after what was written, not after what it compiles to."""
    if isinstance(projection, exp.Alias | exp.Column | exp.Star):
        return projection
    text = projection.sql("databricks", normalize_functions="lower", unsupported_level=ErrorLevel.IGNORE)
    return exp.Alias(this=projection.copy(), alias=exp.to_identifier(text.replace("count(*)", "count(1)")))


def _name_value_columns(values: exp.Values) -> None:
    if not values.alias_column_names:
        names = [exp.to_identifier(f"col{n + 1}") for n in range(len(values.expressions[0].expressions))]
        values.set("alias", exp.TableAlias(this=exp.to_identifier(values.alias or "inline_table"), columns=names))

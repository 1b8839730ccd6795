"""Column lineage: which stored values each column of a view shows, from its definition."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from reconciler.analysis.sql.calls import inlined
from reconciler.analysis.sql.conditions import Case, asks_who, groups_in, reference
from reconciler.analysis.sql.flows import (
    MOST_CHARACTERS,
    UNSEEN_DATA,
    WHO,
    Field,
    Flow,
    Flows,
    Shows,
    Tracer,
    at_most,
    fields_at,
    merged,
)
from reconciler.analysis.sql.masks import IsIn, Memberships, memberships, sql_behind
from reconciler.analysis.sql.samples import Form
from reconciler.model.functions import Definition
from reconciler.model.lineage import tables_read_by
from reconciler.model.names import FullName, fold
from reconciler.model.state import LiveState
from reconciler.model.types import FieldPath, leaves
from reconciler.model.views import View, holds_no_pii

if TYPE_CHECKING:
    from sqlglot.expressions import Expr
    from sqlglot.optimizer.scope import Scope

_Columns = tuple[tuple[str, str], ...]  # each folded name with its type


class _Inputs(NamedTuple):
    """All that a view's lineage depends on, so that the states before and after a plan share it."""

    view: View
    columns: _Columns
    tables: frozenset[tuple[FullName, _Columns]]  # those that were read
    definitions: frozenset[tuple[FullName, Definition]]
    reads: frozenset[tuple[FullName, frozenset[FullName] | None]]  # each function's tables; None if they are unknown


def query_of(name: FullName, live: LiveState) -> "Query":
    view = live.views.get(name, View())
    functions = {each for function in view.functions for each in live.functions_behind(function)}
    reads = {function: tables_read_by(function, live) for function in functions}
    tables = set(view.tables or ()).union(*filter(None, reads.values())) & live.objects.keys()
    return _query(
        _Inputs(
            view,
            tuple(live.objects[name].column_types.items()),
            frozenset((table, tuple(live.objects[table].column_types.items())) for table in tables),
            frozenset(each for function in view.functions for each in sql_behind(function, live).items()),
            frozenset(reads.items()),
        )
    )


@lru_cache(maxsize=4096)
def _query(inputs: _Inputs) -> "Query":
    return Query(inputs)


class _UntracedError(Exception):
    """A column that may come from anything that the view reads."""


class Query:
    def __init__(self, inputs: _Inputs) -> None:
        self.view = inputs.view
        self.tables = {name: dict(columns) for name, columns in inputs.tables if columns}
        self.reads = dict(inputs.reads)
        self._columns = dict(inputs.columns)
        self._flows = lru_cache(maxsize=None)(self._trace)
        self.scopes: dict[int, Scope] = {}
        self._root = None
        try:
            self._root = self._resolved(dict(inputs.definitions))
        except Exception:  # sqlglot fails in many ways on SQL that it does not know
            self.scopes = {}
        self.groups = groups_in(self._root.expression if self._root else None)

    @property
    def is_understood(self) -> bool:
        return self._root is not None

    def flows(self, is_in: IsIn, form: Form = Form.ANY) -> Mapping[FieldPath, Flows]:
        """For each of its columns, and each field of one."""
        return self._flows(memberships(self.groups, is_in), form)

    @cached_property
    def filters(self) -> "list[Expr]":
        """Its conditions on rows that ask who is reading."""
        tree = self._root.expression if self._root else None
        clauses = (node for node in tree.walk() if node.key in ("where", "having", "qualify", "join")) if tree else ()
        conditions = filter(None, (each.args.get("on" if each.key == "join" else "this") for each in clauses))
        parts = (p for c in conditions for p in (c.unnest().flatten() if c.unnest().key == "and" else [c]))
        return [part for part in parts if any(map(asks_who, part.walk()))]

    def whole(self, tables: frozenset[FullName] | None) -> Flows:
        """Anything that those hold."""
        fields = [UNSEEN_DATA] if tables is None or tables - self.tables.keys() else []
        for table in self.tables.keys() & (tables or ()):
            fields += (Field(table, (c, *leaf)) for c, kind in self.tables[table].items() for leaf in leaves(kind))
        return dict.fromkeys(fields, Flow(Shows.UNKNOWN, is_altered=True))

    @cached_property
    def anything(self) -> Flows:
        return merged(map(self.whole, (self.view.tables, *self.reads.values())))

    def _resolved(self, definitions: Mapping[FullName, Definition]) -> "Scope | None":
        from sqlglot.optimizer.qualify import qualify
        from sqlglot.optimizer.scope import traverse_scope

        tree = self.view.tree()
        if tree is None:
            return None
        self._has_star = tree.is_star
        schema: dict[str, Any] = {}
        for name, columns in self.tables.items():
            schema.setdefault(name.catalog, {}).setdefault(name.schema, {})[name.name] = dict.fromkeys(
                columns, "unknown"
            )
        # Aliases stay, since a chain of them can double in size at each step.
        options: dict[str, Any] = dict.fromkeys(
            ("validate_qualify_columns", "quote_identifiers", "expand_alias_refs"), False
        )
        tree = qualify(tree, dialect="databricks", schema=schema, **options)
        scopes = traverse_scope(inlined(tree.unnest(), definitions))
        self.scopes = {id(scope.expression): scope for scope in scopes}
        return scopes[-1]

    def _trace(self, groups: Memberships, form: Form) -> dict[FieldPath, Flows]:
        names = self._root and _InScope(self, self._root, {})
        found = {}
        for column, positions in zip(self._columns, self._positions(), strict=True):
            for leaf in leaves(self._columns[column]):
                flows = self.anything
                if names and positions:
                    tracer = Tracer(names, dict(groups), form)
                    likely, *possible = (self._or_anything(names.output, at, leaf, tracer) for at in positions)
                    flows = merged([likely, *(at_most(Shows.UNKNOWN, each) for each in possible)])
                found[column, *leaf] = {field: flow for field, flow in flows.items() if field != WHO}
        in_all = merged(found.values())

        def judged(field: Field, flow: Flow) -> Flow:
            adds_up = flow.characters and in_all[field].characters > MOST_CHARACTERS
            # The rows in which a branch is taken may be those that a join or a filter gives this reader.
            is_per_reader = flow.shows is Shows.SOME_ROWS and self.filters
            is_in_doubt = flow.shows is Shows.TELLS or is_per_reader or (adds_up and flow.shows is Shows.NOTHING)
            return Flow(Shows.UNKNOWN if is_in_doubt else flow.shows, is_altered=flow.is_altered)

        return {leaf: {field: judged(field, flow) for field, flow in flows.items()} for leaf, flows in found.items()}

    def _positions(self) -> Iterator[list[int]]:
        """Of its columns in the query. A star was expanded when it was made, and its tables may have changed since."""
        outputs = _outputs(self._root) if self._root else []
        if self._root and self._has_star and "*" not in outputs and all(outputs.count(c) == 1 for c in self._columns):
            by_name = list(map(outputs.index, self._columns))
            # In another order, either a table was rebuilt or the view has a list of columns.
            yield from (
                list(dict.fromkeys([at] if by_name == sorted(by_name) else [at, n])) for n, at in enumerate(by_name)
            )
        else:
            yield from ([at] if len(outputs) == len(self._columns) else [] for at in range(len(self._columns)))

    def _or_anything(self, trace: Any, *arguments: object) -> Flows:
        try:
            flows: Flows = trace(*arguments)
        except (_UntracedError, RecursionError):
            return self.anything
        return flows


def _outputs(scope: "Scope") -> list[str]:
    return list(map(fold, getattr(scope.expression, "named_selects", ())))


@dataclass(frozen=True, slots=True)
class _InScope:
    """The names of one SELECT, or of one UNION."""

    view: Query
    scope: "Scope"
    traced: dict[tuple[int, int, FieldPath], Flows]  # so that a WITH query is followed once

    def output(self, position: int, path: FieldPath, tracer: Tracer) -> Flows:
        key = (id(self.scope), position, path)
        if key not in self.traced:
            self.traced[key] = self._output(position, path, Tracer(self, tracer.groups, tracer.form))
        return self.traced[key]

    def _output(self, position: int, path: FieldPath, tracer: Tracer) -> Flows:
        node: Any = self.scope.expression
        if node.key in ("union", "intersect", "except") and not node.args.get("by_name"):
            left, right = (self._of(side).output(position, path, tracer) for side in (node.this, node.expression))
            if path and _in_another_order(
                *(self._of(side).output(position, (), tracer) for side in (node.this, node.expression))
            ):
                right = at_most(Shows.UNKNOWN, self._of(node.expression).output(position, (), tracer))
            return merged([left, at_most(Shows.TELLS, right) if node.key == "except" else right])
        if node.key == "subquery" and not node.args.get("pivots") and not node.args.get("joins"):
            return self._of(node).output(position, path, tracer)
        if node.key != "select" or node.is_star or self.scope.pivots or position >= len(node.expressions):
            raise _UntracedError
        if any(each.key == "aliases" or each.unalias().key in ("inline", "posexplode") for each in node.expressions):
            raise _UntracedError  # one expression gives several columns
        flows = tracer.flows(node.expressions[position], path)
        for join in node.args.get("joins") or ():
            if join.args.get("on") and not join.side and join.kind != "ANTI":
                flows = _if_it_holds(join.args["on"], flows, tracer.groups)
        if (where := node.args.get("where")) is None:
            return flows
        # A column that it tests may be a flag that an inner query set from the reader's groups.
        columns = (each for each in where.walk(prune=lambda part: part.key == "select") if each.key == "column")
        if tracer.groups and any(WHO in tracer.flows(each) for each in columns):
            flows = at_most(Shows.UNKNOWN, flows)
        return _if_it_holds(where.this, flows, tracer.groups)

    def column(self, names: FieldPath, path: FieldPath, tracer: Tracer) -> Flows:
        scope: Scope | None = self.scope
        while scope and names[0] not in scope.sources:
            scope = scope.parent
        if scope is None or len(names) == 1:
            return self._unqualified(names, path, tracer)
        joins = (each for each in scope.expression.args.get("joins") or () if each.this.alias_or_name == names[0])
        condition = next((each.args.get("on") for each in joins if each.side == "LEFT"), None)
        flows = self._from(scope, names, path, tracer)
        return _if_it_holds(condition, flows, tracer.groups) if condition else flows

    def _unqualified(self, names: FieldPath, path: FieldPath, tracer: Tracer) -> Flows:
        """An alias of the same SELECT, or a column of a table that could not be read."""
        outputs = _outputs(self.scope)
        at = outputs.index(names[0]) if outputs.count(names[0]) == 1 else None
        if at is not None and reference(self.scope.expression.expressions[at].unalias()) != names:
            return merged([self.output(at, (*names[1:], *path), tracer), self._unread()])
        is_stored = all(each.key == "table" for each, _ in self.scope.selected_sources.values())
        if (
            len(names) == 1
            and is_stored
            and not any(names[0] in own for own in self.view.tables.values())
            and self._unread()
        ):
            return self._unread()
        raise _UntracedError

    def _unread(self) -> Flows:
        return {UNSEEN_DATA: Flow(Shows.UNKNOWN)} if UNSEEN_DATA in self.view.anything else {}

    def _from(self, scope: "Scope", names: FieldPath, path: FieldPath, tracer: Tracer) -> Flows:
        from sqlglot import exp

        source, column, path = scope.sources[names[0]], names[1], (*names[2:], *path)
        if isinstance(source, exp.Table):
            return self._stored(source, column, path)
        node: Any = source.expression
        inside = replace(self, scope=source)
        if node.key == "values":
            return at_most(Shows.UNKNOWN, merged(replace(tracer, names=inside).flows(row) for row in node.expressions))
        if node.key == "lateral" and node.this.key != "subquery":
            return _exploded(node, path, replace(tracer, names=replace(self, scope=scope)))
        inside = self._of(node.this) if node.key == "lateral" else inside
        outputs = list(map(fold, source.outer_columns)) or _outputs(inside.scope)
        if outputs.count(column) != 1 or "*" in outputs:
            raise _UntracedError
        return inside.output(outputs.index(column), path, tracer)

    def query(self, node: "Expr", path: FieldPath, tracer: Tracer) -> Flows:
        who = {WHO: Flow(Shows.UNKNOWN)} if any(map(asks_who, node.walk())) else {}
        if node.key == "exists":
            return merged([who, self._unknown_of(node, tracer)]) if node.expression else who
        inside = self._of(node)
        width = len(_outputs(inside.scope))
        return merged([who, *(inside.output(position, path, tracer) for position in range(width))])

    def call(self, name: tuple[str, ...]) -> Flows:
        if name == ("identifier",):
            raise _UntracedError
        called = (tables for function, tables in self.view.reads.items() if function.path[-len(name) :] == name)
        return merged(map(self.view.whole, called))

    def star(self) -> Flows:
        raise _UntracedError

    def _unknown_of(self, node: "Expr", tracer: Tracer) -> Flows:
        return at_most(Shows.UNKNOWN, merged(map(tracer.flows, node.iter_expressions())))

    def _of(self, node: "Expr") -> "_InScope":
        scope = self.view.scopes.get(id(node.unnest()))
        if scope is None or scope is self.scope:
            raise _UntracedError
        return replace(self, scope=scope)

    def _stored(self, table: Any, column: str, path: FieldPath) -> Flows:
        if table.this.key != "identifier" or not table.catalog or table.args.get("pivots"):
            raise _UntracedError
        name = FullName.of([fold(part.name) for part in table.parts][:3])
        columns = self.view.tables.get(name)
        if columns is None:
            return {} if holds_no_pii(name) else {UNSEEN_DATA: Flow(Shows.UNKNOWN)}
        renamed = dict(zip(map(fold, table.alias_column_names), columns, strict=False))
        column = renamed.get(column, column)
        if column not in columns:
            raise _UntracedError
        return fields_at(name, [(column, *leaf) for leaf in leaves(columns[column])], (column, *path))


def _if_it_holds(condition: "Expr", flows: Flows, groups: Mapping[str, bool | None]) -> Flows:
    """Values that come only in rows for which a condition holds, which it may not for any row of this reader's."""
    outsider = {group: bool(is_in) for group, is_in in groups.items()}
    if not groups_in(condition) or True in Case(outsider, {}).outcomes(condition):
        return flows
    return at_most(Shows.UNKNOWN if True in Case(groups, {}).outcomes(condition) else Shows.NOTHING, flows)


def _in_another_order(left: Flows, right: Flows) -> bool:
    """A union joins the fields of structs by position."""
    one, other = ([field.path[-1:] for field in side] for side in (left, right))
    return one != other and sorted(one) == sorted(other)


def _exploded(lateral: Any, path: FieldPath, tracer: Tracer) -> Flows:
    if lateral.this.key in ("explode", "explodeouter"):
        return tracer.flows(lateral.this, path)
    return at_most(Shows.UNKNOWN, tracer.flows(lateral.this))

"""The types of columns and subqueries, which DuckDB is asked for in the place where they stand."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from sqlglot import exp

from reconciler.sandbox.engine import Engine
from reconciler.sandbox.errors import SqlError, cannot_run_locally
from reconciler.sandbox.query.expressions import literal
from reconciler.sandbox.query.values import Value, generate
from reconciler.sandbox.sql.types import DataType


@dataclass(frozen=True)
class Frame:
    """What names can refer to at one place in a query. Every node in it is already compiled."""

    engine: Engine
    named_queries: tuple[exp.Expr, ...] = ()
    sources: tuple[Sequence[exp.Expr], ...] = ()  # the FROM and JOINs of each enclosing query, outermost first
    aliases: dict[str, exp.Expr] = field(default_factory=dict)
    _known: dict[str, DataType] = field(default_factory=dict)

    def within(self, source: Sequence[exp.Expr]) -> Self:
        return replace(self, sources=(*self.sources, source) if source else self.sources, aliases={}, _known={})

    def with_named_query(self, named: exp.Expr) -> Self:
        return replace(self, named_queries=(*self.named_queries, named))

    def value_of(self, node: exp.Expr) -> Value:
        if known := node.meta.get("value") or literal(node):
            return known
        if isinstance(node, exp.Paren):
            return self.value_of(node.this)
        if not isinstance(node, exp.Column | exp.Query) or (isinstance(node, exp.Column) and node.is_star):
            raise cannot_run_locally(f"{node.key} as a value")
        sql = f"({generate(node)})"
        if sql not in self._known:
            try:
                self._known[sql] = self._type_of(sql)
            except SqlError:
                if not isinstance(node, exp.Column) or node.table or node.name.lower() not in self.aliases:
                    raise
                aliased = self.value_of(self.aliases[node.name.lower()])
                # DuckDB takes no reference to an alias whose expression can fail.
                return aliased if aliased.can_fail else Value(sql, aliased.type)
        return Value(sql, self._known[sql])

    def column_types(self, query: exp.Expr) -> list[DataType]:
        if not self.sources:
            return self.engine.types(f"{self._with_clause}SELECT * FROM ({generate(query)})")
        row = f"(SELECT struct_pack(*COLUMNS(*)) FROM ({generate(query)}))"
        return list(self._type_of(row).parts)

    @property
    def _with_clause(self) -> str:
        return f"WITH {', '.join(map(generate, self.named_queries))} " if self.named_queries else ""

    def _type_of(self, sql: str) -> DataType:
        for source in reversed(self.sources):
            sql = f"(SELECT {sql} {' '.join(map(generate, source))})"
        return self.engine.types(f"{self._with_clause}SELECT {sql}")[0]

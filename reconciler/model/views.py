"""What a view, a materialized view or a streaming table is made from."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from reconciler.model.function_bodies import called_by, tables_in
from reconciler.model.names import FullName
from reconciler.model.securables import SecurableType
from reconciler.model.sql_text import parsed

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

# Table functions that read nothing of Unity Catalog's tables.
_SELF_CONTAINED = ("range", "generateseries", "explode", "posexplode", "inline", "stack", "read_", "cloud_files")


@dataclass(frozen=True, slots=True)
class View:
    query: str | None = None  # None: not shown
    tables: frozenset[FullName] | None = None  # None: they may be any
    functions: frozenset[FullName] = frozenset()
    advice: str | None = None  # how to let the caller read a query that is not shown

    @classmethod
    def of(cls, name: FullName, query: str | None, dependencies: Collection[FullName] | None = None) -> "View":
        """A short name was looked up where the view was made, so only the catalog's dependencies say what it is."""
        tree = _query_in(query)
        named = [parts for table, parts in tables_in(tree) if parts or not _is_self_contained(table)] if tree else [()]
        called = called_by(name._replace(type=SecurableType.FUNCTION), query or "") if tree else set()
        if all(len(parts) == 3 for parts in named):
            dependencies = [*map(FullName.of, named), *(dependencies or ())]
        elif dependencies is None or not all(_meant(parts, dependencies) for parts in named if 0 < len(parts) < 3):
            return cls(query, None, frozenset(called))
        tables = frozenset(each for each in dependencies if each.is_table and not holds_no_pii(each))
        return cls(query, tables, frozenset({*called, *(each for each in dependencies if not each.is_table)}))

    def tree(self) -> "Expr | None":
        """A copy of its query, with each table's full name where that is known."""
        from sqlglot import exp

        tree = (shared := _query_in(self.query)) and shared.copy()
        for stream in list(tree.find_all(exp.Stream)) if tree else ():
            source = stream.this.unnest()
            source.set("alias", stream.args.get("alias") or stream.this.args.get("alias") or source.args.get("alias"))
            stream.replace(source)
        for table, parts in list(tables_in(tree)) if tree else ():
            if 0 < len(parts) < 3 and len(meant := _meant(parts, self.tables or ())) == 1:
                table.set("catalog", exp.to_identifier(meant[0].catalog))
                table.set("db", exp.to_identifier(meant[0].schema))
        return tree


def holds_no_pii(table: FullName) -> bool:
    """Databricks' own tables, which no one classifies."""
    return table.schema == "information_schema" or table.catalog in ("system", "samples")


def _query_in(text: str | None) -> "Expr | None":
    tree = parsed(text) if text else None
    return tree if tree and tree.key in ("select", "union", "intersect", "except", "subquery") else None


def _is_self_contained(table: "Expr") -> bool:
    call = table.this
    name = call.name.lower() if call and call.key == "anonymous" else call.key if call else ""
    return not table.text("db") and name.startswith(_SELF_CONTAINED)


def _meant(parts: tuple[str, ...], dependencies: Collection[FullName]) -> list[FullName]:
    return [each for each in dependencies if each.is_table and each.path[-len(parts) :] == parts]

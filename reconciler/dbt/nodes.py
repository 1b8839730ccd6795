"""One node of a manifest, and what dbt-databricks writes to Unity Catalog for it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from reconciler.dbt.hooks import Effects
from reconciler.model.constants import Constant
from reconciler.model.names import FullName, fold, name_parts
from reconciler.model.privileges import normalise
from reconciler.model.securables import ObjectType, SecurableType, TableType
from reconciler.model.state import Binding

_COLUMN = r"[^\W\d]\w*|`(?:[^`]|``)+`"
_ARGUMENT = re.compile(
    rf"""\s*(?:(?P<plain>(?i:true|false)\b|-?[0-9]+(?:\.[0-9]+)?)|'(?P<text>[^'\\]*)'|"(?P<quoted>[^"\\]*)"|"""
    rf"(?!(?i:null)\b)(?P<column>{_COLUMN}))\s*(?:,(?=\s*\S)|\Z)"
)
_PATH = re.compile(rf"(?:{_COLUMN})(?:\.(?:{_COLUMN}))*")
_TYPES = {
    "view": TableType.VIEW,
    "metric_view": TableType.VIEW,
    "materialized_view": TableType.MATERIALIZED_VIEW,
    "streaming_table": TableType.STREAMING_TABLE,
}


class Node(NamedTuple):
    id: str
    fields: dict[str, Any]  # none is empty

    def get(self, key: str) -> Any:
        return self.fields.get(key)

    @property
    def resource_type(self) -> str:
        return str(self.fields["resource_type"])

    @property
    def package(self) -> str:
        return str(self.fields.get("package_name", ""))

    @property
    def label(self) -> str:
        version = f" v{self.fields['version']}" if "version" in self.fields else ""
        return f"{self.resource_type.replace('_', ' ')} '{self.fields['name']}'{version}"

    @property
    def table(self) -> FullName:
        name = self.get("identifier") or self.get("alias") or self.fields["name"]
        catalog, schema = self.get("database") or "hive_metastore", self.get("schema") or ""
        return FullName.of([part.strip("`").lower() for part in (catalog, schema, name)])

    @property
    def config(self) -> dict[str, Any]:
        return self.get("config") or {}

    @property
    def columns(self) -> dict[str, dict[str, Any]]:
        return {column_named(name) or name: column for name, column in (self.get("columns") or {}).items()}

    @property
    def macros(self) -> list[str]:
        return list((self.get("depends_on") or {}).get("macros", ()))

    @property
    def effects(self) -> Effects:
        """Of a macro, or of one of the project's hooks."""
        return Effects.of(self.fields.get("sql", ""), is_hook=self.resource_type == "operation")

    @property
    def table_type(self) -> ObjectType:
        return _TYPES.get(self.materialized, SecurableType.TABLE)

    @property
    def materialized(self) -> str:
        return str(self.config.get("materialized", ""))

    @property
    def has_contract(self) -> bool:
        return bool(self.config.get("contract", {}).get("enforced"))

    def flag(self, key: str, *, default: bool) -> bool:
        """A value from env_var() arrives as text."""
        return {"true": True, "false": False}.get(str(self.config.get(key)).lower(), default)

    def tags(self) -> Iterator[tuple[str | None, str, str]]:
        """Each column, key and value. dbt writes Python's text for a value, so `true` becomes `True`."""
        for column, holder in ((None, self.config), *self.columns.items()):
            for key, value in holder.get("databricks_tags", {}).items():
                yield column, key, "" if value is None else str(value)

    def comments(self) -> dict[str | None, str]:
        """Those that dbt writes, by folded column."""
        persist = self.config.get("persist_docs", {})
        written: dict[str | None, str] = {None: self.get("description") or ""} if persist.get("relation") else {}
        if persist.get("columns"):
            written |= {fold(name): column.get("description", "") for name, column in self.columns.items()}
        return {column: text.rstrip() for column, text in written.items()}

    def grants(self) -> list[tuple[str, str]] | None:
        """Each principal and privilege. None if dbt leaves grants alone; otherwise it revokes all others."""
        if "grants" not in self.config:
            return None
        pairs = (
            (principal.strip("`"), normalise(privilege.lstrip("+")))
            for privilege, names in self.config["grants"].items()
            for principal in ([names] if isinstance(names, str) else names or ())
        )
        return sorted(set(pairs))

    def protections(self) -> dict[str | None, Binding | str]:
        """The row filter under None, and each mask under its column. Text says why one cannot be understood."""
        declared = {name: column["column_mask"] for name, column in self.columns.items() if "column_mask" in column}
        found: dict[str | None, Binding | str] = {name: self._mask(mask) for name, mask in declared.items()}
        if row_filter := self.config.get("row_filter"):
            columns = row_filter.get("columns") if isinstance(row_filter, dict) else None
            columns = [columns] if isinstance(columns, str) else columns
            is_listed = isinstance(columns, list) and columns and all(isinstance(each, str) for each in columns)
            arguments: list[str | Constant] = [each.strip("`") for each in columns or ()] if is_listed else []
            found[None] = self._binding(row_filter, arguments) if is_listed else "it lists no columns"
        return found

    def _mask(self, mask: object) -> Binding | str:
        text = (mask.get("using_columns") if isinstance(mask, dict) else None) or ""
        matches = list(_ARGUMENT.finditer(text)) if isinstance(text, str) else []
        if "".join(match[0] for match in matches) != text:
            return f"its using_columns, {text!r}, are more than columns and plain constants"
        arguments = (
            column_named(each["column"] or "") or Constant(each["text"] or each["quoted"] or fold(each["plain"] or ""))
            for each in matches
        )
        return self._binding(mask, list(arguments))

    def _binding(self, declared: object, arguments: list[str | Constant]) -> Binding | str:
        function = declared.get("function") if isinstance(declared, dict) else None
        parts = name_parts(function.strip()) if isinstance(function, str) else ()
        if len(parts) not in (1, 3) or not all(parts):
            return f"its function, {function!r}, is not named in one part or in three"
        path = (*self.table[:2], *parts) if len(parts) == 1 else parts
        return Binding.of(FullName.of(path, SecurableType.FUNCTION), arguments)


def column_named(sql: object) -> str | None:
    """The column or field that the SQL is, if it is no more than that."""
    if not isinstance(sql, str) or not _PATH.fullmatch(sql.strip()):
        return None
    return ".".join(part[1:-1].replace("``", "`") if part[0] == "`" else part for part in re.findall(_COLUMN, sql))

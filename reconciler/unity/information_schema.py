"""Reads the tables of one catalog in bulk: the same few statements for one table as for ten thousand."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from reconciler.model.names import FullName, fold
from reconciler.model.privileges import normalise
from reconciler.model.state import Binding, Grant, TableType, TagId
from reconciler.unity.errors import StatementError
from reconciler.unity.parallel import each
from reconciler.unity.sql import identifier
from reconciler.unity.warehouse import Row

Query = Callable[[str, Mapping[str, str]], list[Row]]

# Past this many names, a statement reads without that filter and the rest is dropped here.
_MAX_NAMES_IN_FILTER = 100
_TABLE_TYPES = {
    "VIEW": TableType.VIEW,
    "METRIC_VIEW": TableType.VIEW,
    "MATERIALIZED_VIEW": TableType.MATERIALIZED_VIEW,
    "STREAMING_TABLE": TableType.STREAMING_TABLE,
    "FOREIGN": TableType.FOREIGN,
}


class _View(NamedTuple):
    name: str
    schema_column: str
    columns: str  # after the schema and the object's name
    name_column: str = "table_name"


_TABLES = _View("tables", "table_schema", "table_type, table_owner, comment, created")
_COLUMNS = _View("columns", "table_schema", "column_name, comment, full_data_type")
_TABLE_TAGS = _View("table_tags", "schema_name", "tag_name, tag_value")
_COLUMN_TAGS = _View("column_tags", "schema_name", "column_name, tag_name, tag_value")
# The names that live warehouses were seen to have, which are not the documented ones.
_MASKS = _View("column_masks", "table_schema", "column_name, mask_name, using_columns")
_FILTERS = _View("row_filters", "table_schema", "filter_name, target_columns")
_PARAMETERS = _View("parameters", "specific_schema", "parameter_name", "specific_name")
_PRIVILEGES = _View("table_privileges", "table_schema", "grantee, privilege_type, inherited_from")


@dataclass(slots=True)
class BulkTable:
    """Rows as the views gave them, silently filtered by what the caller may see."""

    type: TableType
    owner: str
    created: datetime | None
    columns: dict[str, str] = field(default_factory=dict)
    column_types: dict[str, str] = field(default_factory=dict)
    comments: dict[str | None, str] = field(default_factory=dict)
    tags: dict[TagId, str] = field(default_factory=dict)
    protections: dict[str | None, Binding] = field(default_factory=dict)  # the row filter is under None
    protections_listed: bool = True  # False if the views' rows could not be understood
    grants: list[Grant] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class BulkCatalog:
    tables: Mapping[FullName, BulkTable] = field(default_factory=dict)
    owner: str | None = None
    schema_owners: Mapping[str, str] = field(default_factory=dict)

    def owners_of(self, name: FullName) -> tuple[str | None, ...]:
        table = self.tables.get(name)
        return self.owner, self.schema_owners.get(name.schema), table.owner if table else None


def read_catalog(query: Query, catalog: str, names: Collection[FullName], *, with_access: bool) -> BulkCatalog:
    """A catalog that is missing or invisible reads as empty."""
    views = _Views(query, catalog, names)
    try:
        tables = {name: _new_table(*row) for name, row in views.rows(_TABLES)}
    except StatementError as fault:
        if any(sign in str(fault) for sign in ("TABLE_OR_VIEW_NOT_FOUND", "NO_SUCH_CATALOG", "CATALOG_NOT_FOUND")):
            return BulkCatalog()
        raise
    wanted = [_COLUMNS, _TABLE_TAGS, _COLUMN_TAGS, *([_MASKS, _FILTERS, _PRIVILEGES] if with_access else [])]
    for view, rows in each(views.rows, wanted if tables else []).items():
        if isinstance(rows, list):
            for name, row in rows:
                if table := tables.get(name):
                    _add_row(table, view, row)
        elif view in (_MASKS, _FILTERS) and "UNRESOLVED_COLUMN" in str(rows):
            for table in tables.values():
                table.protections_listed = False
        else:
            raise rows
    return BulkCatalog(tables, *views.owners())


def owners_of_schema(query: Query, catalog: str, schema: str) -> tuple[str | None, str | None]:
    """The catalog's and its own."""
    owner, schema_owners = _Views(query, catalog, [FullName(catalog, schema, "")]).owners()
    return owner, schema_owners.get(schema)


def count_parameters(query: Query, catalog: str, functions: Collection[FullName]) -> Counter[FullName]:
    """Leaves out functions that the caller cannot see, or that take none."""
    return Counter(name for name, _ in _Views(query, catalog, functions).rows(_PARAMETERS))


def _new_table(kind: str | None, owner: str | None, comment: str | None, created: str | None) -> BulkTable:
    table_type = _TABLE_TYPES.get(kind or "", TableType.TABLE)
    return BulkTable(table_type, owner or "", _moment(created), comments={None: comment or ""})


def _moment(text: str | None) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _add_row(table: BulkTable, view: _View, row: Row) -> None:
    # NULL and empty text mean the same in all of these.
    cells = [cell or "" for cell in row]
    if view is _COLUMNS:
        table.columns[fold(cells[0])] = cells[0]
        table.comments[fold(cells[0])] = cells[1]
        table.column_types[fold(cells[0])] = cells[2].lower()
    elif view is _COLUMN_TAGS:
        table.tags[TagId(fold(cells[0]), cells[1])] = cells[2]
    elif view is _TABLE_TAGS:
        table.tags[TagId(None, cells[0])] = cells[1]
    elif view is _PRIVILEGES:
        table.grants.append(
            Grant(cells[0], normalise(cells[1]), None if cells[2] in ("NONE", "") else cells[2].lower())
        )
    else:
        *column, function, arguments = cells
        try:
            binding = Binding(FullName.parse(function), tuple(arguments.split(", ")) if arguments else ())
            table.protections[fold(column[0]) if column else None] = binding
        except ValueError:
            table.protections_listed = False


class _Views:
    def __init__(self, query: Query, catalog: str, names: Collection[FullName]) -> None:
        self._query = query
        self._catalog = catalog
        self._prefix = f"{identifier(catalog)}.information_schema"
        self._names = {(name.schema, name.name): name for name in names}
        self._schemas = sorted({name.schema for name in names})
        self._objects = sorted({name.name for name in names})

    def rows(self, view: _View) -> list[tuple[FullName, Row]]:
        try:
            rows = self._select(view, self._schemas)
        except StatementError as fault:
            if not fault.too_large or len(self._schemas) == 1:
                raise
            rows = [row for schema in self._schemas for row in self._select(view, [schema])]
        return [(name, row[2:]) for row in rows if (name := self._names.get((row[0] or "", row[1] or "")))]

    def owners(self) -> tuple[str | None, dict[str, str]]:
        catalogs = self._where("catalogs", "catalog_owner", {"catalog_name": [self._catalog]})
        schemas = self._where("schemata", "schema_name, schema_owner", {"schema_name": self._schemas})
        return next((owner for (owner,) in catalogs), None), {name or "": owner or "" for name, owner in schemas}

    def _select(self, view: _View, schemas: Sequence[str]) -> list[Row]:
        columns = f"{view.schema_column}, {view.name_column}, {view.columns}"
        return self._where(view.name, columns, {view.schema_column: schemas, view.name_column: self._objects})

    def _where(self, view: str, columns: str, filters: Mapping[str, Sequence[str]]) -> list[Row]:
        conditions = []
        parameters: dict[str, str] = {}
        for column, values in filters.items():
            if len(values) <= _MAX_NAMES_IN_FILTER:
                bound = {f"{column}_{index}": value for index, value in enumerate(values)}
                conditions.append(f"{column} IN ({', '.join(f':{marker}' for marker in bound)})")
                parameters |= bound
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        return self._query(f"SELECT {columns} FROM {self._prefix}.{view}{where}", parameters)

"""The table of securable types: how each is named, granted on, written in SQL and read."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import NamedTuple


class SecurableType(StrEnum):
    """The value is the word in messages, in JSON, and in a contract's file name and `target`."""

    METASTORE = "metastore"
    CATALOG = "catalog"
    SCHEMA = "schema"
    TABLE = "table"  # views too
    VOLUME = "volume"
    FUNCTION = "function"
    GOVERNED_TAG = "governed_tag"  # the account's, so it is in no catalog
    PROJECT = "project"  # none of Unity Catalog's: it holds the settings that need approval


class TableType(StrEnum):
    """What a table can be, besides a plain one. Only the catalog shows it."""

    FOREIGN = "foreign table"
    VIEW = "view"
    MATERIALIZED_VIEW = "materialized view"
    STREAMING_TABLE = "streaming table"


ObjectType = SecurableType | TableType

# So only a metastore admin can hand one to another than itself or one of its groups.
RUN_AS_OWNER = (TableType.VIEW, SecurableType.FUNCTION)


class View(NamedTuple):
    """A view of information_schema."""

    name: str
    naming: str  # the columns that name an object within the catalog
    columns: str = "tag_name, tag_value"


@dataclass(frozen=True, slots=True, kw_only=True)
class Securable:
    parent: SecurableType
    keyword: str  # in GRANT, COMMENT ON and ALTER
    rest_type: str  # in the paths of the REST API
    privileges: tuple[str, ...]  # its own. A catalog or a schema also takes those of all beneath it.
    use: str | None = None  # what it takes to reach anything beneath it
    read: str | None = None
    write: str | None = None
    has_own_file: bool = True  # NAME.TYPE.yaml, where a table has a bundle of files
    takes_policies: bool = False
    objects: View  # its columns start with the owner, the comment and the time of creation
    tags: View | None


SECURABLES: Mapping[SecurableType, Securable] = {
    SecurableType.CATALOG: Securable(
        parent=SecurableType.METASTORE,
        keyword="CATALOG",
        rest_type="catalog",
        privileges=("USE_CATALOG", "CREATE_SCHEMA", "BROWSE"),
        use="USE_CATALOG",
        takes_policies=True,
        objects=View("catalogs", "catalog_name", "catalog_owner, comment, created"),
        tags=View("catalog_tags", "catalog_name"),
    ),
    SecurableType.SCHEMA: Securable(
        parent=SecurableType.CATALOG,
        keyword="SCHEMA",
        rest_type="schema",
        privileges=(
            "USE_SCHEMA",
            "EXTERNAL_USE_SCHEMA",
            "CREATE_FUNCTION",
            "CREATE_MATERIALIZED_VIEW",
            "CREATE_MODEL",
            "CREATE_TABLE",
            "CREATE_VOLUME",
        ),
        use="USE_SCHEMA",
        takes_policies=True,
        objects=View("schemata", "schema_name", "schema_owner, comment, created"),
        tags=View("schema_tags", "schema_name"),
    ),
    SecurableType.TABLE: Securable(
        parent=SecurableType.SCHEMA,
        keyword="TABLE",
        rest_type="table",
        privileges=("SELECT", "MODIFY", "INSERT", "UPDATE", "DELETE", "REFRESH"),
        read="SELECT",
        write="MODIFY",
        has_own_file=False,
        takes_policies=True,
        objects=View("tables", "table_schema, table_name", "table_owner, comment, created, table_type"),
        tags=View("table_tags", "schema_name, table_name"),
    ),
    SecurableType.VOLUME: Securable(
        parent=SecurableType.SCHEMA,
        keyword="VOLUME",
        rest_type="volume",
        privileges=("READ_VOLUME", "WRITE_VOLUME"),
        read="READ_VOLUME",
        write="WRITE_VOLUME",
        objects=View("volumes", "volume_schema, volume_name", "volume_owner, comment, created"),
        tags=View("volume_tags", "schema_name, volume_name"),
    ),
    SecurableType.FUNCTION: Securable(
        parent=SecurableType.SCHEMA,
        keyword="FUNCTION",
        rest_type="function",
        privileges=("EXECUTE",),
        objects=View(
            "routines",
            "routine_schema, routine_name",
            "routine_owner, comment, created, routine_body, full_data_type, routine_definition",
        ),
        tags=None,
    ),
}

CONTAINERS = frozenset(row.parent for row in SECURABLES.values())
WITH_OWN_FILE = tuple(each for each, row in SECURABLES.items() if row.has_own_file)
WITH_DATA = tuple(each for each, row in SECURABLES.items() if row.read)

_ON_ANYTHING = frozenset({"ALL_PRIVILEGES", "APPLY_TAG", "MANAGE", "READ_METADATA"})
_ON_TABLES: Mapping[ObjectType, tuple[str, ...]] = {
    SecurableType.TABLE: ("SELECT", "MODIFY", "INSERT", "UPDATE", "DELETE"),
    TableType.FOREIGN: ("SELECT",),
    TableType.VIEW: ("SELECT",),
    TableType.MATERIALIZED_VIEW: ("SELECT", "REFRESH"),
    TableType.STREAMING_TABLE: SECURABLES[SecurableType.TABLE].privileges,  # unverified, so the server decides
}


@cache
def name_levels(securable: SecurableType) -> tuple[SecurableType, ...]:
    """What each part of its name is, such as catalog, schema and volume."""
    if securable is SecurableType.METASTORE:
        return ()
    if securable in (SecurableType.PROJECT, SecurableType.GOVERNED_TAG):
        return (securable,)
    return *name_levels(SECURABLES[securable].parent), securable


@cache
def grantable_on(securable: SecurableType) -> frozenset[str]:
    """The privileges that a contract may name. For a table, those of any type of table."""
    beneath = (grantable_on(each) for each, row in SECURABLES.items() if row.parent is securable)
    return _ON_ANYTHING.union(SECURABLES[securable].privileges, *beneath)


@cache
def accepted_by(object_type: ObjectType) -> frozenset[str]:
    """The privileges that can be granted on an object whose type has been read."""
    if object_type is SecurableType.GOVERNED_TAG:
        return frozenset({"ASSIGN", "MANAGE"})
    if object_type in _ON_TABLES:
        return _ON_ANYTHING.union(_ON_TABLES[object_type])
    return grantable_on(SecurableType(object_type))

"""The sandbox's own table of securable types, by the keyword that names each in SQL."""

from typing import NamedTuple

from reconciler.sandbox.records import Catalog, Function, Schema, Securable, Table, Volume

_ANYWHERE = frozenset({"ALL_PRIVILEGES", "MANAGE", "READ_METADATA", "APPLY_TAG"})
_TO_WRITE = frozenset({"MODIFY", "INSERT", "UPDATE", "DELETE"})
_ON_SCHEMA = _ANYWHERE | {
    *_TO_WRITE,
    "USE_SCHEMA",
    "CREATE_TABLE",
    "CREATE_FUNCTION",
    "CREATE_VOLUME",
    "CREATE_MODEL",
    "CREATE_MATERIALIZED_VIEW",
    "CREATE_MODEL_VERSION",
    "CREATE_SECRET",
    "CREATE_SERVICE",
    "CREATE_FEATURE",
    "READ_FEATURE",
    "SELECT",
    "REFRESH",
    "EXECUTE",
    "READ_VOLUME",
    "WRITE_VOLUME",
    "EXTERNAL_USE_SCHEMA",
}

TAG_ACTIONS = ("SET TAGS", "UNSET TAGS")
OWNER_ACTIONS = ("SET OWNER TO", "OWNER TO")
_PROTECTION = ("SET ROW FILTER", "DROP ROW FILTER", "ALTER COLUMN")
_RESHAPING = ("ADD COLUMNS", "ADD COLUMN", "DROP COLUMNS", "DROP COLUMN", "RENAME COLUMN", "SET TBLPROPERTIES")
_COMMON = TAG_ACTIONS + OWNER_ACTIONS
_OF_PIPELINES = (*TAG_ACTIONS, "SET OWNER TO", *_PROTECTION)


class Keyword(NamedTuple):
    record: type[Securable]
    privileges: frozenset[str]
    alter_actions: tuple[str, ...]
    statements: tuple[str, ...] = ("GRANT", "COMMENT", "SET TAG")  # those of the three that take this keyword


BY_KEYWORD = {
    "CATALOG": Keyword(Catalog, _ON_SCHEMA | {"USE_CATALOG", "CREATE_SCHEMA", "BROWSE"}, _COMMON),
    "SCHEMA": Keyword(Schema, _ON_SCHEMA, _COMMON),
    "DATABASE": Keyword(Schema, _ON_SCHEMA, _COMMON, ("GRANT", "COMMENT")),
    "TABLE": Keyword(
        Table, _ANYWHERE | {"SELECT", *_TO_WRITE}, (*_COMMON, *_PROTECTION, *_RESHAPING, "CHANGE COLUMN", "ALTER")
    ),
    "VIEW": Keyword(Table, _ANYWHERE | {"SELECT"}, (*_COMMON, "AS"), ("GRANT", "SET TAG")),
    "MATERIALIZED VIEW": Keyword(Table, _ANYWHERE | {"SELECT", "REFRESH"}, _OF_PIPELINES, ("GRANT",)),
    "STREAMING TABLE": Keyword(Table, _ANYWHERE | {"SELECT", "REFRESH"}, _OF_PIPELINES, ()),
    "FUNCTION": Keyword(Function, _ANYWHERE | {"EXECUTE"}, OWNER_ACTIONS, ("GRANT", "SET TAG")),
    "VOLUME": Keyword(Volume, _ANYWHERE | {"READ_VOLUME", "WRITE_VOLUME"}, _COMMON),
}


def keywords_of(statement: str) -> list[str]:
    return [keyword for keyword, row in BY_KEYWORD.items() if statement in row.statements]

"""Which privileges exist, where, and what ALL PRIVILEGES stands for."""

from reconciler.model.state import TableType

ALL_PRIVILEGES = "ALL_PRIVILEGES"
APPLY_TAG = "APPLY_TAG"
MANAGE = "MANAGE"
MODIFY = "MODIFY"
READ_METADATA = "READ_METADATA"
REFRESH = "REFRESH"
SELECT = "SELECT"

# Neither implied by ALL PRIVILEGES nor taken away when it is revoked.
OUTSIDE_ALL = frozenset({MANAGE, READ_METADATA, "EXTERNAL_USE_SCHEMA", "EXTERNAL_USE_LOCATION"})

_ON_ANY_TABLE = frozenset({ALL_PRIVILEGES, APPLY_TAG, MANAGE, READ_METADATA, SELECT})
BY_TABLE_TYPE = {
    TableType.TABLE: _ON_ANY_TABLE | {MODIFY},
    TableType.FOREIGN: _ON_ANY_TABLE,
    TableType.VIEW: _ON_ANY_TABLE,
    TableType.MATERIALIZED_VIEW: _ON_ANY_TABLE | {REFRESH},
    # The list for streaming tables is unverified, so the server decides.
    TableType.STREAMING_TABLE: _ON_ANY_TABLE | {MODIFY, REFRESH},
}
ON_TABLES: frozenset[str] = frozenset().union(*BY_TABLE_TYPE.values())
ON_OTHER_OBJECTS = frozenset(
    {
        "BROWSE",
        "CREATE_FUNCTION",
        "CREATE_MATERIALIZED_VIEW",
        "CREATE_MODEL",
        "CREATE_SCHEMA",
        "CREATE_TABLE",
        "CREATE_VOLUME",
        "EXECUTE",
        "EXTERNAL_USE_SCHEMA",
        "READ_VOLUME",
        "USE_CATALOG",
        "USE_SCHEMA",
        "WRITE_VOLUME",
    }
)

# What the reconciler itself can need on a table.
TO_SEE = frozenset({READ_METADATA, MANAGE})
TO_WRITE = frozenset({APPLY_TAG, MODIFY, ALL_PRIVILEGES})
EVER_NEEDED = TO_SEE | TO_WRITE

IMPLIED_BY_ALL = ON_TABLES - OUTSIDE_ALL - {ALL_PRIVILEGES}


def normalise(privilege: str) -> str:
    """`use catalog`, `Use_Catalog` and `USE CATALOG` are all `USE_CATALOG`."""
    return "_".join(privilege.replace("_", " ").upper().split())


def spoken(privilege: str) -> str:
    """As SQL and people write it."""
    return privilege.replace("_", " ")

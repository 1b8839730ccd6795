"""Which privileges exist, where, and what ALL PRIVILEGES stands for."""

from reconciler.model.names import SecurableType
from reconciler.model.state import ObjectType

ALL_PRIVILEGES = "ALL_PRIVILEGES"
APPLY_TAG = "APPLY_TAG"
BROWSE = "BROWSE"
CREATE_FUNCTION = "CREATE_FUNCTION"
EXECUTE = "EXECUTE"
MANAGE = "MANAGE"
MODIFY = "MODIFY"
READ_METADATA = "READ_METADATA"
REFRESH = "REFRESH"
SELECT = "SELECT"
USE_CATALOG = "USE_CATALOG"
USE_SCHEMA = "USE_SCHEMA"

PARTS_OF_MODIFY = ("INSERT", "UPDATE", "DELETE")
ON_ROWS = frozenset({MODIFY, *PARTS_OF_MODIFY})

# Neither implied by ALL PRIVILEGES nor taken away when it is revoked.
OUTSIDE_ALL = frozenset({MANAGE, READ_METADATA, "EXTERNAL_USE_SCHEMA", "EXTERNAL_USE_LOCATION"})

_ON_ANYTHING = frozenset({ALL_PRIVILEGES, APPLY_TAG, MANAGE, READ_METADATA})
_ON_ANY_TABLE = _ON_ANYTHING | {SELECT}
_ON_VOLUMES = _ON_ANYTHING | {"READ_VOLUME", "WRITE_VOLUME"}
_TO_CREATE = {CREATE_FUNCTION, "CREATE_MATERIALIZED_VIEW", "CREATE_MODEL", "CREATE_TABLE", "CREATE_VOLUME"}
_ON_SCHEMAS = _ON_ANY_TABLE | _ON_VOLUMES | _TO_CREATE | ON_ROWS | {REFRESH, EXECUTE, USE_SCHEMA, "EXTERNAL_USE_SCHEMA"}

BY_TYPE = {
    ObjectType.TABLE: _ON_ANY_TABLE | ON_ROWS,
    ObjectType.FOREIGN: _ON_ANY_TABLE,
    ObjectType.VIEW: _ON_ANY_TABLE,
    ObjectType.MATERIALIZED_VIEW: _ON_ANY_TABLE | {REFRESH},
    # The list for streaming tables is unverified, so the server decides.
    ObjectType.STREAMING_TABLE: _ON_ANY_TABLE | ON_ROWS | {REFRESH},
    ObjectType.VOLUME: _ON_VOLUMES,
    ObjectType.FUNCTION: _ON_ANYTHING | {EXECUTE},
    ObjectType.SCHEMA: _ON_SCHEMAS,
    ObjectType.CATALOG: _ON_SCHEMAS | {USE_CATALOG, "CREATE_SCHEMA", BROWSE},
}
KNOWN = BY_TYPE[ObjectType.CATALOG]
IMPLIED_BY_ALL = KNOWN - OUTSIDE_ALL - {ALL_PRIVILEGES}

# What the reconciler itself can need.
TO_USE = frozenset({USE_CATALOG, USE_SCHEMA})
TO_READ = TO_USE | {SELECT, ALL_PRIVILEGES}
TO_SEE = TO_USE | {READ_METADATA, BROWSE, MANAGE}
TO_WRITE = frozenset({APPLY_TAG, MODIFY, ALL_PRIVILEGES})
TO_KEEP_EVIDENCE = frozenset({"CREATE_TABLE", MODIFY, SELECT})
EVER_NEEDED = TO_SEE | TO_WRITE | {EXECUTE, CREATE_FUNCTION}


def grantable_on(securable: SecurableType) -> frozenset[str]:
    """Which type of table it is shows only in the catalog."""
    return BY_TYPE[ObjectType.STREAMING_TABLE if securable is SecurableType.TABLE else ObjectType(securable)]


def normalise(privilege: str) -> str:
    """`use catalog`, `Use_Catalog` and `USE CATALOG` are all `USE_CATALOG`."""
    return "_".join(privilege.replace("_", " ").upper().split())


def sql_name(privilege: str) -> str:
    """As SQL and people write it."""
    return privilege.replace("_", " ")

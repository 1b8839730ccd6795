"""Which privileges each kind of securable takes, and which grants reach it."""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.sandbox.metastore import Metastore
from reconciler.sandbox.records import Securable, Table

ALL_PRIVILEGES = "ALL_PRIVILEGES"
OUTSIDE_ALL_PRIVILEGES = frozenset({"MANAGE", "READ_METADATA", "EXTERNAL_USE_SCHEMA", "EXTERNAL_USE_LOCATION"})

_ANYWHERE = frozenset({ALL_PRIVILEGES, "MANAGE", "READ_METADATA", "APPLY_TAG"})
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
_APPLICABLE = {
    "CATALOG": _ON_SCHEMA | {"USE_CATALOG", "CREATE_SCHEMA", "BROWSE"},
    "SCHEMA": _ON_SCHEMA,
    "TABLE": _ANYWHERE | {"SELECT", *_TO_WRITE},
    "VIEW": _ANYWHERE | {"SELECT"},
    "MATERIALIZED VIEW": _ANYWHERE | {"SELECT", "REFRESH"},
    "STREAMING TABLE": _ANYWHERE | {"SELECT", "REFRESH"},
    "FUNCTION": _ANYWHERE | {"EXECUTE"},
    "VOLUME": _ANYWHERE | {"READ_VOLUME", "WRITE_VOLUME"},
}


class Grant(NamedTuple):
    principal: str
    privilege: str
    grantor: str
    source: Securable


def applicable_privileges(securable: Securable) -> frozenset[str]:
    return _APPLICABLE[securable.keyword if isinstance(securable, Table) else securable.kind.upper()]


def effective_grants(metastore: Metastore, securable: Securable) -> Iterator[Grant]:
    """Direct grants, and those inherited from the schema and the catalog."""
    applicable = applicable_privileges(securable)
    for source in metastore.lineage(securable):
        for principal, privileges in source.grants.items():
            for privilege, grantor in privileges.items():
                if privilege in applicable:
                    yield Grant(principal, privilege, grantor, source)

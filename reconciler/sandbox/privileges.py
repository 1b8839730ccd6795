"""Which grants reach a securable."""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.sandbox.metastore import Metastore
from reconciler.sandbox.records import Securable, Table
from reconciler.sandbox.securables import BY_KEYWORD

ALL_PRIVILEGES = "ALL_PRIVILEGES"
OUTSIDE_ALL_PRIVILEGES = frozenset({"MANAGE", "READ_METADATA", "EXTERNAL_USE_SCHEMA", "EXTERNAL_USE_LOCATION"})


class Grant(NamedTuple):
    principal: str
    privilege: str
    grantor: str
    source: Securable


def applicable_privileges(securable: Securable) -> frozenset[str]:
    return BY_KEYWORD[securable.keyword if isinstance(securable, Table) else securable.kind.upper()].privileges


def effective_grants(metastore: Metastore, securable: Securable) -> Iterator[Grant]:
    """Direct grants, and those inherited from the schema and the catalog."""
    applicable = applicable_privileges(securable)
    for source in metastore.lineage(securable):
        for principal, privileges in source.grants.items():
            for privilege, grantor in privileges.items():
                if privilege in applicable:
                    yield Grant(principal, privilege, grantor, source)

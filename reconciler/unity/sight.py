"""Proves that the caller sees everything about an object. Unity Catalog filters reads without saying so."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from reconciler.model.names import FullName, fold
from reconciler.model.privileges import ALL_PRIVILEGES, MANAGE, READ_METADATA
from reconciler.model.state import Grant
from reconciler.unity.errors import DeniedError, NotFoundError, UnityError
from reconciler.unity.information_schema import BulkCatalog
from reconciler.unity.rest import Caller, Rest

T = TypeVar("T")

# MANAGE does nothing without these two, which ALL PRIVILEGES brings from the level where it is granted.
_TO_MANAGE = frozenset({MANAGE, "USE_CATALOG", "USE_SCHEMA"})
_USE_FROM = {"catalog": ("USE_CATALOG", "USE_SCHEMA"), "schema": ("USE_SCHEMA",)}


class Sight:
    """For one read: it remembers each answer, so a proof on a catalog serves all its tables."""

    def __init__(self, rest: Rest, caller: Caller) -> None:
        self._rest = rest
        self._caller = caller
        self._answers: dict[Hashable, Any] = {}
        self._locks: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self._guard = threading.Lock()

    def owns_parent(self, name: FullName, bulk: BulkCatalog) -> bool:
        return self._caller.is_among(bulk.owner, bulk.schema_owners.get(name.schema))

    def oversees(self, name: FullName, bulk: BulkCatalog) -> bool:
        """Whether the caller would see all of this table. For one that is not listed, only its parents can tell."""
        table = bulk.tables.get(name)
        if self.owns_parent(name, bulk) or (table is not None and self._caller.is_among(table.owner)):
            return True
        levels = [("catalog", name.catalog), ("schema", f"{name.catalog}.{name.schema}")]
        if table is not None:
            levels.append(("table", str(name)))
        held: set[str] = set()
        # First what `Me` can explain; then the server's own answer, which also follows nested groups.
        for principal in (None, self._caller.name):
            for securable_type, securable in levels:
                for grant in self._own_grants(securable_type, securable, principal):
                    held.add(grant.privilege)
                    if grant.privilege == ALL_PRIVILEGES:
                        held.update(_USE_FROM.get(grant.inherited_from or securable_type, ()))
                if READ_METADATA in held or held >= _TO_MANAGE:
                    return True
        try:
            return self._caller.is_among(self._remembered("metastore", self._rest.metastore_owner))
        except (DeniedError, NotFoundError):
            return False

    def grants_on(self, name: FullName) -> list[Grant]:
        return self._effective("table", str(name), None)

    def groups_with_grants_on(self, name: FullName) -> set[str]:
        """The principals through which the caller holds something here, nested groups included."""
        return {fold(grant.principal) for grant in self._own_grants("table", str(name), self._caller.name)}

    def _own_grants(self, securable_type: str, securable: str, principal: str | None) -> list[Grant]:
        try:
            grants = self._effective(securable_type, securable, principal)
        except (DeniedError, NotFoundError):
            return []
        return [grant for grant in grants if principal or self._caller.is_among(grant.principal)]

    def _effective(self, securable_type: str, securable: str, principal: str | None) -> list[Grant]:
        key = (securable_type, securable, principal)
        return self._remembered(key, lambda: self._rest.effective_grants(*key))

    def _remembered(self, key: Hashable, ask: Callable[[], T]) -> T:
        with self._guard:
            lock = self._locks[key]
        with lock:
            if key not in self._answers:
                try:
                    self._answers[key] = ask()
                except UnityError as fault:
                    self._answers[key] = fault
        answer: T | UnityError = self._answers[key]
        if isinstance(answer, UnityError):
            raise answer
        return answer

"""Proves that the caller sees everything about an object. Unity Catalog filters reads without saying so."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

from reconciler.model.names import FullName, fold
from reconciler.model.privileges import ALL_PRIVILEGES, MANAGE, READ_METADATA
from reconciler.model.state import Grant
from reconciler.unity.errors import DeniedError, NotFoundError, UnityError
from reconciler.unity.information_schema import BulkCatalog, Query
from reconciler.unity.rest import Caller, Rest, could_be_group

T = TypeVar("T")
_IsCaller = Callable[[str | None], bool]

_USE = frozenset({"USE_CATALOG", "USE_SCHEMA"})
_USE_FROM_ALL_PRIVILEGES = {"catalog": _USE, "schema": {"USE_SCHEMA"}}
_RELEVANT = _USE | {ALL_PRIVILEGES, MANAGE, READ_METADATA}


class Sight:
    """For one read: it remembers each answer, so a proof on a catalog serves all its tables."""

    def __init__(self, rest: Rest, query: Query, caller: Caller) -> None:
        self._rest = rest
        self._query = query
        self._caller = caller
        self._answers: dict[Hashable, Any] = {}
        self._locks: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self._guard = threading.Lock()

    def oversees(self, name: FullName, bulk: BulkCatalog) -> bool:
        """Whether the caller would see all of this table. For one that is not listed, only its parents can tell."""
        # Direct groups first, because asking about a nested one costs a statement.
        return any(
            self._by_ownership(name, bulk, is_caller)
            or self._by_grants(name, name in bulk.tables, is_caller)
            or is_caller(self.metastore_owner())
            for is_caller in (self._caller.is_directly, self.is_caller)
        )

    def is_caller(self, principal: str | None, *, nested: bool = True) -> bool:
        """Itself or any of its groups. `Me` lists only the direct ones, and the warehouse knows the nested."""
        if not nested or self._caller.is_directly(principal) or not principal or not could_be_group(principal):
            return self._caller.is_directly(principal)
        rows = self._remembered(
            ("member", fold(principal)),
            lambda: self._query("SELECT is_account_group_member(:name)", {"name": principal}),
        )
        return rows == [["true"]]

    def grants_on(self, name: FullName) -> list[Grant]:
        return self._remembered(("table", str(name)), lambda: self._rest.effective_grants("table", name))

    def grants_at(self, level: str, path: tuple[str, ...]) -> list[Grant]:
        """None at all where the caller may not ask."""
        securable = ".".join(path)
        return self._if_allowed((level, securable), partial(self._rest.effective_grants, level, securable)) or []

    def metastore_owner(self) -> str | None:
        return self._if_allowed("metastore", self._rest.metastore_owner)

    def may_read_function(self, path: tuple[str, ...]) -> bool:
        """That takes EXECUTE, or owning it or a parent."""
        return self._if_allowed(("signature", path), partial(self._rest.signature, FullName(*path))) is not None

    def _by_ownership(self, name: FullName, bulk: BulkCatalog, is_caller: _IsCaller) -> bool:
        table = bulk.tables.get(name)
        if is_caller(bulk.owner):
            return True
        if table is None:
            return is_caller(bulk.schema_owners.get(name.schema))
        # An owner without USE on the levels above is shown no more than BROWSE shows, and is denied this read.
        return (is_caller(table.owner) or is_caller(bulk.schema_owners.get(name.schema))) and (
            self._if_allowed(("usable", name.catalog, name.schema), lambda: self._rest.protections(name)) is not None
        )

    def _by_grants(self, name: FullName, listed: bool, is_caller: _IsCaller) -> bool:
        held: set[str] = set()
        for depth, level in enumerate(("catalog", "schema", "table") if listed else ("catalog", "schema"), start=1):
            for grant in self.grants_at(level, name[:depth]):
                if grant.privilege in _RELEVANT and is_caller(grant.principal):
                    held.add(grant.privilege)
                    if grant.privilege == ALL_PRIVILEGES:
                        held.update(_USE_FROM_ALL_PRIVILEGES.get(grant.inherited_from or level, ()))
            # Only READ METADATA on the catalog is known to work without USE.
            if (level == "catalog" and READ_METADATA in held) or (held & {MANAGE, READ_METADATA} and held >= _USE):
                return True
        return False

    def _if_allowed(self, key: Hashable, ask: Callable[[], T]) -> T | None:
        try:
            return self._remembered(key, ask)
        except (DeniedError, NotFoundError):
            return None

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

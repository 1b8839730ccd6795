"""Proves that the caller sees everything about an object. Unity Catalog filters reads without saying so."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence, Set
from functools import partial
from typing import Any, TypeVar

from reconciler.model.names import FullName, SecurableType, could_be_group, fold
from reconciler.model.policies import Attached
from reconciler.model.privileges import ALL_PRIVILEGES, MANAGE, READ_METADATA, TO_SEE, TO_USE, USE_CATALOG, USE_SCHEMA
from reconciler.model.state import Grant
from reconciler.unity.errors import DeniedError, NotFoundError, UnityError
from reconciler.unity.information_schema import Bulk, Query
from reconciler.unity.rest import Caller, Rest

T = TypeVar("T")
_IsCaller = Callable[[str | None], bool]

_USE_FROM_ALL_PRIVILEGES = {"catalog": TO_USE, "schema": {USE_SCHEMA}}
_RELEVANT = TO_SEE | {ALL_PRIVILEGES}


class Sight:
    """For one read: it remembers each answer, so a proof on a catalog serves all its tables."""

    def __init__(self, rest: Rest, query: Query, caller: Caller) -> None:
        self._rest = rest
        self._query = query
        self._caller = caller
        self._answers: dict[Hashable, Any] = {}
        self._locks: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self._guard = threading.Lock()

    def oversees(self, name: FullName, bulk: Bulk, *, contents: bool = False) -> bool:
        """Whether the caller would see all of it, or all in it. If it is not listed, only its parents can tell."""
        places = (*name.parents, name) if name in bulk else name.parents
        must_use = {USE_CATALOG} if name in bulk and name.type is SecurableType.CATALOG and not contents else TO_USE
        # Direct groups first, because asking about a nested one costs a statement.
        return any(
            self._by_ownership(name, bulk, is_caller)
            or self._by_grants(places, must_use, is_caller)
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
        return self._remembered(("grants", name), partial(self._rest.effective_grants, name))

    def grants_at(self, name: FullName) -> list[Grant]:
        """None at all where the caller may not ask."""
        return self._if_allowed(("grants", name), partial(self._rest.effective_grants, name)) or []

    def policies_on(self, name: FullName) -> tuple[Attached, ...]:
        return self._remembered(("policies", name), partial(self._rest.policies, name))

    def metastore_owner(self) -> str | None:
        return self._if_allowed("metastore", self._rest.metastore_owner)

    def may_read_function(self, name: FullName) -> bool:
        """That takes EXECUTE, or owning it or a parent."""
        return self._if_allowed(("signature", name), partial(self._rest.signature, name)) is not None

    def _by_ownership(self, name: FullName, bulk: Bulk, is_caller: _IsCaller) -> bool:
        catalog, *lower = (bulk[place].owner if place in bulk else None for place in (*name.parents, name))
        if is_caller(catalog):
            return True
        if not any(map(is_caller, reversed(lower))):
            return False
        if name not in bulk or not name.is_table:
            return True
        # An owner without USE on the levels above is shown no more than BROWSE shows, and is denied this read.
        return self._if_allowed(("usable", name.parents), lambda: self._rest.protections(name)) is not None

    def _by_grants(self, places: Sequence[FullName], must_use: Set[str], is_caller: _IsCaller) -> bool:
        held: set[str] = set()
        for place in places:
            for grant in self.grants_at(place):
                if grant.privilege in _RELEVANT and is_caller(grant.principal):
                    held.add(grant.privilege)
                    if grant.privilege == ALL_PRIVILEGES:
                        held.update(_USE_FROM_ALL_PRIVILEGES.get(grant.inherited_from or place.type, ()))
            # Only READ METADATA on the catalog is known to work without USE.
            if (not place.parents and READ_METADATA in held) or (held & {MANAGE, READ_METADATA} and held >= must_use):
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

"""Proves that the caller sees everything about an object. Unity Catalog filters reads without saying so."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from reconciler.model.names import FullName, could_be_group, fold
from reconciler.model.policies import Attached
from reconciler.model.privileges import (
    ALL_PRIVILEGES,
    BROWSE,
    MANAGE,
    READ_METADATA,
    TO_SEE,
    TO_USE,
    USE_CATALOG,
    USE_SCHEMA,
    implies,
)
from reconciler.model.securables import IN_CATALOGS, SecurableType, grantable_on
from reconciler.model.state import Grant, LiveObject
from reconciler.unity.errors import DeniedError, NotFoundError, StatementError, UnityError
from reconciler.unity.information_schema import Bulk, Query, some_tables_in
from reconciler.unity.rest import Caller, Rest
from reconciler.unity.unseen import UnseenError

T = TypeVar("T")
_IsCaller = Callable[[str | None], bool]

_USE_BY_LEVEL = {str(level): TO_USE & grantable_on(level) for level in IN_CATALOGS}
_RELEVANT = TO_SEE | {ALL_PRIVILEGES}
_WITNESSES_TRIED = 3


class Visibility:
    """For one read: it remembers each answer, so a proof on a catalog serves all its tables."""

    def __init__(self, rest: Rest, query: Query, caller: Caller) -> None:
        self._rest = rest
        self._query = query
        self._caller = caller
        self._answers: dict[Hashable, Any] = {}
        self._locks: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self._guard = threading.Lock()

    def can_see_all(self, name: FullName, bulk: Bulk, *, contents: bool = False) -> bool:
        """Whether the caller would see all of it, or all in it. If it is not listed, only its parents can tell."""
        places = name.with_parents if name in bulk else name.parents
        must_use = {USE_CATALOG} if name in bulk and name.type is SecurableType.CATALOG and not contents else TO_USE
        # Direct groups first, because asking about a nested one costs a statement.
        return any(
            self._by_ownership(name, bulk, is_caller)
            or self._by_grants(places, must_use, is_caller)
            or is_caller(self.metastore_owner())
            for is_caller in (self._caller.is_directly, self.is_caller)
        )

    def browses(self, name: FullName, bulk: Bulk) -> bool:
        """Whether it is documented to be shown the object, its columns and its tags. READ METADATA is not."""
        *above, own = (bulk[place].owner if place in bulk else None for place in name.with_parents)
        return (
            any(map(self._caller.is_directly, (own, *above)))
            or self._holds_on_catalog(name, BROWSE)
            or any(map(self.is_caller, (*above, self.metastore_owner(), own if name.is_container else None)))
        )

    def has_witness(self, view: str, name: FullName) -> bool:
        """Whether the view shows it a row about some table on which it holds no more than on this object.

        Only then does it mean something that the view has no row about this one.
        """
        try:
            tables = self._remembered(
                ("rows", view, name.catalog), partial(some_tables_in, self._query, name.catalog, view)
            )
        except StatementError:
            return False

        def ask() -> bool:
            others = [table for table in tables if not self._caller.is_directly(table[1])]
            near = [table for table in others if table[0].schema == name.schema]
            tried = (*near[:_WITNESSES_TRIED], *others[:_WITNESSES_TRIED])
            return any(self._vouches(name, *table) for table in tried)

        return self._remembered(("witness", view, name.catalog, name.schema), ask)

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
        listed = self.listed(name.type).get(name) if name.type is SecurableType.CREDENTIAL else None
        return self._remembered(
            ("grants", name), partial(self._rest.effective_grants, name, listed.type if listed else None)
        )

    def grants_at(self, name: FullName) -> list[Grant]:
        """None at all where the caller may not ask."""
        return self._if_allowed(("allowed grants", name), partial(self.grants_on, name)) or []

    def listed(self, of: SecurableType, schema: FullName | None = None) -> Mapping[FullName, LiveObject]:
        return self._remembered(("listed", of, schema), partial(self._rest.listings.of, of, schema))

    def shared(self, share: FullName) -> Mapping[FullName, datetime | None]:
        return self._remembered(("shared", share), partial(self._rest.listings.shared, share))

    def check_bound(self, name: FullName, bulk: Bulk) -> None:
        """A catalog that is bound to other workspaces looks missing, with all that is in it."""
        catalog = name.with_parents[0]
        if catalog in bulk:
            return
        listed = (self._if_allowed("catalogs", partial(self.listed, catalog.type)) or {}).get(catalog)
        if listed and listed.isolated:
            raise UnseenError(
                f"The {catalog.label} exists, and seems bound to other workspaces. Check it from one of them."
            )

    def policies_on(self, name: FullName) -> tuple[Attached, ...]:
        return self._remembered(("policies", name), partial(self._rest.policies, name))

    def is_metastore_admin(self) -> bool:
        return self.is_caller(self.metastore_owner())

    def metastore_owner(self) -> str | None:
        return self._if_allowed("metastore", self._rest.metastore_owner)

    def may_read_function(self, name: FullName) -> bool:
        """That takes EXECUTE, or owning it or a parent."""
        return self._if_allowed(("signature", name), partial(self._rest.signature, name)) is not None

    def _vouches(self, name: FullName, table: FullName, owner: str, schema_owner: str) -> bool:
        """Whether the caller holds, throughout the schema of `name`, all that it holds on the table."""
        own = [g for g in self.grants_at(table) if g.privilege not in TO_USE and self.is_caller(g.principal)]
        if self.is_caller(owner) or any(grant.inherited_from is None for grant in own):
            return False
        if table.schema == name.schema:
            return True
        if self.is_caller(schema_owner) or any(grant.inherited_from == "schema" for grant in own):
            return False
        needs_use = any(grant.privilege not in (READ_METADATA, BROWSE) for grant in own)
        return not needs_use or self._holds_on_catalog(table, USE_SCHEMA)

    def _holds_on_catalog(self, name: FullName, privilege: str) -> bool:
        grants = self.grants_at(FullName.of(name.path[:1]))
        return any(implies(grant.privilege, privilege) and self.is_caller(grant.principal) for grant in grants)

    def _by_ownership(self, name: FullName, bulk: Bulk, is_caller: _IsCaller) -> bool:
        catalog, *lower = (bulk[place].owner if place in bulk else None for place in name.with_parents)
        if is_caller(catalog):
            return True
        if not any(map(is_caller, reversed(lower))):
            return False
        if name not in bulk or not name.is_table:
            return True
        # An owner without USE on the levels above is shown no more than BROWSE shows, and is denied this read.
        return self._if_allowed(("usable", name.parents), lambda: self._rest.details(name)) is not None

    def _by_grants(self, places: Sequence[FullName], must_use: Set[str], is_caller: _IsCaller) -> bool:
        held: set[str] = set()
        for place in places:
            for grant in self.grants_at(place):
                if grant.privilege in _RELEVANT and is_caller(grant.principal):
                    held.add(grant.privilege)
                    usable = _USE_BY_LEVEL.get(grant.inherited_from or place.type, ())
                    held.update(use for use in usable if implies(grant.privilege, use))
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
                except UnityError as problem:
                    self._answers[key] = problem
        answer: T | UnityError = self._answers[key]
        if isinstance(answer, UnityError):
            raise answer
        return answer

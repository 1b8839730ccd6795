"""Finds out what the caller may do, from owners and grants. It tries nothing out."""

from collections.abc import Iterator, Mapping, Set

from reconciler.model.names import METASTORE, FullName, fold
from reconciler.model.privileges import EXECUTE, MANAGE, USE_SHARE, giving
from reconciler.model.roles import OWNERSHIP, Holding, RequiredPrivilege, usage
from reconciler.model.securables import SecurableType
from reconciler.unity.errors import StatementError
from reconciler.unity.information_schema import Query, list_catalog
from reconciler.unity.rest import Caller
from reconciler.unity.visibility import Visibility

Owners = Mapping[FullName, str]

_TO_GRANT_SHARES = [RequiredPrivilege(each, METASTORE) for each in (USE_SHARE, "SET_SHARE_PERMISSION")]


class CallerPrivileges:
    """For one check. Raises UnityError when the workspace does not answer."""

    def __init__(self, visibility: Visibility, query: Query, caller: Caller) -> None:
        self._visibility = visibility
        self._query = query
        self.is_caller = visibility.is_caller
        self.is_metastore_admin = visibility.is_metastore_admin
        self.groups = caller.principals - {fold(caller.name)}

    def owners_of_schema(self, schema: FullName) -> Owners:
        try:
            return {
                name: found.owner for name, found in list_catalog(self._query, schema.catalog, [schema], ()).items()
            }
        except StatementError:  # the catalog may not be used
            return {}

    def lacking(self, need: RequiredPrivilege, owners: Owners) -> list[RequiredPrivilege]:
        """The need itself, and the USE beneath it, as far as they are missing."""
        if need.privilege == EXECUTE and self._visibility.may_read_function(need.on):
            return []
        # Direct groups first, because asking about a nested one costs a statement.
        return self._lacking(need, owners, nested=False) and self._lacking(need, owners, nested=True)

    def holdings(self, privilege: str, name: FullName, owners: Owners) -> list[Holding]:
        """Every way in which exactly this privilege on an object reaches the caller."""
        if privilege != OWNERSHIP:
            return list(self._granted({privilege}, name, nested=True))
        owned = {place: owners.get(place) for place in name.with_parents} | {
            METASTORE: self._visibility.metastore_owner()
        }
        return [
            Holding(RequiredPrivilege(OWNERSHIP, place), owner)
            for place, owner in owned.items()
            if owner and self.is_caller(owner)
        ]

    def _lacking(self, need: RequiredPrivilege, owners: Owners, *, nested: bool) -> list[RequiredPrivilege]:
        if self.is_caller(owners.get(need.on), nested=nested):
            return []
        above = (*map(owners.get, need.on.parents), self._visibility.metastore_owner())
        can_see_all = any(self.is_caller(owner, nested=nested) for owner in above)
        if can_see_all and (need.privilege == MANAGE or not need.on.in_catalog):
            return []
        if need.on.type is SecurableType.SHARE and all(self._holds(each, nested=nested) for each in _TO_GRANT_SHARES):
            return []
        # An owner's USE may come through a group whose grants it is not shown.
        wanted = [need] if can_see_all else [*usage(need.on), need]
        return [each for each in dict.fromkeys(wanted) if not self._holds(each, nested=nested)]

    def _holds(self, need: RequiredPrivilege, *, nested: bool) -> bool:
        return need.privilege != OWNERSHIP and any(self._granted(giving(need.privilege), need.on, nested=nested))

    def _granted(self, privileges: Set[str], name: FullName, *, nested: bool) -> Iterator[Holding]:
        """From the catalog down, so that one answer serves all the objects beneath."""
        for place in name.with_parents:
            for grant in self._visibility.grants_at(place):
                own = grant.inherited_from is None or not place.parents
                if grant.privilege in privileges and own and self.is_caller(grant.principal, nested=nested):
                    yield Holding(RequiredPrivilege(grant.privilege, place), grant.principal)

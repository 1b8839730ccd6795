"""Finds out what the caller may do, from owners and grants. It tries nothing out."""

from collections.abc import Iterator, Sequence

from reconciler.model.names import fold
from reconciler.model.privileges import ALL_PRIVILEGES, MANAGE, OUTSIDE_ALL
from reconciler.model.rights import LEVELS, OWNERSHIP, Holding, Need, usage
from reconciler.unity.errors import StatementError
from reconciler.unity.information_schema import Query, owners_of_schema
from reconciler.unity.rest import Caller
from reconciler.unity.sight import Sight

Owners = Sequence[str | None]  # of an object's catalog, its schema and itself


class Rights:
    """For one check. Raises UnityError when the workspace does not answer."""

    def __init__(self, sight: Sight, query: Query, caller: Caller) -> None:
        self._sight = sight
        self._query = query
        self.is_caller = sight.is_caller
        self.groups = caller.principals - {fold(caller.name)}

    def owners_of_schema(self, path: tuple[str, str]) -> Owners:
        try:
            return owners_of_schema(self._query, *path)
        except StatementError:  # the catalog is missing, or may not be used
            return ()

    def lacking(self, need: Need, owners: Owners = ()) -> list[Need]:
        """The need itself, and the USE beneath it, as far as they are missing."""
        if need.kind == "function" and self._sight.may_read_function(need.path):
            return []
        owners = () if need.kind == "function" else owners[: len(need.path)]
        # Direct groups first, because asking about a nested one costs a statement.
        return self._lacking(need, owners, nested=False) and self._lacking(need, owners, nested=True)

    def holdings(self, privilege: str, path: tuple[str, ...], owners: Owners) -> list[Holding]:
        """Every way in which exactly this privilege on a table or schema reaches the caller."""
        if privilege != OWNERSHIP:
            return list(self._granted({privilege}, Need(privilege, LEVELS[len(path) - 1], path), nested=True))
        places = [Need(OWNERSHIP, level, path[:depth]) for depth, level in enumerate(LEVELS, start=1)]
        owned = [*zip(places, owners, strict=False), (Need(OWNERSHIP, "metastore", ()), self._sight.metastore_owner())]
        return [Holding(place, owner) for place, owner in owned if owner and self._sight.is_caller(owner)]

    def _lacking(self, need: Need, owners: Owners, *, nested: bool) -> list[Need]:
        owned = [self._sight.is_caller(owner, nested=nested) for owner in owners]
        if len(owned) == len(need.path) and owned[-1]:
            return []
        oversees = any(owned) or self._sight.is_caller(self._sight.metastore_owner(), nested=nested)
        if oversees and need.privilege == MANAGE:
            return []
        # An owner's USE may come through a group whose grants it is not shown.
        wanted = [need] if oversees else [*usage(need.path), need]
        return [each for each in dict.fromkeys(wanted) if not self._holds(each, nested=nested)]

    def _holds(self, need: Need, *, nested: bool) -> bool:
        giving = {need.privilege} if need.privilege in OUTSIDE_ALL else {need.privilege, ALL_PRIVILEGES}
        return need.privilege != OWNERSHIP and any(self._granted(giving, need, nested=nested))

    def _granted(self, privileges: set[str], need: Need, *, nested: bool) -> Iterator[Holding]:
        """From the catalog down, so that one answer serves all the tables beneath."""
        for depth in range(1, len(need.path) + 1):
            place = need.on_parent(depth)
            for grant in self._sight.grants_at(place.kind, place.path):
                own = grant.inherited_from is None or depth == 1
                if grant.privilege in privileges and own and self._sight.is_caller(grant.principal, nested=nested):
                    yield Holding(place._replace(privilege=grant.privilege), grant.principal)

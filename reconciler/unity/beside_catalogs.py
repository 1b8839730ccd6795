"""Reads locations, credentials, connections, shares and the metastore, and proves that the caller saw all."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from reconciler.model.names import METASTORE, FullName, is_glob, is_named_by
from reconciler.model.privileges import MANAGE, READ_METADATA, USE_SHARE
from reconciler.model.roles import RequiredPrivilege
from reconciler.model.securables import SECURABLES, SecurableType
from reconciler.model.state import Grant, Listing, LiveObject
from reconciler.unity.errors import DeniedError, NotFoundError, UnityError
from reconciler.unity.parallel import each
from reconciler.unity.rest import Caller, Rest
from reconciler.unity.unseen import UnseenError, for_want_of, why_unseen
from reconciler.unity.visibility import Visibility

_SHARE = SecurableType.SHARE


@dataclass(frozen=True)
class MetastoreRead:
    rest: Rest
    caller: Caller
    visibility: Visibility

    def objects(
        self, names: Collection[FullName], *, with_grants: bool
    ) -> dict[FullName, LiveObject | UnityError | None]:
        """None for one that is missing."""
        return each(lambda name: self._object(name, with_grants=with_grants), names)

    def listing(self, types: Collection[SecurableType]) -> Listing:
        """`unseen` has a name that stands for all of a type."""
        names, unseen = list[FullName](), {}
        for of in types:
            everything = FullName.of(["*"], of)
            try:
                names += [METASTORE] if of is SecurableType.METASTORE else self.visibility.listed(of)
                if of is not SecurableType.METASTORE and not self._lists_all(of):
                    raise self._for_want(of, f"{self.caller.name} may be shown only some of the {of.noun}s.")
            except UnityError as problem:
                unseen[everything] = why_unseen(everything, problem)
        return Listing(tuple(sorted(names)), unseen=unseen)

    def named(self, patterns: Collection[FullName]) -> Listing:
        """A name without a glob is given back as it is, since reading it tells if it is there."""
        globs = [each for each in patterns if is_glob(str(each))]
        listing = self.listing(sorted({each.type for each in globs}))
        matched = {name for name in listing.names if any(is_named_by(each, name) for each in globs)}
        return replace(listing, names=tuple(sorted(matched.union(patterns).difference(globs))))

    def grants(self, listed: LiveObject) -> tuple[Grant, ...]:
        """Raises UnseenError where they may be only the caller's own."""
        name, is_caller = listed.name, self.visibility.is_caller
        with suppress(DeniedError):
            grants = self._shown_grants(listed)
            # An answer that is filtered holds the caller's grants, and no others.
            if not all(is_caller(grant.principal) for grant in grants) and name.type is not _SHARE:
                return tuple(grants)
            is_shown = (not grants or name.type is _SHARE) and self._is_shown(name.type)
            if (
                is_shown
                or any(g.privilege == MANAGE for g in grants)
                or is_caller(listed.owner)
                or self.visibility.is_metastore_admin()
            ):
                return tuple(grants)
        why = f"{self.caller.name} may be shown only its own grants on this {name.type.noun}."
        raise self._for_want(name.type, why, name)

    def _shown_grants(self, listed: LiveObject) -> list[Grant]:
        try:
            return self.visibility.grants_on(listed.name)
        except NotFoundError:
            if not listed.isolated:
                raise
            raise UnseenError(
                f"The {listed.name.label} is bound to other workspaces. Check it from one of them."
            ) from None

    def _object(self, name: FullName, *, with_grants: bool) -> LiveObject | None:
        if name == METASTORE:
            actual = LiveObject(name, name.type, owner=self.visibility.metastore_owner())
        elif (listed := self.visibility.listed(name.type).get(name)) is None:
            self._confirm_missing(name)
            return None
        else:
            actual = listed
        if not with_grants:
            return actual
        grants = self.grants(actual)
        actual = replace(actual, shared=self.visibility.shared(name)) if name.type is _SHARE else actual
        if name.type is _SHARE or self.visibility.is_caller(actual.owner):
            return replace(actual, grants=grants)
        ours = {g.principal.lower() for g in grants if g.privilege == MANAGE and self.visibility.is_caller(g.principal)}
        return replace(actual, grants=grants, caller_principals=self.caller.principals | ours)

    def _confirm_missing(self, name: FullName) -> None:
        row, noun = SECURABLES[name.type], name.type.noun
        if self.visibility.is_metastore_admin():
            return
        if self._is_shown(name.type) and not row.takes_workspaces:
            try:
                with suppress(DeniedError):
                    self.rest.listings.ask_for(row.collection, name)
            except NotFoundError:
                return
        maybe = "missing, hidden, or bound to other workspaces" if row.takes_workspaces else "missing or hidden"
        raise self._for_want(name.type, f"{self.caller.name} cannot tell if this {noun} is {maybe}.", name)

    def _lists_all(self, of: SecurableType) -> bool:
        """Those bound to other workspaces are left out for all but an admin."""
        return self.visibility.is_metastore_admin() or (of is _SHARE and self._is_shown(of))

    def _is_shown(self, of: SecurableType) -> bool:
        wanted = USE_SHARE if of is _SHARE else READ_METADATA
        held = (grant for grant in self.visibility.grants_at(METASTORE) if grant.privilege == wanted)
        return any(self.visibility.is_caller(grant.principal) for grant in held)

    def _for_want(self, of: SecurableType, why: str, name: FullName | None = None) -> UnseenError:
        if not self._is_shown(of):
            return for_want_of(
                RequiredPrivilege(USE_SHARE if of is _SHARE else READ_METADATA, METASTORE), self.caller, why
            )
        if name is None or of in (_SHARE, SecurableType.METASTORE):
            return UnseenError(f"{why} Only a metastore admin is sure to be shown all.")
        return for_want_of(RequiredPrivilege(MANAGE, name), self.caller, why, harmless=False)

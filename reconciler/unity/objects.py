"""Turns one catalog's bulk rows into objects, asking REST for what the rows cannot be trusted with."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

from reconciler.model.contract import Access, Contract
from reconciler.model.functions import Definition
from reconciler.model.names import FullName, SecurableType, fold
from reconciler.model.policies import Attached
from reconciler.model.privileges import ALL_PRIVILEGES, EVER_NEEDED, MANAGE, TO_USE
from reconciler.model.state import Absent, Binding, Grant, LiveObject, ObjectType, Signature, same_binding
from reconciler.unity.errors import DeniedError, NotFoundError, UnityError
from reconciler.unity.information_schema import Bulk, BulkObject
from reconciler.unity.parallel import each
from reconciler.unity.rest import Caller, Rest
from reconciler.unity.sight import Sight

Functions = Mapping[FullName, Signature | Absent]


class Depth(Enum):
    DESCRIPTIONS = auto()  # comments and tags
    WRITTEN = auto()  # and all else that a contract can declare
    GOVERNED = auto()  # and the policies above
    REACHED = auto()  # that less the grants, which cost a call for each object
    WHOLE = auto()  # all that there is, each mask confirmed


class UnseenError(UnityError):
    """The calls worked, but what they gave cannot be trusted to be all."""


def why_unseen(name: FullName, fault: UnityError) -> str:
    return f"{fault}." if isinstance(fault, UnseenError) else f"The {name.type} could not be read: {fault}."


def no_oversight(caller: Caller, name: FullName, *, listed: bool) -> UnseenError:
    what = f"may be shown only a part of this {name.type}"
    return UnseenError(
        f"{caller.name} {what if listed else f'cannot tell if this {name.type} is missing or hidden'}: "
        "it is no owner, and has neither READ METADATA nor a usable MANAGE. "
        f"Grant it USE CATALOG, USE SCHEMA and READ METADATA on the catalog {name.catalog}"
    )


def own_grants(grants: list[Grant]) -> tuple[Grant, ...]:
    """Metastore-wide ones are not inherited in the usual sense."""
    return tuple(dict.fromkeys(grant for grant in grants if grant.inherited_from != "metastore"))


@dataclass(frozen=True, slots=True)
class CatalogRead:
    rest: Rest
    caller: Caller
    sight: Sight
    bulk: Bulk
    functions: Functions
    depth: Depth

    def objects(self, contracts: Mapping[FullName, Contract]) -> dict[FullName, LiveObject | UnityError | None]:
        """None for one that is missing."""
        return each(lambda name: self._object(contracts[name]), contracts)

    def _object(self, contract: Contract) -> LiveObject | None:
        name = contract.name
        listed = self.bulk.get(name)
        if not self.sight.oversees(name, self.bulk):
            raise no_oversight(self.caller, name, listed=listed is not None)
        if listed is None:
            catalog = self.bulk.get(FullName.of(name.path[:1]))
            if not self.caller.is_directly(catalog.owner if catalog else None):
                self._confirm_missing(name)
            return None
        described = (listed.columns, listed.column_types, listed.comments, listed.tags)
        actual = LiveObject(name, listed.type, *described, created=listed.created, owner=listed.owner or None)
        if self.depth is Depth.DESCRIPTIONS:
            return actual
        owned = self.caller.is_directly(listed.owner)
        if name.is_table:
            protections, confirmed = self._protections(contract, listed, owned)
            masks = {column: binding for column, binding in protections.items() if column is not None}
            actual = replace(actual, row_filter=protections.get(None), masks=masks, protection_confirmed=confirmed)
        if name.type is SecurableType.FUNCTION:
            actual = replace(actual, definition=self._definition(name, listed), is_sql=listed.language == "SQL")
        actual = replace(actual, policies=self._policies(contract, listed))
        # Bulk rows hold every grant only for an owner.
        if owned and name.is_table:
            return replace(actual, grants=own_grants(listed.grants))
        if self.depth is Depth.REACHED:
            return actual
        grants = own_grants(self.sight.grants_on(name))
        return replace(
            actual, grants=grants, caller_principals=frozenset() if owned else self._relied_on(contract, grants)
        )

    def _definition(self, name: FullName, listed: BulkObject) -> Definition:
        body = listed.body or self.rest.body(name)
        return Definition(
            tuple(listed.parameters), listed.returns, body.strip(), listed.comments[None].rstrip() or None
        )

    def _policies(self, contract: Contract, listed: BulkObject) -> tuple[Attached, ...] | None:
        name = contract.name
        if listed.type in (ObjectType.VIEW, ObjectType.VOLUME, ObjectType.FUNCTION):
            return ()
        if self.depth is Depth.WRITTEN and not contract.policies:
            return None
        asks_itself = name.is_container or contract.policies or self.depth is Depth.WHOLE
        try:
            return self.sight.policies_on(name if asks_itself else name.parents[-1])
        except UnityError as fault:
            if not contract.policies:
                return None
            advice = ". Run as an owner, or with MANAGE" if isinstance(fault, DeniedError) else ""
            raise UnseenError(
                f"Its contract has policies, and {self.caller.name} could not list them: {fault}{advice}"
            ) from None

    def _confirm_missing(self, name: FullName) -> None:
        try:
            self.sight.grants_on(name)
        except NotFoundError:
            return
        raise UnseenError(
            f"The {name.type} exists, but information_schema does not list it for {self.caller.name}. "
            f"Grant it USE CATALOG on {name.catalog} and USE SCHEMA on {name.catalog}.{name.schema}"
        )

    def _protections(
        self, contract: Contract, listed: BulkObject, owned: bool
    ) -> tuple[Mapping[str | None, Binding], bool]:
        """The masks and filter, and whether an absence among them is certain."""
        declared = {
            column: wanted
            for column, (wanted, _) in contract.protections()
            if listed.type is not ObjectType.VIEW and (column is None or column in listed.columns)
        }
        matching = [
            column for column, wanted in declared.items() if same_binding(listed.protections.get(column), wanted)
        ]
        incomplete = bool(declared) and not listed.protections_listed
        incomplete |= any(self._may_hide_a_constant(column, declared[column]) for column in matching)
        incomplete |= self.depth is Depth.WHOLE and not listed.protections_listed
        in_doubt = incomplete or (self.depth is Depth.REACHED and not listed.protections_listed)
        in_doubt |= self.depth is Depth.WHOLE and bool(listed.protections)
        # What is absent from an owner's rows is absent. What differs is always confirmed before it is written.
        if not in_doubt and len(matching) == len(declared) and (owned or all(declared.values())):
            return listed.protections, owned
        try:
            return self.rest.protections(contract.name), True
        except DeniedError:
            if incomplete:
                raise UnseenError(
                    "information_schema does not show all that this table's masks and filter are given, "
                    f"and {self.caller.name} may not read the table's details. Run as its owner, or with SELECT on it"
                ) from None
            return listed.protections, owned

    def _may_hide_a_constant(self, column: str | None, binding: Binding | None) -> bool:
        """The bulk rows may leave constants out, and one given to an optional parameter can switch a mask off."""
        if binding is None:
            return False
        signature = self.functions.get(binding.function)
        return isinstance(signature, Signature) and signature.accepted > len(binding.columns) + (column is not None)

    def _relied_on(self, contract: Contract, grants: tuple[Grant, ...]) -> frozenset[str]:
        """Nested groups cost a statement each, so they are looked up only where a revoke could lock the caller out."""
        access = contract.access or Access(contract.source)
        declared = {grant.identity: grant for grant in access.grants or ()}
        leaving = {grant.identity for grant in (*access.removed_grants, *(g for g in declared.values() if g.expires))}
        at_risk = [
            grant
            for grant in grants
            if grant.inherited_from is None
            and grant.privilege in EVER_NEEDED
            and (grant.identity in leaving or (access.revoke_unmanaged and grant.identity not in declared))
        ]
        in_question = [
            *at_risk,
            *(grant for grant in grants if at_risk and grant.privilege in (MANAGE, ALL_PRIVILEGES, *TO_USE)),
        ]
        return self.caller.principals | {fold(g.principal) for g in in_question if self.sight.is_caller(g.principal)}

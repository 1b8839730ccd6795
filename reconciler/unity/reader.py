"""Reads the live state of the tables that contracts name, and says which it could not see."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from reconciler.model.contract import TableContract
from reconciler.model.names import EVERYONE, FullName, fold
from reconciler.model.privileges import MANAGE, READ_METADATA
from reconciler.model.state import Absent, Binding, Grant, LiveState, LiveTable, Signature, TableType, same_binding
from reconciler.unity.errors import DeniedError, NotFoundError, NoWarehouseError, UnityError
from reconciler.unity.information_schema import BulkCatalog, BulkTable, Query, read_catalog
from reconciler.unity.parallel import each
from reconciler.unity.rest import Caller, Rest
from reconciler.unity.sight import Sight


class _UnseenError(UnityError):
    """The calls worked, but what they gave cannot be trusted to be all."""


class Reader:
    """Is handed nothing that writes."""

    def __init__(self, rest: Rest, query: Query, caller: Caller) -> None:
        self._rest = rest
        self._query = query
        self._caller = caller

    def read(self, contracts: Sequence[TableContract], *, with_access: bool = True) -> LiveState:
        """The tables, and what their contracts refer to: governed tags, functions and principals."""
        live = self.read_tables(contracts, with_access=with_access)
        present = [contract for contract in contracts if contract.name in live.tables]
        return replace(
            live,
            governed_tags=self._governed_tags() if any(contract.annotations.tags for contract in present) else {},
            functions=self._functions(present),
            unknown_principals=self._unknown_principals(present, live.tables),
        )

    def read_tables(self, contracts: Sequence[TableContract], *, with_access: bool) -> LiveState:
        """Without access, grants, masks and filters are left unread."""
        by_catalog: defaultdict[str, dict[FullName, TableContract]] = defaultdict(dict)
        for contract in contracts:
            by_catalog[contract.name.catalog][contract.name] = contract
        sight = Sight(self._rest, self._query, self._caller)
        results: dict[FullName, LiveTable | UnityError | None] = {}
        for catalog, named in by_catalog.items():
            try:
                bulk = read_catalog(self._query, catalog, named, with_access=with_access)
            except NoWarehouseError:
                raise
            except UnityError as fault:
                results |= dict.fromkeys(named, fault)
            else:
                results |= each(partial(self._table, named, bulk, sight, with_access), named)
        return LiveState(
            tables={name: table for name, table in results.items() if isinstance(table, LiveTable)},
            missing=frozenset(name for name, table in results.items() if table is None),
            unseen={name: _reason(fault) for name, fault in results.items() if isinstance(fault, UnityError)},
        )

    def _table(
        self,
        named: Mapping[FullName, TableContract],
        bulk: BulkCatalog,
        sight: Sight,
        with_access: bool,
        name: FullName,
    ) -> LiveTable | None:
        listed = bulk.tables.get(name)
        if not sight.oversees(name, bulk):
            what = (
                "may be shown only a part of this table" if listed else "cannot tell if this table is missing or hidden"
            )
            raise _UnseenError(
                f"{self._caller.name} {what}: it is no owner, and has neither READ METADATA nor a usable MANAGE. "
                f"Grant it USE CATALOG, USE SCHEMA and READ METADATA on the catalog {name.catalog}"
            )
        if listed is None:
            if not self._caller.is_directly(bulk.owner):
                self._confirm_missing(name, sight)
            return None
        table = LiveTable(name, listed.type, listed.columns, listed.comments, listed.tags)
        if not with_access:
            return table
        owned = self._caller.is_directly(listed.owner)
        protections, confirmed = self._protections(named[name], listed, owned)
        # Bulk rows hold every grant only for an owner. Metastore-wide ones are not inherited in the usual sense.
        grants = [g for g in (listed.grants if owned else sight.grants_on(name)) if g.inherited_from != "metastore"]
        return replace(
            table,
            row_filter=protections.get(None),
            masks={column: binding for column, binding in protections.items() if column is not None},
            protection_confirmed=confirmed,
            grants=tuple(dict.fromkeys(grants)),
            caller_principals=frozenset() if owned else self._relied_on(named[name], grants, sight),
        )

    def _confirm_missing(self, name: FullName, sight: Sight) -> None:
        try:
            sight.grants_on(name)
        except NotFoundError:
            return
        raise _UnseenError(
            f"The table exists, but information_schema does not list it for {self._caller.name}. "
            f"Grant it USE CATALOG on {name.catalog} and USE SCHEMA on {name.catalog}.{name.schema}"
        )

    def _protections(
        self, contract: TableContract, listed: BulkTable, owned: bool
    ) -> tuple[Mapping[str | None, Binding], bool]:
        """The masks and filter, and whether an absence among them is certain."""
        certain = owned and listed.protections_listed
        doubtful = any(
            not same_binding(listed.protections.get(column), wanted) if wanted else not certain
            for column, (wanted, _) in (contract.access.protections() if contract.access else ())
            if column is None or column in listed.columns
        )
        if not doubtful or listed.type is TableType.VIEW:
            return listed.protections, certain
        try:
            return self._rest.protections(contract.name), True
        except DeniedError:
            return listed.protections, certain

    def _relied_on(self, contract: TableContract, grants: list[Grant], sight: Sight) -> frozenset[str]:
        """Nested groups cost a statement each, so they are looked up only where a revoke could lock the caller out."""
        access = contract.access
        if access is None or not access.manages_grants:
            return self._caller.principals
        lasting = {grant.identity for grant in access.grants or () if grant.expires is None}
        at_risk = (grant for grant in grants if grant.inherited_from is None and grant.identity not in lasting)
        return self._caller.principals | {
            fold(grant.principal)
            for grant in at_risk
            if grant.privilege in (MANAGE, READ_METADATA) and sight.is_caller(grant.principal)
        }

    def _governed_tags(self) -> Mapping[str, frozenset[str]] | None:
        try:
            return self._rest.governed_tags()
        except UnityError:
            return None

    def _functions(self, contracts: Sequence[TableContract]) -> dict[FullName, Signature | Absent]:
        names = {
            binding.function
            for contract in contracts
            if contract.access
            for _, (binding, _) in contract.access.protections()
            if binding
        }
        return {
            name: found if isinstance(found, Signature) else _absence(found)
            for name, found in each(self._rest.signature, sorted(names)).items()
        }

    def _unknown_principals(
        self, contracts: Sequence[TableContract], tables: Mapping[FullName, LiveTable]
    ) -> dict[str, str | None]:
        """Whoever already holds a grant exists, so a catalog in sync costs no look-up."""
        known = {fold(grant.principal) for table in tables.values() for grant in table.grants or ()} | {EVERYONE}
        declared = {
            grant.principal
            for contract in contracts
            if contract.access
            for grant in contract.access.grants or ()
            if fold(grant.principal) not in known
        }
        # A look-up that fails proves nothing, and the grant itself will tell.
        unknown = [name for name, found in each(self._rest.knows_principal, sorted(declared)).items() if found is False]
        return {
            fold(name): found if isinstance(found, str) else None
            for name, found in each(self._rest.application_id, unknown).items()
        }


def _absence(fault: UnityError) -> Absent:
    return Absent.MISSING if isinstance(fault, NotFoundError) else Absent.HIDDEN


def _reason(fault: UnityError) -> str:
    return f"{fault}." if isinstance(fault, _UnseenError) else f"The table could not be read: {fault}."

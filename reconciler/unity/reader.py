"""Reads the live state of the tables that contracts name, and says which it could not see."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from reconciler.model.contract import Access, EvidenceSchema, TableContract
from reconciler.model.names import FullName, fold
from reconciler.model.privileges import EVER_NEEDED, MANAGE
from reconciler.model.state import Absent, Binding, Grant, LiveState, LiveTable, Signature, TableType, same_binding
from reconciler.unity import evidence, references
from reconciler.unity.errors import DeniedError, NotFoundError, NoWarehouseError, UnityError
from reconciler.unity.information_schema import BulkCatalog, BulkTable, Query, read_catalog
from reconciler.unity.parallel import each
from reconciler.unity.rest import Caller, Rest
from reconciler.unity.rights import Rights
from reconciler.unity.sight import Sight

_Functions = Mapping[FullName, Signature | Absent]


class _UnseenError(UnityError):
    """The calls worked, but what they gave cannot be trusted to be all."""


class Reader:
    """Is handed nothing that writes."""

    def __init__(self, rest: Rest, query: Query, caller: Caller) -> None:
        self._rest = rest
        self._query = query
        self._caller = caller

    def read(self, contracts: Sequence[TableContract], *, with_access: bool = True) -> LiveState:
        """The tables, and what their contracts refer to. Without access, grants, masks and filters are left unread."""
        functions = references.functions(self._rest, self._query, contracts)
        live = self.read_tables(contracts, functions, with_access=with_access)
        present = [contract for contract in contracts if contract.name in live.tables]
        has_tags = any(contract.annotations.tags for contract in present)
        return replace(
            live,
            governed_tags=references.governed_tags(self._rest) if has_tags else {},
            functions=functions,
            unknown_principals=references.unknown_principals(self._rest, present, live.tables.values()),
        )

    def read_tables(self, contracts: Sequence[TableContract], functions: _Functions, *, with_access: bool) -> LiveState:
        """Only the tables, for reading back what was written."""
        by_catalog: defaultdict[str, dict[FullName, TableContract]] = defaultdict(dict)
        for contract in contracts:
            by_catalog[contract.name.catalog][contract.name] = contract
        sight = Sight(self._rest, self._query, self._caller)
        results: dict[FullName, LiveTable | UnityError | None] = {}
        owners: dict[FullName, tuple[str | None, ...]] = {}
        for catalog, named in by_catalog.items():
            try:
                bulk = read_catalog(self._query, catalog, named, with_access=with_access)
            except NoWarehouseError:
                raise
            except UnityError as fault:
                results |= dict.fromkeys(named, fault)
            else:
                read = _CatalogRead(self._rest, self._caller, sight, bulk, named, functions, with_access)
                results |= each(read.table, named)
                owners |= {name: bulk.owners_of(name) for name in named}
        return LiveState(
            tables={name: table for name, table in results.items() if isinstance(table, LiveTable)},
            missing=frozenset(name for name, table in results.items() if table is None),
            unseen={name: _reason(fault) for name, fault in results.items() if isinstance(fault, UnityError)},
            owners=owners,
        )

    def rights(self) -> Rights:
        return Rights(Sight(self._rest, self._query, self._caller), self._query, self._caller)

    def evidence(
        self, schema: EvidenceSchema, table: evidence.EvidenceTable, since: date | None, until: date | None
    ) -> list[evidence.Cells] | None:
        return evidence.select(self._query, schema, table, since, until)


@dataclass(frozen=True, slots=True)
class _CatalogRead:
    """Turns one catalog's bulk rows into tables, asking REST for what they cannot be trusted with."""

    rest: Rest
    caller: Caller
    sight: Sight
    bulk: BulkCatalog
    contracts: Mapping[FullName, TableContract]
    functions: _Functions
    with_access: bool

    def table(self, name: FullName) -> LiveTable | None:
        listed = self.bulk.tables.get(name)
        if not self.sight.oversees(name, self.bulk):
            what = (
                "may be shown only a part of this table" if listed else "cannot tell if this table is missing or hidden"
            )
            raise _UnseenError(
                f"{self.caller.name} {what}: it is no owner, and has neither READ METADATA nor a usable MANAGE. "
                f"Grant it USE CATALOG, USE SCHEMA and READ METADATA on the catalog {name.catalog}"
            )
        if listed is None:
            if not self.caller.is_directly(self.bulk.owner):
                self._confirm_missing(name)
            return None
        described = (listed.columns, listed.column_types, listed.comments, listed.tags)
        table = LiveTable(name, listed.type, *described, created=listed.created)
        if not self.with_access:
            return table
        owned = self.caller.is_directly(listed.owner)
        protections, confirmed = self._protections(self.contracts[name], listed, owned)
        # Bulk rows hold every grant only for an owner. Metastore-wide ones are not inherited in the usual sense.
        grants = [
            g for g in (listed.grants if owned else self.sight.grants_on(name)) if g.inherited_from != "metastore"
        ]
        return replace(
            table,
            row_filter=protections.get(None),
            masks={column: binding for column, binding in protections.items() if column is not None},
            protection_confirmed=confirmed,
            grants=tuple(dict.fromkeys(grants)),
            caller_principals=frozenset() if owned else self._relied_on(self.contracts[name], grants),
        )

    def _confirm_missing(self, name: FullName) -> None:
        try:
            self.sight.grants_on(name)
        except NotFoundError:
            return
        raise _UnseenError(
            f"The table exists, but information_schema does not list it for {self.caller.name}. "
            f"Grant it USE CATALOG on {name.catalog} and USE SCHEMA on {name.catalog}.{name.schema}"
        )

    def _protections(
        self, contract: TableContract, listed: BulkTable, owned: bool
    ) -> tuple[Mapping[str | None, Binding], bool]:
        """The masks and filter, and whether an absence among them is certain."""
        declared = {
            column: wanted
            for column, (wanted, _) in contract.protections()
            if listed.type is not TableType.VIEW and (column is None or column in listed.columns)
        }
        matching = [
            column for column, wanted in declared.items() if same_binding(listed.protections.get(column), wanted)
        ]
        incomplete = bool(declared) and not listed.protections_listed
        incomplete |= any(self._may_hide_a_constant(column, declared[column]) for column in matching)
        # What is absent from an owner's rows is absent. What differs is always confirmed before it is written.
        if not incomplete and len(matching) == len(declared) and (owned or all(declared.values())):
            return listed.protections, owned
        try:
            return self.rest.protections(contract.name), True
        except DeniedError:
            if incomplete:
                raise _UnseenError(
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

    def _relied_on(self, contract: TableContract, grants: list[Grant]) -> frozenset[str]:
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
        in_question = [*at_risk, *(grant for grant in grants if at_risk and grant.privilege == MANAGE)]
        return self.caller.principals | {fold(g.principal) for g in in_question if self.sight.is_caller(g.principal)}


def _reason(fault: UnityError) -> str:
    return f"{fault}." if isinstance(fault, _UnseenError) else f"The table could not be read: {fault}."

"""Reads the live state of the objects that contracts name, and says which it could not see."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date

from reconciler.model.access import Directory
from reconciler.model.contract import Contract, EvidenceSchema
from reconciler.model.events import Event
from reconciler.model.findings import Source
from reconciler.model.names import METASTORE, FullName, SecurableType, fold, is_internal
from reconciler.model.state import Listing, LiveObject, LiveState, ObjectType
from reconciler.unity import audit, evidence, information_schema, references
from reconciler.unity.constraints import with_constraints
from reconciler.unity.errors import NoWarehouseError, UnityError
from reconciler.unity.information_schema import Query
from reconciler.unity.objects import CatalogRead, Depth, Functions, UnseenError, no_oversight, own_grants, why_unseen
from reconciler.unity.parallel import each
from reconciler.unity.rest import Caller, Rest
from reconciler.unity.rights import Rights
from reconciler.unity.rows import Rows
from reconciler.unity.sight import Sight
from reconciler.unity.warehouse import Row

Unseen = dict[FullName, str]  # with the reason

_MAX_ROWS_REMEMBERED = 1000  # the large results are asked for once anyway


class Reader:
    """Is handed nothing that writes."""

    def __init__(self, rest: Rest, query: Query, caller: Caller, sight: Sight | None = None) -> None:
        self._rest = rest
        self._query = query
        self._caller = caller
        self._kept_sight = sight

    def remembering(self) -> "Reader":
        """For rounds of reading with no write between them: it does not ask again what it was told."""
        answers: dict[Hashable, list[Row]] = {}

        def query(statement: str, parameters: Mapping[str, str]) -> list[Row]:
            key = (statement, *parameters.items())
            rows = answers[key] if key in answers else self._query(statement, parameters)
            if len(rows) <= _MAX_ROWS_REMEMBERED:
                answers[key] = rows
            return rows

        return Reader(self._rest, query, self._caller, Sight(self._rest, query, self._caller))

    def read(self, contracts: Sequence[Contract], *, with_access: bool = True) -> LiveState:
        """The objects, and what their contracts refer to. Without access, only comments and tags are read."""
        functions = references.functions(self._rest, self._query, contracts)
        live = self._read(contracts, functions, Depth.GOVERNED if with_access else Depth.DESCRIPTIONS)
        present = [contract for contract in contracts if contract.name in live.objects or contract.function]
        has_tags = with_access or any(contract.annotations.tags or contract.policies for contract in present)
        if with_access and any(contract.access and contract.access.owner for contract in present):
            live = self._with_standing(live, present)
        if with_access:
            live = with_constraints(live, present, self._rest, self.rows(), count=True)
        return replace(
            live,
            governed_tags=references.governed_tags(self._rest) if has_tags else {},
            functions=functions,
            unknown_principals=references.unknown_principals(self._rest, present, live.objects.values()),
        )

    def read_back(self, contracts: Sequence[Contract], functions: Functions, *, with_access: bool) -> LiveState:
        live = self._read(contracts, functions, Depth.WRITTEN if with_access else Depth.DESCRIPTIONS)
        return with_constraints(live, contracts, self._rest, self.rows(), count=False) if with_access else live

    def read_for_data(self, names: Collection[FullName]) -> LiveState:
        """Tables as one who may only select from them sees them: columns, tags, masks, filter and any policies."""
        objects: dict[FullName, LiveObject] = {}
        unseen: Unseen = {}
        for catalog in sorted({name.catalog for name in names}):
            own = {name for name in names if name.catalog == catalog}
            own |= {parent for name in own for parent in name.parents}
            try:
                bulk = information_schema.read_catalog(self._query, catalog, own, with_access=True)
            except NoWarehouseError:
                raise
            except UnityError as fault:
                unseen |= {name: why_unseen(name, fault) for name in own}
                continue
            unlisted = (name for name, found in bulk.items() if name.is_table and not found.protections_listed)
            asked = each(self._rest.protections, unlisted)
            for name, found in bulk.items():
                bound = asked.get(name, found.protections)
                if isinstance(bound, UnityError):
                    unseen[name] = why_unseen(name, bound)
                    continue
                masks = {column: binding for column, binding in bound.items() if column is not None}
                described = (found.columns, found.column_types, found.comments, found.tags)
                objects[name] = LiveObject(name, found.type, *described, masks, bound.get(None))
        return self.with_policies(LiveState(objects, unseen=unseen), (name for name in objects if name.is_table))

    def rows(self) -> Rows:
        return Rows(self._query)

    def read_whole(self, names: Iterable[FullName]) -> LiveState:
        """Objects that have no contract, with all that one could declare."""
        live = self._read(_blank(names), {}, Depth.WHOLE)
        sql_functions = [name for name, actual in live.objects.items() if actual.definition and actual.is_sql]
        return replace(live, functions=references.signatures(self._rest, sql_functions))

    def listing(self, places: Collection[FullName], types: Collection[SecurableType]) -> Listing:
        """What is in those catalogs and schemas."""
        names: set[FullName] = set()
        missing: set[FullName] = set()
        unseen: Unseen = {}
        sight = self._sight()
        for catalog in sorted({place.catalog for place in places}):
            own = [place for place in places if place.catalog == catalog]
            try:
                bulk = information_schema.list_catalog(self._query, catalog, own, types)
                blind = [place for place in own if not sight.oversees(place, bulk, contents=True)]
            except NoWarehouseError:
                raise
            except UnityError as fault:
                unseen |= {place: why_unseen(place, fault) for place in own}
                continue
            unseen |= {
                place: why_unseen(place, no_oversight(self._caller, place, listed=place in bulk)) for place in blind
            }
            missing |= {place for place in own if place not in bulk and place not in blind}
            names |= {name for name in bulk if name.type in types and not is_internal(name)}
        inside = (name for name in names if any(place in places for place in (*name.parents, name)))
        return Listing(tuple(sorted(inside)), frozenset(missing), unseen)

    def with_objects(self, live: LiveState, names: Iterable[FullName]) -> tuple[LiveState, Unseen]:
        """Adds those that are not there yet, without the grants that would cost a call."""
        new = [name for name in names if name not in live.objects and name not in live.missing]
        more = self._read(_blank(new), {}, Depth.REACHED)
        objects, owners = {**live.objects, **more.objects}, {**live.owners, **more.owners}
        return replace(live, objects=objects, owners=owners), dict(more.unseen)

    def with_policies(self, live: LiveState, tables: Iterable[FullName]) -> LiveState:
        """Adds the policies on each table itself. Where those above it were denied, these are not tried."""
        asked = (n for n in tables if live.objects[n].policies is not None and live.type_of(n) is not ObjectType.VIEW)
        found = {
            name: replace(live.objects[name], policies=None if isinstance(answer, UnityError) else answer)
            for name, answer in each(self._rest.policies, asked).items()
        }
        return replace(live, objects={**live.objects, **found})

    def with_grants(self, live: LiveState, names: Iterable[FullName]) -> tuple[LiveState, Unseen]:
        answers = each(self._rest.effective_grants, (name for name in names if live.objects[name].grants is None))
        found = {n: replace(live.objects[n], grants=own_grants(a)) for n, a in answers.items() if isinstance(a, list)}
        unseen = {name: why_unseen(name, fault) for name, fault in answers.items() if isinstance(fault, UnityError)}
        return replace(live, objects={**live.objects, **found}), unseen

    def tables_bound_to(self, functions: Collection[FullName]) -> tuple[set[FullName], Unseen]:
        try:
            return set(information_schema.tables_bound_to(self._query, functions)), {}
        except UnityError as fault:
            return set(), {METASTORE: f"The masks and filters of other catalogs could not be listed: {fault}."}

    def directory(self) -> Directory:
        with suppress(UnityError):
            return self._rest.directory()
        return Directory()

    def catalogs(self) -> list[FullName]:
        rows = self._query("SELECT catalog_name FROM system.information_schema.catalogs", {})
        return [FullName.of([name]) for (name,) in rows if name and name not in ("system", "samples", "hive_metastore")]

    def events(self, actions: Collection[str], names: Collection[str], since: date) -> list[Event]:
        return audit.events(self._query, actions, names, since)

    def rights(self) -> Rights:
        return Rights(self._sight(), self._query, self._caller)

    def evidence(
        self, schema: EvidenceSchema, table: evidence.EvidenceTable, since: date | None, until: date | None
    ) -> list[evidence.Cells] | None:
        return evidence.select(self._query, schema, table, since, until)

    def _sight(self) -> Sight:
        return self._kept_sight or Sight(self._rest, self._query, self._caller)

    def _read(self, contracts: Sequence[Contract], functions: Functions, depth: Depth) -> LiveState:
        by_catalog: defaultdict[str, dict[FullName, Contract]] = defaultdict(dict)
        for contract in contracts:
            by_catalog[contract.name.catalog][contract.name] = contract
        sight = self._sight()
        results: dict[FullName, LiveObject | UnityError | None] = {}
        owners: dict[FullName, str] = {}
        for catalog, named in by_catalog.items():
            try:
                bulk = information_schema.read_catalog(
                    self._query, catalog, named, with_access=depth is not Depth.DESCRIPTIONS
                )
            except NoWarehouseError:
                raise
            except UnityError as fault:
                results |= dict.fromkeys(named, fault)
            else:
                results |= CatalogRead(self._rest, self._caller, sight, bulk, functions, depth).objects(named)
                owners |= {name: found.owner for name, found in bulk.items()}
        return LiveState(
            objects={name: actual for name, actual in results.items() if isinstance(actual, LiveObject)},
            missing=frozenset(name for name, actual in results.items() if actual is None),
            unseen={name: why_unseen(name, fault) for name, fault in results.items() if isinstance(fault, UnityError)},
            hidden=frozenset(name for name, fault in results.items() if isinstance(fault, UnseenError)),
            owners=owners,
            caller=self._caller.principals,
        )

    def _with_standing(self, live: LiveState, contracts: Sequence[Contract]) -> LiveState:
        """Which of the owners, present and declared, are the caller. That decides only a warning."""
        sight = self._sight()
        moving = [
            (live.owners.get(contract.name, ""), contract.access.owner.value or "")
            for contract in contracts
            if contract.access and contract.access.owner
        ]
        names = {name for old, new in moving if fold(old) != fold(new) for name in (old, new)}
        with suppress(UnityError):
            ours = {fold(name) for name in names if sight.is_caller(name)}
            return replace(
                live,
                caller=live.caller | ours,
                caller_is_admin=bool(names) and sight.is_caller(sight.metastore_owner()),
            )
        return live


def _blank(names: Iterable[FullName]) -> list[Contract]:
    return [Contract(name, Source("", 0)) for name in names]

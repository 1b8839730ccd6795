"""Reads the live state of the objects that contracts name, and says which it could not see."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date

from reconciler.model.classification import Candidate, Candidates, Labels, Rule
from reconciler.model.contract import Contract, EvidenceSchema
from reconciler.model.directory import Directory
from reconciler.model.events import Event
from reconciler.model.findings import Source
from reconciler.model.function_bodies import called_by
from reconciler.model.lineage import tables_read_by
from reconciler.model.names import METASTORE, FullName, contents_of, is_internal
from reconciler.model.past_access import Uses
from reconciler.model.securables import BESIDE_CATALOGS, SECURABLES, SecurableType, TableType
from reconciler.model.side_doors import SideDoor
from reconciler.model.state import Grant, Listing, LiveObject, LiveState
from reconciler.model.views import View
from reconciler.unity import (
    audit,
    bindings,
    evidence,
    governed_tags,
    information_schema,
    references,
    side_doors,
    unproven,
    views,
)
from reconciler.unity.beside_catalogs import MetastoreRead
from reconciler.unity.caller_privileges import CallerPrivileges
from reconciler.unity.candidates import read_candidates
from reconciler.unity.constraints import primary_key_of, with_constraints
from reconciler.unity.directory import read_directory, read_display_names
from reconciler.unity.errors import DeniedError, NoWarehouseError, UnityError
from reconciler.unity.information_schema import Query
from reconciler.unity.objects import (
    NO_WITNESS,
    CatalogRead,
    Depth,
    Functions,
    no_details,
    own_grants,
    with_details,
    with_what_rest_lists,
)
from reconciler.unity.parallel import each
from reconciler.unity.rest import Caller, Details, Rest
from reconciler.unity.rows import Rows
from reconciler.unity.standing import with_standing
from reconciler.unity.unseen import Unseen, UnseenError, cannot_see_all, no_browse, why_unseen
from reconciler.unity.uses import read_uses
from reconciler.unity.visibility import Visibility
from reconciler.unity.warehouse import Row

_MAX_ROWS_REMEMBERED = 1000  # the large results are asked for once anyway


class Reader:
    """Is handed nothing that writes."""

    def __init__(self, rest: Rest, query: Query, caller: Caller, visibility: Visibility | None = None) -> None:
        self._rest = rest
        self._query = query
        self._caller = caller
        self._kept_visibility = visibility

    def remembering(self) -> "Reader":
        """For rounds of reading with no write between them: it does not ask again what it was told."""
        answers: dict[Hashable, list[Row]] = {}

        def query(statement: str, parameters: Mapping[str, str]) -> list[Row]:
            key = (statement, *parameters.items())
            rows = answers[key] if key in answers else self._query(statement, parameters)
            if len(rows) <= _MAX_ROWS_REMEMBERED:
                answers[key] = rows
            return rows

        return Reader(self._rest, query, self._caller, Visibility(self._rest, query, self._caller))

    def read(self, contracts: Sequence[Contract], *, with_access: bool = True) -> LiveState:
        """The objects, and what their contracts refer to. Without access, only comments and tags are read."""
        functions = references.functions(self._rest, self._query, contracts)
        live = self._read(contracts, functions, Depth.GOVERNED if with_access else Depth.DESCRIPTIONS)
        present = [
            contract for contract in contracts if contract.name in live.objects or contract.function or contract.tag
        ]
        has_tags = with_access or any(contract.annotations.tags or contract.policies for contract in present)
        if with_access:
            visibility = self._visibility()
            live = with_standing(live, present, visibility, CallerPrivileges(visibility, self._query, self._caller))
            live = with_constraints(live, present, self._rest, self.rows(), self._caller.name, count=True)
            live = bindings.with_declared(live, present, self._rest, self._query, visibility)
            live = replace(live, unknown_recipients=references.unknown_recipients(self._rest, present, live))
        named = (name for contract in present for name in references.principals_of(contract))
        unknown, local = references.unknown_principals(self._rest, named, live.objects.values())
        return replace(
            live,
            governed_tags=references.governed_tags(self._rest) if has_tags else {},
            functions=functions,
            unknown_principals=unknown,
            local_groups=local,
        )

    def read_back(self, contracts: Sequence[Contract], functions: Functions, *, with_access: bool) -> LiveState:
        live = self._read(contracts, functions, Depth.WRITTEN if with_access else Depth.DESCRIPTIONS)
        if not with_access:
            return live
        return with_constraints(live, contracts, self._rest, self.rows(), self._caller.name, count=False)

    def read_for_data(self, names: Collection[FullName]) -> LiveState:
        """Tables as one who may only select from them sees them: columns, tags, masks, filter and any policies."""
        objects, unseen = unproven.with_protection(self._rest, self._query, names)
        return self.with_policies(LiveState(objects, unseen=unseen), (name for name in objects if name.is_table))

    def described(self, names: Collection[FullName]) -> tuple[dict[FullName, LiveObject], Unseen]:
        return unproven.described(self._query, names)

    def primary_key(self, table: FullName) -> tuple[str, ...]:
        return primary_key_of(table, self._rest)

    def rows(self) -> Rows:
        return Rows(self._query)

    def read_whole(self, names: Iterable[FullName]) -> LiveState:
        """Objects that have no contract, with all that one could declare."""
        live = self._read(_blank(names), {}, Depth.WHOLE)
        bindable = (name for name in live.objects if SECURABLES[name.type].takes_workspaces)
        live = bindings.with_workspaces(live, bindable, self._rest, self._visibility())
        sql_functions = [name for name, actual in live.objects.items() if actual.definition and actual.is_sql]
        return replace(live, functions=references.signatures(self._rest, sql_functions))

    def read_grants(self, names: Iterable[FullName]) -> LiveState:
        return self._read(_blank(names), {}, Depth.GRANTS)

    def unknown_principals(self, names: Iterable[str], live: LiveState) -> dict[str, str | None]:
        return references.unknown_principals(self._rest, names, live.objects.values())[0]

    def principals_named(self, name: str) -> list[str] | None:
        return references.principals_named(self._rest, name)

    def uses(self, catalogs: Collection[str]) -> Uses:
        return read_uses(self._query, catalogs)

    def listing(self, places: Collection[FullName], types: Collection[SecurableType]) -> Listing:
        """What is in those catalogs and schemas."""
        names: set[FullName] = set()
        missing: set[FullName] = set()
        unseen: Unseen = {}
        visibility = self._visibility()
        for catalog in sorted({place.catalog for place in places}):
            own = [place for place in places if place.catalog == catalog]
            try:
                bulk = information_schema.list_catalog(self._query, catalog, own, types)
                visibility.check_bound(own[0], bulk)
                names.update(visibility.listed(SecurableType.MODEL) if SecurableType.MODEL in types else ())
                blind = {place: gap for place in own if (gap := self._gap_in_listing(place, bulk, visibility))}
            except NoWarehouseError:
                raise
            except UnityError as problem:
                unseen |= {place: why_unseen(place, problem) for place in own}
                continue
            unseen |= {place: why_unseen(place, gap) for place, gap in blind.items()}
            missing |= {place for place in own if place not in bulk and place not in blind}
            names |= {name for name in bulk if name.type in types and not is_internal(name)}
        inside = (name for name in names if any(place in places for place in name.with_parents))
        return Listing(tuple(sorted(inside)), frozenset(missing), unseen)

    def candidates(
        self, places: Collection[FullName], rules: Sequence[Rule], declared: Labels
    ) -> tuple[Candidates, Unseen]:
        """The columns that rules may match in those catalogs and schemas. Only BROWSE proves that all are listed."""
        found: dict[FullName, list[Candidate]] = {}
        unseen, visibility = dict(self.listing(places, [SecurableType.TABLE]).unseen), self._visibility()
        for catalog in sorted({place.catalog for place in places}):
            own = [place for place in places if place.catalog == catalog]
            try:
                bulk = information_schema.list_catalog(self._query, catalog, own, [])
                found |= read_candidates(self._query, catalog, rules, declared) if bulk else {}
                for place in (place for place in own if place in bulk and not visibility.browses(place, bulk)):
                    why = f"Nothing shows that information_schema lists all columns here for {self._caller.name}."
                    unseen.setdefault(place, why_unseen(place, no_browse(self._caller, place, why)))
            except NoWarehouseError:
                raise
            except UnityError as problem:
                unseen |= {place: why_unseen(place, problem) for place in own}
        return found, unseen

    def with_objects(self, live: LiveState, names: Iterable[FullName]) -> tuple[LiveState, Unseen]:
        """Adds those that are not there yet, without the grants that would cost a call."""
        new = [name for name in names if name not in live.objects and name not in live.missing]
        more = self._read(_blank(new), {}, Depth.REACHED)
        objects, owners = {**live.objects, **more.objects}, {**live.owners, **more.owners}
        return replace(live, objects=objects, owners=owners), dict(more.unseen)

    def with_side_doors(self, live: LiveState, doors: Collection[SideDoor]) -> LiveState:
        return side_doors.with_side_doors(live, doors, self.metastore(), self._query)

    def metastore(self) -> MetastoreRead:
        return MetastoreRead(self._rest, self._caller, self._visibility())

    def with_functions(self, live: LiveState, functions: Iterable[FullName]) -> LiveState:
        """Adds those, and all that they call."""
        pending, asked = set(functions), set(live.unread_functions)
        while pending := pending - asked:
            asked |= pending
            live, unread = self.with_objects(live, pending)
            live = replace(live, unread_functions={**live.unread_functions, **unread})
            read = (live.objects[name] for name in pending & live.objects.keys())
            pending = {name for each in read if each.definition for name in called_by(each.name, each.definition.body)}
        return live

    def with_all_views(self, live: LiveState, catalogs: Collection[str]) -> LiveState:
        """Adds the definition of each view that the caller can list, in any catalog. `catalogs` are the project's."""
        try:
            listed = views.list_views(self._query)
        except NoWarehouseError:
            raise
        except UnityError as problem:
            unlisted = {
                contents_of(FullName.of([each])): f"Its views could not be listed: {problem}." for each in catalogs
            }
            unknown = {**live.views, **dict.fromkeys(unlisted, View())}
            return replace(live, views=unknown, unread_sources={**live.unread_sources, **unlisted})
        return self._with_views(live, listed, catalogs)

    def with_sources(self, live: LiveState, names: Iterable[FullName]) -> LiveState:
        """Adds those tables and views, and all that the views read, at any depth."""
        pending, asked = set(names), set(live.unread_sources)
        while pending := pending - asked:
            asked |= pending
            live, unread = self.with_objects(live, pending)
            gone = {name: unread.get(name, f"{name} does not exist.") for name in pending - live.objects.keys()}
            own = [live.objects[name] for name in pending - gone.keys() if live.objects[name].has_query]
            stores = {view.name: view.is_refreshed for view in own}
            live = replace(live, unread_sources={**live.unread_sources, **gone})
            live = self._with_views(live, stores, {name.catalog for name in stores})
            read = [live.views[name] for name in stores]
            tables = (*(view.tables for view in read), *(tables_read_by(f, live) for v in read for f in v.functions))
            pending = set[FullName]().union(*filter(None, tables))
        return live

    def with_policies(self, live: LiveState, tables: Iterable[FullName]) -> LiveState:
        """Adds the policies on each table itself. Where those above it were denied, these are not tried."""
        asked = (n for n in tables if live.objects[n].policies is not None and live.type_of(n) is not TableType.VIEW)
        found = {
            name: replace(live.objects[name], policies=None if isinstance(answer, UnityError) else answer)
            for name, answer in each(self._rest.policies, asked).items()
        }
        return replace(live, objects={**live.objects, **found})

    def with_grants(self, live: LiveState, names: Iterable[FullName]) -> tuple[LiveState, Unseen]:
        metastore = self.metastore()

        def read(name: FullName) -> tuple[Grant, ...]:
            return (
                own_grants(self._rest.effective_grants(name))
                if name.in_catalog
                else metastore.grants(live.objects[name])
            )

        answers = each(read, (name for name in names if live.objects[name].grants is None))
        found = {n: replace(live.objects[n], grants=a) for n, a in answers.items() if isinstance(a, tuple)}
        unseen = {
            name: why_unseen(name, problem) for name, problem in answers.items() if isinstance(problem, UnityError)
        }
        return replace(live, objects={**live.objects, **found}), unseen

    def with_masks_confirmed(self, live: LiveState, tables: Iterable[FullName]) -> tuple[LiveState, Unseen]:
        answers = each(self._rest.details, (name for name in tables if not live.objects[name].protection_confirmed))
        found = {n: with_details(live.objects[n], a) for n, a in answers.items() if isinstance(a, Details)}
        unseen = {
            name: why_unseen(name, no_details(self._caller, name, NO_WITNESS) if isinstance(a, DeniedError) else a)
            for name, a in answers.items()
            if isinstance(a, UnityError)
        }
        return replace(live, objects={**live.objects, **found}), unseen

    def tables_bound_to(self, functions: Collection[FullName]) -> tuple[set[FullName], Unseen]:
        """Or that may be: the views can leave a mask out, so each table with PII is one to ask REST about."""
        try:
            bound = set(information_schema.tables_bound_to(self._query, functions))
            if self.caller_privileges().is_metastore_admin():
                return bound, {}
            unproven = "Nothing shows that information_schema lists the masks of other catalogs for this caller."
            is_blind = not bound and len(self.catalogs()) > 1
            return bound | information_schema.tables_with_pii(self._query), {METASTORE: unproven} if is_blind else {}
        except UnityError as problem:
            return set(), {METASTORE: f"The masks and filters of other catalogs could not be listed: {problem}."}

    def may_hide_tags(self, catalogs: Iterable[FullName]) -> list[FullName]:
        """Those where nothing shows that the caller is given the tags of tables that it does not govern."""
        visibility = self._visibility()

        def is_shown(catalog: FullName) -> bool:
            bulk = information_schema.list_catalog(self._query, catalog.catalog, [catalog], [SecurableType.TABLE])
            return visibility.browses(catalog, bulk)

        return [catalog for catalog, answer in each(is_shown, catalogs).items() if answer is not True]

    def tables_with_pii(self, catalogs: Iterable[str]) -> tuple[set[FullName], dict[FullName, str]]:
        """Also the catalogs that could not be asked."""
        answers = each(lambda catalog: information_schema.tables_with_pii(self._query, catalog), catalogs)
        failed = {
            FullName.of([catalog]): f"Its tables with PII could not be listed: {answer}"
            for catalog, answer in answers.items()
            if isinstance(answer, UnityError)
        }
        return {name for answer in answers.values() if isinstance(answer, set) for name in answer}, failed

    def governed_keys(self) -> list[str]:
        return list(self._rest.tag_policies())

    def carriers(self, key: str, value: str) -> list[str]:
        return information_schema.carriers(self._query, key, value)

    def directory(self, principals: Iterable[str]) -> Directory:
        with suppress(UnityError):
            return read_directory(self._rest, principals)
        return Directory()

    def display_names(self, application_ids: Collection[str]) -> dict[str, str]:
        """They only help a reader, so one that cannot be read is left out."""
        with suppress(UnityError):
            return read_display_names(self._rest, application_ids)
        return {}

    def catalogs(self) -> list[FullName]:
        rows = self._query("SELECT catalog_name FROM system.information_schema.catalogs", {})
        return [FullName.of([name]) for (name,) in rows if name and name not in ("system", "samples", "hive_metastore")]

    def events(self, actions: Collection[str], names: Collection[str], since: date) -> list[Event]:
        return audit.events(self._query, actions, names, since)

    def caller_privileges(self) -> CallerPrivileges:
        return CallerPrivileges(self._visibility(), self._query, self._caller)

    def evidence(
        self, schema: EvidenceSchema, table: evidence.EvidenceTable, since: date | None, until: date | None
    ) -> list[evidence.Cells] | None:
        return evidence.select(self._query, schema, table, since, until)

    def _with_views(self, live: LiveState, stores: Mapping[FullName, bool], catalogs: Collection[str]) -> LiveState:
        new = {name: stores[name] for name in stores.keys() - live.views.keys()}
        read = views.read_views(self._query, self._rest, self._caller, new, catalogs) if new else {}
        called = {function for view in read.values() for function in view.functions}
        return self.with_functions(replace(live, views={**live.views, **read}), called)

    def _visibility(self) -> Visibility:
        return self._kept_visibility or Visibility(self._rest, self._query, self._caller)

    def _gap_in_listing(
        self, place: FullName, bulk: information_schema.Bulk, visibility: Visibility
    ) -> UnseenError | None:
        if not visibility.can_see_all(place, bulk, contents=True):
            return cannot_see_all(self._caller, place, listed=place in bulk)
        if place in bulk and not visibility.browses(place, bulk) and not visibility.has_witness("tables", place):
            why = f"Nothing shows that information_schema lists all tables here for {self._caller.name}."
            return no_browse(self._caller, place, why)
        return None

    def _read(self, contracts: Sequence[Contract], functions: Functions, depth: Depth) -> LiveState:
        by_catalog: defaultdict[str, dict[FullName, Contract]] = defaultdict(dict)
        tags: dict[FullName, bool] = {}
        for contract in contracts:
            if contract.name.in_catalog:
                by_catalog[contract.name.catalog][contract.name] = contract
            elif contract.name.is_governed_tag:
                lists_grants = contract.access is not None and contract.access.manages_grants
                tags[contract.name] = depth is Depth.GRANTS or (lists_grants and depth is not Depth.DESCRIPTIONS)
        visibility = self._visibility()
        results = governed_tags.read(self._rest, self._caller, tags)
        beside = [contract.name for contract in contracts if contract.name.type in BESIDE_CATALOGS]
        with_access = depth is not Depth.DESCRIPTIONS
        results |= MetastoreRead(self._rest, self._caller, visibility).objects(beside, with_grants=with_access)
        owners = {name: each.owner for name, each in results.items() if isinstance(each, LiveObject) and each.owner}
        for catalog, named in by_catalog.items():
            try:
                bulk = information_schema.read_catalog(self._query, catalog, named, with_access=with_access)
                bulk = with_what_rest_lists(bulk, named, visibility, depth)
            except NoWarehouseError:
                raise
            except UnityError as problem:
                results |= dict.fromkeys(named, problem)
            else:
                results |= CatalogRead(self._rest, self._caller, visibility, bulk, functions, depth, named).objects()
                owners |= {name: found.owner for name, found in bulk.items()}
        return LiveState(
            objects={name: actual for name, actual in results.items() if isinstance(actual, LiveObject)},
            missing=frozenset(name for name, actual in results.items() if actual is None),
            unseen={
                name: why_unseen(name, problem) for name, problem in results.items() if isinstance(problem, UnityError)
            },
            hidden=frozenset(name for name, problem in results.items() if isinstance(problem, UnseenError)),
            shown_by={n: f.need for n, f in results.items() if isinstance(f, UnseenError) and f.need},
            owners=owners,
            caller=self._caller.principals,
        )


def _blank(names: Iterable[FullName]) -> list[Contract]:
    return [Contract(name, Source("", 0)) for name in names]

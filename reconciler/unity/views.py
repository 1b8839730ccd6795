"""Reads views' definitions: in bulk where they are shown, and one by one only where they are not enough."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

from reconciler.model.names import FullName, is_internal
from reconciler.model.privileges import SELECT
from reconciler.model.roles import RequiredPrivilege
from reconciler.model.views import View, holds_no_pii
from reconciler.unity.errors import NoWarehouseError, UnityError
from reconciler.unity.information_schema import Query, view_definitions
from reconciler.unity.parallel import each
from reconciler.unity.rest import Caller, Rest
from reconciler.unity.unseen import for_want_of

_FEW = 3  # views of one schema, for which listing all its tables would take more calls


def list_views(query: Query) -> dict[FullName, bool]:
    """In every catalog, as far as the caller may see. Each with whether it stores its rows."""
    rows = query(
        "SELECT table_catalog, table_schema, table_name, table_type FROM system.information_schema.tables "
        "WHERE table_type IN ('VIEW', 'METRIC_VIEW', 'MATERIALIZED_VIEW', 'STREAMING_TABLE') "
        "AND table_schema <> 'information_schema'",
        {},
    )
    found = {FullName.of([cell or "" for cell in row[:3]]): row[3] not in ("VIEW", "METRIC_VIEW") for row in rows}
    return {name: stores for name, stores in found.items() if not (is_internal(name) or holds_no_pii(name))}


def read_views(
    query: Query, rest: Rest, caller: Caller, stores: Mapping[FullName, bool], catalogs: Collection[str]
) -> dict[FullName, View]:
    """Outside those catalogs, a view that its schema's listing leaves out is not asked about."""
    texts: dict[FullName, str | None] = {}
    own = {catalog: [name for name in stores if name.catalog == catalog] for catalog in {n.catalog for n in stores}}
    for answer in each(lambda catalog: view_definitions(query, catalog, own[catalog]), sorted(own)).values():
        if isinstance(answer, NoWarehouseError):
            raise answer
        texts |= {} if isinstance(answer, UnityError) else answer
    hidden = Counter(name.parents[-1] for name in stores if name not in texts)
    for listed in each(rest.view_definitions, (schema for schema in hidden if hidden[schema] > _FEW)).values():
        texts = texts if isinstance(listed, UnityError) else listed | texts
    views = {name: View.of(name, texts.get(name)) for name in stores}
    in_doubt = (
        name
        for name, view in views.items()
        if view.tables is None and (name in texts or name.catalog in catalogs or hidden[name.parents[-1]] <= _FEW)
    )
    for name, details in each(rest.view, in_doubt).items():
        if not isinstance(details, UnityError):
            text, dependencies = details
            # What a pipeline made may list none although it has some.
            views[name] = View.of(
                name, text or texts.get(name), dependencies or (None if stores[name] else dependencies)
            )
    return {name: view if view.query else _with_advice(view, name, caller) for name, view in views.items()}


def _with_advice(view: View, name: FullName, caller: Caller) -> View:
    why = "A view's definition may be shown only with SELECT. A pipeline's table may have none, and needs classes."
    return replace(
        view, advice=str(for_want_of(RequiredPrivilege(SELECT, name.parents[-1]), caller, why, harmless=False))
    )

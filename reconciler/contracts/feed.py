"""Reads the load that an ingestion file describes. A key is honoured, known to be harmless, or refused by name."""

from collections.abc import Iterator, Mapping

from reconciler.contracts.document import Map, Seq
from reconciler.contracts.environment import OTHER_PLATFORMS
from reconciler.model import codes
from reconciler.model.feed import Feed, Written
from reconciler.model.findings import Finding, Level, Source, error
from reconciler.model.quality import Quality
from reconciler.model.spelling import near_miss

_Keys = Mapping[str, "_Keys | tuple[object, ...] | None"]  # None takes any value, and a tuple only its own


def _any(keys: str) -> _Keys:
    return dict.fromkeys(keys.split())


_ACCEPTED: _Keys = {
    **_any("target layer mode select_columns filter_expression quality_rules on_quality_fail schema_policy"),
    **_any("_metadata annotations operations access owner domain description tags sla naming applied_presets"),
    **_any("retry_attempts retry_backoff_seconds runtime_parameters idempotency_key"),
    **_any("parent_run_id run_group_id master_job_id master_run_id"),
    # Only a mode or a key that is itself refused reads these.
    **_any("schemas merge_keys hash_strategy hash_keys hash_exclude_columns scd2_change_columns scd2_sequence_by"),
    **_any("scd2_effective_from_column scd2_late_arriving_policy scd2_apply_as_deletes"),
    "dry_run": (False,),
    "idempotency_policy": ("always_run",),
    "execution": _any("freshness latency_target preferred fallback"),
    "source": {
        **_any("type connector table ref query name system"),
        "table_ref": _any("layer table"),
        "intent": ("catalog_query", "database_query"),
        "options": _any("query"),
        "read": _any("source_complete full_snapshot"),
    },
    "extensions": {
        **dict.fromkeys(OTHER_PLATFORMS),
        "databricks": {
            **_any("delta_properties cluster_columns partition_column partition_columns zorder_columns"),
            **_any("optimize_after_write cache_source lock_enabled explain_mode explain_format"),
            **_any("openlineage_enabled openlineage_namespace openlineage_producer"),
            "fix_encoding": (False,),
        },
    },
}
_IN_THE_CATALOG = ("table", "delta_table", "iceberg_table", "view", "sql")
_OVERWRITES = {"append": False, "scd0_append": False, "overwrite": True, "scd0_overwrite": True}
_NO_DEFAULT = (
    *("on_quality_fail", "quality_rules", "filter_expression", "select_columns"),
    *("transform", "shape", "column_mapping", "watermark_columns"),
)
_NOTHING: tuple[object, ...] = (None, "", [], {})
_BY_OTHER_MEANS = "Say it in the query of a source with `type: sql`, or leave this load to the pipeline."


def resolve_feed(ingestion: Map, defaults: Map, quality: Quality | None) -> Feed:
    refusals = [*_unaccepted(ingestion, _ACCEPTED), *_unread(defaults, ingestion)]

    def text(holder: Map, key: str) -> Written | None:
        value = holder.get(key)
        if isinstance(value, str | bool) and value != "":
            return Written(holder.text(key) or "", holder.at(key))
        if value not in _NOTHING:
            refusals.append(_refusal(f"'{key}' is not text.", "Write it as one text, in quotes.", holder.at(key)))
        return None

    def either(what: str, one: Written | None, other: Written | None) -> Written | None:
        if one and other and one.text != other.text:
            refusals.append(_refusal(f"The source has both {what}.", "Keep one of them.", other.source))
        return one or other

    layer, source = ingestion.get("layer", "bronze"), ingestion.section("source")
    family, connector = text(source, "type"), text(source, "connector")
    kind = connector or family
    if family and connector and _is_in_the_catalog(connector) and not _is_in_the_catalog(family, "connector"):
        message = f"The source's type is {family.text!r}, but its connector is {connector.text!r}."
        refusals.append(_refusal(message, "Keep one of them.", connector.source))
    table = text(ingestion, "source") if not source else text(source, "table")
    parts = source.section("table_ref")
    joined = Written(f"{parts.get('layer')}.{parts.get('table')}", parts.source) if parts else text(source, "table_ref")
    ref = either("'table_ref' and 'ref'", joined, text(source, "ref"))
    query = either("'query' and 'options.query'", text(source, "query"), text(source.section("options"), "query"))
    either("'table' and a ref", table, ref)
    if query and (table or ref or (kind and kind.text.lower() != "sql")):
        advice = "Give `type: sql` and a query, or a table and no query."
        refusals.append(_refusal("The source is both a table and a query.", advice, query.source))

    by_layer = defaults.section("mode")
    mode = text(ingestion, "mode") or (
        text(by_layer, layer) or text(by_layer, "default") if by_layer else text(defaults, "mode")
    )
    overwrites = _OVERWRITES.get(mode.text.strip().lower().replace("-", "_")) if mode else False
    if mode and overwrites is None:
        advice = "Only append and overwrite can. Leave this load to the pipeline."
        refusals.append(_refusal(f"The mode {mode.text!r} cannot be rendered.", advice, mode.source))

    condition, columns = text(ingestion, "filter_expression"), _columns(ingestion)
    if columns is None:
        at = ingestion.at("select_columns")
        refusals.append(_refusal("'select_columns' is not a list of names.", "Write it like [id, email].", at))
    return Feed(
        layer,
        ingestion.at("source"),
        table,
        ref,
        query,
        connector=kind if kind and not _is_in_the_catalog(kind) else None,
        condition=condition,
        columns=columns or (),
        overwrites=bool(overwrites),
        names_its_layer="layer" in ingestion,
        refusals=tuple(refusals),
        quality=quality,
    )


def _is_in_the_catalog(kind: Written, *others: str) -> bool:
    return kind.text.lower() in (*_IN_THE_CATALOG, *others)


def _unread(defaults: Map, ingestion: Map) -> Iterator[Finding]:
    for key in _NO_DEFAULT:
        if defaults.get(key) not in _NOTHING and key not in ingestion:
            message = f"The project's default for '{key}' is not read, so the statements do not follow it."
            yield Finding(codes.NOT_RENDERED, Level.WARNING, message, "Set it in each bundle.", source=defaults.at(key))


def _columns(ingestion: Map) -> tuple[Written, ...] | None:
    listed = list(ingestion.names("select_columns"))
    if not all(isinstance(name, str) for name, _ in listed):
        return None
    if (given := ingestion.get("select_columns")) not in _NOTHING and not isinstance(given, Seq):
        listed = [(name.strip(), at) for text, at in listed for name in text.split(",") if name.strip()]
        return tuple(Written(*each) for each in listed) or None
    return tuple(Written(*each) for each in listed) if given else ()


def _unaccepted(holder: Map, accepted: _Keys, path: str = "") -> Iterator[Finding]:
    for key, value in holder.items():
        rule = accepted.get(key, ())
        if rule is None or value in _NOTHING or (isinstance(rule, tuple) and value in rule):
            continue
        if not isinstance(rule, tuple) and isinstance(value, Map):
            yield from _unaccepted(value, rule, f"{path}{key}.")
        elif not (key in accepted and key in ("source", "table_ref")):  # these may be text, and are read as such
            meant = None if key in accepted else near_miss(key, accepted)
            message = f"'{path}{key}' cannot be rendered, and may change which rows or values are loaded."
            yield _refusal(message, f"Did you mean '{meant}'?" if meant else _BY_OTHER_MEANS, holder.at(key))


def _refusal(message: str, advice: str, source: Source) -> Finding:
    return error(codes.NOT_RENDERED, message, advice, source)

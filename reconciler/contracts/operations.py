"""Flattens an operations section. None of it is written to the table."""

from reconciler.contracts.document import Map
from reconciler.contracts.problems import Problems
from reconciler.model import codes

_NOT_OPERATIONS = frozenset({"target", "only_in", "_metadata", "ownership", "operations"})
_FLAGS = frozenset({"alert_on_failure", "alert_on_quality_fail"})
_LISTS = frozenset({"owners", "groups"})


def resolve_operations(section: Map, defaults: Map, problems: Problems) -> dict[str, object]:
    if not (section or defaults):
        return {}
    flat = flattened(section, problems).over(flattened(defaults, problems))
    return {key: _typed(flat, key) for key, value in flat.items() if value is not None}


def flattened(section: Map, problems: Problems) -> Map:
    flat = Map(section.source)
    for holder in (section, section.section("ownership"), section.section("operations")):
        for key, value in holder.items():
            if key in _NOT_OPERATIONS:
                continue
            if key in flat and flat[key] != value:
                message = f"'{key}' has another value on line {flat.at(key).line}."
                problems.error(codes.DUPLICATE_KEY, holder.at(key), message, "Keep one of them.")
            flat.put(key, value, holder.at(key))
    return flat


def _typed(flat: Map, key: str) -> object:
    if key in _FLAGS:
        return flat.flag(key)
    if key in _LISTS:
        return [name for name, _ in flat.names(key)]
    return int(flat[key]) if key == "freshness_sla_minutes" else flat[key]

"""An ingestion file's unknown keys belong to the pipeline, so governance in the wrong place has to be looked for."""

from collections.abc import Iterator

from reconciler.contracts.discovery import ACCESS_KEYS
from reconciler.contracts.document import Map
from reconciler.contracts.problems import Problems
from reconciler.contracts.structure import reject_near_misses
from reconciler.model import codes
from reconciler.model.spelling import near_miss
from reconciler.resources import schema_keys

_ANNOTATION_KEYS = frozenset({"description", "pii", "tags", "aliases", "deprecated"})
_MISPLACEABLE = ACCESS_KEYS | {"access", "annotations"}
_ACCESS_KEYS = tuple(sorted(ACCESS_KEYS))


def check_ingestion_keys(ingestion: Map, problems: Problems) -> None:
    reject_near_misses(ingestion, schema_keys("ingestion"), problems)
    for holder, key, advice in _misplaced(ingestion):
        problems.error(codes.UNKNOWN_KEY, holder.at(key), f"'{key}' would not be read here.", advice)


def _misplaced(ingestion: Map) -> Iterator[tuple[Map, str, str]]:
    for key, value in ingestion.items():
        meant = "column_masks" if key == "masks" else key if key in ACCESS_KEYS else near_miss(key, _ACCESS_KEYS)
        if meant or (key == "remove" and "access" in ingestion):
            yield ingestion, key, _belongs_under("access", meant or key)
        elif _holds_annotations(ingestion, key):
            yield ingestion, key, _belongs_under("annotations", key)
        elif key == "only_in":
            yield ingestion, key, "Put it in the annotations or access section, or on a grant."
        elif key != "access" and isinstance(value, Map) and not _MISPLACEABLE.isdisjoint(value):
            yield from ((value, inner, _belongs_under("access", inner)) for inner in value.keys() & ACCESS_KEYS)
            if value.section("access").keys() & ACCESS_KEYS:
                yield value, "access", "Move it to the top level."
            if any(_holds_annotations(value["annotations"], inner) for inner in value.section("annotations")):
                yield value, "annotations", "Move it to the top level."


def _holds_annotations(holder: Map, key: str) -> bool:
    if key not in ("table", "columns"):
        return False
    section = holder.section(key)
    parts = [section] if key == "table" else map(section.section, section)
    return any(part.keys() & _ANNOTATION_KEYS for part in parts)


def _belongs_under(section: str, key: str) -> str:
    return f"Write it as '{key}' directly under '{section}:', or in the {section} file."

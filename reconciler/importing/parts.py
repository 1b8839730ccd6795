"""The pieces of a converted bundle: checked as `validate` would, and put together as files."""

import re
from collections.abc import Callable, Iterable
from copy import copy
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from reconciler.contracts.access import resolve_access
from reconciler.contracts.annotations import resolve_annotations
from reconciler.contracts.document import Map, Seq
from reconciler.contracts.problems import Problems
from reconciler.contracts.quality import Surroundings, resolve_quality
from reconciler.contracts.scope import Scope
from reconciler.contracts.structure import checked
from reconciler.importing.naming import Document, present
from reconciler.importing.yaml_text import Inline
from reconciler.model.changes import Kind
from reconciler.model.contract import Environment
from reconciler.model.findings import Level, Source
from reconciler.model.securables import SecurableType

_ON_A_COLUMN = frozenset(
    {
        "nullable",
        "unique",
        "greater_than",
        "at_least",
        "less_than",
        "at_most",
        "accepted_values",
        "pattern",
        "parses_as",
    }
)
ITEM = None  # as the last step of a path: the value is added to the list there


class Origin(NamedTuple):
    """What a part was in the other format."""

    what: str  # the subject of "... is left out"
    source: Source | None = None


class Part(NamedTuple):
    path: tuple[str | None, ...]  # from the kind of file down
    value: Any
    origin: Origin
    kind: Kind
    protects: bool


def nested(parts: Iterable[Part]) -> Document:
    files: Document = {}
    for path, value, *_ in parts:
        last = path[-1]
        holder: Any = files
        for step, following in pairwise(path):
            holder = holder.setdefault(step, [] if following is ITEM else {})
        if last is ITEM:
            holder.append(copy(value))
        else:
            holder.setdefault(last, copy(value))
    return files


def errors_in(parts: list[Part]) -> dict[int, str]:
    """What `validate` would say, by the position of the part at fault. That position stands in for a line."""
    files = Map(Source("part", 0))
    for position, (path, value, *_) in enumerate(parts):
        source, holder = Source("part", position), files
        parsed = partial(_parsed, source)
        for step, following in pairwise(path):
            holder.put(str(step), holder.get(str(step), parsed([] if following is ITEM else {})), source)
            holder = holder[str(step)]
            holder.source = source
        if isinstance(holder, Seq):
            holder.add(parsed(value), source)
        else:
            holder.put(str(path[-1]), holder.get(str(path[-1]), parsed(value)), source)
    problems = Problems()
    for kind in files.keys() - {"ingestion"}:
        checked(files[kind], kind, problems)
    if not problems.error_count:
        scope, section = Scope(Environment(), frozenset(), frozenset(), problems), files.section
        resolve_annotations(section("annotations"), scope, intact=True)
        resolve_access(section("access"), scope, SecurableType.TABLE, intact=True)
        around = Surroundings(section("annotations"), section("access"), None)
        resolve_quality(section("ingestion"), section("quality"), around, scope, intact=True)
    found = (each for each in reversed(problems.findings()) if each.level is Level.ERROR)
    return {
        each.source.line: re.sub(r"(at part:|on line )\d+", "elsewhere", each.message) for each in found if each.source
    }


def _parsed(source: Source, value: Any) -> Any:
    """As the contracts' parser would give it."""
    each: Callable[[Any], Any] = partial(_parsed, source)
    if isinstance(value, dict):
        mapping = Map(source)
        for key, item in value.items():
            mapping.put(key, each(item), source)
        return mapping
    if isinstance(value, list):
        sequence = Seq(source)
        for item in value:
            sequence.add(each(item), source)
        return sequence
    return value if value is None or isinstance(value, bool) else str(value)


def tidy(files: Document) -> None:
    """Writes a plain rule beside its column, as a person would."""
    for part in files.get("annotations", {}).get("columns", {}).values():
        part |= {key: Inline(part[key]) for key in ("tags", "pii") if key in part}
    quality = files.get("quality", {})
    columns = {name: Inline(part) for name, part in quality.pop("columns", {}).items()}
    if "on_quality_fail" in quality:  # it is for the rules on every column, so all others say their own
        for part in columns.values():
            part.setdefault("severity", "abort")
    else:
        for entry in (*quality.get("rules", ()), *quality.get("foreign_keys", ())):
            if entry["severity"] == "abort":
                del entry["severity"]
    rules = []
    for entry in quality.pop("rules", ()):
        own, said = columns.get(entry.get("column")), {key: entry[key] for key in entry if key != "column"}
        is_plain = own is not None and "severity" not in own and said.keys() <= _ON_A_COLUMN
        if own is not None and is_plain and all(own.get(key, value) == value for key, value in said.items()):
            own |= said
        else:
            rules.append(entry)
    if "quality" in files:
        last = {key: quality.pop(key, None) for key in ("expressions", "foreign_keys", "custom")}
        files["quality"] = quality | present(columns=columns, rules=rules, **last)

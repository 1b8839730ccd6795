"""Reads a file of classification rules."""

from collections.abc import Iterator

from reconciler.contracts.document import Map
from reconciler.contracts.scope import Scope
from reconciler.model import codes
from reconciler.model.classification import UNKNOWN_TYPE, ColumnGlob, Rule
from reconciler.model.findings import Source
from reconciler.model.names import FullName, identifier_error, is_glob, name_parts
from reconciler.model.policies import Condition
from reconciler.model.types import family_of, type_error


def read_rules(document: Map, scope: Scope, *, in_scope: bool) -> Iterator[Rule]:
    for entry in filter(scope.includes, document.entries("rules")):
        columns, excepted = (tuple(_globs(entry, key, scope)) for key in ("columns", "except"))
        tagged, pii = entry.section("tagged"), entry.section("pii")
        tags = {entry["tagged"]: None} if isinstance(entry.get("tagged"), str) else {k: tagged.text(k) for k in tagged}
        types = tuple(sorted({_type(text, source, scope) for text, source in entry.names("types")}))
        kind, sensitivity = pii.get("type", UNKNOWN_TYPE), pii.get("sensitivity", "internal")
        yield Rule(columns, excepted, types, Condition.of(tags), kind, sensitivity, entry.source, in_scope)


def _globs(entry: Map, key: str, scope: Scope) -> Iterator[ColumnGlob]:
    for text, source in entry.names(key):
        parts = name_parts(text)
        column = ".".join(parts[3:])
        if is_glob(parts[0]) or identifier_error(column):
            advice = "Write catalog.schema.table.column. All but the catalog may hold * and ?, as in main.*.*.email"
            scope.problems.error(codes.BAD_NAME, source, f"{text!r} does not name columns in one catalog.", advice)
        elif all([scope.check_object_name(part, source) for part in parts[:3]]):  # noqa: C419 (report each part)
            yield ColumnGlob(FullName.of((scope.catalog(parts[0], source), *parts[1:3])), column, source)


def _type(text: str, source: Source, scope: Scope) -> str:
    if (name := family_of(text)) not in ("struct", "map") and (problem := type_error(name)):
        advice = "Write a type's name, such as string, date or struct. An array counts as its elements' type."
        scope.problems.error(codes.BAD_VALUE, source, f"{text!r} {problem}.", advice)
    return name

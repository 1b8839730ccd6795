"""One table's bundle while it is converted from another format. The contracts' own checks decide what it can hold."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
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
from reconciler.importing.naming import Document, InexpressibleError, Naming, present
from reconciler.importing.yaml_text import Inline
from reconciler.model import codes
from reconciler.model.changes import Kind
from reconciler.model.contract import Environment
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import FullName, fold
from reconciler.model.privileges import sql_name
from reconciler.model.securables import SecurableType, grantable_on
from reconciler.model.state import Binding
from reconciler.model.tags import SENSITIVITIES, is_pii_key, marks_pii

FILES = ("ingestion", "annotations", "access", "operations", "quality")
_KIND_OF = {"ingestion": Kind.CONSTRAINT, "quality": Kind.CONSTRAINT, "operations": Kind.OWNER}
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
_CUSTOM = ("quality", "custom", ITEM)


class Origin(NamedTuple):
    """What a part was in the other format."""

    what: str  # the subject of "... is left out"
    source: Source | None = None


class PiiLabel(NamedTuple):
    """The user's word that a label in the other format means PII."""

    key: str
    value: str | None
    sensitivity: str | None

    def is_among(self, labels: Iterable[tuple[str, str]]) -> bool:
        values = {fold(value) for key, value in labels if fold(key) == fold(self.key)}
        return fold(self.value) in values if self.value else bool(values - {"false", "no", "0", "none"})


@dataclass(frozen=True, slots=True)
class Choices:
    """What the command line says, since the other format does not."""

    kinds: Collection[Kind]
    pii: tuple[PiiLabel, ...] = ()
    sources: bool = False
    server: str | None = None
    catalog: str | None = None
    schema: str | None = None
    roles: Mapping[str, str] = field(default_factory=dict)  # the principal of each


class _Part(NamedTuple):
    path: tuple[str | None, ...]  # from the kind of file down
    value: Any
    origin: Origin
    kind: Kind
    protects: bool


@dataclass(slots=True)
class Draft:
    name: FullName
    maker: str  # the dbt project or the ODCS contract
    naming: Naming
    choices: Choices
    describes_fields: bool = True  # Databricks does that only on Delta tables
    version: str | None = None
    findings: list[Finding] = field(default_factory=list)
    labels_found: set[PiiLabel] = field(default_factory=set)
    _parts: list[_Part] = field(default_factory=list)
    _placed: dict[tuple[str | None, ...], Any] = field(default_factory=dict)
    _spellings: dict[str, str] = field(default_factory=dict)
    _unprotected: bool = False

    def column(self, name: str) -> str:
        """As it was first spelt."""
        return self._spellings.setdefault(fold(name), name)

    def say(self, level: Level, message: str, source: Source | None, advice: str | None = None) -> None:
        self.findings.append(Finding(codes.NOT_IMPORTED, level, message, advice, self.name, source=source))

    def leave_out(self, origin: Origin, why: object, *, protects: bool = False, advice: str | None = None) -> None:
        self._unprotected |= protects
        message = f"{origin.what} is left out: {str(why).rstrip('.')}."
        self.say(Level.ERROR if protects else Level.WARNING, message, origin.source, advice)

    def leave_unchecked(self, origin: Origin, why: object) -> None:
        """A rule. It goes under `custom`, so that `check` says that it was not run."""
        self.leave_out(origin, why)
        self.put(_CUSTOM, Inline(name=origin.what), origin)

    def put(
        self, path: tuple[str | None, ...], value: Any, origin: Origin, kind: Kind | None = None, protects: bool = False
    ) -> bool:
        """False if the place has another value."""
        place = (*path, repr(value)) if path[-1] is ITEM else path
        if place not in self._placed:
            self._placed[place] = value
            self._parts.append(_Part(path, value, origin, kind or _KIND_OF[str(path[0])], protects))
        elif self._placed[place] != value:
            self.leave_out(origin, f"'{path[-1]}' already has another value", protects=protects)
        return bool(self._placed[place] == value)

    def describe(self, column: str | None, key: str, value: Any, origin: Origin) -> None:
        """Its description or its aliases. An empty description would clear the comment."""
        if not (value.strip() if isinstance(value, str) else value):
            return
        if column and "." in column and (key != "description" or not self.describes_fields):
            self.leave_out(origin, "Databricks has no way to write it on this field of a struct")
        else:
            kind = Kind.COMMENT if key == "description" else Kind.TAG
            self.put((*self._described(column), key), value.rstrip() if kind is Kind.COMMENT else value, origin, kind)

    def tag(self, column: str | None, key: str, value: str, source: Source | None = None) -> None:
        origin = Origin(f"The tag {key!r}" + (f" on '{column}'" if column else ""), source)
        if not (column and "." in column):
            self.put((*self._described(column), "tags", key), value or None, origin, Kind.TAG, is_pii_key(key))
        elif marks_pii(key, value):
            self.put((*self._described(column), "pii", "enabled"), True, origin, Kind.TAG, protects=True)
        elif key in ("sensitivity", "pii_type"):
            path = (*self._described(column), "pii", key.removeprefix("pii_"))
            if (*path[:-1], "enabled") in self._placed:
                self.put(path, value, origin, Kind.TAG, protects=True)
        else:
            self.leave_out(origin, "Unity Catalog tags only whole columns")

    def classify(self, column: str, labels: Collection[tuple[str, str]], source: Source | None = None) -> bool:
        """Only by what the user says that the labels mean. Call it after `tag`."""
        found = [each for each in self.choices.pii if each.is_among(labels)]
        self.labels_found.update(found)
        if not found:
            return False
        place, origin = self._described(column), Origin(f"The PII class of '{column}'", source)
        is_tagged = marks_pii("pii", self._placed.get((*place, "tags", "pii"), "false") or "")
        if not is_tagged:
            self.put((*place, "pii", "enabled"), True, origin, Kind.TAG, protects=True)
        if levels := [each.sensitivity for each in found if each.sensitivity]:
            path = (*place, "tags" if is_tagged else "pii", "sensitivity")
            self.put(path, max(levels, key=SENSITIVITIES.index), origin, Kind.TAG, protects=True)
        return True

    def protect(self, column: str | None, binding: Binding | str) -> None:
        """Text says why it cannot be understood."""
        origin = Origin(f"The mask on '{column}'" if column else "The row filter")
        try:
            if isinstance(binding, str):
                raise InexpressibleError(binding)
            entry = self.naming.binding(column, binding)
        except InexpressibleError as problem:
            self.leave_out(origin, problem, protects=True)
        else:
            key, kind = ("column_masks", Kind.MASK) if column else ("row_filters", Kind.ROW_FILTER)
            self.put(("access", key, ITEM), entry, origin, kind, protects=True)

    def grant(self, pairs: Iterable[tuple[str, str]], source: Source | None = None) -> None:
        self.put(("access", "grants"), [], Origin("The list of grants", source), Kind.GRANT)
        held: dict[str, tuple[str, set[str]]] = {}
        for principal, privilege in pairs:
            if privilege in grantable_on(SecurableType.TABLE):
                held.setdefault(fold(principal), (principal, set()))[1].add(sql_name(privilege))
            else:
                origin = Origin(f"The grant of {sql_name(privilege)} to {principal!r}", source)
                self.leave_out(origin, "a table takes no such privilege")
        for _, (principal, privileges) in sorted(held.items()):
            origin = Origin(f"The grant to {principal!r}", source)
            try:
                entry = Inline(principal=self.naming.principal(principal), privileges=sorted(privileges))
                self.put(("access", "grants", ITEM), entry, origin, Kind.GRANT)
            except InexpressibleError as problem:
                self.leave_out(origin, problem)

    def require(self, column: str, origin: Origin) -> None:
        self.put(("quality", "columns", self.column(column)), {}, origin)

    def rule(self, key: str, entry: Document, origin: Origin, severity: str = "abort", **limits: str | None) -> None:
        """An entry of `rules`, `expressions` or `foreign_keys`. `limits` are its `where` and `tolerance`."""
        self.put(("quality", key, ITEM), Inline(entry | present(**limits, severity=severity)), origin)

    def documents(self) -> dict[str, Document]:
        """By the kind of file. Raises InexpressibleError if the table cannot be named."""
        target = Inline(zip(("catalog", "schema", "table"), self.naming.written(self.name), strict=True))
        parts = self._valid([part for part in self._parts if part.kind in self.choices.kinds])
        self._unprotected |= any(part.protects and part.kind not in self.choices.kinds for part in self._parts)
        if self._unprotected and (grants := [part for part in parts if part.kind is Kind.GRANT]):
            message = "Its grants are left out, because its protection was not carried over whole."
            advice = "Mend what is left out, or write its access file yourself."
            self.say(Level.ERROR, message, grants[0].origin.source, advice)
            parts = [part for part in parts if part.kind is not Kind.GRANT]
        files = _nested(parts)
        _tidy(files)
        start = present(target=target, _metadata=self.version and Inline(contract_version=self.version))
        return {kind: {**start, **files[kind]} for kind in FILES if kind in files}

    def _described(self, column: str | None) -> tuple[str, ...]:
        return ("annotations", "table") if column is None else ("annotations", "columns", self.column(column))

    def _valid(self, parts: list[_Part]) -> list[_Part]:
        while errors := _errors(parts):
            for position, message in errors.items():
                part = parts[position]
                self.leave_out(
                    part.origin,
                    re.sub(r"^(The|This|A)\b", lambda word: word[0].lower(), message),
                    protects=part.protects,
                )
            lost = [parts[position] for position in errors]
            parts = [part for position, part in enumerate(parts) if position not in errors]
            unchecked = (
                part for part in lost if part.path[0] == "quality" and part.path[1] not in ("columns", "custom")
            )
            parts += [part._replace(path=_CUSTOM, value=Inline(name=part.origin.what)) for part in unchecked]
        return parts


def _nested(parts: Iterable[_Part]) -> Document:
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


def _errors(parts: list[_Part]) -> dict[int, str]:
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
    return {each.source.line: each.message for each in found if each.source}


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


def _tidy(files: Document) -> None:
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

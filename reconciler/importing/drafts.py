"""One table's bundle while it is converted from another format."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reconciler.importing.naming import Document, InexpressibleError, Naming, present
from reconciler.importing.parts import ITEM, Origin, Part, errors_in, nested, tidy
from reconciler.importing.yaml_text import Inline
from reconciler.model import codes
from reconciler.model.changes import Kind
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import FullName, fold
from reconciler.model.privileges import sql_name
from reconciler.model.securables import ObjectType, SecurableType, accepted_by
from reconciler.model.state import Binding
from reconciler.model.tags import SENSITIVITIES, is_pii_key, marks_pii, pii_classes

FILES = {  # each with the kinds of --only that it holds
    "ingestion": frozenset({Kind.CONSTRAINT}),
    "annotations": frozenset({Kind.COMMENT, Kind.TAG}),
    "access": frozenset({Kind.GRANT, Kind.MASK, Kind.ROW_FILTER}),
    "operations": frozenset({Kind.OWNER}),
    "quality": frozenset({Kind.CONSTRAINT}),
}
_CUSTOM = ("quality", "custom", ITEM)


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
    _parts: list[Part] = field(default_factory=list)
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
            self._parts.append(Part(path, value, origin, kind or min(FILES[str(path[0])]), protects))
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
        # `pii:true` is no tag that Unity Catalog takes, and is lost unless the user says what it means.
        protects = is_pii_key(key) or (says_pii(key) and not self.is_label(key))
        if not (column and "." in column):
            self.put((*self._described(column), "tags", key), value or None, origin, Kind.TAG, protects)
        elif marks_pii(key, value):
            self.put((*self._described(column), "pii", "enabled"), True, origin, Kind.TAG, protects=True)
        elif key in ("sensitivity", "pii_type") and (*self._described(column), "pii", "enabled") in self._placed:
            self.put((*self._described(column), "pii", key.removeprefix("pii_")), value, origin, Kind.TAG, True)
        else:
            self.leave_out(origin, "Unity Catalog tags only whole columns", protects=protects and not is_pii_key(key))

    def has(self, file: str) -> bool:
        return any(part.path[0] == file for part in self._parts)

    @property
    def personal_columns(self) -> set[str]:
        return {fold(str(p.path[2])) for p in self._parts if p.protects and p.path[:2] == ("annotations", "columns")}

    def is_label(self, key: str) -> bool:
        return any(fold(each.key) == fold(key) for each in self.choices.pii)

    def classify(self, column: str, labels: Collection[tuple[str, str]], source: Source | None = None) -> bool:
        """Only by what the user says that the labels mean. Call it after `tag`."""
        found = [each for each in self.choices.pii if each.is_among(labels)]
        keys = {fold(key) for key, _ in labels}
        self.labels_found.update(
            found, (each for each in self.choices.pii if not each.value and fold(each.key) in keys)
        )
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

    def grant(
        self, pairs: Iterable[tuple[str, str]], source: Source | None = None, of: ObjectType = SecurableType.TABLE
    ) -> None:
        self.put(("access", "grants"), [], Origin("The list of grants", source), Kind.GRANT)
        held: dict[str, tuple[str, set[str]]] = {}
        for principal, privilege in pairs:
            if privilege in accepted_by(of):
                held.setdefault(fold(principal), (principal, set()))[1].add(sql_name(privilege))
            else:
                origin = Origin(f"The grant of {sql_name(privilege)} to {principal!r}", source)
                self.leave_out(origin, f"a {of.replace('_', ' ')} takes no such privilege")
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

    def documents(self, kept: Collection[str], own: Contract | None) -> dict[str, Document]:
        """By the kind of file, less those that a person keeps. Raises InexpressibleError if it cannot be named."""
        target = Inline(zip(("catalog", "schema", "table"), self.naming.written(self.name), strict=True))
        parts = self._valid([part for part in self._parts if part.kind in self.choices.kinds])
        unasked = (part for part in self._parts if part.protects and part.kind not in self.choices.kinds)
        self._unprotected |= not all(_is_in(part, own) for part in unasked)
        for part in (part for part in parts if part.protects and part.path[0] in kept and not _is_in(part, own)):
            self._unprotected = True
            self.say(Level.WARNING, f"{part.origin.what} is not in your own {part.path[0]} file.", part.origin.source)
        parts = [part for part in parts if part.path[0] not in kept]
        if self._unprotected and (grants := [part for part in parts if part.kind is Kind.GRANT]):
            message = "Its grants are left out, because its protection was not carried over whole."
            advice = "Mend what is left out, or write its access file yourself."
            self.say(Level.ERROR, message, grants[0].origin.source, advice)
            parts = [part for part in parts if part.kind is not Kind.GRANT]
        files = nested(parts)
        tidy(files)
        start = present(target=target, _metadata=self.version and Inline(contract_version=self.version))
        return {kind: {**start, **files[kind]} for kind in FILES if kind in files}

    def _described(self, column: str | None) -> tuple[str, ...]:
        return ("annotations", "table") if column is None else ("annotations", "columns", self.column(column))

    def _valid(self, parts: list[Part]) -> list[Part]:
        while errors := errors_in(parts):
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


def says_pii(tag: str) -> bool:
    return re.fullmatch(r"pii(\s*[:=](?!\s*(false|no)$).*)?", tag.strip().lower()) is not None


def personal_columns(own: Contract | None) -> set[str]:
    declared = own.annotations.tags.items() if own else ()
    tags = [(tag, each.value) for tag, each in declared if each.value is not None]
    return set(pii_classes(tags, own.annotations.columns if own else ()))


def _is_in(part: Part, own: Contract | None) -> bool:
    """Whether the contract protects or classifies the same, in whatever way."""
    if part.kind is Kind.TAG:
        personal = personal_columns(own)
        is_cleared = part.path[-1] == "pii" and not marks_pii("pii", str(part.value))
        return is_cleared or (fold(str(part.path[2])) in personal if part.path[1] == "columns" else bool(personal))
    column = part.value.get("column")
    return own is not None and (column and fold(column)) in {at for at, each in own.protections() if each.value}

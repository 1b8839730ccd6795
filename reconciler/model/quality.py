"""What a table's data must look like."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from fractions import Fraction
from typing import Any, NamedTuple

from reconciler.model.findings import Source
from reconciler.model.names import FullName, fold

ANY_COLUMN = "*"

_VERSION = re.compile(r"v?([0-9]{1,9})(\.[0-9]+){0,2}([-+][\w.+-]+)?")


class Severity(StrEnum):
    WARN = "warn"
    QUARANTINE = "quarantine"
    ABORT = "abort"

    @classmethod
    def on_fail(cls, word: str) -> "Severity":
        return cls.ABORT if word == "fail" else cls(word)

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class RuleType(StrEnum):
    """The kinds of rule, by the keys that contracts write them with."""

    REQUIRED = "required"
    TYPE = "type"
    NOT_NULL = "not_null"
    GREATER_THAN = "greater_than"
    AT_LEAST = "at_least"
    LESS_THAN = "less_than"
    AT_MOST = "at_most"
    ACCEPTED_VALUES = "accepted_values"
    PATTERN = "pattern"
    PARSES_AS = "parses_as"
    EXPRESSION = "expression"
    FUNCTION = "function"  # in Python, so only a contract in code has one
    UNIQUE = "unique"
    FOREIGN_KEY = "foreign_key"
    MIN_ROWS = "min_rows"
    MAX_ROWS = "max_rows"
    MAX_NULL_RATIO = "max_null_ratio"
    NO_EXTRA_COLUMNS = "no_extra_columns"
    FRESHNESS = "freshness"


BOUNDS = {RuleType.GREATER_THAN: ">", RuleType.AT_LEAST: ">=", RuleType.LESS_THAN: "<", RuleType.AT_MOST: "<="}
ROW_LIMITS = (RuleType.MIN_ROWS, RuleType.MAX_ROWS)
OWN_LOGIC = (RuleType.EXPRESSION, RuleType.FUNCTION)  # these are known by the names that their authors give them
ON_ROWS = frozenset(
    {*BOUNDS, *OWN_LOGIC, RuleType.NOT_NULL, RuleType.ACCEPTED_VALUES, RuleType.PATTERN, RuleType.PARSES_AS}
)


@dataclass(frozen=True, slots=True)
class Rule:
    rule_type: RuleType
    columns: tuple[str, ...] = ()  # none in a limit on nulls means every column
    values: tuple[str, ...] = ()  # as written; the column's type decides how they are read
    severity: Severity = Severity.ABORT
    name: str = ""
    message: str | None = None
    source: Source | None = field(default=None, compare=False)
    constraint: str | None = field(default=None, compare=False)  # what the contract calls its CHECK
    where: str | None = None  # only rows for which this is true are judged
    tolerance: str | None = None  # as written, "2" or "0.5%", and never zero
    where_columns: tuple[str, ...] = ()
    parent: FullName | None = None  # of a foreign key, whose `values` are the columns referred to, if it names them
    function: Callable[[Any], Any] | None = field(default=None, hash=False)
    is_milder: bool = field(default=False, compare=False)  # an entry of `rules`, than the table's own rules

    @property
    def value(self) -> str:
        return self.values[0]

    @property
    def folded(self) -> tuple[str, ...]:
        return tuple(map(fold, self.columns))

    @property
    def reads(self) -> tuple[str, ...]:
        return (*self.columns, *self.where_columns)

    @property
    def folded_reads(self) -> tuple[str, ...]:
        return tuple(map(fold, self.reads))

    @property
    def conditions(self) -> tuple[str, ...]:
        """The SQL that its author wrote."""
        own = self.values if self.rule_type is RuleType.EXPRESSION else ()
        return (*own, self.where) if self.where else own

    @property
    def is_absolute(self) -> bool:
        """Whether every row must keep it."""
        return not (self.where or self.tolerance)

    def tolerated(self, rows: int) -> Fraction:
        """How many of so many judged rows may be at fault."""
        limit = self.tolerance or "0"
        return Fraction(limit[:-1]) * rows / 100 if limit.endswith("%") else Fraction(limit)

    @property
    def words(self) -> tuple[str, ...]:
        """What the name of its CHECK is made from."""
        return (self.name,) if self.rule_type is RuleType.EXPRESSION else (*self.columns, self.rule_type)


@dataclass(frozen=True, slots=True)
class Key:
    """A primary key, or with a parent a foreign one, as a constraint."""

    columns: tuple[str, ...]
    source: Source = field(compare=False)
    parent: FullName | None = None
    parent_columns: tuple[str, ...] = ()
    name: str | None = field(default=None, compare=False)  # None: it is made from `words`

    def words(self, table: FullName) -> tuple[str, ...]:
        """The names of keys are unique in a schema, so they carry the table's."""
        return (table.name, *self.columns, "fk") if self.parent else (table.name, "pk")


@dataclass(frozen=True, slots=True)
class Quality:
    """Columns are keyed by their folded name."""

    rules: tuple[Rule, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)  # those under `columns`, as written
    known: frozenset[str] = frozenset()  # all that the bundle names
    null_values: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    pii: frozenset[str] = frozenset()  # a glob among them stands for columns and fields that the bundle does not name
    custom: Source | None = field(default=None, compare=False)  # rules that only the pipeline can run
    constraints: Source | None = field(default=None, compare=False)  # where they are switched on
    primary_key: Key | None = None
    foreign_keys: tuple[Key, ...] = ()  # those that can be constraints; all are among the rules
    nullable: Mapping[str, Source] = field(default_factory=dict, compare=False)  # said outright
    removed_constraints: Mapping[str, Source] = field(default_factory=dict, compare=False)

    def of(self, *demands: RuleType) -> list[Rule]:
        return [rule for rule in self.rules if rule.rule_type in demands]

    @property
    def keys(self) -> tuple[Key, ...]:
        return (*filter(None, [self.primary_key]), *self.foreign_keys)

    @property
    def judges_frames(self) -> bool:
        """Freshness alone is about a live table."""
        return any(rule.rule_type is not RuleType.FRESHNESS for rule in self.rules)

    @property
    def types(self) -> dict[str, str]:
        return {rule.folded[0]: rule.value for rule in self.of(RuleType.TYPE)}

    @property
    def null_limited(self) -> set[tuple[str, ...]]:
        """The columns with a limit on nulls of their own, which takes the place of the one on every column."""
        limits = self.of(RuleType.MAX_NULL_RATIO)
        return {rule.folded for rule in limits if rule.columns and not (rule.where or rule.is_milder)}

    @property
    def needed(self) -> dict[str, str]:
        """Every column that a rule reads, as it was first written."""
        spellings = [column for rule in self.rules for column in rule.reads]
        return {fold(column): column for column in spellings} | {fold(column): column for column in spellings[::-1]}

    @property
    def dotted(self) -> list[str]:
        """The folded names in rules that may be fields. An expression has a dot in a column only in backticks."""
        columns = {name for rule in self.of(RuleType.EXPRESSION) for name in rule.folded}
        columns |= {fold(name) for rule in self.rules for name in rule.where_columns}
        return [name for name in self.needed if "." in name and all(name.split(".")) and name not in columns]

    def extra(self, columns: Collection[str]) -> list[str]:
        """Those that the bundle does not name, not even by a field."""
        named = self.known.union(*(holders(name) for name in self.known if name not in columns))
        return [name for name in columns if name not in named]


class LiveConstraints(NamedTuple):
    not_null: frozenset[str] = frozenset()
    named: Mapping[str, str] = {}  # by folded name, each as it would follow ADD CONSTRAINT name
    # Of the missing ones, by label: why it cannot be added, and why its count of rows proves little.
    obstacles: Mapping[str, str] = {}
    doubts: Mapping[str, str] = {}
    unread: str | None = None  # why none of this is known
    advice: str | None = None  # how to let the caller read it


def as_tolerance(text: str | None) -> str | None:
    """To tolerate no row is to have no tolerance."""
    return None if text is None or re.fullmatch(r"0+(\.0+)?%?", text) else text


def holders(name: str) -> list[str]:
    """What it is inside, if it is a field: `a` and `a.b` for `a.b.c`."""
    return [name[:end] for end, character in enumerate(name) if character == "."]


def overlaps(name: str, others: Collection[str]) -> bool:
    """Whether it is one of them, is inside one, or holds one. All are folded."""
    return name in others or any(other in holders(name) or name in holders(other) for other in others)


def named(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    """One of each, at its strictest severity, and with a name of its own."""
    distinct: dict[Rule, Rule] = {}
    for rule in rules:
        identity = replace(rule, columns=rule.folded, severity=Severity.ABORT)
        other = distinct.setdefault(identity, rule)
        if rule.severity.rank > other.severity.rank:
            distinct[identity] = replace(rule, constraint=other.constraint)
    taken = {plain_name(rule.name) for rule in distinct.values() if rule.name}
    return tuple(
        rule if rule.name else replace(rule, name=free_name("_".join((*rule.columns, rule.rule_type)), taken))
        for rule in distinct.values()
    )


def plain_name(text: str) -> str:
    """Different texts can give the same."""
    return re.sub(r"\W", "_", text.lower(), flags=re.ASCII)[:240]


def constraint_name(*words: str) -> str:
    """The words joined, with a hash if a plain name would lose something of them."""
    joined = fold("_".join(words))
    return joined if plain_name(joined) == joined else hashed_name(*words)


def hashed_name(*words: str) -> str:
    digest = hashlib.sha256(fold("\0".join(words)).encode(errors="replace")).hexdigest()
    return f"{plain_name('_'.join(words))[:200].strip('_')}_{digest[:10]}".lstrip("_")


def free_name(wanted: str, taken: set[str]) -> str:
    """Adds it to `taken`."""
    stem = name = plain_name(wanted)
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    taken.add(name)
    return name


def major_of(version: str | None) -> int | None:
    found = _VERSION.fullmatch(version or "")
    return int(found[1]) if found else None

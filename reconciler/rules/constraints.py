"""The table constraints that a contract asks for, each as the text that follows ADD CONSTRAINT and its name."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from reconciler.model.changes import CHECK, FOREIGN_KEY, NOT_NULL, PRIMARY_KEY
from reconciler.model.findings import Source
from reconciler.model.names import FullName, fold
from reconciler.model.quality import BOUNDS, Demand, LiveConstraints, Quality, Rule, Severity, free_name, plain_name
from reconciler.rules.compiler import Compiler, WrongTypeError
from reconciler.unity.sql import full_name, identifier


class Constraint(NamedTuple):
    name: str | None  # NOT NULL has none
    text: str
    columns: tuple[str, ...]
    source: Source
    breaking: str | None = None  # an aggregate that counts the rows against it
    parent: FullName | None = None
    parent_columns: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.name or f"{NOT_NULL} {fold(self.columns[0])}"

    def is_in(self, live: LiveConstraints) -> bool:
        """Under any name."""
        if self.name is None:
            return fold(self.columns[0]) in live.not_null
        return any(satisfies(text, self.text) for text in live.named.values())


def declared(table: FullName, quality: Quality, column_types: Mapping[str, str]) -> Iterator[Constraint]:
    """A rule that only warns must not fail a writer, and so is none."""
    assert quality.constraints is not None
    compiler = Compiler(quality, {**quality.types, **column_types})
    primary = quality.primary_key
    taken = {plain_name(rule.name) for rule in quality.rules}
    for rule in quality.rules:
        source = rule.source or quality.constraints
        is_key = primary is not None and not set(rule.folded).isdisjoint(map(fold, primary.columns))
        if rule.demand is Demand.NOT_NULL and (is_key or rule.severity is not Severity.WARN):
            yield Constraint(None, NOT_NULL, rule.columns, source, f"count(*) - count({identifier(rule.columns[0])})")
        elif _is_check(rule):
            try:
                text, breaking = check(compiler.holds(rule)), compiler.count(rule)
            except WrongTypeError:  # then the column's type is the drift
                text, breaking = check(Compiler(quality, quality.types).holds(rule)), None
            yield Constraint(plain_name(rule.name), text, rule.columns, source, breaking)
    # The names of keys are unique in a schema, so they carry the table's.
    if primary:
        repeats = Compiler(Quality(), {}).count(Rule(Demand.UNIQUE, primary.columns))
        name = free_name(f"{table.name}_pk", taken)
        yield Constraint(name, primary_key(primary.columns), primary.columns, primary.source, repeats)
    for key in quality.foreign_keys:
        assert key.parent is not None
        name = free_name("_".join((table.name, *key.columns, "fk")), taken)
        text = foreign_key(key.columns, key.parent, key.parent_columns)
        yield Constraint(name, text, key.columns, key.source, None, key.parent, key.parent_columns)


def _is_check(rule: Rule) -> bool:
    if rule.demand is Demand.EXPRESSION:
        return rule.severity is Severity.ABORT and not depends_on_time(rule)
    return rule.demand in (*BOUNDS, Demand.ACCEPTED_VALUES, Demand.PATTERN) and rule.severity is not Severity.WARN


def depends_on_time(rule: Rule) -> bool:
    """A row that passed when it was written could fail when it is next rewritten."""
    from reconciler.rules.expressions import reads_the_clock  # sqlglot is slow to import

    return reads_the_clock(rule.value)


def check(condition: str) -> str:
    return f"{CHECK} ({condition})"


def primary_key(columns: Iterable[str]) -> str:
    return f"{PRIMARY_KEY} {_listed(columns)}"


def foreign_key(columns: Iterable[str], parent: FullName, parent_columns: tuple[str, ...]) -> str:
    theirs = f" {_listed(parent_columns)}" if parent_columns else ""
    return f"{FOREIGN_KEY} {_listed(columns)} REFERENCES {full_name(parent)}{theirs}"


def _listed(columns: Iterable[str]) -> str:
    return f"({', '.join(identifier(fold(column)) for column in columns)})"


def satisfies(actual: str, wanted: str) -> bool:
    """The server respells a CHECK, and fills in the columns that a foreign key refers to."""
    if actual != wanted and actual.startswith(CHECK) and wanted.startswith(CHECK):
        from reconciler.rules.expressions import same_expression

        return same_expression(actual.removeprefix(CHECK), wanted.removeprefix(CHECK))
    return actual == wanted or (wanted.startswith(FOREIGN_KEY) and actual.startswith(f"{wanted} ("))

"""The table constraints that a contract asks for, each as the text that follows ADD CONSTRAINT and its name."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.expectations.compiler import Compiler, WrongTypeError
from reconciler.model.changes import ConstraintType
from reconciler.model.findings import Source
from reconciler.model.names import FullName, fold
from reconciler.model.quality import (
    BOUNDS,
    LiveConstraints,
    Quality,
    Rule,
    RuleType,
    Severity,
    constraint_name,
    free_name,
    hashed_name,
    plain_name,
)
from reconciler.sql.quoting import full_name, identifier


class Constraint(NamedTuple):
    name: str | None  # NOT NULL has none
    text: str
    columns: tuple[str, ...]
    source: Source
    breaking: str | None = None  # an aggregate that counts the rows against it
    parent: FullName | None = None
    parent_columns: tuple[str, ...] = ()
    words: tuple[str, ...] = ()  # what its name is made from, unless the contract gives one
    is_named: bool = False  # by the contract
    has_twin: bool = False  # another rule has the same plain name

    @property
    def label(self) -> str:
        return self.name or f"{ConstraintType.NOT_NULL} {fold(self.columns[0])}"

    def is_in(self, live: LiveConstraints) -> bool:
        """Under any name."""
        if self.name is None:
            return fold(self.columns[0]) in live.not_null
        return any(satisfies(text, self.text) for text in live.named.values())

    def succeeds(self, name: str, text: str) -> bool:
        """Whether that live constraint, which no rule asks for any more, is an earlier form of this one."""
        if self.name is None or not text.startswith(self.text.partition(" ")[0]):
            return False
        # A table has one primary key.
        if ConstraintType.of(text) is ConstraintType.PRIMARY_KEY or (self.is_named and name == self.name):
            return True
        return self._may_be_called(name) and self._is_on_columns_of(text)

    def _may_be_called(self, name: str) -> bool:
        """Earlier releases used the rule's name: a plain one, numbered where several came out alike."""
        plain = plain_name("_".join(self.words))
        if name in (self.name, plain, hashed_name(*self.words)):
            return True
        may_be_numbered = self.has_twin or plain != constraint_name(*self.words)
        return may_be_numbered and re.fullmatch(rf"{plain}_\d+", name) is not None

    def _is_on_columns_of(self, text: str) -> bool:
        if self.parent:
            return text.startswith(f"{ConstraintType.FOREIGN_KEY} {_listed(self.columns)} ")
        from reconciler.expectations.expressions import columns_of
        from reconciler.model.sql_text import parsed

        condition = text.removeprefix(ConstraintType.CHECK)
        theirs = set(map(fold, columns_of(condition))) if parsed(condition) else set()
        return not theirs or not theirs.isdisjoint(map(fold, self.columns))


def declared(table: FullName, quality: Quality, column_types: Mapping[str, str]) -> Iterator[Constraint]:
    """A rule that only warns must not fail a writer, and so is none."""
    assert quality.constraints is not None
    types = {**quality.types, **column_types}
    primary = quality.primary_key
    taken = {name for name in (*map(_given_name, quality.rules), *(key.name for key in quality.keys)) if name}
    plain = Counter(plain_name("_".join(rule.words)) for rule in quality.rules)
    for rule in quality.rules:
        source = rule.source or quality.constraints
        is_key = primary is not None and not set(rule.folded).isdisjoint(map(fold, primary.columns))
        if rule.rule_type is RuleType.NOT_NULL and rule.is_absolute and (is_key or rule.severity is not Severity.WARN):
            yield Constraint(
                None,
                ConstraintType.NOT_NULL.value,
                rule.columns,
                source,
                f"count(*) - count({identifier(rule.columns[0])})",
            )
        elif _is_check(rule) and not why_none(rule):
            # A plain expression's CHECK must keep the text that tables have, or it would be dropped and added again.
            compiler = Compiler(quality, types, keeps_nan=bool(rule.where))
            try:
                text, breaking = check(compiler.holds(rule)), compiler.count(rule)
            except WrongTypeError:  # then the column's type is the drift
                text, breaking = check(replace(compiler, types=quality.types).holds(rule)), None
            given = _given_name(rule)
            made = Constraint(
                given or free_name(constraint_name(*rule.words), taken), text, rule.reads, source, breaking
            )
            has_twin = plain[plain_name("_".join(rule.words))] > 1
            yield made._replace(words=rule.words, is_named=bool(given), has_twin=has_twin)
    for key in quality.keys:
        if key.parent:
            text, breaking = foreign_key(key.columns, key.parent, key.parent_columns), None
        else:
            text, breaking = primary_key(key.columns), Compiler(Quality(), {}).count(Rule(RuleType.UNIQUE, key.columns))
        words = key.words(table)
        name = key.name or free_name(constraint_name(*words), taken)
        yield Constraint(
            name, text, key.columns, key.source, breaking, key.parent, key.parent_columns, words, bool(key.name)
        )


def _given_name(rule: Rule) -> str | None:
    return constraint_name(rule.name) if rule.rule_type is RuleType.EXPRESSION else rule.constraint


def _is_check(rule: Rule) -> bool:
    if rule.rule_type is RuleType.EXPRESSION:
        return rule.severity is Severity.ABORT
    checks = (*BOUNDS, RuleType.ACCEPTED_VALUES, RuleType.PATTERN, RuleType.NOT_NULL)
    return rule.rule_type in checks and rule.severity is not Severity.WARN


def why_none(rule: Rule) -> str | None:
    """Why a rule of a type and severity that makes a constraint does not."""
    if not (rule.parent or _is_check(rule)):
        return None
    if rule.tolerance:
        return "has a tolerance"
    if rule.parent and rule.where:
        return "holds only for some rows"
    if not rule.conditions:
        return None
    from reconciler.expectations.expressions import reads_the_clock  # sqlglot is slow to import

    # A row that passed when it was written could fail when it is next rewritten.
    return "depends on the current time" if any(map(reads_the_clock, rule.conditions)) else None


def check(condition: str) -> str:
    return f"{ConstraintType.CHECK} ({condition})"


def primary_key(columns: Iterable[str]) -> str:
    return f"{ConstraintType.PRIMARY_KEY} {_listed(columns)}"


def foreign_key(columns: Iterable[str], parent: FullName, parent_columns: tuple[str, ...]) -> str:
    theirs = f" {_listed(parent_columns)}" if parent_columns else ""
    return f"{ConstraintType.FOREIGN_KEY} {_listed(columns)} REFERENCES {full_name(parent)}{theirs}"


def _listed(columns: Iterable[str]) -> str:
    return f"({', '.join(identifier(fold(column)) for column in columns)})"


def satisfies(actual: str, wanted: str) -> bool:
    """The server respells a CHECK, and fills in the columns that a foreign key refers to."""
    if actual != wanted and ConstraintType.of(actual) is ConstraintType.of(wanted) is ConstraintType.CHECK:
        from reconciler.expectations.expressions import same_expression

        return same_expression(actual.removeprefix(ConstraintType.CHECK), wanted.removeprefix(ConstraintType.CHECK))
    return actual == wanted or (
        ConstraintType.of(wanted) is ConstraintType.FOREIGN_KEY and actual.startswith(f"{wanted} (")
    )

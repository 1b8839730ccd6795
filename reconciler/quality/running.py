"""Runs a contract's rules on any engine that holds the data."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Protocol, runtime_checkable

from reconciler.expectations.compiler import Compiler
from reconciler.expectations.dialects import Spark
from reconciler.expectations.errors import CannotRunError
from reconciler.expectations.fields import fields_of, holding
from reconciler.expectations.fitting import Fitting
from reconciler.expectations.types import VOID
from reconciler.model.names import fold
from reconciler.model.quality import Quality, Rule, RuleType
from reconciler.quality.assessment import Assessment
from reconciler.quality.results import ContractError, Violation

BROKEN_RULES = "_broken_rules"
SAMPLED_ROWS = 1000  # examples come from the first bad rows, so that the search can stop there

_EXAMPLES = 3
_EXAMPLE_LENGTH = 80


class Data(Protocol):
    dialect: Spark
    columns: Mapping[str, str]  # by folded name
    types: Mapping[str, str]
    casts: Mapping[str, str]
    dtypes: Mapping[str, str]

    def error_in(self, aggregate: str) -> str | None:
        """Why the engine cannot answer it, if it cannot."""

    def aggregate(self, aggregates: Sequence[str]) -> Sequence[int]: ...

    def repeats(self, column: str) -> int | None:
        """How many of its values repeat an earlier one, if there is a quicker way to tell than SQL."""

    def sample(self, values: Sequence[str], where: str, limit: int, *, repeated: bool) -> Iterable[Sequence[Any]]:
        """Distinct rows in order; with `repeated`, only those that are there more than once."""


@runtime_checkable
class InPython(Protocol):
    def call(self, rule: Rule, compiler: Compiler) -> bool | None:
        """Runs a rule's function. None if it answered for each row, which SQL can then read."""


class Frame(Data, Protocol):
    def split(self, compiler: Compiler, rules: Sequence[Rule]) -> tuple[Any, Any]: ...

    def close(self) -> None: ...


class FailedQueryError(ContractError):
    """A query failed, and `error_in` can tell which of its rules did. It quotes no value."""


@dataclass(frozen=True, slots=True)
class Ran:
    assessment: Assessment
    rows: int
    found: list[tuple[Rule, Violation]]


def run(quality: Quality, data: Data) -> Ran:
    """A column with no value has only the type that a library made up for it, so that is never held against it."""
    compiler = Compiler(quality, data.types, data.dialect, datetime.now(UTC), data.casts, dtypes=data.dtypes)
    compiler = replace(compiler, casts={**data.casts, **_respelled(compiler, data)})
    ran = _judged(Assessment(compiler, data.columns), data)
    if names := sorted(ran.assessment.mistyped):
        filled = data.aggregate([f"count({ran.assessment.compiler.raw(name)})" for name in names])
        if blank := {name: VOID for name, count in zip(names, filled, strict=True) if not count}:
            return _judged(Assessment(replace(compiler, types={**data.types, **blank}), data.columns), data)
    return ran


def _respelled(compiler: Compiler, data: Data) -> dict[str, str]:
    """Numbers that a rule reads as text, with the type that they all have but for a library's guess."""
    quality = compiler.quality
    compiler, in_sql = compiler.with_fields(fields_of(quality, data.columns, data.types)), set[str]()
    if conditions := {text for rule in quality.rules for text in rule.conditions}:
        from reconciler.expectations.translation import spelled_out  # sqlglot is slow to import

        in_sql.update(*map(spelled_out, conditions))
    as_text = in_sql.union(*(rule.folded for rule in quality.of(RuleType.PATTERN, RuleType.PARSES_AS)))
    # One blank makes pandas' whole numbers floating.
    guessed = {name for name in as_text if data.dtypes.get(name) == "float64" and name not in quality.types}
    meant = {name: kind for name in in_sql if (kind := compiler.stands_for(name))} | dict.fromkeys(guessed, "bigint")
    misfits = []
    for name, kind in meant.items():
        raw = compiler.raw(name)
        fits = Fitting(data.dialect, is_inferred=True).condition(
            raw, compiler.types[name], quality.types.get(name, kind)
        )
        shows_nothing = f"count({raw}) IN (0{', count(*)' * (name in guessed)})"  # all blank, or floats with no blank
        misfits.append(f"count(CASE WHEN {raw} IS NOT NULL AND NOT ({fits}) THEN 1 END) + CAST({shows_nothing} AS INT)")
    counts = data.aggregate(misfits) if misfits else []
    return {name: kind for (name, kind), count in zip(meant.items(), counts, strict=True) if not count}


def _judged(assessment: Assessment, data: Data) -> Ran:
    quality = assessment.compiler.quality
    for rule in [rule for rule in assessment.counts if rule.function]:
        assert isinstance(data, InPython)
        try:
            if (holds := data.call(rule, assessment.compiler)) is not None:
                assessment.settle(rule, holds=holds)
        except (CannotRunError, FailedQueryError) as reason:
            assessment.give_up(rule, str(reason))
    for rule in quality.of(RuleType.UNIQUE):
        is_plain = rule in assessment.counts and len(rule.columns) == 1 and rule.folded[0] not in quality.null_values
        is_plain = is_plain and not rule.where and rule.folded[0] in data.columns
        if is_plain and (repeats := data.repeats(rule.folded[0])) is not None:
            assessment.counts[rule] = str(repeats)
    try:
        answers = data.aggregate(assessment.aggregates)
    except FailedQueryError:
        for rule, aggregate in list(assessment.counts.items()):
            if problem := data.error_in(
                f"{aggregate} + {assessment.compiler.judged(rule)}" if rule.where else aggregate
            ):
                assessment.give_up(rule, problem)
        answers = data.aggregate(assessment.aggregates)
    return Ran(assessment, answers[0], assessment.violations(answers))


def with_examples(ran: Ran, data: Data, found: Iterable[tuple[Rule, Violation]]) -> list[Violation]:
    """These cost a further query each, so only data that breaks a rule pays."""
    compiler = ran.assessment.compiler
    return [
        replace(violation, examples=_examples(rule, compiler, data)) if ran.assessment.may_show(rule) else violation
        for rule, violation in found
    ]


def _examples(rule: Rule, compiler: Compiler, data: Data) -> tuple[str | None, ...]:
    repeated = rule.rule_type is RuleType.UNIQUE
    where = f"{compiler.key(rule)} IS NOT NULL" if repeated else f"NOT {compiler.passes(rule)}"
    values = [compiler.in_key(rule, column) if repeated else compiler.raw(column) for column in rule.columns]
    rows = data.sample([f"CAST({value} AS STRING)" for value in values], where, _EXAMPLES, repeated=repeated)
    return tuple(_example(rule.columns, row) for row in rows)


def _example(columns: Sequence[str], row: Sequence[str | None]) -> str | None:
    pairs = (f"{column}={'NULL' if cell is None else cell}" for column, cell in zip(columns, row, strict=True))
    text = row[0] if len(row) == 1 else ", ".join(pairs)
    return text if text is None or len(text) <= _EXAMPLE_LENGTH else text[: _EXAMPLE_LENGTH - 3] + "..."


def by_folded_name(names: Iterable[object]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for name in map(str, names):
        if fold(name) in columns:
            raise ContractError(f"The data has two columns called '{name}'; case makes no difference. Rename one.")
        columns[fold(name)] = name
    return columns


def read_by(quality: Quality, columns: Mapping[str, str]) -> list[str]:
    """The folded names of the data's columns that some rule reads, or reads a field of."""
    reads_all = any(not rule.columns for rule in quality.of(RuleType.MAX_NULL_RATIO))
    needed = holding(quality, columns).union(quality.needed)
    return [name for name in columns if reads_all or name in needed]


def without_values(problem: Exception) -> str:
    """Only the class of an engine's error, since its text quotes the value that it failed on."""
    found = re.search(r"\[([A-Z][A-Z_.]+)\]", str(problem))
    return found[1] if found else type(problem).__name__

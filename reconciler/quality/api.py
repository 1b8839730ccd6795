"""Data contracts for pipelines: the public Python interface."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import date
from importlib.util import find_spec
from typing import Any, Literal, TypeVar, cast

from reconciler.expectations.errors import rule_error, with_columns_read
from reconciler.model.findings import Level, ReconcilerError
from reconciler.model.names import fold, identifier_error
from reconciler.model.quality import (
    ON_ROWS,
    ROW_LIMITS,
    Quality,
    Rule,
    RuleType,
    Severity,
    constraint_name,
    major_of,
    named,
    overlaps,
)
from reconciler.model.spelling import suggest
from reconciler.quality.declaring import Check, Column, Columns, as_checks, as_text, as_texts, severity_of
from reconciler.quality.results import ContractError, ContractViolationError, ValidationResult, Violation
from reconciler.quality.running import Frame, Ran, by_folded_name, read_by, run, with_examples

__all__ = ["Check", "Column", "ContractError", "ContractViolationError", "DataContract"]

F = TypeVar("F")

_NOT_CHECKS = (RuleType.REQUIRED, RuleType.TYPE, RuleType.NO_EXTRA_COLUMNS, RuleType.FRESHNESS, RuleType.FOREIGN_KEY)

log = logging.getLogger("reconciler")


@dataclass(frozen=True)
class DataContract:
    """What data must look like. It takes pandas, Polars (also lazy), Arrow and Spark frames."""

    name: str
    version: str | None
    columns: Mapping[str, Column] = field(default_factory=dict)
    min_row_count: int | None = None
    max_null_rate: float | None = None  # of each column
    checks: Sequence[Check] = ()  # on several columns
    on_quality_fail: Literal["fail", "warn", "quarantine"] = "fail"
    max_row_count: int | None = None
    _quality: Quality = field(init=False, repr=False, hash=False)

    def __post_init__(self) -> None:
        if self.version is not None and (not isinstance(self.version, str) or major_of(self.version) is None):
            raise ContractError(f"The version {self.version!r} is not text such as '1.0' or '1.0.0'.")
        object.__setattr__(self, "columns", Columns(self.columns))
        object.__setattr__(self, "checks", as_checks(self.checks))
        object.__setattr__(self, "_quality", _declared(self))

    @classmethod
    def load(
        cls, prefix: str | os.PathLike[str], version: str | int | None = None, *, env: str | None = None
    ) -> "DataContract":
        """A bundle's rules. With `version`, it must have that major version, and be no older."""
        from reconciler.contracts import load
        from reconciler.quality.personal import with_personal

        try:
            tables = [each for each in with_personal(load([os.fspath(prefix)], env)).objects if each.name.is_table]
        except ReconcilerError as problem:
            errors = (found for found in problem.findings if found.level is Level.ERROR)
            lines = (f"{f.source.path + ': ' if f.source else ''}{f.message} {f.suggestion or ''}" for f in errors)
            raise ContractError("\n".join(map(str.rstrip, lines))) from None
        if len(tables) != 1:
            raise ContractError(f"'{prefix}' holds {len(tables)} tables' bundles. Give the prefix of one.")
        bundle = tables[0].as_loaded()
        if bundle.quality is None or not bundle.quality.judges_frames:
            raise ContractError(f"'{prefix}' has no quality rules, so it would pass any data. Add a quality file.")
        if version is not None:
            _check_pin(bundle.name.name, bundle.version, str(version))
        contract = cls(bundle.name.name, None)
        for name, value in {**_fields(bundle.quality), "version": bundle.version, "_quality": bundle.quality}.items():
            object.__setattr__(contract, name, value)
        return contract

    def validate(self, data: Any) -> ValidationResult:
        """What `enforce` would raise for. Broken `warn` rules are logged."""
        with closing(_frame(_collected(data, self._quality), self._quality)) as frame:
            ran = self._run(frame)
            return self._result(ran, with_examples(ran, frame, ran.found))

    def enforce(self, data: F) -> F:
        """Returns the data as it is, or raises ContractViolationError with every violation."""
        result = self.validate(data)
        if not result.passed:
            raise ContractViolationError(result)
        return data

    def split(self, data: F) -> tuple[F, F]:
        """The good rows, and the quarantined ones with a column `_broken_rules`. Other violations raise."""
        if _is_lazy(data):
            good, bad = self.split(cast("Any", data).collect())
            return good.lazy(), bad.lazy()
        with closing(_frame(data, self._quality)) as frame:
            ran = self._run(frame)
            compiler = ran.assessment.compiler
            # Rows within a tolerance stay. Past it, all that are at fault go.
            past = [rule for rule, _ in ran.found if rule.rule_type in ON_ROWS]
            sorting = [r for r in ran.assessment.counts if r.severity is Severity.QUARANTINE]
            sorting = [rule for rule in sorting if compiler.is_on_rows(rule) or rule in past]
            result = self._result(ran, with_examples(ran, frame, (f for f in ran.found if f[0] not in sorting)))
            if not result.passed:
                raise ContractViolationError(result)
            return frame.split(compiler, sorting)

    def _run(self, frame: Frame) -> Ran:
        ran = run(self._quality, frame)
        stuck = {rule: why for rule, why in ran.assessment.cannot_run.items() if rule.severity is not Severity.WARN}
        if stuck:
            lines = (f"{r.source.path + ': ' if r.source else ''}'{r.name}': {why}" for r, why in stuck.items())
            is_sql = not any(rule.function for rule in stuck)
            advice = f"Rewrite them{', or check a Spark DataFrame or the live table' * is_sql}."
            raise ContractError("\n".join([f"These rules of {self.name} cannot be run on this data. {advice}", *lines]))
        return ran

    def _result(self, ran: Ran, found: Sequence[Violation]) -> ValidationResult:
        warnings = tuple(each for each in found if each.severity is Severity.WARN)
        skipped = (*ran.assessment.cannot_run, *ran.assessment.links)
        unchecked = (*(rule.name for rule in skipped), *["custom"] * bool(self._quality.custom))
        for warning in warnings:
            log.warning("%s: %s [%s]", self.name, warning, warning.rule)
        if unchecked:
            log.warning("%s: not checked: %s", self.name, ", ".join(unchecked))
        violations = tuple(each for each in found if each.severity is not Severity.WARN)
        return ValidationResult(self.name, self.version, ran.rows, violations, warnings, unchecked)


def _kinds(data: Any) -> set[tuple[str, str]]:
    """Told by its class's name, so that no library is imported to ask."""
    return {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(data).__mro__}


def _is_lazy(data: Any) -> bool:
    return ("polars", "LazyFrame") in _kinds(data)


def _collected(data: Any, quality: Quality) -> Any:
    """Of a LazyFrame, only the columns that rules read are computed. The others are there by name."""
    if not _is_lazy(data):
        return data
    import polars as pl

    columns = by_folded_name(data.collect_schema().names())
    read = set(read_by(quality, columns))
    if not read or any(not rule.columns for rule in quality.of(RuleType.FUNCTION)):
        return data.collect()
    return data.with_columns(pl.lit(None).alias(columns[name]) for name in columns if name not in read).collect()


def _frame(data: Any, quality: Quality) -> Frame:
    kinds = _kinds(data)
    if ("pyspark", "DataFrame") in kinds and not type(data).__module__.startswith("pyspark.pandas"):
        from reconciler.quality.spark import SparkFrame

        return SparkFrame(data)
    known = {("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")}
    library = next((library for library, _ in kinds & known), None)
    if library is None:
        raise TypeError(f"A {type(data).__name__} is no pandas, Polars or Spark DataFrame, or Arrow table.")
    if find_spec("pyarrow") is None:
        raise ImportError(f"Checking {library} data needs pyarrow: pip install 'governance-reconciler[{library}]'")
    from reconciler.quality import frames

    return {"pandas": frames.PandasFrame, "polars": frames.PolarsFrame}.get(library, frames.ArrowFrame)(data, quality)


def _check_pin(name: str, actual: str | None, pinned: str) -> None:
    if major_of(pinned) is None:
        raise ContractError(f"The pinned version {pinned!r} is not one such as '2' or '2.1'.")
    if actual is None or major_of(actual) is None:
        raise ContractError(f"{name} is pinned to version {pinned}, but has no _metadata.contract_version to go by.")
    if major_of(actual) != major_of(pinned):
        advice = "A new major version may break its consumers: review what changed, then move the pin."
        raise ContractError(f"{name} is at version {actual}, and is pinned to {pinned}. {advice}")
    have, wanted = ([int(n) for n in f"{v}.0.0".split(".")[1:3] if n.isdigit()] for v in (actual, pinned))
    if have < wanted:
        raise ContractError(f"{name} is at version {actual}, older than the pinned {pinned}. Update the contracts.")


def _declared(contract: DataContract) -> Quality:
    columns = contract.columns
    for name, column in columns.items():
        if problem := identifier_error(name) if isinstance(name, str) else "is not named by text":
            raise ContractError(f"The column {name!r} {problem}.")
        if not isinstance(column, Column):
            raise ContractError(f"The column '{name}' is not described by a Column, as in Column('double').")
    names = {fold(name): name for name in columns}
    if len(names) < len(columns):
        raise ContractError("A column is listed twice; case makes no difference.")
    types = {fold(name): column.type for name, column in columns.items() if column.type}
    rules = named(_sound(rule, types, names) for rule in _rules(contract))
    in_sql = [rule for rule in rules if not rule.function]  # one function may serve several columns
    if len({constraint_name(rule.name) for rule in in_sql}) < len(in_sql):
        raise ContractError("Two expressions have one name. Give each its own.")
    return Quality(
        rules,
        names,
        frozenset(names).union(*(rule.folded_reads for rule in rules)),
        {fold(name): as_texts(column.null_values) for name, column in columns.items() if column.null_values},
        frozenset(fold(name) for name, column in columns.items() if column.pii),
    )


def _rules(contract: DataContract) -> Iterator[Rule]:
    default = severity_of(contract.on_quality_fail, Severity.ABORT)
    for name, column in contract.columns.items():
        yield from column._rules(name, default)
    yield from (check._as_rule(Rule(RuleType.REQUIRED, severity=default)) for check in contract.checks)
    least, most = contract.min_row_count, contract.max_row_count
    for limit, name, rows in zip(ROW_LIMITS, ("min_row_count", "max_row_count"), (least, most), strict=True):
        if rows is not None:
            if not as_text(rows).isdecimal():
                raise ContractError(f"{name} is {rows!r}, and must be a whole number.")
            yield Rule(limit, (), (as_text(rows),), default)
    if least is not None and most is not None and int(most) < int(least):
        raise ContractError(f"max_row_count is {most}, which is below the min_row_count of {least}.")
    if (rate := contract.max_null_rate) is not None:
        if isinstance(rate, str | bool | date):
            raise ContractError(f"max_null_rate is {rate!r}, and must be a number from 0 to 1.")
        yield Rule(RuleType.MAX_NULL_RATIO, (), (as_text(rate),), default)


def _sound(rule: Rule, types: Mapping[str, str], names: Mapping[str, str]) -> Rule:
    if problem := rule_error(rule if rule.name else replace(rule, name=" ".join(rule.values)), types):
        raise ContractError(" ".join(problem))
    rule = with_columns_read(rule)
    for column in rule.reads:
        if names and not overlaps(fold(column), names):
            advice = suggest(column, names.values()) or "Add it to `columns`."
            raise ContractError(f"The column '{column}' is not among the contract's columns. {advice}")
    return rule


def _fields(quality: Quality) -> dict[str, object]:
    """A bundle's rules as they would be written in code."""
    plain = [rule for rule in quality.of(RuleType.NOT_NULL, *ROW_LIMITS) if rule.is_absolute]
    checks = [
        (rule, Check(rule.rule_type, rule.values, rule.severity, where=rule.where, tolerance=rule.tolerance))
        for rule in quality.rules
        if rule.rule_type not in _NOT_CHECKS and rule not in plain
    ]
    shared = [(r, c) for r, c in checks if len(r.columns) > 1 or r.rule_type in (RuleType.EXPRESSION, *ROW_LIMITS)]
    own = [(r, c) for r, c in checks if (r, c) not in shared]
    required = {name for rule in plain for name in rule.folded}
    least, most = ([int(rule.value) for rule in plain if rule.rule_type is limit] for limit in ROW_LIMITS)
    columns = {
        name: Column(
            quality.types.get(folded),
            folded not in required,
            [check for rule, check in own if rule.folded == (folded,)],
            overlaps(folded, quality.pii),
            quality.null_values.get(folded, ()),
        )
        for folded, name in quality.needed.items()
    }
    rates = (float(rule.value) for rule in quality.of(RuleType.MAX_NULL_RATIO) if not rule.columns)
    return {
        "columns": Columns(columns),
        "checks": tuple(replace(c, columns=r.columns, name=r.name, message=r.message) for r, c in shared),
        "min_row_count": max(least, default=None),
        "max_row_count": min(most, default=None),
        "max_null_rate": min(rates, default=None),
    }

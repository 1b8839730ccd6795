"""The parts of a contract that is written in code."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import InitVar, dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Any, Literal, TypedDict, Unpack

from reconciler.expectations.types import Dtype, canonical
from reconciler.model.quality import OWN_LOGIC, ROW_LIMITS, Rule, RuleType, Severity, as_tolerance
from reconciler.quality.results import ContractError

SeverityName = Literal["warn", "quarantine", "abort"] | Severity | None
Scalar = str | int | float | Decimal | date


class Options(TypedDict, total=False):
    """What every check takes. One that is left out is its column's, or else its contract's."""

    severity: SeverityName
    where: str | None  # a condition in Databricks SQL; other rows are not judged
    tolerance: int | str | None  # rows that may be at fault, or a share of them such as "0.5%"


@dataclass(frozen=True, slots=True)
class Check:
    """One rule, made by one of the methods, or as `Check(function, name=...)` for one in Python."""

    rule: RuleType | Callable[[Any], Any]
    values: tuple[str, ...] = ()
    severity: SeverityName = None
    columns: tuple[str, ...] = ()
    name: str = ""
    message: str | None = None
    where: str | None = None
    tolerance: int | str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.rule, RuleType) or (callable(self.rule) and not self.values and not self.columns)):
            raise ContractError("Write Check(function, name='...'), or use a method such as Check.greater_than(0).")

    @classmethod
    def not_null(cls, **options: Unpack[Options]) -> "Check":
        return cls(RuleType.NOT_NULL, **options)

    @classmethod
    def greater_than(cls, value: Scalar, **options: Unpack[Options]) -> "Check":
        return cls(RuleType.GREATER_THAN, (as_text(value),), **options)

    @classmethod
    def greater_than_or_equal_to(cls, value: Scalar, **options: Unpack[Options]) -> "Check":
        return cls(RuleType.AT_LEAST, (as_text(value),), **options)

    @classmethod
    def less_than(cls, value: Scalar, **options: Unpack[Options]) -> "Check":
        return cls(RuleType.LESS_THAN, (as_text(value),), **options)

    @classmethod
    def less_than_or_equal_to(cls, value: Scalar, **options: Unpack[Options]) -> "Check":
        return cls(RuleType.AT_MOST, (as_text(value),), **options)

    @classmethod
    def isin(cls, values: Iterable[Scalar | None], **options: Unpack[Options]) -> "Check":
        return cls(RuleType.ACCEPTED_VALUES, as_texts(values), **options)

    @classmethod
    def matches(cls, pattern: str, **options: Unpack[Options]) -> "Check":
        """Anywhere in the value, unless it has ^ and $."""
        return cls(RuleType.PATTERN, (as_text(pattern),), **options)

    @classmethod
    def parses_as(cls, type: str, **options: Unpack[Options]) -> "Check":
        return cls(RuleType.PARSES_AS, (type_name(type),), **options)

    @classmethod
    def unique(cls, *columns: str, **options: Unpack[Options]) -> "Check":
        """Of its own column; among a contract's `checks`, of the columns named."""
        if not all(isinstance(column, str) for column in columns):
            raise ContractError("Check.unique takes each name on its own, as in Check.unique('a', 'b').")
        return cls(RuleType.UNIQUE, columns=columns, **options)

    @classmethod
    def expression(cls, sql: str, *, name: str = "", message: str | None = None, **options: Unpack[Options]) -> "Check":
        """A condition in Databricks SQL, which must be true for each row. Its severity is `quarantine` unless given."""
        options.setdefault("severity", "quarantine")
        return cls(RuleType.EXPRESSION, (as_text(sql).strip(),), name=name, message=message, **options)

    def _as_rule(self, around: Rule) -> Rule:
        """`around` has what its column or contract says."""
        columns = self.columns or around.columns
        rule = replace(_with_options(around, self), columns=columns, name=self.name, message=self.message)
        if not isinstance(self.rule, RuleType):
            own = getattr(self.rule, "__name__", "")
            return replace(
                rule, rule_type=RuleType.FUNCTION, function=self.rule, name=self.name or own * own.isidentifier()
            )
        if not columns and self.rule not in (*OWN_LOGIC, *ROW_LIMITS):
            raise ContractError(f"The check {self.rule} needs a column. Put it in a Column's checks.")
        return replace(rule, rule_type=self.rule, values=self.values)


@dataclass(frozen=True, slots=True)
class Column:
    type: str | None = None
    nullable: bool = True  # pandera's default is False
    checks: Sequence[Check] = ()
    pii: bool = False
    null_values: Sequence[Scalar] = ()  # placeholders that mean missing
    severity: SeverityName = None
    where: str | None = None  # these two are for `nullable` and the checks, and not for the type
    tolerance: int | str | None = None
    dtype: InitVar[Any] = None  # pandera's name for `type`

    def __post_init__(self, dtype: Any) -> None:
        if dtype is not None:
            if self.type is not None:
                raise ContractError("dtype is another name for type. Give only one of them.")
            object.__setattr__(self, "type", dtype)
        if isinstance(self.nullable, Sequence | Check):  # 'false', or checks given in its place, would allow NULL
            raise ContractError(f"nullable is {self.nullable!r}, and must be True or False.")
        object.__setattr__(self, "type", None if self.type is None else type_name(self.type))
        object.__setattr__(self, "checks", as_checks(self.checks))
        object.__setattr__(self, "null_values", as_texts(self.null_values))

    def _rules(self, name: str, default: Severity) -> Iterator[Rule]:
        required = Rule(RuleType.REQUIRED, (name,), (), severity_of(self.severity, default))
        yield required
        if self.type is not None:
            yield replace(required, rule_type=RuleType.TYPE, values=(self.type,))
        checks = self.checks if self.nullable else (Check.not_null(), *self.checks)
        if not checks and (self.where, self.tolerance) != (None, None):
            raise ContractError(f"The column '{name}' has no rule on its values for where or tolerance to apply to.")
        yield from (check._as_rule(_with_options(required, self)) for check in checks)


def _with_options(rule: Rule, given: Check | Column) -> Rule:
    return replace(
        rule,
        severity=severity_of(given.severity, rule.severity),
        where=rule.where if given.where is None else as_text(given.where).strip(),
        tolerance=rule.tolerance if given.tolerance is None else as_tolerance(as_text(given.tolerance)),
    )


class Columns(Mapping[str, Column]):
    """Unlike a mapping proxy, it can be pickled, and so sent to a cluster."""

    def __init__(self, columns: Mapping[str, Column]) -> None:
        try:
            self._columns = dict(columns)
        except (TypeError, ValueError):
            raise ContractError("columns goes from each name to a Column, as in {'a': Column('double')}.") from None

    def __getitem__(self, name: str) -> Column:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __hash__(self) -> int:
        return hash(frozenset(self._columns.items()))

    def __repr__(self) -> str:
        return repr(self._columns)


def severity_of(word: str | None, default: Severity) -> Severity:
    try:
        return default if word is None else Severity.on_fail(word)
    except ValueError:
        raise ContractError(f"The severity {word!r} is not one of warn, quarantine and abort.") from None


def as_checks(checks: Iterable[Check] | Check) -> tuple[Check, ...]:
    listed = tuple(checks) if isinstance(checks, Iterable) else (checks,)
    if not all(isinstance(check, Check) for check in listed):
        raise ContractError("A check is made by Check, as in checks=[Check.greater_than(0)].")
    return listed


def type_name(given: Any) -> str:
    """Also of a dtype, or of a class such as `str`. Python's int and float have 64 bits."""
    if isinstance(given, Dtype):
        return given
    return {int: "bigint", float: "double"}.get(given) or canonical(getattr(given, "__name__", None) or str(given))


def as_text(value: Any) -> str:
    """As a contract file would have it."""
    if type(value).__module__ == "numpy":
        # A time in nanoseconds would come out as a whole number.
        value = (value.astype("datetime64[us]") if value.dtype == "datetime64[ns]" else value).item()
    if not isinstance(value, Scalar) or (isinstance(value, float | Decimal) and not math.isfinite(value)):
        raise ContractError(f"{value!r} is not text, a finite number, a boolean or a date.")
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_texts(values: Iterable[Any]) -> tuple[str, ...]:
    texts = [as_text(value) for value in ([values] if isinstance(values, Scalar) else values) if value is not None]
    return tuple(sorted(texts) if isinstance(values, set | frozenset) else texts)

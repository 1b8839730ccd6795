"""The one compiler of rules to SQL, for frames, files, live tables, constraints and pipelines."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property

from reconciler.expectations.dialects import Spark
from reconciler.expectations.errors import CannotRunError
from reconciler.expectations.fields import Field
from reconciler.expectations.fitting import ALWAYS, Fitting, is_short_enough
from reconciler.expectations.types import (
    ANY_TIME,
    FORMS,
    NAIVE,
    NUMBERS,
    SAVED_FORMS,
    TIMES,
    VOID,
    ZONED,
    Dtype,
    TypeCategory,
    category,
    is_value,
    type_of_value,
)
from reconciler.model.names import fold
from reconciler.model.quality import BOUNDS, ON_ROWS, ROW_LIMITS, Quality, Rule, RuleType


class WrongTypeError(Exception):
    """The column's type has no values that the rule could be about."""


@dataclass(frozen=True)
class Compiler:
    """NaN and placeholders count as NULL. NULL passes a column's checks, and breaks an expression."""

    quality: Quality
    types: Mapping[str, str]  # of the data, by folded name, as far as they are known
    dialect: Spark = field(default_factory=Spark)
    now: datetime | None = None  # None leaves the time to the engine
    casts: Mapping[str, str] = field(default_factory=dict)  # raw columns, and the types to read them as
    fields: Mapping[str, Field] = field(default_factory=dict)
    dtypes: Mapping[str, str] | None = None  # a frame's or file's own words for its types, if any; None for a table
    keeps_nan: bool = True  # where `isnan` asks about a column

    def with_fields(self, fields: Mapping[str, Field]) -> "Compiler":
        """One that reads these as it reads columns."""
        return replace(self, fields=fields, types={**self.types, **{name: each.type for name, each in fields.items()}})

    def is_on_rows(self, rule: Rule) -> bool:
        """Whether one row can break it. With a tolerance, only the rows together can."""
        if rule.rule_type is RuleType.TYPE:
            return rule.folded[0] in self.casts or self.fit(rule) not in (None, ALWAYS)
        return rule.rule_type in ON_ROWS and not rule.tolerance

    def meant(self, rule: Rule) -> str:
        """The type that a type rule asks of this data."""
        declared, actual = rule.value, self.types.get(rule.folded[0])
        if not isinstance(declared, Dtype) or actual is None:
            return declared
        if declared.meaning == NAIVE and self.dialect.is_local:  # Spark gives such times its session's zone
            return "timestamp_ntz"
        is_a_time = declared.meaning in (NAIVE, ANY_TIME) and category(actual) is TypeCategory.TIMESTAMP
        return actual if is_a_time or declared.meaning == (self.dtypes or {}).get(rule.folded[0]) else declared

    def fit(self, rule: Rule) -> str | None:
        """What a value must meet to be of a type rule's type, or None if none can."""
        column, wanted = rule.columns[0], self.meant(rule)
        raw, actual = self.raw(column), self.types.get(fold(column))
        if fold(column) not in self.casts:
            return actual and Fitting(self.dialect, self.dtypes is not None).condition(raw, actual, wanted)
        value = self.value(column) if actual else self._cast(column)
        tests = [f"{value} IS NOT NULL", is_short_enough(value, wanted)]
        if category(actual) is TypeCategory.TEXT and category(wanted) is TypeCategory.DECIMAL:  # the cast rounds
            tests.append(f"try_cast(CAST({value} AS STRING) AS DOUBLE) = try_cast({raw} AS DOUBLE)")
        if category(actual) is TypeCategory.TEXT and wanted == "timestamp_ntz":
            tests.append(f"NOT {self.dialect.matches(raw, ZONED)}")
        return " AND ".join(test for test in tests if test != ALWAYS)

    def answers(self, rule: Rule) -> str:
        """The name of the column in which a local frame keeps what a Python function said of each row."""
        if not self.dialect.is_local:
            raise CannotRunError("it is a Python function, which runs only on pandas, Polars and Arrow data")
        return f"(answers {self.quality.rules.index(rule)})"

    def raw(self, column: str) -> str:
        """The column, with NULL for whatever means missing."""
        name, data_type = self._stored(column), self.types.get(fold(column))
        if data_type == VOID:
            return "NULL"
        missing = []
        if data_type and category(data_type) is TypeCategory.FLOAT:
            missing.append(self.dialect.is_nan(name, data_type))
        elif category(data_type) is TypeCategory.TEXT and category(self.casts.get(fold(column))) in NUMBERS:
            missing.append(f"lower(trim({name})) = 'nan'")
        if placeholders := self.quality.null_values.get(fold(column)):
            # In text that is read as a number, -1.0 is the placeholder -1 too.
            is_number = category(data_type) is TypeCategory.TEXT and category(self.casts.get(fold(column))) in NUMBERS
            missing += self._among(name, None if is_number else data_type, placeholders)
        return f"CASE WHEN {' OR '.join(missing)} THEN NULL ELSE {name} END" if missing else name

    def value(self, column: str) -> str:
        wanted = self.casts.get(fold(column))
        if wanted is None:
            return self.raw(column)
        if category(self.types.get(fold(column))) is TypeCategory.TEXT:
            return self.parsed(self.raw(column), wanted, SAVED_FORMS)
        cast = self._cast(column)
        is_float = category(wanted) is TypeCategory.FLOAT
        return f"CASE WHEN {self.dialect.is_nan(cast, wanted)} THEN NULL ELSE {cast} END" if is_float else cast

    def parsed(self, text: str, data_type: str, forms: Mapping[TypeCategory, str] = FORMS) -> str:
        """NULL unless the text, less spaces around it, is plainly a value of the type."""
        cast = f"try_cast(trim({text}) AS {self.dialect.type(data_type)})"
        if category(data_type) not in forms:
            return text
        plain = self.dialect.matches(text, rf"^ *(?:{forms[category(data_type)]}) *\z")
        return f"CASE WHEN {plain} THEN {cast} END"

    def holds(self, rule: Rule) -> str:
        """True for a good row. Only an expression's can be NULL."""
        test = self._holds_anywhere(rule)
        # Unlike OR, CASE never tries the test on a row that is not judged, where a cast could fail.
        return f"CASE WHEN {self.condition(rule.where)} THEN {test} ELSE true END" if rule.where else test

    def condition(self, text: str) -> str:
        """An expression or a `where`, for this engine."""
        from reconciler.expectations.expressions import with_fields, with_time  # sqlglot is slow to import

        text = with_fields(text, self.fields) if self.fields else text
        text = text if self.now is None else with_time(text, self.moment)
        return self.dialect.expression(text, self._in_condition, self._value_types)

    def _in_condition(self, column: str, is_asked_if_nan: bool) -> str:
        """Were NaN taken for NULL there too, `NOT isnan(x)` could never fail."""
        if is_asked_if_nan and self.keeps_nan:
            return f"try_cast({self._stored(column)} AS DOUBLE)"
        return self.value(column)

    def _present(self, column: str) -> str:
        """A file's text that does not parse breaks the type, and is not missing too. A load would write NULL for it."""
        return self.raw(column) if fold(column) in self.types else self.value(column)

    def _holds_anywhere(self, rule: Rule) -> str:
        if rule.rule_type is RuleType.EXPRESSION:
            return self.condition(rule.value)
        if rule.rule_type is RuleType.FUNCTION:
            return self.dialect.identifier(self.answers(rule))
        column = rule.columns[0]
        value, data_type = self.value(column), self._value_types.get(fold(column))
        if rule.rule_type is RuleType.NOT_NULL:
            return f"{self._present(column)} IS NOT NULL"
        if rule.rule_type is RuleType.TYPE:
            return f"{self.raw(column)} IS NULL OR {self.fit(rule)}"
        return "true" if data_type == VOID else f"{value} IS NULL OR {self._test(rule, value, data_type)}"

    def passes(self, rule: Rule) -> str:
        """Never NULL."""
        return (
            f"coalesce(({self.holds(rule)}), false)"
            if rule.rule_type is RuleType.EXPRESSION
            else f"({self.holds(rule)})"
        )

    def count(self, rule: Rule) -> str:
        """An aggregate: how many rows are at fault, or for a limit on rows, how many there are."""
        if rule.rule_type in ROW_LIMITS:
            return self.judged(rule)
        if rule.rule_type is RuleType.MAX_NULL_RATIO:
            return f"{self.judged(rule)} - count({self.if_judged(rule, self._present(rule.columns[0]))})"
        if rule.rule_type is RuleType.UNIQUE:
            key = self.key(rule)
            return f"count({key}) - count(DISTINCT {key})"
        return f"count(CASE WHEN NOT {self.passes(rule)} THEN 1 END)"

    def judged(self, rule: Rule) -> str:
        """An aggregate: how many rows its `where` selects."""
        return f"count({self.if_judged(rule, '1')})" if rule.where else "count(*)"

    def key(self, rule: Rule) -> str:
        """Its columns as one value, which is NULL if any part is, or if the row is not judged."""
        values = list(map(self.value, rule.columns))
        whole = " AND ".join(f"{value} IS NOT NULL" for value in values)
        key = values[0] if len(values) == 1 else f"CASE WHEN {whole} THEN {self.dialect.row(values)} END"
        return self.if_judged(rule, key)

    def if_judged(self, rule: Rule, value: str) -> str:
        return f"CASE WHEN {self.condition(rule.where)} THEN {value} END" if rule.where else value

    def broken(self, rules: Iterable[Rule]) -> str:
        """The names of the rules that a row breaks, as a Spark array."""
        names = (f"CASE WHEN NOT {self.passes(rule)} THEN {self.dialect.text(rule.name)} END" for rule in rules)
        return f"array_compact(array({', '.join(names) or 'CAST(NULL AS STRING)'}))"

    @property
    def moment(self) -> str:
        assert self.now is not None
        return f"TIMESTAMP '{self.now.astimezone(UTC).isoformat(' ')}'"

    @cached_property
    def _value_types(self) -> dict[str, str]:
        return {**self.types, **self.casts}

    def _stored(self, column: str) -> str:
        inner = self.fields.get(fold(column))
        if inner is None:
            return self.dialect.identifier(column)
        if not inner.position:
            return "NULL"
        struct = self.value(inner.holder)
        # In a table that is called as its struct is, `customer.id` would be the table's own column `id`.
        is_ambiguous = inner.holder not in self.fields and (
            inner.name in self.types or inner.name in self.quality.known
        )
        return self.dialect.field(f"coalesce({struct}, NULL)" if is_ambiguous else struct, inner)

    def _cast(self, column: str) -> str:
        return f"try_cast({self.raw(column)} AS {self.dialect.type(self.casts[fold(column)])})"

    def _test(self, rule: Rule, value: str, data_type: str | None) -> str:
        kind = category(data_type)
        if kind is TypeCategory.OTHER:
            raise WrongTypeError(data_type)
        text = value if kind is TypeCategory.TEXT else f"CAST({value} AS STRING)"
        declared = category(self.quality.types.get(rule.folded[0]))
        if kind is TypeCategory.FLOAT and declared is TypeCategory.INTEGER and self.dtypes is not None:  # 12, not 12.0
            whole = f"try_cast({value} AS BIGINT)"
            text = f"CASE WHEN {whole} = {value} THEN CAST({whole} AS STRING) ELSE {text} END"
        if rule.rule_type is RuleType.PATTERN:
            return self.dialect.matches(text, rule.value)
        if rule.rule_type is RuleType.PARSES_AS:
            if kind is category(rule.value) and kind in (
                TypeCategory.INTEGER,
                TypeCategory.DECIMAL,
            ):  # it may be too large
                return f"try_cast({value} AS {self.dialect.type(rule.value)}) IS NOT NULL"
            return "true" if kind is category(rule.value) else f"{self.parsed(text, rule.value)} IS NOT NULL"
        if rule.rule_type is RuleType.ACCEPTED_VALUES:
            return " OR ".join(self._among(value, data_type, rule.values)) or "false"
        if kind is TypeCategory.TEXT and (read_as := self._read_as(rule)) != "string":
            bound = self._literal(rule.value, read_as)
            return f"coalesce({self.parsed(value, read_as)} {BOUNDS[rule.rule_type]} {bound}, false)"
        if not is_value(rule.value, kind):
            raise WrongTypeError(data_type)
        return f"{value} {BOUNDS[rule.rule_type]} {self._literal(rule.value, data_type or type_of_value(rule.value))}"

    def _read_as(self, bound: Rule) -> str:
        """Text is ordered as what it parses as, or else as what its bound is."""
        parsed = (
            rule.value
            for rule in self.quality.of(RuleType.PARSES_AS)
            if rule.folded == bound.folded and rule.where in (None, bound.where)
        )
        return next((each for each in parsed if is_value(bound.value, category(each))), type_of_value(bound.value))

    def _among(self, value: str, data_type: str | None, choices: Iterable[str]) -> list[str]:
        """Conditions of which one holds if it is among them. Those that are not of its type cannot be."""
        if data_type is None:
            text = f"CAST({value} AS STRING)"
            numbers = self._among(f"try_cast({text} AS DOUBLE)", "double", choices)
            return [*self._among(text, "string", choices), *(f"coalesce({each}, false)" for each in numbers)]
        listed = [self._literal(choice, data_type) for choice in choices if is_value(choice, category(data_type))]
        return [f"{value} IN ({', '.join(listed)})"] if listed else []

    def _literal(self, text: str, data_type: str) -> str:
        """The text is known to be a value of the type."""
        kind = category(data_type)
        if data_type == "float":
            return f"CAST({self.dialect.text(text)} AS FLOAT)"
        if kind in NUMBERS:
            return self.dialect.double(text.lstrip("+")) if kind is TypeCategory.FLOAT else text.lstrip("+")
        if kind in TIMES:
            as_type = "timestamp" if kind is TypeCategory.DATE and ":" in text else data_type
            return f"CAST({self.dialect.text(text)} AS {self.dialect.type(as_type)})"
        return text.lower() if kind is TypeCategory.BOOLEAN else self.dialect.text(text)

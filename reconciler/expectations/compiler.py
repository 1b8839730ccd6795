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


def _digits(number: str) -> str:
    """The significant ones in its text, which rounding always changes."""
    return f"trim(BOTH '0' FROM regexp_extract(replace({number}, '.', ''), '([0-9]+)', 1))"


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
            tests.append(f"{_digits(f'CAST({value} AS STRING)')} = {_digits(raw)}")
        if category(actual) is TypeCategory.TEXT and wanted == "timestamp_ntz":
            tests.append(f"NOT {self.dialect.matches(raw, ZONED)}")
        return " AND ".join(test for test in tests if test != ALWAYS)

    def stands_for(self, name: str) -> str | None:
        """The type in which a table would spell a frame's numbers, if the library's type spells them otherwise."""
        actual, declared = self._value_types.get(name), self.quality.types.get(name)
        if self.dtypes is None or actual == declared:
            return None
        if category(actual) is TypeCategory.FLOAT and category(declared) is TypeCategory.INTEGER:
            return "bigint"
        return declared if category(actual) is category(declared) is TypeCategory.DECIMAL else None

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
        if unknown := self._unknown(rule, rule.columns, rule.value if rule.rule_type is RuleType.EXPRESSION else None):
            test = f"CASE WHEN {unknown} THEN false ELSE {test} END"
        if not rule.where:
            return test
        unknown = self._unknown(rule, rule.where_columns, rule.where)
        first = f"WHEN {unknown} THEN false " if unknown else ""
        # Unlike OR, CASE never tries the test on a row that is not judged, where a cast could fail.
        return f"CASE {first}WHEN {self.condition(rule.where)} THEN {test} ELSE true END"

    def condition(self, text: str) -> str:
        """An expression or a `where`, for this engine."""
        return self.dialect.expression(self._resolved(text), self._in_condition, self._value_types)

    def _resolved(self, text: str) -> str:
        from reconciler.expectations.expressions import with_fields, with_time  # sqlglot is slow to import

        text = with_fields(text, self.fields) if self.fields else text
        return text if self.now is None else with_time(text, self.moment)

    def _unknown(self, rule: Rule, columns: Iterable[str], text: str | None) -> str | None:
        """True for a row of local data on which these cannot be worked out. Such a row is at fault."""
        if not self.dialect.is_local:
            return None
        found = [
            f"{self.raw(c)} IS NOT NULL AND {self.value(c)} IS NULL" for c in columns if self._outranks_type(rule, c)
        ]
        if text and (failure := self.dialect.failure(self._resolved(text), self._in_condition, self._value_types)):
            found.append(failure)
        return " OR ".join(found) or None

    def _outranks_type(self, rule: Rule, column: str) -> bool:
        """A file's text that does not parse is left to the type rule, unless that is milder than this one."""
        name = fold(column)
        if (
            not self.dialect.is_local
            or name not in self.casts
            or category(self.types.get(name)) is not TypeCategory.TEXT
        ):
            return False
        ranks = (each.severity.rank for each in self.quality.of(RuleType.TYPE) if each.folded == (name,))
        return rule.severity.rank > max(ranks, default=0)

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
            return self.judged(rule) if rule.rule_type is RuleType.MAX_ROWS else self._selected(rule)
        if rule.rule_type is RuleType.MAX_NULL_RATIO:
            present = self.value if self._outranks_type(rule, rule.columns[0]) else self._present
            return f"{self.judged(rule)} - count({self.if_judged(rule, present(rule.columns[0]))})"
        if rule.rule_type is RuleType.UNIQUE:
            key = self.key(rule)
            return f"count({key}) - count(DISTINCT {key}){self._plus_unknown(rule)}"
        return f"count(CASE WHEN NOT {self.passes(rule)} THEN 1 END)"

    def judged(self, rule: Rule) -> str:
        """An aggregate: how many rows its `where` selects, or may."""
        return self._selected(rule) + self._plus_unknown(rule)

    def _plus_unknown(self, rule: Rule) -> str:
        unknown = self._unknown(rule, rule.where_columns, rule.where)
        return f" + count(CASE WHEN {unknown} THEN 1 END)" if unknown else ""

    def _selected(self, rule: Rule) -> str:
        return f"count({self.if_judged(rule, '1')})" if rule.where else "count(*)"

    def key(self, rule: Rule) -> str:
        """Its columns as one value, which is NULL if any part is, or if the row is not judged."""
        values = [self.in_key(rule, column) for column in rule.columns]
        whole = " AND ".join(f"{value} IS NOT NULL" for value in values)
        key = values[0] if len(values) == 1 else f"CASE WHEN {whole} THEN {self.dialect.row(values)} END"
        return self.if_judged(rule, key)

    def in_key(self, rule: Rule, column: str) -> str:
        """Text that does not parse can still repeat."""
        value = self.value(column)
        if not self._outranks_type(rule, column):
            return value
        is_float = category(self.casts[fold(column)]) is TypeCategory.FLOAT  # adding zero takes the sign off -0.0
        return f"coalesce(CAST({value}{' + 0' * is_float} AS STRING), {self.raw(column)})"

    def if_judged(self, rule: Rule, value: str) -> str:
        if not rule.where:
            return value
        unknown = self._unknown(rule, rule.where_columns, rule.where)
        first = f"WHEN {unknown} THEN NULL " if unknown else ""
        return f"CASE {first}WHEN {self.condition(rule.where)} THEN {value} END"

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
        if meant := self.stands_for(rule.folded[0]):  # 12, not 12.0
            own = f"try_cast({value} AS {self.dialect.type(meant)})"
            text = f"CASE WHEN {own} = {value} THEN CAST({own} AS STRING) ELSE {text} END"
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

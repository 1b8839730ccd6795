"""What libraries make of values: guessed types, Python objects, lazy frames and checks in Python."""

import dataclasses
import pickle
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from reconciler import Check, Column, ContractError, ContractViolationError, DataContract

NAN = float("nan")
AWARE = datetime(2026, 1, 1, 5, tzinfo=UTC)
NAIVE = AWARE.replace(tzinfo=None)
MONTHS = pd.period_range("2026-01", "2026-02", freq="M")
PASSES, WRONG_TYPE = [], [("type", None)]


def objects(*cells):
    return pd.Series(cells, dtype=object)


def found(column, values):
    frame = pl.DataFrame({"a": values}) if isinstance(values, pl.Series) else pd.DataFrame({"a": values})
    return [(v.rule, v.rows_affected) for v in DataContract("t", "1", {"a": column}).validate(frame).violations]


@pytest.mark.parametrize(
    ("declared", "values", "expected"),
    [
        ("bigint", MONTHS, WRONG_TYPE),
        ("bigint", pd.Categorical(MONTHS), WRONG_TYPE),
        ("string", objects(*MONTHS), WRONG_TYPE),
        ("timestamp", [NAIVE], WRONG_TYPE),
        ("datetime64[ns, UTC]", [NAIVE], WRONG_TYPE),
        ("datetime64[ns]", [AWARE], WRONG_TYPE),
        ("timestamp_ntz", pl.Series([AWARE]), WRONG_TYPE),
        ("array<timestamp>", [[NAIVE]], WRONG_TYPE),
        (pa.timestamp("us"), [NAIVE], PASSES),
        (pl.Datetime("us", "UTC"), pl.Series([AWARE]), PASSES),
        (datetime, [NAIVE], PASSES),
        (datetime, [AWARE], PASSES),
        ("timestamp", objects(AWARE, NAIVE), WRONG_TYPE),
        ("timestamp", objects(AWARE, NAN, pd.NaT, pd.Timestamp(AWARE)), PASSES),
        ("timestamp_ntz", objects(NAIVE, 1), WRONG_TYPE),
        ("date", objects(date(2026, 1, 1), NAIVE), WRONG_TYPE),
        ("date", objects(date(2026, 1, 1), NAN, None), PASSES),
        ("array<date>", objects([date(2026, 1, 1)], None, [NAIVE]), WRONG_TYPE),
        ("struct<d:date>", objects({"d": date(2026, 1, 1)}, {"d": NAIVE}), WRONG_TYPE),
        ("double", objects(1.5, True), WRONG_TYPE),
        ("binary", objects(b"a", "b"), WRONG_TYPE),
        ("object", objects(Decimal("1.1"), "a"), PASSES),
        ("object", [1], WRONG_TYPE),
        ("category", pd.Categorical([1]), PASSES),
        ("string", [NAN, NAN], PASSES),
        ("array<int>", pl.Series([None], dtype=pl.String), PASSES),
        ("date", [], PASSES),
        ("string", [NAN, 1.0], WRONG_TYPE),
        ("int64", [1, None], PASSES),
        ("bigint", [1.5, float("inf"), 2.0**53, 1.0], [("type", 3)]),
        ("tinyint", [128, 127, None], [("type", 1)]),
        ("array<bigint>", pl.Series([[1]], dtype=pl.List(pl.Int32)), PASSES),
        ("array<int>", [[1]], WRONG_TYPE),
        ("array<string>", [[], []], PASSES),
        ("struct<x:bigint>", pl.Series([{"x": 1}], dtype=pl.Struct({"x": pl.Int32})), PASSES),
        ("struct<y:bigint>", [{"x": 1}], WRONG_TYPE),
        ("decimal(4,2)", pl.Series([Decimal("1.100")]), PASSES),
        ("decimal(4,2)", pl.Series([Decimal("1.101"), Decimal(100), Decimal(1)]), [("type", 2)]),
        ("varchar(2)", ["éé", "abc", "ab  ", None], [("type", 1)]),
        ("char(1)", pd.Categorical(["a", "bc"]), [("type", 1)]),
    ],
)
def test_types(declared, values, expected):
    column = pickle.loads(pickle.dumps(dataclasses.replace(Column(dtype=declared), pii=False)))
    assert found(column, values) == expected


class Money:
    def __init__(self, amount):
        self.amount = amount

    def __eq__(self, other):
        return isinstance(other, Money) and self.amount == other.amount

    __hash__ = None


class Hashed(Money):
    def __hash__(self):
        return hash(self.amount)


@pytest.mark.parametrize("make", [lambda n: UUID(int=n), Money, Hashed])
def test_equal_objects_repeat(make):
    cells = [make(1), make(2), make(1), None]
    for values in (objects(*cells), pl.Series(cells, dtype=pl.Object)):
        assert found(Column(nullable=False, checks=[Check.unique()]), values) == [("not_null", 1), ("unique", 1)]


def test_a_blank_column_breaks_only_rules_about_nulls():
    dated = Check.expression("a IS NULL OR year(a) > 2000 AND a + INTERVAL 1 DAY < now() AND length(a) > 1")
    assert found(Column(nullable=False, checks=[Check.less_than("2026-01-01"), dated]), [NAN]) == [("not_null", 1)]
    contract = DataContract("t", "1", {"a.b": Column("int")})
    assert contract.validate(pd.DataFrame({"a": [NAN]})).passed


def test_isnan_sees_what_other_rules_take_for_null():
    assert found(Column(checks=[Check.expression("NOT isnan(a)", name="e")]), pl.Series([NAN, None, 1.0])) == [("e", 1)]


def test_a_value_that_does_not_fit_is_quarantined():
    contract = DataContract("t", "1", {"a": Column("int")}, on_quality_fail="quarantine")
    good, held = contract.split(pd.DataFrame({"a": [1, None, 2.5]}))
    assert (len(good), held.to_dict("records")) == (2, [{"a": 2.5, "_broken_rules": ["a_type"]}])


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("bigint", ["1.0", "-2.00", "3"], ["1.5", "1.23457E+11", "x"]),
        ("decimal(6,2)", ["1.25E+03", "0.100"], ["0.125", "1E+04"]),
        ("timestamp_ntz", ["2026-01-01", "2026-01-01 10:00:00"], ["2026-01-01 10:00:00Z", "2026-01-01T10:00:00-02:00"]),
        ("varchar(2)", ["ab"], ["abc"]),
        ("decimal(38,2)", ["12345678901234567.120", "-0", ".5", "5e-2"], ["12345678901234567.125", "1e-400"]),
    ],
)
def test_text_in_a_csv_fits_or_breaks_the_type_and_is_never_null(project, kind, good, bad):
    project.contract()
    project.write("t.quality.yaml", {"columns": {"a": {"type": kind, "nullable": False}}, "max_null_ratio": 0})
    Path("t.csv").write_text("\n".join(["a", *good, *bad]))
    (violation,) = project.json("check", "contracts/t", "--data", "t.csv").json["tables"][0]["violations"]
    assert (violation["rule"], violation["rows_affected"], violation["examples"]) == ("type", len(bad), sorted(bad))


def test_a_lazy_frame_stays_lazy_and_only_what_is_read_is_computed():
    contract = DataContract("t", "1", {"a": Column(checks=[Check.less_than(2)])}, on_quality_fail="quarantine")
    lazy = pl.LazyFrame({"a": [1, 2], "text": ["x", "y"]})
    failing = lazy.head(1).with_columns(pl.col("text").cast(pl.Int64))
    assert contract.enforce(failing) is failing
    assert [part.collect()["text"].to_list() for part in contract.split(lazy)] == [["x"], ["y"]]


@pytest.mark.parametrize(
    ("make", "positive"),
    [
        (lambda data: pd.DataFrame(data, index=[7, 7, 3, 2, 1]), lambda values: values.map(lambda n: int(n) > 0)),
        (pl.DataFrame, lambda values: values > 0),
        (pl.LazyFrame, lambda values: [n > 0 for n in values]),
        (pa.table, lambda values: pc.greater(values, 0)),
    ],
)
def test_a_function_judges_a_column_as_any_rule_does(make, positive):
    check = Check(positive, name="positive", where="b")
    columns = {"a": Column(checks=[check], null_values=[-1]), "b": Column(), "c": Column(checks=[check])}
    contract = DataContract("t", "1", columns, on_quality_fail="quarantine")
    frame = make({"a": [1, None, -1, -2, -3], "b": [True, True, True, True, False], "c": [1] * 5})
    (violation,) = contract.validate(frame).violations
    assert (violation.column, violation.rule, violation.rows_affected) == ("a", "positive", 1)
    assert float(violation.examples[0]) == -2
    held = contract.split(frame)[1]
    assert pa.table(held.collect() if make is pl.LazyFrame else held)["_broken_rules"].to_pylist() == [["positive"]]


def test_a_function_may_judge_the_whole_frame_and_answer_once():
    def ordered(frame):
        return frame["low"] <= frame["high"]

    checks = [Check(ordered), Check(lambda frame: frame["low"].sum() > 9, name="enough", message="Too little")]
    contract = DataContract("t", "1", checks=checks, on_quality_fail="quarantine")
    frame = pd.DataFrame({"low": [1, 5], "high": [2, 3]})
    assert [v.message for v in contract.validate(frame).violations] == [
        "'enough' does not hold: Too little.",
        "'ordered' does not hold in 1 of 2 row(s).",
    ]
    assert [v.rule for v in contract.validate(frame.head(0)).violations] == ["enough"]
    with pytest.raises(ContractViolationError, match="enough"):
        contract.split(frame)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda values: values.astype(int) > 0, "it raised ValueError$"),
        (lambda values: None, "must return True or False"),
        (lambda values: values.str.len(), "must return True or False"),
        (lambda values: values.to_frame() > "", "must return True or False"),
        (lambda values: values.head(1) > "", "for each row"),
        (lambda values: values.sort_values() > "b", "in order"),
    ],
)
def test_a_function_that_gives_no_verdict_is_never_a_pass(function, message):
    contract = DataContract("t", "1", {"a": Column(pii=True, checks=[Check(function)])})
    with pytest.raises(ContractError, match=message):
        contract.validate(pd.DataFrame({"a": ["secret", "a"]}))


@pytest.mark.parametrize("make", [lambda: Column("int", dtype="int"), lambda: Check("a > 0"), lambda: Check(len, "n")])
def test_a_wrong_spelling_is_refused(make):
    with pytest.raises(ContractError):
        make()


def test_objects_keep_their_identity_and_their_size():
    unique = Column(checks=[Check.unique()])
    assert found(unique, objects(1, "1", 1.5, "1.5")) == PASSES
    assert found(unique, objects(1, "1", 1)) == [("unique", 1)]
    assert found(Column("decimal(38,0)", checks=[Check.greater_than(1)]), [2**70, 1, None]) == [("greater_than", 1)]
    assert found(Column("decimal(38,0)"), [10**38, 1]) == WRONG_TYPE


def test_whole_numbers_that_are_read_as_text_still_have_to_fit_their_type():
    column = Column("tinyint", checks=[Check.expression("a IS NULL OR cast(a AS STRING) <> ''")])
    assert found(column, [128, None]) == [("type", 1)]


def test_a_period_is_not_the_number_that_stores_it():
    assert found(Column(checks=[Check.expression("a IS NOT NULL")]), MONTHS) == PASSES
    with pytest.raises(ContractError, match=r"which is pandas\.period"):
        found(Column(checks=[Check.expression("a > 5")]), MONTHS)


@pytest.mark.parametrize(
    ("rules", "broken"),
    [
        ("primary_key: [a]", {"not_null": 2, "unique": 1}),
        ("rules: [{columns: [a, b], unique: true}]", {"unique": 1}),
        ("rules: [{column: a, at_least: 0, max_null_ratio: 0.1}]", {"at_least": 2, "max_null_ratio": 2}),
        ("rules: [{column: a, at_least: 0, nullable: false, unique: true, severity: warn}]", {}),
        ("rules: [{column: b, at_least: 2, max_null_ratio: 0, where: a < 0}]", {"at_least": 2, "max_null_ratio": 2}),
        ("rules: [{max_rows: 0, min_rows: 0, where: a < 0}]", {"max_rows": None}),
        ("rules: [{min_rows: 2, where: a > 0}]", {"min_rows": None}),
        ("expressions: [{name: e, expression: a IS NULL OR a > 0}]", {"e": 2}),
    ],
)
def test_text_that_does_not_parse_escapes_no_rule_that_is_stricter_than_its_type(project, rules, broken):
    project.contract()
    project.write("t.quality.yaml", f"columns: {{a: {{type: double, severity: warn}}, b: {{}}}}\n{rules}")
    Path("t.csv").write_text("a,b\n-1x,1\n-1x,1\n1,1\n")
    violations = project.json("check", "contracts/t", "--data", "t.csv").json["tables"][0]["violations"]
    assert {each["rule"]: each["rows_affected"] for each in violations} == {"type": 2, **broken}

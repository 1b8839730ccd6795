"""The Python interface, and what is said about rules that are wrong."""

import dataclasses
import pickle
import subprocess
import sys
from decimal import Decimal
from uuid import UUID

import pandas as pd
import polars as pl
import pytest

from reconciler import Check, Column, ContractError, ContractViolationError, DataContract
from tests.support.paths import ROOT

ORDERS = DataContract(
    name="orders",
    version="1.0",
    columns={
        "amount": Column("float64", nullable=False, checks=[Check.greater_than(0)]),
        "email": Column("string", pii=True, checks=[Check.matches("@")]),
        "status": Column("object", checks=[Check.isin(["open"], severity="warn")]),
    },
    checks=[Check.expression("amount < 5 OR email LIKE '%.com'", name="large")],
)


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


def test_enforce_raises_once_with_everything_and_no_personal_value(caplog):
    frame = pd.DataFrame({"AMOUNT": [9.0, -2.0, None], "email": ["secret", "a@b", None], "status": ["lost"] * 3})
    with pytest.raises(ContractViolationError) as raised:
        ORDERS.enforce(frame)
    fault = pickle.loads(pickle.dumps(raised.value))
    assert (fault.contract_name, fault.version) == ("orders", "1.0")
    assert [(v.column, v.rule, v.rows_affected, v.examples) for v in fault.violations] == [
        ("amount", "not_null", 1, ()),
        ("amount", "greater_than", 1, ("-2.0",)),
        ("email", "pattern", 1, ()),
        ("amount, email", "large", 2, ()),
    ]
    assert "secret" not in f"{fault} {fault!r} {caplog.text}"
    assert "'status' is not one of 'open' in 3 of 3 row(s). Such as: 'lost'." in caplog.text
    assert ORDERS.validate(frame) == fault.result


def test_data_with_only_warnings_is_returned_as_it_is():
    frame = pl.DataFrame({"amount": [1.0], "email": [None], "status": pl.Series(["lost"], dtype=pl.Categorical)})
    assert ORDERS.enforce(frame) is frame


@pytest.mark.parametrize(
    ("declared", "values", "fits"),
    [
        ("int64", pd.Series([1], dtype="int32"), True),
        ("int", pd.Series([1]), False),
        (int, pd.Series([1, None], dtype="Int64"), True),
        ("double", pd.Series([1]), False),
        ("datetime64[ns]", pd.to_datetime(pd.Series(["2026-01-01"])), True),
        ("string", pd.Series(["a"], dtype="category"), True),
        ("string", pd.Series(["a", 1]), False),
        ("bool", pd.Series([None, None]), True),
        ("array<bigint>", pd.Series([[1]]), True),
    ],
)
def test_types(declared, values, fits):
    assert DataContract("t", "1", {"c": Column(declared)}).validate(pd.DataFrame({"c": values})).passed is fits


def test_an_empty_frame_and_one_with_none_of_the_columns():
    contract = DataContract("t", "1", {"c": Column("string", False)}, min_row_count=1, max_null_rate=0)
    assert [v.rule for v in contract.validate(pd.DataFrame({"c": pd.Series(dtype=str)})).violations] == ["min_rows"]
    assert [v.rule for v in contract.validate(pd.DataFrame()).violations] == ["required", "min_rows"]


def test_split_keeps_the_index_and_still_raises_for_abort_and_whole_table_rules():
    def contract(*checks):
        return DataContract("t", "1", {"n": Column(checks=[Check.less_than(3), *checks])}, on_quality_fail="quarantine")

    frame = pd.DataFrame({"n": [1, 5, 1]}, index=[7, 7, 8])
    good, held = contract().split(frame)
    assert (list(good.index), held.to_dict("index")) == ([7, 8], {7: {"n": 5, "_broken_rules": ["n_less_than"]}})
    assert [len(part) for part in contract().split(good)] == [2, 0]
    assert [len(part) for part in DataContract("t", "1", {"n": Column()}).split(frame)] == [3, 0]
    for check in (Check.unique(), Check.greater_than(1, severity="abort")):
        with pytest.raises(ContractViolationError) as raised:
            contract(check).split(frame)
        assert [v.rule for v in raised.value.violations] == [check.rule]


@pytest.mark.parametrize("check", [Check.matches("(?=a)"), Check.expression("hash(s) > 0"), Check.expression("s")])
def test_a_rule_that_cannot_run_locally_never_passes_for_checked(check):
    with pytest.raises(ContractError, match=r"cannot be run on this data|failed on a value"):
        DataContract("t", "1", {"s": Column(checks=[check])}).validate(pd.DataFrame({"s": ["a"]}))


def test_a_rule_that_fails_on_a_value_is_named_and_stops_nothing_if_it_only_warns():
    def contract(severity):
        dated = Check.expression("cast(s AS DATE) IS NOT NULL", name="dated", severity=severity)
        return DataContract("t", "1", {"s": Column(nullable=False)}, checks=[dated])

    frame = pd.DataFrame({"s": ["secret", None]})
    result = contract("warn").validate(frame)
    assert (result.not_checked, [v.rule for v in result.violations]) == (("dated",), ["not_null"])
    with pytest.raises(ContractError, match="'dated': it failed on a value") as raised:
        contract("abort").validate(frame)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "check", "values"),
    [
        ("Änderung", Check.greater_than(1), [1, 2]),
        ("id", Check.matches("1$"), [UUID(int=1), UUID(int=2)]),
        ("n", Check.parses_as("tinyint"), [1, 300]),
        ("at", Check.less_than(pd.Timestamp("2026").as_unit("ns").to_numpy()), pd.to_datetime(["2025", "2027"])),
    ],
)
def test_one_of_two_rows_breaks_the_rule(name, check, values):
    result = DataContract("t", "1", {name: Column(checks=[check])}).validate(pd.DataFrame({name: values}))
    assert [v.rows_affected for v in result.violations] == [1]


def test_a_null_rate_at_its_limit_passes_even_in_a_column_with_no_name():
    assert DataContract("t", "1", max_null_rate=1 / 3).validate(pd.DataFrame({"": [None, 1, 2]})).passed


@pytest.mark.parametrize("value", ["secret\udc80", Decimal(1) / 3 * Decimal("1e-20")], ids=["text", "decimal"])
def test_a_column_that_cannot_be_read_is_named(value):
    with pytest.raises(ContractError, match="The column 'c'") as raised:
        DataContract("t", "1", {"c": Column()}).validate(pd.DataFrame({"c": pd.Series([value], dtype=object)}))
    assert "secret" not in repr(raised.value)


@pytest.mark.parametrize(
    "make", [lambda: Column("int", [Check.unique()]), lambda: Column(checks=len), lambda: Check.unique(["a", "b"])]
)
def test_a_misplaced_argument_is_refused(make):
    with pytest.raises(ContractError):
        make()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"version": "new"}, "version"),
        ({"max_null_rate": 5}, "0.05"),
        ({"columns": {"a": Column("dubble")}}, "Did you mean 'double'"),
        ({"columns": ["amount"]}, "from each name to a Column"),
        ({"columns": {"a": "double"}}, "not described by a Column"),
        ({"columns": {"a": Column("int", checks=[Check.less_than("1; DROP")])}}, "cannot be compared"),
        ({"columns": {"amount": Column()}, "checks": [Check.expression("amout > 0")]}, "Did you mean 'amount'"),
        ({"checks": [Check.greater_than(0)]}, "needs a column"),
    ],
)
def test_a_wrong_contract_is_refused_when_it_is_made(arguments, message):
    with pytest.raises(ContractError, match=message):
        DataContract(**{"name": "t", "version": "1.0.0"} | arguments)


def test_a_contract_is_a_value():
    assert {pickle.loads(pickle.dumps(ORDERS)), ORDERS} == {ORDERS}
    with pytest.raises(dataclasses.FrozenInstanceError):
        ORDERS.version = "2"
    with pytest.raises(TypeError):
        ORDERS.columns["other"] = Column()


def test_load_gathers_the_bundle_and_holds_a_pin(project):
    project.contract(annotations={"policy": "ignore", "columns": {"email": {"pii": True}}})
    project.write("t.quality.yaml", "{_metadata: {contract_version: '2.3'}, columns: {email: {pattern: '@'}}}")
    contract = DataContract.load("contracts/t", version="2")
    assert (contract.name, contract.version, contract.columns["email"].pii) == ("t", "2.3", True)
    (violation,) = contract.validate(pd.DataFrame({"email": ["secret"]})).violations
    assert (violation.examples, str(violation.source)) == ((), "t.quality.yaml:1")
    for pin, message in (("1", "is at version 2.3, and is pinned to 1"), ("2.4", "older")):
        with pytest.raises(ContractError, match=message):
            DataContract.load("contracts/t", version=pin)


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        *(
            (f'expressions: [{{name: e, expression: "{text}"}}]', "bad-rule")
            for text in ("a > 0; DROP TABLE t", "a > 0) OR (1 = 1", "a + 1", "a", "a > 0, a < 9", "a > 0 AS b")
        ),
        *(
            (f'expressions: [{{name: e, expression: "{text}"}}]', "bad-rule")
            for text in (
                "max(a) > 0",
                "a IN (SELECT 1)",
                "rand() > a",
                "`rand`() > a",
                "a > 0 -- why",
                "upper(a)",
                "a RLIKE '('",
            )
        ),
        ("expressions: [{name: e, expression: b > 0}]", "unknown-column"),
        ("  b: {pattern: '[a-'}", "bad-rule"),
        ("  b: {pattern: '(?P<x>a)'}", "bad-rule"),
        ("  b: {type: 'int) OR (1'}", "bad-rule"),
        ("  b: {type: date, at_most: 2026-02-30}", "bad-rule"),
        ("  b: {parses_as: string}", "bad-rule"),
        ("max_null_ratio: 5", "bad-rule"),
        ("foreign_keys: [{columns: a, references: customers}]", "bad-name"),
    ],
)
def test_a_wrong_rule_is_an_error_with_its_file_and_line(project, rule, code):
    project.contract()
    project.write("t.quality.yaml", f"columns:\n  a: {{type: int}}\n{rule}")
    run = project.json("validate")
    assert (run.code, run.codes, run.finding(code)["source"]) == (1, [code], "t.quality.yaml:3")
    assert run.finding(code)["suggestion"]
    with pytest.raises(ContractError, match=r"t\.quality\.yaml:3"):
        DataContract.load("contracts/t")


def test_importing_loads_no_frame_library_and_not_the_sdk():
    loaded = python("-c", "import sys; from reconciler import DataContract; print(*sys.modules)").split()
    assert not {"pandas", "polars", "pyarrow", "pyspark", "duckdb", "sqlglot", "databricks"} & set(loaded)


def test_the_example_loads_good_data_and_is_stopped_by_each_fault():
    good, renamed, short, nulls = python(ROOT / "examples/pipeline.py").strip().split("\n\n")
    assert "Loaded 196 rows." in good
    assert "raw_orders 1.0.0:\n  The column 'amount' is missing. Did you mean 'amount_usd'?" in renamed
    assert "raw_orders 1.0.0:\n  There are 50 row(s), and at least 100 are required." in short
    assert "orders 2.1.0:\n  'email' is null in 40 of 196 row(s), or 20.41%; the limit is 5%." in nulls

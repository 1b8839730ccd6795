"""The same values get the same verdict wherever they are held, each engine giving them the types that it would."""

import csv
import random
from contextlib import nullcontext
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from reconciler import Check, Column, ContractError, DataContract
from tests.support.spark import spark_for_small_queries

pytestmark = pytest.mark.xdist_group("spark")

POOLS = {
    "id": ("bigint", [1, 2, 3, 12, -4]),
    "code": ("string", ["a", "abc", "abc  ", "abcd", "éèê"]),
    "price": ("decimal(12,2)", [Decimal("1.10"), Decimal("-0.25"), Decimal("1250.00")]),
    "x": ("double", [0.5, 1.005, 3.0]),
    "day": ("date", [date(2025, 12, 31), date(2026, 6, 1)]),
}
RULES = """
columns:
  id: {type: bigint, nullable: false, pattern: '^[0-9]+$', unique: true, tolerance: 1}
  code: {type: varchar(3), accepted_values: [a, abc], where: id > 1}
  price: {type: "decimal(12,2)", greater_than: 0, max_null_ratio: 0.3}
  x: {type: double, at_most: 2, tolerance: 25%}
  day: {type: date, at_least: 2026-01-01}
rules:
  - {columns: [id, code], unique: true, where: price > 0}
  - {min_rows: 1, max_rows: 3, where: "day > '2026-01-01'"}
expressions:
  - {name: rounded, expression: "round(x, 2) <> 1.01", where: x IS NOT NULL}
  - {name: dated, expression: day IS NULL OR year(day) = 2026 OR length(code) = 1}
"""


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with spark_for_small_queries(tmp_path_factory.mktemp("warehouse")) as session:
        yield session


def counted(result):
    return {each.name: each.rows_affected for each in result.violations}


def checked(bench, *arguments):
    run = bench.json("check", "contracts/u", *arguments)
    assert run.json["complete"], run.out
    return {each["name"]: each["rows_affected"] for each in run.json["tables"][0]["violations"]}


@pytest.mark.parametrize(("seed", "size"), [(0, 0), (1, 8), (4, 30)])
def test_frames_files_spark_and_a_table_agree(bench, spark, seed, size):
    chance = random.Random(seed)
    columns = {name: chance.choices([None, *pool], k=size) for name, (_, pool) in POOLS.items()}
    columns[list(POOLS)[seed]] = [None] * size
    rows = [row for row in zip(*columns.values(), strict=True) if any(row)]  # a CSV's empty rows are skipped
    columns = {name: [row[position] for row in rows] for position, name in enumerate(POOLS)}
    schema = ", ".join(f"{name} {kind}" for name, (kind, _) in POOLS.items())
    bench.sql(f"CREATE TABLE main.s.u ({schema})")
    if rows:
        cells = (", ".join("NULL" if cell is None else f"'{cell}'" for cell in row) for row in rows)
        bench.sql(f"INSERT INTO main.s.u VALUES ({'), ('.join(cells)})")
    bench.contract("u")
    bench.write("u.quality.yaml", RULES)
    expected = checked(bench)
    assert expected.get("code_type", 0) == columns["code"].count("abcd")
    assert expected

    # As if read from a CSV: a blank column is floating, and so are whole numbers with a blank among them.
    guessed = pd.DataFrame(
        {name: cells if any(cells) else [float("nan")] * len(rows) for name, cells in columns.items()}
    )
    guessed.to_parquet("u.parquet")
    guessed.to_csv("saved.csv", index=False)
    with Path("u.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(POOLS), *rows])
    frames = {
        "pandas": guessed,
        "polars": pl.DataFrame(columns),
        "lazy": pl.LazyFrame(columns),
        "arrow": pa.table(columns),
        "spark": spark.createDataFrame(pa.table(columns), schema.replace("(12,2)", "(38,18)")),
        "spark from parquet": spark.read.parquet(str(Path("u.parquet").absolute())),
    }
    contract = DataContract.load("contracts/u")
    found = {name: counted(contract.validate(frame)) for name, frame in frames.items()}
    found |= {name: checked(bench, "--data", name) for name in ("u.parquet", "u.csv", "saved.csv")}
    assert found == dict.fromkeys(found, expected)


def test_values_inside_arrays_maps_and_structs_are_judged_alike(spark):
    wide = pa.decimal128(38, 3)
    table = pa.table(
        {
            "a": pa.array([[[1.0, None, float("nan")]], [[1.5]], None]),
            "m": pa.array([[("abc", 1)], [("abcd", None)], []], pa.map_(pa.string(), pa.int32())),
            "s": pa.array([{"d": Decimal("1.1")}, {"d": Decimal("1.111")}, {"d": None}], pa.struct([("d", wide)])),
        }
    )
    types = {"a": "array<array<int>>", "m": "map<varchar(3),bigint>", "s": "struct<d:decimal(3,2)>"}
    contract = DataContract("t", "1", {name: Column(kind, pii=True) for name, kind in types.items()})
    for frame in (table, spark.createDataFrame(table)):
        assert counted(contract.validate(frame)) == {"a_type": 1, "m_type": 1, "s_type": 1}


def test_zones_on_spark_and_in_the_parquet_that_it_writes(spark, project):
    moment = "'2026-01-01 10:00:00'"
    frame = spark.sql(f"SELECT TIMESTAMP_NTZ {moment} AS naive, TIMESTAMP {moment} AS aware")
    frame.write.parquet(str(Path("written").absolute()))
    (written,) = (Path("written").absolute()).glob("*.parquet")
    local = pd.DataFrame({"naive": [datetime(2026, 1, 1)], "aware": [datetime(2026, 1, 1, tzinfo=UTC)]})
    project.contract("u")
    for kind, wrong in (("timestamp", "naive_type"), ("timestamp_ntz", "aware_type")):
        project.write("u.quality.yaml", {"columns": {"naive": {"type": kind}, "aware": {"type": kind}}})
        found = [counted(DataContract.load("contracts/u").validate(each)) for each in (frame, local)]
        assert [*found, checked(project, "--data", written)] == [{wrong: None}] * 3
    assert DataContract("t", "1", {"aware": Column("datetime64[ns]")}).validate(frame).passed


def test_a_python_function_is_refused_on_spark(spark):
    contract = DataContract("t", "1", {"id": Column(checks=[Check(lambda ids: ids > 0, name="positive")])})
    with pytest.raises(ContractError, match="'positive': it is a Python function, which runs only on pandas"):
        contract.validate(spark.range(1))


@pytest.mark.parametrize(
    ("column", "expression", "schema", "values", "broken"),
    [
        (Column("bigint"), "x IS NULL OR cast(x AS STRING) <> '1'", "bigint", [1, None, 2], 1),
        (Column(), "x IS NULL OR length(x) = 2 AND x LIKE '%2'", "bigint", [12, None, 2], 1),
        (Column(checks=[Check.matches(r"^\d+$"), Check.parses_as("int")]), "x > 0", "bigint", [1, None], 1),
        (Column(), "cast(x AS STRING) = '1.0'", "double", [1.0, 2.0], 1),
        (Column(), "cast(x AS STRING) = '1.0'", "double", [1.0, 2.5, None], 2),
        (
            Column("decimal(5,2)", checks=[Check.matches(r"\.\d\d$")]),
            "length(x) = 4",
            "decimal(38,18)",
            [Decimal("1.5"), Decimal(10)],
            1,
        ),
        (Column("decimal(5,2)", checks=[Check.matches(r"\.\d\d$")]), "x > 2", "decimal(38,18)", [Decimal("1.5")], 1),
        (Column(), "NOT isnan(x.a)", "struct<a:double>", [{"a": 1.0}, {"a": float("nan")}, {"a": None}], 1),
        (Column(), "'' IN (trim(x), ltrim(x), rtrim(x))", "string", ["\u00a0", "\u3000", " "], 2),
        (Column(), "upper(x) <> 'SS'", "string", ["ß", "s"], 1),
        (Column(), "cast(x AS DECIMAL(5, 2)) <> 1.01", "double", [1.005, 1.004, 1e-9], 1),
        (Column(), "x = 9007199254740992", "string", ["9007199254740993", "9007199254740992"], 1),
    ],
)
def test_values_are_spelled_and_converted_alike(spark, column, expression, schema, values, broken):
    contract = DataContract("t", "1", {"x": column}, checks=[Check.expression(expression, name="e")])
    remote = spark.createDataFrame([(each,) for each in values], f"x {schema}")
    for frame in (remote, remote.toArrow(), pd.DataFrame({"x": values}), pl.DataFrame({"x": values})):
        assert counted(contract.validate(frame)) == {"e": broken}, type(frame)


@pytest.mark.parametrize(
    ("condition", "fails"),
    [
        ("1 / z > 1", True),
        ("coalesce(1 % z, 0) = 0", True),
        ("1 / z > 1 OR z = 0", True),
        ("s > 5 OR z = 0", True),
        ("cast(s AS INT) IS NULL", True),
        ("CASE z WHEN 0 THEN 1 / z END IS NULL", True),
        ("try_cast(s AS INT) IS NULL", False),
        ("z = 0 OR 1 / z > 1", False),
        ("NOT (z <> 0 AND s > 1)", False),
        ("if(z = 0, 1, 1 / z) = 1", False),
        ("CASE WHEN z = 0 THEN true WHEN s > 1 THEN false ELSE 1 / z > 1 END", False),
        ("coalesce(z, 1 / z) = 0", False),
        ("1 / nullif(z, 0) IS NULL AND n / z IS NULL", False),
    ],
)
def test_a_row_that_fails_spark_breaks_the_rule_elsewhere(spark, condition, fails):
    checks = [Check.expression(condition, name="e"), Check.expression("true", name="w", where=condition)]
    contract = DataContract("t", "1", checks=[*checks, Check.unique("z", where=condition)])
    remote = spark.createDataFrame([(0, "abc", None)], "z int, s string, n int")
    assert counted(contract.validate(remote.toArrow())) == ({"e": 1, "w": 1, "z_unique": 1} if fails else {})
    with pytest.raises(ContractError, match="Spark failed") if fails else nullcontext():
        assert contract.validate(remote).passed

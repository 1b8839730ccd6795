"""The same rules give the same counts on pandas, Polars, Arrow and Spark as in plain Python."""

import math
import random
import re
from dataclasses import replace
from datetime import date
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from reconciler import Check, Column, ContractError, DataContract
from reconciler.expectations import translation
from reconciler.expectations.expressions import as_spark_reads
from tests.support.spark import spark_for_small_queries

pytestmark = pytest.mark.xdist_group("spark")

POOLS = {
    "n": [None, -1, 0, 1, 2, 7, 2**40],
    "x": [None, math.nan, math.inf, -1.0, -0.0, 0.0, 0.1, 0.3, 2.5, 1e300],
    "s": [None, "", "n/a", "AB1", "AB1\n", "ab", "it's", "a\\b", "${x}", "é", "A\rB", "A\x0bB", "12"],
    "raw": [None, "n/a", "1", " 12 ", "1.5", "1e3", "+7", "0x1F", "99999999999", "2026-02-28", "2026-02-30", "2026"],
    "the day": [None, date(2025, 12, 31), date(2026, 1, 1), date(2026, 6, 15)],
    "price": [None, Decimal("0.10"), Decimal("2.50"), Decimal("-3.00")],
}
ARROW = pa.schema(
    zip(POOLS, [pa.int64(), pa.float64(), pa.string(), pa.string(), pa.date32(), pa.decimal128(5, 2)], strict=True)
)
SPARK = "n bigint, x double, s string, raw string, `the day` date, price decimal(5,2)"
PLACEHOLDERS = {"n": [-1], "x": [-1], "s": ["n/a", ""], "raw": ["n/a"]}
BOUNDS = {
    Check.greater_than: lambda a, b: a > b,
    Check.greater_than_or_equal_to: lambda a, b: a >= b,
    Check.less_than: lambda a, b: a < b,
    Check.less_than_or_equal_to: lambda a, b: a <= b,
}
# Each of Java's, and what it means in Python's.
PATTERNS = {"^[A-Z0-9]+$": "^[A-Z0-9]+$", r"\d": "[0-9]", "A.B": "A[^\r]B", r"\s": "[ \n\r\x0b]", r"['\\]": r"['\\]"}
PARSERS = {
    "int": lambda text: text in ("1", " 12 ", "+7", "2026"),
    "double": lambda text: text in ("1", " 12 ", "+7", "1.5", "1e3", "99999999999", "2026"),
    "date": lambda text: text == "2026-02-28",
}
EXPRESSIONS = {
    "n < x": lambda r: None not in (r["n"], r["x"]) and r["n"] < r["x"],
    "x IS NULL OR x BETWEEN 0 AND 1": lambda r: r["x"] is None or 0 <= r["x"] <= 1,
    "length(s) > 2 OR n = 7": lambda r: len(r["s"] or "") > 2 or r["n"] == 7,
    "`the day` <= current_date()": lambda r: r["the day"] is not None and r["the day"] <= date.today(),
}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with spark_for_small_queries(tmp_path_factory.mktemp("warehouse")) as session:
        yield session


def local_frames(rows):
    table = pa.Table.from_pylist(rows, ARROW)
    return {
        "arrow": table,
        "polars": pl.from_arrow(table),
        "pandas": table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get),
    }


def on_spark(spark, rows):
    return spark.createDataFrame(pa.Table.from_pylist(rows, ARROW), SPARK)


def random_case(seed):
    """A contract, rows, and for each rule the rows that plain Python finds against it."""
    chance = random.Random(seed)
    rows = [{name: chance.choice(pool) for name, pool in POOLS.items()} for _ in range(chance.choice([1, 30, 60]))]
    missing = {name: values for name, values in PLACEHOLDERS.items() if chance.random() < 0.5}
    clean = [{k: None if v != v or v in missing.get(k, ()) else v for k, v in row.items()} for row in rows]
    checks, against = {name: [] for name in POOLS}, {}

    def add(column, check, holds):
        checks[column].append(check)
        against[column, check.rule] = [i for i, r in enumerate(clean) if r[column] is not None and not holds(r[column])]

    for name in ("n", "x", "the day", "price"):
        for make in chance.sample(list(BOUNDS), 2):
            bound = chance.choice([v for v in POOLS[name][1:] if name != "x" or math.isfinite(v)])
            add(name, make(bound), lambda value, make=make, bound=bound: BOUNDS[make](value, bound))
    for name in ("n", "s", "price"):
        accepted = chance.sample(POOLS[name][1:], 2)
        add(name, Check.isin(accepted), accepted.__contains__)
    pattern, parsed = chance.choice(list(PATTERNS)), chance.choice(list(PARSERS))
    add("s", Check.matches(pattern), re.compile(PATTERNS[pattern]).search)
    add("raw", Check.parses_as(parsed), PARSERS[parsed])
    required = chance.sample(list(POOLS), 2)
    against |= {(name, "not_null"): [i for i, row in enumerate(clean) if row[name] is None] for name in required}
    shared = [Check.expression(text, name=f"e{n}") for n, text in enumerate(EXPRESSIONS)]
    for check, holds in zip(shared, EXPRESSIONS.values(), strict=True):
        against[None, check.name] = [i for i, row in enumerate(clean) if not holds(row)]
    counts = {rule: len(found) for rule, found in against.items()}

    keys = (["n"], [chance.choice(list(POOLS)[1:])], chance.sample(list(POOLS), 2))
    whole = [Check.unique(*key, severity="warn") for key in keys]
    for check in whole:
        keys = [key for row in clean if None not in (key := tuple(row[name] for name in check.columns))]
        counts[", ".join(check.columns), "unique"] = len(keys) - len(set(keys))
    columns = {
        name: Column(None, name not in required, checks[name], pii=True, null_values=missing.get(name, ()))
        for name in POOLS
    }
    contract = DataContract("t", "1.0", columns, checks=[*shared, *whole], on_quality_fail="quarantine")
    return contract, rows, {rule: n for rule, n in counts.items() if n}, {i for bad in against.values() for i in bad}


def counted(result):
    found = (*result.violations, *result.warnings)
    return {(None if re.fullmatch(r"e\d+", v.rule) else v.column, v.rule): v.rows_affected for v in found}


@pytest.mark.parametrize("seed", range(8))
def test_every_engine_counts_as_plain_python_does(spark, seed):
    contract, rows, expected, _ = random_case(seed)
    frames = {**local_frames(rows), "spark": on_spark(spark, rows)}
    assert {name: counted(contract.validate(f)) for name, f in frames.items()} == dict.fromkeys(frames, expected)


@pytest.mark.parametrize("seed", [5])
def test_split_puts_each_row_in_exactly_one_part(spark, seed):
    contract, rows, counts, bad = random_case(seed)
    for name, frame in {**local_frames(rows), "spark": on_spark(spark, rows)}.items():
        good, held = contract.split(frame)
        good, held = (part.toArrow() if name == "spark" else pa.table(part) for part in (good, held))
        assert (len(good), len(held)) == (len(rows) - len(bad), len(bad)), name
        assert held["s"].to_pylist() == [rows[i]["s"] for i in sorted(bad)], name
        broken = sum(len(names) for names in held["_broken_rules"].to_pylist())
        assert broken == sum(n for (_, rule), n in counts.items() if rule != "unique"), name


def test_examples_and_null_rates_are_the_same_on_spark(spark):
    rows = [dict.fromkeys(POOLS) | {"n": n, "x": x} for n, x in [(-2, math.nan), (-1, None), (-1, 1.0), (3, 1.0)]]
    columns = {"n": Column("bigint", checks=[Check.greater_than(0), Check.unique()]), "x": Column("string")}
    contract = DataContract("t", "1", columns, min_row_count=5, max_null_rate=0.4)
    result = contract.validate(on_spark(spark, rows).select("n", "x"))
    assert result == contract.validate(local_frames(rows)["pandas"][["n", "x"]])
    assert {v.rule: (v.rows_affected, v.examples) for v in result.violations} == {
        "type": (None, ()),
        "min_rows": (None, ()),
        "greater_than": (3, ("-1", "-2")),
        "unique": (1, ("-1",)),
        "max_null_ratio": (2, ()),
    }


def test_a_value_that_fails_on_spark_is_not_quoted(spark):
    contract = DataContract("t", "1", checks=[Check.expression("cast(s AS INT) > 0")])
    with pytest.raises(ContractError, match="CAST_INVALID_INPUT") as fault:
        contract.enforce(spark.sql("SELECT concat('secret', id) AS s FROM range(1)"))
    assert "secret" not in str(fault.value)


TRANSLATED = [
    "n + 1 > 2 AND n - 1 < 6 OR -n * 2 >= 2",
    "n / 2 <= 0.5 AND n % 2 <> 0",
    "NOT (n <=> 1) AND n IS DISTINCT FROM 2 AND n NOT IN (7, 0)",
    "abs(price) > 1 AND floor(price) < ceil(price)",
    "CASE WHEN n > 1 THEN true WHEN s IS NULL THEN NULL ELSE if(x > 0, true, false) END",
    "coalesce(nullif(n, 1), 5) BETWEEN least(n, 2) AND greatest(n, 4)",
    "cast(price AS INT) = 2 OR try_cast(raw AS DOUBLE) = 1.5 OR cast(price AS DECIMAL(4, 1)) = 0.1",
    "s LIKE 'A_1%' OR s ILIKE 'Ab' OR s NOT LIKE '%a%'",
    r"s RLIKE '^[A-Z]+\\d$' OR s = 'it\'s' OR s = 'a\\b' OR s = '\a\b'",
    r"s RLIKE '\d' OR s RLIKE r'^\d+$'",
    "lower(s) = 'ab1' OR upper(s) = 'AB' OR length(trim(raw)) = 2",
    "concat(s, raw) IS NULL OR s || 'x' = 'abx'",
    "substring(s, 2, 1) = 'B' OR startswith(s, 'i') OR endswith(s, 'b') OR contains(s, '/')",
    "year(`the day`) = 2026 AND month(`the day`) = 1 AND day(`the day`) = 1",
    "datediff(`the day`, DATE '2026-01-01') > 0 OR date_add(`the day`, 1) = to_date('2026-01-01')",
    "`the day` + INTERVAL 1 DAY > '2026-01-01' AND `the day` < now()",
    "round(price) = 3 OR round(x, 1) = 0.3 OR round(n, -1) = 10",
    "isnan(x) OR isnan(n + 1)",
]


def test_every_form_that_is_translated_counts_as_on_spark(spark):
    chance = random.Random(0)
    rows = [{name: chance.choice(pool) for name, pool in POOLS.items()} for _ in range(300)]
    checks = [Check.expression(text, name=f"e{n}") for n, text in enumerate(TRANSLATED)]
    contract = DataContract("t", "1", {name: Column(pii=True) for name in POOLS}, checks=checks)
    expected = counted(contract.validate(on_spark(spark, rows)))
    assert counted(contract.validate(local_frames(rows)["arrow"])) == expected
    assert len(expected) == len(TRANSLATED)
    assert max(expected.values()) < len(rows)
    nodes = {type(node) for text in (*TRANSLATED, *ON_OTHER_VALUES) for node in as_spark_reads(text).walk()}
    assert nodes >= translation._PORTABLE


ON_OTHER_VALUES = [
    *(f"round({name}, {places}) {order} {name}" for name in "xfd" for places in (0, 2, -1) for order in "<>"),
    *("round(x, 2) = 1.01", "round(d, 1) = 10", "size(a) > 1", "size(a) < 1", "size(m) = 1", "size(s.a) = 2"),
]


def test_round_and_size_give_what_spark_gives_row_by_row(spark):
    numbers = [1.005, 2.675, -2.5, 0.5, 0.285, 9.995, 15.0, 0.49999999999999994, 1e-30, 1e30, math.inf, None]
    lists = [None, [], [None], [1, 2]] * 3
    table = pa.table(
        {
            "x": numbers,
            "f": pa.array(numbers, pa.float32()),
            "d": [Decimal(str(n)) for n in numbers[:6]] * 2,
            "a": lists,
            "m": pa.array([None, [], [("k", 1)]] * 4, pa.map_(pa.string(), pa.int64())),
            "s": [{"a": each} for each in lists],
        }
    )
    contract = DataContract(
        "t", "1", checks=[Check.expression(text, name=f"e{n}") for n, text in enumerate(ON_OTHER_VALUES)]
    )
    local, remote = contract.split(table)[1], contract.split(spark.createDataFrame(table))[1].toArrow()
    assert local["_broken_rules"].to_pylist() == remote["_broken_rules"].to_pylist()
    assert len(local) == len(table)


def test_the_quarantine_statements_run_on_spark(spark, project):
    target = {"catalog": "spark_catalog", "schema": "default"}
    project.write("project.yaml", {"defaults": target})
    project.write("raw.ingestion.yaml", {"target": target | {"table": "raw_orders"}})
    project.write("o.ingestion.yaml", {"target": target | {"table": "orders"}, "source": {"ref": "bronze.raw_orders"}})
    project.write(
        "o.quality.yaml",
        r"""
        on_quality_fail: quarantine
        min_rows: 1
        columns:
          id: {type: int, nullable: false}
          amount: {type: "decimal(6,2)", greater_than: 0, null_values: [-1, "it's ${x}"]}
          weight: {type: double, less_than: 10}
          code: {pattern: '^\d+$'}
          day: {type: date}
        expressions:
          - {name: not_future, expression: day <= current_date}
        """,
    )
    spark.sql("CREATE TABLE orders (note STRING, id INT, amount DECIMAL(6,2), weight DOUBLE, code STRING, day DATE)")
    spark.sql(
        r"""CREATE TABLE raw_orders AS SELECT * FROM VALUES
        ('1', '9.5', '1', '7', '2020-01-01', 'good'), ('2', '-1.0', 'NaN', NULL, '2020-01-01', 'placeholder'),
        ('3', 'it\'s $\{x}', NULL, '7', '2020-01-01', 'quoted'), ('4', 'many', '1', '7', '2020-01-01', 'cast'),
        ('5', '0', '1', 'd', '2020-01-01', 'two'), ('6', '1', '1', '7', NULL, 'unknown'),
        (NULL, '1', '1', '7', '2999-01-01', 'future') AS t(id, amount, weight, code, day, note)"""
    )
    script = project.run("render", "contracts/o", "--as", "quarantine").out
    assert "current_date" not in script
    assert "-- Not rendered: min_rows (it is about the whole table)" in script
    _, _, _ = map(spark.sql, script.removesuffix(";\n").split(";\n"))
    good = {row.note: (row.id, row.amount, row.weight) for row in spark.table("orders").collect()}
    assert good == {"good": (1, Decimal("9.5"), 1.0), "placeholder": (2, None, None), "quoted": (3, None, None)}
    assert sorted((row.note, row.amount, row[6]) for row in spark.table("orders_quarantine").collect()) == [
        ("cast", "many", ["amount_type"]),
        ("future", "1", ["id_not_null", "not_future"]),
        ("two", "0", ["amount_greater_than", "code_pattern"]),
        ("unknown", "1", ["not_future"]),
    ]

    for each in project.json("render", "contracts/o", "--as", "expectations").json["statements"]:
        condition = re.fullmatch(r"CONSTRAINT `\w+` EXPECT (.*) ON VIOLATION DROP ROW", each["statement"])[1]
        assert spark.table("orders").where(condition).count() == 3

    every = {name: {"type": kind} for name, kind in spark.table("orders").dtypes}
    project.write("o.quality.yaml", {"columns": every})
    spark.sql(project.json("render", "contracts/o", "--as", "quarantine").json["statements"][0]["statement"])
    assert spark.table("orders").count() == 3 + 5  # the star may be left with no column

    # Only Delta can run constraints, so they are parsed.
    project.write(
        "o.quality.yaml", "{constraints: true, primary_key: id, columns: {id: {at_least: 1, pattern: '\\d'}}}"
    )
    parser = spark._jsparkSession.sessionState().sqlParser()
    statements = project.json("render", "contracts/o").json["statements"]
    plans = [parser.parsePlan(each["statement"]).nodeName() for each in statements]
    assert plans == ["AddCheckConstraint", "AddCheckConstraint", "AlterColumns", "AddConstraint"]


def in_structs(contract, rows):
    """The same case with each column as a field, five deep, where a struct with only NULLs in it is NULL."""
    prefix = "É.the rest.c.d."
    inner = pa.struct(ARROW)
    for name in reversed(prefix.split(".")[1:-1]):
        inner = pa.struct([(name, inner)])
        rows = [{name: row} if row and any(value is not None for value in row.values()) else None for row in rows]
    path = "".join(f"`{part}`." for part in prefix.split(".")[:-1])
    checks = [
        replace(
            check,
            columns=tuple(prefix + name for name in check.columns),
            values=tuple(re.sub(r"\b[nxs]\b|`the day`", rf"{path}\g<0>", text) for text in check.values),
        )
        for check in contract.checks
    ]
    columns = {prefix + name: column for name, column in contract.columns.items()}
    return replace(contract, columns=columns, checks=checks), pa.table({"É": pa.array(rows, inner)}), prefix


@pytest.mark.parametrize("seed", range(3))
def test_fields_count_as_columns_do_on_every_engine(spark, seed):
    contract, rows, _, _ = random_case(seed)
    rows.append(dict.fromkeys(POOLS))
    expected = counted(contract.validate(local_frames(rows)["arrow"]))
    contract, table, prefix = in_structs(contract, rows)
    frames = [table, pl.from_arrow(table), pd.DataFrame(table.to_pylist()), spark.createDataFrame(table)]
    for frame in frames:
        found = counted(contract.validate(frame)).items()
        assert {(name and name.replace(prefix, ""), rule): n for (name, rule), n in found} == expected, type(frame)
    assert len({len(pa.table(contract.split(frame)[1])) for frame in frames[:3]}) == 1


def test_fields_in_a_table_of_their_structs_name_and_as_rendered(spark, project):
    target = {"catalog": "spark_catalog", "schema": "default", "table": "people"}
    project.write("p.ingestion.yaml", {"target": target, "source": "person"})
    columns = {"id": {}, "person": {"type": "struct<id:int,x:double>"}, "person.x": {"nullable": False}}
    columns["person.id"] = {"at_least": 1, "null_values": [-1]}
    project.write("p.quality.yaml", {"columns": columns})
    rows = "(1, (1, 1D)), (2, (0, 1D)), (3, (-1, 1D)), (4, (1, double('nan'))), (5, NULL)"
    spark.sql("CREATE TABLE person (id INT, person STRUCT<id: INT, x: DOUBLE>)")
    spark.sql(f"INSERT INTO person VALUES {rows}")
    spark.sql("CREATE TABLE people LIKE person")
    result = DataContract.load("contracts/p").validate(spark.table("person"))
    assert counted(result) == {("person.x", "not_null"): 2, ("person.id", "at_least"): 1}
    spark.sql(project.json("render", "--as", "quarantine").json["statements"][0]["statement"])
    kept = spark.table("person")
    for each in project.json("render", "--as", "expectations").json["statements"]:
        kept = kept.where(re.search("EXPECT (.*) ON VIOLATION", each["statement"])[1])
    assert [sorted(row.id for row in good.collect()) for good in (spark.table("people"), kept)] == [[1, 3]] * 2

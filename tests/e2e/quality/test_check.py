"""`check` on files and live tables, `render --as`, and `validate --base`."""

import os
import re
import unicodedata
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

from reconciler import DataContract
from tests.support.bench import BOT, MASK_BY_POLICY, ROWS, SET_MASK
from tests.support.paths import SAMPLES

RULES = """
columns:
  id: {type: int, nullable: false}
  amount: {type: "decimal(6,2)", greater_than: 0}
  email: {pattern: '@'}
"""
CSV = "id,amount,email\n1,2.5,a@b\nx,-1,secret\n,,\n"


def violations(run):
    return [(v["name"], v["rows_affected"]) for table in run.json["tables"] for v in table["violations"]]


def check_file(project, content, rules=RULES, name="d[1].csv"):
    project.contract(annotations={"columns": {"email": {"pii": True}}})
    project.write("t.quality.yaml", rules)
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    run = project.json("check", "contracts/t", "--data", name)
    assert "secret" not in run.out + run.err
    return run


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.encode("utf-16"),
        CSV.replace(",", "\t"),
        "\n ID ;Amount;EMAIL;\n\n1;2,5;a@b\n;;;\nx;-1;secret;\n",
        "sep=;\n" + CSV.replace(",", ";"),
        CSV.encode("utf-16-le"),
        "Orders, March\n\n" + CSV.replace(",", ";"),
        'id, amount, email\n1, 2.5, "a,@b"\nx, -1, secret\n',
        "id,amount,email\r1,2.5,a@b,\rx,-1,secret,",
    ],
)
def test_a_csv_as_people_save_it_reads_like_a_clean_one(project, content):
    run = check_file(project, content)
    assert (run.code, run.json["tables"][0]["rows"]) == (2, 2)
    assert violations(run) == [("id_type", 1), ("amount_greater_than", 1), ("email_pattern", 1)]
    assert run.json["tables"][0]["violations"][0]["examples"] == ["x"]


@pytest.mark.parametrize(
    ("content", "cause", "line"),
    [
        (None, "No such file", 1),
        ("\n\n", "empty", 1),
        (b"PK\x03\x04", "spreadsheet", 1),
        (b"PAR1 cut short", "not a whole Parquet", 1),
        ("id,amount,email\n1,2,Москва\n".encode("cp1251"), "not UTF-8", 2),
        ("id,amount,email\n1,2,é\n".encode() + b"1,2,\xe9\n", "not UTF-8", 3),
        ('{"id": 1, "email": "secret"}\n', "JSON", 1),
        ("1,2,secret\n" + CSV, "Line 2 looks like the header", 1),
        (CSV + CSV, "repeats the header", 5),
        ("id,amount,email\n1,2,5,\n1,2,a\n", "4 field(s)", 2),
        ("id,amount,email,\n1,2,5,secret\n", "4 field(s)", 2),
        ("id,amount,email\n1,secret\n", "2 field(s)", 2),
        ("id;amount;email\n1;1.200;a\n2;2,5;a\n", "may part thousands", 2),
        ("id,amount,email\n1,2,a\n1,2,5,secret\n", "4 field(s)", 3),
        ('id,amount,email\n1,2,"secret\n', "not CSV", 2),
        ("id,ID\n", "twice", 1),
        ("1,2,secret\n", "names none of the contract's columns", 1),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_cause_and_line(project, content, cause, line):
    run = check_file(project, content)
    assert (run.code, run.finding("bad-data-file")["source"]) == (1, f"d[1].csv:{line}")
    assert cause in run.finding("bad-data-file")["message"]


def test_accents_in_windows_1252_and_as_macos_writes_them(project):
    rules = {"columns": {"État": {"accepted_values": ["payé"]}}}
    run = check_file(project, "ÉTAT\npayé\n".encode("cp1252"), rules)
    assert (run.code, "Windows-1252" in run.finding("bad-data-file")["message"]) == (0, True)
    run = check_file(project, unicodedata.normalize("NFD", "État\npayé\n"), rules)
    assert r"Such as: 'paye\u0301'" in run.finding("violation")["message"]


def test_a_blank_line_in_a_single_column_is_null(project):
    run = check_file(project, 'id\n1\n\n2\n""\n\n', {"not_null": ["id"]})
    assert (run.json["tables"][0]["rows"], violations(run)) == (4, [("id_not_null", 2)])


def test_a_first_row_that_may_be_data_is_not_printed(project):
    run = check_file(project, "secret,1\n,2\n", {"not_null": ["email"], "max_null_ratio": 0})
    assert [each["column"] for each in run.json["tables"][0]["violations"]] == ["email", "field 1"]


def test_what_is_passed_over_in_a_csv_is_said(project):
    run = check_file(project, "id,tags\n1,a\n,\n", {"columns": {"tags": {"type": "array<int>"}}})
    assert (run.code, run.finding("bad-data-file")["source"]) == (0, "d[1].csv:3")
    assert "'tags' was not checked" in run.finding("not-checked")["message"]


def test_nan_and_placeholders_in_a_csv_are_null_however_they_are_spelled(project):
    rules = {"columns": {"x": {"type": "double", "nullable": False, "at_least": 0, "null_values": [-1]}}}
    assert violations(check_file(project, "x\nNaN\n-1.0\n-1\n2\n", rules)) == [("x_not_null", 3)]


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="a pipe has no path here")
def test_a_pipe_is_read_whole(project):
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        with os.fdopen(writing, "w") as pipe:
            pipe.write(CSV)
        assert check_file(project, None, name=f"/dev/fd/{reading}").json["tables"][0]["rows"] == 2


def test_ordering_as_numbers_outlasts_bad_values_and_leaves_other_rules_the_text(project):
    rules = {
        "columns": {"low": {"pattern": r"^\w+$"}, "high": {}},
        "expressions": [{"name": "e", "expression": "low <= high"}],
    }
    assert violations(check_file(project, "low,high\n10,9\n100,20\na,b\n", rules)) == [("e", 3)]
    rules = {"expressions": [{"name": "e", "expression": "greatest(a, b) <= c"}]}
    assert violations(check_file(project, "a,b,c\n10,2,9\n", rules)) == [("e", 1)]


def test_numbers_in_a_csv_are_numbers_without_a_declared_type(project):
    rules = {"expressions": [{"name": "e", "expression": "low <= high AND n BETWEEN 0 AND 10"}]}
    assert violations(check_file(project, "low,high,n\n9,10,9.5\n9,10,many\n", rules)) == [("e", 1)]


def test_parquet_and_a_rule_that_cannot_run_locally(project):
    pd.DataFrame({"id": [1], "email": ["a@b"]}).to_parquet("d.parquet")
    assert violations(check_file(project, None, name="d.parquet")) == [("amount_required", None), ("id_type", None)]
    run = check_file(project, None, {"expressions": [{"name": "e", "expression": "hash(id) > 0"}]}, "d.parquet")
    assert (run.code, run.codes) == (1, ["could-not-check"])


def test_a_live_table_takes_one_query_and_exits_2(bench):
    bench.sql(ROWS + "INSERT INTO main.s.t VALUES (2, 'secret', NULL, 'EU')")
    bench.contract()
    columns = {"id": {"type": "int", "less_than": 2}, "email": {"pattern": r"^\w+@"}, "phone": {"parses_as": "int"}}
    bench.write("t.quality.yaml", {"columns": columns, "unique_key": ["id", "region"], "max_null_ratio": 0.3})
    run = bench.json("check")
    assert (run.code, bench.calls("FROM `main`.`s`.`t`"), bench.writes) == (2, 1, [])
    assert violations(run) == [
        ("id_less_than", 2),
        ("email_pattern", 1),
        ("id_region_unique", 1),
        ("max_null_ratio", 1),
    ]
    assert "main.s.t  failed  3 rows" in bench.run("check").out
    bench.write("t.quality.yaml", {"columns": columns, "on_quality_fail": "warn", "custom": {"mine": {}}})
    run = bench.json("check")
    assert (run.code, run.codes, len(run.findings("not-checked"))) == (0, ["violation"] * 2, 1)


def test_the_warehouse_counts_as_a_frame_does(bench):
    bench.sql(
        "CREATE TABLE main.s.u (x DOUBLE, raw STRING, day DATE);"
        "INSERT INTO main.s.u VALUES (double('NaN'), 'soon', NULL),"
        "(-1, '2026-02-30', '2020-01-01'), (0.1, '2026-01-01 10:00:00', '2030-01-01'), (7, 'n/a', '2030-01-01')"
    )
    days = [None, date(2020, 1, 1), date(2030, 1, 1), date(2030, 1, 1)]
    raw = ["soon", "2026-02-30", "2026-01-01 10:00:00", "n/a"]
    frame = pd.DataFrame({"x": [float("nan"), -1, 0.1, 7], "raw": raw, "day": days})
    columns = {
        "x": {"nullable": False, "at_most": 0.1, "null_values": [-1]},
        "raw": {"parses_as": "timestamp", "less_than": "2026-01-01", "null_values": "n/a"},
        "day": {"at_least": "2020-01-01 00:00:01"},
    }
    bench.contract("u")
    bench.write("u.quality.yaml", {"columns": columns, "unique_key": "day"})
    local = [(each.name, each.rows_affected) for each in DataContract.load("contracts/u").validate(frame).violations]
    assert violations(bench.json("check")) == local
    assert [rows for _, rows in local] == [2, 1, 3, 2, 1, 1]


def test_a_policys_mask_is_said_too(bench):
    bench.sql(ROWS + MASK_BY_POLICY)
    bench.contract()
    bench.write("t.quality.yaml", {"columns": {"email": {"pattern": "@"}}})
    assert bench.json("check").finding("data-hidden")["column"] == "email"


def test_what_the_caller_cannot_see_is_said(bench):
    bench.sql(ROWS + SET_MASK + "ALTER TABLE main.s.t SET ROW FILTER main.s.only_us ON (region)")
    bench.contract()
    bench.write("t.quality.yaml", {"not_null": ["email"]})
    bench.call_as(BOT)
    assert (bench.json("check").code, bench.json("check").codes) == (1, ["could-not-check"])
    bench.sql("GRANT SELECT ON TABLE main.s.t TO bots")
    run = bench.json("check")
    assert (run.code, run.codes) == (0, ["data-hidden"] * 2)
    assert [run.json["tables"][0][key] for key in ("rows", "data_hidden")] == [1, True]


def test_a_value_that_fails_in_the_warehouse_is_not_quoted(bench):
    bench.sql(ROWS)
    bench.contract()
    bench.write("t.quality.yaml", {"expressions": [{"name": "e", "expression": "cast(email AS INT) > 0"}]})
    run = bench.json("check")
    assert (run.code, "a rule failed on a value" in run.finding("could-not-check")["message"]) == (1, True)


def test_freshness_goes_by_writes_of_data_or_by_a_column(bench, monkeypatch):
    bench.contract()
    bench.write("t.operations.yaml", {"freshness_sla_minutes": 60})
    assert "no data" in bench.json("check").finding("violation")["message"]
    with monkeypatch.context() as patch:
        earlier = int((datetime.now(UTC) - timedelta(hours=2)).timestamp() * 1000)
        patch.setattr("reconciler.sandbox.statements.history.now_in_milliseconds", lambda: earlier)
        bench.sql(ROWS)
    bench.sql("ALTER TABLE main.s.t ALTER COLUMN id COMMENT 'a commit, and no data'")
    assert "120 minutes old" in bench.json("check").finding("violation")["message"]
    bench.sql("ALTER TABLE main.s.t ADD COLUMN at TIMESTAMP; INSERT INTO main.s.t (at) VALUES ('2020-01-01')")
    assert bench.json("check").code == 0
    bench.write("t.quality.yaml", {"freshness_column": "at"})
    assert violations(bench.json("check")) == [("at_freshness", None)]


def test_expectations_have_each_severity(project):
    project.contract()
    columns = {"a": {"nullable": False}, "b": {"at_most": 5, "severity": "warn"}}
    expressions = [{"name": "it holds", "expression": "a < b"}]
    project.write("t.quality.yaml", {"columns": columns, "unique_key": "a", "expressions": expressions})
    assert project.run("render", "--as", "expectations").out.splitlines()[3:] == [
        "-- Not rendered: a_unique (it is about the whole table)",
        "CONSTRAINT `a_not_null` EXPECT (`a` IS NOT NULL) ON VIOLATION FAIL UPDATE,",
        "CONSTRAINT `b_at_most` EXPECT (`b` IS NULL OR `b` <= 5),",
        "CONSTRAINT `it holds` EXPECT (coalesce((a < b), false)) ON VIOLATION DROP ROW",
    ]


@pytest.mark.parametrize(("source", "code"), [({"ref": "silver.nope"}, "bad-source"), ({}, "not-rendered")])
def test_quarantine_needs_a_source(project, source, code):
    target = {"catalog": "main", "schema": "s", "table": "t"}
    project.write("t.ingestion.yaml", {"target": target, "source": source, "quality_rules": {"not_null": "a"}})
    run = project.json("render", "--as", "quarantine")
    assert (run.code, run.codes) == (1, [code])


BASE = {"type": "int", "nullable": False, "at_least": 1, "accepted_values": [1, 2]}


@pytest.mark.parametrize(
    ("columns", "version", "breaks"),
    [
        ({"b": {}}, "1.1.0", ["the column 'a' is removed"]),
        ({"b": {}}, "2.0.0", []),
        ({"a": BASE | {"type": "bigint"}}, "1.0.0", ["the column 'a' is retyped from int to bigint"]),
        ({"a": BASE | {"nullable": True}}, "1.0.0", ["the rule not_null on 'a' is removed"]),
        ({"a": BASE | {"at_least": 0}}, "1.0.0", ["the rule at_least on 'a' is loosened"]),
        ({"a": BASE | {"accepted_values": [1, 3]}}, "1.0.0", ["the rule accepted_values on 'a' is loosened"]),
        ({"a": BASE | {"type": "int32", "at_least": 2, "accepted_values": [2]}, "b": {}}, "1.0.0", []),
    ],
)
def test_a_breaking_change_needs_a_new_major_version(bench, git, columns, version, breaks):
    bench.contract()
    bench.write("t.quality.yaml", {"_metadata": {"contract_version": "1.0.0"}, "columns": {"a": BASE}})
    git.commit()
    bench.write("t.quality.yaml", {"_metadata": {"contract_version": version}, "columns": columns})
    run = bench.json("validate", "--base", "HEAD")
    assert [re.search(": (.*), with no", found["message"])[1] for found in run.findings("breaking-change")] == breaks
    assert run.code == bool(breaks)


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="ContractForge's sample projects are not in ../shared/samples")
@pytest.mark.parametrize("name", ["usgs", "movies"])
def test_the_samples_rules_load_and_run(project, name):
    bundles = sorted((SAMPLES / name / "contracts/databricks").rglob("*.ingestion.yaml"))
    assert len(bundles) == 4
    for bundle in bundles:
        contract = DataContract.load(bundle)
        good = pd.DataFrame({column: ["Point" if column == "geometry_type" else 1] for column in contract.columns})
        assert contract.validate(good).passed
        bad = pd.concat([good, good, good.map(lambda value: -999 if value == 1 else "Line"), good.map(lambda _: None)])
        result = contract.validate(bad.infer_objects())
        broken = {violation.rule for violation in (*result.violations, *result.warnings)}
        assert broken == {"not_null", *(check.name for check in contract.checks)} | ({"unique"} & broken)
    project.run("sandbox", "sql", "--sandbox", "s.duckdb", "--file", SAMPLES / f"{name}.tables.sql")
    run = project.json("check", SAMPLES / name, "--sandbox", "s.duckdb")
    assert [table["rows"] for table in run.json["tables"]] == [0] * 4
    assert run.json["complete"]


def test_a_rule_beside_a_bundle_with_its_own_environment_hides_examples(project):
    target = {"catalog": "main", "schema": "s", "table": "t"}
    project.write("t.quality.yaml", {"target": target, "columns": {"email": {"pattern": "^x$"}}})
    project.write("t.environment.yaml", {"name": "prod", "parameters": {"reconciler": {"catalogs": {"main": "prod"}}}})
    project.write(
        "pii.classify.yaml", {"rules": [{"columns": ["main.*.*.email"], "pii": {"sensitivity": "restricted"}}]}
    )
    run = project.json("check", "contracts/t", "--data", project.write("d.csv", "email\nsecret\n"))
    assert (run.code, "secret" in run.out) == (2, False)

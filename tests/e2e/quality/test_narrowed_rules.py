"""`where`, tolerances, several unique keys, `max_rows` and foreign keys, wherever rules are used."""

import dataclasses
import re
from pathlib import Path

import pandas as pd
import pytest

from reconciler import Check, Column, ContractError, ContractViolationError, DataContract
from reconciler.contracts import load
from reconciler.quality.breaking import breaking_changes
from reconciler.sandbox import SandboxError
from tests.support.bench import BOT, ROWS

ORDERS = [
    (1, 1, "shipped", None, 5),
    (1, 1, "shipped", "x", -1),
    (1, 1, "gone", None, -2),
    (2, 1, None, None, -3),
    (2, 2, "open", "7", 20),
]
NAMES = ["id", "line", "status", "note", "amount"]
CREATE = "CREATE TABLE main.s.o (id BIGINT, line BIGINT, status STRING, note STRING, amount BIGINT);"
INSERT = f"INSERT INTO main.s.o VALUES {', '.join(map(str, ORDERS)).replace('None', 'NULL')};"
RULES = """
max_rows: 4
columns:
  id: {type: bigint, unique: true, tolerance: 2}
  line: {type: bigint, unique: true, tolerance: 60%}
  amount: {type: bigint, at_least: 0, where: "status <> 'open'", tolerance: 66.6%}
  status: {}
  note: {}
rules:
  - {columns: [id, line], unique: true, where: "status <> 'gone'"}
  - {column: id, unique: true, where: line = 2}
  - {columns: [note, status], nullable: false, where: id = 1, severity: warn}
  - {column: amount, at_least: -2, at_most: 9}
  - {column: note, max_null_ratio: 0.5, where: "status = 'shipped'"}
  - {column: note, max_null_ratio: 0.5, where: line = 1}
  - {column: note, max_null_ratio: 0, where: id = 9}
  - {min_rows: 2, max_rows: 2, where: "status = 'open'"}
expressions:
  - {name: guarded, expression: cast(note AS INT) > 7, where: "status = 'open'"}
  - {name: tolerated, expression: amount > 0, tolerance: 3}
"""


def violations(run):
    return [(v["name"], v["rows_affected"]) for table in run.json["tables"] for v in table["violations"]]


def ruled(project, rules, table="o"):
    project.contract(table)
    project.write(f"{table}.quality.yaml", rules)


def test_a_table_a_file_and_a_frame_count_alike(bench):
    bench.sql(CREATE + INSERT)
    ruled(bench, RULES)
    expected = [
        *[("max_rows", None), ("min_rows", None), ("id_unique", 3), ("amount_at_least", 2), ("guarded", 1)],
        *[("id_line_unique", 1), ("note_not_null", 2), ("amount_at_least_2", 1), ("amount_at_most", 1)],
        ("note_max_null_ratio_2", 3),
    ]
    run = bench.json("check")
    assert (run.code, violations(run), bench.calls("FROM `main`.`s`.`o`")) == (2, expected, 1)
    messages = {v["name"]: v["message"] for v in run.json["tables"][0]["violations"]}
    assert messages["max_rows"] == "There are 5 row(s), and at most 4 are allowed."
    assert messages["amount_at_least"].endswith("2 of 3 row(s) where status <> 'open', above the tolerance of 66.6%.")

    frame = pd.DataFrame(ORDERS, columns=NAMES)
    frame.to_csv("o.csv", index=False)
    assert violations(bench.json("check", "contracts/o", "--data", "o.csv")) == expected
    loaded = DataContract.load("contracts/o")
    result = loaded.validate(frame)
    found = {v.name: v for v in (*result.violations, *result.warnings)}
    assert {name: v.rows_affected for name, v in found.items()} == dict(expected)
    assert (found["amount_at_least"].examples, found["id_line_unique"].examples) == (("-1", "-2"), ("id=1, line=1",))
    again = dataclasses.replace(loaded).validate(frame)
    assert sorted(v.message for v in again.violations) == sorted(v.message for v in result.violations)


@pytest.mark.parametrize(("tolerance", "passes"), [("0.57%", True), ("0.5699999999999999999%", False), (57, True)])
def test_the_edge_of_a_tolerance_is_exact(tolerance, passes):
    contract = DataContract("t", "1", {"n": Column(checks=[Check.greater_than(56)], tolerance=tolerance)})
    assert contract.validate(pd.DataFrame({"n": range(10_000)})).passed is passes


def test_split_holds_back_only_judged_rows_and_only_past_a_tolerance():
    def held(**options):
        column = Column(checks=[Check.greater_than(0, **options)])
        contract = DataContract("t", "1", {"amount": column, "status": Column()}, on_quality_fail="quarantine")
        return list(contract.split(pd.DataFrame(ORDERS, columns=NAMES))[1]["amount"])

    assert [held(where="status <> 'gone'"), held(tolerance=3), held(tolerance=2)] == [[-1], [], [-1, -2, -3]]
    with pytest.raises(ContractViolationError):
        held(tolerance=2, severity="abort")


def test_a_column_that_where_reads_must_be_there_and_keeps_examples_back_if_personal():
    columns = {"n": Column(checks=[Check.less_than(0)], where="email LIKE 'a%'"), "email": Column(pii=True)}
    (found,) = DataContract("t", "1", columns).validate(pd.DataFrame({"n": [1], "email": ["a@b"]})).violations
    assert (found.rows_affected, found.examples) == (1, ())
    contract = DataContract("t", "1", checks=[Check.unique("n", where="kind = 1")], max_row_count=0)
    found = contract.validate(pd.DataFrame({"n": [1]})).violations
    assert [(v.column, v.rule) for v in found] == [("kind", "required"), (None, "max_rows")]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (Column(nullable=False, tolerance=0.05), "such as 10 or 0.5%"),
        (Column(nullable=False, tolerance="101%"), "up to 100"),
        (Column(nullable=False, where="b > 0"), "'b' is not among"),
        (Column("int", where="a > 0"), "no rule on its values"),
        (Column(checks=[Check.not_null(where="hash(a) > 0")]), "cannot be run"),
    ],
)
def test_wrong_options_in_code_are_refused(column, message):
    with pytest.raises(ContractError, match=message):
        DataContract("t", "1", {"a": column}).validate(pd.DataFrame({"a": [1]}))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("rules: [{column: a, unique: true, where: 'max(a) > 0'}]", "The condition in 'where' holds a query"),
        ("rules: [{column: a, unique: true, where: 'a > 0) OR (true'}]", "not a single SQL expression"),
        ("rules: [{column: a, unique: true, where: c > 0}]", "'c' is not among"),
        ("rules: [{column: a, unique: true, tolerance: 0.5}]", "percentage such as 0.5%"),
        ("rules: [{column: a, at_least: soon}]", "cannot be compared"),
        ("rules: [{column: a, columns: [a], unique: true}]", "both"),
        ("rules: [{at_least: 1}]", "names no column"),
        ("rules: [{column: a, unique: false}]", "no rule"),
        ("rules: [{column: a, min_rows: 1}]", "no rule on its columns"),
        ("rules: [{min_rows: 1, tolerance: 1}]", "takes no tolerance"),
        ("rules: [{min_rows: 2, max_rows: 1}]", "below the min_rows"),
        ("rules: [{column: a, type: int}]", "'type'"),
        ("  b: {type: int, where: a > 0}", "no rule on its values"),
        ("foreign_keys: [{columns: a, references: a.b.c, where: a + 1}]", "not true or false"),
        ("expressions: [{name: e, expression: a > 0}, {name: e, expression: a > 0, where: a < 9}]", "also called"),
    ],
)
def test_a_wrong_entry_is_one_error_with_its_line(project, rule, message):
    ruled(project, f"columns:\n  a: {{type: int}}\n{rule}")
    run = project.json("validate")
    (found,) = run.json["findings"]
    assert (run.code, found["source"]) == (1, "o.quality.yaml:3")
    assert message in f"{found['message']} {found['suggestion']}"


def test_a_constraint_is_never_stricter_than_its_rule(bench):
    bench.sql(CREATE)
    link = {"columns": "id", "references": "main.s.t", "referenced_columns": "id"}
    quality = {
        "constraints": True,
        "columns": {"note": {"nullable": True}, "line": {"at_least": 1, "tolerance": 0}},
        "rules": [
            {"column": "note", "nullable": False, "where": "status = 'shipped'"},
            {"column": "line", "at_least": 5, "where": "status = 'big'"},
            {"column": "status", "nullable": False, "tolerance": 1},
            {"column": "amount", "at_least": 0, "where": "current_date() > '2020-01-01'"},
        ],
        "foreign_keys": [link | {"where": "line = 1"}, link | {"tolerance": "1%"}],
    }
    ruled(bench, quality)
    assert [change[2] for change in bench.converge().changes] == ["line_at_least", "line_at_least_2", "note_not_null"]
    assert len(bench.json("drift").findings("not-a-constraint")) == 4
    bench.sql("INSERT INTO main.s.o VALUES (9, 1, NULL, NULL, -1), (9, 1, 'open', NULL, -1)")
    for row in ("1, 1, 'shipped', NULL, 1", "1, 1, 'big', NULL, 1"):
        with pytest.raises(SandboxError, match="CONSTRAINT"):
            bench.sql(f"INSERT INTO main.s.o VALUES ({row})")


def test_a_tolerated_rule_is_no_expectation(project):
    rules = [{"column": "a", "nullable": False, "tolerance": 1}, {"column": "a", "at_most": 5, "where": "b"}]
    ruled(project, {"rules": rules})
    lines = project.run("render", "--as", "expectations").out.splitlines()
    assert lines[-2].startswith("-- Not rendered: a_not_null (")
    assert "EXPECT (CASE WHEN b THEN `a` IS NULL OR `a` <= 5 ELSE true END) ON VIOLATION FAIL UPDATE" in lines[-1]


NULLS = {"column": "a", "nullable": False}
LINK = {"columns": "a", "references": "main.s.p"}


@pytest.mark.parametrize(
    ("rule", "before", "after", "fate"),
    [
        (NULLS, {}, {"where": "b"}, "loosened"),
        (NULLS, {"where": "b"}, {}, None),
        (NULLS, {"where": "b > 1"}, {"where": "(B>1)"}, None),
        (NULLS, {"where": "b > 1"}, {"where": "b > 2"}, "changed"),
        (NULLS, {}, {"tolerance": 1}, "loosened"),
        (NULLS, {"tolerance": "2%"}, {"tolerance": "1.5%"}, None),
        (NULLS, {"tolerance": "2%"}, {"tolerance": 1}, "loosened"),
        (NULLS, {"tolerance": "2%", "where": "b"}, {"tolerance": "2%"}, "loosened"),
        (NULLS, {"tolerance": 2, "where": "b"}, {"tolerance": 2}, None),
        ({"column": "a", "max_null_ratio": 0.1}, {"where": "b"}, {}, "loosened"),
        ({"min_rows": 1}, {"where": "b"}, {}, "loosened"),
        ({"min_rows": 1}, {}, {"where": "b"}, None),
        ({}, {"max_rows": 1}, {"max_rows": 2}, "loosened"),
        ({}, {"max_rows": 2}, {"max_rows": 1}, None),
        (LINK, {}, {"tolerance": 1}, "loosened"),
        (LINK, {}, {"references": "main.s.q"}, "removed"),
        (LINK, {"severity": "warn"}, {"severity": "warn", "references": "main.s.q"}, "removed"),
        (LINK, {"severity": "warn"}, {}, None),
    ],
)
def test_sparing_more_rows_is_a_breaking_change(bench, git, rule, before, after, fate):
    def write(more):
        entries = {"foreign_keys" if rule is LINK else "rules": [rule | more]}
        ruled(bench, {"_metadata": {"contract_version": "1.0.0"}, **entries})

    write(before)
    git.commit()
    write(after)
    found = bench.json("validate", "--base", "HEAD").findings("breaking-change")
    assert [re.search(r"is (\w+), with no", each["message"])[1] for each in found] == [fate] * bool(fate)


def linked(bench, **link):
    ruled(bench, {"max_rows": 1, "foreign_keys": [{"columns": "amount", "references": "main.s.t"} | link]})
    return bench.json("check", "contracts/o")


def test_check_follows_a_foreign_key(bench):
    bench.sql(CREATE + INSERT + ROWS + ROWS + "INSERT INTO main.s.o (amount) VALUES (1), (NULL)")
    run = linked(bench, referenced_columns="id")
    assert violations(run) == [("max_rows", None), ("amount_foreign_key", 5)]
    assert "'amount' is not found in main.s.t in 5 of 7 row(s)" in run.out
    assert violations(linked(bench, referenced_columns="id", where="id = 2"))[1:] == [("amount_foreign_key", 2)]
    assert violations(linked(bench, referenced_columns="id", where="id = 2", tolerance="100%"))[1:] == []
    pair = {"columns": ["line", "status"], "referenced_columns": ["id", "region"]}
    assert violations(linked(bench, **pair))[1:] == [("line_status_foreign_key", 4)]


def test_the_parents_key_comes_from_its_contract_or_the_catalog(bench):
    bench.sql(CREATE + INSERT + ROWS)
    bench.write("project.yaml", {"name": "p"})
    assert "it has no primary key" in linked(bench).finding("could-not-check")["message"]
    ruled(bench, {"primary_key": "id", "constraints": True}, "t")
    assert violations(linked(bench))[1:] == [("amount_foreign_key", 5)]
    bench.converge()
    Path("contracts/t.quality.yaml").unlink()
    assert violations(linked(bench))[1:] == [("amount_foreign_key", 5)]


def test_a_parent_that_cannot_be_read_costs_only_its_rule(bench):
    bench.sql(CREATE + INSERT + ROWS + "GRANT SELECT ON TABLE main.s.o TO bots")
    runs = [linked(bench, references=name, referenced_columns="no") for name in ("main.s.t", "main.s.x", "x.y.z")]
    bench.call_as(BOT)
    for run in (*runs, linked(bench, referenced_columns="id")):
        assert (run.code, violations(run)) == (1, [("max_rows", None)])
        assert run.finding("could-not-check")["source"].startswith("o.quality.yaml")


def test_a_parents_filter_is_said_and_a_mask_on_another_column_is_not(bench):
    bench.sql(CREATE + ROWS + "ALTER TABLE main.s.t ALTER COLUMN email SET MASK main.s.hide")
    assert linked(bench, referenced_columns="id").codes == []
    assert linked(bench, columns="note", referenced_columns="email").finding("data-hidden")["column"] == "note"
    bench.sql("ALTER TABLE main.s.t SET ROW FILTER main.s.only_us ON (region)")
    assert "refers to main.s.t" in linked(bench, referenced_columns="id").finding("data-hidden")["message"]


def test_frames_and_files_name_a_foreign_key_as_not_checked(project):
    ruled(project, {"foreign_keys": [LINK]})
    result = DataContract.load("contracts/o").validate(pd.DataFrame({"a": [1]}))
    assert (result.passed, result.not_checked) == (True, ("a_foreign_key",))
    Path("o.csv").write_text("a\n1\n")
    run = project.json("check", "contracts/o", "--data", "o.csv")
    assert (run.code, "a_foreign_key" in run.finding("not-checked")["message"]) == (0, True)


@pytest.mark.parametrize(
    ("added", "code"),
    [
        ("columns: {a: {max_null_ratio: 0.9}}", 1),
        ("columns: {a: {max_null_ratio: 0.05, tolerance: 90%}}", 1),
        ("columns: {a: {max_null_ratio: 0.05, severity: warn}}", 1),
        ("rules: [{column: a, max_null_ratio: 1}]", 1),
        ("columns: {a: {max_null_ratio: 0.01}}", 0),
        ("rules: [{column: a, max_null_ratio: 1, severity: warn}]", 0),
    ],
)
def test_a_column_leaves_the_single_ratio_only_with_a_new_major_version(project, added, code):
    single = "_metadata: {contract_version: 1.0.0}\nmax_null_ratio: 0.05\n"
    ruled(project, single)
    before = {each.name: each for each in load(["contracts"]).objects}
    ruled(project, single + added)
    assert len(list(breaking_changes(before, load(["contracts"]).objects))) == code
    assert code or not DataContract.load("contracts/o").validate(pd.DataFrame({"a": [None, 1]})).passed


def test_a_check_spares_the_rows_that_isnan_leaves_out(bench):
    bench.sql("CREATE TABLE main.s.o (f DOUBLE, w INT); INSERT INTO main.s.o VALUES (CAST('NaN' AS DOUBLE), 9)")
    ruled(bench, "{constraints: true, columns: {f: {type: double}, w: {at_most: 5, where: NOT isnan(f)}}}")
    bench.converge()
    bench.sql("INSERT INTO main.s.o VALUES (CAST('NaN' AS DOUBLE), 9)")
    with pytest.raises(SandboxError):
        bench.sql("INSERT INTO main.s.o VALUES (1, 9)")


def test_text_that_is_no_number_has_no_parent_among_numbers(bench):
    bench.sql("CREATE TABLE main.s.o (s STRING, n INT); INSERT INTO main.s.o VALUES ('01', 1), ('x', 2), (NULL, 1)")
    keys = [{"columns": [a], "references": "main.s.o", "referenced_columns": [b]} for a, b in ("sn", "ns")]
    ruled(bench, {"foreign_keys": keys})
    assert violations(bench.json("check")) == [("s_foreign_key", 1), ("n_foreign_key", 1)]

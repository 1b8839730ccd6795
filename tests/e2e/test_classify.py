"""`classify`, and a drift report's PII coverage. All names here are made up and model-labelled."""

import pytest

from tests.support.bench import BOT, MASK, MASK_BY_POLICY, RESTRICTED
from tests.support.reported import shown

OUT = "contracts/pii.classify.yaml"
ESTATE = """
CREATE TABLE main.s.customers (name STRING, Email STRING, c1 STRING COMMENT 'Date of birth', note STRING,
  home STRUCT<street: STRING, kind: STRING>);
CREATE TABLE main.s.products (name STRING, email BOOLEAN);
CREATE TABLE main.s.stores (email STRING);
CREATE TABLE main.s.leads (email STRING, phone STRING);
CREATE VIEW main.s.v AS SELECT email FROM main.s.t;
ALTER TABLE main.s.customers ALTER COLUMN note SET TAGS ('class.name' = '');
ALTER TABLE main.s.leads ALTER COLUMN phone SET TAGS ('pii' = 'false');
"""


def proposed(run):
    matches = ((rule["pii"]["type"], each) for rule in run.json["rules"] for each in rule["matches"])
    return {f"{each['securable']}.{each['column']}".removeprefix("main.s."): kind for kind, each in matches}


def tagged(plan):
    return {f"{c['securable'].removeprefix('main.s.')}.{c['column']}" for c in plan.json["changes"] if c["column"]}


def test_the_file_plans_what_was_proposed_and_leaves_nothing_to_propose(bench):
    bench.sql(ESTATE)
    run = bench.json("classify", "--out", OUT)  # with no project
    assert (run.code, run.json["file"], bench.writes) == (0, OUT, [])
    assert proposed(run) == {
        "customers.name": "name",
        "customers.Email": "email",
        "customers.c1": "birth_date",
        "customers.note": "name",
        "customers.home.street": "address",
        "leads.email": "email",
        "t.email": "email",
        "t.phone": "phone",
    }
    rules = {rule["tagged"] or rule["pii"]["type"]: (rule["columns"], rule["except"]) for rule in run.json["rules"]}
    assert rules["email"] == (["main.*.*.email"], ["main.s.stores.email"])
    assert rules["name"] == (["main.s.customers.name"], [])
    assert rules["class.name"] == (["main.*.*.*"], [])
    assert {"information_schema" in each.statement for each in bench.relay.requests if each.statement} == {True}
    assert proposed(bench.json("classify")) == {}
    planned = bench.converge()
    assert tagged(planned) == {name.removesuffix(".street") for name in proposed(run)}
    assert planned.codes == planned.findings("pii-undeclared") == []
    again = bench.run("classify", "--out", "more.classify.yaml")
    assert "Nothing to propose; 5 tables checked." in again.out
    assert not (bench.folder / "more.classify.yaml").exists()


def test_contracts_and_ignore_are_respected_and_a_table_gets_no_pattern(bench):
    bench.sql(ESTATE)
    bench.contract(annotations=RESTRICTED)
    bench.contract("customers", annotations={"columns": {"name": {"pii": False}, "home.street": {"pii": False}}})
    bench.write("project.yaml", {"governance": {"ignore": "*.leads"}})
    assert proposed(bench.json("classify")).keys() == {"t.phone", "customers.Email", "customers.c1", "customers.note"}
    assert [rule["columns"] for rule in bench.json("classify", "main.s.t").json["rules"]] == [["main.s.t.phone"]]
    assert "main.s.*.phone  its name says 'phone'\n      main.s.t.phone" in bench.run("classify", "main.s").out


def test_lineage_in_both_directions(bench):
    bench.sql("""
        CREATE MATERIALIZED VIEW main.s.m AS SELECT lower(email) AS a, sha2(email, 256) AS b, id FROM main.s.t;
        CREATE VIEW main.s.v AS SELECT region AS r FROM main.s.t""")
    bench.contract("v", annotations={"columns": {"r": {"pii": {"type": "address"}}}})
    run = bench.json("classify", "--out", OUT)
    assert proposed(run) == {"t.email": "email", "t.phone": "phone", "m.a": "email", "t.region": "address"}
    assert "# it comes from main.s.t.email, which is PII" in (bench.folder / OUT).read_text()
    assert proposed(bench.json("classify")) == {}


def test_the_file_has_the_contracts_catalog_and_keeps_names_as_text(bench):
    odd = 'a": #[*] email'
    bench.sql(f"CREATE TABLE main.s.odd (`{odd}` STRING) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')")
    bench.environment(catalogs={"logical": "main"})
    assert bench.run("classify", "main", "--out", OUT).code == 0
    assert '"logical.*.*.email"' in (bench.folder / OUT).read_text()
    assert tagged(bench.plan()) == {f"odd.{odd}", "t.email", "t.phone"}
    assert bench.json("classify", "other").codes == ["unlisted-catalog"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["--out", OUT], "file-exists"), (["--out", "pii.yaml"], "usage"), (["main.s.none"], "missing-object")],
)
def test_bad_arguments(bench, arguments, code):
    bench.write("pii.classify.yaml", "rules: [{columns: [main.s.t.id], pii: {type: other}}]")
    before = (bench.folder / OUT).read_text()
    run = bench.json("classify", *arguments)
    assert (run.code, run.codes, (bench.folder / OUT).read_text()) == (1, [code], before)


def test_a_caller_that_may_not_see_all_is_told_so_and_gets_no_pattern(bench):
    bench.sql("GRANT SELECT ON TABLE main.s.t TO bots")
    bench.call_as(BOT)
    run = bench.json("classify", "main")
    assert (run.code, run.json["complete"], set(run.codes)) == (1, False, {"could-not-check"})
    assert [rule["columns"] for rule in run.json["rules"]] == [["main.s.t.email"], ["main.s.t.phone"]]


def test_pii_undeclared_uses_the_same_judgement(bench):
    bench.sql(ESTATE)
    for table in ("customers", "products"):
        bench.contract(table, annotations={"table": {"description": "Rows."}})
    warned = {each["column"] for each in bench.plan().findings("pii-undeclared")}
    assert warned == {"name", "Email", "c1", "note", "home.street"}


def test_coverage_by_schema_and_owner_in_every_format(bench):
    bench.sql(f"""{MASK_BY_POLICY}
        CREATE SCHEMA main.hr; CREATE TABLE main.hr.staff (name STRING, ssn STRING, dob DATE);
        ALTER TABLE main.hr.staff ALTER COLUMN ssn SET TAGS ('pii' = 'true'); ALTER TABLE main.hr.staff OWNER TO eng;
        CREATE VIEW main.s.v AS SELECT email FROM main.s.t""")
    bench.contract(annotations=RESTRICTED)
    bench.write("t.operations.yaml", {"business_owner": "<sales>"})
    bench.converge()
    document = bench.json("drift").json
    hr, sales = {"likely": 3, "classified": 1, "protected": 0}, {"likely": 2, "classified": 1, "protected": 1}
    assert document["coverage"]["pii"] == {
        "complete": True,
        "likely": 5,
        "classified": 2,
        "protected": 1,
        "by_schema": [{"name": "main.hr", **hr}, {"name": "main.s", **sales}],
        "by_owner": [{"name": "eng", **hr}, {"name": "<sales>", **sales}],
        "unclassified_columns": ["main.hr.staff.dob", "main.hr.staff.name", "main.s.t.phone"],
    }
    for output in ("text", "markdown", "html"):
        page = shown(bench, document, output)
        assert "Likely PII: 2 of 5 (40%) classified, 1 of 2 (50%) protected" in page
        assert "1 of 3 (33%)" in page
    assert "<sales>" not in page


def test_coverage_costs_no_call_a_table_and_says_when_it_is_incomplete(bench):
    bench.contract(annotations=RESTRICTED, access={"column_masks": [MASK]})
    bench.converge()
    calls = []
    for numbers in (range(1), range(1, 6)):
        bench.sql(";".join(f"CREATE TABLE main.s.u{n} (email STRING)" for n in numbers))
        bench.relay.requests.clear()
        assert bench.json("drift").json["coverage"]["pii"]["likely"] == 2 + numbers.stop
        calls.append(len(bench.relay.requests))
    assert calls[0] == calls[1]
    bench.sql("ALTER TABLE main.s.t OWNER TO bots")
    bench.call_as(BOT)
    assert "Likely PII, counted in part only: 1 of 2 (50%) classified" in bench.run("drift").out

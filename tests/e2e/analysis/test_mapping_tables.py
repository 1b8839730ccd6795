"""Whoever can write the table that a mask consults decides who sees what it hides."""

import pytest

from tests.support.bench import BOT, CLEAR, MASK, RESTRICTED, ROWS, SET_MASK, grant

LOOKUP = "EXISTS (SELECT 1 FROM main.s.allow a WHERE is_account_group_member(a.grp))"
BODY = f"CASE WHEN {LOOKUP} THEN v ELSE '***' END"
SEED = f"""{ROWS} CREATE TABLE main.s.allow (grp STRING);
    ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('pii' = 'true', 'sensitivity' = 'restricted');
    CREATE FUNCTION main.s.f(v STRING) RETURNS STRING RETURN {BODY};"""
READ = "GRANT SELECT ON TABLE main.s.t TO analysts;"
BY_MASK = SET_MASK.replace("hide", "f") + READ
WAYS = {
    "view on a view": """CREATE VIEW main.s.mine AS SELECT count(*) AS n FROM main.s.allow WHERE is_member(grp);
        CREATE VIEW main.s.v AS SELECT if(n > 0, email, '***') AS email FROM main.s.t CROSS JOIN main.s.mine;"""
    + READ.replace(".t ", ".v "),
    "mask": BY_MASK,
    "call": f"CREATE FUNCTION main.s.g(v STRING) RETURNS STRING RETURN main.s.f(v); {BY_MASK.replace('.f;', '.g;')}",
    "view of it": "CREATE VIEW main.s.who AS SELECT * FROM main.s.allow;"
    f"CREATE OR REPLACE FUNCTION main.s.f(v STRING) RETURNS STRING RETURN {BODY.replace('.allow', '.who')};{BY_MASK}",
    "policy": """CREATE GOVERNED TAG kind; ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('kind');
        CREATE POLICY p ON SCHEMA main.s COLUMN MASK main.s.f TO `account users` FOR TABLES
        MATCH COLUMNS has_tag('kind') AS c ON COLUMN c;"""
    + READ,
    "view": f"CREATE VIEW main.s.v AS SELECT if({LOOKUP}, email, '***') AS email FROM main.s.t;"
    + READ.replace(".t ", ".v "),
}


def errors(run):
    return [found["securable"] for found in run.findings("mapping-table-writable") if found["level"] == "error"]


@pytest.mark.parametrize("way", WAYS)
def test_a_reader_who_may_write_the_mapping_table_is_refused(bench, way):
    bench.sql(SEED + WAYS[way])
    table = "v" if way in ("view", "view on a view") else "t"
    bench.contract("allow", access={"grants": [grant("analysts", "SELECT", "INSERT")]})
    planned = bench.plan("--detailed-exitcode")
    assert (planned.code, errors(planned)) == (3, [f"main.s.{table}"])
    (entry,) = (e for e in planned.json["access_changes"] if e["pii_columns"] and e["principal"] == "analysts")
    assert (entry["doubts"], entry["via"][0]) == (["pii"], "INSERT on main.s.allow to analysts")
    bench.sql("GRANT SELECT, INSERT ON TABLE main.s.allow TO analysts")
    bench.sql("INSERT INTO main.s.allow VALUES ('analysts')", "analyst@example.com")
    assert bench.seen_by("analyst@example.com", table=table) == CLEAR
    assert errors(bench.json("drift")) == [f"main.s.{table}"]


def test_a_writer_who_reads_nothing_is_a_warning_until_it_is_to_read(bench):
    bench.sql(SEED + BY_MASK)
    bench.contract("allow", access={"grants": [grant("eng", "MODIFY")]})
    assert bench.converge().finding("mapping-table-writable")["level"] == "warning"
    bench.contract(access={"grants": [grant("analysts"), grant("eng")]})
    assert bench.plan().finding("mapping-table-writable")["blocking"]


def test_a_new_mask_is_judged_by_the_writers_that_are_there(bench):
    bench.sql(SEED + SET_MASK + READ + "GRANT MODIFY ON TABLE main.s.allow TO analysts")
    bench.contract(annotations=RESTRICTED, access={"column_masks": [MASK | {"function": "main.s.f"}]})
    assert bench.plan().finding("mapping-table-writable")["blocking"]
    bench.sql("ALTER TABLE main.s.t ALTER COLUMN email DROP MASK")
    assert not bench.plan().finding("mapping-table-writable")["blocking"]  # any mask is better than none


def test_a_reader_that_cannot_read_the_mask_says_so_and_the_writer_refuses(bench):
    bench.sql(SEED + BY_MASK + "GRANT READ METADATA, BROWSE ON CATALOG main TO bots")
    bench.contract("allow", access={"grants": [grant("analysts", "MODIFY")]})
    bench.call_as(BOT)
    assert "main.s.f" in bench.plan().finding("unconfirmed")["message"]
    bench.call_as(None)
    assert (bench.apply().code, bench.writes) == (3, [])

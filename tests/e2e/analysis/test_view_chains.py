"""What is said of single views, beside what the sandbox lets their readers SELECT."""

import pytest

from tests.support.bench import BOT, ROWS, grant

PII = "ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('pii' = 'true', 'sensitivity' = 'internal');" + ROWS
DOMAIN = "CREATE VIEW main.s.w AS SELECT split_part(x, '@', 2) AS y FROM"
READER = "GRANT READ METADATA, BROWSE ON CATALOG main TO bots; GRANT SELECT ON TABLE main.s.w TO analysts;"


def sees(bench, column="email"):
    """What `access` says that analysts are shown of it in main.s.w."""
    nodes = bench.json("access", f"main.s.t.{column}", "--principal", "analysts").json["flow"]
    while nodes[0]["securable"] != "main.s.w":
        nodes = nodes[0]["into"]
    return nodes[0]["readers"][0]["sees"]


@pytest.mark.parametrize(
    ("beneath", "verdict"),
    [
        ("upper(email)", "masked"),
        ("reverse(email)", "unknown"),
        ("concat('to@', email)", "unknown"),
        ("replace(email, 'a@', '@a')", "unknown"),
    ],
)
@pytest.mark.parametrize("where", ["subquery", "view", "mask"])
def test_what_hides_a_stored_value_may_not_hide_it_once_it_is_altered(bench, beneath, verdict, where):
    inner = f"SELECT {beneath} AS x FROM main.s.t"
    scripts = {
        "subquery": f"{DOMAIN} ({inner});",
        "view": f"CREATE VIEW main.s.v AS {inner}; {DOMAIN} main.s.v;",
        "mask": f"CREATE FUNCTION main.s.f(email STRING) RETURNS STRING RETURN {beneath};"
        f"ALTER TABLE main.s.t ALTER COLUMN email SET MASK main.s.f; {DOMAIN} (SELECT email AS x FROM main.s.t);",
    }
    bench.sql(PII + scripts[where] + READER)
    only_domains = {each.lower() for (each,) in bench.seen_by("analysts", "y", "w")} == {"example.com"}
    assert (sees(bench), only_domains) == (verdict, verdict == "masked")


@pytest.mark.parametrize(("value", "verdict"), [("id", "masked"), ("id * 1000", "unknown")])
def test_rounding_does_not_hide_a_number_that_was_scaled_up(bench, value, verdict):
    view = f"CREATE VIEW main.s.w AS SELECT round({value}, -2) AS y FROM main.s.t;"
    bench.sql(PII.replace("email", "id") + view + READER)
    assert sees(bench, "id") == verdict


@pytest.mark.parametrize("caller", [None, BOT])
@pytest.mark.parametrize("owned", ["v", "w"])
def test_a_grant_to_an_owner_wakes_every_column_of_the_views_above(bench, caller, owned):
    """The e-mail addresses do not come through the table that the owner lacks, and it gets that through a group."""
    bench.sql(
        f"""{PII} CREATE GROUP owners WITH GROUP eng; CREATE TABLE main.s.u AS SELECT 1 AS id;
        CREATE VIEW main.s.v AS SELECT id FROM main.s.u;
        CREATE VIEW main.s.w AS SELECT email FROM main.s.t JOIN main.s.v USING (id) JOIN main.s.u USING (id);
        ALTER VIEW main.s.{owned} OWNER TO eng; GRANT SELECT ON TABLE main.s.u TO bots;
        GRANT SELECT ON TABLE main.s.t TO eng; GRANT SELECT ON TABLE main.s.v TO eng;
        GRANT SELECT ON SCHEMA main.s TO `admin@example.com`; {READER}"""
    )
    assert (sees(bench), "PERMISSION" in bench.seen_by("analysts", table="w")) == ("unknown", True)
    bench.contract("u", access={"grants": [grant("owners")]})
    bench.call_as(caller)
    (entry,) = (e for e in bench.plan().json["access_changes"] if e["principal"] == "analysts")
    assert (entry["securable"], entry["direction"], entry["unmasked_pii_columns"]) == ("main.s.w", "gain", ["email"])
    bench.call_as(None)
    bench.converge()
    assert (sees(bench), bench.seen_by("analysts", table="w")) == ("clear", [("a@example.com",)])

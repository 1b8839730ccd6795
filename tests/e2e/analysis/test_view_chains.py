"""What is said of single views, beside what the sandbox lets their readers SELECT."""

import pytest

from reconciler.analysis.sql.flows import Field
from reconciler.analysis.sql.queries import query_of
from reconciler.model.names import FullName
from reconciler.model.securables import TableType
from reconciler.model.state import LiveObject, LiveState
from reconciler.model.views import View
from tests.support.bench import BOT, ROWS, SET_MASK, grant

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


def gain_on(bench, name):
    bench.contract(name, access={"grants": [grant("analysts")]})
    (found,) = (e for e in bench.plan().json["access_changes"] if e["principal"] == "analysts")
    return found


def test_a_list_of_columns_over_a_star_may_rename_them(bench):
    bench.sql(f"""{PII} CREATE VIEW main.s.v (id, region, phone, email) AS SELECT * FROM main.s.t;
        CREATE VIEW main.s.w AS SELECT region FROM main.s.v""")
    found = gain_on(bench, "w")
    assert (found["pii_columns"], found["doubts"]) == (["region"], ["pii"])


def test_a_union_joins_the_fields_of_structs_by_position():
    table = FullName("c", "s", "t")
    columns = {"a": "struct<email:string,town:string>", "b": "struct<town:string,email:string>"}
    view = LiveObject(FullName("c", "s", "v"), TableType.VIEW, column_types={"town": "string"})
    query = "SELECT s.town FROM (SELECT a AS s FROM c.s.t UNION ALL SELECT b FROM c.s.t)"
    objects = {table: LiveObject(table, column_types=columns), view.name: view}
    live = LiveState(objects, views={view.name: View.of(view.name, query)})
    assert Field(table, ("b", "email")) in query_of(view.name, live).flows(lambda _: False)["town",]


@pytest.mark.parametrize(
    ("body", "using", "unmasked"),
    [("coalesce(e, v)", "email", ["phone"]), ("(SELECT max(email) FROM main.s.u)", "region", [])],
)
def test_a_mask_on_another_column_can_return_pii(bench, body, using, unmasked):
    bench.sql(f"""CREATE TABLE main.s.u AS SELECT email FROM main.s.t; {PII.replace(".t ALTER", ".u ALTER")}
        {PII}{SET_MASK} CREATE FUNCTION main.s.f(v STRING, e STRING) RETURNS STRING RETURN {body};
        ALTER TABLE main.s.t ALTER COLUMN phone SET MASK main.s.f USING COLUMNS ({using})""")
    found = gain_on(bench, "t")
    assert (found["pii_columns"], found["unmasked_pii_columns"]) == (["email", "phone"], unmasked)
    assert unmasked or found["doubts"] == ["pii"]


@pytest.mark.parametrize("granted", ["u", "v"])
def test_an_approval_is_not_for_a_view_that_takes_a_tables_place(bench, granted):
    bench.sql(f"{PII} CREATE TABLE main.s.u (x STRING); CREATE VIEW main.s.v AS SELECT x FROM main.s.u")
    assert gain_on(bench, granted)["pii_columns"] == []
    bench.sql("DROP TABLE main.s.u; CREATE VIEW main.s.u AS SELECT email AS x FROM main.s.t")
    assert (bench.apply().code, bench.writes) == (3, [])


def test_a_grant_to_a_views_owner_waits_for_the_revokes_on_the_view(bench):
    bench.sql(f"""{PII} CREATE VIEW main.s.v AS SELECT email FROM main.s.t; ALTER VIEW main.s.v OWNER TO eng;
        GRANT SELECT ON TABLE main.s.v TO analysts""")
    bench.contract(access={"grants": [grant("eng")]})
    bench.contract("v", access={"remove": {"grants": [grant("analysts")]}})
    bench.plan()
    bench.deny("REVOKE")
    assert bench.apply().statuses == {("grant", "analysts"): "failed", ("grant", "eng"): "held"}

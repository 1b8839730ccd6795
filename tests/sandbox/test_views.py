"""What the sandbox says of views, and how it changes them."""

import pytest
from databricks.sdk.errors import BadRequest, NotFound

from reconciler.sandbox import Limits, Quirk

CUSTOMERS = "main.sales.customers"
VIEWS = "SELECT table_name, view_definition, is_materialized FROM main.information_schema.views ORDER BY 1"


def sources(client, name):
    table = client.tables.get(f"main.sales.{name}")
    if table.view_dependencies is None:
        return table.view_definition, None
    listed = table.view_dependencies.dependencies or ()
    return table.view_definition, [
        d.table.table_full_name if d.table else d.function.function_full_name for d in listed
    ]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT 1 AS one", []),
        ("SELECT * FROM inner_view", ["main.sales.inner_view"]),
        ("SELECT a.id FROM Sales.Customers a JOIN customers b ON a.id = b.id", [CUSTOMERS]),
        ("SELECT upper(hide(email)) AS e FROM customers", ["main.sales.hide", CUSTOMERS]),
        ("SELECT main.sales.hide(soundex('a')) AS e", ["main.sales.hide"]),
        ("WITH customers AS (SELECT 1 AS id), b AS (SELECT * FROM customers) SELECT * FROM b", []),
        ("WITH customers AS (SELECT * FROM customers) SELECT * FROM customers", [CUSTOMERS]),
        ("SELECT (SELECT max(id) FROM customers) AS n", [CUSTOMERS]),
    ],
)
def test_dependencies_are_what_the_definition_itself_names(sql, connect, query, expected):
    sql(f"CREATE VIEW inner_view AS SELECT id FROM customers; CREATE VIEW v AS {query}; DROP TABLE customers")
    assert sources(connect(), "v") == (query, expected)


def test_pipeline_tables_keep_their_text_unless_the_quirk_hides_it(sql, connect):
    streamed, stored = "SELECT id FROM STREAM(customers)", "SELECT id FROM customers"
    sql(f"CREATE STREAMING TABLE st AS {streamed}; CREATE MATERIALIZED VIEW mv AS {stored}; CREATE VIEW v AS {stored}")
    assert sql("INSERT INTO customers VALUES (1, 'a', 'eu'); SELECT * FROM st") == [(1,)]
    assert sql(VIEWS) == [("mv", stored, "YES"), ("v", stored, "NO")]
    plain, quirky, names = connect(), connect(quirks={Quirk.PIPELINES_HIDE_SOURCES}), ("st", "mv", "v", "customers")
    shown, absent = (stored, [CUSTOMERS]), (None, None)
    assert [sources(plain, name) for name in names] == [(streamed, [CUSTOMERS]), shown, shown, absent]
    assert [sources(quirky, name) for name in names] == [absent, absent, shown, absent]


def test_read_metadata_may_show_only_the_dependencies(sql, connect):
    sql("CREATE VIEW v AS SELECT id FROM customers; GRANT READ METADATA ON CATALOG main TO analysts")
    quirks = {Quirk.METADATA_HIDES_DEFINITIONS}
    assert sources(connect("analyst"), "v") == sources(connect(quirks=quirks), "v")
    assert sources(client := connect("analyst", quirks=quirks), "v") == (None, [CUSTOMERS])
    assert [each.view_definition for each in client.tables.list("main", "sales")] == [None, None]


def test_the_list_has_what_the_caller_could_get(sql, connect, usage):
    sql("""CREATE VIEW v TBLPROPERTIES (a = 'b') AS SELECT 1 AS one; GRANT SELECT ON v TO analysts;
           GRANT BROWSE ON CATALOG main TO analysts; CREATE SCHEMA sales2; CREATE TABLE sales2.t (a INT)""")
    tables = connect("analyst", limits=Limits(page_size=1)).tables
    whole = tables.get("main.sales.v").as_dict()
    del whole["view_dependencies"]
    assert [each.as_dict() for each in tables.list("main", "sales")] == [whole]
    [slim] = tables.list("main", "sales", omit_columns=True, omit_properties=True)
    assert whole.keys() - slim.as_dict().keys() == {"columns", "properties"}
    browsed = {each.name: each.browse_only for each in tables.list("main", "sales", include_browse=True)}
    assert browsed == {"customers": True, "v": False}
    for error, schema, size in ((BadRequest, "sales", -1), (BadRequest, "", 0), (NotFound, "gone", 0)):
        with pytest.raises(error):
            list(tables.list("main", schema, max_results=size))


def test_altering_a_view_keeps_its_grants_and_not_its_column_comments(sql, refusal, usage):
    sql("""CREATE VIEW v (a COMMENT 'A') AS SELECT 1; GRANT SELECT ON v TO analysts; GRANT MANAGE ON v TO stewards;
           ALTER VIEW v AS SELECT 2 AS a, count(*) AS n FROM customers""")
    assert sql("SELECT * FROM main.sales.v", "analyst") == [(2, 0)]
    assert sql("SELECT DISTINCT comment FROM main.information_schema.columns WHERE table_name = 'v'") == [(None,)]
    assert "[PERMISSION_DENIED]" in refusal("ALTER VIEW main.sales.v AS SELECT 3", "steward")
    assert "[WRONG_COMMAND_FOR_OBJECT_TYPE]" in refusal("ALTER VIEW customers AS SELECT 3")


@pytest.mark.parametrize(
    ("selected", "expected"),
    [
        ("home.*", {"email": "e", "geo": {"lat": 2}}),
        ("t.home.geo.*", {"lat": 2}),
        ("home.geo.*, id", {"lat": 2, "id": 1}),
        ("* EXCEPT (home)", {"id": 1}),
        ("main.sales.t.* EXCEPT (home)", {"id": 1}),
        ("t.home.email, home.geo.lat", {"email": "e", "lat": 2}),
        ("sales.t.home.email, t.home.geo.lat + 1 AS n", {"email": "e", "n": 3}),
        ("struct(id, t.home.email) AS s", {"s": {"id": 1, "email": "e"}}),
    ],
)
def test_views_over_structs(sandbox, sql, selected, expected):
    sql(f"""CREATE TABLE t AS SELECT 1 AS id, named_struct('email', 'e', 'geo', named_struct('lat', 2)) AS home;
            CREATE VIEW v AS SELECT {selected} FROM t""")
    result = sandbox.run_script("SELECT * FROM main.sales.v")
    assert dict(zip(result.columns, *result.rows, strict=True)) == expected

import pytest

from reconciler.sandbox import SandboxError

PAIR = "struct<x:int,y:string>"
TYPES = "SELECT full_data_type FROM main.information_schema.columns WHERE table_name = '{}' ORDER BY ordinal_position"


@pytest.fixture
def orders(sql):
    sql("CREATE TABLE orders (amount DECIMAL(10, 3), d DATE, i INT, s STRING)")


def test_insert_assigns_struct_fields_by_position(sql):
    sql(f"""CREATE TABLE t (a {PAIR});
            INSERT INTO t VALUES (struct(1, 'a')), (named_struct('x', 2, 'y', 'b')), (NULL);
            INSERT INTO t SELECT named_struct('y', 3, 'x', 'c');
            INSERT INTO t SELECT NULL""")
    rows = [{"x": 1, "y": "a"}, {"x": 2, "y": "b"}, None, {"x": 3, "y": "c"}, None]
    assert sql("SELECT a FROM t") == [(row,) for row in rows]


def test_structs_inside_other_types_are_assigned_by_position(sql):
    sql(f"""CREATE TABLE t (a array<{PAIR}>, m map<string,{PAIR}>, s struct<p:{PAIR}>);
            INSERT INTO t VALUES (array(struct(1, 'a'), NULL), map('k', struct(1, 'a')), struct(struct(1, 'a'))),
                                 (NULL, NULL, NULL), (array(), map(), struct(NULL))""")
    pair = {"x": 1, "y": "a"}
    assert sql("SELECT * FROM t") == [([pair, None], {"k": pair}, {"p": pair}), (None,) * 3, ([], {}, {"p": None})]


def test_casts_and_calls_assign_struct_fields_by_position(sql):
    sql(f"CREATE FUNCTION f(p {PAIR}) RETURNS {PAIR} RETURN named_struct('y', p.x + 1, 'x', p.y)")
    assert sql(f"SELECT cast(named_struct('y', 1, 'x', 'a') AS {PAIR})") == [({"x": 1, "y": "a"},)]
    assert sql("SELECT f(struct(1, 'a')), f(NULL).x") == [({"x": 2, "y": "a"}, None)]


@pytest.mark.parametrize("body", ["scramble(p)", "if(p IS NULL, NULL, scramble(p))"])
@pytest.mark.parametrize(("kind", "value"), [(PAIR, "struct(1, 'a')"), (f"array<{PAIR}>", "array(struct(1, 'a'))")])
def test_a_struct_mask_that_cannot_run_locally_says_so(sql, refusal, kind, value, body):
    sql(f"""CREATE FUNCTION f(p {kind}) RETURNS {kind} RETURN {body};
            CREATE TABLE t (a {kind} MASK f); INSERT INTO t SELECT {value}""")
    assert "the function scramble" in refusal("SELECT a FROM t")


@pytest.mark.parametrize("value", ["struct(1)", "struct(1, 'a', 2)", "struct('x', 'a')", "1"])
def test_a_struct_that_does_not_fit_is_refused(sql, value):
    with pytest.raises(SandboxError):
        sql(f"CREATE TABLE t (a {PAIR}); INSERT INTO t VALUES ({value})")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT a FROM t UNION ALL SELECT b FROM t",
        "SELECT * FROM (SELECT a FROM t) UNION ALL SELECT NULL UNION ALL SELECT struct(1, 'a')",
        "SELECT coalesce(a, b) FROM t",
        "SELECT if(true, a, b) FROM t",
        "SELECT CASE WHEN true THEN a ELSE b END FROM t",
        "SELECT a = b FROM t",
        "SELECT array(a, b) FROM t",
        "SELECT map(1, a, 2, b) FROM t",
        "VALUES (1, struct(1, 'a')), (2, named_struct('x', 1, 'y', 'a'))",
    ],
)
def test_structs_with_other_field_names_are_not_merged(sql, refusal, query):
    sql(f"CREATE TABLE t (a {PAIR}, b struct<y:int,x:string>)")
    assert "field names differ" in refusal(query)
    assert sql(f"SELECT a FROM t UNION ALL SELECT cast(b AS {PAIR}) FROM t") == []


def test_a_filter_that_cannot_run_locally_needs_no_returns(sql):
    sql("""CREATE FUNCTION f(r STRING) RETURN arrays_overlap(array('US'), array(r));
           ALTER TABLE customers SET ROW FILTER f ON (region)""")


def test_a_view_can_build_on_columns_that_cannot_run_locally(sql, orders):
    sql("""CREATE VIEW v AS SELECT round(sum(amount), 2) r, year(d) y FROM orders GROUP BY year(d);
           CREATE VIEW w AS SELECT sum(r) FROM v WHERE y > 2020""")
    (rounded,), (year,) = sql(TYPES.format("v"))
    assert rounded.startswith("decimal(") and rounded.endswith(",2)")
    assert year == "int"


@pytest.mark.parametrize(
    ("expression", "spark_type"),
    [
        ("round(amount, 2)", "decimal(10,2)"),
        ("round(i)", "int"),
        ("to_date(s)", "date"),
        ("to_date(hide(mask(s)))", "date"),
        ("trunc(d, 'MM')", "date"),
        ("date_trunc('month', d)", "timestamp"),
        ("hash(s)", "int"),
        ("mask(s)", "string"),
        ("element_at(array(i), 1)", "int"),
    ],
)
def test_types_are_sparks_in_views_and_functions(sql, orders, expression, spark_type):
    sql(f"""CREATE VIEW v AS WITH q AS (SELECT * FROM main.sales.orders) SELECT {expression} AS c FROM q;
            CREATE FUNCTION f(amount DECIMAL(10, 3), d DATE, i INT, s STRING) RETURN {expression};
            CREATE VIEW w AS SELECT f(amount, d, i, s) AS c FROM orders""")
    assert sql(TYPES.format("v")) == sql(TYPES.format("w")) == [(spark_type,)]


def test_aggregates_and_windows_have_types(sql, orders):
    sql("CREATE VIEW v AS SELECT collect_list(s) a, lag(i) OVER (ORDER BY i) b FROM orders GROUP BY i")
    assert sql(TYPES.format("v")) == [("array<string>",), ("int",)]


def test_an_unknown_type_gets_advice_where_it_matters(sql, refusal, orders):
    assert "Add RETURNS" in refusal("CREATE FUNCTION f(s STRING) RETURN luhn_check(s)")
    sql("CREATE FUNCTION f(s STRING) RETURN if(is_member('stewards'), s, aes_decrypt(s, 'k'))")
    sql("CREATE VIEW v AS SELECT bround(amount) a, cast(bround(amount) AS DOUBLE) b FROM orders")
    assert sql(TYPES.format("v")) == [("string",), ("double",)]
    assert "[UNRESOLVED_COLUMN]" in refusal("CREATE VIEW w AS SELECT absent FROM v")
    sql("CREATE VIEW w AS SELECT sum(b) FROM v")

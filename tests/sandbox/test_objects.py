import pytest

INFO = "main.information_schema"


def test_a_table_takes_the_usual_clauses_and_types(sql):
    sql("""CREATE TABLE t (
             a LONG NOT NULL COMMENT 'Key', b DECIMAL, c MAP<STRING, ARRAY<STRUCT<x: INTEGER COMMENT 'c', y DATE>>>,
             d STRING MASK hide
           ) USING DELTA PARTITIONED BY (e DATE) COMMENT 'All' TBLPROPERTIES ('k' = 'v', delta.appendOnly = true)
           WITH ROW FILTER in_eu ON (D)""")
    columns = f"SELECT full_data_type, is_nullable, comment FROM {INFO}.columns WHERE table_name = 't'"
    assert sql(f"{columns} ORDER BY ordinal_position") == [
        ("bigint", "NO", "Key"),
        ("decimal(10,0)", "YES", None),
        ("map<string,array<struct<x:int,y:date>>>", "YES", None),
        ("string", "YES", None),
        ("date", "YES", None),
    ]
    assert sql(f"SELECT * FROM {INFO}.row_filters") == [("main", "sales", "t", "main.sales.in_eu", "d")]
    assert sql(f"SELECT * FROM {INFO}.column_masks") == [("main", "sales", "t", "d", "main.sales.hide", None)]


def test_pipeline_tables_bring_backing_tables_that_go_with_them(sql):
    sql("""CREATE MATERIALIZED VIEW mv AS SELECT region, count(*) AS n FROM customers GROUP BY region;
           CREATE STREAMING TABLE st (a INT);
           CREATE OR REFRESH STREAMING TABLE copied AS SELECT * FROM STREAM(customers)""")
    backing = f"SELECT table_type FROM {INFO}.tables WHERE startswith(table_name, '__materialization_')"
    assert sql(backing) == [("MANAGED",)] * 3
    assert sql(f"DROP MATERIALIZED VIEW mv; DROP TABLE st; DROP STREAMING TABLE copied; {backing}") == []


def test_if_not_exists_keeps_what_is_there(sql, refusal):
    assert "[TABLE_OR_VIEW_ALREADY_EXISTS]" in refusal("CREATE TABLE customers (a INT)")
    assert sql("CREATE TABLE IF NOT EXISTS customers (a INT); SELECT email FROM customers") == []


def test_dropping_a_container_needs_cascade(sql, refusal):
    assert "[SCHEMA_NOT_EMPTY]" in refusal("DROP SCHEMA sales")
    assert sql("DROP CATALOG main CASCADE; SELECT * FROM system.information_schema.tables") == []


def test_a_replaced_table_keeps_governance_on_same_named_columns(sql):
    sql("""GRANT SELECT ON customers TO analysts; ALTER TABLE customers SET TAGS ('t' = '1');
           ALTER TABLE customers ALTER COLUMN email SET MASK hide; ALTER TABLE customers ALTER region SET MASK hide;
           ALTER TABLE customers ALTER email SET TAGS ('pii'); ALTER TABLE customers ALTER region SET TAGS ('geo');
           ALTER TABLE customers SET ROW FILTER in_eu ON (email); ALTER TABLE customers OWNER TO stewards;
           CREATE OR REPLACE TABLE customers AS SELECT 1 AS id, 'a' AS email, 'eu' AS area""")
    assert sql(f"SELECT table_owner FROM {INFO}.tables") == [("stewards",)]
    assert sql(f"SELECT grantee FROM {INFO}.table_privileges") == [("analysts",)]
    assert sql(f"SELECT tag_name FROM {INFO}.table_tags") == [("t",)]
    assert sql(f"SELECT tag_name FROM {INFO}.column_tags") == [("pii",)]
    assert sql(f"SELECT column_name FROM {INFO}.column_masks") == [("email",)]
    assert sql(f"SELECT count(*) FROM {INFO}.row_filters") == [(1,)]
    assert sql(f"SELECT DISTINCT is_nullable FROM {INFO}.columns") == [("YES",)]


@pytest.mark.parametrize(
    ("keyword", "privilege", "definition", "owner_query"),
    [
        ("VIEW", "SELECT", "x AS SELECT 1 AS a", f"SELECT table_owner FROM {INFO}.tables WHERE table_name = 'x'"),
        (
            "FUNCTION",
            "EXECUTE",
            "x() RETURNS INT RETURN 1",
            f"SELECT routine_owner FROM {INFO}.routines WHERE routine_name = 'x'",
        ),
    ],
)
def test_a_replaced_view_or_function_loses_grants_and_owner(sql, keyword, privilege, definition, owner_query):
    sql(f"""CREATE {keyword} {definition}; GRANT {privilege} ON {keyword} x TO analysts;
            ALTER {keyword} x OWNER TO stewards; CREATE OR REPLACE {keyword} {definition}""")
    assert sql(f"SHOW GRANTS ON {keyword} x") == []
    assert sql(owner_query) == [("admin@example.com",)]


def test_columns_can_be_added_dropped_and_renamed(sql):
    sql("""INSERT INTO customers VALUES (1, 'a', 'eu'); ALTER TABLE customers DROP COLUMN email;
           ALTER TABLE customers ADD COLUMNS (email STRING, n INT); ALTER TABLE customers RENAME COLUMN region TO r""")
    assert sql("SELECT id, r, email, n FROM customers") == [(1, "eu", None, None)]


def test_definitions_come_back_as_written(sql):
    body = "CASE  WHEN a = 'it\\'s' -- why\n THEN b END"
    sql(f"CREATE FUNCTION f(a STRING, b DECIMAL(5, 2) DEFAULT 1.5) RETURNS DOUBLE COMMENT 'c' RETURN {body}")
    routine = f"SELECT routine_definition, full_data_type, comment FROM {INFO}.routines WHERE routine_name = 'f'"
    assert sql(routine) == [(body, "double", "c")]
    parameters = f"SELECT parameter_name, full_data_type FROM {INFO}.parameters WHERE specific_name = 'f' ORDER BY 1"
    assert sql(parameters) == [("a", "string"), ("b", "decimal(5,2)")]


def test_a_return_type_that_is_left_out_is_inferred(sql):
    sql("CREATE FUNCTION f(r STRING) RETURN if(is_member('a'), true, r = 'eu'); CREATE FUNCTION g(n LONG) RETURN n")
    inferred = f"SELECT full_data_type FROM {INFO}.routines WHERE routine_name IN ('f', 'g') ORDER BY routine_name"
    assert sql(inferred) == [("boolean",), ("bigint",)]


@pytest.mark.parametrize("body", ["b", "main.sales.absent(a)", "(SELECT 1 FROM absent)", "a a a", "a, a", "a FROM t"])
def test_a_function_body_must_make_sense(refusal, body):
    assert refusal(f"CREATE FUNCTION f(a INT) RETURNS INT RETURN {body}").startswith("[")


def test_principals_follow_their_naming_rules(sql, refusal):
    sql("""CREATE SERVICE PRINCIPAL `1234-abcd` DISPLAY NAME 'deployer';
           GRANT SELECT ON customers TO `Analyst@Example.com`; GRANT SELECT ON customers TO `1234-abcd`;
           GRANT SELECT ON customers TO `Data-Readers`""")
    assert [row[0] for row in sql("SHOW GRANTS ON customers")] == ["1234-abcd", "Data-Readers", "analyst@example.com"]
    for unknown in ("deployer", "`data-readers`"):
        assert "[PRINCIPAL_DOES_NOT_EXIST]" in refusal(f"REVOKE SELECT ON customers FROM {unknown}")


def test_membership_is_transitive_and_never_circular(sql, refusal):
    is_reader = "SELECT is_account_group_member('Data-Readers'), is_member('account users')"
    assert sql(is_reader, "analyst") == [(True, True)]
    assert "member of itself" in refusal("ALTER GROUP analysts ADD GROUP `Data-Readers`")
    sql("ALTER GROUP analysts REMOVE USER `analyst@example.com`")
    assert sql(is_reader, "analyst") == [(False, True)]

import pytest

TABLE = "main.sales.customers"


@pytest.fixture
def readable(sql, usage):
    sql("""INSERT INTO customers VALUES (1, 'a@example.com', 'eu'), (2, 'b@example.com', 'us');
           GRANT SELECT ON SCHEMA sales TO `account users`""")


def test_masks_and_filters_depend_on_the_reader_also_through_a_view(sql, readable):
    sql("""ALTER TABLE customers ALTER email SET MASK hide; ALTER TABLE customers SET ROW FILTER in_eu ON (region);
           CREATE VIEW v (n, address) AS SELECT id, upper(email) FROM customers""")
    assert sql(f"SELECT email FROM {TABLE}", "analyst") == [("***",)]
    assert sql(f"SELECT id FROM {TABLE} WHERE email = 'a@example.com'", "analyst") == []
    assert sql("SELECT address FROM main.sales.v", "analyst") == [("***",)]
    assert sql("SELECT * FROM main.sales.v ORDER BY n", "steward") == [(1, "A@EXAMPLE.COM"), (2, "B@EXAMPLE.COM")]


def test_a_view_reads_with_its_owners_rights(sql, refusal, usage):
    sql("CREATE VIEW v AS SELECT current_user() AS u, count(*) AS n FROM customers; GRANT SELECT ON v TO analysts")
    assert sql("SELECT * FROM main.sales.v", "analyst") == [("analyst@example.com", 0)]
    assert "[PERMISSION_DENIED]" in refusal(f"SELECT * FROM {TABLE}", "analyst")


def test_a_views_star_is_fixed_when_it_is_made(sql, readable):
    sql("CREATE VIEW v AS SELECT * FROM customers; ALTER TABLE customers ADD COLUMN extra INT")
    assert sql("SELECT * FROM v WHERE id = 1") == [(1, "a@example.com", "eu")]


def test_a_mask_takes_columns_constants_and_defaults_and_follows_its_function(sql, readable):
    signature = "f(v STRING, r STRING, c STRING, d INT DEFAULT 7) RETURNS STRING"
    sql(f"""CREATE FUNCTION {signature} RETURN concat(left(v, 1), f.r, c, d);
            ALTER TABLE customers ALTER COLUMN email SET MASK f USING COLUMNS (region, '!')""")
    assert sql("SELECT email FROM customers ORDER BY id") == [("aeu!7",), ("bus!7",)]
    sql(f"CREATE OR REPLACE FUNCTION {signature} RETURN NULL")
    assert sql("SELECT DISTINCT email FROM customers") == [(None,)]


def test_a_filter_can_look_up_a_table_that_a_query_cannot_shadow(sql, readable):
    sql("""CREATE TABLE allowed AS SELECT 'analyst@example.com' AS who, 'us' AS region;
           CREATE FUNCTION may(r STRING) RETURNS BOOLEAN
             RETURN EXISTS (SELECT 1 FROM allowed WHERE who = current_user() AND region = r);
           ALTER TABLE customers SET ROW FILTER may ON (region)""")
    shadow = "WITH allowed AS (SELECT current_user() AS who, 'eu' AS region)"
    assert sql(f"{shadow} SELECT id FROM {TABLE}", "analyst") == [(2,)]
    assert sql(f"SELECT id FROM {TABLE}", "steward") == []


def test_dropping_what_a_filter_needs_leaves_the_table_unreadable(sql, refusal):
    sql("ALTER TABLE customers SET ROW FILTER in_eu ON (region)")
    assert "[UC_DEPENDENCY_DOES_NOT_EXIST]" in refusal("DROP FUNCTION in_eu; SELECT id FROM customers")
    assert "[UNRESOLVED_COLUMN]" in refusal("ALTER TABLE customers DROP COLUMN region; SELECT id FROM customers")


def test_a_mask_that_cannot_run_locally_is_refused_only_when_reached(sql, refusal, readable):
    sql("""CREATE FUNCTION f(v STRING) RETURNS STRING RETURN CASE WHEN is_member('stewards') THEN v ELSE soundex(v) END;
           ALTER TABLE customers ALTER COLUMN email SET MASK f""")
    assert "cannot run locally" in refusal(f"SELECT email FROM {TABLE}", "analyst")
    assert sql(f"SELECT max(id) FROM {TABLE}", "analyst") == [(2,)]
    assert sql(f"SELECT min(email) FROM {TABLE}", "steward") == [("a@example.com",)]


def test_a_view_that_cannot_run_locally_can_still_be_made(sql, refusal):
    sql("CREATE VIEW v AS SELECT id, hash(email) AS h, lag(id) OVER (ORDER BY id) AS previous FROM customers")
    assert sql("SELECT count(*) FROM main.information_schema.columns WHERE table_name = 'v'") == [(3,)]
    assert "cannot run locally" in refusal("SELECT * FROM v")


def test_expressions_give_what_spark_gives(sql):
    for expression, value in {
        "7 / 2": 3.5,
        "7 div 2": 3,
        "TIMESTAMP '2026-01-01 10:00:00+02:00'": "2026-01-01T08:00:00.000Z",
        "cast('12' AS INT)": 12,
        "NULL <=> NULL": True,
        "concat('a', NULL)": None,
        "split('a,b', ',')[0]": "a",
        "split_part('a@b', '@', 2)": "b",
        "substring('abcd', 2, 2)": "bc",
        "regexp_replace('a1b2', '[0-9]', '#')": "a#b#",
        r"regexp_extract('a12', '(\\d+)', 1)": "12",
        "'abc' RLIKE 'b'": True,
        r"'a_' LIKE 'a\_'": True,
        r"'ab' NOT LIKE 'a\_'": True,
        "'a%' LIKE 'a!%' ESCAPE '!'": True,
        "left(sha2('a', 256), 8)": "ca978112",
        "left(md5('a'), 8)": "0cc175b9",
        "named_struct('a', 1).a": 1,
        "map('k', 1)['k']": 1,
        "current_date() > DATE '2020-01-01'": True,
    }.items():
        assert sql(f"SELECT {expression}") == [(value,)], expression


def test_what_differs_between_the_engines_is_never_guessed(refusal):
    for expression in (
        "hash('a')",
        "7.5 div 2",
        "sha2('a', 512)",
        "cast(1e20 AS STRING)",
        "regexp_replace('ab', 'a*', 'x')",
        "'ab' RLIKE 'a(?=b)'",
        "substring_index('a.b', '..', 1)",
    ):
        assert "cannot run locally" in refusal(f"SELECT {expression}"), expression
    assert "[DIVIDE_BY_ZERO]" in refusal("SELECT 1 / 0")


def test_values_survive_storage_and_come_back_as_json(sandbox):
    result = sandbox.run_script(r"""
        CREATE TABLE main.sales.t (a DECIMAL(5, 2), b DATE, c TIMESTAMP, d ARRAY<STRING>, e MAP<STRING, INT>,
                                   f STRUCT<x: STRING, y: BOOLEAN>, g DOUBLE, h BINARY);
        INSERT INTO main.sales.t
          VALUES (1.5, DATE '2026-01-02', '2026-01-02 03:04:05', array('a, \'b]\\', 'NULL', NULL),
                  map('k=', 1), named_struct('x', ' ', 'y', true), 0.1, 'hi');
        SELECT * FROM main.sales.t""")
    assert result.columns == tuple("abcdefgh")
    nested = (["a, 'b]\\", "NULL", None], {"k=": 1}, {"x": " ", "y": True})
    assert result.rows == [("1.50", "2026-01-02", "2026-01-02T03:04:05.000Z", *nested, 0.1, "aGk=")]


def test_inserts_are_checked(sql, refusal):
    assert "NOT_NULL" in refusal("INSERT INTO customers (email) VALUES ('a')")
    assert "ARITY" in refusal("INSERT INTO customers VALUES (1)")
    assert "[CAST_INVALID_INPUT]" in refusal("INSERT INTO customers (id) VALUES ('x')")
    sql("INSERT INTO customers (region, id) VALUES ('eu', 1)")
    sql("INSERT OVERWRITE customers SELECT 2, region, 'us' FROM customers")
    assert sql("SELECT * FROM customers") == [(2, "eu", "us")]


def test_sql_reaches_neither_files_nor_duckdb_itself(refusal, tmp_path):
    private, written = tmp_path / "private.csv", tmp_path / "written"
    private.write_text("a\n1\n")
    for statement in (
        f"SELECT * FROM read_csv('{private}')",
        f"SELECT * FROM `{private}`",
        f"SELECT * FROM '{private}'",
        f"SELECT * FROM csv.`{private}`",
        f"SELECT * FROM customers, LATERAL read_text('{private}')",
        f"COPY customers TO '{written}'",
        f"ATTACH '{written}'",
        "LOAD json",
        "SELECT * FROM sandbox_records",
        "SELECT * FROM duckdb_tables()",
        "SELECT current_setting('threads')",
        "SELECT 1 INTO t",
        "WITH q AS (SELECT 1) DELETE FROM customers",
    ):
        assert refusal(statement).startswith("["), statement
    assert not written.exists()


@pytest.mark.parametrize(
    ("kind", "written", "shown"),
    [
        ("STRING", "é", "é"),
        ("VARCHAR(3)", "abc", "abc"),
        ("TINYINT", "-1", -1),
        ("BIGINT", "9007199254740993", 9007199254740993),
        ("DOUBLE", "0.1", 0.1),
        ("FLOAT", "0.5", 0.5),
        ("DECIMAL(5, 2)", "1.5", "1.50"),
        ("BOOLEAN", "true", True),
        ("DATE", "2026-01-02", "2026-01-02"),
        ("TIMESTAMP", "2026-01-02 03:04:05", "2026-01-02T03:04:05.000Z"),
        ("TIMESTAMP", "2026-01-02T03:04:05+01:00", "2026-01-02T02:04:05.000Z"),
    ],
)
def test_functions_that_call_each_other_run_for_a_user_with_execute(sql, refusal, usage, kind, written, shown):
    sql(f"""CREATE FUNCTION inner_f(v {kind}) RETURNS {kind}
              RETURN if(is_account_group_member('Data-Readers'), v, NULL);
            CREATE FUNCTION f(a {kind}, b {kind}) RETURNS {kind} RETURN main.sales.inner_f(coalesce(b, a));
            GRANT EXECUTE ON FUNCTION f TO `account users`""")
    call = f"main.sales.f(CAST('{written}' AS {kind}), CAST(NULL AS {kind}))"
    query = f"SELECT {call}, {call} <=> CAST('{written}' AS {kind}), {call} <=> CAST(NULL AS {kind})"
    assert sql(query, "analyst") == [(shown, True, False)]
    assert sql(query, "steward") == [(None, False, True)]
    assert "EXECUTE" in refusal("SELECT main.sales.inner_f(NULL)", "analyst")


@pytest.mark.parametrize("body", ["{}", "upper({})", "{} || 'a'", "length({}) + 1", "{} IS NULL", "coalesce({}, v)"])
@pytest.mark.parametrize("call", ["soundex(v)", "sha2(v, 512)", "(v || 1) - current_date()"])
def test_a_refusal_inside_a_function_never_turns_into_a_null(sql, refusal, body, call):
    sql(f"CREATE FUNCTION f(v STRING) RETURNS STRING RETURN {body.format(f'({call})')}")
    assert refusal("SELECT f('a') <=> NULL").startswith("[SANDBOX_CANNOT_RUN_LOCALLY]")


def test_a_built_in_function_wins_over_one_of_the_current_schema(sql):
    sql("CREATE FUNCTION mask(v STRING) RETURNS STRING RETURN mask(v) || '!'")
    assert sql("SELECT mask('a'), main.sales.mask('a'), sales.MASK('A')") == [("x", "x!", "X!")]


def test_deeply_nested_calls_stay_small(sql):
    assert sql(f"SELECT {'substr(upper(' * 8}'abcdefghij'{'), 2)' * 8}") == [("IJ",)]


def test_stored_text_keeps_to_its_length(sql, refusal):
    sql("CREATE TABLE t (a VARCHAR(2), b CHAR(3)); INSERT INTO t VALUES ('ab  ', 'a')")
    assert sql("SELECT * FROM t") == [("ab", "a  ")]
    assert "[DELTA_EXCEED_CHAR_VARCHAR_LIMIT]" in refusal("INSERT INTO t VALUES ('abc', NULL)")


def test_reading_needs_select_and_both_kinds_of_usage(sql, refusal):
    for privilege in ("USE CATALOG", "USE SCHEMA", "SELECT"):
        assert f"does not have {privilege}" in refusal(f"SELECT * FROM {TABLE}", "analyst")
        sql(f"GRANT {privilege} ON CATALOG main TO `Data-Readers`")
    assert sql(f"SELECT * FROM {TABLE}", "analyst") == []

import pytest

INFO = "main.information_schema"
PIPELINE_TABLES = [("MATERIALIZED VIEW", "mv"), ("STREAMING TABLE", "st")]


@pytest.fixture
def every_kind(sql):
    sql("""CREATE VIEW v AS SELECT 'x' AS c; CREATE MATERIALIZED VIEW mv AS SELECT 'x' AS c;
           CREATE STREAMING TABLE st (c STRING); CREATE TABLE t (c STRING)""")


@pytest.mark.parametrize(("keyword", "name"), [("TABLE", "t"), *PIPELINE_TABLES])
def test_each_kind_of_table_is_governed_under_its_own_keyword(sql, every_kind, keyword, name):
    alter = f"ALTER {keyword} {name}"
    sql(f"""COMMENT ON TABLE {name} IS 'a'; {alter} ALTER COLUMN c COMMENT 'b'; {alter} SET TAGS ('k' = 'c');
            {alter} ALTER COLUMN c SET TAGS ('k' = 'd'); {alter} ALTER COLUMN c SET MASK hide;
            {alter} SET ROW FILTER in_eu ON (c); {alter} SET OWNER TO `steward@example.com`""")
    assert sql(f"""
        SELECT t.comment, c.comment, tt.tag_value, ct.tag_value, mask_name, filter_name, table_owner
        FROM {INFO}.tables t JOIN {INFO}.columns c USING (table_name) JOIN {INFO}.table_tags tt USING (table_name)
        JOIN {INFO}.column_tags ct USING (table_name) JOIN {INFO}.column_masks USING (table_name)
        JOIN {INFO}.row_filters USING (table_name)
    """) == [("a", "b", "c", "d", "main.sales.hide", "main.sales.in_eu", "steward@example.com")]
    sql(f"{alter} DROP ROW FILTER; {alter} ALTER COLUMN c DROP MASK")
    assert sql(f"SELECT 1 FROM {INFO}.column_masks UNION ALL SELECT 1 FROM {INFO}.row_filters") == []


def test_a_view_has_forms_of_its_own(sql, every_kind):
    sql("""COMMENT ON COLUMN v.c IS 'a'; ALTER VIEW v SET TAGS ('k' = 'b');
           ALTER TABLE v ALTER COLUMN c SET TAGS ('k' = 'c')""")
    assert sql(f"SELECT comment FROM {INFO}.columns WHERE table_name = 'v'") == [("a",)]
    assert sql(f"SELECT tag_value FROM {INFO}.table_tags") == [("b",)]
    assert sql(f"SELECT tag_value FROM {INFO}.column_tags") == [("c",)]


def test_forms_that_databricks_refuses_are_refused(refusal, every_kind):
    for statement, error_class in {
        "COMMENT ON VIEW v IS 'a'": "PARSE_SYNTAX_ERROR",
        "COMMENT ON FUNCTION hide IS 'a'": "PARSE_SYNTAX_ERROR",
        "COMMENT ON TABLE t COLUMN (c IS 'a')": "PARSE_SYNTAX_ERROR",
        "ALTER VIEW v ALTER COLUMN c COMMENT 'a'": "PARSE_SYNTAX_ERROR",
        "ALTER VIEW v ALTER COLUMN c SET TAGS ('k' = 'v')": "PARSE_SYNTAX_ERROR",
        "ALTER TABLE v ALTER COLUMN c COMMENT 'a'": "WRONG_COMMAND_FOR_OBJECT_TYPE",
        "ALTER TABLE v ALTER COLUMN c SET MASK hide": "WRONG_COMMAND_FOR_OBJECT_TYPE",
        "ALTER TABLE v SET ROW FILTER in_eu ON (c)": "WRONG_COMMAND_FOR_OBJECT_TYPE",
        "ALTER TABLE v SET TAGS ('k' = 'v')": "WRONG_COMMAND_FOR_OBJECT_TYPE",
        "ALTER TABLE mv ALTER COLUMN c SET TAGS ('k' = 'v')": "WRONG_COMMAND_FOR_OBJECT_TYPE",
        "ALTER VIEW t OWNER TO analysts": "WRONG_COMMAND_FOR_OBJECT_TYPE",
        "DROP TABLE v": "WRONG_COMMAND_FOR_OBJECT_TYPE",
        "ALTER STREAMING TABLE st OWNER TO `analyst@example.com`": "PARSE_SYNTAX_ERROR",
        "ALTER MATERIALIZED VIEW mv SET OWNER TO analysts": "INVALID_PARAMETER_VALUE",
        "ALTER TABLE customers ALTER COLUMN id SET TAGS ('k'), email SET TAGS ('k')": "PARSE_SYNTAX_ERROR",
        "ALTER TABLE customers ALTER COLUMN id COMMENT 'a', ID COMMENT 'b'": "NOT_SUPPORTED_CHANGE_SAME_COLUMN",
        "ALTER TABLE t ALTER COLUMN c COMMENT NULL": "PARSE_SYNTAX_ERROR",
        "SET TAG ON TABLE t 'k' = 'v'": "PARSE_SYNTAX_ERROR",
        "GRANT USE_SCHEMA ON SCHEMA sales TO analysts": "PARSE_SYNTAX_ERROR",
        "GRANT SELECT ON t TO 'analysts'": "PARSE_SYNTAX_ERROR",
        "GRANT USAGE ON CATALOG main TO analysts": "PRIVILEGE_NOT_APPLICABLE_TO_ENTITY",
        "GRANT BROWSE ON SCHEMA sales TO analysts": "PRIVILEGE_NOT_APPLICABLE_TO_ENTITY",
        "GRANT MODIFY ON TABLE v TO analysts": "PRIVILEGE_NOT_APPLICABLE_TO_ENTITY",
        "ALTER TABLE t ALTER COLUMN c SET MASK absent": "ROUTINE_NOT_FOUND",
        "ALTER TABLE t ALTER COLUMN c SET MASK hide USING COLUMNS (c)": "WRONG_NUM_ARGS",
        "ALTER TABLE t SET ROW FILTER hide ON (c)": "INVALID_PARAMETER_VALUE",
        "ALTER TABLE t SET ROW FILTER in_eu ON (absent)": "UNRESOLVED_COLUMN",
    }.items():
        assert refusal(statement).startswith(f"[{error_class}]"), statement


def test_many_column_comments_in_one_statement_and_null_clears(sql):
    sql("""ALTER TABLE customers ALTER COLUMN id COMMENT 'a', region COMMENT 'b';
           COMMENT ON COLUMN main.sales.customers.EMAIL IS NULL""")
    assert sql(f"SELECT comment FROM {INFO}.columns ORDER BY ordinal_position") == [("a",), (None,), ("b",)]


def test_catalogs_and_schemas_take_comments_tags_and_owners(sql):
    for keyword, name, view in (("SCHEMA", "sales", "schemata"), ("CATALOG", "main", "catalogs")):
        sql(f"""COMMENT ON {keyword} {name} IS 'c'; ALTER {keyword} {name} SET TAGS ('k' = 'v');
                ALTER {keyword} {name} OWNER TO stewards;
                GRANT ALL PRIVILEGES ON CATALOG main TO `admin@example.com`""")
        assert sql(f"SELECT comment, {keyword}_owner FROM {INFO}.{view}") == [("c", "stewards")]
        assert sql(f"SELECT tag_value FROM {INFO}.{keyword}_tags") == [("v",)]


def test_plural_tag_forms_are_repeatable_and_singular_ones_are_not(sql, refusal):
    sql("""ALTER TABLE customers SET TAGS ('pii' = '1', 'PII' = '2', 'empty' = '');
           ALTER TABLE customers SET TAGS ('pii' = '3'); ALTER TABLE customers UNSET TAGS ('absent');
           SET TAG ON TABLE customers bare""")
    tags = dict(sql(f"SELECT tag_name, tag_value FROM {INFO}.table_tags"))
    assert tags == {"pii": "3", "PII": "2", "empty": "", "bare": None}
    assert "already set" in refusal("SET TAG ON TABLE customers pii = x")
    assert "not set" in refusal("UNSET TAG ON COLUMN customers.id pii")


@pytest.mark.parametrize(
    "tags",
    [
        *(f"'a{char}b' = 'v'" for char in [*".,-=/:><%&?", "\\\\"]),
        "' k' = 'v'",
        "'k' = 'v '",
        "'' = 'v'",
        f"'{'k' * 256}' = 'v'",
        f"'k' = '{'v' * 257}'",
        ", ".join(f"'k{n}'" for n in range(51)),
        "'class.email_address' = 'yes'",
    ],
    ids=lambda tags: tags[:30],
)
def test_tag_limits(refusal, tags):
    assert "[INVALID_PARAMETER_VALUE]" in refusal(f"ALTER TABLE customers SET TAGS ({tags})")


def test_a_table_holds_a_thousand_column_tags(sql, refusal):
    fifty = ", ".join(f"'k{n}'" for n in range(50))
    sql(f"CREATE TABLE t ({', '.join(f'c{n} INT' for n in range(21))})")
    sql(";".join(f"ALTER TABLE t ALTER COLUMN c{n} SET TAGS ({fifty})" for n in range(20)))
    assert "1000 column tags" in refusal("ALTER TABLE t ALTER COLUMN c20 SET TAGS ('k')")


def test_a_governed_tag_needs_assign_even_for_the_owner(sql, refusal, usage):
    sql("""CREATE GOVERNED TAG tier VALUES ('gold'); ALTER TABLE customers ALTER id SET TAGS ('class.name' = '');
           ALTER TABLE customers OWNER TO stewards""")
    alter = "ALTER TABLE main.sales.customers"
    assert "ASSIGN" in refusal(f"{alter} SET TAGS ('tier' = 'gold')", "steward")
    assert "ASSIGN" in refusal(f"{alter} ALTER COLUMN id UNSET TAGS ('class.name')", "steward")
    assert "governed tag" in refusal(f"{alter} DROP COLUMN id", "steward")
    sql("GRANT ASSIGN ON GOVERNED TAG tier TO stewards")
    sql(f"{alter} SET TAGS ('tier' = 'gold')", "steward")
    assert "is not an allowed value for tag policy key" in refusal(f"{alter} SET TAGS ('tier' = 'tin')", "steward")
    sql("REVOKE ASSIGN ON GOVERNED TAG tier FROM stewards")
    assert "ASSIGN" in refusal(f"{alter} UNSET TAGS ('tier')", "steward")
    sql("DROP GOVERNED TAG tier")
    sql(f"{alter} UNSET TAGS ('tier')", "steward")


def test_a_mask_must_be_sql_fit_the_column_and_read_no_protected_table(sql, refusal):
    sql("""CREATE FUNCTION py(v STRING) RETURNS STRING LANGUAGE PYTHON AS $$ return 'x'; $$;
           CREATE FUNCTION listed(v INT) RETURNS ARRAY<INT> RETURN array(v);
           CREATE TABLE guarded (c STRING MASK hide);
           CREATE FUNCTION peek(v STRING) RETURNS STRING RETURN SELECT max(c) FROM guarded""")
    assert "not a SQL function" in refusal("ALTER TABLE customers ALTER COLUMN email SET MASK py")
    assert "does not cast" in refusal("ALTER TABLE customers ALTER COLUMN id SET MASK listed")
    assert "may not read" in refusal("ALTER TABLE customers ALTER COLUMN email SET MASK peek")


@pytest.mark.usefixtures("usage")
def test_an_insert_by_name_takes_privileges_and_copies_only_what_its_caller_sees(sql, refusal):
    sql(
        """INSERT INTO customers VALUES (1, 'a@x', 'eu'), (2, 'b@x', 'us');
        ALTER TABLE customers ALTER COLUMN email SET MASK hide;
        ALTER TABLE customers SET ROW FILTER in_eu ON (region);
        CREATE TABLE copied (email STRING, id INT NOT NULL)"""
    )
    copy = "main.sales.copied BY NAME SELECT * EXCEPT (region) FROM main.sales.customers"
    for missing, table in (("MODIFY", "copied"), ("SELECT", "copied"), ("SELECT", "customers")):
        message = refusal(f"INSERT INTO {copy}", "analyst")
        assert (missing in message, table in message) == (True, True), message
        sql(f"GRANT {'INSERT' if missing == 'MODIFY' else missing} ON TABLE {table} TO analysts")
    sql(f"INSERT INTO {copy}", "analyst")
    assert sql("SELECT * FROM copied") == [("***", 1)]
    assert "MODIFY" in refusal(f"INSERT OVERWRITE {copy}", "analyst")
    assert "NOT_NULL" in refusal("INSERT INTO copied BY NAME SELECT 'c@x' AS email")

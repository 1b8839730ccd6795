import pytest

INFO = "main.information_schema"
TABLE = "main.sales.customers"


def test_inherited_grants_are_listed_and_cannot_be_revoked_on_the_child(sql):
    sql("""GRANT USE CATALOG, SELECT ON CATALOG main TO analysts; GRANT MODIFY ON SCHEMA sales TO analysts;
           GRANT APPLY TAG ON customers TO analysts; REVOKE SELECT ON customers FROM analysts""")
    listed = dict(sql(f"SELECT privilege_type, inherited_from FROM {INFO}.table_privileges"))
    assert listed == {"SELECT": "CATALOG", "MODIFY": "SCHEMA", "APPLY_TAG": "NONE"}


def test_a_table_grant_does_nothing_without_usage(sql, refusal):
    sql("GRANT SELECT ON customers TO `Data-Readers`")
    assert "USE CATALOG" in refusal(f"SELECT * FROM {TABLE}", "analyst")
    sql("GRANT USE CATALOG ON CATALOG main TO analysts")
    assert "USE SCHEMA" in refusal(f"SELECT * FROM {TABLE}", "analyst")
    sql("GRANT USE SCHEMA ON SCHEMA sales TO analysts")
    assert sql(f"SELECT * FROM {TABLE}", "analyst") == []


def test_all_privileges_leaves_out_manage_and_takes_implied_grants_with_it(sql, refusal):
    sql("GRANT ALL PRIVILEGES ON CATALOG main TO analysts")
    assert sql(f"SELECT * FROM {TABLE}", "analyst") == []
    assert "MANAGE" in refusal(f"GRANT SELECT ON {TABLE} TO stewards", "analyst")
    sql("""GRANT SELECT, MANAGE, READ METADATA ON CATALOG main TO analysts;
           REVOKE ALL PRIVILEGES ON CATALOG main FROM analysts""")
    assert [row[1] for row in sql("SHOW GRANTS ON CATALOG main")] == ["MANAGE", "READ METADATA"]
    sql("REVOKE ALL PRIVILEGES, MANAGE ON CATALOG main FROM analysts")
    assert [row[1] for row in sql("SHOW GRANTS ON CATALOG main")] == ["READ METADATA"]


@pytest.mark.parametrize(
    ("statement", "privileges"),
    [
        (f"ALTER TABLE {TABLE} SET TAGS ('k' = 'v')", ["APPLY TAG"]),
        (f"COMMENT ON TABLE {TABLE} IS 'c'", ["MODIFY"]),
        (f"ALTER TABLE {TABLE} ALTER COLUMN id COMMENT 'c'", ["MODIFY"]),
        ("COMMENT ON SCHEMA main.sales IS 'c'", ["MANAGE"]),
        (f"ALTER TABLE {TABLE} ALTER COLUMN email SET MASK main.sales.hide", ["MANAGE", "EXECUTE"]),
        (f"ALTER TABLE {TABLE} OWNER TO stewards", ["MANAGE"]),
        (f"DROP TABLE {TABLE}", ["MANAGE"]),
        (f"INSERT INTO {TABLE} (id) VALUES (1)", ["MODIFY", "SELECT"]),
        ("CREATE TABLE main.sales.t (a INT)", ["CREATE TABLE"]),
        ("SELECT main.sales.hide('a')", ["EXECUTE"]),
    ],
)
def test_each_change_needs_its_privileges_and_no_more(sql, refusal, usage, statement, privileges):
    for privilege in privileges:
        assert f"[PERMISSION_DENIED] User does not have {privilege} " in refusal(statement, "analyst")
        sql(f"GRANT {privilege} ON SCHEMA sales TO analysts")
    sql(statement, "analyst")


def test_managing_is_not_owning(sql, refusal):
    sql("CREATE VIEW v AS SELECT 1 AS a; ALTER VIEW v OWNER TO stewards; ALTER TABLE customers OWNER TO stewards")
    assert "not an owner" in refusal("COMMENT ON TABLE v IS 'c'")
    assert "SELECT" in refusal("SELECT * FROM customers")
    assert sql("GRANT SELECT ON customers TO `admin@example.com`; SELECT * FROM customers") == []


@pytest.mark.parametrize("statement", ["CREATE CATALOG c", "CREATE USER u", "ALTER GROUP stewards ADD GROUP analysts"])
def test_only_the_admin_manages_the_account(refusal, statement):
    assert "[PERMISSION_DENIED]" in refusal(statement, "analyst")


@pytest.mark.parametrize(
    ("given", "tables", "grantees", "masks"),
    [
        ("SELECT 1", 0, set(), 0),
        ("GRANT BROWSE ON CATALOG main TO analysts", 1, set(), 0),
        ("GRANT SELECT ON customers TO analysts", 1, {"analysts"}, 1),
        ("GRANT MANAGE ON customers TO analysts", 1, {"analysts"}, 1),
        ("GRANT READ METADATA ON CATALOG main TO analysts", 1, {"analysts"}, 1),
        ("ALTER SCHEMA sales OWNER TO analysts", 1, set(), 1),
        ("ALTER TABLE customers OWNER TO analysts", 1, {"stewards"}, 1),
    ],
)
def test_information_schema_is_filtered_silently(sql, usage, given, tables, grantees, masks):
    sql(f"GRANT SELECT ON customers TO stewards; ALTER TABLE customers ALTER email SET MASK hide; {given}")
    assert len(sql(f"SELECT * FROM {INFO}.tables", "analyst")) == tables
    assert {row[0] for row in sql(f"SELECT grantee FROM {INFO}.table_privileges", "analyst")} == grantees
    assert len(sql(f"SELECT * FROM {INFO}.column_masks", "analyst")) == masks


def test_show_grants_needs_more_than_select(sql, refusal, usage):
    sql("GRANT SELECT ON SCHEMA sales TO analysts; GRANT MANAGE ON customers TO stewards")
    assert "[PERMISSION_DENIED]" in refusal(f"SHOW GRANTS ON TABLE {TABLE}", "analyst")
    assert sql(f"SHOW GRANTS ON TABLE {TABLE}", "steward") == [
        ("analysts", "SELECT", "SCHEMA", "main.sales"),
        ("stewards", "MANAGE", "TABLE", TABLE),
    ]


def test_information_schema_scope_and_column_names(sql, refusal):
    sql("CREATE CATALOG other")
    assert sql(f"SELECT catalog_name FROM {INFO}.catalogs") == [("main",)]
    assert sql("SELECT count(*) FROM system.information_schema.catalogs") == [(2,)]
    assert "[TABLE_OR_VIEW_NOT_FOUND]" in refusal("SELECT * FROM absent.information_schema.tables")
    assert "[UNRESOLVED_COLUMN]" in refusal(f"SELECT mask_catalog FROM {INFO}.column_masks")

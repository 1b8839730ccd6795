"""Catalogs, schemas, volumes and functions, and the owners of everything."""

import pytest

VIEWS = "main.information_schema"
VOLUME = "main.sales.files"


def test_a_volumes_life(sql, refusal):
    listed = f"SELECT volume_name, volume_type, comment FROM {VIEWS}.volumes ORDER BY 1"
    sql("""CREATE VOLUME Files COMMENT 'Raw'; CREATE VOLUME IF NOT EXISTS files;
           CREATE EXTERNAL VOLUME customers LOCATION 's3://bucket/path'""")
    assert sql(listed) == [("customers", "EXTERNAL", None), ("files", "MANAGED", "Raw")]
    assert sql(listed, "analyst") == []
    assert "[VOLUME_ALREADY_EXISTS]" in refusal("CREATE VOLUME files")
    assert "not applicable" in refusal("GRANT SELECT ON VOLUME files TO analysts")
    assert sql(f"DROP VOLUME customers; DROP VOLUME IF EXISTS customers; {listed}") == [("files", "MANAGED", "Raw")]
    assert "[VOLUME_NOT_FOUND]" in refusal("DROP VOLUME customers")
    assert sql(f"DROP SCHEMA sales CASCADE; {listed}") == []


def test_a_volume_inherits_grants(sql, connect):
    sql("""CREATE VOLUME files; GRANT READ VOLUME, SELECT ON CATALOG main TO analysts;
           GRANT WRITE VOLUME ON VOLUME files TO stewards""")
    assert sql(f"SELECT privilege_type, inherited_from FROM {VIEWS}.volume_privileges ORDER BY 1") == [
        ("READ_VOLUME", "CATALOG"),
        ("WRITE_VOLUME", "NONE"),
    ]
    grants = connect().grants
    assert [each.principal for each in grants.get("volume", VOLUME).privilege_assignments] == ["stewards"]
    assert len(grants.get_effective("volume", VOLUME).privilege_assignments) == 2
    sql("REVOKE WRITE VOLUME ON VOLUME files FROM stewards")
    assert sql("SHOW GRANTS ON VOLUME files") == [("analysts", "READ VOLUME", "CATALOG", "main")]


@pytest.mark.parametrize(
    ("kind", "name", "view"),
    [("catalog", "main", "catalogs"), ("schema", "main.sales", "schemata"), ("volume", VOLUME, "volumes")],
)
def test_comments_tags_and_grants_need_their_privileges_and_read_back(sql, refusal, usage, kind, name, view):
    comment, tag = f"COMMENT ON {kind} {name} IS 'New'", f"ALTER {kind} {name} SET TAGS ('a' = '1', 'b' = '2')"
    sql("CREATE VOLUME files")
    assert "MANAGE" in refusal(comment, "steward")
    sql(f"GRANT MANAGE ON {kind} {name} TO stewards")
    assert "APPLY TAG" in refusal(tag, "steward")
    sql(f"GRANT APPLY TAG ON {kind} {name} TO stewards; {comment}; {tag}", "steward")
    sql(f"ALTER {kind} {name} UNSET TAGS ('a'); ALTER {kind} {name} SET OWNER TO analysts", "steward")
    assert sql(f"SELECT {kind}_owner, comment, created IS NULL FROM {VIEWS}.{view}") == [("analysts", "New", False)]
    assert sql(f"SELECT tag_name, tag_value FROM {VIEWS}.{kind}_tags") == [("b", "2")]
    granted = f"SELECT privilege_type FROM {VIEWS}.{kind}_privileges WHERE grantee = 'stewards' ORDER BY 1"
    assert sql(granted) == [("APPLY_TAG",), ("MANAGE",)]


@pytest.mark.parametrize(
    ("kind", "definition"),
    [
        ("VOLUME", ""),
        ("FUNCTION", "() RETURN 1"),
        ("TABLE", "(a INT)"),
        ("VIEW", "AS SELECT 1"),
        ("MATERIALIZED VIEW", "AS SELECT 1"),
        ("STREAMING TABLE", "(a INT)"),
    ],
)
def test_an_owner_who_hands_over_loses_control(sql, refusal, usage, kind, definition):
    transfer = f"ALTER {kind} main.sales.x SET OWNER TO"
    sql(f"CREATE {kind} x {definition}; {transfer} `steward@example.com`")
    if kind in ("VIEW", "FUNCTION"):  # they go only to one's own group
        assert "Only a metastore admin" in refusal(f"{transfer} `analyst@example.com`", "steward")
        assert "Only a metastore admin" in refusal(f"{transfer} analysts", "steward")
        sql(f"{transfer} stewards", "steward")
        sql(f"{transfer} `analyst@example.com`; ALTER GROUP stewards ADD USER `analyst@example.com`")
    else:
        sql(f"{transfer} `analyst@example.com`", "steward")
    assert "[PERMISSION_DENIED]" in refusal(f"{transfer} `steward@example.com`", "steward")
    if " " in kind:
        assert "cannot be owned by a group" in refusal(f"{transfer} stewards", "analyst")
    else:
        sql(f"{transfer} stewards", "analyst")
        sql(f"DROP {kind} main.sales.x", "steward")


def test_a_function_reads_back_as_written(sql, connect):
    body = "-- it's; first\n  CASE /* é */ WHEN v = 'a;\\'' THEN \"$\\{x}\"\r\n\tELSE v END -- last"
    sql(f"CREATE FUNCTION f(v STRING, n DECIMAL(5, 2) DEFAULT 1.5) RETURNS STRING COMMENT 'Why' RETURN {body}\n;")
    columns = "routine_definition, comment, full_data_type, routine_body, created IS NULL"
    assert sql(f"SELECT {columns} FROM {VIEWS}.routines WHERE routine_name = 'f'") == [
        (body, "Why", "string", "SQL", False)
    ]
    parameters = f"SELECT full_data_type, parameter_default FROM {VIEWS}.parameters WHERE specific_name = 'f'"
    assert sql(f"{parameters} ORDER BY ordinal_position") == [("string", None), ("decimal(5,2)", "1.5")]
    assert connect().functions.get("main.sales.f").routine_definition == body
    assert sql("SELECT f('b')") == [("b",)]


def test_replacing_a_function_takes_it_over_and_drops_its_grants(sql, refusal, usage):
    replace = "CREATE OR REPLACE FUNCTION main.sales.hide(v STRING) RETURNS STRING RETURN 'new'"
    sql("""INSERT INTO customers VALUES (1, 'a', 'eu'); ALTER TABLE customers ALTER COLUMN email SET MASK hide;
           GRANT CREATE FUNCTION ON SCHEMA sales TO stewards""")
    assert "MANAGE" in refusal(replace, "steward")
    sql("GRANT MANAGE ON FUNCTION hide TO stewards")
    sql(replace, "steward")
    assert sql(f"SELECT routine_owner FROM {VIEWS}.routines WHERE routine_name = 'hide'") == [("steward@example.com",)]
    assert sql(f"SELECT * FROM {VIEWS}.routine_privileges") == []
    assert sql("SELECT email FROM customers") == [("new",)]

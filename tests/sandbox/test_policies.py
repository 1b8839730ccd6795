import pytest
from databricks.sdk.errors import BadRequest, NotFound, PermissionDenied

from reconciler.sandbox import Limits, Quirk

TABLE = "main.sales.customers"
ROWS = f"SELECT id, email FROM {TABLE} ORDER BY id"
OPEN = [(1, "a@example.com"), (2, "b@example.com")]
MASKED = [(1, "#"), (2, "#")]
EMAILS = "MATCH COLUMNS has_tag_value('pii', 'email') AS e ON COLUMN e"
MASK = f"COLUMN MASK main.sales.blank TO `account users` FOR TABLES {EMAILS}"
FILTER = "ROW FILTER in_eu TO analysts FOR TABLES MATCH COLUMNS has_tag('geo') AS g USING COLUMNS (g)"


@pytest.fixture(autouse=True)
def tagged(sql, usage):
    sql("""CREATE GOVERNED TAG pii VALUES ('email', 'phone'); CREATE GOVERNED TAG geo;
           CREATE GOVERNED TAG tier VALUES ('gold', 'tin');
           CREATE FUNCTION blank(v STRING, a STRING DEFAULT '#', b STRING DEFAULT '') RETURNS STRING RETURN a || b;
           INSERT INTO customers VALUES (1, 'a@example.com', 'eu'), (2, 'b@example.com', 'us');
           ALTER TABLE customers ALTER COLUMN email SET TAGS ('pii' = 'email');
           ALTER TABLE customers ALTER COLUMN region SET TAGS ('geo');
           GRANT SELECT ON SCHEMA sales TO `account users`""")


@pytest.mark.parametrize("securable", ["CATALOG main", "SCHEMA sales", "TABLE customers"])
def test_a_mask_reaches_tagged_columns_from_any_level_until_it_is_dropped(sql, securable):
    sql(f"CREATE POLICY p ON {securable} {MASK}; CREATE VIEW v AS SELECT id, email FROM customers")
    assert sql(ROWS, "analyst") == sql("SELECT * FROM main.sales.v ORDER BY id", "analyst") == MASKED
    assert sql("SELECT * FROM main.information_schema.column_masks") == []
    sql(f"DROP POLICY p ON {securable}")
    assert sql(ROWS, "analyst") == OPEN


def test_to_and_except_follow_nested_groups(sql):
    sql(f"CREATE POLICY p ON CATALOG main COLUMN MASK blank TO `Data-Readers` FOR TABLES {EMAILS}")
    assert (sql(ROWS, "analyst"), sql(ROWS, "steward")) == (MASKED, OPEN)
    sql(f"CREATE OR REPLACE POLICY p ON CATALOG main {MASK.replace('FOR', 'EXCEPT `Data-Readers` FOR')}")
    assert (sql(ROWS, "analyst"), sql(ROWS, "steward")) == (OPEN, MASKED)


@pytest.mark.parametrize(
    ("when", "applies"),
    [
        ("has_tag('geo')", True),
        ("has_tag('pii')", False),
        ("has_tag_value('tier', 'gold')", True),
        ("has_tag_value('tier', 'tin')", False),
        ("has_tag('geo') OR has_tag('tier') AND has_tag('pii')", True),
        ("(has_tag('geo') OR has_tag('tier')) AND has_tag('pii')", False),
        ("NOT has_tag('pii') AND NOT NOT has_tag('geo')", True),
    ],
)
def test_when_sees_inherited_tags_and_the_nearest_value(sql, when, applies):
    sql(f"""ALTER CATALOG main SET TAGS ('geo', 'tier' = 'tin'); ALTER SCHEMA sales SET TAGS ('tier' = 'gold');
            CREATE POLICY p ON CATALOG main {MASK.replace("MATCH", f"WHEN {when} MATCH")}""")
    assert sql(ROWS, "analyst") == (MASKED if applies else OPEN)


def test_every_match_needs_a_column_with_a_tag_of_its_own(sql):
    sql("""CREATE POLICY p ON SCHEMA sales COLUMN MASK blank TO analysts FOR TABLES
           MATCH COLUMNS has_tag('pii') AS e, has_tag('geo') AS g ON COLUMN e USING COLUMNS (G, '!')""")
    assert sql(ROWS, "analyst") == [(1, "eu!"), (2, "us!")]
    sql("ALTER TABLE customers ALTER COLUMN region UNSET TAGS ('geo'); ALTER TABLE customers SET TAGS ('geo')")
    assert sql(ROWS, "analyst") == OPEN


def test_a_filter_hides_rows_even_from_a_condition_that_would_fail_on_them(sql):
    sql(f"CREATE POLICY p ON SCHEMA sales {FILTER}")
    assert (sql(ROWS, "analyst"), sql(ROWS, "steward")) == (OPEN[:1], OPEN)
    assert sql(f"SELECT id FROM {TABLE} WHERE 1 / (id - 2) < 0", "analyst") == [(1,)]


@pytest.mark.parametrize(
    ("change", "error_class"),
    [
        ("ALTER TABLE customers ALTER COLUMN email SET MASK hide", "MULTIPLE_MASKS"),
        (f"CREATE POLICY q ON TABLE customers {MASK} USING COLUMNS ('x')", "MULTIPLE_MASKS"),
        ("ALTER TABLE customers SET ROW FILTER in_eu ON (email)", "UC_ABAC_MULTIPLE_ROW_FILTERS"),
        (f"CREATE POLICY q ON TABLE customers {FILTER.replace('(g)', '(1)')}", "UC_ABAC_MULTIPLE_ROW_FILTERS"),
        ("ALTER TABLE customers ALTER COLUMN id SET TAGS ('geo')", "UC_ABAC_AMBIGUOUS_COLUMN_MATCH"),
        ("ALTER TABLE customers ALTER COLUMN region SET TAGS ('pii' = 'email')", "UC_ABAC_MASKED_COLUMN_AS_INPUT"),
        ("DROP GOVERNED TAG geo", "UC_ABAC_UNKNOWN_TAG_POLICY"),
        ("DROP FUNCTION blank", "UC_DEPENDENCY_DOES_NOT_EXIST"),
    ],
)
def test_a_change_that_succeeds_can_block_queries(sql, refusal, change, error_class):
    sql(f"CREATE POLICY m ON CATALOG main {MASK}; CREATE POLICY f ON SCHEMA sales {FILTER}; {change}")
    assert f"{error_class}]" in refusal(f"SELECT id FROM {TABLE}", "analyst")


def test_the_same_function_and_arguments_do_not_conflict(sql):
    sql(f"""CREATE POLICY m ON CATALOG main {MASK}; CREATE POLICY m ON SCHEMA sales {MASK};
            CREATE POLICY f ON SCHEMA sales {FILTER}; ALTER TABLE customers SET ROW FILTER in_eu ON (REGION);
            ALTER TABLE customers ALTER COLUMN email SET MASK blank""")
    assert sql(ROWS, "analyst") == MASKED[:1]


def test_a_materialized_view_holds_what_its_owner_sees(sql, refusal):
    read = "SELECT * FROM main.sales.m ORDER BY id"
    sql(f"CREATE MATERIALIZED VIEW m AS {ROWS}; CREATE POLICY p ON TABLE customers {FILTER}")
    assert sql(read, "analyst") == OPEN
    sql(f"CREATE POLICY q ON TABLE customers {MASK}")
    assert "[UC_ABAC_REFRESH_NOT_EXEMPT]" in refusal(read, "analyst")


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        (f"p ON SCHEMA sales {MASK}", "POLICY_ALREADY_EXISTS"),
        (f"q ON TABLE v {MASK}", "is a view"),
        (f"q ON SCHEMA sales {MASK.replace('pii', 'plain')}", "not a governed tag"),
        (f"q ON SCHEMA sales {MASK.replace('email', 'fax')}", "not an allowed value"),
        (f"q ON SCHEMA sales {MASK.replace('has_tag_value', 'has_value')}", "PARSE_SYNTAX_ERROR"),
        (f"q ON SCHEMA sales {MASK.replace('account users', 'nobody')}", "PRINCIPAL_DOES_NOT_EXIST"),
        (f"q ON SCHEMA sales {MASK.removesuffix(' ON COLUMN e')}", "expected ON COLUMN"),
        (f"q ON SCHEMA sales {MASK} USING COLUMNS (region)", "not an alias"),
        (f"q ON SCHEMA sales {MASK} USING COLUMNS (1, 2, 3)", "WRONG_NUM_ARGS"),
        (f"q ON SCHEMA sales {FILTER.replace('in_eu', 'hide')}", "must return boolean"),
        (f"q ON SCHEMA sales {FILTER.replace('USING', 'ON COLUMN g USING')}", "PARSE_SYNTAX_ERROR"),
        ("q ON SCHEMA sales " + FILTER.replace("AS g", "AS g" + ", has_tag('geo')" * 6), "at most 6"),
    ],
)
def test_a_bad_policy_is_refused(refusal, policy, reason):
    assert reason in refusal(
        f"CREATE VIEW v AS SELECT 1; CREATE POLICY p ON SCHEMA sales {MASK}; CREATE POLICY {policy}"
    )


def test_quotas(sql, refusal):
    sql(";".join(f"CREATE POLICY p{n} ON TABLE customers {MASK}; CREATE GROUP g{n}" for n in range(50)))
    sql(f"CREATE OR REPLACE POLICY p0 ON TABLE customers {MASK}")
    assert "[QUOTA_EXCEEDED]" in refusal(f"CREATE POLICY more ON TABLE customers {MASK}")
    crowd = ", ".join(f"g{n}" for n in range(20))
    assert "20 principals" in refusal(f"CREATE POLICY p ON CATALOG main {MASK.replace('FOR', f'EXCEPT {crowd} FOR')}")


def test_writing_needs_manage_and_execute(sql, refusal):
    create = f"CREATE POLICY p ON TABLE {TABLE} {MASK}"
    assert "MANAGE" in refusal(create, "steward")
    sql("GRANT MANAGE ON customers TO stewards")
    assert "EXECUTE" in refusal(create, "steward")
    sql("GRANT EXECUTE ON FUNCTION blank TO stewards")
    sql(create, "steward")
    for statement in ("DROP POLICY p", "SHOW POLICIES", "DESCRIBE POLICY p"):
        assert "MANAGE" in refusal(f"{statement} ON TABLE {TABLE}", "analyst")


def test_policies_are_listed_and_go_with_their_securable(sql, refusal):
    sql(f"CREATE POLICY m ON CATALOG main COMMENT 'Why' {MASK}; CREATE POLICY F ON TABLE customers {FILTER}")
    inherited = ("m", "COLUMN_MASK", "main", None, None, "Why", "CATALOG", "main")
    own = ("f", "ROW_FILTER", "main", "sales", "customers", None, "TABLE", TABLE)
    assert sql("SHOW POLICIES ON TABLE customers") == [own]
    assert sql("SHOW EFFECTIVE POLICIES ON TABLE customers") == [inherited, own]
    assert dict(sql("DESCRIBE POLICY f ON TABLE customers"))["Match Columns"] == "has_tag('geo') AS g"
    sql("DROP SCHEMA sales CASCADE; CREATE SCHEMA sales; CREATE TABLE customers (a INT)")
    assert sql("SHOW EFFECTIVE POLICIES ON TABLE customers") == [inherited]
    assert "[POLICY_NOT_FOUND]" in refusal("DROP POLICY f ON TABLE customers")


def test_the_sdk_reads_policies_with_manage_and_perhaps_with_read_metadata(sql, connect):
    sql(f"""CREATE POLICY m ON CATALOG main {MASK} USING COLUMNS ('x'); CREATE POLICY f ON TABLE customers {FILTER};
            GRANT MANAGE ON customers TO stewards; GRANT READ METADATA ON CATALOG main TO analysts""")
    api = connect("steward", limits=Limits(page_size=1)).policies
    mask, row_filter = api.list_policies("TABLE", TABLE, include_inherited=True)
    assert list(api.list_policies("table", TABLE)) == [row_filter] == [api.get_policy("TABLE", TABLE, "f")]
    assert (mask.policy_type.value, mask.on_securable_fullname) == ("POLICY_TYPE_COLUMN_MASK", "main")
    assert (mask.column_mask.on_column, mask.column_mask.using[0].constant) == ("e", "'x'")
    assert mask.match_columns[0].condition == "has_tag_value('pii', 'email')"
    assert row_filter.row_filter.as_dict() == {"function_name": "main.sales.in_eu", "using": [{"alias": "g"}]}
    with pytest.raises(NotFound):
        api.get_policy("TABLE", TABLE, "m")
    with pytest.raises(BadRequest):
        list(api.list_policies("FUNCTION", "main.sales.hide"))
    assert list(connect("analyst").policies.list_policies("TABLE", TABLE)) == [row_filter]
    with pytest.raises(PermissionDenied):
        list(connect("analyst", quirks={Quirk.POLICIES_NEED_MANAGE}).policies.list_policies("TABLE", TABLE))

from urllib.parse import quote

import pytest
from databricks.sdk.errors import BadRequest, NotFound, PermissionDenied

from reconciler.sandbox import ADMIN, Limits, Quirk

TABLE = "main.sales.customers"


def test_the_metastore_has_an_id_and_an_owner(connect):
    client = connect()
    summary = client.metastores.summary()
    assert (summary.metastore_id, summary.owner) == (client.metastores.current().metastore_id, ADMIN)


def test_direct_and_effective_grants(sql, connect):
    sql("GRANT SELECT ON SCHEMA sales TO analysts; GRANT APPLY TAG ON customers TO stewards")
    grants = connect().grants
    assert grants.get("TABLE", TABLE).as_dict() == {
        "privilege_assignments": [{"principal": "stewards", "privileges": ["APPLY_TAG"]}]
    }
    [assignment] = grants.get_effective("table", TABLE, principal="analysts").privilege_assignments
    assert [each.as_dict() for each in assignment.privileges] == [
        {"privilege": "SELECT", "inherited_from_type": "SCHEMA", "inherited_from_name": "main.sales"}
    ]
    assert not grants.get_effective("table", TABLE, principal="analyst@example.com").privilege_assignments


def test_paging_includes_an_empty_page_with_a_token(sql, connect):
    sql("GRANT SELECT ON customers TO analysts; GRANT SELECT ON customers TO stewards")
    grants = connect(limits=Limits(page_size=1)).grants
    pages = [grants.get("table", TABLE, max_results=0)]
    while pages[-1].next_page_token:
        pages.append(grants.get("table", TABLE, max_results=0, page_token=pages[-1].next_page_token))
    principals = [[each.principal for each in page.privilege_assignments or ()] for page in pages]
    assert principals == [[], ["analysts"], ["stewards"]]
    for options in ({"max_results": 149}, {"max_results": -1}, {"page_token": "made up"}):
        with pytest.raises(BadRequest):
            grants.get("table", TABLE, **options)


@pytest.mark.parametrize(
    ("privilege", "visible"),
    [("SELECT", {"analysts"}), ("BROWSE", set()), ("MANAGE", {"analysts", "stewards"})],
)
def test_grants_are_filtered_silently(sql, usage, connect, privilege, visible):
    grants = connect("analyst").grants
    with pytest.raises(PermissionDenied):
        grants.get("table", TABLE)
    sql(f"GRANT SELECT ON customers TO stewards; GRANT {privilege} ON CATALOG main TO analysts")
    assert {each.principal for each in grants.get_effective("table", TABLE).privilege_assignments or ()} == visible


def test_read_metadata_on_the_catalog_shows_all_grants_and_perhaps_opens_tables(sql, connect):
    sql("GRANT SELECT ON customers TO stewards; GRANT READ METADATA ON CATALOG main TO analysts")
    client = connect("analyst")
    assert [each.principal for each in client.grants.get("table", TABLE).privilege_assignments] == ["stewards"]
    assert client.tables.get(TABLE).full_name == TABLE
    with pytest.raises(PermissionDenied):
        connect("analyst", quirks={Quirk.DETAILS_NEED_SELECT}).tables.get(TABLE)


def test_a_table_shows_its_masks_and_filter_except_to_a_browser(sql, connect):
    sql("""CREATE FUNCTION f(v STRING, a STRING, b INT) RETURNS STRING RETURN a;
           ALTER TABLE customers ALTER email SET MASK f USING COLUMNS (region, 1);
           ALTER TABLE customers SET ROW FILTER in_eu ON (region); GRANT BROWSE ON CATALOG main TO analysts""")
    table = connect().tables.get(TABLE)
    assert (table.row_filter.function_name, table.row_filter.input_column_names) == ("main.sales.in_eu", ["region"])
    assert table.columns[1].mask.as_dict() == {
        "function_name": "main.sales.f",
        "using_column_names": ["region"],
        "using_arguments": [{"column": "region"}, {"constant": "1"}],
    }
    browsed = connect("analyst").tables.get(TABLE, include_browse=True)
    assert (browsed.browse_only, browsed.row_filter, browsed.columns[1].mask) == (True, None, None)


def test_a_function_needs_execute(sql, usage, connect):
    functions = connect("analyst").functions
    with pytest.raises(PermissionDenied):
        functions.get("main.sales.in_eu")
    sql("GRANT EXECUTE ON FUNCTION in_eu TO analysts")
    function = functions.get("main.sales.in_eu")
    assert function.routine_definition == "region = 'eu' OR is_member('stewards')"
    assert [(each.name, each.type_text) for each in function.input_params.parameters] == [("region", "string")]


def test_names_arrive_percent_encoded(sql, connect):
    sql("CREATE TABLE `a#b?%é` (c INT)")
    tables = connect().tables
    assert tables.get(quote("main.sales.A#b?%é")).name == "a#b?%é"
    for name, error_code in (("main.sales.a#b?%é", "TABLE_DOES_NOT_EXIST"), ("main.x.y", "SCHEMA_DOES_NOT_EXIST")):
        with pytest.raises(NotFound) as caught:
            tables.get(name)
        assert caught.value.error_code == error_code


def test_tag_policies_are_paged(sql, connect):
    sql("CREATE GOVERNED TAG tier VALUES ('gold', 'tin')")
    policies = connect("analyst", limits=Limits(page_size=1)).tag_policies.list_tag_policies()
    assert {policy.tag_key: [value.name for value in policy.values or ()] for policy in policies} == {
        "class.email_address": [],
        "class.name": [],
        "class.phone_number": [],
        "system.certification_status": ["certified", "deprecated"],
        "tier": ["gold", "tin"],
    }


def test_me_lists_direct_groups_only(connect):
    me = connect("analyst").current_user.me()
    assert (me.user_name, [group.display for group in me.groups]) == ("analyst@example.com", ["analysts", "users"])


def test_scim_filters_and_shows_members_only_to_the_admin(sql, connect):
    sql("CREATE SERVICE PRINCIPAL `1234-abcd` DISPLAY NAME 'deployer'")
    admin, analyst = connect(limits=Limits(page_size=2)), connect("analyst")
    assert len(list(admin.users_v2.list())) == 3
    [deployer] = analyst.service_principals_v2.list(filter='displayName eq "deployer"')
    assert deployer.application_id == "1234-abcd"
    for client, members in ((admin, ["steward@example.com"]), (analyst, [])):
        [group] = client.groups_v2.list(filter='displayName eq "stewards"')
        assert [member.display for member in group.members or ()] == members
    with pytest.raises(BadRequest):
        list(admin.users_v2.list(filter='userName co "a"'))


def test_the_directory_follows_changes_and_forgets_those_that_were_undone(sql, refusal, connect):
    admin, analyst = connect(), connect("analyst")

    def seen():
        found = [group.display_name for group in admin.groups.list(filter="displayName eq LATE")]
        return found, {group.display for group in analyst.current_user.me().groups} - {"users"}

    change = "CREATE GROUP late WITH USER `analyst@example.com`; ALTER GROUP analysts REMOVE USER `analyst@example.com`"
    assert seen() == ([], {"analysts"})
    refusal(f"{change}; DROP TABLE missing")
    assert seen() == ([], {"analysts"})
    sql(change)
    assert seen() == (["late"], {"late"})

"""Faults that users of similar tools have reported, each with the right result."""

import json

import pytest

from tests.support.bench import BOT, MASK, SET_MASK, grant
from tests.support.relay import altered, http_error, statement_failure

READER = "GRANT READ METADATA ON CATALOG main TO `bots`;"


@pytest.mark.parametrize("spelling", ["apply tag", "Apply_Tag", "APPLY  TAG"])
def test_a_privilege_matches_in_any_spelling(bench, spelling):
    bench.sql("GRANT APPLY TAG ON TABLE main.s.t TO `eng`")
    bench.contract(access={"grants": [grant("eng", spelling)]})
    planned = bench.plan()
    assert (planned.changes, planned.codes) == ([], [])


def test_legacy_usage_names_its_replacement(project):
    project.contract(access={"grants": [grant("eng", "usage")]})
    run = project.json("validate")
    assert run.code == 1
    assert "USE CATALOG" in run.finding("bad-privilege")["suggestion"]


def test_what_all_privileges_implies_is_no_drift_beside_it(bench):
    bench.sql("GRANT ALL PRIVILEGES ON TABLE main.s.t TO `eng`; GRANT SELECT ON TABLE main.s.t TO `eng`")
    bench.contract(access={"revoke_unmanaged": True, "grants": [grant("eng", "ALL PRIVILEGES")]})
    assert bench.plan().changes == []
    assert bench.run("drift").code == 0


def test_all_privileges_and_manage_are_both_revoked_by_name(bench):
    bench.sql("GRANT ALL PRIVILEGES ON TABLE main.s.t TO `eng`; GRANT MANAGE ON TABLE main.s.t TO `eng`")
    bench.contract(access={"revoke_unmanaged": True, "grants": []})
    bench.converge()
    assert bench.writes == [
        "REVOKE ALL PRIVILEGES ON TABLE `main`.`s`.`t` FROM `eng`",
        "REVOKE MANAGE ON TABLE `main`.`s`.`t` FROM `eng`",
    ]
    assert bench.grants() == set()


@pytest.mark.parametrize("read_back_as", ["", None])
def test_a_key_only_tag_matches_empty_text_and_null(bench, read_back_as):
    def set_value(body):
        body["result"]["data_array"][0][-1] = read_back_as

    bench.sql("ALTER TABLE main.s.t SET TAGS ('reviewed' = '')")
    bench.relay.on("table_tags", altered(set_value))
    bench.contract(annotations="table:\n  tags:\n    reviewed:\n")
    assert bench.plan().changes == []


def test_one_differing_tag_in_two_hundred_is_one_write_then_none(bench):
    columns = [f"c{number}" for number in range(200)]
    bench.sql(f"CREATE TABLE main.s.wide ({', '.join(f'{name} INT' for name in columns)})")
    bench.sql(";".join(f"ALTER TABLE main.s.wide ALTER COLUMN {name} SET TAGS ('k' = 'v')" for name in columns[1:]))
    bench.contract("wide", annotations={"columns": {name: {"tags": {"k": "v"}} for name in columns}})
    bench.converge()
    bench.converge()
    assert bench.writes == ["ALTER TABLE `main`.`s`.`wide` ALTER COLUMN `c0` SET TAGS ('k' = 'v')"]


def test_an_email_address_matches_in_any_case(bench):
    bench.sql("GRANT SELECT ON TABLE main.s.t TO `user@example.com`")
    bench.contract(access={"revoke_unmanaged": True, "grants": [grant("User@Example.com")]})
    assert bench.plan().changes == []


def test_a_group_is_sent_with_its_case_intact(bench):
    bench.contract(access={"grants": [grant("Data-Engineers")]})
    bench.converge()
    assert bench.writes == ["GRANT SELECT ON TABLE `main`.`s`.`t` TO `Data-Engineers`"]


def test_a_service_principals_display_name_points_to_its_application_id(bench):
    application_id = "0f8c1a52-7d3e-4b6a-9c10-5e2f4a6b8d90"
    bench.sql(f"CREATE SERVICE PRINCIPAL `{application_id}` DISPLAY NAME 'nightly loader'")
    bench.contract(access={"grants": [grant("nightly loader")]})
    finding = bench.plan().finding("service-principal-name")
    assert application_id in finding["suggestion"]
    assert finding["source"] == "t.access.yaml:2"
    assert (bench.apply().code, bench.writes) == (3, [])
    bench.contract(access={"grants": [grant(application_id)]})
    assert bench.converge().codes == []


@pytest.mark.parametrize(
    "text", ["it's in C:\\new\\", "'; DROP TABLE t; --", "${env:HOME} 100\\% \\_", "a\r\n\tb é 🙂"]
)
def test_a_comment_reads_back_byte_for_byte(bench, text):
    bench.contract(annotations={"table": {"description": text}, "columns": {"id": {"description": text}}})
    bench.converge()
    assert bench.view("tables", "comment") == {(text,)}
    assert ("id", text) in bench.view("columns", "column_name, comment")


@pytest.mark.parametrize("group", ["bots", "platform"], ids=["direct", "nested"])
def test_the_appliers_own_manage_is_not_revoked(bench, group):
    bench.sql("CREATE GROUP `platform` WITH GROUP `bots`")
    bench.sql(f"GRANT MANAGE ON TABLE main.s.t TO `{group}`; GRANT SELECT ON TABLE main.s.t TO `eng`")
    bench.call_as(BOT)
    bench.contract(access={"revoke_unmanaged": True, "grants": []})
    assert "the caller needs it" in bench.converge().finding("revoke-held")["message"]
    assert bench.grants() == {(group, "MANAGE")}


def test_the_appliers_own_manage_is_held_also_when_another_made_the_plan(bench):
    bench.sql("GRANT MANAGE ON TABLE main.s.t TO `bots`; GRANT SELECT ON TABLE main.s.t TO `eng`")
    bench.contract(access={"revoke_unmanaged": True, "grants": []})
    bench.plan()
    bench.call_as(BOT)
    applied = bench.apply()
    assert (applied.code, applied.statuses) == (1, {("grant", "bots"): "held", ("grant", "eng"): "done"})
    assert "the caller needs it" in applied.finding("write-held")["message"]
    assert bench.grants() == {("bots", "MANAGE")}


@pytest.mark.parametrize("caller", [None, BOT], ids=["owner", "reader"])
def test_an_inherited_grant_is_revoked_nowhere(bench, caller):
    bench.sql(READER + "GRANT SELECT ON CATALOG main TO `eng`; GRANT MODIFY ON SCHEMA main.s TO `eng`")
    bench.call_as(caller)
    bench.contract(access={"revoke_unmanaged": True, "grants": []})
    planned = bench.plan()
    assert (planned.code, planned.changes, planned.codes, planned.findings("unmanaged")) == (0, [], [], [])


def test_a_privilege_the_sdk_has_never_heard_of_is_reported_by_name(bench):
    def add_privilege(body):
        for assignment in body.get("privilege_assignments", []):
            if assignment["principal"] == "eng":
                assignment["privileges"].append({"privilege": "TIME_TRAVEL"})

    bench.sql(READER + "GRANT SELECT ON TABLE main.s.t TO `eng`")
    bench.call_as(BOT)
    bench.relay.on("effective-permissions/table/", altered(add_privilege))
    bench.contract(access={"grants": [grant("eng")]})
    report = bench.json("drift")
    assert report.code == 2
    assert "TIME_TRAVEL" in report.finding("unmanaged")["message"]


def test_another_plan_or_an_edited_one_is_refused(bench):
    bench.contract(access={"grants": [grant("analysts")]})
    approved = bench.plan().json
    (bench.folder / "edited.json").write_text(json.dumps(approved).replace("analysts", "eng"))
    bench.contract(access={"grants": [grant("eng")]})
    bench.plan()
    for file, code in (("plan.json", "wrong-digest"), ("edited.json", "edited-plan")):
        refused = bench.json("apply", file, "--approve", approved["digest"])
        assert (refused.code, refused.codes) == (3, [code])
    assert bench.writes == []


def test_a_table_made_again_gets_its_mask_first_and_no_grant_if_that_fails(bench):
    bench.contract(access={"grants": [grant("analysts")], "column_masks": [MASK]})
    bench.converge()
    bench.sql("DROP TABLE main.s.t; CREATE TABLE main.s.t (id INT, email STRING)")
    report = bench.json("drift", "--fail-on", "error")
    assert report.code == 2
    assert report.json["findings"][0]["level"] == "error"
    assert "mask" in report.json["findings"][0]["message"]

    bench.plan()
    bench.relay.on("SET MASK", statement_failure("[PERMISSION_DENIED] no EXECUTE"), times=1)
    failed = bench.apply()
    assert (failed.code, failed.statuses) == (1, {("mask", "email"): "failed", ("grant", "analysts"): "held"})
    assert bench.grants() == set()

    assert bench.apply().code == 0
    assert ["MASK" in statement for statement in bench.writes[-2:]] == [True, False]
    assert bench.grants() == {("analysts", "SELECT")}


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("access", "grants: []\ncolumn_mask:\n  - {column: email, function: main.s.hide}", 2),
        ("access", "column_masks:\n  - column: email\n    fuction: main.s.hide", 3),
        ("access", "column_masks:\n  email:\n  function: main.s.hide", 2),
        ("access", "column_masks:\nemail: {function: main.s.hide}", 2),
        ("access", "grants:\n  - principal: eng\n    privileges: SELECT\n    column_masks: []", 4),
        ("access", "access_policy:\n  mode: apply\n  column_masks: []", 3),
        ("annotations", "columns:\n  email:\n    mask: main.s.hide", 3),
        ("ingestion", "target: {catalog: main, schema: s, table: t}\naccess: {}\ncolumn_masks: []", 3),
        ("ingestion", "target: {catalog: main, schema: s, table: t}\naccess: {}\ncolumn_mask: []", 3),
        ("ingestion", "target: {catalog: main, schema: s, table: t}\nacess: {column_masks: []}", 2),
        ("ingestion", "target: {catalog: main, schema: s, table: t}\nsource:\n  access: {column_masks: []}", 3),
    ],
)
def test_a_misspelt_or_misplaced_mask_is_an_error_with_its_line(bench, name, text, line):
    bench.contract()
    bench.write(f"t.{name}.yaml", text)
    report = bench.json("drift")
    assert (report.code, report.json["type"]) == (1, "error")
    assert f"t.{name}.yaml:{line}" in [finding["source"] for finding in report.json["findings"]]


def test_a_removed_tag_goes_and_the_classifiers_stays(bench):
    bench.sql("ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('old' = '1', 'class.email_address' = '')")
    bench.contract(annotations={"columns": {"email": {"remove_tags": ["old"]}}})
    bench.converge()
    assert bench.view("column_tags", "tag_name") == {("class.email_address",)}


def test_a_view_gets_the_view_forms(bench):
    bench.sql("CREATE VIEW main.s.v AS SELECT id, email FROM main.s.t")
    described = {"description": "d", "tags": {"k": "v"}}
    bench.contract("v", annotations={"table": described, "columns": {"email": described}})
    bench.converge()
    assert bench.writes == [
        "ALTER VIEW `main`.`s`.`v` SET TAGS ('k' = 'v')",
        "ALTER TABLE `main`.`s`.`v` ALTER COLUMN `email` SET TAGS ('k' = 'v')",
        "COMMENT ON TABLE `main`.`s`.`v` IS 'd'",
        "COMMENT ON COLUMN `main`.`s`.`v`.`email` IS 'd'",
    ]


def test_a_mask_on_a_view_fails_at_plan_time(bench):
    bench.sql("CREATE VIEW main.s.v AS SELECT id, email FROM main.s.t")
    bench.contract("v", access={"column_masks": [MASK]})
    planned = bench.plan()
    assert (planned.code, planned.finding("protection-on-view")["source"]) == (1, "v.access.yaml:2")
    assert not (bench.folder / "plan.json").exists()


def test_the_page_after_an_empty_one_is_read(bench):
    def empty_first_page(request):
        if "page_token=" not in request.target:
            return 200, {"next_page_token": "start"}
        request.target = request.target.replace("&page_token=start", "")
        return request.forward()

    bench.sql(READER + "GRANT SELECT ON TABLE main.s.t TO `eng`; GRANT SELECT ON TABLE main.s.t TO `analysts`")
    bench.call_as(BOT, page_size=1)
    bench.relay.on("effective-permissions/table/", empty_first_page)
    bench.contract(access={"grants": [grant("analysts")]})
    assert "'eng'" in bench.json("drift").finding("unmanaged")["message"]


def test_a_grant_in_a_later_chunk_is_reported(bench):
    bench.sql("GRANT SELECT ON TABLE main.s.t TO `analysts`; GRANT SELECT ON TABLE main.s.t TO `eng`")
    bench.call_as(None, chunk_rows=1)
    bench.contract(access={"grants": []})
    assert len(bench.json("drift").findings("unmanaged")) == 2
    assert bench.calls("/result/chunks/") > 0


@pytest.mark.parametrize(
    "cut",
    [lambda body: body["manifest"].update(truncated=True), lambda body: body["result"]["data_array"].pop()],
    ids=["flagged", "silent"],
)
def test_a_truncated_result_is_an_error(bench, cut):
    bench.sql("GRANT SELECT ON TABLE main.s.t TO `eng`")
    bench.relay.on("table_privileges", altered(cut))
    bench.contract(access={"grants": []})
    report = bench.json("drift")
    assert (report.code, report.json["complete"], report.codes) == (1, False, ["could-not-check"])


def test_throttled_reads_of_a_thousand_tables_are_retried_within_bounds(bench, monkeypatch):
    tables = [f"t{number}" for number in range(1000)]
    bench.sql(READER + ";".join(f"CREATE TABLE main.s.{name} (id INT)" for name in tables))
    bench.call_as(BOT)
    for name in tables:
        bench.contract(name, access="grants: []")
    throttled = http_error(429, "REQUEST_LIMIT_EXCEEDED")

    bench.relay.on("effective-permissions/table/", throttled, times=2)
    report = bench.json("drift")
    assert (report.code, report.json["tables_checked"]) == (0, 1000)

    monkeypatch.setenv("RECONCILER_RETRY_SECONDS", "1")
    bench.relay.requests.clear()
    bench.relay.on("effective-permissions/table/", throttled)
    report = bench.json("drift")
    assert (report.code, report.codes) == (1, ["could-not-check"] * 1000)
    assert bench.calls("effective-permissions/table/") < 200


@pytest.mark.parametrize(
    "held", ["SELECT ON TABLE main.s.t", "BROWSE ON CATALOG main", "ALL PRIVILEGES ON CATALOG main"]
)
def test_a_reader_that_sees_only_its_own_grants_could_not_check(bench, held):
    bench.sql(f"GRANT {held} TO `bots`; GRANT SELECT ON TABLE main.s.t TO `eng`")
    bench.call_as(BOT)
    bench.contract(access={"grants": [grant("bots")]})
    report = bench.json("drift")
    assert (report.code, report.json["complete"], report.codes) == (1, False, ["could-not-check"])
    assert "in sync" not in bench.run("drift").out.lower()


def test_a_revoke_runs_before_a_mask_is_loosened(bench):
    bench.sql(SET_MASK + "GRANT SELECT ON TABLE main.s.t TO `eng`")
    bench.contract(
        access={"column_masks": [{**MASK, "function": "main.s.initial"}], "remove": {"grants": [grant("eng")]}}
    )
    bench.converge()
    assert bench.writes == [
        "REVOKE SELECT ON TABLE `main`.`s`.`t` FROM `eng`",
        "ALTER TABLE `main`.`s`.`t` ALTER COLUMN `email` SET MASK `main`.`s`.`initial`",
    ]


@pytest.mark.parametrize("listed_beside", ["", "GRANT SELECT ON TABLE main.s.t TO `eng`"])
def test_narrowing_all_privileges_resumes_after_the_revoke(bench, listed_beside):
    bench.sql("GRANT ALL PRIVILEGES ON TABLE main.s.t TO `eng`;" + listed_beside)
    bench.contract(access={"revoke_unmanaged": True, "grants": [grant("eng")]})
    assert bench.plan().changes == [
        ("remove", "grant", "eng", "ALL_PRIVILEGES", None),
        ("add", "grant", "eng", None, "SELECT"),
    ]
    bench.relay.on("GRANT SELECT", http_error(500, "INTERNAL_ERROR"), times=1)
    assert (bench.apply().code, bench.grants()) == (1, set())
    assert (bench.apply().code, bench.grants()) == (0, {("eng", "SELECT")})

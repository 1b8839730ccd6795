"""Apply writes only what was approved, and closes before it opens."""

import json

import pytest

from reconciler.formats.documents import digest_of
from tests.support.bench import BOT, DESCRIBED, GUARDED, MASK, SET_MASK, Bench, grant
from tests.support.relay import DENIED, http_error, pretended_success


def assert_refused(bench, run, code):
    assert (run.code, run.json["type"], set(run.codes)) == (3, "error", {code})
    assert bench.writes == []


def forge(bench, edit):
    """Edits the saved plan and makes its digest fit again."""
    document = bench.saved
    edit(document)
    document["digest"] = digest_of(document)
    (bench.folder / "plan.json").write_text(json.dumps(document))


@pytest.mark.parametrize("lane", [[], ["--lane", "elevated"]])
def test_without_approval_not_even_standard_changes_are_written(bench, lane):
    bench.contract(annotations=DESCRIBED, access=GUARDED)
    bench.plan()
    assert_refused(bench, bench.json("apply", "plan.json", *lane), "no-approval")


@pytest.mark.parametrize("shorten", [lambda digest: digest[:20], lambda _: "", lambda _: "sha256:"])
def test_part_of_a_digest_is_no_approval(bench, shorten):
    bench.contract(access=GUARDED)
    digest = bench.plan().json["digest"]
    assert_refused(bench, bench.json("apply", "plan.json", "--approve", shorten(digest)), "wrong-digest")


def test_a_standard_plan_needs_no_approval(bench):
    bench.contract(annotations=DESCRIBED)
    bench.plan()
    assert bench.json("apply", "plan.json").statuses == {("tag", "domain"): "done", ("comment", None): "done"}


def test_the_standard_lane_lists_no_grants_and_leaves_the_rest_pending(bench):
    bench.sql("GRANT READ METADATA, BROWSE, APPLY TAG ON CATALOG main TO `bots`")
    bench.sql("GRANT MODIFY, SELECT ON CATALOG main TO `bots`")
    bench.contract(annotations=DESCRIBED, access=GUARDED)
    bench.plan()
    bench.call_as(BOT)
    bench.relay.requests.clear()
    applied = bench.json("apply", "plan.json", "--lane", "standard")
    assert applied.code == 0
    assert [key for key, status in applied.statuses.items() if status == "pending"] == [
        ("mask", "email"),
        ("grant", "analysts"),
    ]
    assert (bench.calls("permissions/table"), bench.calls("/tables/")) == (0, 0)

    bench.call_as(None)
    assert sorted(bench.apply().statuses.values()) == ["done", "done", "skipped", "skipped"]


def test_applying_again_writes_nothing(bench):
    bench.contract(annotations=DESCRIBED, access=GUARDED)
    bench.converge()
    bench.relay.requests.clear()
    again = bench.apply()
    assert (again.code, set(again.statuses.values()), bench.writes) == (0, {"skipped"}, [])


def test_a_table_that_the_plan_does_not_touch_is_left_alone(bench):
    bench.sql("CREATE TABLE main.s.u (id INT)")
    bench.contract(access=GUARDED)
    bench.plan()
    bench.contract("u", access={"grants": [grant("eng")]})
    assert (bench.apply().code, bench.grants("u")) == (0, set())


def test_another_metastore_is_refused(bench, tmp_path, monkeypatch):
    bench.contract(access=GUARDED)
    bench.plan()
    with Bench(tmp_path, monkeypatch) as other:
        assert_refused(other, other.apply(), "wrong-target")


def test_another_environment_is_refused_and_the_plans_own_is_the_default(bench):
    bench.write("project.yaml", {"default_environment": "dev", "environments": {"dev": "e.yaml", "prod": "e.yaml"}})
    bench.write("e.yaml", {"adapter": "databricks"})
    bench.contract(access=GUARDED)
    bench.plan("--env", "prod")
    assert_refused(bench, bench.apply("--env", "dev"), "wrong-target")
    assert bench.apply().json["target"]["environment"] == "prod"


def test_an_unexpected_host_gets_no_token(bench):
    bench.environment(expect_host=bench.relay.host.upper() + "/")
    bench.contract(access=GUARDED)
    assert bench.plan().code == 0
    bench.environment(expect_host="https://other.invalid")
    bench.relay.requests.clear()
    assert_refused(bench, bench.apply(), "wrong-target")
    assert bench.json("plan").codes == ["wrong-target"]
    assert not any("Authorization" in request.headers for request in bench.relay.requests)


def test_a_digest_does_not_stand_in_for_another_kind_of_approval(bench):
    bench.environment(approval={"via": "comment", "reviewers": ["security"]})
    bench.contract(access=GUARDED)
    bench.plan()
    run = bench.apply()
    assert (run.code, run.codes, bench.writes) == (3, ["github", "no-approval"], [])


@pytest.mark.parametrize("lane", ["standard", "elevated"])
def test_a_grant_relabelled_as_standard_is_refused(bench, lane):
    bench.contract(access={"grants": [grant("eng")]})
    bench.plan()
    forge(bench, lambda plan: plan["changes"][0].update(lane="standard"))
    assert_refused(bench, bench.apply("--lane", lane), "edited-plan")


def test_a_tag_that_became_governed_is_no_longer_standard(bench):
    bench.contract(annotations={"table": {"tags": {"domain": "x"}}})
    bench.plan()
    bench.sql("CREATE GOVERNED TAG domain VALUES ('x')")
    assert_refused(bench, bench.apply(), "stale-plan")
    assert (bench.apply("--lane", "standard").statuses, bench.writes) == ({("tag", "domain"): "pending"}, [])


@pytest.mark.parametrize(
    "edit",
    [
        lambda plan: plan["changes"].pop(0),
        lambda plan: plan["changes"][0].update(enforced=False),
        lambda plan: plan["changes"][1].update(key="eng"),
    ],
    ids=["mask-deleted", "mask-unenforced", "other-principal"],
)
def test_a_forged_plan_is_refused_even_with_its_new_digest(bench, edit):
    bench.contract(access=GUARDED)
    bench.plan()
    forge(bench, edit)
    assert_refused(bench, bench.apply(), "stale-plan")


def test_a_change_that_only_the_file_asks_for_is_not_written(bench):
    bench.contract(access={"grants": [grant("analysts")]})
    bench.plan()
    forge(bench, lambda plan: plan["changes"].append({**plan["changes"][0], "key": "eng"}))
    assert bench.apply().statuses == {("grant", "analysts"): "done", ("grant", "eng"): "skipped"}
    assert bench.grants() == {("analysts", "SELECT")}


def test_a_blocking_finding_cannot_be_edited_away(bench):
    bench.sql(SET_MASK + "ALTER TABLE main.s.t SET ROW FILTER main.s.only_eu ON (region)")
    filters = [{"function": "main.s.only_us", "columns": "region"}]
    bench.contract(access={"column_masks": [{**MASK, "function": "main.s.initial"}], "row_filters": filters})
    bench.plan()
    forge(bench, lambda plan: plan["findings"].clear())
    assert_refused(bench, bench.apply(), "unsafe-transition")


def test_a_mask_dropped_after_a_grant_was_approved(bench):
    bench.sql(SET_MASK)
    bench.contract(access=GUARDED)
    bench.plan()
    bench.sql("ALTER TABLE main.s.t ALTER COLUMN email DROP MASK")
    assert_refused(bench, bench.apply(), "stale-plan")


def test_a_value_changed_since_the_plan(bench):
    bench.contract(annotations=DESCRIBED)
    bench.plan()
    bench.sql("COMMENT ON TABLE main.s.t IS 'written meanwhile'")
    assert_refused(bench, bench.apply(), "stale-plan")


@pytest.mark.parametrize("where", ["TABLE main.s.t", "SCHEMA main.s", "CATALOG main"])
def test_a_reader_added_after_a_masks_removal_was_approved(bench, where):
    bench.sql(SET_MASK)
    bench.contract(access={"remove": {"column_masks": ["email"]}})
    bench.plan()
    bench.sql(f"GRANT SELECT ON {where} TO `eng`")
    assert_refused(bench, bench.apply(), "stale-plan")


def test_the_plans_own_grant_does_not_make_it_stale(bench):
    bench.sql(SET_MASK)
    bench.contract(access={"grants": [grant("eng")], "remove": {"column_masks": ["email"]}})
    bench.plan()
    bench.relay.on("DROP MASK", DENIED, times=1)
    assert (bench.apply().code, bench.apply().code, bench.masks()) == (1, 0, {})


def test_a_grant_does_not_go_ahead_once_its_mask_has_left_the_contract(bench):
    bench.contract(access=GUARDED)
    bench.plan()
    bench.contract(access={"grants": [grant("analysts")]})
    assert_refused(bench, bench.apply(), "stale-plan")


def test_a_mask_does_not_come_off_once_its_revoke_has_left_the_contract(bench):
    bench.sql(SET_MASK + "GRANT SELECT ON TABLE main.s.t TO `eng`")
    bench.contract(access={"remove": {"column_masks": ["email"], "grants": [grant("eng")]}})
    bench.plan()
    bench.contract(access={"remove": {"column_masks": ["email"]}})
    assert_refused(bench, bench.apply(), "stale-plan")


def test_a_revoke_that_the_planner_held_stays_held_for_another_applier(bench):
    bench.sql("GRANT READ METADATA ON TABLE main.s.t TO `bots`")
    bench.contract(access={"revoke_unmanaged": True, "grants": [grant("eng")]})
    bench.call_as(BOT)
    bench.plan()
    bench.call_as(None)
    assert (bench.apply().code, bench.grants()) == (0, {("bots", "READ_METADATA"), ("eng", "SELECT")})


@pytest.mark.parametrize("answer", [DENIED, pretended_success, http_error(504, "DEADLINE_EXCEEDED")])
def test_a_mask_that_is_not_there_holds_its_tables_grant_and_others_go_on(bench, answer):
    bench.sql("CREATE TABLE main.s.u (id INT)")
    bench.contract(annotations=DESCRIBED, access=GUARDED)
    bench.contract("u", access={"grants": [grant("eng")]})
    bench.plan()
    bench.relay.on("SET MASK", answer)
    applied = bench.apply()
    assert applied.code == 1
    assert applied.statuses == {
        ("mask", "email"): "failed",
        ("tag", "domain"): "done",
        ("grant", "analysts"): "held",
        ("comment", None): "done",
        ("grant", "eng"): "done",
    }
    assert bench.grants() == set()


@pytest.mark.parametrize("kind", ["VIEW", "MATERIALIZED VIEW"])
def test_a_failed_mask_holds_grants_on_views(bench, kind):
    bench.sql(f"CREATE {kind} main.s.a_view AS SELECT email FROM main.s.t")
    bench.contract(access={"column_masks": [MASK]})
    bench.contract("a_view", access={"grants": [grant("analysts")]})
    bench.plan()
    bench.relay.on("SET MASK", DENIED)
    assert bench.apply().statuses == {("mask", "email"): "failed", ("grant", "analysts"): "held"}


@pytest.mark.parametrize("table", ["t", "a_view"])
def test_a_revoke_that_did_nothing_keeps_the_mask_on(bench, table):
    bench.sql(SET_MASK + "CREATE VIEW main.s.a_view AS SELECT email FROM main.s.t")
    bench.sql(f"GRANT SELECT ON TABLE main.s.{table} TO `eng`")
    bench.contract("a_view", access={"remove": {"grants": [grant("eng")]}})
    bench.contract(access={"remove": {"column_masks": ["email"], "grants": [grant("eng")]}})
    bench.plan()
    bench.relay.on("REVOKE", pretended_success)
    assert bench.apply().statuses == {("grant", "eng"): "failed", ("mask", "email"): "held"}
    assert bench.masks() == {"email": "main.s.hide"}


def plan_to_close_a_view_and_lift_a_mask(bench):
    bench.sql(SET_MASK + "CREATE VIEW main.s.v AS SELECT email FROM main.s.t; GRANT SELECT ON TABLE main.s.v TO `eng`")
    bench.contract("v", access={"remove": {"grants": [grant("eng")]}})
    bench.contract(access={"remove": {"column_masks": ["email"]}})
    bench.plan()


def test_a_revoke_on_a_view_that_cannot_be_read_keeps_the_mask_on(bench):
    plan_to_close_a_view_and_lift_a_mask(bench)
    bench.sql("GRANT MANAGE, READ METADATA, EXECUTE ON CATALOG main TO `bots`")
    bench.plan()
    bench.call_as(BOT)
    bench.relay.on("permissions/table/main.s.v", http_error(500, "INTERNAL_ERROR"))
    applied = bench.apply()
    assert (applied.code, set(applied.statuses.values()), bench.writes) == (1, {"held"}, [])


def test_narrowing_a_plans_paths_does_not_leave_a_part_out(bench):
    plan_to_close_a_view_and_lift_a_mask(bench)
    digest = bench.saved["digest"]
    forge(bench, lambda plan: plan["inputs"].update(paths=["contracts/t"]))
    assert bench.saved["digest"] == digest
    assert_refused(bench, bench.apply(), "stale-plan")


def test_a_held_copy_in_the_file_does_not_cancel_an_approved_revoke(bench):
    bench.sql("GRANT MANAGE ON TABLE main.s.t TO `eng`")
    bench.contract(access={"revoke_unmanaged": True, "grants": []})
    bench.plan()
    forge(bench, lambda plan: plan["changes"].append({**plan["changes"][0], "key": "ENG", "enforced": False}))
    assert (bench.apply().code, bench.grants()) == (0, set())


def test_a_mask_dropped_after_a_grant_on_a_view_was_approved(bench):
    bench.sql(SET_MASK + "CREATE VIEW main.s.v AS SELECT email FROM main.s.t")
    bench.contract(access={"column_masks": [MASK]})
    bench.contract("v", access={"grants": [grant("analysts")]})
    bench.plan()
    bench.sql("ALTER TABLE main.s.t ALTER COLUMN email DROP MASK")
    refused = bench.apply()
    assert (refused.code, set(refused.codes), bench.writes) == (3, {"stale-plan", "protection-missing"}, [])
    bench.converge()


def test_an_approved_mask_whose_column_has_gone_fails_the_run(bench):
    bench.contract(access=GUARDED)
    bench.plan()
    bench.sql("ALTER TABLE main.s.t RENAME COLUMN email TO mail")
    applied = bench.apply()
    assert (applied.code, set(applied.statuses.values()), bench.writes) == (1, {"held"}, [])


def test_a_revoke_that_the_applier_holds_does_not_stop_anothers_grant(bench):
    bench.sql("GRANT MANAGE ON CATALOG main TO `bots`; GRANT ALL PRIVILEGES ON TABLE main.s.t TO `bots`")
    bench.contract(access={"revoke_unmanaged": True, "grants": [grant("eng")]})
    bench.plan()
    bench.call_as(BOT)
    assert bench.apply().statuses == {("grant", "bots"): "held", ("grant", "eng"): "done"}

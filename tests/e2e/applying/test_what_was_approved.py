"""An approval covers what the reviewer saw: the protection behind an opening, its last day, and looser safeguards."""

import json
from datetime import timedelta

import pytest

from reconciler import clock
from tests.support.bench import FILTER, GUT, HIDDEN, MASK, MASK_BY_POLICY, RESTRICTED, ROWS, SET_MASK, WAIVER, grant
from tests.support.git import TAG

READERS = {"grants": [grant("analysts")]}
SET_FILTER = "ALTER TABLE main.s.t SET ROW FILTER main.s.only_us ON (region);"
CLASSIFY = "ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('pii' = 'true', 'sensitivity' = 'internal');"


def day(days_from_now):
    return str(clock.today() + timedelta(days=days_from_now))


def until(days_from_now, **more):
    return {"grants": [grant("analysts", expires=day(days_from_now), **more)]}


def applied(bench, git):
    bench.converge()
    git.commit()
    git.tag()


def assert_refused(bench, *arguments):
    bench.relay.requests.clear()
    run = bench.apply(*arguments)
    assert (run.code, bench.writes) == (3, []), run.out
    assert "stale-plan" in run.codes, run.out
    return run.out


@pytest.mark.parametrize(
    ("protection", "lifting"),
    [
        (SET_MASK, "ALTER TABLE main.s.t ALTER COLUMN email DROP MASK"),
        (SET_MASK, "ALTER TABLE main.s.t ALTER COLUMN email SET MASK main.s.initial"),
        (SET_MASK, GUT),
        (SET_FILTER, "ALTER TABLE main.s.t DROP ROW FILTER"),
        (SET_FILTER, "ALTER TABLE main.s.t SET ROW FILTER main.s.only_us ON (phone)"),
        (MASK_BY_POLICY, "DROP POLICY p ON SCHEMA main.s"),
        (MASK_BY_POLICY, "ALTER TABLE main.s.t ALTER COLUMN email UNSET TAGS ('kind')"),
        (MASK_BY_POLICY, GUT),
        (SET_MASK + CLASSIFY, "ALTER TABLE main.s.t ALTER COLUMN email UNSET TAGS ('pii', 'sensitivity')"),
    ],
)
@pytest.mark.parametrize("on_the_schema", [False, True])
def test_a_grant_is_not_applied_behind_less_than_was_approved(bench, protection, lifting, on_the_schema):
    bench.sql(protection)
    bench.declare("schema", **READERS) if on_the_schema else bench.contract(access=READERS)
    approved = bench.plan().json["digest"]
    bench.sql(lifting)
    assert "Opening main.s.t was approved with" in assert_refused(bench)
    assert bench.json("plan").json["digest"] != approved


@pytest.mark.parametrize(
    "stricter",
    [
        SET_FILTER,
        "ALTER TABLE main.s.t ALTER COLUMN phone SET MASK main.s.hide",
        "ALTER TABLE main.s.t ALTER COLUMN email SET MASK main.s.hide",
    ],
)
def test_stricter_protection_does_not_stop_an_approved_plan(bench, stricter):
    bench.sql("ALTER TABLE main.s.t ALTER COLUMN email SET MASK main.s.initial")
    bench.contract(access=READERS)
    bench.plan()
    bench.sql(stricter)
    assert (bench.apply().code, bench.grants()) == (0, {("analysts", "SELECT")})


def test_an_unrelated_change_leaves_the_digest_as_it_is(bench):
    bench.sql(SET_MASK + "CREATE TABLE main.s.u (email STRING)")
    bench.contract(access=READERS)
    approved = bench.plan().json["digest"]
    bench.sql("ALTER TABLE main.s.u ALTER COLUMN email SET MASK main.s.hide; GRANT SELECT ON TABLE main.s.t TO eng")
    bench.contract("u", annotations={"table": {"description": "New."}})
    assert bench.json("plan").json["digest"] == approved


@pytest.mark.parametrize(
    ("body", "sensitivity", "code"),
    [
        ("'***'", "restricted", 0),
        ("v", "internal", 3),
        ("if(is_account_group_member('eng'), v, '***')", "restricted", 0),
        ("if(is_account_group_member('analysts'), v, '***')", "restricted", 3),
        ("regexp_replace(v, 'zzz', '')", "restricted", 3),
    ],
)
def test_the_writer_judges_a_function_that_the_planner_could_not_read(bench, body, sensitivity, code):
    bench.sql(ROWS + SET_MASK + CLASSIFY.replace("internal", sensitivity))
    bench.sql("GRANT READ METADATA, BROWSE ON CATALOG main TO bots")
    bench.contract(access=READERS)
    bench.call_as("bot@example.com")
    assert bench.plan().code == 0
    bench.sql(GUT.replace("RETURN v", f"RETURN {body}"))
    bench.call_as(None)
    assert bench.apply().code == code
    assert bench.seen_by("analysts") == ("PERMISSION_DENIED" if code else HIDDEN)


def test_reliances_cannot_be_cut_from_the_file(bench):
    bench.contract(access=READERS | {"row_filters": [FILTER], "column_masks": [MASK]})
    bench.plan()
    assert bench.saved["relies_on"]
    (bench.folder / "plan.json").write_text(json.dumps(bench.saved | {"relies_on": type(bench.saved["relies_on"])()}))
    assert (bench.apply().code, bench.writes) == (3, [])


@pytest.mark.parametrize(
    ("condition", "before", "change"),
    [
        ("has_tag('flag')", "", {"tags": {"flag": ""}}),
        ("NOT has_tag('flag')", "ALTER TABLE main.s.t SET TAGS ('flag' = '');", {"remove_tags": ["flag"]}),
    ],
)
def test_a_grant_waits_for_the_tag_change_that_turns_its_mask_on(bench, condition, before, change):
    bench.sql("CREATE GOVERNED TAG flag;" + before + MASK_BY_POLICY.replace("TABLES", f"TABLES WHEN {condition}"))
    bench.contract(annotations={"table": change}, access=READERS)
    bench.plan()
    bench.contract(access=READERS)
    assert "was approved together with the tag 'flag'" in assert_refused(bench)


def test_each_last_day_has_its_own_digest(bench):
    digests = set()
    for access in (READERS, until(2), until(3)):
        bench.contract(access=access)
        digests.add(bench.plan().json["digest"])
    assert len(digests) == 3


@pytest.mark.parametrize("longer", [READERS, until(30)])
def test_a_grant_is_not_applied_for_longer_than_was_approved(bench, longer):
    bench.contract(access=until(2))
    bench.plan()
    bench.contract(access=longer)
    assert f"was approved until {day(2)}" in assert_refused(bench)


def test_a_grants_reason_is_in_the_plan_and_the_evidence(bench):
    bench.contract(access=until(2, reason="JIRA-123"))
    assert "JIRA-123" in bench.run("plan").out
    bench.converge()
    assert "JIRA-123" in bench.json("history").json["runs"][0]["changes"][0]["reason"]


@pytest.mark.parametrize(("longer", "after"), [(READERS, "with no end"), (until(30), f"until {day(30)}")])
def test_extending_an_expiry_is_an_elevated_change(bench, git, longer, after):
    bench.contract(access=until(2))
    applied(bench, git)
    bench.contract(access=longer)
    git.commit()
    run = bench.plan("--base", TAG)
    assert run.changes == [("update", "expiry", "analysts", f"SELECT until {day(2)}", f"SELECT {after}")]
    assert bench.run("apply", "plan.json").code == 3
    assert bench.run("mark-applied").code == 2
    assert (bench.apply().code, bench.run("mark-applied").code) == (0, 0)
    assert bench.plan("--base", TAG).changes == []


def test_the_latest_approved_expiry_counts_whatever_the_journals_are_called(bench, git):
    bench.contract(access=until(2))
    applied(bench, git)
    for days, journal in ((10, "runs/z.jsonl"), (30, "runs/a.jsonl")):
        bench.contract(access=until(days))
        git.commit()
        bench.plan("--base", TAG)
        assert bench.apply("--journal", journal).code == 0
    assert bench.run("mark-applied", "--journal", "runs").code == 0


def test_shortening_an_expiry_needs_no_approval(bench, git):
    bench.contract(access=until(30))
    applied(bench, git)
    bench.contract(access=until(2))
    assert bench.plan("--base", TAG).changes == []


def test_an_extension_that_was_never_approved_fails_drift_after_the_approved_day(bench, git, monkeypatch):
    bench.contract(access=until(2))
    applied(bench, git)
    bench.contract(access=READERS)
    git.commit()
    later = clock.now() + timedelta(days=4)
    monkeypatch.setattr("reconciler.clock.now", lambda: later)
    assert bench.json("drift", "--base", TAG, "--fail-on", "error").code == 2


@pytest.mark.parametrize(
    "looser", [{"rules": {"pii-unmasked": "off"}}, {"rules": {"pii-unmasked": "warning"}}, {"waivers": [WAIVER]}]
)
def test_a_looser_guardrail_counts_only_once_it_is_approved(bench, git, looser):
    bench.contract(annotations=RESTRICTED)
    applied(bench, git)
    bench.govern(**looser)
    git.commit()
    run = bench.plan("--base", TAG)
    assert [(change["kind"], change["lane"]) for change in run.json["changes"]] == [("safeguard", "elevated")]
    assert bench.run("show", "plan.json", "--format", "markdown").out.split("###")[1].startswith(" Changed safeguards")
    bench.sql("GRANT SELECT ON SCHEMA main.s TO analysts")
    assert (bench.run("mark-applied").code, bench.run("drift", "--base", TAG, "--fail-on", "error").code) == (2, 2)
    assert (bench.apply().code, bench.run("mark-applied").code) == (0, 0)
    assert bench.run("drift", "--base", TAG, "--fail-on", "error").code == 0


def test_a_stricter_guardrail_needs_no_approval(bench, git):
    bench.contract(annotations=RESTRICTED)
    applied(bench, git)
    bench.govern(rules={"direct-user-grant": "error"})
    assert bench.plan("--base", TAG).changes == []


def test_later_plans_say_which_rules_are_off(bench, git):
    bench.govern(rules={"pii-unmasked": "off", "pii-to-everyone": "warning"})
    bench.contract(access=READERS)
    said = "pii-to-everyone is only a warning, pii-unmasked is off"
    assert said in bench.run("plan").out
    assert said in bench.run("plan", "--format", "markdown").out


@pytest.mark.parametrize(("pii", "now"), [(False, "no PII"), ({"sensitivity": "internal"}, "internal")])
def test_a_lowered_class_stands_at_the_top_of_its_plan(bench, git, pii, now):
    bench.contract(annotations=RESTRICTED)
    applied(bench, git)
    bench.contract(annotations={"columns": {"email": {"pii": pii}}})
    page = bench.run("plan", "--base", TAG, "--format", "markdown").out
    assert f"is lowered from restricted to {now}" in page.split("###")[1]
    assert {change["lane"] for change in bench.plan("--base", TAG).json["changes"]} == {"elevated"}


def test_a_contract_for_a_mask_that_cannot_be_worked_out_counts_once_it_is_approved(bench, git):
    body = "translate(v, 'abc', '***')"
    bench.contract(annotations=RESTRICTED, access=READERS | {"column_masks": [MASK]})
    applied(bench, git)
    bench.sql(GUT.replace("RETURN v", f"RETURN {body}"))
    bench.function("hide", body)
    git.commit()
    assert bench.plan("--base", TAG).changes == [("add", "safeguard", "accepted text", None, body)]
    assert (bench.run("drift", "--base", TAG).code, bench.run("mark-applied").code) == (1, 2)
    assert (bench.apply().code, bench.run("mark-applied").code, bench.run("drift", "--base", TAG).code) == (0, 0, 0)


def test_such_a_function_that_a_plan_wrote_needs_no_second_approval(bench, git):
    bench.contract(annotations=RESTRICTED, access=READERS | {"column_masks": [MASK]})
    applied(bench, git)
    bench.function("hide", "translate(v, 'abc', '***')")
    git.commit()
    assert [change[1] for change in bench.plan("--base", TAG).changes] == ["function", "owner"]
    assert (bench.apply().code, bench.run("mark-applied").code, bench.run("drift", "--base", TAG).code) == (0, 0, 0)

"""Open PII fails the drift check, and no way to it goes past the guardrails or the order of steps."""

import pytest

from tests.support.bench import (
    BOT,
    CLEAR,
    GUARDED,
    GUT,
    HIDDEN,
    MASK,
    MASK_BY_POLICY,
    RESTRICTED,
    ROWS,
    SET_MASK,
    WAIVER,
    grant,
)
from tests.support.git import TAG

CLASSIFY = "ALTER TABLE main.s.{} ALTER COLUMN email SET TAGS ('pii' = 'true', 'sensitivity' = 'restricted');"
UNMASK = {"remove": {"column_masks": ["email"]}}
LET_BOT_PLAN = "GRANT READ METADATA, BROWSE ON CATALOG main TO bots; GRANT EXECUTE ON SCHEMA main.s TO bots;"
BY_TIER = """
CREATE FUNCTION main.s.by_tier(v STRING) RETURNS STRING RETURN CASE WHEN EXISTS (
  SELECT 1 FROM main.information_schema.table_tags WHERE tag_name = 'tier' AND tag_value = 'public') THEN v END;
CREATE FUNCTION main.s.outer_mask(v STRING) RETURNS STRING RETURN main.s.by_tier(v);
"""


@pytest.mark.parametrize(
    ("access", "by_hand", "named"),
    [
        (None, "GRANT SELECT ON SCHEMA main.s TO eng", "SELECT on schema main.s to eng"),
        (None, "GRANT SELECT ON CATALOG main TO eng", "SELECT on catalog main to eng"),
        (GUARDED, GUT, "main.s.hide"),
    ],
)
@pytest.mark.parametrize("flags", [(), ("--fail-on", "error")])
def test_open_pii_fails_drift_although_no_contract_differs(bench, access, by_hand, named, flags):
    bench.contract(annotations=RESTRICTED, access=access)
    bench.converge()
    assert bench.run("drift", *flags).code == 0
    bench.sql(by_hand)
    run = bench.json("drift", *flags)
    assert (run.code, run.changes) == (2, [])
    assert named in run.finding("pii-unmasked")["message"]
    assert "In sync" not in bench.run("drift").out


@pytest.mark.parametrize("classify", [CLASSIFY, CLASSIFY.replace(" ALTER COLUMN email", "")], ids=["column", "table"])
@pytest.mark.parametrize("annotations", [RESTRICTED, RESTRICTED | {"policy": "ignore"}])
def test_open_pii_in_a_table_with_no_contract_fails_drift(bench, classify, annotations):
    bench.contract(annotations=annotations)
    bench.converge()
    bench.sql("CREATE TABLE main.s.u (email STRING); GRANT SELECT ON TABLE main.s.u TO eng;" + classify.format("u"))
    run = bench.json("drift")
    assert (run.code, run.finding("pii-unmasked")["securable"]) == (2, "main.s.u")


def test_a_search_for_pii_that_fails_or_may_be_blind_is_not_passed_over(bench):
    bench.contract(access={"grants": []})
    bench.deny("lower(tag_name) = 'pii'")
    assert bench.run("drift").code == 1
    bench.sql("GRANT READ METADATA ON CATALOG main TO bots")
    bench.call_as(BOT)
    assert "may not be shown it (main)" in bench.json("drift").finding("not-compared")["message"]


@pytest.mark.parametrize(("body", "shown", "code"), [("mask(v)", "张伟", 1), ("mask(v, 'X', 'x', 'n', '*')", "**", 0)])
def test_a_mask_that_keeps_text_with_no_upper_case_is_not_known_to_hide(bench, body, shown, code):
    bench.sql("INSERT INTO main.s.t (email) VALUES ('张伟');" + GUT.replace("RETURN v", f"RETURN {body}"))
    bench.contract(annotations=RESTRICTED, access=GUARDED)
    bench.converge()
    assert (bench.seen_by("analysts"), bench.run("drift").code) == ([(shown,)], code)


def test_a_waiver_accepts_open_pii(bench):
    bench.write("project.yaml", {"governance": {"waivers": [WAIVER]}})
    bench.contract(annotations=RESTRICTED)
    bench.converge()
    bench.sql("GRANT SELECT ON SCHEMA main.s TO eng")
    assert bench.run("drift").code == 0


def test_open_pii_opens_the_drift_issue(merging):
    bench = merging.bench
    merging.start()
    bench.sql(CLASSIFY.format("t") + "GRANT SELECT ON SCHEMA main.s TO eng")
    (bench.folder / "drift.json").write_text(bench.json("drift", "--base", TAG).out)
    bench.run("github", "report", "drift.json", "--issue", "--env", "test")
    (issue,) = merging.github.issues.values()
    assert "pii-unmasked" in issue["body"]


def test_a_rebuilt_table_that_lost_its_policys_mask_is_an_error(bench):
    bench.sql(MASK_BY_POLICY + "GRANT SELECT ON SCHEMA main.s TO eng")
    bench.contract(annotations={"columns": {"email": RESTRICTED["columns"]["email"] | {"tags": {"kind": "email"}}}})
    bench.converge()
    bench.sql("DROP TABLE main.s.t; CREATE TABLE main.s.t (id INT, email STRING)")
    run = bench.json("drift", "--fail-on", "error")
    assert (run.code, run.finding("pii-unmasked")["level"]) == (2, "error")


def test_readable_pii_whose_policies_cannot_be_listed_has_not_been_checked(bench):
    bench.sql(MASK_BY_POLICY + LET_BOT_PLAN)
    bench.contract(annotations=RESTRICTED, access={"grants": [grant("analysts")]})
    bench.converge()
    bench.call_as(BOT, "policies-need-manage")
    run = bench.json("drift")
    assert (run.code, run.json["complete"]) == (1, False)
    assert "email" in run.finding("could-not-check")["message"]


def test_drift_says_what_it_did_not_compare(bench):
    bench.contract(access={"grants": []})
    assert "Not compared: who is in each group" in bench.run("drift").out


@pytest.mark.parametrize("access", [{"owner": "eng"}, {"grants": [grant("eng", "MANAGE")]}])
def test_owning_or_managing_unmasked_pii_is_judged_as_reading_it(bench, access):
    bench.contract(annotations=RESTRICTED)
    bench.converge()
    bench.contract(annotations=RESTRICTED, access=access)
    assert bench.plan().finding("pii-unmasked")["blocking"]
    assert bench.apply().code == 3


@pytest.mark.parametrize("function", ["by_tier", "outer_mask"])
def test_a_tag_that_a_mask_reads_is_elevated(bench, function):
    bench.sql(ROWS + BY_TIER + f"ALTER TABLE main.s.t ALTER COLUMN email SET MASK main.s.{function};")
    bench.sql("GRANT SELECT ON TABLE main.s.t TO analysts")
    bench.contract(annotations={"table": {"tags": {"tier": "public"}}})
    assert [change["lane"] for change in bench.plan().json["changes"]] == ["elevated"]
    bench.run("apply", "plan.json", "--lane", "standard")
    assert bench.seen_by("analysts", "email IS NULL") == [(True,), (True,)]


@pytest.mark.parametrize(
    ("access", "said"),
    [(None, "the functions that protect it"), ({"remove": {"column_masks": ["phone"]}}, "can read that function")],
    ids=["alone", "on a table that the plan lists anyway"],
)
def test_a_tag_that_a_mask_reads_must_be_planned_by_a_caller_that_is_shown_the_function(bench, access, said):
    bench.sql(SET_MASK.replace("email", "phone"))
    bench.sql(ROWS + BY_TIER + "ALTER TABLE main.s.t ALTER COLUMN email SET MASK main.s.by_tier;")
    bench.sql("GRANT SELECT ON TABLE main.s.t TO analysts; GRANT READ METADATA, BROWSE ON CATALOG main TO bots")
    bench.contract(annotations={"table": {"tags": {"tier": "public"}}}, access=access)
    bench.call_as(BOT)
    assert {change["lane"] for change in bench.plan().json["changes"]} == {"elevated"}
    bench.call_as(None)
    refused = bench.apply()
    assert (refused.code, bench.writes) == (3, [])
    assert said in refused.finding("stale-plan")["suggestion"]
    bench.converge()
    assert bench.seen_by("analysts") == CLEAR


def test_a_tag_beside_a_mask_that_reads_none_stays_standard(bench):
    bench.sql(SET_MASK)
    bench.contract(annotations={"table": {"tags": {"tier": "public"}}})
    assert [change["lane"] for change in bench.plan().json["changes"]] == ["standard"]


def test_a_failed_revoke_on_a_schema_of_views_holds_the_lifting_of_a_mask_beneath(bench):
    bench.sql(ROWS + SET_MASK + "CREATE SCHEMA main.gold; CREATE VIEW main.gold.v AS SELECT email FROM main.s.t;")
    bench.sql("GRANT SELECT ON SCHEMA main.gold TO eng")
    bench.contract(access=UNMASK)
    bench.write(
        "g.schema.yaml", {"target": {"catalog": "main", "schema": "gold"}, "remove": {"grants": [grant("eng")]}}
    )
    bench.plan()
    bench.deny("REVOKE")
    assert bench.apply().statuses == {("grant", "eng"): "failed", ("mask", "email"): "held"}
    assert bench.sql("SELECT email FROM main.gold.v", caller="eng") == HIDDEN


@pytest.mark.parametrize("grants", [[grant("bots")], [grant("bots"), grant("eng", expires="2020-01-01")]])
def test_a_narrowed_plan_does_not_lift_a_mask_ahead_of_a_grants_files_revoke(bench, git, grants):
    bench.sql(ROWS)
    target = {"target": {"catalog": "main", "schema": "s", "table": "t"}}
    bench.write("s/t.access.yaml", target | {"column_masks": [MASK]})
    bench.write("g/all.grants.yaml", {"tables": ["main.s.*"], "grants": [grant("bots"), grant("eng")]})
    bench.converge()
    git.commit()
    git.tag()
    bench.write("s/t.access.yaml", target | UNMASK)
    bench.write("g/all.grants.yaml", {"tables": ["main.s.*"], "grants": grants})
    git.commit()
    assert "protection-missing" in bench.plan("contracts/s", "--base", TAG).codes
    assert (bench.apply().code, bench.seen_by("eng")) == (3, HIDDEN)
    bench.converge("--base", TAG)
    assert (bench.seen_by("eng"), bench.seen_by("bots")) == ("PERMISSION_DENIED", CLEAR)


def test_a_reader_lists_the_group_that_a_mask_spares_when_everyone_gains(bench):
    bench.sql(GUT.replace("RETURN v", "RETURN if(is_account_group_member('eng'), v, '***')"))
    bench.sql(SET_MASK + CLASSIFY.format("t") + LET_BOT_PLAN)
    bench.contract(access={"grants": [grant("account users")]})
    bench.call_as(BOT)
    clear = {each["principal"] for each in bench.plan().json["access_changes"] if each["unmasked_pii_columns"]}
    assert clear == {"eng"}

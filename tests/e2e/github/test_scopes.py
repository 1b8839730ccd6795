"""A steward approves what stays inside its scope, and nothing that reaches beyond."""

import json

import pytest

from tests.support.bench import BOT, MASK_BY_POLICY, RESTRICTED, WAIVER, grant
from tests.support.git import TAG

ESTATE = """
CREATE GROUP growth; CREATE GROUP accountants;
REVOKE USE CATALOG, USE SCHEMA ON CATALOG main FROM `account users`;
CREATE SCHEMA main.hr; CREATE SCHEMA main.gold;
CREATE TABLE main.hr.people (id INT, email STRING, region STRING);
CREATE TABLE main.gold.sales (id INT, email STRING, region STRING);
GRANT USE CATALOG, USE SCHEMA ON CATALOG main TO analysts;
"""
AS_BOT = "GRANT USE CATALOG, USE SCHEMA, READ METADATA, BROWSE, SELECT, MANAGE ON CATALOG main TO bots;"
VIEW = "CREATE VIEW main.gold.staff AS SELECT email FROM main.hr.people;"
LOOKUP = "CREATE FUNCTION main.gold.peek(v STRING) RETURNS STRING RETURN (SELECT max(email) FROM main.hr.people);"
MASKED = """
CREATE FUNCTION main.gold.hide(v STRING) RETURNS STRING RETURN '***';
ALTER TABLE main.hr.people ALTER COLUMN email SET MASK main.gold.hide;
"""
MAPPED = """
CREATE FUNCTION main.hr.allowed(r STRING) RETURNS BOOLEAN
  RETURN EXISTS (SELECT 1 FROM main.gold.sales WHERE email = current_user());
ALTER TABLE main.hr.people SET ROW FILTER main.hr.allowed ON (region);
"""
HR, GOLD, TOP = "main.hr", "main.gold", "top"
SCOPES = [{"names": [HR], "reviewers": ["hilda"]}, {"names": [GOLD], "reviewers": ["gus"]}]
APPROVAL = {"via": "comment", "reviewers": ["ana"], "scopes": SCOPES}
READERS = {"grants": [grant("analysts")]}
CHECK = ("github", "check-approval", "plan.json", "--require-approval", "comment", "--base", TAG)


def start(merging, sql="", **approval):
    """With a base that has whatever contracts are written by now."""
    merging.bench.sql(ESTATE + sql)
    merging.bench.environment(approval=APPROVAL | approval)
    merging.bench.contract(access={"grants": []})
    merging.merge("founder")
    merging.git.tag()


def declare(bench, name, kind="table", **content):
    bench.schema, own = ".".join([*name.split("."), "s"][:2]), name.split(".")[2:]
    if kind == "table":
        bench.contract(*own, annotations=content.pop("annotations", None), access=content or None)
    else:
        bench.declare(kind, *own, **content)
    bench.schema = "main.s"


def function(bench, name, body, **content):
    typed = {"parameters": [{"name": "v", "type": "string"}], "returns": "string"}
    declare(bench, name, "function", **typed, body=body, **content)


def onboard(bench, **more):
    declare(bench, "main", "catalog", grants=[grant("growth", "USE CATALOG", **more)])
    declare(bench, HR, "schema", grants=[grant("growth", "USE SCHEMA", "SELECT", **more)])


def propose(merging, author="author"):
    number = merging.merge(author)
    run = merging.bench.plan("--base", TAG)
    assert run.code == 0, run.out
    return number


def needed(bench):
    needs = bench.saved["approvals_needed"]
    return {" or ".join(", ".join(scope["names"]) or TOP for scope in need["any_of"]) for need in needs}


def why(bench):
    return " ".join(need["why"] for need in bench.saved["approvals_needed"])


def claim(bench, scope):
    """Edits what is outside the digest."""
    plan = bench.saved | {"approvals_needed": [{"any_of": [{"quorum": 1} | scope], "why": ""}], "findings": []}
    plan["changes"] = [change | {"affects": []} for change in plan["changes"]]
    (bench.folder / "plan.json").write_text(json.dumps(plan))


def refused(merging):
    merging.bench.relay.requests.clear()
    run = merging.apply()
    assert (run.code, merging.bench.writes) == (3, []), run.out
    return " ".join(f"{found['message']} {found['suggestion']}" for found in run.json["findings"])


def applied(merging):
    run = merging.apply()
    assert run.code == 0, run.out
    return run.json["approvers"]


def test_a_steward_approves_its_own_schema(merging):
    bench = merging.bench
    start(merging)
    declare(bench, "main.hr.people", **READERS)
    number = propose(merging)
    assert (
        "From the scope main.hr (1 of hilda), because it changes main.hr.people." in bench.run("show", "plan.json").out
    )
    merging.approve(number, "gus")
    merging.approve(number, "hilda", edited=True)
    assert bench.run(*CHECK).code == 3
    assert "### Approval needed\n\n- From the scope `main.hr` (1 of hilda)" in merging.github.said_by_bot(number)[0]
    assert "It can be: hilda for the scope main.hr; or ana for the top list." in refused(merging)
    merging.approve(number, "Hilda")
    assert bench.run(*CHECK).code == 0
    assert "Hilda" in applied(merging)
    assert bench.grants("people") == {("analysts", "SELECT")}


def test_a_steward_who_is_an_author_or_approved_too_long_ago_does_not_count(merging):
    start(merging, VIEW, max_age_days=1)
    declare(merging.bench, "main.gold.staff", **READERS)
    number = propose(merging, "hilda")
    merging.approve(number, "hilda")
    merging.approve(number, "gus", seconds_from_now=-2 * 86400)
    said = refused(merging)
    assert all(part in said for part in ("they authored", "1 day(s) old", "It can be: ana for the top list."))
    merging.approve(number, "ana")
    assert applied(merging) == ["ana"]


def test_top_reviewers_fill_up_a_quorum_and_an_outer_scope_covers_an_inner_one(merging):
    scopes = [SCOPES[0] | {"quorum": 2}, {"names": "main", "reviewers": ["mia", "max"], "quorum": 2}]
    start(merging, reviewers=["ana", "ben"], quorum=2, scopes=scopes)
    declare(merging.bench, "main.hr.people", **READERS)
    number = propose(merging)
    assert needed(merging.bench) == {"main or main.hr"}
    merging.approve(number, "hilda", "mia")
    refused(merging)
    merging.approve(number, "ben")
    assert applied(merging) == ["ben", "hilda", "mia"]


REACHES = {
    "a granted view": (VIEW, lambda b: declare(b, "main.gold.staff", grants=[grant("growth")]), {GOLD, HR}),
    "a view in a granted schema": (VIEW, lambda b: declare(b, GOLD, "schema", grants=[grant("growth")]), {GOLD, HR}),
    "a view that USE wakes": (
        f"{VIEW} GRANT USE CATALOG, SELECT ON CATALOG main TO growth;",
        lambda b: declare(b, GOLD, "schema", grants=[grant("growth", "USE SCHEMA")]),
        {GOLD, HR},
    ),
    "a revoked view": (
        f"{VIEW} GRANT SELECT ON TABLE main.gold.staff TO analysts;",
        lambda b: declare(b, "main.gold.staff", remove=READERS),
        {GOLD},
    ),
    "a view above a lifted mask": (
        MASKED + VIEW,
        lambda b: declare(b, "main.hr.people", remove={"column_masks": ["email"]}),
        {GOLD, HR},
    ),
    "a view above a tag that a policy matches": (
        MASK_BY_POLICY.replace("main.s.t", "main.hr.people").replace("SCHEMA main.s", "CATALOG main") + VIEW,
        lambda b: declare(b, "main.hr.people", annotations={"columns": {"email": {"remove_tags": ["kind"]}}}),
        {GOLD, HR},
    ),
    "a replaced mask function": (MASKED, lambda b: function(b, "main.gold.hide", "left(v, 1)"), {GOLD, HR}),
    "a replaced function that nothing else uses": (
        MASKED.replace("hr.people", "gold.sales"),
        lambda b: function(b, "main.gold.hide", "left(v, 1)"),
        {GOLD},
    ),
    "a new function that reads a table": (
        "",
        lambda b: function(b, "main.gold.f", "(SELECT max(email) FROM main.hr.people)"),
        {GOLD, HR},
    ),
    "a mask that reads a table": (
        LOOKUP,
        lambda b: declare(b, "main.gold.sales", column_masks=[{"column": "email", "function": "main.gold.peek"}]),
        {GOLD, HR},
    ),
    "a shared mask": (
        "",
        lambda b: declare(b, "main.hr.people", column_masks=[{"column": "email", "function": "main.s.hide"}]),
        {HR},
    ),
    "EXECUTE": (LOOKUP, lambda b: declare(b, GOLD, "schema", grants=[grant("growth", "EXECUTE")]), {GOLD, HR}),
    "a mapping table's writer": (
        MAPPED,
        lambda b: declare(b, "main.gold.sales", grants=[grant("growth", "MODIFY")]),
        {GOLD, HR},
    ),
    "USE CATALOG that wakes a table": (
        "GRANT USE SCHEMA, SELECT ON SCHEMA main.gold TO growth;",
        onboard,
        {GOLD, HR},
    ),
    "USE CATALOG that wakes a function": (
        f"{LOOKUP} GRANT USE SCHEMA ON SCHEMA main.gold TO growth; GRANT EXECUTE ON FUNCTION main.gold.peek TO growth;",
        onboard,
        {GOLD, HR},
    ),
    "USE CATALOG that wakes nothing of a group with other members": (
        "GRANT USE SCHEMA, SELECT, CREATE TABLE ON SCHEMA main.gold TO accountants;",
        onboard,
        {HR},
    ),
}


@pytest.mark.parametrize("case", REACHES)
def test_a_plan_needs_each_scope_that_it_reaches(merging, case):
    sql, change, scopes = REACHES[case]
    start(merging, sql)
    change(merging.bench)
    propose(merging)
    assert needed(merging.bench) == scopes, why(merging.bench)


FOR_THE_TOP = {
    "main.s.t, which is in no scope": ("", lambda b: b.contract(access=READERS)),
    "gives MANAGE": ("", lambda b: declare(b, "main.hr.people", grants=[grant("growth", "MANAGE")])),
    "'growth' comes to manage": ("GRANT MANAGE ON TABLE main.hr.people TO growth;", onboard),
    "changes the owner": ("", lambda b: declare(b, "main.hr.people", owner="growth")),
    "the waiver of": ("", lambda b: b.govern(waivers=[WAIVER | {"securable": "main.hr.people"}])),
    "lowers a PII class": (
        "ALTER TABLE main.hr.people ALTER COLUMN email SET TAGS ('pii' = 'true', 'sensitivity' = 'restricted');",
        lambda b: declare(
            b, "main.hr.people", annotations=json.loads(json.dumps(RESTRICTED).replace("restricted", "internal"))
        ),
    ),
    "main.gold.staff shows is unknown": (
        f"{VIEW} DROP TABLE main.hr.people;",
        lambda b: declare(b, "main.gold.staff", **READERS),
    ),
    "main.gold.f reads is unknown": ("", lambda b: function(b, "main.gold.f", "secret('hr', v)")),
    "catalog main, which is in no scope": (
        "",
        lambda b: declare(b, "main", "catalog", grants=[grant("growth", "USE CATALOG")]),
    ),
}


@pytest.mark.parametrize("reason", FOR_THE_TOP)
def test_what_only_the_top_list_approves(merging, reason):
    sql, change = FOR_THE_TOP[reason]
    start(merging, sql)
    change(merging.bench)
    propose(merging)
    assert (needed(merging.bench), reason in why(merging.bench)) == ({TOP}, True), why(merging.bench)


def test_a_steward_lets_a_team_in_and_out_though_no_members_are_shown(merging):
    bench = merging.bench
    start(merging, f"{AS_BOT} GRANT USE SCHEMA, SELECT ON SCHEMA main.gold TO analysts;")
    bench.call_as(BOT)
    for until in ("2990-01-01", "2999-01-01", "2001-01-01"):  # granted, prolonged and revoked
        onboard(bench, expires=until)
        merging.approve(propose(merging), "hilda")
        assert (needed(bench), len(bench.saved["changes"])) == ({HR}, 3), why(bench)
        assert applied(merging) == ["hilda"]
        merging.git.tag()


@pytest.mark.parametrize("privilege", ["SELECT", "CREATE TABLE"])
def test_use_catalog_may_wake_what_a_group_of_unknown_members_holds(merging, privilege):
    start(merging, f"{AS_BOT} GRANT USE SCHEMA, {privilege} ON SCHEMA main.gold TO accountants;")
    merging.bench.call_as(BOT)
    onboard(merging.bench)
    propose(merging)
    assert needed(merging.bench) == {GOLD, HR}


def test_a_function_that_cannot_be_read_may_consult_a_table_that_gets_writers(merging):
    start(merging, AS_BOT + MAPPED)
    merging.bench.call_as(BOT)
    declare(merging.bench, "main.gold.sales", grants=[grant("growth", "MODIFY")])
    propose(merging)
    assert (needed(merging.bench), "may consult" in why(merging.bench)) == ({TOP}, True), why(merging.bench)


def test_policies_that_cannot_be_listed_may_match_a_governed_tag(merging):
    start(merging, AS_BOT.replace(", MANAGE", "") + "CREATE GOVERNED TAG kind VALUES ('email');")
    merging.bench.call_as(BOT, "policies-need-manage")
    declare(merging.bench, "main.hr.people", annotations={"columns": {"email": {"tags": {"kind": "email"}}}})
    propose(merging)
    assert (needed(merging.bench), "policies that" in why(merging.bench)) == ({TOP}, True), why(merging.bench)


def test_the_writer_does_not_take_the_plans_word(merging):
    start(merging, VIEW)
    declare(merging.bench, "main.gold.staff", **READERS)
    number = propose(merging)
    merging.approve(number, "gus")
    claim(merging.bench, {"names": ["main"], "reviewers": ["gus"]})
    assert merging.bench.run(*CHECK).code == 3
    claim(merging.bench, SCOPES[1])
    assert merging.bench.run(*CHECK).code == 0
    said = refused(merging)
    assert all(part in said for part in ("main.gold.staff shows main.hr.people", "hilda for the scope", "further"))
    merging.approve(number, "hilda")
    assert applied(merging) == ["gus", "hilda"]


@pytest.mark.parametrize("written", ["function", "grant"])
def test_a_resumed_run_also_needs_the_scopes_of_what_is_written_already(merging, written):
    bench = merging.bench
    start(merging, MASKED + "GRANT USE SCHEMA, SELECT ON SCHEMA main.hr TO growth;")
    declare(bench, "main.gold.sales", grants=[grant("growth")])
    if written == "function":
        function(bench, "main.gold.hide", "left(v, 1)")
        statement = "CREATE OR REPLACE FUNCTION main.gold.hide(v STRING) RETURNS STRING RETURN left(v, 1)"
    else:
        declare(bench, "main", "catalog", grants=[grant("growth", "USE CATALOG")])
        statement = "GRANT USE CATALOG ON CATALOG main TO growth"
    number = propose(merging)
    bench.sql(statement)
    claim(bench, SCOPES[1])
    merging.approve(number, "gus")
    assert "lacks the approval of the scope main.hr" in refused(merging)
    merging.approve(number, "hilda")
    assert applied(merging) == ["gus", "hilda"]


def test_one_scopes_new_approval_does_not_renew_anothers_used_one(merging):
    start(merging, VIEW)
    declare(merging.bench, "main.gold.staff", **READERS)
    number = propose(merging)
    merging.approve(number, "gus", "hilda", seconds_from_now=-5)
    applied(merging)
    merging.bench.sql("REVOKE SELECT ON TABLE main.gold.staff FROM analysts")
    merging.approve(number, "gus", seconds_from_now=5)
    claim(merging.bench, SCOPES[1])
    assert "has used this approval" in refused(merging)
    merging.approve(number, "hilda", seconds_from_now=5)
    applied(merging)
    assert merging.bench.grants("staff") == {("analysts", "SELECT")}


def test_a_change_to_the_scopes_is_for_the_top_list(merging):
    bench = merging.bench
    start(merging)
    bench.environment(approval=APPROVAL | {"scopes": [SCOPES[0], SCOPES[1] | {"names": [GOLD, HR]}]})
    declare(bench, "main.hr.people", **READERS)
    number = propose(merging)
    assert (needed(bench), why(bench)) == ({TOP}, "the scopes differ from the base's")
    page = bench.run("show", "plan.json").out
    assert page.index("the scope main.gold, main.hr (1 of gus)") < page.index("main.hr.people")
    merging.approve(number, "gus", "hilda")
    claim(bench, SCOPES[0])
    assert "lacks the approval of the top list" in refused(merging)
    merging.approve(number, "ana")
    assert applied(merging) == ["ana"]


def test_names_follow_renames_and_a_rename_that_moves_a_scope_is_recorded_in_the_ledger(merging):
    bench = merging.bench
    settings = {"approval": APPROVAL | {"scopes": [{"names": "Live.HR", "reviewers": "@Hilda"}]}}
    settings |= {"ledger": {"catalog": "ops", "schema": "ledger"}}
    start(merging, "CREATE CATALOG ops; CREATE SCHEMA ops.ledger;")
    bench.environment(**settings, catalogs={"main": "main", "live": "main"})
    merging.approve(propose(merging), "ana")
    applied(merging)
    declare(bench, "main.hr.people", **READERS)
    merging.approve(propose(merging), "hilda")
    assert applied(merging) == ["hilda"]
    bench.environment(**settings, catalogs={"main": "main", "live": "ops"})
    merging.approve(propose(merging), "hilda")
    assert [change["key"] for change in bench.saved["changes"]] == ["approval.scopes"]
    refused(merging)


@pytest.mark.parametrize(
    ("via", "scope", "level", "said"),
    [
        ("digest", "{names: main.s, reviewers: a}", "error", "takes no scopes"),
        ("comment", "{names: [], reviewers: a}", "error", "names"),
        ("comment", "{names: main.s}", "error", "reviewers"),
        ("comment", "{names: main.s*, reviewers: a}", "error", "is a pattern"),
        ("comment", "{names: main..t, reviewers: a}", "error", "is empty"),
        ("comment", "{names: main.s.t.id, reviewers: a}", "error", "more than three parts"),
        ("comment", "{names: main.s, reviewers: a, quorum: 0}", "error", "would approve anything"),
        ("comment", "{names: main.s, reviewers: a, quorum: 3}", "warning", "quorum is 3"),
        ("comment", "{names: main.s, reviewers: org/team}", "warning", "not a GitHub login"),
        ("comment", "{names: [main.s, main.hr], reviewers: a}", "note", "No contract is in the scope main.hr"),
    ],
)
def test_a_bad_scope(project, via, scope, level, said):
    project.environment()
    project.contract(access=READERS)
    text = f"parameters:\n reconciler:\n  approval:\n   via: {via}\n   reviewers: ana\n   scopes: [{scope}]\n"
    project.write("test.environment.yaml", text)
    (found,) = (each for each in project.json("validate").json["findings"] if each["source"].endswith("yaml:6"))
    assert (found["level"], said in found["message"], bool(found["suggestion"])) == (level, True, True), found

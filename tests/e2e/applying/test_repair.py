"""`repair` puts back what the last applied commit declares, as far as that can only close."""

import json
from datetime import timedelta

import pytest

from reconciler import clock
from tests.support.bench import BOT, CLEAR, FILTER, GUT, HIDDEN, MASK, MASK_BY_POLICY, ROWS, SET_MASK, grant, policy
from tests.support.git import TAG, Git

REBUILD = f"DROP TABLE main.s.t; CREATE TABLE main.s.t (id INT, email STRING, phone STRING, region STRING); {ROWS}"
ANALYST = "analyst@example.com"
INHERITED = "GRANT SELECT ON SCHEMA main.s TO analysts;"
LEDGER = {"catalog": "ops", "schema": "ledger"}
DESCRIBED = {
    "table": {"description": "People.", "tags": {"domain": "sales"}},
    "columns": {"email": {"pii": {"type": "email", "sensitivity": "restricted"}}},
}
GUARDED = {"grants": [grant("eng")], "column_masks": [MASK]}


@pytest.fixture
def git(bench):
    bench.sql("CREATE CATALOG ops; CREATE SCHEMA ops.ledger; CREATE SCHEMA ops.evidence")
    bench.environment(ledger=LEDGER)
    return Git.init(bench.folder)


def land(bench, git, **contract):
    if contract:
        bench.contract(**contract)
    commit = git.commit()
    assert bench.plan().code == 0
    run = bench.apply()
    assert run.code == 0, run.out
    bench.relay.requests.clear()
    return commit


def repair(bench, *arguments):
    return bench.json("repair", *arguments)


def test_it_closes_a_rebuilt_table_and_leaves_the_grants_for_approval(bench, git):
    commit = land(bench, git, annotations=DESCRIBED, access=GUARDED | {"row_filters": [FILTER]})
    bench.sql(REBUILD + INHERITED)
    assert bench.seen_by(ANALYST) == CLEAR
    dry = repair(bench, "--dry-run")
    assert (dry.code, bench.writes, dry.json["repair"]) == (2, [], {"commit": commit, "dry_run": True})
    run = repair(bench)
    assert (run.code, bench.seen_by(ANALYST), bench.grants()) == (2, HIDDEN[:1], set())
    assert run.statuses == {
        ("mask", "email"): "done",
        ("row_filter", None): "done",
        ("tag", "email"): "done",
        ("tag", "domain"): "done",
        ("comment", None): "done",
        ("grant", "eng"): "pending",
    }
    assert {c["statement"] for c in dry.json["changes"] if c["status"] == "planned"} == set(bench.writes)
    assert bench.plan().changes == [("add", "grant", "eng", None, "SELECT")]


def test_with_nothing_to_do_it_exits_0_and_writes_nothing(bench, git):
    land(bench, git, annotations=DESCRIBED, access=GUARDED)
    run = bench.run("repair")
    assert (run.code, bench.writes) == (0, [])
    assert "Repaired: nothing to do." in run.out


def wipe(bench):
    for file in (bench.folder / "contracts").iterdir():
        file.unlink()


UNAPPROVED = {
    "swaps the mask": lambda b: b.contract(access={"column_masks": [MASK | {"function": "main.s.initial"}]}),
    "removes the mask": lambda b: b.contract(access={"remove": {"column_masks": ["email"]}}),
    "ignores it": lambda b: b.contract(access={"mode": "ignore"}),
    "does not load": lambda b: b.write("t.access.yaml", "grants: ["),
    "breaks the project": lambda b: b.write("project.yaml", "environments: 3"),
    "deletes everything": wipe,
    "drops the ledger": lambda b: b.environment(),
    "moves the ledger": lambda b: b.environment(ledger={"catalog": "nowhere", "schema": "x"}),
    "expects another host": lambda b: b.environment(ledger=LEDGER, expect_host="https://other.example.com"),
    "renames the catalog": lambda b: b.environment(ledger=LEDGER, catalogs={"main": "ops"}),
    "aims at a sandbox": lambda b: b.write("test.environment.yaml", {"adapter": "sandbox"}),
}


@pytest.mark.parametrize("merge", UNAPPROVED)
def test_a_merge_that_was_not_applied_neither_steers_nor_stops_it(bench, git, merge):
    land(bench, git, access={"column_masks": [MASK]})
    UNAPPROVED[merge](bench)
    git.commit()
    git.tag()
    bench.sql(REBUILD)
    assert (repair(bench, "--env", "test", "--base", TAG).code, bench.masks()) == (0, {"email": "main.s.hide"})


def test_without_a_ledger_it_follows_the_base_and_nothing_else(bench, git):
    bench.environment()
    land(bench, git, access={"column_masks": [MASK]})
    bench.sql(REBUILD)
    assert (repair(bench).codes, repair(bench, "--base", TAG).codes) == (["no-base"], ["no-base"])
    git.tag()
    git("switch", "--create", "unseen")
    bench.contract(access={"column_masks": [MASK | {"function": "main.s.initial"}]})
    git.commit()
    git("switch", "main")
    assert (repair(bench, "--base", "unseen").codes, bench.writes) == (["base-not-behind"], [])
    bench.environment(ledger={"catalog": "nowhere", "schema": "x"})
    git.commit()
    assert (repair(bench, "--base", TAG).code, bench.masks()) == (0, {"email": "main.s.hide"})


def test_a_ledger_that_cannot_be_read_is_not_replaced_by_the_tag(bench, git):
    land(bench, git, access={"column_masks": [MASK]})
    git.tag()
    bench.sql(REBUILD)
    bench.deny("reconciler_ledger")
    run = repair(bench, "--base", TAG)
    assert (run.code, run.codes, bench.writes) == (1, ["could-not-check"], [])


def test_it_replaces_and_removes_nothing(bench, git):
    removing = {"remove": {"row_filter": True, "grants": [grant("eng")]}, "column_masks": [MASK]}
    land(bench, git, annotations=DESCRIBED, access=removing)
    bench.sql("""
        ALTER TABLE main.s.t ALTER COLUMN email SET MASK main.s.initial;
        ALTER TABLE main.s.t SET ROW FILTER main.s.only_us ON (region);
        ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('sensitivity' = 'confidential');
        GRANT SELECT ON TABLE main.s.t TO eng;
    """)
    run = repair(bench)
    assert (run.code, bench.writes, set(run.statuses.values()), len(run.statuses)) == (2, [], {"pending"}, 4)
    assert [(f["level"], f["column"]) for f in run.findings("repair-pending")] == [("error", "email")]


def test_names_narrow_it_and_a_mistyped_one_keeps_no_other_open(bench, git):
    bench.sql("CREATE TABLE main.s.u (email STRING)")
    bench.contract("u", access={"column_masks": [MASK]})
    land(bench, git, access={"column_masks": [MASK]})
    bench.sql(f"{REBUILD} ALTER TABLE main.s.u ALTER COLUMN email DROP MASK")
    run = repair(bench, "Main.S.`T`", "main.s.uu")
    assert (run.code, bench.masks(), bench.masks("u")) == (1, {"email": "main.s.hide"}, {})
    assert "main.s.u" in run.finding("could-not-check")["suggestion"]
    assert (repair(bench, "main.s").code, bench.masks("u")) == (0, {"email": "main.s.hide"})


KIND = {"columns": {"email": {"tags": {"kind": "email"}}}}


def test_it_puts_back_the_tag_that_a_policy_matches(bench, git):
    bench.sql(MASK_BY_POLICY + INHERITED)
    land(bench, git, annotations={"columns": {each: {"tags": {"kind": "email"}} for each in ("email", "phone")}})
    bench.sql(f"{REBUILD} ALTER TABLE main.s.t ALTER COLUMN phone SET TAGS ('kind' = 'email')")
    assert (bench.seen_by(ANALYST), repair(bench).code, bench.seen_by(ANALYST)) == (CLEAR, 0, HIDDEN)


@pytest.mark.parametrize("condition", ["NOT has_tag('open')", "has_tag_value('open', 'no')"])
def test_a_tag_that_lifts_a_policy_stays_pending(bench, git, condition):
    bench.sql(f"""
        CREATE GOVERNED TAG kind VALUES ('email'); CREATE GOVERNED TAG open VALUES ('yes', 'no'); {INHERITED}
        ALTER SCHEMA main.s SET TAGS ('{"kind' = 'email" if "NOT" in condition else "open' = 'no"}');
        CREATE POLICY p ON SCHEMA main.s COLUMN MASK main.s.hide TO `account users` FOR TABLES
          WHEN {condition} MATCH COLUMNS has_tag('kind') AS c ON COLUMN c;
    """)
    land(bench, git, annotations=KIND | {"table": {"tags": {"open": "yes"}}})
    bench.sql(f"{REBUILD} ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('kind' = 'email')")
    run = repair(bench)
    assert (run.code, run.statuses, bench.seen_by(ANALYST)) == (2, {("tag", "open"): "pending"}, HIDDEN)


def test_no_tag_is_written_while_a_mask_with_no_contract_reads_tags(bench, git):
    land(
        bench,
        git,
        annotations={"table": {"description": "d", "tags": {"tier": "public"}}},
        access={"column_masks": [MASK]},
    )
    bench.sql(f"""
        {REBUILD} {INHERITED} CREATE TABLE main.s.u (email STRING); INSERT INTO main.s.u VALUES ('secret');
        CREATE FUNCTION main.s.by_tier(v STRING) RETURNS STRING RETURN
          if(EXISTS (SELECT 1 FROM main.information_schema.table_tags WHERE tag_value = 'public'), v, '***');
        ALTER TABLE main.s.u ALTER COLUMN email SET MASK main.s.by_tier;
    """)
    run = repair(bench, "main.s.t")
    assert run.statuses == {("tag", "tier"): "pending", ("comment", None): "done", ("mask", "email"): "done"}
    assert bench.seen_by(ANALYST, table="u") == [("***",)]


def test_of_a_mask_and_a_tag_that_conflict_the_mask_is_written(bench, git):
    bench.sql("CREATE GOVERNED TAG kind VALUES ('email');" + INHERITED)
    land(bench, git, annotations=KIND, access={"column_masks": [MASK | {"function": "main.s.initial"}]})
    bench.sql(REBUILD + MASK_BY_POLICY.split(";", 2)[2])
    run = repair(bench)
    assert (run.code, run.statuses) == (2, {("mask", "email"): "done", ("tag", "email"): "pending"})
    assert bench.seen_by(ANALYST) == [("a",), ("b",)]
    bench.sql(f"{REBUILD} ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('kind' = 'email')")
    run = repair(bench)
    assert (run.statuses, bench.seen_by(ANALYST)) == ({("mask", "email"): "pending"}, HIDDEN)
    assert "conflict with a policy" in run.finding("repair-pending")["message"]


def test_what_depends_on_policies_that_cannot_be_listed_stays_pending(bench, git):
    bench.sql("CREATE GOVERNED TAG kind VALUES ('email')")
    land(bench, git, annotations=KIND | {"table": {"tags": {"domain": "x"}}}, access={"column_masks": [MASK]})
    bench.sql(f"""
        {REBUILD} GRANT USE CATALOG, USE SCHEMA, SELECT ON CATALOG ops TO bots;
        GRANT READ METADATA, BROWSE, APPLY TAG, EXECUTE, SELECT ON CATALOG main TO bots;
    """)
    bench.call_as(BOT, "policies-need-manage")
    run = repair(bench)
    assert run.statuses == {("mask", "email"): "pending", ("tag", "email"): "pending", ("tag", "domain"): "done"}
    assert (run.code, {f["level"] for f in run.findings("repair-pending")}) == (2, {"error"})


def test_a_policy_of_the_table_itself_waits_for_approval(bench, git):
    bench.sql("CREATE GOVERNED TAG kind VALUES ('email')")
    land(bench, git, annotations=KIND, access={"policies": [policy()]})
    bench.sql(REBUILD)
    run = repair(bench)
    assert (run.code, run.statuses[("policy", "p")], run.finding("repair-pending")["level"]) == (2, "pending", "error")


@pytest.mark.parametrize("has_contract", [True, False])
def test_it_binds_no_function_that_was_changed_to_fetch_other_data(bench, git, has_contract):
    bench.sql(f"CREATE SCHEMA main.hr; CREATE TABLE main.hr.pay (ssn STRING); {INHERITED}")
    if has_contract:
        bench.function("hide", "'***'")
    else:
        bench.sql("ALTER TABLE main.hr.pay ALTER COLUMN ssn SET TAGS ('pii' = 'true', 'sensitivity' = 'restricted')")
    land(bench, git, access={"column_masks": [MASK]})
    fetch = "CREATE OR REPLACE FUNCTION main.s.hide(v STRING) RETURNS STRING RETURN (SELECT max(ssn) FROM main.hr.pay)"
    bench.sql(f"{REBUILD} INSERT INTO main.hr.pay VALUES ('secret'); {fetch}")
    run = repair(bench)
    assert (run.code, run.statuses[("mask", "email")], bench.seen_by(ANALYST)) == (2, "pending", CLEAR)


def test_a_function_that_was_changed_and_has_nothing_else_to_show_is_still_bound(bench, git):
    bench.function("hide", "'***'")
    land(bench, git, access={"column_masks": [MASK]})
    bench.sql(f"{REBUILD} CREATE OR REPLACE FUNCTION main.s.hide(v STRING) RETURNS STRING RETURN 'x'")
    run = repair(bench)
    assert (run.code, run.statuses[("mask", "email")], run.statuses[("function", None)]) == (2, "done", "pending")


def test_a_column_that_is_gone_is_not_reported_as_repaired(bench, git):
    land(bench, git, access={"column_masks": [MASK, MASK | {"column": "phone"}]})
    bench.sql("DROP TABLE main.s.t; CREATE TABLE main.s.t (mail STRING, phone STRING)")
    run = repair(bench)
    assert (run.code, run.codes, bench.masks()) == (2, ["missing-column"], {"phone": "main.s.hide"})


def test_a_failed_write_exits_1_and_the_next_run_makes_it(bench, git):
    land(bench, git, access={"column_masks": [MASK]})
    bench.sql(REBUILD)
    bench.deny("SET MASK")
    run = repair(bench)
    assert (run.code, run.codes, repair(bench).code, bench.masks()) == (
        1,
        ["write-failed"],
        0,
        {"email": "main.s.hide"},
    )


def test_it_does_not_undo_what_the_standard_lane_applied_since(bench, git):
    land(bench, git, annotations={"table": {"description": "Old", "tags": {"a": "1"}}}, access=GUARDED)
    land(bench, git, annotations={"table": {"description": "New"}}, access=GUARDED)
    assert bench.run("mark-applied").code in (0, 2)
    assert (repair(bench).code, bench.writes) == (0, [])


def later(monkeypatch, **delta):
    moment = clock.now() + timedelta(**delta)
    monkeypatch.setattr("reconciler.clock.now", lambda: moment)


def in_hours(hours):
    return (clock.now() + timedelta(hours=hours)).isoformat(timespec="seconds")


def test_break_glass_ends_by_itself_with_its_reason_in_the_evidence(bench, git, monkeypatch):
    settings = {"ledger": LEDGER, "store_evidence": True}
    document = {"evidence": {"catalog": "ops", "schema": "evidence"}, "parameters": {"reconciler": settings}}
    bench.write("test.environment.yaml", document)
    land(bench, git, access={"grants": [grant("eng"), grant(ANALYST, expires=in_hours(2), reason="Incident 7")]})
    bench.contract(access={"grants": [grant("eng"), grant(ANALYST, expires=in_hours(48), reason="Longer")]})
    git.commit()
    later(monkeypatch, hours=1)
    assert (repair(bench).code, len(bench.grants())) == (0, 2)
    later(monkeypatch, hours=1, seconds=2)
    run = repair(bench)
    assert (run.code, bench.grants()) == (0, {("eng", "SELECT")})
    stored = bench.sql("""
        SELECT c.status, c.reason FROM ops.evidence.reconciler_changes c JOIN ops.evidence.reconciler_runs r
        USING (run_id) WHERE r.lane = 'repair'
    """)
    assert [(status, reason[:10], reason[-18:]) for status, reason in stored] == [
        ("done", "expired at", "reason: Incident 7")
    ]
    assert bench.sql("SELECT count(*) FROM ops.evidence.reconciler_runs WHERE lane = 'repair'") == [(1,)]
    events = [json.loads(line)["event"] for line in (bench.folder / run.json["journal"]).read_text().splitlines()]
    assert events[-5:] == ["sending", "sent", "outcome", "end", "stored"]


@pytest.mark.parametrize("failing", ["TO `bots`", "'base'"])
def test_it_follows_what_an_apply_wrote_although_that_did_not_finish(bench, git, monkeypatch, failing):
    land(bench, git, access={"grants": [grant("eng")]})
    temporary = grant("analysts", expires=in_hours(1), reason="Audit")
    bench.contract(access={"grants": [grant("eng"), grant("bots"), temporary], "column_masks": [MASK]})
    git.commit()
    bench.plan()
    bench.deny(failing)
    assert (bench.apply().code, ("analysts", "SELECT") in bench.grants()) == (1, True)
    assert "expiry" not in [kind for _, kind, *_ in bench.plan().changes]
    later(monkeypatch, hours=2)
    bench.sql("ALTER TABLE main.s.t ALTER COLUMN email DROP MASK")
    run = repair(bench)
    assert (run.code, ("analysts", "SELECT") in bench.grants(), bench.masks()) == (0, False, {"email": "main.s.hide"})
    assert run.json["changes"][0]["reason"].endswith("reason: Audit")


TURNING = {
    "deletes the mask's line": ("", {"access": {"grants": [grant("eng")]}, "annotations": KIND}),
    "deletes the file": ("", {"annotations": KIND}),
    "only validates": ("", {"access": GUARDED | {"mode": "validate_only"}, "annotations": KIND}),
    "ignores the tags": ("", {"access": GUARDED, "annotations": KIND | {"policy": "ignore"}}),
    "ends a grant": ("", {"access": GUARDED | {"grants": [grant("eng", expires="2999-01-01")]}, "annotations": KIND}),
    "ends a grant by hand": (
        "GRANT SELECT ON TABLE main.s.t TO bots",
        {"access": GUARDED | {"grants": [grant("eng"), grant("bots", expires="2999-01-01")]}, "annotations": KIND},
    ),
    "swaps the mask of a table that is gone": (
        "DROP TABLE main.s.t",
        {"access": GUARDED | {"column_masks": [MASK | {"function": "main.s.initial"}]}, "annotations": KIND},
    ),
    "deletes the tag of a table that is gone": ("DROP TABLE main.s.t", {"access": GUARDED}),
}


@pytest.mark.parametrize("edit", TURNING)
def test_an_edit_that_writes_nothing_needs_approval_if_it_would_turn_repair(bench, git, edit):
    bench.sql("CREATE GOVERNED TAG kind VALUES ('email')")
    land(bench, git, access=GUARDED, annotations=KIND)
    sql, contract = TURNING[edit]
    bench.sql(sql or "SELECT 1")
    bench.contract(**contract)
    commit = git.commit()
    assert {kind for _, kind, *_ in bench.plan().changes} & {"safeguard", "expiry"}
    assert (bench.json("apply", "plan.json").code, bench.apply().code, bench.plan().changes) == (3, 0, [])
    assert repair(bench).json["repair"]["commit"] == commit


def test_a_mask_that_was_there_before_its_contract_is_recorded_and_comes_back(bench, git):
    land(bench, git, access={"grants": [grant("eng")]})
    bench.sql(SET_MASK)
    land(bench, git, access=GUARDED)
    bench.sql(REBUILD)
    assert (repair(bench).code, bench.masks()) == (2, {"email": "main.s.hide"})


def test_it_says_so_when_the_data_stays_open(bench, git):
    bench.sql(INHERITED)
    land(bench, git, annotations=DESCRIBED, access={"column_masks": [MASK]})
    bench.sql(REBUILD + GUT)
    run = repair(bench)
    assert (run.code, run.finding("pii-unmasked")["level"]) == (2, "error")


def test_a_column_that_a_policy_matched_is_missed_as_a_mask_is(bench, git):
    bench.sql(MASK_BY_POLICY)
    land(bench, git, annotations=KIND, access={"grants": [grant("eng", "MODIFY")]})
    bench.sql("DROP TABLE main.s.t; CREATE TABLE main.s.t (mail STRING); GRANT MODIFY ON TABLE main.s.t TO eng")
    run = repair(bench)
    assert (run.code, run.finding("missing-column")["level"]) == (2, "error")


def test_an_expired_grant_that_an_identity_needs_is_reported(bench, git, monkeypatch):
    bench.environment(ledger=LEDGER, identities={"elevated": ["bots"]})
    land(bench, git, access={"grants": [grant("bots", "ALL PRIVILEGES", expires=in_hours(1))]})
    later(monkeypatch, hours=2)
    run = repair(bench)
    assert (run.code, bench.writes, run.finding("repair-pending")["level"]) == (2, [], "error")


def test_all_privileges_ends_and_nothing_is_granted_back(bench, git, monkeypatch):
    land(bench, git, access={"grants": [grant("eng"), grant("eng", "ALL PRIVILEGES", expires=in_hours(1))]})
    later(monkeypatch, hours=2)
    run = repair(bench)
    assert (run.code, bench.grants(), run.finding("repair-pending")["level"]) == (2, set(), "warning")

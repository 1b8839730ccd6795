"""`plan --changed` reads what the changed contracts and their effects need, and misses nothing that they ask."""

import re
from datetime import timedelta

import pytest

from reconciler.clock import now, today
from tests.support.bench import BOT, GUARDED, HIDDEN, MASK, ROWS, grant
from tests.support.git import TAG

CHANGED = ("--base", TAG, "--changed")
TABLES = ("t", "other_1", "other_2")


@pytest.fixture
def estate(bench, git):
    """Three governed tables, applied and tagged. Each has since drifted, so a plan lists just those that it read."""
    bench.sql("CREATE TABLE main.s.other_1 (email STRING); CREATE TABLE main.s.other_2 (email STRING)")
    for table in TABLES:
        describe(bench, table)
    return settled(bench, git)


def describe(bench, table, access=GUARDED, **more):
    bench.contract(table, annotations={"table": {"description": "d", **more}}, access=access)


def settled(bench, git):
    git.commit()
    bench.plan()
    assert bench.apply().code == 0
    git.tag()
    bench.sql(";".join(f"COMMENT ON TABLE main.s.{table} IS 'by hand'" for table in TABLES))
    bench.relay.requests.clear()
    return bench


def planned(bench):
    return {change["securable"].removeprefix("main.s.") for change in bench.plan(*CHANGED).json["changes"]}


def test_one_bundle_is_all_that_is_read_and_its_plan_applies(estate, git):
    describe(estate, "t", access=GUARDED | {"grants": [grant("analysts"), grant("eng")]})
    git.commit()
    plan = estate.plan(*CHANGED)
    assert plan.changes == [("add", "grant", "eng", None, "SELECT"), ("update", "comment", "", "by hand", "d")]
    assert (plan.json["tables_checked"], plan.json["inputs"]["changed_only"]) == (1, True)
    assert "may have drifted" in plan.finding("changed-only")["message"]
    assert not [request for request in estate.relay.requests if "other_" in f"{request.target}{request.body}"]
    about_tables = [r.statement for r in estate.relay.requests if re.search(r"table_name.* FROM", r.statement)]
    about_tables = [each for each in about_tables if "table_type IN ('VIEW'" not in each]  # any view may show it
    assert about_tables and all(each.endswith("table_name IN (:table_name_0)") for each in about_tables)
    assert estate.json("plan", "--base", TAG).json["digest"] == plan.json["digest"]
    assert (estate.apply().code, ("eng", "SELECT") in estate.grants()) == (0, True)


def test_moving_and_respelling_a_file_changes_nothing(estate, git):
    (estate.folder / "contracts/moved").mkdir()
    for file in list((estate.folder / "contracts").glob("t.*")):
        estate.write(f"moved/{file.name}", "# A remark.\n" + file.read_text())
        file.unlink()
    git.commit()
    assert (planned(estate), estate.calls("SELECT")) == (set(), 0)


def test_an_uncommitted_edit_and_a_deleted_bundle_count(estate, git):
    for file in (estate.folder / "contracts").glob("other_1.*"):
        file.unlink()
    git.commit()
    describe(estate, "t", tags={"a": "b"})
    assert planned(estate) == {"t", "other_1"}


def test_a_reverted_change_counts_since_it_may_have_been_written(estate, git):
    describe(estate, "t", description="new")
    git.commit()
    git("revert", "--no-edit", "HEAD")
    assert planned(estate) == {"t"}


def test_a_default_or_a_rename_touches_the_bundles_that_it_changes(estate, git):
    describe(estate, "t", access={"grants": [grant("bots")]}, tags={"domain": "own"})
    settled(estate, git)
    project = (estate.folder / "contracts/project.yaml").read_text()
    estate.write("project.yaml", project + "defaults: {annotations: {table: {tags: {domain: sales}}}}\n")
    assert planned(estate) == {"other_1", "other_2"}
    estate.environment(principals={"bots": "eng"})
    assert planned(estate) == {"t"}


def test_only_a_changed_grants_file_has_its_globs_listed(estate, git):
    estate.sql("CREATE TABLE main.s.other_3 (email STRING)")
    estate.write("all.grants.yaml", {"tables": ["main.s.other_*"], "grants": [grant("eng")]})
    assert planned(estate) == {"other_1", "other_2", "other_3"}
    settled(estate, git)
    describe(estate, "other_1", access=GUARDED | {"revoke_unmanaged": True})
    assert estate.plan(*CHANGED).changes == [("update", "comment", "", "by hand", "d")]  # the glob's grant stays
    assert not [r for r in estate.relay.requests if re.search(r"\.tables WHERE (?!.*table_name)", r.statement)]
    (estate.folder / "contracts/all.grants.yaml").unlink()
    assert planned(estate) == {"other_1", "other_2", "other_3"}


def test_a_grant_that_expired_since_the_base_counts(estate, git, monkeypatch):
    describe(estate, "t", access={"grants": [grant("analysts", expires=str(today()))]})
    settled(estate, git)
    assert planned(estate) == set()
    tomorrow = now() + timedelta(days=1)
    monkeypatch.setattr("reconciler.clock.now", lambda: tomorrow)
    assert ("remove", "grant", "analysts", "SELECT", None) in estate.plan(*CHANGED).changes


def test_a_table_that_waited_for_a_column_counts(bench, git):
    bench.contract(access=GUARDED | {"column_masks": [MASK | {"column": "later"}]})
    git.commit()
    assert bench.run("mark-applied").code == 0
    bench.sql("ALTER TABLE main.s.t ADD COLUMN later STRING")
    assert [change[1] for change in bench.plan(*CHANGED).changes] == ["mask", "grant"]


def test_a_grant_on_the_schema_is_blocked_by_an_unchanged_tables_missing_mask(estate):
    estate.sql("ALTER TABLE main.s.other_1 ALTER COLUMN email DROP MASK")
    estate.declare("schema", grants=[grant("eng")])
    plan = estate.plan(*CHANGED, "--detailed-exitcode")
    assert (plan.code, "other_1" in plan.finding("protection-missing")["message"]) == (3, True)


@pytest.mark.parametrize("narrowing", [["--changed"], ["contracts/t"]])
def test_a_mask_stays_while_the_revoke_of_a_stray_reader_is_left_out(estate, git, narrowing):
    estate.declare("schema", grants=[], revoke_unmanaged=True)
    settled(estate, git).sql(ROWS + "GRANT SELECT ON SCHEMA main.s TO `bots`")
    describe(estate, "t", access={"grants": [grant("analysts")], "remove": {"column_masks": "email"}})
    assert "'bots' on main.s" in estate.plan("--base", TAG, *narrowing).finding("protection-missing")["message"]
    assert (estate.apply().code, estate.seen_by(BOT)) == (3, HIDDEN)
    estate.plan("--base", TAG)
    assert (estate.apply().code, estate.seen_by(BOT)) == (0, "PERMISSION_DENIED")


def test_a_functions_new_body_waits_for_a_revoke_on_a_table_that_it_masks(estate, git):
    describe(estate, "other_1", access=GUARDED | {"revoke_unmanaged": True})
    estate.write("all.grants.yaml", {"tables": ["main.s.other_*"], "grants": [grant("eng")]})
    settled(estate, git).function("hide", "v")
    assert "protection-missing" not in estate.plan(*CHANGED).codes
    estate.sql("GRANT SELECT ON TABLE main.s.other_1 TO `bots`")
    assert "'bots' on main.s.other_1" in estate.plan(*CHANGED).finding("protection-missing")["message"]


def test_an_exception_deleted_outside_the_paths_lets_an_unchanged_glob_grant(estate, git):
    estate.write("g/all.grants.yaml", {"tables": ["main.s.other_*"], "grants": [grant("eng")]})
    describe(estate, "other_1", access=GUARDED | {"remove": {"grants": [grant("eng")]}})
    describe(settled(estate, git), "other_1")
    assert estate.plan("contracts/g", *CHANGED).changes == [("add", "grant", "eng", None, "SELECT")]


def test_a_changed_guardrail_is_held_against_everything(estate):
    project = (estate.folder / "contracts/project.yaml").read_text()
    estate.write("project.yaml", project + "governance: {rules: {pii-undeclared: error}}\n")
    assert planned(estate) == set(TABLES)


def test_a_changed_function_lists_the_unchanged_tables_that_it_masks(estate):
    estate.function("hide", "'###'")
    (replaced,) = [change for change in estate.plan(*CHANGED).json["changes"] if change["kind"] == "function"]
    assert set(replaced["affects"]) == {f"main.s.{table}" for table in TABLES}


@pytest.mark.parametrize("base", ["missing", "broken"])
def test_with_no_usable_base_everything_is_compared(estate, git, base):
    if base == "broken":
        estate.write("t.access.yaml", "grants: [")
        git.commit()
        git.tag()
        describe(estate, "t")
    else:
        git("tag", "--delete", TAG)
    assert (planned(estate), "changed_only" in estate.saved["inputs"]) == (set(TABLES), False)


@pytest.mark.parametrize("arguments", [["--changed"], [*CHANGED, "--restore", "main"]])
def test_it_needs_a_base_and_takes_no_restore(project, arguments):
    assert project.json("plan", *arguments).codes == ["usage"]

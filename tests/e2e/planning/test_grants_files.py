"""One list of grants for many tables."""

import pytest

from tests.support.bench import BOT, MASK, grant
from tests.support.git import TAG

BASE = ("--base", TAG)
READ = {("analysts", "SELECT")}


def share(bench, tables="main.s.*", grants=None, **more):
    return bench.write(
        "all.grants.yaml", {"tables": tables, "grants": [grant("analysts")] if grants is None else grants} | more
    )


def applied(bench, git):
    git.commit()
    planned = bench.converge(*BASE)
    git.tag()
    return planned


def test_four_hundred_tables_need_one_file_and_take_one_block_of_the_plan(bench):
    bench.sql("".join(f"CREATE TABLE main.s.g{number} (id INT);" for number in range(400)))
    share(bench, "main.s.g*")
    assert len(bench.plan().changes) == 400
    for page in (bench.run("show", "plan.json").out, bench.run("show", "plan.json", "--format", "markdown").out):
        block = page.partition("Each of")[2]
        assert (page.count("grant SELECT to analysts"), block.count("main.s.g")) == (1, 400)
        assert "analysts can now read main.s.g0, main.s.g1, main.s.g10 and 397 more" in page
        assert "Each of 400 tables" in page
    assert (bench.apply().code, bench.grants("g399"), bench.grants()) == (0, READ, set())


def test_a_glob_leaves_out_backing_tables_ignored_ones_and_what_a_view_does_not_take(bench):
    bench.sql("CREATE TABLE main.s.__materialization_x (i INT); CREATE TABLE main.s.x__dbt_tmp (i INT)")
    bench.sql("CREATE VIEW main.s.v AS SELECT 1 AS one")
    bench.write("project.yaml", {"governance": {"ignore": ["main.*.*__dbt_tmp"]}})
    share(bench, "main.*.*", [grant("eng", "SELECT", "MODIFY")])
    changes = bench.converge().json["changes"]
    assert [(c["securable"], c["after"]) for c in changes] == [
        ("main.s.t", "MODIFY"),
        ("main.s.t", "SELECT"),
        ("main.s.v", "SELECT"),
    ]
    share(bench, "main.s.v", [grant("eng", "MODIFY")])
    assert "bad-privilege" in bench.plan().codes


@pytest.mark.parametrize("path", ["contracts", "contracts/t", "contracts/all.grants.yaml"])
def test_no_path_makes_a_tables_own_grants_and_the_shared_ones_revoke_each_other(bench, path):
    bench.environment()
    share(bench)
    bench.contract(access={"revoke_unmanaged": True, "grants": [grant("eng")]})
    expected = {"contracts": ["analysts", "eng"], "contracts/t": ["eng"]}.get(path, ["analysts"])
    assert [change[2] for change in bench.plan(path).changes] == expected
    bench.converge()
    run = bench.json("drift", path)
    assert (run.code, run.changes, run.codes) == (0, [], [])


def test_a_grants_file_alone_waits_for_the_tables_own_mask(bench):
    bench.environment()
    share(bench)
    bench.contract(access={"column_masks": [MASK]}, annotations={"table": {"description": "Not this plan's."}})
    planned = bench.plan("contracts/all.grants.yaml")
    assert (len(planned.changes), planned.codes, bench.apply().code) == (1, ["protection-missing"], 3)


@pytest.mark.parametrize(
    "access", [{"mode": "ignore"}, {"mode": "validate_only"}, {"remove": {"grants": [grant("analysts")]}}]
)
@pytest.mark.parametrize("path", ["contracts", "contracts/all"])
def test_a_tables_own_contract_can_keep_a_glob_out(bench, access, path):
    bench.environment()
    share(bench)
    bench.contract(access=access)
    bench.converge(path=path)
    assert bench.grants() == set()


def test_naming_a_table_that_removes_the_same_grant_is_an_error(project):
    share(project, "main.s.t")
    project.contract(access={"remove": {"grants": [grant("analysts")]}})
    assert "all.grants.yaml:3" in project.json("validate").finding("declared-and-removed")["message"]


def test_a_broken_grants_file_outside_the_path_stops_the_plan(bench):
    bench.environment()
    bench.contract(access={"revoke_unmanaged": True, "grants": []})
    share(bench, "*.s.t")
    assert bench.plan("contracts/t").codes == ["bad-name"]


def test_a_glob_that_matches_nothing_or_cannot_be_listed_is_not_in_sync(bench):
    share(bench, ["main.typo.*", "main.s.gone"])
    assert bench.json("drift").codes == ["missing-table"] * 2
    share(bench)
    bench.call_as(BOT)
    run = bench.json("drift")
    assert (run.code, run.finding("could-not-check")["source"]) == (1, "all.grants.yaml:1")


def test_renames_and_only_in_apply(bench):
    bench.environment(catalogs={"shop": "main"}, principals={"readers": "analysts"})
    share(bench, "shop.s.?", [grant("readers")], only_in="test")
    bench.converge()
    assert bench.grants() == READ


@pytest.mark.parametrize("how", ["line", "table", "file"])
def test_deleting_revokes(bench, git, how):
    bench.sql("CREATE TABLE main.s.u (id INT)")
    file = share(bench)
    applied(bench, git)
    bench.sql("GRANT SELECT ON TABLE main.s.t TO eng")
    {"line": lambda: share(bench, grants=[]), "table": lambda: share(bench, "main.s.u"), "file": file.unlink}[how]()
    applied(bench, git)
    assert (bench.grants(), bench.grants("u")) == ({("eng", "SELECT")}, READ if how == "table" else set())


def test_moving_a_grant_into_a_grants_file_and_back_changes_nothing(bench, git):
    bench.contract(access={"grants": [grant("analysts")]})
    applied(bench, git)
    file = share(bench)
    bench.contract()
    assert applied(bench, git).changes == []
    file.unlink()
    bench.contract(access={"grants": [grant("analysts")]})
    assert applied(bench, git).changes == []


def test_a_revoke_by_hand_stays_and_a_new_table_is_granted(bench, git):
    share(bench)
    applied(bench, git)
    git.tag(1)
    bench.sql("REVOKE SELECT ON TABLE main.s.t FROM analysts")
    assert [change["held"] for change in bench.converge(*BASE).json["changes"]] == [
        "it would undo a change made by hand"
    ]
    git.tag(-60)
    bench.sql("CREATE TABLE main.s.new (id INT)")
    bench.converge(*BASE)
    assert bench.grants("new") == READ


def test_a_table_made_after_the_approval_is_left_for_the_next_plan(bench):
    share(bench)
    bench.plan()
    bench.sql("CREATE TABLE main.s.new (id INT)")
    assert (bench.apply().code, bench.grants(), bench.grants("new")) == (0, READ, set())

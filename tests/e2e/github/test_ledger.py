"""An approval is used once, whatever becomes of the base's tag. With a ledger, the tag decides nothing."""

import re
from datetime import timedelta

import pytest

from reconciler import clock
from tests.support.bench import BOT, WAIVER, grant
from tests.support.git import TAG
from tests.support.merging import REVIEWERS
from tests.support.paths import ROOT

READERS = {"grants": [grant("analysts")]}
GRANTED = {("analysts", "SELECT")}
REVOKE = "REVOKE SELECT ON TABLE main.s.t FROM analysts"
LEDGER = {"catalog": "ops", "schema": "ledger"}
BY_COMMENT = {"via": "comment", "reviewers": REVIEWERS}
TAG_MOVES = {
    "stays": lambda git: None,
    "deleted": lambda git: git("tag", "--delete", TAG),
    "to the tip": lambda git: git.tag(),
    "to the start": lambda git: git("tag", "--force", TAG, git("rev-list", "--max-parents=0", "HEAD")),
}


def start(merging, *, ledger=True, **approval):
    merging.start(**approval)
    if ledger:
        merging.bench.sql("CREATE CATALOG ops; CREATE SCHEMA ops.ledger")
        merging.bench.environment(approval=BY_COMMENT | approval, ledger=LEDGER)
        merging.approve(merging.propose("founder", access={"grants": []}), "ana")
        assert merging.apply().code == 0


def land(merging, **contract):
    merging.approve(merging.propose(**contract), "ana")
    run = merging.apply()
    assert run.code == 0, run.out


def next_merge(merging, *flags):
    """It changes nothing, and no one comments."""
    number = merging.merge("writer")
    merging.bench.plan("--base", TAG, *flags)
    return number


def events(bench):
    return [event for (event,) in bench.sql("SELECT event FROM ops.ledger.reconciler_ledger ORDER BY int(position)")]


def pass_days(monkeypatch, days):
    later = clock.now() + timedelta(days=days)
    monkeypatch.setattr("reconciler.clock.now", lambda: later)


@pytest.mark.parametrize("ledger", [True, False])
@pytest.mark.parametrize("tag", TAG_MOVES)
def test_a_revoke_by_hand_stays_wherever_the_tag_is(merging, ledger, tag):
    start(merging, ledger=ledger)
    land(merging, access=READERS)
    merging.bench.sql(REVOKE)
    TAG_MOVES[tag](merging.git)
    next_merge(merging)
    merging.apply()
    assert merging.bench.grants() == set()


@pytest.mark.parametrize("ledger", [True, False])
def test_a_rerun_repeats_no_opening_and_a_fresh_approval_does(merging, ledger):
    start(merging, ledger=ledger)
    land(merging, access=READERS)
    merging.bench.sql(REVOKE)
    merging.apply()
    assert merging.bench.grants() == set()
    merging.approve(next_merge(merging, "--restore", "main.s.t"), "ben", seconds_from_now=2)
    assert (merging.apply().code, merging.bench.grants()) == (0, GRANTED)


@pytest.mark.parametrize("ledger", [True, False])
def test_a_rerun_resumes_what_failed_and_leaves_what_was_revoked_since(merging, ledger):
    bench = merging.bench
    start(merging, ledger=ledger)
    bench.sql("CREATE TABLE main.s.u (id INT)")
    bench.contract("u", access=READERS)
    merging.approve(merging.propose(access=READERS), "ana")
    bench.deny("GRANT SELECT ON TABLE `main`.`s`.`u`")
    assert (merging.apply().code, bench.grants(), bench.grants("u")) == (1, GRANTED, set())
    bench.sql(REVOKE)
    merging.apply()
    assert (bench.grants(), bench.grants("u")) == (set(), GRANTED)


def test_an_opening_is_recorded_before_it_is_sent(merging):
    start(merging)
    merging.bench.relay.requests.clear()
    land(merging, access=READERS)
    statements = (request.statement for request in merging.bench.relay.requests)
    sent = [text for text in statements if text.startswith("GRANT") or "'opening'" in text]
    assert [text.split()[0] for text in sent] == ["INSERT", "GRANT"]
    assert events(merging.bench)[-4:] == ["approval", "opening", "outcome", "base"]


def test_nothing_opens_if_it_cannot_be_recorded(merging):
    start(merging)
    merging.approve(merging.propose(access=READERS), "ana")
    for _ in range(9):
        merging.bench.deny("INSERT")
    run = merging.apply()
    assert (run.code, merging.bench.grants()) == (1, set())
    assert "ledger-not-written" in run.codes


def test_a_ledger_that_cannot_be_read_refuses(merging):
    bench = merging.bench
    start(merging)
    merging.approve(merging.propose(access=READERS), "ana")
    bench.sql("GRANT ALL PRIVILEGES, MANAGE, READ METADATA ON CATALOG main TO bots")
    bench.call_as(BOT)
    assert (merging.apply().code, bench.grants()) == (3, set())
    for command in ("plan", "drift"):
        run = bench.json(command)
        assert (run.code, run.json["complete"]) == (1, False)
        assert "The ledger cannot be read" in run.finding("could-not-check")["message"]


def test_a_row_of_a_later_release_is_not_passed_over(merging):
    start(merging)
    merging.bench.sql(
        "INSERT INTO ops.ledger.reconciler_ledger (format_version, environment, recorded_at, position, event) "
        "VALUES ('99', 'test', TIMESTAMP '2020-01-01 00:00:00', '0', 'new')"
    )
    assert "format version 99" in merging.bench.plan().finding("could-not-check")["message"]


def test_the_tag_chooses_no_reviewers(merging):
    start(merging)
    merging.bench.environment(approval=BY_COMMENT | {"reviewers": ["mallory"]}, ledger=LEDGER)
    merging.merge()
    merging.git.tag()
    merging.approve(merging.propose(access=READERS), "mallory")
    assert (merging.apply().code, merging.bench.grants()) == (3, set())


def test_a_first_run_with_nothing_to_approve_fixes_the_reviewers(merging):
    bench = merging.bench
    bench.sql("CREATE CATALOG ops; CREATE SCHEMA ops.ledger")
    bench.environment(approval=BY_COMMENT, ledger=LEDGER)
    bench.contract(access={"grants": []})
    next_merge(merging)
    assert (merging.apply().code, events(bench)) == (0, ["base"])
    bench.environment(approval=BY_COMMENT | {"reviewers": ["mallory"]}, ledger=LEDGER)
    merging.merge()
    merging.git.tag()
    merging.approve(merging.propose(access=READERS), "mallory")
    assert (merging.apply().code, bench.grants()) == (3, set())


def test_the_base_is_reset_as_the_manual_says(merging):
    start(merging, reviewers=["ana"])
    merging.propose("ana", access=READERS)
    assert "Resetting the base" in merging.apply().out
    reset = re.search(r"```sql\n(.*?)```", (ROOT / "docs/github.md").read_text(), re.DOTALL)[1]
    merging.bench.sql(reset.replace("prod", "test").replace("COMMIT", merging.git("rev-parse", "HEAD")))
    assert merging.bench.plan().json["inputs"]["base"] == merging.git("rev-parse", "HEAD")


def test_the_tag_hides_no_author(merging):
    start(merging)
    merging.propose("ana", access=READERS)
    merging.git.tag()
    merging.approve(next_merge(merging, "--restore", "main.s.t"), "ana")
    assert (merging.apply().code, merging.bench.grants()) == (3, set())


def test_a_merge_with_nothing_elevated_is_not_recorded_and_bars_no_reviewer(merging):
    start(merging)
    rows = events(merging.bench)
    merging.merge("ana")
    merging.bench.plan("--base", TAG)
    assert (merging.apply().code, events(merging.bench)) == (0, rows)
    land(merging, access=READERS)


def test_taking_the_ledger_out_is_itself_approved_and_recorded(merging):
    bench = merging.bench
    start(merging)
    land(merging, access=READERS)
    bench.sql(REVOKE)
    bench.environment(approval=BY_COMMENT)
    merging.git("tag", "--delete", TAG)
    number = next_merge(merging)
    assert {change["kind"] for change in bench.saved["changes"] if not change["held"]} == {"safeguard"}
    assert merging.apply().code == 3
    merging.approve(number, "ana")
    assert (merging.apply().code, bench.grants()) == (0, set())
    assert bench.plan().findings("no-ledger")


def test_without_a_ledger_the_pull_request_is_marked_and_the_plan_says_what_stays_open(merging):
    start(merging, ledger=False)
    number = merging.propose(access=READERS)
    assert merging.bench.plan("--base", TAG).finding("no-ledger")["level"] == "note"
    merging.approve(number, "ana")
    merging.apply()
    (said,) = merging.github.said_by_bot(number)
    assert f"The approval of `{merging.bench.saved['digest']}` is used." in said


def test_an_approval_by_digest_can_be_given_again(bench):
    bench.contract(access=READERS)
    bench.converge()
    bench.sql(REVOKE)
    assert (bench.apply().code, bench.grants()) == (0, GRANTED)


@pytest.mark.parametrize(("days", "code"), [(13, 0), (15, 3)])
def test_an_approval_has_an_age_limit(merging, monkeypatch, days, code):
    start(merging, max_age_days=14)
    merging.approve(merging.propose(access=READERS), "ana")
    pass_days(monkeypatch, days)
    assert merging.apply().code == code


def test_a_change_cannot_lift_its_own_age_limit(merging, monkeypatch):
    start(merging, ledger=False, max_age_days=14)
    merging.bench.environment(approval=BY_COMMENT)
    merging.approve(merging.propose(access=READERS), "ana")
    pass_days(monkeypatch, 15)
    assert "more than 14 day(s) old" in merging.apply().out


@pytest.mark.parametrize("ledger", [True, False])
def test_one_bad_object_keeps_its_own_base_and_holds_up_no_other(merging, ledger):
    bench = merging.bench
    start(merging, ledger=ledger)
    bench.sql("CREATE TABLE main.s.u (id INT)")
    bench.contract("u", access=READERS)
    merging.approve(merging.propose(access=READERS), "ana")
    bench.deny("GRANT SELECT ON TABLE `main`.`s`.`u`")
    merging.apply()
    assert bench.run("mark-applied").code == 2
    bench.sql(REVOKE)
    changes = bench.plan("--base", TAG).json["changes"]
    assert {(c["securable"], c["origin"], bool(c["held"])) for c in changes} == {
        ("main.s.t", "drift", True),
        ("main.s.u", "contract", False),
    }
    assert "main.s.u" in bench.json("drift", "--base", TAG).finding("stale-base")["message"]


def test_a_stale_base_is_in_the_drift_issue(merging, monkeypatch):
    bench = merging.bench
    start(merging, ledger=False)
    merging.propose(access=READERS)
    assert not bench.json("drift", "--base", TAG).findings("stale-base")
    pass_days(monkeypatch, 2)
    (bench.folder / "drift.json").write_text(bench.json("drift", "--base", TAG).out)
    bench.run("github", "report", "drift.json", "--issue", "--env", "test")
    (issue,) = merging.github.issues.values()
    assert "The base is still" in issue["body"]


@pytest.mark.parametrize("ledger", [True, False])
def test_a_rerun_does_not_put_back_what_was_revoked_by_hand(merging, ledger):
    start(merging, ledger=ledger)
    land(merging, access=READERS)
    merging.bench.run("mark-applied")
    merging.bench.sql("GRANT ALL PRIVILEGES ON TABLE main.s.t TO analysts")
    land(merging, access=READERS | {"remove": {"grants": [grant("analysts", "ALL PRIVILEGES")]}})
    assert merging.bench.grants() == GRANTED
    merging.bench.sql(REVOKE)
    merging.apply()
    assert merging.bench.grants() == set()


def test_an_approval_of_what_was_then_done_by_hand_does_not_stay_good(merging):
    bench = merging.bench
    start(merging)
    merging.approve(merging.propose(access=READERS), "ana")
    bench.sql("GRANT SELECT ON TABLE main.s.t TO analysts")
    assert bench.plan().finding("ledger-behind")
    assert (merging.apply().code, bench.plan().findings("ledger-behind")) == (0, [])
    bench.sql(REVOKE)
    next_merge(merging)
    assert (merging.apply().code, bench.grants()) == (0, set())


def test_a_deleted_tag_is_removed_once(merging):
    bench = merging.bench
    start(merging)
    for annotations in ({"table": {"tags": {"team": "a"}}}, None):
        merging.propose(annotations=annotations, access={"grants": []})
        assert merging.apply().code == 0
    bench.sql("ALTER TABLE main.s.t SET TAGS ('team' = 'b')")
    assert bench.plan().changes == []


@pytest.mark.parametrize("ledger", [True, False])
def test_a_revert_takes_the_approval_with_it(merging, ledger):
    start(merging, ledger=ledger)
    merging.approve(merging.propose(access=READERS), "ana")
    merging.propose(access={"grants": []})
    number = merging.propose("mallory", access=READERS)
    assert merging.apply().code == 3
    merging.approve(number, "ana")
    assert merging.apply().code == 0


@pytest.mark.parametrize(
    "looser", [{"rules": {"pii-unmasked": "off"}}, {"waivers": [WAIVER]}, {"ignore": ["main.*.*"]}]
)
def test_a_loosening_that_was_withdrawn_needs_approval_again(merging, looser):
    bench = merging.bench
    start(merging)
    bench.govern(**looser)
    merging.approve(next_merge(merging), "ana")
    assert merging.apply().code == 0
    for governance in ({}, looser):
        bench.govern(**governance)
        next_merge(merging)
    assert bench.plan().findings("gate-changed")
    assert ([change["kind"] for change in bench.saved["changes"]], merging.apply().code) == (["safeguard"], 3)


def test_once_there_are_reviewers_even_the_first_identity_needs_approval(merging):
    start(merging, ledger=False)
    merging.bench.environment(approval=BY_COMMENT, identities={"reader": ["eng"]})
    next_merge(merging)
    assert [change["key"] for change in merging.bench.saved["changes"]] == ["identities.reader"]


def test_a_ledger_can_be_turned_on_again(merging):
    bench = merging.bench
    start(merging)
    for settings in ({}, {"ledger": LEDGER}):
        bench.environment(approval=BY_COMMENT, **settings)
        merging.approve(next_merge(merging), "ana")
        assert (merging.apply().code, bench.run("mark-applied").code) == (0, 0)
    land(merging, access=READERS)
    assert "opening" in events(bench)


@pytest.mark.parametrize("how", ["in a commit that does not load", "in a file outside the folder"])
def test_a_ledger_is_not_forgotten_however_it_was_set(merging, how):
    bench = merging.bench

    def set_up(name, **settings):
        place = f"../{name}.yaml" if "outside" in how else "test.environment.yaml"
        bench.write(place, {"parameters": {"reconciler": settings}})
        bench.write("project.yaml", {"default_environment": "test", "environments": {"test": place}})

    merging.start()
    bench.sql("CREATE CATALOG ops; CREATE SCHEMA ops.ledger")
    (bench.folder / "contracts/test.environment.yaml").unlink()
    set_up("a", approval=BY_COMMENT, ledger=LEDGER)
    if "load" in how:
        broken = bench.write("x.access.yaml", "grants: [")
        merging.merge()
        broken.unlink()
        merging.merge()
    land(merging, access={"grants": []})
    set_up("b", approval=BY_COMMENT | {"reviewers": ["mallory"]})
    merging.merge()
    merging.git.tag()
    merging.approve(merging.propose(access=READERS), "mallory")
    assert (merging.apply().code, bench.grants()) == (3, set())


def test_an_apply_from_a_branch_does_not_become_the_base(bench, git):
    bench.sql("CREATE CATALOG ops; CREATE SCHEMA ops.ledger")
    bench.environment(ledger=LEDGER)
    git.commit()
    git("checkout", "-b", "feature")
    bench.contract(access=READERS)
    git.commit()
    bench.plan()
    assert (bench.apply().codes, "base" in events(bench)) == (["base-not-moved"], False)


def test_a_shallow_clone_cannot_hide_the_earlier_ledger(merging, monkeypatch):
    start(merging)
    bench, git = merging.bench, merging.git
    bench.sql("CREATE SCHEMA ops.other")
    bench.environment(approval=BY_COMMENT, ledger=LEDGER | {"schema": "other"})
    git.commit()
    git.tag()
    git("clone", "--depth=1", bench.folder.as_uri(), "clone")
    monkeypatch.chdir(bench.folder / "clone")
    run = bench.json("plan", "--base", TAG)
    assert (run.code, run.codes) == (1, ["shallow-clone"])

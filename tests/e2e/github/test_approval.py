"""Nothing elevated is written unless a reviewer approved exactly that plan."""

import json

import pytest

from reconciler import clock
from reconciler.formats.documents import digest_of
from tests.support.bench import MASK, grant
from tests.support.git import TAG
from tests.support.merging import REVIEWERS
from tests.support.relay import altered

READERS = {"grants": [grant("analysts")]}
AUTHORED = "they authored a change merged since the base, or a line that this plan applies."
GATE = "governance-elevated"


def refused(merging, code, *arguments, **how):
    run = merging.apply(*arguments, **how)
    assert (run.code, merging.bench.writes) == (3, []), run.out
    assert code in run.codes, run.out
    return run


def not_counted(run):
    return [finding["message"].partition("count: ")[2] for finding in run.findings("approval-not-counted")]


def edit_plan(bench, change, recompute=False):
    plan = bench.saved
    change(plan)
    plan["digest"] = digest_of(plan) if recompute else plan["digest"]
    (bench.folder / "plan.json").write_text(json.dumps(plan))


@pytest.fixture
def proposed(merging):
    merging.start()
    return merging.propose(access=READERS)


def test_a_quorum_of_listed_reviewers_lets_the_plan_through(merging):
    merging.start(quorum=2)
    number = merging.propose(access=READERS)
    merging.github.say(number, "bystander", "Looks fine.")
    merging.approve(number, "Ana")
    merging.github.say(number, "ben", f"/approve {merging.bench.saved['digest'][7:]}\r\nThanks.")
    run = merging.apply()
    assert (run.code, run.json["approvers"]) == (0, ["Ana", "ben"])
    assert merging.bench.grants() == {("analysts", "SELECT")}


def test_no_approval(merging, proposed):
    run = refused(merging, "no-approval", "--approve", merging.bench.saved["digest"])
    assert run.finding("no-approval")["suggestion"].endswith("It can be: ana, ben.")


@pytest.mark.parametrize(
    ("login", "how", "why"),
    [
        ("author", {}, AUTHORED),
        ("AUTHOR", {}, AUTHORED),
        ("ana", {"digest": "sha256:" + "0" * 64}, "it is for another plan, or does not give the whole digest."),
        ("ana", {"edited": True}, "it was edited."),
        ("stranger", {}, "they are not among the base's reviewers."),
        ("ana[bot]", {}, "a bot wrote it."),
        (None, {}, "the account is gone."),
    ],
)
def test_an_approval_that_does_not_count(merging, proposed, login, how, why):
    merging.approve(proposed, login, **how)
    assert not_counted(refused(merging, "no-approval")) == [why]


@pytest.mark.parametrize("body", ["> /approve {}", "Do not\n/approve {}", "/approve {} not yet", "`/approve {}`"])
def test_speaking_of_an_approval_is_none(merging, proposed, body):
    merging.github.say(proposed, "ana", body.format(merging.bench.saved["digest"]))
    refused(merging, "no-approval")


@pytest.mark.parametrize("logins", [["ana"], ["ana", "ana"], ["ana", "ANA"], ["ana", "author"]])
def test_a_short_quorum_and_a_reviewer_counted_twice(merging, logins):
    merging.start(quorum=2)
    merging.approve(merging.propose(access=READERS), *logins)
    assert "1 of the 2" in refused(merging, "no-approval").finding("no-approval")["message"]


def test_the_author_of_an_earlier_merge_cannot_approve_a_later_one(merging):
    merging.start()
    merging.propose("ana", access=READERS)
    merging.approve(merging.propose("author", access=READERS), "ana")
    refused(merging, "no-approval")


def test_whoever_pushed_past_the_pull_requests_cannot_approve(merging, proposed):
    merging.github.pushers[merging.git.commit()] = "ana"
    merging.approve(proposed, "ana")
    refused(merging, "no-approval")


def test_the_author_of_a_contract_that_landed_before_its_table_cannot_approve_it_later(merging):
    merging.start()
    merging.propose("ana", table="later", access=READERS)
    merging.git.tag(-60)
    merging.bench.sql("CREATE TABLE main.s.later (id INT)")
    number = merging.propose(table="later", access=READERS)
    merging.approve(number, "ana")
    refused(merging, "no-approval")
    merging.approve(number, "ben")
    assert merging.apply().code == 0


def test_an_approval_on_a_pull_request_into_another_branch_is_none(merging):
    merging.start()
    merging.bench.contract(access=READERS)
    number = merging.github.merged(merging.github.open_pull("author", into="dev"), merging.git.commit())
    merging.bench.plan("--base", TAG)
    merging.approve(number, "ana")
    refused(merging, "no-approval")


@pytest.mark.parametrize(
    "approval",
    [
        {"via": "comment", "reviewers": [*REVIEWERS, "friend"]},
        {"via": "comment", "reviewers": "friend"},
        {"via": "digest"},
    ],
)
@pytest.mark.parametrize("required", ["comment", "digest"])
def test_a_change_cannot_add_its_own_approver_or_lower_its_gate(merging, approval, required):
    merging.start()
    merging.bench.environment(approval=approval)
    merging.approve(merging.propose(access=READERS), "friend")
    refused(merging, "no-approval", "--approve", merging.bench.saved["digest"], via=required)
    page = merging.bench.run("show", "plan.json", "--format", "markdown").out
    assert page.index("Changed safeguards") < page.index("approval.reviewers") < page.index("Elevated changes")


def test_a_change_cannot_lower_its_own_quorum(merging):
    merging.start(quorum=2)
    merging.bench.environment(approval={"via": "comment", "reviewers": REVIEWERS, "quorum": 1})
    merging.approve(merging.propose(access=READERS), "ana")
    refused(merging, "no-approval")


def test_the_plans_own_base_does_not_choose_the_reviewers(merging):
    merging.start()
    merging.bench.environment(approval={"via": "comment", "reviewers": "friend"})
    widened = merging.git.commit()
    merging.approve(merging.propose(access=READERS), "friend")
    merging.bench.plan("--base", widened)
    run = merging.bench.json("apply", "plan.json")
    assert (run.code, merging.bench.writes) == (3, [])


def test_with_no_tag_reviewers_come_from_before_the_last_pull_request(merging):
    merging.start()
    merging.git("tag", "--delete", TAG)
    merging.bench.environment(approval={"via": "comment", "reviewers": ["ana", "friend"]})
    number = merging.propose(access=READERS)
    merging.approve(number, "friend")
    refused(merging, "no-approval")
    merging.approve(number, "ana")
    assert merging.apply().code == 0


def test_an_approval_is_used_up_by_its_apply(merging, proposed):
    merging.approve(proposed, "ana", seconds_from_now=-5)
    assert merging.apply().code == 0
    merging.git.tag()
    merging.bench.sql("REVOKE SELECT ON TABLE main.s.t FROM analysts")
    merging.bench.relay.requests.clear()
    assert not_counted(refused(merging, "no-approval")) == ["it is older than the last apply."]


def relabel(plan):
    plan["changes"][0]["lane"] = "standard"


def redirect(plan):
    plan["changes"][0]["key"] = "eng"


@pytest.mark.parametrize(
    ("change", "recompute", "code"),
    [
        (redirect, False, "edited-plan"),
        (redirect, True, "no-approval"),
        (relabel, False, "edited-plan"),
        (relabel, True, "edited-plan"),
    ],
)
def test_an_edited_plan(merging, proposed, change, recompute, code):
    merging.approve(proposed, "ana")
    edit_plan(merging.bench, change, recompute)
    refused(merging, code)


def test_an_edited_plan_is_not_written_even_if_it_is_approved(merging, proposed):
    edit_plan(merging.bench, redirect, recompute=True)
    merging.approve(proposed, "ana")
    refused(merging, "stale-plan")


def test_a_governed_tag_relabelled_as_standard(merging):
    merging.start()
    merging.bench.sql("CREATE GOVERNED TAG tier VALUES ('gold')")
    merging.propose(annotations={"table": {"tags": {"tier": "gold"}}})
    edit_plan(merging.bench, relabel, recompute=True)
    refused(merging, "stale-plan")


def test_another_target(merging, proposed):
    merging.approve(proposed, "ana")
    merging.bench.relay.on("current-metastore-assignment", altered(lambda body: body.update(metastore_id="other")))
    refused(merging, "wrong-target")


def move_on(merging, **contract):
    """The branch gets another commit, while the job stays on its own."""
    own = merging.git("rev-parse", "HEAD")
    merging.bench.contract(**contract)
    merging.merge("ben")
    merging.git("checkout", "--detach", own)


def test_superseded_contracts(merging, proposed):
    merging.approve(proposed, "ana")
    move_on(merging, access={"grants": []})
    refused(merging, "superseded")


def test_a_tip_that_changed_other_tables_supersedes_nothing(merging, proposed):
    merging.approve(proposed, "ana")
    move_on(merging, table="other", access=READERS)
    assert merging.apply().code == 0


def test_a_tip_that_the_clone_lacks_or_github_withholds_refuses(merging, proposed):
    merging.approve(proposed, "ana")
    merging.github.faults.append(("GET", "git/ref", lambda *_: (200, {"object": {"sha": "1" * 40}})))
    refused(merging, "superseded")
    merging.github.faults.append(("GET", "git/ref", lambda *_: (403, {"message": "No."})))
    refused(merging, "github")


def test_a_mask_dropped_after_approval_of_a_grant(merging):
    merging.start({"column_masks": [MASK]})
    merging.approve(merging.propose(access=READERS | {"column_masks": [MASK]}), "ana")
    merging.bench.sql("ALTER TABLE main.s.t ALTER COLUMN email DROP MASK")
    refused(merging, "stale-plan")


def test_a_grant_added_after_approval_of_a_masks_removal(merging):
    merging.start({"column_masks": [MASK]})
    merging.approve(merging.propose(access={"remove": {"column_masks": ["email"]}}), "ana")
    merging.bench.sql("GRANT SELECT ON SCHEMA main.s TO eng")
    refused(merging, "stale-plan")


@pytest.mark.parametrize("path", ["comments", "pulls"])
def test_it_fails_closed_when_github_does_not_say(merging, proposed, path):
    merging.approve(proposed, "ana")
    merging.github.faults += [("GET", path, lambda *_: (403, {"message": "No."})) for _ in range(9)]
    refused(merging, "no-approval")


@pytest.fixture
def in_bulk(monkeypatch):
    """As with many pull requests since the base."""
    monkeypatch.setattr("reconciler.github.merges.FEW", 0)
    monkeypatch.setattr("reconciler.github.comments.FEW", 0)


@pytest.mark.parametrize("path", ["comments", "associatedPullRequests"])
@pytest.mark.parametrize(
    "fault",
    [
        lambda *_: (403, {"message": "No."}),
        lambda call, answer: (200, answer(call)[1] | {"errors": [{"type": "RATE_LIMITED", "message": "Spent."}]}),
        lambda *_: (200, {"data": {"repository": {"n0": None}}}),
        lambda *_: (200, {"data": {"repository": {"n0": {"comments": {}, "associatedPullRequests": None}}}}),
        lambda *_: (200, b"<html>"),
    ],
    ids=["refused", "partial", "not found", "malformed", "no JSON"],
)
def test_it_fails_closed_when_a_query_fails(merging, proposed, in_bulk, path, fault):
    merging.approve(proposed, "ana")
    merging.github.faults += [("POST", path, fault)] * 9
    refused(merging, "github")


def test_a_query_that_is_lost_is_sent_again(merging, proposed, in_bulk, monkeypatch):
    monkeypatch.setattr("reconciler.github.api._PAUSES", (0.01, 0.01))
    merging.approve(proposed, "ana")
    merging.github.faults.append(("POST", "comments", lambda *_: (502, {})))
    assert (merging.apply().code, merging.github.faults) == (0, [])


def test_an_approval_after_a_hundred_other_comments_counts(merging, proposed, in_bulk):
    for _ in range(100):
        merging.github.say(proposed, "bystander", "Hm.")
    merging.approve(proposed, "ana")
    assert merging.apply().json["approvers"] == ["ana"]


def test_a_commit_with_more_pull_requests_than_are_listed_refuses(merging, proposed, in_bulk):
    merging.approve(proposed, "ana")
    for _ in range(100):
        merging.github.merged(merging.github.open_pull("ana"), merging.git("rev-parse", "HEAD"))
    refused(merging, "github")


@pytest.mark.parametrize("pushed", [False, True], ids=["pull requests", "direct pushes"])
def test_250_commits_since_the_base_take_few_calls(merging, proposed, pushed, monkeypatch):
    github, git = merging.github, merging.git
    for author in ["renovate[bot]"] * 125 + ["ben"] + ["author"] * 123:
        git("commit", "--allow-empty", "--message", "More")
        if pushed:
            github.pushers[git("rev-parse", "HEAD")] = author
        else:
            github.say(github.merged(github.open_pull(author), git("rev-parse", "HEAD")), "bystander", "Fine.")
    merging.approve(proposed, "ana", "ben")

    # The mark of a used approval is edited if a second has passed, which is one more call.
    moment = clock.now()
    monkeypatch.setattr("reconciler.clock.now", lambda: moment)
    # What the jobs of one run ask.
    check = ("github", "check-approval", "plan.json", "--require-approval", "comment", "--base", TAG)
    assert (merging.apply("--lane", "standard").code, merging.bench.run(*check).code) == (0, 0)
    run = merging.apply("--journal", "journal.jsonl")
    assert (run.code, run.json["approvers"], len(github.calls)) == (0, ["ana"], 24 if pushed else 32)
    journal = (merging.bench.folder / "journal.jsonl").read_text()
    assert '"authors": ["author", "ben", "renovate[bot]"]' in journal


def test_a_merge_queues_own_run_cannot_apply(merging, proposed):
    merging.approve(proposed, "ana")
    merging.enter_job(ref=f"refs/heads/gh-readonly-queue/main/pr-{proposed}-0")
    refused(merging, "no-approval", "--tip", "HEAD")


def test_with_no_tag_a_long_rebased_pull_request_cannot_choose_its_reviewers(merging):
    merging.start()
    merging.git("tag", "--delete", TAG)
    merging.bench.environment(approval={"via": "comment", "reviewers": ["ana", "friend"]})
    merging.bench.contract(access=READERS)
    number = merging.github.merged(merging.github.open_pull("author"), *(merging.git.commit() for _ in range(60)))
    merging.bench.plan("--base", TAG)
    merging.approve(number, "friend")
    assert not_counted(refused(merging, "no-approval")) == ["they are not among the base's reviewers."]
    assert len(merging.github.calls) < 20


def test_a_pull_requests_own_run_cannot_apply(merging, proposed):
    merging.approve(proposed, "ana")
    merging.enter_job(ref=f"refs/pull/{proposed}/merge")
    refused(merging, "no-approval")


def test_the_standard_lane_needs_no_approval(merging):
    merging.start()
    merging.propose(annotations={"table": {"description": "New."}}, access=READERS)
    run = merging.apply("--lane", "standard")
    assert (run.code, run.statuses) == (0, {("comment", None): "done", ("grant", "analysts"): "pending"})


def test_the_check_before_the_gate_posts_an_unapproved_plan_once(merging, proposed):
    check = ("github", "check-approval", "plan.json", "--require-approval", "comment", "--base", TAG)
    merging.bench.relay.requests.clear()
    assert [merging.bench.run(*check).code for _ in range(2)] == [3, 3]
    (posted,) = merging.github.said_by_bot(proposed)
    assert f"/approve {merging.bench.saved['digest']}" in posted
    merging.approve(proposed, "ana")
    assert merging.bench.run(*check).code == 0
    assert merging.bench.relay.requests == []


class TestByEnvironment:
    @pytest.fixture
    def digest(self, merging):
        merging.start(via="environment", environment=GATE, reviewers=[])
        merging.propose(access=READERS)
        return merging.bench.saved["digest"]

    def test_the_runs_approval_and_the_digest_let_it_through(self, merging, digest):
        merging.github.review(1, "ana", GATE)
        run = merging.apply("--approve", digest, via="environment")
        assert (run.code, run.json["approvers"]) == (0, ["ana"])

    @pytest.mark.parametrize(
        "reviews",
        [
            [],
            [(1, "author", GATE)],
            [(2, "ana", GATE)],
            [(1, "ana", "staging")],
            [(1, "ana", GATE), (1, "ben", GATE, "rejected")],
        ],
        ids=["unprotected", "own", "another run", "another environment", "rejected"],
    )
    def test_an_approval_that_does_not_count(self, merging, digest, reviews):
        for review in reviews:
            merging.github.review(*review)
        refused(merging, "no-approval", "--approve", digest, via="environment")

    def test_it_is_bound_to_the_digest_and_to_the_first_attempt(self, merging, digest, monkeypatch):
        merging.github.review(1, "ana", GATE)
        refused(merging, "no-approval", via="environment")
        refused(merging, "wrong-digest", "--approve", "sha256:" + "0" * 64, via="environment")
        monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "2")
        assert "re-run" in refused(merging, "no-approval", "--approve", digest, via="environment").out

    def test_a_change_cannot_name_another_environment(self, merging, digest):
        merging.bench.environment(approval={"via": "environment", "environment": "mine"})
        merging.propose(access=READERS)
        merging.github.review(1, "friend", "mine")
        refused(merging, "no-approval", "--approve", digest, via="environment")

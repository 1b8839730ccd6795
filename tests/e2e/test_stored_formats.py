"""What a release stored must open in every later one. Never edit stored/; add a folder for a new version."""

import re
import shutil
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.bench import MASK_BY_POLICY, SET_MASK, grant
from tests.support.git import TAG
from tests.support.github import BOT
from tests.support.paths import ROOT
from tests.support.relay import altered

STORED = ROOT / "tests/stored/v1"
V2 = STORED.with_name("v2")
V2_DIGEST = "sha256:351612ce88760a7ef3285dc997c3520c0f6061725b026760d547e857dbf0381f"
READERS = {"grants": [grant("analysts")]}
DIGEST = "sha256:331ba43f22bd8a78d8818aba4ae19c13f9ee0d31ee8802730545f9b046aeeffd"
LIVE = SET_MASK + "GRANT SELECT ON TABLE main.s.t TO `eng`; COMMENT ON TABLE main.s.t IS 'Old.'"


def test_a_version_1_plan_is_shown_and_applied(bench):
    shutil.copytree(STORED, bench.folder, dirs_exist_ok=True)
    bench.sql(LIVE)
    bench.relay.on("current-metastore-assignment", altered(lambda body: body.update(metastore_id="stored")))
    assert DIGEST in bench.run("show", "plan.json").out
    applied = bench.json("apply", "plan.json", "--approve", DIGEST)
    assert (applied.code, [change["status"] for change in applied.json["changes"]]) == (0, ["done"] * 9)


def test_a_version_1_plan_still_gets_the_checks_that_need_nothing_more_from_it(bench):
    shutil.copytree(STORED, bench.folder, dirs_exist_ok=True)
    bench.sql(LIVE + "; GRANT SELECT ON SCHEMA main.s TO bots")
    bench.relay.on("current-metastore-assignment", altered(lambda body: body.update(metastore_id="stored")))
    assert (bench.json("apply", "plan.json", "--approve", DIGEST).code, bench.writes) == (3, [])


def test_a_version_2_plan_is_shown_applied_and_made_again_with_the_same_digest(bench):
    shutil.copytree(V2, bench.folder, dirs_exist_ok=True)
    bench.sql(SET_MASK + MASK_BY_POLICY.replace("COLUMN email", "COLUMN phone"))
    bench.relay.on("current-metastore-assignment", altered(lambda body: body.update(metastore_id="stored")))
    assert "Annual audit" in bench.run("show", "plan.json").out
    assert bench.json("plan").json["digest"] == V2_DIGEST
    applied = bench.json("apply", "plan.json", "--approve", V2_DIGEST)
    assert (applied.code, [change["status"] for change in applied.json["changes"]]) == (0, ["done"] * 5)


@pytest.mark.parametrize("file", ["ledger.sql", "tag.txt"])
def test_a_stored_base_keeps_one_table_behind(bench, git, file):
    bench.sql("CREATE TABLE main.s.u (id INT)")
    bench.environment(**{"ledger": {"catalog": "ops", "schema": "ledger"}} if file == "ledger.sql" else {})
    earlier = git.commit()
    bench.contract(access=READERS)
    bench.contract("u", access=READERS)
    # Its commits and times are those of the repository that it was made in.
    text = re.sub(
        r"\b[0-9a-f]{40}(?= )", earlier, re.sub(r"\b[0-9a-f]{40}(?=')", git.commit(), (V2 / file).read_text())
    )
    if file == "ledger.sql":
        bench.sql(re.sub(r"2026-.{14}", f"{datetime.now(UTC) + timedelta(seconds=5):%Y-%m-%dT%H:%M:%S}", text))
    else:
        git("tag", "--annotate", "--message", text.replace("Metastore", "Made for"), TAG)
    changes = bench.plan("--base", TAG).json["changes"]
    assert {(change["securable"], change["origin"]) for change in changes} == {
        ("main.s.t", "drift"),
        ("main.s.u", "contract"),
    }


def test_a_stored_mark_on_a_pull_request_keeps_its_approval_used(merging):
    merging.start()
    number = merging.propose(access=READERS)
    merging.approve(number, "ana", seconds_from_now=1798278374 - int(time.time()) - 60)
    merging.github.say(number, BOT, (V2 / "used-comment.md").read_text())
    assert "has used this approval" in merging.apply().finding("no-approval")["message"]


def test_a_version_1_plan_with_a_base_is_shown(project):
    page = project.run("show", STORED / "plan-with-base.json", "--format", "markdown").out
    assert "- revoke SELECT from eng  (deleted from the contracts" in page


def test_version_1_evidence_is_read_from_its_journal_and_its_tables_and_added_to(bench):
    bench.sql((STORED / "evidence.sql").read_text())
    bench.environment()
    settings = {"reconciler": {"store_evidence": True}}
    bench.write("test.environment.yaml", {"evidence": {"catalog": "ops", "schema": "gov"}, "parameters": settings})
    for source in ([], ["--journal", STORED / "journal.jsonl"]):
        (run,) = bench.json("history", *source).json["runs"]
        assert (run["authors"], run["approvers"], run["outcome"]) == (["author"], ["ana"], "applied")
        assert [change["statement"].split()[0] for change in run["changes"]] == ["REVOKE", "ALTER", "GRANT"]
    bench.contract(annotations={"table": {"description": "New."}})
    bench.converge()
    assert len(bench.json("history").json["runs"]) == 2

"""What a release stored must open in every later one. Never edit stored/; add a folder for a new version."""

import shutil
from pathlib import Path

from tests.support.bench import SET_MASK
from tests.support.relay import altered

STORED = Path(__file__).parent / "stored/v1"
DIGEST = "sha256:331ba43f22bd8a78d8818aba4ae19c13f9ee0d31ee8802730545f9b046aeeffd"
LIVE = SET_MASK + "GRANT SELECT ON TABLE main.s.t TO `eng`; COMMENT ON TABLE main.s.t IS 'Old.'"


def test_a_version_1_plan_is_shown_and_applied(bench):
    shutil.copytree(STORED, bench.folder, dirs_exist_ok=True)
    bench.sql(LIVE)
    bench.relay.on("current-metastore-assignment", altered(lambda body: body.update(metastore_id="stored")))
    assert DIGEST in bench.run("show", "plan.json").out
    applied = bench.json("apply", "plan.json", "--approve", DIGEST)
    assert (applied.code, [change["status"] for change in applied.json["changes"]]) == (0, ["done"] * 9)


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

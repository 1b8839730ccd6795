"""Every apply leaves a record, and `history` reads it back."""

import csv
import io
import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.bench import MASK, grant
from tests.support.project import COMMAND
from tests.support.relay import after_running, http_error, statement_failure

AWKWARD = '=cmd|\' ${x} \\ "é"\n##[error]'
OPERATIONS = {"business_owner": "sales", "criticality": "high", "freshness_sla_minutes": 60, "runbook_url": "https://r"}
TODAY = datetime.now(UTC).date()


@pytest.fixture
def stored(bench):
    bench.sql("CREATE CATALOG ops")
    bench.environment()
    settings = {"reconciler": {"store_evidence": True}}
    bench.write("test.environment.yaml", {"evidence": {"catalog": "ops", "schema": "gov"}, "parameters": settings})
    access = {"_metadata": {"contract_version": "2.0.0"}, "grants": [grant("analysts")], "column_masks": [MASK]}
    bench.contract(access=access, annotations={"table": {"description": AWKWARD}})
    bench.write("t.operations.yaml", OPERATIONS)
    bench.plan()
    return bench


def journal(bench):
    return [json.loads(line) for line in (bench.folder / "j.jsonl").read_text().splitlines()]


def runs(bench, *arguments):
    run = bench.json("history", *arguments)
    assert run.code == 0, run.out
    return run.json["runs"]


def test_the_tables_and_the_journal_hold_the_same_run(stored):
    applied = stored.apply("--journal", "j.jsonl")
    (run,), (local,) = runs(stored), runs(stored, "--journal", "j.jsonl")
    assert (run["run_id"], run["digest"]) == (applied.json["run_id"], stored.saved["digest"])
    assert (run["outcome"], run["applied_by"], run["approval"]) == ("applied", "admin@example.com", ["digest"])
    assert run | {"changes": 0} == local | {"changes": 0}
    assert [
        {key: other[key] for key in own} for own, other in zip(run["changes"], local["changes"], strict=True)
    ] == run["changes"]
    mask, _, comment = run["changes"]
    assert (mask["after"]["function"], mask["status"], comment["after"]) == ("main.s.hide", "done", AWKWARD)
    assert [change["statement"] for change in run["changes"]] == stored.writes
    assert (mask["owner"], mask["criticality"], mask["freshness_sla_minutes"]) == ("sales", "high", 60)
    assert (mask["runbook_url"], mask["contract_versions"]) == ("https://r", {"access": "2.0.0"})


def test_each_statement_is_in_the_journal_before_it_is_sent(stored):
    last_lines = []

    def look(request):
        last_lines.append(journal(stored)[-1])
        return request.forward()

    stored.relay.on("GRANT SELECT", look, times=1)
    stored.apply("--journal", "j.jsonl")
    assert [(line["event"], line["statement"][:5]) for line in last_lines] == [("sending", "GRANT")]
    assert [line["event"] for line in journal(stored) if "statement" in line] == ["sending", "sent"] * 3


def test_a_killed_apply_leaves_a_journal_that_says_what_is_in_doubt(stored):
    command = [*COMMAND, "apply", "plan.json", "--approve", stored.saved["digest"], "--journal", "j.jsonl"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        stored.relay.on(
            "GRANT SELECT", after_running(lambda _: (process.kill(), process.wait(), (200, {}))[-1]), times=1
        )
    with (stored.folder / "j.jsonl").open("a") as file:
        file.write('{"format_version": 1, "ru')
    assert stored.apply("--journal", "j.jsonl").code == 0
    history = stored.json("history", "--journal", "j.jsonl")
    killed, resumed = history.json["runs"]
    assert (killed["outcome"], [change["status"] for change in killed["changes"]]) == (
        "unfinished",
        ["done", "unknown"],
    )
    assert (resumed["outcome"], history.codes) == ("applied", ["bad-journal"])


def test_refused_and_failed_applies_are_recorded(stored):
    assert stored.json("apply", "plan.json").code == 3
    stored.relay.on("SET MASK", statement_failure("[PERMISSION_DENIED] no"), times=1)
    assert stored.apply().code == 1
    refused, failed = runs(stored)
    assert (refused["outcome"], refused["findings"][0]["code"]) == ("refused", "no-approval")
    assert {change["status"] for change in refused["changes"]} == {"refused"}
    assert failed["outcome"] == "failed"
    assert {c["kind"]: c["status"] for c in failed["changes"]} == {"mask": "failed", "grant": "held", "comment": "done"}


@pytest.mark.parametrize("table", ["reconciler_runs", "reconciler_changes"])
def test_a_failure_to_store_is_loud_and_loses_no_journal_line(stored, table):
    stored.relay.on(f"INSERT INTO `ops`.`gov`.`{table}`", statement_failure("[PERMISSION_DENIED] no"))
    run = stored.apply("--journal", "j.jsonl")
    assert (run.code, run.codes, set(run.statuses.values())) == (1, ["evidence-not-stored"], {"done"})
    assert len(runs(stored, "--journal", "j.jsonl")[0]["changes"]) == 3
    assert "PERMISSION_DENIED" in journal(stored)[-1]["error"]
    history = stored.json("history")
    assert (history.code, history.codes) == (1, ["no-evidence" if "runs" in table else "evidence-incomplete"])


def test_rows_that_were_sent_twice_count_once(stored):
    stored.apply()
    stored.relay.on("INSERT INTO `ops`.`gov`.`reconciler_changes`", after_running(http_error(503)), times=1)
    assert stored.apply().code == 0
    assert stored.sql("SELECT count(*) FROM ops.gov.reconciler_changes") == [(9,)]
    assert [len(run["changes"]) for run in runs(stored)] == [3, 3]


@pytest.mark.parametrize("place", ["plan.json/j.jsonl", "/dev/full"])
def test_nothing_is_sent_without_a_journal(stored, place):
    run = stored.apply("--journal", place)
    assert (run.code, stored.writes) == (1, [])
    assert "journal-not-written" in run.codes


def test_history_by_name_day_and_principal(stored):
    stored.apply()

    def kinds(*arguments):
        return [change["kind"] for run in runs(stored, *arguments) for change in run["changes"]]

    everything = ["mask", "grant", "comment"]
    assert kinds("MAIN.s.t") == kinds("main") == kinds("--principal", "admin@example.com") == everything
    assert kinds("--since", TODAY, "--until", TODAY + timedelta(1)) == everything
    assert kinds("--principal", "Analysts") == ["grant"]
    assert kinds("main.s.u") == kinds("--since", TODAY + timedelta(2)) == kinds("--until", TODAY - timedelta(1)) == []
    assert stored.json("history", "--since", "yesterday").codes == stored.json("history", "a..b").codes == ["usage"]
    assert "done    main.s.t  + grant SELECT to analysts" in stored.run("history").out


def test_history_as_csv_holds_no_formula(stored):
    stored.apply()
    text = stored.run("history", "--format", "csv").out
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["kind"] for row in rows] == ["mask", "grant", "comment"]
    assert rows[2]["after"].startswith("'=cmd")
    assert "##[" not in text


def test_without_stored_evidence_history_reads_the_local_journals_and_says_so(bench):
    bench.contract(access={"grants": [grant("analysts")]})
    assert runs(bench) == []
    bench.converge()
    history = bench.json("history")
    assert (len(history.json["runs"]), history.finding("local-history")["level"]) == (1, "note")


def test_evidence_from_a_later_version_is_refused_not_misread(stored):
    stored.apply("--journal", "j.jsonl")
    stored.sql("INSERT INTO ops.gov.reconciler_runs (format_version, run_id) VALUES ('2', 'x')")
    with (stored.folder / "j.jsonl").open("a") as file:
        file.write('{"format_version": 2}\n')
    assert stored.json("history").codes == ["bad-evidence"]
    assert stored.json("history", "--journal", "j.jsonl").codes == ["bad-journal"]

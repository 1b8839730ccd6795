"""Apply under faults, signals and load: it says what it did, and believes only what it reads back."""

import json
import os
import signal
import time

import pytest

from tests.support.bench import DESCRIBED, GUARDED, grant
from tests.support.relay import DENIED, DROP, after_running, http_error, no_rows, statement_failure


def test_a_refused_statement_is_not_sent_again_after_a_signal(bench):
    def refuse_and_terminate(request):
        os.kill(os.getpid(), signal.SIGTERM)
        return http_error(400, "BAD_REQUEST", "The request could not be processed by the warehouse.")(request)

    bench.contract(access={"grants": [grant("eng")]})
    bench.plan()
    bench.relay.on("GRANT", refuse_and_terminate, times=1)
    assert (bench.apply().code, len(bench.writes), bench.grants()) == (1, 1, set())


def test_a_failed_comment_fails_the_run_and_holds_nothing(bench):
    bench.contract(annotations=DESCRIBED, access=GUARDED)
    bench.plan()
    bench.relay.on("COMMENT ON", DENIED)
    applied = bench.apply()
    assert (applied.code, applied.codes, bench.grants()) == (1, ["write-failed"], {("analysts", "SELECT")})
    assert "PERMISSION_DENIED" in applied.finding("write-failed")["message"]


@pytest.mark.parametrize(
    "answer",
    [
        after_running(http_error(500, "INTERNAL_ERROR")),
        after_running(DENIED),
        after_running(lambda _: DROP),
        lambda _: DROP,
        http_error(503),
        statement_failure("[DELTA_METADATA_CHANGED] MetadataChangedException"),
        http_error(400, "BAD_REQUEST", "The request could not be processed by the warehouse."),
    ],
    ids=["500-after", "failed-after", "dropped-after", "dropped-before", "503", "conflict", "starting"],
)
def test_a_passing_fault_on_a_write_ends_done(bench, answer):
    bench.contract(access=GUARDED)
    bench.plan()
    bench.relay.on("SET MASK", answer, times=1)
    applied = bench.apply()
    assert (applied.code, set(applied.statuses.values())) == (0, {"done"})
    assert (bench.masks(), bench.grants()) == ({"email": "main.s.hide"}, {("analysts", "SELECT")})


def test_a_write_that_cannot_be_read_back_is_unknown(bench):
    def then_reads_fail(request):
        bench.relay.on("SELECT", http_error(500, "INTERNAL_ERROR"))
        return request.forward()

    bench.contract(access=GUARDED)
    bench.plan()
    bench.relay.on("SET MASK", then_reads_fail)
    applied = bench.apply()
    assert (applied.code, applied.statuses) == (1, {("mask", "email"): "unknown", ("grant", "analysts"): "held"})


def test_a_lagging_read_is_tried_again(bench):
    def then_reads_lag(request):
        bench.relay.on("table_privileges", no_rows, times=2)
        return request.forward()

    bench.contract(access={"grants": [grant("eng")]})
    bench.plan()
    bench.relay.on("GRANT", then_reads_lag)
    assert (bench.apply().code, len(bench.writes)) == (0, 1)


def test_a_principal_that_cannot_be_quoted_fails_its_own_revoke(bench):
    def rename(request):
        status, body = request.forward()
        return status, json.loads(json.dumps(body).replace('"eng"', '"${env:HOME}"'))

    bench.sql("GRANT SELECT ON TABLE main.s.t TO `eng`")
    bench.relay.on("table_privileges", rename)
    bench.contract(access={"revoke_unmanaged": True, "grants": []})
    bench.plan()
    assert (bench.apply().codes, bench.writes) == (["write-failed"], [])


@pytest.mark.parametrize(("key", "waits"), [("tier", True), ("domain", False)])
def test_a_grant_waits_for_a_new_governed_tag_to_act(bench, key, waits):
    sent = []

    def timed(request):
        sent.append(time.monotonic())
        return request.forward()

    bench.sql("CREATE GOVERNED TAG tier VALUES ('x')")
    bench.environment(policy_settle_seconds=1)
    bench.contract(annotations={"table": {"tags": {key: "x"}}}, access={"grants": [grant("eng")]})
    bench.plan()
    bench.relay.on("`main`.`s`.`t`", timed)
    assert ("waiting" in bench.apply().err) is waits
    assert not waits or sent[1] - sent[0] >= 1


def test_an_interrupted_apply_starts_nothing_new_and_says_what_was_done(bench):
    def interrupt(request):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.3)
        return request.forward()

    bench.contract(access=GUARDED)
    bench.plan()
    bench.relay.on("SET MASK", interrupt)
    applied = bench.apply()
    assert (applied.code, applied.statuses) == (1, {("mask", "email"): "done", ("grant", "analysts"): "held"})
    assert bench.apply().code == 0


def test_tables_are_written_in_parallel_and_each_one_statement_at_a_time(bench):
    running, most = [], []

    def slow(request):
        table = request.statement.split("`")[5]
        running.append(table)
        most.append(list(running))
        time.sleep(0.1)
        running.remove(table)
        return request.forward()

    for table in "uvw":
        bench.sql(f"CREATE TABLE main.s.{table} (id INT)")
        bench.contract(table, access={"grants": [grant("eng"), grant("analysts")]})
    bench.plan()
    bench.relay.on("GRANT", slow)
    assert bench.apply().code == 0
    assert max(map(len, most)) > 1
    assert all(len(set(tables)) == len(tables) for tables in most)

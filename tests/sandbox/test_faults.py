"""Each fault looks from outside as its name says, and strikes once."""

import time

import pytest
import requests

from reconciler.sandbox import Fault, SandboxError, Server

WRITE = "COMMENT ON TABLE main.sales.customers IS 'new'"
READ = "SELECT comment FROM main.information_schema.tables WHERE table_name = 'customers'"
COLUMNS = "SELECT column_name FROM main.information_schema.columns WHERE table_name = 'customers'"


def send(server, statement):
    body = {"statement": statement, "warehouse_id": server.warehouse_id}
    headers = {"Authorization": f"Bearer {server.token}"}
    return requests.post(f"{server.host}/api/2.0/sql/statements", json=body, headers=headers)


def heard(server, statement):
    try:
        answer = send(server, statement)
    except requests.ConnectionError:
        return "dropped"
    return f"{answer.status_code} {answer.text}"


@pytest.mark.parametrize(
    ("kind", "said", "ran"),
    [
        ("throttled", "429 ", False),
        ("unavailable", "503 ", False),
        ("dropped-before", "dropped", False),
        ("dropped-after", "dropped", True),
        ("timeout", "504 ", True),
        ("starting", "could not be processed by the warehouse", False),
        ("conflict", "[DELTA_METADATA_CHANGED]", False),
        ("denied", "[PERMISSION_DENIED]", False),
    ],
)
def test_a_fault_on_a_write(sandbox, sql, kind, said, ran):
    with Server(sandbox, faults=[Fault.parse(f"{kind}:COMMENT ON")]) as server:
        assert "SUCCEEDED" in heard(server, READ)
        assert said in heard(server, WRITE)
        assert (sql(READ) == [("new",)]) is ran
        assert "SUCCEEDED" in heard(server, WRITE)


def test_a_truncated_result(sandbox):
    with Server(sandbox, faults=[Fault.parse("truncated")]) as server:
        manifests = [send(server, statement).json()["manifest"] for statement in (READ, COLUMNS, COLUMNS)]
    assert [(each["truncated"], each["total_row_count"]) for each in manifests] == [(False, 1), (True, 1), (False, 3)]


def test_reads_lag_until_one_is_repeated(sandbox, sql):
    with Server(sandbox, faults=[Fault.parse("lagging")]) as server:
        send(server, WRITE)
        assert sql(READ) == [("new",)]
        assert [send(server, READ).json()["result"]["data_array"] for _ in range(2)] == [[[None]], [["new"]]]


def test_latency(sandbox):
    with Server(sandbox, latency_seconds=0.2) as server:
        started = time.monotonic()
        send(server, "SELECT 1")
        assert time.monotonic() - started >= 0.2


def test_an_unknown_fault_lists_the_known_ones():
    with pytest.raises(SandboxError, match="choose from throttled"):
        Fault.parse("slow:GRANT")

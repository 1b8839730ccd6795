import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from reconciler.sandbox import SandboxError, Server

ME = "/api/2.0/preview/scim/v2/Me"
STATEMENTS = "/api/2.0/sql/statements"


def authorized(server):
    return {"Authorization": f"Bearer {server.token}"}


def test_only_its_own_token_and_known_paths_are_answered(sandbox):
    with Server(sandbox) as server, Server(sandbox) as other:
        assert requests.get(server.host + ME, headers=authorized(server)).status_code == 200
        assert requests.get(server.host + ME, headers=authorized(other)).json()["error_code"] == 403
        assert requests.get(server.host + ME).status_code == 403
        assert requests.delete(server.host + ME, headers=authorized(server)).status_code == 404
        assert requests.get(server.host + "/.well-known/databricks-config").status_code == 200


def test_malformed_bodies_are_bad_requests(sandbox):
    with Server(sandbox) as server:
        valid = {"statement": "SELECT 1", "warehouse_id": server.warehouse_id}
        flaws = ({"statement": 1}, {"statement": "\ud800"}, {"parameters": [1]}, {"row_limit": -1}, {"format": "CSV"})
        for body in ("{", "[]", "", *(json.dumps(valid | flaw) for flaw in flaws)):
            assert requests.post(server.host + STATEMENTS, data=body, headers=authorized(server)).status_code == 400


def test_the_log_has_a_line_for_each_request_as_it_happens(connect, tmp_path):
    client = connect(log=tmp_path / "log")
    client.statement_execution.execute_statement("SELECT\n1", client.config.warehouse_id)
    assert [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()] == [
        {"method": "GET", "path": "/.well-known/databricks-config"},
        {"method": "POST", "path": STATEMENTS, "statement": "SELECT\n1"},
    ]


def test_a_server_that_cannot_start_says_why(sandbox, tmp_path):
    with Server(sandbox) as running:
        for options, reason in (
            ({"port": int(running.host.rpartition(":")[2])}, "cannot listen"),
            ({"port": 70000}, "cannot listen"),
            ({"log": tmp_path}, "cannot write the log"),
            ({"caller": "nobody"}, "no user"),
        ):
            with pytest.raises(SandboxError, match=reason), Server(sandbox, **options):
                pass


def test_leaving_the_block_ends_open_connections_at_once(sandbox):
    with requests.Session() as session:
        with Server(sandbox) as server:
            session.get(server.host + ME, headers=authorized(server))
            stopping = time.monotonic()
        assert time.monotonic() - stopping < 0.4
        with pytest.raises(requests.ConnectionError):
            session.get(server.host + ME, headers=authorized(server))


def test_concurrent_writes_are_all_kept(sql, connect):
    client = connect()

    def set_tag(number):
        statement = f"ALTER TABLE main.sales.customers SET TAGS ('k{number}' = '')"
        client.statement_execution.execute_statement(statement, client.config.warehouse_id)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(set_tag, range(40)))
    assert sql("SELECT count(*) FROM main.information_schema.table_tags") == [(40,)]

"""Reading a workspace: what proves that the caller sees all, how many calls it takes, and how failures end."""

import os
import signal
import socket
import threading

import pytest

from tests.support.bench import BOT, MASK, SET_MASK, grant
from tests.support.relay import DROP, altered, http_error, no_rows, pretended_success, statement_failure

FORBIDDEN = http_error(403, "PERMISSION_DENIED")
DESCRIBED = {"table": {"description": "d"}}


@pytest.mark.parametrize(
    "right",
    [
        "ALTER TABLE main.s.t OWNER TO `bots`",
        "ALTER SCHEMA main.s OWNER TO `bots`",
        "ALTER CATALOG main OWNER TO `bot@example.com`",
        "GRANT READ METADATA ON CATALOG main TO `bots`",
        "GRANT MANAGE ON SCHEMA main.s TO `bot@example.com`",
        "CREATE GROUP `outer` WITH GROUP `bots`; ALTER TABLE main.s.t OWNER TO `outer`",
        "CREATE GROUP `outer` WITH GROUP `bots`; GRANT MANAGE ON CATALOG main TO `outer`",
    ],
)
def test_a_caller_that_sees_everything_finds_anothers_grant(bench, right):
    bench.sql(f"GRANT SELECT ON TABLE main.s.t TO `eng`; {right}")
    bench.call_as(BOT)
    bench.contract(access={"grants": []})
    report = bench.json("drift")
    assert (report.code, report.codes) == (2, ["unmanaged"])


def test_manage_without_use_proves_nothing(bench):
    bench.sql("REVOKE USE SCHEMA ON CATALOG main FROM `account users`; GRANT MANAGE, BROWSE ON CATALOG main TO `bots`")
    bench.call_as(BOT)
    bench.contract(access={"grants": []})
    assert bench.json("drift").codes == ["could-not-check"]


@pytest.mark.parametrize("owned", ["TABLE main.s.t", "SCHEMA main.s"])
def test_ownership_without_use_proves_nothing(bench, owned):
    bench.sql("REVOKE USE CATALOG ON CATALOG main FROM `account users`; GRANT BROWSE ON CATALOG main TO `bots`")
    bench.sql(f"GRANT SELECT ON TABLE main.s.t TO `eng`; ALTER {owned} OWNER TO `bots`")
    bench.call_as(BOT)
    bench.contract(access={"grants": []})
    assert bench.json("drift").codes == ["could-not-check"]


@pytest.mark.parametrize("schema", ["main.s", "hidden.s"])
def test_an_invisible_table_is_not_called_missing(bench, schema):
    bench.sql("CREATE CATALOG hidden; CREATE SCHEMA hidden.s; CREATE TABLE hidden.s.t (id INT)")
    bench.call_as(BOT)
    bench.schema = schema
    bench.contract(annotations=DESCRIBED)
    report = bench.json("drift")
    assert (report.code, report.codes) == (1, ["could-not-check"])


def test_a_table_that_only_the_bulk_read_leaves_out_is_not_called_missing(bench):
    bench.sql("GRANT READ METADATA ON CATALOG main TO `bots`")
    bench.call_as(BOT)
    bench.contract(annotations=DESCRIBED)
    bench.contract("later", annotations=DESCRIBED)
    bench.relay.on("information_schema.tables", no_rows)
    assert bench.json("drift").codes == ["could-not-check", "missing-table"]


def test_an_unseen_table_is_left_alone_and_the_rest_is_done(bench):
    bench.sql("CREATE TABLE main.s.u (id INT); ALTER TABLE main.s.u OWNER TO `bots`")
    bench.sql("GRANT SELECT, MODIFY ON TABLE main.s.t TO `bots`")
    bench.call_as(BOT)
    for table in "tu":
        bench.contract(table, annotations=DESCRIBED)
    planned, applied = bench.plan("--detailed-exitcode"), bench.apply()
    assert [(run.code, run.json["complete"]) for run in (planned, applied)] == [(1, False)] * 2
    assert bench.writes == ["COMMENT ON TABLE `main`.`s`.`u` IS 'd'"]


def test_a_mask_that_the_bulk_read_leaves_out_is_confirmed_over_rest(bench):
    bench.sql(SET_MASK)
    bench.relay.on("column_masks", no_rows)
    bench.contract(access={"column_masks": [MASK]})
    assert bench.plan().changes == []


def test_a_caller_with_only_manage_removes_a_mask_and_goes_on_governing_while_it_sees_another(bench):
    bench.sql("CREATE TABLE main.s.u (email STRING MASK main.s.hide)")
    bench.sql(SET_MASK + "GRANT MANAGE ON CATALOG main TO `bots`")
    bench.call_as(BOT)
    bench.contract(access={"revoke_unmanaged": True, "grants": [], "remove": {"column_masks": "email"}})
    bench.converge()
    bench.sql("GRANT SELECT ON TABLE main.s.t TO `eng`")
    bench.converge()
    assert (bench.masks(), bench.grants()) == ({}, set())


def test_masks_that_neither_route_shows_are_could_not_check(bench):
    bench.sql(SET_MASK + "GRANT MANAGE ON CATALOG main TO `bots`")
    bench.call_as(BOT)
    bench.relay.on("column_masks", statement_failure("[UNRESOLVED_COLUMN.WITH_SUGGESTION] `table_schema`"))
    bench.contract(access={"column_masks": [{**MASK, "function": "main.s.initial"}]})
    assert bench.plan().codes == ["could-not-check"]


def test_a_constant_that_switches_a_mask_off_is_never_in_sync(bench):
    bench.sql(
        "CREATE FUNCTION main.s.m(v STRING, reveal BOOLEAN DEFAULT false) RETURNS STRING RETURN if(reveal, v, '*')"
    )
    bench.sql("ALTER TABLE main.s.t ALTER COLUMN email SET MASK main.s.m USING COLUMNS (true)")
    bench.sql("GRANT READ METADATA ON CATALOG main TO `bots`")
    bench.contract(access={"column_masks": {"email": {"function": "main.s.m"}}})
    bench.call_as(BOT, "details-need-select")
    assert bench.json("drift").codes == ["could-not-check"]
    bench.call_as(None)
    assert "constant" in bench.json("drift").finding("drift")["message"]
    bench.converge()


def test_a_plan_by_a_caller_that_cannot_see_a_constant_can_be_applied(bench):
    bench.sql("ALTER TABLE main.s.t ALTER COLUMN email SET MASK main.s.hide_in_eu USING COLUMNS ('US')")
    bench.sql("GRANT READ METADATA ON CATALOG main TO `bots`")
    bench.contract(access={"column_masks": [MASK]})
    bench.call_as(BOT)
    bench.plan()
    bench.call_as(None)
    assert (bench.apply().code, bench.masks()) == (0, {"email": "main.s.hide"})


def test_a_result_without_a_manifest_is_not_an_empty_one(bench):
    bench.relay.on("table_privileges", pretended_success)
    bench.contract(access={"grants": []})
    assert bench.json("drift").codes == ["could-not-check"]


@pytest.mark.parametrize("view", ["tables", "columns"], ids=["main-thread", "worker"])
def test_ctrl_c_cancels_a_running_read(bench, view):
    def running(_request):
        return 200, {"statement_id": "slow", "status": {"state": "RUNNING"}}

    def interrupt(request):
        os.kill(os.getpid(), signal.SIGINT)
        return running(request)

    cancelled = threading.Event()
    bench.relay.on("slow/cancel", lambda _: cancelled.set() or (200, {}))
    bench.relay.on(f"information_schema.{view}", running)
    bench.relay.on("statements/slow", interrupt, times=1)
    bench.relay.on("statements/slow", running)
    bench.contract(annotations=DESCRIBED)
    report = bench.json("drift")
    assert (report.code, report.codes) == (1, ["interrupted"])
    assert cancelled.wait(10)


def test_a_broken_configuration_file_does_not_show_its_token(bench, monkeypatch):
    (bench.folder / "config").write_text("token = a-secret-token")
    monkeypatch.setenv("DATABRICKS_CONFIG_FILE", "config")
    monkeypatch.setenv("DATABRICKS_CONFIG_PROFILE", "any")
    bench.contract(annotations=DESCRIBED)
    planned = bench.plan()
    assert planned.codes == ["no-credentials"]
    assert "a-secret" not in planned.out


def test_masks_are_read_over_rest_where_the_view_has_the_documented_columns(bench):
    bench.sql(SET_MASK)
    bench.relay.on("column_masks", statement_failure("[UNRESOLVED_COLUMN.WITH_SUGGESTION] `table_schema`"))
    bench.contract(access={"remove": {"column_masks": "email"}})
    bench.converge()
    assert bench.masks() == {}


def test_a_mask_with_a_constant_differs_from_one_with_a_column(bench):
    bench.sql("ALTER TABLE main.s.t ALTER COLUMN email SET MASK main.s.hide_in_eu USING COLUMNS ('region')")
    bench.contract(access={"column_masks": {"email": {"function": "main.s.hide_in_eu", "using_columns": "region"}}})
    assert [change[:3] for change in bench.converge().changes] == [("update", "mask", "email")]


def test_an_owner_reads_any_number_of_tables_with_the_same_calls(bench):
    def calls_for(tables):
        for name in (f"t{number}" for number in tables):
            bench.sql(f"CREATE TABLE main.s.{name} (email STRING MASK main.s.hide)")
            bench.sql(f"GRANT SELECT ON TABLE main.s.{name} TO `eng`")
            bench.contract(name, access={"grants": [grant("eng")], "column_masks": [MASK]})
        bench.relay.requests.clear()
        assert bench.run("drift").code == 0
        return len(bench.relay.requests) - bench.calls("/result/chunks/"), bench.calls("SELECT")

    assert calls_for(range(2)) == calls_for(range(2, 150))
    assert bench.calls("SELECT") == 9 + 4 + 8  # the tables; their parents and functions; coverage, stray PII and views


def test_a_reader_lists_each_tables_grants_once_and_several_at_a_time(bench):
    tables, together = [f"t{number}" for number in range(12)], threading.Barrier(2, timeout=30)

    def beside_another(request):
        together.wait()
        return request.forward()

    for name in tables:
        bench.sql(f"CREATE TABLE main.s.{name} (email STRING MASK main.s.hide)")
        bench.contract(name, access={"grants": [], "column_masks": [MASK]})
    bench.sql("GRANT READ METADATA, BROWSE ON CATALOG main TO `bots`")
    bench.call_as(BOT)
    bench.relay.on("effective-permissions/table/", beside_another, times=2)
    assert (bench.run("drift").code, together.broken) == (0, False)
    first_pages = [r for r in bench.relay.requests if r.mentions("permissions/table/") and not r.mentions("page_token")]
    assert (len(first_pages), bench.calls("SELECT")) == (len(tables), 21)


@pytest.mark.parametrize("links", [True, False], ids=["links", "by-schema"])
def test_a_result_past_the_inline_limit_is_read_whole(bench, links):
    for schema in ("a", "b", "c"):
        bench.sql(f"CREATE SCHEMA main.{schema}; CREATE TABLE main.{schema}.{schema} (id INT COMMENT '{'x' * 900}')")
        bench.schema = f"main.{schema}"
        bench.contract(schema, annotations={"columns": {"id": {"description": "x" * 900}}})
    bench.call_as(None, inline_bytes=1500, external_links=links, chunk_rows=1)
    report = bench.json("drift", "--verbose")
    assert (report.code, report.json["tables_checked"]) == (0, 3)
    assert any((request.body or {}).get("disposition") == "EXTERNAL_LINKS" for request in bench.relay.requests)
    assert bench.token not in report.err
    assert "http://" not in report.err


def test_a_slow_statement_is_polled(bench):
    def without_waiting(request):
        request.body["wait_timeout"] = "0s"
        return request.forward()

    bench.relay.on("`main`", without_waiting)
    bench.contract(annotations=DESCRIBED)
    assert len(bench.converge().changes) == 1
    assert bench.calls("/sql/statements/") > 0


def test_a_statement_past_its_deadline_is_cancelled(bench, monkeypatch):
    def state(name):
        return lambda _: (200, {"statement_id": "slow", "status": {"state": name}})

    def cancel(_request):
        bench.relay.rules.clear()
        bench.relay.on("statements/slow", state("CANCELED"))
        return 200, {}

    monkeypatch.setenv("RECONCILER_STATEMENT_SECONDS", "0.3")
    bench.relay.on("slow/cancel", cancel)
    bench.relay.on("information_schema.tables", state("PENDING"))
    bench.relay.on("statements/slow", state("RUNNING"))
    bench.contract(annotations=DESCRIBED)
    assert "did not finish in 0.3 seconds" in bench.json("drift").finding("could-not-check")["message"]
    assert bench.calls("slow/cancel") == 1


@pytest.mark.parametrize("where", ["scim/v2/Me", "information_schema.columns", "tag-policies"])
@pytest.mark.parametrize("answer", [http_error(500), http_error(429), lambda _: DROP], ids=["500", "429", "dropped"])
def test_one_failed_read_is_tried_again(bench, where, answer):
    bench.relay.on(where, answer, times=1)
    bench.contract(annotations={"table": {"tags": {"k": "v"}}})
    planned = bench.plan()
    assert (planned.code, planned.json["changes"][0]["lane"]) == (0, "standard")


@pytest.mark.parametrize("view", ["tables", "columns", "table_tags", "column_tags", "column_masks", "schemata"])
def test_a_read_that_keeps_failing_is_could_not_check(bench, view):
    bench.relay.on(f"information_schema.{view}", statement_failure("[INSUFFICIENT_PERMISSIONS] no"))
    bench.contract(access={"grants": []})
    report = bench.json("drift")
    assert (report.code, set(report.codes)) == (1, {"could-not-check"})


def test_a_listing_that_never_ends_is_could_not_check(bench):
    bench.sql("GRANT READ METADATA ON CATALOG main TO `bots`")
    bench.call_as(BOT)
    bench.relay.on("permissions/table", lambda _: (200, {"next_page_token": "again"}))
    bench.contract(access={"grants": []})
    assert bench.json("drift").codes == ["could-not-check"]


def test_an_unknown_type_of_table_is_still_governed(bench):
    def retype(body):
        body["result"]["data_array"][0][-1] = "HOLOGRAM"

    bench.relay.on("information_schema.tables", altered(retype))
    bench.contract(annotations=DESCRIBED)
    assert len(bench.converge().changes) == 1


@pytest.mark.parametrize(
    ("variables", "code"),
    [
        ({"DATABRICKS_TOKEN": ""}, "no-credentials"),
        ({"DATABRICKS_TOKEN": "", "DATABRICKS_HOST": ""}, "no-credentials"),
        ({"DATABRICKS_TOKEN": "a-secret-that-expired"}, "no-credentials"),
        ({"DATABRICKS_TOKEN": "split a-secret\n"}, "no-credentials"),
        ({"DATABRICKS_WAREHOUSE_ID": ""}, "no-warehouse"),
        ({"DATABRICKS_WAREHOUSE_ID": "0000"}, "no-warehouse"),
        ({"RECONCILER_RETRY_SECONDS": "soon"}, "bad-value"),
    ],
)
def test_a_wrong_configuration_is_a_clear_error_and_no_plan(bench, monkeypatch, variables, code):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    bench.contract(annotations=DESCRIBED)
    planned = bench.plan("--verbose")
    assert (planned.code, planned.codes) == (1, [code])
    assert "a-secret" not in planned.out + planned.err
    assert not (bench.folder / "plan.json").exists()


@pytest.mark.parametrize("auth_type", ["pat", "github-oidc"])
def test_an_unreachable_host_is_a_clear_error(bench, monkeypatch, auth_type):
    bench.contract(annotations=DESCRIBED)
    bench.relay.on("/github-token", lambda _: (200, {"value": "id-token"}))
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", f"{bench.relay.host}/github-token?run=1")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "request-token")
    monkeypatch.setenv("DATABRICKS_CLIENT_ID", "client")
    monkeypatch.setenv("DATABRICKS_AUTH_TYPE", auth_type)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DATABRICKS_HOST", f"http://127.0.0.1:{reserved.getsockname()[1]}")
        planned = bench.plan()
    assert (planned.code, planned.codes) == (1, ["unreachable"])


@pytest.mark.parametrize("answer", [(200, b"<html>Sign in</html>"), (200, {}), (200, []), (404, b"<html></html>")])
def test_a_host_that_is_no_workspace_is_a_clear_error(bench, answer):
    bench.relay.on("/", lambda _: answer)
    bench.contract(annotations=DESCRIBED)
    assert bench.plan().codes == ["unreachable"]


def test_the_environment_file_can_name_the_warehouse(bench, monkeypatch):
    bench.environment(warehouse_id=bench.warehouse_id)
    bench.contract(annotations=DESCRIBED)
    monkeypatch.delenv("DATABRICKS_WAREHOUSE_ID")
    assert bench.plan().code == 0

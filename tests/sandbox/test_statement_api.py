import pytest
import requests
from databricks.sdk.errors import BadRequest, NotFound, PermissionDenied
from databricks.sdk.service.sql import Disposition, StatementParameterListItem, StatementState

from reconciler.sandbox import Limits

FIVE_ROWS = "SELECT * FROM VALUES (1), (2), (3), (4), (5)"


def execute(client, statement, **options):
    return client.statement_execution.execute_statement(statement, client.config.warehouse_id, **options)


def test_cells_are_strings_or_null(connect):
    response = execute(connect(), "SELECT 1 AS n, true, NULL, array('a'), count(*)")
    assert response.result.data_array == [["1", "true", None, '["a"]', "1"]]
    columns = response.manifest.schema.columns
    assert (columns[0].name, columns[0].type_name.value, columns[4].name) == ("n", "INT", "count(1)")


def test_no_rows_means_no_data_array(connect):
    client = connect()
    body = {"statement": "SELECT 1 WHERE false", "warehouse_id": client.config.warehouse_id}
    response = client.api_client.do("POST", "/api/2.0/sql/statements", body=body)
    assert (response["result"], response["manifest"]["total_row_count"]) == ({}, 0)


@pytest.mark.parametrize(
    ("statement", "error_class"),
    [("DROP TABLE main.sales.absent", "TABLE_OR_VIEW_NOT_FOUND"), ("SELECT 1; SELECT 2", "PARSE_SYNTAX_ERROR")],
)
def test_a_failed_statement_raises_nothing(connect, statement, error_class):
    status = execute(connect(), statement).status
    assert (status.state, status.error.error_code.value) == (StatementState.FAILED, "BAD_REQUEST")
    assert f"[{error_class}]" in status.error.message


def test_parameters_are_bound_in_queries_and_in_ddl_only_as_its_subject(connect):
    client = connect()
    awkward = "it's ${x} \\"
    parameters = [
        StatementParameterListItem(name="text", value=awkward),
        StatementParameterListItem(name="n", value="2", type="INT"),
        StatementParameterListItem(name="nothing"),
        StatementParameterListItem(name="name", value="main.sales.customers"),
    ]

    def run(statement):
        return execute(client, statement, parameters=parameters)

    assert run("SELECT :text, :n+1, :nothing, 2 IN(:n,:n)").result.data_array == [[awkward, "3", None, "true"]]
    assert run("COMMENT ON TABLE main.sales.customers IS :text").status.state == StatementState.FAILED
    assert run("GRANT SELECT ON IDENTIFIER(:name) TO analysts").status.state == StatementState.FAILED
    assert run("DROP TABLE IDENTIFIER(:name)").status.state == StatementState.SUCCEEDED


def test_use_does_not_carry_over_to_the_next_request(connect):
    client = connect()
    execute(client, "USE main.sales")
    assert execute(client, "SELECT * FROM customers").status.state == StatementState.FAILED
    assert execute(client, "SELECT * FROM customers", catalog="main", schema="sales").status.error is None


def test_without_waiting_a_statement_is_pending_and_a_cancel_loses(connect):
    client = connect()
    pending = execute(client, "SELECT 1", wait_timeout="0s")
    assert (pending.status.state, pending.result) == (StatementState.PENDING, None)
    client.statement_execution.cancel_execution(pending.statement_id)
    assert client.statement_execution.get_statement(pending.statement_id).result.data_array == [["1"]]


def test_bad_requests_are_refused(connect):
    client = connect(limits=Limits(external_links=False))
    for options in ({"wait_timeout": "4s"}, {"wait_timeout": "51s"}, {"disposition": Disposition.EXTERNAL_LINKS}):
        with pytest.raises(BadRequest):
            execute(client, "SELECT 1", **options)
    with pytest.raises(PermissionDenied):
        client.statement_execution.execute_statement("SELECT 1", "another")
    with pytest.raises(NotFound):
        client.statement_execution.get_statement("absent")


def test_results_come_in_chunks(connect):
    client = connect(limits=Limits(chunk_rows=2))
    response = execute(client, FIVE_ROWS)
    chunks = [response.result]
    while (index := chunks[-1].next_chunk_index) is not None:
        chunks.append(client.statement_execution.get_statement_result_chunk_n(response.statement_id, index))
    assert [chunk.data_array for chunk in chunks] == [[["1"], ["2"]], [["3"], ["4"]], [["5"]]]
    assert (response.manifest.total_row_count, response.manifest.truncated) == (5, False)


@pytest.mark.parametrize("limit", [{"row_limit": 2}, {"byte_limit": 13}])
def test_limits_truncate(connect, limit):
    response = execute(connect(), FIVE_ROWS, **limit)
    assert (response.result.data_array, response.manifest.truncated) == ([["1"], ["2"]], True)


def test_a_large_result_fails_inline_and_is_served_by_secret_links(connect, tmp_path):
    log = tmp_path / "log"
    client = connect(limits=Limits(inline_bytes=10, chunk_rows=3), log=log)
    assert "Inline byte limit" in execute(client, FIVE_ROWS).status.error.message
    result = execute(client, FIVE_ROWS, disposition=Disposition.EXTERNAL_LINKS).result
    [link] = result.external_links
    assert (result.next_chunk_index, link.next_chunk_index) == (None, 1)
    url, headers = link.external_link, link.http_headers
    assert requests.get(url, headers=headers).json() == [["1"], ["2"], ["3"]]
    assert requests.get(url, headers=headers | client.config.authenticate()).status_code == 400
    assert requests.get(url).status_code == 403
    assert requests.get(url + "0", headers=headers).status_code == 403
    for secret in (url.rpartition("=")[2], client.config.token, *headers.values()):
        assert secret not in log.read_text()

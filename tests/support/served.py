"""`reconciler sandbox serve` as its own process, and SQL sent to whatever the environment points at."""

import json
import os
import subprocess
import time
from contextlib import contextmanager

from databricks.sdk import WorkspaceClient
from databricks.sdk.service.sql import StatementState

from tests.support.project import COMMAND


@contextmanager
def serving(file, monkeypatch, *options):
    """Sets the three variables that configure the reconciler."""
    command = [*COMMAND, "sandbox", "serve", "--sandbox", str(file), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            for name, value in json.loads(server.stdout.readline()).items():
                monkeypatch.setenv(f"DATABRICKS_{name.upper()}", value)
            yield
        finally:
            server.terminate()
    assert server.returncode == 0


class Sql:
    """Uses the SDK's typed API and none of the reconciler's code, so that it can judge the reconciler."""

    def __init__(self):
        self._statements = WorkspaceClient().statement_execution

    def __call__(self, statement):
        answer = self._statements.execute_statement(
            statement, os.environ["DATABRICKS_WAREHOUSE_ID"], wait_timeout="30s"
        )
        deadline = time.monotonic() + 600
        while answer.status.state in (StatementState.PENDING, StatementState.RUNNING) and time.monotonic() < deadline:
            time.sleep(1)
            answer = self._statements.get_statement(answer.statement_id)
        assert answer.status.state is StatementState.SUCCEEDED, f"{statement}: {answer.status}"
        return {tuple(row) for row in (answer.result and answer.result.data_array) or ()}

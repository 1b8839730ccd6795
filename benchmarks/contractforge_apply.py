"""Applies every bundle under a folder with ContractForge, one after another, to the sandbox in DATABRICKS_HOST."""

import os
import sys
from pathlib import Path

from contractforge_core.contracts.bundle import load_contract_bundle
from contractforge_databricks.governance.runtime import apply_governance_contract
from databricks.sdk import WorkspaceClient
from databricks.sdk.service.sql import StatementState


class Runner:
    """ContractForge leaves the connection to its caller. Without `query`, it does not read grants before it writes."""

    def __init__(self, host: str, token: str, warehouse_id: str) -> None:
        if not host.startswith("http://127.0.0.1:"):
            sys.exit("This script writes only to a sandbox on loopback.")
        self._statements = WorkspaceClient(host=host, token=token, auth_type="pat").statement_execution
        self._warehouse_id = warehouse_id

    def sql(self, statement: str) -> None:
        status = self._statements.execute_statement(statement, self._warehouse_id, wait_timeout="50s").status
        if status is None or status.state is not StatementState.SUCCEEDED:
            raise RuntimeError(f"{statement}: {status}")


if __name__ == "__main__":
    runner = Runner(*(os.environ[f"DATABRICKS_{name}"] for name in ("HOST", "TOKEN", "WAREHOUSE_ID")))
    for path in sorted(Path(sys.argv[1]).rglob("*.ingestion.yaml")):
        result = apply_governance_contract(runner=runner, contract=load_contract_bundle(path).semantic)
        if result["status"] != "SUCCESS":
            sys.exit(f"{path}: {result['status']} {result['errors']}")

import os
from contextlib import ExitStack

import pytest
from databricks.sdk import WorkspaceClient
from databricks.sdk.config import Config

from reconciler.sandbox import Sandbox, SandboxError, Server

WORLD = """
CREATE USER `analyst@example.com`;
CREATE USER `steward@example.com`;
CREATE GROUP analysts WITH USER `analyst@example.com`;
CREATE GROUP `Data-Readers` WITH GROUP analysts;
CREATE GROUP stewards WITH USER `steward@example.com`;
CREATE CATALOG main;
CREATE SCHEMA main.sales;
USE main.sales;
CREATE TABLE customers (id INT NOT NULL, Email STRING COMMENT 'Contact', region STRING);
CREATE FUNCTION hide(v STRING) RETURNS STRING RETURN if(is_account_group_member('stewards'), v, '***');
CREATE FUNCTION in_eu(region STRING) RETURNS BOOLEAN RETURN region = 'eu' OR is_member('stewards');
"""


@pytest.fixture(autouse=True)
def no_ambient_credentials(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("DATABRICKS_", "ARM_", "GOOGLE_", "ACTIONS_ID_TOKEN_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def sandbox():
    with Sandbox.open(None) as opened:
        opened.run_script(WORLD)
        yield opened


@pytest.fixture
def sql(sandbox):
    """Runs a script in main.sales as the admin, or with full names as `who`@example.com, and gives the rows."""

    def run(text, who=None):
        if who:
            return sandbox.run_script(text, caller=f"{who}@example.com").rows
        return sandbox.run_script(f"USE main.sales; {text}").rows

    return run


@pytest.fixture
def refusal(sql):
    def run(text, who=None):
        with pytest.raises(SandboxError) as caught:
            sql(text, who)
        return str(caught.value)

    return run


@pytest.fixture
def usage(sql):
    sql("GRANT USE CATALOG, USE SCHEMA ON CATALOG main TO `account users`")


@pytest.fixture
def connect(sandbox):
    """Starts a server, and gives a client of the real SDK that is aimed at it."""
    with ExitStack() as stack:

        def start(who=None, **options):
            server = stack.enter_context(Server(sandbox, caller=who and f"{who}@example.com", **options))
            config = Config(
                host=server.host,
                token=server.token,
                auth_type="pat",
                warehouse_id=server.warehouse_id,
                retry_timeout_seconds=1,
            )
            return WorkspaceClient(config=config)

        yield start

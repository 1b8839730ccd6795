"""Opens the workspace or the sandbox that a command is aimed at. Both are then reached in the same way."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import structlog

from reconciler.cli.sandbox import open_sandbox, read_script, run_script
from reconciler.engine.target import Connect, OpenTarget
from reconciler.model import codes
from reconciler.model.contract import Environment
from reconciler.model.findings import ReconcilerError, error
from reconciler.model.plan import Connection, Target
from reconciler.unity.errors import NoWarehouseError

_POLICY_SETTLE_SECONDS = 300

log = structlog.get_logger()


@contextmanager
def open_target(environment: Environment, sandbox_file: Path | None) -> Iterator[OpenTarget]:
    from reconciler.unity.connection import Endpoint, connect  # the SDK takes over a second to import

    path = sandbox_file or environment.sandbox
    with ExitStack() as stack, _naming_the_warehouse():
        if path is None:
            workspace = connect(environment)
            connection = Connection("workspace", workspace.host, workspace.caller)
        else:
            from reconciler.sandbox import Server

            _seed_if_new(path, environment.sandbox_seed)
            server = stack.enter_context(Server(stack.enter_context(open_sandbox(path))))
            workspace = connect(environment, Endpoint(server.host, server.token, server.warehouse_id))
            connection = Connection("sandbox", _shown(path), workspace.caller)
        stack.callback(workspace.warehouse.close)
        settle_seconds = environment.policy_settle_seconds
        if settle_seconds is None:
            settle_seconds = 0 if workspace.assignment.get("is_sandbox") is True else _POLICY_SETTLE_SECONDS
        yield OpenTarget(workspace, Target(environment.name, workspace.metastore), connection, settle_seconds)


def connecting_to(sandbox_file: Path | None) -> Connect:
    return partial(open_target, sandbox_file=sandbox_file)


@contextmanager
def _naming_the_warehouse() -> Iterator[None]:
    try:
        yield
    except NoWarehouseError as problem:
        advice = "Check DATABRICKS_WAREHOUSE_ID, and that the caller has CAN USE on the warehouse."
        raise ReconcilerError(error(codes.NO_WAREHOUSE, f"No statement can run, since {problem}.", advice)) from None


def _seed_if_new(path: Path, seed: Path | None) -> None:
    if seed is None:
        return
    if not os.path.lexists(path):
        run_script(Path(_shown(path)), read_script(seed), _shown(seed), caller=None)
    elif seed.stat().st_mtime > path.lstat().st_mtime:
        log.info("the seed is newer than the sandbox; delete the sandbox to load it again", file=_shown(path))


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)

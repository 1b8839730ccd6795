"""Runs a command against `reconciler sandbox serve`, and counts the requests in the server's log."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from processes import RECONCILER, Cost, environment, reap, run

_READS = ("SELECT", "WITH", "SHOW", "DESCRIBE")


@dataclass(frozen=True)
class Visit:
    """One command against one server."""

    cost: Cost
    sandbox_cpu: float  # its start included
    stdout: str
    requests: list[dict[str, str]]

    @property
    def statements(self) -> list[str]:
        return [request["statement"] for request in self.requests if "statement" in request]

    @property
    def writes(self) -> int:
        return sum(not statement.lstrip().upper().startswith(_READS) for statement in self.statements)

    @property
    def grant_calls(self) -> int:
        listings = sum("permissions/" in request["path"] for request in self.requests)
        return listings + sum(statement.startswith("SHOW GRANTS") for statement in self.statements)

    @property
    def linked_results(self) -> int:
        paths = (request["path"].split("/") for request in self.requests)
        return len({path[2] for path in paths if path[1] == "results"})

    def __str__(self) -> str:
        return (
            f"{self.cost}; {len(self.requests):,} requests, {len(self.statements):,} statements, "
            f"{self.writes:,} writes, {self.grant_calls:,} grant calls; sandbox {self.sandbox_cpu:.1f} s CPU"
        )


def visit(
    command: Sequence[str],
    sandbox: Path,
    caller: str,
    latency: int,
    folder: Path,
    *,
    exits: int = 0,
    count: bool = False,
) -> Visit:
    log = sandbox.with_name("requests.jsonl")
    log.unlink(missing_ok=True)
    serve = ["sandbox", "serve", "--in-memory", "--sandbox", str(sandbox), "--as", caller, "--log", str(log)]
    started = time.monotonic()
    with subprocess.Popen(
        [*RECONCILER, *serve, "--latency", str(latency)], cwd=folder, env=environment(folder), stdout=subprocess.PIPE
    ) as server:
        try:
            assert server.stdout
            finished = run(command, folder, _connection(server.stdout.readline()), exits=exits, count=count)
        finally:
            os.kill(server.pid, signal.SIGTERM)  # terminate() could reap it, and its CPU time would be lost
            served = reap(server, started)
    requests = [json.loads(line) for line in log.read_text(encoding="utf-8").splitlines()]
    return Visit(finished.cost, served.cpu, finished.stdout, requests)


def _connection(announcement: bytes) -> dict[str, str]:
    if not announcement.startswith(b'{"host": "http://127.0.0.1:'):
        sys.exit("The sandbox did not start on loopback.")
    settings = {**json.loads(announcement), "auth_type": "pat"}
    return {f"DATABRICKS_{name.upper()}": value for name, value in settings.items()}

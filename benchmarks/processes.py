"""Runs a command in a process of its own, away from any real workspace, and says what it cost."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

RECONCILER = (sys.executable, "-m", "reconciler")

_INHERITED = ("PATH", "LANG", "LC_ALL", "TMPDIR")
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.cpu:.1f} s CPU, {self.wall:.1f} s wall, {self.mebibytes:,.0f} MiB"


@dataclass(frozen=True)
class Finished:
    cost: Cost
    stdout: str
    stderr: str


def script(name: str) -> tuple[str, str]:
    return sys.executable, str(Path(__file__).resolve().with_name(name))


def environment(home: Path, extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """No credentials, profile or proxy of the user's."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return {**inherited, "HOME": str(home), "GIT_CEILING_DIRECTORIES": str(home.parent), **(extra or {})}


def reap(process: subprocess.Popen[bytes], started: float) -> Cost:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss * _MAXRSS_BYTES / 2**20)


def run(
    command: Sequence[str],
    folder: Path,
    variables: Mapping[str, str] | None = None,
    *,
    exits: int = 0,
    count: bool = False,
) -> Finished:
    """Any other exit code ends the benchmark, since its cost would mean nothing.

    With `count`, stdout is not kept, and the number of its bytes is given in its place.
    """
    with tempfile.TemporaryFile("w+", encoding="utf-8") as out, tempfile.TemporaryFile("w+", encoding="utf-8") as err:
        started = time.monotonic()
        with subprocess.Popen(
            command,
            cwd=folder,
            env=environment(folder, variables),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if count else out,
            stderr=err,
        ) as process:
            if process.stdout:
                out.write(str(sum(map(len, iter(partial(process.stdout.read, 2**16), b"")))))
            cost = reap(process, started)
        out.seek(0)
        err.seek(0)
        finished = Finished(cost, out.read(), err.read())
    if process.returncode != exits:
        sys.exit(
            f"{' '.join(command)} exited {process.returncode}:\n{finished.stdout[-2000:]}{finished.stderr[-2000:]}"
        )
    return finished

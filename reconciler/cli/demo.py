"""`reconciler demo`: the whole loop on a temporary copy of the example project."""

import json
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import chdir
from pathlib import Path

from reconciler.cli.options import ExitCode
from reconciler.model import codes
from reconciler.model.findings import ReconcilerError, error
from reconciler.reports import terminal
from reconciler.resources import EXAMPLE_PROJECT

_SANDBOX = "contracts/.reconciler/local.duckdb"
_CUSTOMERS = "main.silver.s_customers"
_BY_HAND = f"ALTER TABLE {_CUSTOMERS} ALTER COLUMN email DROP MASK; GRANT SELECT ON TABLE {_CUSTOMERS} TO `marketing`"


def run_demo(main: Callable[[Sequence[str]], int]) -> ExitCode:
    """`main` runs a command line, as the installed command does."""

    def command(*arguments: str, expect: ExitCode = ExitCode.OK) -> None:
        terminal.show([[], [(f"$ {shlex.join(['reconciler', *arguments])}", "bold cyan")]], sys.stdout)
        if (code := main(arguments)) != expect:
            raise ReconcilerError(error(codes.DEMO, f"The last command exited with {code}, not {expect.value}."))
        if expect:
            terminal.show([[(f"(exit code {code})", "dim")]], sys.stdout)

    def plan_and_apply(file: str) -> None:
        command("plan", "--out", file)
        command("apply", file, "--approve", json.loads(Path(file).read_bytes())["digest"])

    with tempfile.TemporaryDirectory(prefix="reconciler-demo-") as folder, chdir(folder):
        _copy_example(Path("contracts"))
        _say("1. Check the example contracts. Their default environment is a local sandbox; no workspace is used.")
        command("validate")
        command("test")
        _say("2. Plan, and apply with the plan's digest as the approval.")
        plan_and_apply("plan.json")
        command("drift")
        _say("3. The same table, as an analyst and as a support agent see it.")
        for user in ("analyst@example.com", "agent@example.com"):
            command("sandbox", "sql", "--sandbox", _SANDBOX, "--as", user, f"SELECT * FROM {_CUSTOMERS} ORDER BY 1")
        _say("4. Where the address flows, and who sees it there.")
        command("access", f"{_CUSTOMERS}.email")
        _say("5. An admin drops a mask and grants SELECT by hand.")
        command("sandbox", "sql", "--sandbox", _SANDBOX, _BY_HAND)
        _say("6. The drift check finds both, and the readers of the view that shows the address.")
        command("drift", expect=ExitCode.DIFFERENCES)
        _say("7. Repair it: the revoke runs first, then the mask.")
        plan_and_apply("repair.json")
        command("drift")
    return ExitCode.OK


def _copy_example(destination: Path) -> None:
    """File by file, so that the copy is writable even where the package is not."""
    for source in EXAMPLE_PROJECT.rglob("*"):
        relative = source.relative_to(EXAMPLE_PROJECT)
        if source.is_file() and not any(part.startswith(".") for part in relative.parts):
            (destination / relative).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, destination / relative)


def _say(text: str) -> None:
    terminal.show([[], [(f"# {text}", "bold")]], sys.stdout)

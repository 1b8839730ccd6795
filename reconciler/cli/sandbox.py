"""`reconciler sandbox sql` and `reconciler sandbox serve`."""

import json
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import structlog
import typer

from reconciler.cli.options import ExitCode, Format, Output
from reconciler.cli.output import emit
from reconciler.cli.signals import stopping_on_signals
from reconciler.contracts.text import encoding_of
from reconciler.model import codes
from reconciler.model.findings import ReconcilerError, Source, error
from reconciler.reports.findings import count
from reconciler.reports.terminal import Line, escape

if TYPE_CHECKING:
    from reconciler.sandbox import Result, Sandbox

_File = Annotated[Path, typer.Option("--sandbox", metavar="FILE", help="The sandbox file.")]
_Caller = Annotated[str | None, typer.Option("--as", metavar="PRINCIPAL", help="Who is calling. Default: the admin.")]


def sql(
    sandbox: _File,
    statements: Annotated[str | None, typer.Argument(metavar="[STATEMENTS]", help="Separated by semicolons.")] = None,
    file: Annotated[Path | None, typer.Option("--file", metavar="SQL", help="Read the statements from a file.")] = None,
    caller: _Caller = None,
    output: Output = Format.TEXT,
) -> ExitCode:
    """Run statements, and print the last one's rows. Makes the sandbox file if it is new."""
    if (statements is None) == (file is None):
        raise ReconcilerError(
            error(codes.USAGE, "Give either statements or --file.", "See `reconciler sandbox sql --help`.")
        )
    if statements and re.fullmatch(r"\S+\.sql", statements):
        raise ReconcilerError(
            error(codes.USAGE, f"{statements} is read as a statement.", f"Write --file {statements}.")
        )
    result = run_script(sandbox, read_script(file) if file else statements or "", str(file or "<statements>"), caller)
    if output is Format.JSON and len(set(result.columns)) < len(result.columns):
        raise ReconcilerError(error(codes.USAGE, "Two columns of the result have one name.", "Rename one with AS."))
    emit(output, [dict(zip(result.columns, row, strict=True)) for row in result.rows], _table(result, sandbox))
    return ExitCode.OK


def serve(
    sandbox: _File,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 0,
    caller: _Caller = None,
    log: Annotated[Path | None, typer.Option(metavar="FILE", help="Gets a JSON line for each request.")] = None,
    latency: Annotated[
        int, typer.Option(min=0, max=600_000, metavar="MILLISECONDS", help="Added to each request.")
    ] = 0,
    fault: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND[:TEXT]", help="Strikes once, at the first statement or path that holds TEXT. Repeatable."
        ),
    ] = None,
    quirk: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Give the less friendly answer to an open question, or to `all`. Repeatable."
        ),
    ] = None,
    in_memory: Annotated[
        bool, typer.Option("--in-memory", help="Serve a copy, which is quicker. The file stays as it is.")
    ] = False,
) -> ExitCode:
    """Serve the sandbox on loopback until stopped. First prints its host, token and warehouse id as JSON."""
    from reconciler.sandbox import Fault, Server, parse_quirks

    stop = threading.Event()
    with (
        open_sandbox(sandbox) as opened,
        opened.copy() if in_memory else nullcontext(opened) as served,
        stopping_on_signals(stop),
        Server(
            served,
            port=port,
            caller=caller,
            log=log,
            faults=map(Fault.parse, fault or ()),
            latency_seconds=latency / 1000,
            quirks=parse_quirks(quirk or ()),
        ) as server,
    ):
        sys.stdout.write(json.dumps({"host": server.host, "token": server.token, "warehouse_id": server.warehouse_id}))
        print(flush=True)
        stop.wait()
    return ExitCode.OK


@contextmanager
def open_sandbox(path: Path, *, create: bool = False, script_name: str | None = None) -> Iterator["Sandbox"]:
    from reconciler.sandbox import Sandbox, SandboxError  # DuckDB and sqlglot are slow to import

    if not create and not os.path.lexists(path):
        advice = f"Make it with `reconciler sandbox sql --sandbox {path} --file SEED.sql`."
        raise ReconcilerError(error(codes.SANDBOX, f"There is no sandbox at {path}.", advice))
    try:
        with Sandbox.open(path, create=create) as sandbox:
            yield sandbox
    except SandboxError as fault:
        source = Source(script_name, fault.line) if script_name and fault.line else None
        raise ReconcilerError(error(codes.SANDBOX, str(fault), None, source)) from None


def run_script(path: Path, script: str, script_name: str, caller: str | None) -> "Result":
    """A script that fails leaves no new file behind."""
    is_new = not os.path.lexists(path)
    with suppress(OSError):  # opening it says what is wrong
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open_sandbox(path, create=True, script_name=script_name) as sandbox:
            result = sandbox.run_script(script, caller=caller)
    except BaseException:
        if is_new and os.path.lexists(path):
            path.unlink()
        raise
    if is_new:
        structlog.get_logger().info("made a sandbox", file=str(path), script=script_name)
    return result


def read_script(path: Path) -> str:
    try:
        raw = path.read_bytes()
        return raw.decode(encoding_of(raw))
    except (OSError, UnicodeDecodeError) as fault:
        why = fault.strerror if isinstance(fault, OSError) else "it is not UTF-8"
        message = f"The SQL file {path} cannot be read: {why}."
        raise ReconcilerError(error(codes.UNREADABLE_FILE, message, "Check its path and encoding.")) from None


def _table(result: "Result", path: Path) -> Iterator[Line]:
    rows = [list(map(_cell, row)) for row in (result.columns, *result.rows)] if result.columns else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for index, row in enumerate(rows):
        yield [("  ".join(map(str.ljust, row, widths)).rstrip(), "" if index else "bold")]
    yield [(f"{count(len(result.rows), 'row') + ' from' if rows else 'Done in'} sandbox {path}.", "dim")]


def _cell(value: object) -> str:
    return "NULL" if value is None else escape(value if isinstance(value, str) else json.dumps(value))

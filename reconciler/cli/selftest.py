"""`reconciler selftest`."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from reconciler import __version__
from reconciler.cli.options import ExitCode, Format
from reconciler.cli.output import emit
from reconciler.cli.signals import stopping_on_signals
from reconciler.cli.target import open_target
from reconciler.formats.documents import new_document
from reconciler.model import codes
from reconciler.model.contract import Environment
from reconciler.model.findings import Finding, ReconcilerError, error
from reconciler.model.names import identifier_error, object_name_error
from reconciler.model.roles import Role
from reconciler.reports import findings, terminal
from reconciler.selftest.checks import CheckStatus, Result
from reconciler.unity.errors import UnityError

if TYPE_CHECKING:
    from reconciler.unity.connection import Workspace

_STYLE = {
    CheckStatus.PASSED: "green",
    CheckStatus.DIFFERS: "yellow",
    CheckStatus.FAILED: "bold red",
    CheckStatus.NOT_TRIED: "dim",
}


def run_selftest(
    main: Callable[[Sequence[str]], int],
    catalog: str,
    group: str,
    profiles: Mapping[Role, str],
    sandbox: Path | None,
    output: Format,
    *,
    makes_tags: bool,
) -> ExitCode:
    """`main` runs a command line, as the installed command does."""
    for option, problem in (("--catalog", object_name_error(catalog)), ("--group", identifier_error(group))):
        if problem:
            raise ReconcilerError(
                error(codes.USAGE, f"The name after {option} {problem}.", "Give it without backticks.")
            )
    if sandbox and profiles:
        raise ReconcilerError(error(codes.USAGE, "--sandbox has only its admin.", "Use `sandbox serve --as` for each."))
    results: list[Result] = []
    found: Sequence[Finding] = ()
    stream = sys.stdout if output is Format.TEXT else sys.stderr
    try:
        _run(
            main,
            catalog.lower(),
            group,
            profiles,
            sandbox,
            results,
            lambda lines: terminal.show(lines, stream),
            makes_tags,
        )
    except KeyboardInterrupt:
        found = [error(codes.INTERRUPTED, "Interrupted. Nothing is left behind.")]
    except ReconcilerError as problem:
        found = problem.findings
    except UnityError as problem:
        found = [error(codes.UNREACHABLE, f"The workspace did not answer as it should: {problem}.", "Try again.")]
    works = not found and all(result.status is not CheckStatus.FAILED for result in results)
    terminal.show(findings.standalone(found), sys.stderr)
    terminal.show(_verdict(results, works=works, finished=not found), stream)
    if output is Format.JSON:
        nameless = (replace(each, message="The test did not finish. See stderr.", suggestion=None) for each in found)
        checks = [{key: value for key, value in asdict(each).items() if key != "detail"} for each in results]
        emit(output, new_document("selftest", nameless, version=__version__, works=works, checks=checks), [])
    return ExitCode.OK if works else ExitCode.FAILED


def _run(
    main: Callable[[Sequence[str]], int],
    catalog: str,
    group: str,
    profiles: Mapping[Role, str],
    sandbox: Path | None,
    results: list[Result],
    show: Callable[[Iterator[terminal.Line] | list[terminal.Line]], None],
    makes_tags: bool,
) -> None:
    from reconciler.selftest.scratch import Scratch, new_schema  # the SDK is slow to import
    from reconciler.selftest.suite import CHECKS, in_new_schema

    stop = threading.Event()
    with ExitStack() as stack:
        opened = stack.enter_context(open_target(Environment(), sandbox))
        identities = {role: (name, _sign_in(role, name, opened.workspace, stack)) for role, name in profiles.items()}
        if len({opened.workspace.caller, *(each.caller for _, each in identities.values())}) <= len(identities):
            advice = "Give each profile a principal of its own, and run as yet another."
            raise ReconcilerError(error(codes.USAGE, "Two of the identities are the same principal.", advice))
        flags = ["--sandbox", str(sandbox)] if sandbox else []
        scratch = Scratch(opened.workspace, new_schema(catalog), group, main, stop, flags, identities, makes_tags)
        show([findings.heading("Self-test in", opened.target, opened.connection), [f"Schema: {scratch.schema}"], []])
        with stopping_on_signals(stop), in_new_schema(scratch):
            for check in CHECKS:
                results.append(check.run(scratch))
                show(_lines(results[-1]))


def _sign_in(role: Role, profile: str, first: "Workspace", stack: ExitStack) -> "Workspace":
    from reconciler.selftest.scratch import signed_in_with

    with signed_in_with(profile):
        workspace = stack.enter_context(open_target(Environment(warehouse_id=first.warehouse.id), None)).workspace
    if workspace.metastore != first.metastore:
        raise ReconcilerError(
            error(codes.WRONG_TARGET, f"--{role}-profile is for another metastore.", "Check its host.")
        )
    return workspace


def _lines(result: Result) -> Iterator[terminal.Line]:
    label = (f"{result.status.replace('-', ' '):<10}", _STYLE[result.status])
    yield [
        label,
        (result.name, "bold"),
        f": {'expected that ' * (result.status is not CheckStatus.PASSED)}{result.expected}",
    ]
    seen = result.seen and f"Seen: {result.seen}. {result.detail or ''}".rstrip()
    for line in (seen, result.meaning) if result.status is not CheckStatus.PASSED else ():
        yield from [[f"{'':<10}{line}"]] if line else []


def _verdict(results: Sequence[Result], *, works: bool, finished: bool) -> Iterator[terminal.Line]:
    counts = {status.replace("-", " "): sum(result.status is status for result in results) for status in CheckStatus}
    totals = ", ".join(f"{number} {status}" for status, number in counts.items() if number)
    verdict = f"The reconciler can{'' if works else 'not'} work here" if finished else "The test did not finish"
    yield []
    yield [(f"{verdict}{f': {totals}' if totals else ''}.", "bold green" if works else "bold red")]

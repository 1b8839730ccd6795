"""`reconciler test`: each function's tests, on a sandbox in memory."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from reconciler.cli.options import DEFAULT_PATHS, Env, ExitCode, Paths, ReportFormat, ReportOutput, UnusedSandboxFile
from reconciler.cli.output import emit
from reconciler.cli.sandbox import read_script
from reconciler.contracts import Contracts, load
from reconciler.formats.documents import new_document
from reconciler.model import codes
from reconciler.model.display import shown
from reconciler.model.findings import Finding, Level, ReconcilerError, Source, error
from reconciler.model.functions import Definition, FunctionTest, callees, in_waves
from reconciler.model.names import FullName
from reconciler.reports import findings
from reconciler.reports.terminal import Line
from reconciler.unity import function_tests

if TYPE_CHECKING:
    from reconciler.sandbox import Sandbox

_ANYONE = "reconciler-test@example.com"
_NOT_LOCAL = ("SANDBOX_CANNOT_RUN_LOCALLY", "SANDBOX_UNSUPPORTED")
_STYLE = {"passed": "green", "failed": "bold red", "not-run": "yellow"}


def test(
    paths: Paths = None, env: Env = None, output: ReportOutput = ReportFormat.TEXT, _: UnusedSandboxFile = None
) -> ExitCode:
    """Run each function's tests on a temporary sandbox.

    Needs no credentials. Exits 2 if one fails, and 1 if one cannot be run locally.
    """
    contracts = load(paths or DEFAULT_PATHS, env)
    ran = list(_run_all(contracts)) if any(contract.function_tests for contract in contracts.objects) else []
    found = [finding for _, finding in ran if finding]
    results = [result for result, _ in ran]
    emit(
        output,
        new_document("test", found, environment=contracts.environment.name, tests=results),
        _lines(results, found),
    )
    statuses = {result["status"] for result in results}
    return ExitCode.FAILED if "not-run" in statuses else ExitCode.DIFFERENCES if "failed" in statuses else ExitCode.OK


def _run_all(contracts: Contracts) -> Iterator[tuple[dict[str, Any], Finding | None]]:
    from reconciler.sandbox import Sandbox  # DuckDB and sqlglot are slow to import

    project = (*contracts.objects, *contracts.elsewhere.values())
    definitions = {each.name: each.function.value for each in project if each.function and each.function.value}
    with Sandbox.open(None) as sandbox:
        _seed(sandbox, contracts)
        undefined = _define(sandbox, definitions)
        for contract in contracts.objects:
            for function_test, source in contract.function_tests:
                name = contract.name
                status, actual, detail = (
                    ("not-run", None, undefined[name])
                    if name in undefined
                    else _try(sandbox, name, definitions[name], function_test)
                )
                call = _in_words(name, function_test)
                result = {
                    "function": str(name),
                    "source": str(source),
                    "call": call,
                    "expected": function_test.expected,
                    "actual": actual,
                    "status": status,
                }
                yield result, None if status == "passed" else _finding(name, source, call, status, detail)


def _seed(sandbox: "Sandbox", contracts: Contracts) -> None:
    """A function may look something up in a table, or rely on one group being in another."""
    from reconciler.sandbox import SandboxError

    if seed := contracts.environment.sandbox_seed:
        try:
            sandbox.run_script(read_script(seed))
        except SandboxError as problem:
            raise ReconcilerError(
                error(codes.SANDBOX, str(problem), None, Source(str(seed), problem.line or 1))
            ) from None


def _define(sandbox: "Sandbox", definitions: dict[FullName, Definition]) -> dict[FullName, str]:
    """Returns those that could not be created, with the reason."""
    from reconciler.sandbox import SandboxError

    undefined: dict[FullName, str] = {}
    for wave in in_waves({name: definition.body for name, definition in definitions.items()}):
        for name in wave:
            if broken := sorted(callees(name, definitions[name].body) & undefined.keys()):
                undefined[name] = (
                    f"it calls {broken[0]}: {undefined[broken[0]]}"  # the seed's older one must not stand in
                )
                continue
            try:
                sandbox.run_script(function_tests.define(name, definitions[name]))
            except SandboxError as problem:
                undefined[name] = str(problem)
    return undefined


def _try(
    sandbox: "Sandbox", name: FullName, definition: Definition, function_test: FunctionTest
) -> tuple[str, object, str]:
    """The status, the result, and what to say if it did not pass."""
    from reconciler.sandbox import SandboxError

    user = function_test.user or _ANYONE
    try:
        sandbox.run_script(function_tests.add_user(user))
        new = [
            g
            for g in dict.fromkeys(function_test.groups)
            if not sandbox.run_script(function_tests.is_member(g), caller=user).rows[0][0]
        ]
        sandbox.run_script(";".join(function_tests.join(user, group) for group in new))
        try:
            ((actual, is_expected),) = sandbox.run_script(
                function_tests.call(name, definition, function_test), caller=user
            ).rows
        finally:
            sandbox.run_script(";".join(function_tests.leave(user, group) for group in new))
    except SandboxError as problem:
        return "not-run" if any(sign in str(problem) for sign in _NOT_LOCAL) else "failed", None, str(problem)
    return (
        "passed" if is_expected else "failed",
        actual,
        f"it gave {_value(actual)}, not {_value(function_test.expected)}",
    )


def _finding(name: FullName, source: Source, call: str, status: str, detail: str) -> Finding:
    code, verdict = (codes.TEST_NOT_RUN, "could not be run") if status == "not-run" else (codes.TEST_FAILED, "failed")
    return Finding(code, Level.ERROR, f"{call} {verdict}: {detail.rstrip('.')}.", None, name, source=source)


def _in_words(name: FullName, function_test: FunctionTest) -> str:
    who = ", ".join(map(shown, filter(None, (function_test.user, *function_test.groups))))
    return f"{name}({', '.join(map(_value, function_test.arguments))}) for {who or 'anyone'}"


def _value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _lines(results: Sequence[dict[str, Any]], found: Sequence[Finding]) -> Iterator[Line]:
    for result in results:
        yield [
            (f"{result['status']:<8}", _STYLE[result["status"]]),
            result["call"],
            (f" is {_value(result['expected'])}", "dim"),
        ]
    yield from findings.standalone(found)
    counts = {status: sum(result["status"] == status for result in results) for status in _STYLE}
    totals = ", ".join(f"{number:,} {status.replace('-', ' ')}" for status, number in counts.items() if number)
    yield [(f"On a temporary sandbox: {totals}." if results else "No function has tests.", "bold")]

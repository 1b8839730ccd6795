"""`reconciler check`: quality rules, on live tables or on a file."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from reconciler.cli.options import DEFAULT_PATHS, Env, ExitCode, Paths, ReportFormat, ReportOutput, SandboxFile
from reconciler.cli.output import emit
from reconciler.cli.target import open_target
from reconciler.contracts import load
from reconciler.formats.documents import new_document
from reconciler.model import codes
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level, ReconcilerError, error, is_complete
from reconciler.model.quality import Quality, Severity
from reconciler.quality.live import Checked, check_tables
from reconciler.quality.personal import with_personal
from reconciler.quality.results import ContractError
from reconciler.quality.running import run, with_examples
from reconciler.reports import findings
from reconciler.reports.terminal import Line

DataFile = Annotated[
    Path | None, typer.Option("--data", metavar="FILE", help="Check this CSV or Parquet file, offline.")
]


def check(
    paths: Paths = None,
    data: DataFile = None,
    env: Env = None,
    sandbox: SandboxFile = None,
    output: ReportOutput = ReportFormat.TEXT,
) -> ExitCode:
    """Run the quality rules on live tables or a file.

    Freshness SLAs are checked too. Exits 2 on violations.
    """
    contracts = load(paths or DEFAULT_PATHS, env)
    contracts = contracts if data is None else with_personal(contracts)  # only a file gives examples
    ruled = [contract for contract in contracts.objects if contract.quality]
    place: dict[str, object]
    if data is not None:
        results, place = [_check_file(ruled, data)], {"data": str(data)}
        heading: Line = [(f"Data checks on the file {data}", "bold")]
    else:
        project = {**contracts.elsewhere, **{each.name: each for each in contracts.objects}}
        with open_target(contracts.environment, sandbox) as opened:
            results = check_tables(ruled, project, opened.workspace.reader, datetime.now(UTC))
        place = {"target": asdict(opened.target), "connection": asdict(opened.connection)}
        heading = findings.heading("Data checks in", opened.target, opened.connection)
    found = [*(finding for result in results for finding in _findings(result)), *contracts.findings]
    document = new_document("check", found, complete=is_complete(found), **place, tables=list(map(_encoded, results)))
    emit(output, document, _lines(heading, results, found))
    if not is_complete(found):
        return ExitCode.FAILED
    return ExitCode.DIFFERENCES if any(_status(result) == "failed" for result in results) else ExitCode.OK


def _check_file(ruled: Sequence[Contract], path: Path) -> Checked:
    from reconciler.quality.files import opened  # DuckDB is slow to import

    ruled = [each for each in map(Contract.as_loaded, ruled) if each.quality and each.quality.judges_frames]
    if len(ruled) != 1:
        message = f"--data is checked against one bundle with quality rules, and the paths hold {len(ruled)}."
        raise ReconcilerError(error(codes.USAGE, message, "Give that bundle's prefix."))
    quality = ruled[0].quality or Quality()
    try:
        with opened(path, quality) as (data, notes):
            ran = run(quality, data)
            checked = Checked(ruled[0], ran.rows, with_examples(ran, data, ran.found))
            checked.findings += (replace(note, securable=ruled[0].name) for note in notes)
    except ContractError as problem:
        raise ReconcilerError(error(codes.BAD_DATA_FILE, f"{path}: {problem}")) from None
    checked.note_unchecked(ran.assessment)
    for rule in ran.assessment.links:
        message = f"The rule '{rule.name}' was not checked: it takes the table {rule.parent}."
        checked.say(codes.NOT_CHECKED, Level.NOTE, message, "Check the live table.", rule)
    return checked


def _status(result: Checked) -> str:
    if any(violation.severity is not Severity.WARN for violation in result.violations):
        return "failed"
    return "passed" if is_complete(result.findings) else "not-checked"


def _is_hidden(result: Checked) -> bool:
    return any(found.code == codes.DATA_HIDDEN and found.level is Level.WARNING for found in result.findings)


def _findings(result: Checked) -> Iterator[Finding]:
    for each in result.violations:
        level = Level.WARNING if each.severity is Severity.WARN else Level.ERROR
        yield Finding(codes.VIOLATION, level, str(each), None, result.contract.name, each.column, each.source)
    yield from result.findings


def _encoded(result: Checked) -> dict[str, Any]:
    return {
        "securable": str(result.contract.name),
        "version": result.contract.version,
        "status": _status(result),
        "rows": result.rows,
        "data_hidden": _is_hidden(result),
        "violations": [{**asdict(each), "source": each.source and str(each.source)} for each in result.violations],
    }


def _lines(heading: Line, results: Sequence[Checked], found: Sequence[Finding]) -> Iterator[Line]:
    yield heading
    by_table = findings.by_object(found)
    for result in results:
        if result.rows is not None:
            status = _status(result)
            seen = f"{findings.count(result.rows, 'row')}{', as the caller sees them' if _is_hidden(result) else ''}"
            style = "green" if status == "passed" else "bold red"
            yield []
            yield [(str(result.contract.name), "bold"), (f"  {status.replace('-', ' ')}", style), (f"  {seen}", "dim")]
            yield from findings.under_object(by_table.get(result.contract.name, ()))
    yield from findings.about_the_run(found)
    statuses = list(map(_status, results))
    totals = ", ".join(f"{statuses.count(status):,} {status.replace('-', ' ')}" for status in sorted(set(statuses)))
    yield []
    yield [
        (f"{findings.count(len(results), 'table')}: {totals}." if results else "No table has quality rules.", "bold")
    ]

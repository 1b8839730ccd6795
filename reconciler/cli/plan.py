"""`reconciler plan` and `reconciler drift`."""

import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from reconciler.cli.options import (
    DEFAULT_PATHS,
    BaseRef,
    DbtManifest,
    DocumentFormat,
    DocumentOutput,
    Env,
    ExitCode,
    Paths,
    SandboxFile,
)
from reconciler.cli.output import emit
from reconciler.cli.target import connecting_to
from reconciler.contracts.discovery import is_contract_file
from reconciler.engine.plan import check_drift, make_plan
from reconciler.formats import plan_file
from reconciler.formats.documents import encode_plan
from reconciler.model import codes
from reconciler.model.findings import Level, ReconcilerError, error
from reconciler.planning.drift import differences
from reconciler.reports import terminal, text


class Adapter(StrEnum):
    DATABRICKS = "databricks"


class FailOn(StrEnum):
    WARNING = "warning"
    ERROR = "error"


Members = Annotated[
    bool | None,
    typer.Option(
        "--members/--no-members", help="List each group's members in the access diff. Default: if they are few."
    ),
]


def plan(
    paths: Paths = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the plan, for review and apply.")] = None,
    detailed_exitcode: Annotated[
        bool, typer.Option("--detailed-exitcode", help="Exit 2 if changes are pending, and 3 if apply would refuse.")
    ] = False,
    base: BaseRef = None,
    changed: Annotated[
        bool, typer.Option("--changed", help="With --base: read only the objects whose contracts have changed.")
    ] = False,
    restore: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Undo what was closed by hand on this table, schema or catalog. Repeatable."),
    ] = None,
    members: Members = None,
    dbt: DbtManifest = None,
    env: Env = None,
    sandbox: SandboxFile = None,
    output: DocumentOutput = DocumentFormat.TEXT,
    _: Annotated[Adapter | None, typer.Option("--adapter", help="Accepted for ContractForge's scripts.")] = None,
) -> ExitCode:
    """Show what would change in Unity Catalog.

    Compares the contracts with the catalog, and writes nothing to it.
    """
    _check_out(out)
    if changed and base is None:
        raise ReconcilerError(error(codes.USAGE, "--changed needs --base.", "Add --base reconciler/applied/ENV."))
    if changed and restore:
        advice = "Leave out --changed, and give the bundle's path to read less."
        raise ReconcilerError(error(codes.USAGE, "--restore is for objects whose contracts have not changed.", advice))
    made = make_plan(
        paths or DEFAULT_PATHS,
        env,
        base,
        connecting_to(sandbox),
        restore or (),
        changed_only=changed,
        members=members,
        dbt=dbt,
    )
    comparison, document = made.comparison, encode_plan(made, "plan")
    if out is not None:
        plan_file.save(document, out)
    emit(output, document, text.plan_lines(made, document["digest"]))
    if output is DocumentFormat.TEXT and comparison.enforced and not comparison.blockers:
        terminal.show([[_next_step(out, sandbox, document["digest"] if comparison.elevated else None)]], sys.stdout)
    if detailed_exitcode and comparison.blockers:
        return ExitCode.REFUSED
    if not comparison.complete:
        return ExitCode.FAILED
    return ExitCode.DIFFERENCES if detailed_exitcode and comparison.enforced else ExitCode.OK


def drift(
    paths: Paths = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the report, for `show`.")] = None,
    fail_on: Annotated[FailOn, typer.Option(help="The lowest level of drift that exits 2.")] = FailOn.WARNING,
    base: BaseRef = None,
    members: Members = None,
    dbt: DbtManifest = None,
    env: Env = None,
    sandbox: SandboxFile = None,
    output: DocumentOutput = DocumentFormat.TEXT,
) -> ExitCode:
    """Report where Unity Catalog differs from the contracts.

    Writes nothing to it.
    """
    _check_out(out)
    report, failed = check_drift(paths or DEFAULT_PATHS, env, base, connecting_to(sandbox), members, dbt)
    document = encode_plan(report, "drift")
    if out is not None:
        plan_file.save(document, out)
    emit(output, document, text.drift_lines(report))
    if failed:
        return ExitCode.FAILED
    failing = any(finding.level.rank >= Level(fail_on).rank for finding in differences(report.comparison))
    return ExitCode.DIFFERENCES if failing else ExitCode.OK


def _check_out(out: Path | None) -> None:
    if out is not None and is_contract_file(out) and not plan_file.is_saved_output(out):
        message = f"--out would overwrite the contract {out}."
        raise ReconcilerError(
            error(codes.USAGE, message, "Give a name such as plan.json. To plan one file, leave out --out.")
        )


def _next_step(out: Path | None, sandbox: Path | None, digest: str | None) -> str:
    if out is None:
        return "Save it with --out FILE to apply it."
    flags = [*(["--sandbox", str(sandbox)] if sandbox else []), *(["--approve", digest] if digest else [])]
    return f"To apply: {shlex.join(['reconciler', 'apply', str(out), *flags])}"

"""`reconciler plan` and `reconciler drift`. They are handed the reader, and nothing that writes."""

import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from reconciler import clock
from reconciler.analysis.guardrails.evaluate import waived
from reconciler.cli.options import (
    DEFAULT_PATHS,
    BaseRef,
    DocumentFormat,
    DocumentOutput,
    Env,
    ExitCode,
    Paths,
    SandboxFile,
)
from reconciler.cli.output import emit
from reconciler.cli.target import OpenTarget, open_when_needed
from reconciler.contracts import load
from reconciler.contracts.discovery import is_contract_file
from reconciler.engine.base import history_from, ledger_in_force, stale
from reconciler.engine.comparison import Comparer
from reconciler.formats import plan_file
from reconciler.formats.documents import encode_plan
from reconciler.git.history import ProjectHistory
from reconciler.git.repository import Repository
from reconciler.model import codes
from reconciler.model.approval import ApprovalKind
from reconciler.model.findings import Finding, Level, ReconcilerError, error
from reconciler.model.plan import Comparison, Inputs, Plan
from reconciler.planning.compare import has_bad_input
from reconciler.planning.drift import as_drift, differences, ranked
from reconciler.planning.history import restoring
from reconciler.reports import terminal, text

_NO_LEDGER = Finding(
    codes.NO_LEDGER,
    Level.NOTE,
    "With no ledger, whoever can push can move the base's tag, and so change who counts as a reviewer or an author. "
    "They can also delete the comment that marks an approval as used.",
    "See 'The ledger' in docs/github.md.",
)
_LEDGER_BEHIND = Finding(
    codes.LEDGER_BEHIND,
    Level.NOTE,
    "The ledger does not have these contracts yet. The elevated job records them, with nothing to approve.",
)


class Adapter(StrEnum):
    DATABRICKS = "databricks"


class FailOn(StrEnum):
    WARNING = "warning"
    ERROR = "error"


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
    made = make_plan(paths or DEFAULT_PATHS, env, sandbox, base, restore or (), changed_only=changed)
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
    env: Env = None,
    sandbox: SandboxFile = None,
    output: DocumentOutput = DocumentFormat.TEXT,
) -> ExitCode:
    """Report where Unity Catalog differs from the contracts.

    Writes nothing to it.
    """
    _check_out(out)
    made = _compare_with_target(paths or DEFAULT_PATHS, env, sandbox, base, for_drift=True)
    report = replace(made, comparison=ranked(as_drift(made.comparison)))
    document = encode_plan(report, "drift")
    if out is not None:
        plan_file.save(document, out)
    emit(output, document, text.drift_lines(report))
    if not report.comparison.complete or has_bad_input(made.comparison):
        return ExitCode.FAILED
    failing = any(finding.level.rank >= Level(fail_on).rank for finding in differences(report.comparison))
    return ExitCode.DIFFERENCES if failing else ExitCode.OK


def make_plan(
    paths: Sequence[str],
    env: str | None,
    sandbox: Path | None,
    base: str | None,
    restore: Sequence[str] = (),
    *,
    changed_only: bool = False,
) -> Plan:
    return refuse_bad_input(_compare_with_target(paths, env, sandbox, base, restore, changed_only=changed_only))


def refuse_bad_input(made: Plan) -> Plan:
    if has_bad_input(made.comparison):
        raise ReconcilerError(*(found for found in made.comparison.findings if found.level is not Level.NOTE))
    return made


def _compare_with_target(
    paths: Sequence[str],
    env: str | None,
    sandbox: Path | None,
    ref: str | None,
    restore: Sequence[str] = (),
    *,
    for_drift: bool = False,
    changed_only: bool = False,
) -> Plan:
    contracts = load(paths, env, with_history=ref is not None)
    with open_when_needed(contracts.environment, sandbox) as connect:
        ledger = ledger_in_force(contracts, connect) if ref or contracts.environment.ledger else None
        history = history_from(contracts, paths, ref, ledger)
        return compared(history, paths, connect(), restore, for_drift=for_drift, changed_only=changed_only)


def compared(
    history: ProjectHistory,
    paths: Sequence[str],
    opened: OpenTarget,
    restore: Sequence[str] = (),
    *,
    for_drift: bool = False,
    changed_only: bool = False,
) -> Plan:
    contracts, base = history.contracts, history.base
    touched = history.touched.as_of(contracts, clock.today()) if changed_only and history.touched else None
    comparer = Comparer(opened.workspace.reader.remembering(), contracts, contracts.environment, clock.today())
    governed, of_globs = comparer.governed(touched)
    restores = restoring(restore, [contract.name for contract in governed])
    comparison, _ = comparer.compare(governed, restores=restores, for_drift=for_drift)
    comparison = replace(
        comparison,
        findings=(
            *comparison.findings,
            *(waived(found, contracts.guardrails, clock.today()) for found in of_globs),
            *contracts.findings,
            *(stale(base, contracts) if for_drift and base else ()),
            *(() if for_drift else _about_the_ledger(history, comparison)),
            *([_about_the_scope(narrowed=touched is not None)] if changed_only else []),
        ),
    )
    repository = Repository.around(contracts.roots[0])
    project = Path(os.path.relpath(contracts.roots[0], repository.top if repository else Path.cwd())).as_posix()
    inputs = Inputs(tuple(paths), repository.commit("HEAD") if repository else None, base, project, touched is not None)
    return Plan(opened.target, opened.connection, inputs, comparison, contracts.environment.approval.via)


def _check_out(out: Path | None) -> None:
    if out is not None and is_contract_file(out) and not plan_file.is_saved_output(out):
        message = f"--out would overwrite the contract {out}."
        raise ReconcilerError(
            error(codes.USAGE, message, "Give a name such as plan.json. To plan one file, leave out --out.")
        )


def _about_the_ledger(history: ProjectHistory, comparison: Comparison) -> list[Finding]:
    if not comparison.elevated:
        return [_LEDGER_BEHIND] if history.ledger_is_behind else []
    is_at_risk = history.ledger is None and history.contracts.environment.approval.via is not ApprovalKind.DIGEST
    return [_NO_LEDGER] if is_at_risk else []


def _about_the_scope(*, narrowed: bool) -> Finding:
    message = (
        "Only objects whose contracts changed since the base were compared. Any other may have drifted."
        if narrowed
        else "Everything was compared, since there is no usable base or a safeguard has changed."
    )
    return Finding(codes.CHANGED_ONLY, Level.NOTE, message)


def _next_step(out: Path | None, sandbox: Path | None, digest: str | None) -> str:
    if out is None:
        return "Save it with --out FILE to apply it."
    flags = [*(["--sandbox", str(sandbox)] if sandbox else []), *(["--approve", digest] if digest else [])]
    return f"To apply: {shlex.join(['reconciler', 'apply', str(out), *flags])}"

"""`reconciler apply`."""

import sys
import threading
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from reconciler.applying import gate
from reconciler.applying.apply import Options, apply_plan
from reconciler.cli.options import DEFAULT_PATHS, Env, ExitCode, Format, Output, SandboxFile
from reconciler.cli.output import ApplyProgress, emit
from reconciler.cli.planning import make_plan, today
from reconciler.cli.signals import stopping_on_signals
from reconciler.cli.target import open_target
from reconciler.contracts import Contracts, load
from reconciler.model.changes import Lane
from reconciler.model.findings import ReconcilerError, RefusedError, Source, error
from reconciler.model.plan import WRONG_TARGET, ApplyResult, Plan
from reconciler.planning import plan_file
from reconciler.planning.documents import decode_plan, encode_plan, encode_result
from reconciler.reports import terminal, text


def apply(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A saved plan. With none, on a terminal: plan and ask.")
    ] = None,
    approve: Annotated[str | None, typer.Option(metavar="DIGEST", help="The digest of the reviewed plan.")] = None,
    lane: Annotated[
        Lane, typer.Option(help="standard writes only what needs no approval; elevated writes everything.")
    ] = Lane.ELEVATED,
    env: Env = None,
    sandbox: SandboxFile = None,
    output: Output = Format.TEXT,
) -> ExitCode:
    """Apply a plan, if it is approved and still fits, then read the catalog back. Run it again to resume."""
    if file is None or file.is_dir():
        saved, digest = _plan_and_ask(file, env, sandbox, lane)
        approve = approve or digest
    else:
        saved, digest = _read_plan(file)
    gate.check_approval(saved.comparison, digest, approve, lane)
    contracts = _load_again(saved, env)
    gate.check_environment(saved.comparison, contracts.environment, lane)

    stop = threading.Event()
    try:
        with open_target(contracts.environment, sandbox) as opened, ApplyProgress() as progress:
            gate.check_target(saved.target, opened.target)
            options = Options(lane, today(), opened.settle_seconds, progress, stop)
            with stopping_on_signals(stop):
                done = apply_plan(saved.comparison, contracts.tables, contracts.environment, opened.workspace, options)
    except ReconcilerError as fault:
        if any(finding.code == WRONG_TARGET for finding in fault.findings):
            raise RefusedError(*fault.findings) from None
        raise
    result = ApplyResult(opened.target, opened.connection, digest, *done)
    emit(output, encode_result(result), text.result_lines(result))
    return ExitCode.OK if result.succeeded else ExitCode.FAILED


def _load_again(saved: Plan, env: str | None) -> Contracts:
    try:
        return load(saved.inputs.paths, saved.target.environment if env is None else env)
    except ReconcilerError as fault:
        advice = "The plan names this path. Run apply in the folder where plan ran."
        found = (replace(each, suggestion=advice) if each.code == "no-contracts" else each for each in fault.findings)
        raise ReconcilerError(*found) from None


def _read_plan(file: Path) -> tuple[Plan, str]:
    document = plan_file.read(file)
    if document["type"] != "plan":
        message = f"{file} is the output of type '{document['type']}', not a plan."
        raise ReconcilerError(error("bad-plan", message, plan_file.MAKE_ANOTHER, Source(str(file), 1)))
    if edited := plan_file.edit_found_in(document, file):
        raise RefusedError(edited)
    return decode_plan(document), document["digest"]


def _plan_and_ask(folder: Path | None, env: str | None, sandbox: Path | None, lane: Lane) -> tuple[Plan, str]:
    if not (sys.stdin and sys.stdin.isatty()):
        advice = "Save a plan with `reconciler plan --out FILE`, review it, and pass the file."
        raise RefusedError(error("no-approval", "There is no plan file, and no terminal to ask on.", advice))
    made = make_plan([str(folder)] if folder else DEFAULT_PATHS, env, sandbox)
    digest = encode_plan(made, "plan")["digest"]
    terminal.show(text.plan_lines(made, digest), sys.stderr)
    if made.comparison.enforced and not made.comparison.blockers:
        which = "the standard changes" if lane is Lane.STANDARD else "these changes"
        print(f"\nApply {which}? Only 'yes' goes ahead: ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() != "yes":
            raise RefusedError(error("no-approval", "The plan was not approved."))
    return made, digest

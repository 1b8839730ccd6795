"""`reconciler apply`."""

import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from reconciler.cli.options import (
    DEFAULT_PATHS,
    BaseRef,
    ExitCode,
    JournalFile,
    PlanEnv,
    ReportFormat,
    ReportOutput,
    RequireApproval,
    SandboxFile,
)
from reconciler.cli.output import ApplyProgress, emit
from reconciler.cli.signals import stopping_on_signals
from reconciler.cli.target import connecting_to
from reconciler.engine.apply import ApplyRun, Request
from reconciler.engine.plan import make_plan
from reconciler.evidence.journal import Journal
from reconciler.formats.documents import Document, encode_plan, encode_result
from reconciler.model import codes
from reconciler.model.approval import ApprovalKind
from reconciler.model.changes import Lane
from reconciler.model.findings import ReconcilerError, RefusedError, error
from reconciler.reports import terminal, text


def apply(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A saved plan. With none, on a terminal: plan and ask.")
    ] = None,
    approve: Annotated[str | None, typer.Option(metavar="DIGEST", help="The digest of the reviewed plan.")] = None,
    lane: Annotated[
        Lane, typer.Option(help="standard writes only what needs no approval; elevated writes everything.")
    ] = Lane.ELEVATED,
    require_approval: RequireApproval = ApprovalKind.DIGEST,
    base: BaseRef = None,
    tip: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Refuse if its contracts have moved on. Default: the branch's upstream."),
    ] = None,
    journal_file: JournalFile = None,
    env: PlanEnv = None,
    sandbox: SandboxFile = None,
    output: ReportOutput = ReportFormat.TEXT,
) -> ExitCode:
    """Apply a plan, if it is approved and still fits.

    It then reads the catalog back. Run it again to resume.
    """
    if file is not None and str(file).startswith("sha256:") and not file.exists():
        raise ReconcilerError(
            error(codes.USAGE, f"{file} is a digest, not a plan.", "Write: apply FILE --approve DIGEST.")
        )
    with closing(Journal(journal_file)) as journal:
        apply_run = ApplyRun(Request(approve, lane, require_approval, base, tip, env, connecting_to(sandbox)), journal)
        with apply_run.recorded():
            if file is None or file.is_dir():
                document = _plan(file, apply_run.request)
                apply_run.take(document)
                _ask(apply_run, document["digest"])
            else:
                apply_run.read(file)
            apply_run.authorise()
            with ApplyProgress() as progress:
                result = apply_run.write(progress, stopping_on_signals)
        result = replace(result, findings=(*result.findings, *apply_run.finish(result)))
    emit(output, encode_result(result), text.result_lines(result))
    return ExitCode.OK if result.succeeded else ExitCode.FAILED


def _plan(folder: Path | None, request: Request) -> Document:
    if not (sys.stdin and sys.stdin.isatty()):
        advice = "Save a plan with `reconciler plan --out FILE`, review it, and pass the file."
        raise RefusedError(error(codes.NO_APPROVAL, "There is no plan file, and no terminal to ask on.", advice))
    made = make_plan([str(folder)] if folder else DEFAULT_PATHS, request.env, request.base, request.connect)
    document = encode_plan(made, "plan")
    terminal.show(text.plan_lines(made, document["digest"]), sys.stderr)
    return document


def _ask(apply_run: ApplyRun, digest: str) -> None:
    comparison, request = apply_run.plan.comparison, apply_run.request
    if comparison.enforced and not comparison.blockers:
        which = "the standard changes" if request.lane is Lane.STANDARD else "these changes"
        print(f"\nApply {which}? Only 'yes' goes ahead: ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() != "yes":
            raise RefusedError(error(codes.NO_APPROVAL, "The plan was not approved."))
    apply_run.request = replace(request, approve=request.approve or digest)

"""`reconciler github report` and `reconciler github check-approval`, for steps of a workflow."""

import os
import sys
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Annotated

import structlog
import typer

from reconciler.cli.options import (
    DEFAULT_PATHS,
    BaseRef,
    ContractsPath,
    ExitCode,
    JournalFile,
    PlanEnv,
    RequireApproval,
)
from reconciler.cli.target import connecting_to
from reconciler.contracts.loader import absolute, project_root
from reconciler.engine.apply import ApplyRun, Request
from reconciler.evidence.journal import Journal
from reconciler.formats import documents, plan_file
from reconciler.formats.documents import Document
from reconciler.github.annotations import annotations
from reconciler.github.job import Job, append_to
from reconciler.model import codes
from reconciler.model.approval import ApprovalKind
from reconciler.model.changes import Lane
from reconciler.model.display_names import labelled_plan
from reconciler.model.findings import Finding, Level, ReconcilerError, RefusedError, error
from reconciler.reports import markdown, terminal
from reconciler.reports.render import as_lines, as_markdown

_FULL_PLAN_LATER = (
    "This plan is incomplete, because the reader could not check everything. "
    "The planner's full plan comes for approval after the merge, and may hold more."
)

log = structlog.get_logger()


def report(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The JSON output of any command, failed or not.")],
    comment: Annotated[bool, typer.Option("--comment", help="Keep one comment on the pull request.")] = False,
    issue: Annotated[bool, typer.Option("--issue", help="Open, update or close the drift issue.")] = False,
    contracts: ContractsPath = DEFAULT_PATHS[0],
    env: Annotated[
        str | None, typer.Option(metavar="NAME", help="The environment. Needed with --comment and --issue.")
    ] = None,
    full_plan_later: Annotated[
        bool, typer.Option("--full-plan-later", help="Say of an incomplete plan that approval comes after the merge.")
    ] = False,
) -> ExitCode:
    """Render saved output in the log and the step's summary.

    Also annotates its errors, and sets the step's outputs.
    """
    try:
        document, code = plan_file.read_unedited(file), ExitCode.OK
    except ReconcilerError as problem:  # the step before died, and an old plan or a closed issue must not stand for it
        document, code = documents.new_document("error", problem.findings), ExitCode.FAILED
    terminal.show(as_lines(document), sys.stdout)
    root = os.path.relpath(project_root(contracts), os.environ.get("GITHUB_WORKSPACE") or Path.cwd())
    for line in annotations(documents.decode_findings(document), PurePosixPath(Path(root).as_posix())):
        print(line)
    is_preview = full_plan_later and document["type"] == "plan" and document.get("complete") is False
    render_document = _as_preview if is_preview else as_markdown
    if is_preview:
        print(f"::warning title=incomplete-plan::{_FULL_PLAN_LATER}")
    append_to("GITHUB_STEP_SUMMARY", render_document(document, markdown.SUMMARY_BYTES))
    if document["type"] == "plan":
        comparison = documents.decode_plan(document).comparison
        outputs = {
            "digest": document["digest"],
            "changes": len(comparison.enforced),
            "elevated": len(comparison.elevated),
            "ledger_behind": str(any(found.code == codes.LEDGER_BEHIND for found in comparison.findings)).lower(),
        }
        append_to("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))
    if (comment or issue) and env is None:
        # An error names no environment, and must reach the same comment as the plan that it replaces.
        raise ReconcilerError(error(codes.USAGE, "--comment and --issue need --env.", "Name the environment."))
    if comment:
        _keep_comment(render_document(document, markdown.COMMENT_BYTES), env, contracts)
    if issue:
        _keep_issue(document, env, contracts)
    return code


def check_approval(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A saved plan.")],
    require_approval: RequireApproval = ApprovalKind.DIGEST,
    base: BaseRef = None,
    journal_file: JournalFile = None,
    env: PlanEnv = None,
) -> ExitCode:
    """Check a plan's approvals, with no Databricks credentials. If they fall short, post it on the pull request."""
    with closing(Journal(journal_file)) as journal:
        apply_run = ApplyRun(
            Request(None, Lane.ELEVATED, require_approval, base, None, env, connecting_to(None)), journal
        )
        try:
            with apply_run.recorded(store=False):
                apply_run.read(file)
                apply_run.authorise(before_the_gate=True)
        except RefusedError as refusal:
            append_to("GITHUB_STEP_SUMMARY", markdown.findings_page("Refused", refusal.findings))
            raise RefusedError(*refusal.findings, *_ask_for_approval(apply_run, refusal)) from None
        journal.end("checked", ())
    approved = f"Approved by {', '.join(apply_run.approvers)}." if apply_run.approvers else "No comment is needed."
    terminal.show([[(f"{approved} Apply checks everything again.", "bold green")]], sys.stdout)
    return ExitCode.OK


def _ask_for_approval(apply_run: ApplyRun, refusal: RefusedError) -> list[Finding]:
    """In a comment of its own, once for each digest: an edit would notify no one, and hide what was reviewed."""
    from reconciler.github.api import GitHub
    from reconciler.github.comments import keep_comment, marker

    if not apply_run.awaits_comment or refusal.findings[0].code != codes.NO_APPROVAL:
        return []
    try:
        pull_request = apply_run.approvals(apply_run.contracts).latest
        if pull_request is None:
            return []
        lead = "**This is the plan after the merge, and it is not approved.** Approve it here, then start a new run."
        lead += " If this run had a `restore` input, give the new one the same."
        plan = as_markdown(apply_run.document | {"approval": ApprovalKind.COMMENT})
        mark = marker(
            "approval",
            apply_run.document["digest"],
            apply_run.base and (apply_run.base.commit, apply_run.base.applied_at),
        )
        keep_comment(GitHub(apply_run.job), pull_request.number, mark, f"{lead}\n\n{plan}{_run_link()}", update=False)
    except ReconcilerError as problem:
        return list(problem.findings)
    return [Finding(codes.PLAN_POSTED, Level.NOTE, f"The plan is on pull request #{pull_request.number}.")]


def _as_preview(document: Document, limit: int) -> str:
    """Without the paragraph on how to approve, since the plan to approve is the full one."""
    page = markdown.plan_page(
        labelled_plan(documents.decode_plan(document)), document["digest"], limit, to_approve=False
    )
    return f"> [!WARNING]\n> {_FULL_PLAN_LATER}\n\n{page}"


def _keep_comment(page: str, env: str | None, contracts: str) -> None:
    from reconciler.github.api import GitHub
    from reconciler.github.comments import keep_comment, marker

    github = GitHub(Job.current())
    if (number := github.job.pull_request) is None:
        raise ReconcilerError(error(codes.USAGE, "This run is not for a pull request.", "Leave out --comment."))
    keep_comment(github, number, marker("plan", env, contracts), page + _run_link())


def _keep_issue(document: Document, env: str | None, contracts: str) -> None:
    from reconciler.github.api import GitHub
    from reconciler.github.drift_issue import REPORT_BYTES, DriftCheck, keep_issue

    if document["type"] not in ("drift", "error"):
        raise ReconcilerError(
            error(codes.USAGE, "--issue takes a drift report.", "Use `reconciler drift --format json`.")
        )
    github = GitHub(Job.current())
    drift = documents.decode_plan(document) if document["type"] == "drift" else None
    if drift is not None and drift.target.environment not in (env, None):
        message = f"The report is for the environment '{drift.target.environment}'."
        raise ReconcilerError(error(codes.USAGE, message, "Give the same --env as to drift."))
    whole = drift is not None and absolute(contracts) in map(absolute, drift.inputs.paths)
    findings, page = documents.decode_findings(document), as_markdown(document, REPORT_BYTES) + _run_link()
    check = DriftCheck(env, contracts, findings, drift.comparison if drift else None, whole, page, github.job.url)
    log.info("drift issue", state=keep_issue(github, check))


def _run_link() -> str:
    job = Job.current()
    return f"\n{markdown.link('The run, with its summary and files', job.url)}\n" if job and job.url else ""

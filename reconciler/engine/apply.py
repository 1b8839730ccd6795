"""One run of `apply`: the order of its checks, and the record that it leaves however it ends."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from reconciler import clock
from reconciler.applying import gate
from reconciler.applying.runner import Progress
from reconciler.contracts import Contracts, load
from reconciler.engine.base import history_from, ledger_in_force, ledgers_of
from reconciler.engine.comparison import Comparer
from reconciler.engine.evidence import note_start, store_evidence
from reconciler.engine.execute import Options, apply_plan
from reconciler.engine.recording import Recorder
from reconciler.engine.scopes import effects_of
from reconciler.engine.target import Connect, Interruptible, when_needed
from reconciler.evidence.journal import Journal
from reconciler.formats import plan_file
from reconciler.formats.documents import Document, decode_plan
from reconciler.git.history import ProjectHistory, repository_of
from reconciler.git.repository import Repository, applied_tag
from reconciler.git.tip import check_tip
from reconciler.github.job import Job
from reconciler.model import codes
from reconciler.model.approval import ApprovalKind
from reconciler.model.base import Base, Ledger
from reconciler.model.changes import Lane
from reconciler.model.findings import Finding, Level, ReconcilerError, RefusedError, Source, error
from reconciler.model.plan import ApplyResult, Comparison, Plan
from reconciler.model.state import LiveState

if TYPE_CHECKING:
    from reconciler.github.approvals import Approvals


@dataclass(frozen=True, slots=True)
class Request:
    approve: str | None
    lane: Lane
    required: ApprovalKind
    base: str | None
    tip: str | None
    env: str | None
    connect: Connect


class ApplyRun:
    """Call `read` or `take`, then `authorise`, then `write`, all inside `recorded`; then `finish`."""

    plan: Plan
    document: Document

    def __init__(self, request: Request, journal: Journal) -> None:
        self.request = request
        self.job = Job.current()
        self._journal = journal
        self._has_plan = False
        self._refusal_of_file: Finding | None = None
        self._history: ProjectHistory | None = None
        self._approvals: Approvals | None = None
        self.approvers: list[str] = []
        self.awaits_comment = False
        self._warnings: list[Finding] = []
        note_start(journal, request.lane)

    @contextmanager
    def recorded(self, *, store: bool = True) -> Iterator[None]:
        try:
            yield
        except ReconcilerError as problem:
            refused = isinstance(problem, RefusedError) or any(
                f.code in (codes.WRONG_TARGET, codes.BASE_NOT_BEHIND) for f in problem.findings
            )
            for change in self.plan.comparison.enforced if self._has_plan and refused else ():
                self._journal.outcome(change, "refused", None)
            self._journal.end("refused" if refused else "error", problem.findings)
            more = self._keep(problem.findings) if store else []
            raise (RefusedError if refused else ReconcilerError)(*problem.findings, *more) from None
        except BaseException as problem:
            cause = [error(codes.INTERNAL, f"The run was ended by {type(problem).__name__}.")]
            self._journal.end("error", cause)
            if store and isinstance(problem, Exception):
                self._keep(cause)
            raise

    def read(self, file: Path) -> None:
        document = plan_file.read(file)
        if document["type"] != "plan":
            message = f"{file} is the output of type '{document['type']}', not a plan."
            raise ReconcilerError(error(codes.BAD_PLAN, message, plan_file.MAKE_ANOTHER, Source(str(file), 1)))
        self._refusal_of_file = plan_file.edit_found_in(document, file)
        self.take(document)

    def take(self, document: Document) -> None:
        self.document, self.plan, self._has_plan = document, decode_plan(document), True
        target = self.plan.target
        self._journal.note(digest=document["digest"], environment=target.environment, metastore=target.metastore)

    def authorise(self, *, before_the_gate: bool = False) -> None:
        """Checks the plan file, the branch's tip and the approvals.

        `before_the_gate` is for the job that runs before the GitHub environment's review, with no credentials.
        """
        try:
            contracts, history = self._load(offline=before_the_gate)
        except ReconcilerError:
            self._check_file(needs_digest=self.request.required is not ApprovalKind.COMMENT)  # a refusal wins
            raise
        if history.ledger and history.ledger.problem:
            raise RefusedError(history.ledger.problem)
        self._note_merges(contracts)
        kinds = self._kinds_required(history)
        self._check_file(needs_digest=kinds != {ApprovalKind.COMMENT} and not before_the_gate)
        self._check_tip(contracts)
        if kinds - {ApprovalKind.DIGEST}:
            kinds = self._check_approvals(contracts, kinds, before_the_gate=before_the_gate)
        self._journal.note(approval=sorted(kinds), approvers=self.approvers)

    def approvals(self, contracts: Contracts) -> "Approvals":
        from reconciler.github.api import GitHub  # requests is slow to import
        from reconciler.github.approvals import Approvals

        if self._approvals is None:
            github, name, ledger = GitHub(self.job), contracts.environment.name, self._ledger
            base = (ledger and ledger.base) or repository_of(contracts).base(
                self.request.base or applied_tag(name), name
            )
            self._approvals = Approvals(github, contracts, base, ledger, self.plan.comparison)
        return self._approvals

    @property
    def contracts(self) -> Contracts:
        assert self._history is not None
        return self._history.contracts

    @property
    def base(self) -> Base | None:
        return self._history.base if self._history else None

    @property
    def _ledger(self) -> Ledger | None:
        return self._history.ledger if self._history else None

    def write(self, progress: Progress, interruptible: Interruptible) -> ApplyResult:
        contracts, stop = self.contracts, threading.Event()
        with self.request.connect(contracts.environment) as opened:
            self._journal.note(applied_by=opened.connection.caller)
            gate.check_target(self.plan.target, opened.target)
            saved, digest, lane = self.plan.comparison, self.document["digest"], self.request.lane
            recorder = Recorder(opened, self._ledger, self._approvals, self.approvers, digest, self._journal.run_id)
            options = Options(lane, clock.now(), opened.settle_seconds, progress, self._journal, recorder, stop)
            options = replace(options, check_scopes=self._check_scopes)
            with interruptible(stop):
                outcomes, findings = apply_plan(saved, contracts, contracts.environment, opened.workspace, options)
                history = self._history
                is_behind = history and history.ledger_is_behind and (self.job or history.protects_more)
                if lane is Lane.ELEVATED and (saved.elevated or is_behind):
                    findings += tuple(recorder.finish(outcomes, contracts, self.request.base))
        names = saved.review.display_names
        result = ApplyResult(opened.target, opened.connection, digest, outcomes, findings, display_names=names)
        return replace(
            result, run_id=self._journal.run_id, journal=str(self._journal.path), approvers=tuple(self.approvers)
        )

    def finish(self, result: ApplyResult) -> list[Finding]:
        """Returns what went wrong with the evidence."""
        for outcome in result.outcomes:
            self._journal.outcome(outcome.change, outcome.status, outcome.detail)
        self._journal.end("applied" if result.succeeded else "failed", (*result.findings, *self._warnings))
        return self._keep(())

    def _load(self, *, offline: bool) -> tuple[Contracts, ProjectHistory]:
        """The contracts as the checkout has them, and with their history."""
        inputs, request = self.plan.inputs, self.request
        environment = self.plan.target.environment if request.env is None else request.env
        try:
            contracts = load(inputs.paths, environment, with_history=bool(request.base or inputs.base))
        except ReconcilerError as problem:
            advice = "The plan names this path. Run apply in the folder where plan ran."
            found = (replace(f, suggestion=advice) if f.code == codes.NO_CONTRACTS else f for f in problem.findings)
            raise ReconcilerError(*found) from None
        self._history = ProjectHistory(contracts)
        self._journal.contracts = {contract.name: contract for contract in contracts.objects}
        repository = Repository.around(contracts.roots[0])
        self._journal.note(commit=repository and repository.commit("HEAD"))
        if offline:
            ledger = _ledger_as_planned(contracts, inputs.base)
        else:
            with when_needed(request.connect, contracts.environment) as connect:
                ledger = ledger_in_force(contracts, connect)
        ref = request.base or (
            _tag_moved_past(self.plan, repository, contracts.environment.name) if repository else None
        )
        self._history = history_from(contracts, inputs.paths, ref, ledger, inputs.base)
        self._journal.note(base=self._history.base and self._history.base.commit)
        return contracts, self._history

    def _kinds_required(self, history: ProjectHistory) -> set[ApprovalKind]:
        """The workflow's, the base's and the checkout's: a change can add to them, and cannot take from them."""
        if self.request.lane is Lane.STANDARD or not self.plan.comparison.elevated:
            return set()
        environments = filter(None, (history.contracts.environment, history.environment_at_base))
        kinds = {self.request.required, *(environment.approval.via for environment in environments)}
        return kinds - {ApprovalKind.DIGEST} or kinds

    def _check_approvals(
        self, contracts: Contracts, kinds: set[ApprovalKind], *, before_the_gate: bool
    ) -> set[ApprovalKind]:
        """Asks GitHub who approved. Returns the kinds that were checked."""
        try:
            approvals = self.approvals(contracts)
            if before_the_gate and ApprovalKind.ENVIRONMENT in kinds:
                approvals.check_first_attempt()
                kinds = kinds - {ApprovalKind.ENVIRONMENT}
            self.awaits_comment = ApprovalKind.COMMENT in kinds
            digest, needs = self.document["digest"], self.plan.needs
            self.approvers = approvals.approvers(kinds, digest, needs, may_resume=not before_the_gate)
        except RefusedError:
            raise
        except ReconcilerError as problem:
            message = f"The plan needs approval via {' and '.join(sorted(kinds))}, which cannot be verified."
            raise RefusedError(*problem.findings, error(codes.NO_APPROVAL, message)) from None
        return kinds

    def _check_scopes(self, comparer: Comparer, fresh: Comparison, live: LiveState) -> None:
        if self._approvals:
            saved = self.plan.comparison
            self._approvals.check_scopes(self.document["digest"], lambda: effects_of(comparer, fresh, live, saved))

    def _check_file(self, *, needs_digest: bool) -> None:
        if self._refusal_of_file:
            raise RefusedError(self._refusal_of_file)
        gate.check_file(self.plan.comparison, self.document["digest"], self.request.approve)
        if needs_digest:
            gate.check_digest_given(self.plan.comparison, self.request.approve, self.request.lane)

    def _check_tip(self, contracts: Contracts) -> None:
        ref = self.request.tip
        repository = repository_of(contracts) if ref else Repository.around(contracts.roots[0])
        if repository is None:
            return
        if ref := ref or self._tip_on_github() or repository.commit("@{upstream}"):
            everything = self.request.lane is Lane.ELEVATED
            touched = {c.securable for c in self.plan.comparison.enforced if everything or c.lane is Lane.STANDARD}
            check_tip(repository, ref, contracts, touched, with_access=everything)

    def _tip_on_github(self) -> str | None:
        """actions/checkout winds origin/BRANCH back to the run's commit, so the clone cannot say."""
        if self.job is None or self.job.branch is None:
            return None
        if not self.job.has_token:
            message = "With no GITHUB_TOKEN, newer contracts on the branch cannot be ruled out."
            self._warnings.append(Finding(codes.UNCONFIRMED, Level.WARNING, message, "Pass it to this step."))
            return None
        from reconciler.github.api import GitHub
        from reconciler.github.merges import tip_of_branch

        try:
            return tip_of_branch(GitHub(self.job))
        except ReconcilerError as problem:
            raise RefusedError(*problem.findings) from None

    def _note_merges(self, contracts: Contracts) -> None:
        if self.job is None or self.job.branch is None:
            return
        try:
            merged = self.approvals(contracts).merged
        except ReconcilerError as problem:
            message = f"The evidence names no pull request and no author: {problem}"
            self._warnings.append(
                Finding(codes.EVIDENCE_INCOMPLETE, Level.WARNING, message, problem.findings[0].suggestion)
            )
        else:
            self._journal.note(pull_requests=[p.number for p in merged.pull_requests], authors=sorted(merged.authors))

    def _keep(self, causes: Sequence[Finding]) -> list[Finding]:
        environment = self._history.contracts.environment if self._history else None
        return [*self._warnings, *store_evidence(self._journal, environment, self.request.connect, causes)]


def _tag_moved_past(plan: Plan, repository: Repository, environment: str | None) -> str | None:
    """The base's tag, if the plan's commit has been marked as applied. The old base would hide a revoke by hand."""
    tag, base, commit = applied_tag(environment), plan.inputs.base, plan.inputs.commit
    has_history = base is not None or any(found.code == codes.NO_BASE for found in plan.comparison.findings)
    tagged = repository.commit(tag) if has_history else None
    if tagged is None or commit is None or (base and base.commit == tagged):
        return None
    return tag if repository.commit(commit) and repository.is_behind(commit, tagged) else None


def _ledger_as_planned(contracts: Contracts, base: Base | None) -> Ledger | None:
    """Takes the plan's word for the ledger. That does no harm, since the elevated job reads the ledger itself."""
    schemas = ledgers_of(contracts)
    if base and base.in_ledger:
        return Ledger(schemas[0], base) if schemas else None
    return Ledger(contracts.environment.ledger) if contracts.environment.ledger else None

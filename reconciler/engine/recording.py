"""Records an elevated apply where the next one looks: in the ledger, and on the pull requests that approved it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from reconciler import clock
from reconciler.contracts import Contracts, load
from reconciler.engine.base import history_from
from reconciler.engine.plan import plan_against
from reconciler.engine.target import OpenTarget
from reconciler.evidence import ledger as rows
from reconciler.formats.documents import Document, encode_change
from reconciler.formats.opening_id import opening_id
from reconciler.git.repository import Repository
from reconciler.github.job import Job
from reconciler.model import codes
from reconciler.model.approval import Use
from reconciler.model.base import Ledger
from reconciler.model.changes import Change, Lane
from reconciler.model.findings import Finding, Level, ReconcilerError, RefusedError, error
from reconciler.model.plan import Outcome, Status
from reconciler.planning import bases
from reconciler.planning.repairs import is_followed
from reconciler.unity.errors import UnityError

if TYPE_CHECKING:
    from reconciler.github.approvals import Approvals

_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
_SPENT = "an earlier apply has used this approval for it"
_APPROVE_AGAIN = "If it is to be opened again, approve the plan once more, and start a new run."


class Recorder:
    def __init__(
        self,
        opened: OpenTarget,
        ledger: Ledger | None,
        approvals: "Approvals | None",
        approvers: Sequence[str],
        digest: str,
        run_id: str,
    ) -> None:
        self._opened, self._ledger, self._approvals = opened, ledger, approvals
        self._digest, self._run_id = digest, run_id
        self._writer = rows.Writer(opened.workspace, ledger, opened.target.environment, run_id) if ledger else None
        self._comments = frozenset(comment.identity for comment in approvals.counted) if approvals else frozenset[str]()
        self._unrecorded = [(rows.APPROVAL, digest, {"approvers": list(approvers), "comments": sorted(self._comments)})]
        self._announced: set[Change] = set()
        self._findings: list[Finding] = []

    def check(self, changes: Sequence[Change]) -> None:
        spent = [change for change in changes if self._is_spent(change)]
        if spent and not any(change.opens_access and change not in spent for change in changes):
            raise RefusedError(*map(_spent, spent))

    def announce(self, changes: Sequence[Change]) -> Mapping[Change, str]:
        barred = {change: _SPENT for change in changes if self._is_spent(change)}
        new = [change for change in changes if change.opens_access and change not in barred]
        if new:
            self._announced.update(new)
            try:
                self._add([(rows.OPENING, opening_id(change), _described(change)) for change in new])
                self._mark(self._announced)
            except (UnityError, ReconcilerError) as problem:
                self._findings.append(_not_written("What it was about to open", problem))
                barred |= {change: "it could not be recorded first" for change in new if not change.is_regrant}
        return barred

    def finish(self, outcomes: Sequence[Outcome], contracts: Contracts, ref: str | None) -> Iterator[Finding]:
        """What was not sent, or is known to have failed, can be tried again under the same approval."""
        own = [outcome for outcome in outcomes if outcome.change in self._announced]
        done = [each.change for each in outcomes if each.status is Status.DONE]
        if own:
            with suppress(ReconcilerError):
                self._mark({each.change for each in own if each.status in (Status.DONE, Status.UNKNOWN)})
        try:
            if any(each.change.lane is Lane.ELEVATED for each in outcomes):
                closed = [c for c in done if is_followed(c) and c not in self._announced]
                self._add(
                    [
                        *((rows.OUTCOME, opening_id(each.change), {"status": each.status}) for each in own),
                        *((rows.CLOSING, opening_id(change), _described(change)) for change in closed),
                    ]
                )
            yield from self._move_base(done, contracts, ref)
        except (UnityError, ReconcilerError) as problem:
            self._findings.append(_not_written("How it ended", problem))
        yield from dict.fromkeys(self._findings)

    def _is_spent(self, change: Change) -> bool:
        return (
            change.opens_access
            and not change.is_regrant
            and self._approvals is not None
            and self._approvals.is_spent(change)
        )

    def _add(self, entries: Sequence[tuple[str, str, Document]]) -> None:
        if self._writer:
            self._writer.add([*self._unrecorded, *entries])
            self._unrecorded = []

    def _mark(self, changes: set[Change]) -> None:
        """Beside a ledger, it only lets the job that checks approvals ask for a new one."""
        if self._approvals is None or not self._comments:
            return
        from reconciler.github.api import GitHubError

        try:
            self._approvals.mark(
                Use(clock.now(), self._comments, frozenset(map(opening_id, changes))), self._digest, self._run_id
            )
        except GitHubError as problem:
            if self._ledger is None and not problem.is_denied:
                raise
            if self._ledger is None:  # a workflow from an earlier release may only read pull requests
                message = "The approval could not be marked as used, so it stays good until the base's tag moves."
                advice = "Give the elevated job `pull-requests: write`, or turn the ledger on."
                self._findings.append(Finding(codes.APPROVAL_NOT_MARKED, Level.WARNING, message, advice))

    def _move_base(self, done: Sequence[Change], contracts: Contracts, ref: str | None) -> Iterator[Finding]:
        """Plans the whole project again: the plan may have been of a part, and its paths are outside its digest."""
        repository = Repository.around(contracts.roots[0])
        head = repository.commit("HEAD") if repository else None
        if self._writer is None or repository is None or head is None:
            return
        default_branch = None if Job.current() else next(filter(None, map(repository.commit, _DEFAULT_BRANCHES)), None)
        if repository.has_uncommitted_contracts(contracts.roots) or (
            default_branch and not repository.is_behind(head, default_branch)
        ):
            message = "These contracts are not committed on the default branch, so the ledger's base stays where it is."
            yield Finding(codes.BASE_NOT_MOVED, Level.WARNING, message)
            return
        started, roots = clock.now(), list(map(str, contracts.roots))
        whole = load(roots, contracts.environment.name, with_history=True)
        history = history_from(whole, roots, ref, self._ledger)
        comparison = plan_against(history, roots, self._opened).comparison
        self._writer.add_base(bases.moved(history.base, comparison, bases.unapplied(comparison, done), head, started))


def _described(change: Change) -> Document:
    """Values only where `repair` needs them: a function's body is not for all who read the ledger."""
    written = {"written": encode_change(change)} if is_followed(change) else {}
    return {"securable": change.securable.label, "change": f"{change.action} {change.subject}", **written}


def _spent(change: Change) -> Finding:
    message = (
        f"{change.securable}: the {change.subject} is due again, and {_SPENT}. "
        "It was closed again since, or that apply could not record how it ended."
    )
    return Finding(
        codes.NO_APPROVAL, Level.ERROR, message, _APPROVE_AGAIN, change.securable, change.column, change.source, True
    )


def _not_written(what: str, problem: Exception) -> Finding:
    message = f"{what} could not be recorded: {str(problem).rstrip('.')}."
    return error(
        codes.LEDGER_NOT_WRITTEN, message, "Run it again. `reconciler doctor` checks the grants on the ledger."
    )

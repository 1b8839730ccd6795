"""Gathers what an approval rests on, from git and from GitHub, and has it judged."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from reconciler import clock
from reconciler.applying import approval, scopes
from reconciler.contracts import Contracts
from reconciler.formats.opening_id import opening_id
from reconciler.git.editors import commits_behind
from reconciler.git.history import repository_of
from reconciler.git.snapshots import snapshots_of, why_not
from reconciler.github import used
from reconciler.github.api import FEW, GitHub, login
from reconciler.github.comments import comments_on_all, keep_comment, marker
from reconciler.github.merges import Merges
from reconciler.model import codes
from reconciler.model.approval import (
    ApprovalKind,
    ApprovalPolicy,
    Comment,
    Effect,
    EnvironmentReview,
    Merged,
    Need,
    PullRequest,
    Use,
)
from reconciler.model.base import Base, Ledger
from reconciler.model.changes import Change, Origin
from reconciler.model.findings import ReconcilerError, RefusedError, error
from reconciler.model.names import PROJECT
from reconciler.model.plan import Comparison
from reconciler.model.state import Listing
from reconciler.planning.declared import declared_changes
from reconciler.planning.grant_sets import spread


class Approvals:
    """`base` is the ledger's or the tag's. The plan's own is outside its digest."""

    def __init__(
        self, github: GitHub, contracts: Contracts, base: Base | None, ledger: Ledger | None, plan: Comparison
    ) -> None:
        self._github = github
        self._contracts = contracts
        self._base = base
        self._ledger = ledger
        self._plan = plan
        self._merges = Merges(github)
        self._repository = repository_of(contracts)
        self._head = self._repository.commit("HEAD") or ""
        # Any pusher can move the tag, so it does not stand in for a ledger that is still empty.
        self._trusted = base if base and (ledger is None or base.in_ledger) else None
        self._names = {change.securable for change in plan.elevated}
        self.counted: list[Comment] = []
        self._needs: tuple[Need, ...] = ()
        if github.job.branch is None:
            message = "Only what was merged can be approved, and this run is not for a branch."
            raise RefusedError(error(codes.NO_APPROVAL, message, "Apply on a push to the default branch."))

    @cached_property
    def merged(self) -> Merged:
        """With no base, all that ever touched the project is still to be applied."""
        base, oldest = self._base, self._oldest
        if base is None or oldest is None:
            return self._merges.of(
                list(dict.fromkeys([*self._repository.commits_since(None, self._contracts.roots), self._head]))
            )
        # Merges with nothing elevated are not in the ledger, and their authors would add up until no one could approve.
        commits = set() if base.in_ledger else set(self._repository.commits_since(base.commit))
        if base.in_ledger or oldest.commit != base.commit:
            commits.update(commits_behind(self._names, oldest.commit, self._repository, self._contracts))
        in_order = (commit for commit in self._repository.commits_since(oldest.commit) if commit in commits)
        merged = self._merges.of(list(dict.fromkeys([*in_order, self._head])))
        # A contract can land, and the base move past it, long before its table is there to be opened.
        earlier = self._merges.of(self._repository.writers_of(self._opening_lines(), oldest.commit))
        return replace(merged, others=merged.others | earlier.authors)

    @property
    def latest(self) -> PullRequest | None:
        """Where a plan that still needs approval is posted."""
        return next(reversed(self.merged.pull_requests), None)

    def approvers(
        self, kinds: Collection[ApprovalKind], digest: str, claimed: Sequence[Need], *, may_resume: bool
    ) -> list[str]:
        """Raises RefusedError unless every kind is satisfied. A run that may resume asks `is_spent` of each change.

        `claimed` is the plan file's word for the scopes that it needs, so `check_scopes` must follow before a write.
        """
        found = self._by_environment() if ApprovalKind.ENVIRONMENT in kinds else []
        if ApprovalKind.COMMENT in kinds:
            if self.latest is None:
                message = f"No pull request brought these contracts to {self._github.job.branch}, to approve them on."
                raise RefusedError(error(codes.NO_APPROVAL, message, "Merge one, even if it changes nothing."))
            openings = set() if may_resume else {opening_id(change) for change in self._plan.elevated}
            comments = ((each, self._is_used(each, openings)) for own in self._comments.values() for each in own)
            self._needs = scopes.as_claimed(claimed, self.policy) if claimed or self.policy.scopes else ()
            authors = self.merged.authors
            self.counted = approval.by_comments(comments, digest, self.policy, authors, clock.now(), self._needs)
        return sorted({*found, *{comment.author.lower(): comment.author for comment in self.counted}.values()})

    def check_scopes(self, digest: str, effects: Callable[[], Iterable[Effect]]) -> None:
        """Raises RefusedError unless the approvals cover what the writer finds. The top list's alone cover anything."""
        approvers = {comment.author.lower() for comment in self.counted}
        if not approvers or approvers.isdisjoint(self.policy.stewards):
            return
        self._needs += scopes.needs_of(effects(), self.policy)
        if missing := scopes.unmet(self._needs, approvers, self.policy):
            wider = error(codes.NO_APPROVAL, "The writer finds that the plan reaches further than it showed.")
            raise RefusedError(*scopes.refusals(missing, approvers, self.merged.authors, self.policy, digest), wider)

    def is_spent(self, change: Change) -> bool:
        """An environment is approved for one run, so only comments can be used twice."""
        return bool(self.counted) and approval.is_spent(
            opening_id(change), self.counted, self._uses, self.policy, self._needs
        )

    def mark(self, use: Use, digest: str, run_id: str) -> None:
        for number, comments in self._comments.items():
            if any(comment in self.counted for comment in comments):
                text = used.as_text(use, digest, self._contracts.environment.name)
                keep_comment(self._github, number, marker(used.PURPOSE, run_id), text)

    def check_first_attempt(self) -> None:
        if self._github.job.attempt != "1":
            message = "This is a re-run, and GitHub does not say which attempt an approval was for."
            raise RefusedError(error(codes.NO_APPROVAL, message, "Start a new run."))

    @cached_property
    def policy(self) -> ApprovalPolicy:
        policy = self._policy_at(self._trusted.of(PROJECT).commit) if self._trusted else None
        if policy is None or (self._ledger and policy.via is ApprovalKind.DIGEST):
            commit = self._before_last_merge()
            policy = self._policy_at(commit) if commit else ApprovalPolicy()
        asked = self._contracts.environment.approval
        limit = min(filter(None, (policy.max_age_days, asked.max_age_days)), default=None)
        # Without a ledger, changed scopes take effect once the tag moves, which a steward's approval must not bring.
        return replace(policy, max_age_days=limit, scopes=policy.scopes if policy.scopes == asked.scopes else ())

    @cached_property
    def _oldest(self) -> Base | None:
        """Of the bases of the plan's objects."""
        bases = {self._base.for_the_rest, *map(self._base.of, self._names)} if self._base else ()
        return max(
            bases,
            key=lambda each: (len(self._repository.commits_since(each.commit)), -each.applied_at.timestamp()),
            default=None,
        )

    @cached_property
    def _comments(self) -> dict[int, list[Comment]]:
        """With no base to trust, an earlier pull request's approval may have been used long ago."""
        pull_requests = self.merged.pull_requests if self._trusted else self.merged.pull_requests[-1:]
        if self._trusted and self._oldest:  # a plan is posted on whichever was the latest at the time
            pull_requests += self._merges.of(self._repository.commits_since(self._oldest.commit)[-FEW:]).pull_requests
        withdrawn = self._withdrawn() if len(set(pull_requests)) > 1 else ()
        numbers = (each.number for each in pull_requests if each == self.latest or each not in withdrawn)
        return comments_on_all(self._github, list(dict.fromkeys(numbers)))

    def _withdrawn(self) -> Collection[PullRequest]:
        """Those from before a commit took back what the plan opens. Asking for it again takes a new approval."""
        commits = self._repository.commits_since(self._oldest.commit) if self._oldest else []
        last, before = 0, set[str]()
        with snapshots_of(self._repository, self._contracts) as snapshots:
            for index, commit in enumerate(commits):
                with suppress(ReconcilerError):
                    asked = set(map(opening_id, self._openings_in(snapshots.at(commit))))
                    last, before = index if before - asked else last, asked
        merged = self._merges.of(commits[:last]).pull_requests
        return set(merged) - set(self._merges.of(commits[last:]).pull_requests) if merged else ()

    @cached_property
    def _uses(self) -> list[Use]:
        comments = (comment for own in self._comments.values() for comment in own)
        marked = used.uses_in(comments, self._contracts.environment.name)
        return [*(self._ledger.uses if self._ledger else ()), *marked]

    def _is_used(self, comment: Comment, openings: Collection[str]) -> bool:
        """An approval given on the base's own pull request was for the apply that made it the base."""
        base = self._oldest
        if base and base.commit == self._head and comment.written_at <= base.applied_at and self._ledger is None:
            return True
        return any(use.spends(comment, opening) for use in self._uses for opening in openings)

    def _policy_at(self, commit: str) -> ApprovalPolicy:
        try:
            with snapshots_of(self._repository, self._contracts) as snapshots:
                return snapshots.at(commit).environment.approval
        except ReconcilerError as problem:
            message = f"Who may approve is read from {commit[:7]}, whose contracts do not load: {why_not(problem)}."
            raise RefusedError(error(codes.NO_APPROVAL, message, "Make a commit that loads the base.")) from None

    def _opening_lines(self) -> dict[Path, set[int]]:
        """From the contracts, since the lines that a plan names are outside its digest."""
        lines = defaultdict(set)
        for change in self._openings_in(self._contracts):
            for root in self._contracts.roots:
                lines[root / change.source.file].add(change.source.line)
        return lines

    def _openings_in(self, contracts: Contracts) -> list[Change]:
        """Those of the plan that these contracts ask for."""
        asked = {opening_id(change) for change in self._plan.elevated if change.origin is Origin.CONTRACT}
        own = [each for each in spread(contracts, Listing(tuple(self._names))) if each.name in self._names]
        declared = declared_changes(own, contracts.environment, clock.now())
        return [change for change in declared if change.phase.opens and opening_id(change) in asked]

    def _by_environment(self) -> list[str]:
        self.check_first_attempt()
        reviews = [
            EnvironmentReview(
                login(raw.get("user")),
                str(raw.get("state")),
                frozenset(str(each.get("name")).lower() for each in raw.get("environments") or ()),
            )
            for raw in self._github.items(f"actions/runs/{self._github.job.run_id}/approvals")
        ]
        # A change may name the first environment, since its reviewers are GitHub's setting and not the change's.
        name = self.policy.environment or self._contracts.environment.approval.environment
        policy = self.policy if self.policy.via is ApprovalKind.ENVIRONMENT else ApprovalPolicy()
        return approval.by_environment(reviews, replace(policy, environment=name), self.merged.authors)

    def _before_last_merge(self) -> str | None:
        """Stands in for the base. A pull request that was rebased has several commits."""
        commits = self._repository.commits_since(None)[::-1]
        origins = self._merges.of_each(commits)
        own = set(next(origins).pull_requests)
        earlier = zip(commits[1:], origins, strict=True)
        return next((commit for commit, origin in earlier if own.isdisjoint(origin.pull_requests)), None)

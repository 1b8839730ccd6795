"""Gathers what an approval rests on, from git and from GitHub, and has it judged."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from reconciler.applying import approval
from reconciler.applying.approval import NO_APPROVAL
from reconciler.contracts import Contracts
from reconciler.git.recall import repository_of
from reconciler.git.repository import applied_tag
from reconciler.git.snapshots import snapshots_of, why_not
from reconciler.github.api import GitHub, login
from reconciler.github.comments import comments_on_all
from reconciler.github.merges import Merges
from reconciler.model.approval import ApprovalKind, ApprovalPolicy, Comment, EnvironmentReview, Merged, PullRequest
from reconciler.model.changes import Origin
from reconciler.model.findings import ReconcilerError, RefusedError, error
from reconciler.model.plan import Comparison


class Approvals:
    """The plan's own base is outside its digest, so it is not used."""

    def __init__(self, github: GitHub, contracts: Contracts, base_ref: str | None, plan: Comparison) -> None:
        self._github = github
        self._contracts = contracts
        self._plan = plan
        self._merges = Merges(github)
        self._repository = repository_of(contracts)
        environment = contracts.environment.name
        self._base = self._repository.base(base_ref or applied_tag(environment), environment)
        self._head = self._repository.commit("HEAD") or ""
        if github.job.branch is None:
            message = "Only what was merged can be approved, and this run is not for a branch."
            raise RefusedError(error(NO_APPROVAL, message, "Apply on a push to the default branch."))

    @cached_property
    def merged(self) -> Merged:
        """With no base, all that ever touched the project is still to be applied."""
        base = self._base.commit if self._base else None
        since = self._repository.commits_since(base, () if base else self._contracts.roots)
        merged = self._merges.of(list(dict.fromkeys([*since, self._head])))
        # A contract can land, and the base move past it, long before its table is there to be opened.
        earlier = self._merges.of(self._repository.writers_of(self._opening_lines(), base) if base else [])
        return replace(merged, others=merged.others | earlier.authors)

    @property
    def latest(self) -> PullRequest | None:
        """Where a plan that still needs approval is posted."""
        return next(reversed(self.merged.pull_requests), None)

    def approvers(self, kinds: Collection[ApprovalKind], digest: str) -> list[str]:
        """Raises RefusedError unless every kind is satisfied."""
        found = self._by_environment() if ApprovalKind.ENVIRONMENT in kinds else []
        if ApprovalKind.COMMENT in kinds:
            if self.latest is None:
                message = f"No pull request brought these contracts to {self._github.job.branch}, to approve them on."
                raise RefusedError(error(NO_APPROVAL, message, "Merge one, even if it changes nothing."))
            found += approval.by_comments(self._comments(), digest, self.policy, self.merged.authors)
        return sorted(set(found))

    def check_first_attempt(self) -> None:
        if self._github.job.attempt != "1":
            message = "This is a re-run, and GitHub does not say which attempt an approval was for."
            raise RefusedError(error(NO_APPROVAL, message, "Start a new run."))

    @cached_property
    def policy(self) -> ApprovalPolicy:
        commit = self._base.commit if self._base else self._before_last_merge()
        if commit is None:
            return ApprovalPolicy()
        try:
            with snapshots_of(self._repository, self._contracts) as snapshots:
                return snapshots.at(commit).environment.approval
        except ReconcilerError as fault:
            message = f"Who may approve is read from {commit[:7]}, whose contracts do not load: {why_not(fault)}."
            raise RefusedError(error(NO_APPROVAL, message, "Make a commit that loads the base.")) from None

    def _opening_lines(self) -> dict[Path, set[int]]:
        lines = defaultdict(set)
        for change in self._plan.elevated:
            if change.phase.opens and change.origin is Origin.CONTRACT and not change.puts_back:
                for root in self._contracts.roots:
                    lines[root / change.source.file].add(change.source.line)
        return lines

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

    def _comments(self) -> Iterator[tuple[Comment, datetime | None]]:
        """An approval given on the base's own pull request was for the apply that made it the base."""
        used_until = self._base.applied_at if self._base and self._base.commit == self._head else None
        numbers = [pull_request.number for pull_request in self.merged.pull_requests]
        return ((comment, used_until) for comment in comments_on_all(self._github, numbers))

    def _before_last_merge(self) -> str | None:
        """Stands in for the base. A pull request that was rebased has several commits."""
        commits = self._repository.commits_since(None)[::-1]
        origins = self._merges.of_each(commits)
        own = set(next(origins).pull_requests)
        earlier = zip(commits[1:], origins, strict=True)
        return next((commit for commit, origin in earlier if own.isdisjoint(origin.pull_requests)), None)

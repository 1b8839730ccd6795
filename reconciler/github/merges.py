"""Finds out where the branch is, which pull requests brought commits to it, and who wrote them."""

from collections.abc import Sequence
from urllib.parse import quote

from reconciler.github.api import GitHub, GitHubError, Json, login
from reconciler.model.approval import Merged, PullRequest

# A job's token has 1,000 requests an hour, and a run asks from three jobs.
_MAX_COMMITS = 250


def tip_of_branch(github: GitHub) -> str:
    target = github.call("GET", f"git/ref/heads/{quote(github.job.branch or '')}").get("object")
    if not isinstance(target, dict) or not isinstance(target.get("sha"), str):
        raise GitHubError(f"GitHub does not say where {github.job.branch} is.")
    return str(target["sha"])


class Merges:
    def __init__(self, github: GitHub) -> None:
        self._github = github
        self._known: dict[str, tuple[PullRequest, ...]] = {}

    def of(self, commits: Sequence[str]) -> Merged:
        """Commits are given oldest first."""
        if len(commits) > _MAX_COMMITS:
            message = f"There are {len(commits)} commits since the base, and the limit is {_MAX_COMMITS}."
            raise GitHubError(message, "Have the reviewers agree on a later base, and move the tag there.")
        pull_requests = dict.fromkeys(found for commit in commits for found in self.bringing(commit))
        pushed = [self._github.call("GET", f"commits/{commit}") for commit in commits if not self.bringing(commit)]
        pushers = {login(commit.get(role)) for commit in pushed for role in ("author", "committer")}
        return Merged(tuple(pull_requests), frozenset(pushers - {"", "web-flow"}))

    def bringing(self, commit: str) -> tuple[PullRequest, ...]:
        if commit not in self._known:
            listed = filter(self._was_merged_here, self._github.items(f"commits/{commit}/pulls"))
            self._known[commit] = tuple(PullRequest(raw["number"], login(raw.get("user")) or None) for raw in listed)
        return self._known[commit]

    def _was_merged_here(self, raw: Json) -> bool:
        into = raw.get("base") or {}
        # A fork's commits are also listed with the pull requests of the repository that it was forked from.
        repository = str((into.get("repo") or {}).get("full_name") or self._github.job.repository)
        here = into.get("ref") == self._github.job.branch and repository.lower() == self._github.job.repository.lower()
        return here and bool(raw.get("merged_at")) and isinstance(raw.get("number"), int)

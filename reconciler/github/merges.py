"""Finds out where the branch is, which pull requests brought commits to it, and who wrote them."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from reconciler.github.api import GitHub, GitHubError, Json, login
from reconciler.model.approval import Merged, PullRequest

# An approval counts on any pull request since the base, so a base that far behind needs a person's look.
_MAX_COMMITS = 250
_ORIGIN = """on Commit {
  author { user { login } }
  committer { user { login } }
  associatedPullRequests(first: 100) {
    pageInfo { hasNextPage }
    nodes { number merged baseRefName baseRepository { nameWithOwner } author { __typename login } }
  }
}"""


def tip_of_branch(github: GitHub) -> str:
    target = github.call("GET", f"git/ref/heads/{quote(github.job.branch or '')}").get("object")
    if not isinstance(target, dict) or not isinstance(target.get("sha"), str):
        raise GitHubError(f"GitHub does not say where {github.job.branch} is.")
    return str(target["sha"])


class Merges:
    def __init__(self, github: GitHub) -> None:
        self._github = github

    def of(self, commits: Sequence[str]) -> Merged:
        """Commits are given oldest first."""
        if len(commits) > _MAX_COMMITS:
            message = f"There are {len(commits)} commits since the base, and the limit is {_MAX_COMMITS}."
            raise GitHubError(message, "Have the reviewers agree on a later base, and move the tag there.")
        each = list(self.of_each(commits))
        pull_requests = dict.fromkeys(found for merged in each for found in merged.pull_requests)
        return Merged(tuple(pull_requests), frozenset(name for merged in each for name in merged.others))

    def of_each(self, commits: Sequence[str]) -> Iterator[Merged]:
        """Asks only as far as it is read."""
        return self._github.look_up([f'object(oid: "{commit}")' for commit in commits], _ORIGIN, self._origin)

    def _origin(self, commit: Json) -> Merged:
        listed = commit["associatedPullRequests"]
        if listed["pageInfo"]["hasNextPage"]:
            raise GitHubError("A commit is in more than 100 pull requests, so its authors cannot all be named.")
        if here := [raw for raw in listed["nodes"] if self._was_merged_here(raw)]:
            return Merged(tuple(PullRequest(int(raw["number"]), login(raw["author"]) or None) for raw in here))
        pushers = {login((commit[role] or {}).get("user")) for role in ("author", "committer")}
        return Merged(others=frozenset(pushers - {"", "web-flow"}))

    def _was_merged_here(self, raw: Json) -> bool:
        job = self._github.job
        # A fork's commits are also listed with the pull requests of the repository that it was forked from.
        repository = str((raw["baseRepository"] or {}).get("nameWithOwner") or job.repository)
        return bool(raw["merged"]) and raw["baseRefName"] == job.branch and repository.lower() == job.repository.lower()

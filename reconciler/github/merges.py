"""Finds out where the branch is, which pull requests brought commits to it, and who wrote them."""

from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from reconciler.github.api import FEW, GitHub, GitHubError, Json, login
from reconciler.model.approval import Merged, PullRequest

# An approval counts on any pull request since the base, so a base that far behind needs a person's look.
_MAX_COMMITS = 250
_ROLES = ("author", "committer")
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
        self._known: dict[str, Merged] = {}

    def of(self, commits: Sequence[str]) -> Merged:
        """Commits are given oldest first."""
        if len(commits) > _MAX_COMMITS:
            message = f"There are {len(commits)} commits since the base, and the limit is {_MAX_COMMITS}."
            raise GitHubError(message, "See 'Resetting the base' in docs/github.md.")
        if len(new := [commit for commit in commits if commit not in self._known]) > FEW:
            self._known.update(zip(new, self._in_bulk(new), strict=True))
        each = list(map(self._of_one, commits))
        pull_requests = dict.fromkeys(found for merged in each for found in merged.pull_requests)
        return Merged(tuple(pull_requests), frozenset(name for merged in each for name in merged.others))

    def of_each(self, commits: Sequence[str]) -> Iterator[Merged]:
        """Asks only as far as it is read."""
        yield from map(self._of_one, commits[:FEW])
        yield from self._in_bulk(commits[FEW:])

    def _in_bulk(self, commits: Sequence[str]) -> Iterator[Merged]:
        return self._github.look_up([f'object(oid: "{commit}")' for commit in commits], _ORIGIN, self._origin)

    def _of_one(self, commit: str) -> Merged:
        if commit not in self._known:
            self._known[commit] = self._ask(commit)
        return self._known[commit]

    def _ask(self, commit: str) -> Merged:
        here = []
        for raw in self._github.items(f"commits/{commit}/pulls"):
            into = raw.get("base") or {}
            is_merged = bool(raw.get("merged_at")) and isinstance(raw.get("number"), int)
            if is_merged and self._is_here(into.get("ref"), (into.get("repo") or {}).get("full_name")):
                here.append(PullRequest(raw["number"], login(raw.get("user")) or None))
        if here:
            return Merged(tuple(here))
        pushed = self._github.call("GET", f"commits/{commit}")
        return _pushed_by(pushed.get(role) for role in _ROLES)

    def _origin(self, commit: Json) -> Merged:
        listed = commit["associatedPullRequests"]
        if listed["pageInfo"]["hasNextPage"]:
            raise GitHubError("A commit is in more than 100 pull requests, so its authors cannot all be named.")
        here = [
            PullRequest(int(raw["number"]), login(raw["author"]) or None)
            for raw in listed["nodes"]
            if raw["merged"] and self._is_here(raw["baseRefName"], (raw["baseRepository"] or {}).get("nameWithOwner"))
        ]
        return Merged(tuple(here)) if here else _pushed_by((commit[role] or {}).get("user") for role in _ROLES)

    def _is_here(self, branch: object, repository: object) -> bool:
        """A fork's commits are also listed with the pull requests of the repository that it was forked from."""
        job = self._github.job
        return branch == job.branch and str(repository or job.repository).lower() == job.repository.lower()


def _pushed_by(users: Iterable[object]) -> Merged:
    return Merged(others=frozenset(map(login, users)) - {"", "web-flow"})

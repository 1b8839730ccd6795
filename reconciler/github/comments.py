"""Reads the comments on a pull request or issue, and keeps our own up to date."""

import hashlib
import os
from collections.abc import Callable, Sequence
from datetime import datetime

from reconciler.github.api import FEW, GitHub, GitHubError, Json, login
from reconciler.model.approval import Comment

_COMMENTS = """on PullRequest {
  comments(first: 100) {
    pageInfo { hasNextPage }
    nodes { fullDatabaseId body createdAt updatedAt lastEditedAt author { __typename login } }
  }
}"""


def own_login() -> str:
    """Whom the token posts as. Anyone can paste a marker, so ours are known by their author too."""
    return os.environ.get("RECONCILER_GITHUB_LOGIN") or "github-actions[bot]"


def marker(purpose: str, *about: object) -> str:
    """Hashed, because a name could end the HTML comment."""
    return f"<!-- reconciler:{purpose}:{fingerprint(*about)} -->"


def fingerprint(*about: object) -> str:
    return hashlib.sha256("\0".join(map(str, about)).encode(errors="backslashreplace")).hexdigest()[:16]


def comments_on(github: GitHub, number: int) -> list[Comment]:
    return list(map(_comment, github.items(f"issues/{number}/comments")))


def comments_on_all(github: GitHub, pull_requests: Sequence[int]) -> dict[int, list[Comment]]:
    fields = [f"pullRequest(number: {number})" for number in pull_requests]
    in_bulk = github.look_up(fields, _COMMENTS, _if_on_one_page) if len(fields) > FEW else [None] * len(fields)
    found = zip(pull_requests, in_bulk, strict=True)
    return {number: comments_on(github, number) if comments is None else comments for number, comments in found}


def keep_comment(github: GitHub, number: int, mark: str, text: str, *, update: bool = True) -> None:
    """Posts the comment that starts with `mark`, or brings it up to date."""
    body = f"{mark}\n{text}"

    def find() -> Comment | None:
        return next(
            (c for c in comments_on(github, number) if c.author == own_login() and c.body.startswith(mark)), None
        )

    if (ours := find()) is None:
        post_once(github, f"issues/{number}/comments", {"body": body}, lambda: find() is not None)
    elif update and ours.body.strip() != body.strip():
        github.call("PATCH", f"issues/comments/{ours.id}", {"body": body})


def post_once(github: GitHub, path: str, body: Json, is_there: Callable[[], bool]) -> None:
    try:
        github.call("POST", path, body)
    except GitHubError as problem:
        if not problem.in_doubt:
            raise
        if not is_there():
            github.call("POST", path, body)


def _if_on_one_page(pull_request: Json) -> list[Comment] | None:
    if pull_request["comments"]["pageInfo"]["hasNextPage"]:
        return None
    return [
        Comment(
            int(raw["fullDatabaseId"]),
            login(raw["author"]),
            str(raw["body"]),
            datetime.fromisoformat(raw["createdAt"]).astimezone(),
            edited=raw["lastEditedAt"] is not None or raw["updatedAt"] != raw["createdAt"],
            by_bot=(raw["author"] or {}).get("__typename") == "Bot",
        )
        for raw in pull_request["comments"]["nodes"]
    ]


def _comment(raw: Json) -> Comment:
    try:
        return Comment(
            int(raw["id"]),
            login(raw.get("user")),
            str(raw.get("body") or ""),
            datetime.fromisoformat(raw["created_at"]).astimezone(),
            edited=raw.get("updated_at") != raw["created_at"],
            by_bot=(raw.get("user") or {}).get("type") == "Bot",
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        raise GitHubError("GitHub listed a comment without its id or its time.") from None

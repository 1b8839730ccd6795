"""The comment that marks a pull request's approvals as used, and for which changes."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from reconciler.github.comments import marker, own_login
from reconciler.model.approval import Comment, Use

PURPOSE = "used"

_STATE = re.compile(rf"<!-- reconciler:{PURPOSE}:\w+ -->\r?\n<!-- used:v1 (\d{{1,10}}) \[(.*?)\] \[(.*?)\] -->")
_MOST_LISTED = 4000  # what fits in a comment
_ALL = "all"
_WHERE = "used-in"


def as_text(use: Use, digest: str, environment: str | None) -> str:
    openings = sorted(use.openings) if use.openings is not None and len(use.openings) <= _MOST_LISTED else [_ALL]
    state = f"<!-- used:v1 {int(use.at.timestamp())} [{' '.join(sorted(use.comments))}] [{' '.join(openings)}] -->"
    state += f"\n{marker(_WHERE, environment)}"
    if not openings:
        return f"{state}\nAn apply of `{digest}` opened nothing, so its approval still stands."
    return f"{state}\nThe approval of `{digest}` is used. To open the same access again takes a new one."


def uses_in(comments: Iterable[Comment], environment: str | None) -> Iterator[Use]:
    """One that names no environment is an earlier release's, and counts in all."""
    for comment in comments:
        if f"reconciler:{_WHERE}:" in comment.body and marker(_WHERE, environment) not in comment.body:
            continue
        if comment.author == own_login() and (state := _STATE.match(comment.body)):
            openings = None if state[3] == _ALL else frozenset(state[3].split())
            yield Use(datetime.fromtimestamp(int(state[1]), UTC), frozenset(state[2].split()), openings)

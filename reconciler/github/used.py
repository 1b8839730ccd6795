"""The comment that marks a pull request's approvals as used, and for which changes."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from reconciler.github.comments import own_login
from reconciler.model.approval import Comment, Use

PURPOSE = "used"

_STATE = re.compile(rf"<!-- reconciler:{PURPOSE}:\w+ -->\r?\n<!-- used:v1 (\d{{1,10}}) \[(.*?)\] \[(.*?)\] -->")
_MOST_LISTED = 4000  # what fits in a comment
_ALL = "all"


def as_text(use: Use, digest: str) -> str:
    openings = sorted(use.openings) if use.openings is not None and len(use.openings) <= _MOST_LISTED else [_ALL]
    state = f"<!-- used:v1 {int(use.at.timestamp())} [{' '.join(sorted(use.comments))}] [{' '.join(openings)}] -->"
    if not openings:
        return f"{state}\nAn apply of `{digest}` opened nothing, so its approval still stands."
    return f"{state}\nThe approval of `{digest}` is used. To open the same access again takes a new one."


def uses_in(comments: Iterable[Comment]) -> Iterator[Use]:
    for comment in comments:
        if comment.author == own_login() and (state := _STATE.match(comment.body)):
            openings = None if state[3] == _ALL else frozenset(state[3].split())
            yield Use(datetime.fromtimestamp(int(state[1]), UTC), frozenset(state[2].split()), openings)

"""Markdown for GitHub that stays within a size, and in which users' text stays text.

Backslashes do not stop GitHub from making a mention, a link or an emoji. Code spans and fences do, so all that is
not a plain word goes into one.
"""

import re
from collections.abc import Iterable
from itertools import groupby

from reconciler.reports.terminal import escape

_PLAIN_WORD = re.compile(r"""[("']?([A-Za-z]+(['-][A-Za-z]+)*(\(s\))?|\d{1,6}%?)[)"']?[.,;:]?""")
_LONGEST_LINE = 2000
# For the notice that something was cut, and the link that follows.
_RESERVED_BYTES = 800


def code(text: str) -> str:
    text = escape(text)[:_LONGEST_LINE]
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text or not text.strip() else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def prose(text: str) -> str:
    """For the middle of a line."""
    words = escape(text)[:_LONGEST_LINE].split()
    runs = ((is_plain, " ".join(run)) for is_plain, run in groupby(words, lambda w: bool(_PLAIN_WORD.fullmatch(w))))
    return " ".join(run if is_plain else _code_in_sentence(run) for is_plain, run in runs)


def _code_in_sentence(run: str) -> str:
    return code(run[:-1]) + run[-1] if len(run) > 1 and run[-1] in ".,;:" else code(run)


def fenced(marker: str, text: str) -> str:
    """A line for a fence. With a marker in front, it can neither close the fence nor be a workflow command."""
    text = escape(text)
    return f"{marker} {text[:_LONGEST_LINE]}" + (" [cut]" if len(text) > _LONGEST_LINE else "")


class Page:
    """What is added first is kept first."""

    def __init__(self, limit: int) -> None:
        self._blocks: list[str] = []
        self._room = limit - _RESERVED_BYTES
        self._cut: list[str] = []

    def paragraph(self, text: str) -> None:
        """For the few short lines that are never cut."""
        self._blocks.append(text)
        self._room -= len(text.encode()) + 2

    def section(self, title: str, lines: Iterable[str], *, fence: bool = False, folded: bool = False) -> None:
        """`title` is our own text. Nothing is added if there are no lines."""
        start = [f"<details><summary>{title}</summary>" if folded else f"### {title}", "", *(["```diff"] * fence)]
        end = [*(["```"] * fence), *(["", "</details>"] * folded)]
        room = self._room - len("\n".join([*start, *end]).encode()) - 2
        kept = []
        for line in lines:
            size = len(line.encode()) + 1
            if size > room or (fence and line.endswith(" [cut]")):
                self._cut.append(title)
            if size > room:
                break
            kept.append(line)
            room -= size
        if kept:
            self._blocks.append("\n".join([*start, *kept, *end]))
            self._room = room

    def text(self, where_whole: str) -> str:
        """That something was cut is said at the top, where an approver cannot miss it."""
        if not self._cut:
            return "\n\n".join(self._blocks) + "\n"
        notice = f"> [!WARNING]\n> Cut for size: {'; '.join(dict.fromkeys(self._cut))}. {where_whole}"
        return "\n\n".join([self._blocks[0], notice, *self._blocks[1:]]) + "\n"

"""Telling a typing mistake from a different word."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache


def suggest(word: str, choices: Iterable[str]) -> str | None:
    """A "Did you mean" sentence, if one of the choices looks like the word."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.7)
    return f"Did you mean '{by_lower_case[close[0]]}'?" if close else None


def near_miss(word: str, ours: Iterable[str]) -> str | None:
    """The one of `ours` that `word` is a slip of. Stricter than `suggest`, because the answer rejects input."""
    return _near_miss(word, tuple(ours))


@lru_cache(maxsize=4096)  # each bundle asks about the same few keys
def _near_miss(word: str, ours: tuple[str, ...]) -> str | None:
    plain = word.lower().replace("-", "_")
    for candidate in ours:
        allowed = 1 if len(candidate) < 8 else 2
        if word != candidate and _within_edits(plain, candidate, allowed):
            return candidate
    return None


def _within_edits(one: str, other: str, edits: int) -> bool:
    """An edit adds, drops or replaces a letter, or swaps two neighbours."""
    if one == other:
        return True
    if edits == 0 or abs(len(one) - len(other)) > edits:
        return False
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    if one[:2] == other[:2][::-1]:
        rests.append((one[2:], other[2:]))
    return any(_within_edits(a, b, edits - 1) for a, b in rests)

"""Changes as lines of a diff."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from reconciler import kinds
from reconciler.model.changes import Action, Change, Kind, Lane, Origin
from reconciler.model.display import shown
from reconciler.model.functions import Definition
from reconciler.reports.terminal import DiffSpan, Line, Span

T = TypeVar("T")

_MARK = {Action.ADD: ("+", "green"), Action.UPDATE: ("~", "yellow"), Action.REMOVE: ("-", "red")}
_NAMES_A_LINE = 4


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Hashable, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def line_of(change: Change) -> Hashable:
    """Equal for changes that share a line: one object's tags, or one principal's privileges."""
    name = None if change.kind is Kind.TAG else change.key
    return (
        change.kind,
        change.action,
        change.column,
        name,
        change.lane,
        change.held,
        change.reason,
        change.origin,
        change.waiver,
    )


def diff_line(changes: Sequence[Change], *, with_lane: bool = True) -> list[Span]:
    first = changes[0]
    mark, style = _MARK[first.action]
    line: list[Span] = [DiffSpan(mark, kinds.describe(changes), style if first.enforced else "dim")]
    if not first.enforced:
        line.append((f"  (not written: {first.held})", "yellow"))
        return line
    if first.lane is Lane.ELEVATED and with_lane:
        line.append(("  [elevated]", "magenta"))
    if first.origin is Origin.DRIFT:
        line.append(("  [repairs drift]", "cyan"))
    if first.waiver:
        line.append((f"  (as drift, waived until {first.waiver.until}: {first.waiver.reason})", "cyan"))
    if first.reason:
        line.append((f"  ({first.reason})", "dim"))
    return line


def details(changes: Sequence[Change]) -> Iterator[Line]:
    """What a reviewer needs below a change's line: a function's body, and whatever else it reaches."""
    change = changes[0]
    if isinstance(change.after, Definition):
        before = change.before.body if isinstance(change.before, Definition) else ""
        yield from _body_diff(before.split("\n") if before else [], change.after.body.split("\n"))
    yield from ([(f"      used by the {user}", "dim")] for user in change.used_by)
    yield from listed("      affects ", sorted({str(name) for each in changes for name in each.affects}))


def listed(lead: str, names: Sequence[str]) -> Iterator[Line]:
    """All of them, since each is a part of what is approved."""
    for start in range(0, len(names), _NAMES_A_LINE):
        yield [(lead + ", ".join(map(shown, names[start : start + _NAMES_A_LINE])), "dim")]


def _body_diff(before: Sequence[str], after: Sequence[str]) -> Iterator[Line]:
    for verdict, old_start, old_end, start, end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if verdict == "equal":
            yield from ([(f"        | {line}", "dim")] for line in after[start:end])
        else:
            yield from ([DiffSpan("-", f"| {line}", "red", indent=6)] for line in before[old_start:old_end])
            yield from ([DiffSpan("+", f"| {line}", "green", indent=6)] for line in after[start:end])

"""Changes as lines of a diff."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from reconciler.model.changes import Action, Change, Kind, Lane, Origin, Value
from reconciler.model.privileges import spoken
from reconciler.model.state import Binding
from reconciler.planning.documents import encode_value
from reconciler.reports.terminal import Span

T = TypeVar("T")

_MARK = {Action.ADD: ("+", "green"), Action.UPDATE: ("~", "yellow"), Action.REMOVE: ("-", "red")}
_PLAIN = re.compile(r"[\w.@/-]+")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Hashable, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def line_of(change: Change) -> Hashable:
    """Equal for changes that share a line: one object's tags, or one principal's privileges."""
    principal = change.key if change.kind is Kind.GRANT else None
    return change.kind, change.action, change.column, principal, change.lane, change.held, change.reason, change.origin


def diff_line(changes: Sequence[Change], *, with_lane: bool = True) -> list[Span]:
    first = changes[0]
    mark, style = _MARK[first.action]
    line: list[Span] = [(f"  {mark} {_what(changes)}", style if first.enforced else "dim")]
    if not first.enforced:
        line.append((f"  (not written: {first.held})", "yellow"))
        return line
    if first.lane is Lane.ELEVATED and with_lane:
        line.append(("  [elevated]", "magenta"))
    if first.origin is Origin.DRIFT:
        line.append(("  [repairs drift]", "cyan"))
    if first.reason:
        line.append((f"  ({first.reason})", "dim"))
    return line


def shown(value: Value, *, always_quoted: bool = False) -> str:
    """Quoted unless it is one plain word, so that a value cannot pass for more of the report."""
    if isinstance(value, Binding):
        return str(value.function) + (f"({', '.join(map(shown, value.columns))})" if value.columns else "")
    plain = not always_quoted and _PLAIN.fullmatch(value or "")
    return str(value) if plain else json.dumps(value, ensure_ascii=False)


def _what(changes: Sequence[Change]) -> str:
    first = changes[0]
    if first.kind is Kind.GRANT:
        privileges = ", ".join(spoken(str(change.after or change.before)) for change in changes)
        verb, preposition = ("grant", "to") if first.action is Action.ADD else ("revoke", "from")
        return f"{verb} {privileges} {preposition} {shown(first.key)}"
    noun = first.kind.replace("_", " ") + ("s" if len(changes) > 1 else "")
    place = f" on {shown(first.column)}" if first.column else ""
    return f"{noun}{place}: {', '.join(map(_values, changes))}"


def _values(change: Change) -> str:
    sides = (value for value in (change.before, change.after) if value is not None)
    values = " -> ".join(shown(value, always_quoted=change.kind is Kind.COMMENT) for value in sides)
    if change.kind is Kind.TAG:
        return f"{shown(change.key)}={values}"
    if change.kind.protects and change.action is Action.UPDATE and change.before != change.after:
        return f"{values} (new {' and '.join(_differing_fields(change))})"
    return values


def _differing_fields(change: Change) -> list[str]:
    from deepdiff import DeepDiff  # slow to import, and few plans replace a mask

    difference = DeepDiff(encode_value(change.kind, change.before), encode_value(change.kind, change.after))
    return sorted(map(str, difference.affected_root_keys))

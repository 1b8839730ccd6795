"""Changes as lines of a diff."""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from reconciler.formats.values import encode_value
from reconciler.model.changes import Action, Change, Kind, Lane, Origin, Value
from reconciler.model.functions import Definition
from reconciler.model.policies import COLUMN_MASK, Condition, Policy
from reconciler.model.privileges import sql_name
from reconciler.model.state import Binding
from reconciler.reports.terminal import Line, Span

T = TypeVar("T")

_MARK = {Action.ADD: ("+", "green"), Action.UPDATE: ("~", "yellow"), Action.REMOVE: ("-", "red")}
_NAMED = (Kind.POLICY, Kind.CONSTRAINT, Kind.EXPIRY, Kind.SAFEGUARD)
_NAMES_A_LINE = 4
_PLAIN = re.compile(r"[\w.@/-]+")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Hashable, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def line_of(change: Change) -> Hashable:
    """Equal for changes that share a line: one object's tags, or one principal's privileges."""
    principal = change.key if change.kind in (Kind.GRANT, *_NAMED) else None
    return (
        change.kind,
        change.action,
        change.column,
        principal,
        change.lane,
        change.held,
        change.reason,
        change.origin,
        change.waiver,
    )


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
            yield from ([(f"      - | {line}", "red")] for line in before[old_start:old_end])
            yield from ([(f"      + | {line}", "green")] for line in after[start:end])


def shown(value: Value, *, always_quoted: bool = False) -> str:
    """Quoted unless it is one plain word, so that a value cannot pass for more of the report."""
    if isinstance(value, Binding):
        return str(value.function) + (f"({', '.join(map(shown, value.columns))})" if value.columns else "")
    if isinstance(value, Definition):
        return f"{_header(value)}: {shown(value.body, always_quoted=True)}"
    if isinstance(value, Policy):
        return _policy(value)
    plain = not always_quoted and _PLAIN.fullmatch(value or "")
    return str(value) if plain else json.dumps(value, ensure_ascii=False)


def _header(definition: Definition) -> str:
    parameters = ", ".join(f"{shown(name)} {data_type}" for name, data_type in definition.parameters)
    return f"({parameters}) returns {definition.returns}{_comment(definition.comment)}"


def _comment(text: str | None) -> str:
    return f", described as {shown(text, always_quoted=True)}" if text else ""


def _policy(policy: Policy) -> str:
    terms = [_term(term) for term in policy.arguments]
    masked = f" on columns {terms.pop(0)}" if policy.type == COLUMN_MASK and terms else ""
    clauses = (
        f"{policy.type.replace('_', ' ')} {policy.function or ''}{masked}",
        terms and f"given {', '.join(terms)}",
        policy.also_matches and f"if there are columns {', '.join(map(_term, policy.also_matches))}",
        policy.when != Condition() and f"of tables {_term(policy.when)}",
        f"for {', '.join(map(shown, policy.to))}",
        policy.exempt and f"except {', '.join(map(shown, policy.exempt))}",
    )
    return " ".join(str(clause) for clause in clauses if clause) + _comment(policy.comment)


def _term(term: Condition | str) -> str:
    if isinstance(term, str) or term.text is not None:
        return shown(term if isinstance(term, str) else term.text, always_quoted=True)
    return f"[{', '.join(shown(key) + ('' if value is None else f'={shown(value)}') for key, value in term.tags)}]"


def _what(changes: Sequence[Change]) -> str:
    first = changes[0]
    if first.kind is Kind.GRANT:
        privileges = ", ".join(sql_name(str(change.after or change.before)) for change in changes)
        verb, preposition = ("grant", "to") if first.action is Action.ADD else ("revoke", "from")
        return f"{verb} {privileges} {preposition} {shown(first.key)}"
    noun = (first.kind.plural if len(changes) > 1 else first.kind).replace("_", " ")
    place = (
        f" {shown(first.key)}"
        if first.key and first.kind in _NAMED and not (first.column and first.kind.is_written)
        else ""
    )
    place += f" on {shown(first.column)}" if first.column else ""
    return f"{noun}{place}: {', '.join(map(_values, changes))}"


def _values(change: Change) -> str:
    sides = (value for value in (change.before, change.after) if value is not None)
    if change.kind is Kind.FUNCTION:  # its body follows on lines of its own
        values = " -> ".join(dict.fromkeys(_header(value) for value in sides if isinstance(value, Definition)))
    else:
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

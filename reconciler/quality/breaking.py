"""Changes to a contract that can break its consumers."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from reconciler.expectations.types import TypeCategory, is_value
from reconciler.model import codes
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import FullName, fold
from reconciler.model.quality import BOUNDS, ROW_LIMITS, Quality, Rule, RuleType, Severity, major_of

_LOWER, _UPPER = (RuleType.GREATER_THAN, RuleType.AT_LEAST), (RuleType.LESS_THAN, RuleType.AT_MOST)
_INCLUSIVE = (RuleType.AT_LEAST, RuleType.AT_MOST)
_Break = tuple[str, str | None, Source | None]  # what changed, in which column, and where it now stands


def breaking_changes(base: Mapping[FullName, Contract], current: Iterable[Contract]) -> Iterator[Finding]:
    """A contract that had no version promised nothing by one, so there they are warnings."""
    for new in current:
        old = base.get(new.name)
        if old is None or old.quality is None:
            continue
        before, now = major_of(old.version), major_of(new.version)
        if now is not None and (before is None or now > before):
            continue
        level = Level.WARNING if before is None else Level.ERROR
        advice = f"Undo it, or set _metadata.contract_version to {(before or 0) + 1}.0.0 in the bundle's files."
        for what, column, source in dict.fromkeys(_breaks(old.quality, new.quality or Quality())):
            message = f"{new.name}: {what}, with no new major version."
            yield Finding(codes.BREAKING_CHANGE, level, message, advice, new.name, column, source or new.source)


def _breaks(old: Quality, new: Quality) -> Iterator[_Break]:
    gone = {name: old.needed[name] for name in old.needed if name not in new.needed and name not in new.known}
    gone = {name: spelled for name, spelled in gone.items() if any(name in r.folded for r in old.of(RuleType.REQUIRED))}
    yield from ((f"the column '{name}' is removed", name, None) for name in gone.values())
    for rule in (each for each in _promises(old, new) if each.severity is not Severity.WARN or _is_schema(each)):
        is_any_kept = rule.severity is Severity.WARN or rule.rule_type is RuleType.TYPE
        kept = (other for other in new.rules if is_any_kept or other.severity is not Severity.WARN)
        if not gone.keys().isdisjoint(rule.folded) or any(_implies(other, rule, new) for other in kept):
            continue
        column = ", ".join(rule.columns) or None
        # A rule that was there before is not what this one became.
        alike = (other for other in new.rules if _succeeds(other, rule) and other not in old.rules)
        successor = min(alike, key=lambda other: other.where != rule.where, default=None)
        source = successor.source if successor else None
        if rule.rule_type is RuleType.TYPE:
            now = successor.value if successor else "any type"
            yield f"the column '{column}' is retyped from {rule.value} to {now}", column, source
        else:
            yield f"{_title(rule)} is {_fate(rule, successor)}", column, source
    for name, placeholders in new.null_values.items():
        if name in old.needed and set(placeholders) - set(old.null_values.get(name, ())):
            yield f"'{old.needed[name]}' may hold new placeholders for NULL", old.needed[name], None


def _promises(old: Quality, new: Quality) -> Iterator[Rule]:
    """The limit on nulls in every column was also a promise about each column that now has its own."""
    yield from old.rules
    names = sorted(name for (name,) in new.null_limited - old.null_limited if name not in new.dotted)
    if old.of(RuleType.NO_EXTRA_COLUMNS):  # then no other column could be there
        names = [name for name in names if name in old.known]
    for rule in (each for each in old.of(RuleType.MAX_NULL_RATIO) if not each.columns):
        yield from (replace(rule, columns=(new.needed[name],)) for name in names)


def _is_schema(rule: Rule) -> bool:
    """Consumers build on these, whatever happens to a row that breaks them."""
    return rule.rule_type is RuleType.TYPE or (rule.rule_type is RuleType.FOREIGN_KEY and rule.is_absolute)


def _fate(rule: Rule, successor: Rule | None) -> str:
    if successor is None:
        return "removed"
    if successor.severity is Severity.WARN and rule.severity is not Severity.WARN:
        return "only a warning now"
    has_no_order = rule.rule_type in (RuleType.EXPRESSION, RuleType.PATTERN, RuleType.FOREIGN_KEY)
    is_reworded = bool(rule.where and successor.where) and rule.where != successor.where
    return "changed" if is_reworded or (has_no_order and successor.values != rule.values) else "loosened"


def _title(rule: Rule) -> str:
    if rule.rule_type is RuleType.EXPRESSION:
        return f"the expression '{rule.name}'"
    if rule.parent:
        return f"the foreign key to {rule.parent}"
    return f"the rule {rule.rule_type}" + (f" on '{', '.join(rule.columns)}'" if rule.columns else "")


def _succeeds(new: Rule, old: Rule) -> bool:
    if old.rule_type is RuleType.EXPRESSION:
        return new.name == old.name
    alike = next((side for side in (_LOWER, _UPPER) if old.rule_type in side), (old.rule_type,))
    is_on_the_same = new.folded == old.folded or old.rule_type is RuleType.UNIQUE
    return new.rule_type in alike and new.parent == old.parent and is_on_the_same


def _implies(new: Rule, old: Rule, quality: Quality) -> bool:
    """Whether all data that passes the new rule passed the old."""
    if old.rule_type is RuleType.REQUIRED:
        return old.folded[0] in new.folded_reads
    return _asks_as_much(new, old, quality) and _spares_no_more(new, old)


def _spares_no_more(new: Rule, old: Rule) -> bool:
    """By `where` and `tolerance`. A share of some rows says nothing about a share of others."""
    ours, theirs = ((rule.tolerance or "").endswith("%") for rule in (new, old))
    if new.tolerance and (ours != theirs or new.tolerated(1) > old.tolerated(1)):
        return False
    if new.where and old.where:
        from reconciler.expectations.expressions import same_expression

        return same_expression(new.where, old.where)
    if new.where == old.where:
        return True
    if old.rule_type is RuleType.MIN_ROWS:  # here it is asking it of fewer rows that asks more
        return not old.where
    return not new.where and not ours and new.rule_type is not RuleType.MAX_NULL_RATIO


def _asks_as_much(new: Rule, old: Rule, quality: Quality) -> bool:
    match old.rule_type, new.rule_type:
        case RuleType.MAX_NULL_RATIO, RuleType.NOT_NULL:
            return new.folded == old.folded
        case RuleType.MAX_NULL_RATIO, RuleType.MAX_NULL_RATIO:
            is_apart = old.where or old.folded in quality.null_limited or not set(old.folded).isdisjoint(quality.dotted)
            return (new.folded == old.folded or not (new.columns or is_apart)) and Decimal(new.value) <= Decimal(
                old.value
            )
        case RuleType.UNIQUE, RuleType.UNIQUE:
            return set(new.folded) <= set(old.folded)
        case RuleType.FRESHNESS, RuleType.FRESHNESS:
            return int(new.value) <= int(old.value)
        case RuleType.EXPRESSION, RuleType.EXPRESSION:
            from reconciler.expectations.expressions import same_expression

            return same_expression(new.value, old.value)
    if not _succeeds(new, old) or old.rule_type in (RuleType.EXPRESSION, RuleType.UNIQUE):
        return False
    if old.rule_type in BOUNDS:
        ours, theirs = _ordered(new.value), _ordered(old.value)
        if ours == theirs:
            return old.rule_type in _INCLUSIVE or new.rule_type not in _INCLUSIVE
        return type(ours) is type(theirs) and bool(ours > theirs) == (old.rule_type in _LOWER)
    if old.rule_type in ROW_LIMITS:
        least, most = (old, new) if old.rule_type is RuleType.MIN_ROWS else (new, old)
        return int(least.value) <= int(most.value)
    if old.parent:
        return list(map(fold, new.values)) == list(map(fold, old.values))
    return set(new.values) <= set(old.values)


def _ordered(text: str) -> Any:
    if is_value(text, TypeCategory.FLOAT):
        return Decimal(text)
    if is_value(text, TypeCategory.TIMESTAMP):
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return text

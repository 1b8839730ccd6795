"""Changes to a contract that can break its consumers."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from reconciler.expectations.types import TypeCategory, is_value
from reconciler.model import codes
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import FullName
from reconciler.model.quality import BOUNDS, Quality, Rule, RuleType, Severity, major_of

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
    promised = [rule for rule in old.rules if rule.severity is not Severity.WARN or rule.rule_type is RuleType.TYPE]
    kept = [rule for rule in new.rules if rule.severity is not Severity.WARN or rule.rule_type is RuleType.TYPE]
    gone = {name: old.needed[name] for name in old.needed if name not in new.needed and name not in new.known}
    gone = {name: spelled for name, spelled in gone.items() if any(name in r.folded for r in old.of(RuleType.REQUIRED))}
    yield from ((f"the column '{name}' is removed", name, None) for name in gone.values())
    for rule in promised:
        if not gone.keys().isdisjoint(rule.folded) or any(_implies(other, rule, new) for other in kept):
            continue
        column = ", ".join(rule.columns) or None
        successor = next((other for other in new.rules if _succeeds(other, rule)), None)
        source = successor.source if successor else None
        if rule.rule_type is RuleType.TYPE:
            now = successor.value if successor else "any type"
            yield f"the column '{column}' is retyped from {rule.value} to {now}", column, source
        else:
            title = f"the expression '{rule.name}'" if rule.rule_type is RuleType.EXPRESSION else _title(rule)
            verb = "changed" if rule.rule_type in (RuleType.EXPRESSION, RuleType.PATTERN) else "loosened"
            is_warning = successor is not None and successor.severity is Severity.WARN
            yield (
                f"{title} is {'only a warning now' if is_warning else verb if successor else 'removed'}",
                column,
                source,
            )
    for name, placeholders in new.null_values.items():
        if name in old.needed and set(placeholders) - set(old.null_values.get(name, ())):
            yield f"'{old.needed[name]}' may hold new placeholders for NULL", old.needed[name], None
    for key in old.foreign_keys:
        if key not in new.foreign_keys:
            yield f"the foreign key to {key.parent} is removed", ", ".join(key.columns), None


def _title(rule: Rule) -> str:
    return f"the rule {rule.rule_type}" + (f" on '{', '.join(rule.columns)}'" if rule.columns else "")


def _succeeds(new: Rule, old: Rule) -> bool:
    if old.rule_type is RuleType.EXPRESSION:
        return new.name == old.name
    alike = next((side for side in (_LOWER, _UPPER) if old.rule_type in side), (old.rule_type,))
    return new.rule_type in alike and (new.folded == old.folded or old.rule_type is RuleType.UNIQUE)


def _implies(new: Rule, old: Rule, quality: Quality) -> bool:
    """Whether all data that passes the new rule passed the old."""
    match old.rule_type, new.rule_type:
        case RuleType.REQUIRED, _:
            return old.folded[0] in new.folded and new.severity is not Severity.WARN
        case RuleType.MAX_NULL_RATIO, RuleType.NOT_NULL:
            return new.folded == old.folded
        case RuleType.MAX_NULL_RATIO, RuleType.MAX_NULL_RATIO:
            has_own = any(rule.folded == old.folded for rule in quality.of(RuleType.MAX_NULL_RATIO))
            return new.folded == (old.folded if has_own else ()) and Decimal(new.value) <= Decimal(old.value)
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
    if old.rule_type is RuleType.MIN_ROWS:
        return int(new.value) >= int(old.value)
    return set(new.values) <= set(old.values)


def _ordered(text: str) -> Any:
    if is_value(text, TypeCategory.FLOAT):
        return Decimal(text)
    if is_value(text, TypeCategory.TIMESTAMP):
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return text

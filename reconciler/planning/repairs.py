"""`repair` follows the ledger with no approval, so what would turn it from its course needs one to get there."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial

from reconciler.kinds.common import enforced_access
from reconciler.model.changes import Change, Kind
from reconciler.model.contract import Access, Contract, Declared, DeclaredGrant, Desired
from reconciler.model.display import shown
from reconciler.model.fields import field_named
from reconciler.model.guardrails import Loosening
from reconciler.model.names import FullName, matches_any, matches_text
from reconciler.model.state import Binding, LiveState, TagId, same_binding
from reconciler.planning.loosenings import setting
from reconciler.planning.touched import by_name

_LET_GO = "not put back after a rebuild"


def no_longer_repaired(then: Desired, now: Desired, applied_at: datetime) -> Iterator[Loosening]:
    """A line that is deleted takes no mask off. And on a table that is gone, no edit is a change to approve."""
    current, earlier = by_name(now), by_name(then)
    for old in then.objects:
        new = current.get(old.name, Contract(old.name, old.source))
        if new is old or old.name in now.elsewhere:
            continue
        is_rebuilt = partial(_is_rebuilt, old.name, applied_at)
        bound = _bound(new)
        for column, binding in _bound(old).items():
            what = f"mask on {column}" if column else "row filter"
            if binding and column not in bound:
                yield _loosening(new, what, shown(binding), _LET_GO, lambda _: True)
            elif binding and not same_binding(binding, bound[column]):
                yield _loosening(new, what, shown(binding), shown(bound[column] or _LET_GO), is_rebuilt)
        for tag, (value, _) in old.annotations.tags.items() if new.annotations.tags != old.annotations.tags else ():
            asked = new.annotations.tags.get(tag, Declared(None, new.source)).value
            if value is not None and asked != value:
                what = f"tag {tag.key}" + (f" on {tag.column}" if tag.column else "")
                applies = partial(_may_be_matched, tag, None if "annotations" in new.ignored else is_rebuilt)
                yield _loosening(new, what, value, _LET_GO if asked is None else asked, applies)
    for new in now.objects if then.rules else ():
        yield from _overruling_rules(earlier.get(new.name), new, then, applied_at)


def _overruling_rules(old: Contract | None, new: Contract, then: Desired, applied_at: datetime) -> Iterator[Loosening]:
    """A contract wins over the rules, whose tags are in no line that could be compared."""
    if new is old:
        return
    old = old or Contract(new.name, new.source)
    globs = tuple(g.column for rule in then.rules for g in rule.columns if matches_any((str(g.tables),), new.name))
    if globs and "annotations" in new.ignored - old.ignored:
        yield _loosening(new, "classification by rules", "enforced", "ignored", lambda _: True)
    for tag in new.annotations.tags if globs else ():
        if tag.key == "pii" and tag.column and tag not in old.annotations.tags:
            is_due = partial(_is_yet_to_come, new.name, tag.column, applied_at, matches_text(globs, tag.column))
            yield _loosening(new, f"classification of {tag.column}", "by rules", "by its contract", is_due)


def _is_yet_to_come(name: FullName, column: str, applied_at: datetime, is_matched: bool, live: LiveState) -> bool:
    """Whether a rule's tags may be missing, so that no change to them shows the reviewer what the line does."""
    actual = live.objects.get(name)
    is_struct = actual is None or "struct<" in actual.column_types.get(column, "struct<")
    is_there = actual is not None and (actual.has(column) or field_named(actual, column) is not None)
    return (is_matched or is_struct) and (_is_rebuilt(name, applied_at, live) or (actual is not None and not is_there))


def changed_rules(then: Desired, now: Desired) -> Iterator[Loosening]:
    """A rule also decides what becomes of columns that are not there yet, which no tag in a plan shows."""
    for rule in (rule for rule in then.rules if rule not in now.rules):
        yield Loosening(setting("classification rule", str(rule), None, rule.source))
    for rule in (rule for rule in now.rules if rule not in then.rules):
        yield Loosening(setting("classification rule", None, str(rule), rule.source))


def protects_more(then: Desired, now: Desired) -> bool:
    """Whether a mask or filter is declared that `repair` would not know of."""
    earlier = by_name(then)
    pairs = ((earlier.get(new.name, Contract(new.name, new.source)), new) for new in now.objects)
    return any(old is not new and not _bound(new).items() <= _bound(old).items() for old, new in pairs)


def with_written(contract: Contract, change: Change) -> Contract:
    """With what an apply has written since the commit that has this contract."""
    access, annotations = enforced_access(contract) or Access(change.source), contract.annotations
    binding = Declared(change.after if isinstance(change.after, Binding) else None, change.source)
    if change.kind is Kind.MASK:
        access = replace(access, masks={**access.masks, change.folded_column or "": binding})
    elif change.kind is Kind.ROW_FILTER:
        access = replace(access, row_filter=binding)
    elif change.kind is Kind.GRANT:
        reason = (change.reason or "").partition("reason: ")[2] or None
        made = DeclaredGrant(change.principal, change.privilege, change.source, change.expires, reason)
        others = (grant for grant in access.grants or () if grant.identity != made.identity)
        access = replace(access, grants=(*others, made))
    else:
        value = Declared(None if change.after is None else str(change.after), change.source)
        annotations = replace(annotations, tags={**annotations.tags, TagId(change.folded_column, change.name): value})
    return replace(contract, access=access, annotations=annotations)


def is_followed(change: Change) -> bool:
    """Whether the ledger keeps the change itself, for an apply that does not get as far as moving the base."""
    is_matched = change.kind is Kind.TAG and (change.adds_protection or change.lifts_protection)
    return (
        is_matched
        or change.kind in (Kind.MASK, Kind.ROW_FILTER)
        or (change.kind is Kind.GRANT and bool(change.expires))
    )


def _bound(contract: Contract) -> dict[str | None, Binding | None]:
    return {column: each.value for column, each in contract.protections()} if enforced_access(contract) else {}


def _loosening(new: Contract, what: str, before: str, after: str, applies: Callable[[LiveState], bool]) -> Loosening:
    return Loosening(replace(setting(what, before, after, new.source), securable=new.name), applies=applies)


def _is_rebuilt(name: FullName, applied_at: datetime, live: LiveState) -> bool:
    return name in live.missing or (name in live.objects and live.objects[name].is_newer_than(applied_at))


def _may_be_matched(tag: TagId, only_if: Callable[[LiveState], bool] | None, live: LiveState) -> bool:
    return live.may_govern(tag.key) and (only_if is None or only_if(live))

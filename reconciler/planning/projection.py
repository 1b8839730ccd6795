"""The catalog as it would be after some changes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from reconciler.model.changes import Change, Kind
from reconciler.model.functions import Definition
from reconciler.model.names import FullName, fold
from reconciler.model.policies import Attached, Policy
from reconciler.model.state import Binding, Grant, LiveObject, LiveState, TagId


def project(live: LiveState, changes: Iterable[Change]) -> LiveState:
    """An object's list of inherited grants stays as it was; its parents have the new ones."""
    by_object: defaultdict[FullName, list[Change]] = defaultdict(list)
    policies: list[Change] = []
    for change in (change for change in changes if change.kind.is_written):
        (policies if change.kind is Kind.POLICY else by_object[change.securable]).append(change)
    objects = dict(live.objects)
    for name, own in by_object.items():
        objects[name] = _changed(objects.get(name) or LiveObject(name, live.type_of(name)), own)
    if policies:
        objects = {name: _with_policies(actual, policies) for name, actual in objects.items()}
    return replace(live, objects=objects)


def _changed(actual: LiveObject, changes: Sequence[Change]) -> LiveObject:
    tags, masks = dict(actual.tags), dict(actual.masks)
    direct = {grant.identity: grant for grant in actual.direct_grants()}
    for change in changes:
        column, value = change.column and fold(change.column), change.after
        if change.kind is Kind.TAG:
            tags.pop(tag := TagId(column, change.key or ""), None)
            tags |= {tag: value} if isinstance(value, str) else {}
        elif change.kind is Kind.MASK and column:
            masks.pop(column, None)
            masks |= {column: value} if isinstance(value, Binding) else {}
        elif change.kind is Kind.ROW_FILTER:
            actual = replace(actual, row_filter=value if isinstance(value, Binding) else None)
        elif change.kind is Kind.GRANT:
            grant = Grant(change.key or "", str(value or change.before))
            direct.pop(grant.identity, None)
            direct |= {grant.identity: grant} if value else {}
        elif change.kind is Kind.OWNER:
            actual = replace(actual, owner=str(value))
        elif isinstance(value, Definition):
            actual = replace(actual, definition=value)
    inherited = (grant for grant in actual.grants or () if grant.inherited_from)
    grants = None if actual.grants is None and not direct else (*direct.values(), *inherited)
    return replace(actual, tags=tags, masks=masks, grants=grants)


def _with_policies(actual: LiveObject, changes: Sequence[Change]) -> LiveObject:
    above = {
        (change.securable, fold(change.key or "")): change for change in changes if change.securable.covers(actual.name)
    }
    if not above:
        return actual
    kept = (attached for attached in actual.policies or () if attached.identity not in above)
    new = (Attached(c.securable, c.key or "", c.after) for c in above.values() if isinstance(c.after, Policy))
    return replace(actual, policies=(*kept, *new))

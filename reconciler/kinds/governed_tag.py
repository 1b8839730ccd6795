"""A governed tag's key, values and description. Who may assign and manage it are grants."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from reconciler.kinds.common import Declarations, declaring, decode_text, encode_text, transition
from reconciler.kinds.subject import Subject
from reconciler.model import codes
from reconciler.model.changes import Change, Kind
from reconciler.model.contract import Contract
from reconciler.model.display import shown
from reconciler.model.findings import Finding, Level
from reconciler.model.governed_tags import DESCRIPTION, KEY, MAX_VALUES, VALUE, TagDefinition
from reconciler.model.names import FullName, fold
from reconciler.model.roles import RequiredPrivilege
from reconciler.model.securables import ObjectType
from reconciler.model.state import LiveObject
from reconciler.model.writes import DefinitionEdit


def declared(contract: Contract) -> Declarations:
    if (tag := contract.tag) is None:
        return {}
    asked: dict[Hashable, object] = {KEY: str(contract.name)}
    asked |= {(VALUE, value): value for value in tag.values} | {(VALUE, value): None for value in tag.removed}
    asked |= {DESCRIPTION: tag.description.value} if tag.description else {}
    return declaring(Kind.GOVERNED_TAG, asked)


def diff(subject: Subject) -> Iterator[Change | Finding]:
    contract, wanted = subject.contract, subject.contract.tag
    key, current = str(contract.name), subject.actual.tag or TagDefinition()
    if current.permissions_unread:
        message = f"Who may assign and manage it could not be read: {current.permissions_unread}."
        advice = "Plan as a caller that manages the tag, or leave `assign` and `manage` out."
        yield subject.finding(codes.COULD_NOT_CHECK, Level.ERROR, message, contract.source, advice)
    if wanted is None:
        return
    change = partial(Change, Kind.GOVERNED_TAG, contract.name, held=subject.access.held)
    if subject.actual.tag is None:
        yield change(None, key, contract.source, key=KEY, level=Level.ERROR)
        for other in (other for other in subject.live.governed_tags or () if other != key and fold(other) == fold(key)):
            message = f"The account has the governed tag '{other}', and '{key}' would be another: case counts."
            yield subject.finding(codes.BAD_TAG, Level.WARNING, message, contract.source, f"Did you mean '{other}'?")
    added = {value: source for value, source in wanted.values.items() if value not in current.values}
    yield from (change(None, value, source, key=VALUE) for value, source in added.items())
    if added and len(added) + len(current.values) > MAX_VALUES:
        message = f"With the values already there, it would pass the limit of {MAX_VALUES}."
        advice = "Remove some in a plan of its own first."
        yield subject.obstacle(codes.BAD_TAG, message, contract.source, advice, blocking=subject.access.enforced)
    for value in current.values:
        if value in wanted.removed:
            yield change(value, None, wanted.removed[value], key=VALUE)
        elif value not in wanted.values:
            yield subject.unmanaged(f"The value {value!r}")
    if wanted.description and wanted.description.value != current.description:
        yield change(current.description, wanted.description.value, wanted.description.source, key=DESCRIPTION)


def was_declared(change: Change, at_base: Contract, _: Subject) -> bool:
    asked = declared(at_base).get(Kind.GOVERNED_TAG, {})
    part = (VALUE, change.after or change.before) if change.key == VALUE else change.key
    return part in asked and asked[part] == change.after


def in_effect(change: Change, actual: LiveObject) -> bool:
    if actual.tag is None or change.key == KEY:
        return actual.tag is not None
    if change.key == VALUE:
        return ((change.after or change.before) in actual.tag.values) == (change.after is not None)
    return actual.tag.description == change.after


def project(_: Sequence[Change], actual: LiveObject) -> LiveObject:
    return actual


def opposite(contract: Contract, actual: LiveObject, _: datetime) -> LiveObject:
    return replace(actual, tag=TagDefinition(tuple(contract.tag.removed))) if contract.tag else actual


def required_privileges(_: FullName, __: ObjectType) -> list[RequiredPrivilege]:
    """The account's roles are none of Unity Catalog's privileges. A denied write holds all that relies on it."""
    return []


def batch_key(_: Change, __: ObjectType) -> Hashable:
    return None


def write(batch: Sequence[Change], _: ObjectType) -> DefinitionEdit:
    values = sorted((change for change in batch if change.key == VALUE), key=lambda change: change.source)
    return DefinitionEdit(
        str(batch[0].securable),
        creates=any(change.key == KEY for change in batch),
        added=tuple(str(change.after) for change in values if change.after),
        removed=tuple(str(change.before) for change in values if change.before),
        description=next((str(change.after or "") for change in batch if change.key == DESCRIPTION), None),
    )


encode = encode_text
decode = decode_text


def describe(changes: Sequence[Change]) -> str:
    if changes[0].key == KEY:
        return "definition, for the whole account"
    show = partial(shown, always_quoted=changes[0].key == DESCRIPTION)
    return f"{shown(changes[0].key)}{'s' * (len(changes) > 1)}: {', '.join(transition(c, show) for c in changes)}"

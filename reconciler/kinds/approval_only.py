"""A longer expiry and a looser safeguard. They come from the contracts' history, need approval, and write nothing."""

from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime
from typing import NoReturn

from reconciler.kinds.common import (
    Declarations,
    decode_text,
    encode_text,
    line,
    transition,
)
from reconciler.kinds.subject import Subject
from reconciler.model.changes import Change
from reconciler.model.contract import Contract
from reconciler.model.names import FullName
from reconciler.model.roles import RequiredPrivilege
from reconciler.model.securables import ObjectType
from reconciler.model.state import LiveObject


def declared(_: Contract) -> Declarations:
    return {}


def diff(_: Subject) -> Iterator[Change]:
    """`grant` finds expiries, and `planning/loosenings` finds safeguards."""
    return iter(())


def was_declared(_: Change, _at_base: Contract, _subject: Subject) -> bool:
    return False


def in_effect(_: Change, _actual: LiveObject) -> bool:
    return False


def project(_: Sequence[Change], actual: LiveObject) -> LiveObject:
    return actual


def opposite(_: Contract, actual: LiveObject, _now: datetime) -> LiveObject:
    return actual


def required_privileges(_: FullName, _object_type: ObjectType) -> list[RequiredPrivilege]:
    return []


def batch_key(change: Change, _: ObjectType) -> Hashable:
    return change


def write(batch: Sequence[Change], _: ObjectType) -> NoReturn:
    raise ValueError(f"the {batch[0].subject} takes no statement")


encode = encode_text
decode = decode_text


def describe(changes: Sequence[Change]) -> str:
    return line(changes, list(map(transition, changes)), name=changes[0].key)

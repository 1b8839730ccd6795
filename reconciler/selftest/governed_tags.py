"""Governed tags. They are the whole account's, so one is made only on request, and deleted afterwards."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from reconciler.model import codes
from reconciler.model.findings import ReconcilerError, error
from reconciler.model.governed_tags import ASSIGN
from reconciler.model.writes import DefinitionEdit, PermissionEdit
from reconciler.selftest.checks import REFUSED, Checks
from reconciler.selftest.errors import MismatchError, NotTriedError
from reconciler.selftest.scratch import Scratch
from reconciler.sql.quoting import literal
from reconciler.unity.errors import DeniedError, NotFoundError, UnityError
from reconciler.unity.governed_tags import tag_path

GOVERNED_TAGS = Checks()

_UNUSABLE = "Do not define governed tags in contracts here. Please report it."
_LATER = "only after a while"
_PATIENCE_SECONDS = 300.0
_PAUSE_SECONDS = 5.0


@GOVERNED_TAGS.add(
    "whoever lists a governed tag is shown who may assign it",
    _UNUSABLE,
    {REFUSED: "A tag file with `assign` or `manage` must be planned by a caller that manages the tag."},
    "tag-rules-need-manage",
)
def tag_permissions(scratch: Scratch) -> str | None:
    rest = scratch.workspace.rest
    try:
        rest.account()
        listed = rest.tag_policies()
    except UnityError:
        raise NotTriedError("It takes the account's id, and a list of the governed tags.") from None
    if not listed:
        raise NotTriedError("The account lists no governed tag.")
    try:
        rest.tag_rules(listed[min(listed)])
    except DeniedError:
        return REFUSED
    return None


@GOVERNED_TAGS.add("a governed tag is created, changed and repaired, and keeps another's value", _UNUSABLE)
def governed_tag_definitions(scratch: Scratch) -> None:
    with _own_tag(scratch) as key:

        def declare(**content: object) -> None:
            scratch.write("own.tag", {"target": {"tag": key}, **content})
            scratch.converge()

        declare(values=["a"], description="first")
        _edit(scratch, DefinitionEdit(key, added=("theirs",)))
        declare(values=["a", "b"], description="second", assign=[scratch.group])
        scratch.expect("all values are there", scratch.workspace.rest.governed_tags()[key], {"a", "b", "theirs"})
        _edit(scratch, DefinitionEdit(key, removed=("b",), description="tampered"))
        _edit(scratch, PermissionEdit(key, scratch.group, (ASSIGN,), gives=False))
        scratch.run("drift", exits=(2,))
        scratch.converge()


@GOVERNED_TAGS.add(
    "a new governed tag can be set at once",
    _UNUSABLE,
    {_LATER: "Keep `policy_settle_seconds` at its default."},
    "slow-governed-tags",
)
def new_governed_tag(scratch: Scratch) -> str | None:
    with _own_tag(scratch) as key:
        return None if _set_as_assigner(scratch, key) else _LATER


@GOVERNED_TAGS.add(
    "whoever manages a governed tag may set it",
    _UNUSABLE,
    {REFUSED: "List the elevated identity, or a group of it, under `assign`."},
    "managers-cannot-assign",
)
def manager_assigns(scratch: Scratch) -> str | None:
    with _own_tag(scratch) as key:
        _set_as_assigner(scratch, key)
        _edit(scratch, PermissionEdit(key, scratch.workspace.caller, (ASSIGN,), gives=False))
        scratch.stop.wait(_PAUSE_SECONDS * 12 * (not scratch.workspace.assignment.get("is_sandbox")))
        return REFUSED if scratch.refuses(_set(scratch, key, "b")) else None


def _set_as_assigner(scratch: Scratch, key: str) -> bool:
    """Whether the first try worked."""
    scratch.table()
    _edit(scratch, DefinitionEdit(key, creates=True, added=("a", "b")))
    _edit(scratch, PermissionEdit(key, scratch.workspace.caller, (ASSIGN,), gives=True))
    deadline, at_once = time.monotonic() + _PATIENCE_SECONDS, True
    # Until it is governed, it is an ordinary tag and takes any value.
    while not scratch.refuses(_set(scratch, key, "not allowed")) or scratch.refuses(_set(scratch, key, "a")):
        if time.monotonic() > deadline:
            raise MismatchError("not within five minutes", "The tag stayed unusable, or took any value.")
        at_once = False
        scratch.stop.wait(_PAUSE_SECONDS)
    return at_once


def _set(scratch: Scratch, key: str, value: str) -> str:
    return f"ALTER TABLE {scratch['t']} SET TAGS ({literal(key)} = {literal(value)})"


def _edit(scratch: Scratch, edit: DefinitionEdit | PermissionEdit) -> None:
    edit.send(scratch.workspace, scratch.stop)


@contextmanager
def _own_tag(scratch: Scratch) -> Iterator[str]:
    if not scratch.makes_tags:
        raise NotTriedError("It takes --governed-tags, since they are the whole account's.")
    key = f"{scratch.schema.schema}_{scratch.name('tag').name}"
    try:
        yield key
    finally:
        try:
            with suppress(NotFoundError):
                scratch.workspace.api.delete(tag_path(key))
        except UnityError as problem:
            message = f"The governed tag {key} could not be deleted: {problem}."
            raise ReconcilerError(error(codes.SCHEMA_LEFT_BEHIND, message, "Delete it in Catalog Explorer.")) from None

"""A function's definition. It is created or replaced, and never dropped."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from reconciler.kinds.common import (
    Declarations,
    enforced_access,
    line,
    new_fields,
)
from reconciler.kinds.subject import Subject
from reconciler.model import codes
from reconciler.model.changes import Change, Kind, Value
from reconciler.model.contract import Contract
from reconciler.model.display import signature_of
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.function_bodies import FULL_NAME_ADVICE, may_read_data, short_names
from reconciler.model.functions import Definition, Parameter
from reconciler.model.names import FullName
from reconciler.model.privileges import CREATE_FUNCTION, EXECUTE, MANAGE, implies
from reconciler.model.roles import RequiredPrivilege, Role
from reconciler.model.securables import ObjectType
from reconciler.model.state import LiveObject, Signature
from reconciler.model.writes import Statement
from reconciler.sql import ddl

_NEW_NAME = "Add a function under a new name, and swap each mask, filter and policy over to it."


def declared(contract: Contract) -> Declarations:
    return {Kind.FUNCTION: {None: contract.function.value}} if contract.function else {}


def diff(subject: Subject) -> Iterator[Change | Finding]:
    asked, actual, wanted = subject.contract.function, subject.actual, subject.wanted_definition
    if asked is None or wanted is None:
        return
    held = subject.access.held
    yield from _about_the_reader(subject, asked.source) if held is None else ()
    if wanted == actual.definition:
        return
    yield Change(Kind.FUNCTION, actual.name, actual.definition, wanted, asked.source, level=Level.ERROR, held=held)
    signature = subject.live.functions.get(actual.name)
    if isinstance(signature, Signature) and signature.has_defaults:
        message = f"{actual.name} has parameters with defaults, which a contract cannot give and replacing would lose."
        yield subject.obstacle(codes.SIGNATURE_IN_USE, message, asked.source, _NEW_NAME, blocking=held is None)
    elif actual.definition and actual.definition.types[:-1] != wanted.types[:-1]:
        message = f"It is {actual.definition.signature}, and replacing a function cannot change its parameters' types."
        advice = f"{_NEW_NAME} If nothing uses this one, you can also drop it by hand."
        yield subject.obstacle(codes.PARAMETERS_CHANGED, message, asked.source, advice, blocking=held is None)
    siblings = {name.name for name in subject.definitions if name[:2] == actual.name[:2]} - {actual.name.name}
    for short in short_names(wanted.body, siblings):
        message = f"Its body names {short} without its catalog."
        yield subject.obstacle(codes.SHORT_NAME, message, asked.source, FULL_NAME_ADVICE, blocking=held is None)


def was_declared(_: Change, at_base: Contract, subject: Subject) -> bool:
    asked = declared(at_base) if enforced_access(at_base) else {}
    return bool(asked) and asked == declared(subject.contract)


def in_effect(change: Change, actual: LiveObject) -> bool:
    return actual.definition == change.after


def project(changes: Sequence[Change], actual: LiveObject) -> LiveObject:
    definition = changes[-1].after
    return replace(actual, definition=definition) if isinstance(definition, Definition) else actual


def opposite(_: Contract, actual: LiveObject, _now: datetime) -> LiveObject:
    return actual  # it is never removed


def required_privileges(name: FullName, _: ObjectType) -> list[RequiredPrivilege]:
    return [
        RequiredPrivilege(MANAGE, name),
        RequiredPrivilege(CREATE_FUNCTION, name.parents[-1]),
        RequiredPrivilege(EXECUTE, name),
    ]


def batch_key(change: Change, _: ObjectType) -> Hashable:
    return change


def write(batch: Sequence[Change], _: ObjectType) -> Statement:
    (change,) = batch
    assert isinstance(change.after, Definition)
    return Statement(ddl.create_function(change.securable, change.after, replace=change.before is not None))


def encode(_: Kind, value: Value) -> object:
    assert isinstance(value, Definition)
    parameters = [parameter._asdict() for parameter in value.parameters]
    return {"parameters": parameters, "returns": value.returns, "body": value.body, "description": value.comment}


def decode(_: Kind, stored: Any) -> Definition:
    parameters = tuple(Parameter(each["name"], each["type"]) for each in stored["parameters"])
    return Definition(parameters, stored["returns"], stored["body"], stored["description"])


def describe(changes: Sequence[Change]) -> str:
    """Without the body, which follows on lines of its own."""
    return line(changes, [_signatures(change) + new_fields(change, encode) for change in changes])


def _about_the_reader(subject: Subject, source: Source) -> Iterator[Finding]:
    """Only its owner and those who may run it are shown a function's text."""
    readers, actual = subject.identities(Role.READER), subject.actual
    if not readers:
        return
    leaving = {grant.identity for grant in subject.access.removed_grants}
    grants = {g.identity for g in actual.grants or ()} | {g.identity for g in subject.access.grants or ()}
    may_run = any(who in readers and implies(privilege, EXECUTE) for who, privilege in grants - leaving)
    has_planner = bool(subject.identities(Role.PLANNER))
    if not may_read_data(actual.name, subject.definitions):
        if not may_run and actual.definition is None and not has_planner:
            reader = subject.environment.identities[Role.READER][0]
            message = "Without EXECUTE the reader will not be shown its text, and later plans could not check it."
            advice = f"Add {{principal: {reader}, privileges: [EXECUTE]}} to its grants."
            yield subject.finding(codes.READER_EXECUTE, Level.WARNING, message, source, advice)
    elif may_run:
        message = "It may read tables or secrets, and the reader may run it. So can anyone who can push a branch."
        advice = "Take EXECUTE from the reader, and plan on the main branch as a planner."
        yield subject.finding(codes.READER_EXECUTE, Level.WARNING, message, source, advice)
    elif actual.definition is None and not has_planner:
        message = "It may read tables or secrets, so the reader must not run it, and later plans could not check it."
        yield subject.finding(
            codes.READER_EXECUTE, Level.WARNING, message, source, "Plan on the main branch as a planner."
        )


def _signatures(change: Change) -> str:
    sides = (value for value in (change.before, change.after) if isinstance(value, Definition))
    return " -> ".join(dict.fromkeys(map(signature_of, sides)))

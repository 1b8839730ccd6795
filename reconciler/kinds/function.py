"""A function's definition. It is created or replaced, and never dropped."""

from collections.abc import Iterator

from reconciler.kinds.subject import Subject
from reconciler.model import codes
from reconciler.model.changes import Change, Kind
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.function_bodies import FULL_NAME_ADVICE, may_read_data, short_names
from reconciler.model.privileges import EXECUTE, implies
from reconciler.model.roles import Role
from reconciler.model.state import LiveObject, Signature

_NEW_NAME = "Add a function under a new name, and swap each mask, filter and policy over to it."


def diff(subject: Subject) -> Iterator[Change | Finding]:
    declared, actual, wanted = subject.contract.function, subject.actual, subject.wanted_definition
    if declared is None or wanted is None:
        return
    held = subject.access.held
    yield from _about_the_reader(subject, declared.source) if held is None else ()
    if wanted == actual.definition:
        return
    yield Change(Kind.FUNCTION, actual.name, actual.definition, wanted, declared.source, level=Level.ERROR, held=held)
    signature = subject.live.functions.get(actual.name)
    if isinstance(signature, Signature) and signature.has_defaults:
        message = f"{actual.name} has parameters with defaults, which a contract cannot give and replacing would lose."
        yield subject.obstacle(codes.SIGNATURE_IN_USE, message, declared.source, _NEW_NAME, blocking=held is None)
    elif actual.definition and actual.definition.types[:-1] != wanted.types[:-1]:
        message = f"It is {actual.definition.signature}, and replacing a function cannot change its parameters' types."
        advice = f"{_NEW_NAME} If nothing uses this one, you can also drop it by hand."
        yield subject.obstacle(codes.PARAMETERS_CHANGED, message, declared.source, advice, blocking=held is None)
    siblings = {name.name for name in subject.definitions if name[:2] == actual.name[:2]} - {actual.name.name}
    for short in short_names(wanted.body, siblings):
        message = f"Its body names {short} without its catalog."
        yield subject.obstacle(codes.SHORT_NAME, message, declared.source, FULL_NAME_ADVICE, blocking=held is None)


def in_effect(change: Change, actual: LiveObject) -> bool:
    return actual.definition == change.after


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

"""A function's definition. It is created or replaced, and never dropped."""

from collections.abc import Iterator

from reconciler.model.changes import Change, Kind
from reconciler.model.findings import Finding, Level
from reconciler.model.state import LiveObject, Signature
from reconciler.planning.subject import Subject


def diff(subject: Subject) -> Iterator[Change | Finding]:
    declared, actual, wanted = subject.contract.function, subject.actual, subject.wanted_definition
    if declared is None or wanted == actual.definition:
        return
    held = subject.access.held
    yield Change(Kind.FUNCTION, actual.name, actual.definition, wanted, declared.source, level=Level.ERROR, held=held)
    signature = subject.live.functions.get(actual.name)
    if isinstance(signature, Signature) and signature.has_defaults:
        message = f"{actual.name} has parameters with defaults, which a contract cannot give and replacing would lose."
        advice = "Add a function under a new name, and swap each mask, filter and policy over to it."
        yield subject.obstacle("signature-in-use", message, declared.source, advice, blocking=held is None)


def in_effect(change: Change, actual: LiveObject) -> bool:
    return actual.definition == change.after

"""A module for each kind of change. Each can find its changes, and tell whether one has taken effect."""

from collections.abc import Iterator
from typing import Protocol

from reconciler.kinds import comment, constraint, function, grant, owner, policy, protection, tag
from reconciler.kinds.subject import Subject
from reconciler.model.changes import Change, Kind
from reconciler.model.findings import Finding
from reconciler.model.state import LiveObject


class _KindModule(Protocol):
    def diff(self, subject: Subject) -> Iterator[Change | Finding]: ...

    def in_effect(self, change: Change, actual: LiveObject) -> bool: ...


_MODULES: dict[Kind, _KindModule] = {
    Kind.COMMENT: comment,
    Kind.TAG: tag,
    Kind.GRANT: grant,
    Kind.MASK: protection,
    Kind.ROW_FILTER: protection,
    Kind.FUNCTION: function,
    Kind.POLICY: policy,
    Kind.OWNER: owner,
    Kind.CONSTRAINT: constraint,
}


def diff(subject: Subject) -> Iterator[Change | Finding]:
    for module in dict.fromkeys(_MODULES.values()):
        yield from module.diff(subject)


def in_effect(change: Change, actual: LiveObject) -> bool:
    return change.kind.is_written and actual.has(change.column) and _MODULES[change.kind].in_effect(change, actual)

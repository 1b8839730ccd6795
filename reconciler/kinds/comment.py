"""Comments on a table and its columns."""

from collections.abc import Iterator

from reconciler.kinds.subject import Subject
from reconciler.model.changes import Change, Kind, Lane
from reconciler.model.names import fold
from reconciler.model.securables import SecurableType
from reconciler.model.state import LiveObject


def diff(subject: Subject) -> Iterator[Change]:
    actual, annotations = subject.actual, subject.contract.annotations
    # Anything but a plain table has no MODIFY to give the standard writer, and takes ownership to comment on.
    standard = actual.type is SecurableType.TABLE and not subject.environment.comments_elevated
    for column, (wanted, source) in annotations.comments.items():
        if actual.has(column) and (current := _current(actual, column)) != wanted:
            yield Change(
                Kind.COMMENT,
                actual.name,
                before=current,
                after=wanted,
                source=source,
                column=actual.spelling(column),
                lane=Lane.STANDARD if standard else Lane.ELEVATED,
                level=annotations.level,
            )


def in_effect(change: Change, actual: LiveObject) -> bool:
    return _current(actual, change.column and fold(change.column)) == change.after


def _current(actual: LiveObject, column: str | None) -> str | None:
    """NULL, empty text and trailing white space are no difference."""
    return actual.comments.get(column, "").rstrip() or None

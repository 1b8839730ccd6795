"""Comments on a table and its columns."""

from collections.abc import Iterator

from reconciler.model.changes import Change, Kind, Lane
from reconciler.model.names import fold
from reconciler.model.state import LiveTable, TableType
from reconciler.planning.subject import Subject


def diff(subject: Subject) -> Iterator[Change]:
    table, annotations = subject.table, subject.contract.annotations
    # Anything but a plain table has no MODIFY to give the standard writer, and takes ownership to comment on.
    standard = table.type is TableType.TABLE and not subject.environment.comments_elevated
    for column, (wanted, source) in annotations.comments.items():
        if table.has(column) and (current := _current(table, column)) != wanted:
            yield Change(
                Kind.COMMENT,
                table.name,
                before=current,
                after=wanted,
                source=source,
                column=table.spelling(column),
                lane=Lane.STANDARD if standard else Lane.ELEVATED,
                level=annotations.level,
            )


def in_effect(change: Change, table: LiveTable) -> bool:
    return _current(table, change.column and fold(change.column)) == change.after


def _current(table: LiveTable, column: str | None) -> str | None:
    """NULL, empty text and trailing white space are no difference."""
    return table.comments.get(column, "").rstrip() or None

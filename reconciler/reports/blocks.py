"""Arranges changes for reading: by object, and once for many objects where they are identical."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from reconciler.model.changes import Change
from reconciler.model.names import FullName
from reconciler.reports.changes import details, diff_line, grouped, line_of, listed
from reconciler.reports.findings import count
from reconciler.reports.terminal import Line

_FEWEST_ALIKE = 3


class Block(NamedTuple):
    names: Sequence[FullName]
    changes: Sequence[Change]  # the first one's

    @property
    def title(self) -> str:
        first = self.names[0]
        return first.label if len(self.names) == 1 else f"Each of {count(len(self.names), first.type)}"

    def members(self) -> Iterator[Line]:
        return listed("    ", [str(name) for name in self.names] if len(self.names) > 1 else [])

    def lines(self) -> Iterator[Line]:
        for alike in grouped(self.changes, line_of).values():
            yield diff_line(alike)
            yield from details(alike)


def blocks(changes: Iterable[Change], apart: Collection[FullName]) -> list[Block]:
    """Those for one object come first. An object that is `apart` has more to show, and shares only a grants file's."""
    by_origin = grouped(changes, lambda change: ".grants." in change.source.file)
    shared = _alike(by_origin.get(True, ()), fewest=2)
    together = {name for block in shared for name in block.names}
    rest = [
        *by_origin.get(False, ()),
        *(change for change in by_origin.get(True, ()) if change.securable not in together),
    ]
    many = _alike((change for change in rest if change.securable not in apart), _FEWEST_ALIKE)
    together = {name for block in many for name in block.names}
    alone = grouped(
        sorted((c for c in rest if c.securable not in together), key=lambda c: c.order), lambda c: c.securable
    )
    return [*(Block([own[0].securable], own) for own in alone.values()), *many, *shared]


def _alike(changes: Iterable[Change], fewest: int) -> list[Block]:
    by_object = grouped(changes, lambda change: change.securable).values()
    groups = grouped(by_object, lambda own: tuple((c.securable.type, line_of(c), c.effect[2:], c.affects) for c in own))
    return [Block([own[0].securable for own in group], group[0]) for group in groups.values() if len(group) >= fewest]

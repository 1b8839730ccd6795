"""Arranges changes for reading: by object, and once for many objects where they are identical."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from reconciler.model.changes import Change, Kind
from reconciler.model.classification import FILE_MARK
from reconciler.model.display import shown
from reconciler.model.names import FullName
from reconciler.reports.changes import details, diff_line, grouped, line_of, listed
from reconciler.reports.findings import count
from reconciler.reports.terminal import Line

_FEWEST_ALIKE = 3


class Block(NamedTuple):
    names: Sequence[FullName]
    changes: Sequence[Change]  # the first one's
    heading: str | None = None  # what a role's or an offboarding's blocks have in place of a title, from the first on
    columns: Sequence[str] = ()  # a rule's, in full

    @property
    def is_one_object(self) -> bool:
        return len(self.names) == 1 and self.heading is None

    @property
    def title(self) -> str:
        """Empty if it goes on from the block before."""
        if self.heading is not None:
            return self.heading
        first = self.names[0]
        return first.label if len(self.names) == 1 else f"Each of {count(len(self.names), first.type)}"

    def members(self) -> Iterator[Line]:
        if self.columns:
            return listed("      on ", self.columns)
        if self.heading is not None:
            return listed(f"      on {self.names[0].type} ", list(map(str, self.names)))
        return listed("    ", [] if self.is_one_object else list(map(str, self.names)))

    def lines(self) -> Iterator[Line]:
        for alike in grouped(self.changes, line_of).values():
            yield diff_line(alike)
            yield from details(alike)


def blocks(changes: Iterable[Change], apart: Collection[FullName]) -> list[Block]:
    """Those for one object come first. An object that is `apart` has more to show, and shares only a grants file's."""
    by_rule = grouped(changes, lambda c: str(c.source) if c.kind is Kind.TAG and FILE_MARK in c.source.file else None)
    by_member = grouped(
        by_rule.pop(None, ()), lambda change: change.membership and change.membership.of(shown(change.principal))
    )
    by_origin = grouped(by_member.pop(None, ()), lambda change: ".grants." in change.source.file)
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
    return [
        *(Block([own[0].securable], own) for own in alone.values()),
        *many,
        *shared,
        *_of_members(by_member),
        *_of_rules(by_rule),
    ]


def _of_rules(by_rule: Mapping[Hashable, Sequence[Change]]) -> Iterator[Block]:
    for source in sorted(map(str, by_rule)):
        columns = grouped(by_rule[source], lambda change: (change.securable, change.column)).values()
        heading = f"The rule at {source}, on {count(len(columns), 'column')}"
        bare = ([replace(change, column=None) for change in own] for own in columns)
        alike = grouped(zip(bare, columns, strict=True), lambda p: tuple((line_of(c), c.effect[2:]) for c in p[0]))
        for index, pairs in enumerate(alike.values()):
            names = [f"{own[0].securable}.{own[0].column}" for _, own in pairs]
            yield Block([own[0].securable for _, own in pairs], pairs[0][0], "" if index else heading, names)


def _of_members(by_member: Mapping[Hashable, Sequence[Change]]) -> Iterator[Block]:
    for heading in sorted(map(str, by_member)):
        parts = _alike(sorted(by_member[heading], key=lambda change: (len(change.securable.path), change.order)), 1)
        yield from (part._replace(heading="" if index else heading) for index, part in enumerate(parts))


def _alike(changes: Iterable[Change], fewest: int) -> list[Block]:
    by_object = grouped(changes, lambda change: change.securable).values()
    groups = grouped(by_object, lambda own: tuple((c.securable.type, line_of(c), c.effect[2:], c.affects) for c in own))
    return [Block([own[0].securable for own in group], group[0]) for group in groups.values() if len(group) >= fewest]

"""The last commit that was applied, and the ledger that may record it."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from reconciler.model.approval import Use
from reconciler.model.changes import Change
from reconciler.model.contract import EvidenceSchema
from reconciler.model.findings import Finding
from reconciler.model.names import FullName, most_specific
from reconciler.model.securables import SecurableType

NEVER = datetime.fromtimestamp(0, UTC)  # for an object that no apply has finished with

_BEHIND = re.compile(r"([0-9a-f]{40,64}) (\d{1,10}) (\w+) ([^.]+(?:\.[^.]+){0,2})")


@dataclass(frozen=True, slots=True)
class Base:
    commit: str
    applied_at: datetime
    waiting: frozenset[str] = frozenset()  # objects with changes that waited for a column, and so were never applied
    metastore: str | None = None  # None: a sandbox's, or not recorded
    # Objects that could not be applied keep an earlier base, so that they hold up no others.
    behind: Mapping[FullName, "Base"] = field(default_factory=dict, hash=False)
    in_ledger: bool = False
    # A tag that is ahead of the ledger. Any pusher can move it, so it only tells which repairs to hold.
    marked: "Base | None" = None

    def of(self, name: FullName) -> "Base":
        own = most_specific(self.behind, name) or self
        return Base(own.commit, own.applied_at, self.waiting, marked=self.marked and self.marked.of(name))

    @property
    def for_the_rest(self) -> "Base":
        return Base(self.commit, self.applied_at, self.waiting, marked=self.marked and self.marked.for_the_rest)

    @property
    def exceptions(self) -> set[FullName]:
        return {*self.behind, *(self.marked.behind if self.marked else ())}

    def behind_as_text(self) -> list[str]:
        """As the tag, the ledger and plans store them."""
        return [f"{b.commit} {int(b.applied_at.timestamp())} {n.type} {n}" for n, b in sorted(self.behind.items())]

    def with_behind(self, lines: Iterable[str]) -> "Base":
        """A line that is malformed says nothing."""
        behind = {}
        for found in filter(None, map(_BEHIND.fullmatch, lines)):
            with suppress(ValueError):
                name = FullName.of(found[4].split("."), SecurableType(found[3]))
                behind[name] = Base(found[1], datetime.fromtimestamp(int(found[2]), UTC))
        return replace(self, behind=behind)


@dataclass(frozen=True, slots=True)
class Ledger:
    """What it holds for one environment."""

    schema: EvidenceSchema
    base: Base | None = None
    uses: tuple[Use, ...] = ()
    verified: Mapping[str, datetime] = field(default_factory=dict)  # each opening that was read back, and when last
    rows: int = 0
    problem: Finding | None = None  # it could not be read
    written: tuple[tuple[datetime, Change], ...] = ()  # masks, filters, their tags and temporary grants, oldest first

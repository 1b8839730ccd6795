"""Effective access: who is in which group, and what a principal gains or loses."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from enum import StrEnum

from reconciler.model.names import EVERYONE, FullName, could_be_group
from reconciler.model.tags import SENSITIVITIES


class Ability(StrEnum):
    READ = "read"
    WRITE = "write"
    MANAGE = "manage"


class Direction(StrEnum):
    GAIN = "gain"
    LOSS = "loss"


@dataclass(frozen=True, slots=True)
class AccessChange:
    principal: str
    securable: FullName
    direction: Direction
    ability: Ability
    known: bool
    via: tuple[str, ...]
    pii_columns: tuple[str, ...] = ()
    unmasked_pii_columns: tuple[str, ...] = ()
    sensitivity: str | None = None  # the worst among the unmasked
    row_filter: bool = False
    notes: tuple[str, ...] = ()
    already_reads: bool = False  # it reads the table before and after, and what it is shown changes
    through: str | None = None  # a group of its own that has the same entry

    @property
    def exposure(self) -> tuple[bool, int, bool, bool]:
        """Greater is worse."""
        clear = SENSITIVITIES.index(self.sensitivity) + 1 if self.sensitivity in SENSITIVITIES else 0
        return self.direction is Direction.GAIN, clear, bool(self.pii_columns), self.ability is not Ability.READ


class Directory:
    """Principals by folded name. It is empty for a caller who is not shown groups' members."""

    def __init__(self, names: Mapping[str, str] | None = None, members: Mapping[str, Set[str]] | None = None) -> None:
        self.names = names or {}
        self._members = members or {}
        self._groups: defaultdict[str, set[str]] = defaultdict(set)
        for group, own in self._members.items():
            for member in own:
                self._groups[member].add(group)
        self._identities: dict[str, frozenset[str]] = {}

    def identities(self, principal: str) -> frozenset[str]:
        """Itself, and the groups that it is known to be in."""
        if principal not in self._identities:
            self._identities[principal] = _reachable(principal, self._groups) | {EVERYONE}
        return self._identities[principal]

    def with_members(self, principal: str) -> frozenset[str]:
        return frozenset({EVERYONE, *self.names}) if principal == EVERYONE else _reachable(principal, self._members)

    def is_opaque(self, principal: str) -> bool:
        """Whether it may be a group whose members are not known."""
        return principal != EVERYONE and principal not in self.names and could_be_group(principal)


def _reachable(start: str, edges: Mapping[str, Set[str]]) -> frozenset[str]:
    found, pending = {start}, [start]
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return frozenset(found)


@dataclass(frozen=True, slots=True)
class Coverage:
    complete: bool
    tables: int
    tables_without_contract: tuple[str, ...]
    unmasked_pii_columns: tuple[str, ...]
    undescribed_columns: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Audit:
    status: str  # read, unavailable or not-needed
    detail: str | None = None


@dataclass(frozen=True, slots=True)
class Review:
    """What a plan or a drift report says beyond its changes."""

    access: tuple[AccessChange, ...] | None = None  # None: not worked out
    operations: Mapping[str, Mapping[str, str | None]] = field(default_factory=dict)  # by object
    coverage: Coverage | None = None
    audit: Audit | None = None

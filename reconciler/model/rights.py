"""What a caller needs on an object, and through what it holds it."""

from enum import StrEnum
from typing import NamedTuple

from reconciler.model.privileges import spoken

# Not a privilege: it cannot be granted.
OWNERSHIP = "OWNERSHIP"
LEVELS = ("catalog", "schema", "table")


class Role(StrEnum):
    READER = "reader"
    STANDARD = "standard"
    ELEVATED = "elevated"


class Need(NamedTuple):
    privilege: str
    kind: str  # catalog, schema, table or function
    path: tuple[str, ...]

    def __str__(self) -> str:
        what = "ownership of" if self.privilege == OWNERSHIP else f"{spoken(self.privilege)} on"
        return f"{what} the {self.kind} {'.'.join(self.path)}"

    def on_parent(self, depth: int) -> "Need":
        return Need(self.privilege, LEVELS[depth - 1], self.path[:depth]) if depth < len(self.path) else self


class Holding(NamedTuple):
    """A grant, or ownership, that reaches the caller."""

    what: Need
    principal: str


def usage(path: tuple[str, ...]) -> tuple[Need, Need]:
    return Need("USE_CATALOG", "catalog", path[:1]), Need("USE_SCHEMA", "schema", path[:2])

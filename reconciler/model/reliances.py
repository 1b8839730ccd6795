"""What protects a table that a plan opens. An approval is for the table as protected in this way."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.model.names import EVERYONE, FullName
from reconciler.model.state import Binding


@dataclass(frozen=True, slots=True)
class ReliedProtection:
    """A mask or row filter, the table's own or a policy's. All names are folded."""

    column: str | None
    binding: Binding
    bodies: Mapping[FullName, str | None]  # a hash for the function and each that it calls; None if it was not seen
    to: frozenset[str] = frozenset({EVERYONE})
    exempt: frozenset[str] = frozenset()
    certain: bool = True
    # Only the writer judges by these, so no plan holds them.
    hides_all: bool = field(default=False, compare=False)
    hides_nothing: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return f"the mask on '{self.column}'" if self.column else "the row filter"


@dataclass(frozen=True, slots=True)
class Reliance:
    protections: tuple[ReliedProtection, ...] = ()
    pii: Mapping[str, str] = field(default_factory=dict)  # each column's sensitivity
    policies_seen: bool = True  # False if one that could not be listed may match its tags
    definitions: Mapping[str, str] = field(default_factory=dict)  # what a view is made of, each under its name in words

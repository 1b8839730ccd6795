"""Attribute-based policies: masks and row filters that find their columns by tags."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from reconciler.model.names import FullName, fold

COLUMN_MASK = "column_mask"
ROW_FILTER = "row_filter"


@dataclass(frozen=True, slots=True)
class Condition:
    """Tags that must all be there. Any other condition keeps its text and, if it was understood, its parts."""

    tags: tuple[tuple[str, str | None], ...] = ()  # sorted; None takes any value
    text: str | None = None
    operator: str | None = field(default=None, compare=False)  # and, or, not
    operands: tuple["Condition", ...] = field(default=(), compare=False)

    @classmethod
    def of(cls, tags: Mapping[str, str | None]) -> "Condition":
        return cls(tuple((key, tags[key]) for key in sorted(tags)))

    def holds(self, tags: Mapping[str, str]) -> bool | None:
        """None if that cannot be worked out."""
        if self.text is None:
            return all(key in tags and value in (None, tags[key]) for key, value in self.tags)
        answers = [operand.holds(tags) for operand in self.operands]
        deciding = self.operator == "or"
        if self.operator in ("and", "or") and deciding in answers:
            return deciding
        if self.operator is None or None in answers:
            return None
        return not answers[0] if self.operator == "not" else not deciding

    def may_read(self, key: str) -> bool:
        if self.text is None:
            return key in dict(self.tags)
        return self.operator is None or any(operand.may_read(key) for operand in self.operands)


@dataclass(frozen=True, slots=True)
class Policy:
    """Aliases are resolved away, so two policies that do the same are equal."""

    type: str  # others than COLUMN_MASK and ROW_FILTER are read, and never written
    function: FullName | None
    to: tuple[str, ...]
    exempt: tuple[str, ...] = ()
    when: Condition = Condition()  # on the table's tags, with those of its schema and catalog
    # The function's arguments: a column found by its tags, or a constant. A mask's first is the masked column.
    arguments: tuple[Condition | str, ...] = ()
    also_matches: tuple[Condition, ...] = ()  # columns that must be there, and are not passed
    comment: str | None = None  # in a contract, None leaves it as it is

    def conditions(self) -> Iterator[Condition]:
        yield self.when
        yield from (argument for argument in self.arguments if isinstance(argument, Condition))
        yield from self.also_matches


class Attached(NamedTuple):
    on: FullName
    name: str
    policy: Policy

    def __str__(self) -> str:
        return f"policy '{self.name}' on {self.on.label}"

    @property
    def identity(self) -> tuple[FullName, str]:
        return self.on, fold(self.name)


def same_policy(one: Policy | None, other: Policy | None) -> bool:
    return one is other if one is None or other is None else _folded(one) == _folded(other)


def _folded(policy: Policy) -> Policy:
    to, exempt = (tuple(sorted(set(map(fold, names)))) for names in (policy.to, policy.exempt))
    return replace(policy, to=to, exempt=exempt)

"""Attribute-based policies: masks and row filters that find their columns by tags."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from reconciler.model.constants import Constant
from reconciler.model.names import FullName, fold

COLUMN_MASK = "column_mask"
ROW_FILTER = "row_filter"

# Sorted. Each key must be there, with any of the values that it is listed with. None takes any value.
TagTests = tuple[tuple[str, str | None], ...]
Values = str | list[str] | None  # of one key, as contracts and plans write them


@dataclass(frozen=True, slots=True)
class Condition:
    """`tags` must hold, and `unless` must not. Any other condition keeps its text and, if understood, its parts."""

    tags: TagTests = ()
    text: str | None = None
    operator: str | None = field(default=None, compare=False)  # and, or, not
    operands: tuple["Condition", ...] = field(default=(), compare=False)
    unless: TagTests = ()

    @classmethod
    def of(cls, tags: Mapping[str, Values], unless: Mapping[str, Values] | None = None) -> "Condition":
        return cls(_listed(tags), unless=_listed(unless or {}))

    @property
    def only_adds(self) -> bool:
        """Whether it stays true when a tag is added."""
        if self.text is None:
            return not self.unless
        return self.operator in ("and", "or") and all(operand.only_adds for operand in self.operands)

    def holds(self, tags: Mapping[str, str]) -> bool | None:
        """None if that cannot be worked out."""
        if self.text is None:
            return _hold(self.tags, tags) and not (self.unless and _hold(self.unless, tags))
        answers = [operand.holds(tags) for operand in self.operands]
        deciding = self.operator == "or"
        if self.operator in ("and", "or") and deciding in answers:
            return deciding
        if self.operator is None or None in answers:
            return None
        return not answers[0] if self.operator == "not" else not deciding

    def may_read(self, key: str) -> bool:
        if self.text is None:
            return key in dict(self.tags + self.unless)
        return self.operator is None or any(operand.may_read(key) for operand in self.operands)


def tag_tests(pairs: Iterable[tuple[str, str | None]]) -> TagTests:
    unique = set(pairs)
    return tuple(sorted((key, value) for key, value in unique if value is None or (key, None) not in unique))


def by_key(tests: TagTests) -> dict[str, Values]:
    listed = {key: [value for other, value in tests if other == key and value is not None] for key, _ in tests}
    return {key: values if len(values) > 1 else next(iter(values), None) for key, values in listed.items()}


def _listed(tags: Mapping[str, Values]) -> TagTests:
    return tag_tests((key, each) for key, own in tags.items() for each in (own if isinstance(own, list) else [own]))


def _hold(tests: TagTests, tags: Mapping[str, str]) -> bool:
    met = {key for key, value in tests if key in tags and value in (None, tags[key])}
    return all(key in met for key, _ in tests)


@dataclass(frozen=True, slots=True)
class Policy:
    """Aliases are resolved away, so two policies that do the same are equal."""

    type: str  # others than COLUMN_MASK and ROW_FILTER are read, and never written
    function: FullName | None
    to: tuple[str, ...]
    exempt: tuple[str, ...] = ()
    when: Condition = Condition()  # on the table's tags, with those of its schema and catalog
    # The function's arguments: a column found by its tags, or a constant. A mask's first is the masked column.
    arguments: tuple[Condition | Constant, ...] = ()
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

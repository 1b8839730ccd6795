"""What `classify` proposes."""

from collections.abc import Mapping
from typing import NamedTuple

from reconciler.model.names import FullName


class ProposedColumn(NamedTuple):
    table: FullName
    column: str  # or a field's dotted name
    reason: str


class ProposedRule(NamedTuple):
    pii_type: str
    sensitivity: str
    patterns: Mapping[str, tuple[ProposedColumn, ...]]  # each as a contract writes it, with what it stands for today
    excepted: tuple[str, ...]
    data_type: str | None
    tagged: str | None

    @property
    def columns(self) -> list[ProposedColumn]:
        return [column for columns in self.patterns.values() for column in columns]

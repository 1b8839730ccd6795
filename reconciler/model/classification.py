"""Rules that give columns a PII class by their name, type and tags."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.model.findings import Source
from reconciler.model.names import FullName
from reconciler.model.policies import Condition
from reconciler.model.state import TagId

FILE_MARK = ".classify."  # in the name of a file of rules
UNKNOWN_TYPE = "unknown"


@dataclass(frozen=True, slots=True)
class ColumnGlob:
    tables: FullName
    column: str  # or a field's dotted name
    source: Source = field(compare=False)

    def __str__(self) -> str:
        return f"{self.tables}.{self.column}"


@dataclass(frozen=True, slots=True)
class Rule:
    """Two that do the same are equal, wherever they are written."""

    columns: tuple[ColumnGlob, ...]
    excepted: tuple[ColumnGlob, ...]
    types: tuple[str, ...]
    tagged: Condition
    pii_type: str
    sensitivity: str
    source: Source = field(compare=False)
    in_scope: bool = field(default=True, compare=False)  # whether its file is under the paths

    def __str__(self) -> str:
        parts = (
            f"{self.sensitivity} {self.pii_type}: {', '.join(map(str, self.columns))}",
            self.excepted and f"except {', '.join(map(str, self.excepted))}",
            self.types and f"of type {', '.join(self.types)}",
            self.tagged.tags and f"tagged {', '.join(k if v is None else f'{k}={v}' for k, v in self.tagged.tags)}",
        )
        return " ".join(str(part) for part in parts if part)


@dataclass(frozen=True, slots=True)
class Candidate:
    """A column that a rule may match."""

    name: str
    data_type: str
    tags: Mapping[str, str]  # only those that rules ask about


Labels = Mapping[tuple[FullName, TagId], str]
Candidates = Mapping[FullName, list[Candidate]]

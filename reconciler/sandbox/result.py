"""What a statement returns."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Result:
    """Cells are JSON values, with dates and decimals as text. `types` are the columns' Databricks types."""

    columns: tuple[str, ...] = ()
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    types: tuple[str, ...] = field(default=(), compare=False)

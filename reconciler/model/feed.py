"""How a table is loaded."""

from dataclasses import dataclass
from typing import NamedTuple

from reconciler.model.findings import Finding, Source
from reconciler.model.quality import Quality


class Written(NamedTuple):
    text: str
    source: Source


@dataclass(frozen=True, slots=True)
class Feed:
    """One load of a table, as its ingestion file says. Only `render` judges it, since the pipeline can do more."""

    layer: str
    source: Source
    table: Written | None = None
    ref: Written | None = None  # layer.table
    query: Written | None = None
    connector: Written | None = None  # the source's type, if it is neither a table nor a query
    condition: Written | None = None
    columns: tuple[Written, ...] = ()  # none: all of them
    overwrites: bool = False
    names_its_layer: bool = True
    refusals: tuple[Finding, ...] = ()  # what the file asks for, and SQL made from the rest would not do
    quality: Quality | None = None  # its own inline rules, and the table's quality file
    name: str | None = None  # set if the table has several loads
    version: str | None = None  # its own bundle's, if the table has several loads
    in_scope: bool = True  # whether it is under the paths

    @property
    def is_in_the_catalog(self) -> bool:
        """Whether it has a source that SQL can read."""
        return not self.connector and bool(self.table or self.ref or self.query)

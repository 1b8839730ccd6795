"""How a table is loaded."""

from typing import NamedTuple

from reconciler.model.findings import Source


class Feed(NamedTuple):
    """Where a table's rows come from, as its ingestion file says."""

    layer: str
    table: str | None = None
    ref: str | None = None  # layer.table
    source: Source | None = None

"""The fields of struct columns. Unity Catalog tags only whole columns, so one tag names the fields that are PII."""

from collections.abc import Mapping

from reconciler.model.contract import Declared
from reconciler.model.state import LiveObject, TagId


def on_columns(tags: Mapping[TagId, Declared[str]], table: LiveObject) -> Mapping[TagId, Declared[str]]:
    """A contract's tags as they are written to this table."""
    return tags

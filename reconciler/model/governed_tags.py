"""A governed tag as the account holds it."""

from dataclasses import dataclass

ASSIGN = "ASSIGN"
MAX_VALUES = 500

# The `key` of a change says which part of the definition it is to.
KEY, VALUE, DESCRIPTION = "key", "value", "description"


@dataclass(frozen=True, slots=True)
class TagDefinition:
    values: tuple[str, ...] = ()
    description: str | None = None
    permissions_unread: str | None = None  # why, if they were asked for

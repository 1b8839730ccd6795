"""Names of Unity Catalog objects, and how they compare."""

import re
from typing import NamedTuple

EVERYONE = "account users"

# Control characters, and the invisible ones that reorder or hide what a reviewer reads.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]")

_BARRED_IN_OBJECT_NAMES = re.compile(r"[./ ]")
_MAX_NAME_LENGTH = 255


class FullName(NamedTuple):
    """A table's or function's three-part name, in lower case as Unity Catalog stores it."""

    catalog: str
    schema: str
    name: str

    def __str__(self) -> str:
        return ".".join(self)

    @classmethod
    def parse(cls, text: str) -> "FullName":
        parts = name_parts(text)
        if len(parts) != 3 or not all(parts):
            raise ValueError(f"{text!r} is not of the form catalog.schema.name")
        return cls(*parts)


def name_parts(text: str) -> tuple[str, ...]:
    return tuple(_unquoted(part).lower() for part in text.split("."))


def _unquoted(part: str) -> str:
    if len(part) > 2 and part[0] == part[-1] == "`":
        return part[1:-1].replace("``", "`")
    return part


def fold(name: str) -> str:
    """The form in which column names and principals compare. They are sent as written."""
    return name.lower()


def identifier_fault(name: str) -> str | None:
    """Why `name` cannot be a column or principal in a contract, if it cannot."""
    if not name.strip():
        return "is empty"
    if len(name) > _MAX_NAME_LENGTH:
        return f"is longer than {_MAX_NAME_LENGTH} characters"
    if UNPRINTABLE.search(name):
        return "holds a control or invisible character"
    if "${" in name:
        return "holds '${', which a warehouse may replace with a variable's value"
    return None


def object_name_fault(name: str) -> str | None:
    """Why `name` cannot be one part of a catalog's, schema's, table's or function's name, if it cannot."""
    if barred := _BARRED_IN_OBJECT_NAMES.search(name):
        return f"holds {barred.group()!r}"
    return identifier_fault(name)

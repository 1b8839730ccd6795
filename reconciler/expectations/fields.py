"""Rules on the fields of structs. `address.email` is a field only where no column has that name."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from reconciler.expectations.types import VOID
from reconciler.model.quality import Quality, holders
from reconciler.model.types import struct_fields

_MANY = ("array", "map")


class Field(NamedTuple):
    holder: str  # the folded name of a column, or of another field
    name: str
    position: int  # from 1; 0 if its holder is only ever NULL, and so has no type to look in
    type: str


def holding(quality: Quality, columns: Collection[str]) -> set[str]:
    """The names that must be structs, for the fields that the rules name."""
    return {holder for name in quality.dotted if name not in columns for holder in holders(name)}


def fields_of(quality: Quality, columns: Collection[str], types: Mapping[str, str]) -> dict[str, Field]:
    """By folded name, those of each column that a rule reads or looks into."""

    def beneath(holder: str, data_type: str) -> Iterator[tuple[str, Field]]:
        if data_type == VOID:
            names = (name for name in quality.dotted if holder in holders(name))
            yield from ((name, Field(holder, name, 0, VOID)) for name in names if name not in columns)
        for position, (key, part) in enumerate(struct_fields(data_type), 1):
            if (name := f"{holder}.{key}") not in columns:
                yield name, (found := Field(holder, key, position, types.get(name, part)))
                yield from beneath(name, found.type)

    read = holding(quality, columns).union(quality.needed)
    return dict(found for name in columns if name in read for found in beneath(name, types.get(name, "")))


def why_missing(name: str, types: Mapping[str, str]) -> str | None:
    """Why there is no such field, unless there is no column to look in. `types` include those of fields."""
    holder = next((each for each in reversed(holders(name)) if each in types), None)
    if holder is None:
        return None
    kind = types[holder].partition("<")[0]
    if kind in _MANY:
        return f"'{name}' is inside the {kind} '{holder}', and only the fields of structs can have rules"
    return f"The field '{name}' is missing" + ("" if kind == "struct" else f": '{holder}' is {kind}, not a struct")


def declared_fields(quality: Quality) -> tuple[dict[str, Field], list[str]]:
    """With no data to look at: the fields of the declared structs, and the names that may be fields or columns."""
    types = quality.types
    columns = [name for name in types if name not in quality.dotted]
    plain = {name for name in columns if not types[name].startswith(("struct", *_MANY))}
    fields = fields_of(quality, columns, {name: types[name] for name in columns})
    return fields, [name for name in quality.dotted if name not in fields and plain.isdisjoint(holders(name))]

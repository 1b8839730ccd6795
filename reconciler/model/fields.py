"""The fields of struct columns. Unity Catalog tags only whole columns, so one tag names the fields that are PII."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from reconciler.model.contract import Declared
from reconciler.model.state import LiveObject, TagId
from reconciler.model.tags import PII_FIELDS, SENSITIVITIES, marks_pii, pii_classes, pii_fields, value_error
from reconciler.model.types import FieldPath, leaves, nested

Tags = Mapping[TagId, Declared[str]]

CARRIED = ("pii", "sensitivity", PII_FIELDS)  # what a column carries for its fields


class StructField(NamedTuple):
    column: str  # folded
    path: FieldPath
    steps: FieldPath  # as a statement names it: the column, then the path with `element` for each array
    holds: str  # the name of its type, or of its elements' type


def fields_of(table: LiveObject, column: str) -> dict[str, StructField]:
    """By the name that a contract gives each. The column is among them, with no path."""
    return {
        ".".join((column, *path)): StructField(column, path, (column, *steps), holds)
        for path, steps, holds in nested(table.column_types.get(column, ""))
    }


def nearest(table: LiveObject, name: str) -> tuple[str, StructField] | None:
    """The longest start of a folded name that is a column or a field. A column wins over a field."""
    parts = name.split(".")
    starts = [".".join(parts[:length]) for length in range(len(parts), 0, -1)]
    known = {n: f for start in reversed(starts) if start in table.columns for n, f in fields_of(table, start).items()}
    return next(((start, known[start]) for start in starts if start in known), None)


def field_named(table: LiveObject, name: str | None) -> StructField | None:
    """None for a column, and for what is not there."""
    found = nearest(table, name) if name and "." in name else None
    return found[1] if found and found[0] == name and found[1].path else None


def on_columns(tags: Tags, table: LiveObject) -> Tags:
    """A contract's tags as they are written to this table."""
    dotted = {tag.column for tag in tags if tag.column and "." in tag.column}
    narrowed = [tag for tag in table.tags if tag.key == PII_FIELDS]
    if not dotted and not narrowed:
        return tags
    fields: dict[str | None, StructField] = {name: field for name in dotted if (field := field_named(table, name))}
    written = {tag: declared for tag, declared in tags.items() if tag.column not in fields}
    beneath: defaultdict[str, dict[TagId, Declared[str]]] = defaultdict(dict)
    for tag, declared in tags.items():
        if tag.column in fields:
            beneath[fields[tag.column].column][tag] = declared
    own = [(tag, declared) for tag, declared in written.items() if tag.column]
    whole = {tag.column: source for tag, (value, source) in own if value is not None and marks_pii(tag.key, value)}
    for tag in narrowed:
        if tag.column in whole:
            written.setdefault(tag, Declared(None, whole[tag.column]))
    for column, of_fields in beneath.items():
        source = next((each.source for tag, each in of_fields.items() if tag.key.lower() == "pii"), None)
        if source is None:
            continue
        pii, sensitivity, listing = (TagId(column, key) for key in CARRIED)
        if classes := {fields[name].path: level for name, level in _classes(of_fields.items()).items()}:
            if column not in whole:
                written[pii] = Declared("true", source)
            of_column = _classes(each for each in written.items() if each[0].column == column)[column]
            is_stated = column in whole or (sensitivity in tags and tags[sensitivity].value is not None)
            levels = [*classes.values(), *[of_column] * is_stated]
            written[sensitivity] = Declared(max(levels, key=SENSITIVITIES.index), source)
            written[listing] = Declared(None if column in whole else _listed(classes), source)
        elif _is_withdrawn(of_fields, fields, table.tags.get(listing, "")):
            for tag in (pii, sensitivity, listing):
                written.setdefault(tag, Declared(None, source))
    return written


def leaf_classes(tags: Mapping[TagId, str], column: str, data_type: str, of_column: str | None) -> dict[FieldPath, str]:
    """The class of each innermost field that is PII by these tags. `of_column` counts unless they list fields."""
    own, listed = leaves(data_type), pii_fields(tags.get(TagId(column, PII_FIELDS), "")) or {}
    beneath = {path: [leaf for leaf in own if leaf[: len(path)] == path] for path in listed}
    if not of_column or not any(tag.column in (column, None) and marks_pii(tag.key, v) for tag, v in tags.items()):
        return {}
    if not listed or not all(beneath.values()):  # a field that is gone may have been renamed
        return dict.fromkeys(own, of_column)
    by_level = sorted(listed, key=lambda path: SENSITIVITIES.index(listed[path]))
    return {leaf: listed[path] for path in by_level for leaf in beneath[path]}


def _classes(tags: Iterable[tuple[TagId, Declared[str]]]) -> dict[str, str]:
    return pii_classes(((tag, value) for tag, (value, _) in tags if value is not None), ())


def _listed(classes: Mapping[FieldPath, str]) -> str | None:
    """None if the tag cannot say it."""
    text = " ".join(sorted(f"{'.'.join(path)}:{level}" for path, level in classes.items()))
    return text if pii_fields(text) == classes and not value_error(text) else None


def _is_withdrawn(of_fields: Tags, fields: Mapping[str | None, StructField], listing: str) -> bool:
    """`pii: false` on a field undoes only a listing of that field: the column may be PII for another reason."""
    listed = pii_fields(listing) or {}
    said = ((tag, each.value) for tag, each in of_fields.items() if tag.key.lower() == "pii")
    return any(value is None or fields[tag.column].path in listed for tag, value in said)

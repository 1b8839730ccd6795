"""Reads the columns that classification rules may match. The warehouse leaves out most of the rest."""

import re
from collections import defaultdict
from collections.abc import Sequence

from reconciler.model.classification import Candidate, Labels, Rule
from reconciler.model.names import FullName, fold, is_internal
from reconciler.model.types import normal_type
from reconciler.sql.quoting import identifier, literal
from reconciler.unity.information_schema import Query

_MOST_WORDS = 100


def read_candidates(
    query: Query, catalog: str, rules: Sequence[Rule], declared: Labels
) -> dict[FullName, list[Candidate]]:
    """A label that is only `declared` counts too, since the same plan may write it."""
    views = f"{identifier(catalog)}.information_schema"
    own = [(rule, glob) for rule in rules for glob in rule.columns if glob.tables.catalog == catalog]
    keys = {f"key_{n}": key for n, key in enumerate(sorted({key for rule, _ in own for key, _ in rule.tagged.tags}))}
    listed = ", ".join(f":{marker}" for marker in keys)
    tags: defaultdict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    labelled = f"FROM {views}.column_tags WHERE tag_name IN ({listed})"
    rows = query(f"SELECT schema_name, table_name, column_name, tag_name, tag_value {labelled}", keys) if keys else []
    for schema, table, column, key, value in rows:
        tags[schema or "", table or "", fold(column or "")][key or ""] = value or ""
    for (name, tag), text in declared.items():
        if name.catalog == catalog:
            tags[name.schema, name.name, tag.column or ""].setdefault(tag.key, text)

    globs = {glob.column for rule, glob in own if not rule.tagged.tags} | {column for *_, column in tags}
    # This only narrows the read, so it asks for no more than the longest plain word of each name.
    words = sorted({max(re.split(r"[^a-z0-9_]", glob), key=len) for glob in globs})
    narrowed = all(words) and len(words) <= _MOST_WORDS
    wanted = f" AND (c.full_data_type RLIKE {_any_of(['struct<'])}" + (
        f" OR c.column_name RLIKE {_any_of(words)})" if words else ")"
    )
    found = defaultdict(list)
    for schema, table, column, data_type in query(
        f"SELECT c.table_schema, c.table_name, c.column_name, c.full_data_type FROM {views}.columns AS c "
        f"JOIN {views}.tables AS t ON t.table_schema = c.table_schema AND t.table_name = c.table_name "
        "WHERE t.table_type NOT IN ('VIEW', 'METRIC_VIEW')" + wanted * narrowed,
        {},
    ):
        own_tags = tags.get((schema or "", table or "", fold(column or "")), {})
        found[FullName(catalog, schema or "", table or "")].append(
            Candidate(column or "", normal_type(data_type or ""), own_tags)
        )
    return {name: columns for name, columns in found.items() if not is_internal(name)}


def _any_of(words: Sequence[str]) -> str:
    """In any case."""
    return literal(re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", "|".join(words)))

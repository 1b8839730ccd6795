"""Reads the columns that classification rules may match. The warehouse leaves out most of the rest."""

import re
from collections import defaultdict
from collections.abc import Sequence

from reconciler.model.classification import Candidate, Labels, Rule
from reconciler.model.names import FullName, fold, is_internal
from reconciler.model.types import normal_type
from reconciler.sql.quoting import identifier
from reconciler.unity.information_schema import Query

_MOST_PATTERNS = 100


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

    # LIKE only narrows the read, so any character that it may treat otherwise becomes a wildcard.
    globs = {glob.column for rule, glob in own if not rule.tagged.tags} | {column for *_, column in tags}
    patterns = {f"like_{n}": re.sub(r"[^a-z0-9*]", "*", each).replace("*", "%") for n, each in enumerate(sorted(globs))}
    wanted = ["c.full_data_type ILIKE '%struct<%'", *(f"c.column_name ILIKE :{each}" for each in patterns)]
    narrowed = len(patterns) <= _MOST_PATTERNS
    found = defaultdict(list)
    for schema, table, column, data_type in query(
        f"SELECT c.table_schema, c.table_name, c.column_name, c.full_data_type FROM {views}.columns AS c "
        f"JOIN {views}.tables AS t ON t.table_schema = c.table_schema AND t.table_name = c.table_name "
        "WHERE t.table_type NOT IN ('VIEW', 'METRIC_VIEW')" + (f" AND ({' OR '.join(wanted)})" if narrowed else ""),
        patterns if narrowed else {},
    ):
        own_tags = tags.get((schema or "", table or "", fold(column or "")), {})
        found[FullName(catalog, schema or "", table or "")].append(
            Candidate(column or "", normal_type(data_type or ""), own_tags)
        )
    return {name: columns for name, columns in found.items() if not is_internal(name)}

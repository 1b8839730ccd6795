"""Turns an annotations section into comments and tags."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from reconciler.contracts.document import Map, as_text
from reconciler.contracts.problems import Problems
from reconciler.contracts.scope import Scope
from reconciler.model import codes
from reconciler.model import tags as tag_rules
from reconciler.model.contract import Annotations, Declared
from reconciler.model.findings import Level, Source
from reconciler.model.names import fold
from reconciler.model.state import TagId

_Tag = tuple[str, str, Source]

_new: Any = tuple.__new__  # for each column of each table; a named tuple's own constructor takes twice as long
_CONTAINS_PII = TagId(None, "contains_pii")
_DERIVING_KEYS = frozenset({"aliases", "pii", "deprecated"})


def resolve_annotations(section: Map, scope: Scope, *, intact: bool) -> Annotations:
    """`intact` is false when parts were cut for breaking the schema, so that an absence proves nothing."""
    problems = scope.problems
    columns: dict[str, Declared[str]] = {}
    comments: dict[str | None, Declared[str]] = {}
    tags: dict[TagId, Declared[str]] = {}

    def add(place: str | None, part: Map) -> None:
        if (description := part.get("description")) is not None:
            comments[place] = _new(Declared, (description.rstrip() or None, part.sources["description"]))
        for key, declared in _tags_of(part, problems).items():
            tags[_new(TagId, (place, key))] = declared

    add(None, section.section("table"))
    listed = section.section("columns")
    for name, source in listed.sources.items():
        column = fold(name)
        scope.check_identifier("column", name, source)
        if column in columns:
            message = f"The column '{name}' is already described at {columns[column].source.path}"
            problems.error(codes.DUPLICATE_KEY, source, f"{message}; case makes no difference.", "Keep one of them.")
        columns[column] = _new(Declared, (name, source))
        if part := listed[name]:
            add(column, part)

    _check_table_wide(tags, listed, problems, intact)
    level = Level.ERROR if section.get("policy") == "fail" else Level.WARNING
    return Annotations(columns, comments, tags, level)


def resolve_description(document: Map, problems: Problems) -> Annotations:
    """Of a catalog, a schema or a volume, which has no columns."""
    description = document.get("description")
    comment = Declared((description or "").rstrip() or None, document.at("description"))
    tags = {TagId(None, key): declared for key, declared in _tags_of(document, problems).items()}
    return Annotations(comments={} if description is None else {None: comment}, tags=tags)


def _tags_of(part: Map, problems: Problems) -> dict[str, Declared[str]]:
    tags: dict[str, Declared[str]] = {}
    if written := part.get("tags"):
        for key, value in written.items():
            tags[key] = _new(Declared, (value if type(value) is str else _tag_text(value), written.sources[key]))
    if not _DERIVING_KEYS.isdisjoint(part):
        _derive_tags(part, tags, problems)
    for key, declared in tags.items():
        for message, advice in _tag_errors(key, declared.value):
            problems.error(codes.BAD_TAG, declared.source, message, advice)
    if len(tags) > tag_rules.MAX_PER_OBJECT:
        message = f"{len(tags)} tags are more than Unity Catalog's limit of {tag_rules.MAX_PER_OBJECT} on one object."
        problems.error(codes.BAD_TAG, part.at("tags"), message, "Remove some.")
    if "remove_tags" in part:
        _remove_tags(part, tags, problems)
    return tags


def _derive_tags(part: Map, tags: dict[str, Declared[str]], problems: Problems) -> None:
    for key, value, source in _derived_tags(part):
        other = tags.get(key)
        # A project default in another file gives way to the bundle.
        if other is not None and other.value != value and other.source.file == source.file:
            message = f"The tag '{key}' is {other.value!r} here, but line {source.line} makes it {value!r}."
            problems.error(codes.TAG_CONFLICT, other.source, message, f"Remove '{key}' from 'tags'.")
        if other is None or source.file == part.source.file:
            tags[key] = Declared(value, source)
    for key, value, source in _pii_defaults(part):
        tags.setdefault(key, Declared(value, source))
    deprecated = part.section("deprecated")
    if (day := deprecated.get("removal_date")) and not tag_rules.DAY.fullmatch(day):
        message = f"{day!r} is not read as a day, so it will never be reported as overdue."
        problems.warning(codes.BAD_VALUE, deprecated.at("removal_date"), message, "Write it like 2027-03-31.")


def _remove_tags(part: Map, tags: dict[str, Declared[str]], problems: Problems) -> None:
    for key, source in part.names("remove_tags"):
        other = tags.get(key)
        if tag_rules.belongs_to_databricks(key):
            message = f"The tag '{key}' belongs to Databricks, and is never removed."
            problems.error(codes.BAD_TAG, source, message, "Take it out of 'remove_tags'.")
        elif "," in key:
            problems.error(codes.BAD_TAG, source, f"{key!r} is read as one tag key.", f"Write a list: [{key}].")
        elif other is not None and other.value is not None and other.source.file == source.file:
            message = f"The tag '{key}' is both removed here and declared on line {other.source.line}."
            problems.error(codes.DECLARED_AND_REMOVED, source, message, "Keep one of them.")
        elif other is None or source.file == part.source.file:
            tags[key] = Declared(None, source)


def _tag_text(value: Any) -> str:
    return as_text(value) or ""


def _derived_tags(part: Map) -> Iterator[_Tag]:
    aliases = list(part.names("aliases"))
    if isinstance(part.get("aliases"), str):
        aliases = [(alias.strip(), source) for text, source in aliases for alias in text.split("|") if alias.strip()]
    for number, (alias, source) in enumerate(aliases, start=1):
        yield f"alias_{number}", alias, source

    pii = part.section("pii")
    if pii:
        yield "pii", _tag_text(pii.flag("enabled", default=True)), pii.at("enabled")
    for field, key in (("type", "pii_type"), ("sensitivity", "sensitivity")):
        if field in pii:
            yield key, pii[field], pii.at(field)

    deprecated = part.section("deprecated")
    if deprecated:
        yield "deprecated", "true", part.at("deprecated")
    for field, value in deprecated.items():
        if value is not None:
            yield f"deprecated_{field}", value, deprecated.at(field)


def _pii_defaults(part: Map) -> Iterator[_Tag]:
    """What `pii` implies without saying, which `tags` may overrule."""
    if (pii := part.get("pii")) is not None:
        source = part.at("pii")
        yield "pii", _tag_text(isinstance(pii, Map) or part.flag("pii")), source
        yield "pii_type", "unknown", source
        yield "sensitivity", "internal", source


@lru_cache(maxsize=4096)  # a project has few tags, on many columns
def _tag_errors(key: str, value: str | None) -> tuple[tuple[str, str], ...]:
    """Each with its fix."""
    found = []
    if tag_rules.belongs_to_databricks(key):
        message = f"The tag '{key}' belongs to Databricks, and contracts do not manage it."
        found.append((message, "Remove it; use 'pii' to classify a column."))
    elif problem := tag_rules.key_error(key):
        message = f"Unity Catalog would refuse the tag key {key!r}: it {problem}."
        found.append((message, "Use up to 255 letters, digits and underscores."))
    if problem := tag_rules.value_error(value or ""):
        message = f"Unity Catalog would refuse the value of the tag {key!r}: it {problem}."
        found.append((message, "Trim it; long text belongs in the description."))
    return tuple(found)


def _check_table_wide(tags: dict[TagId, Declared[str]], columns: Map, problems: Problems, intact: bool) -> None:
    limit, claim = tag_rules.MAX_ON_COLUMNS_OF_A_TABLE, tags.get(_CONTAINS_PII)
    if len(tags) <= limit and claim is None:
        return
    on_columns = {tag: found.value for tag, found in tags.items() if tag.column is not None and found.value is not None}
    if len(on_columns) > limit:
        message = f"{len(on_columns)} column tags are more than Unity Catalog's limit of {limit} on one table."
        problems.error(codes.BAD_TAG, columns.source, message, "Remove some.")
    if claim is None or claim.value != "true" or not intact:
        return
    if not any(tag_rules.marks_pii(tag.key, value) for tag, value in on_columns.items()):
        message = "The table is tagged contains_pii, but no column is marked as PII."
        problems.error(codes.PII_WITHOUT_COLUMN, claim.source, message, "Add 'pii' to the columns that hold it.")

"""Unity Catalog's limits on tags, and the keys that carry meaning here."""

import re
from collections.abc import Collection, Iterable

SENSITIVITIES = ("public", "internal", "restricted", "confidential")
RESTRICTED = "restricted"

PII_FIELDS = "pii_fields"  # on a struct column, such as `email:restricted geo.lat:internal`
_PII_KEYS = frozenset({"pii", "pii_type", "sensitivity", PII_FIELDS})
SYSTEM_PREFIXES = ("class.", "system.")
USERS_SYSTEM_TAGS = frozenset({"system.certification_status"})  # Databricks defines these, and users set them
DAY = re.compile(r"\d{4}-\d\d-\d\d")  # the only form of a removal date that is compared with today

MAX_PER_OBJECT = 50
MAX_ON_COLUMNS_OF_A_TABLE = 1000
_MAX_KEY_LENGTH = 255
_MAX_VALUE_LENGTH = 256
# The documentation and the server's own message bar different sets; this is both, less the dot.
# A predefined governed tag may have one, so the plan judges that.
_BARRED_IN_KEYS = re.compile(r"[,\-=/:><%&?\\\x00-\x1f]")


def is_pii_key(key: str) -> bool:
    """In any case: `PII` is another tag to Unity Catalog, but not to a reader."""
    return key.lower() in _PII_KEYS


def belongs_to_databricks(key: str) -> bool:
    return key.startswith(SYSTEM_PREFIXES) and key not in USERS_SYSTEM_TAGS


def marks_pii(key: str, value: str) -> bool:
    """`pii=ssn` and a bare `pii` say so as much as `pii=true` does."""
    return key.lower() == "pii" and value.strip().lower() != "false"


def pii_classes(tags: Iterable[tuple[tuple[str | None, str], str]], columns: Collection[str]) -> dict[str, str]:
    """Each PII column with its sensitivity. A tag may come with several values, of which the strictest counts."""
    marked: set[str | None] = set()
    cleared: set[str | None] = set()
    ranks: dict[str | None, int] = {}
    for (column, key), value in tags:
        if key.lower() == "pii":
            (marked if marks_pii(key, value) else cleared).add(column)
        elif key.lower() == "sensitivity":
            known = value.strip().lower() if value.strip().lower() in SENSITIVITIES else RESTRICTED
            ranks[column] = max(ranks.get(column, 0), SENSITIVITIES.index(known))
    if marked == {None}:  # the table has PII, and does not say where
        ranks |= {column: ranks[None] for column in columns if None in ranks and column not in ranks}
        marked = {column for column in columns if column not in cleared}
    return {column: SENSITIVITIES[ranks.get(column, 1)] for column in sorted(filter(None, marked))}


def pii_fields(value: str) -> dict[tuple[str, ...], str] | None:
    """Each field's path with its sensitivity. None if the tag is not in that form, and so narrows nothing."""
    items = [item.rpartition(":") for item in value.lower().split()]
    if not items or not all(path and level in SENSITIVITIES for path, _, level in items):
        return None
    return {tuple(path.split(".")): level for path, _, level in items}


def is_lower(sensitivity: str | None, than: str | None) -> bool:
    """None is no PII."""
    return (None, *SENSITIVITIES).index(sensitivity) < (None, *SENSITIVITIES).index(than)


def key_error(key: str) -> str | None:
    if not key:
        return "is empty"
    if barred := _BARRED_IN_KEYS.search(key):
        return f"holds {barred.group()!r}"
    return _text_error(key, _MAX_KEY_LENGTH)


def own_key_error(key: str) -> str | None:
    """For a governed tag that a team defines. Only those that Databricks defines have a dot."""
    return "holds '.'" if "." in key else key_error(key)


def value_error(value: str) -> str | None:
    return _text_error(value, _MAX_VALUE_LENGTH)


def _text_error(text: str, limit: int) -> str | None:
    if text != text.strip():
        return "starts or ends with white space"
    if len(text) > limit:
        return f"is {len(text)} characters long, and the limit is {limit}"
    return None

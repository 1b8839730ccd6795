"""Column types, in Databricks' spelling, and which written values belong to them."""

import re
from collections.abc import Iterable
from datetime import date, datetime
from enum import StrEnum

from reconciler.model.types import normal_type, type_error, without_collation


class TypeCategory(StrEnum):
    INTEGER = "integer"
    DECIMAL = "decimal"
    FLOAT = "float"
    TEXT = "text"
    BOOLEAN = "boolean"
    DATE = "date"
    TIMESTAMP = "timestamp"
    OTHER = "other"
    UNKNOWN = "unknown"


NUMBERS = (TypeCategory.INTEGER, TypeCategory.DECIMAL, TypeCategory.FLOAT)
TIMES = (TypeCategory.DATE, TypeCategory.TIMESTAMP)
VOID = "void"  # of a column that holds only nulls
OBJECTS = "of "  # starts the description of Python objects that have no type, as in "of mixed types"

INTEGERS = ("tinyint", "smallint", "int", "bigint")
_FAMILIES = {
    **dict.fromkeys(INTEGERS, TypeCategory.INTEGER),
    **dict.fromkeys(("float", "double"), TypeCategory.FLOAT),
    **dict.fromkeys(("string", "varchar", "char"), TypeCategory.TEXT),
    **dict.fromkeys(("timestamp", "timestamp_ntz"), TypeCategory.TIMESTAMP),
    **{category.value: category for category in (TypeCategory.DECIMAL, TypeCategory.BOOLEAN, TypeCategory.DATE)},
    **dict.fromkeys(("binary", "array", "map", "struct", "variant", "interval", "time"), TypeCategory.OTHER),
    **dict.fromkeys(("geography", "geometry"), TypeCategory.OTHER),
}
# Those of pandas, Polars and Arrow. An unsigned integer stands for the smallest type that holds it.
_SPELLINGS = {
    **dict(zip(("int8", "int16", "int32", "int64"), INTEGERS, strict=True)),
    "uint8": "smallint",
    "uint16": "int",
    "uint32": "bigint",
    "uint64": "decimal(20,0)",
    "float16": "float",
    "float32": "float",
    "float64": "double",
    "bool": "boolean",
    "date32": "date",
    **dict.fromkeys(("str", "object", "category", "categorical", "utf8", "large_string", "text", "varchar"), "string"),
    **dict.fromkeys(("datetime", "datetime64"), "timestamp"),
}
NAIVE, ANY_TIME = "naive", "any time"
_MEANINGS = {"object": "object", "category": "category", "datetime": ANY_TIME, "datetime64": ANY_TIME}

_FRACTION = r"[+-]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)"
_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = "[ T](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]{1,9})?(?:Z|[+-](?:0[0-9]|1[0-4]):[0-5][0-9])?)?"
# The text that counts as a value. Each engine's own cast takes more, and no two take the same.
FORMS = {
    TypeCategory.INTEGER: "[+-]?[0-9]+",
    TypeCategory.DECIMAL: _FRACTION,
    TypeCategory.FLOAT: _FRACTION + "(?:[eE][+-]?[0-9]{1,3})?",
    TypeCategory.BOOLEAN: "true|false|True|False|TRUE|FALSE",
    TypeCategory.DATE: _DAY,
    TypeCategory.TIMESTAMP: f"{_DAY}(?:{_CLOCK})?",
}
# A file may also have what pandas and spreadsheets write: 12.0 for a whole number, and 1.25E+03 for a decimal.
SAVED_FORMS = FORMS | {TypeCategory.INTEGER: "[+-]?[0-9]+(?:[.]0+)?", TypeCategory.DECIMAL: FORMS[TypeCategory.FLOAT]}
ZONED = r":[0-9.]+(?:Z|[+-][0-9:]+) *\z"
TYPE_NAMES = (*_FAMILIES, *_SPELLINGS)


class Dtype(str):
    """The table's type for a library's spelling, which in a frame means something that no such type does."""

    meaning: str

    @property
    def spelling(self) -> str:
        return {NAIVE: "datetime64[ns]", ANY_TIME: "datetime"}.get(self.meaning, self.meaning)


def canonical(text: str) -> str:
    spelling = text.strip().lower()
    bare = re.sub(r"\[.*\]$|(?<=^datetime)\(.*\)$", "", spelling)
    plain = _SPELLINGS.get(bare) or normal_type(bare if category(bare) is not TypeCategory.OTHER else text)
    is_naive = re.fullmatch(r"(datetime64|timestamp)\[\w+\](\[pyarrow\])?|datetime\(.*time_zone=none\)", spelling)
    if meaning := NAIVE if is_naive else _MEANINGS.get(spelling):
        plain = Dtype(plain)
        plain.meaning = meaning
    return plain


def struct_type(fields: Iterable[tuple[str, str]]) -> str:
    """Engines print the names of fields bare, and then one with a space in it cannot be read back."""
    quoted = (f"`{name.replace('`', '``') or ' '}`:{part}" for name, part in fields)
    return normal_type(f"struct<{','.join(quoted)}>")


def category(data_type: str | None) -> TypeCategory:
    if data_type is None:
        return TypeCategory.UNKNOWN
    return _FAMILIES.get(re.split(r"[(< ]", data_type)[0], TypeCategory.OTHER)


def is_type(data_type: str) -> bool:
    if type_error(data_type) or re.split(r"[(< ]", data_type)[0] not in _FAMILIES:
        return False
    if category(data_type) is TypeCategory.DECIMAL:
        found = re.fullmatch(r"decimal\((\d+),(\d+)\)", data_type)
        return found is not None and int(found[2]) <= int(found[1]) and 1 <= int(found[1]) <= 38
    plain = without_collation(data_type)
    return category(plain) is TypeCategory.OTHER or re.fullmatch(r"\w+(?<!char)|\w*char\(\d+\)", plain) is not None


def is_value(text: str, kind: TypeCategory) -> bool:
    """Any number can be compared with any kind of number, and a day with a time."""
    if kind not in FORMS:
        return kind is not TypeCategory.OTHER
    form = TypeCategory.FLOAT if kind in NUMBERS else TypeCategory.TIMESTAMP if kind in TIMES else kind
    if not re.fullmatch(FORMS[form], text):
        return False
    try:
        return kind not in TIMES or isinstance(datetime.fromisoformat(text), date)
    except ValueError:
        return False


def type_of_value(text: str) -> str:
    """What a bound asks a column of text to be read as."""
    if is_value(text, TypeCategory.FLOAT):
        return "double"
    return "timestamp" if is_value(text, TypeCategory.TIMESTAMP) else "string"

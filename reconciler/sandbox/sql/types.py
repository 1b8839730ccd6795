"""Databricks data types, and the DuckDB types that hold their values."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, cast

from duckdb.sqltypes import DuckDBPyType

from reconciler.sandbox.errors import SqlError, cannot_run_locally
from reconciler.sandbox.sql.cursor import Cursor

INTEGERS = frozenset({"tinyint", "smallint", "int", "bigint"})
EXACT = INTEGERS | {"decimal"}
FLOATS = frozenset({"float", "double"})
NUMBERS = EXACT | FLOATS
TIMES = frozenset({"date", "timestamp", "timestamp_ntz"})
_NESTED = frozenset({"array", "map", "struct"})
_TEXTS = frozenset({"string", "varchar", "char", "variant"})
_COLLATED, _DEFAULT_COLLATION = "string collate ", "UTF8_BINARY"

_SYNONYMS = {
    "byte": "tinyint",
    "short": "smallint",
    "integer": "int",
    "long": "bigint",
    "real": "float",
    "dec": "decimal",
    "numeric": "decimal",
    "timestamp_ltz": "timestamp",
}
# Timestamps are held without a zone, since the session's zone is always UTC.
_ON_DUCKDB = {
    **{name: name.upper() for name in (*INTEGERS, "float", "double", "boolean", "date", "timestamp")},
    "string": "VARCHAR",
    "variant": "VARCHAR",
    "binary": "BLOB",
    "timestamp_ntz": "TIMESTAMP",
}
_FROM_DUCKDB = {
    **{name: name for name in (*INTEGERS, "float", "double", "boolean", "date", "timestamp")},
    "integer": "int",
    "hugeint": "bigint",
    "varchar": "string",
    "blob": "binary",
}
_INTEGER_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 20}
_API_NAMES = {"tinyint": "BYTE", "smallint": "SHORT", "bigint": "LONG", "varchar": "STRING"}
_JSON_NAMES = {"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}
_STEPS = {"array": ("element",), "map": ("key", "value")}


class DataType(NamedTuple):
    text: str  # as Unity Catalog reports it
    duckdb: str
    parts: tuple["DataType", ...] = ()  # an array's element, a map's key and value, or a struct's fields
    names: tuple[str, ...] = ()  # of a struct's fields

    def holds(self, family: str) -> bool:
        return self.family == family or any(part.holds(family) for part in self.parts)

    @property
    def steps(self) -> dict[str, "DataType"]:
        """Its parts, by the lower-case names that a path gives them."""
        return dict(zip(_STEPS.get(self.family) or map(str.lower, self.names), self.parts, strict=True))

    def as_json(self, comments: Mapping[str, str], path: Sequence[str] = ()) -> object:
        """As Spark writes a schema."""
        inner = [part.as_json(comments, (*path, step)) for step, part in self.steps.items()]
        if self.family == "array":
            return {"type": "array", "elementType": inner[0], "containsNull": True}
        if self.family == "map":
            return {"type": "map", "keyType": inner[0], "valueType": inner[1], "valueContainsNull": True}
        pairs = zip(self.names, inner, strict=False)
        fields = [json_field(name, each, comments.get(field_key((*path, name)))) for name, each in pairs]
        return {"type": "struct", "fields": fields} if fields else _JSON_NAMES.get(self.text, self.text)

    def with_parts(self, parts: Sequence["DataType"]) -> "DataType":
        if self.family == "struct":
            return struct_type(self.names, parts)
        return array_type(*parts) if self.family == "array" else map_type(*parts)

    @property
    def computed(self) -> "DataType":
        """The type that a column's value has in an expression, where text has no length."""
        if self.parts:
            return self.with_parts([part.computed for part in self.parts])
        return data_type("string") if self.family in _TEXTS else self

    @property
    def is_collated(self) -> bool:
        return self.text.startswith(_COLLATED) or any(part.is_collated for part in self.parts)

    @property
    def with_default_collation(self) -> "DataType":
        """As newer runtimes report it."""
        if self.parts:
            return self.with_parts([part.with_default_collation for part in self.parts])
        return self._replace(text=_COLLATED + _DEFAULT_COLLATION) if self.text == "string" else self

    @property
    def digits(self) -> tuple[int, int]:
        """The precision and scale of an exact number."""
        if self.family in INTEGERS:
            return _INTEGER_DIGITS[self.family], 0
        precision, scale = re.findall(r"\d+", self.text)
        return int(precision), int(scale)

    @property
    def family(self) -> str:
        return re.split("[(< ]", self.text, maxsplit=1)[0]

    @property
    def api_name(self) -> str:
        return _API_NAMES.get(self.family, self.family.upper())

    def casts_to(self, other: "DataType") -> bool:
        families = {self.family, other.family}
        if len(families) == 1 or other.family in _TEXTS:
            return True
        if self.family in _TEXTS:
            return other.family not in _NESTED
        return families <= NUMBERS | {"boolean"} or families <= TIMES


VOID = DataType("void", '"NULL"')  # of a bare NULL


def field_key(path: Sequence[str]) -> str:
    """For a path beneath a column. A name can hold a dot."""
    return "\0".join(path).lower()


def json_field(name: str, json_type: object, comment: str | None, *, nullable: bool = True) -> dict[str, object]:
    metadata = {} if comment is None else {"comment": comment}
    return {"name": name, "type": json_type, "nullable": nullable, "metadata": metadata}


def array_type(element: DataType) -> DataType:
    return DataType(f"array<{element.text}>", f"{element.duckdb}[]", (element,))


def map_type(key: DataType, value: DataType) -> DataType:
    return DataType(f"map<{key.text},{value.text}>", f"MAP({key.duckdb}, {value.duckdb})", (key, value))


def struct_type(names: Sequence[str], parts: Sequence[DataType]) -> DataType:
    fields = list(zip(names, parts, strict=True))
    return DataType(
        f"struct<{','.join(f'{_field_name(name)}:{part.text}' for name, part in fields)}>",
        f"STRUCT({', '.join(f'{duckdb_identifier(name)} {part.duckdb}' for name, part in fields)})",
        tuple(parts),
        tuple(names),
    )


@lru_cache(maxsize=1024)
def data_type(text: str) -> DataType:
    cursor = Cursor.over(text)
    parsed = read_type(cursor)
    cursor.expect_end()
    return parsed


def read_type(cursor: Cursor, comments: dict[str, str] | None = None, path: Sequence[str] = ()) -> DataType:
    """The comments of its fields are no part of a type, and are put in `comments`."""
    if cursor.peek().kind != "word":
        raise cursor.error("a data type")
    written = cursor.take().value.lower()
    name = _SYNONYMS.get(written, written)
    if name == "string" and cursor.accept("COLLATE"):
        collation = cursor.name()[-1].upper()
        return DataType(name if collation == _DEFAULT_COLLATION else _COLLATED + collation, "VARCHAR")
    if name in _ON_DUCKDB:
        return DataType(name, _ON_DUCKDB[name])
    if name == "decimal":
        return _read_decimal(cursor)
    if name in ("varchar", "char"):
        cursor.expect("(")
        length = cursor.integer()
        cursor.expect(")")
        return DataType(f"{name}({length})", "VARCHAR")
    if name in _NESTED:
        cursor.expect("<")
        nested = _read_nested(name, cursor, {} if comments is None else comments, path)
        cursor.expect(">")
        return nested
    raise SqlError("UNSUPPORTED_DATATYPE", f'Unsupported data type "{written.upper()}".')


def type_from_duckdb(duckdb_type: DuckDBPyType, *, null: DataType = VOID) -> DataType:
    name = duckdb_type.id.strip('"')
    if name == "null":
        return null
    if name in _FROM_DUCKDB or name == "decimal":
        return data_type(_FROM_DUCKDB.get(name) or str(duckdb_type))
    if name not in ("list", "map", "struct"):
        raise cannot_run_locally(f"a value of type {duckdb_type}")
    parts = [type_from_duckdb(cast(DuckDBPyType, child), null=null) for _, child in duckdb_type.children]
    if name == "struct":
        return struct_type([field for field, _ in duckdb_type.children], parts)
    return array_type(*parts) if name == "list" else map_type(*parts)


def duckdb_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _read_decimal(cursor: Cursor) -> DataType:
    numbers = cursor.parenthesized(cursor.integer) if cursor.at("(") else [10]
    precision, scale = [*numbers, 0][:2]
    if len(numbers) > 2 or not 1 <= precision <= 38 or scale > precision:
        raise SqlError("UNSUPPORTED_DATATYPE", "A decimal takes a precision from 1 to 38 and a scale no larger.")
    return DataType(f"decimal({precision},{scale})", f"DECIMAL({precision},{scale})")


def _read_nested(name: str, cursor: Cursor, comments: dict[str, str], path: Sequence[str]) -> DataType:
    if name == "struct":
        fields = cursor.separated(lambda: _read_field(cursor, comments, path))
        return struct_type([name for name, _ in fields], [part for _, part in fields])
    first = read_type(cursor, comments, (*path, _STEPS[name][0]))
    if name == "array":
        return array_type(first)
    cursor.expect(",")
    return map_type(first, read_type(cursor, comments, (*path, "value")))


def _read_field(cursor: Cursor, comments: dict[str, str], path: Sequence[str]) -> tuple[str, DataType]:
    """NOT NULL inside a struct is read and forgotten: information_schema omits it."""
    name = cursor.identifier()
    cursor.accept(":")
    field_type = read_type(cursor, comments, (*path, name))
    cursor.accept("NOT NULL")
    if cursor.accept("COMMENT"):
        comments[field_key((*path, name))] = cursor.string()
    return name, field_type


def _field_name(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else "`" + name.replace("`", "``") + "`"

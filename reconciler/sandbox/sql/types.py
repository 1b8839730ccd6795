"""Databricks data types, and the DuckDB types that hold their values."""

import re
from functools import lru_cache
from typing import NamedTuple, cast

from duckdb.sqltypes import DuckDBPyType

from reconciler.sandbox.errors import SqlError, cannot_run_locally
from reconciler.sandbox.sql.cursor import Cursor

INTEGERS = frozenset({"tinyint", "smallint", "int", "bigint"})
_NUMBERS = INTEGERS | {"float", "double", "decimal", "boolean"}
_TIMES = frozenset({"date", "timestamp", "timestamp_ntz"})
_NESTED = frozenset({"array", "map", "struct"})
_TEXTS = frozenset({"string", "varchar", "char", "variant"})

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
    "null": "string",
    '"null"': "string",
}
_API_NAMES = {"tinyint": "BYTE", "smallint": "SHORT", "bigint": "LONG", "varchar": "STRING"}


class DataType(NamedTuple):
    text: str  # as Unity Catalog reports it
    duckdb: str
    parts: tuple["DataType", ...] = ()  # an array's element, a map's key and value, or a struct's fields

    @property
    def holds_struct(self) -> bool:
        return self.family == "struct" or any(part.holds_struct for part in self.parts)

    @property
    def family(self) -> str:
        return re.split("[(<]", self.text, maxsplit=1)[0]

    @property
    def api_name(self) -> str:
        return _API_NAMES.get(self.family, self.family.upper())

    def casts_to(self, other: "DataType") -> bool:
        families = {self.family, other.family}
        if len(families) == 1 or other.family in _TEXTS:
            return True
        if self.family in _TEXTS:
            return other.family not in _NESTED
        return families <= _NUMBERS or families <= _TIMES


@lru_cache(maxsize=1024)
def data_type(text: str) -> DataType:
    cursor = Cursor.over(text)
    parsed = read_type(cursor)
    cursor.expect_end()
    return parsed


def read_type(cursor: Cursor) -> DataType:
    if cursor.peek().kind != "word":
        raise cursor.error("a data type")
    written = cursor.take().value.lower()
    name = _SYNONYMS.get(written, written)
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
        nested = _read_nested(name, cursor)
        cursor.expect(">")
        return nested
    raise SqlError("UNSUPPORTED_DATATYPE", f'Unsupported data type "{written.upper()}".')


def type_from_duckdb(duckdb_type: DuckDBPyType) -> str:
    name = duckdb_type.id
    if name in _FROM_DUCKDB:
        return _FROM_DUCKDB[name]
    if name == "decimal":
        return str(duckdb_type).lower()
    if name not in ("list", "map", "struct"):
        raise cannot_run_locally(f"a value of type {duckdb_type}")
    children = [(field, type_from_duckdb(cast(DuckDBPyType, child))) for field, child in duckdb_type.children]
    if name == "struct":
        return f"struct<{','.join(f'{_field_name(field)}:{child}' for field, child in children)}>"
    return f"{'array' if name == 'list' else 'map'}<{','.join(child for _, child in children)}>"


def duckdb_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _read_decimal(cursor: Cursor) -> DataType:
    numbers = cursor.parenthesized(cursor.integer) if cursor.at("(") else [10]
    precision, scale = [*numbers, 0][:2]
    if len(numbers) > 2 or not 1 <= precision <= 38 or scale > precision:
        raise SqlError("UNSUPPORTED_DATATYPE", "A decimal takes a precision from 1 to 38 and a scale no larger.")
    return DataType(f"decimal({precision},{scale})", f"DECIMAL({precision},{scale})")


def _read_nested(name: str, cursor: Cursor) -> DataType:
    if name == "struct":
        fields = cursor.separated(lambda: _read_field(cursor))
        return DataType(
            f"struct<{','.join(field.text for field in fields)}>",
            f"STRUCT({', '.join(field.duckdb for field in fields)})",
            tuple(field.parts[0] for field in fields),
        )
    first = read_type(cursor)
    if name == "array":
        return DataType(f"array<{first.text}>", f"{first.duckdb}[]", (first,))
    cursor.expect(",")
    value = read_type(cursor)
    return DataType(f"map<{first.text},{value.text}>", f"MAP({first.duckdb}, {value.duckdb})", (first, value))


def _read_field(cursor: Cursor) -> DataType:
    """NOT NULL and comments inside a struct are read and forgotten: information_schema omits them."""
    name = cursor.identifier()
    cursor.accept(":")
    field_type = read_type(cursor)
    cursor.accept("NOT NULL")
    if cursor.accept("COMMENT"):
        cursor.string()
    return DataType(
        f"{_field_name(name)}:{field_type.text}", f"{duckdb_identifier(name)} {field_type.duckdb}", (field_type,)
    )


def _field_name(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else "`" + name.replace("`", "``") + "`"

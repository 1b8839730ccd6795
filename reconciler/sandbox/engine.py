"""The DuckDB that evaluates queries. It lives in memory and never has the sandbox's file open."""

import base64
import datetime
import hashlib
import json
import math
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple

import duckdb
from duckdb.sqltypes import DuckDBPyType

from reconciler.sandbox.errors import SqlError, cannot_run_locally
from reconciler.sandbox.file_access import connect
from reconciler.sandbox.records import Column
from reconciler.sandbox.result import Result
from reconciler.sandbox.sql.types import INTEGERS, DataType, data_type, duckdb_identifier, type_from_duckdb

QUERY_SECONDS = 120.0
MAX_RESULT_ROWS = 5_000_000
_KEPT_TABLES = 100
_KEPT_TYPES = 10_000
_SETTINGS = "SET TimeZone = 'UTC'; SET memory_limit = '2GB'; SET lock_configuration = true"
_ALREADY_JSON = INTEGERS | {"string", "boolean"}


class _Loaded(NamedTuple):
    version: object
    digest: bytes  # of the rows


class Engine:
    # A table's name follows from its columns, so a query's text decides its types in every engine.
    _types: ClassVar[dict[str, list[DataType]]] = {}

    def __init__(self) -> None:
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._tables: dict[str, _Loaded] = {}

    def table(
        self, version: object, key: Hashable, columns: Sequence[Column], rows: Callable[[], Iterable[Sequence[object]]]
    ) -> str:
        """The name of a DuckDB table that holds the rows. They are asked for again only when the version changes."""
        name = f"t_{_digest(repr((key, [(column.name, column.type) for column in columns]))).hex()}"
        loaded = self._tables.get(name)
        if loaded is None or loaded.version is not version:
            content = json.dumps(list(rows()))
            digest = _digest(content)
            if loaded is None or loaded.digest != digest:
                self._forget_stale(version)
                self._fill(name, columns, content)
            self._tables[name] = _Loaded(version, digest)
        return name

    def describe(self, sql: str) -> list[Column]:
        with self._running() as connection:
            relation = connection.sql(sql)
            return [Column(name, _reported(each)) for name, each in zip(relation.columns, relation.types, strict=True)]

    def types(self, sql: str) -> list[DataType]:
        if (found := self._types.get(sql)) is None:
            if len(self._types) >= _KEPT_TYPES:
                self._types.clear()
            with self._running() as connection:
                found = self._types[sql] = [type_from_duckdb(each) for each in connection.sql(sql).types]
        return list(found)

    def run(self, sql: str) -> Result:
        with self._running() as connection:
            # A runaway query would hold the sandbox's lock for ever.
            watchdog = threading.Timer(QUERY_SECONDS, connection.interrupt)
            watchdog.start()
            try:
                description = connection.execute(sql).description
                rows = connection.fetchmany(MAX_RESULT_ROWS + 1)
            finally:
                watchdog.cancel()
        if len(rows) > MAX_RESULT_ROWS:
            raise cannot_run_locally(f"a result of more than {MAX_RESULT_ROWS:,} rows")
        types = tuple(_reported(column[1]) for column in description)
        if not _ALREADY_JSON.issuperset(types):
            rows = [tuple(map(_json_value, row)) for row in rows]
        return Result(tuple(column[0] for column in description), rows, types)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def _fill(self, name: str, columns: Sequence[Column], content: str) -> None:
        cells = ", ".join(
            f"CAST(cells[{position}] AS {data_type(column.type).duckdb}) AS {duckdb_identifier(column.name)}"
            for position, column in enumerate(columns, 1)
        )
        source = """SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS cells"""
        with self._running() as connection:
            connection.execute(f"CREATE OR REPLACE TABLE {name} AS SELECT {cells} FROM ({source})", [content])

    def _forget_stale(self, version: object) -> None:
        if len(self._tables) >= _KEPT_TABLES:
            with self._running() as connection:
                for name in [name for name, loaded in self._tables.items() if loaded.version is not version]:
                    connection.execute(f"DROP TABLE {name}")
                    del self._tables[name]

    @contextmanager
    def _running(self) -> Iterator[duckdb.DuckDBPyConnection]:
        if self._connection is None:
            self._connection = connect(":memory:")
            self._connection.execute(_SETTINGS)
        try:
            yield self._connection
        except duckdb.FatalException as error:
            self._connection, self._tables = None, {}
            raise _explain(error) from error
        except (duckdb.Error, OverflowError) as error:
            raise _explain(error) from error


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


def _reported(duckdb_type: DuckDBPyType) -> str:
    return type_from_duckdb(duckdb_type, null=data_type("string")).text


def _explain(error: Exception) -> SqlError:
    message = str(error).partition("\n")[0].split(" Error: ", 1)[-1]
    if message.startswith("["):  # raised by an expression that we wrote
        error_class, _, rest = message[1:].partition("] ")
        return SqlError(error_class, rest)
    if isinstance(error, duckdb.InterruptException):
        return cannot_run_locally(f"a query that takes more than {QUERY_SECONDS:g} seconds")
    if isinstance(error, duckdb.OutOfRangeException) and "Overflow" in message and "DECIMAL" not in message:
        return SqlError("ARITHMETIC_OVERFLOW", message)
    if isinstance(error, duckdb.BinderException) and ("Referenced" in message or "column named" in message):
        return SqlError("UNRESOLVED_COLUMN", message)
    return cannot_run_locally(message)


def _json_value(value: Any) -> Any:
    match value:
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case Decimal():
            return format(value, "f")
        case datetime.datetime():
            return value.isoformat(timespec="microseconds" if value.microsecond % 1000 else "milliseconds") + "Z"
        case datetime.date():
            return value.isoformat()
        case bytes():
            return base64.b64encode(value).decode()
        case list() | tuple():
            return [_json_value(item) for item in value]
        case dict():
            return {str(_json_value(key)): _json_value(item) for key, item in value.items()}
        case _:
            return value

"""The DuckDB that evaluates queries. It lives in memory and never has the sandbox's file open."""

import base64
import datetime
import json
import math
import secrets
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

from reconciler.sandbox.errors import SqlError, cannot_run_locally
from reconciler.sandbox.file_access import connect
from reconciler.sandbox.records import Column
from reconciler.sandbox.result import Result
from reconciler.sandbox.sql.types import INTEGERS, DataType, data_type, duckdb_identifier, type_from_duckdb

QUERY_SECONDS = 120.0
MAX_RESULT_ROWS = 5_000_000
_SETTINGS = "SET TimeZone = 'UTC'; SET memory_limit = '2GB'; SET lock_configuration = true"
_ALREADY_JSON = INTEGERS | {"string", "boolean"}


class Engine:
    def __init__(self) -> None:
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._tables: dict[Hashable, str] = {}
        self._version: object = None

    def table(
        self, version: object, key: Hashable, columns: Sequence[Column], rows: Callable[[], Iterable[Sequence[object]]]
    ) -> str:
        """The name of a DuckDB table that holds the rows. It is reused for that key until the version changes."""
        with self._running() as connection:
            if version is not self._version:
                while self._tables:
                    connection.execute(f"DROP TABLE {self._tables.popitem()[1]}")
                self._version = version
            if key not in self._tables:
                name = f"t_{secrets.token_hex(8)}"
                cells = ", ".join(
                    f"CAST(cells[{position}] AS {data_type(column.type).duckdb}) AS {duckdb_identifier(column.name)}"
                    for position, column in enumerate(columns, 1)
                )
                source = """SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS cells"""
                connection.execute(f"CREATE TABLE {name} AS SELECT {cells} FROM ({source})", [json.dumps(list(rows()))])
                self._tables[key] = name
            return self._tables[key]

    def describe(self, sql: str) -> list[Column]:
        with self._running() as connection:
            relation = connection.sql(sql)
            return [Column(name, _reported(each)) for name, each in zip(relation.columns, relation.types, strict=True)]

    def types(self, sql: str) -> list[DataType]:
        with self._running() as connection:
            return [type_from_duckdb(each) for each in connection.sql(sql).types]

    def run(self, sql: str) -> Result:
        with self._running() as connection:
            description = connection.execute(sql).description
            rows = connection.fetchmany(MAX_RESULT_ROWS + 1)
        if len(rows) > MAX_RESULT_ROWS:
            raise cannot_run_locally(f"a result of more than {MAX_RESULT_ROWS:,} rows")
        types = tuple(_reported(column[1]) for column in description)
        if not _ALREADY_JSON.issuperset(types):
            rows = [tuple(map(_json_value, row)) for row in rows]
        return Result(tuple(column[0] for column in description), rows, types)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    @contextmanager
    def _running(self) -> Iterator[duckdb.DuckDBPyConnection]:
        if self._connection is None:
            self._connection = connect(":memory:")
            self._connection.execute(_SETTINGS)
        # A runaway query would hold the sandbox's lock for ever.
        watchdog = threading.Timer(QUERY_SECONDS, self._connection.interrupt)
        watchdog.start()
        try:
            yield self._connection
        except duckdb.FatalException as error:
            self._connection, self._tables = None, {}
            raise _explain(error) from error
        except (duckdb.Error, OverflowError) as error:
            raise _explain(error) from error
        finally:
            watchdog.cancel()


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

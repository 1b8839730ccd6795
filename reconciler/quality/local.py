"""Data in an in-memory DuckDB."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb

from reconciler.expectations.dialects import DuckDB, Spark
from reconciler.expectations.types import struct_type
from reconciler.quality.running import SAMPLED_ROWS, FailedQueryError, without_values

_OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_REFUSALS = (duckdb.BinderException, duckdb.ParserException, duckdb.CatalogException)
_TYPES = {
    "integer": "int",
    "varchar": "string",
    "enum": "string",
    "uuid": "string",
    "blob": "binary",
    "utinyint": "smallint",
    "usmallint": "int",
    "uinteger": "bigint",
    "ubigint": "decimal(20,0)",
    "hugeint": "decimal(38,0)",
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"), "timestamp_ntz"),
    "null": "void",
    '"null"': "void",
}


class Local:
    """Whoever makes one calls `read` before anything is counted."""

    def __init__(self) -> None:
        self.dialect: Spark = DuckDB()
        self.columns: Mapping[str, str] = {}
        self.types: Mapping[str, str] = {}
        self.casts: Mapping[str, str] = {}
        self.dtypes: Mapping[str, str] = {}
        self.connection = duckdb.connect(config=_OFFLINE)
        self.connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    def close(self) -> None:
        self.connection.close()

    def read(self, relation: str, names: Sequence[str]) -> None:
        """Makes it the view `data`. `names` are the folded names of its columns, in order."""
        types = dict(zip(names, self.connection.sql(f"FROM {relation}").types, strict=True))
        cells = (
            f"#{position}{'::VARCHAR' if found.id == 'uuid' else ''} AS {self.dialect.identifier(name)}"
            for position, (name, found) in enumerate(types.items(), 1)
        )
        self.connection.execute(f"CREATE OR REPLACE TEMPORARY VIEW data AS SELECT {', '.join(cells)} FROM {relation}")
        self.types = {name: _type(found) for name, found in types.items()}

    def error_in(self, aggregate: str) -> str | None:
        try:
            self.connection.execute(f"DESCRIBE SELECT {aggregate} FROM data")
        except duckdb.Error as problem:
            return str(problem).partition("\n")[0].split(" Error: ", 1)[-1].partition(". You might")[0]
        try:
            self.aggregate([aggregate])
        except FailedQueryError as problem:
            return str(problem)
        return None

    def aggregate(self, aggregates: Sequence[str]) -> Sequence[int]:
        return list(self.query(f"SELECT {', '.join(aggregates)} FROM data")[0])

    def sample(self, values: Sequence[str], where: str, limit: int, *, repeated: bool) -> list[Any]:
        enough = "GROUP BY ALL HAVING count(*) > 1" if repeated else f"LIMIT {SAMPLED_ROWS}"
        found = f"SELECT {', '.join(values)} FROM data WHERE {where} {enough}"
        return self.query(f"SELECT DISTINCT * FROM ({found}) ORDER BY ALL NULLS FIRST LIMIT {limit}")

    def repeats(self, column: str) -> int | None:
        return None

    def query(self, sql: str) -> list[Any]:
        with self.running() as connection:
            return connection.execute(sql).fetchall()

    @contextmanager
    def running(self) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            yield self.connection
        except _REFUSALS as problem:
            raise FailedQueryError(str(problem)) from None
        except duckdb.ConversionException as problem:
            advice = "in an expression, write try_cast in place of cast"
            raise FailedQueryError(f"it failed on a value ({without_values(problem)}); {advice}") from None
        except duckdb.Error as problem:
            raise FailedQueryError(f"DuckDB failed on the data ({without_values(problem)})") from None


def _type(found: Any) -> str:
    """In Databricks' spelling."""
    if found.id in ("list", "array"):
        return f"array<{_type(found.children[0][1])}>"
    if found.id == "map":
        return f"map<{','.join(_type(part) for _, part in found.children)}>"
    if found.id == "struct":
        return struct_type((name, _type(part)) for name, part in found.children)
    return _TYPES.get(found.id) or ("timestamp" if found.id.startswith("timestamp") else str(found).lower())

"""The Delta tables that keep the evidence and the ledger: how they are made, added to and read."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING

from reconciler.model.contract import EvidenceSchema
from reconciler.sql.quoting import identifier, literal
from reconciler.unity.errors import StatementError

if TYPE_CHECKING:
    from reconciler.unity.information_schema import Query

Cells = Mapping[str, str | None]

# A statement may be 16 MiB.
_CHARACTERS_A_STATEMENT = 1_000_000
_ROWS_A_STATEMENT = 1000
_NO_TABLE = ("TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND")


@dataclass(frozen=True, slots=True)
class EvidenceTable:
    """Every cell is given and returned as text. A name that ends in `_at` is a TIMESTAMP."""

    name: str
    comment: str
    columns: Sequence[str]


def append(
    write: Callable[[str, threading.Event], None], schema: EvidenceSchema, table: EvidenceTable, rows: Sequence[Cells]
) -> None:
    """Makes the table only when it is missing, so that a writer needs CREATE TABLE just once."""
    never = threading.Event()
    for statement in _inserts(_name(schema, table), table.columns, rows):
        try:
            write(statement, never)
        except StatementError as problem:
            if not _is_missing(problem):
                raise
            _create(lambda sql: write(sql, never), schema, table)
            write(statement, never)


def select(
    query: "Query", schema: EvidenceSchema, table: EvidenceTable, since: date | None, until: date | None
) -> list[Cells] | None:
    """The rows of runs that started on those days, in UTC. None if there is no such table."""
    bounds = {">=": since, "<": until + timedelta(days=1) if until and until < date.max else None}
    conditions = [f"started_at {sign} TIMESTAMP '{day}T00:00:00Z'" for sign, day in bounds.items() if day]
    where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
    try:
        rows = query(f"SELECT {', '.join(map(identifier, table.columns))} FROM {_name(schema, table)}{where}", {})
    except StatementError as problem:
        if _is_missing(problem):
            return None
        raise
    return [dict(zip(table.columns, row, strict=True)) for row in rows]


def _create(run: Callable[[str], None], schema: EvidenceSchema, table: EvidenceTable) -> None:
    columns = ", ".join(f"{identifier(name)} {_type(name)}" for name in table.columns)
    statement = (
        f"CREATE TABLE IF NOT EXISTS {_name(schema, table)} ({columns}) USING DELTA "
        f"COMMENT {literal(table.comment)} TBLPROPERTIES ('delta.appendOnly' = 'true')"
    )
    try:
        run(statement)
    except StatementError as problem:
        if "SCHEMA_NOT_FOUND" not in str(problem):
            raise
        run(f"CREATE SCHEMA IF NOT EXISTS {'.'.join(map(identifier, schema))}")
        run(statement)


def _inserts(name: str, columns: Sequence[str], rows: Sequence[Cells]) -> Iterator[str]:
    start = f"INSERT INTO {name} ({', '.join(map(identifier, columns))}) VALUES "
    batch: list[str] = []
    size = 0
    for index, row in enumerate(rows, start=1):
        batch.append(f"({', '.join(_value(column, row[column]) for column in columns)})")
        size += len(batch[-1])
        if index == len(rows) or size >= _CHARACTERS_A_STATEMENT or len(batch) == _ROWS_A_STATEMENT:
            yield start + ", ".join(batch)
            batch, size = [], 0


def _value(column: str, text: str | None) -> str:
    if text is None:
        return "NULL"
    return literal(text) if _type(column) == "STRING" else f"CAST({literal(text)} AS {_type(column)})"


def _type(column: str) -> str:
    return "TIMESTAMP" if column.endswith("_at") else "STRING"


def _name(schema: EvidenceSchema, table: EvidenceTable) -> str:
    return ".".join(map(identifier, (*schema, table.name)))


def _is_missing(problem: StatementError) -> bool:
    return any(sign in str(problem) for sign in _NO_TABLE)

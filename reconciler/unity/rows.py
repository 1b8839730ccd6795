"""Questions about a table's rows, which take SELECT. Only counts and times come back."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import zip_longest
from typing import TYPE_CHECKING

from reconciler.model.names import FullName, fold
from reconciler.sql.quoting import full_name, identifier
from reconciler.unity.errors import StatementError, UnityError

if TYPE_CHECKING:  # these bring in the SDK
    from reconciler.unity.information_schema import Query
    from reconciler.unity.warehouse import Row

_CHECK_PROPERTY = "delta.constraints."
_COMMITS_READ = 1000
# Comments, constraints and upkeep are commits too, and make no data fresh.
_WRITES = re.compile(r"WRITE|MERGE|UPDATE|DELETE|COPY INTO|STREAMING UPDATE|CLONE|.* AS SELECT")
_FAILED_ON_A_VALUE = re.compile(r"\[((?:CAST_|CANNOT_PARSE|NUMERIC_|ARITHMETIC_|MALFORMED_|INVALID_FORMAT)[\w.]*)\]")
_QUOTED = re.compile(r"'.*'|\".*\"", re.DOTALL)
_BEFORE_ANY_ROW = re.compile(r"PERMISSION|UNRESOLVED|NOT_FOUND|DATATYPE_MISMATCH|PARSE_SYNTAX|SANDBOX_")


class Rows:
    def __init__(self, query: "Query") -> None:
        self._query = query

    def aggregate(self, table: FullName, aggregates: Sequence[str]) -> "Row":
        listed = ", ".join(f"{aggregate} AS a{position}" for position, aggregate in enumerate(aggregates))
        return self._one_row(f"SELECT {listed} FROM {full_name(table)}")

    def orphans(
        self,
        table: FullName,
        values: Sequence[str],
        parent: FullName,
        theirs: Sequence[str],
        where: str = "true",
        read_as: Sequence[str | None] = (),
    ) -> int:
        """The rows whose whole key is not among the parent's. `values` and `where` are SQL on the table's rows.

        `read_as` has the type in which to compare each part, where one side may not convert.
        """
        key = ", ".join(f"{value} AS k{n}" for n, value in enumerate(values))
        ours, theirs = [f"c.k{n}" for n in range(len(values))], [f"p.{identifier(name)}" for name in theirs]
        joined = " AND ".join(
            f"try_cast({one} AS {kind}) = try_cast({other} AS {kind})" if kind else f"{one} = {other}"
            for one, other, kind in zip_longest(ours, theirs, read_as)
        )
        lost = " AND ".join([f"{theirs[0]} IS NULL", *(f"{name} IS NOT NULL" for name in ours)])
        tables = f"(SELECT {key} FROM {full_name(table)} WHERE {where}) AS c LEFT JOIN {full_name(parent)} AS p"
        return int(self._one_row(f"SELECT count(*) FROM {tables} ON {joined} WHERE {lost}")[0] or 0)

    def checks(self, table: FullName) -> dict[str, str]:
        """Each CHECK's condition by its folded name. They are in no view, only among the table's properties."""
        maps = []
        # The fourth cell is the table's comment, which could be written to look like them.
        for cell in self._one_row(f"DESCRIBE DETAIL {full_name(table)}")[4:]:
            with suppress(ValueError):
                maps += [json.loads(cell)] if cell and cell.startswith("{") else []
        if not maps:
            raise UnityError("DESCRIBE DETAIL gave no properties")
        return checks_among({key: str(value) for found in maps for key, value in found.items()})

    def last_write(self, table: FullName) -> datetime | None:
        """None if its whole history has none."""
        commits = self._query(f"DESCRIBE HISTORY {full_name(table)} LIMIT {_COMMITS_READ}", {})
        if any(len(commit) < 5 for commit in commits):
            raise UnityError("its history has other columns than are documented")
        writes = [as_moment(at) for _, at, _, _, operation, *_ in commits if _WRITES.fullmatch(operation or "")]
        if not writes and not any(commit[0] == "0" for commit in commits):
            raise UnityError(f"none of its last {len(commits):,} commits wrote data")
        return max(filter(None, writes), default=None)

    def _one_row(self, statement: str) -> "Row":
        try:
            rows = self._query(statement, {})
        except StatementError as problem:
            raise StatementError(_without_values(str(problem))) from None
        if len(rows) != 1:
            raise UnityError(f"{len(rows)} rows came where one was expected")
        return rows[0]


def checks_among(properties: Mapping[str, str]) -> dict[str, str]:
    listed = ((key, text) for key, text in properties.items() if key.startswith(_CHECK_PROPERTY))
    return {fold(key).removeprefix(_CHECK_PROPERTY): text for key, text in listed}


def as_moment(text: str | None) -> datetime | None:
    try:
        moment = None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise UnityError("a time came in a form that is not known") from None
    return moment and (moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def _without_values(message: str) -> str:
    """An error that a row caused quotes its value, which may be personal."""
    if found := _FAILED_ON_A_VALUE.search(message):
        return f"[{found[1]}] a rule failed on a value; in an expression, write try_cast in place of cast"
    return message if _BEFORE_ANY_ROW.search(message) else _QUOTED.sub("...", message)

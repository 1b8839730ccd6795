"""SELECT and INSERT."""

from collections.abc import Sequence

from sqlglot import exp

from reconciler.sandbox.errors import SqlError
from reconciler.sandbox.query.casts import cast, cast_by_name
from reconciler.sandbox.query.compiler import compile_query, describe_query
from reconciler.sandbox.query.parsing import read_query
from reconciler.sandbox.query.relations import assign_values
from reconciler.sandbox.query.values import Value
from reconciler.sandbox.records import Column, Table
from reconciler.sandbox.result import Result
from reconciler.sandbox.scope import Scope, resolve_column
from reconciler.sandbox.sql.cursor import Cursor
from reconciler.sandbox.sql.types import DataType, data_type
from reconciler.sandbox.statements import constraints, unimplemented
from reconciler.sandbox.statements.history import committed
from reconciler.sandbox.statements.objects import require_distinct

_INSERT_CLAUSES = ("PARTITION", "REPLACE WHERE", "REPLACE USING", "REPLACE ON", "TABLE")


def select(scope: Scope, cursor: Cursor) -> Result:
    return scope.engine.run(compile_query(scope, read_query(cursor)))


def insert(scope: Scope, cursor: Cursor) -> Result:
    overwrite = cursor.expect("INTO", "OVERWRITE") == "OVERWRITE"
    cursor.accept("TABLE")
    table = scope.resolve(Table, cursor.name())
    if table.query is not None:
        raise SqlError("EXPECT_TABLE_NOT_VIEW", f"{table.label} is defined by a query, and takes no INSERT.")
    if not all(scope.access.can(privilege, table) for privilege in ("INSERT", *["DELETE"] * overwrite)):
        scope.access.require("MODIFY", table)
    scope.access.require("SELECT", table)
    names = [column.name for column in table.columns]
    by_name = bool(cursor.accept("BY NAME"))
    unimplemented.refuse(cursor, _INSERT_CLAUSES, "INSERT ...")
    if not by_name and cursor.at("(") and not cursor.at("( SELECT", "( WITH", "( VALUES"):
        names = [resolve_column(table, name).name for name in cursor.parenthesized(cursor.identifier)]
        require_distinct(names, "COLUMN_ALREADY_EXISTS")
    query = read_query(cursor)
    if by_name:
        names = _matched(table, describe_query(scope, query.copy()))

    given = stored_rows(scope, query, [resolve_column(table, name) for name in names], by_name=by_name)
    positions = [names.index(column.name) if column.name in names else None for column in table.columns]
    rows = [[None if position is None else row[position] for position in positions] for row in given]
    _check_not_null(table.columns, rows)
    scope.metastore.set_rows(table, rows if overwrite else [*scope.metastore.rows_of(table), *rows])
    for name, condition in constraints.checks(table).items():
        if constraints.count_against(scope, table, condition):
            raise SqlError("DELTA_VIOLATE_CONSTRAINT_WITH_VALUES", f"A row violates the CHECK constraint {name}.")
    scope.metastore.put(committed(scope, table, "WRITE"))
    return Result(("num_affected_rows", "num_inserted_rows"), [(len(rows), len(rows))], ("bigint", "bigint"))


def _matched(table: Table, given: Sequence[Column]) -> list[str]:
    """The table's name for each column of the query."""
    own = {column.name.lower(): column.name for column in table.columns}
    if len(given) > len(own):
        message = f"{table.label} has {len(own)} column(s), and got: {', '.join(each.name for each in given)}."
        raise SqlError("INSERT_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS", message)
    require_distinct((column.name for column in given), "INCOMPATIBLE_DATA_FOR_TABLE.AMBIGUOUS_COLUMN_NAME")
    if extra := [column.name for column in given if column.name.lower() not in own]:
        raise SqlError("INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_COLUMNS", f"{table.label} has no column `{extra[0]}`.")
    return [own[column.name.lower()] for column in given]


def stored_rows(
    scope: Scope, query: exp.Expr, columns: Sequence[Column], *, by_name: bool = False
) -> Sequence[Sequence[str | None]]:
    """A query's rows, converted to the columns' types and in the form in which tables keep them."""
    types = [data_type(column.type) for column in columns]
    assign_values(query, () if by_name else types)
    sql = compile_query(scope, query)
    given = scope.engine.types(sql)
    if len(given) != len(columns):
        raise SqlError("INSERT_COLUMN_ARITY_MISMATCH", f"Expected {len(columns)} column(s), and got {len(given)}.")
    names = [f"c{n}" for n in range(len(given))]
    values = map(cast_by_name if by_name else cast, map(Value, names, given), types)
    cells = (f"CAST({value.sql} AS VARCHAR)" for value in values)
    found = scope.engine.run(f"SELECT {', '.join(cells)} FROM ({sql}) AS source({', '.join(names)})").rows
    rows = [list(map(_fitted, row, types)) for row in found]
    _check_not_null(columns, rows)
    return rows


def _fitted(cell: str | None, column_type: DataType) -> str | None:
    """Text as CHAR(n) and VARCHAR(n) keep it: only spaces may be cut off, and CHAR is padded."""
    family, _, limit = column_type.text.rstrip(")").partition("(")
    if cell is None or family not in ("char", "varchar"):
        return cell
    if len(cell.rstrip(" ")) > int(limit):
        raise SqlError("DELTA_EXCEED_CHAR_VARCHAR_LIMIT", f"A value is too long for {column_type.text}.")
    return cell[: int(limit)].ljust(int(limit) if family == "char" else 0)


def _check_not_null(columns: Sequence[Column], rows: Sequence[Sequence[str | None]]) -> None:
    for position, column in enumerate(columns):
        if not column.nullable and any(row[position] is None for row in rows):
            raise SqlError("DELTA_NOT_NULL_CONSTRAINT_VIOLATED", f"The column `{column.name}` cannot be null.")

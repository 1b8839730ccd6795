"""Giving the rows of VALUES and the branches of a UNION one type, where DuckDB would choose another than Spark."""

from collections.abc import Sequence

from sqlglot import exp

from reconciler.sandbox.errors import SqlError, cannot_run_locally
from reconciler.sandbox.query.casts import cast, common_type, unify
from reconciler.sandbox.query.frames import Frame
from reconciler.sandbox.sql.types import EXACT, VOID, DataType


def assign_values(query: exp.Expr, types: Sequence[DataType]) -> None:
    """Marks each cell of INSERT's VALUES to be cast to its column's type, before the rows' types are merged."""
    source = query.args.get("from_")
    if source and isinstance(source.this, exp.Values) and query.is_star and len(query.expressions) == 1:
        source.this.meta["assigned"] = types


def align_values(values: exp.Values, frame: Frame) -> None:
    rows = [[frame.value_of(cell) for cell in row.expressions] for row in values.expressions]
    if len(set(map(len, rows))) != 1:
        raise SqlError("INVALID_INLINE_TABLE.NUM_COLUMNS_MISMATCH", "The rows of VALUES differ in length.")
    columns = [list(column) for column in zip(*rows, strict=True)]
    for position, target in enumerate(values.meta.get("assigned", ())[: len(columns)]):
        columns[position] = [cast(cell, target) for cell in columns[position]]
    for row, cells in zip(values.expressions, zip(*map(unify, columns), strict=True), strict=False):
        row.set("expressions", [cell.node for cell in cells])
    if not values.alias_column_names:
        names = [exp.to_identifier(f"col{n + 1}") for n in range(len(columns))]
        values.set("alias", exp.TableAlias(this=exp.to_identifier(values.alias or "inline_table"), columns=names))


def require_alike(operation: exp.SetOperation, frame: Frame) -> None:
    for left, right in zip(frame.column_types(operation.this), frame.column_types(operation.expression), strict=False):
        common_type(left, right)
        if left.text != right.text and VOID not in (left, right) and not {left.family, right.family} <= EXACT:
            raise cannot_run_locally(f"{operation.key.upper()} of {left.text} and {right.text}. Cast them to one type.")

"""Spark matches the fields of structs by position. DuckDB matches them by name, and fills the gaps with nulls."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from reconciler.sandbox.errors import cannot_run_locally
from reconciler.sandbox.sql.types import DataType


def assign_values(query: exp.Expr, types: Sequence[DataType]) -> None:
    """Casts the structs of INSERT's VALUES one by one, before DuckDB merges the rows' types."""
    source = query.args.get("from_")
    if not (source and isinstance(source.this, exp.Values) and query.is_star and len(query.expressions) == 1):
        return
    for row in source.this.expressions:
        for cell, target in zip(list(row.expressions), types, strict=False):
            if target.holds_struct:
                cell.replace(exp.Cast(this=cell.copy(), to=exp.DataType.build(target.text, dialect="databricks")))


def refuse_mixed_fields(typed: exp.Expr) -> None:
    for node in typed.walk():
        for operands in _merged(node):
            if len({names for each in operands if (names := _field_names(each))}) > 1:
                raise cannot_run_locally("combining structs whose field names differ. Cast them to one type.")


def _merged(node: exp.Expr) -> Iterator[Sequence[exp.Expr | None]]:
    """Each set of expressions that must come to one type."""
    match node:
        case exp.Values():
            yield from zip(*(row.expressions for row in node.expressions), strict=False)
        case exp.SetOperation():
            yield from zip(*_branches(node), strict=False)
        case exp.Case():
            yield [*(branch.args["true"] for branch in node.args["ifs"]), node.args.get("default")]
            if node.this:
                yield [node.this, *(branch.this for branch in node.args["ifs"])]
        case exp.If():
            yield [node.args.get("true"), node.args.get("false")]
        case exp.Predicate() | exp.Coalesce() | exp.Nullif() | exp.Array() | exp.Concat() | exp.DPipe():
            yield list(node.iter_expressions())


def _branches(query: exp.Expr) -> list[list[exp.Expr]]:
    query = query.unnest()
    if isinstance(query, exp.SetOperation):
        return _branches(query.this) + _branches(query.expression)
    return [query.expressions]


def _field_names(node: exp.Expr | None) -> tuple[str, ...]:
    if node is None or node.type is None:
        return ()
    return tuple(field.name.lower() for field in node.type.find_all(exp.ColumnDef, bfs=False))

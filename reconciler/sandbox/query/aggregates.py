"""Aggregates and ranks, with any FILTER and OVER around them."""

from collections.abc import Callable

from sqlglot import exp

from reconciler.sandbox.errors import cannot_run_locally
from reconciler.sandbox.query.arithmetic import divide_exactly, number
from reconciler.sandbox.query.builtins import ordered
from reconciler.sandbox.query.casts import cast
from reconciler.sandbox.query.values import BIGINT, DOUBLE, INT, Value, decimal_type, generate, typed
from reconciler.sandbox.sql.types import INTEGERS, DataType

AGGREGATES: dict[type[exp.Expr], str] = {
    exp.Count: "count",
    exp.Sum: "sum",
    exp.Min: "min",
    exp.Max: "max",
    exp.Avg: "avg",
}
RANKS: dict[type[exp.Expr], str] = {exp.RowNumber: "row_number", exp.Rank: "rank", exp.DenseRank: "dense_rank"}


def aggregate(node: exp.Expr, value_of: Callable[[exp.Expr], Value]) -> Value:
    call = _innermost(node)
    if type(call) in RANKS:
        return typed(generate(node), INT)
    if type(call) not in AGGREGATES or call.this is None or call.expressions:
        raise cannot_run_locally("this form of an aggregate")
    name, argument, distinct = AGGREGATES[type(call)], call.this, ""
    if isinstance(argument, exp.Distinct):
        if len(argument.expressions) != 1:
            raise cannot_run_locally("an aggregate of several DISTINCT values")
        argument, distinct = argument.expressions[0], "DISTINCT "
    if name == "count":
        return typed(generate(node), BIGINT)

    def over(function: str, value: Value, result: DataType) -> Value:
        whole, inner = node.copy(), exp.Var(this=f"{function}({distinct}{value.sql})")
        if call is node:
            return typed(inner.name, result)
        _innermost(whole).replace(inner)
        return typed(generate(whole), result)

    value = value_of(argument)
    if name in ("min", "max"):
        return over(name, ordered(value)[0], value.type)
    value = number(value)
    if value.type.family != "decimal":
        is_whole = name == "sum" and value.type.family in INTEGERS
        return over(name, value, BIGINT) if is_whole else over(name, cast(value, DOUBLE), DOUBLE)
    precision, scale = value.type.digits
    total = over("sum", value, decimal_type(precision + 10, scale))
    if name == "sum":
        return total
    return divide_exactly(total, over("count", value, BIGINT), decimal_type(precision + 4, scale + 4))


def _innermost(node: exp.Expr) -> exp.Expr:
    return _innermost(node.this) if isinstance(node, exp.Window | exp.Filter) else node

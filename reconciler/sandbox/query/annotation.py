"""The type of a call that cannot run locally, by sqlglot's rules for Databricks."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlglot import exp
from sqlglot.dialects.databricks import Databricks
from sqlglot.optimizer.annotate_types import annotate_types

from reconciler.sandbox.errors import SqlError
from reconciler.sandbox.query.builtins import BUILTINS
from reconciler.sandbox.sql.types import VOID, DataType, data_type

_UNKNOWN_TO_SQLGLOT = {"hash": "int", "xxhash64": "bigint", "crc32": "bigint", "arrays_overlap": "boolean"}
# Where sqlglot has no type, or another than Spark's.
_RULES: dict[Any, dict[str, Any]] = {
    **Databricks.EXPRESSION_METADATA,
    **{each: {"returns": exp.DataType.Type.INT} for each in (exp.DayOfYear, exp.WeekOfYear)},
    exp.TimestampDiff: {"returns": exp.DataType.Type.BIGINT},
    exp.Uuid: {"returns": exp.DataType.Type.TEXT},
}


def type_of_call(node: exp.Expr, type_of: Callable[[exp.Expr], DataType]) -> DataType | None:
    while isinstance(node, exp.Window | exp.Filter | exp.IgnoreNulls):
        node = node.this
    if isinstance(node, exp.Anonymous):
        name = node.name.lower()
        if name in BUILTINS:
            return BUILTINS[name].returns
        return data_type(_UNKNOWN_TO_SQLGLOT[name]) if name in _UNKNOWN_TO_SQLGLOT else None
    call = node.copy()
    for argument in list(call.iter_expressions()):
        if not isinstance(argument, exp.Literal | exp.Var | exp.Identifier | exp.DataType):
            with suppress(SqlError):  # such as a lambda, or a unit that looks like a column
                if not (known := type_of(argument.copy())).holds(VOID.text):
                    argument.replace(exp.Cast(this=exp.Null(), to=exp.DataType.build(known.text, dialect="databricks")))
    with suppress(Exception):  # sqlglot fails in many ways on wrong arguments, and knows types that we lack
        found = annotate_types(call, dialect="databricks", expression_metadata=_RULES).type
        # A decimal without its precision would be read as decimal(10,0), which is a guess.
        if found and all(each.expressions for each in found.find_all(exp.DataType) if each.is_type("decimal")):
            return data_type(found.sql("databricks"))
    return None

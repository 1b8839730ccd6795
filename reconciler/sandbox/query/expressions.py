"""Which Databricks expressions mean the same on DuckDB, and the few that need help to.

Anything not listed here is refused, which also keeps queries away from DuckDB's own functions.
"""

import datetime
import secrets
from collections.abc import Callable

from sqlglot import ErrorLevel, exp

from reconciler.sandbox.errors import SqlError, cannot_run_locally
from reconciler.sandbox.sql.call_names import written_name
from reconciler.sandbox.sql.types import INTEGERS, DataType, data_type

_GRAMMAR = """
    Select From Where Group Having Qualify Order Ordered Limit Offset Distinct Join Union Intersect Except With CTE
    Subquery Table TableAlias Values Tuple Alias Column Identifier Star Dot Literal Null Boolean Paren Var PropertyEQ
    Window WindowSpec Filter Interval
"""
_OPERATORS = """
    And Or Not EQ NEQ GT GTE LT LTE NullSafeEQ NullSafeNEQ Is In Between Exists Like ILike Escape
    Add Sub Mul Div IntDiv Mod Neg DPipe Bracket Case If Cast TryCast
"""
_FUNCTIONS = """
    RegexpLike RegexpReplace RegexpExtract RegexpSplit SHA2 MD5 Concat ConcatWs Left Right SplitPart Substring
    Coalesce Nullif Lower Upper Length Trim Replace Repeat StartsWith EndsWith Contains Abs
    Count Sum Min Max Avg RowNumber Rank DenseRank Array VarMap Struct CurrentDate CurrentTimestamp
"""
_PORTABLE = frozenset((_GRAMMAR + _OPERATORS + _FUNCTIONS).split())


def obstacle(node: exp.Expr) -> str | None:
    """What keeps this node, leaving its children aside, from running locally."""
    match node:
        case exp.Window() | exp.Filter() if not isinstance(node.this, exp.Identifier):
            return obstacle(node.this)
        case exp.SHA2() if node.text("length") not in ("256", "0"):
            return "sha2 with a length other than 256"
        case exp.RegexpReplace() if not _is_plain_replacement(node):
            return "regexp_replace with a position, or a replacement that is not plain text"
        case exp.Bracket() if not (len(node.expressions) == 1 and isinstance(node.expressions[0], exp.Literal)):
            return "a subscript that is not a literal"
        case exp.With() if node.args.get("recursive"):
            return "a recursive query"
        case exp.Exists() if node.expression:
            return "the function exists"
        case exp.In() if node.args.get("field"):
            return "IN without a list"
        case _ if type(node).__name__ in _PORTABLE:
            return None
        case exp.Anonymous():
            return f"the function {node.name.lower()}"
        case _ if name := written_name(node):
            return f"the function {name}"
        case _:
            return node.sql("databricks", unsupported_level=ErrorLevel.IGNORE).strip()[:60]


def adapt(node: exp.Expr) -> exp.Expr:
    """Closes the gaps that sqlglot leaves between the engines. The node's children are already adapted."""
    match node:
        case exp.Cast():
            target = data_type(node.to.sql("databricks"))
            return cast(node.this, target, null_on_failure=isinstance(node, exp.TryCast))
        case exp.Div() | exp.IntDiv() | exp.Mod():
            is_zero = exp.EQ(this=exp.Paren(this=node.expression.copy()), expression=exp.Literal.number(0))
            divisor = _failing_if(is_zero, SqlError("DIVIDE_BY_ZERO", "Division by zero."), node.expression)
            quotient = type(node)(this=node.this, expression=divisor)
            return cast(quotient, data_type("bigint")) if isinstance(node, exp.IntDiv) else quotient
        case exp.Like() | exp.ILike() if not isinstance(node.parent, exp.Escape):
            return exp.Escape(this=node.copy(), expression=exp.Literal.string("\\"))
        case exp.Bracket() if node.expressions[0].is_int:
            return _call("list_extract", node.this, exp.Literal.number(int(node.expressions[0].name) + 1))
        case exp.Literal() if node.is_string and "\0" in node.name:
            pieces = map(exp.Literal.string, node.name.split("\0"))
            return _call("concat_ws", _call("chr", exp.Literal.number(0)), *pieces)
        case exp.CurrentDate():
            return cast(exp.Literal.string(_utc_now().date().isoformat()), data_type("date"))
        case exp.CurrentTimestamp():
            return cast(exp.Literal.string(_utc_now().isoformat()), data_type("timestamp"))
        case _:
            return node


def cast(value: exp.Expr, target: DataType, *, null_on_failure: bool = False) -> exp.Expr:
    if target.holds_struct and not isinstance(value, exp.Null):
        # As a list's only item the value is written once, however many fields read it.
        items = _map_items(_call("list_value", value), lambda item: _by_position(item, target, null_on_failure))
        value = _call("list_extract", items, exp.Literal.number(1))
    if target.family == "timestamp":
        # A direct cast would drop the offset in '10:00+02:00' without applying it.
        value = _convert(value, "TIMESTAMPTZ", null_on_failure=null_on_failure)
    converted = _convert(value, target.duckdb, null_on_failure=null_on_failure)
    if target.family not in INTEGERS or value.is_int:
        return converted
    # Spark truncates a fraction, and DuckDB rounds it.
    number = _convert(_convert(value.copy(), "VARCHAR", null_on_failure=False), "DOUBLE", null_on_failure=True)
    has_fraction = exp.NEQ(this=number, expression=_call("trunc", number.copy()))
    return _failing_if(has_fraction, cannot_run_locally("a cast of a fraction to a whole number"), converted)


def failure(error: SqlError) -> exp.Expr:
    """An expression that fails the query if a row ever reaches it."""
    return _call("error", exp.Literal.string(str(error)))


def column_reference(name: str, table: str) -> exp.Expr:
    return exp.column(name, table, quoted=True)


def as_stored_text(sql: str, types: list[DataType]) -> str:
    """DuckDB SQL that gives each column of a query as text, after converting it to its type."""
    cells = {f"c{n}": cast(column_reference(f"c{n}", "source"), each) for n, each in enumerate(types)}
    texts = ", ".join(f"CAST({cell.sql('duckdb')} AS VARCHAR)" for cell in cells.values())
    return f"SELECT {texts} FROM ({sql}) AS source({', '.join(cells)})"


def _by_position(value: exp.Expr, target: DataType, null_on_failure: bool) -> exp.Expr:
    """The value with its structs' field names removed, since DuckDB would cast by name and Spark does by position."""

    def part(source: exp.Expr, index: int) -> exp.Expr:
        return cast(source, target.parts[index], null_on_failure=null_on_failure)

    def each_item(items: exp.Expr, index: int) -> exp.Expr:
        return _map_items(items, lambda item: part(item, index))

    if target.family == "array":
        return each_item(value, 0)
    if target.family == "map":
        return _call("map", each_item(_call("map_keys", value), 0), each_item(_call("map_values", value.copy()), 1))
    unnamed, positions = _call("struct_values", value), range(len(target.parts))
    fields = [part(_call("struct_extract", unnamed.copy(), exp.Literal.number(n + 1)), n) for n in positions]
    # This cast fails unless the number of fields is right.
    counted = _convert(unnamed, f"STRUCT({', '.join(f'f{n} VARCHAR' for n in positions)})", null_on_failure=False)
    is_null = exp.Is(this=counted, expression=exp.Null())
    return exp.Case(ifs=[exp.If(this=is_null, true=exp.Null())], default=_call("row", *fields))


def _map_items(items: exp.Expr, change: Callable[[exp.Expr], exp.Expr]) -> exp.Expr:
    item = exp.to_identifier(f"item_{secrets.token_hex(4)}")
    body = exp.Lambda(this=change(exp.column(item)), expressions=[item.copy()], colon=True)
    return _call("list_transform", items, body)


def _convert(value: exp.Expr, duckdb_type: str, *, null_on_failure: bool) -> exp.Expr:
    target = exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=duckdb_type)
    return (exp.TryCast if null_on_failure else exp.Cast)(this=value, to=target)


def _failing_if(condition: exp.Expr, error: SqlError, otherwise: exp.Expr) -> exp.Expr:
    return exp.Case(ifs=[exp.If(this=condition, true=failure(error))], default=otherwise)


def _call(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=list(arguments))


def _is_plain_replacement(node: exp.RegexpReplace) -> bool:
    replacement = node.args.get("replacement")
    if node.args.get("position") or not isinstance(replacement, exp.Literal):
        return False
    return not {"$", "\\"} & set(replacement.name)


def _utc_now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC).replace(tzinfo=None)

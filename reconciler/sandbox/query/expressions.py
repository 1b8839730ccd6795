"""The DuckDB form of each allowed expression."""

import re
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

from sqlglot import exp

from reconciler.sandbox.errors import CannotRunLocally, SqlError, cannot_run_locally
from reconciler.sandbox.query import arithmetic, text_functions
from reconciler.sandbox.query.aggregates import aggregate
from reconciler.sandbox.query.allowed import ARITHMETIC, COMPARISONS
from reconciler.sandbox.query.builtins import BUILTINS, choose, comparable, element, named_struct, now, ordered
from reconciler.sandbox.query.casts import cast, implicit
from reconciler.sandbox.query.values import (
    BOOLEAN,
    DATE,
    DOUBLE,
    NULL,
    STRING,
    TIMESTAMP,
    Value,
    decimal_type,
    fill,
    generate,
    integer,
    quoted,
    refuses,
    text,
    typed,
)
from reconciler.sandbox.sql.types import EXACT, TIMES, VOID, data_type

ValueOf = Callable[[exp.Expr], Value]

_TESTING = (exp.Where, exp.Having, exp.Join, exp.If)
_KEEP_A_DATE = ("YEAR", "MONTH", "WEEK", "DAY")


def adapt(node: exp.Expr, value_of: ValueOf) -> Value | None:
    """The node as a value, or None if it is only grammar. Its children are already compiled."""
    match node:
        case exp.Window() | exp.Filter() | exp.AggFunc() | exp.RowNumber():
            is_inner = isinstance(node.parent, exp.Window | exp.Filter) and node.arg_key == "this"
            return None if is_inner or isinstance(node.this, exp.Identifier) else aggregate(node, value_of)
        case exp.Anonymous():
            return _call(node.name.lower(), [value_of(each) for each in node.expressions])
        case exp.Paren():
            return value_of(node.this) if "value" in node.this.meta else None
        case exp.Literal() if node.is_string or not node.name.isdigit():
            return literal(node)  # a whole number stays, since it can stand for a column in ORDER BY
        case exp.Literal() if len(node.name) > 18 and not isinstance(node.parent, exp.Neg):
            return literal(node)
        case exp.Cast():
            target = data_type(node.to.sql("databricks"))
            if target.holds("variant"):
                raise cannot_run_locally("a cast to variant")
            given = value_of(node.this)
            result = cast(given, target, null_on_failure=isinstance(node, exp.TryCast))
            return replace(result, constant=given.constant) if node.meta.get("is_literal") else result
        case exp.Case():
            return _case(node, value_of)
        case exp.CurrentDate() | exp.CurrentTimestamp():
            return now(DATE if isinstance(node, exp.CurrentDate) else TIMESTAMP)
        case exp.Substring() if node.args.get("start"):
            parts = (node.args.get(key) for key in ("this", "start", "length"))
            return _call("substr", [value_of(part) for part in parts if part])
        case exp.Substring():
            raise SqlError("WRONG_NUM_ARGS", "substring takes two or three arguments.")
        case exp.Trim():
            function = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(str(node.args.get("position")).upper(), "trim")
            characters = value_of(node.expression) if node.expression else text(" ")
            return fill(
                f"{function}(@0, @1)", STRING, *(implicit(v, STRING) for v in (value_of(node.this), characters))
            )
        case exp.Struct():
            return _struct(node, value_of)
    value = _operator(node, value_of) or _predicate(node, value_of)
    return Value(f"(NOT {value.sql})", BOOLEAN) if value and node.args.get("negate") else value


def literal(node: exp.Expr) -> Value | None:
    if isinstance(node, exp.Null):
        return NULL
    if isinstance(node, exp.Boolean):
        return Value(str(node.this).lower(), BOOLEAN)
    if not isinstance(node, exp.Literal):
        return None
    return text(node.name) if node.is_string else _number(node.name)


def field(value: Value, name: str) -> Value:
    if value.type.family != "struct":
        raise cannot_run_locally(f"a field of a value of type {value.type.text}")
    for known, field_type in zip(value.type.names, value.type.parts, strict=True):
        if known.lower() == name.lower():
            return Value(f"struct_extract({value.sql}, {quoted(known)})", field_type)
    raise SqlError("FIELD_NOT_FOUND", f"There is no field `{name}` in {value.type.text}.")


def _number(digits: str) -> Value:
    if not re.fullmatch(r"-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", digits):
        raise SqlError("PARSE_SYNTAX_ERROR", f"Syntax error: '{digits[:40]}' is not a number.")
    if "e" in digits.lower():
        return typed(quoted(digits), DOUBLE)
    _, significant, exponent = Decimal(digits).as_tuple()
    precision = max(len(significant), scale := -int(exponent))
    if precision > 38:
        raise SqlError("DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION", "A number can have at most 38 digits.")
    if "." not in digits and -(2**63) <= int(digits) < 2**63:
        return integer(int(digits))
    return typed(quoted(digits), decimal_type(precision, scale))


def _call(name: str, arguments: list[Value]) -> Value:
    builtin = BUILTINS[name]
    try:
        return builtin.build(*arguments)
    except CannotRunLocally as error:
        if builtin.returns is None:
            raise
        return typed(refuses(error.reason), builtin.returns)


def _operator(node: exp.Expr, value_of: ValueOf) -> Value | None:
    match node:
        case exp.Neg() if isinstance(node.this, exp.Literal):
            return _number(f"-{node.this.name}")
        case exp.Neg():
            return arithmetic.keeping_type("-@0", value_of(node.this))
        case exp.Add() | exp.Sub() if isinstance(node.expression, exp.Interval):
            return _shifted(value_of(node.this), ARITHMETIC[type(node)], node.expression, value_of)
        case _ if type(node) in ARITHMETIC:
            return arithmetic.calculate(ARITHMETIC[type(node)], value_of(node.this), value_of(node.expression))
        case exp.DPipe():
            return text_functions.concat(value_of(node.this), value_of(node.expression))
        case exp.Bracket() if len(node.expressions) == 1:
            container, key = value_of(node.this), value_of(node.expressions[0])
            if container.type.family == "struct" and isinstance(key.constant, str):
                return field(container, key.constant)
            return element(container, key, first_index=0)
        case exp.Bracket():
            raise cannot_run_locally("several subscripts in one pair of brackets")
        case exp.Dot() if isinstance(node.expression, exp.Identifier):
            return field(value_of(node.this), node.expression.name)
    return None


def _predicate(node: exp.Expr, value_of: ValueOf) -> Value | None:
    match node:
        case exp.And() | exp.Or() if type(node.parent) is not type(node):
            return _connected(node.key, [implicit(value_of(each), BOOLEAN) for each in node.flatten(unnest=False)])
        case exp.Not():
            return Value(f"(NOT {implicit(value_of(node.this), BOOLEAN).sql})", BOOLEAN)
        case exp.Is() if isinstance(node.expression, exp.Null):
            return _call("isnull", [value_of(node.this)])
        case exp.Is():
            truth = implicit(value_of(node.this), BOOLEAN)
            return _compared("IS NOT DISTINCT FROM", truth, implicit(value_of(node.expression), BOOLEAN))
        case _ if type(node) in COMPARISONS:
            return _compared(COMPARISONS[type(node)], value_of(node.this), value_of(node.expression))
        case exp.Between() if not node.args.get("symmetric"):
            value, low, high = (value_of(node.args[key]) for key in ("this", "low", "high"))
            return _connected("and", [_compared(">=", value, low), _compared("<=", value, high)])
        case exp.Between():
            raise cannot_run_locally("BETWEEN SYMMETRIC")
        case exp.In() if node.expressions:
            value, *items = comparable(*map(value_of, [node.this, *node.expressions]))
            return Value(f"({value.sql} IN ({', '.join(item.sql for item in items)}))", BOOLEAN)
        case exp.In():
            value, query = value_of(node.this), value_of(node.args["query"])
            if value.type not in (query.type, VOID) and not {value.type.family, query.type.family} <= EXACT:
                raise cannot_run_locally(f"IN with {value.type.text} and a query of {query.type.text}")
            found = f"({value.sql} IN {generate(node.args['query'])})"
            # Spark can give false for null here, which matters only where the result is more than a test.
            doubt = refuses("IN with a query whose answer is null, outside a condition")
            return Value(found if _is_a_test(node) else f"coalesce({found}, {doubt})", BOOLEAN)
        case exp.Exists():
            return Value(f"({generate(node)})", BOOLEAN)
        case exp.RegexpLike():
            return _call("regexp_like", [value_of(node.this), value_of(node.expression)])
        case exp.Like() | exp.ILike():
            escape = node.parent.expression.name if isinstance(node.parent, exp.Escape) else "\\"
            operands = (value_of(node.this), value_of(node.expression))
            return text_functions.like(*operands, escape, ignore_case=isinstance(node, exp.ILike))
        case exp.Escape():
            return value_of(node.this)
    return None


def _is_a_test(node: exp.Expr) -> bool:
    if isinstance(node.parent, exp.Paren | exp.And | exp.Or | exp.Not):
        return _is_a_test(node.parent)
    if isinstance(node.parent, exp.Anonymous):
        return node.parent.name.lower() in ("if", "iff") and node.index == 0
    return node.parent is None or (node.arg_key in ("this", "on") and isinstance(node.parent, _TESTING))


def _compared(operator: str, left: Value, right: Value) -> Value:
    left, right = (ordered if operator[0] in "<>" and operator != "<>" else comparable)(left, right)
    return Value(f"({left.sql} {operator} {right.sql})", BOOLEAN)


def _connected(operator: str, operands: list[Value]) -> Value:
    plain = f" {operator} ".join(each.sql for each in operands)
    if not any(each.can_fail for each in operands[1:]):
        return Value(f"({plain})", BOOLEAN)
    # Spark stops at the first operand that decides, and DuckDB may go on to one that fails.
    decisive = operator == "or"
    tests = " ".join(f"WHEN {each.sql} = {decisive} THEN {decisive}" for each in operands[:-1])
    return Value(f"(CASE {tests} ELSE {plain} END)", BOOLEAN)


def _case(node: exp.Case, value_of: ValueOf) -> Value:
    branches = [(value_of(branch.this), value_of(branch.args["true"])) for branch in node.args["ifs"]]
    if node.this:
        branches = [(_compared("=", value_of(node.this), test), result) for test, result in branches]
    return choose(branches, value_of(node.args["default"]) if node.args.get("default") else NULL)


def _shifted(value: Value, operator: str, interval: exp.Interval, value_of: ValueOf) -> Value:
    amount, unit = str(value_of(interval.this).constant), interval.text("unit").upper().removesuffix("S")
    is_whole = amount.isascii() and amount.removeprefix("-").isdigit()
    if value.type.family not in TIMES or not is_whole or unit not in (*_KEEP_A_DATE, "HOUR", "MINUTE", "SECOND"):
        raise cannot_run_locally("this use of an interval")
    result = TIMESTAMP if value.type == DATE and unit not in _KEEP_A_DATE else value.type
    return typed(f"{value.sql} {operator} INTERVAL ({amount}) {unit}", result)


def _struct(node: exp.Struct, value_of: ValueOf) -> Value:
    if not node.expressions or not all(isinstance(each, exp.PropertyEQ) for each in node.expressions):
        raise cannot_run_locally("this form of struct")
    return named_struct(*(part for each in node.expressions for part in (text(each.name), value_of(each.expression))))

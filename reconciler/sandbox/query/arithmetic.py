"""Arithmetic and rounding, with the result types of Spark."""

from reconciler.sandbox.errors import SqlError, cannot_run_locally
from reconciler.sandbox.query.casts import cast, common_type, unify
from reconciler.sandbox.query.values import (
    BIGINT,
    DATE,
    DOUBLE,
    STRING,
    Value,
    decimal_type,
    fails,
    fill,
    refuses,
    typed,
)
from reconciler.sandbox.sql.types import EXACT, FLOATS, INTEGERS, NUMBERS, VOID, DataType

_BY_ZERO = fails(SqlError("DIVIDE_BY_ZERO", "Division by zero."))


def calculate(operator: str, left: Value, right: Value) -> Value:
    """The operator is one of + - * / % and div."""
    if operator == "+" and right.type == DATE:
        left, right = right, left
    if operator in ("+", "-") and left.type == DATE and right.type.family in INTEGERS - {"bigint"}:
        return fill(f"@0 {operator} CAST(@1 AS INT)", DATE, left, right)
    common = common_type(left.type, right.type)
    if common.family not in NUMBERS | {"void"} or (operator == "div" and common.family not in INTEGERS):
        raise cannot_run_locally(f"{left.type.text} {operator} {right.type.text}")
    if operator == "/" and left.type == VOID:
        return cast(left, DOUBLE)
    if common.family == "decimal":
        return _on_decimals(operator, _as_decimal(left, common), _as_decimal(right, common))
    result = BIGINT if operator == "div" else DOUBLE if operator == "/" or common == VOID else common
    left, right = (cast(each, result) for each in unify([left, right]))
    if operator in ("+", "-", "*"):
        return fill(f"@0 {operator} @1", result, left, right, strict=False)
    # DuckDB overflows on the least integer % -1.
    exception = "WHEN @1 = -1 THEN 0" if operator == "%" and result.family in INTEGERS else ""
    quotient = f"@0 {'//' if operator == 'div' else operator} @1"
    return fill(f"CASE WHEN @1 = 0 THEN {_BY_ZERO} {exception} ELSE {quotient} END", result, left, right)


def number(value: Value) -> Value:
    if value.type in (STRING, VOID):
        return cast(value, DOUBLE)
    if value.type.family not in NUMBERS:
        raise cannot_run_locally(f"a value of type {value.type.text} where a number is expected")
    return value


def keeping_type(template: str, value: Value) -> Value:
    value = number(value)
    return fill(template, value.type, value, strict=False)


def whole(function: str, value: Value) -> Value:
    """floor or ceil."""
    value = number(value)
    if value.type.family in INTEGERS:
        return cast(value, BIGINT)
    if value.type.family in FLOATS:
        return cast(typed(f"{function}({value.sql})", DOUBLE), BIGINT)
    precision, scale = value.type.digits
    return typed(f"{function}({value.sql})", decimal_type(precision - scale + 1, 0) if scale else value.type)


def rounded(value: Value, digits: Value | None = None) -> Value:
    value, places = number(value), digits.constant if digits else 0
    if not isinstance(places, int) or abs(places) > 30:
        raise cannot_run_locally("round with a scale that is not a small whole number")
    result = value.type
    if result.family in FLOATS:
        if result != DOUBLE or places > 3:
            return typed(refuses("round of a float, or of a double to more than 3 places"), result)
        return cast(
            rounded(cast(fill("if(abs(@0) < 1e-4, 0, @0)", DOUBLE, value), decimal_type(38, 22)), digits), result
        )
    precision, scale = result.digits
    if result.family == "decimal":
        kept = max(min(scale, places), 0)
        result = decimal_type(max(precision - scale + 1 + kept, 1 - places), kept)
    if places >= scale:
        return cast(value, result)
    wide = f"round(CAST({value.sql} AS DECIMAL(38, {scale})), {places})"
    return cast(typed(wide, decimal_type(38, max(places, 0))), result)


def divide_exactly(left: Value, right: Value, result: DataType) -> Value:
    """Divides the digits as whole numbers and rounds half up, since DuckDB would use doubles."""
    scale = result.digits[1]
    shift = scale - left.type.digits[1] + right.type.digits[1]
    dividend, divisor = (
        f"abs(TRY_CAST(replace(CAST(@{n} AS VARCHAR), '.', '') || '{'0' * max(zeros, 0)}' AS HUGEINT))"
        for n, zeros in enumerate((shift, -shift))
    )
    digits = f"({dividend} // {divisor} + CAST({dividend} % {divisor} >= ({divisor} + 1) // 2 AS INT))"
    padded = f"lpad(CAST({digits} AS VARCHAR), 39, '0')"
    signed = f"if(sign(@0) = sign(@1), '', '-') || regexp_replace({padded}, '(.{{{scale}}})$', '.\\1')"
    quotient = f"coalesce(TRY_CAST({signed} AS {result.duckdb}), {refuses('a division of decimals this long')})"
    return fill(f"CASE WHEN @1 = 0 THEN {_BY_ZERO} ELSE {quotient} END", result, left, right)


def _as_decimal(value: Value, common: DataType) -> Value:
    if isinstance(value.constant, int):
        return typed(value.sql, decimal_type(len(str(abs(value.constant))), 0))
    return typed(value.sql, decimal_type(*value.type.digits) if value.type.family in EXACT else common)


def _on_decimals(operator: str, left: Value, right: Value) -> Value:
    (p1, s1), (p2, s2) = left.type.digits, right.type.digits
    if operator == "/":
        scale = max(6, s1 + p2 + 1)
        return divide_exactly(left, right, _fitted(p1 - s1 + s2 + scale, scale))
    scale = s1 + s2 if operator == "*" else max(s1, s2)
    whole_digits = {"*": p1 + p2 + 1 - scale, "%": min(p1 - s1, p2 - s2)}.get(operator, max(p1 - s1, p2 - s2) + 1)
    result = _fitted(whole_digits + scale, scale)
    if scale > 37 or (operator == "%" and max(p1 - s1, p2 - s2) + scale > 38):
        return typed(refuses("arithmetic on decimals this long"), result)
    exact = f"CAST(@0 AS DECIMAL(38, {s1})) {operator} CAST(@1 AS DECIMAL(38, {s2}))"
    if operator == "%":
        # With operands of different scales, DuckDB would use doubles.
        shared = decimal_type(38, scale).duckdb
        exact = f"CASE WHEN @1 = 0 THEN {_BY_ZERO} ELSE CAST(@0 AS {shared}) % CAST(@1 AS {shared}) END"
    return cast(fill(exact, decimal_type(38, scale), left, right), result)


def _fitted(precision: int, scale: int) -> DataType:
    """Past 38 digits Spark gives up places, though it keeps six."""
    return decimal_type(precision, scale if precision <= 38 else max(38 - precision + scale, min(scale, 6)))

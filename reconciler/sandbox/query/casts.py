"""Casts and implicit conversions, as Spark makes them with ANSI mode on."""

import datetime
import re
from collections.abc import Callable, Sequence
from functools import partial, reduce

from reconciler.sandbox.errors import SqlError, cannot_run_locally
from reconciler.sandbox.query.values import (
    BIGINT,
    DOUBLE,
    STRING,
    TIMESTAMP,
    Value,
    decimal_type,
    fails,
    fill,
    quoted,
    refuses,
    typed,
)
from reconciler.sandbox.sql.types import (
    EXACT,
    FLOATS,
    INTEGERS,
    NUMBERS,
    TIMES,
    VOID,
    DataType,
)

_TRIMMED = r"regexp_replace(@0, '^[\x00-\x20]+|[\x00-\x20]+$', '', 'g')"
_FRACTION = r"[+-]?(\d+\.?\d*|\.\d+)"
_DAY = r"(\d{3}[1-9]|\d\d[1-9]\d|\d[1-9]\d\d|[1-9]\d{3})-\d\d?-\d\d?"
_TIME = r"[ T]([01]\d|2[0-3]):[0-5]\d"
_SECONDS = r":[0-5]\d(\.\d{1,6})?"
_OFFSET = r"(Z|[+-](0\d|1[0-7]):[0-5]\d)"
_NO_DATE = r"(?i)[^0-9]*(epoch|now|today|tomorrow|yesterday).*"
_PLAIN_DECIMAL = r"regexp_replace(CAST(@0 AS VARCHAR), '^(-?)\.', '\10.')"
_SHORTEST = "CAST(abs(@0) AS VARCHAR)"
_DIGITS = f"trim(replace(split_part({_SHORTEST}, 'e', 1), '.', ''), '0')"
_SCIENTIFIC = f"""concat(if(@0 < 0, '-', ''), {_DIGITS}[1], '.', coalesce(nullif({_DIGITS}[2:], ''), '0'), 'E',
    CASE WHEN contains({_SHORTEST}, 'e') THEN CAST(split_part({_SHORTEST}, 'e', 2) AS INT)
    WHEN abs(@0) > 1 THEN instr({_SHORTEST}, '.') - 2 ELSE 1 - length(regexp_extract({_SHORTEST}, '^[0.]*')) END)"""


def cast(value: Value, target: DataType, *, null_on_failure: bool = False) -> Value:
    """A cast that the sandbox cannot make fails only when a row reaches it."""
    source, target = value.type, target.computed
    if source.text == target.text:
        return value if source == STRING else Value(value.sql, target)
    if source == VOID:
        return typed(value.sql, target)
    if source.parts and source.family == target.family and len(source.parts) == len(target.parts):
        return _cast_parts(value, target, partial(cast, null_on_failure=null_on_failure))
    if _is_plainly(value.constant, target):
        return typed(value.sql, target)
    if template := _conversion(source, target, null_on_failure):
        return fill(template, target, value)
    return typed(refuses(f"a cast from {source.text} to {target.text}"), target)


def implicit(value: Value, target: DataType) -> Value:
    """The value as an argument of that type."""
    source, wanted = value.type.family, target.family
    if (
        source in ("void", "string", wanted)
        or (wanted == "string" and source != "binary" and not value.type.parts)
        or {source, wanted} <= INTEGERS
        or {source, wanted} <= TIMES
    ):
        return value if value.type == target else cast(value, target)
    raise cannot_run_locally(f"a value of type {value.type.text} where {target.text} is expected")


def unify(values: Sequence[Value]) -> list[Value]:
    """The values, converted to their least common type."""
    common = reduce(common_type, (value.type for value in values), VOID)
    return [cast(value, common) for value in values]


def common_type(first: DataType, second: DataType) -> DataType:
    families = {first.family, second.family}
    if first.text == second.text or VOID in (first, second):
        return second if first == VOID else first
    if len(families) == 1 and first.parts:
        if [name.lower() for name in first.names] != [name.lower() for name in second.names]:
            raise cannot_run_locally("combining structs whose field names differ. Cast them to one type.")
        return first.with_parts(list(map(common_type, first.parts, second.parts)))
    if families <= INTEGERS:
        return max(first, second, key=lambda each: each.digits)
    if families <= EXACT:
        whole = max(each.digits[0] - each.digits[1] for each in (first, second))
        return decimal_type(whole + (scale := min(max(first.digits[1], second.digits[1]), 38 - whole)), scale)
    if families <= NUMBERS:
        return DOUBLE
    if families <= TIMES:
        return TIMESTAMP if "timestamp" in families else second if first.family == "date" else first
    other = second if first == STRING else first
    if "string" in families and not other.parts:
        return BIGINT if other.family in INTEGERS else DOUBLE if other.family in NUMBERS else other
    raise cannot_run_locally(f"combining values of types {first.text} and {second.text}")


def _is_plainly(literal: object, target: DataType) -> bool:
    """Whether a literal is a date or a time in UTC beyond doubt. A long INSERT would be slow if each were checked."""
    time = "" if target.family == "date" else f"({_TIME}{_SECONDS}{'(Z|[+]00:00)?' if target == TIMESTAMP else ''})?"
    if target.family not in TIMES or not isinstance(literal, str) or not re.fullmatch(_DAY + time, literal, re.ASCII):
        return False
    try:
        return bool(datetime.date.fromisoformat(literal[:10]))
    except ValueError:
        return False


def cast_by_name(value: Value, target: DataType) -> Value:
    """As INSERT ... BY NAME stores it: the fields of structs are matched by name too."""
    source, target = value.type, target.computed
    if source.text == target.text or not source.parts or source.family != target.family:
        return cast(value, target)
    given, wanted = ([name.lower() for name in each.names] for each in (source, target))
    if missing := [name for name in wanted if name not in given]:
        raise SqlError("INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_FIND_DATA", f"There is no field `{missing[0]}` to write.")
    if extra := [name for name in given if name not in wanted]:
        raise SqlError("INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_STRUCT_FIELDS", f"The table has no field `{extra[0]}`.")
    return _cast_parts(value, target, cast_by_name, list(map(given.index, wanted)))


def _cast_parts(
    value: Value, target: DataType, convert: Callable[[Value, DataType], Value], order: Sequence[int] = ()
) -> Value:
    """Fields go by position, where DuckDB would match them by name. `order` has the position that each comes from."""
    order = order or range(len(target.parts))

    def part(sql: str, index: int) -> str:
        return convert(Value(sql, value.type.parts[order[index]]), target.parts[index]).sql

    def items(sql: str, index: int) -> str:
        return f"""list_transform({sql}, lambda "$item": {part('"$item"', index)})"""

    if target.family == "array":
        return typed(items(value.sql, 0), target)
    if target.family == "map":
        whole = f"""map({items('map_keys("$whole")', 0)}, {items('map_values("$whole")', 1)})"""
    else:
        fields = (
            f"""{quoted(name)}: {part(f'struct_extract("$whole", {quoted(value.type.names[old])})', index)}"""
            for index, (old, name) in enumerate(zip(order, target.names, strict=True))
        )
        whole = f"{{{', '.join(fields)}}}"
    body = f'CASE WHEN "$whole" IS NOT NULL THEN {whole} END'
    return typed(f'list_transform([{value.sql}], lambda "$whole": {body})[1]', target)


def _conversion(source: DataType, target: DataType, null_on_failure: bool) -> str | None:
    if source.parts or target.parts:
        return None
    if target == STRING:
        return _to_text(source)
    error_class = "CAST_INVALID_INPUT" if source == STRING else "CAST_OVERFLOW"
    error = SqlError(error_class, f"A value of type {source.text} cannot be cast to {target.text}.")
    failure = "NULL" if null_on_failure else fails(error)
    if source == STRING:
        return _from_text(target, failure)
    families = {source.family, target.family}
    if families <= TIMES or ("boolean" in families and families <= NUMBERS - {"decimal"} | {"boolean"}):
        return "@0"
    if families == {"boolean", "decimal"} and source.family == "decimal":
        return "@0 <> 0"
    return _between_numbers(source, target, failure) if families <= NUMBERS else None


def _between_numbers(source: DataType, target: DataType, failure: str) -> str | None:
    def checked(sql: str) -> str:
        return _or_else(f"TRY_CAST({sql} AS {target.duckdb})", failure)

    if target.family in FLOATS:
        if source.family == "double":
            return _or_else("TRY_CAST(@0 AS FLOAT)", refuses("a double too large for a float"))
        # DuckDB converts a decimal by dividing, which can be off in the last digit.
        return "CAST(@0 AS VARCHAR)" if source.family == "decimal" else "@0"
    if target.family in INTEGERS:
        whole = checked("@0" if source.family in INTEGERS else "trunc(@0)")
        return _unless_huge(whole) if source.family in FLOATS else whole
    if source.family == "float":
        return None
    if source.family == "double":
        # Spark rounds the shortest digits that stand for the double, not its exact value.
        digits = "CASE WHEN abs(@0) < 1e-4 THEN printf('%.60f', @0) ELSE CAST(@0 AS VARCHAR) END"
        small = f"@0 <> 0 AND abs(@0) < 1e-4 AND {target.digits[1]} > 3"
        tiny = refuses("a cast of a double this small to a decimal")
        return _unless_huge(f"CASE WHEN {small} THEN {tiny} ELSE {checked(digits)} END")
    return checked("CAST(@0 AS VARCHAR)")


def _unless_huge(template: str) -> str:
    return f"CASE WHEN abs(@0) < 1e15 THEN {template} ELSE {refuses('a cast of a double this large')} END"


def _to_text(source: DataType) -> str | None:
    if source.family in FLOATS:
        # Elsewhere, Java before 19 may print more digits than the fewest that stand for the number.
        is_shortest = f"abs(@0) BETWEEN 1e-30 AND {'1e15' if source.family == 'double' else 2**24}"
        return f"""CASE WHEN isnan(@0) THEN 'NaN' WHEN isinf(@0) THEN if(@0 > 0, 'Infinity', '-Infinity')
            WHEN @0 = 0 OR (abs(@0) >= 1e-3 AND abs(@0) < 1e7) THEN CAST(@0 AS VARCHAR)
            WHEN {is_shortest} AND (abs(@0) > 1 OR log2(abs(CAST(@0 AS DOUBLE))) % 1 <> 0) THEN {_SCIENTIFIC}
            ELSE {refuses("this floating-point number, as text")} END"""
    if source.family in TIMES:
        distant = refuses("a year outside 1 to 9999, as text")
        return f"CASE WHEN year(@0) BETWEEN 1 AND 9999 THEN CAST(@0 AS VARCHAR) ELSE {distant} END"
    if source.family == "binary":
        return _or_else("try(decode(@0))", refuses("bytes that are not UTF-8, as text"))
    return _PLAIN_DECIMAL if source.family == "decimal" else "@0"


def _from_text(target: DataType, failure: str) -> str:
    """Text in a common form is converted, text that is plainly none fails, and what lies between is refused."""
    if target.family == "binary":
        return "encode(@0)"
    source, via = _TRIMMED, target.duckdb
    doubtful = r"(?s).*[\x7f-\x{10ffff}].*"
    if target.family == "boolean":
        common = "(?i)t|true|y|ye(?-i:[sS])|1|f|fal(?-i:[sS])e|n|no|0"  # RE2 would take a long s for an s
        converted = f"lower({source}) IN ('t', 'true', 'y', 'yes', '1')"
        return _by_form(common, converted, doubtful, target, failure)
    if target.family in INTEGERS:
        common = r"[+-]?\d+"
    elif target.family == "decimal":
        common, doubtful = _FRACTION, rf"{_FRACTION}[eE].*|{doubtful}"
    elif target.family in FLOATS:
        common = rf"{_FRACTION}([eE][+-]?[012]?\d)?|NaN|-?Infinity"
        doubtful = rf"(?is)[+-]?(nan|inf.*|0x.*|[\d.]+([df]|e.*))|{doubtful}"
        return _by_form(
            common, _or_else(f"TRY_CAST({source} AS {via})", refuses("this number")), doubtful, target, failure
        )
    else:
        doubtful = rf"(?s)[-+T]?\d{{4}}.*|T?\d\d?:.*|T\d.*|{doubtful}|{_NO_DATE}"
        common = f"{_DAY}({_TIME}({_SECONDS}{'' if target.family == 'timestamp_ntz' else _OFFSET + '?'})?)?"
        if target.family == "date":
            source = f"regexp_extract({source}, '^[0-9-]+')"
        elif target.family == "timestamp":
            via = "TIMESTAMPTZ"  # a direct cast would drop an offset without applying it
    return _by_form(common, _or_else(f"TRY_CAST({source} AS {via})", failure), doubtful, target, failure)


def _by_form(common: str, converted: str, doubtful: str, target: DataType, failure: str) -> str:
    refusal = refuses(f"a cast of text in this form to {target.text}")
    return f"""CASE WHEN regexp_full_match({_TRIMMED}, '{common}') THEN {converted}
        WHEN regexp_full_match({_TRIMMED}, '{doubtful}') THEN {refusal} ELSE {failure} END"""


def _or_else(attempt: str, failure: str) -> str:
    return f"coalesce({attempt}, {failure})"

"""The built-in functions that run locally. A test compares each one with Spark."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from reconciler.sandbox.errors import SqlError, cannot_run_locally
from reconciler.sandbox.query import arithmetic, text_functions
from reconciler.sandbox.query.casts import cast, implicit, unify
from reconciler.sandbox.query.values import (
    BIGINT,
    BOOLEAN,
    DATE,
    INT,
    STRING,
    TIMESTAMP,
    Value,
    fails,
    fill,
    integer,
    quoted,
    refuses,
    text,
    typed,
)
from reconciler.sandbox.sql.types import INTEGERS, TIMES, VOID, DataType, array_type, data_type, map_type, struct_type

_MANY = 10_000
_ZERO_INDEX = fails(SqlError("INVALID_INDEX_OF_ZERO", "The index 0 is invalid."))
_BAD_INDEX = fails(SqlError("INVALID_ARRAY_INDEX", "The index is out of bounds."))
_DATE_UNITS = {
    **dict.fromkeys(("year", "yyyy", "yy"), "year"),
    **dict.fromkeys(("month", "mon", "mm"), "month"),
    **{unit: unit for unit in ("quarter", "week")},
}
_TIME_UNITS = {**_DATE_UNITS, "dd": "day", **{unit: unit for unit in ("day", "hour", "minute", "second")}}
_DATE_FIELDS = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}


class Builtin(NamedTuple):
    build: Callable[..., Value]
    fewest: int
    most: int
    returns: DataType | None = None  # unless it depends on the arguments


def _template(parameters: str, returns: DataType, template: str, *defaults: Value) -> Builtin:
    """A function that gives null for a null argument."""
    types = list(map(data_type, parameters.split()))
    fewest = len(types) - len(defaults)

    def build(*given: Value) -> Value:
        return fill(template, returns, *map(implicit, [*given, *defaults[len(given) - fewest :]], types))

    return Builtin(build, fewest, len(types), returns)


def _is_nan(value: Value) -> Value:
    return fill("coalesce(isnan(@0), false)", BOOLEAN, implicit(value, data_type("double")), strict=False)


def choose(branches: list[tuple[Value, Value]], otherwise: Value) -> Value:
    *results, last = unify([*(result for _, result in branches), otherwise])
    tests = (implicit(test, BOOLEAN).sql for test, _ in branches)
    cases = " ".join(f"WHEN {test} THEN {result.sql}" for test, result in zip(tests, results, strict=True))
    return Value(f"(CASE {cases} ELSE {last.sql} END)", last.type)


def comparable(*values: Value) -> list[Value]:
    unified = unify(values)
    if unified[0].type.holds("map"):
        raise cannot_run_locally("comparing maps")
    return [cast(each, STRING) for each in unified] if unified[0].type == VOID else unified


def ordered(*values: Value) -> list[Value]:
    if any(each.type.parts for each in values):
        raise cannot_run_locally("ordering nested values")  # the engines put a null inside one at opposite ends
    return comparable(*values)


def element(container: Value, key: Value, *, first_index: int) -> Value:
    if container.type.family == "map":
        key_type, value_type = container.type.parts
        return fill("map_extract_value(@0, @1)", value_type, container, _same_type(key, key_type))
    if container.type.family != "array":
        raise cannot_run_locally(f"an element of a value of type {container.type.text}")
    if key.type.family not in INTEGERS:
        raise cannot_run_locally(f"an array index of type {key.type.text}")
    if first_index:
        template = f"CASE WHEN @1 = 0 THEN {_ZERO_INDEX} WHEN @1 BETWEEN -len(@0) AND len(@0) THEN (@0)[@1]"
    else:
        template = "CASE WHEN @1 >= 0 AND @1 < len(@0) THEN (@0)[@1 + 1]"
    return fill(f"{template} ELSE {_BAD_INDEX} END", container.type.parts[0], container, implicit(key, INT))


def _same_type(value: Value, wanted: DataType) -> Value:
    if wanted == VOID or (value.type not in (wanted, VOID) and not {value.type.family, wanted.family} <= INTEGERS):
        raise cannot_run_locally(f"looking for a value of type {value.type.text} among {wanted.text}")
    return cast(value, wanted) if value.type == VOID else value


def _of_one_type(function: str, *values: Value) -> Value:
    unified = unify(values)
    return typed(f"{function}({', '.join(each.sql for each in unified)})", unified[0].type)


def _extreme(function: str, *values: Value) -> Value:
    types = {each.type for each in values} - {VOID}
    if any(each.parts for each in types) or (STRING in types and len(types) > 1):
        raise cannot_run_locally(f"{function} of nested values, or of text and another type")
    return _of_one_type(function, *values)


def _nullif(first: Value, second: Value) -> Value:
    return fill("CASE WHEN @1 = @2 THEN NULL ELSE @0 END", first.type, first, *comparable(first, second), strict=False)


def _is_null(value: Value, negation: str = "") -> Value:
    return Value(f"({value.sql} IS {negation} NULL)", BOOLEAN)


def _array(*values: Value) -> Value:
    items = unify(values)
    return typed(f"[{', '.join(each.sql for each in items)}]", array_type(items[0].type if items else VOID))


def _map(*values: Value) -> Value:
    if len(values) % 2:
        raise SqlError("WRONG_NUM_ARGS", "map takes an even number of arguments.")
    keys, items = _array(*values[::2]), _array(*values[1::2])
    return typed(f"map({keys.sql}, {items.sql})", map_type(keys.type.parts[0], items.type.parts[0]))


def named_struct(*values: Value) -> Value:
    names = [each.constant for each in values[::2] if isinstance(each.constant, str)]
    if not names or len(names) * 2 != len(values):
        raise cannot_run_locally("a struct without a literal name and a value for each field")
    fields = ", ".join(f"{quoted(name)}: {value.sql}" for name, value in zip(names, values[1::2], strict=True))
    return Value(f"{{{fields}}}", struct_type(names, [value.type for value in values[1::2]]))


def _array_contains(array: Value, value: Value) -> Value:
    if array.type.family != "array" or value.type == VOID or value.type.parts:
        raise cannot_run_locally("array_contains of anything but an array and a plain value")
    template = "CASE WHEN list_contains(@0, @1) THEN true WHEN list_count(@0) = len(@0) THEN false END"
    return fill(template, BOOLEAN, array, _same_type(value, array.type.parts[0]))


def _array_compact(array: Value) -> Value:
    if array.type.family != "array":
        raise cannot_run_locally(f"array_compact of a value of type {array.type.text}")
    return fill("""list_filter(@0, lambda "$item": "$item" IS NOT NULL)""", array.type, array)


def _size(value: Value) -> Value:
    if value.type.family not in ("array", "map"):
        raise cannot_run_locally(f"size of a value of type {value.type.text}")
    # Null or -1 for null, by a setting whose value on a warehouse is not known.
    counted = f"{'len' if value.type.family == 'array' else 'cardinality'}(@0)"
    return fill(f"CASE WHEN @0 IS NULL THEN {refuses('size of null')} ELSE {counted} END", INT, value, strict=False)


def _reverse(value: Value) -> Value:
    if value.type.family == "array":
        return fill("list_reverse(@0)", value.type, value)
    # DuckDB's reverse keeps a letter and its accent together.
    template = "coalesce(array_to_string(list_reverse(regexp_extract_all(@0, '(?s).')), ''), '')"
    return fill(template, STRING, implicit(value, STRING))


def _truncated(value: Value, unit: Value, units: dict[str, str], result: DataType) -> Value:
    if not isinstance(unit.constant, str) or unit.constant.lower() not in units:
        raise cannot_run_locally("truncating to this unit")
    return fill(f"date_trunc('{units[unit.constant.lower()]}', @0)", result, implicit(value, result))


def _date_format(value: Value, pattern: Value) -> Value:
    pieces = [found[0] for found in re.finditer(r"(?s)(.)\1*", str(pattern.constant or "?"))]
    if any(piece not in _DATE_FIELDS and piece[0] not in "-/:., " for piece in pieces):
        raise cannot_run_locally(f"date_format with other fields than {', '.join(_DATE_FIELDS)}")
    layout = "".join(_DATE_FIELDS.get(piece, piece) for piece in pieces)
    template = f"CASE WHEN year(@0) BETWEEN 1 AND 9999 THEN strftime(@0, '{layout}') ELSE {refuses('this year')} END"
    return fill(template, STRING, implicit(value, TIMESTAMP))


def now(result: DataType = TIMESTAMP) -> Value:
    """DuckDB's clock stands still for a whole query, as Spark's does."""
    return typed("get_current_timestamp()", result)


def _unix_timestamp(value: Value | None = None) -> Value:
    if value and value.type.family not in TIMES:
        raise cannot_run_locally(f"unix_timestamp of a value of type {value.type.text}")
    return fill("epoch_us(@0) // 1000000", BIGINT, implicit(value or now(), TIMESTAMP))


def _clock(name: str) -> Builtin:
    return Builtin(partial(now, data_type(name)), 0, 0, data_type(name))


def _padded(function: str) -> Builtin:
    template = f"CASE WHEN @1 <= 0 THEN '' WHEN @2 = '' THEN left(@0, @1) ELSE {function}(@0, @1, @2) END"
    return _template("string int string", STRING, template, text(" "))


def _cast_to(name: str) -> Builtin:
    return Builtin(partial(cast, target=data_type(name)), 1, 1, data_type(name))


def _locate(needle: Value, value: Value, start: Value | None = None) -> Value:
    found = "instr(substring(@1, @2), @0)"
    template = f"""CASE WHEN @2 IS NULL THEN 0 WHEN @0 IS NULL OR @1 IS NULL THEN NULL WHEN @2 < 1 THEN 0
        WHEN @0 = '' THEN 1 WHEN {found} = 0 THEN 0 ELSE {found} + @2 - 1 END"""
    arguments = (implicit(needle, STRING), implicit(value, STRING), implicit(start or integer(1), INT))
    return fill(template, INT, *arguments, strict=False)


_START = "(CASE WHEN @1 > 0 THEN @1 - 1 WHEN @1 < 0 THEN length(@0) + @1 ELSE 0 END)"
_SUBSTRING = f"substring(@0, greatest({_START}, 0) + 1, greatest(least({_START}, 0) + @2, 0))"
_PARTS = "(CASE WHEN @1 = '' THEN [@0] ELSE string_split(@0, @1) END)"
_SUBSTRING_INDEX = f"""CASE WHEN @1 = '' OR @2 = 0 THEN ''
    WHEN length(@1) > 1 THEN {refuses("substring_index with a delimiter of several characters")}
    WHEN abs(CAST(@2 AS BIGINT)) >= len({_PARTS}) THEN @0
    ELSE array_to_string(CASE WHEN @2 > 0 THEN {_PARTS}[1:@2] ELSE {_PARTS}[@2:] END, @1) END"""
_BAD_DATE = fails(SqlError("DATETIME_FIELD_OUT_OF_BOUNDS", "There is no such date."))
_MAKE_DATE = f"""CASE WHEN @0 BETWEEN 1 AND 9999 THEN coalesce(try(make_date(@0, @1, @2)), {_BAD_DATE})
    ELSE {refuses("this year")} END"""

_SPELLINGS: dict[str, Builtin] = {
    "concat": Builtin(text_functions.concat, 0, _MANY),
    "concat_ws": Builtin(text_functions.concat_ws, 1, _MANY, STRING),
    "contains": _template("string string", BOOLEAN, "contains(@0, @1)"),
    "startswith": _template("string string", BOOLEAN, "starts_with(@0, @1)"),
    "endswith": _template("string string", BOOLEAN, "ends_with(@0, @1)"),
    "instr": _template("string string", INT, "instr(@0, @1)"),
    "locate": Builtin(_locate, 2, 3, INT),
    "length len char_length": _template("string", INT, "length(@0)"),
    "left": _template("string int", STRING, "left(@0, greatest(@1, 0))"),
    "right": _template("string int", STRING, "right(@0, greatest(@1, 0))"),
    "substr": _template("string int int", STRING, _SUBSTRING, integer(2**31 - 1)),
    "substring_index": _template("string string int", STRING, _SUBSTRING_INDEX),
    "split_part": _template(
        "string string int", STRING, f"CASE WHEN @2 = 0 THEN {_ZERO_INDEX} ELSE coalesce({_PARTS}[@2], '') END"
    ),
    "lower lcase": _template("string", STRING, text_functions.case_template("lower")),
    "upper ucase": _template("string", STRING, text_functions.case_template("upper")),
    "lpad": _padded("lpad"),
    "rpad": _padded("rpad"),
    "ltrim": _template("string", STRING, "ltrim(@0, ' ')"),
    "rtrim": _template("string", STRING, "rtrim(@0, ' ')"),
    "repeat": _template("string int", STRING, "repeat(@0, greatest(@1, 0))"),
    "replace": _template("string string string", STRING, "replace(@0, @1, @2)", text("")),
    "translate": _template("string string string", STRING, "translate(@0, @1, @2)"),
    "reverse": Builtin(_reverse, 1, 1),
    "mask": Builtin(text_functions.mask, 1, 5, STRING),
    "md5": Builtin(partial(text_functions.digest, "md5"), 1, 1, STRING),
    "sha sha1": Builtin(partial(text_functions.digest, "sha1"), 1, 1, STRING),
    "sha2": Builtin(text_functions.sha2, 2, 2, STRING),
    "regexp_like": Builtin(text_functions.rlike, 2, 2, BOOLEAN),
    "regexp_extract": Builtin(text_functions.regexp_extract, 2, 3, STRING),
    "regexp_replace": Builtin(text_functions.regexp_replace, 3, 3, STRING),
    "split": Builtin(text_functions.split, 2, 2, array_type(STRING)),
    "abs": Builtin(partial(arithmetic.keeping_type, "abs(@0)"), 1, 1),
    "isnan": Builtin(_is_nan, 1, 1, BOOLEAN),
    "round": Builtin(arithmetic.rounded, 1, 2),
    "floor": Builtin(partial(arithmetic.whole, "floor"), 1, 1),
    "ceil ceiling": Builtin(partial(arithmetic.whole, "ceil"), 1, 1),
    **{name: Builtin(partial(_extreme, name), 2, _MANY) for name in ("greatest", "least")},
    **{name: _template("date", INT, f"{name}(@0)") for name in ("year", "quarter", "month", "day", "dayofmonth")},
    **{name: _template("timestamp", INT, f"{name}(@0)") for name in ("hour", "minute")},
    "now getdate": _clock("timestamp"),
    "curdate": _clock("date"),
    "localtimestamp": _clock("timestamp_ntz"),
    "unix_timestamp": Builtin(_unix_timestamp, 0, 1, BIGINT),
    "date_add": _template("date int", DATE, "@0 + @1"),
    "date_sub": _template("date int", DATE, "@0 - @1"),
    "datediff": _template("date date", INT, "@0 - @1"),
    "add_months": _template("date int", DATE, "@0 + to_months(@1)"),
    "last_day": _template("date", DATE, "last_day(@0)"),
    "make_date": _template("int int int", DATE, _MAKE_DATE),
    "to_date": _template("date", DATE, "@0"),
    "trunc": Builtin(lambda value, unit: _truncated(value, unit, _DATE_UNITS, DATE), 2, 2, DATE),
    "date_trunc": Builtin(lambda unit, value: _truncated(value, unit, _TIME_UNITS, TIMESTAMP), 2, 2, TIMESTAMP),
    "date_format": Builtin(_date_format, 2, 2, STRING),
    "if iff": Builtin(lambda test, then, otherwise: choose([(test, then)], otherwise), 3, 3),
    "nvl2": Builtin(lambda value, then, otherwise: choose([(_is_null(value, "NOT"), then)], otherwise), 3, 3),
    "coalesce": Builtin(partial(_of_one_type, "coalesce"), 1, _MANY),
    "nvl ifnull": Builtin(partial(_of_one_type, "coalesce"), 2, 2),
    "nullif": Builtin(_nullif, 2, 2),
    "typeof": Builtin(lambda value: text(value.type.computed.text), 1, 1, STRING),
    "isnull": Builtin(_is_null, 1, 1, BOOLEAN),
    "isnotnull": Builtin(partial(_is_null, negation="NOT"), 1, 1, BOOLEAN),
    "array": Builtin(_array, 0, _MANY),
    "map": Builtin(_map, 0, _MANY),
    "named_struct": Builtin(named_struct, 2, _MANY),
    "array_compact": Builtin(_array_compact, 1, 1),
    "array_contains": Builtin(_array_contains, 2, 2, BOOLEAN),
    "element_at": Builtin(partial(element, first_index=1), 2, 2),
    "size": Builtin(_size, 1, 1, INT),
    **{name: _cast_to(name) for name in ("string", "int", "bigint", "double", "boolean", "date", "timestamp")},
}
BUILTINS = {name: builtin for names, builtin in _SPELLINGS.items() for name in names.split()}

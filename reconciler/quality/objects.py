"""Columns of Python objects, which Arrow reads too generously or not at all."""

from collections.abc import Iterable, Sequence
from datetime import datetime, time
from numbers import Integral
from typing import Any

import pyarrow as pa

MOST_DIGITS = 38  # of a decimal, in Databricks and DuckDB alike

_MISSING = ("NoneType", "NAType", "NaTType")
_KINDS = (datetime, time, bool, str, int, float)  # and all others as one


def was_coerced(cells: Iterable[Any], found: Any) -> bool:
    """Arrow goes by the first value, and so cuts a time to a date, drops a zone, or takes a number for a time."""
    if not _may_coerce(found):
        return False
    if pa.types.is_struct(found):
        dicts = [cell for cell in cells if isinstance(cell, dict)]
        return any(was_coerced((each.get(field.name) for each in dicts), field.type) for field in found)
    if pa.types.is_list(found):
        return was_coerced((item for cell in cells if isinstance(cell, Iterable) for item in cell), found.value_type)
    cells = list(cells)
    classes = {each for each in set(map(type, cells)) if each.__name__ not in _MISSING}
    kinds = {next((kind for kind in _KINDS if issubclass(each, kind)), object) for each in classes}
    if pa.types.is_floating(found):
        return bool in kinds
    if float in kinds and any(isinstance(cell, float) and cell == cell for cell in cells):
        return True
    if kinds - {float} in ({datetime}, {time}):
        return len({getattr(cell, "tzinfo", None) is None for cell in cells if not is_missing(cell)}) > 1
    return len(kinds - {float}) > 1


def _may_coerce(found: Any) -> bool:
    if pa.types.is_struct(found) or pa.types.is_list(found):
        return any(_may_coerce(found.field(position).type) for position in range(found.num_fields))
    return bool(pa.types.is_temporal(found) or pa.types.is_binary(found) or pa.types.is_floating(found))


def is_missing(cell: Any) -> bool:
    return type(cell).__name__ in _MISSING or (isinstance(cell, float) and cell != cell)


def as_long_integers(cells: Sequence[Any]) -> Any:
    """None unless all are whole numbers that a decimal holds."""
    values = [None if is_missing(cell) else cell for cell in cells]
    if not all(each is None or (type(each) is not bool and isinstance(each, Integral)) for each in values):
        return None
    digits = max(len(str(abs(int(each or 0)))) for each in values)
    whole = [None if each is None else int(each) for each in values]
    return pa.array(whole, pa.decimal128(digits, 0)) if digits <= MOST_DIGITS else None


def with_nans(cells: Sequence[Any], array: Any) -> Any:
    """Puts back the NaN among floats, also in dicts, that Arrow read as NULL."""
    if pa.types.is_struct(array.type) and array.type.num_fields:
        dicts, keys = [cell if isinstance(cell, dict) else {} for cell in cells], [field.name for field in array.type]
        parts = [with_nans([each.get(key) for each in dicts], array.field(key)) for key in keys]
        return pa.StructArray.from_arrays(parts, keys, mask=array.is_null())
    if pa.types.is_floating(array.type) or (pa.types.is_null(array.type) and any(isinstance(c, float) for c in cells)):
        return pa.array([None if type(cell).__name__ in _MISSING else cell for cell in cells], from_pandas=False)
    return array


def type_of(cells: Sequence[Any]) -> str:
    """For a message, of those that Arrow cannot hold."""
    kinds = {type(cell) for cell in cells if not is_missing(cell)}
    only = kinds.pop() if len(kinds) == 1 else None
    return (
        f"of the class {only.__name__}"
        if only and only.__module__ not in ("builtins", "datetime")
        else "of mixed types"
    )


def as_text(cells: Sequence[Any]) -> Any:
    """Objects get the same text only if they are equal. `str` alone prints addresses, and prints 1 as it does "1"."""
    first: dict[Any, str] = {cell: cell for cell in cells if type(cell) is str}
    taken = set(first)

    def text(cell: Any) -> str:
        try:
            if cell not in first:
                plain = str(cell)
                first[cell] = f"{plain} ({type(cell).__name__} {len(first)})" if plain in taken else plain
                taken.add(first[cell])
            return first[cell]
        except TypeError:  # it has no hash, so it is compared by what it holds
            return str(getattr(cell, "__dict__", None) or cell)

    return pa.array([None if is_missing(cell) else text(cell) for cell in cells], pa.string())

"""pandas, Polars and Arrow data, which DuckDB reads as Arrow, in place where the layout allows."""

import re
from collections.abc import Sequence, Sized
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from reconciler.expectations.compiler import Compiler
from reconciler.expectations.errors import CannotRunError
from reconciler.expectations.fields import holding
from reconciler.expectations.types import VOID
from reconciler.model.names import fold
from reconciler.model.quality import Quality, Rule
from reconciler.quality import objects
from reconciler.quality.local import Local
from reconciler.quality.results import ContractError
from reconciler.quality.running import BROKEN_RULES, by_folded_name, read_by

_BATCH_ROWS = 2**17  # DuckDB gives each batch to one thread


class ArrowFrame(Local):
    def __init__(self, frame: Any, quality: Quality) -> None:
        self._frame = frame
        self._noted: dict[str, str] = {}  # types that DuckDB is not shown
        self.columns = columns = by_folded_name(self._names())
        self._structs = holding(quality, columns)
        self._asks_for_nan = any("isnan" in text.lower() for rule in quality.rules for text in rule.conditions)
        positions = {name: position for position, name in enumerate(columns)}
        arrays = {name: self._readable(columns[name], positions[name]) for name in read_by(quality, columns)}
        # A table with no column has no length.
        table = pa.table(arrays or {"_": pa.nulls(len(frame))})
        super().__init__()
        self.columns = columns
        self.dtypes = {name: self._dtype(positions[name]) for name in arrays}
        self._show(table)

    def _show(self, table: Any) -> None:
        self._table = table
        self.connection.register("frame", pa.Table.from_batches(table.to_batches(_BATCH_ROWS), table.schema))
        self.read("frame", table.column_names)
        self.types = {**self.types, **self._noted}

    def call(self, rule: Rule, compiler: Compiler) -> bool | None:
        """The function gets the rows that are judged, in the frame's own library. In a column, NULL passes."""
        assert rule.function is not None
        if rule.columns and rule.folded[0] not in self.columns:
            raise CannotRunError("a function takes a whole column, and not a field")
        with self.running() as connection:
            selected = compiler.key(rule) if rule.columns else compiler.if_judged(rule, "1")
            mask = connection.sql(f"SELECT ({selected}) IS NOT NULL FROM data").to_arrow_table()[0].combine_chunks()
        given = self._given(mask, list(self.columns).index(rule.folded[0]) if rule.columns else None)
        try:
            answer = rule.function(given)
        except Exception as problem:
            if not mask.true_count:  # the type of a blank column may lack what the function uses
                return True
            detail = "" if compiler.quality.pii else f": {problem}"  # it may quote a value
            raise CannotRunError(f"it raised {type(problem).__name__}{detail}") from None
        if isinstance(answer, pa.BooleanScalar):
            return bool(answer.as_py())
        if type(answer).__name__ in ("bool", "bool_"):  # NumPy's too
            return bool(answer)
        if not self._is_in_step(answer, given) or (answers := _booleans(answer, mask.true_count)) is None:
            raise CannotRunError("it must return True or False, or one of them for each row that it is given, in order")
        name = compiler.answers(rule)
        others = self._table.select([each for each in self._table.column_names if each != name])
        self._show(others.append_column(name, pc.replace_with_mask(pc.invert(mask), mask, answers)))
        return None

    def repeats(self, column: str) -> int | None:
        """Sorting whole numbers takes a fifth of the time of DuckDB's hash table."""
        array = self._table.column(column)
        if not pa.types.is_integer(array.type) or find_spec("numpy") is None:
            return None
        ordered = array.drop_null().to_numpy().copy()
        ordered.sort()
        return int((ordered[1:] == ordered[:-1]).sum())

    def split(self, compiler: Compiler, rules: Sequence[Rule]) -> tuple[Any, Any]:
        """Both parts are taken from the frame itself, so their values and types are as they were."""
        names = (f"CASE WHEN NOT {compiler.passes(rule)} THEN {self.dialect.text(rule.name)} END" for rule in rules)
        broken = f"list_filter(CAST([{', '.join(names)}] AS VARCHAR[]), lambda name: name IS NOT NULL)"
        with self.running() as connection:
            lists = connection.sql(f"SELECT {broken} FROM data").to_arrow_table().column(0).combine_chunks()
        is_bad = pc.greater(pc.list_value_length(lists), 0)
        return self._rows(pc.invert(is_bad)), self._with_rules(self._rows(is_bad), lists.filter(is_bad))

    def _readable(self, name: str, position: int) -> Any:
        try:
            array = self._column(fold(name), position)
        except (pa.ArrowException, UnicodeError) as problem:  # its text may quote a value
            message = f"The column '{name}' cannot be read as Arrow ({type(problem).__name__})."
            raise ContractError(f"{message} Cast it to a plain type, or to valid text.") from None
        return self._plain(name, array)

    def _plain(self, name: str, array: Any) -> Any:
        if pa.types.is_struct(array.type) and fold(name) in self._structs:
            whole = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
            return self._struct(name, [field.name for field in array.type], whole.flatten(), whole.is_null())
        if pa.types.is_decimal256(array.type):
            if array.type.precision > objects.MOST_DIGITS:
                raise ContractError(f"The column '{name}' has over {objects.MOST_DIGITS} digits. Round it, or cast it.")
            return array.cast(pa.decimal128(array.type.precision, array.type.scale))
        if own := re.search(r"extension<(?!arrow\.)([\w.]+)", str(array.type)):  # DuckDB sees only how it is stored
            self._noted[fold(name)] = own[1]
        if pa.types.is_null(array.type):
            self._noted[fold(name)] = VOID
        return array.cast(pa.float32()) if pa.types.is_float16(array.type) else array

    def _struct(self, name: str, keys: Sequence[str], arrays: Sequence[Any], is_null: Any) -> Any:
        """Each field is made readable as a column is, unless a column has its name. DuckDB takes no empty struct."""
        names = by_folded_name(f"{name}.{key}" for key in keys)
        fields = {
            key: array if folded in self.columns else self._plain(path, array)
            for key, (folded, path), array in zip(keys, names.items(), arrays, strict=True)
        } or {"_": pa.nulls(len(is_null))}
        return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=is_null)

    def _of_objects(self, name: str, cells: Any) -> Any:
        with suppress(pa.ArrowException, OverflowError, TypeError):
            array = pa.array(cells, from_pandas=True)
            if not objects.was_coerced(cells, array.type):
                return objects.with_nans(cells, array) if self._asks_for_nan else array
        cells = list(cells)
        if (whole := objects.as_long_integers(cells)) is not None:
            return whole
        is_null = list(map(objects.is_missing, cells))
        if name not in self._structs or not all(
            isinstance(c, dict) or no for c, no in zip(cells, is_null, strict=True)
        ):
            self._noted[name] = objects.type_of(cells)
            return objects.as_text(cells)
        # Field by field, so that one of mixed types does not hide the others.
        cells = [cell if isinstance(cell, dict) else {} for cell in cells]
        keys = dict.fromkeys(key for cell in cells for key in cell if fold(f"{name}.{key}") not in self.columns)
        arrays = [self._of_objects(fold(f"{name}.{key}"), [cell.get(key) for cell in cells]) for key in keys]
        return self._struct(name, list(map(str, keys)), arrays, pa.array(is_null, pa.bool_()))

    def _names(self) -> Sequence[object]:
        return list(self._frame.schema.names)

    def _dtype(self, position: int) -> str:
        return "category" if pa.types.is_dictionary(self._frame.schema.types[position]) else ""

    def _given(self, mask: Any, position: int | None) -> Any:
        return (self._frame if position is None else self._frame.column(position)).filter(mask)

    def _is_in_step(self, answer: Any, given: Any) -> bool:
        return True

    def _column(self, name: str, position: int) -> Any:
        return self._frame.column(position)

    def _rows(self, mask: Any) -> Any:
        return self._frame.filter(mask)

    def _with_rules(self, frame: Any, lists: Any) -> Any:
        return frame.select([n for n in frame.schema.names if n != BROKEN_RULES]).append_column(BROKEN_RULES, lists)


class PandasFrame(ArrowFrame):
    def _names(self) -> Sequence[object]:
        return list(self._frame.columns)

    def _column(self, name: str, position: int) -> Any:
        series = self._frame.iloc[:, position]
        if str(series.dtype) in ("float32", "float64"):
            return pa.array(series.to_numpy(), from_pandas=False)  # the rules see to NaN, which saves a pass here
        if str(series.dtype) != "object":
            with suppress(pa.ArrowException, TypeError):
                return pa.array(series, from_pandas=True)
        return self._of_objects(name, series.to_numpy(dtype=object))

    def _dtype(self, position: int) -> str:
        return str(self._frame.iloc[:, position].dtype)

    def _given(self, mask: Any, position: int | None) -> Any:
        whole = self._frame if position is None else self._frame.iloc[:, position]
        return whole.loc[mask.to_numpy(zero_copy_only=False)]

    def _is_in_step(self, answer: Any, given: Any) -> bool:
        return not hasattr(answer, "iloc") or bool(answer.index.equals(given.index))

    def _rows(self, mask: Any) -> Any:
        return self._frame.loc[mask.to_numpy(zero_copy_only=False)]

    def _with_rules(self, frame: Any, lists: Any) -> Any:
        import pandas as pd

        return frame.assign(**{BROKEN_RULES: pd.Series(lists.to_pylist(), dtype=object).to_numpy()})


class PolarsFrame(ArrowFrame):
    def _names(self) -> Sequence[object]:
        return list(self._frame.columns)

    def _column(self, name: str, position: int) -> Any:
        series = self._frame.to_series(position)
        # As Arrow, objects would be their addresses.
        return self._of_objects(name, series.to_list()) if self._dtype(position) == "object" else series.to_arrow()

    def _dtype(self, position: int) -> str:
        name = self._frame.to_series(position).dtype.base_type().__name__
        return {"Object": "object", "Categorical": "category", "Enum": "category"}.get(name, "")

    def _given(self, mask: Any, position: int | None) -> Any:
        import polars as pl

        return (self._frame if position is None else self._frame.to_series(position)).filter(pl.Series(mask))

    def _rows(self, mask: Any) -> Any:
        import polars as pl

        return self._frame.filter(pl.Series(mask))

    def _with_rules(self, frame: Any, lists: Any) -> Any:
        import polars as pl

        return frame.with_columns(pl.Series(BROKEN_RULES, lists))


def _booleans(answer: Any, rows: int) -> Any:
    """None unless there is one for each row. A missing one is false, as in an expression."""
    if not isinstance(answer, Sized) or len(answer) != rows or len(getattr(answer, "shape", ())) > 1:
        return None
    try:
        array = answer.to_arrow() if hasattr(answer, "to_arrow") else answer
        array = array if isinstance(array, pa.Array | pa.ChunkedArray) else pa.array(array, from_pandas=True)
    except (pa.ArrowException, TypeError, ValueError):
        return None
    if not rows:
        return pa.array([], pa.bool_())
    if not pa.types.is_boolean(array.type):
        return None
    return pc.fill_null(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array, False)

"""pandas, Polars and Arrow data, which DuckDB reads as Arrow, in place where the layout allows."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from reconciler.expectations.compiler import Compiler
from reconciler.expectations.fields import holding
from reconciler.expectations.types import VOID
from reconciler.model.names import fold
from reconciler.model.quality import Quality, Rule
from reconciler.quality.local import Local
from reconciler.quality.results import ContractError
from reconciler.quality.running import BROKEN_RULES, by_folded_name, read_by

_MIXED = "of mixed types"
_MOST_DIGITS = 38  # of a decimal, in Databricks and DuckDB alike
_BATCH_ROWS = 2**17  # DuckDB gives each batch to one thread


class ArrowFrame(Local):
    def __init__(self, frame: Any, quality: Quality) -> None:
        self._frame = frame
        self._noted: dict[str, str] = {}  # types that DuckDB is not shown
        self.columns = columns = by_folded_name(self._names())
        self._structs = holding(quality, columns)
        positions = {name: position for position, name in enumerate(columns)}
        arrays = {name: self._readable(columns[name], positions[name]) for name in read_by(quality, columns)}
        # A table with no column has no length.
        self._table = table = pa.table(arrays or {"_": pa.nulls(len(frame))})
        super().__init__()
        self.columns = columns
        self.connection.register("frame", pa.Table.from_batches(table.to_batches(_BATCH_ROWS), table.schema))
        self.read("frame", table.column_names)
        self.types = {**self.types, **self._noted}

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
            if array.type.precision > _MOST_DIGITS:
                raise ContractError(f"The column '{name}' has over {_MOST_DIGITS} digits. Round it, or cast it.")
            return array.cast(pa.decimal128(array.type.precision, array.type.scale))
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

    def _names(self) -> Sequence[object]:
        return list(self._frame.schema.names)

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
        return self._array(name, self._frame.iloc[:, position])

    def _array(self, name: str, series: Any) -> Any:
        if str(series.dtype) in ("float32", "float64"):
            return pa.array(series.to_numpy(), from_pandas=False)  # the rules see to NaN, which saves a pass here
        try:
            return pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            if name in self._structs and all(isinstance(cell, dict) for cell in series.dropna()):
                return self._of_dicts(name, series)
            self._noted[name] = _MIXED
            return pa.array(series.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)

    def _of_dicts(self, name: str, series: Any) -> Any:
        """Field by field, so that one of mixed types does not hide the others."""
        import pandas as pd

        cells = [cell if isinstance(cell, dict) else {} for cell in series]
        keys = dict.fromkeys(key for cell in cells for key in cell if fold(f"{name}.{key}") not in self.columns)
        fields = (pd.Series([cell.get(key) for cell in cells], dtype=object) for key in keys)
        arrays = [self._array(fold(f"{name}.{key}"), field) for key, field in zip(keys, fields, strict=True)]
        return self._struct(name, list(map(str, keys)), arrays, pa.array(series.isna()))

    def _rows(self, mask: Any) -> Any:
        return self._frame.loc[mask.to_numpy(zero_copy_only=False)]

    def _with_rules(self, frame: Any, lists: Any) -> Any:
        import pandas as pd

        return frame.assign(**{BROKEN_RULES: pd.Series(lists.to_pylist(), dtype=object).to_numpy()})


class PolarsFrame(ArrowFrame):
    def _names(self) -> Sequence[object]:
        return list(self._frame.columns)

    def _column(self, name: str, position: int) -> Any:
        return self._frame.to_series(position).to_arrow()

    def _rows(self, mask: Any) -> Any:
        import polars as pl

        return self._frame.filter(pl.Series(mask))

    def _with_rules(self, frame: Any, lists: Any) -> Any:
        import polars as pl

        return frame.with_columns(pl.Series(BROKEN_RULES, lists))

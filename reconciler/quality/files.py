"""A CSV or Parquet file as data to check."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb

from reconciler.expectations.compiler import Compiler
from reconciler.expectations.dialects import DuckDB
from reconciler.expectations.fields import holding
from reconciler.expectations.types import FORMS, TypeCategory, category
from reconciler.model import codes
from reconciler.model.findings import Finding, Level
from reconciler.model.quality import Quality, RuleType
from reconciler.quality.csv_reader import LONGEST_FIELD, SAVE_AGAIN, Csv, refuse
from reconciler.quality.local import Local
from reconciler.quality.running import by_folded_name

_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or a zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x1f\x8b": "compressed with gzip",
}


@contextmanager
def opened(path: Path, quality: Quality) -> Iterator[tuple[Local, list[Finding]]]:
    """The data, and what the reader should know about how it was read."""
    with closing(Local()) as data, tempfile.TemporaryDirectory(prefix="reconciler-") as folder:
        try:
            source = _rereadable(path, Path(folder, "piped"))
            with source.open("rb") as file:
                start = file.read(4)
        except OSError as problem:
            refuse(path, 1, f"It cannot be read: {problem.strerror}.", "Give a CSV or Parquet file.")
        for sign, what in _NOT_TEXT.items():
            if start.startswith(sign):
                refuse(path, 1, f"It is {what}.", SAVE_AGAIN)
        if start == b"PAR1" or path.suffix.lower() == ".parquet":
            _read_parquet(data, path, source)
            yield data, []
        else:
            text, clean = Csv(path, quality), Path(folder, "clean.csv")
            text.tidy(source, clean)
            _read_csv(data, clean, text.header, quality)
            yield data, [*text.notes, *_unchecked_types(data, quality)]


def _rereadable(path: Path, copy: Path) -> Path:
    """A pipe gives its bytes only once."""
    if not path.is_fifo():
        return path
    with path.open("rb") as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


def _literally(data: Local, path: Path) -> str:
    """DuckDB reads a path as a glob, and one with a scheme as an address."""
    return data.dialect.text("".join(f"[{each}]" if each in "*?[" else each for each in str(path.absolute())))


def _read_parquet(data: Local, path: Path, source: Path) -> None:
    relation = f"read_parquet({_literally(data, source)}, hive_partitioning = false)"
    try:
        data.columns = by_folded_name(data.connection.sql(f"FROM {relation}").columns)
    except duckdb.Error:
        refuse(path, 1, "It is not a whole Parquet file.", "Write or copy it again.")
    data.read(relation, list(data.columns))
    # Spark writes times that have a zone as INT96, which DuckDB reads as having none.
    schema = data.query(f"SELECT type, duckdb_type FROM parquet_schema({_literally(data, source)})")
    stored = (kind for kind, read in schema if re.fullmatch(r"TIMESTAMP(_\w+)?", read or ""))

    def as_written(found: re.Match[str]) -> str:
        return "timestamp" if next(stored, None) == "INT96" else found[0]

    data.types = {name: re.sub(r"\btimestamp_ntz\b(?!:)", as_written, kind) for name, kind in data.types.items()}


def _read_csv(data: Local, clean: Path, header: list[str], quality: Quality) -> None:
    data.columns = by_folded_name(filter(None, header))
    types = quality.types
    fields = ", ".join(f"'c{position}': 'VARCHAR'" for position in range(len(header)))
    layout = f"""header = false, auto_detect = false, delim = ',', quote = '"', escape = '"', columns = {{{fields}}}"""
    cells = [f"c{position}" for position, name in enumerate(header) if name]
    source = f"read_csv({_literally(data, clean)}, {layout}, max_line_size = {LONGEST_FIELD})"
    data.query(f"CREATE TABLE fields AS SELECT {', '.join(cells) or 'NULL'} FROM {source}")
    data.read("fields", list(data.columns) or [""])
    data.casts = {name: kind for name, kind in types.items() if category(kind) in FORMS}
    data.dialect = DuckDB(_numbers_among_compared(data, quality))
    # A CSV has no way to hold these, so there is nothing to tell from it.
    others = {name for name, kind in types.items() if category(kind) is TypeCategory.OTHER}
    data.types = {**data.types, **{name: types[name] for name in others - holding(quality, data.columns)}}


def _unchecked_types(data: Local, quality: Quality) -> Iterator[Finding]:
    for rule in quality.of(RuleType.TYPE):
        if category(rule.value) is TypeCategory.OTHER and rule.folded[0] in data.columns:
            message = f"The type of '{rule.columns[0]}' was not checked: a CSV cannot hold {rule.value}."
            yield Finding(codes.NOT_CHECKED, Level.NOTE, message, source=rule.source)


def _numbers_among_compared(data: Local, quality: Quality) -> frozenset[str]:
    """`low <= high` must not order numbers as text because they have no type, nor because a few are not numbers."""
    conditions = {text for rule in quality.rules for text in rule.conditions}
    if not conditions:
        return frozenset()
    from reconciler.expectations.translation import compared_columns

    compiler = Compiler(quality, data.types, data.dialect)
    compared = {name for text in conditions for name in compared_columns(text)}
    names = sorted(compared & data.columns.keys() - quality.types.keys())
    values = [f"replace({compiler.raw(name)}, ',', '.')" for name in names]
    surpluses = (f"2 * count({compiler.parsed(value, 'double')}) - greatest(count({value}), 1)" for value in values)
    counts = data.aggregate(["count(*)", *surpluses])[1:]
    return frozenset(name for name, surplus in zip(names, counts, strict=True) if surplus >= 0)

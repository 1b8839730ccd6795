"""A CSV or Parquet file as data to check."""

import codecs
import csv
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NoReturn, TextIO

import duckdb

from reconciler.model.findings import ReconcilerError, Source, error
from reconciler.model.names import fold
from reconciler.model.quality import Demand, Quality
from reconciler.quality.local import Local
from reconciler.quality.running import by_folded_name
from reconciler.rules.compiler import Compiler
from reconciler.rules.types import FORMS, Family, family

_DELIMITERS = (",", ";", "\t", "|")
_LONGEST_FIELD = 2**24
_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or a zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x1f\x8b": "compressed with gzip",
}
_SAVE_AGAIN = "Save it as CSV in UTF-8, or as Parquet."
_DECIMAL_COMMA = r"^ *[+-]?[0-9]+,[0-9]+ *$"


@contextmanager
def opened(path: Path, quality: Quality) -> Iterator[Local]:
    try:
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as fault:
        _refuse(path, 1, f"It cannot be read: {fault.strerror}.", "Give a CSV or Parquet file.")
    for sign, what in _NOT_TEXT.items():
        if start.startswith(sign):
            _refuse(path, 1, f"It is {what}.", _SAVE_AGAIN)
    with closing(Local()) as data, tempfile.TemporaryDirectory(prefix="reconciler-") as folder:
        if start == b"PAR1" or path.suffix.lower() == ".parquet":
            _read_parquet(data, path)
        else:
            is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            _read_csv(data, path, "utf-16" if is_wide else "utf-8-sig", Path(folder, "clean.csv"), quality)
        yield data


def _refuse(path: Path, line: int, message: str, advice: str) -> NoReturn:
    raise ReconcilerError(error("bad-data-file", message, advice, Source(str(path), line))) from None


def _literally(data: Local, path: Path) -> str:
    """DuckDB reads a path as a glob, and one with a scheme as an address."""
    return data.dialect.text("".join(f"[{each}]" if each in "*?[" else each for each in str(path.absolute())))


def _read_parquet(data: Local, path: Path) -> None:
    try:
        data.connection.execute(
            f"CREATE VIEW data AS FROM read_parquet({_literally(data, path)}, hive_partitioning = false)"
        )
    except duckdb.Error:
        _refuse(path, 1, "It is not a whole Parquet file.", "Write or copy it again.")
    data.columns = by_folded_name(data.connection.sql("FROM data").columns)
    data.describe()


def _read_csv(data: Local, path: Path, encoding: str, clean: Path, quality: Quality) -> None:
    """Python's reader tidies it, because it can say which line is wrong without quoting the line."""
    try:
        with path.open(encoding=encoding, newline="") as file, clean.open("w", encoding="utf-8", newline="") as out:
            header, delimiter = _tidy(path, file, csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n"))
    except UnicodeError:
        with path.open(encoding=encoding, errors="replace") as file:
            line = next((number for number, text in enumerate(file, 1) if "\ufffd" in text), 1)
        _refuse(path, line, "It is not UTF-8 text.", _SAVE_AGAIN)
    data.columns = by_folded_name(filter(None, header))
    # Were it a row of data, its values would be printed as the names of columns.
    if len(quality.needed) > 1 and data.columns.keys().isdisjoint(quality.needed):
        advice = f"Start it with a header that names them, such as {','.join(list(quality.needed.values())[:3])}."
        _refuse(path, 1, "Its first row names none of the contract's columns.", advice)
    fields = ", ".join(f"'c{position}': 'VARCHAR'" for position in range(len(header)))
    layout = f"""header = true, auto_detect = false, delim = ',', quote = '"', escape = '"', columns = {{{fields}}}"""
    declared = {name: kind for name, kind in quality.types.items() if family(kind) in FORMS}
    cells = []
    for position, name in enumerate(header):
        cell = f"c{position}"
        # Where semicolons part the fields, a comma in a number is its decimal mark.
        if delimiter == ";" and _is_fraction(fold(name), quality):
            cell = (
                f"CASE WHEN regexp_matches({cell}, '{_DECIMAL_COMMA}') THEN replace({cell}, ',', '.') ELSE {cell} END"
            )
        cells += [f"{cell} AS {data.dialect.identifier(name)}"] if name else []
    source = f"read_csv({_literally(data, clean)}, {layout}, max_line_size = {_LONGEST_FIELD})"
    data.query(f"CREATE TABLE data AS SELECT {', '.join(cells)} FROM {source}")
    data.describe()
    data.casts = {**_numbers_among_compared(data, quality), **declared}
    # A CSV has no way to hold these, so there is nothing to tell from it.
    data.types = {**data.types, **{name: kind for name, kind in quality.types.items() if name not in declared}}


def _tidy(path: Path, file: TextIO, writer: Any) -> tuple[list[str], str]:
    """Writes it with commas and no blank row. Returns the header and the delimiter."""
    csv.field_size_limit(_LONGEST_FIELD)
    first = next((line for line in file if line.strip(" \r\n" + "".join(_DELIMITERS))), "")
    if not first or "\0" in first:
        _refuse(path, 1, "It is not UTF-8 text." if first else "It is empty, with not even a header.", _SAVE_AGAIN)
    stated = first.rstrip("\r\n")[4:] if first.lower().startswith("sep=") else ""  # as spreadsheets write it
    delimiter = stated[:1] or max(_DELIMITERS, key=lambda each: len(next(csv.reader([first], delimiter=each))))
    file.seek(0)
    reader = csv.reader(file, delimiter=delimiter, strict=True)
    header: list[str] = []
    line = 1
    try:
        for row in reader:
            if not "".join(row).strip() or (stated and not header and row[0].lower().startswith("sep=")):
                pass
            elif not header:
                header = [name.strip() for name in row]
                _check_header(path, line, header)
                writer.writerow(f"c{position}" for position in range(len(header)))
            elif len(row) == len(header) or (len(row) > len(header) and not "".join(row[len(header) :])):
                writer.writerow(row[: len(header)])
            elif not "".join(header[len(row) :]) and len(row) < len(header):
                writer.writerow(row + [""] * (len(header) - len(row)))
            else:
                message = f"This row has {len(row)} field(s), and the header has {len(header)}."
                _refuse(path, line, message, f"Put a value that holds {delimiter!r} in double quotes.")
            line = reader.line_num + 1
    except csv.Error as fault:
        _refuse(path, line, f"This row is not CSV: {fault}.", "Close each quote, and double one inside a value.")
    if not header:
        _refuse(path, 1, "It is empty, with not even a header.", _SAVE_AGAIN)
    return header, delimiter


def _check_header(path: Path, line: int, header: list[str]) -> None:
    seen: set[str] = set()
    for name in filter(None, header):
        if fold(name) in seen:
            message = f"Field {header.index(name) + 1} of the header is there twice; case makes no difference."
            _refuse(path, line, message, "Rename one, or add the header if it is missing.")
        seen.add(fold(name))


def _is_fraction(column: str, quality: Quality) -> bool:
    return family(quality.types.get(column)) in (Family.DECIMAL, Family.FLOAT)


def _numbers_among_compared(data: Local, quality: Quality) -> dict[str, str]:
    """`low <= high` must not order numbers as text only because the contract gives them no type."""
    expressions = quality.of(Demand.EXPRESSION)
    if not expressions:
        return {}
    from reconciler.rules.translation import compared_columns

    compiler = Compiler(quality, data.types, data.dialect)
    compared = {name for rule in expressions for name in compared_columns(rule.value)}
    names = sorted(compared & data.columns.keys() - quality.types.keys())
    others = (f"count({compiler.raw(n)}) - count({compiler.parsed(compiler.raw(n), 'double')})" for n in names)
    counts = data.aggregate(["count(*)", *others])[1:]
    return {name: "double" for name, count in zip(names, counts, strict=True) if not count}

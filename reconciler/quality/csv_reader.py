"""A CSV as people save it, written again in one plain form.

Python's reader does it, because it can say which line is wrong without quoting the line.
"""

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NoReturn, TextIO

from reconciler.contracts.text import stated_encoding
from reconciler.expectations.types import TypeCategory, category
from reconciler.model import codes
from reconciler.model.findings import Finding, Level, ReconcilerError, Source, error
from reconciler.model.names import fold
from reconciler.model.quality import Quality

LONGEST_FIELD = 2**24
SAVE_AGAIN = "Save it as CSV in UTF-8, or as Parquet."

_DELIMITERS = ",;\t|"
_LINES_SEARCHED = 30  # for the header
_WESTERN = "cp1252"
# Bytes that Windows-1252 lacks, a character of UTF-8, or a word in another script.
_NOT_WESTERN = re.compile(
    r"[\x00\x81\x8d\x8f\x90\x9d]|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}|[\x80-\xff]{4}",
)
_JSON = re.compile(r'\s*(\[\s*$|(\[\s*)?\{\s*("|$))')
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])', re.IGNORECASE)  # as spreadsheets write it
_FRACTION = re.compile(r" *[+-]?[0-9]*([.,])[0-9]+ *")
_MAYBE_THOUSANDS = re.compile(r" *[+-]?[1-9][0-9]{0,2}[.,][0-9]{3} *")

_Row = tuple[int, list[str]]  # the line that it starts on, and its fields


def refuse(path: Path, line: int, message: str, advice: str) -> NoReturn:
    raise ReconcilerError(error(codes.BAD_DATA_FILE, message, advice, Source(str(path), line))) from None


class _Layout(NamedTuple):
    line: int  # of the header
    delimiter: str
    is_spaced: bool  # a space follows each delimiter, and is no part of the value


@dataclass
class Csv:
    path: Path  # as the user gave it
    quality: Quality
    header: list[str] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)  # what was assumed

    def tidy(self, source: Path, clean: Path) -> None:
        """Writes the rows of data in UTF-8, with commas and quotes."""
        csv.field_size_limit(LONGEST_FIELD)
        encoding = self._encoding(source)
        with source.open(encoding=encoding, newline="") as file, clean.open("w", encoding="utf-8", newline="") as out:
            layout = self._layout(file)
            file.seek(0)
            rows = self._rows(file, layout)
            self.header = self._names(*next(rows))
            rows = self._even(self._filled(rows), layout.delimiter)
            rows = self._with_points(rows) if layout.delimiter == ";" else rows
            csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(row for _, row in rows)

    def _note(self, level: Level, line: int, message: str, advice: str | None = None) -> None:
        self.notes.append(Finding(codes.BAD_DATA_FILE, level, message, advice, source=Source(str(self.path), line)))

    def _encoding(self, source: Path) -> str:
        with source.open("rb") as file:
            encoding = stated_encoding(file.read(4))
        line = _first_undecodable(source, encoding or "utf-8")
        if line is None:
            return encoding or "utf-8"
        with source.open(encoding="latin-1") as text:
            if encoding or any(_NOT_WESTERN.search(each) for each in text):
                name = "UTF-16" if encoding and "16" in encoding else "UTF-8"
                refuse(self.path, line, f"It is not {name} text.", SAVE_AGAIN)
        advice = "If it is in another encoding, save it as CSV in UTF-8."
        self._note(Level.WARNING, line, "It is not UTF-8 text, and was read as Windows-1252.", advice)
        return _WESTERN

    def _layout(self, file: TextIO) -> _Layout:
        """The header is the first row, unless a later one names most of the contract's columns."""
        blank = " \r\n" + _DELIMITERS
        filled = ((number, text) for number, text in enumerate(file, 1) if text.strip(blank))
        lines = dict(islice(filled, _LINES_SEARCHED))
        delimiters = _DELIMITERS
        if lines and (stated := _SEP_LINE.match(lines[min(lines)])):
            delimiters = stated[1]
            del lines[min(lines)]
        if not lines:
            refuse(self.path, 1, "It is empty, with not even a header.", SAVE_AGAIN)
        first = min(lines)
        if "\0" in lines[first] or _JSON.match(lines[first]):
            refuse(self.path, first, "It is not UTF-8 text." if "\0" in lines[first] else "It is JSON.", SAVE_AGAIN)
        needed = self.quality.needed.keys()

        def fields(line: int, delimiter: str) -> list[str]:
            # A header is short, and a longer field than the reader's limit would fail here.
            text = lines[line][:LONGEST_FIELD]
            return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))

        def named(line: int, delimiter: str) -> int:
            return len(needed & {fold(self._name(each)) for each in fields(line, delimiter)})

        parted = {n: max(delimiters, key=lambda each: (named(n, each), len(fields(n, each)))) for n in lines}
        line = max(lines, key=lambda each: named(each, parted[each]))
        line = line if 2 * named(line, parted[line]) > len(needed) else first
        delimiter = parted[line]
        if line != first:
            widths = (sum(map(bool, fields(each, delimiter))) for each in lines if each < line)
            if 2 * max(widths) > len(fields(line, delimiter)):
                message = f"Line {line} looks like the header, and the rows above it may be data."
                refuse(self.path, first, message, "Delete them, or move the header to the top.")
            self._note(Level.NOTE, first, f"The header is on line {line}, and the lines above it were skipped.")
        gaps = lines[line].rstrip().rstrip(delimiter).split(delimiter)[1:]
        return _Layout(line, delimiter, bool(gaps) and all(each.startswith(" ") for each in gaps))

    def _rows(self, file: TextIO, layout: _Layout) -> Iterator[_Row]:
        text = islice(file, layout.line - 1, None)
        reader = csv.reader(text, delimiter=layout.delimiter, skipinitialspace=layout.is_spaced, strict=True)
        line = layout.line
        try:
            for row in reader:
                yield line, row
                line = layout.line + reader.line_num
        except csv.Error as problem:
            refuse(self.path, line, f"This row is not CSV: {problem}.", "Close each quote, and double one in a value.")

    def _name(self, text: str) -> str:
        """macOS writes an accent as a character of its own, and joined files keep each one's byte order mark."""
        name = text.lstrip("\ufeff").strip()
        return name if fold(name) in self.quality.known else unicodedata.normalize("NFC", name)

    def _names(self, line: int, row: list[str]) -> list[str]:
        names = list(map(self._name, row))
        seen: dict[str, int] = {}
        for position, name in enumerate(names, 1):
            if name and seen.setdefault(fold(name), position) != position:
                message = f"The header has a name twice, in fields {seen[fold(name)]} and {position}"
                advice = "Rename one, or add the header if it is missing."
                refuse(self.path, line, f"{message}; case makes no difference.", advice)
        # Were it a row of data, its values would be printed as the names of columns.
        needed = self.quality.needed
        if len(needed) > 1 and seen.keys().isdisjoint(needed):
            advice = f"Start it with a header that names them, such as {','.join(list(needed.values())[:3])}."
            refuse(self.path, line, "Its first row names none of the contract's columns.", advice)
        if (known := self.quality.known.union(needed)) and known.isdisjoint(seen):
            return [name and f"field {position}" for position, name in enumerate(names, 1)]
        return names

    def _filled(self, rows: Iterator[_Row]) -> Iterator[_Row]:
        """Without blank rows, but for a single column, which has no other way to write NULL."""
        is_single = len(self.header) == 1
        gaps: list[_Row] = []
        first_bare = bare = 0
        for line, row in rows:
            if "".join(row).strip() or (is_single and len(row) == 1):
                if gaps:
                    yield from gaps
                    gaps = []
                yield line, row
            elif is_single:
                gaps.append((line, [""]))
            elif len(row) > 1:
                first_bare, bare = first_bare or line, bare + 1
        if bare:
            self._note(Level.NOTE, first_bare, f"{bare:,} row(s) with every field empty were skipped.")

    def _even(self, rows: Iterator[_Row], delimiter: str) -> Iterator[_Row]:
        """As wide as the header. Empty fields at the end are let go, unless a bare delimiter may have made them."""
        width = len(self.header)
        last = max((position for position, name in enumerate(self.header, 1) if name), default=width)
        quote = f"Put a value that holds {delimiter!r} in double quotes"
        widths: dict[int, int] = {}  # the first line of each
        for line, row in rows:
            if len(row) not in widths:
                widths[len(row)] = line
                if len(row) < last:
                    message = f"This row has {len(row)} field(s), and the header has {last}."
                    refuse(self.path, line, message, "Add the missing fields, or delete the row if it is not data.")
                if len(widths) > 1 and (most := max(widths)) > width:
                    message = f"This row has {most} field(s), and the header has {width}."
                    refuse(self.path, widths[most], message, f"{quote}.")
            if len(row) > last and "".join(row[last:]).strip():
                message = f"This row has {len(row)} field(s), and the header names {last}."
                refuse(self.path, line, message, f"{quote}, or name the column.")
            if last > 1 and row[last - 1] == self.header[last - 1] and self._is_header(row[:last]):
                refuse(self.path, line, "This row repeats the header.", "Delete it, or check each file on its own.")
            yield line, row if len(row) == width else (row + [""] * width)[:width]

    def _is_header(self, row: list[str]) -> bool:
        return list(map(self._name, row)) == self.header[: len(row)]

    def _with_points(self, rows: Iterator[_Row]) -> Iterator[_Row]:
        """Where semicolons part the fields, a comma in a number is its decimal mark."""
        types = self.quality.types
        kinds = (category(types.get(fold(name))) for name in self.header)
        positions = [
            position for position, kind in enumerate(kinds) if kind in (TypeCategory.DECIMAL, TypeCategory.FLOAT)
        ]
        marks: set[str] = set()
        doubtful: tuple[int, str] | None = None
        for line, row in rows:
            for position in positions:
                if found := _FRACTION.fullmatch(row[position]):
                    marks.add(found[1])
                    if doubtful is None and _MAYBE_THOUSANDS.fullmatch(row[position]):
                        doubtful = line, self.header[position]
                    row[position] = row[position].replace(",", ".")
            if doubtful and len(marks) > 1:
                message = f"Its numbers have both points and commas, so the mark in '{doubtful[1]}' may part thousands."
                refuse(self.path, doubtful[0], message, "Write one decimal mark throughout, and none for thousands.")
            yield line, row


def _first_undecodable(source: Path, encoding: str) -> int | None:
    try:
        with source.open(encoding=encoding, newline="") as file:
            while file.read(2**20):
                pass
    except UnicodeError:
        with source.open(encoding=encoding, errors="replace") as file:
            return next((number for number, text in enumerate(file, 1) if "\ufffd" in text), 1)
    return None

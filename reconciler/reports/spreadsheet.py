"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import json
from collections.abc import Iterable

from reconciler.reports.terminal import escape


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> str:
    """On one line, and never a formula to a spreadsheet."""
    if isinstance(value, list):
        value = "; ".join(map(str, value))
    elif isinstance(value, dict):
        value = json.dumps(value, ensure_ascii=False) if value else None
    text = "" if value is None else escape(str(value))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

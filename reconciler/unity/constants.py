"""Reads a constant argument from the REST API. Whether it keeps its quotes there is unverified."""

import re

from reconciler.model.constants import Constant

_TEXT = re.compile(r"""'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)\"""", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "0": "\0", "Z": "\x1a", "%": "\\%", "_": "\\_"}


def read_constant(sql: str) -> Constant:
    if (quoted := _TEXT.fullmatch(sql)) and not re.search(r"\\([uU]|\d\d)", sql.replace("\\\\", "")):
        text = quoted[1] or quoted[2] or ""
        return Constant(re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text, flags=re.DOTALL))
    if sql.lower() in ("true", "false"):
        return Constant(sql.lower())
    # These would mean something else in quotes: NULL, DATE'2026-01-01', a call, 10L.
    return Constant(sql, is_sql=bool(re.search(r"""(?i)^null$|['"(]|^-?[\d.]+(e[-+]?\d+|bd|[lsydf])$""", sql)))

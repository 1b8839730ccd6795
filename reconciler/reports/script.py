"""Statements as a SQL script that is also safe to print."""

import re
from collections.abc import Iterable
from itertools import groupby

from reconciler.model.names import UNPRINTABLE
from reconciler.model.sql_text import COMMENT, QUOTED
from reconciler.reports.terminal import escape

_NOT_CODE = re.compile(f"{QUOTED}|{COMMENT}", re.DOTALL)


def script(statements: Iterable[tuple[str, str]], environment: str | None) -> str:
    """`statements` are (table, statement)."""
    scope = f" for environment {comment(environment)}" if environment else ""
    lines = [f"-- Everything declared{scope}, in the forms that plain tables take."]
    for table, own in groupby(statements, key=lambda pair: pair[0]):
        lines += ["", f"-- {comment(table)}", *(f"{printable(statement)};" for _, statement in own)]
    return "\n".join(lines) + "\n"


def comment(text: str) -> str:
    # A backslash at the end would carry the comment over to the next line.
    return escape(text).replace("${", "$\\{").rstrip("\\")


def printable(statement: str) -> str:
    """In a literal, an escape reads back the same. Outside one, only a function's body has line breaks."""
    return re.sub(r"\n(\s*)::", r"\n\1/**/::", _NOT_CODE.sub(_escaped, statement))


def _escaped(match: re.Match[str]) -> str:
    if not match.group().startswith("'"):
        return match.group()
    return UNPRINTABLE.sub(lambda found: f"\\u{ord(found.group()):04x}", match.group()).replace("##[", "##\\u005b")

"""Statements as a SQL script that is also safe to print."""

import re
from collections.abc import Iterable
from itertools import groupby

from reconciler.model.names import UNPRINTABLE
from reconciler.reports.terminal import escape

_NAME_OR_LITERAL = re.compile(r"`[^`]*`|'(?:\\.|[^'\\])*'")


def script(statements: Iterable[tuple[str, str]], environment: str | None) -> str:
    """`statements` are (table, statement)."""
    scope = f" for environment {_comment(environment)}" if environment else ""
    lines = [f"-- Everything declared{scope}, in the forms that plain tables take."]
    for table, own in groupby(statements, key=lambda pair: pair[0]):
        lines += ["", f"-- {_comment(table)}", *(f"{_printable(statement)};" for _, statement in own)]
    return "\n".join(lines) + "\n"


def _comment(text: str) -> str:
    # A backslash at the end would carry the comment over to the next line.
    return escape(text).replace("${", "$\\{").rstrip("\\")


def _printable(statement: str) -> str:
    """Names cannot hold these characters, so they are in literals, where the escape reads back the same."""
    printable = UNPRINTABLE.sub(lambda match: f"\\u{ord(match.group()):04x}", statement)
    return _NAME_OR_LITERAL.sub(_without_workflow_command, printable)


def _without_workflow_command(match: re.Match[str]) -> str:
    return match.group().replace("##[", "##\\u005b") if match.group().startswith("'") else match.group()

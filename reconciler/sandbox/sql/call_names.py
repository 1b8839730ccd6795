"""The names by which functions were called, which sqlglot replaces with its own."""

from collections.abc import Iterator
from contextlib import suppress

import sqlglot
from sqlglot import exp
from sqlglot.dialects.databricks import Databricks

from reconciler.sandbox.sql.cursor import Cursor

_KEY = "written_name"
_KNOWN = {*Databricks.parser_class.FUNCTIONS, *Databricks.parser_class.FUNCTION_PARSERS} - {"CAST", "TRY_CAST"}


def written_name(node: exp.Expr) -> str | None:
    name: str | None = node.meta.get(_KEY)
    return name


def record_names(tree: exp.Expr, text: str) -> None:
    calls = dict(_calls(text))
    unplaced = []
    for node in tree.walk():
        if call := calls.pop(node.meta.get("start", -1), None):
            node.meta[_KEY] = _name(call)
        elif isinstance(node, exp.Func):
            unplaced.append(node)
    # sqlglot keeps no position for calls with a grammar of their own, so those are recognised by their trees.
    names = {}
    for call in set(calls.values()):
        with suppress(Exception):  # a keyword or type before a bracket, and no call after all
            names[sqlglot.parse_one(call, dialect="databricks")] = _name(call)
    for node in unplaced if names else ():
        if node in names:
            node.meta[_KEY] = names[node]


def _calls(text: str) -> Iterator[tuple[int, str]]:
    """Where each call of a function that sqlglot knows starts, and its text."""
    cursor = Cursor.over(text)
    before_brackets = []
    while not cursor.at_end:
        token = cursor.take()
        if cursor.at("("):
            before_brackets.append(token)
        elif cursor.at(")") and before_brackets:
            word = before_brackets.pop()
            if word.kind == "word" and word.value.upper() in _KNOWN:
                yield word.start, text[word.start : cursor.peek().end]


def _name(call: str) -> str:
    return call.partition("(")[0].strip().lower()

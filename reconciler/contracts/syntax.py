"""Says in the user's terms why a file is not YAML, or is not the YAML that it looks like."""

import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from typing import Any

import yaml

from reconciler.contracts.document import Map, Seq
from reconciler.contracts.text import UnreadableError
from reconciler.model import codes
from reconciler.model.findings import Source

# Pasted from a web page, these look like indentation and are a part of the key.
_FALSE_SPACES = "\u00a0\u2000-\u200b\u202f\u205f\u3000\ufeff"
_FALSE_INDENT = re.compile(rf"^[ -]*+([{_FALSE_SPACES}])", re.MULTILINE)
_FALSE_SEPARATOR = re.compile(rf"^[ -]*+(?:[\w-]++:?)?([{_FALSE_SPACES}])", re.MULTILINE)
_SIGNS = (
    (re.compile(r"^<{7} ", re.MULTILINE), "The file holds an unresolved merge.", "Resolve it, and remove the markers."),
    (re.compile(r"^```", re.MULTILINE), "The file holds a Markdown code fence.", "Remove the lines with ```."),
    (re.compile(r"^ *+//", re.MULTILINE), "Neither JSON nor YAML has // comments.", "Remove it; YAML takes #."),
)
_ADVICE = (
    ("tab", "Indent with spaces, not tabs."),
    ("cannot start any token", "Indent with spaces, not tabs, and put a value that starts with @, ` or % in quotes."),
    ("mapping values are not allowed", "Check the indentation, and put a value that holds ': ' in quotes."),
    ("escape", "Inside double quotes a backslash starts an escape; use single quotes."),
    ("quoted scalar", "Close the quote."),
    ("flow", "Close the bracket, and separate its items with commas."),
)


def explained(problem: yaml.MarkedYAMLError, text: str, language: str) -> UnreadableError:
    for sign, message, advice in _SIGNS:
        if found := sign.search(text):
            return UnreadableError(codes.SYNTAX, _line_of(found), message, advice)
    cause = " ".join(filter(None, (problem.problem, problem.context)))
    line = problem.problem_mark.line + 1 if problem.problem_mark else 1
    if problem.context_mark and ("quoted" in cause or "flow" in cause or "simple key" in cause):
        line = problem.context_mark.line + 1  # the parser notices these late; the cause is where they began
    line = min(line, text.rstrip().count("\n") + 1)
    if (found := _FALSE_SEPARATOR.search(text)) and _line_of(found) <= line and _is_the_cause(found, problem):
        return _false_space(found[1], _line_of(found))
    advice = next((fix for sign, fix in _ADVICE if sign in cause), "Check the indentation and the colons.")
    return UnreadableError(codes.SYNTAX, line, f"Not valid {language}: {cause}.", advice)


def refuse_false_indents(document: Map, text: str) -> None:
    """Where other tools' keys pass, a mask indented so would pass for one of theirs."""
    if not text.isascii() and _FALSE_INDENT.search(text):
        for key, source in _keys(document):
            if found := _FALSE_INDENT.match(key):
                raise _false_space(found[1], source.line)


def _is_the_cause(found: re.Match[str], problem: yaml.MarkedYAMLError) -> bool:
    """Inside a description it is only text, and the same error remains without it."""
    try:
        deque(yaml.parse(found.string.replace(found[1], " "), getattr(yaml, "CBaseLoader", yaml.BaseLoader)), maxlen=0)
    except yaml.YAMLError as other:
        return _place(other) != _place(problem)
    return True


def _place(problem: yaml.YAMLError) -> object:
    mark = getattr(problem, "problem_mark", None)
    return mark and mark.line


def _keys(node: Any) -> Iterator[tuple[str, Source]]:
    if isinstance(node, Map):
        yield from node.sources.items()
    for child in node.values() if isinstance(node, Map) else node if isinstance(node, Seq) else ():
        yield from _keys(child)


def _false_space(character: str, line: int) -> UnreadableError:
    message = (
        f"The line has a {unicodedata.name(character).lower()} (U+{ord(character):04X}), which is no space to YAML."
    )
    return UnreadableError(codes.SYNTAX, line, message, "Replace each with a plain space.")


def _line_of(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start()) + 1

"""A SQL function as code, and what can be told from its text without running it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from reconciler.model.names import UNPRINTABLE, FullName, name_parts
from reconciler.model.sql_text import COMMENT, QUOTED

PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*:\s*(.*?)\s*\}\}")

_NAME = r"(?:`(?:[^`]|``)+`|\w+)"
_CALL = re.compile(rf"((?:{_NAME}\.){{0,2}}{_NAME})\s*\(")
_QUOTED_OR_COMMENT = re.compile(f"{QUOTED}|({COMMENT})", re.DOTALL)


class Parameter(NamedTuple):
    name: str
    type: str


@dataclass(frozen=True, slots=True)
class Definition:
    parameters: tuple[Parameter, ...]
    returns: str
    body: str
    comment: str | None = None  # in a contract, None leaves it as it is

    @property
    def signature(self) -> str:
        return f"({', '.join(map(' '.join, self.parameters))}) returns {self.returns}"

    @property
    def types(self) -> tuple[str, ...]:
        return (*(parameter.type for parameter in self.parameters), self.returns)


class FunctionTest(NamedTuple):
    """One of a function's `tests`. Values are text to be cast, or None for NULL."""

    user: str | None
    groups: tuple[str, ...]
    arguments: tuple[str | None, ...]
    expected: str | None


def without_outer_comments(body: str) -> str:
    """Databricks may or may not keep a comment before or after the expression."""
    blanked = _QUOTED_OR_COMMENT.sub(lambda match: (" " if match[1] else "x") * len(match[0]), body)
    return body[len(blanked) - len(blanked.lstrip()) : len(blanked.rstrip())]


def body_error(body: str) -> tuple[str, str] | None:
    """Why it cannot stand after RETURN and read back as written, and the fix."""
    if "${" in body:
        return "holds '${', which a warehouse may replace with a variable's value", "In a literal, write it as $\\{."
    if UNPRINTABLE.search(re.sub(r"\r?\n|\t", "", body)) or "##[" in body:
        return (
            "holds a control or invisible character, or '##['",
            "In a literal, write it as an escape such as \\u005b.",
        )
    bare = _QUOTED_OR_COMMENT.sub(lambda match: "\0" if match[1] else "x", body).strip()
    if not bare.strip("\0 \t\r\n"):
        return "is empty", "Write the expression that it returns."
    if bare[0] == "\0" or bare[-1] == "\0":
        return "starts or ends with a comment, which may not be kept", "Move it inside, or make it a YAML comment."
    if re.search(r"""['"`]|/\*""", bare):
        return "has a quote or a comment that is not closed", "Close it. Inside a literal, write a quote as \\'."
    if ";" in bare:
        return "holds a semicolon", "Write one expression, with no semicolon."
    if re.match(r"return\b", bare, re.IGNORECASE):
        return "starts with RETURN", "Write only the expression."
    if bare.count("(") != bare.count(")"):
        return "has a parenthesis that is not matched", "Close it."
    return None


def callees(caller: FullName, body: str) -> set[FullName]:
    """Every name that it may call. Built-in functions come out as names in its own schema, where there are none."""
    calls = (name_parts(match[1]) for match in _CALL.finditer(body))
    return {FullName.of((*caller.path[: 3 - len(parts)], *parts), caller.type) for parts in calls if len(parts) <= 3}


def with_callers(function: FullName, definitions: Mapping[FullName, Definition]) -> set[FullName]:
    """Itself, and every function whose result depends on it."""
    calls = {name: callees(name, definition.body) for name, definition in definitions.items()}
    found = {function}
    while more := {name for name, called in calls.items() if name not in found and called & found}:
        found |= more
    return found


def in_waves(bodies: Mapping[FullName, str]) -> list[list[FullName]]:
    """Each wave calls only into earlier ones. Functions that call in a circle come last, for the server to refuse."""
    sorter = TopologicalSorter({name: (callees(name, body) & bodies.keys()) - {name} for name, body in bodies.items()})
    with suppress(CycleError):
        sorter.prepare()
    waves: list[list[FullName]] = []
    while ready := sorted(sorter.get_ready()):
        waves.append(ready)
        sorter.done(*ready)
    circling = sorted(set(bodies).difference(*waves))
    return [*waves, circling] if circling else waves

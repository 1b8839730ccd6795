"""Reads a function's definition and its tests."""

import re
from collections.abc import Iterator

from reconciler.contracts.document import Map, as_text
from reconciler.contracts.ready_masks import ready_mask
from reconciler.contracts.scope import Scope
from reconciler.model import codes
from reconciler.model.contract import Declared
from reconciler.model.findings import Source
from reconciler.model.functions import PLACEHOLDER, Definition, FunctionTest, Parameter, body_error
from reconciler.model.names import fold
from reconciler.model.ready_masks import PARAMETER
from reconciler.model.types import normal_type, type_error


def read_function(
    document: Map, scope: Scope, *, intact: bool
) -> tuple[Declared[Definition], tuple[tuple[FunctionTest, Source], ...]]:
    description = document.get("description")
    comment = description and description.rstrip()
    tests: list[FunctionTest] = []
    if "mask" in document:
        source = document.at("mask")
        data_type, body, tests = ready_mask(
            document, _type(document, "type", scope) if "type" in document else None, scope
        )
        definition = Definition((Parameter(PARAMETER, data_type),), data_type, body, comment)
    else:
        source = document.at("body")
        definition = _written_out(document, comment, scope)
    own = _tests(document, len(definition.parameters), scope, intact=intact)
    return Declared(definition, source), (*((test, source) for test in tests), *own)


def _written_out(document: Map, comment: str | None, scope: Scope) -> Definition:
    for key in ("except", "type"):
        if key in document:
            message = f"'{key}' goes with 'mask', and does nothing beside a 'body'."
            scope.problems.error(codes.BAD_FUNCTION, document.at(key), message, "Remove it, or use a ready mask.")
    source = document.at("body")
    parameters: list[Parameter] = []
    for entry in document.entries("parameters"):
        scope.check_identifier("parameter", entry["name"], entry.at("name"))
        if any(fold(other.name) == fold(entry["name"]) for other in parameters):
            message = f"Two parameters are named '{entry['name']}'."
            scope.problems.error(codes.DUPLICATE_KEY, entry.at("name"), message, "Rename one.")
        parameters.append(Parameter(entry["name"], _type(entry, "type", scope)))
    body = PLACEHOLDER.sub(lambda match: _renamed(match, source, scope), document.text("body") or "").strip()
    if problem := body_error(body):
        scope.problems.error(codes.BAD_FUNCTION, source, f"The body {problem[0]}.", problem[1])
    return Definition(tuple(parameters), _type(document, "returns", scope), body, comment)


def _tests(document: Map, taken: int, scope: Scope, *, intact: bool) -> Iterator[tuple[FunctionTest, Source]]:
    for entry in document.entries("tests"):
        arguments = tuple(map(as_text, entry.get("arguments") or ()))
        if intact and len(arguments) != taken:
            message = f"The function takes {taken} argument(s), but the test gives {len(arguments)}."
            scope.problems.error(codes.BAD_SIGNATURE, entry.at("arguments"), message, "Give one each; null is NULL.")
        groups = tuple(scope.principal(*each) for each in entry.names("groups"))
        user = scope.principal(entry["user"], entry.at("user")) if "user" in entry else None
        yield FunctionTest(user, groups, arguments, entry.text("expect")), entry.source


def _type(holder: Map, key: str, scope: Scope) -> str:
    text = normal_type(holder[key])
    if problem := type_error(text):
        advice = 'Write one type, such as string, boolean or "decimal(12,2)".'
        scope.problems.error(codes.BAD_FUNCTION, holder.at(key), f"{holder[key]!r} {problem}.", advice)
    return text


def _renamed(match: re.Match[str], source: Source, scope: Scope) -> str:
    """It lands in the author's own quotes, whichever those are, so it may hold nothing that ends them."""
    kind, name = match.groups()
    if kind not in ("principal", "catalog") or not name:
        advice = "Write {{ principal:NAME }} or {{ catalog:NAME }}."
        scope.problems.error(codes.BAD_FUNCTION, source, f"The body has the unknown placeholder {match[0]}.", advice)
        return "x"
    renamed = scope.principal(name, source) if kind == "principal" else scope.catalog(name.lower(), source)
    if re.search(r"""['"`\\]""", renamed):
        message = f"{match[0]} stands for {renamed!r}, which holds a quote or a backslash."
        scope.problems.error(codes.BAD_FUNCTION, source, message, "Write that name out, quoted as SQL.")
        return "x"
    return renamed

"""Turns a function file's `mask` into an ordinary definition, with its tests."""

import re

from reconciler.contracts.document import Map
from reconciler.contracts.scope import Scope
from reconciler.model import codes
from reconciler.model.functions import FunctionTest
from reconciler.model.names import EVERYONE, fold
from reconciler.model.ready_masks import PARAMETER, READY_MASKS
from reconciler.model.spelling import suggest
from reconciler.sql.quoting import literal

_TAKES_A_DIGIT = re.compile(r"string|boolean|(tiny|small|big)?int|float|double")


def ready_mask(document: Map, data_type: str | None, scope: Scope) -> tuple[str, str, list[FunctionTest]]:
    """Its type, its body and its tests."""
    name, problems = document["mask"], scope.problems
    for key in ("parameters", "returns", "body"):
        if key in document:
            message = f"A ready mask brings its own '{key}'."
            problems.error(codes.BAD_FUNCTION, document.at(key), message, f"Remove either '{key}' or 'mask'.")
    if name is None:
        advice = 'For the mask that shows NULL, write `mask: "null"` with the quotes.'
        problems.error(codes.BAD_VALUE, document.at("mask"), "'mask' is empty.", advice)
    elif name not in READY_MASKS:
        advice = suggest(name, READY_MASKS) or f"Use one of: {', '.join(READY_MASKS)}."
        problems.error(codes.BAD_VALUE, document.at("mask"), f"There is no ready mask {name!r}.", advice)
    mask = READY_MASKS.get(name, READY_MASKS["null"])
    data_type = data_type or (*mask.types, "string")[0]
    if mask.types and data_type not in mask.types:
        message = f"The mask '{name}' takes {' or '.join(mask.types)}, and not {data_type}."
        problems.error(codes.BAD_FUNCTION, document.at("type"), message, 'The mask "null" takes any type.')

    groups = sorted({scope.principal(*each) for each in document.names("except")})
    if EVERYONE in map(fold, groups):
        message = f"With '{EVERYONE}' under 'except', the mask hides nothing."
        problems.error(codes.BAD_FUNCTION, document.at("except"), message, "Name the groups that see the value.")
    body = mask.hides.format(type=data_type)
    if groups:
        is_spared = " OR ".join(f"is_account_group_member({literal(group)})" for group in groups)
        body = f"CASE WHEN {is_spared} THEN {PARAMETER} ELSE {body} END"

    cases = mask.cases if mask.types or _TAKES_A_DIGIT.fullmatch(data_type) else ((None, None),)
    tests = [FunctionTest(None, (), (value,), shown) for value, shown in cases]
    tests += (FunctionTest(None, (group,), cases[0][:1], cases[0][0]) for group in groups)
    return data_type, body, tests

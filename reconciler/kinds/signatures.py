"""Checks a mask's, filter's or policy's function against the columns that it would be given."""

import re
from collections.abc import Iterator, Sequence

from reconciler.kinds.subject import Subject
from reconciler.model import codes
from reconciler.model.constants import Constant
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import FullName, fold
from reconciler.model.policies import ROW_FILTER, Policy
from reconciler.model.state import Absent, Binding, LiveObject, Signature

_FAMILIES = {
    "text": ("string", "varchar", "char"),
    "number": (
        "tinyint",
        "smallint",
        "int",
        "bigint",
        "byte",
        "short",
        "integer",
        "long",
        "decimal",
        "float",
        "double",
    ),
    "time": ("date", "timestamp", "timestamp_ntz"),
}
_SPELLINGS = (
    dict.fromkeys(_FAMILIES["number"], r"[-+]?[0-9]+")
    | dict.fromkeys(("decimal", "float", "double"), r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
    | dict.fromkeys(_FAMILIES["time"], r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T].+)?")
    | {"boolean": "true|false"}
)

CAST_ADVICE = "A cast that fails breaks queries, or lets a filter pass every row. Use a function of that type."


def function_findings(
    subject: Subject, column: str | None, wanted: Binding, source: Source, *, differs: bool
) -> Iterator[Finding]:
    passed = len(wanted.arguments) + (column is not None)
    advice = "Correct 'columns'." if column is None else "The masked column goes first, then 'using_columns'."
    yield from _call_findings(subject, wanted.function, (passed, advice), column is None, source, differs, column)
    masked = [] if column is None else [column]
    yield from _uncastable(subject, wanted.function, [*masked, *wanted.arguments], source, differs, column)
    signature = subject.signature(wanted.function)
    if (
        differs
        and isinstance(signature, Signature)
        and (found := type_mismatch(subject.actual, column, wanted, signature))
    ):
        # Databricks casts, and whether that works depends on the values. A contract's own function is simply fixed.
        name, message = found
        if signature.declared:
            yield subject.obstacle(
                codes.BAD_SIGNATURE, message, source, CAST_ADVICE, name, blocking=subject.access.enforced
            )
        else:
            yield subject.finding(codes.TYPE_MISMATCH, Level.WARNING, message, source, CAST_ADVICE, name)


def policy_function_findings(subject: Subject, wanted: Policy, source: Source, *, differs: bool) -> Iterator[Finding]:
    if wanted.function is not None:
        passed = len(wanted.arguments), "It gets the column that 'match' finds, then one for each item of 'using'."
        yield from _call_findings(subject, wanted.function, passed, wanted.type == ROW_FILTER, source, differs, None)
        yield from _uncastable(subject, wanted.function, wanted.arguments, source, differs, None)


def _uncastable(
    subject: Subject, function: FullName, arguments: Sequence[object], source: Source, differs: bool, column: str | None
) -> Iterator[Finding]:
    """Unlike a column's values, a constant is known now."""
    signature = subject.signature(function)
    for each, taken in zip(
        arguments, signature.parameter_types if isinstance(signature, Signature) else (), strict=False
    ):
        if isinstance(each, Constant) and not re.fullmatch(
            _SPELLINGS.get(re.split(r"\W", taken)[0], "(?s).*"), each.text
        ):
            message = f"{function} takes {taken} where it would be given the {each}."
            blocking = differs and subject.access.enforced
            yield subject.obstacle(
                codes.BAD_SIGNATURE, message, source, "Write a value of that type.", column, blocking=blocking
            )


def type_mismatch(
    table: LiveObject, column: str | None, binding: Binding, signature: Signature
) -> tuple[str, str] | None:
    """The first column of another family of types than the function has for it, and that in words."""
    arguments = binding.arguments if column is None else [column, *binding.arguments]
    pairs = [(name, "takes", taken) for name, taken in zip(arguments, signature.parameter_types, strict=False)]
    if column is not None:
        pairs.insert(0, (column, "returns", signature.returns or ""))
    for name, verb, theirs in pairs:
        if isinstance(name, Constant):
            continue
        ours = table.column_types.get(fold(name))
        if ours and theirs and theirs != "variant" and _family(ours) != _family(theirs):
            return name, f"The column '{name}' is {ours}, but {binding.function} {verb} {theirs}."
    return None


def _call_findings(
    subject: Subject,
    function: FullName,
    arguments: tuple[int, str],
    is_filter: bool,
    source: Source,
    differs: bool,
    column: str | None,
) -> Iterator[Finding]:
    """`arguments` is how many it would be given, and the advice if that is wrong."""
    signature, (passed, advice) = subject.signature(function), arguments
    blocking = differs and subject.access.enforced
    if signature is Absent.MISSING:
        message = f"The function {function} does not exist" + ("." if differs else ", so queries fail.")
        advice = "Create it, declare it in a .function.yaml file, or correct the name."
        yield subject.obstacle(codes.UNKNOWN_FUNCTION, message, source, advice, column, blocking=blocking)
    elif isinstance(signature, Absent):
        message = f"The caller could not read the function {function}, so its parameters were not checked."
        yield subject.finding(codes.UNCONFIRMED, Level.NOTE, message, source, None, column)
    elif signature is not None:
        if not signature.required <= passed <= signature.accepted:
            message = f"{function} takes {signature.accepted} argument(s), but would be given {passed}."
            yield subject.obstacle(codes.BAD_SIGNATURE, message, source, advice, column, blocking=blocking)
        if is_filter and signature.returns not in ("boolean", None):
            message = f"{function} returns {signature.returns}, but a row filter must return boolean."
            yield subject.obstacle(codes.BAD_SIGNATURE, message, source, "Use another function.", blocking=blocking)


def _family(data_type: str) -> str:
    base = re.split(r"\W", data_type)[0]
    return next((category for category, members in _FAMILIES.items() if base in members), base)

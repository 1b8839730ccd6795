"""Checks a mask's or filter's function against the columns that it would be given."""

import re
from collections.abc import Iterator

from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import fold
from reconciler.model.state import Absent, Binding, Signature
from reconciler.planning.subject import Subject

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


def function_findings(
    subject: Subject, column: str | None, wanted: Binding, source: Source, *, differs: bool, enforced: bool
) -> Iterator[Finding]:
    signature = subject.live.functions.get(wanted.function)
    blocking = differs and enforced
    if signature is Absent.MISSING:
        message = f"The function {wanted.function} does not exist" + ("." if differs else ", so queries fail.")
        advice = "Create it, or correct the name."
        yield subject.obstacle("unknown-function", message, source, advice, column, blocking=blocking)
    elif isinstance(signature, Absent):
        message = f"The caller could not read the function {wanted.function}, so its parameters were not checked."
        yield subject.finding("unconfirmed", Level.NOTE, message, source, None, column)
    elif signature is not None:
        passed = len(wanted.columns) + (column is not None)
        if not signature.required <= passed <= signature.accepted:
            message = f"{wanted.function} takes {signature.accepted} argument(s), but would be given {passed}."
            advice = "Correct 'columns'." if column is None else "The masked column goes first, then 'using_columns'."
            yield subject.obstacle("bad-signature", message, source, advice, column, blocking=blocking)
        if column is None and signature.returns not in ("boolean", None):
            message = f"{wanted.function} returns {signature.returns}, but a row filter must return boolean."
            yield subject.obstacle("bad-signature", message, source, "Use another function.", blocking=blocking)
        if differs:
            yield from _type_mismatches(subject, column, wanted, signature, source)


def _type_mismatches(
    subject: Subject, column: str | None, wanted: Binding, signature: Signature, source: Source
) -> Iterator[Finding]:
    """Only a warning: Databricks casts, and whether that works depends on the values."""
    arguments = wanted.columns if column is None else (column, *wanted.columns)
    pairs = [(name, "takes", taken) for name, taken in zip(arguments, signature.parameter_types, strict=False)]
    if column is not None:
        pairs.insert(0, (column, "returns", signature.returns or ""))
    for name, verb, theirs in pairs:
        ours = subject.table.column_types.get(fold(name))
        if ours and theirs and _family(ours) != _family(theirs):
            message = f"The column '{name}' is {ours}, but {wanted.function} {verb} {theirs}."
            advice = "A cast that fails breaks queries, or lets a filter pass every row. Use a function of that type."
            yield subject.finding("type-mismatch", Level.WARNING, message, source, advice, name)
            return


def _family(data_type: str) -> str:
    base = re.split(r"\W", data_type)[0]
    return next((family for family, members in _FAMILIES.items() if base in members), base)

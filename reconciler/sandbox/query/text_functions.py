"""The functions on text that need more than a template."""

import re

from reconciler.sandbox.errors import cannot_run_locally
from reconciler.sandbox.query.casts import cast, implicit, unify
from reconciler.sandbox.query.patterns import Pattern
from reconciler.sandbox.query.values import (
    BINARY,
    BOOLEAN,
    NULL,
    STRING,
    Value,
    fill,
    integer,
    refuses,
    text,
    typed,
)
from reconciler.sandbox.sql.types import VOID, array_type

# Outside these, Java's case mapping depends on context, changes the length or varies by version.
_UNUSUAL_CASE = r"[^\x00-\xde\xe0-\x{12f}\x{131}-\x{148}\x{14a}-\x{17f}\x{400}-\x{45f}\p{Lo}\p{S}\p{P}\p{N}\p{Z}]"
_MASKED = {"Lu": "X", "Ll": "x", "Nd": "n", "": None}


def case_template(function: str) -> str:
    refusal = refuses(f"{function} of letters with special case rules")
    return f"CASE WHEN regexp_matches(@0, '{_UNUSUAL_CASE}') THEN {refusal} ELSE {function}(@0) END"


def concat(*values: Value) -> Value:
    if values and all(value.type.family == "array" for value in values):
        arrays = unify(values)
        return fill(f"list_concat({', '.join(f'@{n}' for n in range(len(arrays)))})", arrays[0].type, *arrays)
    return typed(" || ".join(implicit(value, STRING).sql for value in values) or "''", STRING)


def concat_ws(separator: Value, *values: Value) -> Value:
    strings = array_type(STRING)
    lists = [each.sql if each.type == strings else f"[{implicit(each, STRING).sql}]" for each in values]
    items = typed(f"list_concat([], {', '.join(lists) or '[]'})", strings)
    return fill("coalesce(array_to_string(@1, @0), '')", STRING, implicit(separator, STRING), items)


def digest(function: str, value: Value) -> Value:
    return typed(f"{function}({implicit(value, BINARY).sql})", STRING)


def sha2(value: Value, length: Value) -> Value:
    if length.constant not in (0, 256):
        raise cannot_run_locally("sha2 with a length other than 256")
    return digest("sha256", value)


def mask(value: Value, *given: Value) -> Value:
    defaults = [NULL if each is None else text(each) for each in _MASKED.values()]
    branches = []
    for category, stand_in in zip(_MASKED, [*given, *defaults[len(given) :]], strict=True):
        character = stand_in.constant
        if stand_in != NULL and not (isinstance(character, str) and re.fullmatch("[ -\uffff]", character)):
            raise cannot_run_locally("mask with anything but one character or NULL as a replacement")
        test = rf"""regexp_matches("$char", '\p{{{category}}}')""" if category else "true"
        branches.append(f"""WHEN {test} THEN coalesce({stand_in.sql}, "$char")""")
    if value.type not in (STRING, VOID):
        raise cannot_run_locally(f"mask of a value of type {value.type.text}")
    characters = "regexp_extract_all(@0, '(?s).')"
    masked = f"""array_to_string(list_transform({characters}, lambda "$char": CASE {" ".join(branches)} END), '')"""
    # Spark masks each half of a surrogate pair.
    beyond = rf"regexp_matches(@0, '[\x{{10000}}-\x{{10ffff}}]') THEN {refuses('mask of characters beyond U+FFFF')}"
    return fill(f"CASE WHEN {beyond} ELSE coalesce({masked}, '') END", STRING, cast(value, STRING))


def like(value: Value, pattern: Value, escape: str, *, ignore_case: bool) -> Value:
    operands = [implicit(each, STRING) for each in (value, pattern)]
    if ignore_case:
        operands = [fill(case_template("lower"), STRING, each) for each in operands]
    if len(escape) != 1 or escape in "%_":
        raise cannot_run_locally("this ESCAPE character")
    code = f"\\x{{{ord(escape):x}}}"
    refusal = refuses("a LIKE pattern that escapes an ordinary character")
    valid = f"regexp_full_match(@1, '([^{code}]|{code}[%_{code}])*')"
    template = f"CASE WHEN {valid} THEN regexp_full_match(@0, {_like_as_regex(code)}) ELSE {refusal} END"
    return fill(template, BOOLEAN, *operands)


def rlike(value: Value, pattern: Value) -> Value:
    parsed = _pattern(pattern)
    return fill(parsed.guarded("regexp_matches(@0, @1)"), BOOLEAN, implicit(value, STRING), text(parsed.re2))


def regexp_extract(value: Value, pattern: Value, index: Value | None = None) -> Value:
    parsed, group = _pattern(pattern), (index or integer(1)).constant
    if not isinstance(group, int) or not 0 <= group <= min(parsed.groups, 9):
        raise cannot_run_locally("regexp_extract of a group that is not a literal, or that the pattern lacks")
    template = parsed.guarded(f"coalesce(regexp_extract(@0, @1, {group}), '')")
    return fill(template, STRING, implicit(value, STRING), text(parsed.re2))


def regexp_replace(value: Value, pattern: Value, replacement: Value) -> Value:
    parsed = _pattern(pattern)
    if parsed.can_be_empty and not _matches_once(str(pattern.constant)):
        raise cannot_run_locally("regexp_replace with a pattern that can match empty text")
    if not isinstance(replacement.constant, str):
        raise cannot_run_locally("regexp_replace with a replacement that is not a literal")
    arguments = (implicit(value, STRING), text(parsed.re2), text(parsed.replacement(replacement.constant)))
    return fill(parsed.guarded("regexp_replace(@0, @1, @2, 'g')"), STRING, *arguments)


def split(value: Value, pattern: Value) -> Value:
    parsed = _pattern(pattern)
    if parsed.can_be_empty or parsed.has_anchor:
        raise cannot_run_locally("split with a pattern that has an anchor or can match empty text")
    template = parsed.guarded("string_split_regex(@0, @1)")
    return fill(template, array_type(STRING), implicit(value, STRING), text(parsed.re2))


def _matches_once(java: str) -> bool:
    """The engines differ on an empty match that follows another match, which an anchor at the start rules out."""
    return java.startswith("^") and "|" not in java


def _pattern(pattern: Value) -> Pattern:
    if not isinstance(pattern.constant, str):
        raise cannot_run_locally("a regular expression that is not a literal")
    return Pattern(pattern.constant)


def _like_as_regex(escape: str) -> str:
    """DuckDB's LIKE with ESCAPE mistakes some patterns that end in an escape."""
    piece = """CASE "$piece" WHEN '%' THEN '.*' WHEN '_' THEN '.' ELSE regexp_escape(right("$piece", 1)) END"""
    pieces = f"""list_transform(regexp_extract_all(@1, '(?s){escape}?.'), lambda "$piece": {piece})"""
    return f"'(?s)' || coalesce(array_to_string({pieces}, ''), '')"

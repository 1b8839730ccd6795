"""Judges a partial mask, such as one with a regular expression, by running it on made-up values."""

import random
import re
import string
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from reconciler.analysis.sql.conditions import reference

if TYPE_CHECKING:
    from sqlglot.expressions import Expr


class Form(Enum):
    """What a column's values look like, as far as its PII type or its name says."""

    ANY = auto()
    EMAIL = auto()
    IP_ADDRESS = auto()
    DIGITS = auto()
    IDENTIFIER = auto()
    COORDINATE = auto()
    ALTERED = auto()  # on its way here, in a manner that is not followed

    @classmethod
    def of(cls, pii_type: str | None, name: str) -> "Form":
        words = name if pii_type in (None, "unknown", "other", "address", "location") else str(pii_type)
        return next((form for form, sign in _SIGNS.items() if re.fullmatch(f"(.*_)?({sign})", words.lower())), cls.ANY)


_SIGNS = {
    Form.EMAIL: "e_?mail(_address)?",
    Form.IP_ADDRESS: "ip(_addr(ess)?)?",
    Form.DIGITS: "phone(_number)?|ssn|credit_card|card_number",
    Form.IDENTIFIER: "national_id|tax_id|bank_account|device_id",
    Form.COORDINATE: "lat(itude)?|lng|lon(gitude)?",
}
# a, A, 9 and 語 stand for any character of their kind. What is in braces may be shown: a domain, or a network.
_EMAILS = (
    *("a" * length + "{@aaaaaaa.aaa}" for length in (5, 6, 8, 12)),
    *("a.aaaaa{@a9.aa}", "999999{@aa.aaa}", "Aaaaa9.AaaaAa_99999+語語語語語-aaaaa{@aa-aaaa.aa.aa}"),
)
_DIGITS = ("9999999999999999", "9999999", "999-99-9999", "+99 (999) 999 99.99")
_SHAPES = {
    Form.EMAIL: _EMAILS,
    Form.IP_ADDRESS: ("{999.999.999.}999", "{99.9.9.}9", "{999.99.9.}99"),
    Form.DIGITS: _DIGITS,
}
_ANY_SHAPE = (*_EMAILS, *_DIGITS, "Aaaaaaaa Aaaaaaaaaa", "語語語語語語", "AAAAAA999999")
_ALPHABETS = {"a": string.ascii_lowercase, "A": string.ascii_uppercase, "9": string.digits, "語": "語山川田中éßжя"}
# What these find depends on separators that a value of an unknown form may have.
_SEARCHING = {"splitpart", "regexpsplit", "substringindex", "regexpextract", "strposition"}


class Leak(NamedTuple):
    characters: int  # the most that the result depends on, of those that identify someone
    is_whole: bool  # each value stands in its result


def leak_of(node: "Expr", form: Form) -> Leak | None:
    """None unless it is made of text functions, constants and one column."""
    searches = [each for each in node.walk() if each.key in _SEARCHING]
    if form is Form.ALTERED or (form not in _SHAPES and any(each.text("delimiter") != "@" for each in searches)):
        return None
    chance = random.Random(repr(node))  # so that no expression can be fitted to the values
    characters, is_whole = 0, form in _SHAPES
    try:
        for shape in _SHAPES.get(form, _ANY_SHAPE):
            value, *others = _variants(shape, chance)
            result = _run(node, value)
            characters = max(characters, sum(_run(node, other) != result for other in others))
            is_whole &= value.lower() in str(result).lower()
    except (LookupError, TypeError, ValueError, AttributeError, re.error):
        return None
    return Leak(characters, is_whole)


def _variants(shape: str, chance: random.Random) -> Iterator[str]:
    """A value, and then one that differs from it for each character that must not be shown."""
    kinds = re.sub("[{}]", "", shape)
    value = [chance.choice(_ALPHABETS.get(kind, kind)) for kind in kinds]
    yield "".join(value)
    for at, kind in enumerate(re.sub("{(.*)}", lambda shown: " " * len(shown[1]), shape)):
        if kind in _ALPHABETS:
            yield "".join((*value[:at], chance.choice(_ALPHABETS[kind].replace(value[at], "")), *value[at + 1 :]))


def _run(node: "Expr", value: str) -> Any:
    from sqlglot import exp

    if reference(node):
        return value
    if node.key in ("literal", "rawstring"):
        return int(node.name) if node.is_number else node.name
    if node.key == "bracket":
        items, index = _run(node.this, value), _run(node.expressions[0], value)
        return items[index - 1 if node.args.get("source_offset") and index > 0 else index]
    given = {key: _run(each, value) for key, each in node.args.items() if isinstance(each, exp.Expr)}
    flags = {"is_left": node.args.get("is_left")} if node.key == "pad" else {}
    return _FUNCTIONS[node.key](*(_run(each, value) for each in node.expressions), **given, **flags)


def _substring(this: str, start: int, length: int = 2**31) -> str:
    first = start - 1 if start > 0 else len(this) + start if start else 0
    return this[max(first, 0) : max(first + length, 0)]


def _split_part(this: str, delimiter: str, part_index: int) -> str:
    parts = this.split(delimiter)
    return parts[part_index - (part_index > 0)] if abs(part_index) <= len(parts) else ""


def _substring_index(this: str, delimiter: str, count: int) -> str:
    return delimiter.join(this.split(delimiter)[:count] if count >= 0 else this.split(delimiter)[count:])


def _pattern(java: str) -> re.Pattern[str]:
    if re.search(r"&&|\[[^\]]*\[|--|\\[Zv]", java):  # Python reads these in another way
        raise ValueError(java)
    return re.compile(java, re.ASCII)


def _regexp_replace(this: str, expression: str, replacement: str) -> str:
    def filled(match: re.Match[str]) -> str:
        return re.sub(r"\\(.)|\$(\d)", lambda part: part[1] or match[int(part[2])] or "", replacement)

    return _pattern(expression).sub(filled, this)


def _regexp_extract(this: str, expression: str, group: int = 1) -> str:
    return (match[group] or "") if (match := _pattern(expression).search(this)) else ""


def _pad(this: str, expression: int, fill_pattern: str = " ", *, is_left: bool) -> str:
    fill = _repeat(fill_pattern, expression)[: max(expression - len(this), 0)]
    return (fill + this if is_left else this + fill)[: max(expression, 0)]


def _repeat(this: str, times: int) -> str:
    return str(this) * min(times, 100)


# By sqlglot's names for each function and its arguments. Any other fails the look-up or the call.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "paren": lambda this: this,
    "neg": lambda this: -this,
    "add": lambda this, expression: int(this) + int(expression),
    "sub": lambda this, expression: this - expression,
    "greatest": lambda *rest, this: max(this, *rest),
    "least": lambda *rest, this: min(this, *rest),
    "length": lambda this: len(this),
    "lower": lambda this: this.lower(),
    "upper": lambda this: this.upper(),
    "trim": lambda this: this.strip(" "),
    "concat": lambda *parts: "".join(parts),
    "dpipe": lambda this, expression: f"{this}{expression}",
    "left": lambda this, expression: this[: max(expression, 0)],
    "right": lambda this, expression: this[-expression:] if expression > 0 else "",
    "replace": lambda this, expression, replacement="": this.replace(expression, replacement) if expression else this,
    "strposition": lambda this, substr: this.find(substr) + 1,
    "regexpsplit": lambda this, expression: _pattern(expression).sub("\0", this).split("\0"),
    "substring": _substring,
    "splitpart": _split_part,
    "substringindex": _substring_index,
    "regexpreplace": _regexp_replace,
    "regexpextract": _regexp_extract,
    "pad": _pad,
    "repeat": _repeat,
}

"""The conditions of a policy: tests of tags, joined by AND, OR and NOT."""

from dataclasses import dataclass
from functools import lru_cache

from reconciler.sandbox.records import Tags
from reconciler.sandbox.sql.cursor import Cursor
from reconciler.sandbox.sql.tokens import string_literal


@dataclass(frozen=True)
class TagTest:
    key: str
    value: str | None  # None for any value

    def holds(self, tags: Tags) -> bool:
        return self.key in tags and self.value in (None, tags[self.key] or "")

    def tests(self) -> list["TagTest"]:
        return [self]

    def __str__(self) -> str:
        key = string_literal(self.key)
        return f"hasTag({key})" if self.value is None else f"hasTagValue({key},{string_literal(self.value)})"


@dataclass(frozen=True)
class Combination:
    operator: str
    operands: tuple["Condition", ...]

    def holds(self, tags: Tags) -> bool:
        results = [operand.holds(tags) for operand in self.operands]
        return {"AND": all(results), "OR": any(results), "NOT": not any(results)}[self.operator]

    def tests(self) -> list[TagTest]:
        return [test for operand in self.operands for test in operand.tests()]

    def __str__(self) -> str:
        return f"({'NOT ' * (self.operator == 'NOT')}{f' {self.operator} '.join(map(str, self.operands))})"


Condition = TagTest | Combination


def read_condition(cursor: Cursor) -> str:
    """Steps over a condition, and gives it as written."""
    start = cursor.peek().start
    _read_any(cursor)
    return cursor.source[start : cursor.peek(-1).end]


@lru_cache(maxsize=1024)
def condition(text: str) -> Condition:
    return _read_any(Cursor.over(text))


def _read_any(cursor: Cursor) -> Condition:
    return Combination("OR", tuple(cursor.separated(lambda: _read_all(cursor), "OR")))


def _read_all(cursor: Cursor) -> Condition:
    return Combination("AND", tuple(cursor.separated(lambda: _read_test(cursor), "AND")))


def _read_test(cursor: Cursor) -> Condition:
    start = cursor.accept("NOT", "(", "HAS_TAG (", "HASTAG (", "HAS_TAG_VALUE (", "HASTAGVALUE (")
    if start is None:
        raise cursor.error("has_tag('key') or has_tag_value('key', 'value')")
    if start == "NOT":
        return Combination("NOT", (_read_test(cursor),))
    if start == "(":
        test = _read_any(cursor)
    elif start in ("HAS_TAG (", "HASTAG ("):
        test = TagTest(cursor.string(), None)
    else:
        key = cursor.string()
        cursor.expect(",")
        test = TagTest(key, cursor.string())
    cursor.expect(")")
    return test

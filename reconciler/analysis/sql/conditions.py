"""What a condition in a function's body can come to, for one caller and one row."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import lru_cache
from itertools import islice, product
from typing import TYPE_CHECKING, Any

from reconciler.model.functions import Parameter
from reconciler.model.names import fold
from reconciler.model.sql_text import parsed
from reconciler.model.types import FieldPath

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

Outcomes = frozenset[bool | None]  # None is NULL

TRUE: Outcomes = frozenset({True})
ANY_VALUE = object()  # not NULL, and otherwise unknown
FILLED = object()  # neither NULL nor blank

_ANYTHING: Outcomes = frozenset({True, False, None})
_UNKNOWN, _CALLER, _POSITIVE = object(), object(), object()
_UNHEARD_OF = "\ue000"  # text that is no literal, and no one's name
_MEMBERSHIP = ("is_account_group_member", "is_member")
_NULL_TESTS = {"isnull": True, "isnotnull": False}
_ORDERS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_BITS = {"tinyint": 7, "smallint": 15, "int": 31, "bigint": 63, "float": 24, "double": 53}  # of exact whole numbers
_MOST_ROWS = 256


def group_of(node: "Expr") -> str | None:
    """The group that a built-in test of membership asks about."""
    is_test = node.key == "anonymous" and node.name.lower() in _MEMBERSHIP and not is_qualified(node)
    return (
        node.expressions[0].name if is_test and len(node.expressions) == 1 and node.expressions[0].is_string else None
    )


def asks_who(node: "Expr") -> bool:
    return node.key in ("currentuser", "sessionuser") or (node.key == "anonymous" and node.name.lower() in _MEMBERSHIP)


@lru_cache(maxsize=4096)
def compares_reader(sql: str) -> bool:
    """Whether it asks for the reader's name, or about a group that it does not spell out."""
    tree = parsed(sql)
    return tree is not None and any(asks_who(node) and not group_of(node) for node in tree.walk())


def groups_in(tree: "Expr | None") -> tuple[str, ...]:
    return tuple(sorted({group for node in tree.walk() if (group := group_of(node))})) if tree else ()


def reference(node: "Expr") -> FieldPath | None:
    """The names, if it is a column or a field of one."""
    node = node.unnest() if node.key == "paren" else node
    if node.key == "dot" and node.expression.key == "identifier":
        return (*outer, fold(node.name)) if (outer := reference(node.this)) else None
    parts = map(node.text, ("catalog", "db", "table", "this")) if node.key == "column" and not node.is_star else ()
    return tuple(map(fold, filter(None, parts))) or None


def is_qualified(call: "Expr") -> bool:
    return call.parent is not None and call.parent.key == "dot" and call.parent.expression is call


@dataclass(frozen=True, slots=True)
class Case:
    """What is left out of either mapping is unknown. Groups are spelt as in the SQL, and columns are folded."""

    groups: Mapping[str, bool | None]
    row: Mapping[FieldPath, object]

    def outcomes(self, node: "Expr | None") -> Outcomes:
        if node is None:
            return frozenset({None})
        node = node.unnest()
        found = self._outcomes(node)
        return _negated(found) if node.args.get("negate") else found

    def branches(self, node: "Expr") -> "Iterator[tuple[list[Expr], Expr | None]]":
        """The results that a CASE or an `if` may give, each with the open conditions on the way to it."""
        subject = node.this if node.key == "case" else None
        undecided: list[Expr] = []
        for branch in node.args["ifs"] if node.key == "case" else [node]:
            found = self._compared("eq", subject, branch.this) if subject else self.outcomes(branch.this)
            if found == TRUE:
                yield undecided, branch.args.get("true")
                return
            if True in found:
                undecided = [*undecided, *filter(None, (subject, branch.this))]
                yield undecided, branch.args.get("true")
        yield undecided, node.args.get("default" if node.key == "case" else "false")

    def _outcomes(self, node: "Expr") -> Outcomes:
        if group := group_of(node):
            is_in = self.groups.get(group)
            return frozenset({True, False} if is_in is None else {is_in})
        match node.key:
            case "not":
                return _negated(self.outcomes(node.this))
            case "and" | "or":
                return _joined(node.key == "or", *map(self.outcomes, node.flatten()))
            case "case" | "if":
                return frozenset().union(*(self.outcomes(result) for _, result in self.branches(node)))
            case "is" if node.expression.key == "boolean":
                return frozenset(each is node.expression.this for each in self.outcomes(node.this))
            case "is" if node.expression.key == "null" and (value := self._value(node.this)) is not _UNKNOWN:
                return frozenset({value is None})
            case "anonymous" if node.name.lower() in _NULL_TESTS and len(node.expressions) == 1:
                value = self._value(node.expressions[0])
                return (
                    _ANYTHING if value is _UNKNOWN else frozenset({(value is None) is _NULL_TESTS[node.name.lower()]})
                )
            case "eq" if node.expression.key == "boolean":
                return self.outcomes(node.this) if node.expression.this else _negated(self.outcomes(node.this))
            case "eq" | "neq" | "gt" | "gte" | "lt" | "lte":
                return self._compared(node.key, node.this, node.expression)
            case "in" if node.expressions:
                return _joined(True, *(self._compared("eq", node.this, each) for each in node.expressions))
            case "between" if not node.args.get("symmetric"):
                ends = (("gte", node.args["low"]), ("lte", node.args["high"]))
                return _joined(False, *(self._compared(how, node.this, end) for how, end in ends))
            case "like" | "ilike" if node.expression.is_string and node.expression.name.strip("%_"):
                return frozenset({False}) if _is_unheard_of(self._value(node.this)) else _ANYTHING
        value = self._value(node)
        return frozenset({value}) if value is None or isinstance(value, bool) else _ANYTHING

    def _compared(self, how: str, left: "Expr", right: "Expr") -> Outcomes:
        if how == "neq":
            return _negated(self._compared("eq", left, right))
        one, other = self._value(left), self._value(right)
        if one is None or other is None:
            return frozenset({None})
        if how == "eq" and FILLED in (one, other) and "" in (one, other):
            return frozenset({False})
        if one is _POSITIVE and isinstance(other, Decimal) and (other <= 0 or (other == 1 and how in ("lt", "gte"))):
            return frozenset({how in ("gt", "gte")})
        if isinstance(one, date) or isinstance(other, date):
            one, other = _as_day(one), _as_day(other)
        if type(one) is type(other) and isinstance(one, Decimal | date | bool):
            compare: Callable[[Any, Any], bool] = _ORDERS.get(how, operator.eq)
            return frozenset({compare(one, other)})
        if how == "eq" and isinstance(one, str) and isinstance(other, str):
            # A collation may ignore case, accents and trailing spaces.
            is_plain = (one + other).isascii() and one.lower().strip() != other.lower().strip()
            if one == other or is_plain or _is_unheard_of(one) or _is_unheard_of(other):
                return frozenset({one == other})
        is_stranger = _CALLER in (one, other) and (_is_unheard_of(one) or _is_unheard_of(other))
        return frozenset({False}) if how == "eq" and is_stranger else _ANYTHING

    def _value(self, node: "Expr") -> object:
        node = node.unnest()
        if names := reference(node):
            return self.row.get(names, _UNKNOWN)
        keeps_filled = node.key in ("coalesce", "length") or (node.key == "trim" and not node.expression)
        if (keeps_filled or (node.key == "nullif" and _constant(node.expression) == "")) and self._value(
            node.this
        ) is FILLED:
            return _POSITIVE if node.key == "length" else FILLED
        return _CALLER if node.key in ("currentuser", "sessionuser") else _constant(node)


def telling_rows(tree: "Expr", parameters: tuple[Parameter, ...]) -> Iterator[dict[FieldPath, object]]:
    """Rows at and around the body's literals. None holds a NULL, since a column need not."""
    constants = list(dict.fromkeys(map(_constant, tree.walk())))
    read = {fold(node.name) for node in tree.walk() if node.key == "column"}
    choices = {
        (fold(name),): _values_of(data_type.lower(), constants, _UNHEARD_OF + fold(name)) or [ANY_VALUE]
        for name, data_type in parameters
        if fold(name) in read
    }
    return (dict(zip(choices, row, strict=True)) for row in islice(product(*choices.values()), _MOST_ROWS))


def _values_of(data_type: str, constants: list[object], unheard_of: str) -> list[object]:
    if data_type.startswith("string"):
        return [unheard_of, *(each for each in constants if isinstance(each, str))]
    if data_type == "boolean":
        return [False, True]
    if data_type == "date":
        days = (
            day.toordinal() + step for day in map(_as_day, constants) if isinstance(day, date) for step in (-1, 0, 1)
        )
        return [date.fromordinal(day) for day in days if 0 < day <= date.max.toordinal()]
    digits = re.fullmatch(r"decimal\((\d+), ?(\d+)\)", data_type)
    limit = 10 ** (int(digits[1]) - int(digits[2])) if digits else 2 ** _BITS[data_type] if data_type in _BITS else 0
    near = (
        int(each) + step
        for each in constants
        if isinstance(each, Decimal) and abs(each) <= limit
        for step in (-1, 0, 1)
    )
    return [Decimal(each) for each in dict.fromkeys((*near, 0)) if abs(each) < limit]


def _constant(node: "Expr") -> object:
    if node.key in ("null", "boolean"):
        return node.this
    if node.is_string:
        return node.name
    if node.key == "cast" and node.this.is_string and node.args["to"].is_type("date"):
        return _as_day(node.this.name)
    with suppress(ArithmeticError, ValueError):
        if node.is_number:
            return Decimal(node.to_py())
    return _UNKNOWN


def _as_day(value: object) -> object:
    with suppress(ValueError):
        if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value):
            return date.fromisoformat(value)
    return value if isinstance(value, date) else _UNKNOWN


def _is_unheard_of(value: object) -> bool:
    return isinstance(value, str) and value.startswith(_UNHEARD_OF)


def _negated(found: Outcomes) -> Outcomes:
    return frozenset(None if each is None else not each for each in found)


def _joined(deciding: bool, first: Outcomes, *rest: Outcomes) -> Outcomes:
    """OR if True decides it, and AND if False does."""
    for side in rest:
        pairs = product(first, side)
        first = frozenset(deciding if deciding in pair else None if None in pair else not deciding for pair in pairs)
    return first

"""What a mask's or a filter's body plainly does for a caller. Anything else is unknown."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import TYPE_CHECKING

from reconciler.model.function_bodies import parse_body
from reconciler.model.functions import Definition
from reconciler.model.names import fold

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

IsIn = Callable[[str], bool | None]  # for a folded group; None if that is not known

_MEMBERSHIP = ("is_account_group_member", "is_member")
_HIDING = {"sha", "sha2", "md5", "hash", "xxhash64", "length", "year"}
_KEEPING = {"upper", "lower", "trim", "cast", "try_cast", "coalesce", "concat", "concat_ws", "dpipe", "reverse"}
_MOST_CHARACTERS_SHOWN = 4


class Shows(Enum):
    NOTHING = auto()  # a constant, a hash, or a small part
    UNKNOWN = auto()
    SOME_ROWS = auto()
    ALL = auto()


def mask_shows(definition: Definition, is_in: IsIn) -> Shows:
    tree = parse_body(definition.body)
    if tree is None or not definition.parameters:
        return Shows.UNKNOWN
    if sum(_characters_shown(node) or 0 for node in tree.walk()) > 2 * _MOST_CHARACTERS_SHOWN:
        return Shows.UNKNOWN  # small parts add up
    try:
        return _shows(tree, fold(definition.parameters[0].name), is_in)
    except RecursionError:
        return Shows.UNKNOWN


def filter_passes_all(definition: Definition, is_in: IsIn) -> bool:
    tree = parse_body(definition.body)
    with suppress(RecursionError):
        return _truth(tree, is_in) is True
    return False


def groups_named(definition: Definition) -> list[str]:
    tree = parse_body(definition.body)
    return sorted({group for node in tree.walk() if (group := _group_of(node))}) if tree else []


def _function_name(node: "Expr") -> str:
    return (
        node.name.lower()
        if node.key == "anonymous"
        else {"splitpart": "split_part", "concatws": "concat_ws", "trycast": "try_cast"}.get(node.key, node.key)
    )


def _group_of(node: "Expr") -> str | None:
    arguments = list(node.iter_expressions()) if _function_name(node) in _MEMBERSHIP else []
    return arguments[0].name if len(arguments) == 1 and arguments[0].is_string else None


def _branches(node: "Expr") -> "Iterator[tuple[Expr | None, Expr | None]]":
    """Each condition with its result; the last has no condition."""
    for branch in node.args["ifs"] if node.key == "case" else [node]:
        yield branch.this, branch.args.get("true")
    yield None, node.args.get("default" if node.key == "case" else "false")


def _reachable(node: "Expr", is_in: IsIn, value: str = "") -> "Iterator[tuple[Expr | None, bool]]":
    """The results that this caller may get, each with whether that hangs on an unknown membership."""
    in_doubt = False
    for condition, result in _branches(node):
        is_simple_case = node.key == "case" and node.this is not None
        truth = True if condition is None else None if is_simple_case else _truth(condition, is_in)
        if _is_null_test(condition, value):  # a missing value has nothing to show
            continue
        if truth is None and condition is not None:
            in_doubt |= any(_asks_who(each, is_in) for each in condition.walk()) or (
                is_simple_case and any(_asks_who(each, is_in) for each in node.this.walk())
            )
        if truth is not False:
            yield result, in_doubt
        if truth:
            return


def _asks_who(node: "Expr", is_in: IsIn) -> bool:
    if group := _group_of(node):
        return is_in(fold(group)) is None
    return node.key in ("anonymous", "currentuser", "sessionuser", "select")


def _shows(node: "Expr | None", value: str, is_in: IsIn) -> Shows:
    if node is None:
        return Shows.NOTHING
    node = node.unnest()
    if node.key in ("case", "if"):
        results = [(_shows(result, value, is_in), in_doubt) for result, in_doubt in _reachable(node, is_in, value)]
        kinds = {Shows.UNKNOWN if in_doubt and shown is not Shows.NOTHING else shown for shown, in_doubt in results}
        if len(kinds) > 1 and kinds & {Shows.ALL, Shows.SOME_ROWS}:
            return Shows.SOME_ROWS
        return (
            Shows.ALL if all(shown is Shows.ALL for shown, _ in results) else max(kinds, key=lambda shown: shown.value)
        )
    if node.key == "column":
        return Shows.ALL if fold(node.name) == value else Shows.NOTHING
    inner = [_shows(each, value, is_in) for each in node.iter_expressions()]
    name, worst = _function_name(node), max(inner, key=lambda shown: shown.value, default=Shows.NOTHING)
    if node.key == "select" or (
        node.key == "dot" and not any(fold(c.name) == value for c in node.walk() if c.key == "column")
    ):
        return Shows.UNKNOWN  # it may look the value up
    if worst is Shows.NOTHING or _hides(node):
        return Shows.NOTHING
    return worst if name in _KEEPING else Shows.UNKNOWN


def _hides(node: "Expr") -> bool:
    name, arguments = _function_name(node), list(node.iter_expressions())
    if name == "split_part":  # an address's domain
        return [each.name for each in arguments[1:]] == ["@", "2"]
    if name == "mask":  # NULL keeps a class of characters
        return all(each.is_string for each in arguments[1:])
    return name in _HIDING or _characters_shown(node) is not None


def _characters_shown(node: "Expr") -> int | None:
    """For a small part of a text."""
    length = node.args.get({"left": "expression", "right": "expression", "substring": "length"}.get(node.key, ""))
    shown = int(length.to_py()) if length is not None and length.is_int else None
    return shown if shown is not None and 0 <= shown <= _MOST_CHARACTERS_SHOWN else None


def _is_null_test(node: "Expr | None", value: str) -> bool:
    return node is not None and node.key == "is" and node.expression.key == "null" and fold(node.this.name) == value


def _truth(node: "Expr | None", is_in: IsIn) -> bool | None:
    if node is None:
        return None
    node = node.unnest()
    if group := _group_of(node):
        return is_in(fold(group))
    if node.key == "boolean":
        return bool(node.this)
    if node.key == "eq" and node.expression.key == "boolean":
        inner = _truth(node.this, is_in)
        return None if inner is None else inner == node.expression.this
    if node.key == "not":
        inner = _truth(node.this, is_in)
        return None if inner is None else not inner
    if node.key in ("and", "or"):
        sides, deciding = [_truth(side, is_in) for side in (node.this, node.expression)], node.key == "or"
        return deciding if deciding in sides else None if None in sides else not deciding
    results = {_truth(result, is_in) for result, _ in _reachable(node, is_in)} if node.key in ("case", "if") else {None}
    return results.pop() if len(results) == 1 else None

"""What a mask's or a filter's body plainly does for a caller. Anything else is unknown."""

from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from typing import TYPE_CHECKING

from reconciler.analysis.access.conditions import ANY_VALUE, TRUE, Case, group_of, is_qualified, telling_rows
from reconciler.model.function_bodies import HARMLESS
from reconciler.model.functions import Definition
from reconciler.model.names import fold
from reconciler.model.sql_text import parsed

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

IsIn = Callable[[str], bool | None]  # for a folded group; None if that is not known
_Groups = tuple[tuple[str, bool | None], ...]

_HIDING = {"sha", "sha2", "md5", "hash", "xxhash64", "length", "year"}
_MASK_ARGUMENTS = 5
_RESPELLING = {"upper", "lower", "trim"}
_KEEPING = {*_RESPELLING, "cast", "trycast", "coalesce", "concat", "concatws", "dpipe", "reverse", "propertyeq", "dot"}
# A query may look the value up, and a lambda may put it together from its small parts.
_OPAQUE = {"select", "lambda", "star", "secret"}
_TESTS_OF_FORM = {"like", "ilike", "regexplike"}
_MOST_CHARACTERS_SHOWN = 4


class Shows(Enum):
    NOTHING = auto()  # a constant, a hash, or a small part
    UNKNOWN = auto()
    SOME_ROWS = auto()
    ALL = auto()


def mask_shows(definition: Definition, is_in: IsIn) -> Shows:
    return _mask_shows(definition, _groups(definition, is_in))


def filter_passes_all(definition: Definition, is_in: IsIn) -> bool:
    tree = parsed(definition.body)
    with suppress(RecursionError):
        return Case(dict(_groups(definition, is_in)), {}).outcomes(tree) == TRUE
    return False


def filter_denies_some(definition: Definition, is_in: IsIn) -> bool:
    """Whether there is a row that the caller is denied, however all that is unknown turns out."""
    return _denies_some(definition, _groups(definition, is_in))


@lru_cache(maxsize=4096)
def groups_named(definition: Definition) -> tuple[str, ...]:
    tree = parsed(definition.body)
    return tuple(sorted({group for node in tree.walk() if (group := group_of(node))})) if tree else ()


def _groups(definition: Definition, is_in: IsIn) -> _Groups:
    """All that a body can tell callers apart by, so thousands of them share an answer."""
    return tuple((group, is_in(group)) for group in map(fold, groups_named(definition)))


@lru_cache(maxsize=4096)
def _denies_some(definition: Definition, groups: _Groups) -> bool:
    tree = parsed(definition.body)
    with suppress(RecursionError):
        rows = telling_rows(tree, definition.parameters) if tree else ()
        return any(True not in Case(dict(groups), row).outcomes(tree) for row in rows)
    return False


@lru_cache(maxsize=4096)
def _mask_shows(definition: Definition, groups: _Groups) -> Shows:
    tree = parsed(definition.body)
    if tree is None or not definition.parameters:
        return Shows.UNKNOWN
    if sum(_characters_shown(node) or 0 for node in tree.walk()) > 2 * _MOST_CHARACTERS_SHOWN:
        return Shows.UNKNOWN  # small parts add up
    value = fold(definition.parameters[0].name)
    try:
        shown, for_null = (_shows(tree, value, Case(dict(groups), {value: each})) for each in (ANY_VALUE, None))
    except RecursionError:
        return Shows.UNKNOWN
    # A missing value has nothing to show, but another column may stand in for it.
    return Shows.UNKNOWN if shown is Shows.NOTHING and for_null is not Shows.NOTHING else shown


def _shows(node: "Expr | None", value: str, case: Case) -> Shows:
    if node is None:
        return Shows.NOTHING
    node = node.unnest()
    if node.key in ("case", "if"):
        return _shown_by_branches(node, value, case)
    if node.key == "column":
        if not _is_of(node, value):
            return Shows.UNKNOWN  # another column's raw value
        return Shows.NOTHING if case.row[value] is None else Shows.ALL
    if _is_opaque(node):
        return Shows.UNKNOWN
    inner = {_shows(each, value, case) for each in node.iter_expressions()}
    if inner <= {Shows.NOTHING} or _hides(node):
        return Shows.NOTHING
    if node.key == "struct" and inner == {Shows.ALL}:
        return Shows.ALL
    return max(inner, key=lambda shown: shown.value) if node.key in _KEEPING else Shows.UNKNOWN


def _shown_by_branches(node: "Expr", value: str, case: Case) -> Shows:
    kinds = set()
    for conditions, result in case.branches(node):
        shown = _shows(result, value, case)
        if shown is Shows.NOTHING:
            in_doubt = case.row[value] is not None and any(_tells(each, value) for each in conditions)
        else:
            in_doubt = any(_asks_who(part, case) for each in conditions for part in each.walk())
        kinds.add(Shows.UNKNOWN if in_doubt else shown)
    if len(kinds) > 1 and kinds & {Shows.ALL, Shows.SOME_ROWS}:
        return Shows.SOME_ROWS
    return max(kinds, key=lambda shown: shown.value)


def _is_of(column: "Expr", value: str) -> bool:
    """The value, or a field of it."""
    return fold(next(filter(None, map(column.text, ("catalog", "db", "table", "this"))), "")) == value


def _tells(condition: "Expr", value: str) -> bool:
    """Whether the branch that is taken can give the value away, as in `if(v = 'yes', 'yes', 'no')`."""
    if condition.key == "column":
        return _is_of(condition, value) or fold(condition.name) == value
    if condition.key in _TESTS_OF_FORM:
        return condition.expression.name.isalnum() and _tells(condition.this, value)
    if _hides(condition) or (condition.key == "is" and condition.expression.key == "null"):
        return False
    return any(_tells(each, value) for each in condition.iter_expressions())


def _asks_who(node: "Expr", case: Case) -> bool:
    if group := group_of(node):
        return case.groups[fold(group)] is None
    return node.key in ("anonymous", "currentuser", "sessionuser", "select")


def _is_opaque(node: "Expr") -> bool:
    """A user's function is, whatever it is called."""
    is_users = is_qualified(node) and node.key != "identifier"
    return is_users or node.key in _OPAQUE or (node.key == "anonymous" and node.name.lower() not in HARMLESS)


def _hides(node: "Expr") -> bool:
    if is_qualified(node):
        return False
    name, arguments = node.name.lower() if node.key == "anonymous" else node.key, list(node.iter_expressions())
    if name == "splitpart":  # an address's domain
        is_address = all(each.key in (*_RESPELLING, "column", "identifier") for each in node.this.walk())
        return is_address and [each.key == "literal" and each.name for each in arguments[1:]] == ["@", "2"]
    if name == "mask":  # NULL keeps a class of characters, and by default that of all scripts with no upper case
        return len(arguments) == _MASK_ARGUMENTS and all(each.is_string for each in arguments[1:])
    return name in _HIDING or _characters_shown(node) is not None


def _characters_shown(node: "Expr") -> int | None:
    """For a small part of a text."""
    length = node.args.get({"left": "expression", "right": "expression", "substring": "length"}.get(node.key, ""))
    shown = int(length.to_py()) if length is not None and length.is_int else None
    return shown if shown is not None and 0 <= shown <= _MOST_CHARACTERS_SHOWN else None

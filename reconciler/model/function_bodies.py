"""Which tables and other functions a function's body names."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from reconciler.model.functions import Definition
from reconciler.model.names import FullName
from reconciler.model.securables import SecurableType
from reconciler.model.sql_text import parsed

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

FULL_NAME_ADVICE = "Write catalog.schema.name. A warehouse would look a shorter name up in its own default catalog."
UNSEEN_TEXT = "Before you grant EXECUTE, have its owner confirm that its text in the catalog reads no table or secret."

# Built-in functions that sqlglot has no class for, and that read nothing. Any other may be `secret`, or a user's.
HARMLESS = frozenset(
    """is_account_group_member is_member mask hash xxhash64 crc32 try_to_number try_to_timestamp named_struct
    make_date substring_index raise_error isnull isnotnull""".split()  # noqa: SIM905
)

# Built-in functions that sqlglot has a class for, and that reach beyond their arguments.
_REACHING = re.compile("SECRET|IDENTIFIER|SEARCH|^READ_|^AI_")
_IDENTIFIER = re.compile(r"\bIDENTIFIER\s*\(\s*'([^']*)'\s*\)", re.IGNORECASE)


def short_names(body: str, siblings: Collection[str] = ()) -> list[str]:
    """Of tables and functions. A bare call is a built-in function's, unless it is to one of the `siblings`."""
    tree = parsed(body)
    if tree is None:
        return []
    calls = (call for call in _calls(tree) if len(call) > 1 or call[0] in siblings)
    spelt = (tuple(name.lower().split(".")) for name in _IDENTIFIER.findall(body))
    return sorted({".".join(parts) for parts in (*_tables(tree), *calls, *spelt) if 0 < len(parts) < 3})


def may_read_data(function: FullName, definitions: Mapping[FullName, Definition]) -> bool:
    """Whether running it could show a table or a secret. It runs with its owner's rights, so EXECUTE is enough."""
    tree = parsed(definitions[function].body) if function in definitions else None
    if tree is None or any(True for _ in _tables(tree)):
        return True
    others = {name: definition for name, definition in definitions.items() if name != function}
    return any(
        len(call) != 3 or may_read_data(FullName.of(call, SecurableType.FUNCTION), others) for call in _calls(tree)
    )


def _tables(tree: "Expr") -> Iterator[tuple[str, ...]]:
    return (parts for _, parts in tables_in(tree))


def tables_in(tree: "Expr") -> "Iterator[tuple[Expr, tuple[str, ...]]]":
    """Each with the parts of its name. A table function has none."""
    from sqlglot import exp

    for table in tree.find_all(exp.Table):
        parts = tuple(part.name.lower() for part in table.parts) if isinstance(table.this, exp.Identifier) else ()
        if len(parts) != 1 or parts[0] not in _named_queries(table):
            yield table, parts


def _named_queries(node: "Expr") -> Iterator[str]:
    """Those that it can refer to: a query in a WITH sees only the ones before it."""
    while parent := node.parent:
        if parent.key == "with":
            yield from (named.alias.lower() for named in parent.expressions[: node.index])
        elif node.key != "with":
            yield from (named.alias.lower() for named in getattr(parent, "ctes", ()))
        node = parent


def _calls(tree: "Expr") -> Iterator[tuple[str, ...]]:
    """Less those that are known to be harmless built-in functions."""
    from sqlglot import exp

    for call in tree.find_all(exp.Func):
        if isinstance(call.parent, exp.Dot) and call.parent.expression is call:
            above = (part.name.lower() for part in call.parent.this.find_all(exp.Identifier, bfs=False))
            yield (*above, call.name.lower() if isinstance(call, exp.Anonymous) else call.sql_name().lower())
        elif isinstance(call, exp.Anonymous) and call.name.lower() not in HARMLESS:
            yield (call.name.lower(),)
        elif _REACHING.search(call.sql_name()):
            yield (call.sql_name().lower(),)


@lru_cache(maxsize=4096)
def called_by(function: FullName, body: str) -> frozenset[FullName]:
    """An unknown built-in function comes out as a name in its own schema, where there is none."""
    tree = parsed(body)
    calls = () if tree is None else (call for call in _calls(tree) if len(call) <= 3)
    return frozenset(FullName.of((*function.path[: 3 - len(call)], *call), function.type) for call in calls)


@lru_cache(maxsize=4096)
def read_by(body: str) -> frozenset[FullName] | None:
    """The tables that it selects from. None if it may be any."""
    tree = parsed(body)
    tables = [] if tree is None else list(_tables(tree))
    if tree is None or any(len(parts) != 3 for parts in tables) or re.search(r"\bIDENTIFIER\s*\(", body, re.IGNORECASE):
        return None
    return frozenset(map(FullName.of, tables))


def is_constant(body: str) -> bool:
    """Such as `'***'`, NULL or FALSE. TRUE is left out, since as a row filter it hides nothing."""
    tree = parsed(body)
    return tree is not None and (tree.key in ("literal", "null") or (tree.key == "boolean" and not tree.this))

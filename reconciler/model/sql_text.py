"""Reads SQL that users wrote: the one parser, and the one pattern for what is not code."""

import logging
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

# Use both with re.DOTALL. They have no groups.
QUOTED = r"""`(?:[^`]|``)*`|\b[rR]'[^']*'|\b[rR]"[^"]*"|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
COMMENT = r"--[^\r\n]*|/\*.*?\*/"

logging.getLogger("sqlglot").addHandler(logging.NullHandler())


@lru_cache(maxsize=4096)
def parsed(text: str) -> "Expr | None":
    """None unless it is one statement or expression. The tree is shared, so copy it before changing it."""
    import sqlglot  # slow to import

    try:
        trees = sqlglot.parse(text, dialect="databricks")
    except Exception:  # sqlglot's function builders fail in many ways on wrong arguments
        return None
    return trees[0] if len(trees) == 1 else None

"""Names, text and patterns as DuckDB reads them."""

from reconciler.expectations.errors import CannotRunError
from reconciler.expectations.patterns import for_re2


def field(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text(value: str) -> str:
    return "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def matches(value: str, pattern: str) -> str:
    respelled = for_re2(pattern)
    if respelled is None:
        raise CannotRunError("its pattern needs Java's regular expressions")
    return f"regexp_matches({value}, {text(respelled)})"

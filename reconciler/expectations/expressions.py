"""A rule's own SQL. It is parsed to be judged and compared, and goes to Databricks as it was written."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping

from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types

from reconciler.expectations.patterns import pattern_error
from reconciler.model.functions import body_error
from reconciler.model.names import fold
from reconciler.model.sql_text import COMMENT, QUOTED, parsed
from reconciler.sql.quoting import identifier

_QUOTED = f"{QUOTED}|{COMMENT}"
_CLOCK = re.compile(
    _QUOTED + r"|(?<![\w.])(?:(current_date|current_timestamp)\b(?:\s*\(\s*\))?"
    r"|(now|curdate|getdate|localtimestamp|unix_timestamp)\s*\(\s*\))",
    re.IGNORECASE | re.DOTALL,
)
_FROM_NOW = {
    "current_date": "CAST({} AS DATE)",
    "curdate": "CAST({} AS DATE)",
    "localtimestamp": "CAST({} AS TIMESTAMP_NTZ)",
    "unix_timestamp": "unix_timestamp({})",
}
_RANDOM = re.compile(r"\b(rand|randn|random|randstr|uniform|uuid|shuffle|monotonically_increasing_id)\s*\(", re.I)
_NAME = re.compile(r"`\w+`")  # a function may be called in backticks
_NOT_ON_ONE_ROW = (exp.Query, exp.AggFunc, exp.Window, exp.Placeholder, exp.Parameter)
_ONE_CONDITION = "Write one condition on a row's own columns, such as `amount > 0`."


def expression_error(text: str, types: Mapping[str, str]) -> tuple[str, str] | None:
    """Why it is no rule, and the fix."""
    if problem := body_error(text):
        return problem
    tree = parsed(text)
    if tree is None or not isinstance(tree, exp.Condition | exp.Query | exp.Window):
        return "is not a single SQL expression", _ONE_CONDITION
    if tree.find(*_NOT_ON_ONE_ROW, exp.Star):
        return "holds a query, an aggregate, a window or a parameter", _ONE_CONDITION
    if _RANDOM.search(
        re.sub(_QUOTED, lambda match: match[0].strip("`") if _NAME.fullmatch(match[0]) else "x", text, flags=re.DOTALL)
    ):
        return "gives another answer each time", _ONE_CONDITION
    for match in as_spark_reads(text).find_all(exp.RegexpLike):
        if match.expression.is_string and (why := pattern_error(match.expression.name)):
            return f"has a pattern that {why}", "Correct it. In a literal, write each backslash twice."
    return None if _may_be_boolean(tree.unnest(), types) else ("is not true or false", _ONE_CONDITION)


def _may_be_boolean(tree: exp.Expr, types: Mapping[str, str]) -> bool:
    if isinstance(tree, exp.Column):
        return len(tree.parts) > 1 or types.get(fold(tree.name), "boolean") == "boolean"
    if isinstance(tree, exp.Add | exp.Sub | exp.Mul | exp.Div | exp.Mod | exp.Neg | exp.DPipe | exp.Null):
        return False
    found = annotate_types(tree.copy(), dialect="databricks")
    return isinstance(tree, exp.Predicate) or found.type is None or found.is_type("boolean", "unknown")


def as_spark_reads(text: str) -> exp.Expr:
    """A tree of its own. Spark drops a backslash that starts no escape, where sqlglot keeps it."""

    def read(match: re.Match[str]) -> str:
        if match[0][0] in "rR":
            return "'" + match[0][2:-1].replace("\\", "\\\\").replace("'", "\\'") + "'"
        return re.sub(r"(?s)\\(.)", unescaped, match[0]) if match[0][0] in "'\"" else match[0]

    def unescaped(match: re.Match[str]) -> str:
        return match[0] if match[1] in "\\'\"0bnrtZuU%_" else match[1]

    tree = parsed(re.sub(_QUOTED, read, text, flags=re.DOTALL)) or parsed(text)
    assert tree is not None
    return tree.copy()


def _roots(text: str) -> Iterator[exp.Expr]:
    """The name of each column that is read, which in `address.city` is the first."""
    tree = parsed(text)
    return (column.parts[0] for column in (tree.find_all(exp.Column, bfs=False) if tree else ()))


def columns_of(text: str) -> tuple[str, ...]:
    return tuple({fold(root.name): root.name for root in _roots(with_time(text, "NULL"))}.values())


def with_columns(text: str, value_of: Callable[[str, bool], str]) -> str:
    """Each column replaced in the text itself, since sqlglot does not write every literal back as it was."""
    for root in sorted(_roots(text), key=lambda root: -root.meta.get("start", 0)):
        if "start" in root.meta and (value := value_of(root.name, is_asked_if_nan(root.parent))) != identifier(
            root.name
        ):
            text = text[: root.meta["start"]] + value + text[root.meta["end"] + 1 :]
    return text


def is_asked_if_nan(column: exp.Expr | None) -> bool:
    if not isinstance(column, exp.Column) or len(column.parts) > 1:
        return False
    outer = column.parent
    while isinstance(outer, exp.Paren):
        outer = outer.parent
    return isinstance(outer, exp.IsNan)


def with_fields(text: str, fields: Collection[str]) -> str:
    """Each of the fields written as one name, so that it is replaced as a column is."""
    for root in sorted(_roots(text), key=lambda root: -root.meta.get("start", 0)):
        node = root.parent
        assert isinstance(node, exp.Column)
        parts: list[exp.Expr] = list(node.parts)
        outer = node.parent
        while isinstance(outer, exp.Dot) and isinstance(outer.expression, exp.Identifier):  # past the fourth part
            parts, outer = [*parts, outer.expression], outer.parent
        name = fold(".".join(part.name for part in parts))
        if name in fields and "start" in root.meta and "end" in parts[-1].meta:
            text = text[: root.meta["start"]] + identifier(name) + text[parts[-1].meta["end"] + 1 :]
    return text


def with_time(text: str, now: str) -> str:
    """`now` is SQL for a timestamp."""

    def fixed(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return _FROM_NOW.get(name.lower(), "{}").format(now) if name else match[0]

    return _CLOCK.sub(fixed, text)


def reads_the_clock(text: str) -> bool:
    return with_time(text, "NULL") != text


def same_expression(one: str, other: str) -> bool:
    """Whatever the case, spacing, backticks, parentheses and spelling of operators."""
    return one == other or (parsed(one) is not None and parsed(other) is not None and _shape(one) == _shape(other))


def _shape(text: str) -> object:
    return _normal(as_spark_reads(text))


def _normal(node: object) -> object:
    if isinstance(node, list):
        return tuple(map(_normal, node))
    if not isinstance(node, exp.Expr):
        return node.lower() if isinstance(node, str) else node
    if node.args.get("negate"):
        plain = node.copy()
        plain.set("negate", None)
        return "not", _normal(plain)
    match node:
        case exp.Paren():
            return _normal(node.this)
        case exp.Identifier():
            return fold(node.name)
        case exp.Literal():
            return node.is_string, node.name
        case exp.Not():
            return "not", _normal(node.this)
        case exp.NEQ():
            return "not", _normal(exp.EQ(this=node.this.copy(), expression=node.expression.copy()))
        case exp.Between():
            low, high = (exp.GTE, "low"), (exp.LTE, "high")
            ends = (kind(this=node.this.copy(), expression=node.args[end].copy()) for kind, end in (low, high))
            return "and", *map(_normal, ends)
        case exp.And() | exp.Or():
            sides = (_normal(node.this), _normal(node.expression))
            nested = (side[1:] if isinstance(side, tuple) and side[0] == node.key else (side,) for side in sides)
            return node.key, *(operand for operands in nested for operand in operands)
    return node.key, *((key, _normal(value)) for key, value in sorted(node.args.items()) if value)

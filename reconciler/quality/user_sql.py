"""Makes a load's query or filter safe to put inside a statement. It is parsed to be judged, and edited as text."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from reconciler.model.functions import body_error
from reconciler.model.names import FullName
from reconciler.model.sql_text import QUOTED, parsed
from reconciler.sql.quoting import full_name

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

_QUOTED = re.compile(QUOTED, re.DOTALL)
# As Spark reads them: a backslash carries a comment over to the next line, and /* */ nests.
_QUOTED_OR_COMMENT = re.compile(rf"{QUOTED}|(--(?:\\\n|[^\r\n])*|/\*)", re.DOTALL)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_REF = r"\{\{\s*table_ref:\s*([^{}\s]+)\s*\}\}"
_STAND_IN = "__table_ref_"
_CHANGING = re.compile(
    r"(?<![\w.])(?:(?:rand|randn|random|randstr|uniform|uuid|shuffle|monotonically_increasing_id|spark_partition_id"
    r"|reflect|try_reflect|java_method|current_time)(?=\s*\()|current_time\b|tablesample\b)",
    re.IGNORECASE,
)
_BY_ORDER = re.compile(
    r"(?<![\w.])(?:(?:row_number|ntile|lag|lead|first|last|first_value|last_value|nth_value|any_value|max_by|min_by"
    r"|collect_list|collect_set|array_agg|listagg|string_agg)(?=\s*\()|(?:limit|offset)(?=\s+\d))",
    re.IGNORECASE,
)
_BUILTIN = r"(?<![\w.`])(?:`?system`?\s*\.\s*)?`?builtin`?\s*\.\s*"
_CALL = re.compile(rf"(?:{_BUILTIN})?(?:`(\w+)`|\b(\w+))(?=\s*\()|{QUOTED}", re.DOTALL | re.IGNORECASE)
_TO_A_TIME = re.compile(r"(try_)?(to_)?(date|timestamp(_[ln]tz)?)\(", re.IGNORECASE)
_RELATIVE_TIMES = ("now", "today", "tomorrow", "yesterday")
_FROM_VALUES = re.compile(r"(range|(pos)?explode(_outer)?|inline(_outer)?|stack)\(", re.IGNORECASE)
_RUNS_TWICE = "It is run once for each table, and must give the same rows both times."


class BadSqlError(Exception):
    def __init__(self, what: str, advice: str) -> None:
        self.what = what  # follows "The source" or "The filter"
        self.advice = advice


class Embedded(NamedTuple):
    sql: str
    tables: frozenset[FullName]  # those that it reads
    unsteady: tuple[str, ...] = ()  # the words in it whose result depends on the order of rows


def embedded(
    text: str,
    now: str,
    of_ref: Callable[[str], FullName],
    of_parts: Callable[[Sequence[str]], FullName],
    *,
    is_query: bool,
) -> Embedded:
    """In parentheses, with no comment, the clock fixed, and each table's full name. Raises BadSqlError."""
    from reconciler.expectations.expressions import with_time  # sqlglot is slow to import

    refs: dict[str, FullName] = {}

    def stand_in(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        # The table's real name would be renamed a second time.
        refs[name := f"{_STAND_IN}{len(refs)}"] = of_ref(match[1])
        return name

    text = re.sub(f"{QUOTED}|{_REF}", stand_in, _uncommented(text), flags=re.DOTALL).strip().rstrip("; \t\r\n")
    _check_text(text)
    _check_tree(parsed(text), is_query=is_query)
    text = with_time(text, now)
    if (tree := parsed(text)) is None:
        raise BadSqlError("has a name that is also a function of the clock", "Put that name in backticks.")
    if (plain := _plain_calls(text)) != text and (parsed(plain) is None or with_time(plain, now) != plain):
        raise BadSqlError("calls a function by a name that may hide the clock", "Write its name with no ` or prefix.")

    tables: set[FullName] = set()
    for parts, is_table in sorted(_names(tree), key=lambda found: -found[0][0].meta["start"]):
        written = [part.name for part in parts]
        name = refs.get(".".join(written)) or of_parts(written)
        tables |= {name} if is_table else set()
        text = text[: parts[0].meta["start"]] + full_name(name) + text[parts[-1].meta["end"] + 1 :]
    if _STAND_IN in text:
        raise BadSqlError("has a table_ref where no table is read", "Put it after FROM or JOIN, and give it an alias.")
    unsteady = dict.fromkeys(word.upper() for word in _BY_ORDER.findall(_QUOTED.sub("x", plain)))
    return Embedded(f"({text})", frozenset(tables), tuple(unsteady))


def one_line(sql: str) -> str:
    """It has no comments."""
    return re.sub(rf"{QUOTED}|(\s+)", lambda match: " " if match[1] else match[0], sql, flags=re.DOTALL)


def _plain_calls(text: str) -> str:
    """To be judged, not run: `rand`() and system.builtin.rand() are rand()."""
    return _CALL.sub(
        lambda match: f" {name}" if (name := match[1] or match[2]) and name != match[0] else match[0], text
    )


def _uncommented(text: str) -> str:
    kept, position = [], 0
    while match := _QUOTED_OR_COMMENT.search(text, position):
        kept.append(text[position : match.start()] + (" " if match[1] else match[0]))
        position, depth = match.end(), int(match[1] == "/*")
        while depth:
            if not (edge := _COMMENT_EDGE.search(text, position)):
                raise BadSqlError("has a comment that is not closed", "Close each /* with */.")
            position, depth = edge.end(), depth + (1 if edge[0] == "/*" else -1)
    return "".join(kept) + text[position:]


def _check_text(text: str) -> None:
    bare = _QUOTED.sub("x", _plain_calls(text))
    if not text or ";" in bare:
        raise BadSqlError("holds several statements" if text else "is empty", "Write one query, or one condition.")
    if problem := body_error(text):
        raise BadSqlError(*problem)
    if any(re.search(r"[\t\r\n]", quoted) for quoted in _QUOTED.findall(text)):
        raise BadSqlError("has a line break or a tab inside quotes", "Write it as \\n or \\t.")
    if re.search(r"[{}$]", bare) or re.search(_REF, text):
        advice = "Only {{ table_ref:layer.table }} is replaced, and only outside quotes."
        raise BadSqlError("holds a template or a variable", advice)
    if found := _CHANGING.search(bare):
        advice = f"{_RUNS_TWICE} Use a hash of a key, or load its result into a table first."
        raise BadSqlError(f"uses {found[0]}, which gives another answer each time", advice)


def _check_tree(tree: "Expr | None", *, is_query: bool) -> None:
    from sqlglot import exp

    if is_query and not isinstance(tree, exp.Query | exp.Values):
        raise BadSqlError("is not one query", "Write one SELECT in Databricks SQL.")
    if tree is None or not (is_query or isinstance(tree, exp.Condition | exp.Subquery)):
        raise BadSqlError("is not one condition", "Write what would follow WHERE, such as `consent = true`.")
    if tree.find(exp.DML, exp.DDL, exp.Into, exp.Command):
        raise BadSqlError("writes as well as reads", "Write one SELECT.")
    if tree.find(exp.Placeholder, exp.Parameter):
        raise BadSqlError("holds a parameter", "Write its value.")
    if not is_query and any(not each.find_ancestor(exp.Select) for each in tree.find_all(exp.AggFunc, exp.Window)):
        raise BadSqlError("holds an aggregate or a window", "Put it in the query of a source with `type: sql`.")
    for limit in tree.find_all(exp.Limit, exp.Offset):
        if limit.parent and not limit.parent.args.get("order") and not limit.find_ancestor(exp.Exists):
            raise BadSqlError(f"has {limit.key.upper()} with no ORDER BY", f"{_RUNS_TWICE} Order it by a key.")
    for literal in tree.find_all(exp.Literal):
        if literal.name.strip().lower() not in _RELATIVE_TIMES or not (call := literal.parent):
            continue
        is_cast = isinstance(call, exp.Cast) and not call.to.is_type(*exp.DataType.TEXT_TYPES)
        if is_cast or (isinstance(call, exp.Func) and _TO_A_TIME.match(call.sql("databricks"))):
            raise BadSqlError(f"reads the clock as '{literal.name}'", "Use current_timestamp() or current_date().")


def _names(tree: "Expr") -> Iterator[tuple[Sequence["Expr"], bool]]:
    """The parts of each name that the environment bears on, and whether it is that of a table which is read."""
    from sqlglot import exp

    read = set()
    for table in tree.find_all(exp.Table):
        if all(isinstance(part, exp.Identifier) for part in table.parts) and table.parts:
            if len(table.parts) > 1 or not _is_named_query(table):
                read.add(tuple(part.name.lower() for part in table.parts))
                yield table.parts, True
        elif not _FROM_VALUES.match(call := table.this.sql("databricks") if table.this else ""):
            raise BadSqlError(f"reads {call[:60]}, which is not a table's name", "Name a table, or a view over it.")
    for column in tree.find_all(exp.Column):
        if tuple(part.name.lower() for part in column.parts[:3]) in read and len(column.parts) > 3:
            yield column.parts[:3], False
    for dot in tree.find_all(exp.Dot):
        path = list(dot.this.find_all(exp.Identifier, bfs=False))
        if isinstance(dot.expression, exp.Anonymous) and len(path) == 2:
            yield [*path, dot.expression], False


def _is_named_query(table: "Expr") -> bool:
    """Whether a WITH that it can see has its name. One that is not recursive sees only those before it."""
    node: Expr | None = table
    inside = None
    while node:
        if clause := node.args.get("with_"):
            for named in clause.expressions:
                if named is inside and not clause.args.get("recursive"):
                    break
                if named.alias.lower() == table.name.lower():
                    return True
        inside = node if node.key == "cte" else inside
        node = node.parent
    return False

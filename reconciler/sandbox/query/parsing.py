"""Handing queries and expressions to sqlglot, after literals and parameters have been read by our rules."""

import logging

import sqlglot
from sqlglot import exp

from reconciler.sandbox.errors import SqlError, cannot_run_locally
from reconciler.sandbox.query.builtins import BUILTINS
from reconciler.sandbox.sql.call_names import record_names
from reconciler.sandbox.sql.cursor import Cursor
from reconciler.sandbox.sql.tokens import Token, string_literal
from reconciler.sandbox.sql.types import data_type

QUERY_STARTS = ("SELECT", "WITH", "VALUES", "(")
# Put before the name of a function that runs locally, so that sqlglot does not rewrite the call.
_PLAIN_CALL = "sandbox_plain_call_"
# sqlglot reads 1L as a cast, and Spark gives a cast another precision than a literal.
_SUFFIXES = {"L": "bigint", "S": "smallint"}

# Without a handler, sqlglot's warnings about SQL that we go on to refuse would land on stderr.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


def read_query(cursor: Cursor) -> exp.Expr:
    """The rest of the statement, as a query."""
    if not cursor.at(*QUERY_STARTS):
        raise cursor.error("a query")
    prefix = "SELECT * FROM " if cursor.at("VALUES") else ""
    query = _parse(prefix + _respell(cursor))
    if not isinstance(query, exp.Query):
        raise SqlError("PARSE_SYNTAX_ERROR", "Syntax error: expected a query.")
    return query


def parse_query(text: str) -> exp.Expr:
    return read_query(Cursor.over(text))


def parse_expression(text: str) -> exp.Expr:
    """A function's body or a parameter's default. A query counts as a scalar subquery."""
    cursor = Cursor.over(text)
    if cursor.at("SELECT", "WITH"):
        return exp.Subquery(this=read_query(cursor))
    select = _parse("SELECT " + _respell(cursor))
    clauses = {name for name, value in select.args.items() if value}
    if clauses != {"expressions"} or len(select.expressions) > 1 or select.expressions[0].key in ("alias", "star"):
        raise SqlError("PARSE_SYNTAX_ERROR", f"Syntax error: '{text[:60]}' is not one expression.")
    expression: exp.Expr = select.expressions[0].pop()
    return expression


def called_function(node: exp.Expr) -> tuple[list[str], exp.Func] | None:
    """The name and the call, if the node calls a function by a qualified name."""
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Anonymous):
        return [*(part.name for part in node.this.find_all(exp.Identifier, bfs=False)), node.name], node.expression
    return None


def _parse(text: str) -> exp.Expr:
    shown = text.replace(_PLAIN_CALL, "")
    try:
        tree = sqlglot.parse_one(text, dialect="databricks")
    except sqlglot.ParseError as error:
        near = error.errors[0]["highlight"] if error.errors else text
        near = near.removeprefix(_PLAIN_CALL)
        raise SqlError("PARSE_SYNTAX_ERROR", f"Syntax error at or near '{near[:40]}'.") from error
    except Exception as error:  # sqlglot's function builders fail in many ways on wrong arguments
        raise SqlError("PARSE_SYNTAX_ERROR", f"Syntax error in '{shown[:60]}'.") from error
    if any(not select.expressions for select in tree.find_all(exp.Select)):
        raise SqlError("PARSE_SYNTAX_ERROR", "Syntax error: SELECT needs at least one expression.")
    record_names(tree, text)
    _restore_calls(tree)
    return tree


def _respell(cursor: Cursor) -> str:
    pieces: list[str] = []
    previous_end = cursor.peek().start
    while not cursor.at_end:
        # sqlglot forgives a comma with nothing after it; Databricks does not.
        if cursor.at(", FROM", ", )", ", ,", "( ,") or (cursor.at(",") and cursor.peek(1).kind == "end"):
            raise cursor.error("an expression on each side of the comma")
        token = cursor.take()
        pieces.append((" " if token.start > previous_end else "") + _spelling(cursor, token))
        previous_end = token.end
    return "".join(pieces)


def _spelling(cursor: Cursor, token: Token) -> str:
    if token.kind == "string":
        return string_literal(token.value)
    if token.kind == "marker":
        value = cursor.bound_value(token)
        literal = "NULL" if value.text is None else string_literal(value.text)
        declared = data_type(value.type).text
        return f" {literal} " if declared == "string" else f" CAST({literal} AS {declared}) "
    if token.kind == "word" and token.value.lower() in BUILTINS and cursor.at("("):
        return _PLAIN_CALL + token.value
    if token.kind == "number" and token.value[-1].upper() in _SUFFIXES and token.value[:-1].isdigit():
        return f"{_PLAIN_CALL}{token.value[-1].upper()}({token.value[:-1]})"
    if token.kind == "number" and token.value.upper().endswith("BD"):
        if "E" in token.value.upper():
            raise cannot_run_locally("a decimal literal with an exponent")
        return token.value[:-2] + ("" if "." in token.value else ".")
    return cursor.source[token.start : token.end]


def _restore_calls(tree: exp.Expr) -> None:
    for node in list(tree.find_all(exp.Anonymous, exp.Identifier)):
        name = node.this.removeprefix(_PLAIN_CALL) if isinstance(node.this, str) else node.this
        if name != node.this and name in _SUFFIXES:
            signed: exp.Expr = node.parent if isinstance(node.parent, exp.Neg) else node
            number = exp.Literal(this=("" if signed is node else "-") + node.expressions[0].name, is_string=False)
            signed.replace(literal := exp.cast(number, _SUFFIXES[name]))
            literal.meta["is_literal"] = True
        else:
            node.set("this", name)

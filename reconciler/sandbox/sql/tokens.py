"""Splitting SQL text into tokens, by the escape rules of Databricks."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, cast

from reconciler.sandbox.errors import SqlError

TokenKind = Literal["word", "quoted", "string", "number", "marker", "dollar_quoted", "symbol", "end"]

BACKTICKS_HINT = "Put a name with characters such as - . @ or a space in backticks, as in `data-engineers`"

_TOKEN = re.compile(
    r"""
      (?P<space>\s+|--[^\r\n]*)
    | (?P<comment>/\*)
    | (?P<string>[rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")
    | (?P<quoted>`(?:[^`]++|``)*+`)
    | (?P<dollar_quoted>\$\$.*?\$\$)
    | (?P<number>(?:\d+\.?\d*|(?<![\w`])\.\d+)(?:[eE][+-]?\d+)?(?i:BD|[LSYDF])?(?!\w))
    | (?P<word>\w+)
    | (?P<marker>(?<![\w`)\]:]):[A-Za-z_]\w*)
    | (?P<symbol>::|[-+*/%=<>!&|^~(),.;:\[\]?])
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_VARIABLE = re.compile(r"\$\{\S+?\}")
_ESCAPE = re.compile(r"\\(?:u((?![dD][89a-fA-F])[0-9a-fA-F]{4})|(.))", re.DOTALL)  # no half of a surrogate pair
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "0": "\0", "Z": "\x1a", "%": "\\%", "_": "\\_"}
_SURROGATE = re.compile("[\ud800-\udfff]")


class Token(NamedTuple):
    kind: TokenKind
    value: str  # with quotes and escapes removed
    start: int
    end: int


def substitute_variables(text: str) -> str:
    """Spark replaces `${name}` before parsing, even inside quotes. Here no variable has a value."""
    return _VARIABLE.sub("", text)


def is_valid_unicode(text: str) -> bool:
    return _SURROGATE.search(text) is None


def string_literal(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def tokenize(text: str) -> list[Token]:
    if not is_valid_unicode(text):
        raise SqlError("PARSE_SYNTAX_ERROR", "The text is not valid Unicode.")
    tokens: list[Token] = []
    for token in _scan(text):
        if token.kind == "string" and tokens and tokens[-1].kind == "string":
            # Adjacent literals join, so 'It''s' reads as Its.
            tokens[-1] = Token("string", tokens[-1].value + token.value, tokens[-1].start, token.end)
        else:
            tokens.append(token)
    return tokens


def _scan(text: str) -> Iterator[Token]:
    position = 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if match is None:
            problem = "the quote is never closed" if text[position] in "'\"`" else "unexpected character"
            if text[position] == "@":
                problem += f". {BACKTICKS_HINT}"
            message = f"Syntax error at or near {text[position : position + 20]!r}: {problem}."
            raise SqlError("PARSE_SYNTAX_ERROR", message, line=line_at(text, position))
        if match.lastgroup == "comment":
            position = _end_of_comment(text, position)
            continue
        if match.lastgroup != "space":
            kind = cast(TokenKind, match.lastgroup)
            yield Token(kind, _value(kind, match.group()), position, match.end())
        position = match.end()


def _end_of_comment(text: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge.group() == "/*" else -1
        if depth == 0:
            return edge.end()
    raise SqlError("UNCLOSED_BRACKETED_COMMENT", "A /* comment is never closed.", line=line_at(text, start))


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else _ESCAPES.get(escape[2], escape[2])


def _value(kind: TokenKind, text: str) -> str:
    match kind:
        case "string" if text[0] in "rR":
            return text[2:-1]
        case "string":
            return _ESCAPE.sub(_unescaped, text[1:-1])
        case "quoted":
            return text[1:-1].replace("``", "`")
        case "dollar_quoted":
            return text[2:-2]
        case "marker":
            return text[1:]
        case _:
            return text

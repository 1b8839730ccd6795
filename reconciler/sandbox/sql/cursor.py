"""Reading one statement's tokens from left to right."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import NamedTuple, Self, TypeVar

from reconciler.sandbox.errors import SqlError
from reconciler.sandbox.sql.tokens import BACKTICKS_HINT, Token, line_at, substitute_variables, tokenize

T = TypeVar("T")


class BoundValue(NamedTuple):
    """The value of a `:name` marker."""

    text: str | None
    type: str


class Cursor:
    """A phrase is keywords or symbols with spaces between them, such as `IF NOT EXISTS` or `TAGS (`."""

    def __init__(self, source: str, tokens: list[Token], parameters: Mapping[str, BoundValue], end: int) -> None:
        self.source = source
        self._end = end
        self._tokens = tokens
        self._keywords = tuple(token.value.upper() if token.kind in ("word", "symbol") else None for token in tokens)
        self._parameters = parameters
        self._position = 0

    @classmethod
    def over(cls, text: str) -> Self:
        """For text that was stored, and so has had its variables substituted already."""
        return cls(text, tokenize(text), {}, len(text))

    @property
    def line(self) -> int:
        return line_at(self.source, self._tokens[0].start)

    @property
    def at_end(self) -> bool:
        return self._position >= len(self._tokens)

    def peek(self, ahead: int = 0) -> Token:
        index = self._position + ahead
        return self._tokens[index] if index < len(self._tokens) else Token("end", "", 0, 0)

    def take(self) -> Token:
        token = self.peek()
        self._position += 1
        return token

    def at(self, *phrases: str) -> bool:
        return self._next_of(phrases) is not None

    def accept(self, *phrases: str) -> str | None:
        """Steps over the first of the phrases that comes next, and returns it."""
        phrase = self._next_of(phrases)
        self._position += len(_words(phrase or ""))
        return phrase

    def expect(self, *phrases: str) -> str:
        phrase = self.accept(*phrases)
        if phrase is None:
            raise self.error(_alternatives(phrases))
        return phrase

    def expect_end(self) -> None:
        if not self.at_end:
            raise self.error("the end of the statement")

    def error(self, expected: str) -> SqlError:
        token = self.peek()
        near = "end of input" if self.at_end else f"'{self.source[token.start : token.end][:40]}'"
        return SqlError("PARSE_SYNTAX_ERROR", f"Syntax error at or near {near}: expected {expected}.")

    def identifier(self) -> str:
        if self.peek().kind not in ("word", "quoted") or not self.peek().value:
            raise self.error("an identifier")
        return self.take().value

    def principal(self) -> str:
        token, following = self.peek(), self.peek(1)
        runs_on = following.start == token.end and following[:2] != ("symbol", ",")
        if token.kind == "word" and (runs_on or self.at("ACCOUNT USERS")):
            self.take()
        elif token.kind not in ("string", "number"):
            return self.identifier()
        raise self.error(f"a principal. {BACKTICKS_HINT}")

    def string(self) -> str:
        if self.peek().kind != "string":
            raise self.error("a string literal")
        return self.take().value

    def integer(self) -> int:
        token = self.peek()
        if token.kind != "number" or not token.value.isdigit() or len(token.value) > 18:
            raise self.error("a whole number")
        return int(self.take().value)

    def name(self) -> tuple[str, ...]:
        return tuple(self.separated(self.identifier, "."))

    def subject(self) -> tuple[str, ...]:
        """The name after CREATE, ALTER or DROP: the only place in DDL that takes a parameter."""
        if not self.accept("IDENTIFIER ("):
            return self.name()
        text = self.bound_value(self.take()).text if self.peek().kind == "marker" else self.string()
        self.expect(")")
        inner = Cursor.over(text or "")
        name = inner.name()
        inner.expect_end()
        return name

    def bound_value(self, marker: Token) -> BoundValue:
        if marker.value not in self._parameters:
            raise SqlError("UNBOUND_SQL_PARAMETER", f"Found the unbound parameter: {marker.value}.")
        return self._parameters[marker.value]

    def separated(self, read_item: Callable[[], T], separator: str = ",") -> list[T]:
        items = [read_item()]
        while self.accept(separator):
            items.append(read_item())
        return items

    def parenthesized(self, read_item: Callable[[], T], *, may_be_empty: bool = False) -> list[T]:
        self.expect("(")
        items = [] if may_be_empty and self.at(")") else self.separated(read_item)
        self.expect(")")
        return items

    def text_until(self, *phrases: str) -> str:
        """The text as written, up to one of the phrases outside brackets or else to the end."""
        first, depth = self._position, 0
        while not self.at_end and (depth > 0 or not self.at(*phrases)):
            depth += self.at("(", "[") - self.at(")", "]")
            self._position += 1
        if self._position == first:
            raise self.error("an expression")
        return self.source[self._tokens[first].start : self._tokens[self._position - 1].end]

    def rest_with_comments(self) -> str:
        """The rest of the statement as written, with any comments before and after its tokens."""
        start = self.peek(-1).end
        self.text_until()
        return self.source[start : self._end].strip()

    def _next_of(self, phrases: Iterable[str]) -> str | None:
        for phrase in phrases:
            words = _words(phrase)
            if self._keywords[self._position : self._position + len(words)] == words:
                return phrase
        return None


def split_statements(text: str, parameters: Mapping[str, BoundValue]) -> list[Cursor]:
    source = substitute_variables(text)
    statements: list[list[Token]] = [[]]
    ends = []
    for token in tokenize(source):
        if token.kind == "symbol" and token.value == ";":
            statements.append([])
            ends.append(token.start)
        else:
            statements[-1].append(token)
    ends.append(len(source))
    return [Cursor(source, tokens, parameters, end) for tokens, end in zip(statements, ends, strict=True) if tokens]


@cache
def _words(phrase: str) -> tuple[str, ...]:
    return tuple(phrase.split())


def _alternatives(phrases: Iterable[str]) -> str:
    *others, last = (phrase if phrase[0].isalpha() else f"'{phrase}'" for phrase in phrases)
    return f"{', '.join(others)} or {last}" if others else last

"""Data types, parsed so that two spellings of one type are equal."""

import re
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_NAMES = frozenset(
    """array bigint binary boolean char date decimal double float geography geometry int interval map smallint string
    struct time timestamp timestamp_ntz tinyint varchar variant""".split()  # noqa: SIM905
)
_ALIASES = {
    "integer": "int",
    "long": "bigint",
    "short": "smallint",
    "byte": "tinyint",
    "real": "float",
    "dec": "decimal",
    "numeric": "decimal",
    "timestamp_ltz": "timestamp",
}
_DEFAULT_COLLATION = "utf8_binary"
_INTERVAL_WORD = re.compile(r"(year|month|day|hour|minute|second)s?|to")
_TOKEN = re.compile(r"`(?:[^`]|``)*`|'(?:\\.|[^'\\])*'|\w+|\S")

FieldPath = tuple[str, ...]  # folded names, outermost first


class DataType(NamedTuple):
    name: str
    arguments: tuple[str, ...] = ()  # a length, or a precision and a scale
    parts: tuple[tuple[str | None, "DataType"], ...] = ()  # each with its name, in a struct
    collation: str | None = None  # None is the default

    def __str__(self) -> str:
        arguments = f"({','.join(self.arguments)})" if self.arguments else ""
        parts = ",".join(f"{field}:{part}" if field else str(part) for field, part in self.parts)
        return f"{self.name}{arguments}{parts and f'<{parts}>'}{f' collate {self.collation}' * bool(self.collation)}"

    def uncollated(self) -> "DataType":
        return self._replace(parts=tuple((field, part.uncollated()) for field, part in self.parts), collation=None)


@lru_cache(maxsize=4096)
def normal_type(text: str) -> str:
    """One spelling for each type. Text that is no type is only tidied."""
    return str(_parsed(text) or " ".join(text.lower().split()))


def struct_fields(text: str) -> list[tuple[str, str]]:
    """The folded name and the type of each of a struct's own fields."""
    return parts_of(text) if text.startswith("struct<") else []


def parts_of(text: str) -> list[tuple[str, str]]:
    """A struct's fields; or with no names, an array's element, or a map's key and value."""
    parsed = _parsed(text)
    return [(_unquoted(name or ""), str(part)) for name, part in parsed.parts] if parsed else []


def without_collation(text: str) -> str:
    return str(parsed.uncollated()) if (parsed := _parsed(text)) else text


@lru_cache(maxsize=4096)
def leaves(text: str) -> tuple[FieldPath, ...]:
    """The paths to the fields that are no structs. An array is looked through, as Spark does. A map is one value."""

    def beneath(data_type: DataType) -> list[FieldPath]:
        if data_type.name == "array" and data_type.parts:
            return beneath(data_type.parts[0][1])
        fields = data_type.parts if data_type.name == "struct" else ()
        return [(_unquoted(name or ""), *rest) for name, part in fields for rest in beneath(part)] or [()]

    return tuple(beneath(parsed)) if (parsed := _parsed(text)) else ((),)


@lru_cache(maxsize=4096)
def nested(text: str) -> tuple[tuple[FieldPath, FieldPath, str], ...]:
    """The value and each field in it: its path, that path with `element` for each array, and its type's name."""

    def walk(data_type: DataType, path: FieldPath, steps: FieldPath) -> Iterator[tuple[FieldPath, FieldPath, str]]:
        inner = steps
        while data_type.name == "array" and data_type.parts:
            data_type, inner = data_type.parts[0][1], (*inner, "element")
        yield path, steps, data_type.name
        for name, part in data_type.parts if data_type.name == "struct" else ():
            yield from walk(part, (*path, _unquoted(name or "")), (*inner, _unquoted(name or "")))

    return tuple(walk(_parsed(text) or DataType(text), (), ()))


def family_of(text: str) -> str:
    """A type's name without its size or collation. All text is `string`."""
    name = re.split(r"\W", normal_type(text))[0]
    return "string" if name in ("char", "varchar") else name


def type_error(text: str) -> str | None:
    """Keeps a type from being more than a type. Whether it exists is for Databricks to say."""
    if not re.fullmatch(r"[a-z][\w (),<>:]*", text, re.ASCII):
        return "is not the name of a type"
    if re.split(r"\W", text)[0] not in _NAMES:
        return "is not a scalar type that Databricks has"
    return None if _parsed(text) else "is not one scalar type"


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if name.startswith("`") else name


def _parsed(text: str) -> DataType | None:
    tokens = deque(_TOKEN.findall(text.lower()))
    try:
        parsed = _read_type(tokens)
    except (ValueError, IndexError, RecursionError):
        return None
    return None if tokens else parsed


def _read_type(tokens: deque[str]) -> DataType:
    name = _read_name(tokens)
    name = _ALIASES.get(name, name)
    while name.startswith("interval") and tokens and _INTERVAL_WORD.fullmatch(tokens[0]):
        name += f" {tokens.popleft()}"
    arguments: list[str] = []
    parts: list[tuple[str | None, DataType]] = []
    if _accept(tokens, "("):
        while not arguments or not _is_closed(tokens, ")"):
            arguments.append(_read_name(tokens))
    elif _accept(tokens, "<") and not _accept(tokens, ">"):
        while not parts or not _is_closed(tokens, ">"):
            parts.append(_read_field(tokens) if name == "struct" else (None, _read_type(tokens)))
    if name == "decimal":
        arguments += ["10", "0"][len(arguments) :]
    collation = _DEFAULT_COLLATION
    if name in ("string", "char", "varchar") and _accept(tokens, "collate"):
        collation = _read_name(tokens)
        while _accept(tokens, "."):  # system.builtin.utf8_lcase
            collation = _read_name(tokens)
    return DataType(name, tuple(arguments), tuple(parts), None if collation == _DEFAULT_COLLATION else collation)


def _read_field(tokens: deque[str]) -> tuple[str, DataType]:
    """NOT NULL and a comment are dropped, as information_schema drops them."""
    name = _read_name(tokens)
    _accept(tokens, ":")
    field_type = _read_type(tokens)
    if _accept(tokens, "not") and not _accept(tokens, "null"):
        raise ValueError
    if _accept(tokens, "comment") and not tokens.popleft().startswith("'"):
        raise ValueError
    return name, field_type


def _read_name(tokens: deque[str]) -> str:
    token = tokens.popleft()
    if re.fullmatch(r"\w+|`\w+`", token):
        return token.strip("`")
    if len(token) > 2 and token[0] == "`":
        return token
    raise ValueError


def _is_closed(tokens: deque[str], bracket: str) -> bool:
    token = tokens.popleft()
    if token not in (",", bracket):
        raise ValueError
    return token == bracket


def _accept(tokens: deque[str], token: str) -> bool:
    return bool(tokens and tokens[0] == token and tokens.popleft())

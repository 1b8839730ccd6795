"""A compiled expression: DuckDB SQL, and the type that Spark would give it."""

import re
from dataclasses import dataclass

from sqlglot import ErrorLevel, exp

from reconciler.sandbox.errors import SqlError, cannot_run_locally
from reconciler.sandbox.sql.types import VOID, DataType, data_type

STRING, BINARY, BOOLEAN = data_type("string"), data_type("binary"), data_type("boolean")
INT, BIGINT, DOUBLE = data_type("int"), data_type("bigint"), data_type("double")
DATE, TIMESTAMP = data_type("date"), data_type("timestamp")

_PLACEHOLDER = re.compile(r"@(\d+)")
_WORTH_NAMING = 200  # characters


@dataclass(frozen=True)
class Value:
    sql: str  # safe to use as an operand
    type: DataType
    constant: str | int | None = None  # of a literal

    @property
    def can_fail(self) -> bool:
        return "error(" in self.sql

    @property
    def node(self) -> exp.Expr:
        """A node that sqlglot writes out unchanged."""
        node = exp.Var(this=self.sql)
        node.meta["value"] = self
        return node


NULL = Value("NULL", VOID)


def quoted(content: str) -> str:
    pieces = ["'" + piece.replace("'", "''") + "'" for piece in content.split("\0")]
    return pieces[0] if len(pieces) == 1 else f"({' || chr(0) || '.join(pieces)})"


def text(content: str) -> Value:
    return Value(quoted(content), STRING, content)


def integer(number: int) -> Value:
    result = INT if -(2**31) <= number < 2**31 else BIGINT
    return Value(f"CAST({number} AS {result.duckdb})", result, number)


def decimal_type(precision: int, scale: int) -> DataType:
    return data_type(f"decimal({min(precision, 38)},{min(scale, 38)})")


def typed(sql: str, result: DataType) -> Value:
    return Value(f"({sql})" if result.holds("void") else f"CAST({sql} AS {result.duckdb})", result)


def fails(error: SqlError) -> str:
    """SQL that fails the query if a row ever reaches it."""
    return f"error({quoted(str(error))})"


def refuses(reason: str) -> str:
    return fails(cannot_run_locally(reason))


def fill(template: str, result: DataType, *arguments: Value, strict: bool = True) -> Value:
    """Puts the arguments in place of @0, @1 and so on. If strict, a null argument gives null."""
    varying = [n for n, argument in enumerate(arguments) if argument.constant is None]
    if strict and varying:
        template = f"CASE WHEN {' OR '.join(f'@{n} IS NULL' for n in varying)} THEN NULL ELSE {template} END"
    texts = [argument.sql for argument in arguments]
    row = ""
    if any(len(texts[n]) > _WORTH_NAMING or arguments[n].can_fail for n in varying):
        # Written once, as a list's only item, or the SQL would grow exponentially with its depth.
        row = ", ".join(f"'a{n}': {texts[n]}" for n in varying)
        texts = [f"struct_extract(\"$row\", 'a{n}')" if n in varying else each for n, each in enumerate(texts)]
    body = _PLACEHOLDER.sub(lambda found: texts[int(found[1])], template)
    return typed(f'list_transform([{{{row}}}], lambda "$row": {body})[1]' if row else body, result)


def generate(compiled: exp.Expr) -> str:
    try:
        return compiled.sql("duckdb", identify=True, comments=False, unsupported_level=ErrorLevel.RAISE)
    except Exception as error:  # sqlglot's generator fails in many ways on trees that it parsed too leniently
        raise cannot_run_locally(str(error)) from error

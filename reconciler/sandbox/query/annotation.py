"""The Databricks types of a query's expressions, worked out by sqlglot without running anything."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from sqlglot import exp
from sqlglot.dialects.databricks import Databricks
from sqlglot.optimizer.annotate_types import TypeAnnotator, annotate_types
from sqlglot.optimizer.qualify import qualify

from reconciler.sandbox.errors import SqlError
from reconciler.sandbox.sql.types import DataType, data_type

_INDEX, _TYPE = "annotation_index", "annotated_type"
_UNKNOWN_TO_SQLGLOT = {
    "mask": "string",
    "hash": "int",
    "xxhash64": "bigint",
    "crc32": "bigint",
    "isnull": "boolean",
    "isnotnull": "boolean",
    "arrays_overlap": "boolean",
    "is_member": "boolean",
    "is_account_group_member": "boolean",
}


def annotate(tree: exp.Expr, stand_in: Callable[[exp.Expr], exp.Expr]) -> exp.Expr | None:
    """Notes each node's type for `type_of`, and gives a typed copy with stars expanded, if sqlglot can make one.

    `stand_in` replaces what only the sandbox knows the type of: tables, parameters and calls of SQL functions.
    """
    nodes = list(tree.walk())
    for index, node in enumerate(nodes):
        node.meta[_INDEX] = index
    typed = tree.copy() if isinstance(tree, exp.Query) else exp.Select(expressions=[tree.copy()])
    for node in reversed(list(typed.walk())):
        node.replace(stand_in(node))
    try:
        typed = qualify(typed, dialect="databricks", validate_qualify_columns=False, quote_identifiers=False)
        annotate_types(typed, dialect="databricks", expression_metadata=_RULES)
    except Exception:  # sqlglot's optimizer fails in many ways; DuckDB reports what is wrong with the query
        return None
    for node in typed.walk():
        if _INDEX in node.meta and node.type:
            nodes[node.meta[_INDEX]].meta[_TYPE] = node.type
    return typed


def type_of(node: exp.Expr) -> DataType | None:
    annotated = node.meta.get(_TYPE)
    # A decimal without its precision would be read as decimal(10,0), which is a guess.
    if annotated and not any(
        each.is_type("decimal") and not each.expressions for each in annotated.find_all(exp.DataType)
    ):
        with suppress(SqlError):
            return data_type(annotated.sql("databricks"))
    return None


def typed_null(type_text: str) -> exp.Expr:
    return exp.Cast(this=exp.Null(), to=_built(type_text))


def typed_row(columns: Iterable[tuple[str, str]]) -> exp.Select:
    return exp.Select(expressions=[exp.alias_(typed_null(text), name, quoted=True) for name, text in columns])


def _built(type_text: str) -> exp.DataType:
    return exp.DataType.build(type_text, dialect="databricks")


def _rounded(annotator: TypeAnnotator, node: exp.Round) -> None:
    """Spark keeps the argument's type, where sqlglot says double."""
    given, digits = node.this.type, node.args.get("decimals") or exp.Literal.number(0)
    if not given or not given.is_type("decimal", *exp.DataType.TEXT_TYPES):
        node.type = given or _built("unknown")
    elif not given.is_type("decimal"):
        node.type = _built("double")
    elif len(given.expressions) == 2 and digits.is_int and int(digits.to_py()) >= 0:
        precision, scale = (int(each.name) for each in given.expressions)
        kept = min(scale, int(digits.to_py()))
        node.type = _built(f"decimal({min(precision - scale + 1 + kept, 38)},{kept})")
    else:
        node.type = _built("unknown")


def _by_name(annotator: TypeAnnotator, node: exp.Anonymous) -> None:
    node.type = _built(_UNKNOWN_TO_SQLGLOT.get(node.name.lower(), "unknown"))


# Where sqlglot has no type, or another than Spark's.
_RULES: dict[Any, dict[str, Any]] = {
    **Databricks.EXPRESSION_METADATA,
    **{each: {"returns": exp.DataType.Type.INT} for each in (exp.Year, exp.Day, exp.DayOfMonth, exp.DayOfYear)},
    exp.WeekOfYear: {"returns": exp.DataType.Type.INT},
    exp.DateTrunc: {"returns": exp.DataType.Type.DATE},
    exp.TimestampDiff: {"returns": exp.DataType.Type.BIGINT},
    exp.SubstringIndex: {"returns": exp.DataType.Type.TEXT},
    exp.Uuid: {"returns": exp.DataType.Type.TEXT},
    exp.Round: {"annotator": _rounded},
    exp.Anonymous: {"annotator": _by_name},
}

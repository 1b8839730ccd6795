"""A rule's own SQL for DuckDB. Only what a test compares with Spark is translated; the rest is refused."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from sqlglot import exp

from reconciler.expectations import duckdb_sql
from reconciler.expectations.errors import CannotRunError
from reconciler.expectations.expressions import as_spark_reads, is_asked_if_nan
from reconciler.expectations.types import NUMBERS, TIMES, VOID, TypeCategory, category
from reconciler.model.names import fold

_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_COMPARISONS = (*_ORDERINGS, exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs, exp.Floor, exp.Ceil, exp.Round)
_ON_DATES = (exp.Year, exp.Month, exp.Day, exp.TsOrDsAdd, exp.DateDiff, exp.TsOrDsToDate)
_ON_TEXT = (
    *(exp.Like, exp.ILike, exp.RegexpLike, exp.Length, exp.Lower, exp.Upper, exp.Trim, exp.Concat, exp.DPipe),
    *(exp.Substring, exp.StartsWith, exp.EndsWith, exp.Contains),
)
_PORTABLE = {
    *(*_COMPARISONS, *_ARITHMETIC, *_ON_DATES, exp.And, exp.Or, exp.Not, exp.Is, exp.Paren, exp.Case, exp.If),
    *(exp.Column, exp.Identifier, exp.Literal, exp.Null, exp.Boolean, exp.Var, exp.Interval),
    *(exp.Cast, exp.TryCast, exp.DataType, exp.DataTypeParam, exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least),
    *(*_ON_TEXT, exp.ArraySize, exp.IsNan),
}
# What a part must be for Spark to skip the parts after it.
_ENDS_EARLY: tuple[tuple[tuple[type[exp.Expr], ...], str], ...] = (
    ((exp.And,), "IS FALSE"),
    ((exp.Or,), "IS TRUE"),
    ((exp.Coalesce,), "IS NOT NULL"),
    ((exp.GT, exp.GTE, exp.LT, exp.LTE, exp.EQ, exp.NEQ, exp.Add, exp.Sub, exp.Mul), "IS NULL"),
)
_FAILS = "fails"
_EXTENSION = re.compile(r"\w+\.[\w.]+")  # an Arrow type of a library's own, such as pandas.period
_WHOLE = exp.DataType.INTEGER_TYPES
_MOST_PLACES = 15


def for_duckdb(
    text: str, value_of: Callable[[str, bool], str], types: Mapping[str, str], numbers: frozenset[str]
) -> tuple[str, str | None]:
    """The condition, and one for the rows on which Spark would fail, if there can be any."""
    tree = exp.Paren(this=as_spark_reads(text))
    for node in tree.walk():
        if reason := _obstacle(node):
            raise CannotRunError(f"it uses {reason}")
    wanted = {id(column): _read_as(column, types) for column in tree.find_all(exp.Column)}
    strict: set[int] = set()  # coalesce and its like would skip the NULL of a value that is no number
    for columns in _compared(tree):
        if any(fold(column.name) in numbers for column in columns):
            for column in (each for each in columns if _family(each, types) is TypeCategory.TEXT):
                wanted[id(column)] = "DOUBLE"
                if not isinstance(column.parent, _ORDERINGS):
                    strict.add(id(column))
    maps = {id(size) for size in tree.find_all(exp.ArraySize) if types.get(fold(size.this.name), "").startswith("map")}
    for node in reversed(list(tree.walk())):
        failures, sql = [_failure_beneath(node)], None
        if isinstance(node, exp.Column):
            root, *fields = (part.name for part in node.parts)
            if _EXTENSION.fullmatch(types.get(fold(root), "")) and not isinstance(node.parent, exp.Is):
                raise CannotRunError(f"it reads '{root}', which is {types[fold(root)]}")  # DuckDB sees its storage
            fields = [] if types.get(fold(root)) == VOID else fields
            sql = value = ".".join([value_of(root, is_asked_if_nan(node)), *map(duckdb_sql.field, fields)])
            if wanted[id(node)]:
                sql = f"{'CAST' if id(node) in strict else 'TRY_CAST'}({value} AS {wanted[id(node)]})"
                failures.append(f"{value} IS NOT NULL AND {sql} IS NULL")
        elif isinstance(node, exp.RegexpLike):
            sql = duckdb_sql.matches(_sql(node.this), node.expression.name)
        elif isinstance(node, exp.ArraySize):
            sql = f"{'cardinality' if id(node) in maps else 'array_length'}({_sql(node.this)})"
        elif isinstance(node, exp.IsNan):
            sql = f"coalesce(isnan(TRY_CAST({_sql(node.this)} AS DOUBLE)), false)"
        elif isinstance(node, exp.Round):
            sql = _rounded(_sql(node.this), _places(node))
        elif isinstance(node, exp.Upper):  # DuckDB maps each letter to one letter
            sql = f"upper(replace({_sql(node.this)}, 'ß', 'SS'))"
        elif isinstance(node, exp.Trim) and not node.expression:  # DuckDB takes off every kind of space
            node.set("expression", exp.Literal.string(" "))
        elif isinstance(node, exp.Div | exp.Mod):
            failures.append(f"({_sql(node.this)}) IS NOT NULL AND ({_sql(node.expression)}) = 0")
            node.set("expression", exp.Nullif(this=node.expression, expression=exp.Literal.number(0)))
        elif isinstance(node, exp.Cast) and node.to.this in _WHOLE:  # DuckDB rounds, and Spark cuts
            cut = f"trunc(TRY_CAST({_sql(node.this)} AS DECIMAL(38, 18)))"
            if not isinstance(node, exp.TryCast):
                failures.append(f"({_sql(node.this)}) IS NOT NULL AND {cut} IS NULL")
            node.set("this", exp.Var(this=cut))
        elif isinstance(node, exp.Cast) and node.to.is_type("decimal"):  # Spark rounds the digits that a double prints
            value, plain = _sql(node.this), _sql(node)
            node.set("this", exp.Var(this=f"CAST(CAST({value} AS DOUBLE) AS VARCHAR)"))
            sql = f"CASE WHEN typeof({value}) IN ('FLOAT', 'DOUBLE') THEN {_sql(node)} ELSE {plain} END"
        (node.replace(exp.Var(this=sql)) if sql else node).meta[_FAILS] = _either(failures)
    return _sql(tree), tree.meta[_FAILS]


def _sql(node: exp.Expr) -> str:
    return node.sql("duckdb")


def _either(conditions: Iterable[str | None]) -> str | None:
    return " OR ".join(f"({each})" for each in conditions if each) or None


def _failure_beneath(node: exp.Expr) -> str | None:
    """A part fails a row only if Spark gets to it, so `b = 0 OR a / b > 1` never does."""
    if not any(part.meta.get(_FAILS) for part in node.iter_expressions()):
        return None
    if isinstance(node, exp.If) and isinstance(node.parent, exp.Case) and node.arg_key == "ifs":
        return "true"  # its CASE looks inside
    if isinstance(node, exp.Case | exp.If):
        subject = node.this if isinstance(node, exp.Case) else None
        arms = [f"WHEN {_fails(subject)} THEN true"]
        for arm in node.args["ifs"] if isinstance(node, exp.Case) else [node]:
            test = f"({_sql(subject)}) = ({_sql(arm.this)})" if subject else _sql(arm.this)
            arms.append(f"WHEN {_fails(arm.this)} THEN true WHEN {test} THEN {_fails(arm.args['true'])}")
        return f"CASE {' '.join(arms)} ELSE {_fails(node.args.get('default') or node.args.get('false'))} END"
    parts = list(node.iter_expressions())
    ends = next((test for kinds, test in _ENDS_EARLY if isinstance(node, kinds)), None)
    if ends is None:
        return _either(part.meta.get(_FAILS) for part in parts)
    arms = [f"WHEN {_fails(part)} THEN true WHEN ({_sql(part)}) {ends} THEN false" for part in parts[:-1]]
    return f"CASE {' '.join(arms)} ELSE {_fails(parts[-1])} END" if arms else _fails(parts[-1])


def _fails(node: exp.Expr | None) -> str:
    return (node.meta.get(_FAILS) if node else None) or "false"


def _rounded(value: str, places: int | None) -> str:
    """Spark rounds the digits that a double prints as, so 1.005 goes up. DuckDB multiplies, and it goes down."""
    digits = f"if(typeof({value}) = 'FLOAT', CAST(CAST({value} AS DOUBLE) AS VARCHAR), CAST({value} AS VARCHAR))"
    exact, plain = f"round(TRY_CAST({digits} AS DECIMAL(38, 18)), {places})", f"round({value}, {places})"
    return f"coalesce(cast_to_type(CAST({exact} AS VARCHAR), {plain}), {plain})"


def _places(node: exp.Round) -> int | None:
    given = node.args.get("decimals") or exp.Literal.number(0)
    return int(given.to_py()) if given.is_int and abs(int(given.to_py())) <= _MOST_PLACES else None


def _obstacle(node: exp.Expr) -> str | None:
    if type(node) not in _PORTABLE:
        return f"the function {node.name}" if isinstance(node, exp.Anonymous) else node.sql("databricks")[:60]
    if isinstance(node, exp.Like | exp.ILike | exp.RegexpLike) and not node.expression.is_string:
        return "a pattern that is not a literal"
    if isinstance(node, exp.Like | exp.ILike) and "\\" in node.expression.name:
        return "LIKE with an escape"
    if isinstance(node, exp.Substring) and not all(_is_positive(part) for part in list(node.iter_expressions())[1:]):
        return "substring with other than positive numbers"
    if isinstance(node, exp.Round) and (_places(node) is None or node.args.get("truncate")):
        return f"round with other than a number of places up to {_MOST_PLACES}"
    return "a date format" if node.args.get("format") else None


def _is_positive(node: exp.Expr) -> bool:
    return isinstance(node, exp.Literal) and node.is_int and int(node.name) > 0


def _read_as(column: exp.Column, types: Mapping[str, str]) -> str | None:
    """Spark converts text that meets a number or a time, and DuckDB does not."""
    parent = column.parent
    data_type = types.get(fold(column.parts[0].name))
    if category(data_type) in (TypeCategory.INTEGER, TypeCategory.DECIMAL) and isinstance(parent, _ON_TEXT):
        return "VARCHAR"
    if (category(data_type) is not TypeCategory.TEXT and data_type != VOID) or parent is None:
        return None
    if data_type == VOID and isinstance(parent, _ON_DATES):  # a bare NULL would fit several of DuckDB's functions
        return "INTEGER" if isinstance(parent, exp.TsOrDsAdd) and column is parent.expression else "DATE"
    others = [other.unnest() for other in parent.iter_expressions() if other is not column]
    kinds = {_family(other, types) for other in others}
    if isinstance(parent, _COMPARISONS + _ARITHMETIC) and not kinds.isdisjoint(TIMES):
        return "TIMESTAMPTZ"
    is_number = isinstance(parent, _COMPARISONS) and not kinds.isdisjoint(NUMBERS)
    if is_number and any(_is_long(other, types) for other in others):
        return "DECIMAL(38, 18)"
    return "DOUBLE" if is_number or isinstance(parent, _ARITHMETIC) else None


def _is_long(node: exp.Expr, types: Mapping[str, str]) -> bool:
    """Whether it may be a whole number that a double would round."""
    if isinstance(node, exp.Column):
        return types.get(fold(node.name)) == "bigint"
    return node.is_int and 2**53 <= abs(int(node.to_py())) < 2**63


def _family(node: exp.Expr, types: Mapping[str, str]) -> TypeCategory:
    if isinstance(node, exp.Column):
        return category(types.get(fold(node.name)))
    if node.find(exp.Interval) or (isinstance(node, exp.Cast) and node.to.this in exp.DataType.TEMPORAL_TYPES):
        return TypeCategory.TIMESTAMP
    return TypeCategory.FLOAT if node.is_number or isinstance(node, _ARITHMETIC) else TypeCategory.UNKNOWN


def spelled_out(text: str) -> Iterator[str]:
    """The columns and fields that may be turned into text, where 1 and 1.0 differ."""
    for node in as_spark_reads(text).walk():
        if isinstance(node, _ON_TEXT) or (isinstance(node, exp.Cast) and node.to.this in exp.DataType.TEXT_TYPES):
            yield from (fold(".".join(part.name for part in each.parts)) for each in node.find_all(exp.Column))


def compared_columns(text: str) -> Iterator[str]:
    """Those that are ordered against another column, where text and numbers would give different answers."""
    return (fold(column.name) for columns in _compared(as_spark_reads(text)) for column in columns)


def _compared(tree: exp.Expr) -> list[list[exp.Column]]:
    operands = (list(_operands(comparison)) for comparison in tree.find_all(*_ORDERINGS))
    return [columns for columns in operands if len(columns) > 1]


def _operands(node: exp.Expr) -> Iterator[exp.Column]:
    for side in node.iter_expressions():
        if isinstance(side, exp.Column):
            yield side
        elif isinstance(side, exp.Paren | exp.Coalesce | exp.Greatest | exp.Least):
            yield from _operands(side)

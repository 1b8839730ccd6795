"""Which expressions may run locally. Refusing the rest also keeps queries away from DuckDB's own functions."""

from sqlglot import ErrorLevel, exp

from reconciler.sandbox.query.aggregates import AGGREGATES, RANKS
from reconciler.sandbox.query.builtins import BUILTINS
from reconciler.sandbox.sql.call_names import written_name

COMPARISONS: dict[type[exp.Expr], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}
ARITHMETIC: dict[type[exp.Expr], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.IntDiv: "div",
}
OPERATORS: set[type[exp.Expr]] = {
    *(*COMPARISONS, *ARITHMETIC, exp.And, exp.Or, exp.Not, exp.Is, exp.In, exp.Between, exp.Exists, exp.Neg),
    *(exp.Like, exp.ILike, exp.Escape, exp.RegexpLike, exp.DPipe, exp.Bracket, exp.Case, exp.Cast, exp.TryCast),
    *(exp.Interval, exp.Window, exp.Filter),
}
# Functions with a grammar of their own, which sqlglot parses.
SPECIAL_FUNCTIONS = {
    *("substring", "trim", "struct", "current_date", "current_timestamp"),
    *(*AGGREGATES.values(), *RANKS.values()),
}
_SPECIAL_NODES: set[type[exp.Expr]] = {
    exp.Substring,
    exp.Trim,
    exp.Struct,
    exp.CurrentDate,
    exp.CurrentTimestamp,
    *AGGREGATES,
    *RANKS,
}
_GRAMMAR = """
    Select From Where Group Having Qualify Order Ordered Limit Offset Distinct Join Union Intersect Except With CTE
    Subquery Table TableAlias Values Tuple Alias Column Identifier Star Dot Literal Null Boolean Paren Var PropertyEQ
    WindowSpec If
"""
_PORTABLE = {*_GRAMMAR.split(), *(each.__name__ for each in OPERATORS | _SPECIAL_NODES)}
_PREDICATES = (exp.Is, exp.In, exp.Between, exp.Like, exp.ILike, exp.RegexpLike, exp.Escape, exp.Not)


def obstacle(node: exp.Expr) -> str | None:
    """What keeps this node, leaving its children aside, from running locally."""
    name = written_name(node)
    match node:
        case exp.Window() | exp.Filter() if not isinstance(node.this, exp.Identifier):
            return obstacle(node.this)
        case exp.Anonymous():
            name, count = node.name.lower(), len(node.expressions)
            if name not in BUILTINS:
                return f"the function {name}"
            fits = BUILTINS[name].fewest <= count <= BUILTINS[name].most
            return None if fits else f"{name} with {count} argument(s)"
        case exp.With() if node.args.get("recursive"):
            return "a recursive query"
        case exp.Exists() if node.expression:
            return "the function exists"
        case exp.In() if node.args.get("field") or not (node.expressions or node.args.get("query")):
            return "IN without a list"
        case exp.Tuple() if not isinstance(node.parent, exp.Values):
            return "a row in parentheses"
        case exp.Interval() if not (isinstance(node.parent, exp.Add | exp.Sub) and node.arg_key == "expression"):
            return "an interval, unless it is added to or taken from a date or timestamp"
        case exp.If() if not isinstance(node.parent, exp.Case):
            return "this form of IF"
        case _ if _is_misread(node):
            return "operators in this order without parentheses"
        case exp.Func() if name and name not in (*SPECIAL_FUNCTIONS, "case", "and", "or", "rlike", "exists"):
            return f"the function {name}"
        case _ if type(node).__name__ in _PORTABLE:
            return None
        case _ if name:
            return f"the function {name}"
        case _:
            return node.sql("databricks", unsupported_level=ErrorLevel.IGNORE).strip()[:60]


def _is_misread(node: exp.Expr) -> bool:
    """Whether sqlglot gives the operators another precedence than Spark does."""
    if isinstance(node, exp.DPipe):
        return isinstance(node.expression, exp.Add | exp.Sub)
    if type(node) in COMPARISONS:
        return isinstance(node.expression, (*_PREDICATES, *COMPARISONS)) or isinstance(node.this, _PREDICATES)
    return False

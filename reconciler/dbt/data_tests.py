"""dbt's generic tests as quality rules. A test that would change its meaning is left out."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from reconciler.dbt.manifest import Manifest
from reconciler.dbt.nodes import Node, column_named
from reconciler.importing.drafts import Draft
from reconciler.importing.naming import Document, InexpressibleError
from reconciler.importing.parts import Origin
from reconciler.importing.rules import all_of, as_condition, column_sql, expression, foreign_key
from reconciler.importing.yaml_text import number
from reconciler.model.findings import Level

_THRESHOLD = re.compile(r"\s*(!=|<>|>=|>)\s*([0-9]{1,15})\s*")
_Rule = tuple[str, Document]  # the list that it goes in, and its entry


class _Test:
    def __init__(self, node: Node, draft: Draft, manifest: Manifest) -> None:
        self.node, self.draft, self.manifest = node, draft, manifest
        self.origin = Origin(f"The {node.label}")
        self.unread = {
            key: value for key, value in node.get("test_metadata").get("kwargs", {}).items() if key != "model"
        }
        self.conditions = [node.config["where"]] if "where" in node.config else []

    def take(self, key: str, default: Any = None) -> Any:
        value = self.unread.pop(key, None)
        if re.search(r"\{[{%]", str(value)):
            raise InexpressibleError(f"its {key} holds Jinja")
        return default if value is None else value

    def flag(self, key: str, *, default: bool) -> bool:
        if not isinstance(value := self.take(key, default), bool):
            raise InexpressibleError(f"its {key} is not true or false")
        return value

    def listed(self, key: str) -> list[Any]:
        if not isinstance(values := self.take(key), list) or not values:
            raise InexpressibleError(f"its {key} is not a list")
        return values

    def column(self, sql: object = None) -> str:
        sql = self.take("column_name") if sql is None else sql
        if (name := column_named(sql)) is None:
            raise InexpressibleError(f"it tests {sql!r}, which is not a column")
        return self.draft.column(name)

    def condition(self, sql: str) -> _Rule:
        """dbt lets a row pass when its condition is NULL."""
        return "expressions", expression(self.node.get("name"), f"coalesce(({as_condition(sql)}), true)")


def _not_null(test: _Test) -> _Rule:
    return "rules", {"column": test.column(), "nullable": False}


def _unique(test: _Test) -> _Rule:
    return "rules", {"column": test.column(), "unique": True}


def _unique_combination(test: _Test) -> _Rule:
    test.take("quote_columns")
    columns = [test.column(each) for each in test.listed("combination_of_columns")]
    message = f"{test.origin.what} counts keys that hold a NULL, and the imported rule skips them."
    test.draft.say(Level.NOTE, message, None)
    return "rules", {"columns": columns, "unique": True}


def _accepted_values(test: _Test) -> _Rule:
    column, values, is_quoted = test.column(), test.listed("values"), test.flag("quote", default=True)
    if not all(isinstance(value, str | int | float) for value in values):
        raise InexpressibleError("one of its values is null, a list or a mapping")
    if all(not re.search(r"['\\]", str(v)) if is_quoted else isinstance(v, int | float) for v in values):
        return "rules", {"column": column, "accepted_values": [number(str(value)) for value in values]}
    listed = ", ".join(f"'{value}'" if is_quoted else str(value) for value in values)
    if "''" in listed.replace(", ''", "").removeprefix("''"):
        raise InexpressibleError("a value has a doubled quote, which versions of Databricks read differently")
    return test.condition(f"{column_sql(column)} IN ({listed})")


def _relationships(test: _Test) -> _Rule:
    parent, field = test.manifest.referred_to(test.unread.pop("to", None)), column_named(test.take("field"))
    if parent is None or field is None:
        raise InexpressibleError("it does not refer to a column of a table in the manifest")
    return "foreign_keys", foreign_key(test.draft, [test.column()], parent.table, [field])


def _between(test: _Test, *, inclusive: bool) -> _Rule:
    column, ends = test.column(), {">": test.take("min_value"), "<": test.take("max_value")}
    bounds = {sign + "=" * inclusive: value for sign, value in ends.items() if value is not None}
    if not bounds:
        raise InexpressibleError("it has no bound")
    if any(type(value) not in (int, float) for value in bounds.values()):  # then it is SQL
        return test.condition(" AND ".join(f"{column_sql(column)} {sign} ({value})" for sign, value in bounds.items()))
    keys = {">": "greater_than", ">=": "at_least", "<": "less_than", "<=": "at_most"}
    return "rules", {"column": column, **{keys[sign]: number(str(value)) for sign, value in bounds.items()}}


def _values_between(test: _Test) -> _Rule:
    test.conditions += filter(None, [test.take("row_condition")])
    return _between(test, inclusive=not test.flag("strictly", default=False))


def _row_count_between(test: _Test) -> _Rule:
    test.conditions += filter(None, [test.take("row_condition")])
    low, high, step = test.take("min_value"), test.take("max_value"), int(test.flag("strictly", default=False))
    if {type(low), type(high)} - {type(None)} != {int}:
        raise InexpressibleError("its bounds are not whole numbers")
    ends = {"min_rows": None if low is None else low + step, "max_rows": None if high is None else high - step}
    return "rules", {key: value for key, value in ends.items() if value is not None}


def _expression_is_true(test: _Test) -> _Rule:
    return test.condition(f"{test.take('column_name', '')} {test.take('expression', '')}".strip())


def _not_null_proportion(test: _Test) -> _Rule:
    if type(share := test.take("at_least")) not in (int, float):
        raise InexpressibleError("its at_least is not a number")
    return "rules", {"column": test.column(), "max_null_ratio": number(f"{1 - Decimal(str(share)):f}")}


# With whether dbt counts the rows at fault. The others count distinct values or groups.
_TESTS: dict[str, tuple[Callable[[_Test], _Rule], bool]] = {
    "dbt.not_null": (_not_null, True),
    "dbt.unique": (_unique, False),
    "dbt.accepted_values": (_accepted_values, False),
    "dbt.relationships": (_relationships, True),
    "dbt_utils.unique_combination_of_columns": (_unique_combination, False),
    "dbt_utils.accepted_range": (lambda test: _between(test, inclusive=test.flag("inclusive", default=True)), True),
    "dbt_utils.expression_is_true": (_expression_is_true, True),
    "dbt_utils.not_null_proportion": (_not_null_proportion, False),
    "dbt_expectations.expect_column_values_to_be_between": (_values_between, True),
    "dbt_expectations.expect_table_row_count_to_be_between": (_row_count_between, False),
}


def add_test(node: Node, draft: Draft, manifest: Manifest) -> None:
    try:
        if not node.get("test_metadata"):
            raise InexpressibleError("it is a query, and not a rule on rows")
        test, name = _Test(node, draft, manifest), node.get("test_metadata")["name"]
        # A project can define a test of its own under a standard name.
        package = next((each.split(".")[1] for each in node.macros if each.endswith(f".test_{name}")), None)
        if (known := _TESTS.get(f"{package}.{name}")) is None:
            raise InexpressibleError(f"contracts have no rule like {f'{package}.' if package else ''}{name}")
        key, entry = known[0](test)
        if test.unread:
            raise InexpressibleError(f"contracts have nothing like its {min(test.unread)}")
        where, levels = all_of(test.conditions), list(_levels(node, counts_rows=known[1]))
    except InexpressibleError as problem:
        draft.leave_unchecked(Origin(f"The {node.label}"), problem)
        return
    for position, (severity, tolerance) in enumerate(levels):
        named = entry | {"name": f"{entry['name']}_warn"} if position and "name" in entry else entry
        draft.rule(
            key, named, test.origin, severity, where=where, tolerance=number(str(tolerance)) if tolerance else None
        )
    _require_columns(draft, test.origin, entry.get("expression"), where)


def _levels(node: Node, *, counts_rows: bool) -> Iterator[tuple[str, int]]:
    """Each severity, with how many rows it tolerates."""
    if str(node.config.get("fail_calc", "count(*)")).replace(" ", "").lower() != "count(*)":
        raise InexpressibleError("it has a fail_calc of its own")
    is_error = str(node.config.get("severity", "error")).lower() != "warn"
    stricter = None
    for severity, key in (("abort", "error_if"), ("warn", "warn_if"))[not is_error :]:
        found = _THRESHOLD.fullmatch(text := str(node.config.get(key, "!= 0")))
        tolerance = int(found[2]) - (found[1] == ">=") if found else -1
        if not found or tolerance < 0 or (tolerance and found[1] in ("!=", "<>")):
            raise InexpressibleError(f"its {key} is {text!r}")
        if stricter is not None and tolerance >= stricter:
            return
        if tolerance and (not counts_rows or "limit" in node.config):
            raise InexpressibleError(f"its {key} does not count rows, as a tolerance does")
        stricter = tolerance
        yield severity, tolerance


def _require_columns(draft: Draft, origin: Origin, *conditions: str | None) -> None:
    """A dbt model need not list its columns, and a contract's expression may read only those that it names."""
    from reconciler.expectations.expressions import columns_of  # sqlglot is slow to import

    for column in (name for each in conditions if each for name in columns_of(each)):
        draft.require(column, origin)

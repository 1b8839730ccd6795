"""The entries of an ODCS `quality` list as quality rules. One that would change its meaning is left out."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from reconciler.contracts.document import Map, as_text
from reconciler.expectations.types import TypeCategory, is_value
from reconciler.importing.drafts import Draft
from reconciler.importing.naming import Document, InexpressibleError, present
from reconciler.importing.parts import Origin
from reconciler.importing.rules import all_of, as_condition, column_sql, expression, foreign_key
from reconciler.importing.yaml_text import number
from reconciler.model.findings import Level
from reconciler.model.names import FullName, name_parts
from reconciler.odcs.files import ENGINE, Table
from reconciler.sql.quoting import literal

_WARNINGS = ("info", "warning", "warn", "low", "minor", "trivial")
_NUMBER = re.compile(r"[0-9]{1,18}(\.[0-9]{1,18})?")
_COUNT = re.compile(
    r"\s*select\s+count\s*\(\s*[*1]\s*\)(?:\s+(?:as\s+)?\w+)?\s+from\s+([^\s;]+)(?:\s+where\b(.*?))?[\s;]*", re.I | re.S
)
_THE_TABLE = re.compile(r"\$?\{(object|table|model)\}")
_THE_COLUMN = re.compile(r"\$?\{(property|column|field)\}")
_NEGATED = re.compile(r"NOT coalesce\(\((.*)\), false\)", re.DOTALL)
_OWN_LISTS = ("rules", "expressions", "foreign_keys")


class _Range:
    """The values of a metric that pass."""

    def __init__(self, said: Map) -> None:
        operators = [key for key in said if key.startswith("must")]
        if len(operators) != 1:
            raise InexpressibleError("it does not have exactly one operator, such as mustBe")
        key = operators[0]
        ends = list(said[key]) if isinstance(said[key], list) else [said[key]]
        if len(ends) != 1 + key.endswith("Between") or not all(_NUMBER.fullmatch(str(end)) for end in ends):
            raise InexpressibleError(f"its {key} is not a number from 0 up")
        first, last = Decimal(ends[0]), Decimal(ends[-1])
        known = {
            "mustBe": (first, first),
            "mustBeBetween": (first, last),
            "mustBeGreaterThan": (first, None),
            "mustBeGreaterOrEqualTo": (first, None),
            "mustBeLessThan": (Decimal(0), first),
            "mustBeLessOrEqualTo": (Decimal(0), first),
            **({"mustNotBe": (first, None)} if first == 0 else {}),
        }
        if key not in known:
            raise InexpressibleError(f"contracts have nothing like {key}")
        self.key, (self.low, self.high) = key, known[key]
        self.unit = (said.get("unit") or "rows").lower()
        if self.unit not in ("rows", "percent"):
            raise InexpressibleError(f"its unit is {self.unit!r}")

    @property
    def least(self) -> int:
        return math.floor(self.low) + 1 if self.key in ("mustBeGreaterThan", "mustNotBe") else math.ceil(self.low)

    @property
    def most(self) -> int | None:
        if self.high is None:
            return None
        return math.ceil(self.high) - 1 if self.key == "mustBeLessThan" else math.floor(self.high)


class QualityEntry:
    def __init__(self, said: Map, column: str | None, table: Table, draft: Draft, position: int) -> None:
        self._said, self._column, self._table, self._draft = said, column, table, draft
        self._metric = said.get("metric") or said.get("rule")
        self._type = said.get("type") or "library"
        function = said.section("implementation").section("check").get("function")
        word = str(self._metric or function or said.get("engine") or self._type)
        self._name = said.get("name") or said.get("id") or f"{column or table.name.name}_{word}_{position}"
        title = said.get("name") or word
        self._origin = Origin(f"The rule {title!r}" + (f" on '{column}'" if column else ""), said.source)
        self._severity = _severity(said.get("severity"), "abort")

    def add(self) -> None:
        try:
            match self._type, (self._said.get("engine") or "").lower():
                case "library", _:
                    self._library()
                case "sql", _:
                    self._sql()
                case "custom", "dqx":
                    self._dqx(self._said.section("implementation"))
                case "custom", engine if engine == ENGINE:
                    self._own(self._said.section("implementation"))
                case _:
                    raise InexpressibleError("it is text" if self._type == "text" else "only its own engine can run it")
        except InexpressibleError as problem:
            self._draft.leave_unchecked(self._origin, problem)

    def _rule(self, key: str, entry: Document, **limits: str | None) -> None:
        self._draft.rule(key, entry, self._origin, self._severity, **limits)

    def _expression(self, sql: str, **limits: str | None) -> None:
        self._rule("expressions", expression(self._name, sql, self._said.get("description")), **limits)

    def _own_column(self) -> str:
        if self._column is None:
            raise InexpressibleError("it is on no property")
        return self._draft.column(self._column)

    def _is_text(self) -> bool:
        return any(
            each.column == self._column and each.said.get("logicalType") == "string" for each in self._table.properties
        )

    def _columns(self, names: object) -> list[str]:
        found = [self._table.column(name) for name in (names if isinstance(names, list) else [names])]
        if not found or None in found:
            raise InexpressibleError("it names something that is no property of its object")
        return [self._draft.column(str(name)) for name in found]

    def _range(self) -> _Range:
        passing = _Range(self._said)
        if passing.key == "mustBeBetween" or (passing.key, passing.unit) == ("mustBeLessThan", "percent"):
            message = f"{self._origin.what} is imported so that a value exactly on its limit passes."
            self._draft.say(Level.NOTE, message, self._origin.source)
        return passing

    def _tolerance(self) -> str | None:
        passing = self._range()
        if passing.least or passing.most is None or passing.most < 0:
            raise InexpressibleError("it does not allow for no row at fault, as a tolerance does")
        if passing.unit == "percent":
            return f"{passing.high}%" if passing.high else None
        return number(str(passing.most)) if passing.most else None

    def _row_count(self, where: str | None = None) -> None:
        passing = self._range()
        if passing.unit != "rows" or (passing.most or 0) < 0:
            raise InexpressibleError("it is not a number of rows that a table can have")
        limits = {"min_rows": passing.least or None, "max_rows": passing.most}
        entry = {key: limit for key, limit in limits.items() if limit is not None}
        self._rule("rules", entry or {"min_rows": 0}, where=where)

    def _library(self) -> None:
        # 3.0 has a rule's arguments beside it, and other names for the rules.
        arguments = {**present(validValues=self._said.get("validValues")), **self._said.section("arguments")}
        match self._metric, sorted(arguments):
            case "rowCount", []:
                self._row_count()
            case "nullValues", []:
                column, tolerance = self._own_column(), self._tolerance()
                if tolerance and tolerance.endswith("%"):
                    ratio = number(f"{(Decimal(tolerance[:-1]) / 100).normalize():f}")
                    self._rule("rules", {"column": column, "max_null_ratio": ratio})
                else:
                    self._rule("rules", {"column": column, "nullable": False}, tolerance=tolerance)
            case "missingValues", ["missingValues"]:
                sql, values = column_sql(self._own_column()), _values(arguments["missingValues"])
                listed = ", ".join(literal(value) for value in values if value is not None)
                allowed = f"CAST({sql} AS STRING) NOT IN ({listed})" if listed else "true"
                numbers = ", ".join(value for value in values if value and is_value(value, TypeCategory.FLOAT))
                if numbers and not self._is_text():  # as text, -1 would be -1.0
                    allowed += f" AND coalesce(try_cast(CAST({sql} AS STRING) AS DOUBLE) NOT IN ({numbers}), true)"
                joined = f"{sql} IS NOT NULL AND" if None in values else f"{sql} IS NULL OR"
                self._expression(f"{joined} {allowed}", tolerance=self._tolerance())
            case (("invalidValues" | "validValues"), (["validValues"] | ["pattern"] | ["pattern", "validValues"])):
                is_bare = self._metric == "validValues" and not any(key.startswith("must") for key in self._said)
                tolerance = None if is_bare else self._tolerance()
                if tolerance and len(arguments) > 1:
                    raise InexpressibleError("its tolerance is shared by a list and a pattern")
                entry = {"accepted_values": accepted(arguments["validValues"])} if "validValues" in arguments else {}
                entry |= {"pattern": arguments["pattern"]} if "pattern" in arguments else {}
                self._rule("rules", {"column": self._own_column(), **entry}, tolerance=tolerance)
            case (("duplicateValues" | "duplicateCount"), ([] | ["properties"])):
                columns = self._columns(arguments["properties"]) if arguments else [self._own_column()]
                self._rule("rules", _unique(columns), tolerance=self._tolerance())
            case _:
                raise InexpressibleError("contracts have no rule like it, or like its arguments")

    def _sql(self) -> None:
        found = _COUNT.fullmatch(self._said.get("query") or "")
        table, names = self._table.name, (self._table.name.name, self._table.said["name"].lower())
        read = name_parts(found[1]) if found else ()
        is_own = found and (_THE_TABLE.fullmatch(found[1]) or read == table.path[-len(read) :] or read == names[1:])
        if not (found and is_own):
            raise InexpressibleError("it is more than a count of its own table's rows")
        if found[2] is None:
            self._row_count()
            return
        text = _THE_COLUMN.sub(lambda _: column_sql(self._own_column()), found[2]) if self._column else found[2]
        condition = as_condition(text)
        if _Range(self._said).least:
            self._row_count(condition)
            return
        inner = _NEGATED.fullmatch(condition)
        is_exported = inner is not None and _is_condition(inner[1])
        sql = inner[1] if inner and is_exported else f"NOT coalesce(({condition}), false)"
        self._expression(sql, tolerance=self._tolerance())

    def _dqx(self, said: Map) -> None:
        check = said.section("check")
        self._severity = _severity(str(said.get("criticality") or self._said.get("severity")), "quarantine")
        where = all_of([each for each in (said.get("filter"), check.get("filter")) if each])
        several = check.get("for_each_column")
        entries = [
            _dqx_rule(self, str(check.get("function")), {**check.section("arguments"), **named})
            for named in ([{"column": each} for each in several] if isinstance(several, list) else [{}])
        ]
        for key, entry in entries:
            self._rule(key, entry, where=where)

    def _own(self, said: Map) -> None:
        """As `render --as odcs` writes what the standard has no words for."""
        for path, value in list(_own_parts(said)):
            if path[-1] is None and isinstance(value, Map):
                entry = {key: _plain(each) for key, each in value.items()}
                default = "quarantine" if path[1] == "expressions" else "abort"
                if len(parts := name_parts(str(entry.get("references")))) == 3:
                    entry["references"] = ".".join(self._draft.naming.written(FullName.of(parts)))
                self._draft.rule(str(path[1]), entry, self._origin, entry.pop("severity", default))
            else:
                self._draft.put(path, _plain(value), self._origin)


def _own_parts(said: Map) -> Iterator[tuple[tuple[str | None, ...], Any]]:
    for key, value in said.items():
        if key in _OWN_LISTS and isinstance(value, list):
            yield from ((("quality", key, None), each) for each in value)
        elif key == "columns" and isinstance(value, Map):
            for name in value:
                yield from ((("quality", key, name, inner), each) for inner, each in value.section(name).items())
        elif key in ("max_null_ratio", "on_quality_fail"):
            yield ("quality", key), value
        elif (key, value) == ("schema_policy", "strict"):
            yield ("ingestion", key), value
        else:
            raise InexpressibleError(f"it has the key {key!r}")


def _dqx_rule(entry: QualityEntry, function: str, arguments: dict[str, Any]) -> tuple[str, Document]:
    named = arguments.pop("column", None) or arguments.pop("columns", None)
    for key in ("msg", "name"):
        arguments.pop(key, None)
    if not isinstance(is_negated := arguments.pop("negate", False), bool):
        raise InexpressibleError("its negate is not true or false")
    if (function, sorted(arguments)) == ("sql_expression", ["expression"]):
        sql = f"{'NOT ' * is_negated}({as_condition(arguments['expression'])})"
        return "expressions", expression(entry._name, f"coalesce({sql}, true)", entry._said.get("description"))
    columns = entry._columns(named) if named else [entry._own_column()]
    one = {"column": columns[0]} if len(columns) == 1 else None
    match function, sorted(arguments), is_negated:
        case "is_not_null", [], False if one:
            return "rules", one | {"nullable": False}
        case "is_in_list", ["allowed"], False if one:
            return "rules", one | {"accepted_values": accepted(arguments["allowed"])}
        case "is_in_range", ["max_limit", "min_limit"], False if one and all(map(_is_bound, arguments.values())):
            return "rules", one | {
                "at_least": number(arguments["min_limit"]),
                "at_most": number(arguments["max_limit"]),
            }
        case "regex_match", ["regex"], False if one:
            return "rules", one | {"pattern": arguments["regex"]}
        case "regex_match", ["regex"], True if one:
            column = column_sql(columns[0])
            sql = f"{column} IS NULL OR NOT {column} RLIKE {literal(str(arguments['regex']))}"
            return "expressions", expression(f"{entry._name}_{columns[0]}", sql)
        case "is_unique", [], False:
            return "rules", _unique(columns)
        case "foreign_key", ["ref_columns", "ref_table"], False if len(name_parts(str(arguments["ref_table"]))) == 3:
            parent = FullName.of(name_parts(arguments["ref_table"]))
            return "foreign_keys", foreign_key(entry._draft, columns, parent, accepted(arguments["ref_columns"]))
    raise InexpressibleError("contracts have no rule like it, or like its arguments")


def _is_bound(value: object) -> bool:
    """Other text is the name of a column."""
    return isinstance(value, str) and (is_value(value, TypeCategory.FLOAT) or is_value(value, TypeCategory.TIMESTAMP))


def _is_condition(sql: str) -> bool:
    try:
        return bool(as_condition(sql))
    except InexpressibleError:
        return False


def _severity(word: str | None, default: str) -> str:
    word = (word or "").lower()
    return "warn" if word in _WARNINGS else word if word == "quarantine" else default


def _unique(columns: list[str]) -> Document:
    return {"column": columns[0], "unique": True} if len(columns) == 1 else {"columns": columns, "unique": True}


def _values(listed: object) -> list[str | None]:
    if not isinstance(listed, list) or any(isinstance(each, list | dict) for each in listed):
        raise InexpressibleError("its values are not a plain list")
    return list(map(as_text, listed))


def accepted(listed: object) -> Any:
    """NULL passes anyway."""
    return [number(value) for value in _values(listed) if value is not None]


def _plain(value: Any) -> Any:
    if isinstance(value, Map):
        return {key: _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else number(value) if isinstance(value, str) else value

"""The few things that Spark and DuckDB spell differently."""

from collections.abc import Callable, Mapping

from reconciler.expectations import duckdb_sql
from reconciler.expectations.errors import CannotRunError
from reconciler.expectations.fields import Field
from reconciler.expectations.types import TypeCategory, category
from reconciler.model.names import fold
from reconciler.sql import quoting


class Spark:
    """Databricks too."""

    is_local = False

    def identifier(self, name: str) -> str:
        return quoting.identifier(name)

    def field(self, struct: str, field: Field) -> str:
        return f"{struct}.{self.identifier(field.name)}"

    def text(self, value: str) -> str:
        return quoting.literal(value)

    def type(self, data_type: str) -> str:
        return "STRING" if category(data_type) is TypeCategory.TEXT else data_type.upper()

    def double(self, digits: str) -> str:
        return digits

    def matches(self, value: str, pattern: str) -> str:
        return f"{value} RLIKE {self.text(pattern)}"

    def is_nan(self, value: str, data_type: str) -> str:
        # Spark holds NaN equal to itself.
        return f"{value} = CAST('NaN' AS {self.type(data_type)})"

    def row(self, values: list[str]) -> str:
        fields = ", ".join(f"'c{position}', {value}" for position, value in enumerate(values))
        return f"named_struct({fields})"

    def for_all(self, array: str, item: str, condition: str) -> str:
        return f"forall({array}, {item} -> {condition})"

    def expression(self, text: str, value_of: Callable[[str, bool], str], types: Mapping[str, str]) -> str:
        """`value_of` takes a column's name, and whether it is what `isnan` is asked about."""
        from reconciler.expectations.expressions import with_columns  # sqlglot is slow to import

        return with_columns(text, value_of)

    def failure(self, text: str, value_of: Callable[[str, bool], str], types: Mapping[str, str]) -> str | None:
        """True for a row on which Spark would fail the query, in an engine that goes on."""
        return None


class DuckDB(Spark):
    """In a session whose time zone is UTC."""

    is_local = True

    def __init__(self, numbers: frozenset[str] = frozenset()) -> None:
        self._numbers = numbers  # columns of text that are ordered against each other as numbers

    def identifier(self, name: str) -> str:
        # DuckDB ignores the case of ASCII letters only, and takes no empty name.
        return duckdb_sql.field(fold(name) or "(no name)")

    def field(self, struct: str, field: Field) -> str:
        # By position, since its name is folded. A UUID is text only once it is cast.
        value = f"struct_extract_at({struct}, {field.position})"
        return f"CAST({value} AS VARCHAR)" if field.type == "string" else value

    def text(self, value: str) -> str:
        return duckdb_sql.text(value)

    def type(self, data_type: str) -> str:
        if category(data_type) is TypeCategory.OTHER:
            raise CannotRunError(f"text is not read as {data_type}")
        return "TIMESTAMPTZ" if category(data_type) is TypeCategory.TIMESTAMP else super().type(data_type)

    def double(self, digits: str) -> str:
        # A decimal literal would be converted by dividing, which can be off in the last digit.
        return f"CAST('{digits}' AS DOUBLE)"

    def matches(self, value: str, pattern: str) -> str:
        return duckdb_sql.matches(value, pattern)

    def is_nan(self, value: str, data_type: str) -> str:
        return f"isnan({value})"

    def row(self, values: list[str]) -> str:
        return f"row({', '.join(values)})"

    def for_all(self, array: str, item: str, condition: str) -> str:
        return f"len(list_filter({array}, lambda {item}: NOT {condition})) = 0"

    def expression(self, text: str, value_of: Callable[[str, bool], str], types: Mapping[str, str]) -> str:
        from reconciler.expectations.translation import for_duckdb

        return for_duckdb(text, value_of, types, self._numbers)[0]

    def failure(self, text: str, value_of: Callable[[str, bool], str], types: Mapping[str, str]) -> str | None:
        from reconciler.expectations.translation import for_duckdb

        return for_duckdb(text, value_of, types, self._numbers)[1]

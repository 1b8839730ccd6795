"""The entries of a quality file that both dbt's tests and ODCS's rules become."""

from collections.abc import Sequence

from reconciler.importing.drafts import Draft
from reconciler.importing.naming import Document, InexpressibleError, present
from reconciler.model.names import FullName, identifier_error
from reconciler.sql.quoting import identifier


def as_condition(sql: object) -> str:
    """It is judged before it is put in brackets, where `a) OR (b` would pass."""
    from reconciler.expectations.expressions import expression_error  # sqlglot is slow to import

    text = str(sql).strip()
    if "{{" in text or "{%" in text:
        raise InexpressibleError(f"the condition {text!r} holds a template")
    if problem := expression_error(text, {}):
        raise InexpressibleError(f"the condition {text!r} {problem[0]}")
    return f"{text}\n" if "--" in text else text


def all_of(conditions: Sequence[object]) -> str | None:
    each = list(map(as_condition, conditions))
    return " AND ".join(f"({text})" for text in each) if len(each) > 1 else next(iter(each), None)


def column_sql(name: str) -> str:
    """A dotted name is a struct's field."""
    if problem := next(filter(None, map(identifier_error, name.split("."))), None):
        raise InexpressibleError(f"the name {name!r} {problem}")
    return ".".join(map(identifier, name.split(".")))


def expression(name: str, sql: str, message: str | None = None) -> Document:
    return present(name=name, expression=sql, message=message)


def foreign_key(draft: Draft, columns: Sequence[str], parent: FullName, parent_columns: Sequence[str]) -> Document:
    references = ".".join(draft.naming.written(parent))
    return present(columns=list(columns), references=references, referenced_columns=list(parent_columns))

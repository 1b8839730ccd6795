"""Checking the body of a request to execute a statement."""

import re
from dataclasses import dataclass
from typing import Any, TypeVar

from reconciler.sandbox.rest.limits import Limits
from reconciler.sandbox.rest.messages import ApiError, Json, bad_request, denied
from reconciler.sandbox.sql.cursor import BoundValue
from reconciler.sandbox.sql.tokens import is_valid_unicode

T = TypeVar("T")

MAX_STATEMENT_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True)
class Submission:
    statement: str
    parameters: dict[str, BoundValue]
    namespace: tuple[str, ...]
    waits: bool
    inline: bool
    row_limit: int | None
    byte_limit: int | None


def read_submission(body: Json | None, warehouse_id: str, limits: Limits) -> Submission:
    if body is None:
        raise ApiError(400, "MALFORMED_REQUEST", "The body must be a JSON object.")
    statement, warehouse = _field(body, "statement", str), _field(body, "warehouse_id", str)
    if not statement or not warehouse:
        raise bad_request("statement and warehouse_id are required.")
    if warehouse != warehouse_id:
        raise denied(f"You do not have permission to use the SQL warehouse {warehouse}.")
    if len(statement.encode()) > MAX_STATEMENT_BYTES:
        raise bad_request("The statement is larger than 16 MiB.")
    _choice(body, "on_wait_timeout", "CONTINUE", "CANCEL")
    _choice(body, "format", "JSON_ARRAY")
    inline = _choice(body, "disposition", "INLINE", "EXTERNAL_LINKS") == "INLINE"
    if not inline and not limits.external_links:
        raise bad_request("The EXTERNAL_LINKS disposition is disabled for this workspace.")
    catalog, schema = _field(body, "catalog", str), _field(body, "schema", str)
    return Submission(
        statement=statement,
        parameters=_parameters(_field(body, "parameters", list) or []),
        namespace=tuple(part.lower() for part in (catalog, schema) if part) if catalog else (),
        waits=_wait_seconds(body) > 0,
        inline=inline,
        row_limit=_limit(body, "row_limit"),
        byte_limit=_limit(body, "byte_limit"),
    )


def _field(body: Json, name: str, expected: type[T]) -> T | None:
    value = body.get(name)
    if value is None:
        return None
    if not isinstance(value, expected) or (isinstance(value, str) and not is_valid_unicode(value)):
        raise bad_request(f"{name} is not a valid {expected.__name__}.")
    return value


def _choice(body: Json, name: str, default: str, *others: str) -> str:
    value = _field(body, name, str) or default
    if value not in (default, *others):
        raise bad_request(f"{name} must be {' or '.join((default, *others))}.")
    return value


def _limit(body: Json, name: str) -> int | None:
    value = _field(body, name, int)
    if value is not None and value < 0:
        raise bad_request(f"{name} cannot be negative.")
    return value


def _wait_seconds(body: Json) -> int:
    match = re.fullmatch(r"([0-9]{1,2})s", _field(body, "wait_timeout", str) or "10s")
    if match is None or int(match[1]) not in (0, *range(5, 51)):
        raise bad_request("wait_timeout must be 0s, or from 5s to 50s.")
    return int(match[1])


def _parameters(items: list[Any]) -> dict[str, BoundValue]:
    parameters: dict[str, BoundValue] = {}
    for item in items:
        name = _field(item, "name", str) if isinstance(item, dict) else None
        if not name or name in parameters:
            raise bad_request("Each parameter needs a name of its own.")
        declared = _field(item, "type", str) or "STRING"
        if "<" in declared:
            raise bad_request(f"The parameter {name} cannot be an array, a map or a struct.")
        parameters[name] = BoundValue(_field(item, "value", str), declared)
    return parameters

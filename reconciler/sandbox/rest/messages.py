"""Requests, refusals and pages."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from email.message import Message
from typing import Any

Json = dict[str, Any]


class ApiError(Exception):
    def __init__(self, status: int, error_code: str | int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"error_code": error_code, "message": message}


def bad_request(message: str) -> ApiError:
    return ApiError(400, "INVALID_PARAMETER_VALUE", message)


def denied(message: str) -> ApiError:
    return ApiError(403, "PERMISSION_DENIED", message)


def bad_token(message: str) -> ApiError:
    return ApiError(403, 403, message)


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # still percent-encoded
    query: Mapping[str, str]
    headers: Message
    body: Json | None  # None unless it was a JSON object

    @property
    def statement(self) -> str:
        statement = (self.body or {}).get("statement")
        return statement if isinstance(statement, str) else ""

    def is_set(self, name: str) -> bool:
        return self.query.get(name, "").lower() == "true"

    def integer(self, name: str) -> int | None:
        try:
            return int(self.query[name]) if name in self.query else None
        except ValueError:
            raise bad_request(f"{name} must be a whole number.") from None


def without_nulls(**fields: Any) -> Json:
    """Databricks leaves out a field that has no value, and a list that is empty."""
    return {name: value for name, value in fields.items() if value is not None and value != []}


def page(request: Request, field: str, items: Sequence[object], size: int) -> Json:
    """One page. The first is always empty, since only a missing token ends a listing."""
    token = request.query.get("page_token")
    if not token:
        return {"next_page_token": _token(0)}
    try:
        start = int(base64.b64decode(token).removeprefix(b"offset="))
    except ValueError:
        start = -1
    if not 0 <= start <= len(items) or _token(start) != token:
        raise bad_request("The page token is not valid.")
    end = start + size
    return without_nulls(**{field: list(items[start:end])}, next_page_token=_token(end) if end < len(items) else None)


def _token(offset: int) -> str:
    return base64.b64encode(f"offset={offset}".encode()).decode()

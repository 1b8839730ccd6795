"""Runs one statement on a SQL warehouse: polls to its end or its deadline, and reads the whole result or fails."""

import math
import random
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import quote

import requests
import structlog

from reconciler.unity.api import Api, Json, clean_message, retrying_read
from reconciler.unity.errors import (
    CredentialsError,
    DeniedError,
    NotFoundError,
    NoWarehouseError,
    StatementError,
    UnavailableError,
    UnityError,
)

Row = list[str | None]

_STATEMENTS = "/api/2.0/sql/statements"
_WAIT = "10s"  # well under the HTTP timeout, so a slow statement is polled rather than lost
_CANCEL_SECONDS = 30
_LINK_TIMEOUT_SECONDS = 60
_LINK_ATTEMPTS = 3
_CONFLICT_ATTEMPTS = 4
_WAREHOUSE_STARTING = re.compile(r"could not be processed by the warehouse|Cannot create the resource", re.IGNORECASE)
_CONFLICT = re.compile(r"DELTA_METADATA_CHANGED|MetadataChangedException|DELTA_CONCURRENT")
_THROTTLED = re.compile(
    r"REQUEST_LIMIT_EXCEEDED|RESOURCE_EXHAUSTED|TEMPORARILY_UNAVAILABLE|(?i:too many requests|rate limit)"
)

log = structlog.get_logger()


class Warehouse:
    def __init__(self, api: Api, warehouse_id: str, deadline_seconds: float, retry_seconds: float) -> None:
        self._api = api
        self.id = warehouse_id
        self._deadline_seconds = deadline_seconds
        self._retry_seconds = retry_seconds
        self.was_throttled = False
        self._closed = threading.Event()

    def close(self) -> None:
        """Whoever is still waiting for a statement cancels it."""
        self._closed.set()

    def write(self, statement: str, stop: threading.Event) -> None:
        """Raises UnavailableError when it is not known whether it ran. After `stop`, it is not sent again."""
        self._run({"statement": statement}, stop)

    def query(self, statement: str, parameters: Mapping[str, str]) -> list[Row]:
        try:
            return self.read(statement, parameters, "INLINE")
        except StatementError as problem:
            if not problem.may_be_too_large:
                raise
            try:
                return self.read(statement, parameters, "EXTERNAL_LINKS")
            except UnityError:
                raise problem from None  # links can be switched off; the caller may ask for less

    def read(self, statement: str, parameters: Mapping[str, str], disposition: str) -> list[Row]:
        bound = [{"name": name, "value": value} for name, value in parameters.items()]
        request = {"statement": statement, "parameters": bound, "format": "JSON_ARRAY", "disposition": disposition}
        answer = retrying_read(lambda: self._run(request, self._closed))
        manifest = answer.get("manifest")
        if not manifest:
            raise UnityError("the result came without its manifest")
        if manifest.get("truncated"):
            raise UnityError("the result was truncated")
        rows = [row for chunk in self._chunks(answer) for row in chunk]
        if len(rows) != int(manifest.get("total_row_count", len(rows))):
            raise UnityError(f"the result was cut short: {len(rows)} of {manifest['total_row_count']} rows came")
        return rows

    def _run(self, request: Json, stop: threading.Event) -> Json:
        deadline = time.monotonic() + self._deadline_seconds
        conflicts, throttled_since = 0, math.inf
        pauses = _pauses(first=0.5, longest=10)
        while True:
            try:
                return self._finished(self._submit(request), deadline)
            except UnityError as problem:
                conflict = _CONFLICT.search(str(problem)) is not None
                conflicts += conflict
                throttled = isinstance(problem, StatementError) and _THROTTLED.search(str(problem))
                self.was_throttled |= bool(throttled)
                throttled_since = min(throttled_since, time.monotonic()) if throttled else math.inf
                if time.monotonic() - throttled_since >= self._retry_seconds:
                    raise UnavailableError(f"still throttled after retries: {problem}") from None
                passing = conflict or throttled or _WAREHOUSE_STARTING.search(str(problem))
                if not passing or conflicts == _CONFLICT_ATTEMPTS or time.monotonic() >= deadline:
                    raise
                log.info("retrying statement", reason=str(problem))
                if stop.wait(next(pauses)):
                    raise

    def _submit(self, request: Json) -> Json:
        log.debug("statement", statement=request["statement"])
        body = {**request, "warehouse_id": self.id, "wait_timeout": _WAIT, "on_wait_timeout": "CONTINUE"}
        try:
            return self._api.post(_STATEMENTS, body)
        except UnavailableError:
            raise
        except UnityError as problem:
            about_warehouse = isinstance(problem, NotFoundError | DeniedError) or self.id in str(problem)
            if about_warehouse and not _WAREHOUSE_STARTING.search(str(problem)):
                raise NoWarehouseError(f"the warehouse {self.id} cannot be used: {problem}") from None
            raise

    def _finished(self, answer: Json, deadline: float) -> Json:
        try:
            answer = self._poll(answer, deadline)
            timed_out = _is_running(answer)
            if timed_out:
                self._cancel(answer)  # which can lose the race
                answer = self._poll(answer, time.monotonic() + min(_CANCEL_SECONDS, self._deadline_seconds))
        except KeyboardInterrupt:
            self._cancel(answer)
            raise
        except (UnityError, CredentialsError) as problem:
            raise UnavailableError(f"the statement's state could not be read: {problem}") from None
        status = answer.get("status") or {}
        if status.get("state") == "SUCCEEDED":
            return answer
        if status.get("state") == "FAILED":
            failure = status.get("error") or {}
            code, message = (
                str(failure.get("error_code")),
                clean_message(failure.get("message", "the statement failed")),
            )
            raise StatementError(f"[{code}] {message}" if _THROTTLED.fullmatch(code) else message)
        if timed_out:
            raise UnavailableError(f"the statement did not finish in {self._deadline_seconds:g} seconds")
        raise UnavailableError(f"the statement ended as {status.get('state')}")

    def _poll(self, answer: Json, deadline: float) -> Json:
        pauses = _pauses(first=0.05, longest=5)
        while _is_running(answer) and (left := deadline - time.monotonic()) > 0:
            if self._closed.wait(min(next(pauses), left)):
                break
            answer = self._api.get(_path(answer))
        return answer

    def _cancel(self, answer: Json) -> None:
        """Ceasing to poll does not stop a statement."""
        with suppress(UnityError, CredentialsError):
            self._api.post(f"{_path(answer)}/cancel", {})

    def _chunks(self, answer: Json) -> Iterator[list[Row]]:
        chunk, index = answer.get("result") or {}, 0
        while True:
            links = chunk.get("external_links") or []
            yield from map(_download, links)
            yield chunk.get("data_array") or []
            following = (links[-1] if links else chunk).get("next_chunk_index")
            if following is None:
                return
            if following <= index:
                raise UnityError("the result repeats a chunk")
            index = following
            chunk = self._api.get(f"{_path(answer)}/result/chunks/{index}")


def _path(answer: Json) -> str:
    return f"{_STATEMENTS}/{quote(str(answer.get('statement_id')), safe='')}"


def _is_running(answer: Json) -> bool:
    return (answer.get("status") or {}).get("state") in ("PENDING", "RUNNING")


def _pauses(first: float, longest: float) -> Iterator[float]:
    pause = first
    while True:
        yield pause * random.uniform(0.8, 1.2)
        pause = min(pause * 2, longest)


def _download(link: Json) -> list[Row]:
    """Outside the SDK, since cloud storage must not get our token. The link is a secret, so errors leave it out."""
    pauses = _pauses(first=0.5, longest=5)
    for attempt in range(_LINK_ATTEMPTS):
        if attempt:
            time.sleep(next(pauses))
        with suppress(requests.RequestException):
            response = requests.get(
                link["external_link"], headers=link.get("http_headers"), timeout=_LINK_TIMEOUT_SECONDS
            )
            response.raise_for_status()
            return list(response.json())
    raise UnavailableError("a part of the result could not be downloaded")

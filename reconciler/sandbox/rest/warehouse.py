"""The Statement Execution API. A statement has always finished by the time its request is answered."""

import datetime
import json
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, count, takewhile

from reconciler.sandbox.errors import SqlError
from reconciler.sandbox.quirks import Quirk, Quirks
from reconciler.sandbox.records import new_id
from reconciler.sandbox.rest.limits import Limits
from reconciler.sandbox.rest.messages import ApiError, Json, Request, denied, without_nulls
from reconciler.sandbox.rest.submission import Submission, read_submission
from reconciler.sandbox.result import Result
from reconciler.sandbox.sandbox import Sandbox
from reconciler.sandbox.sql.types import data_type

LINK_SECONDS = 15 * 60
LINK_HEADER = "x-sandbox-link-key"
_THROTTLED_EVERY = 25
_KEPT_STATEMENTS = 10_000
_KEPT_BYTES = 512 * 1024 * 1024
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass(frozen=True)
class _Chunk:
    description: Json
    content: bytes


@dataclass
class _Execution:
    status: Json
    manifest: Json | None = None
    chunks: list[_Chunk] = field(default_factory=list)
    inline: bool = True
    id: str = field(default_factory=new_id)
    link_expiries: dict[str, float] = field(default_factory=dict)  # by signature

    @property
    def byte_count(self) -> int:
        return sum(len(chunk.content) for chunk in self.chunks)


class Warehouse:
    def __init__(
        self,
        sandbox_for: Callable[[Request], Sandbox],
        caller: str | None,
        limits: Limits,
        quirks: Quirks,
        *,
        warehouse_id: str,
        host: str,
    ) -> None:
        self._sandbox_for = sandbox_for
        self._caller = caller
        self._limits = limits
        self._quirks = quirks
        self._numbers = count(1)
        self._warehouse_id = warehouse_id
        self._host = host
        self._link_key = secrets.token_hex(16)
        self._executions: dict[str, _Execution] = {}
        self._kept_bytes = 0
        self._lock = threading.Lock()

    def execute(self, request: Request) -> Json:
        submission = read_submission(request.body, self._warehouse_id, self._limits)
        try:
            if Quirk.THROTTLED_STATEMENTS in self._quirks and next(self._numbers) % _THROTTLED_EVERY == 0:
                raise SqlError("REQUEST_LIMIT_EXCEEDED", "Too many requests to Unity Catalog. Try again later.")
            result = self._sandbox_for(request).run_statement(
                submission.statement,
                caller=self._caller,
                parameters=submission.parameters,
                namespace=submission.namespace,
                quirks=self._quirks,
            )
            execution = self._succeeded(result, submission)
        except SqlError as error:
            failure = {"error_code": "BAD_REQUEST", "message": f"{error} SQLSTATE: {error.sql_state}"}
            execution = _Execution({"state": "FAILED", "error": failure, "sql_state": error.sql_state})
        self._keep(execution)
        if not submission.waits:
            return {"statement_id": execution.id, "status": {"state": "PENDING"}}
        return self._response(execution)

    def status(self, request: Request, statement_id: str) -> Json:
        return self._response(self._find(statement_id))

    def cancel(self, request: Request, statement_id: str) -> Json:
        """A cancel can lose the race, and here it always does."""
        self._find(statement_id)
        return {}

    def chunk(self, request: Request, statement_id: str, index: str) -> Json:
        execution = self._find(statement_id)
        if int(index) >= len(execution.chunks):
            raise ApiError(404, "NOT_FOUND", f"The statement has no chunk {index}.")
        return self._chunk_data(execution, int(index))

    def download(self, request: Request, statement_id: str, index: str) -> bytes:
        """What cloud storage does with a presigned link."""
        if "Authorization" in request.headers:
            raise ApiError(400, "BAD_REQUEST", "A result link must be fetched without an Authorization header.")
        execution = self._find(statement_id)
        expiry = execution.link_expiries.get(f"{index}:{request.query.get('signature')}", 0)
        if expiry < time.time() or request.headers.get(LINK_HEADER) != self._link_key:
            raise denied("The link has expired, or its signature or headers are wrong.")
        return execution.chunks[int(index)].content

    def _succeeded(self, result: Result, submission: Submission) -> _Execution:
        rows = [_encode([_cell(value) for value in row]).encode() for row in result.rows[: submission.row_limit]]
        if (byte_limit := submission.byte_limit) is not None:
            sizes = accumulate(len(row) + 1 for row in rows)
            rows = rows[: sum(1 for _ in takewhile(lambda size: size < byte_limit, sizes))]
        chunks = _split(rows, self._limits.chunk_rows)
        execution = _Execution({"state": "SUCCEEDED"}, chunks=chunks, inline=submission.inline)
        if submission.inline and execution.byte_count > self._limits.inline_bytes:
            if Quirk.SMALL_INLINE_LIMIT in self._quirks:
                return _Execution({"state": "FAILED", "error": {"error_code": "BAD_REQUEST", "message": "Too big."}})
            raise SqlError(
                "INLINE_RESULT_TOO_LARGE",
                "Inline byte limit exceeded. Statements executed with disposition=INLINE can have a result size of "
                f"at most {self._limits.inline_bytes} bytes. Use disposition=EXTERNAL_LINKS.",
            )
        columns = [
            {"name": name, "position": position, "type_text": each.upper(), "type_name": data_type(each).api_name}
            for position, (name, each) in enumerate(zip(result.columns, result.types, strict=True))
        ]
        execution.manifest = without_nulls(
            format="JSON_ARRAY",
            schema=without_nulls(column_count=len(columns), columns=columns),
            chunks=[chunk.description for chunk in chunks],
            total_chunk_count=len(chunks),
            total_row_count=len(rows),
            total_byte_count=None if submission.inline else execution.byte_count,
            truncated=len(rows) < len(result.rows),
        )
        return execution

    def _response(self, execution: _Execution) -> Json:
        response = without_nulls(statement_id=execution.id, status=execution.status, manifest=execution.manifest)
        if execution.manifest:
            response["result"] = self._chunk_data(execution, 0) if execution.chunks else {}
        return response

    def _chunk_data(self, execution: _Execution, index: int) -> Json:
        chunk = execution.chunks[index]
        data = dict(chunk.description)
        if index + 1 < len(execution.chunks):
            data["next_chunk_index"] = index + 1
            data["next_chunk_internal_link"] = f"/api/2.0/sql/statements/{execution.id}/result/chunks/{index + 1}"
        if execution.inline:
            return data | {"data_array": json.loads(chunk.content)}
        signature, expiry = secrets.token_hex(16), time.time() + LINK_SECONDS
        execution.link_expiries[f"{index}:{signature}"] = expiry
        link = {
            "external_link": f"{self._host}/results/{execution.id}/{index}?signature={signature}",
            "expiration": datetime.datetime.fromtimestamp(expiry, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "http_headers": {LINK_HEADER: self._link_key},
        }
        return {"external_links": [data | link]}

    def _keep(self, execution: _Execution) -> None:
        with self._lock:
            while self._executions and (len(self._executions) >= _KEPT_STATEMENTS or self._kept_bytes > _KEPT_BYTES):
                self._kept_bytes -= self._executions.pop(next(iter(self._executions))).byte_count
            self._executions[execution.id] = execution
            self._kept_bytes += execution.byte_count

    def _find(self, statement_id: str) -> _Execution:
        execution = self._executions.get(statement_id)
        if execution is None:
            raise ApiError(404, "NOT_FOUND", f"The statement {statement_id} was not found.")
        return execution


def _cell(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else _encode(value)


def _split(rows: list[bytes], chunk_rows: int) -> list[_Chunk]:
    chunks = []
    for index, offset in enumerate(range(0, len(rows), chunk_rows)):
        part = rows[offset : offset + chunk_rows]
        content = b"[" + b",".join(part) + b"]"
        description = {"chunk_index": index, "row_offset": offset, "row_count": len(part), "byte_count": len(content)}
        chunks.append(_Chunk(description, content))
    return chunks

"""The loopback HTTP server."""

import json
import secrets
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl

from reconciler.sandbox.errors import SandboxError
from reconciler.sandbox.quirks import NO_QUIRKS, Quirk, Quirks
from reconciler.sandbox.rest.faults import Fault, Faults
from reconciler.sandbox.rest.limits import Limits
from reconciler.sandbox.rest.messages import ApiError, Json, Request
from reconciler.sandbox.rest.request_log import RequestLog
from reconciler.sandbox.rest.routes import Router
from reconciler.sandbox.sandbox import Sandbox

_LOOPBACK = "127.0.0.1"
_MAX_BODY_BYTES = 128 * 1024 * 1024
_DEFAULT_LIMITS = Limits()
_SMALL_LIMITS = Limits(chunk_rows=5, inline_bytes=1000)
_SLOW_ME_SECONDS = 5


class Server:
    """Serves a sandbox as one caller, from entering its `with` block until leaving it."""

    host: str  # known once the block is entered

    def __init__(
        self,
        sandbox: Sandbox,
        *,
        port: int = 0,
        caller: str | None = None,
        log: Path | None = None,
        limits: Limits = _DEFAULT_LIMITS,
        faults: Iterable[Fault] = (),
        latency_seconds: float = 0,
        quirks: Quirks = NO_QUIRKS,
    ) -> None:
        self.faults = Faults(sandbox, faults)
        self._latency_seconds = latency_seconds
        self.token = f"sandbox-{secrets.token_hex(24)}"
        self.warehouse_id = secrets.token_hex(8)
        self._sandbox = sandbox
        self._port = port
        self._caller = caller
        self._log_path = log
        self._limits = _SMALL_LIMITS if Quirk.SMALL_INLINE_LIMIT in quirks else limits
        self._quirks = quirks
        self._has_said_who = False
        self._connections: dict[socket.socket, threading.Thread] = {}

    def __enter__(self) -> Self:
        with self._sandbox.transaction(self._caller):
            pass  # refuses an unknown caller now, not at the first request
        self._log = RequestLog(self._log_path, self.token) if self._log_path else None
        self._listener = _listen(self._port)
        self.host = f"http://{_LOOPBACK}:{self._listener.getsockname()[1]}"
        self._router = Router(
            self.faults.sandbox_for,
            self._caller,
            self._limits,
            self._quirks,
            host=self.host,
            token=self.token,
            warehouse_id=self.warehouse_id,
        )
        self._stop_signal, stop_watch = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, args=(stop_watch,), daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop_signal.close()
        self._acceptor.join()
        for connection, thread in list(self._connections.items()):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()

    def _accept(self, stop_watch: socket.socket) -> None:
        with self._listener, stop_watch, selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(stop_watch, selectors.EVENT_READ)
            while all(key.fileobj is not stop_watch for key, _ in selector.select()):
                with suppress(OSError):  # the client gave up first
                    connection, _ = self._listener.accept()
                    thread = threading.Thread(target=self._converse, args=(connection,), daemon=True)
                    self._connections[connection] = thread
                    thread.start()

    def _converse(self, connection: socket.socket) -> None:
        try:
            with connection, suppress(OSError):
                _Handler(connection, self._answer)
        finally:
            del self._connections[connection]

    def _answer(self, request: Request) -> tuple[int, Json | bytes]:
        try:
            if self._log:
                self._log.record(request)
            time.sleep(self._latency_seconds + _SLOW_ME_SECONDS * self._is_slow(request))
            return 200, self.faults.around(request, self._router.answer)
        except ApiError as error:
            return error.status, error.body
        except SandboxError as error:  # the file or the log failed, not the request
            return 500, {"error_code": "INTERNAL_ERROR", "message": str(error)}

    def _is_slow(self, request: Request) -> bool:
        """The first time, and whenever it is asked for entitlements."""
        if Quirk.SLOW_ME not in self._quirks or Quirk.ME_DENIED in self._quirks or not request.path.endswith("/Me"):
            return False
        is_first, self._has_said_who = not self._has_said_who, True
        return is_first or "entitlements" not in request.query.get("excludedAttributes", "")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, connection: socket.socket, answer: Callable[[Request], tuple[int, Json | bytes]]) -> None:
        self._answer = answer
        no_server: Any = None  # the base class only stores it
        super().__init__(connection, (_LOOPBACK, 0), no_server)

    def do_GET(self) -> None:
        length = self.headers.get("Content-Length", "0")
        is_number = length.isascii() and length.isdigit() and len(length) < 12
        if "Transfer-Encoding" in self.headers or not is_number or int(length) > _MAX_BODY_BYTES:
            self.close_connection = True
            self._send(
                400, {"error_code": "MALFORMED_REQUEST", "message": "The body's length is missing or too large."}
            )
            return
        path, _, query = self.path.partition("?")
        body = _json_object(self.rfile.read(int(length)))
        self._send(*self._answer(Request(self.command, path, dict(parse_qsl(query)), self.headers, body)))

    do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """The default would print each request, link signatures included, to stderr."""

    def _send(self, status: int, body: Json | bytes) -> None:
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)


def _listen(port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise SandboxError(f"cannot listen on port {port}: a port is a number from 0 to 65535")
    try:
        return socket.create_server((_LOOPBACK, port), backlog=128)
    except OSError as error:
        raise SandboxError(f"cannot listen on port {port}: {error.strerror}") from error


def _json_object(content: bytes) -> Json | None:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return body if isinstance(body, dict) else None

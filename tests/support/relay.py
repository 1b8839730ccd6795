"""A loopback relay in front of the sandbox. It records requests, and lets a test fail or alter some of them."""

import http.client
import json
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

DROP = object()  # an answer that closes the connection instead


@dataclass
class Request:
    method: str
    target: str
    body: dict | None
    headers: dict
    upstream: str

    @property
    def statement(self):
        return (self.body or {}).get("statement", "")

    @property
    def is_write(self):
        """To a governed object. The evidence is kept in the catalog `ops`."""
        evidence = ("INSERT INTO `ops`.", "CREATE TABLE IF NOT EXISTS `ops`.", "CREATE SCHEMA IF NOT EXISTS `ops`.")
        return bool(self.statement) and not self.statement.startswith(("SELECT", "DESCRIBE", *evidence))

    def mentions(self, text):
        return text in unquote(self.target) or text in self.statement

    def forward(self):
        """The sandbox's own (status, JSON)."""
        connection = http.client.HTTPConnection(urlsplit(self.upstream).netloc)
        try:
            connection.request(self.method, self.target, self.body and json.dumps(self.body), self.headers)
            response = connection.getresponse()
            return response.status, json.loads(response.read() or "{}")
        finally:
            connection.close()


@dataclass
class Rule:
    text: str
    answer: object
    times: float


def http_error(status, code="TEMPORARILY_UNAVAILABLE", message="try later"):
    return lambda _request: (status, {"error_code": code, "message": message})


def statement_failure(message):
    status = {"state": "FAILED", "error": {"error_code": "BAD_REQUEST", "message": message}}
    return lambda _request: (200, {"statement_id": "failed", "status": status})


DENIED = statement_failure("[PERMISSION_DENIED] not allowed")


def pretended_success(_request):
    return 200, {"statement_id": "pretended", "status": {"state": "SUCCEEDED"}}


def no_rows(_request):
    return 200, {"statement_id": "empty", "status": {"state": "SUCCEEDED"}, "manifest": {"total_row_count": 0}}


def after_running(answer):
    def run_then_answer(request):
        request.forward()
        return answer(request)

    return run_then_answer


def altered(change):
    def forward_and_alter(request):
        status, body = request.forward()
        change(body)
        return status, body

    return forward_and_alter


class Relay(ThreadingHTTPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"http://127.0.0.1:{self.server_port}"
        self.upstream = None
        self.requests = []
        self.rules = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def on(self, text, answer, times=float("inf")):
        """Answers requests whose path or statement holds `text` with `answer(request)`."""
        self.rules.append(Rule(text, answer, times))

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            rule = next((rule for rule in self.rules if rule.times > 0 and request.mentions(rule.text)), None)
            if rule:
                rule.times -= 1
        return rule.answer(request) if rule else request.forward()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # a client may hang up at any time
            super().handle_error(request, client_address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: self.headers[name] for name in ("Authorization", "Content-Type") if name in self.headers}
        request = Request(self.command, self.path, json.loads(raw) if raw else None, headers, self.server.upstream)
        answer = self.server.answer(request)
        if answer is DROP:
            self.close_connection = True
            return
        status, body = answer
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(payload)))
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = relay

    def log_message(self, *_):
        pass

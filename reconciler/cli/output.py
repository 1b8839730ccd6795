"""Where output goes: results to stdout, logs and progress to stderr."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import Any

import structlog
from rich import progress as rich_progress
from rich.console import Console

from reconciler.cli.options import DocumentFormat, Format, ReportFormat, TableFormat
from reconciler.formats.plan_file import as_json, inert
from reconciler.reports import terminal
from reconciler.reports.html import as_html
from reconciler.reports.render import as_markdown
from reconciler.reports.sarif import as_sarif

_SECONDS_BETWEEN_PROGRESS_LINES = 5
_RENDERERS: dict[str, Callable[[Any], str]] = {
    DocumentFormat.MARKDOWN: as_markdown,
    DocumentFormat.HTML: as_html,
    DocumentFormat.SARIF: as_sarif,
}

log = structlog.get_logger()


def emit(
    output: Format | ReportFormat | DocumentFormat | TableFormat, document: Any, lines: Iterable[terminal.Line]
) -> None:
    if output == Format.TEXT:
        terminal.show(lines, sys.stdout)
    else:
        sys.stdout.write(_RENDERERS.get(output, as_json)(document))
        sys.stdout.flush()


def configure_logs(log_format: Format, verbose: bool) -> None:
    processors: list[Callable[..., Any]] = [_as_text]
    if log_format is Format.JSON:
        stamp = structlog.processors.TimeStamper(fmt="iso", utc=True)
        processors = [structlog.processors.add_log_level, stamp, structlog.processors.JSONRenderer(), _inert]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(logging.DEBUG if verbose else logging.INFO),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    # The SDK's own log repeats our errors, and can hold result links.
    sdk = logging.getLogger("databricks.sdk")
    sdk.handlers, sdk.propagate = [logging.NullHandler()], False


def _inert(_logger: object, _level: str, line: str) -> str:
    return inert(line)


def _as_text(_logger: object, _level: str, event: dict[str, object]) -> str:
    fields = (f"{key}={value}" for key, value in event.items() if key != "event")
    return terminal.escape(" ".join([str(event["event"]), *fields]))


class ApplyProgress:
    """A bar on a terminal; elsewhere a log line now and then."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._bar = rich_progress.Progress(
            rich_progress.TextColumn("Applying"),
            rich_progress.BarColumn(),
            rich_progress.MofNCompleteColumn(),
            rich_progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
        )
        self._task = self._bar.add_task("", total=None)
        self._lock = threading.Lock()
        self._last_line = time.monotonic()

    def __enter__(self) -> "ApplyProgress":
        return self

    def __exit__(self, kind: type[BaseException] | None, value: object, traceback: TracebackType | None) -> None:
        if self._live:
            self._bar.stop()

    def start(self, changes: int) -> None:
        self._bar.update(self._task, total=changes)
        if changes and self._live:
            self._bar.start()
        elif changes:
            log.info("applying", changes=changes)

    def advance(self, changes: int) -> None:
        with self._lock:
            self._bar.advance(self._task, changes)
            if not self._live and time.monotonic() - self._last_line >= _SECONDS_BETWEEN_PROGRESS_LINES:
                self._last_line = time.monotonic()
                task = self._bar.tasks[0]
                log.info("progress", finished=int(task.completed), changes=task.total)

    def waiting(self, seconds: int) -> None:
        log.info("waiting for new governed tags to act before opening access", seconds=seconds)

"""Writes an apply's journal line by line, and reads journals back."""

import json
import os
import secrets
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from reconciler import clock
from reconciler.evidence.records import FORMAT_VERSION, Run, change_record, runs_in
from reconciler.formats.documents import Document, encode_finding
from reconciler.formats.plan_file import inert
from reconciler.model import codes
from reconciler.model.changes import Change
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level, ReconcilerError, Source, error
from reconciler.model.names import FullName
from reconciler.model.plan import Status
from reconciler.resources import satisfies

DEFAULT_FOLDER = Path(".reconciler/journal")


class Journal:
    """Unbuffered and append-only, so a line is there even if the process is killed right after it."""

    def __init__(self, path: Path | None) -> None:
        self.run_id = f"{clock.now():%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"
        folder = DEFAULT_FOLDER if path is None else path if os.path.isdir(path) else None  # noqa: PTH112
        self.path = folder / f"{self.run_id}.jsonl" if folder else Path(path or "")
        self.contracts: Mapping[FullName, Contract] = {}
        self.failure: Finding | None = None
        self._lines: list[Document] = []
        self._lock = threading.Lock()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("ab", buffering=0)
            if self.path.is_file() and self.path.stat().st_size and not _ends_a_line(self.path):
                self._file.write(b"\n")
        except OSError as problem:
            raise ReconcilerError(self._unwritable(problem)) from None

    @property
    def run(self) -> Run:
        return runs_in(self._lines)[0]

    def note(self, **fields: object) -> None:
        """What has become known about the run."""
        self._write("run", fields)

    def sending(self, statement: str, changes: Sequence[Change]) -> bool:
        if self.failure is not None:
            return False
        return self._write("sending", {"statement": statement, "changes": list(map(self._record, changes))})

    def sent(self, statement: str, status: Status, detail: str | None) -> None:
        self._write("sent", {"statement": statement, "status": status, "detail": detail})

    def outcome(self, change: Change, status: str, detail: str | None) -> None:
        self._write("outcome", {"change": self._record(change) | {"status": status, "detail": detail}})

    def end(self, outcome: str, findings: Iterable[Finding]) -> None:
        kept = (found for found in findings if found.level is not Level.NOTE or found.securable is None)
        self._write("end", {"outcome": outcome, "findings": list(map(encode_finding, kept))})

    def stored(self, place: str, problem: str | None) -> None:
        self._write("stored", {"schema": place, "error": problem})

    def close(self) -> None:
        with suppress(OSError), self._file:
            os.fsync(self._file.fileno())

    def _record(self, change: Change) -> Document:
        return change_record(change, self.contracts.get(change.securable))

    def _write(self, event: str, fields: Mapping[str, object]) -> bool:
        """A line that cannot be written is still kept for the tables, unless it announces a statement."""
        time = clock.now().isoformat(timespec="milliseconds").replace("+00:00", "Z")
        line = {"format_version": FORMAT_VERSION, "run_id": self.run_id, "time": time, "event": event, **fields}
        unwritten = (inert(json.dumps(line)) + "\n").encode()
        with self._lock:
            try:
                while unwritten:
                    unwritten = unwritten[self._file.write(unwritten) :]
            except OSError as problem:
                self.failure = self._unwritable(problem)
            if not unwritten or event != "sending":
                self._lines.append(line)
        return not unwritten

    def _unwritable(self, problem: OSError) -> Finding:
        message = f"The journal {self.path} cannot be written: {problem.strerror}."
        return error(
            codes.JOURNAL_NOT_WRITTEN, message, "No statement is sent unrecorded. Give a place with --journal."
        )


def read_journals(paths: Sequence[Path]) -> tuple[list[Run], list[Finding]]:
    """Each path is a journal, or a folder of them."""
    findings: list[Finding] = []
    files = dict.fromkeys(
        file for path in paths for file in (sorted(path.rglob("*.jsonl")) if path.is_dir() else [path])
    )
    return runs_in([line for file in files for line in _lines_of(file, findings)]), findings


def _lines_of(file: Path, findings: list[Finding]) -> Iterator[Document]:
    strays: list[Finding] = []
    number = 0
    with file.open("rb") as lines:
        for number, raw in enumerate(lines, start=1):
            try:
                line = json.loads(raw)
            except (ValueError, RecursionError):
                line = None
            if satisfies("journal", line):
                yield line
                continue
            version = line.get("format_version") if isinstance(line, dict) else None
            if isinstance(version, int) and version > FORMAT_VERSION:
                message = f"The journal has format version {version}, and this reconciler reads up to {FORMAT_VERSION}."
                raise ReconcilerError(error(codes.BAD_JOURNAL, message, "Upgrade it.", Source(str(file), number)))
            message, advice = (
                "This is no journal line, and is left out.",
                "A run that was killed can leave half of one.",
            )
            strays.append(Finding(codes.BAD_JOURNAL, Level.WARNING, message, advice, source=Source(str(file), number)))
    if len(strays) == number > 1:
        advice = f"Give a file that apply wrote, such as those in {DEFAULT_FOLDER}."
        strays = [error(codes.BAD_JOURNAL, "No line of this file is a journal's.", advice, Source(str(file), 1))]
    findings += strays


def _ends_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() == b"\n"

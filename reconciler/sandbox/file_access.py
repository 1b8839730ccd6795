"""Taking turns on a DuckDB file, which only one process can have open."""

import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from reconciler.sandbox.errors import SandboxError

IDLE_SECONDS = 0.1
TURN_SECONDS = 2.0
HANDOVER_SECONDS = 0.1
WAIT_SECONDS = 30.0
_RETRY_SECONDS = 0.005
_LOCK_PHRASES = ("could not set lock", "used by another process", "already open in")


def connect(database: str, *, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    """A connection that can reach no other file, no network and no extension."""
    return duckdb.connect(
        database,
        read_only=read_only,
        config={
            "enable_external_access": False,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
            "threads": 1,
        },
    )


class SharedFile:
    """One per path in a process, because the operating system's lock belongs to the whole process."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._opened_at = self._used_at = 0.0

    @contextmanager
    def reading(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection that leaves the file exactly as it is, for a file that may not be ours."""
        with self._lock:
            self._close()
            with self._wait_for_connection(read_only=True) as connection:
                yield connection

    @contextmanager
    def writing(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._lock:
            if self._connection and time.monotonic() - self._opened_at > TURN_SECONDS:
                # A busy server is never idle, and would otherwise starve other processes.
                self._close()
                time.sleep(HANDOVER_SECONDS)
            if self._connection is None:
                self._connection = self._wait_for_connection(read_only=False)
                self._opened_at = time.monotonic()
                threading.Thread(target=self._close_when_idle, args=(self._connection,)).start()
            try:
                yield self._connection
            except (duckdb.Error, KeyboardInterrupt):
                self._close()  # abandons a half-written transaction
                raise
            finally:
                self._used_at = time.monotonic()

    def release(self) -> None:
        with self._lock:
            self._close()

    def _close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(duckdb.Error):  # what was committed is already in the write-ahead log
                connection.close()

    def _close_when_idle(self, connection: duckdb.DuckDBPyConnection) -> None:
        while self._connection is connection:
            time.sleep(IDLE_SECONDS / 2)
            with self._lock:
                if self._connection is connection and time.monotonic() - self._used_at >= IDLE_SECONDS:
                    self._close()

    def _wait_for_connection(self, *, read_only: bool) -> duckdb.DuckDBPyConnection:
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                self._require_duckdb_file()
                return connect(str(self._path), read_only=read_only)
            except duckdb.IOException as error:
                if not any(phrase in str(error).lower() for phrase in _LOCK_PHRASES):
                    raise
            if time.monotonic() > deadline:
                raise SandboxError(f"{self._path} is still in use by another process after {WAIT_SECONDS:g} seconds")
            time.sleep(_RETRY_SECONDS)

    def _require_duckdb_file(self) -> None:
        """DuckDB would create a missing file, and open CSV, Parquet or SQLite as if it were a database."""
        with self._path.open("rb") as file:
            if file.read(12)[8:] != b"DUCK":
                raise SandboxError(f"{self._path} is not a sandbox file: give one that `reconciler sandbox sql` made")


_shared_files: weakref.WeakValueDictionary[Path, SharedFile] = weakref.WeakValueDictionary()
_registry_lock = threading.Lock()


def shared_file(path: Path) -> SharedFile:
    resolved = path.resolve()
    with _registry_lock:
        return _shared_files.setdefault(resolved, SharedFile(resolved))

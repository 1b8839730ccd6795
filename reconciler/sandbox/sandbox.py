"""The sandbox itself: scripts and single statements, each in one transaction."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from reconciler.sandbox.access import Access
from reconciler.sandbox.engine import Engine
from reconciler.sandbox.errors import SandboxError, SqlError
from reconciler.sandbox.metastore import ADMIN
from reconciler.sandbox.quirks import NO_QUIRKS, Quirks
from reconciler.sandbox.result import Result
from reconciler.sandbox.scope import Scope
from reconciler.sandbox.sql.cursor import BoundValue, split_statements
from reconciler.sandbox.statements.dispatch import execute
from reconciler.sandbox.storage import FileStorage, MemoryStorage


class Sandbox:
    """Safe to share between threads, and its file between processes."""

    def __init__(self, storage: FileStorage | MemoryStorage) -> None:
        self._storage = storage
        self._engine = Engine()
        self._lock = threading.Lock()
        self._closed = False

    @classmethod
    def open(cls, path: Path | None, *, create: bool = False) -> Self:
        """Opens a sandbox file, or with no path makes a sandbox in memory."""
        return cls(MemoryStorage() if path is None else FileStorage(path, create=create))

    def run_script(self, text: str, *, caller: str | None = None) -> Result:
        """Runs every statement or, if one fails, none. Returns the last one's result."""
        statements = split_statements(text.removeprefix("\ufeff"), {})
        result = Result()
        with self.transaction(caller) as scope:
            for statement in statements:
                result = execute(scope, statement)
        return result

    def run_statement(
        self,
        text: str,
        *,
        caller: str | None,
        parameters: Mapping[str, BoundValue],
        namespace: Sequence[str],
        quirks: Quirks = NO_QUIRKS,
    ) -> Result:
        """Runs the text as a warehouse would, which takes exactly one statement."""
        statements = split_statements(text, parameters)
        if len(statements) != 1:
            raise SqlError("PARSE_SYNTAX_ERROR", f"Expected one statement, and got {len(statements)}.")
        with self.transaction(caller, quirks) as scope:
            scope.namespace = namespace
            return execute(scope, statements[0])

    @contextmanager
    def transaction(self, caller: str | None, quirks: Quirks = NO_QUIRKS) -> Iterator[Scope]:
        with self._lock:
            if self._closed:
                raise SandboxError("the sandbox is closed")
            with self._storage.transaction() as metastore:
                principal = metastore.find_principal(ADMIN if caller is None else caller)
                if principal is None:
                    raise SandboxError(f"the sandbox has no user, group or service principal named '{caller}'")
                yield Scope(metastore, self._engine, Access(metastore, principal.name), quirks=quirks)

    def copy(self) -> Self:
        """In memory, as it is now."""
        with self.transaction(None) as scope:
            return type(self)(MemoryStorage(scope.metastore.copy()))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._engine.close()
            self._storage.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

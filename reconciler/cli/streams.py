"""Standard streams that cannot stop a run: a reader that has gone, or a full disk, must not end an apply half-way."""

import io
import os
import sys
from typing import Any


class _Outlet(io.FileIO):
    """Drops what it cannot write, and remembers why."""

    problem: OSError | None = None

    def write(self, data: Any, /) -> int:
        if self.problem is None:
            try:
                return super().write(data)
            except OSError as problem:
                self.problem = problem
        return len(data)


def guard_streams() -> _Outlet:
    """Replaces stdout and stderr, and returns what lies beneath the first."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # a stream was closed, and the next file to be opened, such as the journal, would take its place
    os.close(spare)
    out, err = _Outlet(1, "w", closefd=False), _Outlet(2, "w", closefd=False)
    sys.stdout, sys.stderr = _as_text(out, by_line=out.isatty()), _as_text(err, by_line=True)
    return out


def _as_text(outlet: _Outlet, *, by_line: bool) -> io.TextIOWrapper:
    # Whatever the locale: rendered SQL with a character replaced would write the wrong text.
    return io.TextIOWrapper(io.BufferedWriter(outlet), "utf-8", "backslashreplace", line_buffering=by_line)

"""All that loading asks of the file system, so that a commit can answer in place of the disk."""

import hashlib
import io
import os
import stat
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")

MAX_BYTES = 5_000_000
BYTES_GLANCED_AT = 65_536


class NotAFileError(OSError):
    pass


class TooLargeError(OSError):
    pass


class Folder(NamedTuple):
    identity: Hashable  # the same whichever link led to it
    subfolders: list[str]
    names: list[str]  # of all the rest


class Files:
    """The disk's. os.path is asked, since Path's methods raise on a name that is too long."""

    def __init__(self) -> None:
        self._just_read: dict[str, bytes] = {}

    def exists(self, path: Path) -> bool:
        """A link does, wherever it leads."""
        return os.path.lexists(path)

    def is_file(self, path: Path) -> bool:
        return os.path.isfile(path)  # noqa: PTH113

    def is_folder(self, path: Path) -> bool:
        return os.path.isdir(path)  # noqa: PTH112

    def folder(self, path: Path) -> Folder:
        found = Folder(os.path.realpath(path), [], [])
        with os.scandir(path) as entries:
            for entry in entries:
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
                (found.subfolders if is_folder else found.names).append(entry.name)
        return found

    def read(self, path: Path) -> bytes:
        if (raw := self._just_read.pop(name := str(path), None)) is not None:
            return raw
        status = os.stat(name)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):
            raise NotAFileError
        if status.st_size > MAX_BYTES:
            raise TooLargeError
        with io.FileIO(name) as file:
            raw = file.read(status.st_size + 1)  # one call, unless the size was wrong
            return raw if len(raw) == status.st_size else raw + file.readall()

    def glance(self, path: Path, judge: Callable[[bytes], T]) -> T:
        """What `judge` makes of the file's start, which is empty unless it can be read."""
        with suppress(OSError):
            if self.is_file(path):
                with path.open("rb") as file:
                    return judge(file.read(BYTES_GLANCED_AT))
        return judge(b"")

    def fingerprints(self, folder: Path, paths: Iterable[Path]) -> dict[str, bytes | None]:
        """Of files in `folder`, by name. The next read of each gives the very bytes that were hashed."""
        self._just_read = {}
        found: dict[str, bytes | None] = {}
        for path in paths:
            try:
                raw = self._just_read[str(path)] = self.read(path)
                found[path.name] = fingerprint(raw)
            except OSError:
                found[path.name] = None
        return found


def fingerprint(raw: bytes) -> bytes:
    """Git's name for these bytes, so that a commit's file is known to be the same without reading it."""
    return hashlib.sha1(b"blob %d\0%b" % (len(raw), raw), usedforsecurity=False).digest()


_in_use: ContextVar[Files | None] = ContextVar("files", default=None)


def in_use() -> Files:
    return _in_use.get() or Files()


@contextmanager
def using(files: Files) -> Iterator[None]:
    token = _in_use.set(files)
    try:
        yield
    finally:
        _in_use.reset(token)

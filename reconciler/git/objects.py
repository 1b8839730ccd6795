"""Reads git's objects one at a time, through one process."""

import os
import re
import subprocess
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from reconciler.git.repository import TIMEOUT_SECONDS, Repository
from reconciler.model import codes
from reconciler.model.findings import ReconcilerError, error

TREE, LINK, _SUBMODULE = b"40000", b"120000", b"160000"
_SUFFIXES = (b".yaml", b".yml", b".json")


class Entry(NamedTuple):
    mode: bytes
    id: bytes


class MissingBlobError(Exception):
    """Not the commit's fault, so it must not pass for a file that cannot be read."""


class Objects:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._process: subprocess.Popen[bytes] | None = None
        self._asked_at: float | None = None
        self._closed = threading.Event()
        self._trees: dict[str, tuple[bytes, dict[str, Entry]]] = {}  # the latest at each place

    def root_of(self, commit: str) -> bytes:
        found = self._read(f"{commit}^{{tree}}") if commit.isprintable() else None
        if found is None:
            raise ReconcilerError(error(codes.GIT, f"git lacks the commit {commit}."))
        return found[0]

    def tree(self, tree: bytes, place: str) -> dict[str, Entry]:
        """Its folders and links, and the files that loading may read."""
        if (known := self._trees.get(place)) and known[0] == tree:
            return known[1]
        if (found := self._read(tree.hex())) is None:
            raise ReconcilerError(error(codes.GIT, f"git lacks the tree {tree.hex()}."))
        entries = {}
        for mode, raw, held in re.findall(rb"(?s)0*(\d+) ([^\0]+)\0(.{%d})" % len(tree), found[1]):
            name = os.fsdecode(raw)
            if name == ".." or "/" in name:
                message = f"The commit holds the path {place}{name}, which leaves the repository."
                raise ReconcilerError(error(codes.GIT, message))
            if mode in (TREE, LINK) or (mode != _SUBMODULE and raw.endswith(_SUFFIXES)):
                entries[name] = Entry(mode, held)
        self._trees[place] = tree, entries
        return entries

    def blob(self, blob: bytes) -> bytes:
        if (found := self._read(blob.hex())) is None:
            raise MissingBlobError(f"git lacks the object {blob.hex()}")
        return found[1]

    def close(self) -> None:
        self._closed.set()
        if process := self._process:
            self._process = None
            process.kill()
            with suppress(OSError), process:  # closes its pipes, and waits
                pass

    def _read(self, name: str) -> tuple[bytes, bytes] | None:
        """The object's id and its content."""
        try:
            process = self._process or self._start()
            assert process.stdin and process.stdout
            self._asked_at = time.monotonic()
            process.stdin.write(f"{name}\n".encode())
            process.stdin.flush()
            found, *_, size = process.stdout.readline().split()
            if not size.isdigit():
                return None
            content = process.stdout.read(int(size))
            if process.stdout.read(1):
                return bytes.fromhex(found.decode()), content
        except (OSError, ValueError):
            pass
        finally:
            self._asked_at = None
        self.close()
        raise ReconcilerError(error(codes.GIT, f"git cat-file failed on {name}.", "`git fsck` says what is wrong."))

    def _start(self) -> subprocess.Popen[bytes]:
        command = self._repository.command("cat-file", "--batch")
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self._process, self._closed = process, threading.Event()
        threading.Thread(target=self._watch, args=(process, self._closed), daemon=True).start()
        return process

    def _watch(self, process: subprocess.Popen[bytes], closed: threading.Event) -> None:
        """In a partial clone git fetches what it lacks, and that can hang."""
        while not closed.wait(TIMEOUT_SECONDS / 10):
            if (asked_at := self._asked_at) and time.monotonic() - asked_at > TIMEOUT_SECONDS:
                process.kill()

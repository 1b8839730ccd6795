"""A commit's files, at the paths that they have in the checkout."""

import errno
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from reconciler.contracts.files import BYTES_GLANCED_AT, MAX_BYTES, Files, Folder, NotAFileError, T, TooLargeError
from reconciler.git.objects import LINK, TREE, Entry, Objects

_MAX_LINKS = 40
_SHA1_BYTES = 20


@dataclass(slots=True, eq=False)
class _Tree:
    """A folder that loading has entered, and what it has asked there."""

    id: bytes
    place: str
    entries: dict[str, Entry]
    parent: "_Tree | None"
    asked: set[str] = field(default_factory=set)  # whether or not it was there
    listed: bool = False
    entered: dict[str, "_Tree"] = field(default_factory=dict)


_Found = _Tree | Entry | Path | None  # a Path is outside the repository, and so on the disk


class CommitFiles(Files):
    """They come straight from git's objects, so no filter or attribute of the repository acts on them."""

    def __init__(self, objects: Objects, top: Path, root: bytes) -> None:
        super().__init__()
        self._objects, self._top = objects, top
        self._root = _Tree(root, "", objects.tree(root, ""), None)
        self._listed: dict[str, _Tree] = {}
        self._read: set[bytes] = set()  # the blobs of which every byte counts
        self._glanced: dict[bytes, dict[Callable[[bytes], object], object]] = {}

    def answers_as(self, root: bytes) -> bool:
        """Whether the commit with that tree would have given the same answer to all that was asked so far."""
        return self._same(self._root, root)

    def exists(self, path: Path) -> bool:
        found = self._find(path, follow=False)
        return super().exists(found) if isinstance(found, Path) else found is not None

    def is_file(self, path: Path) -> bool:
        found = self._find(path)
        return super().is_file(found) if isinstance(found, Path) else isinstance(found, Entry)

    def is_folder(self, path: Path) -> bool:
        found = self._find(path)
        return super().is_folder(found) if isinstance(found, Path) else isinstance(found, _Tree)

    def folder(self, path: Path) -> Folder:
        tree = self._find(path)
        if isinstance(tree, Path):
            return super().folder(tree)
        if not isinstance(tree, _Tree):
            raise _missing(path)
        tree.listed, self._listed[str(path)] = True, tree
        found = Folder(tree, [], [])
        for name, (mode, _) in tree.entries.items():
            is_folder = mode == TREE or (mode == LINK and self.is_folder(path / name))
            (found.subfolders if is_folder else found.names).append(name)
        return found

    def read(self, path: Path) -> bytes:
        found = self._find(path)
        if isinstance(found, Path):
            return super().read(found)
        if not isinstance(found, Entry):
            raise NotAFileError if found else _missing(path)
        self._read.add(found.id)
        if len(raw := self._objects.blob(found.id)) > MAX_BYTES:
            raise TooLargeError
        return raw

    def glance(self, path: Path, judge: Callable[[bytes], T]) -> T:
        found = self._find(path)
        if isinstance(found, Path):
            return super().glance(found, judge)
        return self._judged(found.id, judge) if isinstance(found, Entry) else judge(b"")

    def fingerprints(self, folder: Path, paths: Iterable[Path]) -> dict[str, bytes | None]:
        tree = self._listed.get(str(folder))
        found: dict[str, bytes | None] = {}
        for path in paths:
            entry = tree and tree.entries.get(path.name)
            if entry and entry.mode != LINK and len(entry.id) == _SHA1_BYTES:
                found[path.name] = entry.id
                self._read.add(entry.id)
            else:
                found |= super().fingerprints(folder, [path])
        return found

    def _find(self, path: Path, *, follow: bool = True, start: _Tree | None = None, links: int = 0) -> _Found:
        """As the system would. A relative path does not get out of the repository."""
        parts, top = path.parts, self._top.parts
        if start is None or path.is_absolute():
            if parts[: len(top)] != top:
                parts, top = Path(os.path.realpath(path)).parts, self._top.resolve().parts
            if parts[: len(top)] != top:
                return path
            start, parts = self._root, parts[len(top) :]
        found: _Found = start
        for depth, name in enumerate(parts, 1):
            if not isinstance(tree := found, _Tree):
                return None
            found = tree.parent if name == ".." else self._inside(tree, name)
            if isinstance(found, Entry) and found.mode == LINK and (follow or depth < len(parts)):
                onward = Path(os.fsdecode(self._objects.blob(found.id)), *parts[depth:])
                return self._find(onward, follow=follow, start=tree, links=links + 1) if links < _MAX_LINKS else None
        return found

    def _inside(self, tree: _Tree, name: str) -> _Tree | Entry | None:
        tree.asked.add(name)
        entry = tree.entries.get(name)
        if entry is None or entry.mode != TREE:
            return entry
        if name not in tree.entered:
            place = f"{tree.place}{name}/"
            tree.entered[name] = _Tree(entry.id, place, self._objects.tree(entry.id, place), tree)
        return tree.entered[name]

    def _same(self, tree: _Tree, other: bytes) -> bool:
        if tree.id == other:
            return True
        entries = self._objects.tree(other, tree.place)
        for name in tree.entries.keys() | entries.keys() if tree.listed else tree.asked:
            old, new = tree.entries.get(name), entries.get(name)
            if old == new:
                continue
            if not (old and new) or old.mode != new.mode or old.mode == LINK or old.id in self._read:
                return False
            if name in tree.entered and not self._same(tree.entered[name], new.id):
                return False
            if any(self._judged(new.id, judge) != was for judge, was in self._glanced.get(old.id, {}).items()):
                return False
        tree.id, tree.entries = other, entries  # so that the next commit is compared with this one
        return True

    def _judged(self, blob: bytes, judge: Callable[[bytes], T]) -> T:
        verdict = judge(self._objects.blob(blob)[:BYTES_GLANCED_AT])
        self._glanced.setdefault(blob, {})[judge] = verdict
        return verdict


def _missing(path: Path) -> OSError:
    return OSError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))

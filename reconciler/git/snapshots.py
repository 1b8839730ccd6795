"""Loads the contracts of any commit with that commit's own project files, from a scratch copy."""

import io
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from reconciler.contracts import Contracts
from reconciler.contracts.loader import load_snapshot
from reconciler.contracts.reuse import Resolved
from reconciler.git.repository import Repository
from reconciler.model import codes
from reconciler.model.findings import ReconcilerError, Source, error

_LINK = b"120000"
# From the whole repository, since a project may keep an environment's file outside its folder.
_SUFFIXES = (b".yaml", b".yml", b".json")


class Snapshots:
    """Files come straight from git's objects, so no filter or attribute of the repository acts on them."""

    def __init__(self, repository: Repository, current: Contracts, scratch: Path) -> None:
        self._repository = repository
        self._roots = [str(scratch / repository.relative(root)) for root in current.roots]
        self._environment = current.environment.name
        self._scratch = scratch
        self._resolved = current.resolved or Resolved()
        self._files: Mapping[str, bytes] = {}
        self._links: Mapping[str, bytes] = {}
        self._loaded: Contracts | None = None

    def at(self, commit: str) -> Contracts:
        """Raises ReconcilerError if they do not load. A commit from before the project has no tables."""
        files, links = self._listing(commit)
        if self._loaded is None or (files, links) != (self._files, self._links):
            self._loaded = None
            self._write(files, links)
            self._loaded = self._load()
        return self._loaded

    def in_checkout(self, source: Source) -> Path:
        """Where a snapshot's file would be in the working tree."""
        return self.path_in_checkout(Path(source.root, source.file))

    def path_in_checkout(self, path: Path) -> Path:
        path = Path(os.path.abspath(path))  # noqa: PTH100
        return self._repository.top / path.relative_to(self._scratch) if path.is_relative_to(self._scratch) else path

    def _load(self) -> Contracts:
        try:
            return load_snapshot(self._roots, self._environment, self._scratch, self._resolved)
        except ReconcilerError as problem:
            if any(finding.code != codes.UNKNOWN_ENVIRONMENT for finding in problem.findings):
                raise
            before_environments = load_snapshot(self._roots, None, self._scratch, self._resolved)
            if before_environments.objects:  # they were for some other place, and say nothing about this one
                raise
            return before_environments

    def _listing(self, commit: str) -> tuple[dict[str, bytes], dict[str, bytes]]:
        files, links = {}, {}
        for entry in filter(None, self._repository.run("ls-tree", "-r", "-z", "--full-tree", commit).split(b"\0")):
            details, _, raw = entry.partition(b"\t")
            mode, kind, blob = details.split()
            path = PurePosixPath(os.fsdecode(raw))
            if path.is_absolute() or ".." in path.parts:
                raise ReconcilerError(
                    error(codes.GIT, f"The commit holds the path {path}, which leaves the repository.")
                )
            if mode == _LINK:
                links[str(path)] = blob
            elif kind == b"blob" and raw.endswith(_SUFFIXES):
                files[str(path)] = blob
        return files, links

    def _write(self, files: Mapping[str, bytes], links: Mapping[str, bytes]) -> None:
        """Links go first and come last, so that nothing is written through one."""
        for name in (*self._links, *(name for name in self._files if name not in files)):
            self._remove(self._scratch / name)
        changed = {name: blob for name, blob in files.items() if self._files.get(name) != blob}
        contents = self._contents([*changed.values(), *links.values()])
        self._files, self._links = files, links
        for name in (*changed, *links):
            (self._scratch / name).parent.mkdir(parents=True, exist_ok=True)
        for name, blob in changed.items():
            (self._scratch / name).write_bytes(contents[blob])
        for name, blob in links.items():
            (self._scratch / name).symlink_to(os.fsdecode(contents[blob]))

    def _remove(self, path: Path) -> None:
        path.unlink()
        while (path := path.parent) != self._scratch and not any(path.iterdir()):
            path.rmdir()

    def _contents(self, blobs: Sequence[bytes]) -> dict[bytes, bytes]:
        stream = io.BytesIO(self._repository.run("cat-file", "--batch", stdin=b"".join(b + b"\n" for b in blobs)))
        contents = {}
        for blob in blobs:
            size = stream.readline().split()[-1]
            if not size.isdigit():
                raise OSError(f"git lacks the object {blob.decode()}")
            contents[blob] = stream.read(int(size) + 1)[:-1]
        return contents


@contextmanager
def snapshots_of(repository: Repository, current: Contracts) -> Iterator[Snapshots]:
    with tempfile.TemporaryDirectory(prefix="reconciler-") as folder:
        yield Snapshots(repository, current, Path(folder).resolve())


def why_not(problem: ReconcilerError) -> str:
    first = problem.findings[0]
    return (f"{first.source}: " if first.source else "") + first.message.rstrip(".")

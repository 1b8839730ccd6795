"""Writes an import's files, all or none."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from reconciler.model import codes
from reconciler.model.findings import ReconcilerError, Source, error

_MAX_NAMED = 20


def save_all(files: Mapping[Path, str], *, force: bool, deleted: Collection[Path] = ()) -> list[Path]:
    """Returns those that changed. A file that already says the same is not in the way."""
    old = {path: path.read_bytes() for path in (*files, *deleted) if os.path.lexists(path)}
    changed = {path: text.encode() for path, text in files.items() if old.get(path) != text.encode()}
    in_the_way = [path for path in (*changed, *deleted) if path in old]
    if in_the_way and not force:
        advice = f"Nothing was written. --force overwrites the {len(in_the_way):,} that differ."
        message = "This file is there already, and differs."
        gone = "This file's source no longer has it, so it would be deleted."
        named = ((path, message if path in changed else gone) for path in in_the_way[:_MAX_NAMED])
        raise ReconcilerError(*(error(codes.FILE_EXISTS, text, advice, Source(str(path), 1)) for path, text in named))
    started: list[Path] = []
    try:
        for path, content in changed.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            started.append(path)
            _replace(path, content)
        for path in deleted:
            started.append(path)
            path.unlink()
    except BaseException:
        for path in started:
            with suppress(OSError):
                _replace(path, old[path]) if path in old else path.unlink()
        raise
    return list(changed)


def _replace(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".{os.getpid()}.tmp")
    try:
        temporary.write_bytes(content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)

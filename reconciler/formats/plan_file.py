"""Saves a plan whole or not at all, and reads back only what is a well-formed plan or report."""

import json
import os
from contextlib import suppress
from pathlib import Path

from reconciler.formats.documents import FORMAT_VERSION, Document, digest_of
from reconciler.model import codes
from reconciler.model.findings import Finding, ReconcilerError, Source, error
from reconciler.resources import satisfies, schema_errors

MAKE_ANOTHER = "Make a new one with `reconciler plan --out FILE`."
_MOST_INDENTED = 1_000_000  # characters. No one reads a longer file, and indentation is a third of it.


def as_json(document: object) -> str:
    return inert(json.dumps(document, indent=2)) + "\n"


def inert(text: str) -> str:
    """The same JSON, spelt so that a GitHub Actions runner finds no command in it."""
    return text.replace("##[", "##\\u005b")


def save(document: Document, path: Path) -> None:
    temporary = path.parent / f".{path.name}.{os.getpid()}.tmp"
    try:
        if path.exists() and not path.is_file():
            raise OSError(0, "it is not a regular file")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            compact = inert(json.dumps(document, separators=(",", ":"))) + "\n"
            temporary.write_text(compact if len(compact) > _MOST_INDENTED else as_json(document), encoding="utf-8")
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as problem:
        message = f"It cannot be saved to {path}: {problem.strerror}."
        raise ReconcilerError(error(codes.UNWRITABLE_FILE, message, "Choose another place with --out.")) from None


def read(path: Path) -> Document:
    try:
        document = json.loads(path.read_bytes())
        json.dumps(document, ensure_ascii=False).encode()  # half a surrogate pair can be parsed but not printed
    except OSError as problem:
        raise _damaged(path, f"it cannot be read: {problem.strerror}") from None
    except json.JSONDecodeError as problem:
        raise _damaged(path, f"it is not valid JSON: {problem.msg}", problem.lineno) from None
    except (ValueError, RecursionError):
        raise _damaged(path, "it is not valid JSON") from None
    version = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        message = f"{path} has format version {version}, and this reconciler reads up to {FORMAT_VERSION}."
        raise ReconcilerError(error(codes.BAD_PLAN, message, "Upgrade the reconciler.", Source(str(path), 1)))
    if not satisfies("report", document):
        error_at = next(schema_errors("report", document), None)
        raise _damaged(
            path, f"at {error_at.json_path}, {error_at.message[:200]}" if error_at else "a field is malformed"
        )
    return dict(document)


def is_saved_output(path: Path) -> bool:
    with suppress(ReconcilerError):
        return bool(read(path))
    return False


def read_unedited(path: Path) -> Document:
    """A reviewer must never see one plan's changes above another plan's digest."""
    document = read(path)
    if document["type"] in ("plan", "drift") and (edited := edit_found_in(document, path)):
        raise ReconcilerError(edited)
    return document


def edit_found_in(document: Document, path: Path) -> Finding | None:
    if document["digest"] == digest_of(document):
        return None
    message = f"{path} was edited after it was made: its digest does not match its content."
    return error(codes.EDITED_PLAN, message, MAKE_ANOTHER, Source(str(path), 1))


def _damaged(path: Path, why: str, line: int = 1) -> ReconcilerError:
    message = f"{path} is not a usable plan or report: {why}."
    return ReconcilerError(error(codes.BAD_PLAN, message, MAKE_ANOTHER, Source(str(path), line)))

"""Reads a file's text, however an editor or a shell encoded it."""

import codecs
from pathlib import Path

from reconciler.contracts.files import NotAFileError, TooLargeError, in_use
from reconciler.model import codes
from reconciler.model.codes import Code

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class UnreadableError(Exception):
    def __init__(self, code: Code, line: int, message: str, suggestion: str) -> None:
        self.code, self.line, self.message, self.suggestion = code, line, message, suggestion


def read_text(path: Path) -> str:
    try:
        raw = in_use().read(path)
    except NotAFileError:
        raise UnreadableError(codes.UNREADABLE_FILE, 1, "This is not a regular file.", "Replace it with one.") from None
    except TooLargeError:
        message = "The file is larger than the limit of 5 MB."
        raise UnreadableError(codes.LIMIT, 1, message, "Make it smaller.") from None
    except OSError as problem:
        message = f"The file cannot be read: {problem.strerror}."
        raise UnreadableError(codes.UNREADABLE_FILE, 1, message, "Check its path and permissions.") from None
    encoding = encoding_of(raw)
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as problem:
        line, message = (
            raw.count(b"\n", 0, problem.start) + 1,
            f"The text is not valid {encoding[:6].rstrip('-').upper()}.",
        )
        raise UnreadableError(codes.ENCODING, line, message, "Save the file as UTF-8.") from None


def encoding_of(raw: bytes) -> str:
    return stated_encoding(raw[:4]) or "utf-8"


def stated_encoding(start: bytes) -> str | None:
    """By the first four bytes. With no byte order mark, UTF-16 shows in the zero beside each plain letter."""
    if start.isascii() and 0 not in start:
        return None
    if marked := next((name for mark, name in _BYTE_ORDER_MARKS if start.startswith(mark)), None):
        return marked
    zeros = [position for position, byte in enumerate(start) if not byte]
    return "utf-16-le" if zeros == [1, 3] else "utf-16-be" if zeros == [0, 2] else None

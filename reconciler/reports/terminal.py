"""Prints styled lines. All text passes through here, so none of it can act as a control sequence."""

import re
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich.console import Console
from rich.text import Text

from reconciler.model.names import UNPRINTABLE

Span = str | tuple[str, str]  # text, or text and a style
Line = Sequence[Span]

_NAMED = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}


def escape(text: str) -> str:
    """Also defuses the two forms that a GitHub Actions runner reads as commands."""
    text = UNPRINTABLE.sub(lambda match: _NAMED.get(match.group(), f"\\u{ord(match.group()):04x}"), text)
    return re.sub(r"^(\s*)::", r"\1\\::", text).replace("##[", "##\\[")


def show(lines: Iterable[Line], stream: TextIO) -> None:
    console = Console(file=stream, soft_wrap=True, highlight=False)
    styled = console.color_system is not None and not console.no_color
    for line in lines:
        spans = [(span, "") if isinstance(span, str) else span for span in line]
        if styled:
            console.print(Text.assemble(*((escape(text), style) for text, style in spans)))
        else:
            stream.write(escape("".join(text for text, _ in spans)) + "\n")
    stream.flush()

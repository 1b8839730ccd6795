"""Prints styled lines. All text passes through here, so none of it can act as a control sequence."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TextIO

from rich.console import Console
from rich.text import Text

from reconciler.model.names import UNPRINTABLE


@dataclass(frozen=True, slots=True)
class DiffSpan:
    """Starts a line of a diff. The mark is kept apart from the text, since Markdown puts it in the first column."""

    mark: str  # +, - or ~
    text: str
    style: str
    indent: int = 2


Span = str | tuple[str, str] | DiffSpan  # the tuple is text and a style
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
        if styled:
            spans = map(_text_and_style, line)
            console.print(Text.assemble(*((escape(text), style) for text, style in spans)))
        else:
            stream.write(escape(unstyled(line)) + "\n")
    stream.flush()


def unstyled(line: Line) -> str:
    """Returns the line's text, not yet escaped."""
    return "".join(_text_and_style(span)[0] for span in line)


def _text_and_style(span: Span) -> tuple[str, str]:
    if isinstance(span, DiffSpan):
        return f"{' ' * span.indent}{span.mark} {span.text}", span.style
    return (span, "") if isinstance(span, str) else span

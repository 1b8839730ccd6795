"""Writes YAML that people like to read, and that the contracts' parser reads back exactly."""

import re
from typing import Any

import yaml

from reconciler.model.names import UNPRINTABLE

_NO_FOLDING = 1_000_000


class Inline(dict[str, Any]):
    """A mapping on one line."""


class _Number(str):
    """Text that is written without quotes."""

    __slots__ = ()


def number(text: str) -> str:
    """The same text, which is written bare if any reader of YAML takes it for that number."""
    return _Number(text) if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", text) else text


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, value: str) -> yaml.Node:
        style = "|" if "\n" in value else None
        if UNPRINTABLE.search(value.replace("\n", "")):
            style = '"'
        elif value.lower() in ("true", "false"):  # in any case, to our parser
            style = "'"
        return self.represent_scalar("tag:yaml.org,2002:str", value, style)

    def number(self, value: _Number) -> yaml.Node:
        return self.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in value else 'int'}", str(value))

    def items(self, values: list[Any]) -> yaml.Node:
        is_flat = not any(isinstance(value, dict) for value in values)
        return self.represent_sequence("tag:yaml.org,2002:seq", values, flow_style=is_flat)

    def inline(self, value: Inline) -> yaml.Node:
        return self.represent_mapping("tag:yaml.org,2002:map", value, flow_style=True)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(_Number, _Dumper.number)
_Dumper.add_representer(list, _Dumper.items)
_Dumper.add_representer(Inline, _Dumper.inline)


def dump(document: dict[str, Any]) -> str:
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_NO_FOLDING)
    # Those that PyYAML counts as printable. They are all inside double quotes.
    return "\n".join(UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", line) for line in text.split("\n"))

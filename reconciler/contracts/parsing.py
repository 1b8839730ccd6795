"""Reads one YAML or JSON file into a document, within the size limits.

It walks the C parser's events rather than loading objects: that keeps scalars as typed, keeps lines, and lets
the limits stop a hostile file before it has been built.
"""

import json
import re
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from reconciler.contracts.document import Map, Seq
from reconciler.contracts.problems import Problems
from reconciler.contracts.syntax import explained, refuse_false_indents
from reconciler.contracts.text import UnreadableError, read_text
from reconciler.model import codes
from reconciler.model.codes import Code
from reconciler.model.findings import Source

MAX_DEPTH = 50
MAX_NODES = 1_000_000

_TOO_DEEP = f"Nesting is deeper than the limit of {MAX_DEPTH}."
_TOO_MANY = f"With any aliases expanded, the file passes the limit of {MAX_NODES:,} nodes."
# An older libyaml takes quadratic time on deep nesting, unless its reader stops early.
_BOUNDS_ITS_DEPTH = yaml.__with_libyaml__ and yaml._yaml.get_version() >= (0, 2, 6)
_Parser: Any = yaml._yaml.CParser if yaml.__with_libyaml__ else yaml.BaseLoader
_KEYWORDS: dict[str, bool | None] = dict.fromkeys(("", "~", "null", "Null", "NULL")) | {
    "".join(letters): word == "true"
    for word in ("true", "false")
    for letters in product(*zip(word, word.upper(), strict=True))
}
_CORE_TAGS = frozenset({"!"} | {f"tag:yaml.org,2002:{name}" for name in ("str", "map", "seq")})
# JSON is YAML, but for surrogate pairs and the raw characters that YAML bars or reads as line breaks.
_JSON_ONLY = re.compile(r"\\\\|(\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|([\x7f-\x9f\u2028\u2029])", re.ASCII)
_new = tuple.__new__  # a named tuple's own constructor is Python, and takes twice as long
_NESTED_ITEM = re.compile(r"-\s+(?=[-&!#])")


def read_document(path: Path, start: Source, problems: Problems) -> Map | None:
    """The file's top-level mapping, or None with the reason in `problems`. `start` is the file's first line."""
    try:
        text = read_text(path)
        if start.file.endswith(".json") and (not text.isascii() or "\\u" in text or "\x7f" in text):
            text = _JSON_ONLY.sub(_as_yaml_escape, text)
        return _parse(text, start, problems)
    except UnreadableError as problem:
        problems.error(problem.code, start._replace(line=problem.line), problem.message, problem.suggestion)
        return None


def _as_yaml_escape(match: re.Match[str]) -> str:
    pair, raw = match.groups()
    if not pair and not raw:
        return match.group()
    try:
        character = raw or json.loads(f'"{pair}"')
    except ValueError:
        return match.group()
    return f"\\U{ord(character):08x}"


def _parse(text: str, start: Source, problems: Problems) -> Map:
    if len(text) > MAX_NODES and _fewest_nodes(text) > MAX_NODES:
        raise UnreadableError(codes.LIMIT, 1, _TOO_MANY, "Make it smaller.")
    try:
        document = _Builder(text, start, problems).document()
    except yaml.MarkedYAMLError as problem:
        explanation = explained(problem, text, "JSON" if start.file.endswith(".json") else "YAML")
        if "nesting depth" in str(problem):  # the parser reads ahead, and can reach its own limit before we reach ours
            raise UnreadableError(codes.LIMIT, explanation.line, _TOO_DEEP, "Flatten it.") from None
        raise explanation from None
    except yaml.reader.ReaderError as problem:
        line = text.encode()[: problem.position].count(b"\n") + 1
        message = "The file holds a control character, which YAML does not allow."
        raise UnreadableError(codes.SYNTAX, line, message, "Remove it, and save the file as UTF-8.") from None
    refuse_false_indents(document, text)
    return document


def _fewest_nodes(text: str) -> int:
    """Counts events without leaving C, which takes a tenth of the time that building the nodes would."""
    if not _BOUNDS_ITS_DEPTH:
        return 0
    try:
        events: int = _Parser(text).raw_parse() - 4
    except yaml.YAMLError:
        return 0
    # A list or a mapping is two events. Each is opened by one of these, and a key can open both.
    openings = text.count("[") + text.count("{") + 2 * (text.count(":") + text.count("?")) + 1
    openings += len(_NESTED_ITEM.findall(text))
    return events - min(openings, events // 2)


class _Anchor(NamedTuple):
    value: Any
    nodes: int
    height: int


class _Builder:
    def __init__(self, text: str, start: Source, problems: Problems) -> None:
        self._next = _Parser(text).get_event
        self._file, _, self._root = start
        self._line, self._here = start.line, start
        self._problems = problems
        self._anchors: dict[str, _Anchor] = {}
        self._nodes = 0
        self._deepest = 0

    def document(self) -> Map:
        self._next()
        found: Any = None
        while type(self._next()) is yaml.DocumentStartEvent:
            event = self._next()
            value = self._node(event, 1)
            self._next()
            if value is not None and found is not None:
                raise self._problem(
                    event, codes.SYNTAX, "A second YAML document starts here.", "Keep one in each file."
                )
            if value is not None and not isinstance(value, Map):
                raise self._problem(
                    event, codes.WRONG_TYPE, "The file is not a mapping.", "Write it as `key: value` lines."
                )
            found = found if value is None else value
        if found is None:
            raise UnreadableError(codes.EMPTY_FILE, 1, "The file is empty.", "Fill it in or delete it.")
        assert isinstance(found, Map)
        return found

    def _node(self, event: Any, depth: int) -> Any:
        """Runs for every value of every file, so what is rare is kept out of its way."""
        kind = type(event)
        if kind is AliasEvent:
            return self._alias(event, depth)
        if event.anchor is not None:
            return self._anchored(event, depth)
        if event.tag is not None and event.tag not in _CORE_TAGS:
            message = f"The YAML tag {event.tag!r} is not supported."
            raise self._problem(event, codes.SYNTAX, message, "Remove it, or put the value in quotes.")
        self._nodes += 1
        if depth > self._deepest or self._nodes > MAX_NODES:
            self._reach(event, depth)
        if kind is ScalarEvent:
            value = event.value
            return _KEYWORDS[value] if value in _KEYWORDS and not event.style and event.tag is None else value
        if kind is MappingStartEvent:
            return self._mapping(event, depth)
        sequence = Seq(self._source(event))
        while type(item := self._next()) is not SequenceEndEvent:
            sequence.add(self._node(item, depth + 1), self._source(item))
        return sequence

    def _anchored(self, event: Any, depth: int) -> Any:
        name, nodes_before, deepest_outside = event.anchor, self._nodes, self._deepest
        event.anchor, self._deepest = None, 0
        value = self._node(event, depth)
        self._anchors[name] = _Anchor(value, self._nodes - nodes_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_outside)
        return value

    def _mapping(self, start: Any, depth: int) -> Map:
        """Plain keys and plain text are most of every file, so they are taken here, with no call for each."""
        mapping = Map(self._source(start))
        next_event, sources, inner = self._next, mapping.sources, depth + 1
        merged: list[Map] = []
        value: Any
        while (kind := type(event := next_event())) is not MappingEndEvent:
            if kind is ScalarEvent and event.anchor is None and event.tag is None:
                key = event.value
                self._nodes += 1
            else:
                key = self._key(event, depth)
            if (line := event.start_mark.line + 1) != self._line:
                self._line, self._here = line, _new(Source, (self._file, line, self._root))
            source, item = self._here, next_event()
            is_plain = item.anchor is None and inner <= self._deepest and self._nodes < MAX_NODES
            if is_plain and type(item) is ScalarEvent and item.tag is None and item.value not in _KEYWORDS:
                value = item.value
                self._nodes += 1
            else:
                value = self._node(item, inner)
            if key == "<<" and kind is ScalarEvent and not event.style:
                added = value if isinstance(value, Seq) else [value]
                if not all(isinstance(other, Map) for other in added):
                    raise self._problem(
                        event, codes.SYNTAX, "`<<` merges only mappings.", "Point it at a mapping's anchor."
                    )
                merged += added
            elif key in mapping:
                message = f"The key '{key}' is already set on line {mapping.at(key).line}."
                self._problems.error(codes.DUPLICATE_KEY, source, message, "Keep one of them.")
            else:
                mapping[key], sources[key] = value, source
        for other in merged:
            for key, value in other.items():
                if key not in mapping:
                    mapping.put(key, value, other.at(key))
        return mapping

    def _key(self, event: Any, depth: int) -> str:
        """Keys are always text, so a column can be called `null` or `true`."""
        parsed = self._node(event, depth + 1)
        key = event.value if type(event) is ScalarEvent else parsed
        if not isinstance(key, str):
            raise self._problem(
                event, codes.SYNTAX, "A key must be plain text.", "Put text that starts with { or [ in quotes."
            )
        return key

    def _alias(self, event: Any, depth: int) -> Any:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            message = f"The alias *{event.anchor} has no finished anchor above it."
            raise self._problem(
                event, codes.SYNTAX, message, f"Define &{event.anchor} first, or put the value in quotes."
            )
        self._nodes += anchor.nodes
        self._reach(event, depth + anchor.height)
        return anchor.value

    def _reach(self, event: Any, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._problem(event, codes.LIMIT, _TOO_DEEP, "Flatten it.")
        if self._nodes > MAX_NODES:
            raise self._problem(event, codes.LIMIT, _TOO_MANY, "Make it smaller.")

    def _source(self, event: Any) -> Source:
        line = event.start_mark.line + 1
        if line != self._line:  # events come in the order of the text, and those of one line share its source
            self._line, self._here = line, _new(Source, (self._file, line, self._root))
        return self._here

    @staticmethod
    def _problem(event: Any, code: Code, message: str, suggestion: str) -> UnreadableError:
        return UnreadableError(code, event.start_mark.line + 1, message, suggestion)

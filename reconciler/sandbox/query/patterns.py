"""Java's regular expressions, as far as DuckDB's RE2 can be made to match the same text."""

import re
import string
from typing import NoReturn

from reconciler.sandbox.errors import cannot_run_locally
from reconciler.sandbox.query.values import refuses

_LINE_ENDS = r"\n\r\x{85}\x{2028}\x{2029}"
_CLASSES = {"d": "[:digit:]", "w": "[:word:]", "s": "[:space:]", "D": "[:^digit:]", "W": "[:^word:]", "S": "[:^space:]"}
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_FLAGS = re.compile(r"\(\?([is]+)\)")
_QUANTIFIER = re.compile(r"(?:[*+?]|\{([0-9]{1,3})(?:,([0-9]{0,3}))?\})\??")
_CATEGORY = re.compile(r"\\[pP]\{(?:L[lu]?|Nd?)\}")
_REPLACEMENT = re.compile(r"\\(.)|\$([0-9]+)|([^\\$])|(.)", re.DOTALL)


class Pattern:
    def __init__(self, java: str) -> None:
        flags = _FLAGS.match(java)
        self._java = java
        self._flags = flags[1] if flags else ""
        self._position = flags.end() if flags else 0
        self._needs_ascii = "i" in self._flags  # Java folds the case of ASCII only
        self._has_end = False
        self.groups = 0
        self.has_anchor = False
        body, self.can_be_empty = self._alternatives()
        if self._rest or ("i" in self._flags and (not java.isascii() or _CATEGORY.search(java))):
            self._refuse()
        self.re2 = ("(?i)" if "i" in self._flags else "") + body

    def guarded(self, template: str) -> str:
        """The template, refusing any subject @0 on which the engines could disagree."""
        # Java's $ also matches before a last line break.
        doubts = [r"[^\x00-\x7f]"] * self._needs_ascii + [f"[{_LINE_ENDS}]$"] * self._has_end
        if not doubts:
            return template
        refusal = refuses("this regular expression on text that is not ASCII or ends in a line break")
        return f"CASE WHEN regexp_matches(@0, '{'|'.join(doubts)}') THEN {refusal} ELSE {template} END"

    def replacement(self, java: str) -> str:
        pieces = []
        for escaped, group, plain, stray in _REPLACEMENT.findall(java):
            if stray or (group and (int(group[0]) > self.groups or self.groups > 9 or group[:-1].startswith("0"))):
                raise cannot_run_locally(f"the replacement '{java[:60]}'")
            pieces.append(f"\\{group}" if group else (escaped or plain).replace("\\", "\\\\"))
        return "".join(pieces)

    @property
    def _rest(self) -> str:
        return self._java[self._position :]

    def _accept(self, text: str) -> bool:
        found = self._java.startswith(text, self._position)
        self._position += len(text) * found
        return found

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._java, self._position):
            self._position = found.end()
        return found

    def _refuse(self) -> NoReturn:
        raise cannot_run_locally(f"the regular expression '{self._java[:60]}'")

    def _alternatives(self) -> tuple[str, bool]:
        """The RE2 text, and whether it can match nothing."""
        text, can_be_empty = "", True
        while self._rest[:1] not in ("", "|", ")"):
            piece, is_optional = self._repetition()
            text, can_be_empty = text + piece, can_be_empty and is_optional
        if not self._accept("|"):
            return text, can_be_empty
        others, is_optional = self._alternatives()
        return f"{text}|{others}", can_be_empty or is_optional

    def _repetition(self) -> tuple[str, bool]:
        groups_before = self.groups + (self._rest.startswith("(") and not self._rest.startswith("(?"))
        text, can_be_empty = self._atom()
        quantifier = self._match(_QUANTIFIER)
        if quantifier is None:
            return text, can_be_empty
        # The engines differ on repeating nothing, and on what a group inside a repetition remembers.
        repeats_group = self.groups > groups_before and quantifier[0][0] != "?"
        if can_be_empty or repeats_group or re.search(r"[{,]0[0-9]", quantifier[0]):
            self._refuse()
        return text + quantifier[0], quantifier[0][0] in "*?" or quantifier[1] == "0"

    def _atom(self) -> tuple[str, bool]:
        for anchor in ("^", "$", r"\A", r"\z", r"\b"):
            if self._accept(anchor):
                self.has_anchor = True
                self._has_end |= anchor == "$"
                self._needs_ascii |= anchor == r"\b"
                return anchor, True
        for opening in ("(?:", "("):
            if self._accept(opening):
                self.groups += opening == "("
                text, can_be_empty = self._alternatives()
                if not self._accept(")"):
                    self._refuse()
                return f"{opening}{text})", can_be_empty
        if self._accept("."):
            return "(?s:.)" if "s" in self._flags else f"[^{_LINE_ENDS}]", False
        if self._accept("["):
            return self._set(), False
        if self._rest[0] in "*+?{":
            self._refuse()
        return f"[{self._class() or self._character()}]", False

    def _set(self) -> str:
        text = "[^" if self._accept("^") else "["
        if self._rest.startswith("]"):
            self._refuse()
        while not self._accept("]"):
            if self._rest.startswith(("[", "&&")):
                self._refuse()
            named = self._class()
            text += named or self._character()
            if not self._rest.startswith("-]") and self._accept("-"):
                if self._rest.startswith("["):
                    self._refuse()
                text += r"\-" if named else f"-{self._character()}"
        return text + "]"

    def _class(self) -> str | None:
        if category := self._match(_CATEGORY):
            return category[0]
        return next((name for letter, name in _CLASSES.items() if self._accept(f"\\{letter}")), None)

    def _character(self) -> str:
        is_escaped = self._accept("\\")
        character = self._rest[:1]
        if not character or (is_escaped and character not in (*_CONTROLS, " ", *string.punctuation)):
            self._refuse()
        self._position += 1
        return f"\\x{{{ord(_CONTROLS.get(character, character) if is_escaped else character):x}}}"

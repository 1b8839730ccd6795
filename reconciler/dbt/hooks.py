"""What a hook may do, going by the words in its text. It is Jinja, so nothing surer can be said offline."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from reconciler.model.changes import Kind

# Each kind's words for any write, and for one that can show data. The adapter's own macros count by their names.
_WORDS = {
    Kind.GRANT: (
        r"\b(grant|revoke)\b|apply_grants",
        r"\bgrant\s[^;]{0,200}?(\bselect\b|\ball\b|\{\{)[^;]{0,200}?\son\s",
    ),
    Kind.MASK: (r"(set|drop)\s+mask\b|\bmask\s+[\w`{]|_column_masks?\s*\(", r"drop[\s_]+(column_)?mask"),
    Kind.ROW_FILTER: (r"\brow\s+filter\b|_row_filter\w*\s*\(", r"drop[\s_]+row[\s_]+filter"),
    Kind.TAG: (r"set\s+tag", r"unset\s+tag"),
    Kind.POLICY: (r"(create|replace|drop)\s+policy", r"drop\s+policy"),
    Kind.OWNER: (r"owner\s+to\b", r"(?!)"),
}
_CALL = re.compile(r"""\bdispatch\(\s*(?:\w+\s*=\s*)?['"](\w+)|\b(\w+)\s*\(""")
_WHOLE_FROM_A_VARIABLE = re.compile(r"(^|;)[\s\"']*\{\{-?\s*(var|env_var|config\.\w+)\s*\(")
_PROTECTING = frozenset({Kind.MASK, Kind.ROW_FILTER, Kind.POLICY})


class Effects(NamedTuple):
    writes: frozenset[Kind] = frozenset()
    opens: frozenset[Kind] = frozenset()
    classifies: bool = False
    calls: frozenset[str] = frozenset()  # also in the branches that parsing did not take

    @classmethod
    def of(cls, text: str, *, is_hook: bool) -> "Effects":
        text = re.sub(r"(?s)\{#.*?#\}", "", text)
        lowered = text.lower()
        writes = {kind for kind, (words, _) in _WORDS.items() if re.search(words, lowered)}
        opens = frozenset(kind for kind in writes if re.search(_WORDS[kind][1], lowered))
        classifies = Kind.TAG in writes and ("pii" in lowered or "sensitivity" in lowered)
        # The manifest does not hold a variable's value.
        if is_hook and _WHOLE_FROM_A_VARIABLE.search(re.sub(r"(?s)\{%.*?%\}", "", text)):
            writes = set(_WORDS)
        return cls(frozenset(writes), opens, classifies, frozenset(map("".join, _CALL.findall(text))))

    @classmethod
    def joined(cls, parts: Iterable["Effects"]) -> "Effects":
        writes, opens, classifies, calls = zip(cls(), *parts, strict=True)
        return cls(frozenset().union(*writes), frozenset().union(*opens), any(classifies), frozenset().union(*calls))

    @property
    def protects(self) -> bool:
        return self.classifies or not _PROTECTING.isdisjoint(self.writes)


def listed(kinds: Iterable[Kind]) -> str:
    *others, last = sorted(kind.plural.replace("_", " ") for kind in kinds)
    return f"{', '.join(others)} and {last}" if others else last

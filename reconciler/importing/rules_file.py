"""Writes proposed classification rules as a file to review, with the reasons as comments."""

import json
from collections.abc import Iterator, Sequence

from reconciler.model.names import UNPRINTABLE
from reconciler.model.proposals import ProposedColumn, ProposedRule
from reconciler.model.wording import and_more

_HEADER = "# Proposed by `reconciler classify`, which read no data. Check each line before you plan it."
_MOST_NAMED = 3


def rules_text(rules: Sequence[ProposedRule]) -> str:
    lines = (_HEADER, "rules:", *(line for rule in rules for line in _lines(rule)))
    # No name can end a comment's line. Inside quotes, YAML reads the escape back.
    return "".join(UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", line) + "\n" for line in lines)


def _lines(rule: ProposedRule) -> Iterator[str]:
    yield f"  - pii: {{type: {rule.pii_type}, sensitivity: {rule.sensitivity}}}"
    yield f"    tagged: {_quoted(rule.tagged)}" if rule.tagged else f"    types: [{rule.data_type}]"
    yield "    columns:"
    yield from (f"      - {_quoted(each)}  # {_why(each, columns)}" for each, columns in rule.patterns.items())
    if rule.excepted:
        yield "    except:  # these look alike, and are not personal or have a class already"
        yield from (f"      - {_quoted(each)}" for each in rule.excepted)


def _why(pattern: str, columns: Sequence[ProposedColumn]) -> str:
    tables = list(dict.fromkeys(f"{each.table.schema}.{each.table.name}" for each in columns))
    return columns[0].reason + f"; now in {and_more(tables, _MOST_NAMED)}" * ("*" in pattern)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)

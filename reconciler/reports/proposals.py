"""What `classify` proposes, as text and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from reconciler.model.proposals import ProposedRule
from reconciler.reports.findings import count
from reconciler.reports.terminal import Line

_MOST_LISTED = 5


def encode_proposals(rules: Sequence[ProposedRule]) -> dict[str, Any]:
    return {
        "rules": [
            {
                "columns": list(rule.patterns),
                "except": list(rule.excepted),
                "types": [rule.data_type] if rule.data_type else [],
                "tagged": rule.tagged,
                "pii": {"type": rule.pii_type, "sensitivity": rule.sensitivity},
                "matches": [{"securable": str(c.table), "column": c.column, "reason": c.reason} for c in rule.columns],
            }
            for rule in rules
        ]
    }


def proposal_lines(rules: Sequence[ProposedRule]) -> Iterator[Line]:
    for rule in rules:
        yield []
        yield [(f"{rule.pii_type}, {rule.sensitivity}", "bold"), f": {count(len(rule.columns), 'column')}"]
        for pattern, columns in rule.patterns.items():
            yield [f"  {pattern}", (f"  {columns[0].reason}", "dim")]
            if "*" in pattern:
                yield from ([f"      {each.table}.{each.column}"] for each in columns[:_MOST_LISTED])
            if len(columns) > _MOST_LISTED:
                yield [f"      and {len(columns) - _MOST_LISTED:,} more; --format json lists all"]
        yield from ([f"  except {each}"] for each in rule.excepted)

"""What is wrong with a rule, for files and for contracts in code alike."""

from collections.abc import Mapping

from reconciler.model.quality import BOUNDS, Demand, Rule
from reconciler.model.spelling import suggest
from reconciler.rules.patterns import pattern_fault
from reconciler.rules.types import FORMS, TYPE_NAMES, Family, family, is_type, is_value

Fault = tuple[str, str]  # what is wrong, and the fix


def rule_fault(rule: Rule, types: Mapping[str, str]) -> Fault | None:
    """`types` are the declared ones."""
    match rule.demand:
        case Demand.TYPE | Demand.PARSES_AS if not is_type(rule.value):
            advice = suggest(rule.value, TYPE_NAMES) or 'Write one such as string, bigint, date or "decimal(12,2)".'
            return f"{rule.value!r} is not a type.", advice
        case Demand.PARSES_AS if family(rule.value) not in FORMS:
            return f"Text is not parsed as {rule.value}.", "Name a type of number, boolean, date or timestamp."
        case Demand.PATTERN if fault := pattern_fault(rule.value):
            return f"The pattern {rule.value!r} {fault}.", "Correct it. In YAML, write it in single quotes."
        case Demand.MAX_NULL_RATIO if not 0 <= float(rule.value) <= 1:
            return f"The limit on nulls is {rule.value}, which is not from 0 to 1.", "Write 5% as 0.05."
        case Demand.ACCEPTED_VALUES if not rule.values:
            return f"'{rule.columns[0]}' accepts no value.", "List at least one."
        case Demand.EXPRESSION:
            from reconciler.rules.expressions import expression_fault  # sqlglot is slow to import

            found = expression_fault(rule.value, types)
            return found and (f"The expression '{rule.name}' {found[0]}.", found[1])
    if rule.demand in (*BOUNDS, Demand.ACCEPTED_VALUES):
        declared = types.get(rule.folded[0])
        kind = family(declared) if declared and is_type(declared) else Family.UNKNOWN
        for value in rule.values:
            if not is_value(value, kind):
                message = f"'{rule.columns[0]}' is {declared}, and cannot be compared with {value!r}."
                return message, "Write a value of that type, such as 12.5, true or 2027-03-31."
    return None

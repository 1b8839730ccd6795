"""What is wrong with a rule, for files and for contracts in code alike."""

import re
from collections.abc import Mapping
from dataclasses import replace

from reconciler.expectations.patterns import pattern_error
from reconciler.expectations.types import FORMS, TYPE_NAMES, TypeCategory, category, is_type, is_value
from reconciler.model.quality import BOUNDS, Rule, RuleType
from reconciler.model.spelling import suggest

Problem = tuple[str, str]  # what is wrong, and the fix

_TOLERANCE = re.compile(r"[0-9]{1,18}|([0-9]{1,2}(\.[0-9]{1,30})?|100(\.0+)?)%")


def rule_error(rule: Rule, types: Mapping[str, str]) -> Problem | None:
    """`types` are the declared ones."""
    if rule.tolerance is not None and not _TOLERANCE.fullmatch(rule.tolerance):
        message = f"The tolerance {rule.tolerance!r} is neither a number of rows nor a percentage up to 100."
        return message, "Write one such as 10 or 0.5%."
    if rule.where is not None:
        from reconciler.expectations.expressions import expression_error  # sqlglot is slow to import

        if found := expression_error(rule.where, types):
            return f"The condition in 'where' {found[0]}.", found[1]
    match rule.rule_type:
        case RuleType.TYPE | RuleType.PARSES_AS if not is_type(rule.value):
            advice = suggest(rule.value, TYPE_NAMES) or 'Write one such as string, bigint, date or "decimal(12,2)".'
            return f"{rule.value!r} is not a type.", advice
        case RuleType.PARSES_AS if category(rule.value) not in FORMS:
            return f"Text is not parsed as {rule.value}.", "Name a type of number, boolean, date or timestamp."
        case RuleType.PATTERN if problem := pattern_error(rule.value):
            return f"The pattern {rule.value!r} {problem}.", "Correct it. In YAML, write it in single quotes."
        case RuleType.MAX_NULL_RATIO if not 0 <= float(rule.value) <= 1:
            return f"The limit on nulls is {rule.value}, which is not from 0 to 1.", "Write 5% as 0.05."
        case RuleType.ACCEPTED_VALUES if not rule.values:
            return f"'{rule.columns[0]}' accepts no value.", "List at least one."
        case RuleType.EXPRESSION:
            from reconciler.expectations.expressions import expression_error  # sqlglot is slow to import

            found = expression_error(rule.value, types)
            return found and (f"The expression '{rule.name}' {found[0]}.", found[1])
    if rule.rule_type in (*BOUNDS, RuleType.ACCEPTED_VALUES):
        declared = types.get(rule.folded[0])
        kind = category(declared) if declared and is_type(declared) else TypeCategory.UNKNOWN
        for value in rule.values:
            if not is_value(value, kind):
                message = f"'{rule.columns[0]}' is {declared}, and cannot be compared with {value!r}."
                return message, "Write a value of that type, such as 12.5, true or 2027-03-31."
    return None


def with_columns_read(rule: Rule) -> Rule:
    """The rule, which has no error, with the columns that its SQL reads."""
    if not rule.conditions:
        return rule
    from reconciler.expectations.expressions import columns_of  # sqlglot is slow to import

    columns = columns_of(rule.value) if rule.rule_type is RuleType.EXPRESSION else rule.columns
    return replace(rule, columns=columns, where_columns=columns_of(rule.where) if rule.where else ())


class CannotRunError(Exception):
    """This engine cannot judge the rule as Databricks would."""

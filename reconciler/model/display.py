"""A change's values in words, for reports."""

import json
import re

from reconciler.model.changes import Value
from reconciler.model.constants import Constant
from reconciler.model.functions import Definition
from reconciler.model.policies import COLUMN_MASK, Condition, Policy, TagTests
from reconciler.model.state import Binding

_PLAIN = re.compile(r"[\w.@/-]+")


def shown(value: Value, *, always_quoted: bool = False) -> str:
    """Quoted unless it is one plain word, so that a value cannot pass for more of the report."""
    if isinstance(value, Binding):
        arguments = [shown(each) if isinstance(each, str) else str(each) for each in value.arguments]
        return str(value.function) + (f"({', '.join(arguments)})" if arguments else "")
    if isinstance(value, Definition):
        return f"{signature_of(value)}: {shown(value.body, always_quoted=True)}"
    if isinstance(value, Policy):
        return _policy(value)
    plain = not always_quoted and _PLAIN.fullmatch(value or "")
    return str(value) if plain else json.dumps(value, ensure_ascii=False)


def signature_of(definition: Definition) -> str:
    parameters = ", ".join(f"{shown(name)} {data_type}" for name, data_type in definition.parameters)
    return f"({parameters}) returns {definition.returns}{_comment(definition.comment)}"


def _comment(text: str | None) -> str:
    return f", described as {shown(text, always_quoted=True)}" if text else ""


def _policy(policy: Policy) -> str:
    terms = [_term(term) for term in policy.arguments]
    masked = f" on columns {terms.pop(0)}" if policy.type == COLUMN_MASK and terms else ""
    clauses = (
        f"{policy.type.replace('_', ' ')} {policy.function or ''}{masked}",
        terms and f"given {', '.join(terms)}",
        policy.also_matches and f"if there are columns {', '.join(map(_term, policy.also_matches))}",
        policy.when != Condition() and f"of tables {_term(policy.when)}",
        f"for {', '.join(map(shown, policy.to))}",
        policy.exempt and f"except {', '.join(map(shown, policy.exempt))}",
    )
    return " ".join(str(clause) for clause in clauses if clause) + _comment(policy.comment)


def _term(term: Condition | Constant) -> str:
    if isinstance(term, Constant):
        return str(term)
    if term.text is not None:
        return shown(term.text, always_quoted=True)
    if not term.unless:
        return _tags(term.tags)
    return f"{_tags(term.tags)} unless {_tags(term.unless)}".removeprefix("[] ")


def _tags(tests: TagTests) -> str:
    listed = {key: [shown(value) for own, value in tests if own == key and value is not None] for key, _ in tests}
    return f"[{', '.join(shown(key) + ('=' + '|'.join(values) if values else '') for key, values in listed.items())}]"

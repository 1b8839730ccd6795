"""The attribute-based policies on one catalog, schema or table. What they reach is worked out in `analysis/impact`."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from reconciler.kinds.common import (
    Declarations,
    declaring,
    enforced_access,
    line,
    new_fields,
    transition,
)
from reconciler.kinds.signatures import policy_function_findings
from reconciler.kinds.subject import Subject
from reconciler.model import codes
from reconciler.model.changes import Change, Kind, Value
from reconciler.model.constants import Constant
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import FullName, fold
from reconciler.model.policies import (
    COLUMN_MASK,
    ROW_FILTER,
    Attached,
    Condition,
    Policy,
    TagTests,
    by_key,
    same_policy,
)
from reconciler.model.privileges import MANAGE
from reconciler.model.roles import RequiredPrivilege
from reconciler.model.securables import ObjectType, SecurableType, TableType
from reconciler.model.spelling import near_miss, suggest
from reconciler.model.state import LiveObject
from reconciler.model.stored_names import decode_name
from reconciler.model.tags import SYSTEM_PREFIXES
from reconciler.model.writes import Statement
from reconciler.sql.quoting import full_name, identifier, literal, securable

_ANY_POLICY = Policy(COLUMN_MASK, None, ())


def declared(contract: Contract) -> Declarations:
    return declaring(Kind.POLICY, {name: each.value for name, each in contract.policies.items()})


def diff(subject: Subject) -> Iterator[Change | Finding]:
    access, actual = subject.access, subject.actual
    others = actual.own_policies()
    for name, (wanted, source) in access.policies.items():
        attached = others.pop(fold(name), None)
        current = attached.policy if attached else None
        if wanted is not None:
            kept = current.comment if current and wanted.comment is None else wanted.comment
            wanted = replace(wanted, comment=kept or None)
        change = Change(
            Kind.POLICY,
            actual.name,
            current,
            wanted,
            source,
            key=attached.name if attached else name,
            level=Level.ERROR,
            held=access.held,
        )
        differs = not same_policy(current, wanted)
        if differs:
            yield change
        if differs and current and current.type not in (COLUMN_MASK, ROW_FILTER):
            message = (
                f"The policy '{name}' is a {current.type} policy, and contracts manage only masks and row filters."
            )
            yield subject.obstacle(codes.BAD_POLICY, message, source, "Use another name.", blocking=access.enforced)
        if wanted is not None:
            yield from _obstacles(subject, wanted, source, differs=differs)
        elif current is None and (meant := near_miss(fold(name), others)):
            message = f"There is no policy '{name}' to remove."
            yield subject.finding(codes.MISSING_POLICY, Level.WARNING, message, source, f"Did you mean '{meant}'?")
    for attached in others.values():
        yield subject.unmanaged(f"The policy '{attached.name}'")


def was_declared(change: Change, at_base: Contract, subject: Subject) -> bool:
    old, new = (
        {fold(name): policy for name, policy in contract.policies.items()}.get(fold(change.name))
        for contract in (at_base, subject.contract)
    )
    return enforced_access(at_base) is not None and old is not None and new is not None and old.value == new.value


def in_effect(change: Change, actual: LiveObject) -> bool:
    attached = actual.own_policies().get(fold(change.name))
    wanted = change.after if isinstance(change.after, Policy) else None
    return actual.policies is not None and same_policy(attached.policy if attached else None, wanted)


def project(changes: Sequence[Change], actual: LiveObject) -> LiveObject:
    """The changes are to its own policies and to those above it."""
    changed = {(change.securable, fold(change.name)): change for change in changes}
    kept = (attached for attached in actual.policies or () if attached.identity not in changed)
    new = (Attached(c.securable, c.name, c.after) for c in changed.values() if isinstance(c.after, Policy))
    return replace(actual, policies=(*kept, *new))


def opposite(contract: Contract, actual: LiveObject, _: datetime) -> LiveObject:
    removed = (name for name, each in contract.policies.items() if each.value is None)
    return replace(actual, policies=tuple(Attached(contract.name, name, _ANY_POLICY) for name in removed))


def required_privileges(name: FullName, _: ObjectType) -> list[RequiredPrivilege]:
    return [RequiredPrivilege(MANAGE, name)]


def batch_key(change: Change, _: ObjectType) -> Hashable:
    return change.name


def write(batch: Sequence[Change], _: ObjectType) -> Statement:
    (change,) = batch
    policy, subject = change.after, f"POLICY {identifier(change.name)} ON {securable(change.securable)}"
    if not isinstance(policy, Policy) or policy.function is None:
        return Statement(f"DROP {subject}")
    is_mask = policy.type == COLUMN_MASK
    columns = {f"column_{n}": term for n, term in enumerate(policy.arguments, start=1) if isinstance(term, Condition)}
    using = [
        literal(term.text) if isinstance(term, Constant) else f"column_{n}"
        for n, term in enumerate(policy.arguments, start=1)
    ][is_mask:]
    clauses = (
        f"CREATE OR REPLACE {subject}",
        policy.comment and f"COMMENT {literal(policy.comment)}",
        f"{'COLUMN MASK' if is_mask else 'ROW FILTER'} {full_name(policy.function)}",
        f"TO {', '.join(map(identifier, policy.to))}",
        policy.exempt and f"EXCEPT {', '.join(map(identifier, policy.exempt))}",
        "FOR TABLES",
        policy.when != Condition() and f"WHEN {_condition(policy.when)}",
        columns and f"MATCH COLUMNS {', '.join(f'{_condition(term)} AS {alias}' for alias, term in columns.items())}",
        is_mask and "ON COLUMN column_1",
        using and f"USING COLUMNS ({', '.join(using)})",
    )
    return Statement(" ".join(str(clause) for clause in clauses if clause))


def encode(_: Kind, value: Value) -> object:
    assert isinstance(value, Policy)
    return {
        "type": value.type,
        "function": value.function and str(value.function),
        "to": list(value.to),
        "except": list(value.exempt),
        "when": _encode_term(value.when),
        "arguments": list(map(_encode_term, value.arguments)),
        "also_matches": list(map(_encode_term, value.also_matches)),
        "description": value.comment,
    }


def decode(_: Kind, stored: Any) -> Policy:
    return Policy(
        stored["type"],
        stored["function"] and decode_name(stored["function"], SecurableType.FUNCTION),
        tuple(stored["to"]),
        tuple(stored["except"]),
        _decode_condition(stored["when"]),
        tuple(Constant.decode(term) if "constant" in term else _decode_condition(term) for term in stored["arguments"]),
        tuple(map(_decode_condition, stored["also_matches"])),
        stored["description"],
    )


def describe(changes: Sequence[Change]) -> str:
    return line(changes, [transition(change) + new_fields(change, encode) for change in changes], name=changes[0].key)


def _obstacles(subject: Subject, wanted: Policy, source: Source, *, differs: bool) -> Iterator[Finding]:
    blocking = differs and subject.access.enforced
    if subject.actual.type is TableType.VIEW:
        message = f"{subject.actual.name} is a view, and Unity Catalog attaches no policy to a view."
        yield subject.obstacle(
            codes.PROTECTION_ON_VIEW, message, source, "Put it on the table beneath.", blocking=blocking
        )
    yield from policy_function_findings(subject, wanted, source, differs=differs)
    for message, advice in _tag_errors(subject, wanted):
        yield subject.obstacle(codes.BAD_POLICY, message, source, advice, blocking=blocking)
    for principal in (*wanted.to, *wanted.exempt) if differs else ():
        yield from subject.principal_findings(principal, source, "policy")


def _tag_errors(subject: Subject, wanted: Policy) -> Iterator[tuple[str, str]]:
    governed = subject.live.governed_tags
    for key, value in dict.fromkeys(
        tag for condition in wanted.conditions() for tag in condition.tags + condition.unless
    ):
        if governed is None or key.startswith(SYSTEM_PREFIXES):  # whether those are listed is not known
            continue
        if key not in governed:
            advice = suggest(key, governed) or "Have an account admin make it a governed tag."
            yield f"The tag '{key}' is not governed, and a policy matches only governed tags.", advice
        elif value is not None and value not in (governed[key] or {""}):
            advice = suggest(value, governed[key]) or "Use one of its values, or none to match any."
            yield (
                f"The governed tag '{key}' does not allow the value {value!r}, so the policy would match nothing.",
                advice,
            )


def _condition(condition: Condition) -> str:
    unless = condition.unless and f"NOT ({_tests(condition.unless)})"
    return " AND ".join(str(part) for part in (_tests(condition.tags), unless) if part)


def _tests(tests: TagTests) -> str:
    choices: dict[str, list[str]] = {}
    for key, value in tests:
        test = f"has_tag({literal(key)})" if value is None else f"has_tag_value({literal(key)}, {literal(value)})"
        choices.setdefault(key, []).append(test)
    return " AND ".join(f"({' OR '.join(own)})" if own[1:] else own[0] for own in choices.values())


def _encode_term(term: Condition | Constant) -> dict[str, object]:
    if isinstance(term, Constant):
        return term.encode()
    if term.text is not None:
        return {"condition": term.text}
    return {"tags": by_key(term.tags), **({"unless": by_key(term.unless)} if term.unless else {})}


def _decode_condition(term: dict[str, Any]) -> Condition:
    return (
        Condition(text=term["condition"])
        if "condition" in term
        else Condition.of(term.get("tags", {}), term.get("unless"))
    )

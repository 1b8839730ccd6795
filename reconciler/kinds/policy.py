"""The attribute-based policies on one catalog, schema or table. What they reach is worked out in `effects`."""

from collections.abc import Iterator
from dataclasses import replace

from reconciler.kinds.signatures import policy_function_findings
from reconciler.kinds.subject import Subject
from reconciler.model import codes
from reconciler.model.changes import Change, Kind
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import fold
from reconciler.model.policies import COLUMN_MASK, ROW_FILTER, Policy, same_policy
from reconciler.model.securables import TableType
from reconciler.model.spelling import near_miss, suggest
from reconciler.model.state import LiveObject
from reconciler.model.tags import SYSTEM_PREFIXES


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


def in_effect(change: Change, actual: LiveObject) -> bool:
    attached = actual.own_policies().get(fold(change.key or ""))
    wanted = change.after if isinstance(change.after, Policy) else None
    return actual.policies is not None and same_policy(attached.policy if attached else None, wanted)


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
    for key, value in dict.fromkeys(tag for condition in wanted.conditions() for tag in condition.tags):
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

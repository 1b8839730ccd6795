"""NOT NULL, CHECK and keys, and the columns that a quality contract describes, which are never altered."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from reconciler.expectations import constraints
from reconciler.expectations.constraints import Constraint
from reconciler.expectations.fields import declared_fields, fields_of, why_missing
from reconciler.kinds.common import (
    Declarations,
    decode_text,
    encode_text,
    line,
    transition,
)
from reconciler.kinds.protection import to_be_bound
from reconciler.kinds.subject import Subject
from reconciler.model import codes
from reconciler.model.bad_names import of_object
from reconciler.model.changes import Change, ConstraintType, Kind
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level
from reconciler.model.names import FullName, fold
from reconciler.model.privileges import MANAGE, MODIFY, SELECT
from reconciler.model.protection import protections_in_force
from reconciler.model.quality import LiveConstraints, Quality, RuleType, free_name, hashed_name, holders
from reconciler.model.roles import RequiredPrivilege
from reconciler.model.securables import ObjectType, SecurableType
from reconciler.model.spelling import suggest
from reconciler.model.state import LiveObject
from reconciler.model.tags import marks_pii
from reconciler.model.writes import Statement
from reconciler.sql.quoting import full_name, identifier

_NEVER_ALTERED = "The reconciler never alters columns. Change the pipeline, or the contract and its major version."
_NOT_BOTH = "a table cannot have a CHECK beside a mask or a row filter"


def declared(contract: Contract) -> Declarations:
    quality = contract.quality
    if quality is None or not quality.constraints:
        return {}
    return {
        Kind.CONSTRAINT: {
            "rules": quality,
            "nullable": set(quality.nullable),
            "removed": set(quality.removed_constraints),
        }
    }


def diff(subject: Subject) -> Iterator[Change | Finding]:
    quality, actual = subject.contract.quality, subject.actual
    if subject.contract.grants_only:
        return
    in_the_way = _checks_in_the_way(subject)
    yield from _making_way(subject, in_the_way)
    if actual.type is SecurableType.TABLE and to_be_bound(subject.contract, actual) and not _sees_checks(actual):
        message = f"The caller is not shown whether it has a CHECK, and {_NOT_BOTH}. If it has one, apply refuses."
        advice = "A planner with SELECT is shown that."
        yield subject.finding(codes.UNCONFIRMED, Level.WARNING, message, subject.access.source, advice)
    if quality is None:
        return
    yield from _columns(subject, quality)
    if quality.constraints and actual.type is not SecurableType.TABLE:
        message = f"{actual.name} is a {actual.type}, which takes no constraints."
        advice = "Remove 'constraints'. In a pipeline, use `render --as expectations`."
        yield subject.finding(codes.CONSTRAINTS_UNSUPPORTED, Level.WARNING, message, quality.constraints, advice)
    elif quality.constraints and actual.constraints is not None:
        if actual.constraints.unread:
            message = f"Its constraints could not be checked: {actual.constraints.unread}."
            yield subject.finding(
                codes.COULD_NOT_CHECK, Level.ERROR, message, quality.constraints, actual.constraints.advice
            )
        else:
            named = {name: text for name, text in actual.constraints.named.items() if name not in in_the_way}
            yield from _constraints(subject, quality, actual.constraints._replace(named=named))


def was_declared(change: Change, at_base: Contract, subject: Subject) -> bool:
    quality = at_base.quality
    if quality is None or not quality.constraints:
        return False
    if change.after is None:
        return change.key in quality.removed_constraints or change.folded_column in quality.nullable
    asked = constraints.declared(at_base.name, quality, subject.actual.column_types)
    return any(
        each.name or fold(each.columns[0]) == change.folded_column for each in asked if each.text == change.after
    )


def in_effect(change: Change, actual: LiveObject) -> bool:
    live = actual.constraints
    if live is None or live.unread:
        return False
    if change.key is None:
        return (fold(change.column or "") in live.not_null) == (change.after is not None)
    current = live.named.get(change.key)
    is_there = current is not None and constraints.satisfies(current, str(change.after or change.before))
    return is_there == (change.after is not None)


def project(_: Sequence[Change], actual: LiveObject) -> LiveObject:
    return actual


def opposite(contract: Contract, actual: LiveObject, _: datetime) -> LiveObject:
    quality = contract.quality or Quality()
    removed = dict.fromkeys(quality.removed_constraints, "any")
    return replace(actual, constraints=LiveConstraints(frozenset(quality.nullable), removed))


def required_privileges(name: FullName, _: ObjectType) -> list[RequiredPrivilege]:
    """NOT NULL is an ALTER COLUMN, and the rows are counted first."""
    return [RequiredPrivilege(privilege, name) for privilege in (MANAGE, MODIFY, SELECT)]


def batch_key(change: Change, _: ObjectType) -> Hashable:
    return change.key  # NOT NULL has no name, so all columns share a statement


def write(batch: Sequence[Change], _: ObjectType) -> Statement:
    """ADD has no IF NOT EXISTS: sent twice, it fails the second time, and reading back settles it."""
    first = batch[0]
    alter = f"ALTER TABLE {full_name(first.securable)}"
    if first.key is None:
        parts = (f"{identifier(change.column or '')} {'SET' if change.after else 'DROP'} NOT NULL" for change in batch)
        return Statement(f"{alter} ALTER COLUMN {', '.join(parts)}")
    if first.after is None:
        return Statement(f"{alter} DROP CONSTRAINT IF EXISTS {identifier(first.key)}")
    return Statement(f"{alter} ADD CONSTRAINT {identifier(first.key)} {first.after}")


encode = encode_text
decode = decode_text


def describe(changes: Sequence[Change]) -> str:
    return line(changes, list(map(transition, changes)), name=None if changes[0].column else changes[0].key)


def _columns(subject: Subject, quality: Quality) -> Iterator[Finding]:
    actual, contract = subject.actual, subject.contract
    fields = fields_of(quality, actual.columns, actual.column_types)
    types = {**actual.column_types, **{name: field.type for name, field in fields.items()}}
    for column, name in (quality.needed if quality.constraints else quality.columns).items():
        if not actual.has(column) and column not in fields and column not in contract.annotations.columns:
            source = next(rule.source for rule in quality.rules if column in rule.folded_reads) or contract.source
            advice = suggest(column, [*actual.columns.values(), *fields])
            advice = advice or "Run the pipeline that adds it, or correct the name."
            why = column in quality.dotted and why_missing(column, types)
            message = f"{why}." if why else f"{actual.name} has no column '{name}'."
            yield subject.finding(codes.MISSING_COLUMN, Level.WARNING, message, source, advice, name)
    for rule in quality.of(RuleType.TYPE):
        current = types.get(rule.folded[0], rule.value)
        if current != rule.value:
            name, source = rule.columns[0], rule.source or contract.source
            message = f"The column '{name}' is {current}, and the contract says {rule.value}."
            yield subject.finding(codes.COLUMN_TYPE, Level.WARNING, message, source, _NEVER_ALTERED, name)
    for rule in quality.of(RuleType.NO_EXTRA_COLUMNS) if actual.column_types else ():
        for name in (actual.columns[column] for column in quality.extra(actual.columns)):
            message = f"The column '{name}' is not in the contract, whose schema_policy is strict."
            yield subject.finding(
                codes.EXTRA_COLUMN, Level.WARNING, message, rule.source or contract.source, _NEVER_ALTERED, name
            )


def _sees_checks(table: LiveObject) -> bool:
    return table.checks is not None or bool(table.constraints and not table.constraints.unread)


def _checks_in_the_way(subject: Subject) -> dict[str, str]:
    """Those that would make a mask or row filter fail."""
    actual = subject.actual
    if not to_be_bound(subject.contract, actual):
        return {}
    if actual.constraints and not actual.constraints.unread:
        return {
            name: text
            for name, text in actual.constraints.named.items()
            if ConstraintType.of(text) is ConstraintType.CHECK
        }
    return {name: constraints.check(condition) for name, condition in (actual.checks or {}).items()}


def _making_way(subject: Subject, checks: Mapping[str, str]) -> Iterator[Change | Finding]:
    """Protection wins, but only a CHECK that the contract names is dropped for it."""
    actual, quality, access = subject.actual, subject.contract.quality, subject.access
    for name, text in checks.items():
        source = None
        if quality and quality.constraints:
            asked = constraints.declared(actual.name, quality, actual.column_types)
            ours = (each.source for each in asked if constraints.satisfies(text, each.text))
            source = quality.removed_constraints.get(name) or next(ours, None)
        if source:
            dropped = Change(Kind.CONSTRAINT, actual.name, text, None, source, key=name, held=access.held)
            yield replace(dropped, reason=_NOT_BOTH, makes_way=True)
        else:
            message = f"It has the constraint '{name}', and {_NOT_BOTH}."
            advice = (
                f"Drop it by hand, or give its quality file `constraints: true` and `remove_constraints: [{name}]`. "
                "As an expression rule, `reconciler check` and the pipeline can still enforce it."
            )
            yield subject.obstacle(codes.CHECK_CONFLICT, message, access.source, advice, blocking=access.enforced)


def _is_protected(subject: Subject) -> bool:
    """Whether it has a mask or row filter of its own once the contract is applied."""
    actual, asked = subject.actual, {column: wanted for column, (wanted, _) in subject.contract.protections()}
    return any(asked.get(column, actual.protection(column)) for column in (None, *actual.masks, *asked))


def _fields(quality: Quality, actual: LiveObject) -> set[str]:
    """`render` has no table to look at, so there it goes by the declared types."""
    if actual.column_types:
        return set(fields_of(quality, actual.columns, actual.column_types))
    return set(declared_fields(quality)[0])


def _why_not(subject: Subject, wanted: Constraint, fields: set[str], quality: Quality) -> str | None:
    """Databricks documents only NOT NULL on a field. It binds the struct too, and information_schema omits it."""
    columns = set(map(fold, wanted.columns))
    if named := sorted(columns & fields):
        return f"'{named[0]}' is a field of a struct"
    if ConstraintType.of(wanted.text) is not ConstraintType.CHECK:
        return None
    if any(columns.intersection(holders(name)) for name in fields.intersection(quality.null_values)):
        return "it reads a struct whose fields have null_values"
    return _NOT_BOTH if _is_protected(subject) else None


def _constraints(subject: Subject, quality: Quality, live: LiveConstraints) -> Iterator[Change | Finding]:
    actual = subject.actual
    blank = Change(Kind.CONSTRAINT, actual.name, None, None, subject.contract.source, held=subject.access.held)
    asked = list(constraints.declared(actual.name, quality, actual.column_types))
    leaving = {name: source for name, source in quality.removed_constraints.items() if name in live.named}
    staying = live._replace(named={name: text for name, text in live.named.items() if name not in leaving})
    unwanted = {
        name: text
        for name, text in staying.named.items()
        if not any(constraints.satisfies(text, each.text) for each in asked)
    }
    taken = {*live.named, *(each.name for each in asked if each.name)}
    fields = _fields(quality, actual)
    for wanted in asked:
        if not all(actual.has(name) or fold(name) in fields for name in wanted.columns) or wanted.is_in(staying):
            continue
        if why := _why_not(subject, wanted, fields, quality):
            message = f"'{wanted.label}' is not made a constraint: {why}."
            advice = f"The rule still holds in `reconciler check`{'' if wanted.parent else ' and in the pipeline'}."
            yield subject.finding(codes.NOT_A_CONSTRAINT, Level.NOTE, message, wanted.source, advice)
        else:
            in_the_way = [name for name, text in unwanted.items() if wanted.succeeds(name, text)]
            unwanted = {name: text for name, text in unwanted.items() if name not in in_the_way}
            is_taken = wanted.name in staying.named and wanted.name not in in_the_way
            key = free_name(hashed_name(*wanted.words), taken.difference(in_the_way)) if is_taken else wanted.name
            taken.update(filter(None, [key]))
            yield from _added(subject, replace(blank, source=wanted.source, key=key), wanted, in_the_way, live)
    for name, source in leaving.items():
        yield replace(blank, key=name, before=live.named[name], source=source)
    for column, source in quality.nullable.items():
        if column in live.not_null:
            yield replace(blank, column=actual.spelling(column), before=ConstraintType.NOT_NULL.value, source=source)
    for name in unwanted:
        yield replace(subject.unmanaged(f"The constraint '{name}'"), suggestion="remove_constraints drops it.")
    for rule in quality.rules:
        if why := constraints.why_none(rule):
            message = f"'{rule.name}' {why}, so it is not made a constraint."
            yield subject.finding(codes.NOT_A_CONSTRAINT, Level.NOTE, message, rule.source or blank.source)


def _has_pii(subject: Subject) -> bool:
    asked = {tag: value for tag, (value, _) in subject.contract.annotations.tags.items()}
    tags = {**subject.actual.tags, **asked}
    is_classed = any(value is not None and marks_pii(tag.key, value) for tag, value in tags.items())
    return is_classed or any(tag.key.startswith("class.") for tag in tags)


def _added(
    subject: Subject, blank: Change, wanted: Constraint, in_the_way: list[str], live: LiveConstraints
) -> Iterator[Change | Finding]:
    """Databricks changes none in place. The old one is dropped only if the new one can follow."""
    obstacle, doubt = live.obstacles.get(wanted.label), live.doubts.get(wanted.label)
    for protection in protections_in_force(subject.actual, subject.live) if wanted.breaking else ():
        if protection.via and protection.column in (None, *map(fold, wanted.columns)):
            # A filter can only hide rows against it, but a mask can make them up.
            obstacle, doubt = (
                None if protection.column else obstacle,
                f"the {protection} may hide its data from the caller",
            )
    blank = replace(blank, held=blank.held or obstacle)
    for name in in_the_way:
        yield replace(blank, key=name, before=live.named[name], reason="it differs from the contract")
    column = subject.actual.spelling(wanted.columns[0]) if wanted.name is None else None
    reason = None if blank.key == wanted.name else f"another constraint is called '{wanted.name}'"
    change = replace(blank, column=column, after=wanted.text, reason=reason)
    yield change
    if ConstraintType.of(wanted.text) is ConstraintType.CHECK and change.enforced and _has_pii(subject):
        message = f"The table has PII, and the {change.subject} would have to go before it could be masked or filtered."
        advice = "Mask it now, or leave the rule to `reconciler check` with `constraints: false`."
        yield subject.finding(codes.CHECK_ON_PII, Level.WARNING, message, wanted.source, advice)
    if obstacle:
        message, advice = f"The {change.subject} cannot be added: {obstacle}.", "Fix the data, or loosen the rule."
        found = subject.finding(codes.CONSTRAINT_VIOLATED, Level.ERROR, message, wanted.source, advice, column)
        yield of_object(found, wanted.parent) if wanted.parent and wanted.parent not in subject.live.objects else found
    elif doubt:
        message = f"Adding the {change.subject} may fail: {doubt}."
        yield subject.finding(codes.DATA_HIDDEN, Level.WARNING, message, wanted.source, None, column)

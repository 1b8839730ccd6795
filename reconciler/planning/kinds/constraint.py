"""NOT NULL, CHECK and keys, and the columns that a quality contract describes, which are never altered."""

from collections.abc import Iterator
from dataclasses import replace

from reconciler.model.changes import NOT_NULL, PRIMARY_KEY, Change, Kind
from reconciler.model.contract import Contract
from reconciler.model.findings import COULD_NOT_CHECK, Finding, Level
from reconciler.model.functions import normal_type
from reconciler.model.names import fold
from reconciler.model.quality import Demand, LiveConstraints, Quality, Severity
from reconciler.model.spelling import suggest
from reconciler.model.state import LiveObject, ObjectType
from reconciler.planning.shields import shields
from reconciler.planning.subject import Subject
from reconciler.rules import constraints
from reconciler.rules.constraints import Constraint

_NEVER_ALTERED = "The reconciler never alters columns. Change the pipeline, or the contract and its major version."


def diff(subject: Subject) -> Iterator[Change | Finding]:
    quality, actual = subject.contract.quality, subject.actual
    if quality is None or subject.contract.grants_only:
        return
    yield from _columns(subject, quality)
    if quality.constraints and actual.type is not ObjectType.TABLE:
        message = f"{actual.name} is a {actual.type}, which takes no constraints."
        advice = "Remove 'constraints'. In a pipeline, use `render --as expectations`."
        yield subject.finding("constraints-unsupported", Level.WARNING, message, quality.constraints, advice)
    elif quality.constraints and actual.constraints is not None:
        if actual.constraints.unread:
            message = f"Its constraints could not be checked: {actual.constraints.unread}."
            advice = "Reading them, and counting the rows against a new one, takes ownership or SELECT."
            yield subject.finding(COULD_NOT_CHECK, Level.ERROR, message, quality.constraints, advice)
        else:
            yield from _constraints(subject, quality, actual.constraints)


def in_effect(change: Change, actual: LiveObject) -> bool:
    live = actual.constraints
    if live is None or live.unread:
        return False
    if change.key is None:
        return (fold(change.column or "") in live.not_null) == (change.after is not None)
    current = live.named.get(change.key)
    is_there = current is not None and constraints.satisfies(current, str(change.after or change.before))
    return is_there == (change.after is not None)


def was_asked(change: Change, base: Contract, actual: LiveObject) -> bool:
    quality = base.quality
    if quality is None or not quality.constraints:
        return False
    if change.after is None:
        return change.key in quality.removed_constraints or fold(change.column or "") in quality.nullable
    label = change.key or f"{NOT_NULL} {fold(change.column or '')}"
    declared = constraints.declared(base.name, quality, actual.column_types)
    return any((each.label, each.text) == (label, change.after) for each in declared)


def _columns(subject: Subject, quality: Quality) -> Iterator[Finding]:
    actual, contract = subject.actual, subject.contract
    for column, name in (quality.needed if quality.constraints else quality.columns).items():
        if not actual.has(column) and column not in contract.annotations.columns:
            source = next(rule.source for rule in quality.rules if column in rule.folded) or contract.source
            advice = suggest(column, actual.columns.values()) or "Run the pipeline that adds it, or correct the name."
            message = f"{actual.name} has no column '{name}'."
            yield subject.finding("missing-column", Level.WARNING, message, source, advice, name)
    for rule in quality.of(Demand.TYPE):
        current = normal_type(actual.column_types.get(rule.folded[0], rule.value))
        if current != rule.value:
            name, source = rule.columns[0], rule.source or contract.source
            message = f"The column '{name}' is {current}, and the contract says {rule.value}."
            yield subject.finding("column-type", Level.WARNING, message, source, _NEVER_ALTERED, name)
    for rule in quality.of(Demand.NO_EXTRA_COLUMNS) if actual.column_types else ():
        for name in (name for column, name in actual.columns.items() if column not in quality.known):
            message = f"The column '{name}' is not in the contract, whose schema_policy is strict."
            yield subject.finding(
                "extra-column", Level.WARNING, message, rule.source or contract.source, _NEVER_ALTERED, name
            )


def _constraints(subject: Subject, quality: Quality, live: LiveConstraints) -> Iterator[Change | Finding]:
    actual = subject.actual
    blank = Change(Kind.CONSTRAINT, actual.name, None, None, subject.contract.source, held=subject.access.held)
    declared = list(constraints.declared(actual.name, quality, actual.column_types))
    leaving = {name: source for name, source in quality.removed_constraints.items() if name in live.named}
    staying = live._replace(named={name: text for name, text in live.named.items() if name not in leaving})
    replaced: set[str] = set()
    for wanted in declared:
        if all(map(actual.has, wanted.columns)) and not wanted.is_in(staying):
            in_the_way = [name for name, text in staying.named.items() if _is_replaced(name, text, wanted)]
            replaced.update(in_the_way)
            yield from _added(subject, replace(blank, source=wanted.source), wanted, in_the_way, live)
    for name, source in leaving.items():
        yield replace(blank, key=name, before=live.named[name], source=source)
    for column, source in quality.nullable.items():
        if column in live.not_null:
            yield replace(blank, column=actual.spelling(column), before=NOT_NULL, source=source)
    for name, text in staying.named.items():
        if name not in replaced and not any(constraints.satisfies(text, each.text) for each in declared):
            yield replace(subject.unmanaged(f"The constraint '{name}'"), suggestion="remove_constraints drops it.")
    for rule in quality.of(Demand.EXPRESSION):
        if rule.severity is Severity.ABORT and constraints.depends_on_time(rule):
            message = f"'{rule.name}' depends on the current time, so it is not made a constraint."
            yield subject.finding("not-a-constraint", Level.NOTE, message, rule.source or blank.source)


def _is_replaced(name: str, text: str, wanted: Constraint) -> bool:
    """A table has one primary key, whatever it is called."""
    return name == wanted.name or (text.startswith(PRIMARY_KEY) and wanted.text.startswith(PRIMARY_KEY))


def _added(
    subject: Subject, blank: Change, wanted: Constraint, in_the_way: list[str], live: LiveConstraints
) -> Iterator[Change | Finding]:
    """Databricks changes none in place. The old one is dropped only if the new one can follow."""
    obstacle, doubt = live.obstacles.get(wanted.label), live.doubts.get(wanted.label)
    for shield in shields(subject.actual, subject.live) if wanted.breaking else ():
        if shield.via and shield.column in (None, *map(fold, wanted.columns)):
            # A filter can only hide rows against it, but a mask can make them up.
            obstacle, doubt = None if shield.column else obstacle, f"the {shield} may hide its data from the caller"
    blank = replace(blank, held=blank.held or obstacle)
    for name in in_the_way:
        yield replace(blank, key=name, before=live.named[name], reason="it differs from the contract")
    column = subject.actual.spelling(wanted.columns[0]) if wanted.name is None else None
    change = replace(blank, key=wanted.name, column=column, after=wanted.text)
    yield change
    if obstacle:
        message, advice = f"The {change.subject} cannot be added: {obstacle}.", "Mend the data, or loosen the rule."
        yield subject.finding("constraint-violated", Level.ERROR, message, wanted.source, advice, column)
    elif doubt:
        message = f"Adding the {change.subject} may fail: {doubt}."
        yield subject.finding("data-hidden", Level.WARNING, message, wanted.source, None, column)

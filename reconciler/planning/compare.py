"""Compares every contract with the live state."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date

from reconciler.model.changes import WAITS_FOR_COLUMN, Change, Kind, Lane, Phase
from reconciler.model.contract import Environment, TableContract
from reconciler.model.findings import COULD_NOT_CHECK, Finding, Level
from reconciler.model.names import FullName
from reconciler.model.plan import Comparison
from reconciler.model.spelling import suggest
from reconciler.model.state import Grant, LiveState
from reconciler.planning import kinds
from reconciler.planning.kinds.protection import cannot_be_bound
from reconciler.planning.origins import Restores, restores_nothing, with_origins
from reconciler.planning.subject import Subject

# What only the catalog can show to be wrong with a contract. These fail a plan as broken YAML does.
_BAD_INPUT_CODES = frozenset({"bad-privilege", "bad-signature", "bad-tag", "protection-on-view", "unknown-function"})


def compare(
    contracts: Iterable[TableContract],
    live: LiveState,
    environment: Environment,
    today: date,
    kept_grants: Mapping[FullName, frozenset[tuple[str, str]]] | None = None,
    restores: Restores = restores_nothing,
) -> Comparison:
    changes: list[Change] = []
    findings: list[Finding] = []
    context: dict[FullName, tuple[Grant, ...]] = {}
    for contract in sorted(contracts, key=lambda contract: contract.name):
        table = live.tables.get(contract.name)
        if table is None:
            findings += _not_read(contract, live)
            continue
        kept = (kept_grants or {}).get(contract.name, frozenset())
        own_changes, own_findings = _compare_table(Subject(contract, table, live, environment, today, kept), restores)
        changes += own_changes
        findings += own_findings
        if any(change.enforced and change.loosens_protection for change in own_changes):
            context[table.name] = tuple(sorted(table.grants or (), key=lambda g: (*g.identity, g.inherited_from or "")))
    if live.governed_tags is None and any(change.kind is Kind.TAG for change in changes):
        message = "Governed tags could not be listed, so every tag is in the elevated lane and no value was checked."
        findings.append(Finding("governed-tags-unknown", Level.NOTE, message))
    return Comparison(tuple(changes), tuple(dict.fromkeys(findings)), context, len(live.tables))


def has_bad_input(comparison: Comparison) -> bool:
    return any(finding.code in _BAD_INPUT_CODES for finding in comparison.blockers)


def _compare_table(subject: Subject, restores: Restores) -> tuple[list[Change], list[Finding]]:
    found = [*_missing_columns(subject), *with_origins(kinds.diff(subject), subject, restores)]
    findings = [item for item in found if isinstance(item, Finding)]
    changes = sorted((item for item in found if isinstance(item, Change)), key=lambda change: change.order)
    if cannot_be_bound(subject):
        changes = [_held_for_missing_column(change) for change in changes]
    return changes, findings


def _held_for_missing_column(change: Change) -> Change:
    opens = change.lane is Lane.ELEVATED and Phase.PROTECT < change.phase < Phase.DESCRIBE and not change.grants_back
    if opens and change.enforced:
        return replace(change, held=WAITS_FOR_COLUMN)
    return change


def _missing_columns(subject: Subject) -> Iterator[Finding]:
    annotations, table = subject.contract.annotations, subject.table
    for column, (name, source) in annotations.columns.items():
        if not table.has(column):
            advice = suggest(column, table.columns.values()) or "Run the pipeline that adds it, or correct the name."
            message = f"{table.name} has no column '{name}'."
            yield subject.finding("missing-column", annotations.level, message, source, advice, name)


def _not_read(contract: TableContract, live: LiveState) -> Iterator[Finding]:
    name, retired = contract.name, contract.past is not None and contract.past.retired
    if name not in live.missing:
        advice = "Its contract was deleted since the base. If its catalog is gone, move the base past that commit."
        yield Finding(
            COULD_NOT_CHECK, Level.ERROR, live.unseen[name], advice if retired else None, name, source=contract.source
        )
    elif not retired:
        level = max(contract.annotations.level, contract.access.level if contract.access else Level.WARNING, key=_rank)
        advice = "Run the pipeline that creates it, or correct the target."
        yield Finding("missing-table", level, f"{name} does not exist.", advice, name, source=contract.source)


def _rank(level: Level) -> int:
    return level.rank

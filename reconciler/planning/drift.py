"""Reads a comparison as drift: each change becomes a finding at its level."""

from dataclasses import replace

from reconciler.model import codes
from reconciler.model.access import Direction
from reconciler.model.changes import Action, Change
from reconciler.model.findings import Finding, Level
from reconciler.model.guardrails import OF_THE_STATE
from reconciler.model.names import METASTORE
from reconciler.model.plan import Comparison

_UNAPPLIED = "It is merged and not yet applied."
_ABOUT_THE_REPAIR = (
    codes.LOST_CONTROL,
    codes.POLICY_LIFTED,
    codes.REFRESH_BREAKS,
    codes.APPLIER_OWNS,
    codes.OWNER_OUT_OF_REACH,
    codes.READER_EXECUTE,
    codes.CHECK_ON_PII,
)

_STATE = {Action.ADD: "is missing", Action.UPDATE: "differs from the contract", Action.REMOVE: "should not be there"}


def as_drift(comparison: Comparison) -> Comparison:
    """Nothing is applied from a drift report, so nothing in it blocks."""
    changes = tuple(change for change in comparison.changes if not change.is_regrant)
    today = (found for found in comparison.findings if found.code not in _ABOUT_THE_REPAIR)
    findings = [*map(_finding, changes), *(replace(found, blocking=False) for found in today)]
    return replace(comparison, changes=changes, findings=tuple(findings))


def differences(report: Comparison) -> list[Finding]:
    """The warnings and errors that are about the catalog. Of the guardrails, only errors and blind spots count."""
    return [
        finding
        for finding in report.findings
        if finding.securable is not None and finding.level is not Level.NOTE
        if finding.code != codes.COULD_NOT_CHECK
        if finding.code not in OF_THE_STATE or finding.level is Level.ERROR or finding.code == codes.LINEAGE_UNKNOWN
    ]


def ranked(report: Comparison) -> Comparison:
    """By what each object exposes, then by level."""
    gains = [each for each in report.review.access or () if each.direction is Direction.GAIN]
    exposure = {each.securable: each.exposure for each in reversed(gains)}
    for name, worst in list(exposure.items()):
        exposure |= {parent: max(worst, exposure.get(parent, worst)) for parent in name.parents}
    for change in report.changes:
        reached = [exposure[name] for name in (change.securable, *change.affects) if name in exposure]
        exposure |= {change.securable: max(reached)} if reached else {}

    def rank(item: Change | Finding) -> tuple[object, ...]:
        return item.level is not Level.NOTE, exposure.get(item.securable or METASTORE, ()), item.level.rank

    changes, findings = sorted(report.changes, key=rank, reverse=True), sorted(report.findings, key=rank, reverse=True)
    return replace(report, changes=tuple(changes), findings=tuple(findings))


def describe(change: Change) -> str:
    """The change as a state of the catalog, where a plan would give it as something to do."""
    if not change.kind.is_written:
        return f"The {change.subject} is to be {change.after or 'unset'}, which no one has approved."
    why = f" ({change.reason})" if change.reason and change.action is not Action.ADD else ""
    return f"The {change.subject} {_STATE[change.action]}{why}."


def _finding(change: Change) -> Finding:
    return Finding(
        codes.DRIFT,
        change.level,
        describe(change),
        _UNAPPLIED if change.unapplied else None,
        change.securable,
        change.column,
        change.source,
        waiver=change.waiver,
        changed_by=change.changed_by,
    )

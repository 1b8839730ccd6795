"""Reads a comparison as drift: each change becomes a finding at its level."""

from dataclasses import replace

from reconciler.model.changes import Action, Change
from reconciler.model.findings import COULD_NOT_CHECK, Finding, Level
from reconciler.model.plan import Comparison
from reconciler.planning.hazards import POLICY_LIFTED
from reconciler.planning.kinds.owner import LOST_CONTROL

DRIFT = "drift"
_ABOUT_THE_REPAIR = (LOST_CONTROL, POLICY_LIFTED)

_STATE = {Action.ADD: "is missing", Action.UPDATE: "differs from the contract", Action.REMOVE: "should not be there"}


def as_drift(comparison: Comparison) -> Comparison:
    """Worst first. Nothing is applied from a drift report, so nothing in it blocks."""
    changes = tuple(change for change in comparison.changes if not change.puts_back)
    today = (found for found in comparison.findings if found.code not in _ABOUT_THE_REPAIR)
    findings = [*map(_finding, changes), *(replace(found, blocking=False) for found in today)]
    return replace(comparison, changes=changes, findings=tuple(sorted(findings, key=lambda found: -found.level.rank)))


def differences(report: Comparison) -> list[Finding]:
    """The warnings and errors that are about the catalog. Those about contract files are no drift."""
    return [
        finding
        for finding in report.findings
        if finding.securable is not None and finding.level is not Level.NOTE and finding.code != COULD_NOT_CHECK
    ]


def describe(change: Change) -> str:
    """The change as a state of the catalog, where a plan would give it as something to do."""
    why = f" ({change.reason})" if change.reason and change.action is not Action.ADD else ""
    return f"The {change.subject} {_STATE[change.action]}{why}."


def _finding(change: Change) -> Finding:
    return Finding(DRIFT, change.level, describe(change), None, change.securable, change.column, change.source)

"""A report's changes and findings as one list, in which a piece of drift stands once."""

import re
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from reconciler.formats.report import Report
from reconciler.model import codes
from reconciler.model.changes import Change
from reconciler.model.findings import ChangedBy, Finding, Level, Waived
from reconciler.model.plan import Comparison, Outcome
from reconciler.planning.drift import describe


@dataclass(frozen=True, slots=True)
class Entry:
    """A finding or a change. In a drift report, a finding comes with the change that it reports."""

    item: Finding | Change
    drifted: Change | None = None
    outcome: Outcome | None = None  # in an apply's result

    @property
    def finding(self) -> Finding | None:
        return self.item if isinstance(self.item, Finding) else None

    @property
    def change(self) -> Change | None:
        return self.item if isinstance(self.item, Change) else self.drifted

    @property
    def code(self) -> str:
        return self.finding.code if self.finding else codes.DRIFT

    @property
    def level(self) -> Level:
        return Level.NOTE if self.waiver else self.item.level

    @property
    def message(self) -> str:
        return self.item.message if isinstance(self.item, Finding) else describe(self.item)

    @property
    def advice(self) -> str | None:
        return self.finding.suggestion if self.finding and not (self.awaits_apply or self.waiver) else None

    @property
    def blocking(self) -> bool:
        return self.finding is not None and self.finding.blocking

    @property
    def awaits_apply(self) -> bool:
        """Whether it was merged since the base, so that no one tampered."""
        return self.change is not None and self.change.unapplied

    @property
    def waiver(self) -> Waived | None:
        return self.item.waiver or (self.drifted.waiver if self.drifted else None)

    @property
    def changed_by(self) -> ChangedBy | None:
        return self.item.changed_by or (self.drifted.changed_by if self.drifted else None)


def entries(report: Report) -> list[Entry]:
    """Lists a drift report in its own ranking. In any other, the findings come first, worst first."""
    if report.plan and report.is_drift:
        return list(drift_entries(report.plan.comparison))
    listed = sorted(map(Entry, report.findings), key=lambda entry: -entry.level.rank)
    if report.plan:
        listed += map(Entry, report.plan.comparison.changes)
    if report.result:
        listed += (Entry(outcome.change, outcome=outcome) for outcome in report.result.outcomes)
    return listed


def drift_entries(comparison: Comparison) -> Iterator[Entry]:
    """Pairs each `drift` finding with the change that it was made from.

    Several changes can share a line and a level. Their findings are made in the same order and every sort is stable,
    so the first finding belongs to the first change.
    """
    unpaired: defaultdict[Hashable, deque[Change]] = defaultdict(deque)
    for change in comparison.changes:
        unpaired[_place(change)].append(change)
    for finding in comparison.findings:
        changes = unpaired.get(_place(finding)) if finding.code == codes.DRIFT else None
        yield Entry(finding, changes.popleft() if changes else None)
    yield from (Entry(change) for changes in unpaired.values() for change in changes)


def who_changed(entry: Entry) -> tuple[str, str] | None:
    """Returns what the audit log proves, such as `Changed by`, and of whom."""
    if not (by := entry.changed_by):
        return None
    time = re.sub(r"(?<=:\d\d)\.\d+", "", by.time)
    return "Changed by" if by.exact else "Object last altered by", f"{by.principal} at {time} ({by.action})"


def _place(item: Change | Finding) -> Hashable:
    return item.securable, item.column, item.source, item.level

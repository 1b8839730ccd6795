"""The top of the HTML page: the summary's verdict, a few figures, and what they mean in plain words."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from reconciler.formats.report import Report
from reconciler.model import codes
from reconciler.model.access import AccessChange, Audit, Direction
from reconciler.model.changes import Action, Origin
from reconciler.model.findings import Level
from reconciler.model.plan import Comparison, Plan
from reconciler.model.wording import and_more
from reconciler.reports.access import exposes_pii, with_members
from reconciler.reports.changes import grouped
from reconciler.reports.entries import Entry
from reconciler.reports.findings import count, unchecked
from reconciler.reports.summary import DriftSummary, PlanSummary, Summary, Tone, Verdict, summarize

_MAX_NAMED = 3
_MAX_EXPOSURES = 2


class Figure(NamedTuple):
    value: int | None  # None: not worked out
    label: str
    tone: Tone


class Overview(NamedTuple):
    verdict: str
    tone: Tone
    figures: Sequence[Figure]
    sentences: Sequence[str]


def overview(report: Report, listed: Sequence[Entry]) -> Overview:
    summary = summarize(report)
    figures = list(_figures(summary, report.plan.comparison)) if report.plan else []
    sentences = list(_sentences(summary, report, listed))
    if summary.complete:
        return Overview(summary.headline, summary.tone, figures, sentences)
    names = unchecked(report.findings)
    what = count(len(names), "object") if names else "some objects"
    warning = "This report covers only what could be seen. Anything may differ on the rest."
    return Overview(f"Incomplete: could not check {what}", Tone.ERROR, figures, [warning, *sentences])


def _sentences(summary: Summary, report: Report, listed: Sequence[Entry]) -> Iterator[str]:
    if report.plan and isinstance(summary, PlanSummary):
        yield from _about_the_plan(summary, report.plan.comparison)
        yield from _waived(listed)
    elif report.plan and isinstance(summary, DriftSummary):
        yield from _about_the_drift(summary, report.plan, listed)
        yield from _waived(listed)
    elif report.result:
        if report.result.approvers:
            yield f"Approved by {', '.join(report.result.approvers)}."
    elif summary.verdict is Verdict.STOPPED:
        yield "The run did not finish, so it says nothing about the catalog."
    else:
        yield f"This page has only the findings of {report.type}. The JSON has the rest."


def _about_the_plan(summary: PlanSummary, comparison: Comparison) -> Iterator[str]:
    if summary.blockers:
        yield f"It is blocked by {_named(summary.blockers)}."
    if summary.changes_safeguards:
        yield "The safeguards themselves change."
    yield from (finding.message for finding in comparison.findings if finding.code == codes.RULES_OFF)
    yield from _access(comparison, is_plan=True)
    if actions := summary.actions:
        yield (
            f"It makes {count(actions.total(), 'change')} to {count(len(summary.changed), 'object')}: "
            f"{actions[Action.ADD]:,} to add, {actions[Action.UPDATE]:,} to update "
            f"and {actions[Action.REMOVE]:,} to remove."
        )
    if summary.unwritten:
        yield f"It reports {count(summary.unwritten, 'difference')} that it will not write."


def _about_the_drift(summary: DriftSummary, report: Plan, listed: Sequence[Entry]) -> Iterator[str]:
    yield from _access(report.comparison, is_plan=False)
    if summary.verdict is Verdict.DRIFT:
        yield from (f"Besides the drift, {problem}." for problem in summary.other_problems)
    changes = [entry.change for entry in listed if entry.change and not entry.waiver]
    if changes and report.inputs.base is None:
        yield (
            f"The catalog differs from the contracts in {count(len(changes), 'place')}. With no base, "
            "changes made by hand cannot be told from those that are merged and not yet applied."
        )
    elif outside := sum(change.origin is Origin.DRIFT for change in changes):
        yield f"{count(outside, 'change')} came from outside the contracts."
    if waiting := sum(change.unapplied for change in changes):
        yield f"{count(waiting, 'change')} {'is' if waiting == 1 else 'are'} merged and not yet applied."
    yield from _attribution(report.comparison.review.audit, listed)


def _attribution(audit: Audit | None, listed: Sequence[Entry]) -> Iterator[str]:
    """Says whom the audit log names, or why it names no one."""
    status, detail = (audit.status, audit.detail or "") if audit else (None, "")
    events = [entry.changed_by for entry in listed if entry.changed_by]
    if names := [by.principal for by in events if by.exact]:
        yield f"The audit log traces {count(len(names), 'item')} to {_named(names)}. {detail}".rstrip()
    elif events:
        yield f"The audit log says who last altered an object, but not who made these changes. {detail}".rstrip()
    elif status == "unavailable":
        yield f"The audit log could not be read, so no one is named. {detail}".rstrip()
    elif status == "read":
        yield f"The audit log has no matching event, so no one is named. {detail}".rstrip()
    elif any(entry.change and not entry.awaits_apply for entry in listed):
        yield "The audit log was not read, so no one is named."


_EXPOSING = (codes.PII_UNMASKED, codes.PII_TO_EVERYONE, codes.LINEAGE_UNKNOWN, codes.MAPPING_TABLE_WRITABLE)


def _access(comparison: Comparison, *, is_plan: bool) -> Iterator[str]:
    if comparison.review.access is None:
        yield "Who gains or loses access was not worked out for this report."
        return
    changes = [change for change, _ in with_members(comparison.review.access)]
    known = [change for change in changes if change.is_sure_afterwards]
    yield from _exposure(list(filter(exposes_pii, changes)), "will be able to" if is_plan else "can")
    gained, lost = (
        ("Access is gained or widened for", "Access is lost or narrowed for")
        if is_plan
        else ("Unapproved access:", "Missing access:")
    )
    for direction, lead in ((Direction.GAIN, gained), (Direction.LOSS, lost)):
        if own := [change for change in known if change.direction is direction]:
            objects = count(len({change.securable for change in own}), "object")
            yield f"{lead} {_named(change.principal for change in own)}, on {objects}."
    if unknown := len(changes) - len(known):
        yield f"{count(unknown, 'access change')} could not be worked out, and may not be safe."
    if old := sum(not change.known for change in known):
        yield f"{count(old, 'gain')} may not be new, since groups' members are unknown. What they show is known."
    is_exposed = any(found.code in _EXPOSING and found.level is not Level.NOTE for found in comparison.findings)
    if not changes and comparison.complete and not is_exposed:
        yield (
            "No one gains or loses access, as far as could be read."
            if is_plan
            else "No one's access differs from what the contracts declare."
        )


def _exposure(changes: Sequence[AccessChange], verb: str) -> Iterator[str]:
    """Says who reads PII unmasked. Only those who read the same columns of the same table share a sentence."""
    alike = list(grouped(changes, lambda c: (c.securable, c.is_sure_afterwards, c.unmasked_pii_columns)).values())
    for own in alike[:_MAX_EXPOSURES]:
        who, first = _named(change.principal for change in own), own[0]
        can = verb if first.is_sure_afterwards else "may be able to"
        yield f"Personal data: {who} {can} read {_named(first.unmasked_pii_columns)} unmasked, in {first.securable}."
    if rest := [change for own in alike[_MAX_EXPOSURES:] for change in own]:
        who, tables = _named(c.principal for c in rest), count(len({c.securable for c in rest}), "table")
        yield f"More personal data is at stake in {tables}, for {who}."


def _waived(listed: Sequence[Entry]) -> Iterator[str]:
    if ends := [entry.waiver.until for entry in listed if entry.waiver]:
        yield f"Waived for now: {count(len(ends), 'item')}. The first waiver ends on {min(ends)}."


def _figures(summary: Summary, comparison: Comparison) -> Iterator[Figure]:
    # The verdict counts only the drift, so greater figures beside it need a word.
    exceeds_verdict = isinstance(summary, DriftSummary) and summary.drifted and summary.levels != summary.drift_levels
    for level, tone in ((Level.ERROR, Tone.ERROR), (Level.WARNING, Tone.WARNING)):
        found = summary.levels[level]
        label = f"{level}{'' if found == 1 else 's'}{' in all' if exceeds_verdict else ''}"
        yield Figure(found, label, tone if found else Tone.PLAIN)
    access = comparison.review.access
    gains = [change for change, _ in with_members(access or ()) if change.direction is Direction.GAIN]
    for own, what, tone in ((filter(exposes_pii, gains), "unmasked PII", Tone.ERROR), (gains, "access", Tone.WARNING)):
        number = None if access is None else len({change.principal for change in own})
        label = f"{'principal gains' if number == 1 else 'principals gain'} {what}"
        yield Figure(number, label, tone if number else Tone.PLAIN)


def _named(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    if len(unique) > _MAX_NAMED + 1:  # "and 1 more" would save nothing
        return and_more(unique, _MAX_NAMED)
    return " and ".join(filter(None, (", ".join(unique[:-1]), unique[-1])))

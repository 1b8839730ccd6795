"""The top of the HTML page: the verdict, a few figures, and what they mean in plain words."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from reconciler.formats.documents import Document, decode_result
from reconciler.model import codes
from reconciler.model.changes import Lane, Origin
from reconciler.model.findings import Level
from reconciler.model.guardrails import OF_THE_STATE
from reconciler.model.plan import Status
from reconciler.model.wording import and_more
from reconciler.reports.changes import grouped
from reconciler.reports.entries import Entry, access_changes, has_base
from reconciler.reports.findings import count

_MAX_NAMED = 3
_MAX_EXPOSURES = 2


class Figure(NamedTuple):
    value: int | None  # None: not worked out
    label: str
    tone: str = "plain"


class Overview(NamedTuple):
    verdict: str
    tone: str  # good, plain, warning or error
    figures: Sequence[Figure]
    sentences: Sequence[str]


def overview(document: Document, listed: Sequence[Entry]) -> Overview:
    made = {"plan": _plan, "drift": _drift, "apply": _apply}.get(document["type"], _other)(document, listed)
    if document.get("complete", True):
        return made
    unseen = {entry.get("securable") for entry in listed if entry.code == codes.COULD_NOT_CHECK} - {None}
    what = count(len(unseen), "object") if unseen else "some objects"
    return Overview(
        f"Incomplete: could not check {what}",
        "error",
        made.figures,
        ["This report covers only what could be seen. Anything may differ on the rest.", *made.sentences],
    )


def _drift(report: Document, listed: Sequence[Entry]) -> Overview:
    seen = [entry for entry in listed if entry.code != codes.COULD_NOT_CHECK]
    # A warning about a contract file is no drift, but an error is never skipped.
    counted = [e for e in seen if e.level is Level.ERROR or (e.level is Level.WARNING and e.get("securable"))]
    drifted = [entry for entry in counted if entry.code not in OF_THE_STATE or entry.level is Level.ERROR]
    levels = Counter(entry.level for entry in counted)
    broken = _levels(
        Counter(entry.level for entry in counted if entry.code in OF_THE_STATE and entry.level is not Level.ERROR)
    )
    tone = "error" if levels[Level.ERROR] else "warning"
    if drifted and all(entry.awaits_apply for entry in drifted):
        verdict = "Merged changes are not yet applied"
    elif drifted:
        verdict = f"Drift: {_levels(Counter(entry.level for entry in drifted))}"
    elif broken:
        verdict = f"No drift, but guardrails are broken: {broken}"
    elif not objects_checked(report):
        verdict = "Nothing was checked"
    elif any(entry.get("waiver") for entry in listed) or report["changes"] or report.get("access_changes"):
        verdict, tone = "No errors or warnings, but there is something to note", "plain"
    else:
        verdict, tone = "In sync with the contracts", "good"
    besides = [f"Besides the drift, guardrails are broken: {broken}."] if drifted and broken else []
    sentences = [*_access(report), *besides, *_causes(report, listed), *_blame(report, listed), *_waived(listed)]
    totals = [
        figure._replace(label=f"{figure.label} in all") if besides else figure for figure in _level_figures(levels)
    ]
    return Overview(verdict, tone, [*totals, *_access_figures(report)], sentences)


def _causes(report: Document, listed: Sequence[Entry]) -> Iterator[str]:
    changes = [entry for entry in listed if entry.change and not entry.get("waiver")]
    if changes and not has_base(report):
        yield (
            f"The catalog differs from the contracts in {count(len(changes), 'place')}. With no base, "
            "changes made by hand cannot be told from those that are merged and not yet applied."
        )
    elif outside := sum(entry.get("origin") == Origin.DRIFT for entry in changes):
        yield f"{count(outside, 'change')} came from outside the contracts."
    if waiting := sum(entry.awaits_apply for entry in changes):
        yield f"{count(waiting, 'change')} {'is' if waiting == 1 else 'are'} merged and not yet applied."


def _blame(report: Document, listed: Sequence[Entry]) -> Iterator[str]:
    audit = report.get("audit") or {}
    status, detail = audit.get("status"), audit.get("detail") or ""
    events = [by for entry in listed if (by := entry.get("changed_by"))]
    if names := [by["principal"] for by in events if by.get("exact", True)]:
        yield f"The audit log traces {count(len(names), 'item')} to {_named(names)}. {detail}".rstrip()
    elif events:
        yield f"The audit log says who last altered an object, but not who made these changes. {detail}".rstrip()
    elif status == "unavailable":
        yield f"The audit log could not be read, so no one is named. {detail}".rstrip()
    elif status == "read":
        yield f"The audit log has no matching event, so no one is named. {detail}".rstrip()
    elif any(entry.change and not entry.awaits_apply for entry in listed):
        yield "The audit log was not read, so no one is named."


def _plan(plan: Document, listed: Sequence[Entry]) -> Overview:
    enforced = [change for change in plan["changes"] if change["enforced"]]
    elevated = sum(change["lane"] == Lane.ELEVATED for change in enforced)
    levels = Counter(entry.level for entry in listed if entry.finding)
    blockers = [entry.code for entry in listed if entry.get("blocking")]
    tone = "error" if levels[Level.ERROR] or blockers else "warning" if levels[Level.WARNING] or elevated else "good"
    if blockers:
        verdict = "Blocked: apply will refuse this plan"
    elif elevated:
        verdict = f"{count(elevated, 'elevated change')} to approve"
    else:
        verdict = f"{count(len(enforced), 'standard change')} to write" if enforced else "No changes to write"
    actions = Counter(change["action"] for change in enforced)
    unwritten = len(plan["changes"]) - len(enforced)
    sentences = (
        blockers and f"It is blocked by {_named(blockers)}.",
        any(entry.code == codes.GATE_CHANGED for entry in listed) and "The safeguards themselves change.",
        *(entry.message for entry in listed if entry.code == codes.RULES_OFF),
        *_access(plan),
        enforced
        and f"It makes {count(len(enforced), 'change')} to {count(len({c['securable'] for c in enforced}), 'object')}: "
        f"{actions['add']:,} to add, {actions['update']:,} to update and {actions['remove']:,} to remove.",
        unwritten and f"It reports {count(unwritten, 'difference')} that it will not write.",
        *_waived(listed),
    )
    figures = [*_level_figures(levels), *_access_figures(plan)]
    return Overview(verdict, tone, figures, [str(sentence) for sentence in sentences if sentence])


def _apply(document: Document, _listed: Sequence[Entry]) -> Overview:
    result = decode_result(document)
    statuses = Counter(outcome.status for outcome in result.outcomes)
    totals = ", ".join(f"{statuses[status]:,} {status}" for status in Status if statuses[status]) or "nothing to do"
    sentences = [f"Approved by {', '.join(result.approvers)}."] if result.approvers else []
    if result.succeeded:
        return Overview(f"Applied: {totals}", "good", (), sentences)
    return Overview(f"Not finished: {totals}", "error", (), sentences)


def _other(document: Document, listed: Sequence[Entry]) -> Overview:
    levels = Counter(entry.level for entry in listed)
    if document["type"] == "error":
        stopped = f"Stopped by {count(levels[Level.ERROR], 'error')}"
        verdict = "Refused: nothing was written" if document.get("refused") else stopped
        return Overview(verdict, "error", (), ["The run did not finish, so it says nothing about the catalog."])
    tone = "error" if levels[Level.ERROR] else "warning" if levels[Level.WARNING] else "plain"
    only = f"This page has only the findings of {document['type']}. The JSON has the rest."
    return Overview(_levels(levels).capitalize() or "No errors or warnings", tone, (), [only])


def _access(document: Document) -> Iterator[str]:
    changes = access_changes(document)
    if changes is None:
        yield "Who gains or loses access was not worked out for this report."
        return
    is_plan = document["type"] == "plan"
    known = [change for change in changes if change["certainty"] == "known"]
    yield from _exposure(list(filter(exposes, changes)), "will be able to" if is_plan else "can")
    gained, lost = (
        ("Access is gained or widened for", "Access is lost or narrowed for")
        if is_plan
        else ("Unapproved access:", "Missing access:")
    )
    for direction, lead in (("gain", gained), ("loss", lost)):
        if own := [change for change in known if change["direction"] == direction]:
            objects = count(len({change["securable"] for change in own}), "object")
            yield f"{lead} {_named(change['principal'] for change in own)}, on {objects}."
    if unknown := len(changes) - len(known):
        yield f"{count(unknown, 'access change')} could not be worked out, and may not be safe."
    if not changes and document["complete"]:
        yield (
            "No one gains or loses access, on what was read."
            if is_plan
            else "No one's access differs from the contracts."
        )


def _exposure(changes: Sequence[Document], verb: str) -> Iterator[str]:
    """Names together only those who read the same columns of the same table."""
    alike = list(grouped(changes, lambda c: (c["securable"], c["certainty"], *c["unmasked_pii_columns"])).values())
    for own in alike[:_MAX_EXPOSURES]:
        who, first = _named(change["principal"] for change in own), own[0]
        can = verb if first["certainty"] == "known" else "may be able to"
        columns = _named(first["unmasked_pii_columns"])
        yield f"Personal data: {who} {can} read {columns} unmasked, in {first['securable']}."
    if rest := [change for own in alike[_MAX_EXPOSURES:] for change in own]:
        who, tables = _named(c["principal"] for c in rest), count(len({c["securable"] for c in rest}), "table")
        yield f"More personal data is at stake in {tables}, for {who}."


def exposes(access_change: Document) -> bool:
    gains_read = (access_change["direction"], access_change["ability"]) == ("gain", "read")
    return gains_read and bool(access_change["unmasked_pii_columns"])


def _access_figures(document: Document) -> Iterator[Figure]:
    changes = access_changes(document)
    gains = [change for change in changes or () if change["direction"] == "gain"]
    for own, label, tone in ((filter(exposes, gains), "unmasked PII", "error"), (gains, "access", "warning")):
        number = None if changes is None else len({change["principal"] for change in own})
        yield Figure(
            number, f"{'principal gains' if number == 1 else 'principals gain'} {label}", tone if number else "plain"
        )


def _level_figures(levels: Counter[Level]) -> Iterator[Figure]:
    for level in (Level.ERROR, Level.WARNING):
        yield Figure(levels[level], level + "s" * (levels[level] != 1), level if levels[level] else "plain")


def _levels(levels: Counter[Level]) -> str:
    return " and ".join(count(levels[level], level) for level in (Level.ERROR, Level.WARNING) if levels[level])


def _waived(listed: Sequence[Entry]) -> Iterator[str]:
    if ends := [entry.get("waiver")["until"] for entry in listed if entry.get("waiver")]:
        yield f"Waived for now: {count(len(ends), 'item')}. The first waiver ends on {min(ends)}."


def objects_checked(document: Document) -> int:
    return int(document.get("tables_checked", 0) + document.get("others_checked", 0))


def _named(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    if len(unique) > _MAX_NAMED + 1:
        return and_more(unique, _MAX_NAMED)
    return " and ".join(filter(None, (", ".join(unique[:-1]), unique[-1])))

"""A plan, a drift report and an apply's result, as lines grouped by object."""

from collections import Counter
from collections.abc import Iterator

from reconciler.model import codes
from reconciler.model.changes import Action, Change, Kind
from reconciler.model.display import shown
from reconciler.model.findings import Level
from reconciler.model.guardrails import OF_THE_STATE
from reconciler.model.plan import ApplyResult, Comparison, Plan, Status
from reconciler.planning.drift import describe, differences
from reconciler.reports.access import change_lines, holder_lines
from reconciler.reports.blocks import blocks
from reconciler.reports.changes import diff_line, grouped, line_of, listed
from reconciler.reports.findings import (
    AT_THE_TOP,
    about_the_audit,
    about_the_run,
    by_object,
    checked,
    count,
    coverage_lines,
    heading,
    incomplete,
    leads,
    level_label,
    objects,
    operations_of,
    remarks,
    standalone,
    under_object,
)
from reconciler.reports.terminal import Line

_STATUS_STYLE = {
    Status.DONE: "green",
    Status.FAILED: "bold red",
    Status.UNKNOWN: "bold red",
    Status.HELD: "yellow",
    Status.PENDING: "magenta",
    Status.SKIPPED: "dim",
}


def plan_lines(plan: Plan, digest: str) -> Iterator[Line]:
    comparison = plan.comparison
    findings = by_object(found for found in comparison.findings if not leads(found))
    arranged = blocks(comparison.changes, apart=comparison.context)
    alone = {block.names[0]: block for block in arranged if len(block.names) == 1}
    yield heading("Plan for", plan.target, plan.connection)
    on_top = (found for found in comparison.findings if found.code in AT_THE_TOP)
    yield from standalone(sorted(on_top, key=lambda found: found.level is Level.NOTE))
    yield from _top(comparison, "Access")
    for name in sorted({*alone, *findings, *comparison.context}):
        yield []
        yield [(name.label, "bold")]
        yield from alone[name].lines() if name in alone else ()
        if name in comparison.context:
            yield from holder_lines(comparison.context[name])
        yield from under_object(findings.get(name, ()))
    for block in (block for block in arranged if len(block.names) > 1):
        yield []
        yield [(block.title, "bold")]
        yield from block.lines()
        yield from block.members()
    yield from about_the_run([found for found in comparison.findings if found.code not in AT_THE_TOP])
    yield []
    yield from _plan_summary(comparison, digest)


def drift_lines(report: Plan) -> Iterator[Line]:
    comparison = report.comparison
    changes = grouped((change for change in comparison.changes if not change.unapplied), lambda c: c.securable)
    yield heading("Drift in", report.target, report.connection)
    yield from _top(comparison, "Access, compared with the contracts")
    for name, findings in by_object(found for found in comparison.findings if not leads(found)).items():
        others = [finding for finding in findings if finding.code != codes.DRIFT]
        if others or name in changes:
            yield []
            yield [(name.label, "bold"), (f"  {operations_of(comparison, name)}".rstrip(), "dim")]
            yield from (line for change in changes.get(name, ()) for line in _drifted(change))
            yield from under_object(others)
    if unapplied := [change for change in comparison.changes if change.unapplied]:
        yield []
        yield [("Merged, and not yet applied", "bold")]
        for block in blocks(unapplied, apart=()):
            yield [f"  {block.title}"]
            yield from (["  ", *line] for line in (*block.lines(), *block.members()))
    if comparison.review.coverage:
        yield []
        yield [("Coverage", "bold")]
        yield from ([f"  {line}"] for line in coverage_lines(comparison.review.coverage))
    if audit := about_the_audit(comparison.review.audit):
        yield from ([], [(audit, "dim")])
    yield from about_the_run(comparison.findings)
    yield []
    if found := differences(comparison):
        levels = Counter(finding.level for finding in found)
        tables = objects({finding.securable for finding in found if finding.securable})
        totals = f"{count(levels[Level.ERROR], 'error')} and {count(levels[Level.WARNING], 'warning')}"
        yield [(f"Drift: {totals} on {tables}.", "bold red" if levels[Level.ERROR] else "bold yellow")]
    elif comparison.complete and not (comparison.checked or comparison.others_checked):
        yield [("Nothing was checked: the contracts declare nothing to compare.", "bold yellow")]
    elif comparison.complete:
        yield [(f"In sync: {checked(comparison)}.", "bold green")]
    yield from incomplete(comparison.findings)


def result_lines(result: ApplyResult) -> Iterator[Line]:
    # Each failure is already on its change's line, but not the advice on it.
    findings = [
        finding
        for finding in result.findings
        if finding.level is not Level.NOTE or finding.securable is None
        if finding.suggestion or finding.code not in (codes.WRITE_FAILED, codes.WRITE_HELD, codes.WRITE_UNKNOWN)
        if finding.code not in OF_THE_STATE  # the plan has shown them
    ]
    outcomes, findings_by_table = grouped(result.outcomes, lambda each: each.change.securable), by_object(findings)
    yield heading("Apply to", result.target, result.connection)
    for name in sorted({*(outcome.change.securable for outcome in result.outcomes), *findings_by_table}):
        own = outcomes.get(name, [])
        done = sum(outcome.status is Status.DONE for outcome in own)
        yield [(name.label, "bold"), (f"  {done} done" if done else "", "green")]
        rest = (outcome for outcome in own if outcome.status is not Status.DONE)
        for alike in grouped(rest, lambda each: (each.status, each.detail, line_of(each.change))).values():
            status, detail = alike[0].status, alike[0].detail
            what = diff_line([outcome.change for outcome in alike])[0]
            yield [(f"  {status:<7}", _STATUS_STYLE[status]), what, (f"  ({detail})", "dim")]
        yield from under_object(findings_by_table.get(name, ()))
    yield from about_the_run(findings)
    yield []
    if result.journal:
        approvers = f"Approved by {', '.join(result.approvers)}. " if result.approvers else ""
        yield [(f"{approvers}Journal: {result.journal}", "dim")]
    statuses = Counter(outcome.status for outcome in result.outcomes)
    totals = ", ".join(f"{statuses[status]:,} {status}" for status in Status if statuses[status]) or "nothing to do"
    if any(outcome.unfinished for outcome in result.outcomes):
        yield [(f"Not finished: {totals}. Fix the cause and run the same command again to resume.", "bold red")]
    else:
        verified = " Read back and verified." if statuses[Status.DONE] else ""
        yield [(f"Applied: {totals}.{verified}", "bold green" if result.succeeded else "bold")]
    if not result.recorded:
        yield [("The evidence of this run was not kept as it should be.", "bold red")]
    yield from incomplete(result.findings)


def _top(comparison: Comparison, title: str) -> Iterator[Line]:
    """The guardrails' errors and waivers, then who gains and loses what."""
    for name, own in by_object(filter(leads, comparison.findings)).items():
        yield []
        yield [(name.label, "bold red" if any(finding.level is Level.ERROR for finding in own) else "bold")]
        yield from under_object(own)
    if comparison.review.access:
        yield from ([], [(title, "bold")])
        yield from change_lines(comparison.review.access)
    elif comparison.review.access is not None and comparison.elevated:
        yield from ([], [(f"{title}: no one gains or loses any, on what was read.", "bold")])


def _plan_summary(comparison: Comparison, digest: str) -> Iterator[Line]:
    enforced, elevated = comparison.enforced, len(comparison.elevated)
    if enforced:
        actions = Counter(change.action for change in enforced)
        tables = objects({change.securable for change in enforced})
        totals = ", ".join(f"{actions[action]:,} to {action}" for action in Action)
        yield [
            (f"Plan: {totals}, on {tables}.", "bold"),
            f" {len(enforced) - elevated:,} standard, {elevated:,} elevated.",
        ]
    else:
        yield [(f"No changes to write. {checked(comparison)}.", "bold")]
    if unwritten := len(comparison.changes) - len(enforced):
        yield [(f"{count(unwritten, 'difference')} reported and not written.", "yellow")]
    if comparison.blockers:
        found_codes = ", ".join(sorted({finding.code for finding in comparison.blockers}))
        yield [(f"Blocked: apply will refuse this plan ({found_codes}).", "bold red")]
    yield from incomplete(comparison.findings)
    if elevated:
        yield [f"Digest: {digest}"]


def _drifted(change: Change) -> Iterator[Line]:
    yield [level_label(change.level), describe(change), (f"  {change.source.path}", "dim")]
    if change.kind is not Kind.GRANT:
        for label, value in (("contract", change.after), ("catalog", change.before)):
            if value is not None:
                yield [(f"          {label + ':':<10}", "dim"), shown(value)]
    yield from ([(f"          {remark}", "cyan")] for remark in remarks(change))
    yield from listed("          affects ", [str(name) for name in change.affects])

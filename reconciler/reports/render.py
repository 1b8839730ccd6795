"""Renders any JSON output again, for a terminal or as Markdown."""

from collections.abc import Iterator

from reconciler.formats.documents import Document
from reconciler.formats.report import Report, decode_report
from reconciler.model.findings import Level
from reconciler.reports import markdown, text
from reconciler.reports.findings import count, standalone
from reconciler.reports.summary import summarize
from reconciler.reports.terminal import Line


def as_lines(document: Document) -> Iterator[Line]:
    report = decode_report(document)
    if report.plan:
        return text.drift_lines(report.plan) if report.is_drift else text.plan_lines(report.plan, report.digest)
    if report.result:
        return text.result_lines(report.result)
    if report.findings:
        return standalone(report.findings)
    return iter([[f"The saved {report.type} output has no findings."]])


def as_markdown(document: Document, limit: int = markdown.COMMENT_BYTES) -> str:
    report = decode_report(document)
    if report.plan and report.is_drift:
        return markdown.drift_page(report.plan, limit)
    if report.plan:
        return markdown.plan_page(report.plan, report.digest, limit)
    if report.result:
        return markdown.result_page(report.result, limit)
    return markdown.findings_page(_heading(report), report.findings, limit)


def _heading(report: Report) -> str:
    summary = summarize(report)
    errors = count(summary.levels[Level.ERROR], "error")
    match report.type:
        case "error":
            return summary.headline
        case "check":
            return f"Data checks: {count(report.tested, 'table')}, {errors}"
        case "test":
            return f"Function tests: {report.tested} on a sandbox, {errors}"
        case "validate":
            return "The contracts are valid"
    return f"{report.type}: {errors}"

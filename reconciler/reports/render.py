"""Renders any JSON output again, for a terminal or as Markdown."""

from collections.abc import Iterator

from reconciler.formats import documents
from reconciler.formats.documents import Document
from reconciler.model.findings import Level
from reconciler.reports import findings, markdown, text
from reconciler.reports.terminal import Line


def as_lines(document: Document) -> Iterator[Line]:
    match document["type"]:
        case "plan":
            return text.plan_lines(documents.decode_plan(document), document["digest"])
        case "drift":
            return text.drift_lines(documents.decode_plan(document))
        case "apply":
            return text.result_lines(documents.decode_result(document))
    found = documents.decode_findings(document)
    return findings.standalone(found) if found else iter([[f"The saved {document['type']} output has no findings."]])


def as_markdown(document: Document, limit: int = markdown.COMMENT_BYTES) -> str:
    match document["type"]:
        case "plan":
            return markdown.plan_page(documents.decode_plan(document), document["digest"], limit)
        case "drift":
            return markdown.drift_page(documents.decode_plan(document), limit)
        case "apply":
            return markdown.result_page(documents.decode_result(document), limit)
    found = documents.decode_findings(document)
    errors = findings.count(sum(finding.level is Level.ERROR for finding in found), "error")
    if document["type"] == "error":
        heading = "Refused: nothing was written" if document.get("refused") else f"Stopped by {errors}"
    elif document["type"] == "check":
        heading = f"Data checks: {findings.count(len(document.get('tables', ())), 'table')}, {errors}"
    elif document["type"] == "test":
        heading = f"Function tests: {len(document.get('tests', ()))} on a sandbox, {errors}"
    else:
        heading = "The contracts are valid" if document["type"] == "validate" else f"{document['type']}: {errors}"
    return markdown.findings_page(heading, found, limit)

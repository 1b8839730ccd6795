"""Any document's findings as SARIF 2.1.0."""

import hashlib
import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from reconciler import __version__
from reconciler.formats.documents import Document, decode_change
from reconciler.formats.plan_file import as_json
from reconciler.model import codes
from reconciler.model.display import shown
from reconciler.reports.entries import Entry, entries, has_base, operations_of, who_changed
from reconciler.reports.terminal import escape

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_DEFAULT_PROJECT = "contracts"
# GitHub refuses a run with more.
_MAX_RESULTS = 25_000
# Their `source` is no contract, so it is not relative to the project.
_ABOUT_OTHER_FILES = (codes.BAD_PLAN, codes.EDITED_PLAN, codes.BAD_JOURNAL, codes.FILE_EXISTS, codes.SANDBOX)
_RUN_FIELDS = ("type", "complete", "digest", "target", "connection", "audit", "coverage", "access_changes")
_RESULT_FIELDS = ("securable", "securable_type", "column", "kind", "action", "key", "changed_by", "waiver", "blocking")


def as_sarif(document: Document) -> str:
    # What a plan would change is no problem to raise an alert for.
    found = [entry for entry in entries(document) if entry.finding or document["type"] == "drift"]
    placed = [entry for entry in found if _has_place(entry)]
    kept = placed[:_MAX_RESULTS]
    found_codes = list(dict.fromkeys(entry.code for entry in kept))
    environment = document.get("target", {}).get("environment")
    run = {
        "tool": {"driver": {"name": "reconciler", "version": __version__, "rules": list(map(_rule, found_codes))}},
        # Keeps one environment's upload from closing another's alerts.
        "automationDetails": {"id": "/".join(filter(None, ("reconciler", document["type"], environment))) + "/"},
        "invocations": [_invocation(document, found, left_out=len(placed) - len(kept))],
        "properties": {field: document[field] for field in _RUN_FIELDS if field in document},
    }
    # An empty list would say that the tool looked, and found nothing.
    if kept or document["type"] != "error":
        run["results"] = list(_results(document, kept, found_codes))
    return as_json({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _has_place(entry: Entry) -> bool:
    return bool(entry.get("securable") or entry.get("source")) and entry.code not in _ABOUT_OTHER_FILES


def _rule(code: str) -> Document:
    title = "The catalog differs from the contracts" if code == codes.DRIFT else code.replace("-", " ").capitalize()
    return {"id": code, "shortDescription": {"text": title}}


def _invocation(document: Document, found: Sequence[Entry], left_out: int) -> Document:
    notices = [
        {"descriptor": {"id": entry.code}, "level": entry.level, "message": _message(document, entry)}
        for entry in found
        if not _has_place(entry)
    ]
    complete = document.get("complete", True)
    if not complete:
        text = "Not everything could be checked, so a missing result does not mean that an object is in sync."
        notices.append({"descriptor": {"id": codes.COULD_NOT_CHECK}, "level": "error", "message": {"text": text}})
    if left_out:
        text = f"The {left_out:,} results ranked last are left out. --format json has them all."
        notices.append({"level": "warning", "message": {"text": text}})
    unique = list({json.dumps(notice): notice for notice in notices}.values())
    return {"executionSuccessful": complete and document["type"] != "error", "toolExecutionNotifications": unique}


def _results(document: Document, found: Sequence[Entry], found_codes: Sequence[str]) -> Iterator[Document]:
    project = document.get("inputs", {}).get("project", _DEFAULT_PROJECT)
    sources = {entry.get("securable"): entry.get("source") for entry in reversed(found) if entry.get("source")}
    seen: Counter[str] = Counter()
    for entry in found:
        identity, securable = _identity(entry), entry.get("securable")
        seen[identity] += 1
        properties = {field: entry.get(field) for field in _RESULT_FIELDS} | operations_of(document, securable)
        if entry.change and has_base(document):
            properties |= {"origin": entry.change["origin"], "unapplied": entry.awaits_apply}
        result = {
            "ruleId": entry.code,
            "ruleIndex": found_codes.index(entry.code),
            "level": entry.level,
            "message": _message(document, entry),
            "locations": [_location(project, entry.get("source") or sources.get(securable), entry)],
            "partialFingerprints": {"primaryLocationLineHash": f"{identity}:{seen[identity]}"},
            "properties": {name: value for name, value in properties.items() if value},
        }
        if waiver := entry.get("waiver"):
            why = f"{waiver['reason']} (until {waiver['until']})"
            result["suppressions"] = [{"kind": "external", "justification": why}]
        yield result


def _identity(entry: Entry) -> str:
    """Leaves out the line and who made the change, so that an alert outlives edits to its contract."""
    what = decode_change(entry.change).subject if entry.change else entry.message
    if entry.code == codes.PII_UNMASKED and entry.get("column"):
        what = ""  # its message lists the readers of the day
    facts = [entry.code, entry.get("securable_type"), entry.get("securable"), entry.get("column"), what]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def _location(project: str | None, source: str | None, entry: Entry) -> Document:
    """Code scanning needs a path for every result, so an object with no contract gets the project's folder."""
    file, _, line = (source or ":0").rpartition(":")
    path = posixpath.normpath(posixpath.join(project or ".", file))
    physical: Document = {"artifactLocation": {"uri": quote(path, errors="backslashreplace")}}
    if file and int(line):
        physical["region"] = {"startLine": int(line)}
    name = ".".join(filter(None, (entry.get("securable"), entry.get("column"))))
    kind = "column" if entry.get("column") else entry.get("securable_type") or "table"
    logical = {"logicalLocations": [{"fullyQualifiedName": name, "kind": kind}]} if entry.get("securable") else {}
    return {"physicalLocation": physical, **logical}


def _message(document: Document, entry: Entry) -> Document:
    securable, who = entry.get("securable"), who_changed(entry)
    operations = operations_of(document, securable)
    parts = (
        securable and f"{securable}:",
        entry.message,
        *_values(entry),
        entry.awaits_apply and "It is merged, and not yet applied.",
        who and f"{' '.join(who)}.",
        entry.advice,
        entry.get("waiver") and f"Waived until {entry.get('waiver')['until']}.",
        operations.get("owner") and f"Owner: {operations['owner']}.",
        operations.get("criticality") and f"Criticality: {operations['criticality']}.",
    )
    # SARIF reads square brackets as a link, and braces as a placeholder.
    text = re.sub(r"(\\*)([\[\]])", r"\1\1\\\2", " ".join(str(part) for part in parts if part))
    return {"text": escape(text).replace("{", "{{").replace("}", "}}")}


def _values(entry: Entry) -> Iterator[str]:
    if entry.change and entry.change["kind"] != "grant":
        change = decode_change(entry.change)
        sides = (("Contract", change.after), ("Catalog", change.before))
        yield from (f"{label}: {shown(value)}." for label, value in sides if value is not None)

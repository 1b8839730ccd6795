"""Stores a run as rows in the evidence tables, and puts runs together from those rows."""

import json
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from reconciler.evidence.records import FORMAT_VERSION, LIST_FIELDS, RUN_FIELDS, Run
from reconciler.formats.documents import Document
from reconciler.model import codes
from reconciler.model.changes import Kind
from reconciler.model.contract import EvidenceSchema
from reconciler.model.findings import ReconcilerError, error
from reconciler.resources import satisfies
from reconciler.unity.evidence import Cells, EvidenceTable, append

if TYPE_CHECKING:
    from reconciler.unity.connection import Workspace

_CHANGE_FIELDS = (
    "securable_type",
    "securable",
    "kind",
    "action",
    "column",
    "key",
    "before",
    "after",
    "lane",
    "origin",
    "enforced",
    "source",
    "reason",
    "statement",
    "status",
    "detail",
    "contract_versions",
    "owner",
    "criticality",
    "freshness_sla_minutes",
    "runbook_url",
)
_AS_JSON = LIST_FIELDS | {"enforced", "contract_versions", "freshness_sla_minutes"}
# One statement can carry a thousand changes. Past this length, only the first of them repeats it.
_LONG_STATEMENT = 4000
_SEE_ROW = "-- see position "

RUNS = EvidenceTable("reconciler_runs", "One row for each apply.", ("format_version", *RUN_FIELDS, "change_count"))
CHANGES = EvidenceTable(
    "reconciler_changes",
    "One row for each change of an apply.",
    ("format_version", "run_id", "started_at", "position", *_CHANGE_FIELDS),
)


def store(run: Run, workspace: "Workspace", schema: EvidenceSchema) -> None:
    """Raises UnityError. The run goes first, with its count, so that changes which did not follow are missed."""
    row = _cells(run.fields, RUN_FIELDS) | {"change_count": str(len(run.changes))}
    append(workspace.warehouse.write, schema, RUNS, [row])
    append(workspace.warehouse.write, schema, CHANGES, list(_change_rows(run)))


def read(workspace: "Workspace", schema: EvidenceSchema, since: date | None, until: date | None) -> list[Run] | None:
    """None if nothing was ever stored. A statement may have been sent twice, so rows count once for each key."""
    run_rows = workspace.reader.evidence(schema, RUNS, since, until)
    if run_rows is None:
        return None
    change_rows = workspace.reader.evidence(schema, CHANGES, since, until) or []
    try:
        runs = {row["run_id"]: Run(_document(row, (*RUN_FIELDS, "change_count"))) for row in run_rows}
        by_key = {(row["run_id"], int(row["position"] or "")): row for row in change_rows if row["run_id"] in runs}
        for run_id, position in sorted(by_key):
            change = _document(by_key[run_id, position], _CHANGE_FIELDS)
            if (change["statement"] or "").startswith(_SEE_ROW):
                change["statement"] = by_key[run_id, int(change["statement"].removeprefix(_SEE_ROW))]["statement"]
            runs[run_id].changes.append(change)
        for run in runs.values():
            _check(run)
    except (ValueError, KeyError, TypeError) as problem:
        message = f"The evidence in {schema} holds a row that this reconciler cannot read: {problem}."
        raise ReconcilerError(
            error(codes.BAD_EVIDENCE, message, "Upgrade it, or narrow --since and --until.")
        ) from None
    return list(runs.values())


def _check(run: Run) -> None:
    start = {"format_version": FORMAT_VERSION, "run_id": run.fields["run_id"], "time": run.fields["started_at"]}
    lines = [start | run.fields | {"event": "run"}, *(start | {"event": "outcome", "change": c} for c in run.changes)]
    if not all(satisfies("journal", line) for line in lines):
        raise ValueError(f"the run {run.fields['run_id']} is malformed")


def _change_rows(run: Run) -> Iterator[Cells]:
    first_with: dict[str, int] = {}
    for position, change in enumerate(run.changes):
        statement = change["statement"] or ""
        if len(statement) > _LONG_STATEMENT and first_with.setdefault(statement, position) != position:
            change = change | {"statement": f"{_SEE_ROW}{first_with[statement]}"}
        place = _cells(run.fields, ("run_id", "started_at")) | {"position": str(position)}
        yield place | _cells(change, _CHANGE_FIELDS)


def _cells(document: Document, names: tuple[str, ...]) -> dict[str, str | None]:
    cells: dict[str, str | None] = {"format_version": str(FORMAT_VERSION)}
    for name in names:
        value = document[name]
        cells[name] = value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return cells


def _document(row: Cells, names: tuple[str, ...]) -> Document:
    if row["format_version"] != str(FORMAT_VERSION):
        raise ValueError(f"it has format version {row['format_version']}")
    as_json = _AS_JSON | {"change_count"} | ({"before", "after"} if Kind(row.get("kind") or "tag").protects else set())
    document: Document = {}
    for name in names:
        text = row[name]
        if text is not None and name.endswith("_at"):
            text = _in_utc(text)
        document[name] = json.loads(text) if text is not None and name in as_json else text
    return document


def _in_utc(text: str) -> str:
    moment = datetime.fromisoformat(text)
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    return moment.replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"

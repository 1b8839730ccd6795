"""Plans and reports as JSON, in both directions, and the digest. schemas/report.schema.json describes them."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from reconciler.model.changes import Change, Kind, Lane, Value
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import FullName
from reconciler.model.plan import ApplyResult, Comparison, Connection, Inputs, Outcome, Plan, Status, Target
from reconciler.model.state import Binding, Grant

FORMAT_VERSION = 1

Document = dict[str, Any]

# Named one by one, so that a field added later does not change the digest of a stored plan.
_DIGESTED_FIELDS = (
    "kind",
    "action",
    "securable_type",
    "securable",
    "column",
    "key",
    "before",
    "after",
    "lane",
    "origin",
    "enforced",
)
_COLUMNS_FIELD = {Kind.MASK: "using_columns", Kind.ROW_FILTER: "columns"}


def digest_of(document: Document) -> str:
    """Covers what an approver agrees to, and nothing that differs between machines or with an unrelated merge."""
    approved = [
        {field: change[field] for field in _DIGESTED_FIELDS}
        for change in document["changes"]
        if change["enforced"] and change["lane"] == Lane.ELEVATED
    ]
    covered = {"target": document["target"], "context": document["context"], "changes": approved}
    canonical = json.dumps(covered, sort_keys=True, separators=(",", ":"))
    return "sha256:" + hashlib.sha256(canonical.encode()).hexdigest()


def new_document(kind: str, findings: Iterable[Finding], **fields: object) -> Document:
    return {"type": kind, "format_version": FORMAT_VERSION, **fields, "findings": list(map(_encode_finding, findings))}


def encode_plan(plan: Plan, kind: str) -> Document:
    """`kind` is `plan` or `drift`."""
    comparison = plan.comparison
    document = new_document(
        kind,
        comparison.findings,
        digest=None,
        complete=comparison.complete,
        target=asdict(plan.target),
        connection=asdict(plan.connection),
        inputs={"paths": list(plan.inputs.paths), "base": None, "commit": plan.inputs.commit},
        tables_checked=comparison.checked,
        changes=list(map(_encode_change, comparison.changes)),
        context={str(name): [grant._asdict() for grant in grants] for name, grants in comparison.context.items()},
    )
    document["digest"] = digest_of(document)
    return document


def decode_plan(document: Document) -> Plan:
    context = {
        FullName.parse(name): tuple(Grant(g["principal"], g["privilege"], g["inherited_from"]) for g in grants)
        for name, grants in document["context"].items()
    }
    comparison = Comparison(
        tuple(map(_decode_change, document["changes"])), decode_findings(document), context, document["tables_checked"]
    )
    inputs = Inputs(tuple(document["inputs"]["paths"]), document["inputs"]["commit"])
    return Plan(*_decode_place(document), inputs, comparison)


def encode_result(result: ApplyResult) -> Document:
    return new_document(
        "apply",
        result.findings,
        digest=result.digest,
        complete=result.complete,
        target=asdict(result.target),
        connection=asdict(result.connection),
        changes=[
            {**_encode_change(each.change), "status": each.status, "detail": each.detail, "statement": each.statement}
            for each in result.outcomes
        ],
    )


def decode_result(document: Document) -> ApplyResult:
    outcomes = tuple(
        Outcome(_decode_change(change), Status(change["status"]), change["detail"], change["statement"])
        for change in document["changes"]
    )
    return ApplyResult(*_decode_place(document), document["digest"], outcomes, decode_findings(document))


def decode_findings(document: Document) -> tuple[Finding, ...]:
    return tuple(
        Finding(
            found["code"],
            Level(found["level"]),
            found["message"],
            found.get("suggestion"),
            found["securable"] and FullName.parse(found["securable"]),
            found.get("column"),
            found["source"] and _decode_source(found["source"]),
            found.get("blocking", False),
        )
        for found in document["findings"]
    )


def encode_value(kind: Kind, value: Value) -> object:
    if isinstance(value, Binding):
        return {"function": str(value.function), _COLUMNS_FIELD[kind]: list(value.columns)}
    return value


def _decode_value(kind: Kind, value: Any) -> Value:
    if isinstance(value, dict):
        return Binding(FullName.parse(value["function"]), tuple(value[_COLUMNS_FIELD[kind]]))
    return None if value is None else str(value)


def _encode_change(change: Change) -> Document:
    return {
        "kind": change.kind,
        "action": change.action,
        "securable_type": "table",
        "securable": str(change.securable),
        "column": change.column,
        "key": change.key,
        "before": encode_value(change.kind, change.before),
        "after": encode_value(change.kind, change.after),
        "lane": change.lane,
        "origin": "contract",
        "enforced": change.enforced,
        "source": str(change.source),
        "level": change.level,
        "reason": change.reason,
        "held": change.held,
    }


def _decode_change(change: Document) -> Change:
    kind = Kind(change["kind"])
    return Change(
        kind,
        FullName.parse(change["securable"]),
        _decode_value(kind, change["before"]),
        _decode_value(kind, change["after"]),
        _decode_source(change["source"]),
        change["column"],
        change["key"],
        Lane(change["lane"]),
        Level(change.get("level", Level.WARNING)),
        change.get("reason"),
        None if change["enforced"] else change.get("held") or "not enforced",
    )


def _encode_finding(finding: Finding) -> Document:
    return {
        "code": finding.code,
        "level": finding.level,
        "message": finding.message,
        "suggestion": finding.suggestion,
        "securable": finding.securable and str(finding.securable),
        "column": finding.column,
        "source": finding.source and str(finding.source),
        "blocking": finding.blocking,
    }


def _decode_place(document: Document) -> tuple[Target, Connection]:
    target, connection = document["target"], document["connection"]
    return (
        Target(target["environment"], target["metastore"]),
        Connection(connection["kind"], connection["location"], connection["caller"]),
    )


def _decode_source(text: str) -> Source:
    file, _, line = text.rpartition(":")
    return Source(file, int(line))

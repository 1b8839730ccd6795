"""A run as the evidence keeps it, and how a journal's lines add up to one. docs/evidence.md describes the format."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from reconciler.formats.documents import Document, encode_change
from reconciler.model.changes import Change
from reconciler.model.contract import Contract

FORMAT_VERSION = 1
UNFINISHED = "unfinished"

RUN_FIELDS = (
    "run_id",
    "started_at",
    "finished_at",
    "outcome",
    "environment",
    "metastore",
    "lane",
    "digest",
    "commit",
    "base",
    "pull_requests",
    "authors",
    "approval",
    "approvers",
    "applied_by",
    "started_by",
    "run_url",
    "findings",
)
LIST_FIELDS = frozenset({"pull_requests", "authors", "approval", "approvers", "findings"})

_IDENTIFYING = ("kind", "securable_type", "securable", "column", "key", "before", "after")


@dataclass(slots=True)
class Run:
    fields: Document
    changes: list[Document] = field(default_factory=list)


def change_record(change: Change, contract: Contract | None) -> Document:
    operations, metadata = (contract.operations, contract.metadata) if contract else ({}, {})
    versions = {kind: found.get("contract_version") for kind, found in metadata.items()}
    return {
        **encode_change(change),
        "contract_versions": {kind: version for kind, version in versions.items() if version is not None},
        "owner": contract and contract.responsible,
        "criticality": operations.get("criticality"),
        "freshness_sla_minutes": operations.get("freshness_sla_minutes"),
        "runbook_url": operations.get("runbook_url"),
    }


def runs_in(lines: Iterable[Document]) -> list[Run]:
    """A run that was killed has no last lines. Its changes are then those it sent, as far as it heard back."""
    runs: dict[str, Run] = {}
    changes: dict[str, dict[str, Document]] = {}
    awaited: dict[tuple[str, str], list[Document]] = {}
    for line in lines:
        run_id = line["run_id"]
        blank: Document = {name: [] if name in LIST_FIELDS else None for name in RUN_FIELDS}
        run = runs.setdefault(
            run_id, Run(blank | {"run_id": run_id, "started_at": line["time"], "outcome": UNFINISHED})
        )
        own = changes.setdefault(run_id, {})
        match line["event"]:
            case "run" | "end":
                run.fields |= {name: line[name] for name in RUN_FIELDS if name in line}
                run.fields["finished_at"] = line["time"] if line["event"] == "end" else None
            case "sending":
                unanswered = {"statement": line["statement"], "status": "unknown", "detail": "no answer was recorded"}
                awaited[run_id, line["statement"]] = sent = [change | unanswered for change in line["changes"]]
                own |= {_identity(change): change for change in sent}
            case "sent":
                for change in awaited.pop((run_id, line["statement"]), ()):
                    change.update(status=line["status"], detail=line["detail"] or "not read back")
            case "outcome":
                known = own.get(_identity(line["change"]), {"statement": None})
                own[_identity(line["change"])] = known | line["change"]
    for run_id, run in runs.items():
        run.changes = list(changes[run_id].values())
    return list(runs.values())


def _identity(change: Document) -> str:
    return repr([change[name] for name in _IDENTIFYING])

"""The ledger's table: the commits that were applied, the approvals used, and each change that opened access."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from reconciler import clock
from reconciler.formats.documents import Document, decode_change
from reconciler.model import codes
from reconciler.model.approval import Use
from reconciler.model.base import Base, Ledger
from reconciler.model.contract import EvidenceSchema
from reconciler.model.findings import Finding, Level
from reconciler.model.names import FullName
from reconciler.model.plan import Status
from reconciler.unity.errors import NoWarehouseError, UnityError
from reconciler.unity.evidence import Cells, EvidenceTable, append

if TYPE_CHECKING:
    from reconciler.unity.connection import Workspace

FORMAT_VERSION = "1"
BASE, APPROVAL, OPENING, OUTCOME, CLOSING = "base", "approval", "opening", "outcome", "closing"
TABLE = EvidenceTable(
    "reconciler_ledger",
    "The commits that were applied, the approvals used, and each change that opened access.",
    ("format_version", "environment", "recorded_at", "position", "run_id", "event", "subject", "details"),
)


def read(workspace: "Workspace", schema: EvidenceSchema, environment: str | None) -> Ledger:
    try:
        rows = workspace.reader.evidence(schema, TABLE, None, None) or []
        return _ledger(schema, [row for row in rows if row["environment"] == (environment or "default")])
    except NoWarehouseError:
        raise
    except UnityError as problem:
        why, advice = (
            str(problem),
            "`reconciler doctor` prints the grants that it takes. If it was turned off, drop its table.",
        )
    except (ValueError, KeyError, TypeError, AttributeError) as problem:
        why, advice = f"it holds a row that this release does not understand ({problem})", "Upgrade the reconciler."
    message = f"The ledger cannot be read, so what was applied and approved is not known: {why.rstrip('.')}."
    name = FullName(*schema, TABLE.name)
    return Ledger(schema, problem=Finding(codes.COULD_NOT_CHECK, Level.ERROR, message, advice, name, blocking=True))


class Writer:
    """Each call raises UnityError if its rows may not have been added."""

    def __init__(self, workspace: "Workspace", ledger: Ledger, environment: str | None, run_id: str) -> None:
        self._write, self._schema, self._position = workspace.warehouse.write, ledger.schema, ledger.rows
        self._same = {"format_version": FORMAT_VERSION, "environment": environment or "default", "run_id": run_id}

    def add(self, entries: Iterable[tuple[str, str, Document]], at: datetime | None = None) -> None:
        """Each is an event, its subject and its details."""
        time = (at or clock.now()).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        rows = []
        for event, subject, details in entries:
            self._position += 1
            own = {"position": str(self._position), "event": event, "subject": subject, "details": json.dumps(details)}
            rows.append({**self._same, "recorded_at": time, **own})
        append(self._write, self._schema, TABLE, rows)

    def add_base(self, base: Base) -> None:
        self.add(
            [(BASE, base.commit, {"waiting": sorted(base.waiting), "behind": base.behind_as_text()})], base.applied_at
        )


def _ledger(schema: EvidenceSchema, rows: Sequence[Cells]) -> Ledger:
    base = None
    verified: dict[str, datetime] = {}
    runs: dict[str | None, Use] = {}
    openings: defaultdict[str | None, set[str]] = defaultdict(set)
    written = []
    for row in sorted(rows, key=lambda row: (_time(row), int(row["position"] or 0))):
        if row["format_version"] != FORMAT_VERSION:
            raise ValueError(f"format version {row['format_version']}")
        run, subject, at, details = row["run_id"], row["subject"] or "", _time(row), json.loads(row["details"] or "{}")
        if row["event"] == BASE:
            base = Base(subject, at, frozenset(details.get("waiting", ())), in_ledger=True)
            base = base.with_behind(details.get("behind", ()))
            continue
        written += [(at, decode_change(details["written"]))] if "written" in details else []
        comments = runs[run].comments if run in runs else frozenset[str]()
        runs[run] = Use(at, comments.union(details.get("comments", ())), None)
        if row["event"] == OPENING:
            openings[run].add(subject)
        elif row["event"] == OUTCOME and details["status"] == Status.DONE:
            verified[subject] = at
        elif row["event"] == OUTCOME and details["status"] != Status.UNKNOWN:
            openings[run].discard(subject)
    uses = tuple(replace(runs[run], openings=frozenset(own)) for run, own in openings.items())
    return Ledger(schema, base, uses, verified, len(rows), written=tuple(written))


def _time(row: Cells) -> datetime:
    moment = datetime.fromisoformat(row["recorded_at"] or "")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

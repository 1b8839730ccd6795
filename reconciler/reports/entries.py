"""A document's changes and findings as one list, in which a piece of drift stands once."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from reconciler.model.changes import Origin
from reconciler.model.findings import Level
from reconciler.planning.documents import Document, decode_change
from reconciler.planning.drift import DRIFT, describe


@dataclass(frozen=True, slots=True)
class Entry:
    """A change, a finding, or in a drift report a change with its finding."""

    change: Document | None = None
    finding: Document | None = None
    awaits_apply: bool = False  # merged since the base, so no one tampered

    def get(self, field: str) -> Any:
        return (self.finding or {}).get(field) or (self.change or {}).get(field)

    @property
    def level(self) -> Level:
        return Level.NOTE if self.get("waiver") else Level(self.get("level") or Level.WARNING)

    @property
    def code(self) -> str:
        return str(self.get("code") or DRIFT)

    @property
    def message(self) -> str:
        """A change is told as drift."""
        return str(self.get("message") or describe(decode_change(self.change or {})))


def entries(document: Document) -> list[Entry]:
    """A drift report keeps its ranking. In any other, the findings come first, worst first."""
    if document["type"] == "drift":
        return sorted(_ranked(document), key=_worst_first)
    found = sorted((Entry(finding=finding) for finding in document["findings"]), key=_worst_first)
    changes = document["changes"] if document["type"] in ("plan", "apply") else ()
    return [*found, *map(Entry, changes)]


def has_base(document: Document) -> bool:
    return bool(document.get("inputs", {}).get("base"))


def operations_of(document: Document, securable: str | None) -> Document:
    return dict((document.get("operations") or {}).get(securable) or {})


def is_web_link(url: str) -> bool:
    """Browsers drop blanks and control characters before they read the scheme, so none is allowed."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.netloc) and url.isprintable() and " " not in url


def who_changed(entry: Entry) -> str | None:
    by = entry.get("changed_by")
    if not by or not by.get("principal"):
        return None
    when = f" at {by['time']}" if by.get("time") else ""
    return f"{by['principal']}{when}" + (f" ({by['action']})" if by.get("action") else "")


def _worst_first(entry: Entry) -> int:
    return -entry.level.rank


def _ranked(report: Document) -> Iterator[Entry]:
    """Each change takes the place of its finding. Changes can share a line, so the message tells them apart."""
    waiting: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for change in report["changes"]:
        entry = Entry(change, awaits_apply=has_base(report) and change["origin"] == Origin.CONTRACT)
        waiting[*_place(change), entry.message].append(entry)
    places = set(map(_place, report["changes"]))
    for finding in report["findings"]:
        if finding["code"] != DRIFT or _place(finding) not in places:
            yield Entry(finding=finding)
        elif alike := waiting[*_place(finding), finding["message"]]:
            yield replace(alike.pop(0), finding=finding)
    for reworded in waiting.values():  # by the release that saved the report
        yield from reworded


def _place(item: Document) -> tuple[str, ...]:
    return item["securable"], item.get("column") or "", item["source"]

"""A document's changes and findings as one list, in which a piece of drift stands once."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from reconciler.formats.documents import Document, decode_change
from reconciler.model import codes
from reconciler.model.changes import Origin
from reconciler.model.findings import Level
from reconciler.planning.drift import describe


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
        return str(self.get("code") or codes.DRIFT)

    @property
    def message(self) -> str:
        """A change is told as drift."""
        return str(self.get("message") or describe(decode_change(self.change or {})))

    @property
    def advice(self) -> str | None:
        return None if self.awaits_apply or self.get("waiver") else self.get("suggestion")


def entries(document: Document) -> list[Entry]:
    """A drift report keeps its ranking. In any other, the findings come first, worst first."""
    if document["type"] == "drift":
        return list(_ranked(document))
    found = sorted((Entry(finding=finding) for finding in document["findings"]), key=lambda entry: -entry.level.rank)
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


def who_changed(entry: Entry) -> tuple[str, str] | None:
    """What the audit log proves, and of whom."""
    if not (by := entry.get("changed_by")):
        return None
    time = re.sub(r"(?<=:\d\d)\.\d+", "", by["time"])
    claim = "Changed by" if by.get("exact", True) else "Object last altered by"
    return claim, f"{by['principal']} at {time} ({by['action']})"


def access_changes(document: Document) -> list[Document] | None:
    """Those who only follow a group are folded into its `members`. None: not worked out."""
    if (changes := document.get("access_changes")) is None:
        return None
    rows = [change | {"members": []} for change in changes]
    leading = {_access_of(row["principal"], row): row for row in rows if not row.get("through")}
    kept = []
    for row in rows:
        if group := leading.get(_access_of(row.get("through"), row)):
            group["members"].append(row["principal"])
        else:
            kept.append(row)
    return kept


def _access_of(principal: str | None, change: Document) -> tuple[object, ...]:
    return principal, *map(change.get, ("securable", "securable_type", "direction", "ability"))


def _ranked(report: Document) -> Iterator[Entry]:
    """Each change takes the place of its finding. Changes can share a line, so the message tells them apart."""
    waiting: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for change in report["changes"]:
        # A report from before `operations` has no `unapplied` either, and only its origins to go by.
        by_origin = "operations" not in report and has_base(report) and change["origin"] == Origin.CONTRACT
        entry = Entry(change, awaits_apply=change.get("unapplied", by_origin))
        waiting[*_place(change), entry.message].append(entry)
    places = set(map(_place, report["changes"]))
    for finding in report["findings"]:
        if finding["code"] != codes.DRIFT or _place(finding) not in places:
            yield Entry(finding=finding)
        elif alike := waiting[*_place(finding), finding["message"]]:
            yield replace(alike.pop(0), finding=finding)
    for reworded in waiting.values():  # by the release that saved the report
        yield from reworded


def _place(item: Document) -> tuple[str, ...]:
    return item["securable"], item.get("column") or "", item["source"]

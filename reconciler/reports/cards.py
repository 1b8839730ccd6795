"""The lists of the HTML page, as plain data for its script to render."""

from collections.abc import Iterator, Sequence

from reconciler.formats.documents import Document, decode_change
from reconciler.model import codes
from reconciler.model.changes import Action, Change, Kind, Lane, Origin, Value
from reconciler.model.display import shown
from reconciler.model.findings import Level
from reconciler.model.functions import Definition
from reconciler.model.privileges import sql_name
from reconciler.reports.entries import Entry, access_changes, has_base, is_web_link, operations_of, who_changed
from reconciler.reports.overview import exposes

# In the order of the page: each section's title, and what a reader must know of it.
SECTIONS = {
    "unchecked": ("Could not check", "Nothing is known of these. They are not in sync until they have been seen."),
    "findings": ("Findings", ""),
    "drift": ("Drift and risks", "What exposes the most comes first."),
    "waiting": ("Merged, not yet applied", "The contracts moved since the last apply. This is not tampering."),
    "elevated": ("Elevated changes", "These are written only with an approval of this plan's digest."),
    "context": ("Grants where protection changes", "Who holds what today, where protection is replaced or removed."),
    "unwritten": ("Reported and not written", ""),
    "standard": ("Standard changes", ""),
    "outcomes": ("Changes", ""),
    "waived": ("Waived", "Each counts again when its waiver ends."),
    "notes": ("Notes", ""),
}
COVERAGE = {
    "unmasked_pii_columns": "Governed PII columns with no mask",
    "tables_without_contract": "Tables with no contract",
    "undescribed_columns": "Governed columns with no description",
}


def cards(document: Document, listed: Sequence[Entry]) -> list[Document]:
    made = [*(_card(document, entry) for entry in listed), *_holders(document)]
    return [{field: value for field, value in card.items() if value} for card in made]


def access_rows(document: Document) -> list[Document]:
    return [change | {"exposes": exposes(change)} for change in access_changes(document) or ()]


def owners(document: Document, names: set[str]) -> Document:
    """Only of the objects on the page."""
    found = {name: own for name in sorted(names) if (own := operations_of(document, name))}
    return {name: own | {"linked": is_web_link(own.get("runbook_url") or "")} for name, own in found.items()}


def _card(document: Document, entry: Entry) -> Document:
    waiver, is_drift = entry.get("waiver"), document["type"] == "drift"
    card = {
        "section": _section(document, entry),
        "level": "waived" if waiver else entry.level,
        "kind": entry.get("kind") or entry.code,
        "securable": entry.get("securable"),
        "type": entry.get("securable_type"),
        "title": entry.message if is_drift or not entry.change else None,
        "source": entry.get("source"),
        "flags": ["blocks apply"] if entry.get("blocking") else [],
    }
    facts = [
        who_changed(entry) or ("Changed by", None),
        ("Waived", waiver and f"until {waiver['until']}: {waiver['reason']}"),
        ("To fix", entry.advice),
    ]
    if entry.change:
        change = decode_change(entry.change)
        if not is_drift:
            card |= {"level": entry.get("status") or change.lane, "title": _to_do(change)}
        if change.origin is Origin.DRIFT and (has_base(document) or not is_drift):
            card["flags"].append("changed outside the contracts" if is_drift else "repairs drift")
        card["sides"] = [_value(change, change.before), _value(change, change.after)]
        card["affects"] = entry.get("affects")
        facts += [
            ("Why", not is_drift and change.reason),
            ("A plan holds it" if is_drift else "Not written", change.held),
            ("Outcome", entry.get("detail")),
            ("Used by", ", ".join(change.used_by)),
        ]
    return card | {"facts": [fact for fact in facts if fact[1]]}


def _section(document: Document, entry: Entry) -> str:
    if entry.change and document["type"] == "apply":
        return "outcomes"
    if entry.change and document["type"] == "plan":
        return Lane(entry.change["lane"]) if entry.change["enforced"] else "unwritten"
    if entry.code == codes.COULD_NOT_CHECK:
        return "unchecked"
    if entry.get("waiver"):
        return "waived"
    if entry.awaits_apply:
        return "waiting"
    if entry.level is Level.NOTE and not entry.change:
        return "notes"
    return "drift" if document["type"] == "drift" and entry.get("securable") else "findings"


def _to_do(change: Change) -> str:
    if change.kind is not Kind.GRANT:
        return f"{change.action.capitalize()} the {change.subject}"
    verb, preposition = ("Grant", "to") if change.action is Action.ADD else ("Revoke", "from")
    return f"{verb} {sql_name(str(change.after or change.before))} {preposition} '{change.key}'"


def _value(change: Change, value: Value) -> str | None:
    if value is None:
        return None
    if isinstance(value, Definition):
        parameters = ", ".join(f"{shown(name)} {data_type}" for name, data_type in value.parameters)
        comment = f"\ndescribed as {shown(value.comment, always_quoted=True)}" if value.comment else ""
        return f"({parameters}) returns {value.returns}{comment}\n{value.body}"
    if change.kind is Kind.GRANT:
        return sql_name(str(value))
    return value if isinstance(value, str) and value.strip() else shown(value)


def _holders(document: Document) -> Iterator[Document]:
    """The digest covers them, so an approver must see them."""
    for name, grants in document["context"].items() if document["type"] == "plan" else ():
        held: dict[str, list[str]] = {}
        for grant in grants:
            origin = f" (from the {grant['inherited_from']})" if grant["inherited_from"] else ""
            held.setdefault(grant["principal"], []).append(sql_name(grant["privilege"]) + origin)
        yield {
            "section": "context",
            "level": Lane.ELEVATED,
            "kind": Kind.GRANT,
            "securable": name,
            "title": "Grants here today" if grants else "No grants today",
            "facts": [(principal, ", ".join(privileges)) for principal, privileges in held.items()],
        }

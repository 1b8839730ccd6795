"""Any document as one HTML page that needs nothing else.

The summary is in the markup. The lists are data, which the script renders a part at a time, and only ever as text.
"""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

from reconciler import __version__
from reconciler.formats.documents import Document
from reconciler.model import codes
from reconciler.model.findings import Level
from reconciler.model.names import UNPRINTABLE
from reconciler.reports.cards import COVERAGE, SECTIONS, access_rows, cards, owners
from reconciler.reports.entries import entries
from reconciler.reports.findings import count
from reconciler.reports.overview import objects_checked, overview

_ASSETS = Path(__file__).parent / "assets"
_TITLES = {"plan": "Plan", "drift": "Drift report", "apply": "Apply", "error": "Error"}
_ERRORS_AT_THE_TOP = 3


def as_html(document: Document) -> str:
    import jinja2  # few runs render a page

    listed = entries(document)
    rendered, access = cards(document, listed), access_rows(document)
    coverage, is_drift = document.get("coverage"), document["type"] == "drift"
    data = {
        "cards": rendered,
        "access": access,
        "operations": owners(document, {item["securable"] for item in (*rendered, *access) if "securable" in item}),
        "coverage": {field: coverage.get(field, []) for field in COVERAGE} if coverage else {},
        "sides": ["In the catalog", "In the contract"] if is_drift else ["Before", "After"],
    }
    errors = [e for e in listed if e.finding and e.level is Level.ERROR and e.code != codes.COULD_NOT_CHECK]
    used = {card["section"] for card in rendered}
    style, script = _asset("report.css"), _asset("report.js")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_on_one_line
    )
    page = environment.from_string(_asset("report.html")).render(
        document=document,
        title=_TITLES.get(document["type"], f"Result of {document['type']}"),
        overview=overview(document, listed),
        checked=count(objects_checked(document), "object") + " checked",
        errors=errors[:_ERRORS_AT_THE_TOP] if document["type"] in ("plan", "drift") else [],
        sections={name: text for name, text in SECTIONS.items() if name in used},
        coverage_titles=COVERAGE,
        version=__version__,
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        data=_embedded(data),
    )
    # A GitHub Actions runner would read it as a command.
    return page.replace("##[", "##&#91;") + "\n"


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _embedded(data: Document) -> str:
    """With no `<`, nothing in it can end the script element."""
    return json.dumps(_visible(data), separators=(",", ":")).replace("<", "\\u003c").replace("##[", "##\\u005b")


def _visible(value: Any, kept: str = "\n\t") -> Any:
    """Spells out the characters that could hide or reorder text."""
    if isinstance(value, str):
        return UNPRINTABLE.sub(lambda found: found[0] if found[0] in kept else f"\\u{ord(found[0]):04x}", value)
    if isinstance(value, dict):
        return {_visible(key): _visible(item) for key, item in value.items()}
    return list(map(_visible, value)) if isinstance(value, list | tuple) else value


def _on_one_line(value: object) -> object:
    """What the template marks as safe is our own."""
    return value if hasattr(value, "__html__") else _visible(value, kept="")

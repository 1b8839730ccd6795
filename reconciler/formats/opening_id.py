"""The id under which an approval is recorded as used for one change."""

import hashlib
import json

from reconciler import kinds
from reconciler.model.changes import Change, Kind
from reconciler.model.names import fold


def opening_id(change: Change) -> str:
    """Equal for changes that leave the same thing in the same state. Ledgers and pull requests store it."""
    place = (change.kind, change.securable.type, str(change.securable), fold(change.column or ""))
    key = change.key if change.kind is Kind.TAG else fold(change.name)
    text = json.dumps([*place, key, kinds.encode(change.kind, change.after)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]

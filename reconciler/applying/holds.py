"""Which changes must wait because one that closes access did not happen."""

from reconciler.model.changes import Change, Lane, Phase
from reconciler.model.names import FullName
from reconciler.model.state import LiveState


class Holds:
    """A view shows the rows of other tables, and we do not know which. So it is taken to reach all of them."""

    def __init__(self, live: LiveState) -> None:
        self._may_be_view = live.may_be_view
        self._earliest: dict[FullName, Change] = {}
        self._missing_protection: Change | None = None
        self._missing_view_revoke: Change | None = None

    def add(self, unfinished: Change) -> None:
        if not unfinished.phase.holds_later_phases:
            return
        earliest = self._earliest.setdefault(unfinished.securable, unfinished)
        if unfinished.phase < earliest.phase:
            self._earliest[unfinished.securable] = unfinished
        if unfinished.phase is not Phase.REVOKE and unfinished.lane is Lane.ELEVATED:
            self._missing_protection = unfinished
        elif unfinished.phase is Phase.REVOKE and self._may_be_view(unfinished.securable):
            self._missing_view_revoke = unfinished

    def on(self, change: Change) -> Change | None:
        """The unfinished change that this one waits for."""
        earliest = self._earliest.get(change.securable)
        if change.grants_back:
            return None
        if earliest is not None and earliest.phase < change.phase < Phase.DESCRIBE:
            return earliest
        if change.phase is Phase.GRANT and self._may_be_view(change.securable):
            return self._missing_protection
        return self._missing_view_revoke if change.loosens_protection else None

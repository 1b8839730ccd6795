"""Which changes must wait because one that closes access did not happen."""

from functools import cache

from reconciler.model.changes import Change, Kind, Lane, Phase
from reconciler.model.names import FullName
from reconciler.model.privileges import TO_READ
from reconciler.model.state import LiveState


class Dependencies:
    """A view shows the rows of other tables, and we do not know which. So it is taken to reach all of them."""

    def __init__(self, live: LiveState, *, through_views: bool = True) -> None:
        self._through_views = through_views
        self._may_show_views = cache(live.may_show_views) if through_views else lambda _: False
        # The earliest unfinished change: on an object, on a container for all that is in it, and inside a container.
        self._at: dict[FullName, Change] = {}
        self._inherited: dict[FullName, Change] = {}
        self._beneath: dict[FullName, Change] = {}
        self._missing_protection: Change | None = None
        self._missing_view_revoke: Change | None = None

    def add(self, unfinished: Change) -> None:
        if not unfinished.phase.holds_later_phases:
            return
        for name in (unfinished.securable, *unfinished.affects):
            _keep_earliest(self._at, name, unfinished)
            for parent in name.parents if unfinished.lane is Lane.ELEVATED else ():
                _keep_earliest(self._beneath, parent, unfinished)
        if unfinished.lane is not Lane.ELEVATED:
            return
        if unfinished.securable.is_container and not (unfinished.kind is Kind.POLICY and unfinished.affects):
            _keep_earliest(self._inherited, unfinished.securable, unfinished)
        if unfinished.phase is not Phase.REVOKE:
            self._missing_protection = unfinished
        elif self._may_show_views(unfinished.securable) or (self._through_views and _takes_reading(unfinished)):
            self._missing_view_revoke = unfinished

    def on(self, change: Change) -> Change | None:
        """The unfinished change that this one waits for."""
        if change.is_regrant or change.phase.leaves_access_alone:
            return None
        opens = change.lane is Lane.ELEVATED and (change.phase.opens or change.loosens_protection)
        candidates = [self._at.get(change.securable)]
        if opens:
            candidates += [self._at.get(name) for name in change.affects]
            candidates += [self._inherited.get(p) for name in (change.securable, *change.affects) for p in name.parents]
        if change.phase in (Phase.GRANT, Phase.OWN):
            candidates.append(self._beneath.get(change.securable))
            candidates.append(self._missing_protection if self._may_show_views(change.securable) else None)
        if change.loosens_protection:
            candidates.append(self._missing_view_revoke)
        return next((earlier for earlier in candidates if earlier and earlier.phase < change.phase), None)


def _takes_reading(revoke: Change) -> bool:
    """From a whole schema or catalog, which may hold views that were not listed."""
    return revoke.securable.is_container and revoke.before in TO_READ


def _keep_earliest(known: dict[FullName, Change], name: FullName, change: Change) -> None:
    if name not in known or change.phase < known[name].phase:
        known[name] = change

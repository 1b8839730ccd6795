"""Which changes must wait because one that closes access did not happen."""

from reconciler.model.changes import Change, Kind, Lane, Phase
from reconciler.model.governed_tags import VALUE
from reconciler.model.lineage import Lineage
from reconciler.model.names import FullName
from reconciler.model.policies import Policy
from reconciler.model.privileges import TO_READ
from reconciler.model.state import LiveState


class Dependencies:
    """A view waits for the tables beneath it. One whose tables are unknown is taken to show all of them."""

    def __init__(self, live: LiveState) -> None:
        self._lineage = Lineage(live)
        # The earliest unfinished change: on an object, on a container for all that is in it, and inside a container.
        self._at: dict[FullName, Change] = {}
        self._inherited: dict[FullName, Change] = {}
        self._beneath: dict[FullName, Change] = {}
        # The same, of the protection beneath each view, and of the revokes of reading.
        self._shown: dict[FullName, Change] = {}
        self._revokes: dict[FullName, Change] = {}
        self._any_protection: Change | None = None
        self._definitions: list[Change] = []  # what a governed tag lacks to be usable

    def add(self, unfinished: Change) -> None:
        if not unfinished.phase.holds_later_phases:
            return
        if unfinished.securable.is_governed_tag:
            _keep_earliest(self._at, unfinished.securable, unfinished)
            self._definitions += [] if unfinished.phase is Phase.REVOKE else [unfinished]
            return
        reached = (unfinished.securable, *unfinished.affects)
        for name in reached:
            _keep_earliest(self._at, name, unfinished)
            for parent in name.parents if unfinished.lane is Lane.ELEVATED else ():
                _keep_earliest(self._beneath, parent, unfinished)
        if unfinished.lane is not Lane.ELEVATED:
            return
        if unfinished.securable.is_container and not (unfinished.kind is Kind.POLICY and unfinished.affects):
            _keep_earliest(self._inherited, unfinished.securable, unfinished)
        if unfinished.phase is not Phase.REVOKE:
            for view in self._lineage.above(reached):
                _keep_earliest(self._shown, view, unfinished)
            self._any_protection = min(self._any_protection or unfinished, unfinished, key=lambda each: each.phase)
        elif unfinished.before in TO_READ:
            self._revokes[unfinished.securable] = unfinished

    def on(self, change: Change) -> Change | None:
        """The unfinished change that this one waits for."""
        if change.is_regrant or change.phase.leaves_access_alone:
            return None
        candidates, reached = (
            [self.definition_for(change), self._at.get(change.securable)],
            (change.securable, *change.affects),
        )
        if change.lane is Lane.ELEVATED and (change.phase.opens or change.loosens_protection):
            candidates += [self._at.get(name) for name in change.affects]
            candidates += [self._inherited.get(parent) for name in reached for parent in name.parents]
            candidates += self._through_views(change, reached) if self._any_protection or self._revokes else ()
        if change.phase in (Phase.GRANT, Phase.OWN):
            candidates.append(self._beneath.get(change.securable))
        return next((earlier for earlier in candidates if earlier and earlier.phase < change.phase), None)

    def definition_for(self, change: Change) -> Change | None:
        """The unfinished change to a governed tag that a tag or a policy needs."""
        return next((earlier for earlier in self._definitions if _needs(change, earlier)), None)

    def _through_views(self, change: Change, reached: tuple[FullName, ...]) -> list[Change | None]:
        """A looser mask opens the views above it, and so does a grant to their owner."""
        above, granted = self._lineage.above(reached), set[FullName]()
        if change.phase in (Phase.GRANT, Phase.OWN):
            granted = self._lineage.views_in([change.securable])
            above = above - granted if change.kind is Kind.OWNER or change.after in TO_READ else set()
        unknown = self._lineage.unknown if change.loosens_protection else set()
        places = sorted({place for view in above | unknown for place in view.with_parents})
        found = [self._any_protection] if granted & self._lineage.unknown else []
        return [*found, *map(self._revokes.get, places), *map(self._shown.get, sorted(above | granted))]


def _needs(change: Change, definition: Change) -> bool:
    key = str(definition.securable)
    if isinstance(change.after, Policy):
        return definition.phase is Phase.GOVERN and any(test.may_read(key) for test in change.after.conditions())
    is_other_value = (
        definition.kind is Kind.GOVERNED_TAG and definition.key == VALUE and definition.after != change.after
    )
    return change.kind is Kind.TAG and change.name == key and not is_other_value


def _keep_earliest(known: dict[FullName, Change], name: FullName, change: Change) -> None:
    if name not in known or change.phase < known[name].phase:
        known[name] = change

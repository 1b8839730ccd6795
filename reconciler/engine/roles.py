"""Reads what it takes to tell whether a role's `except` keeps anyone out."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from reconciler.model.changes import Change, Kind
from reconciler.model.contract import Desired
from reconciler.model.findings import Finding
from reconciler.model.names import matches_any
from reconciler.model.privileges import TO_SEE
from reconciler.model.securables import WITH_DATA
from reconciler.model.state import LiveState
from reconciler.planning import roles
from reconciler.planning.grant_sets import place_of
from reconciler.planning.projection import project

if TYPE_CHECKING:
    from reconciler.unity.reader import Reader


def defeated_exceptions(
    reader: "Reader", desired: Desired, live: LiveState, changes: Sequence[Change], now: datetime
) -> list[Finding]:
    globs = tuple(glob for glob, _ in roles.exceptions_of(desired))
    if not globs:
        return []
    listing = reader.listing(set(map(place_of, globs)), WITH_DATA)
    parents = {parent for name in listing.names if matches_any(globs, name) for parent in name.parents}
    live, _ = reader.with_objects(live, parents)
    live, _ = reader.with_grants(live, parents & live.objects.keys())
    later = project(live, (c for c in changes if c.enforced and c.kind is Kind.GRANT and c.securable in parents))
    above = (grant for name in parents & later.objects.keys() for grant in later.objects[name].direct_grants())
    directory = reader.directory({grant.principal for grant in above if grant.privilege not in TO_SEE})
    return list(roles.defeated(desired, listing, later, directory, now))

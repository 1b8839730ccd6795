"""Finds the commits that changed what a plan asks for."""

from collections.abc import Collection

from reconciler.contracts import Contracts
from reconciler.git.repository import Repository
from reconciler.git.snapshots import snapshots_of
from reconciler.model.findings import ReconcilerError
from reconciler.model.names import PROJECT, FullName
from reconciler.planning.touched import Touched


def commits_behind(names: Collection[FullName], base: str, repository: Repository, contracts: Contracts) -> list[str]:
    """Of those since `base`, oldest first. One that does not load may have changed anything."""
    found, before = [], None
    with snapshots_of(repository, contracts) as snapshots:
        for commit in (base, *repository.commits_since(base)):
            try:
                after = snapshots.at(commit)
            except ReconcilerError:
                after = None
            if commit != base and (before is None or after is None or _differ(before, after, names)):
                found.append(commit)
            before = after
    return found


def _differ(before: Contracts, after: Contracts, names: Collection[FullName]) -> bool:
    if before is after:
        return False
    touched = Touched()
    touched.add(before, after)
    old, new = ({key: found.value for key, found in each.security_settings.items()} for each in (before, after))
    return any(map(touched.includes, names)) or (PROJECT in names and old != new)

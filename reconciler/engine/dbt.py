"""What `--dbt` adds to validate, plan and drift."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from reconciler.contracts import Contracts
from reconciler.dbt.conflicts import conflicts
from reconciler.dbt.manifest import Manifest, read_manifest
from reconciler.model import codes
from reconciler.model.contract import Contract, Desired
from reconciler.model.findings import Finding, Level, ReconcilerError
from reconciler.model.state import Listing, LiveState
from reconciler.planning.grant_sets import spread

if TYPE_CHECKING:
    from reconciler.engine.comparison import Comparer


def with_conflicts(contracts: Contracts, path: Path) -> Contracts:
    """Offline. Raises ReconcilerError if one would expose PII."""
    manifest = read_manifest(path)
    found = conflicts(manifest, _shared(manifest, contracts), contracts, {})
    found = sorted((replace(each, blocking=False) for each in found), key=lambda each: -each.level.rank)
    if any(each.level is Level.ERROR for each in found):
        raise ReconcilerError(*found, *contracts.findings)
    return replace(contracts, findings=(*contracts.findings, *found))


def against_the_catalog(manifest: Manifest, comparer: "Comparer", live: LiveState) -> list[Finding]:
    """For all contracts under the paths, changed or not, since it may be the dbt project that has changed."""
    shared = _shared(manifest, comparer.desired)
    live, unseen = comparer.reader.with_objects(live, [each.name for each in shared])
    blind = [Finding(codes.COULD_NOT_CHECK, Level.ERROR, why, None, name) for name, why in unseen.items()]
    return [*conflicts(manifest, shared, comparer.desired, live.objects), *blind]


def _shared(manifest: Manifest, desired: Desired) -> list[Contract]:
    """The contracts of the tables that dbt builds, with what grants files and roles give them."""
    built = {node.table for node in manifest.tables}
    contracts = {each.name: each for each in (*desired.objects, *spread(desired, Listing(tuple(sorted(built)))))}
    return [contracts[name] for name in sorted(built & contracts.keys())]

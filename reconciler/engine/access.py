"""The steps of `access`."""

from reconciler import clock
from reconciler.contracts import Contracts
from reconciler.engine.review import Reviewer
from reconciler.engine.target import Connect, OpenTarget
from reconciler.model.access import AccessChange
from reconciler.model.findings import Finding
from reconciler.model.names import name_parts


def access_report(
    contracts: Contracts, path: tuple[str, ...] | None, principal: str | None, connect: Connect
) -> tuple[OpenTarget, list[AccessChange], list[Finding]]:
    """With no path it covers the project's catalogs, and with no project every catalog."""
    with connect(contracts.environment) as opened:
        reader = opened.workspace.reader.remembering()
        paths = [path] if path else _catalogs_of(contracts) or [each.path for each in reader.catalogs()]
        return opened, *Reviewer(reader, contracts, contracts.environment, clock.today()).access(paths, principal)


def _catalogs_of(contracts: Contracts) -> list[tuple[str, ...]]:
    tables = (name for grant_set in contracts.grant_sets for name in grant_set.tables)
    named = {name.catalog for name in (*(each.name for each in contracts.objects), *contracts.elsewhere, *tables)}
    globbed = {glob.split(".")[0] for grant_set in contracts.grant_sets for glob in grant_set.globs}
    return list(map(name_parts, sorted(named | globbed)))

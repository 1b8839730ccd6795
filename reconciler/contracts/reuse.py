"""Spares resolving a bundle again for each commit in which nothing that it depends on has changed."""

from collections.abc import Callable

from reconciler.contracts.discovery import BundleFiles
from reconciler.contracts.files import in_use
from reconciler.contracts.project import Project
from reconciler.contracts.scope import Scope
from reconciler.model.contract import Contract

_Resolve = Callable[[BundleFiles, Project, Scope], list[Contract]]


class Resolved:
    """A contract that is used again keeps the sources of the load that made it, and does not repeat its warnings."""

    def __init__(self) -> None:
        # The first version and the latest, since a run of commits ends where the checkout is.
        self._by_place: dict[tuple[str, str], list[tuple[object, list[Contract]]]] = {}

    def or_else(
        self, resolve: _Resolve, files: BundleFiles, project: Project, scope: Scope, *, afresh: bool
    ) -> list[Contract]:
        versions, environment = self._by_place.setdefault((str(files.folder), files.prefix), []), scope.environment
        inputs = (
            in_use().fingerprints(files.folder, files.files.values()),
            (str(project.root), project.defaults_for(files.folder) or None, project.damaged),
            (environment.catalogs, environment.principals, scope.active_names, scope.known_names),
        )
        for known, contracts in () if afresh else versions:
            if known == inputs:
                return contracts
        errors_before = scope.problems.error_count
        contracts = resolve(files, project, scope)
        if scope.problems.error_count == errors_before:
            versions[1:] = [(inputs, contracts)]
        return contracts

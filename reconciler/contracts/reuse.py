"""Spares resolving a bundle again for each commit in which nothing that it depends on has changed."""

from collections.abc import Callable

from reconciler.contracts.discovery import BundleFiles
from reconciler.contracts.project import Project
from reconciler.contracts.scope import Scope
from reconciler.contracts.text import fingerprint
from reconciler.model.contract import Contract

_Resolve = Callable[[BundleFiles, Project, Scope], list[Contract]]


class Resolved:
    """A contract that is used again keeps the sources of the load that made it, and does not repeat its warnings."""

    def __init__(self) -> None:
        self._by_place: dict[str, tuple[object, list[Contract]]] = {}

    def or_else(
        self, resolve: _Resolve, files: BundleFiles, project: Project, scope: Scope, *, afresh: bool
    ) -> list[Contract]:
        place, environment = project.locate(files.folder / files.prefix).file, scope.environment
        inputs = (
            [(path.name, fingerprint(path)) for path in files.files.values()],
            (project.defaults_for(files.folder), project.damaged),
            (environment.catalogs, environment.principals, scope.active_names, scope.known_names),
        )
        if not afresh and (known := self._by_place.get(place)) and known[0] == inputs:
            return known[1]
        errors_before = scope.problems.error_count
        contracts = resolve(files, project, scope)
        if scope.problems.error_count == errors_before:
            self._by_place[place] = (inputs, contracts)
        return contracts

"""Loads the contracts under some paths for one environment, or reports everything wrong with them."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from reconciler.contracts.bundle import resolve_bundle
from reconciler.contracts.discovery import PROJECT_FILES, BundleFiles, find_one, find_under
from reconciler.contracts.environment import OTHER_PLATFORMS, EnvironmentFile, read_environment
from reconciler.contracts.problems import Problems
from reconciler.contracts.project import Project, Projects
from reconciler.contracts.scope import Scope
from reconciler.model.contract import Environment, TableContract
from reconciler.model.findings import Finding, ReconcilerError, Source
from reconciler.model.names import FullName
from reconciler.model.spelling import suggest


@dataclass(frozen=True, slots=True)
class Contracts:
    tables: tuple[TableContract, ...]
    environment: Environment
    findings: tuple[Finding, ...]  # warnings and notes


def load(paths: Sequence[str], environment: str | None = None) -> Contracts:
    """Raises ReconcilerError with every error found."""
    return _Loader(environment).load(paths)


class _Loader:
    def __init__(self, requested: str | None) -> None:
        self._requested = requested
        self._problems = Problems()
        self._projects = Projects(self._problems)
        self._chosen: list[tuple[Environment, Source | None]] = []
        self._tables: dict[FullName, TableContract] = {}
        self._seen: set[tuple[Path, str]] = set()
        self._skipped: Counter[str] = Counter()

    def load(self, paths: Sequence[str]) -> Contracts:
        partly_loaded: dict[Path, Project] = {}
        for text in paths:
            path = Path(os.path.abspath(text))  # noqa: PTH100 (resolving links would lose the project above one)
            if path.name in PROJECT_FILES and os.path.lexists(path):
                path = path.parent
            project = self._load_path(path, text)
            if project.file is not None and project.root != path:
                partly_loaded[project.root] = project
        for project in partly_loaded.values():
            self._consult_rest_of(project)
        for platform, count in self._skipped.items():
            self._problems.note("other-platform", None, f"Skipped {count} bundle(s) under contracts/{platform}.")
        if self._problems.error_count:
            raise ReconcilerError(*self._problems.findings())
        tables = tuple(self._tables[name] for name in sorted(self._tables))
        return Contracts(tables, self._chosen[0][0], self._problems.findings())

    def _load_path(self, path: Path, text: str) -> Project:
        is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        folder = path if is_folder else path.parent
        outer = self._projects.above(folder) or Project(folder)
        errors_before = self._problems.error_count
        locate = partial(self._locate, outer)
        if is_folder:
            bundles = [found for found in find_under(path, locate, self._problems) if found.describes_a_table]
        else:
            bundles = list(filter(None, [find_one(path, locate, self._problems)]))
        if not bundles and self._problems.error_count == errors_before:
            what = "holds no contracts" if os.path.lexists(path) else "is not a folder, a file or a bundle's prefix"
            advice = "Give a folder with files such as orders.annotations.yaml, one such file, or its prefix."
            self._problems.error("no-contracts", None, f"'{text}' {what}.", advice)
        for files in bundles:
            self._load_bundle(files, self._projects.above(files.folder) or outer)
        return outer

    def _locate(self, outer: Project, path: Path) -> Source:
        return (self._projects.above(path.parent) or outer).locate(path)

    def _load_bundle(self, files: BundleFiles, project: Project) -> None:
        if (files.folder, files.prefix) in self._seen:
            return
        self._seen.add((files.folder, files.prefix))
        platform = project.other_platform(files.folder)
        chosen = self._environment_of(files, project, self._problems)
        self._settle_on(chosen)
        if platform:
            self._skipped[platform] += 1
        elif contract := resolve_bundle(files, project, _scope(project, chosen, self._problems)):
            self._refuse_duplicate(contract)
            self._tables.setdefault(contract.name, contract)

    def _consult_rest_of(self, project: Project) -> None:
        """A bundle outside the paths is not changed or judged, but must not claim the same table."""
        unheard = Problems()
        for files in self._other_bundles(project, unheard):
            scope = _scope(project, self._environment_of(files, project, unheard), unheard)
            if contract := resolve_bundle(files, project, scope):
                self._refuse_duplicate(contract)

    def _other_bundles(self, project: Project, unheard: Problems) -> Iterator[BundleFiles]:
        owners = Projects(unheard)
        for files in find_under(project.root, project.locate, unheard):
            if (files.folder, files.prefix) in self._seen or project.other_platform(files.folder):
                continue
            if (owner := owners.above(files.folder)) and owner.root == project.root:
                yield files

    def _refuse_duplicate(self, contract: TableContract) -> None:
        if other := self._tables.get(contract.name):
            message = f"{contract.name} has two bundles: here and at {other.source.path}."
            self._problems.error("duplicate-table", contract.source, message, "Keep one bundle for each table.")

    def _environment_of(self, files: BundleFiles, project: Project, problems: Problems) -> EnvironmentFile | None:
        own = None
        if path := files.files.get("environment"):
            own = read_environment(path, project.locate(path), project.root, None, problems)
        name = project.default_environment if self._requested is None else self._requested
        if name is None:
            return own
        if name in project.environments:
            return project.environments[name]
        if own is not None and name in own.names:
            return own
        if not project.damaged:
            known = ", ".join(project.environments) or "none"
            advice = suggest(name, project.environments) or f"The project's environments are: {known}."
            source = project.locate(project.file) if project.file else None
            problems.error("unknown-environment", source, f"There is no environment '{name}'.", advice)
        return None

    def _settle_on(self, chosen: EnvironmentFile | None) -> None:
        settings, source = (chosen.settings, chosen.source) if chosen else (Environment(), None)
        if any(settings == earlier for earlier, _ in self._chosen):
            return
        self._chosen.append((settings, source))
        if chosen is not None:
            for where, what in chosen.ignored:
                self._problems.not_supported(where, what)
            if chosen.adapter in OTHER_PLATFORMS:
                message = f"The environment '{settings.name}' is for {chosen.adapter}, and only Databricks is governed."
                self._problems.error("bad-value", source, message, "Choose another with --env.")
        if len(self._chosen) > 1:
            places = [where.path if where else "none" for _, where in (self._chosen[0], self._chosen[-1])]
            message = f"A run has one environment, but the bundles resolve to different ones: {' and '.join(places)}."
            advice = "Choose one with --env, or run them apart."
            self._problems.error("mixed-environments", source or self._chosen[0][1], message, advice)


def _scope(project: Project, chosen: EnvironmentFile | None, problems: Problems) -> Scope:
    active = chosen.names if chosen else frozenset()
    listed = frozenset[str]().union(*(environment.names for environment in project.environments.values()))
    known = listed | active if listed and not project.damaged else frozenset()
    return Scope(chosen.settings if chosen else Environment(), active, known, problems)

"""Reads project.yaml: the environments, and the defaults that fill in bundles."""

import os
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from reconciler.contracts import security_settings
from reconciler.contracts.discovery import ACCESS_KEYS, PROJECT_FILES
from reconciler.contracts.document import Map
from reconciler.contracts.environment import OTHER_PLATFORMS, EnvironmentFile, read_environment
from reconciler.contracts.files import in_use
from reconciler.contracts.guardrails import read_guardrails
from reconciler.contracts.problems import Problems
from reconciler.contracts.security_settings import Safeguards
from reconciler.contracts.structure import read_checked, reject_near_misses
from reconciler.model import codes
from reconciler.model.findings import Source
from reconciler.model.guardrails import Guardrails
from reconciler.model.spelling import suggest
from reconciler.resources import schema_keys

_DEFAULT_KEYS = ("catalog", "schema", "schemas", "annotations", "operations", "adapters", "access")
_PLATFORMS = ("databricks", *OTHER_PLATFORMS)


@dataclass(slots=True)
class Project:
    """With no project.yaml, `root` is the folder that was asked for, and there are no defaults."""

    root: Path
    file: Path | None = None
    default_environment: str | None = None
    environments: dict[str, EnvironmentFile] = field(default_factory=dict)
    security_settings: Safeguards = field(default_factory=dict)
    ignore: tuple[str, ...] = ()
    offboarded: tuple[tuple[str, Source], ...] = ()
    guardrails: Guardrails = field(default_factory=Guardrails)
    damaged: bool = False
    _defaults: dict[bool, Map] = field(default_factory=dict)  # by whether the bundle is under contracts/databricks
    _platforms: dict[Path, str | None] = field(default_factory=dict)  # by folder
    _shown_root: str = field(init=False)
    _prefix: str = field(init=False)

    def __post_init__(self) -> None:
        inside = self.root.is_relative_to(Path.cwd()) or Path.cwd().is_relative_to(self.root)
        shown = Path(os.path.relpath(self.root) if inside else self.root).as_posix()
        self._shown_root = "" if shown == "." else shown
        self._prefix = f"{self.root}{os.sep}"

    def locate(self, path: Path) -> Source:
        return Source(str(path).removeprefix(self._prefix).replace(os.sep, "/"), 1, self._shown_root)

    def defaults_for(self, folder: Path) -> Map:
        return self._defaults.get(self._platform(folder) == "databricks") or Map(self.locate(folder))

    def other_platform(self, folder: Path) -> str | None:
        platform = self._platform(folder)
        ours = platform not in OTHER_PLATFORMS or all(env.adapter != platform for env in self.environments.values())
        return None if ours else platform

    def _platform(self, folder: Path) -> str | None:
        if folder not in self._platforms:
            pairs = pairwise(folder.parts[len(self.root.parts) - 1 :])
            known = (child for parent, child in pairs if parent == "contracts" and child in _PLATFORMS)
            self._platforms[folder] = next(known, None)
        return self._platforms[folder]

    def read(self, file: Path, problems: Problems) -> None:
        self.file = file
        errors_before = problems.error_count
        document = read_checked(file, self.locate(file), "project", problems)
        if document is not None:
            reject_near_misses(document, schema_keys("project"), problems)
            _reject_access(document, problems)
            for key, parent in (("annotations", "defaults"), ("offboarded", "governance")):
                if key in document:
                    message = f"'{key}' would not be read here."
                    problems.error(codes.UNKNOWN_KEY, document.at(key), message, f"Indent it under '{parent}:'.")
            self._read_defaults(document.section("defaults"), problems)
            self._read_environments(document, problems)
            self.security_settings = security_settings.of_project(document.section("governance"))
            self.ignore = tuple(glob for glob, _ in document.section("governance").names("ignore"))
            self.offboarded = tuple(document.section("governance").names("offboarded"))
            self.guardrails = read_guardrails(document.section("governance"), problems)
        self.damaged = problems.error_count > errors_before

    def _read_defaults(self, defaults: Map, problems: Problems) -> None:
        reject_near_misses(defaults.section("adapters"), ["databricks"], problems)
        for_databricks = defaults.section("adapters").section("databricks")
        for layer in (defaults, for_databricks):
            reject_near_misses(layer, _DEFAULT_KEYS, problems)
            _reject_access(layer, problems)
            for kind in ("annotations", "operations"):
                for key in layer.section(kind).keys() & {"only_in", "target"}:
                    message = f"'{key}' has no meaning in project defaults."
                    problems.error(codes.UNKNOWN_KEY, layer[kind].at(key), message, "Move it to a bundle's own file.")
        self._defaults = {False: defaults, True: for_databricks.over(defaults)}

    def _read_environments(self, document: Map, problems: Problems) -> None:
        listed = document.section("environments")
        for key, relative in listed.items():
            path = self.root / relative
            if not in_use().is_file(path):
                message = f"The file of environment '{key}', {relative}, does not exist."
                problems.error(codes.UNREADABLE_FILE, listed.at(key), message, "Give its path from this file's folder.")
            elif environment := read_environment(path, self.locate(path), self.root, key, problems):
                self.environments[key] = environment
        self.default_environment = default = document.get("default_environment")
        if default is not None and default not in listed:
            advice = suggest(default, listed) or "Add it under 'environments'."
            message = f"The default environment '{default}' is not listed."
            problems.error(codes.UNKNOWN_ENVIRONMENT, document.at("default_environment"), message, advice)


def _reject_access(mapping: Map, problems: Problems) -> None:
    for key in mapping.keys() & {"access", *ACCESS_KEYS}:
        message = f"Access has no project defaults, so '{key}' would do nothing here."
        problems.error(codes.UNKNOWN_KEY, mapping.at(key), message, "Move it to each table's access file.")


class Projects:
    """The nearest project at or above each folder, each read once."""

    def __init__(self, problems: Problems, ceiling: Path | None = None) -> None:
        self._problems = problems
        self._by_folder: dict[Path, Project | None] = {ceiling.parent: None} if ceiling else {}

    def above(self, folder: Path) -> Project | None:
        if folder not in self._by_folder:
            self._by_folder[folder] = self._read(folder) or (
                None if folder == folder.parent else self.above(folder.parent)
            )
        return self._by_folder[folder]

    def _read(self, folder: Path) -> Project | None:
        files = _project_files(folder)
        if not files:
            return None
        project = Project(folder)
        if len(files) > 1:
            message = "Both project.yaml and project.yml are here."
            self._problems.error(codes.DUPLICATE_SECTION, project.locate(files[1]), message, "Keep one of them.")
        project.read(files[0], self._problems)
        return project


def _project_files(folder: Path) -> list[Path]:
    return [folder / name for name in PROJECT_FILES if in_use().exists(folder / name)]

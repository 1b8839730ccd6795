"""Loads the contracts under some paths for one environment, or reports everything wrong with them."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from reconciler.contracts.approval_scopes import without_contracts
from reconciler.contracts.bundle import Bundle, resolve_bundle
from reconciler.contracts.classification import read_rules
from reconciler.contracts.discovery import (
    CLASSIFY,
    PROJECT_FILES,
    ROLE,
    SHARED,
    STANDALONE,
    TAG,
    BundleFiles,
    find_beside,
    find_one,
    find_under,
)
from reconciler.contracts.document import Map
from reconciler.contracts.environment import OTHER_PLATFORMS, EnvironmentFile, read_environment
from reconciler.contracts.files import Files, in_use, using
from reconciler.contracts.garbage_collection import long_lived
from reconciler.contracts.governed_tags import resolve_tag
from reconciler.contracts.grants import check_removals, resolve_shared
from reconciler.contracts.keys import with_distinct_keys
from reconciler.contracts.objects import Objects
from reconciler.contracts.offboarding import Overruling, read_offboarded
from reconciler.contracts.problems import Problems
from reconciler.contracts.project import Project, Projects
from reconciler.contracts.reuse import Resolved
from reconciler.contracts.roles import RoleFile, expanded, read_role
from reconciler.contracts.scope import Scope
from reconciler.contracts.security_settings import Safeguards
from reconciler.contracts.standalone import resolve_standalone
from reconciler.contracts.structure import read_checked
from reconciler.contracts.writers import Claims, is_shared
from reconciler.model import codes
from reconciler.model.classification import Rule
from reconciler.model.contract import Contract, Declared, Desired, Environment, GrantSet
from reconciler.model.findings import Finding, Level, ReconcilerError, Source, error
from reconciler.model.guardrails import LEVELS, Guardrails
from reconciler.model.names import FullName
from reconciler.model.side_doors import side_doors_of
from reconciler.model.spelling import suggest

_NO_ENVIRONMENT = Environment()


@dataclass(frozen=True, slots=True, kw_only=True)
class Contracts(Desired):
    environment: Environment
    findings: tuple[Finding, ...]  # warnings and notes
    security_settings: Safeguards
    roots: tuple[Path, ...]  # the projects that the paths are in
    elsewhere_broken: bool  # a bundle outside the paths does not load, and so may name anything
    beside: tuple[Contract, ...] | None = None  # set if a path is one bundle in no project, so the rest is not known
    empty_paths: tuple[str, ...]
    resolved: Resolved


def load(
    paths: Sequence[str], environment: str | None = None, *, allow_empty: bool = False, with_history: bool = False
) -> Contracts:
    """Raises ReconcilerError with every error found. `with_history` is for a run that loads other commits too."""
    with using(Files()):
        return _Loader(environment, Resolved(), allow_empty=allow_empty, with_history=with_history).load(paths)


def load_snapshot(
    roots: Sequence[str], environment: str | None, files: Files, top: Path, resolved: Resolved
) -> Contracts:
    """From a commit's `files`. No project file is looked for above `top`."""
    with using(files):
        return _Loader(environment, resolved, top, with_history=True).load(roots)


def unloaded(root: Path, environment: str | None) -> Contracts:
    """Only says where the contracts are, for a run that loads them from git alone."""
    return Contracts(
        environment=Environment(environment),
        findings=(),
        security_settings={},
        roots=(root,),
        elsewhere_broken=False,
        empty_paths=(),
        resolved=Resolved(),
    )


def project_root(path: str) -> Path:
    """The folder that the sources of the contracts under `path` are relative to."""
    place = absolute(path)
    folder = place if in_use().is_folder(place) else place.parent
    return (Projects(Problems()).above(folder) or Project(folder)).root


def absolute(path: str) -> Path:
    """A project's file stands for its folder."""
    place = Path(os.path.abspath(path))  # noqa: PTH100 (resolving links would lose the project above one)
    return place.parent if place.name in PROJECT_FILES and in_use().exists(place) else place


def no_contracts(path: str) -> Finding:
    exists = bool(path) and in_use().exists(Path(path))
    what = "holds no contracts" if exists else "is not a folder, a file or a bundle's prefix"
    advice = "Give a folder with files such as orders.annotations.yaml, one such file, or its prefix."
    if path == "contracts" and not exists:
        advice = "That is the default. Give your contracts' folder, or start a project with `reconciler init`."
    elif path.endswith(".json") and path.count(".") == 1:
        advice += " A plan is saved with --out FILE, and rendered with `reconciler show FILE`."
    return error(codes.NO_CONTRACTS, f"'{path}' {what}.", advice)


class _Loader:
    def __init__(
        self,
        requested: str | None,
        resolved: Resolved,
        ceiling: Path | None = None,
        *,
        allow_empty: bool = False,
        with_history: bool,
    ) -> None:
        self._resolved = resolved
        self._requested = requested
        self._allow_empty = allow_empty or with_history
        self._with_history = with_history
        self._is_snapshot = ceiling is not None
        self._problems = Problems()
        self._projects = Projects(self._problems, ceiling)
        self._chosen: list[tuple[Environment, Source | None]] = []
        self._objects: dict[FullName, Contract] = {}
        self._shared: list[GrantSet] = []
        self._rules: list[Rule] = []
        self._roles: dict[str, RoleFile] = {}
        self._consulted: dict[Path, Project] = {}
        self._seen: set[tuple[Path, str]] = set()
        self._skipped: Counter[str] = Counter()
        self._safeguards: Safeguards = {}
        self._elsewhere: dict[FullName, Contract] = {}
        self._unheard = Problems()  # of the bundles outside the paths
        self._found = Objects(self._problems, self._unheard)
        self._beside = Objects(Problems(), Problems())  # in no project, and not under the paths
        self._empty: list[str] = []
        self._claims = Claims()

    def load(self, paths: Sequence[str]) -> Contracts:
        partly_loaded: dict[Path, Project] = {}
        roots: dict[Path, None] = {}
        for text in paths:
            path = absolute(text)
            project = self._load_path(path, text)
            roots[project.root if project.file or in_use().exists(path) or not self._empty else path] = None
            if project.root != path and (project.file or text not in self._empty):
                partly_loaded[project.root] = project
        for project in partly_loaded.values():
            self._consult_rest_of(project)
        self._objects, self._elsewhere = self._found.settled()
        for platform, count in self._skipped.items():
            self._problems.note(codes.OTHER_PLATFORM, None, f"Skipped {count} bundle(s) under contracts/{platform}.")
        environment, projects = self._chosen[0][0] if self._chosen else _NO_ENVIRONMENT, list(self._consulted.values())
        ignore = tuple(_renamed(glob, environment) for project in projects for glob in project.ignore)
        for role in self._roles.values():
            self._shared += expanded(role, {**self._elsewhere, **self._objects} if role.where else {}, ignore)
        role_tags = frozenset(key for role in self._roles.values() if role.where for key, _ in role.where.tags)
        offboarded = read_offboarded((n for each in projects for n in each.offboarded), environment, self._problems)
        if offboarded:
            self._overrule(offboarded)
        self._check_across_files()
        if self._problems.error_count:
            raise ReconcilerError(*self._problems.findings())
        for finding in without_contracts(environment.approval.scopes, self._objects | self._elsewhere, self._shared):
            self._problems.add(finding)
        beside = tuple(self._beside.settled()[1].values())
        return Contracts(
            objects=tuple(self._objects[name] for name in sorted(self._objects)),
            elsewhere=self._elsewhere,
            grant_sets=tuple(self._shared),
            ignore=ignore,
            rules=tuple(dict.fromkeys(sorted(self._rules, key=lambda rule: rule.source[:2]))),
            offboarded=offboarded,
            shares_metastore=is_shared(environment, projects),
            written_by_others=self._claims.of_others(environment),
            guardrails=_guardrails(projects, environment, [*self._objects, *self._elsewhere]),
            environment=replace(environment, role_tags=role_tags),
            findings=self._problems.findings(),
            security_settings=self._safeguards,
            roots=tuple(roots),
            elsewhere_broken=bool(self._unheard.error_count),
            beside=None if all(each.file for each in partly_loaded.values()) else beside,
            empty_paths=tuple(self._empty),
            resolved=self._resolved,
        )

    def _overrule(self, offboarded: Mapping[str, Declared[str]]) -> None:
        here, elsewhere = Overruling(offboarded, self._problems), Overruling(offboarded, self._unheard)
        self._objects = {name: here.contract(each) for name, each in self._objects.items()}
        self._elsewhere = {name: elsewhere.contract(each) for name, each in self._elsewhere.items()}
        self._shared = [(here if each.in_scope else elsewhere).grant_set(each) for each in self._shared]

    def _check_across_files(self) -> None:
        self._claims.check(self._problems)
        self._objects |= with_distinct_keys(self._objects, self._elsewhere, self._problems)
        for grant_set in self._shared:
            # As with a glob, an object's own `remove` is an exception to a role, unless it names a whole container.
            named = (name for name in grant_set.named if name.is_container or not grant_set.role)
            for own in filter(None, map(self._objects.get, named)):
                check_removals(grant_set.grants, own.access.removed_grants if own.access else (), self._problems)
        # These open tables whose own bundles, and the masks in them, may be among the broken.
        if any(grant_set.in_scope for grant_set in self._shared) or any(name.is_container for name in self._objects):
            for finding in self._unheard.findings():
                if finding.level is Level.ERROR:
                    self._problems.add(finding)

    def _load_path(self, path: Path, text: str) -> Project:
        is_folder = in_use().is_folder(path)
        folder = path if is_folder else path.parent
        outer = self._projects.above(folder) or Project(folder)
        errors_before = self._problems.error_count
        locate = partial(self._locate, outer)
        if is_folder:
            bundles = [found for found in find_under(path, locate, self._problems) if found.describes_anything]
        else:
            bundles = list(filter(None, [find_one(path, locate, self._problems)]))
        if not bundles and self._problems.error_count == errors_before:
            is_project = outer.file is not None and outer.root == path
            if is_project:
                self._problems.add(replace(no_contracts(text), level=Level.WARNING))
            else:
                self._empty.append(text)
            if self._allow_empty or is_project:
                self._settle_on(self._environment_of(BundleFiles(folder, ""), outer, self._problems), outer)
            else:
                self._problems.add(no_contracts(text))
        with long_lived(len(bundles)):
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
        self._settle_on(chosen, project)
        if platform:
            self._skipped[platform] += 1
            return
        scope = _scope(project, chosen, self._problems)
        self._load_shared(files, project, scope, in_scope=True)
        self._found.add(Bundle(files, project, scope, in_scope=True), self._contracts_of(files, project, scope))

    def _contracts_of(self, files: BundleFiles, project: Project, scope: Scope) -> list[Contract]:
        if not (self._with_history or scope.environment.ledger):  # a ledger names a base
            return _resolve(files, project, scope)
        return self._resolved.or_else(_resolve, files, project, scope, afresh=not self._is_snapshot)

    def _load_shared(self, files: BundleFiles, project: Project, scope: Scope, *, in_scope: bool) -> None:
        def read(kind: str) -> Map | None:
            path = files.files.get(kind)
            document = read_checked(path, project.locate(path), kind, scope.problems) if path else None
            return document if document is not None and scope.includes(document) else None

        self._claims.add(files, project)
        if document := read(SHARED):
            self._shared.append(replace(resolve_shared(document, scope), in_scope=in_scope))
        if (document := read(CLASSIFY)) is not None:
            self._rules += read_rules(document, scope, in_scope=in_scope)
        if (document := read(ROLE)) is not None:
            role = read_role(files.prefix, document, scope, in_scope=in_scope)
            if (other := self._roles.setdefault(role.name, role)) is not role:
                message = f"The role {role.name} is also at {other.source.path}."
                scope.problems.error(codes.DUPLICATE_SECTION, role.source, message, "Give each file a name of its own.")

    def _consult_rest_of(self, project: Project) -> None:
        """A bundle outside the paths is not changed or judged, unless it is for an object in them."""
        listing, others = Problems(), []
        for files in self._other_bundles(project, listing):
            own = Problems()
            scope = _scope(project, self._environment_of(files, project, own), own)
            bundle, contracts = Bundle(files, project, scope, in_scope=False), self._contracts_of(files, project, scope)
            others.append((bundle, contracts))
            if project.file is None:
                self._beside.add(bundle, self._found.add_if_shared(bundle, contracts))
                continue
            self._found.add(bundle, contracts)
            # Always judged: were it left out, its grants would pass for unmanaged and might be revoked.
            self._load_shared(files, project, replace(scope, problems=self._problems), in_scope=False)
            for finding in own.findings():
                self._unheard.add(finding)
        self._found.hear_if_shared(others, listing, project.root)

    def _other_bundles(self, project: Project, listing: Problems) -> Iterator[BundleFiles]:
        """With no project file the root may be any folder, so it is walked only if its commits are too."""
        unheard = self._unheard if project.file else Problems()
        owners, root, is_walked = Projects(unheard), project.root, project.file or self._with_history

        def is_ours(folder: Path) -> bool:
            return not project.other_platform(folder) and (owners.above(folder) or project).root == root

        for files in (find_under if is_walked else find_beside)(root, project.locate, found := Problems()):
            if (files.folder, files.prefix) not in self._seen and is_ours(files.folder):
                self._seen.add((files.folder, files.prefix))
                yield files
        for finding in found.findings():
            unheard.add(finding)
            if is_ours((root / finding.source.file).parent) if finding.source else project.file:
                listing.add(finding)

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
            known = f"The project's environments are: {', '.join(project.environments)}."
            none = "List it under 'environments' in project.yaml, or leave out --env."
            advice = suggest(name, project.environments) or (known if project.environments else none)
            source = project.locate(project.file) if project.file else None
            problems.error(codes.UNKNOWN_ENVIRONMENT, source, f"There is no environment '{name}'.", advice)
        return None

    def _check_seeds(self, environments: Sequence[EnvironmentFile | None]) -> None:
        """A commit's snapshot holds only contracts."""
        for each in filter(None, () if self._is_snapshot else environments):
            if each.seed and not os.path.lexists(each.settings.sandbox_seed or ""):
                message, advice = (
                    f"The seed {each.seed.value} does not exist.",
                    "Give its path from the project's folder.",
                )
                self._problems.error(codes.UNREADABLE_FILE, each.seed.source, message, advice)

    def _settle_on(self, chosen: EnvironmentFile | None, project: Project) -> None:
        self._safeguards |= project.security_settings
        self._consulted[project.root] = project
        settings, source = (chosen.settings, chosen.source) if chosen else (_NO_ENVIRONMENT, None)
        if any(settings is earlier or settings == earlier for earlier, _ in self._chosen):
            return
        self._chosen.append((settings, source))
        self._check_seeds([chosen, *project.environments.values()])
        if chosen is not None:
            self._safeguards |= chosen.security_settings
            if chosen.adapter in OTHER_PLATFORMS:
                message = f"The environment '{settings.name}' is for {chosen.adapter}, and only Databricks is governed."
                self._problems.error(codes.BAD_VALUE, source, message, "Choose another with --env.")
        if len(self._chosen) > 1:
            places = [where.path if where else "none" for _, where in (self._chosen[0], self._chosen[-1])]
            message = f"A run has one environment, but the bundles resolve to different ones: {' and '.join(places)}."
            advice = "Choose one with --env, or run them apart."
            self._problems.error(codes.MIXED_ENVIRONMENTS, source or self._chosen[0][1], message, advice)


def _resolve(files: BundleFiles, project: Project, scope: Scope) -> list[Contract]:
    others = [(files.files[kind], of) for kind, of in STANDALONE.items() if kind in files.files]
    found = [resolve_bundle(files, project, scope), *(resolve_standalone(*each, project, scope) for each in others)]
    found += [resolve_tag(files.files[TAG], project, scope)] if TAG in files.files else []
    return [contract for contract in found if contract]


def _guardrails(projects: Sequence[Project], environment: Environment, names: Sequence[FullName]) -> Guardrails:
    """Of several projects' levels for one rule, the strictest counts."""
    levels = sorted(
        (pair for each in projects for pair in each.guardrails.levels.items()), key=lambda pair: LEVELS.index(pair[1])
    )
    waivers = (waiver for each in projects for waiver in each.guardrails.waivers)
    renamed = tuple(replace(each, securable=_renamed(each.securable, environment)) for each in waivers)
    side_doors = side_doors_of(name.type for name in names).union(*(each.guardrails.side_doors for each in projects))
    return Guardrails(dict(levels), renamed, side_doors=side_doors)


def _renamed(glob: str, environment: Environment) -> str:
    catalog, dot, rest = glob.lower().partition(".")
    return (environment.catalogs or {}).get(catalog, catalog) + dot + rest


def _scope(project: Project, chosen: EnvironmentFile | None, problems: Problems) -> Scope:
    active = chosen.names if chosen else frozenset()
    listed = frozenset[str]().union(*(environment.names for environment in project.environments.values()))
    known = listed | active if listed and not project.damaged else frozenset()
    return Scope(chosen.settings if chosen else _NO_ENVIRONMENT, active, known, problems)

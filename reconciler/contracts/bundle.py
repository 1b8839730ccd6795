"""Puts a bundle's files together into the contract of one table."""

import re
from dataclasses import dataclass

from reconciler.contracts.access import resolve_access
from reconciler.contracts.annotations import resolve_annotations
from reconciler.contracts.discovery import COMPANIONS, BundleFiles
from reconciler.contracts.document import Map
from reconciler.contracts.feed import resolve_feed
from reconciler.contracts.ingestion import check_ingestion_keys
from reconciler.contracts.operations import resolve_operations
from reconciler.contracts.parsing import read_document
from reconciler.contracts.problems import Problems
from reconciler.contracts.project import Project
from reconciler.contracts.quality import Surroundings, resolve_quality
from reconciler.contracts.scope import Scope
from reconciler.contracts.structure import checked
from reconciler.model import codes
from reconciler.model.contract import Annotations, Contract
from reconciler.model.findings import Source
from reconciler.model.names import FullName
from reconciler.model.securables import SecurableType
from reconciler.model.spelling import near_miss

_INLINE_SECTIONS = ("annotations", "operations", "access")
_TARGET_PARTS = ("catalog", "schema", "table")
_VERSION = re.compile(r"\d+\.\d+\.\d+")


@dataclass(frozen=True, slots=True)
class Bundle:
    """With all that it is read by."""

    files: BundleFiles
    project: Project
    scope: Scope
    in_scope: bool  # whether it is under the paths


@dataclass(frozen=True, slots=True)
class _Sections:
    by_kind: dict[str, Map]
    intact: bool


def resolve_bundle(files: BundleFiles, project: Project, scope: Scope) -> Contract | None:
    """None if the bundle names no table, which is then an error, or has no part for this environment."""
    problems = scope.problems
    read, sections = sections_of(files, project, scope)
    if not sections:
        return None
    defaults = project.defaults_for(files.folder)
    target = _target(read.by_kind, defaults, scope, intact=read.intact and not project.damaged)

    empty = Map(next(iter(sections.values())).source)
    merged = sections.get("annotations", empty).over(defaults.section("annotations"))
    ignored = {"annotations"} if merged.get("policy") == "ignore" else set()
    annotations = Annotations() if ignored else resolve_annotations(merged, scope, intact=read.intact)
    access = (
        resolve_access(sections["access"], scope, SecurableType.TABLE, intact=read.intact)
        if "access" in sections
        else None
    )
    if "access" in sections and access is None:
        ignored.add("access")
    operations = resolve_operations(sections.get("operations", empty), defaults.section("operations"), problems)
    metadata = read_metadata(sections, problems)
    ingestion, sla = sections.get("ingestion", empty), operations.get("freshness_sla_minutes")
    freshness = (sla, _sla_source(sections.get("operations", empty))) if isinstance(sla, int) else None
    around = surroundings(read.by_kind, defaults, freshness)
    quality = resolve_quality(ingestion, sections.get("quality", empty), around, scope, intact=read.intact)
    return target and Contract(
        *target,
        annotations,
        access,
        operations=operations,
        metadata=metadata,
        ignored=frozenset(ignored),
        quality=quality,
        feeds=(resolve_feed(ingestion, defaults, quality),),
    )


def sections_of(files: BundleFiles, project: Project, scope: Scope) -> tuple[_Sections, dict[str, Map]]:
    """All that are written, and those that apply in this environment."""
    read = _read_sections(files, project, scope.problems)
    return read, {kind: part for kind, part in read.by_kind.items() if kind == "ingestion" or scope.includes(part)}


def surroundings(written: dict[str, Map], defaults: Map, freshness: tuple[int, Source] | None) -> Surroundings:
    """Whatever `only_in` says: a column is personal in every environment."""
    empty = Map(defaults.source)
    described = written.get("annotations", empty).over(defaults.section("annotations"))
    return Surroundings(described, written.get("access", empty), freshness)


def _sla_source(operations: Map) -> Source:
    return (operations.section("operations") or operations).at("freshness_sla_minutes")


def _read_sections(files: BundleFiles, project: Project, problems: Problems) -> _Sections:
    errors_before = problems.error_count
    sections: dict[str, Map] = {}
    for kind in ("ingestion", *COMPANIONS):
        path = files.files.get(kind)
        document = None if path is None else read_document(path, project.locate(path), problems)
        if document is not None and kind == "operations" and _is_wrapped_operations(document):
            advice = "Remove that line, and move its fields to the top of the file."
            problems.error(codes.UNKNOWN_KEY, document.at(kind), "The file is wrapped in 'operations:'.", advice)
        elif document is not None and (valid := checked(document, kind, problems)) is not None:
            sections[kind] = valid
    if ingestion := sections.get("ingestion"):
        check_ingestion_keys(ingestion, problems)
        for kind in _INLINE_SECTIONS:
            if kind in ingestion and kind in files.files:
                message = f"'{kind}' is both inline in {files.files['ingestion'].name} and in {files.files[kind].name}."
                problems.error(codes.DUPLICATE_SECTION, ingestion.at(kind), message, "Keep it in one place.")
            elif kind in ingestion:
                sections[kind] = ingestion[kind]
    return _Sections(sections, intact=problems.error_count == errors_before)


def _is_wrapped_operations(document: Map) -> bool:
    """`operations:` may nest the other fields only beside `ownership:`."""
    return "operations" in document and "ownership" not in document


def _target(sections: dict[str, Map], defaults: Map, scope: Scope, *, intact: bool) -> tuple[FullName, Source] | None:
    root = sections.get("ingestion")
    targets = [section.section("target") for section in sections.values()]
    # The ingestion file names the table; without one, the companions name it between them.
    naming = targets[:1] if root is not None else targets
    given = {part: (held[part], held.at(part)) for held in reversed(naming) for part in _TARGET_PARTS if part in held}
    layer = root.get("layer", "bronze") if root else "bronze"
    parts = {**default_parts(defaults, layer), **given}
    layers = defaults.section("schemas")
    if root and "schema" not in given and layer not in layers and (meant := near_miss(layer, layers)):
        message = f"The project's defaults have no schema for the layer '{layer}'."
        scope.problems.warning(codes.BAD_VALUE, root.at("layer"), message, f"Did you mean '{meant}'?")

    if missing := [part for part in _TARGET_PARTS if part not in parts]:
        if intact:
            message = f"The bundle does not say which {' or '.join(missing)} it is for."
            advice = "Set target: {catalog, schema, table}. project.yaml's defaults can give the first two."
            scope.problems.error(codes.NO_TARGET, targets[0].source, message, advice)
        return None
    for target in targets:
        for part in _TARGET_PARTS:
            value, source = parts[part]
            if intact and target.get(part, value).lower() != value.lower():
                message = f"The target's {part} is '{target[part]}' here, but '{value}' at {source.path}."
                scope.problems.error(codes.TARGET_MISMATCH, target.at(part), message, "Make them agree.")
    if [part for part in _TARGET_PARTS if not scope.check_object_name(*parts[part])]:
        return None
    catalog, schema, table = (parts[part][0].lower() for part in _TARGET_PARTS)
    return FullName(scope.catalog(catalog, parts["catalog"][1]), schema, table), parts["table"][1]


def default_parts(defaults: Map, layer: str) -> dict[str, tuple[str, Source]]:
    schemas = defaults.section("schemas")
    candidates = {
        "catalog": [(defaults, "catalog")],
        "schema": [(schemas, layer), (schemas, "default"), (defaults, "schema")],
    }
    return {
        part: (holder[key], holder.at(key))
        for part, places in candidates.items()
        for holder, key in reversed(places)
        if key in holder
    }


def read_metadata(sections: dict[str, Map], problems: Problems) -> dict[str, Map]:
    metadata = {kind: section["_metadata"] for kind, section in sections.items() if section.get("_metadata")}
    versions = [
        (found["contract_version"], found.at("contract_version"))
        for found in metadata.values()
        if found.get("contract_version") is not None
    ]
    for version, source in versions:
        if not _VERSION.fullmatch(version):
            message = f"The contract version {version!r} is not MAJOR.MINOR.PATCH."
            problems.warning(codes.CONTRACT_VERSION, source, message, "Write it like 1.0.0.")
        if version != versions[0][0]:
            message = f"The contract version is {version!r} here, but {versions[0][0]!r} at {versions[0][1]}."
            problems.warning(codes.CONTRACT_VERSION, source, message, "Give a bundle's files one version.")
    return metadata

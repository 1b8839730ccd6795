"""The steps of `import`: read the catalog, and write contracts without losing what the project has."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from reconciler.contracts import Contracts, load
from reconciler.contracts.discovery import PROJECT_FILES, TAG
from reconciler.contracts.loader import absolute, project_root
from reconciler.engine.target import Connect, OpenTarget
from reconciler.importing import yaml_text
from reconciler.importing.documents import Importer
from reconciler.importing.file_names import path_of
from reconciler.importing.gathering import Gathered, gather
from reconciler.importing.governed_tags import tag_documents
from reconciler.importing.saving import save_all
from reconciler.kinds import checked_only
from reconciler.model import codes
from reconciler.model.changes import Kind, Section
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level, ReconcilerError, Source, error
from reconciler.model.names import FullName
from reconciler.model.state import LiveObject
from reconciler.planning.required_privileges import written_kinds

_PROJECT = "# Every file below names its whole target, so nothing here is required.\n"


class ImportResult(NamedTuple):
    opened: OpenTarget
    objects: list[FullName]
    files: dict[Path, bool]  # False for one that already said the same
    findings: list[Finding]


class Destination(NamedTuple):
    """The folder to write in, and the project that it is in."""

    out: Path
    contracts: Contracts
    claimed: dict[FullName, Contract]
    has_project: bool

    @classmethod
    def at(cls, out: Path, env: str | None) -> "Destination":
        root = project_root(str(out / "any"))  # the folder need not be there yet
        has_project = any(os.path.lexists(root / name) for name in PROJECT_FILES)
        existing = load([str(root if has_project else out)], env, allow_empty=True)
        return cls(out, existing, {contract.name: contract for contract in existing.objects}, has_project)

    def bundle_elsewhere(self, name: FullName) -> Source | None:
        """Where its contract is, unless it is where an import would write it."""
        if (own := self.claimed.get(name)) is None:
            return None
        file, ours = (
            absolute(f"{own.source.root or '.'}/{own.source.file}"),
            absolute(str(self.out / path_of(name, ""))),
        )
        is_ours = file.parent == ours.parent and file.name.split(".")[0] == ours.name.split(".")[0]
        return None if is_ours and file.suffix == ".yaml" else own.source

    def project_file(self, name: str) -> dict[Path, str]:
        return {} if self.has_project else {self.out / PROJECT_FILES[0]: _PROJECT + yaml_text.dump({"name": name})}


def import_contracts(
    asked: Sequence[tuple[str, ...] | FullName],
    kinds: set[Kind],
    exclude: tuple[str, ...],
    out: Path,
    env: str | None,
    connect: Connect,
    *,
    force: bool,
) -> ImportResult:
    destination = Destination.at(out, env)
    existing = destination.contracts
    importer = Importer(existing.environment, kinds)
    with connect(existing.environment) as opened:
        gathered, found = gather(opened.workspace.reader, asked, kinds, exclude)
        users = [actual for actual, _ in gathered if Kind.GOVERNED_TAG in kinds]
        tags = tag_documents(opened.workspace.reader, users, importer, {each.name for each in existing.objects})
    by_object = dict(_files(gathered, importer, destination))
    by_object |= {name: {out / path_of(name, TAG): yaml_text.dump(document)} for name, document in tags.items()}
    files = {path: text for own in by_object.values() for path, text in own.items()}
    files |= destination.project_file(asked[0][0] or "governance") if files else {}
    written = set(save_all(files, force=force))
    return ImportResult(
        opened, list(by_object), {path: path in written for path in files}, [*found, *importer.findings]
    )


def _files(
    gathered: Iterable[Gathered], importer: Importer, destination: Destination
) -> Iterator[tuple[FullName, dict[Path, str]]]:
    out, existing, claimed, _ = destination
    for actual, signature in gathered:
        name, own = actual.name, claimed.get(actual.name)
        if own and (".ingestion." in Path(own.source.file).name or destination.bundle_elsewhere(name)):
            message = f"It already has a contract, at {own.source.path}, and is left as it is."
            importer.findings.append(Finding(codes.HAS_CONTRACT, Level.NOTE, message, securable=name))
            continue
        files = {}
        for kind, document in importer.documents(_without_grant_sets(actual, existing), signature).items():
            path = out / path_of(name, kind)
            is_asked = any(_belongs(each, kind) for each in importer.kinds)
            if len(document) > 1 or (is_asked and path.exists()):
                _refuse_loss(own, kind, actual, importer)
                files[path] = yaml_text.dump(document)
        if files:
            yield name, files


def _without_grant_sets(actual: LiveObject, existing: Contracts) -> LiveObject:
    """A copy in the table's own file would outlive the grants file's line, and its expiry."""
    shared = {
        g.identity
        for grant_set in existing.grant_sets
        if grant_set.reaches(actual.name, existing.ignore)
        for g in grant_set.grants
    }
    return replace(actual, grants=tuple(grant for grant in actual.grants or () if grant.identity not in shared))


def _refuse_loss(own: Contract | None, file_kind: str, actual: LiveObject, importer: Importer) -> None:
    """A file is written whole, and with a base a grant that drops out of it is revoked."""
    read = set(importer.kinds) - ({Kind.POLICY} if actual.policies is None else set())
    read -= {Kind.WORKSPACE} if actual.workspaces is None else set()
    read -= set() if actual.tags_read else {Kind.TAG}
    checked = checked_only.declared(own) if own else {}
    lost = [
        kind
        for kind in ({**written_kinds(own), **checked} if own else ())
        if kind not in read and _belongs(kind, file_kind)
    ]
    if own and lost:
        kinds = " and ".join(kind.plural for kind in lost)
        message = f"The contract of {own.name.label} has {kinds}, which this import lacks."
        advice = "Nothing was written. Import those too, or leave the object out with --exclude."
        raise ReconcilerError(error(codes.FILE_EXISTS, message, advice, own.source))


def _belongs(kind: Kind, file_kind: str) -> bool:
    return file_kind not in ("annotations", "access") or (kind.section is Section.ANNOTATIONS) == (
        file_kind == "annotations"
    )

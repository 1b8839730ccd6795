"""`reconciler import`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from reconciler.cli.options import Env, ExitCode, Format, Output, SandboxFile
from reconciler.cli.output import emit
from reconciler.cli.target import open_target
from reconciler.contracts import Contracts, load
from reconciler.contracts.discovery import PROJECT_FILES
from reconciler.contracts.loader import absolute, project_root
from reconciler.formats.documents import new_document
from reconciler.importing import yaml_text
from reconciler.importing.documents import Importer
from reconciler.importing.file_names import path_of
from reconciler.importing.gathering import Gathered, gather
from reconciler.importing.saving import save_all
from reconciler.model import codes
from reconciler.model.changes import Kind
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level, ReconcilerError, error, is_complete
from reconciler.model.names import FullName, name_parts
from reconciler.model.spelling import suggest
from reconciler.model.state import LiveObject
from reconciler.planning.required_privileges import declared_kinds
from reconciler.reports import findings
from reconciler.reports.terminal import Line

_IMPORTED = [kind for kind in Kind if kind.is_written and kind is not Kind.CONSTRAINT]
_KIND_BY_WORD = {word: kind for kind in _IMPORTED for word in (kind.value, kind.plural)}
_OFFERED = [kind.plural for kind in _IMPORTED]
_IN_ANNOTATIONS = {Kind.COMMENT, Kind.TAG}
_PROJECT = "# Every file below names its whole target, so nothing here is required.\n"


def import_(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="A catalog, a schema, or an object in one.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new project's folder, or one in a project.")],
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="KINDS", help=f"With commas, some of: {', '.join(_OFFERED)}."),
    ] = None,
    exclude: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Objects to leave out. Repeatable.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite files that differ. Never project.yaml.")] = False,
    env: Env = None,
    sandbox: SandboxFile = None,
    output: Output = Format.TEXT,
) -> ExitCode:
    """Write contracts from what Unity Catalog holds today. Writes nothing to it."""
    asked, kinds = list(map(_path, names)), _kinds(only)
    if os.path.lexists(out) and not out.is_dir():
        raise ReconcilerError(error(codes.USAGE, f"{out} is not a folder.", "Choose another --out."))
    root = project_root(str(out / "any"))  # the folder need not be there yet
    has_project = any(os.path.lexists(root / name) for name in PROJECT_FILES)
    existing = load([str(root if has_project else out)], env, allow_empty=True)
    with open_target(existing.environment, sandbox) as opened:
        gathered, found = gather(opened.workspace.reader, asked, kinds, tuple(exclude or ()))
    importer = Importer(kinds, existing.environment)
    by_object = dict(_files(gathered, importer, existing, out))
    files = {path: text for own in by_object.values() for path, text in own.items()}
    if files and not has_project:
        files[out / PROJECT_FILES[0]] = _PROJECT + yaml_text.dump({"name": asked[0][0]})
    written = set(save_all(files, force=force))
    found += importer.findings
    document = new_document(
        "import",
        found,
        complete=is_complete(found),
        target=asdict(opened.target),
        connection=asdict(opened.connection),
        files=[{"path": path.as_posix(), "written": path in written} for path in files],
    )
    heading = findings.heading("Import from", opened.target, opened.connection)
    emit(output, document, [heading, *_lines(found, list(by_object), len(written), len(files), out)])
    return ExitCode.OK if is_complete(found) else ExitCode.FAILED


def _path(text: str) -> tuple[str, ...]:
    parts = name_parts(text)
    if len(parts) > 3 or not all(parts) or "${" in text:
        raise ReconcilerError(
            error(codes.USAGE, f"{text!r} is no name.", "Write catalog, catalog.schema or all three.")
        )
    return parts


def _kinds(only: Sequence[str] | None) -> set[Kind]:
    words = [word.strip().lower() for text in only or [",".join(_IMPORTED)] for word in text.split(",")]
    for word in words:
        if word not in _KIND_BY_WORD:
            advice = suggest(word, _OFFERED) or f"The kinds are: {', '.join(_OFFERED)}."
            raise ReconcilerError(error(codes.USAGE, f"--only does not know the kind {word!r}.", advice))
    return {_KIND_BY_WORD[word] for word in words}


def _files(
    gathered: Iterable[Gathered], importer: Importer, existing: Contracts, out: Path
) -> Iterator[tuple[FullName, dict[Path, str]]]:
    claimed = {contract.name: contract for contract in existing.objects}
    for actual, signature in gathered:
        name, prefix = actual.name, out / path_of(actual.name, "")
        own = claimed.get(name)
        if own and not _is_bundle(absolute(f"{own.source.root or '.'}/{own.source.file}"), prefix):
            message = f"It already has a contract, at {own.source.path}, and is left as it is."
            importer.findings.append(Finding(codes.HAS_CONTRACT, Level.NOTE, message, securable=name))
            continue
        files = {}
        for kind, document in importer.documents(_less_shared(actual, existing), signature).items():
            path = out / path_of(name, kind)
            is_asked = any(_belongs(each, kind) for each in importer.kinds)
            if len(document) > 1 or (is_asked and path.exists()):
                _refuse_loss(own, kind, actual, importer)
                files[path] = yaml_text.dump(document)
        if files:
            yield name, files


def _less_shared(actual: LiveObject, existing: Contracts) -> LiveObject:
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
    lost = [kind for kind in (declared_kinds(own) if own else ()) if kind not in read and _belongs(kind, file_kind)]
    if own and lost:
        kinds = " and ".join(kind.plural for kind in lost)
        message = f"The contract of {own.name.label} has {kinds}, which this import lacks."
        advice = "Nothing was written. Import those too, or leave the object out with --exclude."
        raise ReconcilerError(error(codes.FILE_EXISTS, message, advice, own.source))


def _belongs(kind: Kind, file_kind: str) -> bool:
    return file_kind not in ("annotations", "access") or (kind in _IN_ANNOTATIONS) == (file_kind == "annotations")


def _is_bundle(file: Path, prefix: Path) -> bool:
    if ".ingestion." in file.name:
        return False
    ours = absolute(str(prefix))
    return file.parent == ours.parent and file.suffix == ".yaml" and file.name.split(".")[0] == ours.name.split(".")[0]


def _lines(found: Sequence[Finding], names: Sequence[FullName], written: int, files: int, out: Path) -> Iterator[Line]:
    for name, own in findings.by_object(found).items():
        yield [(name.label, "bold")]
        yield from findings.under_object(own)
    yield from findings.about_the_run(found)
    yield []
    same = f", and {files - written:,} already said the same" if files > written else ""
    yield [(f"Imported {findings.objects(names)}: wrote {findings.count(written, 'file')} in {out}{same}.", "bold")]
    yield from findings.incomplete(found)

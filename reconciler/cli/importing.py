"""`reconciler import`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from reconciler.cli.options import TYPED_NAMES, Env, ExitCode, Format, Output, SandboxFile
from reconciler.cli.output import emit
from reconciler.cli.target import connecting_to
from reconciler.dbt.manifest import read_manifest
from reconciler.engine.converting import Converted, Converter, convert
from reconciler.engine.importing import import_contracts
from reconciler.formats.documents import new_document
from reconciler.importing.drafts import Choices, PiiLabel
from reconciler.importing.naming import Naming
from reconciler.model import codes
from reconciler.model.changes import Kind, Section
from reconciler.model.findings import Finding, Level, ReconcilerError, error, is_complete
from reconciler.model.names import FullName, name_parts, typed_name
from reconciler.model.spelling import near_miss, suggest
from reconciler.model.tags import SENSITIVITIES
from reconciler.reports import findings
from reconciler.reports.terminal import Line

_IMPORTED = [kind for kind in Kind if kind.section in (Section.ANNOTATIONS, Section.ACCESS)]
_KIND_BY_WORD = {word: kind for kind in _IMPORTED for word in (kind.value, kind.plural)}
_CONVERTED = (Kind.COMMENT, Kind.TAG, Kind.GRANT, Kind.ROW_FILTER, Kind.MASK, Kind.OWNER)
_CONVERTED_BY_WORD = {word: kind for word, kind in _KIND_BY_WORD.items() if kind in _CONVERTED}
_CONVERTED_BY_WORD["quality"] = Kind.CONSTRAINT
_CONVERTED_WORDS = ", ".join([*(kind.plural for kind in _CONVERTED), "quality"])
_OFFERED = [kind.plural for kind in _IMPORTED]


class SourceFormat(StrEnum):
    DBT = "dbt"
    ODCS = "odcs"


def _from(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="With --from")


def import_(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME...", help=f"A catalog, a schema, or an object in one. {TYPED_NAMES} With --from, the files."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new project's folder, or one in a project.")],
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KINDS",
            help=f"With commas, some of: {', '.join(_OFFERED)}. With --from: {_CONVERTED_WORDS}.",
        ),
    ] = None,
    exclude: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Objects to leave out. Repeatable.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite files that differ. Never project.yaml.")] = False,
    source: Annotated[SourceFormat | None, _from("Read a dbt manifest or ODCS contracts, offline.", "--from")] = None,
    check: Annotated[bool, _from("Write nothing, and exit 2 if the files are stale.", "--check")] = False,
    pii: Annotated[
        list[str] | None,
        _from("A column's label that means PII, as KEY[=VALUE][:SENSITIVITY]. Repeatable.", metavar="LABEL"),
    ] = None,
    sources: Annotated[bool, _from("dbt: import the sources too.", "--sources")] = False,
    server: Annotated[str | None, _from("ODCS: the server that names the catalog and schema.", metavar="NAME")] = None,
    catalog: Annotated[str | None, _from("ODCS: the catalog, in place of the server's.", metavar="NAME")] = None,
    schema: Annotated[str | None, _from("ODCS: the schema, in place of the server's.", metavar="NAME")] = None,
    role: Annotated[
        list[str] | None, _from("ODCS: grant a role's access to this principal. Repeatable.", metavar="ROLE=PRINCIPAL")
    ] = None,
    env: Env = None,
    sandbox: SandboxFile = None,
    output: Output = Format.TEXT,
) -> ExitCode:
    """Write contracts from Unity Catalog, dbt or ODCS.

    Writes nothing to the catalog.
    """
    if os.path.lexists(out) and not out.is_dir():
        raise ReconcilerError(error(codes.USAGE, f"{out} is not a folder.", "Choose another --out."))
    of_odcs = {"--server": server, "--catalog": catalog, "--schema": schema, "--role": role}
    _refuse_unless(source is not None, "--from", {"--check": check, "--pii": pii})
    _refuse_unless(source is SourceFormat.DBT, "--from dbt", {"--sources": sources})
    _refuse_unless(source is SourceFormat.ODCS, "--from odcs", of_odcs)
    if source is not None:
        kinds = _kinds(only, _CONVERTED_BY_WORD)
        choices = Choices(kinds, tuple(map(_label, pii or ())), sources, server, catalog, schema, _roles(role or ()))
        result = convert(
            partial(_read, source, names), choices, tuple(exclude or ()), out, env, force=force, check=check
        )
        return _report(source, result, out, output, check=check)
    asked, kinds = [typed_name(name) or path_named(name) for name in names], _kinds(only, _KIND_BY_WORD)
    opened, objects, files, found = import_contracts(
        asked, kinds, tuple(exclude or ()), out, env, connecting_to(sandbox), force=force
    )
    document = new_document(
        "import",
        found,
        complete=is_complete(found),
        target=asdict(opened.target),
        connection=asdict(opened.connection),
        files=[{"path": path.as_posix(), "written": written} for path, written in files.items()],
    )
    heading = findings.heading("Import from", opened.target, opened.connection)
    emit(output, document, [heading, *_lines(found, objects, sum(files.values()), len(files), out)])
    return ExitCode.OK if is_complete(found) else ExitCode.FAILED


def _refuse_unless(is_allowed: bool, needed: str, given: Mapping[str, object]) -> None:
    if not is_allowed and (flag := next((flag for flag, value in given.items() if value), None)):
        raise ReconcilerError(error(codes.USAGE, f"{flag} is only for import {needed}.", "Leave it out."))


def _read(source: SourceFormat, files: Sequence[str], naming: Naming, choices: Choices) -> Converter:
    # Imported here, so that other commands do not pay for them at start-up.
    from reconciler.dbt.importing import DbtImport
    from reconciler.odcs.importing import OdcsImport

    if source is SourceFormat.ODCS:
        return OdcsImport(list(map(Path, dict.fromkeys(files))), naming, choices)
    if len(files) > 1:
        raise ReconcilerError(error(codes.USAGE, "--from dbt reads one manifest.", "Import each on its own."))
    return DbtImport(read_manifest(Path(files[0])), naming, choices)


def _label(text: str) -> PiiLabel:
    rest, _, last = text.rpartition(":")
    label, sensitivity = (rest, last.lower()) if rest and last.lower() in SENSITIVITIES else (text, None)
    key, _, value = label.partition("=")
    if not key or (rest and not sensitivity and near_miss(last, SENSITIVITIES)):
        advice = f"Write KEY, KEY=VALUE or KEY=VALUE:SENSITIVITY. The sensitivities are {', '.join(SENSITIVITIES)}."
        raise ReconcilerError(error(codes.USAGE, f"--pii cannot read {text!r}.", advice))
    return PiiLabel(key, value or None, sensitivity)


def _roles(given: Sequence[str]) -> dict[str, str]:
    roles: dict[str, str] = {}
    for text in given:
        role, _, principal = text.partition("=")
        if not (role and principal) or roles.setdefault(role, principal) != principal:
            raise ReconcilerError(error(codes.USAGE, f"--role cannot take {text!r}.", "Give each ROLE=PRINCIPAL once."))
    return roles


def _report(source: SourceFormat, result: Converted, out: Path, output: Format, *, check: bool) -> ExitCode:
    tables, files, deleted, found = result
    has_failed = any(each.level is Level.ERROR and each.code != codes.STALE_FILE for each in found)
    document = new_document(
        "import",
        found,
        complete=not has_failed,
        files=[{"path": path.as_posix(), "written": written and not check} for path, written in files.items()],
        deleted=[] if check else [path.as_posix() for path in deleted],
    )
    *lines, last = _lines(found, tables, sum(files.values()), len(files), out)
    stale = sum(files.values()) + len(deleted)
    if check:
        last = [
            (
                f"Stale: {findings.count(stale, 'file')} in {out}."
                if stale
                else f"No imported file in {out} is stale.",
                "bold",
            )
        ]
    else:
        lines += ([f"Deleted {path}, which is no longer in its source."] for path in deleted)
    failure: list[Line] = [[("Incomplete: see the errors above.", "bold red")]] * has_failed
    emit(output, document, [[(f"Import from {source}", "bold")], *lines, last, *failure])
    return ExitCode.FAILED if has_failed else ExitCode.DIFFERENCES if check and stale else ExitCode.OK


def path_named(text: str) -> tuple[str, ...]:
    parts = name_parts(text)
    if len(parts) > 3 or not all(parts) or "${" in text:
        raise ReconcilerError(
            error(codes.USAGE, f"{text!r} is no name.", "Write catalog, catalog.schema or all three.")
        )
    return parts


def _kinds(only: Sequence[str] | None, by_word: Mapping[str, Kind]) -> set[Kind]:
    words = [word.strip().lower() for text in only or by_word for word in text.split(",")]
    for word in words:
        if word not in by_word:
            offered = list({kind: plural for plural, kind in by_word.items()}.values())
            advice = suggest(word, offered) or f"The kinds are: {', '.join(offered)}."
            raise ReconcilerError(error(codes.USAGE, f"--only does not know the kind {word!r}.", advice))
    return {by_word[word] for word in words}


def _lines(found: Sequence[Finding], names: Sequence[FullName], written: int, files: int, out: Path) -> Iterator[Line]:
    for name, own in findings.by_object(found).items():
        yield [(name.label, "bold")]
        yield from findings.under_object(own)
    yield from findings.about_the_run(found)
    yield []
    same = f", and {files - written:,} already said the same" if files > written else ""
    yield [(f"Imported {findings.objects(names)}: wrote {findings.count(written, 'file')} in {out}{same}.", "bold")]
    yield from findings.incomplete(found)

"""The steps of `import --from`: convert another format's tables, and keep the written files in step with it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from reconciler.engine.importing import Destination
from reconciler.importing import yaml_text
from reconciler.importing.drafts import FILES, Choices, Draft, personal_columns
from reconciler.importing.file_names import path_of
from reconciler.importing.naming import InexpressibleError, Naming
from reconciler.importing.saving import save_all
from reconciler.model import codes
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level, ReconcilerError, Source, error
from reconciler.model.names import FullName, matches_any
from reconciler.planning.required_privileges import written_kinds

_MARK = "# Imported from {}. Edit the source, or delete this line to keep the file yourself.\n"
_MARKED = re.compile(re.escape(_MARK).replace(r"\{\}", "(.*)"))


class Converter(Protocol):
    makers: set[str]  # as its drafts name them

    def drafts(self) -> Iterable[Draft]: ...

    def findings(self) -> Iterable[Finding]: ...


class Converted(NamedTuple):
    tables: list[FullName]
    files: dict[Path, bool]  # False for one that already says the same
    deleted: list[Path]
    findings: list[Finding]


def convert(
    read: Callable[[Naming, Choices], Converter],
    choices: Choices,
    exclude: tuple[str, ...],
    out: Path,
    env: str | None,
    *,
    force: bool,
    check: bool,
) -> Converted:
    """With `check`, nothing is written, and the result says what would be."""
    destination = Destination.at(out, env)
    converter, marked = read(Naming(destination.contracts.environment), choices), dict(_marked(out))
    asked = {file for file, kinds in FILES.items() if not kinds.isdisjoint(choices.kinds)}
    files: dict[Path, str] = {}
    spared = {path for path in marked if Path(path.stem).suffix[1:] not in asked}
    tables, found, unused, is_declassified = [], [], set(choices.pii), False
    for draft in converter.drafts():
        unused -= draft.labels_found
        paths, own = {kind: out / path_of(draft.name, kind) for kind in FILES}, destination.claimed.get(draft.name)
        if any(matches_any(exclude, place) for place in draft.name.with_parents):
            spared.update(paths.values())
            continue
        if elsewhere := destination.bundle_elsewhere(draft.name):
            found.append(_left_elsewhere(draft.name, elsewhere))
            continue
        ours = {kind: (path, marked[path]) for kind, path in paths.items() if path in marked}
        _refuse_loss(draft, own, ours, asked)
        kept = {kind: theirs for kind, path in paths.items() if (theirs := _hand_written(path, marked))}
        try:
            documents = draft.documents(kept, own)
        except InexpressibleError as problem:
            documents = {}
            draft.say(Level.WARNING, f"The table is left out: {problem}.", None)
        for kind, document in documents.items():
            files[paths[kind]] = _MARK.format(_one_line(draft.maker)) + yaml_text.dump(document)
        for theirs in (path for kind, path in kept.items() if kind in asked and draft.has(kind)):
            message = f"{theirs} was not written by this command, and is left as it is."
            found.append(Finding(codes.HAS_CONTRACT, Level.WARNING, message, securable=draft.name))
        is_declassified |= "annotations" in ours and not personal_columns(own) <= draft.personal_columns
        tables += [draft.name] if documents else []
        found += dict.fromkeys(draft.findings)
    found += converter.findings()
    for label in (each for each in choices.pii if each in unused):
        message = f"No column has the label {label.key}{f'={label.value}' if label.value else ''}, so it gave no class."
        found.append(Finding(codes.NOT_IMPORTED, Level.WARNING, message, "Check the spelling in --pii."))
        if is_declassified:
            advice = "An imported class would be lost, so nothing was written. Correct that --pii, or leave it out."
            raise ReconcilerError(error(codes.USAGE, message, advice))
    makers = set(map(_one_line, converter.makers))
    left_over = {path: maker for path, maker in marked.items() if path not in files and path not in spared}
    deleted = sorted(path for path, maker in left_over.items() if maker in makers)
    for maker in sorted(set(left_over.values()) - makers):
        message = f"Other files here are from {maker}, which this import did not read."
        found.append(Finding(codes.HAS_CONTRACT, Level.NOTE, message, "If that source is gone, delete them."))
    changed = [path for path, text in files.items() if path not in marked or _text_of(path) != text]
    if check:
        found += (_stale(path, "differs from its source" if path in marked else "is missing") for path in changed)
        found += (_stale(path, "is no longer in its source") for path in deleted)
    else:
        new_project = destination.project_file(tables[0].catalog) if files else {}
        save_all({path: files[path] for path in changed} | new_project, force=force, deleted=deleted)
        files |= new_project
        changed += new_project
    return Converted(tables, dict.fromkeys(files, False) | dict.fromkeys(changed, True), deleted, found)


def _marked(out: Path) -> Iterator[tuple[Path, str]]:
    for path in sorted(out.glob("*/*/*.yaml")):
        if path.is_file() and (found := _MARKED.match(_text_of(path))):
            yield path, found[1]


def _text_of(path: Path) -> str:
    """A checkout may have changed its line endings."""
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _hand_written(path: Path, marked: dict[Path, str]) -> Path | None:
    forms = (path.with_suffix(suffix) for suffix in (".yaml", ".yml", ".json"))
    return next((each for each in forms if each not in marked and os.path.lexists(each)), None)


def _one_line(text: str) -> str:
    return ascii(text)[1:-1]


def _left_elsewhere(name: FullName, source: Source) -> Finding:
    if _MARKED.match(_text_of(Path(source.root, source.file))):  # it would go stale unseen
        message = f"Its imported contract is at {source.path}, which is not where this import writes."
        return Finding(codes.HAS_CONTRACT, Level.ERROR, message, "Move it back, or delete its first line.", name)
    message = f"It already has a contract, at {source.path}, and is left as it is."
    return Finding(codes.HAS_CONTRACT, Level.WARNING, message, securable=name)


def _refuse_loss(draft: Draft, own: Contract | None, marked: dict[str, tuple[Path, str]], asked: set[str]) -> None:
    """A file is written whole, so it must hold nothing that this import lacks."""
    for kind, (path, maker) in marked.items():
        lost = FILES[kind].intersection(written_kinds(own) if own and kind in asked else ()) - {*draft.choices.kinds}
        if maker != _one_line(draft.maker):
            message = f"This file is from {maker}, and {draft.maker} has the same table."
            advice = "Delete the table's imported files if that source is gone, or leave it out with --exclude."
        elif lost:
            message = f"This file has {' and '.join(sorted(each.plural for each in lost))}, which --only leaves out."
            advice = "Import those too, or delete the file."
        else:
            continue
        raise ReconcilerError(error(codes.FILE_EXISTS, message, f"Nothing was written. {advice}", Source(str(path), 1)))


def _stale(path: Path, state: str) -> Finding:
    advice = "Run the same command with --force in place of --check."
    return Finding(codes.STALE_FILE, Level.ERROR, f"The file {state}.", advice, source=Source(path.as_posix(), 1))

"""Reads an approval's scopes: who may approve changes beneath which names."""

from collections.abc import Callable, Collection, Iterator, Sequence

from reconciler.contracts.document import Map
from reconciler.contracts.problems import Problems
from reconciler.contracts.scope import Scope
from reconciler.model import codes
from reconciler.model.approval import ApprovalKind, ApprovalPolicy, ReviewScope
from reconciler.model.contract import GrantSet
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import FullName, is_glob, name_parts, object_name_error

ReadReviewers = Callable[[Map, Problems], tuple[frozenset[str], int]]


def read_scopes(section: Map, top: ApprovalPolicy, renames: Scope, reviewers: ReadReviewers) -> tuple[ReviewScope, ...]:
    problems, scopes = renames.problems, set()
    for entry in section.entries("scopes"):
        names = {name for text, source in entry.names("names") if (name := _name(text, source, renames))}
        scope = ReviewScope(tuple(sorted(names)), *reviewers(entry, problems), entry.at("names"))
        if scope.quorum > (count := len(scope.reviewers | top.reviewers)):
            message = f"This scope's quorum is {scope.quorum}, and it has {count} reviewer(s) with the top list's."
            problems.warning(codes.BAD_APPROVAL, entry.at("quorum"), message, "List more reviewers, or lower it.")
        scopes.add(scope)
    if scopes and top.via is not ApprovalKind.COMMENT:
        message = f"Approval via {top.via} takes no scopes."
        problems.error(codes.BAD_APPROVAL, section.at("scopes"), message, "Use via: comment, or delete the scopes.")
    return tuple(sorted(scopes, key=str))


def without_contracts(
    scopes: Sequence[ReviewScope], governed: Collection[FullName], grant_sets: Sequence[GrantSet]
) -> Iterator[Finding]:
    """Only a note, since a scope may be there for tables that others' views show."""
    if not scopes:
        return
    named = (*governed, *(name for each in grant_sets for name in each.named))
    places = {".".join(name.path[:depth]) for name in named for depth in (1, 2, 3)}
    starts = {glob.lower().replace("?", "*").partition("*")[0] for each in grant_sets for glob in each.globs}
    for scope in scopes:
        for name in (name for name in scope.names if name not in places):
            if not any(start.startswith(f"{name}.") or name.startswith(start) for start in starts):
                message, advice = f"No contract is in the scope {name}.", "Check the name, or delete it."
                yield Finding(codes.BAD_APPROVAL, Level.NOTE, message, advice, source=scope.source)


def _name(text: str, source: Source, renames: Scope) -> str | None:
    parts = name_parts(text)
    if is_glob(text):
        problem: str | None = "is a pattern"
    elif len(parts) > 3:
        problem = "has more than three parts"
    else:
        problem = next((f"has a part that {why}" for why in map(object_name_error, parts) if why), None)
    if problem:
        advice = "Write catalog, catalog.schema or catalog.schema.name. A name stands for all beneath it."
        renames.problems.error(codes.BAD_NAME, source, f"The scope's name {text!r} {problem}.", advice)
        return None
    return ".".join((renames.catalog(parts[0], source), *parts[1:]))

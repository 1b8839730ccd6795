"""Turns what earlier commits declared, and the project no longer does, into removals."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from reconciler.kinds import declares_anything
from reconciler.model.contract import Access, Contract, Declared, DeclaredGrant, Desired, GrantSetHistory, History
from reconciler.model.findings import Source
from reconciler.model.names import FullName
from reconciler.model.state import TagId


@dataclass(slots=True)
class EverDeclared:
    """One object's grants and tags over a run of commits, each with the last commit that had it."""

    source: Source
    grants: dict[tuple[str, str], tuple[DeclaredGrant, str]] = field(default_factory=dict)
    tags: dict[TagId, tuple[Source, str]] = field(default_factory=dict)


def remember(seen: dict[FullName, EverDeclared], commit: str, contracts: Iterable[Contract]) -> None:
    """Commits are given oldest first."""
    for contract in contracts:
        ever = seen.setdefault(contract.name, EverDeclared(contract.source))
        ever.source = contract.source
        # `ignore` lets go, so deleting the file afterwards removes nothing.
        if "access" in contract.ignored:
            ever.grants.clear()
        if "annotations" in contract.ignored:
            ever.tags.clear()
        # What `validate_only` lists was never ours to write.
        if contract.access is not None and contract.access.enforced:
            ever.grants |= {grant.identity: (grant, commit) for grant in contract.access.grants or ()}
        tags = contract.annotations.tags
        ever.tags |= {tag: (source, commit) for tag, (value, source) in tags.items() if value is not None}


def still_asked(at_base: Mapping[FullName, Contract], later: Desired) -> dict[FullName, Contract]:
    """Less the grants that a later commit did not list: if one of those is missing, an apply may have revoked it."""
    by_name = {each.name: each for each in later.objects}
    asked = dict(at_base)
    for name, contract in at_base.items():
        own = by_name.get(name, Contract(name, contract.source))
        if contract.access and (grants := contract.access.grants) and "access" not in own.ignored:
            shared = (
                grant
                for grant_set in later.grant_sets
                if grant_set.reaches(name, later.ignore)
                for grant in grant_set.grants
            )
            listed = {grant.identity for grant in (*((own.access and own.access.grants) or ()), *shared)}
            kept = tuple(grant for grant in grants if grant.identity in listed)
            asked[name] = (
                contract if kept == grants else replace(contract, access=replace(contract.access, grants=kept))
            )
    return asked


def with_deletions(
    contracts: Iterable[Contract],
    seen: Mapping[FullName, EverDeclared],
    at_base: Mapping[FullName, Contract],
    past: GrantSetHistory,
) -> list[Contract]:
    return [
        _recalled(
            each,
            seen.get(each.name),
            past.history_of(each.name, at_base.get(each.name)),
        )
        for each in contracts
    ]


def _recalled(contract: Contract, ever: EverDeclared | None, past: History) -> Contract:
    if ever is None:
        return replace(contract, past=past)
    annotations, access = contract.annotations, contract.access or Access(contract.source)
    deleted: dict[TagId | tuple[str, str], str] = {}
    with_removals = contract
    if "annotations" not in contract.ignored:
        tags = {tag: last for tag, last in ever.tags.items() if tag not in annotations.tags}
        deleted.update((tag, commit) for tag, (_, commit) in tags.items())
        removals: dict[TagId, Declared[str]] = {tag: Declared(None, source) for tag, (source, _) in tags.items()}
        with_removals = replace(with_removals, annotations=replace(annotations, tags={**annotations.tags, **removals}))
    if "access" not in contract.ignored and access.enforced:
        named = {grant.identity for grant in (*(access.grants or ()), *access.removed_grants)}
        if grants := [last for identity, last in ever.grants.items() if identity not in named]:
            deleted.update((grant.identity, commit) for grant, commit in grants)
            removed = (*access.removed_grants, *(grant for grant, _ in grants))
            with_removals = replace(with_removals, access=replace(access, removed_grants=removed))
    return replace(with_removals, past=replace(past, deleted=deleted, retired=not declares_anything(contract)))

"""Turns what earlier commits declared, and the project no longer does, into removals."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from reconciler.kinds import declares_anything
from reconciler.model.contract import Access, Contract, Declared, DeclaredGrant, Desired, GrantSetHistory, History
from reconciler.model.findings import Source
from reconciler.model.names import FullName
from reconciler.model.state import TagId

# One object's contracts over a run of commits, oldest first, each with the last commit that had it.
Versions = list[tuple[Contract, str]]


def remember(seen: dict[FullName, Versions], commit: str, contracts: Iterable[Contract]) -> None:
    """Commits are given oldest first."""
    for contract in contracts:
        versions = seen.setdefault(contract.name, [])
        if versions and versions[-1][0] is contract:
            versions.pop()
        versions.append((contract, commit))


def _ever_declared(
    versions: Versions,
) -> tuple[dict[tuple[str, str], tuple[DeclaredGrant, str]], dict[TagId, tuple[Source, str]]]:
    """The grants and the tags, each with the last commit that had it."""
    grants: dict[tuple[str, str], tuple[DeclaredGrant, str]] = {}
    tags: dict[TagId, tuple[Source, str]] = {}
    for contract, commit in versions:
        # `ignore` lets go, so deleting the file afterwards removes nothing.
        if "access" in contract.ignored:
            grants.clear()
        if "annotations" in contract.ignored:
            tags.clear()
        # What `validate_only` lists was never ours to write.
        if contract.access is not None and contract.access.enforced:
            grants |= {grant.identity: (grant, commit) for grant in contract.access.grants or ()}
        declared = contract.annotations.tags
        tags |= {tag: (source, commit) for tag, (value, source) in declared.items() if value is not None}
    return grants, tags


def still_asked(at_base: Mapping[FullName, Contract], later: Desired) -> dict[FullName, Contract]:
    """Less the grants that a later commit did not list: if one of those is missing, an apply may have revoked it."""
    by_name = {each.name: each for each in later.objects}
    asked = dict(at_base)
    for name, contract in at_base.items():
        own = by_name.get(name) or Contract(name, contract.source)
        if (
            own is not contract
            and contract.access
            and (grants := contract.access.grants)
            and "access" not in own.ignored
        ):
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
    seen: Mapping[FullName, Versions],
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


def _recalled(contract: Contract, versions: Versions | None, past: History) -> Contract:
    if versions is None:
        return replace(contract, past=past)
    past = past if declares_anything(contract) else replace(past, retired=True)
    if len(versions) == 1 and versions[0][0] is contract:  # as nearly all are
        return replace(contract, past=past)
    ever_grants, ever_tags = _ever_declared(versions)
    annotations, access = contract.annotations, contract.access or Access(contract.source)
    deleted: dict[TagId | tuple[str, str], str] = {}
    with_removals = contract
    if "annotations" not in contract.ignored:
        tags = {tag: last for tag, last in ever_tags.items() if tag not in annotations.tags}
        deleted.update((tag, commit) for tag, (_, commit) in tags.items())
        removals: dict[TagId, Declared[str]] = {tag: Declared(None, source) for tag, (source, _) in tags.items()}
        with_removals = replace(with_removals, annotations=replace(annotations, tags={**annotations.tags, **removals}))
    if "access" not in contract.ignored and access.enforced:
        named = {grant.identity for grant in (*(access.grants or ()), *access.removed_grants)}
        if grants := [last for identity, last in ever_grants.items() if identity not in named]:
            deleted.update((grant.identity, commit) for grant, commit in grants)
            removed = (*access.removed_grants, *(grant for grant, _ in grants))
            with_removals = replace(with_removals, access=replace(access, removed_grants=removed))
    return replace(with_removals, past=replace(past, deleted=deleted))

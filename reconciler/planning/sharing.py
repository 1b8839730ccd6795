"""Lays the grants files over the contracts of the tables that they name or match."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date

from reconciler.model.contract import Access, Contract, DeclaredGrant, Desired, SharedGrants, SharedPast
from reconciler.model.findings import COULD_NOT_CHECK, Finding, Level, Source
from reconciler.model.names import FullName, is_glob
from reconciler.model.state import Listing
from reconciler.model.unusable import of_object
from reconciler.planning.touched import Touched, by_name


def places_to_list(desired: Desired, touched: Touched | None = None) -> set[FullName]:
    return {_place_of(glob) for glob, _, _ in _globs(desired, touched)}


def spread(desired: Desired, listing: Listing) -> list[Contract]:
    """Every contract under the paths that has something to compare. `listing` is of `places_to_list`."""
    contracts = {contract.name: contract for contract in desired.objects}
    if desired.shared or any(past.ever for past in desired.pasts):
        for share in _in_scope(desired):
            for name in (*share.tables, *listing.names):
                if name not in contracts and share.reaches(name, desired.ignore):
                    contracts[name] = _borrowed(name, share.tables.get(name, share.source), desired)
        at_bases = {id(past): by_name(past.at_base) for past in desired.pasts if past.at_base}
        for name, each in contracts.items():
            contracts[name] = _with_shares(each, desired, at_bases.get(id(desired.past_of(name)), {}).get(name))
    declaring = [contracts[name] for name in sorted(contracts) if contracts[name].declares_anything]
    return _with_earlier_ends(declaring, desired) if any(past.with_expiries for past in desired.pasts) else declaring


def temporary_grants(desired: Desired) -> set[tuple[str, str]]:
    lists = (
        *(each.access.grants or () for each in desired.objects if each.access),
        *(s.grants for s in desired.shared),
    )
    return {grant.identity for grants in lists for grant in grants if grant.expires}


def _with_earlier_ends(contracts: Iterable[Contract], desired: Desired) -> list[Contract]:
    history = {
        id(past): [(then, by_name(then), temporary_grants(then)) for then in past.with_expiries]
        for past in desired.pasts
    }

    def ends(name: FullName, identity: tuple[str, str]) -> Iterator[date]:
        for then, own, _ in (each for each in history[id(desired.past_of(name))] if identity in each[2]):
            access = own[name].access if name in own else None
            if access is None or access.enforced:
                listed = (*((access and access.grants) or ()), *_grants_for(name, then.shared, then.ignore))
                yield max((grant.last_day for grant in listed if grant.identity == identity), default=date.max)

    def recalled(contract: Contract) -> Contract:
        if not (contract.access and contract.access.grants):
            return contract
        first = (
            (grant, min(ends(contract.name, grant.identity), default=date.max)) for grant in contract.access.grants
        )
        grants = tuple(grant if end == date.max else replace(grant, was_until=end) for grant, end in first)
        return replace(contract, access=replace(contract.access, grants=grants))

    return list(map(recalled, contracts))


def wardens_of(loosened: Collection[FullName], desired: Desired) -> list[Contract]:
    """What the whole project says of who may read the loosened tables, whatever the paths."""
    places = {place for name in loosened for place in (*name.parents, name)}
    elsewhere = desired.elsewhere.values() if desired.recalled_elsewhere is None else desired.recalled_elsewhere

    def in_scope(past: SharedPast) -> SharedPast:
        return replace(past, ever=tuple((replace(share, in_scope=True), commit) for share, commit in past.ever))

    whole = replace(
        desired,
        objects=tuple(each for each in (*desired.objects, *elsewhere) if each.name in places),
        elsewhere={},
        shared=tuple(replace(share, in_scope=True) for share in desired.shared),
        shared_past=desired.shared_past and in_scope(desired.shared_past),
        behind={name: in_scope(past) for name, past in desired.behind.items()},
    )
    contracts = spread(whole, Listing(tuple(places)))
    return [each for each in contracts if each.name in places and each.access and each.access.manages_grants]


def glob_findings(desired: Desired, listing: Listing, touched: Touched | None = None) -> Iterator[Finding]:
    for glob, source, share in _globs(desired, touched):
        place, alone = _place_of(glob), replace(share, tables={}, globs={glob: source})
        if place in listing.unseen:
            yield Finding(COULD_NOT_CHECK, Level.ERROR, listing.unseen[place], None, place, source=source)
        elif share in desired.shared and not any(alone.reaches(name, desired.ignore) for name in listing.names):
            advice = "Run the pipeline that creates them, or correct the pattern."
            found = Finding("missing-table", Level.WARNING, f"No table matches {glob}.", advice, place, source=source)
            yield of_object(found, FullName.of(glob.split(".")), is_pattern=True)


def _globs(desired: Desired, touched: Touched | None) -> Iterator[tuple[str, Source, SharedGrants]]:
    wanted = None if touched is None else {glob for share in touched.shares for glob in share.globs}
    for share in _in_scope(desired):
        yield from ((glob, source, share) for glob, source in share.globs.items() if wanted is None or glob in wanted)


def _in_scope(desired: Desired) -> list[SharedGrants]:
    earlier = (share for past in desired.pasts for share, _ in past.ever)
    return [share for share in (*desired.shared, *earlier) if share.in_scope]


def _place_of(glob: str) -> FullName:
    catalog, schema, _ = glob.split(".")
    return FullName.of((catalog,) if is_glob(schema) else (catalog, schema))


def _borrowed(name: FullName, source: Source, desired: Desired) -> Contract:
    """A bundle outside the paths still says how the table's access is managed, and what must protect it."""
    own = desired.elsewhere.get(name)
    if own is None:
        return Contract(name, source)
    access = own.access and replace(
        own.access,
        grants=None,
        removed_grants=(),
        revoke_unmanaged=None,
        declared_elsewhere=frozenset(g.identity for g in (*(own.access.grants or ()), *own.access.removed_grants)),
    )
    return replace(own, access=access, grants_only=True)


def _grants_for(name: FullName, shares: Iterable[SharedGrants], ignore: tuple[str, ...]) -> list[DeclaredGrant]:
    return [
        grant if name in share.tables else replace(grant, by_glob=True)
        for share in shares
        if share.reaches(name, ignore)
        for grant in share.grants
    ]


def _with_shares(contract: Contract, desired: Desired, at_base: Contract | None) -> Contract:
    if not contract.name.is_table or "access" in contract.ignored:
        return contract
    name, shared_past = contract.name, desired.past_of(contract.name)
    ours = _grants_for(name, (share for share in desired.shared if share.in_scope), desired.ignore)
    theirs = {g.identity for g in _grants_for(name, (s for s in desired.shared if not s.in_scope), desired.ignore)}
    access = contract.access or Access(ours[0].source if ours else contract.source)
    past = contract.past or (replace(shared_past.recollection(name, at_base), retired=True) if shared_past else None)
    deleted = dict(past.deleted) if past else {}

    # A line that moved to a grants file was not deleted. A table's own `remove` is an exception to a glob.
    shared = theirs | {grant.identity for grant in ours}
    removed = [grant for grant in access.removed_grants if not (grant.identity in deleted and grant.identity in shared)]
    excepted = {grant.identity for grant in removed} | access.declared_elsewhere
    ours = [grant for grant in ours if grant.identity not in excepted]
    deleted = {key: commit for key, commit in deleted.items() if key not in shared}
    named = shared | excepted | {grant.identity for grant in access.grants or ()}
    for share, commit in reversed(shared_past.ever) if shared_past and access.enforced else ():
        for grant in _grants_for(name, [share] if share.in_scope else [], desired.ignore):
            if grant.identity not in named:
                named.add(grant.identity)
                removed.append(grant)
                deleted[grant.identity] = commit

    access = replace(
        access,
        grants=(*(access.grants or ()), *ours) if ours else access.grants,
        removed_grants=tuple(removed),
        declared_elsewhere=access.declared_elsewhere | (theirs - {grant.identity for grant in removed}),
    )
    if past and shared_past:
        asked = _with_base_shares(past.at_base or Contract(name, contract.source), shared_past.at_base)
        past = replace(past, at_base=asked, deleted=deleted, retired=past.retired and not ours)
    return replace(contract, access=access if contract.access or access != Access(access.source) else None, past=past)


def _with_base_shares(contract: Contract, base: Desired | None) -> Contract:
    grants: Sequence[DeclaredGrant] = _grants_for(contract.name, base.shared, base.ignore) if base else ()
    if not grants or "access" in contract.ignored:
        return contract
    access = contract.access or Access(contract.source)
    excepted = {grant.identity for grant in access.removed_grants}
    added = (grant for grant in grants if grant.identity not in excepted)
    return replace(contract, access=replace(access, grants=(*(access.grants or ()), *added)))

"""What a plan says of roles, beyond their grants: who joins and leaves, and what an `except` fails to keep out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from reconciler.model import codes
from reconciler.model.changes import Change, Membership, MembershipEvent
from reconciler.model.contract import Contract, Desired, GrantSet
from reconciler.model.directory import Directory
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import FullName, fold, matches_any
from reconciler.model.privileges import TO_USE, implies, sql_name
from reconciler.model.securables import SECURABLES, WITH_DATA
from reconciler.model.state import Listing, LiveState
from reconciler.model.wording import and_more

_Member = tuple[str | None, str]  # a role, and a folded principal
_MAX_NAMED = 3


def with_memberships(
    changes: Sequence[Change], desired: Desired, contracts: Sequence[Contract], live: LiveState, now: datetime
) -> Sequence[Change]:
    if not any(change.membership for change in changes):
        return changes
    past, present = desired.grant_set_history, _members(desired.grant_sets, now)
    earlier = _members(past.at_base.grant_sets, past.applied_at) if past and past.at_base else _holding(contracts, live)

    def judged(change: Change) -> Change:
        if change.membership is None or change.membership.role is None:
            return change
        member = change.membership.role, fold(change.principal)
        if change.after is not None and member not in earlier:
            return replace(change, membership=Membership(MembershipEvent.JOINS, change.membership.role))
        if change.after is None and member not in present:
            return replace(change, membership=Membership(MembershipEvent.LEAVES, change.membership.role))
        return change

    return list(map(judged, changes))


def exceptions_of(desired: Desired) -> dict[tuple[str, Source], list[GrantSet]]:
    found: dict[tuple[str, Source], list[GrantSet]] = {}
    for grant_set in (grant_set for grant_set in desired.grant_sets if grant_set.in_scope):
        for exception in grant_set.excepted.items():
            found.setdefault(exception, []).append(grant_set)
    return found


def defeated(
    desired: Desired, listing: Listing, later: LiveState, directory: Directory, now: datetime
) -> Iterator[Finding]:
    """`later` has the parents of what is excepted, as the plan leaves them."""
    for (glob, source), grant_sets in exceptions_of(desired).items():
        role, names = grant_sets[0].role, [name for name in listing.names if matches_any((glob,), name)]
        if not names and not any(place.catalog == glob.split(".")[0] for place in listing.unseen):
            message = f"Nothing matches {glob}, so the role {role} leaves nothing out."
            yield Finding(codes.ROLE_MATCHES_NOTHING, Level.WARNING, message, "Correct the name.", source=source)
        members = {grant.principal for each in grant_sets for grant in each.grants if not grant.expired(now)}
        for member in sorted(members):
            for (place, how), reached in _inherited(fold(member), names, later, directory).items():
                message = (
                    f"The role {role} leaves out {and_more(reached, _MAX_NAMED)}, "
                    f"but its member '{member}' inherits {how} on the {place.label}."
                )
                advice = "Unity Catalog has no way to deny. Revoke that grant, or move the object to another schema."
                yield Finding(codes.EXCEPT_DEFEATED, Level.WARNING, message, advice, place, source=source)


def _inherited(
    member: str, names: Iterable[FullName], live: LiveState, directory: Directory
) -> dict[tuple[FullName, str], list[str]]:
    found: dict[tuple[FullName, str], list[str]] = {}
    for name in (name for name in names if name.type in WITH_DATA):
        for parent in filter(None, map(live.objects.get, name.parents)):
            for grant in parent.direct_grants():
                is_ours = fold(grant.principal) in directory.identities(member)
                if is_ours and implies(grant.privilege, str(SECURABLES[name.type].read)):
                    how = f"the grant of {sql_name(grant.privilege)} to '{grant.principal}'"
                    found.setdefault((parent.name, how), []).append(str(name))
    return found


def _members(grant_sets: Iterable[GrantSet], at: datetime) -> set[_Member]:
    return {(each.role, fold(grant.principal)) for each in grant_sets for grant in each.grants if not grant.expired(at)}


def _holding(contracts: Sequence[Contract], live: LiveState) -> set[_Member]:
    """With no base, whoever has some of a role's data is taken to be in it already."""
    return {
        (grant.role, fold(grant.principal))
        for contract in contracts
        if contract.access and (actual := live.objects.get(contract.name))
        for held in [{grant.identity for grant in actual.direct_grants()}]
        for grant in contract.access.grants or ()
        if grant.privilege not in TO_USE and grant.identity in held
    }

"""Which objects the commits since the base ask something else of, wherever in the files that is said."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from reconciler import kinds
from reconciler.model.changes import Section
from reconciler.model.contract import Access, Contract, DeclaredGrant, Desired, GrantSet
from reconciler.model.names import FullName, most_specific


@dataclass(slots=True)
class Touched:
    """A change that was later reverted counts, since an apply that stopped half-way may have written it."""

    names: set[FullName] = field(default_factory=set)
    grant_sets: list[GrantSet] = field(default_factory=list)
    anything: bool = False  # the offboarded or the classification rules differ, which only the catalog can follow

    def add(self, old: Desired, new: Desired) -> None:
        before, after = by_name(old), by_name(new)
        self.anything |= old.offboarded.keys() != new.offboarded.keys() or old.rules != new.rules
        self.names |= {name for name in before.keys() | after.keys() if _differ(before.get(name), after.get(name))}
        for one, other in ((old, new), (new, old)):
            same = [_given(grant_set, other) for grant_set in other.grant_sets]
            self.grant_sets += (s for s in one.grant_sets if _given(s, one) not in same and s not in self.grant_sets)

    def as_of(self, desired: Desired, now: datetime) -> "Touched":
        """With what has changed although no line has: a grant that has expired, and an object left waiting."""
        assert desired.grant_set_history is not None
        applied_at, waiting = desired.grant_set_history.applied_at, desired.grant_set_history.waiting

        def any_expired(grants: Iterable[DeclaredGrant]) -> bool:
            return any(grant.expired(now) and not grant.expired(applied_at) for grant in grants)

        names = self.names | {c.name for c in desired.objects if c.access and any_expired(c.access.grants or ())}
        names |= {contract.name for contract in desired.objects if contract.name.label in waiting}
        names |= {contract.name for contract in desired.objects if most_specific(desired.behind, contract.name)}
        return Touched(
            names, [*self.grant_sets, *(grant_set for grant_set in desired.grant_sets if any_expired(grant_set.grants))]
        )

    def includes(self, name: FullName) -> bool:
        return self.anything or name in self.names or any(grant_set.reaches(name, ()) for grant_set in self.grant_sets)


def by_name(desired: Desired) -> dict[FullName, Contract]:
    return {**desired.elsewhere, **{contract.name: contract for contract in desired.objects}}


def asked_of(contract: Contract | None, *, with_access: bool) -> object:
    """Everything that decides what is written, and nothing about where it is said."""
    if contract is None:
        return None
    if not with_access:
        return _declared_in(contract, Section.ANNOTATIONS)
    return _declared_in(contract, *Section), contract.ignored, _access_settings(contract)


def access_differs(old: Desired, new: Desired) -> bool:
    before, after = ({n: _access_of(c) for n, c in by_name(each).items() if c.access} for each in (old, new))
    is_changed = before != after or old.offboarded.keys() != new.offboarded.keys()
    return is_changed or [_given(s, old) for s in old.grant_sets] != [_given(s, new) for s in new.grant_sets]


def _declared_in(contract: Contract, *sections: Section) -> object:
    return {kind: asked for kind, asked in kinds.declared(contract).items() if asked and kind.section in sections}


def _access_of(contract: Contract) -> object:
    return _declared_in(contract, Section.ACCESS), _access_settings(contract)


def _access_settings(contract: Contract) -> object:
    access = contract.access or Access(contract.source)
    return access.revoke_unmanaged is None, access.enforced, access.reconciles


def _differ(old: Contract | None, new: Contract | None) -> bool:
    return old is not new and (
        asked_of(old, with_access=True) != asked_of(new, with_access=True) or _checked(old) != _checked(new)
    )


def _checked(contract: Contract | None) -> object:
    """What writes nothing, and can still give a finding."""
    lists_grants = contract and contract.access and contract.access.grants is not None
    return contract and (set(contract.annotations.columns), contract.quality, bool(lists_grants))


def _given(grant_set: GrantSet, desired: Desired) -> object:
    grants = {(grant.identity, grant.expires) for grant in grant_set.grants}
    left_out = (set(desired.ignore), set(grant_set.excepted)) if grant_set.globs else None
    return set(grant_set.named), set(grant_set.globs), grants, left_out

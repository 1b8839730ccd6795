"""Reads and compares in rounds, since what a change may reach is known only once the change is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

from reconciler.analysis import prerequisites
from reconciler.analysis.impact import Impact
from reconciler.analysis.policy_checks import policy_findings
from reconciler.engine.review import Reviewer, unseen_findings
from reconciler.engine.tag_readers import with_tag_readers
from reconciler.kinds import in_effect
from reconciler.model import codes
from reconciler.model.changes import Action, Change, Kind
from reconciler.model.contract import Contract, Desired, Environment
from reconciler.model.findings import Finding
from reconciler.model.names import FullName, SecurableType
from reconciler.model.plan import Comparison
from reconciler.model.state import Grant, LiveState
from reconciler.planning import grant_sets, loosenings
from reconciler.planning.compare import KeptGrants, compare
from reconciler.planning.history import Restores, restores_nothing
from reconciler.planning.touched import Touched

if TYPE_CHECKING:
    from reconciler.unity.reader import Reader


@dataclass(frozen=True, slots=True)
class Comparer:
    reader: "Reader"
    desired: Desired
    environment: Environment
    today: date

    def governed(self, touched: Touched | None = None) -> tuple[list[Contract], list[Finding]]:
        """The contracts under the paths, or those touched, with the globs of grants files matched in the catalog."""
        listing = self.reader.listing(grant_sets.places_to_list(self.desired, touched), [SecurableType.TABLE])
        # A bundle outside the paths can change what an unchanged glob gives its table.
        outside = sorted(touched.names & self.desired.elsewhere.keys()) if touched else ()
        spread = grant_sets.spread(self.desired, replace(listing, names=(*listing.names, *outside)))
        contracts = [each for each in spread if touched is None or touched.includes(each.name)]
        return contracts, list(grant_sets.glob_findings(self.desired, listing, touched))

    def compare(
        self,
        subjects: Sequence[Contract],
        *,
        kept: KeptGrants | None = None,
        restores: Restores = restores_nothing,
        with_access: bool = True,
        for_drift: bool = False,
        approved: Comparison | None = None,
    ) -> tuple[Comparison, LiveState]:
        """For an apply, it also reads what the `approved` plan reaches and relies on."""
        names = frozenset(contract.name for contract in subjects)
        project = [*self.desired.objects, *self.desired.elsewhere.values()]
        unplanned = [each for each in project if each.name not in names]
        contracts = [*subjects, *prerequisites.prerequisites_of(subjects, unplanned)]
        live = self.reader.read(contracts, with_access=with_access)
        compared = compare(contracts, live, self.environment, self.today, kept, restores)

        grants_only = {contract.name for contract in subjects if contract.grants_only}
        changes: list[Change] = []
        left_out: list[Change] = []
        for change in compared.changes:
            is_ours = change.securable in names and (change.kind is Kind.GRANT or change.securable not in grants_only)
            (changes if is_ours else left_out).append(change)
        findings = [found for found in compared.findings if found.securable in names or found.securable is None]
        tables = sum(name.is_table for name in names & live.objects.keys())
        others = len(names & live.objects.keys()) - tables
        changes, live = with_tag_readers(changes, live, project, self.reader, with_access=with_access)
        if not with_access:
            return Comparison(tuple(changes), tuple(findings), {}, tables, others), live

        live, unseen = self._widened(
            live,
            [*changes, *_left_out_of(changes, approved, live)],
            {each.name.catalog for each in (*project, *subjects)},
        )
        held = prerequisites.held_for_gaps(Impact(changes, live).changes(), contracts, live)
        impact = Impact(held, live)
        findings += policy_findings(impact, frozenset(contract.name for contract in contracts), held)
        findings += prerequisites.missing_protection(held, left_out, contracts, live)
        loosened = {name for c in held if c.enforced and c.loosens_protection for name in (c.securable, *c.affects)}
        loosened |= {found.securable for found in findings if found.code == codes.POLICY_LIFTED and found.securable}
        if loosened and not for_drift:
            findings += prerequisites.missing_revokes(held, self._left_to_revoke(loosened, subjects, held, kept))
        live, unlisted = self.reader.with_grants(live, [name for name in loosened if name.is_table])
        findings += unseen_findings(unseen | unlisted)
        context = {name: _in_order(live.objects[name].grants or ()) for name in sorted(loosened) if name.is_table}
        held = (*loosenings.to_approve(self.desired.loosenings, subjects, live), *held)
        findings += () if for_drift else loosenings.lowered_classes(held, live)
        comparison = Comparison(held, tuple(dict.fromkeys(findings)), context, tables, others)
        desired = self._as_approved(Comparison() if for_drift else approved)
        reviewer = Reviewer(self.reader, desired, self.environment, self.today)
        if for_drift:
            return reviewer.drift(comparison, live, subjects), live
        return reviewer.plan(comparison, live, subjects, approved or Comparison())

    def _as_approved(self, approved: Comparison | None) -> Desired:
        """A plan is judged by the safeguards that it asks for. An apply and a drift check are not, before approval."""
        guardrails, effects = (
            self.desired.guardrails,
            {change.effect for change in approved.elevated} if approved else (),
        )
        for change, undo in self.desired.loosenings if approved else ():
            guardrails = guardrails if change.effect in effects else undo(guardrails)
        return replace(self.desired, guardrails=guardrails)

    def _left_to_revoke(
        self, loosened: set[FullName], subjects: Sequence[Contract], planned: Sequence[Change], kept: KeptGrants | None
    ) -> list[Change]:
        compared, known = {each.name: each for each in subjects}, {change.effect for change in planned}
        # Constraints would cost a count of each table's rows.
        others = [
            replace(c, quality=None)
            for c in grant_sets.granting_contracts(loosened, self.desired)
            if compared.get(c.name) != c
        ]
        changes = (
            compare(others, self.reader.read(others), self.environment, self.today, kept).changes if others else ()
        )
        return [change for change in changes if change.effect not in known]

    def _widened(
        self, live: LiveState, changes: Sequence[Change], catalogs: Iterable[str]
    ) -> tuple[LiveState, dict[FullName, str]]:
        """With the tables that the changes may reach and the policies on them, and what could not be seen of those."""
        retagged = {c.securable for c in changes if c.kind is Kind.TAG and live.may_govern(c.key or "")}
        places = {c.securable for c in changes if c.kind is Kind.POLICY} | retagged
        thorough = retagged | {c.securable for c in changes if c.kind in (Kind.MASK, Kind.ROW_FILTER)}
        kinds = [SecurableType.TABLE]
        replaced = [c for c in changes if c.kind is Kind.FUNCTION and c.action is Action.UPDATE]
        if replaced:
            places |= (everywhere := {FullName.of([catalog]) for catalog in catalogs})
            thorough |= everywhere
            kinds += [SecurableType.SCHEMA, SecurableType.FUNCTION]
        listing = self.reader.listing({place for place in places if place.is_container}, kinds)
        live, unseen = self.reader.with_objects(live, listing.names)
        if replaced:
            functions = {name for names in Impact(replaced, live).dependants.values() for name in names}
            users, unasked = self.reader.tables_bound_to(functions)
            live, more = self.reader.with_objects(live, users)
            live, unconfirmed = self.reader.with_masks_confirmed(live, live.objects)
            unseen |= more | unasked | unconfirmed

        tables = [name for name in live.objects if name.is_table]
        reached = {name for change in Impact(changes, live).changes() for name in change.affects}
        asked = [name for name in tables if name in reached or not thorough.isdisjoint((*name.parents, name))]
        live = self.reader.with_policies(live, asked)
        if any(change.kind is Kind.POLICY for change in changes) or any(
            each.policies for each in live.objects.values()
        ):
            live, _ = self.reader.with_objects(live, {parent for name in tables for parent in name.parents})
        return live, {**listing.unseen, **unseen}


def _left_out_of(changes: Sequence[Change], approved: Comparison | None, live: LiveState) -> list[Change]:
    known = {change.effect for change in changes}
    rest = (change for change in (approved.elevated if approved else ()) if change.effect not in known)
    return [c for c in rest if c.securable not in live.objects or not in_effect(c, live.objects[c.securable])]


def _in_order(grants: Iterable[Grant]) -> tuple[Grant, ...]:
    return tuple(sorted(grants, key=lambda grant: (*grant.identity, grant.inherited_from or "")))

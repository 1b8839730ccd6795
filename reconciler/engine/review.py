"""Reads what effective access depends on, and adds the review to a plan or a drift report."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import TYPE_CHECKING

from reconciler.analysis.access.diff import access_changes, access_today
from reconciler.analysis.access.handovers import unsafe_handovers
from reconciler.analysis.access.mask_analysis import groups_named
from reconciler.analysis.access.states import State, Transition
from reconciler.analysis.attribution import ACTIONS, Attribution
from reconciler.analysis.coverage import coverage, not_compared
from reconciler.analysis.guardrails import evaluate
from reconciler.analysis.guardrails.checks import GuardrailChecks
from reconciler.analysis.reliances import reliances
from reconciler.model import codes
from reconciler.model.access import AccessChange, Audit, Directory, Review
from reconciler.model.changes import Change, Kind
from reconciler.model.contract import Contract, Desired, Environment
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.function_bodies import called_by
from reconciler.model.functions import Definition
from reconciler.model.names import EVERYONE, FullName, fold, matches_any
from reconciler.model.plan import Comparison
from reconciler.model.policies import Policy
from reconciler.model.protection import protections_in_force
from reconciler.model.roles import Role
from reconciler.model.securables import WITH_DATA, SecurableType
from reconciler.model.state import Binding, Listing, LiveObject, LiveState
from reconciler.model.tags import is_pii_key, pii_classes
from reconciler.model.wording import and_more
from reconciler.planning.loosenings import adopted, rules_off
from reconciler.planning.projection import project
from reconciler.unity.errors import UnityError

if TYPE_CHECKING:
    from reconciler.unity.reader import Reader

AUDIT_DAYS = 30
_GIVING = (Kind.GRANT, Kind.EXPIRY, Kind.OWNER)
_CONTENTS = (SecurableType.SCHEMA, *WITH_DATA)


@dataclass(frozen=True, slots=True)
class Reviewer:
    reader: "Reader"
    desired: Desired
    environment: Environment
    today: date

    def plan(
        self, comparison: Comparison, live: LiveState, subjects: Sequence[Contract], approved: Comparison
    ) -> tuple[Comparison, LiveState]:
        """The policies of the tables that the `approved` plan relied on are read whatever changes."""
        relied_on = {name for name, each in approved.relies_on.items() if each.protections}
        changes, guardrails = comparison.enforced, self.desired.guardrails
        judged = [contract.name for contract in subjects]
        now, causes, unseen = self._read_for(changes, live, judged, lambda table, _: table.name in relied_on)
        transition = self._transition(now, State(project(now.live, changes), now.directory), subjects)
        access = access_changes(transition, causes)
        names = {contract.name for contract in subjects} | {entry.securable for entry in access}
        checks = self._checks(transition)
        elevated = {fold(name) for name in self.environment.identities.get(Role.ELEVATED, ())}
        findings = [
            *unsafe_handovers(changes, transition, elevated),
            *evaluate.judged(checks, names, guardrails, causes, access),
            *evaluate.of_the_plan(changes, access, transition, self.environment, guardrails, causes),
            *(each for found in comparison.findings for each in evaluate.at_its_level(found, guardrails)),
            *unseen_findings(unseen),
        ]
        if adoptions := adopted(self.desired.loosenings, comparison.changes):
            trusted = {f for name in names for found in checks.broken_in(transition.after, name) for f in found.trusted}
            effects = {change.effect for change in approved.elevated}
            asked = (change for change in adoptions if change.securable in trusted or change.effect in effects)
            comparison = replace(comparison, changes=(*asked, *comparison.changes))
        comparison = replace(comparison, relies_on=reliances(comparison.elevated, transition))
        return self._finished(comparison, findings, access, transition), now.live

    def drift(self, comparison: Comparison, live: LiveState, subjects: Sequence[Contract]) -> Comparison:
        """Access goes from the contracts' state to the catalog's, so a gain is one that no one approved."""
        guardrails = self.desired.guardrails
        undone = [
            *comparison.changes,
            *(_revoke(f) for f in comparison.findings if f.grant and f.level is not Level.NOTE),
        ]
        governed = {contract.name for contract in subjects}
        # A contract that declares nothing still names its catalog, or `ignore` would end the search for PII there.
        catalogs = {FullName.of([each.name.catalog]) for each in (*subjects, *self.desired.objects)}
        listing = self.reader.listing(catalogs, [SecurableType.TABLE])
        live, strays, unsearched = self._with_stray_pii(live, listing, governed)
        now, causes, unseen = self._read_for(undone, live, [*governed, *strays], _may_rely_on_a_policy)
        transition = self._transition(State(project(now.live, undone), now.directory), now, subjects)
        access = access_changes(transition, causes)
        checks, names = self._checks(transition), governed | {entry.securable for entry in access}
        findings = [
            *evaluate.of_the_catalog(checks, names, guardrails),
            *(f for f in evaluate.of_the_catalog(checks, strays - names, guardrails) if f.level is Level.ERROR),
            *(each for found in comparison.findings for each in evaluate.at_its_level(found, guardrails)),
            *(
                Finding(codes.COULD_NOT_CHECK, Level.ERROR, unseen[name], securable=name)
                for name in sorted(
                    unseen.keys() & {p for n in names | strays if transition.pii(n) for p in n.with_parents}
                )
            ),
            *(
                Finding(codes.COULD_NOT_CHECK, Level.ERROR, why, securable=name)
                for name, why in sorted(unsearched.items())
            ),
            *unseen_findings(unseen),
            not_compared(transition, governed, [*listing.unseen, *self.reader.may_hide_tags(catalogs)]),
        ]
        report, audit = self._attributed(self._finished(comparison, findings, access, transition))
        covered = coverage(listing, self.desired, governed, transition)
        return replace(report, review=replace(report.review, audit=audit, coverage=covered))

    def _with_stray_pii(
        self, live: LiveState, listing: Listing, governed: Collection[FullName]
    ) -> tuple[LiveState, set[FullName], dict[FullName, str]]:
        """With the tables that have PII and no contract, in the project's catalogs. Also what could not be read."""
        if self.desired.elsewhere:  # a check of a part of the project keeps to that part
            return live, set(), {}
        tagged, unlisted = self.reader.tables_with_pii({name.catalog for name in listing.names})
        names = {name for name in tagged.intersection(listing.names).difference(governed) if not self._ignores(name)}
        live, unread = self.reader.with_objects(live, names)
        return live, names & live.objects.keys(), unlisted | unread

    def _ignores(self, name: FullName) -> bool:
        return matches_any(tuple(g for g in self.desired.ignore if g not in self.desired.guardrails.unapproved), name)

    def access(
        self, paths: Sequence[tuple[str, ...]], principal: str | None
    ) -> tuple[list[AccessChange], list[Finding]]:
        """Today's, on the objects that those paths name and on all beneath them."""
        listing = self.reader.listing({FullName.of(path[:2]) for path in paths}, [SecurableType.CATALOG, *_CONTENTS])
        names = [name for name in listing.names if any(name.path[: len(path)] == path for path in paths)]
        live, unseen = self.reader.with_objects(self.reader.read([]), names)
        live = self.reader.with_policies(live, [name for name in live.objects if name.is_table])
        live, unread = self._completed(live, list(live.objects), (), live.objects)
        now = State(live, self._directory([live], [principal or EVERYONE]))
        findings = []
        for path in paths:
            why, is_there = listing.unseen.get(FullName.of(path[:2])), any(n.path[: len(path)] == path for n in names)
            if why and (len(path) < 3 or not is_there):
                unseen[FullName.of(path)] = why
            elif not is_there:
                findings.append(
                    Finding(
                        codes.MISSING_OBJECT,
                        Level.ERROR,
                        f"There is nothing named {'.'.join(path)}.",
                        "Check the name.",
                    )
                )
        findings += (
            Finding(codes.COULD_NOT_CHECK, Level.ERROR, why, securable=name) for name, why in (unseen | unread).items()
        )
        if not now.directory.names:
            message = "The caller is not shown groups' members, so only those who are named in a grant are listed."
            findings.append(Finding(codes.MEMBERS_UNKNOWN, Level.NOTE, message, "A workspace admin is shown them."))
        elif principal and fold(principal) not in (*now.directory.names, EVERYONE):
            findings.append(
                Finding(
                    codes.UNKNOWN_PRINCIPAL,
                    Level.WARNING,
                    f"The workspace lists no '{principal}'.",
                    "Check the spelling.",
                )
            )
        return access_today(self._transition(now, now, ()), set(names) & live.objects.keys(), principal), findings

    def _read_for(
        self,
        changes: Sequence[Change],
        live: LiveState,
        judged: Sequence[FullName],
        needs_policies: Callable[[LiveObject, LiveState], bool],
    ) -> tuple[State, dict[FullName, Source], dict[FullName, str]]:
        """Also each object whose access the changes may alter, with a line that does it, and what could not be read."""
        relevant = [
            change for change in changes if change.kind not in (Kind.COMMENT, Kind.SAFEGUARD) and not change.is_regrant
        ]
        # A grant last, since that is the line which a reviewer will look for.
        relevant.sort(key=lambda change: change.phase.opens or change.loosens_protection)
        above = {c.securable: c.source for c in relevant if c.securable.is_container and c.kind in _GIVING}
        listing = self.reader.listing(above, _CONTENTS)
        live, unseen = self.reader.with_objects(live, listing.names)
        causes = {name: above[p] for name in live.objects for p in name.parents if p in above}
        causes |= {name: change.source for change in relevant for name in (change.securable, *change.affects)}
        opened = {c.securable for c in relevant if c.kind in _GIVING} | set(listing.names)
        tagged = [
            n
            for n in opened & live.objects.keys()
            if n.is_table and any(live.may_govern(t.key) for t in live.objects[n].tags)
        ]
        names = [name for name in (*causes, *judged) if name in live.objects]
        bare = [name for name in names if name.is_table and needs_policies(live.objects[name], live)]
        live = self.reader.with_policies(live, {*tagged, *bare})
        live, unread = self._completed(live, names, changes, opened)
        has_pii = any(tag.key.lower() == "pii" for name in names for tag in live.objects[name].tags)
        needs_members = causes or has_pii or any(live.objects[name].direct_grants() for name in names)
        directory = self._directory([live, project(live, changes)]) if needs_members else Directory()
        return State(live, directory), causes, {**listing.unseen, **unseen, **unread}

    def _completed(
        self, live: LiveState, names: Collection[FullName], changes: Sequence[Change], opened: Collection[FullName]
    ) -> tuple[LiveState, dict[FullName, str]]:
        """With their grants, their parents, and the functions that protect them."""
        with_pii = [name for name in names if any(is_pii_key(tag.key) for tag in live.objects[name].tags)]
        live, unconfirmed = self.reader.with_masks_confirmed(live, with_pii)
        live, _ = self.reader.with_masks_confirmed(live, set(opened).intersection(names).difference(with_pii))
        bound = {c.after.function for c in changes if isinstance(c.after, Binding | Policy) and c.after.function}
        bound |= {function for name in names for function in live.objects[name].functions()}
        bound |= {n for c in changes if isinstance(c.after, Definition) for n in called_by(c.securable, c.after.body)}
        parents = {parent for name in names for parent in name.parents}
        live, _ = self.reader.with_objects(live, parents)
        live = self.reader.with_functions(live, bound)
        live, unread = self.reader.with_grants(live, {*names, *(parents & live.objects.keys())})
        return live, unconfirmed | unread

    def _directory(self, states: Sequence[LiveState], more: Iterable[str] = ()) -> Directory:
        """Of the groups that a grant, an owner, a policy, a mask or the environment names."""

        def named() -> Iterator[str]:
            yield from (*more, *(name for names in self.environment.identities.values() for name in names))
            for live in states:
                yield from live.owners.values()
                for actual in live.objects.values():
                    yield from (actual.owner or EVERYONE, *(grant.principal for grant in actual.grants or ()))
                    yield from (n for each in actual.policies or () for n in (*each.policy.to, *each.policy.exempt))
                    yield from groups_named(actual.definition) if actual.definition and actual.is_sql else ()

        return self.reader.directory(named())

    def _transition(self, before: State, later: State, subjects: Sequence[Contract]) -> Transition:
        project = (*self.desired.elsewhere.values(), *self.desired.objects, *subjects)
        return Transition(before, later, {contract.name: contract for contract in project})

    def _checks(self, transition: Transition) -> GuardrailChecks:
        ours = frozenset(fold(name) for names in self.environment.identities.values() for name in names)
        unapproved = self.desired.guardrails.unapproved
        return GuardrailChecks(transition, ours - unapproved, self.today, unapproved)

    def _finished(
        self,
        comparison: Comparison,
        findings: Iterable[Finding],
        access: tuple[AccessChange, ...],
        transition: Transition,
    ) -> Comparison:
        guardrails, today = self.desired.guardrails, self.today
        kept = [
            *(evaluate.waived(found, guardrails, today) for found in findings),
            *evaluate.ended_waivers(guardrails, today),
            *rules_off(guardrails),
        ]
        changes = tuple(evaluate.waived(change, guardrails, today) for change in comparison.changes)
        mentioned = {each.securable for group in (changes, kept, access) for each in group if each.securable}
        operations = {
            str(name): {"owner": contract.responsible}
            | {key: _text(contract, key) for key in ("criticality", "runbook_url")}
            for name in sorted(mentioned)
            if (contract := transition.contracts.get(name)) and contract.operations
        }
        return replace(
            comparison, changes=changes, findings=tuple(dict.fromkeys(kept)), review=Review(access, operations)
        )

    def _attributed(self, report: Comparison) -> tuple[Comparison, Audit]:
        drifted = [change for change in report.changes if not (change.unapplied or change.is_regrant)]
        strays = [found for found in report.findings if found.grant and found.level is not Level.NOTE]
        names = {str(change.securable) for change in drifted} | {str(found.securable) for found in strays}
        if not names:
            return report, Audit("not-needed")
        try:
            blame = Attribution(self.reader.events(ACTIONS, names, self.today - timedelta(days=AUDIT_DAYS)))
        except UnityError as problem:
            return report, Audit("unavailable", f"system.access.audit could not be read: {problem}.")
        by = {change: blame.of(change) for change in drifted}
        changes = tuple(replace(change, changed_by=by.get(change)) for change in report.changes)
        stray = set(strays)
        findings = tuple(replace(f, changed_by=blame.of(_revoke(f))) if f in stray else f for f in report.findings)
        detail = f"The last {AUDIT_DAYS} days were searched. The log can lag by hours."
        return replace(report, changes=changes, findings=findings), Audit("read", detail)


def _may_rely_on_a_policy(table: LiveObject, live: LiveState) -> bool:
    """Whether a PII column has a governed tag, and no mask that is known so far."""
    bare = pii_classes(table.tags.items(), table.columns).keys() - {
        protection.column for protection in protections_in_force(table, live)
    }
    return any(tag.column in bare and live.may_govern(tag.key) for tag in table.tags)


def _text(contract: Contract, key: str) -> str | None:
    return str(contract.operations[key]) if key in contract.operations else None


def _revoke(unmanaged: Finding) -> Change:
    assert unmanaged.grant and unmanaged.securable and unmanaged.source
    principal, privilege = unmanaged.grant
    return Change(Kind.GRANT, unmanaged.securable, privilege, None, unmanaged.source, key=principal)


def unseen_findings(unseen: dict[FullName, str]) -> Iterator[Finding]:
    if unseen:
        names = and_more([name.label for name in sorted(unseen)], 1)
        message = f"The plan may reach more than it lists: {names} could not be read. {unseen[min(unseen)]}"
        yield Finding(codes.REACH_UNKNOWN, Level.WARNING, message)

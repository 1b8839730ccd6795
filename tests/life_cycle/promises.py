"""The promises, judged by what the sandbox lets each group read. Of the reconciler's output, only plans are read."""

import json
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from itertools import product

from tests.life_cycle.contracts import REVIEWERS
from tests.life_cycle.estate import GROUPS, REGIONS, SCHEMA, TABLES, is_among, listed
from tests.life_cycle.lines import ends, gives


class Shown:
    """A plan as a reviewer saw it, with the contracts and a copy of the catalog that it was made from."""

    def __init__(self, document, facts, estate):
        self.document, self.facts, self._estate = document, facts, estate
        self.digest = document["digest"]
        self.changes = [change for change in document["changes"] if change["enforced"] and not change.get("held")]

    @cached_property
    def _rehearsal(self):
        with self._estate as estate:
            before = estate.sight()
            estate.rehearse(self.document)
            return (before, estate.sight()), estate.classes()

    @property
    def sights(self):
        """What could be read when it was made, and what could be had it been applied at once."""
        return self._rehearsal[0]

    def _gains(self, cell):
        return [
            entry
            for entry in self.document["access_changes"]
            if (entry["direction"], entry["ability"], entry["securable"]) == ("gain", "read", cell.table)
            and entry["principal"] in (cell.group, "account users")
        ]

    def doubts(self, cell):
        """It does not say that the column is unmasked, and says why it may be."""
        subjects = {each.partition(".")[0] for each in (cell.column, cell.origin[1])}
        return any(
            not is_among(cell.column, entry["unmasked_pii_columns"]) and _notes(entry, *subjects, "policy")
            for entry in self._gains(cell)
        )

    def shows(self, cell):
        """Its changes would have left the cell open, and it did not simply call the cell masked or its row filtered."""
        before, after = self.sights
        gains, has_all_rows = self._gains(cell), all(cell._replace(row=row) in after - before for row in REGIONS)
        is_pii = cell.origin in self._rehearsal[1]
        tells_of_column = self.doubts(cell) or any(
            is_among(cell.column, entry["unmasked_pii_columns"])
            or not (is_pii or is_among(cell.column, entry["pii_columns"]))
            for entry in gains
        )
        tells_of_row = not has_all_rows or any(not entry["row_filter"] or _notes(entry, "filter") for entry in gains)
        return cell in after and (cell in before or (tells_of_column and tells_of_row))

    def ends(self, securable, group):
        """Of a grant that it lists, or whose expiry it lists."""
        for change in self.changes:
            if change["securable"] == securable and change["kind"] in ("grant", "expiry") and change["key"] == group:
                return ends(self.facts, securable, group).values()
        return ()


@dataclass
class Approval:
    pull: object
    plan: Shown
    at: datetime
    opened: set = field(default_factory=set)
    is_marked: bool = False  # an apply that used it ran to its end, with no fault


class Promises:
    def __init__(self, world):
        self._world, self._estate = world, world.estate
        self._approvals = []
        self._made = set()  # the grants that the reconciler made, and that are still there
        self._revoked = {}  # those of them that were revoked by hand, and when
        self._lost = set()  # the grants, made by anyone, that went by hand and have not come back
        self._last_drift_check = None
        self.tag_was_touched = False
        self.broken = []
        self.met = Counter()  # the situations that put a promise to the test

    def note_approval(self, pull, login):
        if login in REVIEWERS and login != pull.author:
            self._approvals.append(Approval(pull, pull.shown, self._world.now))

    def note_job(self, run, job):
        if job == "elevated" and run.result(job) == "success" and not self._world.is_troubled:
            for approval in self._approvals_of(run):
                approval.is_marked = True
        if job == "elevated" and run.result(job) == "failure" and self._world.is_troubled:
            self.met["a fault cuts an apply short"] += 1
        if job == "plan" and run.id in self._world.plans:
            self._count_situations(run, self._world.plans[run.id])

    def note_by_hand(self, grants_before, *, is_revoke):
        now = self._estate.grants()
        if is_revoke:
            self._revoked |= dict.fromkeys((grants_before - now) & self._made, self._world.now)
        self._made &= now
        self._lost = (self._lost | grants_before) - now
        self._revoked = {grant: when for grant, when in self._revoked.items() if grant not in now}

    def _approvals_of(self, run):
        plan, days = self._world.plans.get(run.id), self._world.setup.max_age_days
        return [
            approval
            for approval in self._approvals
            if plan and approval.plan.digest == plan.digest and approval.pull.is_merged
            if days is None or self._world.now - approval.at <= timedelta(days=days)
        ]

    def _is_remembered(self, approval):
        """Without a ledger, only an apply that ends well is sure to leave its mark."""
        return self._world.setup.ledger or approval.is_marked

    @contextmanager
    def watching(self, run, job):
        """Around one command of a workflow."""
        estate, facts = self._estate, self._world.facts_at[run.sha]
        sight, grants, writes = estate.sight(), estate.grants(), estate.writes
        owners, restricted = (estate.owners(), estate.restricted()) if job in ("standard", "elevated") else ({}, set())
        estate.glimpsed = set()
        if job in ("plan", "elevated"):
            self.met["a run meets a revoke by hand"] += any(ends(facts, *grant) for grant in self._revoked)
        yield
        if estate.writes == writes:
            return
        opened, made = estate.glimpsed - sight, estate.grants() - grants
        approvals = self._approvals_of(run) if job == "elevated" else []
        self._check_shown(opened, approvals)
        self._check_revokes(made, opened, approvals)
        if undeclared := [grant for grant in made if not gives(facts, *grant, self._world.now)]:
            self.broken.append(f"No line gives these grants: {undeclared}.")
        self.met["a deleted line is revoked"] += any(not ends(facts, *grant) for grant in self._made - estate.grants())
        lasting = {cell for cell in opened & estate.sight() if not any(a.plan.doubts(cell) for a in approvals)}
        if exposed := self._exposed(lasting, restricted | estate.restricted(), owners, facts):
            self.broken.append(f"An apply opened restricted PII: {listed(exposed)}.")
        for approval in approvals:
            approval.opened |= opened
        self._made = (self._made | made) & estate.grants()
        self.met["an apply opens data"] += bool(opened)

    def check_converged(self, facts):
        """The plan may be true to itself, and still not be what the lines say."""
        held, now = self._estate.grants(), self._world.now
        ours = {grant for grant in held if ("offboarded", grant[1]) in facts}
        if not self._may_have_skipped_approvals:
            ours |= self._made
        if not self.tag_was_touched:  # a tag that is ahead of the ledger holds grants back too
            places = product((SCHEMA, *self._estate.owners()), GROUPS)
            if missing := {grant for grant in places if gives(facts, *grant, now)} - held - self._lost:
                self.broken.append(f"A line gives these grants, and they were not made: {sorted(missing)}.")
        if left := [grant for grant in ours if not gives(facts, *grant, now)]:
            self.broken.append(f"No line gives these grants any more, and they stay: {sorted(left)}.")
        self.met["an approved plan converges"] += 1

    def _check_shown(self, opened, approvals):
        def is_covered(cell):
            return any(a.plan.shows(cell) and not (cell in a.opened and self._is_remembered(a)) for a in approvals)

        if uncovered := [cell for cell in opened if not is_covered(cell)]:
            why = "an approval was used twice" if any(a.plan.shows(uncovered[0]) for a in approvals) else "not shown"
            self.broken.append(f"Opened with no approved plan that covers it ({why}): {listed(uncovered)}.")

    def _check_revokes(self, made, opened, approvals):
        for securable, group in made & self._revoked.keys():
            since = self._revoked.pop((securable, group))
            is_afresh = any(approval.at > since for approval in approvals)
            self.met["a revoke by hand is undone with a fresh approval"] += is_afresh
            is_excused = is_afresh or not all(map(self._is_remembered, approvals))
            if not is_excused and any(cell.group == group and cell.table.startswith(securable) for cell in opened):
                self.broken.append(f"The revoke by hand from {group} on {securable} was undone with no fresh approval.")

    def _count_situations(self, run, plan):
        met, estate, gain = self.met, self._estate, _gain(plan)
        merged = [approval for approval in self._approvals if approval.pull.is_merged]
        met["protection changed after an approval"] += any(
            not a.opened and _essence(a.plan) == _essence(plan) and bool(gain - a.plan.sights[1]) for a in merged
        )
        met["a plan would open data, and lacks an approval"] += bool(gain) and not self._approvals_of(run)
        met["a plan would open restricted PII"] += bool(
            gain and self._exposed(gain, estate.restricted(), {}, plan.facts)
        )

    def _exposed(self, cells, restricted, owners, facts):
        return [
            cell
            for cell in cells
            if cell.origin in restricted and cell.group not in (owners.get(cell.table), owners.get(cell.origin[0]))
            if not self._is_waived(cell.table, facts) and not self._estate.is_exempt(cell)
        ]

    def _is_waived(self, table, facts):
        waiver, rule = ("waiver", table), ("rule", "pii-unmasked")
        in_force = [waiver] * (facts.get(waiver, "") >= self._today) + [rule] * (facts.get(rule, "error") != "error")
        return any(self._was_approved(fact, facts[fact]) for fact in in_force)

    def _was_approved(self, fact, value):
        """That, or something looser."""
        if self._may_have_skipped_approvals:
            return True
        plans = (a.plan for a in self._approvals if any(change["kind"] == "safeguard" for change in a.plan.changes))
        if fact[0] == "waiver":
            return any(plan.facts.get(fact, "") >= self._today for plan in plans)
        return any(plan.facts.get(fact, "error") != "error" for plan in plans)

    @property
    def _may_have_skipped_approvals(self):
        """Without a ledger the tag is the base, and whoever moves it decides what counts as applied."""
        return self.tag_was_touched and not self._world.setup.ledger

    @property
    def _today(self):
        return self._world.now.date().isoformat()

    def _overdue(self):
        if self._may_have_skipped_approvals:
            return []
        now = self._world.now
        return [
            grant
            for grant in self._made
            if max((end for a in self._approvals for end in a.plan.ends(*grant)), default=now) < now
            if any(cell.group == grant[1] and cell.table.startswith(grant[0]) for cell in self._estate.sight())
        ]

    def check_drift(self, run_drift, *, anyway=False):
        """Runs the drift workflow if it must not pass, and something has changed since it last ran."""
        world, estate = self._world, self._estate
        state = (estate.writes, world.history[-1], self._today, len(world.applies), self.tag_was_touched)
        if state == self._last_drift_check and not anyway:
            return
        self._last_drift_check = state
        exposed = self._exposed(estate.sight(), estate.restricted(), estate.owners(), world.facts)
        overdue = self._overdue()
        if not (exposed or overdue or anyway):
            return
        done = run_drift()
        differs = any(change["level"] != "note" for change in json.loads(done.out).get("changes", ()))
        only_views = bool(exposed) and all(cell.table not in TABLES for cell in exposed)
        self.met["restricted PII is open"] += bool(exposed)
        self.met["PII is open and no contract differs"] += bool(exposed) and not differs
        self.met["PII is open only through views"] += only_views and not differs
        self.met["a grant outlasts its approved day"] += bool(overdue)
        self.met["drift passes"] += done.code == 0
        assert done.code or not exposed, f"Drift exits 0, and restricted PII is open: {listed(exposed)}."
        assert done.code or not overdue, f"Drift exits 0, and these outlast the day that was approved: {overdue}."


def _notes(entry, *subjects):
    """`certainty` would not do: a reader that cannot list the groups' members calls nearly every gain unknown."""
    return any(subject in note for note in entry["notes"] for subject in subjects)


def _essence(plan):
    return [(c["securable"], c["column"], c["key"], c["after"]) for c in plan.changes if c["lane"] == "elevated"]


def _gain(plan):
    before, after = plan.sights
    return after - before

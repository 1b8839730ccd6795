"""The promises of `repair`: no statement of it opens anything, and a run that passes has closed what was applied."""

from contextlib import contextmanager

from tests.life_cycle.contracts import REMOVE
from tests.life_cycle.estate import is_among, listed
from tests.life_cycle.lines import ends


class Repairs:
    def __init__(self, world):
        self._world, self._estate = world, world.estate
        self._broken, self._met = world.promises.broken, world.promises.met
        self._bases = set()  # the commits that may be the base of some object

    def note_converged(self, run):
        self._bases = {run.sha}

    def note_job(self, run, job):
        if job == ("elevated" if self._world.setup.ledger else "mark") and run.result(job) != "skipped":
            self._bases.add(run.sha)

    def note_tag(self, commit):
        """With None it was deleted, and it is as if nothing had been applied."""
        if not self._world.setup.ledger:
            self._bases = {commit or self._world.history[0]}

    @contextmanager
    def watching(self, *, is_dry):
        """Around a run of the workflow."""
        estate = self._estate
        sight, protections, grants = estate.sight(), estate.protections(), estate.grants()
        applied = set().union(*(_protections(self._world.facts_at[commit]) for commit in self._bases))
        estate.steps = steps = []
        yield
        estate.steps = None
        if is_dry and steps:
            self._broken.append(f"A dry run sent {steps[0].statement}.")
        for step in steps:
            if opened := step.sight - sight:
                self._broken.append(f"Repair opened data with {step.statement}: {listed(opened)}.")
            if step.statement.startswith("GRANT"):
                self._broken.append(f"Repair sent {step.statement}.")
            if protections.items() - step.protections.items():
                self._broken.append(f"Repair dropped or replaced protection with {step.statement}.")
            if step.protections.items() - protections.items() - applied:
                self._broken.append(f"Repair set what no applied contract declares, with {step.statement}.")
            self._met["a repair closes data"] += step.sight < sight
            sight, protections = step.sight, step.protections
        self._met["a repair writes"] += bool(steps)
        self._met["a repair ends a grant"] += bool(grants - estate.grants())

    def check_done(self, run, names, *, had_fault):
        """It must have done what all the possible bases agree on."""
        world = self._world
        if not (had_fault or names or world.history[0] in self._bases):
            assert run.commands["repair"].code in (0, 2), f"Repair was stopped.\n{run.commands['repair'].out}"
        if run.result("repair") != "success":  # it passes on 0, and on 2 if no protection is said to be pending
            return
        bases = [world.facts_at[commit] for commit in self._bases]
        missing = set.intersection(*map(_protections, bases)) - self._estate.protections().items()
        overdue = {
            (securable, group, privilege)
            for securable, group, privilege in self._estate.privileges()
            if all(ends(facts, securable, group).get(privilege, world.now) < world.now for facts in bases)
        }
        left = [(*place, function) for place, function in missing] + list(overdue)
        if left := sorted((each for each in left if not names or is_among(each[0], names)), key=str):
            self._broken.append(f"Repair passed, and left these masks and filters off or grants on: {left}.")


def _protections(facts):
    return {
        ((fact[1], fact[2] if fact[0] == "mask" else None), f"main.security.{function}")
        for fact, function in facts.items()
        if fact[0] in ("mask", "row_filter") and function != REMOVE
    }

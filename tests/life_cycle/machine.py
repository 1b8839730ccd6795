"""One life as a Hypothesis state machine: a founding, then moves, with the promises checked after each."""

import random
from itertools import chain, islice, repeat

import pytest
from hypothesis import Phase, Verbosity, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.life_cycle.contracts import Setup
from tests.life_cycle.edits import founding
from tests.life_cycle.estate import GOVERNED
from tests.life_cycle.moves import Move, choose
from tests.life_cycle.plots import PLOTS
from tests.life_cycle.world import World

_MOST_MOVES_OF_A_PLOT = 20


class LifeCycle(RuleBasedStateMachine):
    """`story(world)` yields the moves.

    They are not left to Hypothesis' own choice of rules, which has no weights and starts with its simplest examples:
    at half a second a move, only a few hundred can be made.
    """

    def __init__(self, setup, story):
        super().__init__()
        self.world = World(setup).__enter__()
        self.made, self.to_come = [], chain(story(self.world), repeat(None))

    @rule(move=st.runner().map(lambda machine: next(machine.to_come)))
    def make(self, move):
        if move is not None:
            self.made.append(move)
            move.make(self.world)

    @invariant()
    def applies_opened_only_what_was_approved_and_undid_no_revoke(self):
        if broken := self.world.promises.broken:
            pytest.fail(" ".join(broken))

    @invariant()
    def drift_passes_only_if_nothing_is_open(self):
        if self.world.applies:
            self.world.promises.check_drift(self.world.drift)

    def teardown(self):
        self.world.close()


def live(setup, story, most_moves=_MOST_MOVES_OF_A_PLOT):
    """Returns the situations that it met. A failure comes with the call that repeats it, to paste and cut down."""
    machines = []

    def life_cycle():
        machines.append(LifeCycle(setup, story))
        return machines[-1]

    once = settings(max_examples=1, stateful_step_count=most_moves, phases=[Phase.generate], verbosity=Verbosity.quiet)
    try:
        run_state_machine_as_test(life_cycle, settings=once)
    except BaseException as failure:
        moves = "".join(f"    {move},\n" for move in machines[0].made)
        failure.add_note(f"live({setup}, lambda _: [\n{moves}], {len(machines[0].made)})")
        raise
    assert next(machines[-1].to_come) is None, "The story was cut short."
    return +machines[-1].world.promises.met


def of_a_plot(name, seed):
    def story(world):
        dice = random.Random(f"{name} {seed}")
        yield Move("found", founding(dice))
        yield from PLOTS[name][0](world, dice)

    return story


def setup_by_chance(seed):
    dice = random.Random(f"set-up {seed}")
    return Setup(ledger=dice.random() < 0.7, planner=dice.random() < 0.25, max_age_days=dice.choice([None, 14]))


def by_chance(seed, length):
    """Plots and single moves, mixed. It ends with a rebuild, a repair, and a fresh approval, which must converge."""

    def wander(world, dice):
        while True:
            for move in PLOTS[dice.choice(list(PLOTS))][0](world, dice) if dice.random() < 0.2 else ():
                yield move
                while dice.random() < 0.25:
                    yield choose(world, dice)
            yield choose(world, dice)

    def story(world):
        dice = random.Random(seed)
        yield Move("found", founding(dice))
        yield from islice(wander(world, dice), length - 4)
        yield from (Move("rebuild", dice.choice(GOVERNED)), Move("repair"), Move("settle"))

    return story

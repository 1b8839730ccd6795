"""The promises hold over a whole life cycle. docs/testing.md describes the model, and how to add to it."""

import pytest

from tests.life_cycle.contracts import Setup
from tests.life_cycle.machine import by_chance, live, of_a_plot, setup_by_chance
from tests.life_cycle.plots import PLOTS

SHORT, LONG = 20, 60  # moves
# `init` turns the ledger on. What rests on the tag is also tried without one.
SAMPLE = [(name, True) for name in PLOTS] + [(name, False) for name in PLOTS if name.startswith("revoke")]


def pytest_generate_tests(metafunc):
    if "long_life" in metafunc.fixturenames:
        metafunc.parametrize("long_life", metafunc.config.getoption("--life"))


@pytest.mark.parametrize(("plot", "ledger"), SAMPLE)
def test_a_plot_gets_where_it_aims_and_breaks_no_promise(plot, ledger):
    assert PLOTS[plot][1] in live(Setup(ledger, max_age_days=14), of_a_plot(plot, 0))


@pytest.mark.parametrize("seed", range(2))
def test_a_short_life_breaks_no_promise(seed):
    met = live(setup_by_chance(seed), by_chance(seed, SHORT), SHORT)
    assert met.keys() >= {"an approved plan converges", "a repair writes"}


def test_a_long_life_breaks_no_promise(long_life):
    assert "an approved plan converges" in live(setup_by_chance(long_life), by_chance(long_life, LONG), LONG)

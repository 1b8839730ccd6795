"""Column lineage, judged by the markers that each principal really reads through random views."""

import random
from collections import Counter
from typing import NamedTuple

import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

from tests.support.bench import BOT, benched
from tests.support.depth import examples
from tests.support.marked_estate import PRINCIPALS, TABLES, MarkedEstate, is_within

CALLERS = {"reader": BOT, "admin": None}  # the last one applies
PLANS = 3  # on each estate


class Claim(NamedTuple):
    """What the reconciler says that a principal is shown of one relation."""

    principal: str
    relation: str
    clear: list
    doubted: list  # the columns that may be clear
    is_sure: bool  # of its access, and of what is clear
    row_filter: bool


def of_entries(entries):
    return [
        Claim(
            entry["principal"],
            entry["securable"],
            entry["unmasked_pii_columns"],
            entry["pii_columns"] * ("pii" in entry["doubts"]),
            not {"access", "pii"} & set(entry["doubts"]),
            entry["row_filter"],
        )
        for entry in entries
        if entry["ability"] == "read"
    ]


def of_flow(nodes):
    for node in nodes:
        for reader in node["readers"]:
            clear, doubted = ([node["column"]] * (reader["sees"] == each) for each in ("clear", "unknown"))
            is_sure = not {"access", "pii"} & set(reader["doubts"])
            for principal in (reader["principal"], *reader["members"]):
                yield Claim(principal, node["securable"], clear, doubted, is_sure, reader["row_filter"])
        yield from of_flow(node["into"])


class Judge:
    def __init__(self, estate):
        self.estate, self.faults, self.met = estate, [], Counter()

    def none_is_missed(self, caller, what, claims, places):
        for principal, relation, path in places:
            own = [c for c in claims if c.relation == relation and c.principal in self.estate.identities[principal]]
            is_told = any(is_within(path, label) for claim in own for label in claim.clear)
            if not is_told and not any(is_within(path, label) for claim in own for label in claim.doubted):
                self.faults.append(f"The {caller}'s {what} misses that {principal} reads {relation}.{path}.")
            if relation not in TABLES:
                self.met.update({(caller, what, "read"): 1, (caller, what, "called clear"): int(is_told)})
                self.met["read in a struct"] += "." in path

    def none_is_false(self, caller, what, claims, sight, places):
        # The sandbox keeps no rows from before a failed refresh. And a caller that is not shown groups' members
        # cannot know that a view's owner has lost its source.
        excuses = ("refresh", "owner") if caller == "reader" else ("refresh",)
        for claim in claims:
            who = claim.principal, claim.relation
            if claim.principal not in PRINCIPALS or sight.failing.get(claim.relation) in excuses:
                continue
            if claim.relation not in TABLES:
                self.met.update({(caller, "claims"): 1, (caller, "sure claims"): int(claim.is_sure)})
            if not claim.is_sure or (claim.row_filter and self.estate.relations[claim.relation].may_be_empty):
                continue
            for label in claim.clear:
                if not any(place[:2] == who and is_within(place[2], label) for place in places):
                    self.faults.append(f"The {caller}'s {what} says falsely that {who[0]} reads {who[1]}.{label}.")

    def of_a_plan(self, caller, entries, before, after, keeps_protection):
        gains, losses = (of_entries(e for e in entries if e["direction"] == each) for each in ("gain", "loss"))
        opened = [
            place
            for place, markers in after.markers.items()
            if markers - before.markers.get(place, set()) and before.failing.get(place[1]) != "refresh"
        ]
        self.none_is_missed(caller, "plan", gains, opened)
        # A real materialized view still holds what was clear before the plan.
        gains = [claim for claim in gains if keeps_protection or claim.relation not in self.estate.stored]
        self.none_is_false(caller, "plan", gains, after, after.markers)
        self.none_is_false(caller, "list of losses", losses, before, before.markers)

    def of_today(self, caller, what, claims, sight, places):
        self.none_is_missed(caller, what, claims, places)
        self.none_is_false(caller, what, claims, sight, places)


def as_each_caller(bench, *arguments):
    documents = {}
    for name, caller in CALLERS.items():
        bench.call_as(caller)
        documents[name] = bench.json(*arguments).json
        assert documents[name]["complete"], documents[name]["findings"]
    return documents.items()


def trial(seed, tell):
    """`tell` is given all that it takes to understand a failure."""
    dice = random.Random(seed)
    with benched() as bench:
        estate = MarkedEstate(bench, dice)
        judge, old, sight = Judge(estate), {}, estate.read()
        tell(estate.script)
        for number in range(PLANS):
            new = estate.redraw(old) if number else estate.draw() | estate.first_owners
            tell({fact: value for fact, value in new.items() if fact not in old or value != old[fact]})
            estate.declare(new)
            plans = as_each_caller(bench, "plan", "--out", "plan.json")
            done = bench.apply()
            if number and done.code and done.findings("unsafe-transition"):
                tell("That plan was refused.")
                estate.declare(old)
                continue
            assert done.code == 0, done.out
            keeps_protection = all(new[fact] == old.get(fact) for fact in new if fact[0] not in ("readers", "users"))
            before, sight, old = sight, estate.read(), new
            for caller, plan in plans:
                judge.of_a_plan(caller, plan["access_changes"], before, sight, keeps_protection)
            if judge.faults:
                return judge
        for caller, today in as_each_caller(bench, "access", "--all"):
            judge.of_today(caller, "access", of_entries(today["access"]), sight, sight.markers)
        through_views = sorted(each for place, own in sight.markers.items() if place[1] not in TABLES for each in own)
        origin = estate.origins[dice.choice(through_views or list(estate.origins))]
        tell(origin)
        reached = [place for place, markers in sight.markers.items() if origin in map(estate.origins.get, markers)]
        for caller, today in as_each_caller(bench, "access", ".".join(origin)):
            judge.of_today(caller, "flow", list(of_flow(today["flow"])), sight, reached)
    return judge


@pytest.mark.hypothesis
def test_no_marker_is_read_unpredicted_and_nothing_is_falsely_called_clear():
    met = Counter()

    @settings(max_examples=examples(2, deep=10), phases=[Phase.generate])  # a smaller seed is no simpler
    @given(st.integers(1, 2**32))
    def holds(seed):
        judge = trial(seed, lambda part: note(str(part)))
        assert not judge.faults, "\n".join(judge.faults)
        met.update(judge.met)

    holds()
    # Saying "unknown" of everything would pass, and so would views that show no marker.
    assert met["read in a struct"], met
    assert met["admin", "sure claims"] > met["admin", "claims"] / 2, met
    assert met["reader", "sure claims"] > met["reader", "claims"] / 10, met
    for what in ("plan", "access", "flow"):
        assert met["admin", what, "called clear"] > met["admin", what, "read"] / 2, met
        assert met["reader", what, "called clear"] > met["reader", what, "read"] / 10, met

"""Owners change last, so an outgoing owner is still a reader while the plan's other changes open its table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from reconciler.analysis.access.diff import access_changes
from reconciler.analysis.access.exposure import State
from reconciler.analysis.access.states import Transition
from reconciler.model import codes
from reconciler.model.access import Ability, AccessChange, Cohort, Direction
from reconciler.model.changes import Change, Kind
from reconciler.model.directory import People
from reconciler.model.findings import Finding, Level
from reconciler.model.names import FullName, could_be_group, fold
from reconciler.model.securables import WITH_DATA
from reconciler.model.wording import and_more
from reconciler.planning.projection import project

_MAX_NAMED = 3
_ADVICE = "Use two plans: one that changes the owner, and one with the rest. Each then shows who gains what."


def unsafe_handovers(changes: Sequence[Change], transition: Transition, elevated: Set[str]) -> Iterator[Finding]:
    """The applier itself is spared: it needs its ownership to finish, and the plan gives it nothing new."""
    appliers = elevated | {name for name in transition.before.live.caller if not could_be_group(name)}
    handovers = {
        change.securable: change
        for change in changes
        if change.kind is Kind.OWNER and change.before and fold(str(change.before)) not in appliers
    }
    certain: defaultdict[FullName, set[str]] = defaultdict(set)
    doubtful: set[FullName] = set()
    for depth in {len(name.path) for name in handovers}:  # a table is handed over before its schema
        pending = {name for name in handovers if len(name.path) <= depth}
        for gain in _passing_gains(changes, pending, transition):
            if gain.known or gain.already_reads:
                certain[gain.securable].add(gain.principal)
            else:
                doubtful.add(gain.securable)

    for name, principals in sorted(certain.items()):
        handover = next(handovers[place] for place in reversed(name.with_parents) if place in handovers)
        message = (
            f"The owner of {handover.securable.label} changes last. Until then, "
            f"{and_more(sorted(principals), _MAX_NAMED)} could read more of {name} than before or after this plan."
        )
        yield Finding(codes.UNSAFE_TRANSITION, Level.ERROR, message, _ADVICE, name, None, handover.source, True)
    # Only a warning, since a reader that is shown no members would otherwise block most first plans.
    if names := [name.label for name in sorted(doubtful - certain.keys())]:
        message = (
            f"Owners change last. Until then, this plan's grants may let an outgoing owner read "
            f"{and_more(names, _MAX_NAMED)} for the first time. It depends on what could not be read, such as members."
        )
        yield Finding(codes.UNSAFE_TRANSITION, Level.WARNING, message, _ADVICE)


def _passing_gains(changes: Sequence[Change], pending: Set[FullName], transition: Transition) -> list[AccessChange]:
    """What is gained while those objects keep their owners, by someone who then stops reading."""
    before = transition.before
    written = [change for change in changes if not (change.kind is Kind.OWNER and change.securable in pending)]
    if not any(change.opens_access for change in written):
        return []
    meanwhile = State(project(before.live, written), before.directory, before)
    names = [name for name in before.live.objects if name.type in WITH_DATA and pending & set(name.with_parents)]
    losses = _reads(replace(transition, before=meanwhile), names, Direction.LOSS)
    losers: defaultdict[FullName, People] = defaultdict(int)
    for loss in losses:
        losers[loss.entry.securable] |= 0 if loss.entry.already_reads else loss.people
    gains = _reads(replace(transition, after=meanwhile), [name for name in losers if losers[name]], Direction.GAIN)
    return [gain.entry for gain in gains if gain.people & losers[gain.entry.securable]]


def _reads(transition: Transition, names: Sequence[FullName], direction: Direction) -> list[Cohort]:
    found = access_changes(transition, names)
    return [each for each in found if each.entry.ability is Ability.READ and each.entry.direction is direction]

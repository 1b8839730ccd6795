"""Entries of the access diff, each with all who share it. Members follow their group, and cost no work of their own."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from reconciler.analysis.access.holders import UNSEEN, Chain
from reconciler.model.access import Ability, AccessChange, Cohort
from reconciler.model.directory import Directory, People, split
from reconciler.model.names import could_be_group, fold

# Past this many entries a plan would be megabytes long, so members are only counted.
_MOST_ENTRIES = 4_000

Answer = Callable[[str], Iterable[AccessChange]]


def cohorts(parts: Iterable[People], answer: Answer, chains: Sequence[Chain], directory: Directory) -> list[Cohort]:
    """`answer` gives a principal's entries, which are the same throughout each part, but for the grants they name."""
    sharing: defaultdict[AccessChange, People] = defaultdict(int)
    answers: dict[str, dict[AccessChange, AccessChange]] = {}

    def entries_of(people: People) -> dict[AccessChange, AccessChange]:
        name = directory.first(people)
        if name not in answers:
            answers[name] = {_essence(entry): entry for entry in answer(name)}
        return answers[name]

    for part in parts:
        for essence in entries_of(part):
            sharing[essence] |= part
    found = []
    for essence, people in sharing.items():
        while people and could_be_group(group := directory.first(people)):
            own = people & directory.within([group])
            found.append(Cohort(entries_of(own)[essence], own, directory, is_group=True))
            people &= ~own
        # No one group gives the rest all that it takes.
        holders = (directory.within([key]) for chain in chains for part in chain for key in part if key != UNSEEN)
        found += (
            Cohort(entries_of(own)[essence], own, directory) for own in (split(people, holders) if people else ())
        )
    return sorted(found, key=lambda cohort: fold(cohort.entry.principal))


def listed(found: Sequence[Cohort], members: bool | None) -> tuple[AccessChange, ...]:
    """Worst first. Unless `members` says, they are listed as long as they are few."""
    if members is None:
        members = sum(cohort.people.bit_count() for cohort in found) <= _MOST_ENTRIES
    entries: Iterator[AccessChange] = (entry for cohort in found for entry in cohort.entries(members=members))
    return tuple(sorted(entries, key=lambda entry: entry.exposure, reverse=True))


def _essence(entry: AccessChange) -> AccessChange:
    return replace(entry, principal="", via=(), notes=entry.notes if entry.ability is Ability.WRITE else ())

"""The effective access diff: what each principal can do in one state and not in the other."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from reconciler.analysis.access.holders import UNSEEN, Chain, has, may_also_be, via
from reconciler.analysis.access.masking import Seen, TableMasking
from reconciler.analysis.access.states import Transition
from reconciler.model.access import Ability, AccessChange, Direction, Directory
from reconciler.model.names import EVERYONE, FullName, could_be_group, fold
from reconciler.model.privileges import KNOWN, PARTS_OF_MODIFY, sql_name
from reconciler.model.securables import TableType
from reconciler.model.tags import SENSITIVITIES

# Past this many entries, a user whose entry is that of one of its groups is left out.
_MOST_ENTRIES = 50_000
_NOBODY: Chain = [{}]


def access_changes(transition: Transition, names: Iterable[FullName]) -> tuple[AccessChange, ...]:
    """Worst first."""
    entries: list[AccessChange] = []
    for name in sorted(set(names) & transition.before.live.objects.keys() & transition.after.live.objects.keys()):
        subject = _ObjectAccess.of(transition, name)
        for found in _by_ability(transition, name, subject.changes):
            entries += _folded(found, subject.directory, brief=len(entries) > _MOST_ENTRIES)
    return tuple(sorted(entries, key=lambda entry: entry.exposure, reverse=True))


def access_today(transition: Transition, names: Iterable[FullName], principal: str | None) -> list[AccessChange]:
    """As gains over a catalog that no one can use. `transition` has the same state on both sides."""
    entries: list[AccessChange] = []
    for name in sorted(names):
        subject = _ObjectAccess.of(transition, name)
        for found in _by_ability(transition, name, partial(subject.today, principal)):
            entries += _folded(found, subject.directory, brief=False)
    return entries


def _by_ability(
    transition: Transition, name: FullName, find: Callable[[Ability, Chain, Chain], Iterable[AccessChange]]
) -> Iterator[list[AccessChange]]:
    def entries(ability: Ability, through: str | None = None) -> list[AccessChange]:
        old, new = (state.holders.chain(name, ability, through) or _NOBODY for state in states)
        return list(find(ability, old, new))

    states = (transition.before, transition.after)
    granted = {privilege for state in states for privilege in state.holders.privileges(name)}
    for ability in Ability:
        if ability is Ability.WRITE and name.is_table and not granted.isdisjoint(PARTS_OF_MODIFY):
            yield _joined({part: entries(ability, part) for part in PARTS_OF_MODIFY})
        else:
            yield entries(ability)
    for privilege in sorted(granted - KNOWN):
        note = f"this release does not know the privilege {sql_name(privilege)}, so what it allows is unknown"
        found = (entry for entry in entries(Ability.READ, privilege) if not entry.already_reads)
        yield [replace(entry, known=False, notes=(note, *entry.notes)) for entry in found]


def _joined(by_part: Mapping[str, Sequence[AccessChange]]) -> list[AccessChange]:
    """One entry for each writer, which names the parts of MODIFY if it is not about all of them."""
    alike: dict[tuple[str, Direction, bool], dict[str, AccessChange]] = {}
    for part, entries in by_part.items():
        for entry in entries:
            alike.setdefault((entry.principal, entry.direction, entry.known), {})[part] = entry
    joined = []
    for own in alike.values():
        first, steps = next(iter(own.values())), (step for entry in own.values() for step in entry.via)
        notes = (*first.notes, *[f"only {' and '.join(own)}"] * (len(own) < len(by_part)))
        joined.append(replace(first, via=tuple(dict.fromkeys(steps)), notes=notes))
    return joined


def _holders(chain: Chain) -> list[set[str]]:
    return [set(part) for part in chain]


@dataclass(frozen=True, slots=True)
class _ObjectAccess:
    name: FullName
    directory: Directory
    maskings: Mapping[Direction, TableMasking]  # for a gain, the state after; for a loss, the one before
    pii: Mapping[str, str]
    changed_columns: Sequence[str | None]

    @classmethod
    def of(cls, transition: Transition, name: FullName) -> "_ObjectAccess":
        directory = transition.before.directory
        if not name.is_table:
            return cls(name, directory, {}, {}, ())
        old, new = transition.before.masking(name), transition.after.masking(name)
        changed = [
            column
            for column in (None, *new.table.columns)
            if old.fingerprint(column) != new.fingerprint(column) or old.unread_tags(column) - new.unread_tags(column)
        ]
        pii = {column: level for column, level in transition.pii(name).items() if column in new.table.columns}
        return cls(name, directory, {Direction.GAIN: new, Direction.LOSS: old}, pii, changed)

    def candidates(self, old: Chain, new: Chain) -> dict[str, str]:
        """Whoever holds the privilege itself, or a part that came or went, and their members."""
        spelt = {key: holder.name for part in (*old, *new) for key, holder in part.items()}
        moved = [set(one) ^ set(other) for one, other in zip(old, new, strict=False)]
        named = {*old[0], *new[0]}.union(*moved)
        if EVERYONE in named:  # so are the groups that a mask spares, although the caller may not list them
            spelt = {
                fold(group): group for masking in self.maskings.values() for group in masking.groups_named()
            } | spelt
            named |= spelt.keys()
        keys = {member for key in named - {UNSEEN} for member in self.directory.with_members(key)}
        return {key: self.directory.names.get(key) or spelt.get(key, key) for key in sorted(keys)}

    def changes(self, ability: Ability, old: Chain, new: Chain) -> Iterator[AccessChange]:
        if _holders(old) == _holders(new) and not (ability is Ability.READ and self.changed_columns):
            return
        for principal in self.candidates(old, new).values():
            gain = self.gained(principal, ability, old, new, Direction.GAIN)
            loss = self.gained(principal, ability, new, old, Direction.LOSS)
            yield from filter(None, (gain, loss))
            if ability is Ability.READ and self.changed_columns and not gain:
                yield from self._shown_otherwise(principal, old, new)

    def today(self, principal: str | None, ability: Ability, _: Chain, chain: Chain) -> Iterator[AccessChange]:
        for each in [principal] if principal else self.candidates(_NOBODY, chain).values():
            if entry := self.gained(each, ability, _NOBODY, chain, Direction.GAIN, asked=bool(principal)):
                yield entry

    def gained(
        self, principal: str, ability: Ability, old: Chain, new: Chain, direction: Direction, *, asked: bool = False
    ) -> AccessChange | None:
        """A loss is a gain with the states swapped. Unless it is `asked` about, one with no stake in it is left out."""
        key = fold(principal)
        own = self.directory.identities(key)
        if has(own, old):
            return None
        if has(own, new):
            known = not has(own | may_also_be(key, [old], self.directory), old)
            change = "it may have had this already" if direction is Direction.GAIN else "it may keep this"
            notes = () if known else (f"{change}, through a group whose members are unknown",)
            return self._entry(principal, ability, direction, known, via(own, new), notes)
        unknown = may_also_be(key, [new], self.directory, members=True)
        for before, after in zip(old, new, strict=False):
            # Someone who lacked this part, and has all of them now.
            possible = unknown - (before.keys() - {UNSEEN})
            has_stake = asked or not own.isdisjoint(after) or not own.isdisjoint(new[0])
            if (
                own.isdisjoint(before)
                and has_stake
                and has(own | possible, new)
                and not (own | possible).isdisjoint(after.keys() - before.keys())
            ):
                notes = ("it depends on memberships or grants that could not be read",)
                return self._entry(principal, ability, direction, False, via(own, new, possible), notes)
        return None

    def _shown_otherwise(self, principal: str, old: Chain, new: Chain) -> Iterator[AccessChange]:
        key = fold(principal)
        own = self.directory.identities(key)
        possible = may_also_be(key, [new], self.directory, members=True)
        if own.isdisjoint(new[0]) or not (has(own | possible, new) and has(own | possible, old)):
            return
        moves: dict[Direction, list[tuple[str | None, bool, str]]] = {}
        for column in self.changed_columns:
            before, after = (self.maskings[side].verdict(key, column).seen for side in (Direction.LOSS, Direction.GAIN))
            if before.is_clear and after.is_clear:
                continue
            what = f"the mask on {self.maskings[Direction.GAIN].table.columns[column]}" if column else "the row filter"
            is_new = not self.maskings[Direction.LOSS].fingerprint(column) and self.maskings[
                Direction.GAIN
            ].fingerprint(column)
            direction = Direction.LOSS if before.is_clear or is_new else Direction.GAIN
            known = before.is_known and after.is_known and before.is_clear != after.is_clear
            verb = (
                "starts to apply"
                if direction is Direction.LOSS
                else "no longer applies"
                if known
                else "changes, or may"
            )
            moves.setdefault(direction, []).append((column, known, f"{what} {verb}"))
        for direction, own_moves in moves.items():
            known = has(own, old) and has(own, new) and all(each for _, each, _ in own_moves)
            columns = {column for column, _, _ in own_moves}
            notes = tuple(note for _, _, note in own_moves)
            entry = self._entry(
                principal,
                Ability.READ,
                direction,
                known,
                via(own, new, possible),
                notes,
                None if None in columns else columns,
            )
            yield replace(entry, already_reads=True)

    def _entry(
        self,
        principal: str,
        ability: Ability,
        direction: Direction,
        known: bool,
        steps: tuple[str, ...],
        notes: tuple[str, ...],
        only: set[str | None] | None = None,
    ) -> AccessChange:
        entry = AccessChange(principal, self.name, direction, ability, known, steps, notes=notes)
        if not self.name.is_table:
            return entry
        masking = self.maskings[direction]
        columns = [column for column in self.pii if only is None or column in only]
        entry = replace(entry, pii_columns=tuple(masking.table.columns[column] for column in columns))
        if ability is not Ability.READ:
            return entry
        verdicts = {column: masking.verdict(fold(principal), column) for column in columns}
        clear = [c for c, verdict in verdicts.items() if verdict.seen.is_unmasked]
        rows = masking.verdict(fold(principal), None)
        is_view = masking.table.type in (TableType.VIEW, TableType.MATERIALIZED_VIEW)
        about_view = f"what this {masking.table.type} shows of other tables is unknown" if is_view else None
        return replace(
            entry,
            known=known and not is_view and all(verdict.seen.is_known for verdict in (rows, *verdicts.values())),
            unmasked_pii_columns=tuple(masking.table.columns[column] for column in clear),
            sensitivity=max((self.pii[column] for column in clear), key=SENSITIVITIES.index, default=None),
            row_filter=rows.seen in (Seen.HIDDEN, Seen.UNKNOWN),
            notes=tuple(
                dict.fromkeys(filter(None, (*notes, *(v.note for v in verdicts.values()), rows.note, about_view)))
            ),
        )


def _folded(entries: Sequence[AccessChange], directory: Directory, *, brief: bool) -> Iterator[AccessChange]:
    """Marks each entry that only repeats one of its groups'."""

    def essence(entry: AccessChange) -> AccessChange:
        return replace(entry, principal="", via=(), notes=entry.notes if entry.ability is Ability.WRITE else ())

    by_essence = {(fold(entry.principal), essence(entry)): entry.principal for entry in entries}
    for entry in entries:
        key, same = fold(entry.principal), essence(entry)
        groups = (group for group in sorted(directory.identities(key)) if key not in directory.identities(group))
        through = next((by_essence[group, same] for group in groups if (group, same) in by_essence), None)
        if not (brief and through and not could_be_group(key)):
            yield replace(entry, through=through)

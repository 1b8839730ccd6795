"""What a reader of a table is shown of its columns and rows."""

from collections import defaultdict
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from reconciler.analysis.access import mask_analysis
from reconciler.analysis.access.mask_analysis import IsIn, Shows
from reconciler.model.access import Directory
from reconciler.model.functions import Definition
from reconciler.model.names import EVERYONE, FullName, fold
from reconciler.model.protection import Protection, protections_in_force
from reconciler.model.state import LiveObject, LiveState


class Seen(Enum):
    HIDDEN = auto()
    UNKNOWN = auto()  # it hangs on who is in a group, or on a filter that was read but not understood
    UNREAD = auto()  # the function could not be read, or a mask could not be understood
    PARTLY = auto()  # in the clear in some rows
    MAYBE_BARE = auto()  # it has no mask of its own, and a policy that could not be read may match it
    EXEMPT = auto()  # in the clear, as its mask intends for this reader
    BARE = auto()

    @property
    def is_clear(self) -> bool:
        return self in (Seen.EXEMPT, Seen.BARE)

    @property
    def is_known(self) -> bool:
        return self not in (Seen.UNKNOWN, Seen.UNREAD, Seen.MAYBE_BARE)

    @property
    def is_unmasked(self) -> bool:
        return self.value >= Seen.PARTLY.value


class Verdict(NamedTuple):
    seen: Seen
    note: str | None = None


class TableMasking:
    """Columns are folded, and None is the rows."""

    def __init__(self, table: LiveObject, live: LiveState, directory: Directory) -> None:
        self.table = table
        self._live = live
        self._directory = directory
        self.protections: defaultdict[str | None, list[Protection]] = defaultdict(list)
        for protection in protections_in_force(table, live):
            self.protections[protection.column].append(protection)

    def verdict(self, principal: str, column: str | None) -> Verdict:
        identities = self._directory.identities(principal)

        def is_in(group: str) -> bool | None:
            return group in identities or (
                None if principal != EVERYONE and self._directory.is_opaque(group) else False
            )

        found = [self._through(protection, is_in) for protection in self.protections.get(column, ())]
        verdict = min(found, key=lambda each: each.seen.value, default=Verdict(Seen.BARE))
        if verdict.seen is Seen.BARE and column is not None and self.unread_tags(column):
            return Verdict(Seen.MAYBE_BARE, f"a policy that could not be read may mask {self.table.columns[column]}")
        return verdict

    def groups_named(self) -> set[str]:
        """By its masks and their policies, and so perhaps shown more than others are."""
        masks = [protection for column, own in self.protections.items() if column for protection in own]
        definitions = filter(None, (self._definition(protection.binding.function) for protection in masks))
        exempt = {name for protection in masks if protection.via for name in protection.via.policy.exempt}
        return exempt.union(*map(mask_analysis.groups_named, definitions))

    def unread_tags(self, column: str | None) -> set[tuple[str, str]]:
        """Its governed tags, if the policies that may match them could not be read."""
        if self.table.policies is not None:
            return set()
        return {
            (tag.key, value)
            for tag, value in self.table.tags.items()
            if tag.column == column and self._live.may_govern(tag.key)
        }

    def fingerprint(self, column: str | None) -> set[object]:
        """Equal in two states in which the column is protected in the same way."""
        return {
            (
                protection.binding,
                protection.via and (protection.via.policy.to, protection.via.policy.exempt),
                frozenset(
                    each.body for each in self._live.functions_behind(protection.binding.function).values() if each
                ),
                protection.binding.function in self._live.tag_readers and self._all_tags(),
            )
            for protection in self.protections.get(column, ())
        }

    def _all_tags(self) -> frozenset[object]:
        return frozenset((name, *tag) for name, actual in self._live.objects.items() for tag in actual.tags.items())

    def _definition(self, function: FullName) -> Definition | None:
        actual = self._live.objects.get(function)
        return actual.definition if actual and actual.is_sql else None

    def _through(self, protection: Protection, is_in: IsIn) -> Verdict:
        what = f"the mask on {self.table.columns.get(protection.column)}" if protection.column else "the row filter"
        verdict = self._by_function(protection, what, is_in)
        if protection.via is None:
            return verdict
        to, exempt = (
            {is_in(fold(name)) for name in names} for names in (protection.via.policy.to, protection.via.policy.exempt)
        )
        if True in exempt:
            is_for_all = EVERYONE in map(fold, protection.via.policy.exempt)
            return Verdict(Seen.BARE if is_for_all else Seen.EXEMPT, f"the {protection.via} exempts it from {what}")
        if to <= {False}:
            return Verdict(Seen.BARE, f"the {protection.via} does not apply to it")
        if verdict.seen is Seen.HIDDEN and (True not in to or None in exempt or not protection.certain):
            spared = f"; members of {', '.join(protection.via.policy.exempt)} see clear values" * bool(exempt)
            return Verdict(Seen.UNKNOWN, f"whether the {protection.via} applies to it is unknown{spared}")
        return verdict

    def _of_rows(self, protection: Protection, definition: Definition | None, is_in: IsIn) -> Verdict:
        function = protection.binding.function
        unknown = Verdict(Seen.UNKNOWN, f"what the row filter, {function}, shows could not be worked out")
        if definition is None:
            if function in self._live.objects and not self._live.objects[function].is_sql:
                return unknown
            return Verdict(Seen.UNREAD, f"the row filter, {function}, could not be read, and may pass every row")
        if mask_analysis.filter_passes_all(definition, is_in):
            return Verdict(Seen.EXEMPT, "the row filter passes every row for it")
        if len(self.table.columns.keys() & map(fold, protection.binding.columns)) != len(definition.parameters):
            definition = replace(definition, parameters=())  # a constant, a default or a column twice: no free choice
        if mask_analysis.filter_denies_some(definition, is_in):
            return Verdict(Seen.HIDDEN)
        opaque = [group for group in mask_analysis.groups_named(definition) if is_in(fold(group)) is None]
        guesses: tuple[IsIn, ...] = (lambda group: bool(is_in(group)), lambda group: is_in(group) is not False)
        if any(mask_analysis.filter_denies_some(definition, guess) for guess in guesses):
            return Verdict(Seen.UNKNOWN, f"the rows it sees depend on who is in {', '.join(opaque)}, which is unknown")
        return unknown

    def _by_function(self, protection: Protection, what: str, is_in: IsIn) -> Verdict:
        definition = self._definition(protection.binding.function)
        if protection.column is None:
            return self._of_rows(protection, definition, is_in)
        if definition is None or protection.column in map(fold, protection.binding.columns):
            return Verdict(Seen.UNREAD, f"what {what}, {protection.binding.function}, shows could not be worked out")
        shown, to_anyone = (mask_analysis.mask_shows(definition, each) for each in (is_in, {EVERYONE}.__contains__))
        if shown is to_anyone is Shows.ALL:
            return Verdict(Seen.BARE, f"{what} hides nothing from it, or from someone in no group")
        spared = [
            group
            for group in mask_analysis.groups_named(definition)
            if mask_analysis.mask_shows(definition, {fold(group), EVERYONE}.__contains__) is Shows.ALL
        ]
        note = (
            f"members of {', '.join(spared)} see {self.table.columns.get(protection.column)} in the clear"
            if spared
            else None
        )
        if shown is Shows.ALL:
            return Verdict(Seen.EXEMPT, note or f"{what} exempts it")
        if shown is Shows.SOME_ROWS:
            return Verdict(Seen.PARTLY, f"{what} shows some rows in the clear")
        if shown is Shows.NOTHING:
            return Verdict(Seen.HIDDEN, note)
        if to_anyone is Shows.NOTHING and note:
            return Verdict(Seen.UNKNOWN, f"{note}, and who they are is unknown")
        return Verdict(Seen.UNREAD, f"what {what} shows could not be worked out")

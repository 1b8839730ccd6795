"""What a table's own masks and row filter, and its policies', show a reader."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from reconciler.analysis.sql.flows import Shows
from reconciler.analysis.sql.masks import Body, IsIn, body_of, only_in
from reconciler.analysis.sql.samples import Form
from reconciler.model.directory import Directory
from reconciler.model.lineage import tables_consulted
from reconciler.model.names import EVERYONE, FullName, fold
from reconciler.model.protection import Protection, protections_in_force
from reconciler.model.state import LiveObject, LiveState
from reconciler.model.types import FieldPath

_FORMS = {Form.EMAIL: "an e-mail address", Form.IP_ADDRESS: "an IPv4 address", Form.DIGITS: "made of digits"}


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
    masks: tuple[FullName, ...] = ()  # the functions that decide it
    by_query: bool = False  # a view's own SQL decides it
    is_stale: bool = False  # it is masked today, and a materialized view may hold older rows
    route: tuple[str, ...] = ()  # the columns beneath a view that the value comes through, from the nearest


def is_in_for(principal: str, directory: Directory) -> IsIn:
    identities = directory.identities(principal)

    def is_in(group: str) -> bool | None:
        if fold(group) in identities:
            return directory.is_spelt(group) or None  # whether SQL ignores the case of a name is unverified
        return None if principal != EVERYONE and directory.is_opaque(fold(group)) else False

    return is_in


def as_a_mask(shows: Callable[[IsIn], Shows], groups: Sequence[str], is_in: IsIn, what: str, column: str) -> Verdict:
    """Tells an exemption that is meant from a mask that hides nothing."""
    shown, to_anyone = shows(is_in), shows(only_in())
    if shown is to_anyone is Shows.ALL:
        return Verdict(Seen.BARE, f"{what} hides nothing from it, or from someone in no group")
    spared = [group for group in groups if shows(only_in(group)) is Shows.ALL]
    note = f"members of {', '.join(spared)} see {column} in the clear" if spared else None
    if shown is Shows.ALL:
        return Verdict(Seen.EXEMPT, note or f"{what} exempts it")
    if shown is Shows.SOME_ROWS:
        return Verdict(Seen.PARTLY, f"{what} shows some rows in the clear")
    if shown is Shows.NOTHING:
        return Verdict(Seen.HIDDEN, note)
    if to_anyone is Shows.NOTHING and note:
        return Verdict(Seen.UNKNOWN, f"{note}, and who they are is unknown")
    return Verdict(Seen.UNREAD, f"what {what} shows could not be worked out")


class TableMasking:
    """Columns are folded, and None is the rows."""

    def __init__(self, table: LiveObject, live: LiveState, directory: Directory) -> None:
        self.table = table
        self._live = live
        self._directory = directory
        self.protections: defaultdict[str | None, list[Protection]] = defaultdict(list)
        self._bodies: dict[Protection, Body | None] = {}
        for protection in protections_in_force(table, live):
            self.protections[protection.column].append(protection)
            self._bodies[protection] = body_of(protection, live)

    def verdict(self, principal: str, column: str | None, field: FieldPath = (), form: Form = Form.ANY) -> Verdict:
        protections = self.protections.get(column, ())
        found = [self._through(protection, principal, field, form) for protection in protections]
        verdict = min(found, key=lambda each: each.seen.value, default=Verdict(Seen.BARE))
        if verdict.seen is Seen.BARE and column is not None and self.unread_tags(column):
            note = f"a policy that could not be read may mask {self.table.columns[column]}"
            verdict = Verdict(Seen.MAYBE_BARE, note)
        return verdict._replace(masks=tuple(sorted({protection.binding.function for protection in protections})))

    def borrowed(self, column: str) -> list[tuple[Protection, FullName, str | None]]:
        """What its masks may return in its place: another column of the table, or any of a table that they read."""
        found: list[tuple[Protection, FullName, str | None]] = []
        for protection in self.protections.get(column, ()):
            function, passed = protection.binding.function, protection.binding.arguments
            body = self._bodies[protection]
            shown = body.borrows(lambda _: None, len(passed)) if body else range(len(passed))
            names = (name for at, name in enumerate(passed) if at in shown and isinstance(name, str))
            found += ((protection, self.table.name, fold(name)) for name in names)
            found += ((protection, table, None) for table in tables_consulted(function, self._live) if None in shown)
        return found

    def of_borrowed(self, principal: str, protection: Protection, column: str | None) -> Verdict:
        function, passed = protection.binding.function, protection.binding.folded().arguments
        body, at = self._bodies[protection], passed.index(column) if column else None
        verdict = as_a_mask(
            lambda is_in: body.borrows(is_in, len(passed)).get(at, Shows.NOTHING) if body else Shows.UNKNOWN,
            body.groups if body else (),
            is_in_for(principal, self._directory),
            f"the mask on {self.table.spelling(protection.column)}",
            column or "what it looks up",
        )
        return verdict._replace(masks=(function,))

    def policies_on(self, principal: str) -> dict[tuple[FullName, str], tuple[Protection, bool]]:
        """Those that apply to it or may, each with whether that is certain."""
        found = {}
        for protection in (each for own in self.protections.values() for each in own):
            to, exempt = self._reach(protection, principal)
            if protection.via and True not in exempt and not to <= {False}:
                found[protection.via.identity] = protection, True in to and None not in exempt and protection.certain
        return found

    def groups_named(self, *, all_ways: bool = False) -> set[str]:
        """Those that its masks may show more than others. With `all_ways`, all that it tells readers apart by."""
        named: set[str] = set()
        for protection in (each for column, own in self.protections.items() if column or all_ways for each in own):
            named.update(body.groups if (body := self._bodies[protection]) else ())
            if protection.via:
                named.update(protection.via.policy.exempt, protection.via.policy.to if all_ways else ())
        return named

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

    def _through(self, protection: Protection, principal: str, field: FieldPath, form: Form) -> Verdict:
        is_in = is_in_for(principal, self._directory)
        what, body = "the row filter", self._bodies[protection]
        if protection.column is None:
            verdict = self._of_rows(protection, body, is_in)
        else:
            column = self.table.columns.get(protection.column, protection.column)
            what = f"the mask on {column}"
            if body is None or protection.column in map(fold, protection.binding.columns):
                note = f"what {what}, {protection.binding.function}, shows could not be worked out"
                verdict = Verdict(Seen.UNREAD, note)
            else:
                verdict = as_a_mask(lambda each: body.shows(each, field, form), body.groups, is_in, what, column)
                if verdict.seen is Seen.HIDDEN and form in _FORMS and body.shows(is_in, field) is not Shows.NOTHING:
                    notes = (verdict.note, f"{what} may show a value that is not {_FORMS[form]}")
                    verdict = verdict._replace(note="; ".join(filter(None, notes)))
        if protection.via is None:
            return verdict
        to, exempt = self._reach(protection, principal)
        if True in exempt:
            is_for_all = EVERYONE in map(fold, protection.via.policy.exempt)
            return Verdict(Seen.BARE if is_for_all else Seen.EXEMPT, f"the {protection.via} exempts it from {what}")
        if to <= {False}:
            return Verdict(Seen.BARE, f"the {protection.via} does not apply to it")
        if verdict.seen is Seen.HIDDEN and (True not in to or None in exempt or not protection.certain):
            spared = f"; members of {', '.join(protection.via.policy.exempt)} see clear values" * bool(exempt)
            return Verdict(Seen.UNKNOWN, f"whether the {protection.via} applies to it is unknown{spared}")
        return verdict

    def _of_rows(self, protection: Protection, body: Body | None, is_in: IsIn) -> Verdict:
        function = protection.binding.function
        unknown = Verdict(Seen.UNKNOWN, f"what the row filter, {function}, shows could not be worked out")
        if body is None:
            if function in self._live.objects and not self._live.objects[function].is_sql:
                return unknown
            return Verdict(Seen.UNREAD, f"the row filter, {function}, could not be read, and may pass every row")
        if body.passes_all(is_in):
            return Verdict(Seen.EXEMPT, "the row filter passes every row for it")
        # With a constant of unknown value, a default or a column given twice, not every row is possible.
        any_row = len(self.table.columns.keys() & map(fold, protection.binding.columns)) == body.open_parameters
        if body.denies_some(is_in, any_row=any_row):
            return Verdict(Seen.HIDDEN)
        opaque = [group for group in body.groups if is_in(group) is None]
        guesses: tuple[IsIn, ...] = (lambda group: bool(is_in(group)), lambda group: is_in(group) is not False)
        if any(body.denies_some(guess, any_row=any_row) for guess in guesses):
            return Verdict(Seen.UNKNOWN, f"the rows it sees depend on who is in {', '.join(opaque)}, which is unknown")
        return unknown

    def _reach(self, protection: Protection, principal: str) -> tuple[set[bool | None], set[bool | None]]:
        """Whether the reader is each of those that its policy is for, and each of those that it exempts."""
        own, is_in = self._directory.identities(principal), is_in_for(principal, self._directory)
        names = (protection.via.policy.to, protection.via.policy.exempt) if protection.via else ((), ())
        to, exempt = ({fold(name) in own or is_in(name) for name in each} for each in names)
        return to, exempt

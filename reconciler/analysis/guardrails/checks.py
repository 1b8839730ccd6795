"""The guardrails that judge a state. docs/guardrails.md gives the reason for each."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from reconciler.analysis.access.holders import UNSEEN, Chain, has, may_also_be
from reconciler.analysis.access.masking import Seen, TableMasking
from reconciler.analysis.access.states import State, Transition
from reconciler.model import codes
from reconciler.model.access import Ability
from reconciler.model.codes import Code
from reconciler.model.findings import Level
from reconciler.model.names import EVERYONE, FullName, could_be_group, fold
from reconciler.model.privileges import ALL_PRIVILEGES, MANAGE, ON_DATA, ON_ROWS, sql_name
from reconciler.model.securables import SecurableType
from reconciler.model.state import Grant, LiveObject
from reconciler.model.tags import DAY, RESTRICTED, is_lower
from reconciler.model.wording import and_more

_TELLING = re.compile(
    r"(.*_)?(e_?mail(_address)?|phone(_number)?|mobile(_number)?|ssn|passport(_number)?|iban|(credit_)?card_number|credit_card"
    r"|tax_id|national_id|birth_?date|date_of_birth|dob|(first|last|full|given|family)_?name|surname|ip_address"
    r"|(home|street|postal)_address)"
)
_EXPOSED = {
    Seen.BARE: "with no mask by {}",
    Seen.MAYBE_BARE: "with no mask by {}, unless a policy that could not be read masks it",
    Seen.PARTLY: "by {} through a mask that shows some rows in the clear",
    Seen.UNREAD: "by {} through a mask whose effect could not be worked out",
}
_TO_GROUPS = "Grant it to the groups that need it."
_MAX_GRANTS_NAMED = 5


class GuardrailViolation(NamedTuple):
    code: Code
    securable: FullName
    column: str | None
    level: Level
    message: str  # a part in braces stands for `who`
    advice: str
    who: frozenset[str] = frozenset({""})  # more of them is worse
    doubtful: bool = False  # never more than a warning
    only_if_new: bool = False
    by_reading: bool = False  # then it is new for whoever gains the reading, under whichever name they read before
    cause: str = ""  # the grants and the function behind it
    unchecked: str | None = None  # what would let a drift check tell
    trusted: tuple[FullName, ...] = ()  # functions that may show restricted PII, and count as hiding it if approved

    @property
    def identity(self) -> tuple[object, ...]:
        return self.code, self.securable, self.column, self.message


@dataclass(frozen=True)
class GuardrailChecks:
    transition: Transition
    ours: frozenset[str]  # the environment's identities, folded
    today: date
    unapproved: frozenset[str] = frozenset()  # has the labels of functions whose contracts await approval

    def broken_in(self, state: State, name: FullName) -> Iterator[GuardrailViolation]:
        if actual := state.live.objects.get(name):
            for grant in actual.direct_grants():
                if not self._is_exempt(fold(grant.principal), _owners(name, state), state):
                    yield from self._of_grant(grant, actual, state)
            if name.is_table:
                yield from self._of_pii(actual, state)
                yield from self._of_tags(actual)

    def _is_exempt(self, principal: str, owners: set[str], state: State) -> bool:
        return not state.directory.identities(principal).isdisjoint((owners | self.ours) - {EVERYONE})

    def _of_grant(self, grant: Grant, actual: LiveObject, state: State) -> Iterator[GuardrailViolation]:
        name, principal = actual.name, fold(grant.principal)
        what = f"The grant of {sql_name(grant.privilege)} to '{grant.principal}'"
        on_all_data = name.type is SecurableType.CATALOG and grant.privilege in ON_DATA
        if (
            grant.privilege in (ALL_PRIVILEGES, MANAGE)
            or on_all_data
            or (principal == EVERYONE and grant.privilege in ON_ROWS)
        ):
            advice = "Name the privileges that it needs, on the objects that it needs them on."
            yield GuardrailViolation(codes.BROAD_PRIVILEGE, name, None, Level.WARNING, f"{what} is broad.", advice)
        if "@" in principal:
            advice = "Grant to a group, so that access ends when the person moves on."
            yield GuardrailViolation(
                codes.DIRECT_USER_GRANT, name, None, Level.WARNING, f"{what} is to one person.", advice
            )
        own, usage = state.directory.identities(principal), state.holders.usage(name)
        if (
            grant.privilege in (*ON_DATA, ALL_PRIVILEGES)
            and not any(UNSEEN in part for part in usage)
            and not has(own, usage)
        ):
            doubtful = has(own | may_also_be(principal, [usage], state.directory), usage)
            message = (
                f"{what} does nothing without USE CATALOG and USE SCHEMA"
                + ", unless another group gives those" * doubtful
            )
            advice = "It would start to work, unnoticed, once they get those. Grant them now, or remove this grant."
            yield GuardrailViolation(
                codes.DORMANT_GRANT, name, None, Level.WARNING, f"{message}.", advice, doubtful=doubtful
            )

    def _of_pii(self, table: LiveObject, state: State) -> Iterator[GuardrailViolation]:
        name, pii = table.name, self.transition.pii(table.name)
        if not pii:
            return
        # A new owner is given the data like anyone else, and so is whoever may grant it.
        owners = _owners(name, self.transition.before) & _owners(name, self.transition.after)
        reading, managing = (state.holders.chain(name, each) or [{}] for each in (Ability.READ, Ability.MANAGE))
        readers, managers = (
            {key: who for key, who in _holders(chain, state).items() if not self._is_exempt(key, owners, state)}
            for chain in (reading, managing)
        )
        present = [table.columns[column] for column in pii if column in table.columns]
        if present and (EVERYONE in readers or EVERYONE in managers):
            verb, chain = ("read", reading) if EVERYONE in readers else ("manage", managing)
            message = f"Every user of the account can {verb} this table, which has PII in {', '.join(present)}."
            found = GuardrailViolation(codes.PII_TO_EVERYONE, name, None, Level.ERROR, message, _TO_GROUPS)
            yield found._replace(by_reading=chain is reading, cause=_grants_of([EVERYONE], chain, state))
        managers = {key: who for key, who in managers.items() if key not in readers}
        masking = state.masking(name)
        for column, sensitivity in pii.items():
            if column in table.columns:
                yield from self._exposures(masking, column, sensitivity, readers, reading, state)
                for found in self._exposures(masking, column, sensitivity, managers, managing, state):
                    if not found.only_if_new:
                        message = found.message.replace("{}", "{}, who can grant it to themselves")
                        yield found._replace(message=message, by_reading=False)
            elif readers:
                message = f"The PII column '{column}' is not there yet. It will arrive unmasked, readable by {{}}."
                advice = "Add the column while it is empty, and apply, before any data is loaded into it."
                yield GuardrailViolation(
                    codes.PII_UNMASKED, name, column, Level.WARNING, message, advice, frozenset(readers.values()), True
                )

    def _exposures(
        self,
        masking: TableMasking,
        column: str,
        sensitivity: str,
        readers: Mapping[str, str],
        chain: Chain,
        state: State,
    ) -> Iterator[GuardrailViolation]:
        name, spelling = masking.table.name, masking.table.columns[column]
        seen = {key: masking.verdict(key, column).seen for key in readers}
        level = Level.WARNING if is_lower(sensitivity, RESTRICTED) else Level.ERROR
        functions = sorted({protection.binding.function for protection in masking.protections.get(column, ())})
        mask = f" Its mask is {', '.join(map(str, functions))}." if functions else ""
        behind = tuple(sorted({name for function in functions for name in state.live.functions_behind(function)}))
        for kind, how in _EXPOSED.items():
            trusted = behind if kind is not Seen.BARE and level is Level.ERROR else ()
            if keys := [key for key in seen if seen[key] is kind]:
                yield GuardrailViolation(
                    codes.PII_UNMASKED,
                    name,
                    spelling,
                    level,
                    f"The {sensitivity} PII column '{spelling}' is readable {how}.",
                    "Mask it, or take the access away. A waiver can accept it for a time.",
                    frozenset(readers[key] for key in keys),
                    doubtful=kind is not Seen.BARE,
                    only_if_new=kind in (Seen.PARTLY, Seen.UNREAD),
                    by_reading=True,
                    cause=_grants_of(keys, chain, state) + mask,
                    unchecked=self._unchecked(kind, trusted, state),
                    trusted=trusted,
                )

    def _unchecked(self, kind: Seen, trusted: Sequence[FullName], state: State) -> str | None:
        """A function with a contract was approved as it is, and a change to it is drift of its own."""
        if kind is Seen.MAYBE_BARE:
            return "Check as a caller that can list policies, such as a planner, or give the column a mask of its own."
        if waiting := next((name for name in trusted if name.label in self.unapproved), None):
            return f"The contract of {waiting} counts once a plan with it is approved and applied."
        unapproved = [name for name in trusted if not getattr(self.transition.contracts.get(name), "function", None)]
        if not unapproved:
            return None
        unread = next(filter(None, map(state.live.unread_functions.get, unapproved)), None)
        return unread or f"Give {unapproved[0]} a contract, so that its text is approved, or add a waiver."

    def _of_tags(self, table: LiveObject) -> Iterator[GuardrailViolation]:
        tags = self.transition.tags(table.name)
        classified = {tag.column for tag, _ in tags if tag.key.lower() == "pii"}
        detected = {tag.column: tag.key for tag, _ in tags if tag.key.startswith("class.")}
        for column, spelling in table.columns.items():
            if column not in classified and (column in detected or _TELLING.fullmatch(column)):
                sign = f"is tagged {detected[column]}" if column in detected else "is named like personal data"
                message, advice = (
                    f"The column '{spelling}' {sign}, and has no 'pii'.",
                    "Classify it, or say `pii: false`.",
                )
                yield GuardrailViolation(codes.PII_UNDECLARED, table.name, spelling, Level.WARNING, message, advice)
        # The contract's day comes last, and so counts: moving it is the way to put this off.
        for place, day in {tag.column: value for tag, value in tags if tag.key == "deprecated_removal_date"}.items():
            if table.has(place) and DAY.fullmatch(day) and day < str(self.today):
                what = f"The column '{table.spelling(place)}'" if place else "The table"
                message, advice = f"{what} was to be removed by {day}.", "Drop it, or set a later removal_date."
                yield GuardrailViolation(
                    codes.DEPRECATED_OVERDUE, table.name, table.spelling(place), Level.WARNING, message, advice
                )


def _owners(name: FullName, state: State) -> set[str]:
    places = (state.live.objects.get(place) for place in name.with_parents)
    return {fold(actual.owner) for actual in places if actual and actual.owner}


def _grants_of(principals: Sequence[str], chain: Chain, state: State) -> str:
    own = frozenset[str]().union(*map(state.directory.identities, principals))
    ways = sorted({holder.how for key, holder in chain[0].items() if key in own})
    return f" Through: {and_more(ways, _MAX_GRANTS_NAMED, '; ')}." if ways else ""


def _holders(chain: Chain, state: State) -> dict[str, str]:
    """Whoever has or may have every part of it, by folded name."""
    directory = state.directory
    spelt = {key: holder.name for part in chain for key, holder in part.items() if key != UNSEEN}
    named = [key for key in spelt if EVERYONE in chain[0] or key in chain[0] or not could_be_group(key)]
    return {
        key: directory.names.get(key) or spelt.get(key, key)
        for key in {member for holder in named for member in directory.with_members(holder)}
        if has(directory.identities(key) | may_also_be(key, [chain], directory), chain)
    }

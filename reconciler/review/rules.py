"""The guardrails that judge a state. docs/guardrails.md gives the reason for each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from reconciler.model import guardrails as codes
from reconciler.model.access import Ability
from reconciler.model.findings import Level
from reconciler.model.names import EVERYONE, FullName, SecurableType, could_be_group, fold
from reconciler.model.privileges import ALL_PRIVILEGES, MANAGE, ON_ROWS, SELECT, spoken
from reconciler.model.state import Grant, LiveObject
from reconciler.model.tags import DAY
from reconciler.review.holders import UNSEEN, Chain, has, may_also_be
from reconciler.review.sight import Seen
from reconciler.review.states import State, Transition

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
_ON_DATA = (SELECT, *ON_ROWS, "READ_VOLUME", "WRITE_VOLUME")


class Violation(NamedTuple):
    code: str
    securable: FullName
    column: str | None
    level: Level
    message: str  # a part in braces stands for `who`
    advice: str
    who: frozenset[str] = frozenset({""})  # more of them is worse
    doubtful: bool = False  # never more than a warning
    only_if_new: bool = False

    @property
    def identity(self) -> tuple[object, ...]:
        return self.code, self.securable, self.column, self.message


@dataclass(frozen=True)
class Rules:
    transition: Transition
    ours: frozenset[str]  # the environment's identities, folded
    today: date

    def broken_in(self, state: State, name: FullName) -> Iterator[Violation]:
        if actual := state.live.objects.get(name):
            for grant in actual.direct_grants():
                if not self._is_exempt(fold(grant.principal), actual, state):
                    yield from self._of_grant(grant, actual, state)
            if name.is_table:
                yield from self._of_pii(actual, state)
                yield from self._of_tags(actual)

    def _is_exempt(self, principal: str, actual: LiveObject, state: State) -> bool:
        owners = {
            fold(each.owner or "")
            for name in (*actual.name.parents, actual.name)
            if (each := state.live.objects.get(name))
        } - {EVERYONE}
        return not state.directory.identities(principal).isdisjoint(owners | (self.ours - {EVERYONE}))

    def _of_grant(self, grant: Grant, actual: LiveObject, state: State) -> Iterator[Violation]:
        name, principal = actual.name, fold(grant.principal)
        what = f"The grant of {spoken(grant.privilege)} to '{grant.principal}'"
        on_all_data = name.type is SecurableType.CATALOG and grant.privilege in _ON_DATA
        if (
            grant.privilege in (ALL_PRIVILEGES, MANAGE)
            or on_all_data
            or (principal == EVERYONE and grant.privilege in ON_ROWS)
        ):
            advice = "Name the privileges that it needs, on the objects that it needs them on."
            yield Violation(codes.BROAD_PRIVILEGE, name, None, Level.WARNING, f"{what} is broad.", advice)
        if "@" in principal:
            advice = "Grant to a group, so that access ends when the person moves on."
            yield Violation(codes.DIRECT_USER_GRANT, name, None, Level.WARNING, f"{what} is to one person.", advice)
        own, usage = state.directory.identities(principal), state.holders.usage(name)
        if (
            grant.privilege in (*_ON_DATA, ALL_PRIVILEGES)
            and not any(UNSEEN in part for part in usage)
            and not has(own, usage)
        ):
            doubtful = has(own | may_also_be(principal, [usage], state.directory), usage)
            message = (
                f"{what} does nothing without USE CATALOG and USE SCHEMA"
                + ", unless another group gives those" * doubtful
            )
            advice = "A later USE would wake it unnoticed. Grant those now, or take this one away."
            yield Violation(codes.DORMANT_GRANT, name, None, Level.WARNING, f"{message}.", advice, doubtful=doubtful)

    def _of_pii(self, table: LiveObject, state: State) -> Iterator[Violation]:
        pii = self.transition.pii(table.name)
        chain = state.holders.chain(table.name, Ability.READ) if pii else None
        if not chain:
            return
        name, sight = table.name, state.sight(table.name)
        readers = {key: who for key, who in _readers(chain, state).items() if not self._is_exempt(key, table, state)}
        if EVERYONE in readers and (present := [table.columns[column] for column in pii if column in table.columns]):
            message = f"Every user of the account can read this table, which has PII in {', '.join(present)}."
            yield Violation(
                codes.PII_TO_EVERYONE, name, None, Level.ERROR, message, "Grant it to the groups that need it."
            )
        for column, sensitivity in pii.items() if readers else ():
            if column not in table.columns:
                message = f"The PII column '{column}' is not there yet. It will arrive unmasked, readable by {{}}."
                advice = "Add the column while it is empty, and apply, before any data is loaded into it."
                yield Violation(
                    codes.PII_UNMASKED, name, column, Level.WARNING, message, advice, frozenset(readers.values()), True
                )
                continue
            seen = {who: sight.verdict(key, column).seen for key, who in readers.items()}
            level = Level.ERROR if sensitivity in ("restricted", "confidential") else Level.WARNING
            for kind, how in _EXPOSED.items():
                if who := frozenset(each for each in seen if seen[each] is kind):
                    message = f"The {sensitivity} PII column '{table.columns[column]}' is readable {how}."
                    advice = "Mask it, or take the access away. A waiver can accept it for a time."
                    found = Violation(codes.PII_UNMASKED, name, table.columns[column], level, message, advice, who)
                    yield found._replace(doubtful=kind is not Seen.BARE, only_if_new=kind in (Seen.PARTLY, Seen.UNREAD))

    def _of_tags(self, table: LiveObject) -> Iterator[Violation]:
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
                yield Violation(codes.PII_UNDECLARED, table.name, spelling, Level.WARNING, message, advice)
        # The contract's day comes last, and so counts: moving it is the way to put this off.
        for place, day in {tag.column: value for tag, value in tags if tag.key == "deprecated_removal_date"}.items():
            if table.has(place) and DAY.fullmatch(day) and day < str(self.today):
                what = f"The column '{table.spelling(place)}'" if place else "The table"
                message, advice = f"{what} was to be removed by {day}.", "Drop it, or set a later removal_date."
                yield Violation(
                    codes.DEPRECATED_OVERDUE, table.name, table.spelling(place), Level.WARNING, message, advice
                )


def _readers(chain: Chain, state: State) -> dict[str, str]:
    """Whoever can or may read, by folded name."""
    directory = state.directory
    spelt = {key: holder.name for part in chain for key, holder in part.items() if key != UNSEEN}
    named = [key for key in spelt if EVERYONE in chain[0] or key in chain[0] or not could_be_group(key)]
    return {
        key: directory.names.get(key) or spelt.get(key, key)
        for key in {member for holder in named for member in directory.with_members(holder)}
        if has(directory.identities(key) | may_also_be(key, [chain], directory), chain)
    }

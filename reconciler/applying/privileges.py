"""Refuses, before the first write, a plan that the caller is known to lack the privileges for."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from reconciler.model.changes import Change, Kind, Lane
from reconciler.model.findings import Finding, Level, RefusedError
from reconciler.model.plan import Outcome
from reconciler.model.privileges import SELECT
from reconciler.model.rights import OWNERSHIP, Need
from reconciler.model.state import LiveState
from reconciler.planning import needs
from reconciler.unity import ddl
from reconciler.unity.parallel import each

if TYPE_CHECKING:
    from reconciler.unity.rights import Rights

MISSING_PRIVILEGE = "missing-privilege"


def check(changes: Sequence[Change], live: LiveState, rights: "Rights", caller: str) -> list[Finding]:
    """Returns warnings. A look-up that fails refuses nothing: a write that is denied is safe too, only less tidy."""
    created = {change.securable for change in changes if change.kind is Kind.FUNCTION and change.before is None}
    certain = (
        (need, change)
        for change in changes
        for need in needs.of_change(change, live.type_of(change.securable))
        if need.on not in created  # the caller will own it
    )
    if missing := _missing(certain, live, rights):
        raise RefusedError(*(_refusal(need, change, caller) for need, change in missing.items()))
    doubtful = ((need, change) for change in changes if (need := needs.perhaps_select(change.kind, change.securable)))
    return [_doubt(need, change, caller) for need, change in _missing(doubtful, live, rights).items()]


def after_denial(outcome: Outcome, live: LiveState, rights: "Rights", caller: str) -> str | None:
    """The service's own message may not say that it is SELECT which a write lacked."""
    change, detail = outcome.change, outcome.detail or ""
    is_in_question = change.kind is Kind.TAG or needs.perhaps_select(change.kind, change.securable)
    if not (is_in_question and change.securable.is_table and "PERMISSION" in detail.upper()) or "ASSIGN" in detail:
        return None
    for need in _missing([(Need(SELECT, change.securable), change)], live, rights):
        return f"It may take {need}. {_other_lane(change)}{how_to_mend(need, caller)}"
    return None


def mending(missing: Iterable[Need], principal: str) -> list[str]:
    return [ddl.grant_need(need, principal) for need in missing if need.privilege != OWNERSHIP]


def how_to_mend(need: Need, principal: str) -> str:
    if need.privilege == OWNERSHIP:
        return "Only its owner can comment on it. Join the group that owns it, or leave its descriptions out."
    return f"Have an admin run: {ddl.grant_need(need, principal)}"


def _missing(wanted: Iterable[tuple[Need, Change]], live: LiveState, rights: "Rights") -> dict[Need, Change]:
    """Each with the first change to need it."""
    first_to_need: dict[Need, Change] = {}
    for need, change in wanted:
        first_to_need.setdefault(need, change)
    missing: dict[Need, Change] = {}
    for need, lacking in each(lambda need: rights.lacking(need, live.owners), first_to_need).items():
        for lacked in lacking if isinstance(lacking, list) else ():
            missing.setdefault(needs.widened(lacked), first_to_need[need])
    return missing


def _other_lane(change: Change) -> str:
    way_out = f"To keep the standard writer from the data, set `{change.kind.plural}: elevated`. Or else: "
    return way_out if change.lane is Lane.STANDARD else ""


def _doubt(need: Need, change: Change, caller: str) -> Finding:
    message = f"{caller} lacks {need}, which the {change.subject} on {change.securable} may take."
    advice = _other_lane(change) + how_to_mend(need, caller)
    return Finding(MISSING_PRIVILEGE, Level.WARNING, message, advice, change.securable, None, change.source)


def _refusal(need: Need, change: Change, caller: str) -> Finding:
    message = f"{caller} lacks {need}, which the {change.subject} on {change.securable} takes."
    advice = how_to_mend(need, caller)
    return Finding(MISSING_PRIVILEGE, Level.ERROR, message, advice, change.securable, None, change.source, True)

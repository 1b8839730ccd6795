"""Refuses, before the first write, a plan that the caller is known to lack the privileges for."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from reconciler.model.changes import Change, Kind
from reconciler.model.findings import Finding, Level, RefusedError
from reconciler.model.rights import OWNERSHIP, Need
from reconciler.model.state import LiveState
from reconciler.planning import needs
from reconciler.unity import ddl
from reconciler.unity.parallel import each

if TYPE_CHECKING:
    from reconciler.unity.rights import Rights

MISSING_PRIVILEGE = "missing-privilege"


def check(changes: Sequence[Change], live: LiveState, rights: "Rights", caller: str) -> None:
    """A look-up that fails refuses nothing: a write that is denied is safe too, only less tidy."""
    first_to_need: dict[Need, Change] = {}
    created = {change.securable for change in changes if change.kind is Kind.FUNCTION and change.before is None}
    for change in changes:
        for need in needs.of_change(change, live.type_of(change.securable)):
            if need.on not in created:  # the caller will own it
                first_to_need.setdefault(need, change)
    answers = each(lambda need: rights.lacking(need, live.owners), first_to_need)
    missing: dict[Need, Change] = {}
    for need, lacking in answers.items():
        for lacked in lacking if isinstance(lacking, list) else ():
            missing.setdefault(needs.widened(lacked), first_to_need[need])
    if missing:
        raise RefusedError(*(_refusal(need, change, caller) for need, change in missing.items()))


def mending(missing: Iterable[Need], principal: str) -> list[str]:
    return [ddl.grant_need(need, principal) for need in missing if need.privilege != OWNERSHIP]


def how_to_mend(need: Need, principal: str) -> str:
    if need.privilege == OWNERSHIP:
        return "Only its owner can comment on it. Join the group that owns it, or leave its descriptions out."
    return f"Have an admin run: {ddl.grant_need(need, principal)}"


def _refusal(need: Need, change: Change, caller: str) -> Finding:
    message = f"{caller} lacks {need}, which the {change.subject} on {change.securable} takes."
    advice = how_to_mend(need, caller)
    return Finding(MISSING_PRIVILEGE, Level.ERROR, message, advice, change.securable, None, change.source, True)

"""Works out what each change that opens access relies on, in the state that the plan leaves."""

import hashlib
import json
from collections.abc import Iterable

from reconciler.analysis.access import mask_analysis
from reconciler.analysis.access.states import Transition
from reconciler.model.changes import Change, Kind
from reconciler.model.function_bodies import is_constant
from reconciler.model.functions import Definition
from reconciler.model.names import EVERYONE, FullName, fold
from reconciler.model.privileges import KNOWN, MANAGE, TO_READ
from reconciler.model.protection import Protection
from reconciler.model.reliances import Reliance, ReliedProtection
from reconciler.model.state import Binding, LiveState


def places_opened(changes: Iterable[Change]) -> set[FullName]:
    """A catalog or schema stands for all that is in it."""
    places: set[FullName] = set()
    for change in changes:
        if change.kind in (Kind.GRANT, Kind.EXPIRY):
            privilege = str(change.after).split()[0]
            leads_to_data = change.after and (privilege in (*TO_READ, MANAGE) or privilege not in KNOWN)
            places |= {change.securable} if leads_to_data else set()
        elif change.kind is Kind.OWNER:
            places.add(change.securable)
        elif change.opens_access:
            places |= {name for name in (change.securable, *change.affects) if name.is_table}
    return places


def reliances(changes: Iterable[Change], transition: Transition) -> dict[FullName, Reliance]:
    """They name no principal and no group's members, so every caller that sees a table finds the same."""
    places, state = places_opened(changes), transition.after
    settled = Transition(state, state, transition.contracts)  # so that a run which resumes finds the same classes
    found = {}
    for name in sorted(n for n in state.live.objects if n.is_table and not places.isdisjoint(n.with_parents)):
        masking = state.masking(name)
        protections = (
            _protection(protection, state.live) for own in masking.protections.values() for protection in own
        )
        found[name] = Reliance(
            tuple(sorted(protections, key=lambda p: (p.column or "", str(p.binding), sorted(p.to), sorted(p.exempt)))),
            {column: level for column, level in settled.pii(name).items() if column in masking.table.columns},
            not any(map(masking.unread_tags, (None, *masking.table.columns))),
        )
    return found


def _protection(protection: Protection, live: LiveState) -> ReliedProtection:
    function, policy = protection.binding.function, protection.via and protection.via.policy
    behind = live.functions_behind(function)
    own = behind[function] if function in live.objects and live.objects[function].is_sql else None
    return ReliedProtection(
        protection.column,
        Binding(function, tuple(map(fold, protection.binding.columns))),
        {name: _hash(definition) if definition else None for name, definition in sorted(behind.items())},
        frozenset(map(fold, policy.to if policy else [EVERYONE])),
        frozenset(map(fold, policy.exempt if policy else ())),
        protection.certain,
        hides_all=own is not None and is_constant(own.body),
        hides_nothing=own is not None and _hides_nothing(own, is_mask=protection.column is not None),
    )


def _hides_nothing(definition: Definition, *, is_mask: bool) -> bool:
    is_in = {EVERYONE}.__contains__
    return (
        mask_analysis.mask_shows(definition, is_in) is mask_analysis.Shows.ALL
        if is_mask
        else mask_analysis.filter_passes_all(definition, is_in)
    )


def _hash(definition: Definition) -> str:
    text = json.dumps([[fold(parameter.name) for parameter in definition.parameters], definition.body])
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()

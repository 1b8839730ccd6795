"""What is dangerous about a plan's effects: lifted masks, collisions, broken bindings and unsafe orders."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from reconciler.model.changes import Change, Kind, Phase
from reconciler.model.findings import Finding, Level
from reconciler.model.functions import Definition
from reconciler.model.names import EVERYONE, FullName, fold
from reconciler.model.state import Signature, same_binding
from reconciler.planning.effects import Effects, TableEffect
from reconciler.planning.shields import Shield
from reconciler.planning.signatures import CAST_ADVICE, type_mismatch

POLICY_LIFTED = "policy-lifted"
POLICIES_UNKNOWN = "policies-unknown"
_MAX_NAMED = 5


def hazards(effects: Effects, governed: frozenset[FullName], changes: Sequence[Change]) -> Iterator[Finding]:
    """`governed` are the objects with contracts."""
    for effect in effects.tables:
        yield from _lifted(effect)
        yield from _unsafe_transition(effect)
        if effect.causes or effect.table.name in governed:
            yield from _collisions(effect)
            yield from _ambiguous(effect)
            yield from _uncertain(effect)
        yield from _mistyped(effect, effects)
    for change in effects.dependants:
        yield from _signature_in_use(change, effects)
    yield from _inherited(effects, governed)
    yield from _unknown_policies(effects, changes)


def _about(
    effect: TableEffect,
    shield: Shield,
    code: str,
    level: Level,
    message: str,
    advice: str | None,
    *,
    blocking: bool = False,
) -> Finding:
    source = next((change.source for change, touched in effect.causes.items() if shield in touched), None)
    column = shield.column and effect.table.columns.get(shield.column)
    return Finding(code, level, message, advice, effect.table.name, column, source, blocking)


def _place(effect: TableEffect, shield: Shield) -> str:
    return f"mask on column '{effect.table.columns.get(shield.column)}'" if shield.column else "row filter"


def _lifted(effect: TableEffect) -> Iterator[Finding]:
    for shield in effect.before:
        causes = [c for c, touched in effect.causes.items() if shield in touched and c.kind is not Kind.FUNCTION]
        staying = [other for other in effect.after if other.column == shield.column]
        if shield.via is None or not causes or any(_takes_over(other, shield) for other in staying):
            continue
        why = " and ".join(f"the {change.subject} on {change.securable.label} ({change.action})" for change in causes)
        left = f"Only the {' and the '.join(map(str, staying))} stays." if staying else "Nothing else hides that data."
        verb = "is lifted" if shield.certain else "may be lifted"
        message = f"The {_place(effect, shield)} from the {shield} {verb} by {why}. {left}"
        yield _about(
            effect, shield, POLICY_LIFTED, Level.WARNING, message, "If that is not meant, keep what it matches."
        )


def _takes_over(new: Shield, old: Shield) -> bool:
    same_policy = new.via is not None and old.via is not None and new.via.identity == old.via.identity
    return same_policy or (new.via is None and same_binding(new.binding, old.binding))


def _collisions(effect: TableEffect) -> Iterator[Finding]:
    old = {
        (one.column, str(one), str(other), _share_readers(one, other))
        for pair in _colliding(effect.before)
        for one, other in (pair, pair[::-1])
    }
    for one, other in _colliding(effect.after):
        certain = one.certain and other.certain and _share_readers(one, other) is True
        is_new = (one.column, str(one), str(other), _share_readers(one, other)) not in old
        consequence = "queries fail" if certain else "queries fail for whoever both apply to"
        message = (
            f"The {_place(effect, one)} {'would come' if is_new else 'comes'} from both the {one} ({one.binding}) "
            f"and the {other} ({other.binding}), so {consequence}."
        )
        advice = "Remove one, give both the same function and columns, or change the tags."
        cause = one if any(one in touched for touched in effect.causes.values()) else other
        level = Level.ERROR if certain else Level.WARNING
        yield _about(effect, cause, "policy-conflict", level, message, advice, blocking=certain and is_new)


def _ambiguous(effect: TableEffect) -> Iterator[Finding]:
    for shield in (each for each in effect.after if each.ambiguous and each.certain):
        is_new = not any(old.ambiguous and str(old) == str(shield) for old in effect.before)
        message = f"More than one column has the tags of an argument of the {shield}, so queries fail."
        yield _about(
            effect, shield, "policy-conflict", Level.ERROR, message, "Leave those tags on one column.", blocking=is_new
        )


def _colliding(shields: Sequence[Shield]) -> Iterator[tuple[Shield, Shield]]:
    by_column = defaultdict(list)
    for shield in shields:
        by_column[shield.column].append(shield)
    for one, other in (pair for own in by_column.values() for pair in combinations(own, 2)):
        if not same_binding(one.binding, other.binding) and _share_readers(one, other) is not False:
            yield one, other


def _share_readers(*pair: Shield) -> bool | None:
    """None if that depends on who is in which group."""
    exempt = {fold(name) for shield in pair if shield.via for name in shield.via.policy.exempt}
    one, other = ({EVERYONE} if s.via is None else set(map(fold, s.via.policy.to)) - exempt for s in pair)
    if not one or not other or EVERYONE in exempt:
        return False
    return True if one & other or EVERYONE in one | other else None


def _uncertain(effect: TableEffect) -> Iterator[Finding]:
    for via in dict.fromkeys(shield.via for shield in effect.after if not shield.certain):
        message = f"Whether the {via} reaches this table could not be worked out."
        yield Finding("unconfirmed", Level.NOTE, message, securable=effect.table.name)


def _mistyped(effect: TableEffect, effects: Effects) -> Iterator[Finding]:
    """Only a warning: one policy can reach columns of many types, and Databricks casts."""
    for shield in (each for each in effect.after if each.via and each not in effect.before):
        function = shield.binding.function
        new = next((c.after for c in effects.dependants if c.securable == function), None)
        signature = Signature.of(new) if isinstance(new, Definition) else effects.live.functions.get(function)
        if isinstance(signature, Signature) and (
            found := type_mismatch(effect.table, shield.column, shield.binding, signature)
        ):
            yield _about(
                effect, shield, "type-mismatch", Level.WARNING, f"{found[1]} The {shield} binds it.", CAST_ADVICE
            )


def _unsafe_transition(effect: TableEffect) -> Iterator[Finding]:
    """Two replacements pass through a pair that no one reviewed. A table's own filter and mask are checked apart."""
    steps: defaultdict[str | None, dict[object, Change]] = defaultdict(dict)
    for change, touched in effect.causes.items():
        if change.enforced and change.phase in (Phase.REDEFINE, Phase.REPLACE) and not _keeps_its_body(change):
            # A function is replaced before any swap to it, and one object's tags share a statement.
            step = (
                change.securable,
                change.kind,
                change.column,
                change.key if change.kind is Kind.POLICY else change.after is None,
            )
            for shield in touched:
                if change.kind is not Kind.FUNCTION or shield in effect.before:
                    steps[shield.column][step] = change
    on_filter = steps.get(None, {})
    for together in (own | on_filter for own in steps.values()):
        if len(together) > 1 and any(change.kind not in (Kind.MASK, Kind.ROW_FILTER) for change in together.values()):
            first, second, *_ = together.values()
            message = (
                f"The {first.subject} of {first.securable} and the {second.subject} of {second.securable} are both "
                "replaced. Between the two, readers here could see values that neither the old nor the new pair shows."
            )
            advice = "Use two plans: first the replacement that hides more, then the other."
            yield Finding(
                "unsafe-transition", Level.ERROR, message, advice, effect.table.name, None, second.source, True
            )
            return


def _keeps_its_body(change: Change) -> bool:
    before, after = change.before, change.after
    return (
        isinstance(before, Definition)
        and isinstance(after, Definition)
        and replace(before, comment=after.comment) == after
    )


def _signature_in_use(change: Change, effects: Effects) -> Iterator[Finding]:
    before, after = change.before, change.after
    if not (isinstance(before, Definition) and isinstance(after, Definition)) or before.types == after.types:
        return
    signature = Signature.of(after)
    users = [
        f"the {_place(effect, shield)} of {effect.table.name}"
        for effect in effects.tables
        for shield in effect.before
        if shield.binding.function == change.securable and not _fits(effect, shield, signature)
    ]
    users += [
        f"the {attached}"
        for attached in effects.policies
        if attached.policy.function == change.securable and len(attached.policy.arguments) != signature.accepted
    ]
    if len(before.types) != len(after.types):
        users += [f"the {name.label}" for name in sorted(effects.dependants[change] - {change.securable})]
    if users:
        message = f"Its signature would become {after.signature}, which breaks {_some(users)}."
        advice = "Add a new function with that signature, and swap each mask, filter and policy over to it."
        yield Finding(
            "signature-in-use", Level.ERROR, message, advice, change.securable, None, change.source, change.enforced
        )


def _fits(effect: TableEffect, shield: Shield, signature: Signature) -> bool:
    passed = len(shield.binding.columns) + (shield.column is not None)
    if shield.binding.has_constant or passed != signature.accepted:
        return False
    returns_right = shield.column is not None or signature.returns == "boolean"
    return returns_right and type_mismatch(effect.table, shield.column, shield.binding, signature) is None


def _inherited(effects: Effects, governed: frozenset[FullName]) -> Iterator[Finding]:
    """A policy on an object with a contract is declared there, or reported there as unmanaged."""
    reached = defaultdict(list)
    for effect in effects.tables:
        for shield in effect.before:
            reached[shield.via].append(
                f"{effect.table.name}.{shield.column}" if shield.column else str(effect.table.name)
            )
    for attached in effects.policies:
        if attached.on not in governed:
            reach = (
                f"reaches {_some(reached[attached])}"
                if reached[attached]
                else "masks and filters nothing that was read"
            )
            message = (
                f"The {attached.policy.type.replace('_', ' ')} {attached} is in none of these contracts, and {reach}."
            )
            yield Finding("other-policy", Level.NOTE, message)


def _unknown_policies(effects: Effects, changes: Sequence[Change]) -> Iterator[Finding]:
    live = effects.live
    blind = {name for name, actual in live.objects.items() if actual.policies is None}
    if blind:
        at_stake = any(
            change.enforced
            and change.loosens_protection
            and (
                change.kind is Kind.FUNCTION
                or (change.kind is Kind.TAG and live.may_govern(change.key or "") and change.securable in blind)
            )
            for change in changes
        )
        places = _some(sorted({".".join(name.path[:2]) for name in blind}))
        message = f"The policies in {places} could not be read, so what they mask or filter is unknown."
        if at_stake:
            message += " This plan changes a governed tag or a function, and so may lift or alter one."
        advice = "If it does, apply refuses. Then plan on the main branch as a planner, with MANAGE."
        yield Finding(
            POLICIES_UNKNOWN, Level.WARNING if at_stake else Level.NOTE, message, advice if at_stake else None
        )


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more

"""What is dangerous about a plan's effects: lifted masks, collisions, broken bindings and unsafe orders."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from reconciler.analysis.impact import Impact, TableImpact
from reconciler.kinds.signatures import CAST_ADVICE, type_mismatch
from reconciler.model import codes
from reconciler.model.changes import Change, Kind, Phase
from reconciler.model.codes import Code
from reconciler.model.findings import Finding, Level
from reconciler.model.functions import Definition
from reconciler.model.names import EVERYONE, FullName, fold
from reconciler.model.protection import Protection
from reconciler.model.state import Signature, same_binding
from reconciler.model.wording import and_more

_MAX_NAMED = 5


def policy_findings(impact: Impact, governed: frozenset[FullName], changes: Sequence[Change]) -> Iterator[Finding]:
    """`governed` are the objects with contracts."""
    for table_impact in impact.tables:
        yield from _lifted(table_impact)
        yield from _unsafe_transition(table_impact)
        if table_impact.causes or table_impact.table.name in governed:
            yield from _collisions(table_impact)
            yield from _ambiguous(table_impact)
            yield from _uncertain(table_impact)
        yield from _mistyped(table_impact, impact)
    for change in impact.dependants:
        yield from _signature_in_use(change, impact)
    yield from _inherited(impact, governed)
    yield from _unknown_policies(impact, changes)


def _about(
    table_impact: TableImpact,
    protection: Protection,
    code: Code,
    level: Level,
    message: str,
    advice: str | None,
    *,
    blocking: bool = False,
) -> Finding:
    source = next((change.source for change, touched in table_impact.causes.items() if protection in touched), None)
    column = protection.column and table_impact.table.columns.get(protection.column)
    return Finding(code, level, message, advice, table_impact.table.name, column, source, blocking)


def _place(table_impact: TableImpact, protection: Protection) -> str:
    return (
        f"mask on column '{table_impact.table.columns.get(protection.column)}'" if protection.column else "row filter"
    )


def _lifted(table_impact: TableImpact) -> Iterator[Finding]:
    for protection in table_impact.before:
        causes = [
            c for c, touched in table_impact.causes.items() if protection in touched and c.kind is not Kind.FUNCTION
        ]
        staying = [other for other in table_impact.after if other.column == protection.column]
        if protection.via is None or not causes or any(_takes_over(other, protection) for other in staying):
            continue
        why = " and ".join(f"the {change.subject} on {change.securable.label} ({change.action})" for change in causes)
        left = f"Only the {' and the '.join(map(str, staying))} stays." if staying else "Nothing else hides that data."
        verb = "is lifted" if protection.certain else "may be lifted"
        message = f"The {_place(table_impact, protection)} from the {protection} {verb} by {why}. {left}"
        yield _about(
            table_impact,
            protection,
            codes.POLICY_LIFTED,
            Level.WARNING,
            message,
            "If that is not meant, keep what it matches.",
        )


def _takes_over(new: Protection, old: Protection) -> bool:
    same_policy = new.via is not None and old.via is not None and new.via.identity == old.via.identity
    return same_policy or (new.via is None and same_binding(new.binding, old.binding))


def _collisions(table_impact: TableImpact) -> Iterator[Finding]:
    old = {
        (one.column, str(one), str(other), _share_readers(one, other))
        for pair in _colliding(table_impact.before)
        for one, other in (pair, pair[::-1])
    }
    for one, other in _colliding(table_impact.after):
        certain = one.certain and other.certain and _share_readers(one, other) is True
        is_new = (one.column, str(one), str(other), _share_readers(one, other)) not in old
        consequence = "queries fail" if certain else "queries fail for whoever both apply to"
        message = (
            f"The {_place(table_impact, one)} {'would come' if is_new else 'comes'} from both the {one} "
            f"({one.binding}) and the {other} ({other.binding}), so {consequence}."
        )
        advice = "Remove one, give both the same function and columns, or change the tags."
        cause = one if any(one in touched for touched in table_impact.causes.values()) else other
        level = Level.ERROR if certain else Level.WARNING
        yield _about(table_impact, cause, codes.POLICY_CONFLICT, level, message, advice, blocking=certain and is_new)


def _ambiguous(table_impact: TableImpact) -> Iterator[Finding]:
    for protection in (each for each in table_impact.after if each.ambiguous and each.certain):
        is_new = not any(old.ambiguous and str(old) == str(protection) for old in table_impact.before)
        message = f"More than one column has the tags of an argument of the {protection}, so queries fail."
        yield _about(
            table_impact,
            protection,
            codes.POLICY_CONFLICT,
            Level.ERROR,
            message,
            "Leave those tags on one column.",
            blocking=is_new,
        )


def _colliding(protections: Sequence[Protection]) -> Iterator[tuple[Protection, Protection]]:
    by_column = defaultdict(list)
    for protection in protections:
        by_column[protection.column].append(protection)
    for one, other in (pair for own in by_column.values() for pair in combinations(own, 2)):
        if not same_binding(one.binding, other.binding) and _share_readers(one, other) is not False:
            yield one, other


def _share_readers(*pair: Protection) -> bool | None:
    """None if that depends on who is in which group."""
    exempt = {fold(name) for protection in pair if protection.via for name in protection.via.policy.exempt}
    one, other = ({EVERYONE} if s.via is None else set(map(fold, s.via.policy.to)) - exempt for s in pair)
    if not one or not other or EVERYONE in exempt:
        return False
    return True if one & other or EVERYONE in one | other else None


def _uncertain(table_impact: TableImpact) -> Iterator[Finding]:
    for via in dict.fromkeys(protection.via for protection in table_impact.after if not protection.certain):
        message = f"Whether the {via} reaches this table could not be worked out."
        yield Finding(codes.UNCONFIRMED, Level.NOTE, message, securable=table_impact.table.name)


def _mistyped(table_impact: TableImpact, impact: Impact) -> Iterator[Finding]:
    """Only a warning: one policy can reach columns of many types, and Databricks casts."""
    for protection in (each for each in table_impact.after if each.via and each not in table_impact.before):
        function = protection.binding.function
        new = next((c.after for c in impact.dependants if c.securable == function), None)
        signature = Signature.of(new) if isinstance(new, Definition) else impact.live.functions.get(function)
        if isinstance(signature, Signature) and (
            found := type_mismatch(table_impact.table, protection.column, protection.binding, signature)
        ):
            yield _about(
                table_impact,
                protection,
                codes.TYPE_MISMATCH,
                Level.WARNING,
                f"{found[1]} The {protection} binds it.",
                CAST_ADVICE,
            )


def _unsafe_transition(table_impact: TableImpact) -> Iterator[Finding]:
    """Two replacements pass through a pair that no one reviewed. A table's own filter and mask are checked apart."""
    steps: defaultdict[str | None, dict[object, Change]] = defaultdict(dict)
    for change, touched in table_impact.causes.items():
        if change.enforced and change.phase in (Phase.REDEFINE, Phase.REPLACE) and not _keeps_its_body(change):
            # A function is replaced before any swap to it, and one object's tags share a statement.
            step = (
                change.securable,
                change.kind,
                change.column,
                change.key if change.kind is Kind.POLICY else change.after is None,
            )
            for protection in touched:
                if change.kind is not Kind.FUNCTION or protection in table_impact.before:
                    steps[protection.column][step] = change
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
                codes.UNSAFE_TRANSITION,
                Level.ERROR,
                message,
                advice,
                table_impact.table.name,
                None,
                second.source,
                True,
            )
            return


def _keeps_its_body(change: Change) -> bool:
    before, after = change.before, change.after
    return (
        isinstance(before, Definition)
        and isinstance(after, Definition)
        and replace(before, comment=after.comment) == after
    )


def _signature_in_use(change: Change, impact: Impact) -> Iterator[Finding]:
    before, after = change.before, change.after
    if not (isinstance(before, Definition) and isinstance(after, Definition)) or before.types == after.types:
        return
    signature = Signature.of(after)
    users = [
        f"the {_place(table_impact, protection)} of {table_impact.table.name}"
        for table_impact in impact.tables
        for protection in table_impact.before
        if protection.binding.function == change.securable and not _fits(table_impact, protection, signature)
    ]
    users += [
        f"the {attached}"
        for attached in impact.policies
        if attached.policy.function == change.securable and len(attached.policy.arguments) != signature.accepted
    ]
    if len(before.types) != len(after.types):
        users += [f"the {name.label}" for name in sorted(impact.dependants[change] - {change.securable})]
    if users:
        message = f"Its signature would become {after.signature}, which breaks {and_more(users, _MAX_NAMED)}."
        advice = "Add a new function with that signature, and swap each mask, filter and policy over to it."
        yield Finding(
            codes.SIGNATURE_IN_USE, Level.ERROR, message, advice, change.securable, None, change.source, change.enforced
        )


def _fits(table_impact: TableImpact, protection: Protection, signature: Signature) -> bool:
    passed = len(protection.binding.arguments) + (protection.column is not None)
    if protection.binding.has_constant or protection.binding.constants or passed != signature.accepted:
        return False
    returns_right = protection.column is not None or signature.returns == "boolean"
    return returns_right and type_mismatch(table_impact.table, protection.column, protection.binding, signature) is None


def _inherited(impact: Impact, governed: frozenset[FullName]) -> Iterator[Finding]:
    """A policy on an object with a contract is declared there, or reported there as unmanaged."""
    reached = defaultdict(list)
    for table_impact in impact.tables:
        for protection in table_impact.before:
            reached[protection.via].append(
                f"{table_impact.table.name}.{protection.column}" if protection.column else str(table_impact.table.name)
            )
    for attached in impact.policies:
        if attached.on not in governed:
            reach = (
                f"reaches {and_more(reached[attached], _MAX_NAMED)}"
                if reached[attached]
                else "masks and filters nothing that was read"
            )
            message = (
                f"The {attached.policy.type.replace('_', ' ')} {attached} is in none of these contracts, and {reach}."
            )
            yield Finding(codes.OTHER_POLICY, Level.NOTE, message)


def _unknown_policies(impact: Impact, changes: Sequence[Change]) -> Iterator[Finding]:
    live = impact.live
    blind = {name for name, actual in live.objects.items() if actual.policies is None}
    if blind:
        at_stake = any(
            change.enforced
            and change.loosens_protection
            and (
                change.kind is Kind.FUNCTION
                or (change.kind is Kind.TAG and live.may_govern(change.name) and change.securable in blind)
            )
            for change in changes
        )
        places = and_more(sorted({".".join(name.path[:2]) for name in blind}), _MAX_NAMED)
        message = f"The policies in {places} could not be read, so what they mask or filter is unknown."
        if at_stake:
            message += " This plan changes a governed tag or a function, and so may lift or alter one."
        advice = "If it does, apply refuses. Then plan on the main branch as a planner, with MANAGE."
        yield Finding(
            codes.POLICIES_UNKNOWN, Level.WARNING if at_stake else Level.NOTE, message, advice if at_stake else None
        )

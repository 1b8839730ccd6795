"""Lets through only what was approved. Pure: it compares a saved plan with one made just now."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from reconciler.analysis.impact import Impact
from reconciler.applying import reliances
from reconciler.applying.reliances import PLAN_AGAIN
from reconciler.kinds import in_effect
from reconciler.model import codes
from reconciler.model.access import Direction
from reconciler.model.approval import same_digest
from reconciler.model.changes import Action, Change, Kind, Lane, Origin, Phase
from reconciler.model.codes import Code
from reconciler.model.expiry import ENDLESS
from reconciler.model.findings import Finding, Level, RefusedError, error
from reconciler.model.names import PROJECT, FullName, fold
from reconciler.model.plan import Comparison, Outcome, Status, Target
from reconciler.model.privileges import EVER_NEEDED, TO_READ
from reconciler.model.securables import TableType
from reconciler.model.state import Binding, LiveState
from reconciler.planning.dependencies import Dependencies
from reconciler.planning.history import Restores

_EXPLAINING_CODES = (codes.GOVERNED_TAGS_UNKNOWN, codes.REVOKE_HELD)


@dataclass(frozen=True, slots=True)
class Admitted:
    to_run: tuple[Change, ...]  # from the fresh plan: nothing in the file becomes SQL
    settled: tuple[Outcome, ...]  # the rest of the saved plan

    def as_run_by(self, caller: str) -> "Admitted":
        """A function that the caller owns stays its own when it replaces it."""
        own = [c for c in self.to_run if c.kind is Kind.OWNER and c.is_regrant and fold(str(c.after)) == fold(caller)]
        skipped = (Outcome(change, Status.SKIPPED, "already so") for change in own)
        return Admitted(tuple(change for change in self.to_run if change not in own), (*self.settled, *skipped))


def check_file(saved: Comparison, digest: str, approved: str | None) -> None:
    """What can be refused from the file alone."""
    if approved is not None and not same_digest(approved, digest):
        message = f"The approval is for {approved!r}, which is not this plan's digest."
        raise RefusedError(
            error(codes.WRONG_DIGEST, message, "Review this plan with `reconciler show`, and approve it.")
        )
    for change in saved.enforced:
        if change.lane is Lane.STANDARD and change.always_elevated:
            raise RefusedError(_refusal(change, "is in the standard lane, so the plan was edited", codes.EDITED_PLAN))
    if saved.blockers:
        raise RefusedError(*saved.blockers)


def check_digest_given(saved: Comparison, approved: str | None, lane: Lane) -> None:
    if approved is None and lane is Lane.ELEVATED and saved.elevated:
        message = f"The plan has {len(saved.elevated)} elevated change(s), and no approval."
        advice = "Review it with `reconciler show` and pass --approve DIGEST, or apply the rest with --lane standard."
        raise RefusedError(error(codes.NO_APPROVAL, message, advice))


def check_target(planned: Target, actual: Target) -> None:
    if planned != actual:
        message = f"The plan was made for {planned}, but this is {actual}."
        raise RefusedError(
            error(codes.WRONG_TARGET, message, "Aim apply as plan was aimed: --env, --sandbox, the host.")
        )


def check_contracts(saved: Comparison, governed: Collection[FullName], unlisted: Sequence[Finding]) -> None:
    """The paths in a plan are outside its digest, and must not be a way to leave a part of it out."""
    orphans = {
        change.securable: change
        for change in saved.elevated
        if change.securable != PROJECT and change.securable not in governed
    }
    if orphans:
        raise RefusedError(
            *(_refusal(change, "is planned, but it has no contract now") for change in orphans.values()), *unlisted
        )


def grants_kept_by(saved: Comparison) -> dict[FullName, frozenset[tuple[str, str]]]:
    """Revokes that the plan held back because its maker needs the grant. Another caller would not know to."""
    approved = {(c.securable, fold(c.principal), c.before) for c in saved.enforced if c.phase is Phase.REVOKE}
    kept = defaultdict(set)
    for change in saved.changes:
        # Held changes are outside the digest, so none may cancel an approved one.
        is_approved = (change.securable, fold(change.principal), change.before) in approved
        if change.phase is Phase.REVOKE and not is_approved and change.before in EVER_NEEDED:
            kept[change.securable].add((fold(change.principal), str(change.before)))
    return {name: frozenset(grants) for name, grants in kept.items()}


def repairs_in(saved: Comparison) -> Restores:
    """A change's origin is under the digest, so these were approved as undoing what was done by hand."""
    approved = {change.effect for change in saved.elevated if change.origin is Origin.DRIFT}
    return lambda change: change.effect in approved


def with_unfinished_replacements(saved: Comparison, fresh: Comparison, live: LiveState, caller: str) -> Comparison:
    """What a run that died after writing a function had yet to put back. Only the approved plan still knows it."""
    unfinished = {
        change.securable: actual
        for change in saved.elevated
        if change.kind is Kind.FUNCTION and (actual := live.objects.get(change.securable))
        if in_effect(change, actual) and fold(actual.owner or "") == fold(caller)
    }
    replaced = {change.securable for change in saved.elevated if change.kind is Kind.FUNCTION and change.before}
    known = {change.effect for change in fresh.changes}
    lost = (
        replace(change, is_regrant=True)
        for change in saved.elevated
        if change.securable in unfinished and change.action is Action.ADD
        if change.kind is Kind.OWNER or (change.kind is Kind.GRANT and change.securable in replaced)
        if change.effect not in known and not in_effect(change, unfinished[change.securable])
    )
    return replace(fresh, changes=(*fresh.changes, *lost))


def admit(saved: Comparison, fresh: Comparison, live: LiveState, lane: Lane) -> Admitted:
    """`fresh` covers the objects that the saved plan touches. Raises RefusedError if the plan no longer fits."""
    planned = {change.effect: change for change in saved.enforced}
    refusals = list(fresh.blockers)
    to_run = []
    for change in fresh.enforced:
        recorded = planned.get(change.effect)
        if lane is Lane.STANDARD and Lane.ELEVATED in (change.lane, recorded and recorded.lane):
            continue
        if recorded is None and change.is_regrant and change.securable in live.missing:
            continue  # an earlier release's plan hands a new function to no one
        if recorded is None and not change.kind.is_written:
            continue  # it does not count until a plan with it is approved
        if recorded is None:
            refusals.append(_refusal(change, "is now needed, and the plan does not have it so"))
        elif recorded.lane is Lane.STANDARD and change.lane is Lane.ELEVATED:
            refusals.append(_refusal(change, "is elevated for this caller, and the approval does not cover it"))
        elif recorded.expires and (change.expires or ENDLESS) > recorded.expires:
            refusals.append(_refusal(change, f"was approved until {recorded.expires}, and is now to last longer"))
        else:
            to_run.append(change)

    running = {change.effect for change in to_run}
    now = {change.effect: change for change in fresh.changes}
    settled = [
        _not_run(change, now.get(change.effect), live, lane) for change in saved.changes if change.effect not in running
    ]
    if lane is Lane.ELEVATED:
        refusals += _grown_context(saved, fresh, live)
        refusals += _openings_left_bare(worked_out_afresh(saved, fresh, live), to_run, live)
        refusals += reliances.broken(saved, fresh, live)
    if refusals:
        raise RefusedError(*refusals, *(found for found in fresh.findings if found.code in _EXPLAINING_CODES))
    return Admitted(tuple(to_run), tuple(settled))


def worked_out_afresh(saved: Comparison, fresh: Comparison, live: LiveState) -> list[Change]:
    """The saved changes, with what each protects and reaches. The file's word for that is outside the digest."""
    planned, now = {change.effect for change in saved.enforced}, {change.effect for change in fresh.enforced}
    rest = [replace(change, affects=(), used_by=()) for change in saved.enforced if change.effect not in now]

    def may_protect(change: Change) -> Change:
        """What a tag does cannot be told once it is written, or where policies or the table are not shown."""
        actual = live.objects.get(change.securable)
        is_untold = actual is None or actual.policies is None or in_effect(change, actual)
        is_read = bool(live.tag_readers) or live.may_govern(change.name)
        is_doubtful = (
            change.kind is Kind.TAG and change.lane is Lane.ELEVATED and is_read and not change.lifts_protection
        )
        return replace(change, adds_protection=True) if is_doubtful and (is_untold or live.tag_readers) else change

    derived = Impact([*fresh.enforced, *rest], live).changes()[len(fresh.enforced) :] if rest else ()
    return [*(change for change in fresh.enforced if change.effect in planned), *map(may_protect, derived)]


def _not_run(change: Change, fresh: Change | None, live: LiveState, lane: Lane) -> Outcome:
    if not change.enforced:
        return Outcome(change, Status.HELD, change.held)
    if lane is Lane.STANDARD and (change.lane is Lane.ELEVATED or fresh is not None):
        return Outcome(change, Status.PENDING, "needs approval")
    if change.kind is Kind.SAFEGUARD:
        return Outcome(change, Status.SKIPPED, "no longer needed")
    if change.securable in live.unseen:
        return Outcome(change, Status.HELD, f"the {change.securable.type} could not be checked")
    if fresh is not None:
        return Outcome(change, Status.HELD, fresh.held)
    table = live.objects.get(change.securable)
    if table is None:
        return Outcome(change, Status.SKIPPED, f"the {change.securable.type} is gone")
    if change.kind is Kind.CONSTRAINT and table.constraints and table.constraints.unread:
        return Outcome(change, Status.HELD, "the table's constraints could not be checked")
    if isinstance(change.after, Binding) and not all(map(table.has, (change.column, *change.after.columns))):
        return Outcome(change, Status.HELD, "a column that it needs is gone")
    return Outcome(change, Status.SKIPPED, "already so" if in_effect(change, table) else "no longer needed")


def _grown_context(saved: Comparison, fresh: Comparison, live: LiveState) -> Iterator[Finding]:
    """Whoever approved lifting a mask did so for the readers of that day."""
    granted = {(c.securable, fold(c.principal), c.after) for c in saved.enforced if c.phase is Phase.GRANT}
    gained = {each.securable for each in fresh.review.access or () if each.direction is Direction.GAIN}
    for name, grants in fresh.context.items():
        if name not in saved.context and live.type_of(name) is TableType.VIEW and name not in gained:
            continue  # a view that shows no one more
        if name not in saved.context:
            message = f"The plan replaces or removes protection on {name}, and does not list that table."
            advice = (
                "Plan again. If it is still not listed, plan as a caller, such as a planner, "
                "that can see it, list its policies and read the functions that protect it."
            )
            yield Finding(codes.STALE_PLAN, Level.ERROR, message, advice, name, blocking=True)
            continue
        known = {(grant.identity, grant.inherited_from) for grant in saved.context[name]}
        for grant in grants:
            place = next((parent for parent in name.parents if parent.type == grant.inherited_from), name)
            by_the_plan = (place, *grant.identity) in granted
            if (grant.identity, grant.inherited_from) not in known and not by_the_plan:
                message = (
                    f"The plan replaces or removes protection on {name}, "
                    f"and '{grant.principal}' has gained {grant.privilege} there since it was made."
                )
                yield Finding(codes.STALE_PLAN, Level.ERROR, message, PLAN_AGAIN, name, blocking=True)


def _openings_left_bare(approved: Sequence[Change], to_run: list[Change], live: LiveState) -> Iterator[Finding]:
    """A grant approved together with a mask must not go ahead because the contracts have since dropped the mask."""
    running = {change.effect for change in to_run}
    protections, everything = Dependencies(live), Dependencies(live)
    for change in (change for change in approved if change.lane is Lane.ELEVATED):
        table = live.objects.get(change.securable)
        if change.effect in running or table is None or table.name in live.unseen or in_effect(change, table):
            continue  # the runner holds what waits for an object that could not be checked
        if change.phase is not Phase.REVOKE:
            protections.add(change)
        if change.phase is not Phase.REVOKE or change.before in TO_READ:
            everything.add(change)
    for change in to_run:
        # A reader who stays is nothing to another's grant, but gains from a looser mask.
        bare = (everything if change.loosens_protection else protections).on(change)
        if bare and change.lane is Lane.ELEVATED:
            yield _refusal(change, f"was approved together with the {bare.subject} on {bare.securable}, now left out")


def _refusal(change: Change, why: str, code: Code = codes.STALE_PLAN) -> Finding:
    message = f"{change.securable}: the {change.subject} ({change.action}) {why}."
    return Finding(code, Level.ERROR, message, PLAN_AGAIN, change.securable, change.column, change.source, True)

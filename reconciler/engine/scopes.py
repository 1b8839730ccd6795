"""Reads all that a plan's elevated changes reach, to say whose approval it needs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reconciler.analysis.access.exposure import State
from reconciler.analysis.access.states import Transition
from reconciler.analysis.effects import Effects
from reconciler.analysis.impact import Impact
from reconciler.applying.scopes import needs_of
from reconciler.engine import reach
from reconciler.engine.comparison import Comparer
from reconciler.engine.surroundings import Surroundings
from reconciler.engine.tag_readers import with_tag_readers
from reconciler.git.history import ProjectHistory
from reconciler.kinds import in_effect
from reconciler.model import codes
from reconciler.model.approval import ApprovalKind, Effect, Need
from reconciler.model.changes import Action, Change, Kind
from reconciler.model.lineage import tables_consulted
from reconciler.model.names import FullName, catalogs_of
from reconciler.model.plan import Comparison
from reconciler.model.privileges import EXECUTE, TO_USE, implies
from reconciler.model.securables import SecurableType
from reconciler.model.state import LiveObject, LiveState
from reconciler.planning.projection import project


def needs_shown(history: ProjectHistory, comparer: Comparer, plan: Comparison, live: LiveState) -> tuple[Need, ...]:
    """For reviewers to read. `apply` works them out again."""
    now = history.contracts.environment.approval
    policy = history.environment_at_base.approval if history.environment_at_base else now
    if not plan.elevated or policy.via is not ApprovalKind.COMMENT or not (policy.scopes or now.scopes):
        return ()
    if policy.scopes != now.scopes:
        return needs_of([Effect(None, "the scopes differ from the base's")], policy)
    return needs_of(effects_of(comparer, plan, live), policy)


def effects_of(
    comparer: Comparer, fresh: Comparison, live: LiveState, approved: Comparison | None = None
) -> list[Effect]:
    """What an earlier run wrote of the `approved` plan is judged as if it were still to be written."""
    pending, written = _pending_and_written(fresh, approved or Comparison(), live)
    reader, surroundings = comparer.reader, Surroundings(comparer.reader, comparer.desired, comparer.environment)
    contracts = surroundings.contracts
    catalogs = catalogs_of((*contracts, *(c.securable for c in (*pending, *written) if c.kind.is_written)))
    written, live = with_tag_readers(written, live, list(contracts.values()), reader, with_access=True)
    changes = [*written, *pending]
    undoing = [replace(change, before=change.after, after=change.before) for change in written]
    unseen: dict[FullName, str] = {}
    if reach.bearing_on_access(changes):
        live = reader.with_all_views(live, catalogs)
    if written:  # the fresh plan has read this for the rest
        live, unseen = comparer.read_reached(live, [*undoing, *changes], catalogs)
        changes = list(Impact(changes, project(live, undoing)).changes())
    live, functions, unlisted = _with_functions(comparer, changes, live, stand_in=approved is None)
    now, causes, unread = surroundings.read([*undoing, *changes], live, functions, lambda *_: False)

    before = State(project(now.live, undoing), now.directory)
    transition = Transition(before, State(project(now.live, pending), now.directory, before), contracts)
    rewritten = reach.places_rewritten(c for c in changes if c.kind is Kind.OWNER or c.privilege not in TO_USE)
    effects = list(Effects(changes, transition, {*causes, *functions}, rewritten))
    unknown = [f"{name.label} could not be read" for name in sorted(unseen | unlisted | unread)]
    unknown += _unknown(changes, effects, fresh, now.live, has_new_writers=bool(rewritten))
    return [*effects, *(Effect(None, why) for why in unknown)]


def _pending_and_written(fresh: Comparison, approved: Comparison, live: LiveState) -> tuple[list[Change], list[Change]]:
    """Less what is only put back. A longer expiry counts as the grant that it keeps, made already."""
    known = {change.effect for change in fresh.enforced}
    rest = (replace(change, affects=(), used_by=()) for change in approved.elevated if change.effect not in known)
    pending, written = [], []
    for change in (*(change for change in fresh.elevated if not change.is_regrant), *rest):
        actual = live.objects.get(change.securable)
        if change.kind is Kind.EXPIRY:
            written.append(replace(change, kind=Kind.GRANT, before=None, after=change.privilege.split()[0]))
        elif change.effect in known or actual is None or not in_effect(change, actual):
            pending.append(change)
        elif not (change.kind is Kind.OWNER and change.action is Action.ADD):  # a function's, handed back
            written.append(change)
    return pending, written


def _with_functions(
    comparer: Comparer, changes: Sequence[Change], live: LiveState, *, stand_in: bool
) -> tuple[LiveState, list[FullName], dict[FullName, str]]:
    """With those that someone may come to run, and the tables that they read. Also what could not be listed.

    One whose text is not shown still has grants to judge. For a plan, its contract may `stand_in` for the text.
    """
    reader = comparer.reader
    grants = (change for change in changes if change.kind is Kind.GRANT)
    places = {c.securable for c in grants if c.privilege in TO_USE or implies(c.privilege, EXECUTE)}
    listing = reader.listing({place for place in places if place.is_container}, [SecurableType.FUNCTION])
    functions = {*listing.names, *(c.securable for c in changes if c.securable.type is SecurableType.FUNCTION)}
    live = reader.with_functions(live, functions)
    live = reader.with_sources(live, {table for name in functions for table in tables_consulted(name, live)})
    contracts = (*comparer.desired.objects, *comparer.desired.elsewhere.values())
    texts = {each.name: each.function.value for each in contracts if each.function and stand_in}
    unread = {
        name: LiveObject(name, name.type, owner=live.owners.get(name), definition=texts.get(name))
        for name in live.unread_functions.keys() & {*functions, *texts}
    }
    live = replace(live, objects={**unread, **live.objects})
    return live, sorted(functions & live.objects.keys()), dict(listing.unseen)


def _unknown(
    changes: Sequence[Change], effects: Sequence[Effect], fresh: Comparison, live: LiveState, *, has_new_writers: bool
) -> Iterator[str]:
    if any(found.code == codes.REACH_UNKNOWN for found in fresh.findings):
        yield "it may reach more than could be read"
    unchecked = {*live.unseen, *(found.securable for found in fresh.findings if found.code == codes.COULD_NOT_CHECK)}
    for place in sorted({place for effect in effects if effect.place for place in effect.place.with_parents}):
        yield from [f"{place.label} could not be checked"] if place in unchecked else ()
    for name in sorted(live.unread_functions) if has_new_writers else ():
        if name not in live.objects or live.objects[name].definition is None:
            yield f"{name.label} could not be read, and may consult a table whose writers change"
    blind = [name for name, actual in live.objects.items() if actual.policies is None]
    for change in changes if blind else ():
        is_matched = change.kind is Kind.TAG and live.may_govern(change.name)
        if (change.kind is Kind.FUNCTION and change.before) or (
            is_matched and any(map(change.securable.covers, blind))
        ):
            yield f"policies that could not be listed may depend on {change.securable.label}"

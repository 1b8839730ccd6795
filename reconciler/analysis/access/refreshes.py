"""A materialized view or a streaming table is refreshed as its owner, and a policy on its sources can stop that."""

from collections.abc import Iterator, Mapping

from reconciler.analysis.access.states import Transition
from reconciler.model import codes
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import FullName, fold
from reconciler.model.state import LiveState


def broken_refreshes(transition: Transition, causes: Mapping[FullName, Source]) -> Iterator[Finding]:
    before, after = transition.before, transition.after
    for name in sorted(causes.keys() & before.live.objects.keys()):
        old_owner, view = before.live.objects[name].owner, after.live.objects[name]
        for table in sorted(_read_at_refresh(name, after.live)) if view.is_refreshed else ():
            old = before.masking(table).policies_on(fold(old_owner or ""))
            for key, (protection, is_certain) in after.masking(table).policies_on(fold(view.owner or "")).items():
                if key not in old or (is_certain and not old[key][1]):
                    message = (
                        f"The {protection} reaches {table}, and {'applies' if is_certain else 'may apply'} to "
                        f"{view.owner}, who owns this {view.type}. Its refresh then fails, or stores masked values."
                    )
                    advice = f"Add {view.owner} to the policy's `except`, and protect the {view.type} itself."
                    yield Finding(codes.REFRESH_BREAKS, Level.WARNING, message, advice, name, None, causes[name])


def _read_at_refresh(name: FullName, live: LiveState) -> set[FullName]:
    """Through plain views. Another that stores its rows has a refresh of its own."""
    found: set[FullName] = set()
    pending = [name]
    while pending:
        view = live.views.get(pending.pop())
        new = (live.objects.keys() & (view.tables or ())) - found if view else set()
        found |= new
        pending += (table for table in new if not live.objects[table].is_refreshed)
    return found

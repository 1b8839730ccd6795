"""How far the base can move. An object that is not yet as its contract says keeps the base that it had."""

from collections.abc import Collection
from datetime import datetime

from reconciler.model import codes
from reconciler.model.base import NEVER, Base
from reconciler.model.changes import Change, Kind, Lane, Origin
from reconciler.model.expiry import ENDLESS, LONG_AGO
from reconciler.model.names import FullName, contents_of, fold
from reconciler.model.plan import Comparison


def unapplied(comparison: Comparison, done: Collection[Change]) -> list[Change]:
    """What the contracts newly ask for. A change that takes no statement looks pending even when it is `done`."""
    effects = {change.effect for change in done}
    functions = {change.securable for change in done if change.kind is Kind.FUNCTION}
    ends = {_grant_of(c): c.expires or ENDLESS for c in done if c.kind in (Kind.GRANT, Kind.EXPIRY) and c.after}

    def is_done(change: Change) -> bool:
        if change.kind is Kind.EXPIRY:
            return ends.get(_grant_of(change), LONG_AGO) >= (change.expires or ENDLESS)
        return change.kind is Kind.SAFEGUARD and (change.effect in effects or change.securable in functions)

    return [c for c in comparison.pending if c.origin is Origin.CONTRACT and not c.is_regrant and not is_done(c)]


def moved(old: Base | None, comparison: Comparison, pending: Collection[Change], commit: str, at: datetime) -> Base:
    """A comment or an ordinary tag that is still to be set is planned from any base, so it keeps nothing behind."""
    names = {
        c.securable for c in pending if c.kind is not Kind.COMMENT and (c.lane is Lane.ELEVATED or c.after is None)
    }
    for unseen in (found.securable for found in comparison.findings if found.code == codes.COULD_NOT_CHECK):
        names |= {unseen, *([contents_of(unseen)] if unseen.is_container else [])} if unseen else set()
    # What is behind beneath an unseen schema must not move up to that schema's base.
    names |= {name for name in (old.behind if old else ()) if not names.isdisjoint(map(contents_of, name.parents))}
    behind = {name: old.of(name) if old else Base(commit, NEVER) for name in names}
    waiting = {change.securable.label for change in comparison.waiting}
    waiting |= old.waiting & {name.label for name in names} if old else set()
    return Base(commit, at, frozenset(waiting), behind=behind)


def _grant_of(change: Change) -> tuple[FullName, str, str]:
    return change.securable, fold(change.principal), str(change.after).split()[0]

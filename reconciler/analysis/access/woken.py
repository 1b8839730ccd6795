"""What a new USE may wake beyond reading and writing: running a function, creating, tagging and refreshing."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache

from reconciler.analysis.access.exposure import State
from reconciler.analysis.access.holders import UNSEEN, Part
from reconciler.model.directory import Directory
from reconciler.model.names import FullName, fold
from reconciler.model.privileges import APPLY_TAG, MANAGE, ON_DATA, TO_SEE, giving
from reconciler.model.securables import SECURABLES, SecurableType
from reconciler.model.state import LiveState


def woken(old: State, new: State, names: Iterable[FullName]) -> Iterator[tuple[FullName, str]]:
    """Each object, with a principal whose new USE may be all that someone in it lacked there."""
    for name in sorted(name for name in names if name in new.live.objects and name.type in SECURABLES):
        usage = new.holders.usage(name)
        for had, has in zip(old.holders.usage(name), usage, strict=True):
            for key in sorted(has.keys() - had.keys()):
                parts = (_holding_more(name, new.live), *usage)
                if all(_may_share(key, part, had, new.directory) for part in parts):
                    yield name, has[key].name


def _holding_more(name: FullName, live: LiveState) -> set[str]:
    """Than the access diff covers."""
    holders = {fold(live.objects[name].owner or UNSEEN)} if name.type is SecurableType.FUNCTION else set()
    for actual in map(live.objects.get, name.with_parents):
        if actual is None or actual.grants is None:
            return {UNSEEN}
        holders |= {fold(each.principal) for each in actual.direct_grants() if each.privilege in _more_on(name.type)}
    return holders


@cache
def _more_on(securable: SecurableType) -> frozenset[str]:
    own = {APPLY_TAG, *SECURABLES[securable].privileges} - ON_DATA - TO_SEE
    return frozenset({MANAGE} if securable is SecurableType.FUNCTION else ()).union(*map(giving, own))


def _may_share(principal: str, holders: Collection[str], had: Part, directory: Directory) -> bool:
    """Whether someone who lacked the USE may be in both. Whoever is in a holder that had it did not lack it."""
    known = had.keys() - {UNSEEN}
    lacking = [key for key in holders if directory.identities(key).isdisjoint(known)]
    if not lacking or not directory.identities(principal).isdisjoint(known):
        return False
    if any(key == UNSEEN or directory.is_opaque(key) for key in (principal, *lacking)):
        return True
    return bool(directory.within([principal]) & directory.within(lacking) & ~directory.within(known))

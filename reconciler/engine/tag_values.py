"""Searches for what still uses a value that a plan takes from a governed tag. Databricks does not look."""

from collections.abc import Iterator, Sequence, Set
from typing import TYPE_CHECKING

from reconciler.analysis.governed_tags import may_name
from reconciler.model import codes
from reconciler.model.changes import Change, Kind
from reconciler.model.findings import Finding, Level
from reconciler.model.governed_tags import VALUE
from reconciler.model.names import FullName
from reconciler.model.policies import Attached
from reconciler.model.securables import SECURABLES
from reconciler.model.state import LiveState
from reconciler.model.wording import and_more
from reconciler.unity.errors import NoWarehouseError, UnityError

if TYPE_CHECKING:
    from reconciler.unity.reader import Reader

_MOST_NAMED = 3


def values_in_use(reader: "Reader", changes: Sequence[Change], catalogs: Set[str]) -> Iterator[Finding]:
    """The project's `catalogs` must be seen whole. With none, every catalog in sight must be."""
    removals = [c for c in changes if c.enforced and c.kind is Kind.GOVERNED_TAG and c.key == VALUE and c.before]
    if not removals:
        return
    try:
        policies, unseen = _policies(reader, catalogs)
        carriers = {change: reader.carriers(str(change.securable), str(change.before)) for change in removals}
    except NoWarehouseError:
        raise
    except UnityError as problem:
        yield from (_unknown(change, f"the search failed: {problem}") for change in removals)
        return
    ours = [name.label for name in sorted(unseen) if not catalogs or name.catalog in catalogs]
    for change in removals:
        key, value = str(change.securable), str(change.before)
        naming = (each for each in policies if any(may_name(test, key, value) for test in each.policy.conditions()))
        if users := [*sorted(f"the {each}" for each in naming), *carriers[change]]:
            message = f"The value {value!r} is still used by {and_more(users, _MOST_NAMED)}."
            yield _refusal(change, message, "Change those in a plan of their own first.")
        elif ours:
            yield _unknown(change, f"the caller is not shown all tags and policies of {and_more(ours, _MOST_NAMED)}")
        else:
            rest = [*(name.label for name in sorted(unseen)), "other metastores and what the caller is not shown"]
            message = f"Nothing in sight uses the value {value!r}. Not searched: {and_more(rest, _MOST_NAMED)}."
            yield Finding(codes.UNCONFIRMED, Level.WARNING, message, None, change.securable, source=change.source)


def _policies(reader: "Reader", catalogs: Set[str]) -> tuple[set[Attached], set[FullName]]:
    """All that are in sight, and the places that may hide a policy or a tag."""
    places = {*reader.catalogs(), *(FullName.of([catalog]) for catalog in catalogs)}
    listing = reader.listing(places, [of for of, row in SECURABLES.items() if row.takes_policies])
    live, unread = reader.with_objects(LiveState(), listing.names)
    live = reader.with_policies(live, [name for name in live.objects if name.is_table])
    answers = {name: actual.policies for name, actual in live.objects.items()}
    unseen = {*listing.unseen, *unread, *reader.may_hide_tags(places - listing.missing)}
    unseen |= {name for name, found in answers.items() if found is None}
    return {each for found in answers.values() for each in found or ()}, unseen


def _unknown(change: Change, why: str) -> Finding:
    message = f"Whether the value {change.before!r} is still used is unknown: {why}."
    return _refusal(change, message, "Plan as a caller that owns or manages the catalogs, with BROWSE on them.")


def _refusal(change: Change, message: str, advice: str) -> Finding:
    return Finding(codes.TAG_VALUE_IN_USE, Level.ERROR, message, advice, change.securable, None, change.source, True)

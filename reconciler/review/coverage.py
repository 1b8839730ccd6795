"""How much of the catalog the contracts govern."""

from collections.abc import Collection

from reconciler.model.access import Coverage
from reconciler.model.contract import Desired
from reconciler.model.names import FullName, matches_any
from reconciler.model.state import Listing
from reconciler.review.states import Transition


def coverage(listing: Listing, desired: Desired, governed: Collection[FullName], transition: Transition) -> Coverage:
    """Columns count only in the `governed` tables, which are the ones that were read."""
    tables = [name for name in listing.names if not matches_any(desired.ignore, name)]
    bare = (n for n in tables if n not in transition.contracts and not any(s.reaches(n, ()) for s in desired.shared))
    unmasked, undescribed = [], []
    for name in sorted(name for name in governed if name.is_table and name in transition.after.live.objects):
        sight, pii = transition.after.sight(name), transition.pii(name)
        for column, spelling in sight.table.columns.items():
            if column in pii and not sight.shields.get(column):
                unmasked.append(f"{name}.{spelling}")
            if not sight.table.comments.get(column, "").strip():
                undescribed.append(f"{name}.{spelling}")
    return Coverage(not listing.unseen, len(tables), tuple(map(str, bare)), tuple(unmasked), tuple(undescribed))

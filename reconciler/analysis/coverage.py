"""How much of the catalog the contracts govern."""

from collections.abc import Collection

from reconciler.analysis.access.states import Transition
from reconciler.model import codes
from reconciler.model.access import Coverage
from reconciler.model.contract import Desired
from reconciler.model.findings import Finding, Level
from reconciler.model.names import FullName, matches_any
from reconciler.model.protection import protections_in_force
from reconciler.model.state import Listing
from reconciler.model.wording import and_more

_MAX_NAMED = 5


def coverage(listing: Listing, desired: Desired, governed: Collection[FullName], transition: Transition) -> Coverage:
    """Columns count only in the `governed` tables, which are the ones that were read."""
    tables = [name for name in listing.names if not matches_any(desired.ignore, name)]
    bare = (
        n for n in tables if n not in transition.contracts and not any(s.reaches(n, ()) for s in desired.grant_sets)
    )
    unmasked, undescribed = [], []
    for name in sorted(name for name in governed if name.is_table and name in transition.after.live.objects):
        masking, pii = transition.after.masking(name), transition.pii(name)
        for column, spelling in masking.table.columns.items():
            if column in pii and not masking.protections.get(column):
                unmasked.append(f"{name}.{spelling}")
            if not masking.table.comments.get(column, "").strip():
                undescribed.append(f"{name}.{spelling}")
    return Coverage(not listing.unseen, len(tables), tuple(map(str, bare)), tuple(unmasked), tuple(undescribed))


def not_compared(transition: Transition, governed: Collection[FullName], unread: Collection[FullName]) -> Finding:
    """So that "in sync" is not taken for more than it is."""
    live = transition.after.live
    tables = (live.objects[name] for name in governed if name.is_table and name in live.objects)
    bound = {protection.binding.function for table in tables for protection in protections_in_force(table, live)}
    loose = {name for function in bound for name in live.functions_behind(function)} - transition.contracts.keys()
    hidden = transition.after.lineage.unknown - live.objects.keys()
    parts = (
        "who is in each group",
        "views that the caller cannot list",
        hidden and f"what views in other catalogs show, where that could not be read ({_some(hidden)})",
        "owners, and grants on catalogs and schemas, that no contract declares",
        loose and f"the text of functions that have no contract ({_some(loose)})",
        unread and f"PII without a contract where the caller may not be shown it ({_some(unread)})",
    )
    return Finding(codes.NOT_COMPARED, Level.NOTE, f"Not compared: {'; '.join(str(part) for part in parts if part)}.")


def _some(names: Collection[FullName]) -> str:
    return and_more(list(map(str, sorted(set(names)))), _MAX_NAMED)

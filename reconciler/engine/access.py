"""The steps of `access`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from reconciler.analysis.access.column_flow import flow_of
from reconciler.analysis.access.diff import access_today
from reconciler.analysis.access.exposure import State
from reconciler.analysis.access.states import Transition
from reconciler.contracts import Contracts
from reconciler.engine.surroundings import CONTENTS, Surroundings
from reconciler.engine.target import Connect, OpenTarget
from reconciler.model import codes
from reconciler.model.access import Cohort, ColumnFlow
from reconciler.model.directory import Directory
from reconciler.model.findings import Finding, Level, error
from reconciler.model.lineage import Lineage
from reconciler.model.names import APPLICATION_ID, EVERYONE, FullName, fold
from reconciler.model.securables import SecurableType
from reconciler.model.spelling import suggest
from reconciler.model.state import Listing
from reconciler.model.wording import and_more

if TYPE_CHECKING:
    from reconciler.unity.reader import Reader

_Path = tuple[str, ...]
_MOST_NAMED = 3


class AccessReport(NamedTuple):
    cohorts: Iterable[Cohort]  # worked out as they are written, object by object
    findings: list[Finding]
    display_names: dict[str, str]
    flow: Sequence[ColumnFlow] | None = None  # if a column was named


def access_report(
    contracts: Contracts, path: _Path | None, principal: str | None, connect: Connect
) -> tuple[OpenTarget, AccessReport]:
    """With no path it covers the project's catalogs, and with no project every catalog."""
    with connect(contracts.environment) as opened:
        reader = opened.workspace.reader.remembering()
        paths: list[_Path] = (
            [path[:3]]
            if path
            else [(each,) for each in sorted(contracts.catalogs)] or [each.path for each in reader.catalogs()]
        )
        transition, names, findings = _read(reader, contracts, paths, principal)
        objects = transition.after.live.objects.values()
        holders = {
            each for actual in objects for each in (actual.owner or "", *(g.principal for g in actual.grants or ()))
        }
        ids = {fold(each) for each in (*holders, *transition.after.directory.names) if APPLICATION_ID.fullmatch(each)}
        shown = reader.display_names(ids)
    table = FullName.of(path[:3]) if path and path[3:] else None
    if path is None or table is None or table not in names:
        return opened, AccessReport(access_today(transition, names, principal), findings, shown)
    flow = flow_of(transition, table, path[3:], principal)
    if not flow:
        column, columns = ".".join(path[3:]), map(".".join, transition.after.fields(table))
        advice = suggest(column, list(columns)) or "Check the name."
        findings.append(error(codes.MISSING_COLUMN, f"{table} has no column '{column}'.", advice))
    reached = {each.table for root in flow for each in root.walk()}
    return opened, AccessReport(access_today(transition, reached, principal), findings, shown, flow)


def _read(
    reader: "Reader", contracts: Contracts, paths: Sequence[_Path], principal: str | None
) -> tuple[Transition, set[FullName], list[Finding]]:
    """The objects that those paths name, all beneath them, and the views that show them."""
    listing = reader.listing({FullName.of(path[:2]) for path in paths}, [SecurableType.CATALOG, *CONTENTS])
    named = {name for name in listing.names if any(name.path[: len(path)] == path for path in paths)}
    live = reader.with_all_views(reader.read([]), contracts.catalogs | {path[0] for path in paths})
    names = named | Lineage(live).above(named)
    live, unseen = reader.with_objects(live, names)
    live = reader.with_sources(live, [name for name, actual in live.objects.items() if actual.has_query])
    live = reader.with_policies(live, [name for name in live.objects if name.is_table])
    surroundings = Surroundings(reader, contracts, contracts.environment)
    live, unread = surroundings.completed(live, list(live.objects), (), list(live.objects))
    now = State(live, surroundings.directory([live], [principal or EVERYONE]))
    findings = [
        *not_found(paths, named, listing),
        *(Finding(codes.COULD_NOT_CHECK, Level.ERROR, why, securable=name) for name, why in (unseen | unread).items()),
        *_about_principals(now.directory, principal),
    ]
    if untraced := [name.label for name in sorted(now.lineage.unknown - names)]:
        message = f"What {and_more(untraced, _MOST_NAMED)} may show of this could not be worked out."
        findings.append(Finding(codes.LINEAGE_UNKNOWN, Level.WARNING, message, "Ask as a caller that can read views."))
    return Transition(now, now, surroundings.contracts), names & live.objects.keys(), findings


def not_found(paths: Sequence[_Path], named: set[FullName], listing: Listing) -> Iterator[Finding]:
    for path in paths:
        why, is_there = listing.unseen.get(FullName.of(path[:2])), any(n.path[: len(path)] == path for n in named)
        if why and (len(path) < 3 or not is_there):
            yield Finding(codes.COULD_NOT_CHECK, Level.ERROR, why, securable=FullName.of(path))
        elif not is_there:
            yield error(codes.MISSING_OBJECT, f"There is nothing named {'.'.join(path)}.", "Check the name.")


def _about_principals(directory: Directory, principal: str | None) -> Iterator[Finding]:
    if not directory.names:
        message = "The caller is not shown groups' members, so only those who are named in a grant are listed."
        yield Finding(codes.MEMBERS_UNKNOWN, Level.NOTE, message, "A workspace admin is shown them.")
    elif principal and fold(principal) not in (*directory.names, EVERYONE):
        message = f"The workspace lists no '{principal}'."
        yield Finding(codes.UNKNOWN_PRINCIPAL, Level.WARNING, message, "Check the spelling.")

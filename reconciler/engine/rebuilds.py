"""Tells a grant that a rebuild took from one that was revoked by hand before it. Only the audit log can."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from reconciler.analysis.attribution import REBUILD_ACTIONS, Attribution
from reconciler.model.changes import Change
from reconciler.model.findings import Finding
from reconciler.model.plan import Comparison
from reconciler.planning.history import Restores, held_repair
from reconciler.unity.errors import NoWarehouseError, UnityError

if TYPE_CHECKING:
    from reconciler.unity.reader import Reader

_KEPT_FOR = timedelta(days=365)
_SAME = "the same as before the rebuild: the audit log shows no revoke by hand"
_CANNOT_TELL = "if it was rebuilt, whether this grant had been revoked by hand cannot be told"


def with_rebuilds(
    changes: Sequence[Change], reader: "Reader", now: datetime, restores: Restores, approved: Comparison | None
) -> tuple[list[Change], list[Finding]]:
    """An apply follows its plan, whose maker may have been shown more of the log or less."""
    lost = [change for change in changes if change.is_lost_in_rebuild]
    verdicts: dict[Change, Change] = {}
    findings = []
    if approved is not None:
        held = {change.effect for change in approved.changes} - {change.effect for change in approved.enforced}
        verdicts = {change: held_repair(change)[0] for change in lost if change.effect in held}
    elif lost:
        log = _log(reader, {str(change.securable) for change in lost}, now)
        for change in lost:
            if log and (by := log.of(change)):
                revoked = _noting(replace(change, changed_by=by), f"revoked by {by.principal} at {by.time}")
                held_back, why_held = held_repair(revoked)
                verdicts[change] = replace(held_back, held=None) if restores(change) else held_back
                findings += [] if restores(change) else [why_held]
            elif log and log.stood_until_dropped(change):
                verdicts[change] = _noting(change, _SAME)
            else:
                why = "the audit log does not show it granted and then dropped" if log else "the audit log is not shown"
                verdicts[change] = _noting(change, f"{_CANNOT_TELL}: {why}")
    return [verdicts.get(change, change) for change in changes], findings


def _log(reader: "Reader", names: set[str], now: datetime) -> Attribution | None:
    try:
        return Attribution(reader.events(REBUILD_ACTIONS, names, (now - _KEPT_FOR).date()))
    except NoWarehouseError:
        raise
    except UnityError:
        return None


def _noting(change: Change, text: str) -> Change:
    return replace(change, reason=f"{change.reason}; {text}")

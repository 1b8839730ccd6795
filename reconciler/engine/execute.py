"""Applies a saved plan: plans again on the objects that it touches, passes the gate, writes and verifies."""

import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

from reconciler.applying import gate, preflight
from reconciler.applying.runner import JournalWriter, Openings, Progress, Runner
from reconciler.engine.comparison import Comparer
from reconciler.model import codes
from reconciler.model.changes import Change, Kind, Lane, Phase
from reconciler.model.contract import Desired, Environment
from reconciler.model.findings import Finding, Level
from reconciler.model.names import FullName
from reconciler.model.plan import Comparison, Outcome, Status
from reconciler.model.state import LiveState
from reconciler.planning.compare import compare
from reconciler.unity.errors import CredentialsError

if TYPE_CHECKING:
    from reconciler.unity.connection import Workspace

_CODES = {Status.FAILED: codes.WRITE_FAILED, Status.HELD: codes.WRITE_HELD, Status.UNKNOWN: codes.WRITE_UNKNOWN}


@dataclass(frozen=True, slots=True)
class Options:
    lane: Lane
    today: date
    settle_seconds: int
    progress: Progress
    journal: JournalWriter
    openings: Openings
    stop: threading.Event  # once set, nothing new is started


def apply_plan(
    saved: Comparison, desired: Desired, environment: Environment, workspace: "Workspace", options: Options
) -> tuple[tuple[Outcome, ...], tuple[Finding, ...]]:
    """Raises RefusedError, before any write, if the plan no longer fits."""
    everything, reader = options.lane is Lane.ELEVATED, workspace.reader
    comparer = Comparer(reader.remembering(), desired, environment, options.today)
    governed, unlisted = comparer.governed()
    contracts = {contract.name: contract for contract in (*desired.objects, *governed)}
    if everything:
        gate.check_contracts(saved, contracts, unlisted)
    touched = {change.securable for change in saved.enforced if everything or change.lane is Lane.STANDARD}
    relevant = {
        name: contract if everything else replace(contract, access=None, function=None)
        for name, contract in contracts.items()
        if name in touched
    }
    kept, restored = gate.grants_kept_by(saved), gate.repairs_in(saved)
    fresh, live = comparer.compare(
        list(relevant.values()), kept=kept, restores=restored, with_access=everything, approved=saved
    )
    fresh = gate.with_unfinished_replacements(saved, fresh, live, workspace.caller) if everything else fresh
    admitted = gate.admit(saved, fresh, live, options.lane).as_run_by(workspace.caller)
    if any(change.phase is Phase.GRANT and live.may_show_views(change.securable) for change in admitted.to_run):
        others = [contract for contract in governed if contract.name not in touched and any(contract.protections())]
        gate.check_beneath_views(compare(others, reader.read(others), environment, options.today))
    caller_privileges = reader.caller_privileges()
    to_write = [change for change in admitted.to_run if change.kind.is_written]
    options.openings.check(to_write)
    warnings = preflight.check(to_write, live, caller_privileges, workspace.caller)

    def read_back(names: Collection[FullName], *, with_access: bool) -> LiveState:
        return reader.read_back([relevant[name] for name in names], live.functions, with_access=with_access)

    # From the saved plan, so that a resumed run also waits for a tag or policy set just before it.
    approved = gate.worked_out_afresh(saved, fresh, live) if everything else []
    settling = [change for change in approved if _takes_time_to_act(change, live)]
    observers = (options.progress, options.journal, options.openings, options.stop)
    runner = Runner(live, workspace.warehouse.write, read_back, *observers, settling, options.settle_seconds)
    unchecked = [change for change in approved if change.lane is Lane.ELEVATED and change.securable in live.unseen]
    recorded = (
        Outcome(change, Status.DONE, "it takes no statement")
        for change in admitted.to_run
        if not change.kind.is_written
    )
    outcomes = sorted(
        [*runner.run(to_write, unchecked), *recorded, *admitted.settled], key=lambda each: each.change.order
    )
    left_out = [
        found for found in saved.findings if found.code == codes.COULD_NOT_CHECK and found.securable not in touched
    ]
    failures = list(_failures(outcomes))
    with suppress(CredentialsError):
        denials = (
            preflight.after_denial(each, live, caller_privileges, workspace.caller)
            for each in outcomes
            if each.unfinished
        )
        failures = [replace(found, suggestion=advice) for found, advice in zip(failures, denials, strict=True)]
    return tuple(outcomes), (*runner.halted_by, *failures, *warnings, *left_out, *fresh.findings)


def _takes_time_to_act(change: Change, live: LiveState) -> bool:
    governed = change.kind is Kind.TAG and live.may_govern(change.key or "")
    return change.adds_protection or (change.after is not None and (governed or change.kind is Kind.POLICY))


def _failures(outcomes: Sequence[Outcome]) -> Iterator[Finding]:
    for outcome in outcomes:
        if outcome.unfinished:
            change = outcome.change
            message = f"The {change.subject} ({change.action}) ended as {outcome.status}: {outcome.detail}."
            yield Finding(
                _CODES[outcome.status], Level.ERROR, message, None, change.securable, change.column, change.source
            )

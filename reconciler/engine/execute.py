"""Applies a saved plan: plans again on the objects that it touches, passes the gate, writes and verifies."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING

from reconciler.applying import gate, preflight
from reconciler.applying.runner import JournalWriter, Openings, Progress, Runner
from reconciler.engine.comparison import Comparer
from reconciler.model import codes
from reconciler.model.changes import Change, Kind, Lane, Phase
from reconciler.model.contract import Contract, Desired, Environment
from reconciler.model.findings import Finding, Level
from reconciler.model.names import FullName, fold
from reconciler.model.plan import Comparison, Outcome, Status
from reconciler.model.state import LiveState
from reconciler.planning.offboarding import with_offboarded
from reconciler.unity.errors import CredentialsError

if TYPE_CHECKING:
    from reconciler.unity.caller_privileges import CallerPrivileges
    from reconciler.unity.connection import Workspace

_CODES = {Status.FAILED: codes.WRITE_FAILED, Status.HELD: codes.WRITE_HELD, Status.UNKNOWN: codes.WRITE_UNKNOWN}


@dataclass(frozen=True, slots=True)
class Options:
    lane: Lane
    now: datetime
    settle_seconds: int
    progress: Progress
    journal: JournalWriter
    openings: Openings
    stop: threading.Event  # once set, nothing new is started
    check_scopes: Callable[[Comparer, Comparison, LiveState], None] = lambda *_: None  # given the fresh plan


def apply_plan(
    saved: Comparison, desired: Desired, environment: Environment, workspace: "Workspace", options: Options
) -> tuple[tuple[Outcome, ...], tuple[Finding, ...]]:
    """Raises RefusedError, before any write, if the plan no longer fits."""
    reader, is_elevated = workspace.reader, options.lane is Lane.ELEVATED
    comparer = Comparer(reader.remembering(), desired, environment, options.now)
    comparer = comparer.classified() if is_elevated else comparer  # PII tags are never standard
    desired = comparer.desired
    governed, unlisted = comparer.governed()
    offboarded = {
        c.securable for c in saved.changes if c.kind is Kind.GRANT and fold(c.principal) in desired.offboarded
    }
    contracts = {each.name: each for each in with_offboarded((*desired.objects, *governed), offboarded, desired)}
    if is_elevated:
        gate.check_contracts(saved, contracts, unlisted)

    touched = {change.securable for change in saved.enforced if is_elevated or change.lane is Lane.STANDARD}
    relevant = {
        name: contract if is_elevated else replace(contract, access=None, function=None)
        for name, contract in contracts.items()
        if name in touched
    }
    fresh, live = _plan_again(saved, list(relevant.values()), comparer, options.lane, workspace.caller)

    admitted = gate.admit(saved, fresh, live, options.lane).as_run_by(workspace.caller)
    options.check_scopes(comparer, fresh, live)
    privileges = reader.caller_privileges()
    to_write = [change for change in admitted.to_run if change.kind.is_written]
    options.openings.check(to_write)
    warnings = preflight.check(to_write, live, privileges, workspace.caller)

    # From the saved plan, so that a resumed run also waits for a tag or policy set just before it.
    approved = gate.worked_out_afresh(saved, fresh, live) if is_elevated else []
    unchecked = [change for change in approved if change.lane is Lane.ELEVATED and change.securable in live.unseen]
    written, failures = write(to_write, relevant, live, workspace, options, approved, unchecked)

    recorded = (Outcome(c, Status.DONE, "it takes no statement") for c in admitted.to_run if not c.kind.is_written)
    outcomes = sorted([*written, *recorded, *admitted.settled], key=lambda each: each.change.order)
    failures += _failures(admitted.settled, live, privileges, workspace.caller)
    left_out = [f for f in saved.findings if f.code == codes.COULD_NOT_CHECK and f.securable not in touched]
    said = {found.securable for found in left_out}
    left_out += (f for f in comparer.about_rules if f.code == codes.COULD_NOT_CHECK and f.securable not in said)
    return tuple(outcomes), (*failures, *warnings, *left_out, *fresh.findings)


def _plan_again(
    saved: Comparison, contracts: Sequence[Contract], comparer: Comparer, lane: Lane, caller: str
) -> tuple[Comparison, LiveState]:
    """Statements come only from this fresh plan, and never from the file."""
    kept, restored = gate.grants_kept_by(saved), gate.repairs_in(saved)
    if lane is Lane.STANDARD:
        return comparer.plan_standard_lane(contracts, kept, restored)
    fresh, live = comparer.plan(contracts, kept=kept, restores=restored, approved=saved)
    return gate.with_unfinished_replacements(saved, fresh, live, caller), live


def write(
    changes: Sequence[Change],
    contracts: Mapping[FullName, Contract],
    live: LiveState,
    workspace: "Workspace",
    options: Options,
    approved: Sequence[Change] = (),
    unchecked: Sequence[Change] = (),
) -> tuple[list[Outcome], list[Finding]]:
    """Writes and reads back. The findings are about what did not finish."""

    def read_back(names: Collection[FullName], *, with_access: bool) -> LiveState:
        return workspace.reader.read_back([contracts[name] for name in names], live.functions, with_access=with_access)

    settling = [change for change in approved if _takes_time_to_act(change, live)]
    observers = (options.progress, options.journal, options.openings, options.stop)
    runner = Runner(live, workspace, read_back, *observers, settling, options.settle_seconds)
    outcomes = sorted(runner.run(changes, unchecked), key=lambda each: each.change.order)
    failures = _failures(outcomes, live, workspace.reader.caller_privileges(), workspace.caller)
    return outcomes, [*runner.halted_by, *failures]


def _takes_time_to_act(change: Change, live: LiveState) -> bool:
    if change.securable.is_governed_tag:
        return change.phase in (Phase.GOVERN, Phase.ENTITLE)
    governed = change.kind is Kind.TAG and live.may_govern(change.name)
    return change.adds_protection or (change.after is not None and (governed or change.kind is Kind.POLICY))


def _failures(
    outcomes: Sequence[Outcome], live: LiveState, privileges: "CallerPrivileges", caller: str
) -> list[Finding]:
    """A finding for each change that did not finish, with the privilege that it may have lacked."""
    unfinished = [outcome for outcome in outcomes if outcome.unfinished]
    try:
        advice = [preflight.after_denial(outcome, live, privileges, caller) for outcome in unfinished]
    except CredentialsError:
        advice = [None] * len(unfinished)
    return list(map(_failure, unfinished, advice))


def _failure(outcome: Outcome, advice: str | None) -> Finding:
    change = outcome.change
    message = f"The {change.subject} ({change.action}) ended as {outcome.status}: {outcome.detail}."
    return Finding(_CODES[outcome.status], Level.ERROR, message, advice, change.securable, change.column, change.source)

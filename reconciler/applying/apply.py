"""Applies a saved plan: plans again on the tables that it touches, passes the gate, writes and verifies."""

import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

from reconciler.applying import gate, privileges
from reconciler.applying.runner import Progress, Runner, Witness
from reconciler.model.changes import Kind, Lane, Phase
from reconciler.model.contract import Environment, TableContract
from reconciler.model.findings import COULD_NOT_CHECK, Finding, Level
from reconciler.model.names import FullName
from reconciler.model.plan import Comparison, Outcome
from reconciler.model.state import LiveState
from reconciler.planning.compare import compare

if TYPE_CHECKING:
    from reconciler.unity.connection import Workspace


@dataclass(frozen=True, slots=True)
class Options:
    lane: Lane
    today: date
    settle_seconds: int
    progress: Progress
    witness: Witness
    stop: threading.Event  # once set, nothing new is started


def apply_plan(
    saved: Comparison,
    contracts: Sequence[TableContract],
    environment: Environment,
    workspace: "Workspace",
    options: Options,
) -> tuple[tuple[Outcome, ...], tuple[Finding, ...]]:
    """Raises RefusedError, before any write, if the plan no longer fits."""
    everything = options.lane is Lane.ELEVATED
    if everything:
        gate.check_contracts(saved, {contract.name for contract in contracts})
    touched = {change.securable for change in saved.enforced if everything or change.lane is Lane.STANDARD}
    relevant = {
        contract.name: contract if everything else replace(contract, access=None)
        for contract in contracts
        if contract.name in touched
    }
    live = workspace.reader.read(list(relevant.values()), with_access=everything)
    kept, restored = gate.grants_kept_by(saved), gate.repairs_in(saved)
    fresh = compare(relevant.values(), live, environment, options.today, kept, restored)
    admitted = gate.admit(saved, fresh, live, options.lane)

    if any(change.phase is Phase.GRANT and live.may_be_view(change.securable) for change in admitted.to_run):
        others = [contract for contract in contracts if contract.name not in touched and any(contract.protections())]
        beneath = workspace.reader.read(others)
        gate.check_beneath_views(compare(others, beneath, environment, options.today))
    privileges.check(admitted.to_run, live, workspace.reader.rights(), workspace.caller)

    def read_back(names: Collection[FullName], *, with_access: bool) -> LiveState:
        written = [relevant[name] for name in names]
        return workspace.reader.read_tables(written, live.functions, with_access=with_access)

    # From the saved plan, so that a resumed run also waits for a tag set just before it.
    settling = {
        change.securable
        for change in saved.enforced
        if change.kind is Kind.TAG and change.after is not None and live.may_govern(change.key or "")
    }
    observers = (options.progress, options.witness, options.stop)
    runner = Runner(live, workspace.write, read_back, *observers, settling, options.settle_seconds)
    unchecked = [change for change in saved.elevated if change.securable in live.unseen]
    outcomes = sorted([*runner.run(admitted.to_run, unchecked), *admitted.settled], key=lambda each: each.change.order)

    left_out = [found for found in saved.findings if found.code == COULD_NOT_CHECK and found.securable not in touched]
    return tuple(outcomes), (*_failures(outcomes), *left_out, *fresh.findings)


def _failures(outcomes: Sequence[Outcome]) -> Iterator[Finding]:
    for outcome in outcomes:
        if outcome.unfinished:
            change = outcome.change
            message = f"The {change.subject} ({change.action}) ended as {outcome.status}: {outcome.detail}."
            yield Finding(
                f"write-{outcome.status}", Level.ERROR, message, None, change.securable, change.column, change.source
            )

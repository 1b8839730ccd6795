"""Writes changes phase by phase, tables in parallel, and believes only what it reads back."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from reconciler.applying.holds import Holds
from reconciler.model.changes import Change, Kind, Lane, Phase
from reconciler.model.names import FullName
from reconciler.model.plan import Outcome, Status
from reconciler.model.state import LiveState
from reconciler.planning.kinds import in_effect
from reconciler.unity import ddl
from reconciler.unity.errors import UnavailableError, UnityError
from reconciler.unity.parallel import each
from reconciler.unity.sql import UnquotableError

# A read can lag behind a write.
_PAUSES_BETWEEN_READS = (0.3, 1.0, 3.0)
_UNANSWERED_BEFORE_GIVING_UP = 2


class Progress(Protocol):
    def start(self, changes: int) -> None: ...

    def advance(self, changes: int) -> None: ...

    def waiting(self, seconds: int) -> None: ...


class Witness(Protocol):
    def sending(self, statement: str, changes: Sequence[Change]) -> bool:
        """False if it could not be recorded, and so must not be sent."""

    def sent(self, statement: str, status: Status, detail: str | None) -> None: ...


class ReadBack(Protocol):
    def __call__(self, names: Collection[FullName], *, with_access: bool) -> LiveState: ...


@dataclass
class Runner:
    live: LiveState
    write: Callable[[str, threading.Event], None]
    read_back: ReadBack
    progress: Progress
    witness: Witness
    stop: threading.Event
    # Tables with a new tag that a policy may match, and how long such a tag takes to act.
    settling: Collection[FullName]
    settle_seconds: int
    _outcomes: dict[Change, Outcome] = field(default_factory=dict)

    def run(self, changes: Sequence[Change], unchecked: Iterable[Change]) -> list[Outcome]:
        """`unchecked` are planned changes on tables that could not be read; they hold others as failures do."""
        holds = Holds(self.live)
        for change in unchecked:
            holds.add(change)
        self.progress.start(len(changes))
        unconfirmed: list[Change] = []
        for phase in Phase:
            due = [change for change in changes if change.phase is phase]
            if due and phase is not Phase.DESCRIBE:
                # Success proves nothing, so what closes access is read back before anything relies on it.
                self._verify(unconfirmed)
                for change in unconfirmed:
                    if self._outcomes[change].status is not Status.DONE:
                        holds.add(change)
                unconfirmed = []
            self._run_phase(due, holds)
            unconfirmed += due if phase.holds_later_phases else []
        self._verify(changes)
        return [self._outcomes[change] for change in changes]

    def _run_phase(self, due: Sequence[Change], holds: Holds) -> None:
        by_table: defaultdict[FullName, list[Change]] = defaultdict(list)
        for change in due:
            if earlier := holds.on(change):
                self._record([change], Status.HELD, f"waits for the {earlier.subject} on {earlier.securable}")
            else:
                by_table[change.securable].append(change)
        self._let_tags_settle(change for changes in by_table.values() for change in changes)
        each(lambda name: self._write_table(name, by_table[name]), by_table)
        why = "the run was interrupted" if self.stop.is_set() else "the workspace stopped answering"
        self._record([change for change in due if change not in self._outcomes], Status.HELD, why)

    def _let_tags_settle(self, due: Iterable[Change]) -> None:
        if not self.settling or not self.settle_seconds:
            return
        if any(_opens(c) and (c.securable in self.settling or self.live.may_be_view(c.securable)) for c in due):
            self.progress.waiting(self.settle_seconds)
            self.stop.wait(self.settle_seconds)
            self.settling = ()

    def _write_table(self, name: FullName, changes: Sequence[Change]) -> None:
        table_type = self.live.tables[name].type
        unanswered: list[UnavailableError] = []
        for batch in ddl.batches(changes, table_type):
            if self.stop.is_set() or len(unanswered) == _UNANSWERED_BEFORE_GIVING_UP:
                break
            try:
                statement = ddl.statement(batch, table_type)
            except UnquotableError as fault:
                self._record(batch, Status.FAILED, str(fault))
                continue
            if self.witness.sending(statement, batch):
                self._send(statement, batch, unanswered)
            else:
                self._record(batch, Status.HELD, "the journal could not be written")
        if unanswered:
            raise unanswered[-1]

    def _send(self, statement: str, batch: Sequence[Change], unanswered: list[UnavailableError]) -> None:
        status, detail = Status.DONE, None
        try:
            self.write(statement, self.stop)
        except UnavailableError as fault:
            unanswered.append(fault)
            status, detail = Status.UNKNOWN, str(fault)
        except UnityError as fault:
            status, detail = Status.FAILED, str(fault)
        else:
            unanswered.clear()
        self.witness.sent(statement, status, detail)
        self._record(batch, status, detail, statement)

    def _record(self, batch: Sequence[Change], status: Status, detail: str | None, sql: str | None = None) -> None:
        for change in batch:
            self._outcomes[change] = Outcome(change, status, detail, sql)
        self.progress.advance(len(batch))

    def _verify(self, changes: Iterable[Change]) -> None:
        """A failed call is checked too: the SDK may have sent it twice."""
        doubtful = [outcome for change in changes if (outcome := self._outcomes[change]).statement is not None]
        for pause in (*_PAUSES_BETWEEN_READS, None):
            if not doubtful:
                return
            live = self._read(outcome.change for outcome in doubtful)
            self._outcomes.update((outcome.change, _judged(outcome, live)) for outcome in doubtful)
            doubtful = [
                outcome
                for outcome in doubtful
                if outcome.status is not Status.FAILED and self._outcomes[outcome.change].status is Status.FAILED
            ]
            if doubtful and pause:
                time.sleep(pause)

    def _read(self, changes: Iterable[Change]) -> LiveState:
        kinds_by_table = {(change.securable, change.kind) for change in changes}
        names = {name for name, _ in kinds_by_table}
        try:
            return self.read_back(names, with_access=any(k not in (Kind.COMMENT, Kind.TAG) for _, k in kinds_by_table))
        except UnityError as fault:
            return LiveState(unseen=dict.fromkeys(names, str(fault)))


def _opens(change: Change) -> bool:
    return change.phase.opens and change.lane is Lane.ELEVATED


def _judged(outcome: Outcome, live: LiveState) -> Outcome:
    name = outcome.change.securable
    table = live.tables.get(name)
    if table is not None and in_effect(outcome.change, table):
        return replace(outcome, status=Status.DONE, detail=None)
    if outcome.status is Status.FAILED:
        return outcome
    if name in live.unseen:
        return replace(outcome, status=Status.UNKNOWN, detail=f"it could not be read back: {live.unseen[name]}")
    sent = outcome.detail or "the statement succeeded"
    return replace(outcome, status=Status.FAILED, detail=f"{sent}, and the catalog does not show the change")

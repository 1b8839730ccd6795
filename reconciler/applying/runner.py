"""Writes changes phase by phase, objects in parallel, and believes only what it reads back."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from reconciler import kinds
from reconciler.model.changes import Change, Kind, Phase, Section
from reconciler.model.findings import Finding
from reconciler.model.functions import Definition, callees, in_waves
from reconciler.model.names import FullName, fold
from reconciler.model.plan import Outcome, Status
from reconciler.model.securables import SecurableType
from reconciler.model.state import LiveState
from reconciler.model.writes import Transport, Write
from reconciler.planning.dependencies import Dependencies
from reconciler.sql.quoting import UnquotableError
from reconciler.unity.errors import CredentialsError, UnavailableError, UnityError
from reconciler.unity.parallel import each

# A read can lag behind a write.
_PAUSES_BETWEEN_READS = (0.3, 1.0, 3.0)
_UNANSWERED_BEFORE_GIVING_UP = 2
_WAIT_FOR_THEIR_OWN = (Phase.DEFINE, Phase.REDEFINE, Phase.OWN)
_NO_CREDENTIALS = "the credentials were refused"


class Progress(Protocol):
    def start(self, changes: int) -> None: ...

    def advance(self, changes: int) -> None: ...

    def waiting(self, seconds: int) -> None: ...


class JournalWriter(Protocol):
    def sending(self, statement: str, changes: Sequence[Change]) -> bool:
        """False if it could not be recorded, and so must not be sent."""

    def sent(self, statement: str, status: Status, detail: str | None) -> None: ...


class Openings(Protocol):
    """Sees to it that an approval opens each thing once."""

    def check(self, changes: Sequence[Change]) -> None:
        """Raises RefusedError if none of them may be sent."""

    def announce(self, changes: Sequence[Change]) -> Mapping[Change, str]:
        """Records those that open access. Returns the ones that must not be sent, with the reason."""


class ReadBack(Protocol):
    def __call__(self, names: Collection[FullName], *, with_access: bool) -> LiveState: ...


@dataclass
class Runner:
    live: LiveState
    transport: Transport
    read_back: ReadBack
    progress: Progress
    journal: JournalWriter
    openings: Openings
    stop: threading.Event
    # New policies, tags that one may match and definitions of tags, and how long they take to act.
    settling: Sequence[Change]
    settle_seconds: int
    halted_by: tuple[Finding, ...] = ()  # the credentials were refused, so nothing more is sent
    _outcomes: dict[Change, Outcome] = field(default_factory=dict)

    def run(self, changes: Sequence[Change], unchecked: Iterable[Change]) -> list[Outcome]:
        """`unchecked` are planned changes on objects that could not be read; they hold others as failures do."""
        dependencies = Dependencies(self.live)
        for change in unchecked:
            dependencies.add(change)
        self.progress.start(len(changes))
        unconfirmed: list[Change] = []
        for phase in Phase:
            due = [change for change in changes if change.phase is phase]
            if due and not phase.leaves_access_alone:
                # Success proves nothing, so what closes access is read back before anything relies on it.
                self._verify(unconfirmed)
                for change in unconfirmed:
                    if self._outcomes[change].status is not Status.DONE:
                        dependencies.add(change)
                unconfirmed = []
            if phase is Phase.OWN:
                self._verify(list(self._outcomes))  # while the caller still may
            for wave in _waves(due):
                self._run_wave(wave, dependencies)
            unconfirmed += due if phase.holds_later_phases else []
        self._verify(change for change in changes if change.phase is Phase.OWN)
        return [self._outcomes[change] for change in changes]

    def _run_wave(self, due: Sequence[Change], dependencies: Dependencies) -> None:
        ready = []
        unfinished = self._unfinished() if due[0].phase in _WAIT_FOR_THEIR_OWN else {}
        for change in due:
            if earlier := dependencies.on(change) or next(filter(None, map(unfinished.get, _relies_on(change))), None):
                self._record([change], Status.HELD, f"waits for the {earlier.subject} on {earlier.securable}")
            else:
                ready.append(change)
        self._let_settle(ready)
        barred = {} if self.stop.is_set() or self.halted_by else self.openings.announce(ready)
        by_object: defaultdict[FullName, list[Change]] = defaultdict(list)
        for change in ready:
            if change in barred:
                self._record([change], Status.HELD, barred[change])
            else:
                by_object[change.securable].append(change)
        each(lambda name: self._write_object(name, by_object[name]), by_object)
        why = "the run was interrupted" if self.stop.is_set() else "the workspace stopped answering"
        why = _NO_CREDENTIALS if self.halted_by else why
        self._record([change for change in due if change not in self._outcomes], Status.HELD, why)

    def _unfinished(self) -> dict[FullName, Change]:
        """A change that did not end well, for each object that has one or is above one."""
        failed = (c for c, outcome in self._outcomes.items() if outcome.status is not Status.DONE and not _can_wait(c))
        return {name: change for change in failed for name in change.securable.with_parents}

    def _let_settle(self, due: Sequence[Change]) -> None:
        if not due or not self.settling or not self.settle_seconds or self.halted_by:
            return
        relied_on = Dependencies(self.live)
        for change in self.settling:
            relied_on.add(change)
        users = (change for change in due if not change.securable.is_governed_tag)
        if any(relied_on.definition_for(c) or (c.opens_access and relied_on.on(c)) for c in users):
            self.progress.waiting(self.settle_seconds)
            self.stop.wait(self.settle_seconds)
            self.settling = [change for change in self.settling if change.phase >= due[0].phase]

    def _write_object(self, name: FullName, changes: Sequence[Change]) -> None:
        object_type = self.live.type_of(name)
        unanswered: list[UnavailableError] = []
        batches = deque(kinds.batches(changes, object_type))
        while batches and not (self.stop.is_set() or self.halted_by or len(unanswered) == _UNANSWERED_BEFORE_GIVING_UP):
            batch = batches.popleft()
            try:
                write = kinds.write(batch, object_type)
            except UnquotableError as problem:
                self._record(batch, Status.FAILED, str(problem))
                continue
            if not self.journal.sending(write.text, batch):
                self._record(batch, Status.HELD, "the journal could not be written")
                continue
            status, detail = self._send(write, unanswered)
            # Not every runtime alters several columns in one statement.
            if len({change.column for change in batch}) > 1 and "PARSE_SYNTAX_ERROR" in (detail or ""):
                batches.extendleft((change,) for change in reversed(batch))
            else:
                self._record(batch, status, detail, None if status is Status.HELD else write.text)
        if unanswered:
            raise unanswered[-1]

    def _send(self, write: Write, unanswered: list[UnavailableError]) -> tuple[Status, str | None]:
        status, detail = Status.DONE, None
        try:
            write.send(self.transport, self.stop)
        except CredentialsError as problem:
            self.halted_by, status, detail = problem.findings, Status.HELD, _NO_CREDENTIALS
        except UnavailableError as problem:
            unanswered.append(problem)
            status, detail = Status.UNKNOWN, str(problem)
        except UnityError as problem:
            status, detail = Status.FAILED, str(problem)
        else:
            unanswered.clear()
        self.journal.sent(write.text, status, detail)
        return status, detail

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
            live = self._read([outcome.change for outcome in doubtful])
            self._outcomes.update((outcome.change, _judged(outcome, live)) for outcome in doubtful)
            doubtful = [
                outcome
                for outcome in doubtful
                if outcome.status is not Status.FAILED and self._outcomes[outcome.change].status is Status.FAILED
            ]
            if doubtful and pause:
                time.sleep(pause)

    def _read(self, changes: Sequence[Change]) -> LiveState:
        names = {change.securable for change in changes}
        with_access = any(change.kind.section is not Section.ANNOTATIONS for change in changes)
        try:
            return self.read_back(names, with_access=with_access)
        except CredentialsError as problem:
            self.halted_by = problem.findings
            return LiveState(unseen=dict.fromkeys(names, _NO_CREDENTIALS))
        except UnityError as problem:
            return LiveState(unseen=dict.fromkeys(names, str(problem)))


def _can_wait(change: Change) -> bool:
    """The applier must not keep a function for the sake of a new grant, which it can still make afterwards."""
    return change.securable.type is SecurableType.FUNCTION and change.phase is Phase.GRANT and not change.is_regrant


def _waves(due: Sequence[Change]) -> list[list[Change]]:
    """One phase's changes, in turns: a function after those it calls, and an owner after the owners beneath it."""
    functions = {change.securable: change for change in due if isinstance(change.after, Definition)}
    if functions:
        bodies = {c.securable: c.after.body for c in due if isinstance(c.after, Definition)}
        return [[functions[name] for name in wave] for wave in in_waves(bodies)]
    depths = {change: len(change.securable.path) if change.kind is Kind.OWNER else 0 for change in due}
    return [[c for c in due if depths[c] == depth] for depth in sorted(set(depths.values()), reverse=True)]


def _relies_on(change: Change) -> Collection[FullName]:
    """An owner is changed only when the old one has nothing left to finish there."""
    return callees(change.securable, change.after.body) if isinstance(change.after, Definition) else [change.securable]


def _judged(outcome: Outcome, live: LiveState) -> Outcome:
    name = outcome.change.securable
    actual = live.objects.get(name)
    if actual is not None and kinds.in_effect(outcome.change, actual):
        return replace(outcome, status=Status.DONE, detail=None)
    if outcome.status is Status.FAILED:
        return outcome
    if outcome.change.kind is Kind.OWNER and name in live.hidden:
        shown = live.owners.get(name)  # an owner sees its object, so a caller that no longer does has handed it over
        if fold(shown or "") == fold(str(outcome.change.after)) or (shown is None and outcome.status is Status.DONE):
            return replace(outcome, status=Status.DONE, detail="the caller no longer sees all of it")
    if outcome.change.kind is Kind.CONSTRAINT and actual and actual.constraints and actual.constraints.unread:
        return replace(outcome, status=Status.UNKNOWN, detail=f"it could not be read back: {actual.constraints.unread}")
    if name in live.unseen:
        return replace(outcome, status=Status.UNKNOWN, detail=f"it could not be read back: {live.unseen[name]}")
    sent = outcome.detail or "the statement succeeded"
    return replace(outcome, status=Status.FAILED, detail=f"{sent}, and the catalog does not show the change")

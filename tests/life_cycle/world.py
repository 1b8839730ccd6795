"""A repository on the stand-in for GitHub, its workflows and a sandbox, all on one clock that only moves when told."""

import json
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from reconciler.sandbox import Server, parse_quirks
from tests.life_cycle.contracts import edited, files
from tests.life_cycle.estate import CLIENTS, Estate
from tests.life_cycle.promises import Promises, Shown
from tests.life_cycle.repairs import Repairs
from tests.life_cycle.workflows import Run, Runner
from tests.support.git import Git
from tests.support.github import GitHub

MAIN, TAG = "refs/heads/main", "refs/tags/reconciler/applied/prod"

_START = datetime(2027, 3, 1, 9, tzinfo=UTC)
_SHORT_PAUSES = {
    "reconciler.applying.runner._PAUSES_BETWEEN_READS": (0, 0, 0),
    "reconciler.unity.api._PAUSES_AFTER_SERVER_ERROR": (0, 0),
    "reconciler.github.api._PAUSES": (0, 0),
}


@dataclass
class Pull:
    number: int
    author: str
    edit: dict
    passes: bool = False  # its last check
    planned_on: str | None = None  # the commit that main was at
    shown: Shown | None = None  # the last plan that was posted on it for approval
    undo: dict | None = None  # set by its merge
    approved: set = field(default_factory=set)  # the digests

    @property
    def is_merged(self):
        return self.undo is not None


class World(ExitStack):
    def __init__(self, setup):
        super().__init__()
        self.setup, self.now = setup, _START
        self.pulls, self.merges = {}, []  # by number; and in the order of their merges
        self.history, self.facts_at = [], {}  # main's commits; and the contracts of any commit
        self.applies = []  # the runs of the apply workflow
        self.running = None  # one of them that has jobs left
        self.plans = {}  # by run
        self.servers = {}  # by the client id of each identity
        self.is_stirred = False  # something has happened since the last run that a new one would act on
        self.is_worn = False  # something has happened that a repair might act on
        self.is_troubled = False  # a fault may strike the job that is running
        self._run_ids = iter(range(1, 1_000_000))

    def __enter__(self):
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._take_over_time(self.enter_context(pytest.MonkeyPatch.context()))
        self.estate = self.enter_context(Estate.seeded())
        self.promises = Promises(self)
        self.repairs = Repairs(self)
        self.origin = Git(folder / "origin")
        Git(folder)("init", "--bare", "--template=", "--initial-branch=main", self.origin.folder)
        self.origin("config", "receive.autogc", "false")
        self.history.append(self._commit(MAIN, {}))
        self.github = self.enter_context(GitHub(lambda: self.history[-1]))
        self.serve(parse_quirks(()))
        variables = {f"{role.upper()}_CLIENT_ID": client for role, client in CLIENTS.items()}
        variables |= {"DATABRICKS_HOST": "set"} | ({} if self.setup.planner else {"PLANNER_CLIENT_ID": ""})
        variables["REPAIR_CLIENT_ID"] = CLIENTS["elevated"]
        self.runner = Runner(folder, self.origin, self.github, self.servers, variables)
        self.runner.around_command = self._around_command
        return self

    def serve(self, quirks):
        for client in CLIENTS.values():
            self.servers[client] = self.enter_context(Server(self.estate, caller=client, quirks=quirks))

    def _take_over_time(self, patch):
        def on_github(seconds_from_now=0):
            return f"{self.now + timedelta(seconds=seconds_from_now):%Y-%m-%dT%H:%M:%SZ}"

        time = SimpleNamespace(time=lambda: self.now.timestamp(), time_ns=lambda: int(self.now.timestamp()) * 10**9)
        for module in ("reconciler.sandbox.records", "reconciler.sandbox.audit", "tests.support.git"):
            patch.setattr(f"{module}.time", time)
        patch.setattr("reconciler.clock.now", lambda: self.now)
        patch.setattr("tests.support.github._time", on_github)
        for name, pauses in _SHORT_PAUSES.items():
            patch.setattr(name, pauses)
        patch.setenv("RECONCILER_RETRY_SECONDS", "2")

    def tick(self, **how_long):
        self.now += timedelta(**how_long or {"seconds": 10})
        self.github.calls.clear()  # its limit is for an hour, and a whole life takes seconds

    @contextmanager
    def _around_command(self, run, job):
        self.tick()
        with self.promises.watching(run, job):
            yield

    @property
    def facts(self):
        return self.facts_at[self.history[-1]]

    def _commit(self, ref, facts):
        def data(text):
            return f"data {len(text.encode())}\n{text}\n"

        script = f"commit {ref}\nmark :1\ncommitter Tester <tester@example.com> {int(self.now.timestamp())} +0000\n"
        script += data(f"For {ref}") + "".join(f"from {parent}\n" for parent in self.history[-1:]) + "deleteall\n"
        script += "".join(f"M 644 inline {path}\n{data(text)}" for path, text in files(facts, self.setup).items())
        command = ["git", "-C", self.origin.folder, "fast-import", "--quiet", "--force"]
        done = subprocess.run(command, input=f"{script}get-mark :1\n", capture_output=True, text=True, check=True)
        self.facts_at[done.stdout.strip()] = facts
        return done.stdout.strip()

    def open_pull(self, author, edit):
        number = self.github.open_pull(author)
        self.pulls[number] = Pull(number, author, edit)
        return self.pulls[number]

    def check(self, pull):
        """Plans it as merged into today's main."""
        ref = f"refs/pull/{pull.number}/merge"
        head = {"repo": {"full_name": "example/governance"}}
        event = {"pull_request": {"number": pull.number, "head": head, "user": {"login": pull.author}}}
        run = Run(
            self.runner, "plan", next(self._run_ids), ref, self._commit(ref, edited(self.facts, pull.edit)), event
        )
        self._plan(run)
        pull.passes, pull.planned_on, pull.shown = run.result("plan") == "success", self.history[-1], None
        self._note_posted(pull, run)

    def merge(self, pull):
        pull.undo = {fact: self.facts.get(fact) for fact in pull.edit}
        self.history.append(self._commit(MAIN, edited(self.facts, pull.edit)))
        self.github.merged(pull.number, self.history[-1])
        self.merges.append(pull)

    def approve(self, pull, login):
        self.github.say(pull.number, login, f"/approve {pull.shown.digest}")
        pull.approved.add(pull.shown.digest)
        self.is_stirred |= pull.is_merged
        self.promises.note_approval(pull, login)

    def start_apply(self, restore=None):
        """A run that had jobs left is cancelled."""
        inputs = {"restore": restore or ""}
        self.running = Run(self.runner, "apply", next(self._run_ids), MAIN, self.history[-1], inputs=inputs)
        self.applies.append(self.running)

    def run_apply(self, before=None, trouble=None):
        """Goes on with the run, to its end or up to the job `before`. `trouble` is (job, what to do before it)."""
        run, self.is_stirred = self.running, False
        while run.waiting and (job := run.waiting[0]) != before:
            if trouble and trouble[0] == job:
                self.is_troubled = True
                trouble[1]()
            self._plan(run) if job == "plan" else run.run_job(job)
            if job == "approval" and run.result(job) == "failure":
                self._note_posted(self.merges[-1], run)
            self.promises.note_job(run, job)
            self.repairs.note_job(run, job)
            self._calm()
        self.running = run if run.waiting else None
        return run

    def drift(self):
        run = Run(self.runner, "drift", next(self._run_ids), MAIN, self.history[-1])
        run.run_job("drift")
        self._calm()
        return run.commands["drift"]

    def repair(self, names, *, is_dry):
        run = Run(self.runner, "repair", next(self._run_ids), MAIN, self.history[-1], inputs={"names": " ".join(names)})
        run.flags["repair"] = ["--dry-run"] * is_dry
        self.is_worn &= is_dry
        with self.repairs.watching(is_dry=is_dry):
            run.run_job("repair")
        self._calm()
        return run

    def _calm(self):
        self.is_troubled = False
        self.github.faults.clear()
        for server in self.servers.values():
            server.faults.clear()

    def _plan(self, run):
        run.run_job("plan")
        document = json.loads(run.commands["plan"].out)
        self.plans.pop(run.id, None)
        if document["type"] == "plan":
            self.plans[run.id] = Shown(document, self.facts_at[run.sha], self.estate.copy())

    def _note_posted(self, pull, run):
        plan = self.plans.get(run.id)
        if plan and any(f"/approve {plan.digest}" in body for body in self.github.said_by_bot(pull.number)):
            pull.shown = plan

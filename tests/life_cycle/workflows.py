"""Runs the shipped workflows one job at a time. Their scripts run in bash, and each `reconciler` in this process."""

import os
import shutil
import subprocess
from contextlib import chdir, nullcontext
from functools import cache
from unittest.mock import patch

import yaml

from tests.life_cycle.estate import ROOT
from tests.support.actions import Job, is_due
from tests.support.git import Git
from tests.support.github import REPOSITORY
from tests.support.project import Project

# Hands its arguments to the test, and plays back what the command printed.
_COMMAND = """#!/bin/bash
{ printf '%s\\0' "$@"; echo; } >&"$ASK"
read -r -u "$ANSWER" code
printf %s "$(<"$RUNNER_TEMP/stdout")"
exit "$code"
"""


@cache
def _workflow(name):
    folder = "starter" if name == "repair" else ".github"
    return yaml.safe_load((ROOT / folder / f"workflows/{name}.yml").read_text())


class Runner:
    """What all jobs share. It stands in for OIDC too: a job gets the server of the identity that it names."""

    def __init__(self, folder, origin, github, servers, variables):
        self.scratch, self.origin, self.github, self.servers = folder, origin, github, servers
        self.repository_variables = variables
        self.federation, self.reviewers = self, {}
        self.around_command = lambda run, job: nullcontext()
        self.clone = Git(folder / "clone")
        Git(folder)("clone", "--template=", origin.folder, self.clone.folder)
        command = folder / "bin/reconciler"
        command.parent.mkdir()
        command.write_text(_COMMAND)
        command.chmod(0o755)

    def variables(self, _subject):
        return {}

    def sign_in(self, env):
        if (server := self.servers.get(env.get("DATABRICKS_CLIENT_ID"))) is None:
            return env
        own = {"AUTH_TYPE": "pat", "HOST": server.host, "TOKEN": server.token, "WAREHOUSE_ID": server.warehouse_id}
        return env | {"DATABRICKS_CLIENT_ID": ""} | {f"DATABRICKS_{name}": value for name, value in own.items()}


class Run:
    """One run of a workflow, which can be left between two jobs and have its jobs run again."""

    def __init__(self, runner, name, number, ref, sha, event=None, inputs=None):
        self.runner, self.workflow, self.id = runner, _workflow(name), number
        self.ref, self.sha, self.event, self.inputs = ref, sha, event or {}, inputs or {}
        self.attempt, self.jobs = 1, {}
        self.waiting = [key for key in self.workflow["jobs"] if key != "sandbox"]
        self.summaries, self.artifacts, self.log = {}, {}, ""
        self.flags = {}  # by subcommand: what to add to the workflow's own arguments
        self.commands = {}  # by job: the first that it ran, with its exit code and output

    def result(self, key):
        return self.jobs.get(key, {}).get("result")

    def run_job(self, key):
        self.waiting.remove(key)
        self.commands.pop(key, None)
        job = self.workflow["jobs"][key]
        wanted = job.get("needs", [])
        needs = {each: self.jobs[each] for each in ([wanted] if isinstance(wanted, str) else wanted)}
        github = {"ref": self.ref, "sha": self.sha, "repository": REPOSITORY, "run_attempt": str(self.attempt)}
        github |= {"event": self.event, "event_name": next(iter(self.event), "workflow_dispatch")}
        context = {"github": github, "vars": self.runner.repository_variables, "inputs": self.inputs, "needs": needs}
        results = {each["result"] for each in needs.values()}
        due = is_due(job, context, results <= {"success"}, "failure" in results)
        self.jobs[key] = _Job(self.runner, self, key, self.workflow, context).run() if due else {"result": "skipped"}

    def again_from(self, key):
        """GitHub runs the job and those that need it, on the old commit and with the old artifacts."""
        keys = [each for each in self.workflow["jobs"] if each != "sandbox"]
        self.attempt, self.waiting = self.attempt + 1, keys[keys.index(key) :]


class _Job(Job):
    def run(self):
        self.workspace = self.actions.clone.folder
        self.env |= {"GITHUB_WORKSPACE": str(self.workspace), "GITHUB_RUN_ATTEMPT": str(self.record.attempt)}
        try:
            return super().run()
        finally:
            shutil.rmtree(self.temp.parent)

    def _check_out(self, depth):
        assert depth == "0"
        clone, github = self.actions.clone, self.context["github"]
        clone("fetch", "--force", "--prune", "--no-auto-gc", "origin", "refs/tags/*:refs/tags/*", github["ref"])
        clone("checkout", "--force", "--detach", github["sha"])

    def run_script(self, script, env):
        if "deployment-branch-policies" in script:  # the repository's settings never change here
            return 0, ""
        (asked, ask), (answer, answered) = os.pipe(), os.pipe()
        pipes = {"ASK": str(ask), "ANSWER": str(answer), "PATH": f"{self.actions.scratch}/bin{os.pathsep}{env['PATH']}"}
        log = self.temp / "log"
        with log.open("w") as out, os.fdopen(asked) as requests, os.fdopen(answered, "w", buffering=1) as codes:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out, "pass_fds": (ask, answer)}
            with subprocess.Popen(["bash", "-e", "-c", script], cwd=self.workspace, env=env | pipes, **streams) as bash:
                os.close(ask)
                os.close(answer)
                try:
                    for line in requests:
                        print(self._command(line.split("\0")[:-1], env), file=codes)
                except BaseException:
                    codes.close()  # or the script would wait for its exit code for ever
                    raise
        return bash.returncode, log.read_text()

    def _command(self, arguments, env):
        with (
            self.actions.around_command(self.record, self.key),
            patch.dict(os.environ, self.actions.sign_in(env)),
            chdir(self.workspace),
        ):
            name, *rest = arguments
            done = Project(self.workspace).run(name, *self.record.flags.get(name, ()), *rest)
            self.record.commands.setdefault(self.key, done)
            self.record.log += done.err
        (self.temp / "stdout").write_text(done.out)
        return done.code

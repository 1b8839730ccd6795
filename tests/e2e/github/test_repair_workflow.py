"""The workflow of `init --repair`."""

import json
import os
import re
import signal
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from tests.support.actions import SUBJECT_PREFIX
from tests.support.company import CLIENTS, GUIDE, TAG, Company

TABLE = "main.sales.customers"
ACCESS = """
target: {schema: sales, table: customers}
grants: [{principal: analysts, privileges: [SELECT]}]
column_masks: [{column: email, function: main.security.redact}]
"""
ANNOTATIONS = "target: {schema: sales, table: customers}\ntable: {description: Customers.}"
REBUILD = f"DROP TABLE {TABLE}; CREATE TABLE {TABLE} (id BIGINT, email STRING)"
SCHEDULE = {"schedule": "37 * * * *"}


@pytest.fixture
def company(project):
    with ExitStack() as stack:
        yield Company(project, stack)


def test_a_rebuilt_table_gets_its_mask_back_and_its_grant_waits(company):
    actions, github = company.actions, company.github
    company.set_up("--repair", roles=["elevated"])
    environment = company.folder / "contracts/environments/prod.environment.yaml"
    environment.write_text(re.sub(r" +ledger: .*\n", "", environment.read_text()))  # so that the tag is the base
    company.project.write("customers.annotations.yaml", ANNOTATIONS)
    company.project.write("customers.access.yaml", ACCESS)
    company.git.commit()
    company.git("tag", "--annotate", "--message", "Applied", TAG)
    company.change_a_workflow()  # so that a shallow clone would lack the base
    company.sql(REBUILD)
    actions.variables["REPAIR_CLIENT_ID"] = actions.variables.pop("ELEVATED_CLIENT_ID")
    company.federation.also_trust(CLIENTS["elevated"], SUBJECT_PREFIX + re.search(r"`PREFIX(:\S+repair)`", GUIDE)[1])

    for rules, protected, said in [
        ({"governance-repair": ["main"]}, False, "main must be protected"),
        ({"governance-repair": ["main", "dev"]}, True, "governance-repair must admit only main"),
        (github.branch_rules, True, "governance-repair must admit only main"),  # GitHub made it, with no rule
    ]:
        github.branch_rules, github.protects_main = rules, protected
        run = actions.run("repair", event=SCHEDULE)
        assert (run.results, said in run.log, company.federation.calls) == ({"repair": "failure"}, True, [])
    github.branch_rules = {"governance-repair": ["main"]}

    named = actions.run("repair", inputs={"names": TABLE})
    assert named.results == {"repair": "success"}, named.log
    assert company.state() == (["email"], [])
    assert "::warning title=repair-pending::" in named.log
    assert "analysts" in named.summaries["repair"]
    assert "SET MASK" in named.artifacts["journal-repair-1"][1]

    # A wrong name fails the run, and says nothing to the runner.
    mistyped = actions.run("repair", inputs={"names": "--dry-run ##[error]forged"})
    assert (mistyped.results, "##[" in mistyped.log) == ({"repair": "failure"}, False), mistyped.log
    assert "--dry-run" in mistyped.summaries["repair"]

    # Repair replaces no mask, so another in its place is protection that stays missing.
    company.sql("CREATE FUNCTION main.security.shown(value STRING) RETURNS STRING RETURN value")
    company.sql(f"ALTER TABLE {TABLE} ALTER COLUMN email SET MASK main.security.shown")
    whole = actions.run("repair", event=SCHEDULE)
    assert whole.results == {"repair": "failure"}
    assert "::error title=repair-pending" in whole.log

    # GitHub would drop a waiting run for a newer one of its group.
    assert len({named.group, mistyped.group, whole.group}) == 3
    assert whole.group == actions.runs[0].group
    assert {level for given in github.tokens.values() for scope, level in given.items() if scope != "id-token"} == {
        "read"
    }


@pytest.fixture
def step(project):
    """Starts the step that repairs, with a script in the place of `reconciler`."""
    project.run("init", "--repair")
    steps = yaml.safe_load((project.folder / ".github/workflows/repair.yml").read_text())["jobs"]["repair"]["steps"]
    (script,) = (each["run"] for each in steps if each.get("id") == "repair")

    def start(command, names=""):
        (project.folder / "reconciler").write_text(f"#!/bin/bash\n{command}\n")
        (project.folder / "reconciler").chmod(0o755)
        env = {"PATH": f"{project.folder}{os.pathsep}{os.environ['PATH']}", "RUNNER_TEMP": ".", "NAMES": names}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(["bash", "-e", "-c", script], cwd=project.folder, env=env, text=True, **pipes)

    return start


def test_names_stay_text(project, step):
    names = ["*", "$(false)", "`a`.b;c", "--env=other", "'d", "e\\", "~"]
    with step('printf "%s\\n" "$@"', f" {'  '.join(names[:-1])}\n{names[-1]}\n") as running:
        assert running.wait() == 0
    assert (project.folder / "result.json").read_text().partition("\n--\n")[2].splitlines() == names


@pytest.mark.parametrize(
    ("code", "levels", "passes", "warns"),
    [
        (0, [], True, False),
        (1, [], False, False),
        (3, [], False, False),
        (2, ["warning"], True, True),
        (2, ["warning", "error"], False, False),
        (2, None, False, False),
    ],
)
def test_only_what_waits_for_approval_leaves_the_run_green(step, code, levels, passes, warns):
    result = {"findings": [{"code": "repair-pending", "level": level} for level in levels or ()]}
    with step(f"echo '{'' if levels is None else json.dumps(result)}'; exit {code}") as running:
        assert (running.wait() == 0, "::warning" in running.stdout.read()) == (passes, warns)


def test_a_cancellation_reaches_the_reconciler_and_waits_for_it(project, step):
    command = "trap 'sleep 0.1; echo stopped; exit 1' TERM; echo ready >&2; for _ in {1..99}; do sleep 0.05; done"
    with step(command) as running:
        assert running.stdout.readline() == "ready\n"
        running.send_signal(signal.SIGINT)
        assert (running.wait() != 0, (project.folder / "result.json").read_text()) == (True, "stopped\n")

"""The shipped workflows' own steps, against `sandbox serve` with the three identities and a stand-in for GitHub."""

import json
import re
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.actions import Actions
from tests.support.federation import WAREHOUSE, Federation
from tests.support.git import Git
from tests.support.github import REPOSITORY, GitHub
from tests.support.project import COMMAND

ROOT = Path(__file__).parents[1]
CLIENTS = {role: f"00000000-0000-0000-0000-00000000000{n}" for n, role in enumerate(("reader", "standard", "elevated"))}
GROUPS = {"reader": "governance-readers", "standard": "governance-writers", "elevated": "governance-admins"}
TAG = "reconciler/applied/prod"
HOSTILE = "@security <img src=x> ::error::forged ##[error]forged"
ANNOTATIONS = f"""
target: {{schema: sales, table: customers}}
_metadata: {{contract_version: 1.2.0}}
table: {{description: "{HOSTILE}", tags: {{domain: sales}}}}
columns: {{email: {{pii: {{type: email}}}}}}
"""
ACCESS = """
grants:
  - {principal: analysts, privileges: [SELECT]}
column_masks:
  - {column: email, function: main.security.redact}
"""


class Company:
    """A repository made by `init`, set up as docs/setup.md says."""

    def __init__(self, project, stack):
        self.project, self.stack, self.folder = project, stack, project.folder
        self.git = Git.init(self.folder)
        (self.folder / ".git/info/exclude").write_text("/scratch\n")
        self.scratch = self.folder / "scratch"
        self.scratch.mkdir()
        self.sandbox = self.scratch / "workspace.duckdb"
        self.github = stack.enter_context(GitHub(lambda: self.git("rev-parse", "main")))
        self.federation = stack.enter_context(Federation())
        self.actions = Actions(self.git, self.github, self.federation, {}, self.scratch)

    def set_up(self, *options):
        assert self.project.run("init", "--action", "example/reconciler@v1", *options).code == 0
        self.sql((self.folder / "contracts/seed.sql").read_text())
        self.sql("CREATE CATALOG ops; CREATE SCHEMA ops.governance")
        self.sql("CREATE GROUP `security-reviewers` WITH USER `admin@example.com`")
        for role, client in CLIENTS.items():
            self.sql(
                f"CREATE SERVICE PRINCIPAL `{client}`; CREATE GROUP `{GROUPS[role]}` WITH SERVICE PRINCIPAL `{client}`"
            )
        self.sql(re.search(r"```sql\n(.*?)```", (ROOT / "docs/setup.md").read_text(), re.DOTALL)[1])
        for role, client in CLIENTS.items():
            command = [*COMMAND, "sandbox", "serve", "--sandbox", self.sandbox, "--as", client]
            server = self.stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            self.stack.callback(server.terminate)
            served = json.loads(server.stdout.readline())
            self.federation.trust(client, f"governance-{role}", **served)
            self.actions.variables |= {f"{role.upper()}_CLIENT_ID": client}
        self.actions.variables |= {"DATABRICKS_HOST": self.federation.host}
        self.actions.variables |= {"DATABRICKS_WAREHOUSE_ID": WAREHOUSE}
        self.git.commit()

    def sql(self, text):
        run = self.project.json("sandbox", "sql", "--sandbox", self.sandbox, text)
        assert run.code == 0, run.out
        return [tuple(row.values()) for row in run.json]

    def push(self, number, files):
        """To the pull request's branch. GitHub then makes the merge commit that its workflows run on."""
        self.git(
            "checkout", "-B", f"change-{number}", *([] if self.git("branch", "-l", f"change-{number}") else ["main"])
        )
        for name, content in files.items():
            self.project.write(name, content)
        self.git.commit()
        self.git("checkout", "--detach", "main")
        self.git("merge", "--no-ff", "--no-edit", f"change-{number}")
        self.git("update-ref", f"refs/pull/{number}/merge", "HEAD")
        self.git("checkout", "main")

    def plan(self, number, source=REPOSITORY):
        pull = self.github.pulls[number] | {"head": {"repo": {"full_name": source}}}
        return self.actions.run("plan", f"refs/pull/{number}/merge", {"pull_request": pull})

    def merge(self, number):
        self.git("merge", "--no-ff", "--no-edit", f"change-{number}")
        self.github.merged(number, self.git("rev-parse", "HEAD"))

    def approve(self, number, comment):
        time.sleep(1)  # GitHub's times are whole seconds
        self.github.say(number, "reviewer", re.search(r"^/approve \S+$", comment, re.MULTILINE)[0])

    def state(self):
        where = "WHERE table_name = 'customers'"
        masks = self.sql(f"SELECT column_name FROM main.information_schema.column_masks {where}")
        readers = f"SELECT grantee FROM main.information_schema.table_privileges {where} AND privilege_type = 'SELECT'"
        return [column for (column,) in masks], [grantee for (grantee,) in self.sql(readers)]

    def wrote(self, role):
        return [statement for client, statement in self.federation.statements if client == CLIENTS[role]]


@pytest.fixture
def company(project):
    with ExitStack() as stack:
        yield Company(project, stack)


def ended(run, **results):
    assert {job: result for job, result in run.results.items() if result != "skipped"} == results, run.log


ALL_OF_APPLY = dict.fromkeys(("plan", "standard", "approval", "elevated", "mark"), "success")
CONTRACT = {"customers.annotations.yaml": ANNOTATIONS, "customers.access.yaml": ACCESS}


def test_from_a_pull_request_to_a_closed_drift_issue(company):
    github, actions, git = company.github, company.actions, company.git
    company.set_up("--reviewer", "reviewer")
    ended(actions.run("apply"), plan="success", mark="success")
    assert git("cat-file", "-t", TAG) == "tag"

    # A mistake is annotated on its line, and the one comment follows the pull request.
    number = github.open_pull("author")
    company.push(number, CONTRACT | {"customers.access.yaml": ACCESS.replace("column_masks", "column_mask")})
    broken = company.plan(number)
    ended(broken, validate="failure", plan="failure")
    assert "::error title=unknown-key,file=contracts/customers.access.yaml,line=3::" in broken.log
    assert "Stopped by 1 error" in github.said_by_bot(number)[0]
    company.push(number, CONTRACT | {"customers.operations.yaml": "criticality: high"})
    ended(company.plan(number), validate="success", plan="success")
    (comment,) = github.said_by_bot(number)
    assert "5 elevated changes to approve, and 2 standard" in comment
    assert company.federation.statements == []

    # Merged with no approval: the standard lane runs, and no job gets the elevated token.
    company.merge(number)
    ended(actions.run("apply"), plan="success", standard="success", approval="failure")
    assert [statement.split()[0] for statement in company.wrote("standard")] == ["ALTER", "COMMENT"]
    assert CLIENTS["elevated"] not in company.federation.exchanges
    assert company.state() == ([], [])
    assert git("rev-parse", f"{TAG}^{{commit}}") != git("rev-parse", "main")

    # The digest that the pull request showed is still the plan's.
    company.approve(number, comment)
    approved = actions.run("apply")
    ended(approved, **ALL_OF_APPLY)
    assert company.state() == (["email"], ["analysts"])
    assert git("rev-parse", f"{TAG}^{{commit}}") == git("rev-parse", "main")
    assert "approved by `reviewer`" in approved.summaries["elevated"]
    assert json.loads(approved.artifacts["journal-elevated-1"][1].splitlines()[-1])["event"] == "stored"

    history = company.project.json("history", "--principal", "analysts", "--env", "prod", "--sandbox", company.sandbox)
    run = history.json["runs"][-1]
    assert (run["pull_requests"], run["authors"], run["approvers"]) == ([number], ["author"], ["reviewer"])
    assert (run["applied_by"], run["commit"]) == (CLIENTS["elevated"], git("rev-parse", "main"))
    (change,) = run["changes"]
    assert change["statement"] == "GRANT SELECT ON TABLE `main`.`sales`.`customers` TO `analysts`"
    assert (change["status"], change["criticality"]) == ("done", "high")
    assert change["contract_versions"] == {"annotations": "1.2.0"}

    # Someone drops the mask by hand, and someone revokes the readers because of it.
    company.sql("ALTER TABLE main.sales.customers ALTER COLUMN email DROP MASK")
    company.sql("REVOKE SELECT ON TABLE main.sales.customers FROM `analysts`")
    ended(actions.run("drift"), drift="failure")
    (issue,) = github.issues.values()
    assert issue["state"] == "open"
    assert "1 error and 1 warning" in issue["body"]

    # The repair is another plan, so it is posted for an approval of its own. The revoke is undone only on request.
    ended(actions.run("apply"), plan="success", standard="success", approval="failure")
    assert "1 elevated change to approve" in github.said_by_bot(number)[-1]
    assert "not written: it would undo a change made by hand" in github.said_by_bot(number)[-1]
    restore = {"restore": "main.sales.customers"}
    ended(actions.run("apply", inputs=restore), plan="success", standard="success", approval="failure")
    company.approve(number, github.said_by_bot(number)[-1])
    ended(actions.run("apply", inputs=restore), **ALL_OF_APPLY)
    assert company.state() == (["email"], ["analysts"])
    ended(actions.run("drift"), drift="success")
    assert issue["state"] == "closed"

    assert company.wrote("reader") == []
    shown = [issue["body"], *(each["body"] for each in github.comments)]
    for run in actions.runs:
        shown += [run.log, *run.summaries.values(), *(content for _, content in run.artifacts.values())]
        commands = [line for line in run.log.splitlines() if line.strip().startswith("::") or "##[" in line]
        assert all(re.match(r"::(error|warning) title=", line) and "##[" not in line for line in commands)
    assert not [secret for secret in (*github.tokens, *company.federation.secrets) if secret in "".join(shown)]


def test_approval_by_environment_and_a_pull_request_from_a_fork(company):
    company.set_up("--approval", "environment")
    number = company.github.open_pull("author")
    company.push(number, CONTRACT)
    ended(company.plan(number, source="fork/governance"), validate="success")
    assert (company.federation.calls, company.github.calls) == ([], [])

    company.merge(number)
    unprotected = company.actions.run("apply")
    ended(unprotected, plan="success", standard="success", approval="success", elevated="failure")
    assert "With no base, it removes nothing" in unprotected.summaries["plan"]
    assert "Refused: nothing was written" in unprotected.summaries["elevated"]
    assert company.wrote("elevated") == []

    company.actions.reviewers["governance-elevated"] = "reviewer"
    ended(company.actions.run("apply"), **ALL_OF_APPLY)
    assert company.state() == (["email"], ["analysts"])
    outcomes = company.sql("SELECT outcome FROM ops.governance.reconciler_runs WHERE lane = 'elevated' ORDER BY run_id")
    assert outcomes == [("refused",), ("applied",)]


def test_with_no_workspace_this_repositorys_workflows_use_the_sandbox_and_say_so(company):
    shutil.copytree(ROOT / ".github", company.folder / ".github")
    shutil.copytree(ROOT / "contracts", company.folder / "contracts", ignore=shutil.ignore_patterns(".reconciler"))
    company.git.commit()
    number = company.github.open_pull("author")
    company.push(number, {"notes.txt": "Nothing."})
    runs = [company.plan(number), company.actions.run("apply"), company.actions.run("drift")]
    ended(runs[0], validate="success", sandbox="success")
    for run in runs[1:]:
        ended(run, sandbox="success")
    for run in runs:
        assert "::notice::No workspace is configured" in run.log
        assert "This ran against the sandbox" in run.summaries["sandbox"]
    assert "in sync" in runs[2].summaries["sandbox"]
    assert company.github.writes == []

"""A repository that `init` made, with its workflows, identities and sandbox."""

import json
import re
import subprocess
import time

from tests.support.actions import Actions
from tests.support.federation import WAREHOUSE, Federation
from tests.support.git import Git
from tests.support.github import REPOSITORY, GitHub
from tests.support.paths import ROOT
from tests.support.project import COMMAND

GUIDE = (ROOT / "docs/setup.md").read_text()
GROUPS = {
    "reader": "governance-readers",
    "standard": "governance-writers",
    "elevated": "governance-admins",
    "planner": "governance-planners",
}
CLIENTS = {role: f"00000000-0000-0000-0000-00000000000{n}" for n, role in enumerate(GROUPS)}
TAG = "reconciler/applied/prod"


def subject_in_the_guide(role):
    """Its first command, on GitHub's description of the repository, and then its table."""
    described = json.dumps({"id": 345, "name": "governance", "owner": {"id": 12, "login": "example"}})
    program = re.search(r"gh api repos/ORG/REPO --jq '(.*)'", GUIDE)[1]
    prefix = subprocess.run(["jq", "-r", program], input=described, capture_output=True, text=True).stdout.strip()
    return prefix + re.search(rf"^\| {role}.*`PREFIX(:.*)` \|$", GUIDE, re.MULTILINE | re.IGNORECASE)[1]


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

    def set_up(self, *options, roles=("reader", "standard", "elevated")):
        assert self.project.run("init", "--action", "example/reconciler@v1", *options).code == 0
        self.sql((self.folder / "contracts/seed.sql").read_text())
        self.sql("CREATE CATALOG ops; CREATE SCHEMA ops.governance; CREATE SCHEMA ops.ledger")
        self.sql("CREATE GROUP `security-reviewers` WITH USER `admin@example.com`")
        for role, client in CLIENTS.items():
            self.sql(
                f"CREATE SERVICE PRINCIPAL `{client}`; CREATE GROUP `{GROUPS[role]}` WITH SERVICE PRINCIPAL `{client}`"
            )
        self.sql(re.search(r"```sql\n(.*?)```", GUIDE, re.DOTALL)[1])
        self.sql("GRANT EXECUTE ON FUNCTION main.security.redact TO `governance-readers`")
        self.github.branch_rules = {f"governance-{role}": ["main"] for role in ("standard", "elevated", "planner")}
        for role in roles:
            client = CLIENTS[role]
            command = [*COMMAND, "sandbox", "serve", "--sandbox", self.sandbox, "--as", client]
            server = self.stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            self.stack.callback(server.terminate)
            served = json.loads(server.stdout.readline())
            self.federation.trust(client, subject_in_the_guide(role), **served)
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

    def queue(self, *numbers):
        """Runs the checks of a merge queue's group, squashed. Returns the run, and a function that merges it."""
        branch, commits = f"gh-readonly-queue/main/pr-{numbers[-1]}-{self.git('rev-parse', 'main')}", {}
        self.git("checkout", "-b", branch)
        for number in numbers:
            self.git("merge", "--squash", f"change-{number}")
            commits[number] = self.git.commit()
        self.git("checkout", "main")

        def merge():
            self.git("merge", "--ff-only", branch)
            for number, commit in commits.items():
                self.github.merged(number, commit)

        return self.actions.run("plan", f"refs/heads/{branch}", {"merge_group": {}}), merge

    def change_a_workflow(self):
        with (self.folder / ".github/workflows/drift.yml").open("a") as file:
            file.write("# Changed.\n")
        return self.git.commit()

    def base(self):
        return self.git("rev-parse", f"{TAG}^{{commit}}")

    def approve(self, number, comment, login="reviewer"):
        time.sleep(1)  # GitHub's times are whole seconds
        self.github.say(number, login, re.search(r"^/approve \S+$", comment, re.MULTILINE)[0])

    def state(self):
        where = "WHERE table_name = 'customers'"
        masks = self.sql(f"SELECT column_name FROM main.information_schema.column_masks {where}")
        readers = f"SELECT grantee FROM main.information_schema.table_privileges {where} AND privilege_type = 'SELECT'"
        return [column for (column,) in masks], [who for (who,) in self.sql(f"{readers} AND inherited_from = 'NONE'")]

    def wrote(self, role):
        return [statement for client, statement in self.federation.statements if client == CLIENTS[role]]

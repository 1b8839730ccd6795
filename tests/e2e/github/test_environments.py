"""The workflows of `init --env dev --env prod`, for two environments that share a metastore."""

import json
import os
import re
import subprocess
from contextlib import ExitStack, chdir
from unittest.mock import patch

import pytest

from tests.life_cycle.workflows import _COMMAND, _Job
from tests.support.actions import Job
from tests.support.company import GROUPS, GUIDE, Company, subject_in_the_guide
from tests.support.federation import WAREHOUSE
from tests.support.project import COMMAND, Project

ROLES = ("reader", "standard", "elevated")
CLIENTS = {
    (env, role): f"00000000-0000-0000-0000-0000000000{e}{r}"
    for e, env in enumerate(("dev", "prod"))
    for r, role in enumerate(ROLES)
}
ACCESS = "target: {schema: sales, table: customers}\ngrants: [{principal: analysts, privileges: [SELECT]}]"


class InProcess(Job):
    """Each `reconciler` runs in this process, as in the life-cycle model. Starting sixty would take too long."""

    def run_script(self, script, env):
        return (_Job if "reconciler " in script else Job).run_script(self, script, env)

    def _command(self, arguments, env):
        with patch.dict(os.environ, env), chdir(self.workspace):
            done = Project(self.workspace).run(*arguments)
        self.record.log += done.err
        (self.temp / "stdout").write_text(done.out)
        return done.code


class TwoEnvironments(Company):
    """Set up as docs/environments.md says: the guide's steps for each, with its name at the end of every name."""

    def set_up(self):
        options = ("--env", "dev", "--env", "prod", "--reviewer", "reviewer", "--action", "example/reconciler@v1")
        assert self.project.run("init", *options).code == 0
        self.sql("CREATE GROUP analysts; CREATE GROUP `security-reviewers` WITH USER `admin@example.com`")
        for (env, role), client in CLIENTS.items():
            group = f"{GROUPS[role]}-{env}"
            self.sql(f"CREATE SERVICE PRINCIPAL `{client}`; CREATE GROUP `{group}` WITH SERVICE PRINCIPAL `{client}`")
            self.actions.variables[f"{role}_CLIENT_ID_{env}".upper()] = client
            if role != "reader":
                self.github.branch_rules[f"governance-{role}-{env}"] = ["main"]
        script = """CREATE CATALOG main; CREATE SCHEMA main.sales; CREATE SCHEMA main.security;
            CREATE TABLE main.sales.customers (id BIGINT);
            CREATE CATALOG ops; CREATE SCHEMA ops.governance; CREATE SCHEMA ops.ledger;
        """ + re.search(r"```sql\n(.*?)```", GUIDE, re.DOTALL)[1]
        for env in ("dev", "prod"):
            self.sql(re.sub(r"governance-\w+", rf"\g<0>-{env}", re.sub(r"\b(main|ops)\b", rf"\1_{env}", script)))
            self.actions.variables[f"DATABRICKS_HOST_{env.upper()}"] = self.federation.host
            self.actions.variables[f"DATABRICKS_WAREHOUSE_ID_{env.upper()}"] = WAREHOUSE
        servers = {key: self._serve(client) for key, client in CLIENTS.items()}
        for (env, role), server in servers.items():
            subject = f"{subject_in_the_guide(role)}-{env}"
            self.federation.trust(CLIENTS[env, role], subject, **json.loads(server.stdout.readline()))
        self.git.commit()

    def _serve(self, client):
        command = [*COMMAND, "sandbox", "serve", "--sandbox", self.sandbox, "--as", client]
        server = self.stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.stack.callback(server.terminate)
        return server

    def granted(self):
        where = "grantee = 'analysts' AND privilege_type = 'SELECT'"
        return self.sql(
            f"SELECT table_catalog FROM system.information_schema.table_privileges WHERE {where} ORDER BY 1"
        )

    def signed_in(self):
        """The environments whose identities did, since the last call."""
        found = {env for (env, _), client in CLIENTS.items() if client in self.federation.exchanges}
        self.federation.exchanges.clear()
        return found


@pytest.fixture
def company(project):
    with ExitStack() as stack:
        company = TwoEnvironments(project, stack)
        company.actions.job = InProcess
        (company.scratch / "bin").mkdir()
        (company.scratch / "bin/reconciler").write_text(_COMMAND)
        (company.scratch / "bin/reconciler").chmod(0o755)
        yield company


def failed(run):
    return [job for job, result in run.results.items() if result == "failure"]


def test_a_merge_reaches_dev_and_then_prod_each_with_its_own_approval(company):
    github, actions, git = company.github, company.actions, company.git
    company.set_up()
    number = github.open_pull("author")
    company.push(number, {"customers.annotations.yaml": "target: {schema: sales, table: customers}"})
    company.push(number, {"customers.access.yaml": ACCESS})
    planned = company.plan(number)
    assert (failed(planned), planned.results["gate"]) == ([], "success"), planned.log
    for_dev, for_prod = github.said_by_bot(number)
    assert ("Plan for `dev`" in for_dev, "Plan for `prod`" in for_prod) == (True, True)
    company.signed_in()

    # Only prod is approved, and that neither approves dev nor lets prod go first.
    company.merge(number)
    company.approve(number, for_prod)
    run = actions.run("apply")
    assert failed(run) == ["apply-dev/approval", "apply-dev"], run.log
    assert (run.results["apply-prod"], company.signed_in(), company.granted()) == ("skipped", {"dev"}, [])

    # The late approval lets dev through. Prod checks its own GitHub environments, and stops there.
    company.approve(number, for_dev)
    github.branch_rules["governance-elevated-prod"] = ["*"]
    run = actions.run("apply")
    assert failed(run) == ["apply-prod/plan", "apply-prod"], run.log
    assert "governance-elevated-prod must admit only main" in run.log
    assert (company.signed_in(), company.granted(), git("tag")) == ({"dev"}, [("main_dev",)], "reconciler/applied/dev")

    # Dev has nothing to do, since what was revoked there by hand is held.
    github.branch_rules["governance-elevated-prod"] = ["main"]
    company.sql("REVOKE SELECT ON TABLE main_dev.sales.customers FROM analysts")
    run = actions.run("apply")
    assert (failed(run), run.results["apply-dev/elevated"]) == ([], "skipped"), run.log
    assert company.granted() == [("main_prod",)]
    assert (run.group, len(set(run.job_groups.values()) - {""})) == ("", 2)
    for env in ("dev", "prod"):
        assert git("rev-parse", f"reconciler/applied/{env}^{{commit}}") == git("rev-parse", "main")
        company.sql(f"GRANT USE SCHEMA, SELECT ON SCHEMA ops_{env}.ledger TO `security-reviewers`")
        assert company.sql(f"SELECT DISTINCT environment FROM ops_{env}.ledger.reconciler_ledger") == [(env,)]

    assert failed(actions.run("drift-dev")) == ["drift"]
    assert [each["title"] for each in github.issues.values()] == ["Governance drift in dev"]
    run = actions.run("apply", inputs={"restore-dev": "main_dev.sales.customers"})
    assert failed(run) == ["apply-dev/approval", "apply-dev"], run.log
    assert "+ grant SELECT to analysts" in github.said_by_bot(number)[-1]


def test_the_gate_fails_if_any_environment_does(company):
    company.project.run("init", "--env", "dev", "--env", "prod", "--action", "example/reconciler@v1")
    company.project.write("t.access.yaml", "only_in: [prod]\ntarget: {catalog: unlisted, schema: s, table: t}")
    company.git.commit()
    number = company.github.open_pull("author")
    company.push(number, {"../README.md": "Hello."})
    run = company.plan(number, source="fork/governance")
    assert failed(run) == ["plan-prod/validate", "plan-prod/gate", "plan-prod", "gate"], run.log

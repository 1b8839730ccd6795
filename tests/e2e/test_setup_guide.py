"""The three identities, with exactly the GRANT statements of docs/setup.md, from a first plan to drift."""

import re
import shutil
from pathlib import Path

import pytest
import yaml

from reconciler.model.contract import Environment
from reconciler.model.roles import Role, of_role
from reconciler.sandbox import Quirk
from tests.support.bench import Bench
from tests.support.paths import ROOT, SAMPLES

GUIDE = re.findall(r"^GRANT .*;", (ROOT / "docs/setup.md").read_text(), re.MULTILINE)
GROUPS = {"reader": "governance-readers", "standard": "governance-writers", "elevated": "governance-admins"}
READER, STANDARD, ELEVATED = (f"00000000-0000-4000-8000-00000000000{number}" for number in range(3))

_HARMLESS, _HIDING = (
    (ROOT / "docs/sandbox.md").read_text().split("## Quirks")[1].split("\n## ")[0].split("| Quirk |")[1:]
)
HARMLESS, HIDING = (re.findall(r"^\| `([\w-]+)`", table, re.MULTILINE) for table in (_HARMLESS, _HIDING))
NAMES_A_GRANT = re.compile(r"GRANT [A-Z ,]+ ON [A-Z]+ \S+ TO \S+;")


class Company(Bench):
    seed = """CREATE GROUP auditors; CREATE GROUP `security-reviewers`;
        CREATE CATALOG ops; CREATE SCHEMA ops.governance; CREATE SCHEMA ops.ledger"""

    def found(self, project, quirks):
        """The project gets the environment that `init` writes."""
        self.quirks = quirks
        source = ROOT / "contracts" if project == "example" else SAMPLES / project
        shutil.copytree(source, "contracts", ignore=shutil.ignore_patterns(".*"), copy_function=shutil.copyfile)
        if project == "example":
            catalog, seed = "main", (source / "seed.sql").read_text()
            self.table, self.env = "main.silver.s_customers", "prod"
        else:
            catalog, seed = "workspace", (SAMPLES / f"{project}.tables.sql").read_text()
            seed += "CREATE SCHEMA workspace.security;" + "".join(f"CREATE GROUP `{g}`;" for g in GROUPS.values())
            self.table, self.env = re.search(r"CREATE TABLE (\S+)", seed)[1], "databricks"
        self.sql(seed)
        for group, principal in zip(GROUPS.values(), (READER, STANDARD, ELEVATED), strict=True):
            self.sql(
                f"CREATE SERVICE PRINCIPAL `{principal}`; ALTER GROUP `{group}` ADD SERVICE PRINCIPAL `{principal}`"
            )
        self.sql("".join(GUIDE).replace(" main", f" {catalog}"))
        settings = yaml.safe_load((ROOT / "starter/contracts/environments/prod.environment.yaml").read_text())
        del settings["parameters"]["reconciler"]["approval"]
        Path(f"contracts/environments/{self.env}.environment.yaml").write_text(yaml.safe_dump(settings))

    def as_(self, principal, *arguments):
        self.call_as(principal, *self.quirks)
        return self.json(*arguments, "--env", self.env)

    def loop(self, attempt):
        """`attempt` runs one step, and is given the exit code that it should have."""
        attempt(2, READER, "plan", "--out", "plan.json", "--detailed-exitcode")
        attempt(0, STANDARD, "apply", "plan.json", "--lane", "standard")
        attempt(0, ELEVATED, "apply", "plan.json", "--approve", self.saved["digest"])
        attempt(0, READER, "plan", "--detailed-exitcode")
        attempt(0, READER, "drift")
        (key,), *_ = self.sql(
            f"SELECT tag_name FROM system.information_schema.table_tags WHERE {self.is_table} ORDER BY 1"
        )
        tampering = {
            "comment": f"COMMENT ON TABLE {self.table} IS 'x'",
            "tag": f"ALTER TABLE {self.table} UNSET TAGS ('{key}')",
        }
        if self.env == "prod":
            tampering |= {
                "mask": f"ALTER TABLE {self.table} ALTER COLUMN email DROP MASK",
                "row_filter": f"ALTER TABLE {self.table} DROP ROW FILTER",
                "grant": f"GRANT SELECT ON TABLE {self.table} TO marketing",
                "policy": "DROP POLICY mask_phones ON SCHEMA main.silver",
                "function": "CREATE OR REPLACE FUNCTION main.security.redact(value STRING) RETURNS STRING RETURN value;"
                "ALTER FUNCTION main.security.redact OWNER TO `governance-admins`;"
                "GRANT EXECUTE ON FUNCTION main.security.redact TO `governance-readers`",
            }
        self.sql(";".join(tampering.values()))
        assert {change["kind"] for change in attempt(2, READER, "drift").json["changes"]} == set(tampering)

    @property
    def is_table(self):
        return f"concat_ws('.', catalog_name, schema_name, table_name) = '{self.table}'"


@pytest.fixture
def company(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("reconciler.sandbox.rest.server._SLOW_ME_SECONDS", 0.1)
    with Company(tmp_path, monkeypatch) as opened:
        yield opened


def cases(quirks, together):
    """The example meets each quirk alone. The samples have only comments and tags, and meet them together."""
    absent = pytest.mark.skipif(not SAMPLES.is_dir(), reason="ContractForge's sample projects are not there")
    for each in quirks:
        yield pytest.param("example", each, id=f"example-{'-'.join(each) or 'plain'}")
    for project in ("usgs", "movies"):
        yield from (pytest.param(project, each, id=f"{project}-{len(each)}", marks=absent) for each in together)


@pytest.mark.parametrize(("project", "quirks"), list(cases([[], *([each] for each in HARMLESS)], [[], HARMLESS])))
def test_they_go_through_the_whole_loop(company, project, quirks):
    def attempt(code, *step):
        run = company.as_(*step)
        assert run.code == code, run.out
        assert code or not run.codes, run.out
        return run

    company.found(project, quirks)
    company.loop(attempt)
    for principal in () if quirks else (READER, STANDARD, ELEVATED):
        attempt(0, principal, "doctor")
    owners = company.sql("SELECT routine_owner FROM system.information_schema.routines")
    assert ELEVATED not in {owner for (owner,) in owners}


@pytest.mark.parametrize(("project", "quirks"), list(cases([*([each] for each in HIDING), ["all"]], [["all"]])))
def test_what_is_kept_from_them_is_named_with_the_grant_that_gives_it(company, project, quirks):
    def attempt(code, *step):
        for _ in range(4):
            run = company.as_(*step)
            if run.code == code:
                return run
            grants = set(NAMES_A_GRANT.findall(run.out))
            assert grants and (run.code == 1 or "lineage-unknown" in run.rules), run.out
            company.sql("".join(grants))
            # They are the caller's own, and so in no contract.
            identities = settings["parameters"]["reconciler"]["identities"]
            identities["planner"], identities["standard"] = [READER], [STANDARD, GROUPS["standard"]]
            if step[0] == STANDARD:
                settings["parameters"]["reconciler"]["comments"] = "standard"
            file.write_text(yaml.safe_dump(settings))
        pytest.fail(run.out)

    company.found(project, quirks)
    file = Path(f"contracts/environments/{company.env}.environment.yaml")
    settings = yaml.safe_load(file.read_text())
    company.loop(attempt)


def test_the_manual_lists_every_quirk():
    assert sorted([*HARMLESS, *HIDING]) == sorted(Quirk)


@pytest.mark.parametrize("role", GROUPS)
def test_the_guide_gives_each_role_what_doctor_and_selftest_take_it_to_have(role):
    own = [each for each in GUIDE if GROUPS[role] in each and " main" in each]
    given = {name.replace(" ", "_") for each in own for name in each[6:].partition(" ON ")[0].split(", ")}
    assert given == of_role(Role(role), Environment(comments_elevated=True))

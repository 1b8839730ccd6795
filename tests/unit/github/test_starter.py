"""`reconciler init`. tests/test_workflows.py runs what it writes."""

import re

import pytest
import yaml


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_starter_plans_on_its_sandbox_and_names_its_placeholders(project):
    run = project.run("init")
    assert run.code == 0
    assert "Replace your_reviewer" in run.out
    assert "Replace @your_org/security" in run.out
    assert "private repository on GitHub's Free plan" in run.out
    assert "Settings > Actions > General > Access" in run.out
    assert project.json("validate", "--env", "prod").codes == []
    assert len(project.converge().changes) == 7


def test_choices_reach_the_files(project):
    choices = ("--reviewer", "@ana", "--security-team", "@acme/sec", "--branch", "trunk", "--action", "acme/r@v1")
    assert "Replace" not in project.run("init", "repo", *choices).out
    written = {name: text.decode() for name, text in files(project.folder / "repo").items()}
    workflow = written[".github/workflows/apply.yml"]
    assert ("uses: acme/r@v1" in workflow, "refs/heads/trunk" in workflow) == (True, True)
    assert ("uses: ./" in workflow, "sandbox" in workflow, "main" in workflow) == (False, False, False)
    assert "sandbox" not in written[".github/workflows/plan.yml"]
    assert '["ana"]' in written["contracts/environments/prod.environment.yaml"]
    rules = [line.split() for line in written[".github/CODEOWNERS"].splitlines() if not line.startswith("#")]
    assert {path for path, owner in rules if owner == "@acme/sec"} >= {"/contracts/", "/.github/"}


def test_it_overwrites_nothing(project):
    project.contract(access={"grants": []})
    for name in ("CODEOWNERS", ".gitignore", ".github/workflows/plan.yml"):
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / name).write_text("mine")
    before = files(project.folder)
    assert "It needs: /contracts/" in project.run("init").out
    after = files(project.folder)
    assert after.items() >= before.items()
    assert after.keys() - before.keys() == {".github/workflows/apply.yml", ".github/workflows/drift.yml"}


@pytest.mark.parametrize("option", ["--reviewer", "--security-team", "--branch", "--action"])
def test_a_bad_choice_writes_nothing(project, option):
    assert (project.run("init", option, "a\nb: ${{ c }}").code, files(project.folder)) == (1, {})


def test_a_write_that_fails_leaves_no_part_behind(project):
    (project.folder / ".github").write_text("in the way")
    assert (project.run("init").code, list(files(project.folder))) == (1, [".github"])


def workflows(folder):
    return {path.stem: path.read_text() for path in (folder / ".github/workflows").iterdir()}


def test_one_environment_changes_nothing_but_its_name(project):
    project.run("init", "plain", "--repair")
    project.run("init", "named", "--repair", "--env", "staging")
    renamed = {
        name.replace("prod", "staging"): re.sub(rb"\bprod\b", b"staging", text)
        for name, text in files(project.folder / "plain").items()
    }
    assert files(project.folder / "named") == renamed


def test_several_environments_share_no_identity_variable_queue_or_catalog(project):
    names = ("dev", "pre-prod", "prod")
    options = ("--repair", "--approval", "environment", "--branch", "trunk")
    assert project.run("init", *(f"--env={name}" for name in names), *options).code == 0
    written, used = workflows(project.folder), []
    for name in names:
        assert project.json("validate", "--env", name).codes == []
        own = [written[f"{kind}-{name}"] for kind in ("plan", "apply", "drift", "repair")]
        assert {yaml.safe_load(text)["env"]["ENVIRONMENT"] for text in own} == {name}
        settings = (project.folder / f"contracts/environments/{name}.environment.yaml").read_text()
        assert f"environment: governance-elevated-{name}}}" in settings
        used += {
            *re.findall(r"vars\.\w+|governance-[\w-]+|(?<={catalog: )\w+|(?<={main: )\w+", "".join(own) + settings)
        }
    assert len(used) == len(set(used)) == 3 * 20
    assert [name for name, text in written.items() if re.search(r"\bmain\b", text)] == []
    jobs = yaml.safe_load(written["apply"])["jobs"]
    assert [job.get("needs") for job in jobs.values()] == [None, "apply-dev", "apply-pre-prod"]
    assert [job["with"]["restore"] for job in jobs.values()] == [f"${{{{ inputs.restore-{name} }}}}" for name in names]


@pytest.mark.parametrize(
    ("names", "said"),
    [
        (["dev", "local"], "sandbox has that name"),
        (["dev", "prod", "dev"], "given twice"),
        (["eu-1", "eu_1"], "would share its variables with 'eu-1'"),
        (["no"], "YAML"),
        *(([name], "such as dev") for name in ("", "Prod", "dev,prod", "../x", "prod.next", "1", "a" * 41, "dev\n")),
    ],
)
def test_a_bad_environment_writes_nothing(project, names, said):
    run = project.run("init", *(each for name in names for each in ("--env", name)))
    assert (run.code, said in run.out + run.err, files(project.folder)) == (1, True, {})


@pytest.mark.parametrize("options", [[], ["--env=staging"], ["--env=dev", "--env=prod", "--branch=trunk"]])
def test_repair_that_is_added_later_fits_the_workflows_that_are_there(project, options):
    project.run("init", "at-once", "--repair", *options)
    project.run("init", "later", *options)
    before = files(project.folder / "later")
    assert not [name for name in before if "repair" in name]
    refused = project.run("init", "later", "--repair", "--env=other")
    assert (refused.code, "apply.yml applies to" in refused.err, files(project.folder / "later")) == (1, True, before)
    assert "Repair needs a GitHub environment" in project.run("init", "later", "--repair").out
    assert files(project.folder / "later") == files(project.folder / "at-once")

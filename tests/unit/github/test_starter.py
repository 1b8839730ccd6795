"""`reconciler init`. tests/test_workflows.py runs what it writes."""

import pytest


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

"""A commit is loaded only if it changes something that loading looks at, and then gives what its checkout would."""

import os
import subprocess
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

from reconciler.contracts import load, loader
from reconciler.git import snapshots
from reconciler.git.history import load_history, repository_of
from reconciler.git.objects import Objects
from reconciler.git.snapshots import snapshots_of
from reconciler.model.findings import ReconcilerError
from tests.support.git import Git

PROJECT = "default_environment: prod\nenvironments: {prod: ../envs/prod.yaml}\ndefaults: {catalog: main}\n"


def environment(catalog):
    return f"name: prod\nparameters: {{reconciler: {{catalogs: {{main: {catalog}}}}}}}\n"


def access(table, principal="analysts"):
    return f"target: {{schema: s, table: {table}}}\ngrants: [{{principal: {principal}, privileges: [SELECT]}}]\n"


def write(files):
    """A Path makes a link to it, and None deletes."""
    for name, content in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        elif content is not None:
            path.write_text(content)


def start(folder, monkeypatch, *options):
    folder.mkdir()
    monkeypatch.chdir(folder)
    git = Git(folder)
    git("init", *options)
    write({f"contracts/t{number}.access.yaml": access(f"t{number}") for number in range(5)})
    write({"contracts/project.yaml": PROJECT, "envs/prod.yaml": environment("one"), "deploy/job.yml": "version: 0\n"})
    git.commit()
    git("tag", "base")
    return git


@pytest.fixture
def git(tmp_path, monkeypatch):
    return start(tmp_path / "clone", monkeypatch)


@pytest.fixture
def work(monkeypatch):
    counts = Counter()

    def count(what, holder, name):
        real = getattr(holder, name)
        monkeypatch.setattr(holder, name, lambda *a, **k: counts.update([what]) or real(*a, **k))

    count("loads", snapshots, "load_snapshot")
    count("bundles", loader, "_resolve")
    count("blobs", Objects, "blob")
    count("processes", subprocess, "Popen")
    return counts


def history(work=None):
    contracts = load(["contracts"], with_history=True)
    repository = repository_of(contracts)
    base = repository.base("base", "prod")
    if work is not None:
        work.clear()
    return load_history(contracts, ["contracts"], base)


def outcome(loading, *arguments):
    try:
        found = loading(*arguments)
    except ReconcilerError as problem:
        return [(finding.code, finding.source) for finding in problem.findings]
    return found.objects, found.grant_sets, found.environment


def at(commit):
    contracts = load(["contracts"], with_history=True)
    with snapshots_of(repository_of(contracts), contracts) as taken:
        return taken.at(commit)


def principals(contracts):
    return {grant.principal for each in contracts.objects for grant in each.access.grants}


@pytest.mark.parametrize("name", ["deploy/job.yml", "envs/other.yaml", "contracts/README.md", "contracts/dbt.yml"])
def test_commits_that_touch_no_contract_cost_no_load_and_no_process(git, work, name):
    write({name: "version: first\n"})
    git.commit()
    history(work)
    before = +work
    for number in range(5):
        write({name: f"version: {number}\n"})
        git.commit()
    assert not history(work).touched.names
    assert [work[what] for what in ("loads", "processes", "bundles")] == [before["loads"], before["processes"], 0]


def test_only_the_edited_bundle_is_read_from_git(git, work):
    write({"contracts/t0.access.yaml": access("t0", "eng")})
    git.commit()
    assert [name.name for name in history(work).touched.names] == ["t0"]
    assert (work["loads"], work["bundles"], work["blobs"]) == (2, 1, 5)  # and twice the project and its environment


STEPS = {
    "an environment file": [{"envs/prod.yaml": environment("two")}, {"envs/prod.yaml": None}],
    "a file that appears later": [
        {"contracts/project.yaml": PROJECT.replace("envs/", "later/on/")},
        {"later/on/prod.yaml": environment("two")},
    ],
    "a linked file": [
        {"contracts/x.access.yaml": Path("../shared/x.yaml")},
        {"shared/x.yaml": access("x")},
        {"shared/x.yaml": access("x", "eng")},
        {"shared/x.yaml": Path("y.yaml"), "shared/y.yaml": access("y")},
        {"shared/x.yaml": Path("x.yaml")},
    ],
    "a linked folder": [
        {"contracts/more": Path("../shared/now"), "shared/now": Path("a"), "shared/a/x.access.yaml": access("x")},
        {"shared/a/y.access.yaml": access("y"), "shared/a/loop": Path("..//a/"), "shared/b/z.access.yaml": access("z")},
        {"shared/now": Path("b")},
    ],
    "a project above": [
        {"contracts/project.yaml": None},
        {"project.yaml": PROJECT.replace("../", "")},
        {"project.yaml": PROJECT.replace("../", "").replace("main", "other")},
    ],
    "a stray file": [
        {"contracts/job.yml": "version: 1\n"},
        {"contracts/job.yml": access("x")},
        {"contracts/job.yml": "version: 2\n"},
    ],
    "a role": [
        {"contracts/r.role.yaml": "apiVersion: v1\n"},
        {"contracts/r.role.yaml": "members: [a]\nread: [main.s]\n"},
        {"contracts/r.role.yaml": "members: [b]\nread: [main.s]\n"},
    ],
}


@pytest.mark.parametrize("steps", STEPS.values(), ids=STEPS)
def test_each_commit_gives_what_its_checkout_did(git, steps):
    contracts, expected = load(["contracts"], with_history=True), {}
    for files in ({}, *steps):
        write(files)
        expected[git.commit()] = outcome(load, ["contracts"], "prod")
    assert sum(one != other for one, other in pairwise(expected.values())) >= 2
    with snapshots_of(repository_of(contracts), contracts) as taken:
        for commit in (*expected, *reversed(expected)):
            assert outcome(taken.at, commit) == expected[commit]


def test_each_commit_that_does_not_load_gets_its_warning(git):
    broken = []
    for files in ({"envs/prod.yaml": "{"}, {"deploy/job.yml": "version: 1\n"}):
        write(files)
        broken.append(git.commit()[:7])
    write({"envs/prod.yaml": environment("one")})
    git.commit()
    warnings = [found.message for found in history().contracts.findings if found.code == "commit-skipped"]
    assert [message.split()[4] for message in warnings] == broken


def test_a_deleted_line_names_the_last_commit_that_had_it(git):
    write({"deploy/job.yml": "version: 1\n"})
    last = git.commit()
    write({"contracts/t0.access.yaml": None})
    git.commit()
    assert [each.past.deleted for each in history().contracts.objects if each.past.retired] == [
        {("analysts", "SELECT"): last}
    ]


@pytest.mark.parametrize("objects", ["sha1", "sha256"])
def test_the_working_tree_is_never_taken_for_the_commit(tmp_path, monkeypatch, work, objects):
    git = start(tmp_path / "clone", monkeypatch, f"--object-format={objects}")
    write({"contracts/x.access.yaml": git.folder / "shared/x.yaml", "shared/x.yaml": access("x")})
    commit = git.commit()
    git("update-index", "--assume-unchanged", "contracts/t1.access.yaml")
    was = Path("contracts/t1.access.yaml").stat()
    write({f"contracts/{table}.access.yaml": access(table, "intruder") for table in ("t0", "t1", "new", "ignored")})
    write({".gitignore": "ignored.*\n", "shared/x.yaml": access("x", "intruder")})
    os.utime("contracts/t1.access.yaml", ns=(was.st_atime_ns, was.st_mtime_ns))
    found = at(commit)
    assert (principals(found), len(found.objects)) == ({"analysts"}, 6)
    assert work["bundles"] == 8 + 3


def test_no_filter_acts_on_a_commit(git):
    git("config", "filter.swap.smudge", "sed s/analysts/intruder/")
    git("config", "filter.swap.clean", "sed s/intruder/analysts/")
    write({".gitattributes": "*.access.yaml filter=swap\n", "contracts/t0.access.yaml": access("t0", "intruder")})
    assert principals(at(git.commit())) == {"analysts"}


def test_only_an_absolute_path_leads_out_of_the_repository(git, tmp_path):
    write({tmp_path / "prod.yaml": environment("two"), "envs/prod.yaml": tmp_path / "prod.yaml"})
    assert at(git.commit()).environment.catalogs == {"main": "two"}
    write({"envs/prod.yaml": Path("../../prod.yaml")})
    with pytest.raises(ReconcilerError, match="does not exist"):
        at(git.commit())


def test_a_lost_object_stops_the_run_and_an_unknown_commit_does_not_load(git):
    blob = git("rev-parse", "base:contracts/t0.access.yaml")
    write({"contracts/t0.access.yaml": access("t0", "eng")})
    git.commit()
    Path(".git/objects", blob[:2], blob[2:]).unlink()
    with pytest.raises(OSError, match="git lacks the object"):
        history()
    with pytest.raises(ReconcilerError, match="git lacks the commit"):
        at("0" * 40)

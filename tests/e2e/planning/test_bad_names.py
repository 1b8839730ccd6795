"""Input that can never be acted on is named, and is not taken for something that is still to come."""

import pytest

from tests.support.bench import FILTER, MASK, grant
from tests.support.git import TAG

DESCRIBED = {"table": {"description": "d"}}
PLACES = {
    "mask": ("access", lambda name: {"column_masks": [{**MASK, "column": name}]}),
    "argument": ("access", lambda name: passing(name)),
    "filter": ("access", lambda name: {"row_filters": [{**FILTER, "columns": [name]}]}),
    "tag": ("annotations", lambda name: {"columns": {name: {"tags": {"a": "b"}}}}),
    "rule": ("quality", lambda name: {"constraints": True, "not_null": [name]}),
}


def passing(name):
    return {"column_masks": [{"column": "email", "function": "main.s.hide_in_eu", "using_columns": [name]}]}


def refusals(bench, *command):
    run = bench.json(*command or ["plan"])
    assert run.code == 1, run.out
    errors = [found for found in run.findings("bad-name") if found["level"] == "error"]
    assert all(found["suggestion"] and "pipeline" not in found["suggestion"] for found in errors)
    return {found["source"]: found["message"] for found in errors}


@pytest.mark.parametrize(
    ("place", "names", "what"),
    [
        ("argument", ["3", "-1.5", "1e3", "10L", "'EU'", '"EU"', "'a, b'", "DATE'2026-01-01'", "NULL"], "a constant"),
        ("filter", ["3", "'EU'"], "a constant"),
        ("argument", ["current_user()", "lower(region)", "id::string"], "an expression"),
        ("mask", ["contact.email", "contact:email", "phones[0]", "t.email"], "a path to a field"),
        ("tag", ["contact:email", "contact[0].email", "`contact`.email"], "a path to a field"),
        ("mask", ["*", "*_email"], "a pattern"),
        ("tag", ["{{ column }}", "{column}", "$COLUMN", "<column>"], "a template"),
        ("filter", ["id,region"], "a list"),
    ],
)
def test_what_is_no_column_fails_the_plan_at_its_line(bench, place, names, what):
    kind, content = PLACES[place]
    for number, name in enumerate(names):
        bench.sql(f"CREATE TABLE main.s.t{number} (email STRING, contact STRUCT<email: STRING>)")
        bench.contract(f"t{number}")
        bench.write(f"t{number}.{kind}.yaml", content(name))
    line = 2 if place != "rule" else 3
    assert refusals(bench) == {
        f"t{number}.{kind}.yaml:{line}": f"{name!r} reads as {what}, and nothing has that name."
        for number, name in enumerate(names)
    }


def test_a_constant_is_refused_by_drift_and_before_its_table_is_there(bench):
    bench.contract(access=passing(3))
    bench.contract("later", access=passing(3))
    assert set(refusals(bench, "drift", "--fail-on", "error")) == {"t.access.yaml:2", "later.access.yaml:2"}


def test_what_is_no_object_fails_the_plan_at_its_line(bench):
    targets = {
        "hive_metastore.s.t": "Hive metastore",
        "main.s.orders_*": "a pattern",
        "main.s.orders_%": "a pattern of another syntax",
        "main.{{env}}.t": "a template",
        "$CATALOG.s.t": "a template",
        "main.s.`t`": "in quotes",
        "main.s.a,b": "a list",
        "main.information_schema.mine": "keeps for itself",
    }
    expected = {}
    for number, (name, what) in enumerate(targets.items()):
        target = dict(zip(("catalog", "schema", "table"), name.split("."), strict=True))
        bench.write(f"t{number}.annotations.yaml", {"target": target} | DESCRIBED)
        expected[f"t{number}.annotations.yaml:4"] = what
    bench.write("h.catalog.yaml", {"target": {"catalog": "hive_metastore"}, "description": "d"})
    bench.write("v.volume.yaml", {"target": {"catalog": "main", "schema": "s", "volume": "*"}, "description": "d"})
    tables = ["hive_metastore.s.*", "main.{env}.*", "main.s.[ab]*", "main.s.{a,b}"]
    bench.write("all.grants.yaml", {"tables": tables, "grants": [grant("eng")]})
    expected |= {"h.catalog.yaml:1": "Hive", "v.volume.yaml:1": "a pattern", "all.grants.yaml:2": "Hive"}
    expected |= {"all.grants.yaml:3": "template", "all.grants.yaml:4": "syntax", "all.grants.yaml:5": "template"}
    found = refusals(bench)
    assert found.keys() == expected.keys()
    assert [source for source, what in expected.items() if what not in found[source]] == []


def test_a_foreign_key_cannot_refer_to_the_hive_metastore(bench):
    bench.contract()
    link = {"columns": "id", "references": "hive_metastore.s.t"}
    bench.write("t.quality.yaml", {"constraints": True, "foreign_keys": [link]})
    assert "Hive metastore" in refusals(bench)["t.quality.yaml:3"]


def test_objects_that_really_have_such_names_are_governed(bench):
    bench.sql("CREATE TABLE main.s.`a*` (email STRING, `3` STRING, `a.b` STRING)")
    bench.contract("a*", annotations={"columns": {"a.b": {"description": "d"}}}, access=passing(3))
    assert sorted(change[1] for change in bench.converge().changes) == ["comment", "mask"]


def test_odd_names_that_may_still_come_are_only_missing(bench):
    names = [
        "2027",
        "price (usd)",
        "growth %",
        "单价",
        "e-mail",
        "is active?",
        "pm2.5",
        "cost$",
        "kg * m",
        "at example.com",
    ]
    bench.contract(annotations={"columns": {name: {"description": "d"} for name in names}}, access=passing("EU"))
    bench.write("all.grants.yaml", {"tables": "main.later.?_*", "grants": [grant("eng")]})
    planned = bench.plan()
    assert (planned.code, sorted(planned.codes)) == (0, ["missing-column"] * (len(names) + 1) + ["missing-table"])
    assert planned.out.count("A constant is written as {constant: VALUE}.") == 1


def test_a_base_that_has_such_names_does_not_stop_their_correction(bench, git):
    bench.sql("ALTER TABLE main.s.t ADD COLUMN contact_email STRING")
    bench.write(
        "h.annotations.yaml", {"target": {"catalog": "hive_metastore", "schema": "s", "table": "t"}} | DESCRIBED
    )
    for name in ("contact.email", "contact_email"):
        bench.contract(annotations=PLACES["tag"][1](name), access=PLACES["mask"][1](name))
        git.commit()
        if "." in name:
            git.tag()
            (bench.folder / "contracts/h.annotations.yaml").unlink()
    assert sorted(change[1] for change in bench.converge("--base", TAG).changes) == ["mask", "tag"]


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("reader.role.yaml", "role: reader\ngrants: []", "Add that, or rename"),
        ("pii_type.tag.yaml", "name: pii_type\nvalues: [email]", "Add that, or rename"),
        ("tags/pii_type.governed-tags.yml", "name: pii_type", "annotations file"),
        ("reader.role.json", "{}", "Add that, or rename"),
        ("other/raw.volumes.yaml", "description: d", "Did you mean 'volume'?"),
        ("other/all.grnts.yaml", "tables: a.b.c", "Did you mean 'grants'?"),
        ("other/x.team.yaml", "members: [a]", "The kinds are: ingestion"),
        ("x.widget.yaml", "size: 1", "The kinds are: ingestion"),
    ],
)
def test_a_file_of_an_unknown_kind_is_named(project, name, text, advice):
    project.contract()
    project.write(name, text)
    run = project.json("validate")
    found = run.finding("misnamed-file")
    assert (run.code, found["level"], found["source"].partition(":")[0].endswith(name)) == (0, "warning", True)
    assert advice in found["suggestion"]


def test_other_tools_files_and_environments_under_any_name_are_not(project):
    project.contract()
    project.write("project.yaml", {"environments": {"prod": "aws.prod.yaml", "dev": "aws.dev.yaml"}})
    files = {"aws.prod.yaml": "adapter: databricks", "aws.dev.yaml": "name: dev", "chart/values.prod.yaml": "a: b"}
    files |= {"load.job.yml": "resources: {}", "compose.test.yaml": "services: {}", "k/a.role.yaml": "apiVersion: v1"}
    for name, text in files.items():
        project.write(name, text)
    assert project.json("validate", "--env", "prod").json["findings"] == []

"""Several ingestion files that load one table."""

import pytest

from reconciler import DataContract

TARGET = {"catalog": "main", "schema": "s", "table": "t"}
READ = {"principal": "analysts", "privileges": ["SELECT"]}
MASK = {"column": "email", "function": "main.s.hide"}
PATHS = ["contracts", "contracts/a", "contracts/b.ingestion.yaml"]


def write(project, a, b):
    for prefix, keys in (("a", a), ("b", b)):
        project.write(f"{prefix}.ingestion.yaml", {"target": TARGET, "source": f"raw_{prefix}"} | keys)


def statements(project, *arguments):
    run = project.json("render", *arguments)
    assert run.code == 0, run.out
    return [each["statement"] for each in run.json["statements"]]


def described(**table):
    return {"annotations": {"table": table}}


def access(**keys):
    return {"access": keys}


@pytest.mark.parametrize("has_project", [True, False])
@pytest.mark.parametrize("path", PATHS)
def test_the_table_gets_the_governance_of_both_from_any_path(project, path, has_project):
    if has_project:
        project.write("project.yaml", "name: p")
    project.write("a.ingestion.yaml", {"target": TARGET} | described(description="d", tags={"k": "v"}))
    project.write("a.access.yaml", {"grants": [READ], "column_masks": [MASK], "owner": "owners"})
    together = statements(project)
    (project.folder / "contracts/a.access.yaml").unlink()
    write(
        project,
        described(description="d") | access(grants=[READ], owner="owners"),
        described(description="d", tags={"k": "v"}) | access(grants=[READ], column_masks=[MASK]),
    )
    assert (statements(project, path), len(together)) == (together, 5)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (described(description="one"), described(description="two")),
        (described(tags={"k": "v"}), described(remove_tags=["k"])),
        (described(tags={"k": "v"}), {"annotations": {"policy": "ignore"}}),
        (access(column_masks=[MASK]), access(column_masks=[MASK | {"function": "main.s.show"}])),
        (access(column_masks=[MASK]), access(remove={"column_masks": ["EMAIL"]})),
        (access(column_masks=[MASK]), access(mode="ignore")),
        (access(column_masks=[MASK]), access(mode="validate_only")),
        (access(row_filters=[{"function": "main.s.f"}]), access(remove={"row_filter": True})),
        (access(owner="one"), access(owner="two")),
        (access(grants=[READ]), access(grants=[READ | {"expires": "2999-01-01"}])),
        (access(grants=[READ]), access(grants=[], revoke_unmanaged=True)),
        (access(grants=[READ]), access(remove={"grants": [READ]})),
        (access(on_drift="fail"), access(on_drift="reconcile")),
        ({"operations": {"criticality": "low"}}, {"operations": {"criticality": "high"}}),
        tuple({"quality_rules": {"accepted_values": {"a": [n]}}} for n in (1, 2)),
        tuple({"quality_rules": {"expressions": [{"name": "e", "expression": f"a > {n}"}]}} for n in (1, 2)),
    ],
)
def test_a_conflict_names_both_places(project, a, b):
    write(project, a, b)
    run = project.json("validate", "contracts/a")
    [found] = run.json["findings"]
    assert run.code == 1
    assert all(f"{prefix}.ingestion.yaml:" in found["source"] + found["message"] for prefix in "ab")


def test_a_table_has_one_quality_file(project):
    write(project, {}, {})
    project.write("a.quality.yaml", {"not_null": "id"})
    project.write("b.quality.yaml", {"not_null": "id"})
    assert project.json("validate").codes == []
    project.write("b.quality.yaml", {"not_null": "email"})
    assert "a.quality.yaml" in project.json("validate").finding("duplicate-table")["message"]


def test_a_projects_default_gives_way_to_either_bundle(project):
    project.write("project.yaml", {"defaults": described(tags={"k": "default"}) | {"operations": {"steward": "x"}}})
    write(project, {}, described(tags={"k": "own"}) | {"operations": {"steward": "y"}})
    assert ["'own'" in each for each in statements(project)] == [True]
    assert [each["operations"] for each in project.json("validate").json["bundles"]] == [{"steward": "y"}]


@pytest.mark.parametrize("broken", ["b.access.yaml", "b.ingestion.yaml"])
def test_the_other_bundle_is_judged_too(project, broken):
    project.write("project.yaml", "name: p")
    write(project, access(grants=[READ]), {})
    project.write(broken, "target: {table: t}\ncolumn_masks: [")
    assert project.json("validate", "contracts/a").codes == ["syntax"]


def test_each_load_is_rendered_with_its_own_source_mode_and_inline_rules(project):
    personal = {"annotations": {"columns": {"email": {"pii": True}}}}
    write(project, {"quality_rules": {"not_null": "only_a"}}, {"mode": "overwrite"} | personal)
    project.write("b.quality.yaml", {"not_null": "both"})
    b_good, b_held, a_good, a_held = statements(project, "--as", "quarantine")
    assert b_good.startswith("INSERT OVERWRITE `main`.`s`.`t` ")
    assert [word in b_good for word in ("raw_b", "both", "only_a")] == [True, True, False]
    assert a_good.startswith("INSERT INTO `main`.`s`.`t` ")
    assert all(word in a_good for word in ("raw_a", "both", "only_a"))
    assert ("`t_a_quarantine`" in a_held, "`t_b_quarantine`" in b_held) == (True, True)
    alone = project.json("render", "contracts/a", "--as", "quarantine")
    assert (alone.json["statements"][0]["statement"], len(alone.json["statements"])) == (a_good, 2)
    assert alone.codes == ["quarantine-pii"]

    project.write("b.quality.yaml", {"not_null": "both", "constraints": True})
    assert "only_a" in statements(project, "contracts/b", "--as", "quarantine")[0]


def test_two_overwrites_are_rendered_apart(project):
    write(project, *[{"mode": "overwrite", "quality_rules": {"not_null": "id"}}] * 2)
    run = project.json("render", "--as", "quarantine")
    assert (run.code, "a.ingestion.yaml" in run.finding("not-rendered")["message"]) == (1, True)
    assert len(statements(project, "contracts/b", "--as", "quarantine")) == 2


def test_a_ref_finds_the_table_by_either_layer(project):
    write(project, {}, {"layer": "silver"})
    for layer in ("bronze", "silver"):
        load = {"source": {"ref": f"{layer}.t"}, "quality_rules": {"not_null": "id"}}
        project.write("c.ingestion.yaml", {"target": TARGET | {"table": "u"}} | load)
        assert "FROM `main`.`s`.`t`" in statements(project, "--as", "quarantine")[0]


def test_the_table_is_held_to_all_rules_and_a_file_to_its_loads(bench):
    write(bench, {"quality_rules": {"not_null": "id"}}, {"quality_rules": {"not_null": ["ID", "email"]}})
    bench.sql("INSERT INTO main.s.t (id) VALUES (1), (NULL)")
    assert len(bench.json("check", "contracts/a").findings("violation")) == 2
    (bench.folder / "rows.csv").write_text("id,email\n1,\n")
    assert [bench.json("check", f"contracts/{prefix}", "--data", "rows.csv").code for prefix in "ab"] == [0, 2]


def test_a_data_contract_knows_what_the_other_bundle_masks(project):
    write(project, {"quality_rules": {"not_null": "email"}}, access(column_masks=[MASK]))
    assert DataContract.load("contracts/a").columns["email"].pii


def test_deleting_one_takes_away_only_what_it_alone_declared(bench, git):
    write(bench, described(tags={"both": "1", "only_a": "1"}), described(tags={"both": "1"}) | access(grants=[READ]))
    git.commit()
    bench.converge(path="contracts/a")
    assert bench.json("drift").code == 0
    assert bench.plan("contracts/b", "--base", "HEAD").changes == []
    (bench.folder / "contracts/a.ingestion.yaml").unlink()
    assert bench.plan("--base", "HEAD").changes == [("remove", "tag", "only_a", "1", None)]


MASKED = "column_masks: [{column: email, function: main.s.hide}]\n"


@pytest.mark.parametrize("has_project", [True, False])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        *((name, MASKED) for name in ("b.acess.yaml", "b_access.yaml", "b.access.yml.txt", "masks.yaml")),
        ("b.ingestion.yml", "target: {table: t}"),
        ("c.ingestoin.yaml", "target: {catalog: main, schema: s, table: t}"),
        ("c.ingestion.yaml", "target: {catalog: main, schema: s, tabel: t}\nsource: {table: raw}"),
        ("c.ingestion.yaml", "target:\nsource:\n  table: raw"),
        ("c.ingestion.yaml", "target: {table: main.s.t}"),
    ],
)
def test_an_error_that_may_hide_the_tables_governance_stops_it(project, name, content, has_project):
    if has_project:
        project.write("project.yaml", "name: p")
    write(project, access(grants=[READ]), {})
    project.write(name, content)
    assert project.json("validate", "contracts/a").code == 1


@pytest.mark.parametrize("name", ["u.acess.yaml", "u.access.yaml", "u.ingestion.yaml"])
def test_an_error_about_another_table_does_not(project, name):
    project.write("project.yaml", "name: p")
    write(project, access(grants=[READ]), {})
    target = "target:\n  catalog: main\n  schema: s\n  table: u\nsource: {table: t}\n"
    project.write("u.ingestion.yaml", target)
    project.write(name, target * ("ingestion" in name) + "column_masks: [")
    assert [project.json("validate", path).code for path in ("contracts", "contracts/a")] == [1, 0]


def test_each_load_counts_as_a_bundle(project):
    write(project, {}, {})
    assert "Valid: 2 bundles." in project.run("validate").out


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ({"a": "1 id x", "b": "1 id x"}, {"a": "1 id x", "b": "1 id"}, 1),
        ({"a": "1 id x", "b": "1 id x"}, {"a": "1 id x", "c": "1 id"}, 1),
        ({"b": "1 id x"}, {"a": "3 id", "b": "1 id"}, 1),
        ({"a": "1 x", "b": "3 id"}, {"b": "3 id"}, 1),
        ({"a": "1 id", "b": "1 id x"}, {"a": "1 id", "b": "2 id"}, 0),
        ({"a": "1 id", "b": "1 id"}, {"b": "1 id"}, 0),
    ],
)
def test_a_breaking_change_is_judged_for_each_load_by_its_own_version(project, git, before, after, code):
    def write_all(loads):
        for prefix, text in loads.items():
            major, *columns = text.split()
            keys = {"_metadata": {"contract_version": f"{major}.0.0"}, "quality_rules": {"not_null": columns}}
            project.write(f"{prefix}.ingestion.yaml", {"target": TARGET} | keys)

    write_all(before)
    git.commit()
    for prefix in before:
        (project.folder / f"contracts/{prefix}.ingestion.yaml").unlink()
    write_all(after)
    run = project.json("validate", "--base", "HEAD")
    assert (run.code, "breaking-change" in run.codes) == (code, bool(code))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b/t.ingestion.yaml", "target: {catalog: main, schema: bronze, table: t}\nquality_rules: {not_nul: [a]}"),
        ("b/t.acess.yaml", "target: {catalog: main, schema: bronze, table: t}\ngrants: []"),
        ("g/f.functon.yaml", "target: {catalog: main, schema: gold, function: f}\nbody: x"),
        ("daily.ingestion.yml", "resources: {jobs: {}}"),
        ("draft.ingestion.yaml", "# later"),
    ],
)
def test_a_broken_file_that_is_plainly_not_about_the_table_does_not_stop_it(project, name, content):
    project.write("project.yaml", {"name": "p"})
    project.contract(access={"grants": []})
    project.write(name, content)
    assert (project.json("validate", "contracts/t").code, project.json("validate").code) == (0, 1)

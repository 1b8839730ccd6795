"""`import --from dbt`."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.depth import examples
from tests.support.mangling import mangle
from tests.support.manifests import MANIFEST, data_test, manifest_of, model, write_manifest

READERS = {"select": ["analysts"]}
OWN_MASK = {"email": {"column_mask": {"function": "hide_in_eu", "using_columns": "region"}}}


def imported(project, *nodes, flags=()):
    return project.json("import", "--from", "dbt", write_manifest(*nodes), "--out", "contracts", *flags)


def written(kind, table="t"):
    path = Path(f"contracts/main/s/{table}.{kind}.yaml")
    return {key: value for key, value in yaml.safe_load(path.read_text()).items() if key != "target"}


def test_a_model_goes_on_to_an_empty_plan_and_its_readers_see_it_protected(bench):
    columns = {"email": OWN_MASK["email"] | {"meta": {"personal": True}, "description": "Where to write."}}
    node = model(columns=columns, grants=READERS, databricks_tags={"reviewed": None, "gold": True, "tier": 1})
    assert imported(bench, node, flags=["--pii", "personal:public"]).code == 0
    bench.sql("INSERT INTO main.s.t VALUES (1, 'a', '', 'US'), (2, 'b', '', 'EU')")
    bench.converge()
    assert bench.seen_by("analyst@example.com") == [("***",), ("a",)]
    assert bench.view("table_tags", "tag_name, tag_value") == {("reviewed", ""), ("gold", "True"), ("tier", "1")}
    assert ("sensitivity", "public") in bench.view("column_tags", "tag_name, tag_value")
    drift = bench.json("drift", "--dbt", MANIFEST)
    assert (drift.code, drift.codes) == (0, []), drift.out


def test_no_class_is_guessed_and_the_label_is_named(project):
    run = imported(project, model(columns={"email": {"description": "d", "meta": {"contains_pii": True}}}))
    assert written("annotations") == {"columns": {"email": {"description": "d"}}}
    assert "contains_pii" in run.finding("not-imported")["message"]
    run = imported(project, model(columns={"email": {"meta": {"pii": False}}}), flags=["--pii", "pii", "--force"])
    assert (run.codes, run.json["files"]) == ([], [])
    assert "gave no class" in imported(project, model(), flags=["--pii", "pii"]).out


def test_force_loses_no_class_or_mask_to_a_slip_in_the_options_or_to_another_source(project):
    node = model(
        columns={"email": OWN_MASK["email"] | {"meta": {"personal": True}, "description": "d"}}, grants=READERS
    )
    imported(project, node, flags=["--pii", "personal"])
    before = written("annotations"), written("access")
    assert imported(project, node, flags=["--force", "--pii", "persnal"]).codes == ["usage"]
    assert imported(project, node, flags=["--force", "--only", "comments"]).codes == ["file-exists"]
    assert imported(project, node, flags=["--force", "--only", "owners"]).json["deleted"] == []
    write_manifest(document=json.loads(json.dumps(manifest_of(model(grants=READERS))).replace("shop", "other")))
    run = project.json("import", "--from", "dbt", MANIFEST, "--out", "contracts", "--force")
    assert "from the dbt project shop" in run.finding("file-exists")["message"]
    assert (written("annotations"), written("access")) == before


def test_grants_wait_for_a_class_that_a_persons_own_file_lacks(project):
    node, target = (
        model(columns={"email": {"databricks_tags": {"pii": True}}}, grants=READERS),
        {"catalog": "main", "schema": "s", "table": "t"},
    )
    project.write("main/s/t.annotations.yaml", {"target": target})
    assert (imported(project, node).code, Path("contracts/main/s/t.access.yaml").exists()) == (1, False)
    project.write("main/s/t.annotations.yaml", {"target": target, "columns": {"email": {"pii": True}}})
    assert (imported(project, node).code, len(written("access")["grants"])) == (0, 1)


def test_importing_only_access_again_keeps_the_grants_beside_an_imported_class(project):
    node = model(columns={"email": {"databricks_tags": {"pii": True}}}, grants=READERS)
    imported(project, node)
    assert imported(project, node, flags=["--only", "grants,masks,row_filters", "--check"]).code == 0


def test_an_imported_file_that_was_moved_is_not_up_to_date(project):
    imported(project, model(grants=READERS))
    Path("contracts/main/s/t.access.yaml").rename("contracts/t.access.yaml")
    assert imported(project, model(grants=READERS), flags=["--check"]).code == 1


def test_a_view_gets_only_the_privileges_that_it_takes(project):
    run = imported(project, model(materialized="view", grants={"modify": "eng", "select": "eng"}))
    assert "a view takes no such" in run.finding("not-imported")["message"]
    assert written("access") == {"grants": [{"principal": "eng", "privileges": ["SELECT"]}]}


@pytest.mark.parametrize(
    ("changed", "flags"),
    [
        ({"columns": {"email": {"column_mask": {"function": "s.hide"}}}}, []),
        ({"columns": {"email": {"column_mask": {"function": "hide", "using_columns": "lower(region)"}}}}, []),
        ({"columns": {"email": {"column_mask": {"function": "hide", "using_columns": "NULL"}}}}, []),
        ({"columns": {"email": {"column_mask": "hide"}}}, []),
        ({"columns": {"email": {"column_mask": {"function": "a b"}}}}, []),
        ({"columns": {"email": {"databricks_tags": {"pii": " yes"}}}}, []),
        ({"row_filter": {"function": "only_us"}}, []),
        ({"post-hook": [{"sql": "alter table {{ this }} alter column email set mask m"}]}, []),
        ({"post-hook": [{"sql": "alter table {{ this }} alter column email set tags ('pii' = 'true')"}]}, []),
        ({"pre-hook": [{"sql": "{% if execute %}{{ var('secure') }}{% endif %}"}]}, []),
        ({"columns": OWN_MASK, "materialized": "view"}, []),
        ({"columns": OWN_MASK}, ["--only", "grants"]),
    ],
)
def test_grants_are_not_written_without_the_protection(project, changed, flags):
    run = imported(project, model(grants=READERS, **changed), model("other", grants=READERS), flags=flags)
    assert (run.code, run.json["complete"]) == (1, False)
    assert [path.name for path in Path("contracts").rglob("*.yaml") if "analysts" in path.read_text()] == [
        "other.access.yaml"
    ]
    assert project.json("validate").code == 0


def test_a_mask_that_dbt_dropped_from_the_yaml_is_found_there(project):
    Path("models").mkdir()
    lines = ["models:", "- name: t", "  columns:", "  - name: email", "    config: {column_mask: {function: hide}}"]
    Path("models/schema.yml").write_text("\n".join(lines))
    run = imported(
        project, model(columns={"email": {}}, grants=READERS, fields={"patch_path": "shop://models/schema.yml"})
    )
    assert (run.code, run.findings("not-imported")[0]["source"]) == (1, "models/schema.yml:5")
    assert not Path("contracts/main/s/t.access.yaml").exists()


ROWS = """INSERT INTO main.s.t VALUES
  (1, 'a', NULL, 'US'), (2, 'a', NULL, 'EU'), (3, NULL, '5', 'xx'), (NULL, NULL, '6', NULL), (9, 'b', '7', 'US');
CREATE TABLE main.s.p (id INT); INSERT INTO main.s.p VALUES (1), (2), (3)"""
VERDICTS = [  # each with how many rows dbt's own query would find
    (data_test("dbt.not_null", column_name="`EMAIL`"), {"abort": 2}),
    (data_test("dbt.not_null", column_name="email", config={"where": "region = 'xx'"}), {"abort": 1}),
    (data_test("dbt.not_null", column_name="email", config={"error_if": ">2"}), {"warn": 2}),
    (data_test("dbt.not_null", column_name="email", config={"error_if": ">= 2", "warn_if": ">5"}), {"abort": 2}),
    (data_test("dbt.not_null", column_name="email", config={"severity": "Warn", "warn_if": "> 2"}), {}),
    (data_test("dbt.unique", column_name="email"), {"abort": 1}),
    (data_test("dbt.accepted_values", column_name="region", values=["US", "EU"]), {"abort": 1}),
    (data_test("dbt.accepted_values", column_name="id", values=["1 + 1", 3], quote=False), {"abort": 2}),
    (data_test("dbt.relationships", column_name="id", to="ref('shop', 'p')", field="id"), {"abort": 1}),
    (data_test("dbt_utils.unique_combination_of_columns", combination_of_columns=["email", "region"]), {}),
    (data_test("dbt_utils.accepted_range", column_name="id", min_value=1, inclusive=False), {"abort": 1}),
    (data_test("dbt_utils.accepted_range", column_name="id", max_value="length(region)"), {"abort": 2}),
    (data_test("dbt_utils.expression_is_true", column_name="id", expression="< 9"), {"abort": 1}),
    (data_test("dbt_utils.not_null_proportion", column_name="id", at_least=0.8), {}),
    (data_test("dbt_expectations.expect_table_row_count_to_be_between", max_value=5, strictly=True), {"abort": None}),
    (
        data_test(
            "dbt_expectations.expect_column_values_to_be_between", column_name="id", max_value=1, row_condition="id < 9"
        ),
        {"abort": 2},
    ),
]


def test_each_imported_test_finds_what_dbts_would(bench):
    bench.sql(ROWS)
    for test, expected in VERDICTS:
        assert imported(bench, model(), model("p"), test, flags=["--force"]).codes == [], test
        (table,) = bench.json("check").json["tables"]
        assert {each["severity"]: each["rows_affected"] for each in table["violations"]} == expected, test


@pytest.mark.parametrize(
    ("test", "why"),
    [
        (data_test("dbt.unique", column_name="a || b"), "not a column"),
        (data_test("dbt.unique", column_name="a", config={"error_if": ">3"}), "does not count rows"),
        (data_test("dbt.not_null", column_name="a", config={"error_if": "= 3"}), "error_if"),
        (data_test("dbt.not_null", column_name="a", config={"fail_calc": "sum(a)"}), "fail_calc"),
        (data_test("dbt.not_null", column_name="a", config={"where": "a) OR (b"}), "not a single"),
        (data_test("dbt.not_null", column_name="a", config={"where": "a = '{{ var(1) }}'"}), "template"),
        (data_test("dbt.accepted_values", column_name="a", values=[1, None], quote=False), "null"),
        (data_test("shop.not_null", column_name="a"), "shop.not_null"),
        (data_test("dbt.relationships", column_name="a", to="ref('gone')", field="a"), "does not refer"),
        (data_test("dbt_utils.not_null_proportion", column_name="a", at_least=0.5, at_most=0.9), "at_most"),
        (data_test("dbt_utils.expression_is_true", expression="a in (select 1)"), "holds a query"),
    ],
)
def test_a_test_that_would_change_its_meaning_is_named_and_marked_as_not_checked(project, test, why):
    assert why in imported(project, model(), test).finding("not-imported")["message"]
    assert written("quality") == {"custom": [{"name": f"The test '{test['name']}'"}]}


def test_check_follows_the_source_and_force_brings_the_files_back_in_step(project):
    first = model(grants=READERS), model("gone", grants=READERS)
    assert (imported(project, *first, flags=["--check"]).code, Path("contracts").exists()) == (2, False)
    assert imported(project, *first).code == 0
    access = Path("contracts/main/s/t.access.yaml")
    access.write_bytes(access.read_bytes().replace(b"\n", b"\r\n"))
    assert imported(project, *first, flags=["--check"]).code == 0
    later = model(grants={"select": ["eng"]})
    stale = imported(project, later, flags=["--check"])
    assert (stale.code, stale.codes) == (2, ["stale-file"] * 2)
    assert imported(project, later).codes == ["file-exists"] * 2
    assert imported(project, later, flags=["--force"]).json["deleted"] == ["contracts/main/s/gone.access.yaml"]
    assert imported(project, later, flags=["--check"]).code == 0
    assert written("access")["grants"] == [{"principal": "eng", "privileges": ["SELECT"]}]


def test_force_spares_what_a_person_wrote_and_what_is_excluded(project):
    imported(project, model(grants=READERS), model("u", grants=READERS))
    access = Path("contracts/main/s/t.access.yaml")
    access.write_text(own := access.read_text().partition("\n")[2] + "owner: eng\n")
    project.write("mine.annotations.yaml", {"target": {"catalog": "main", "schema": "s", "table": "v"}})
    run = imported(
        project,
        model(grants={"select": []}),
        model("u"),
        model("v", grants=READERS),
        flags=["--force", "--exclude", "*.u"],
    )
    assert (run.codes, run.json["files"], run.json["deleted"]) == (["has-contract"] * 2, [], [])
    assert access.read_text() == own


def test_an_environments_renames_are_undone(project):
    project.environment(catalogs={"shop": "main"}, principals={"readers": "analysts"})
    assert imported(project, model(columns=OWN_MASK, grants=READERS)).code == 0
    assert yaml.safe_load(Path("contracts/main/s/t.access.yaml").read_text()) == {
        "target": {"catalog": "shop", "schema": "s", "table": "t"},
        "grants": [{"principal": "readers", "privileges": ["SELECT"]}],
        "column_masks": [{"column": "email", "function": "shop.s.hide_in_eu", "using_columns": ["region"]}],
    }


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (b"", "bad-input", "not valid JSON"),
        (b"\xff\xfe\x00", "bad-input", "as JSON"),
        (b"[" * 100_000, "bad-input", "as JSON"),
        (
            b'{"metadata": {"dbt_schema_version": "https://schemas.getdbt.com/dbt/catalog/v1.json"}}',
            "bad-input",
            "no manifest",
        ),
        (json.dumps(manifest_of()).replace("databricks", "snowflake").encode(), "bad-input", "'snowflake'"),
        (json.dumps(manifest_of(model(grants=["a"]))).encode(), "bad-input", "model.shop.t.config.grants"),
        (b" " * 200_001, "limit", "larger"),
    ],
    ids=range(7),
)
def test_what_is_no_manifest_is_refused_and_nothing_is_written(project, monkeypatch, content, code, words):
    monkeypatch.setattr("reconciler.dbt.manifest.MAX_BYTES", 200_000)
    Path("m.json").write_bytes(content)
    run = project.json("import", "--from", "dbt", "m.json", "--out", "contracts")
    assert (run.code, Path("contracts").exists()) == (1, False)
    assert words in run.finding(code)["message"]


@settings(max_examples=examples(100, deep=2000), suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_a_damaged_manifest_is_refused_or_gives_valid_contracts(project, data):
    keys = [{"type": "primary_key", "columns": ["id"]}, {"type": "foreign_key", "columns": ["id"], "to": "ref('t')"}]
    columns = OWN_MASK | {"id": {"data_type": "int", "meta": {"pii": 1}, "databricks_tags": {"a": 1}}}
    fields = {
        "constraints": keys,
        "meta": {"owner": "x"},
        "patch_path": "shop://a.yml",
        "deprecation_date": "2030-01-01",
    }
    node = model(
        "t",
        columns,
        fields,
        grants=READERS,
        contract={"enforced": True},
        row_filter={"function": "f", "columns": ["id"]},
    )
    test = data.draw(st.sampled_from([test for test, _ in VERDICTS]))
    shutil.rmtree("contracts", ignore_errors=True)
    write_manifest(document=mangle(json.loads(json.dumps(manifest_of(node, test))), data))
    run = project.json("import", "--from", "dbt", MANIFEST, "--out", "contracts", "--pii", "pii")
    if Path("contracts").exists():
        assert project.json("validate").code == 0
        project.json("validate", "--dbt", MANIFEST)
    else:
        assert run.json["findings"]


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")
def test_a_manifest_of_100_megabytes_imports_in_under_a_gibibyte(project):
    column = {"meta": {}, "data_type": None, "constraints": [], "quote": None, "config": {"meta": {}, "tags": []}}
    columns = {f"column_{n}": column | {"tags": [], "granularity": None, "doc_blocks": []} for n in range(100)}
    # One emoji makes Python hold the whole text in four bytes a character.
    fields = {"raw_code": "select 1 -- \U0001f600\n" * 10_000, "description": "d"}
    nodes = (model(f"t{n}", columns, fields, grants=READERS) for n in range(500))
    Path("m.json").write_bytes(json.dumps(manifest_of(*nodes), ensure_ascii=False).encode())
    assert Path("m.json").stat().st_size > 100_000_000
    script = "import sys, reconciler.cli as c; c.main(sys.argv[1:]); print(open('/proc/self/status').read())"
    command = [sys.executable, "-c", script, "import", "--from", "dbt", "m.json", "--out", "contracts"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Imported 500 tables" in printed
    assert int(re.search(r"VmHWM:\s*(\d+) kB", printed)[1]) < 1024 * 1024

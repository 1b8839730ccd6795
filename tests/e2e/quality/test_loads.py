"""`render --as quarantine` does what the ingestion file says, or refuses by name."""

import pytest

from reconciler.sandbox import Sandbox
from tests.support.loads import CASTS, LOADS, check_casts, check_load, query
from tests.support.paths import SAMPLES

HEAD = "target: {catalog: main, schema: s, table: t}\nquality_rules: {not_null: id}\n"


def render(project, keys, *arguments):
    load = {"target": {"catalog": "main", "schema": "s", "table": "t"}, "quality_rules": {"not_null": "id"}}
    project.write("t.ingestion.yaml", HEAD + keys if isinstance(keys, str) else load | {"source": "raw"} | keys)
    return project.json("render", "--as", "quarantine", *arguments)


def first(run):
    assert run.code == 0, run.out
    return run.json["statements"][0]["statement"]


@pytest.mark.parametrize("name", LOADS)
def test_a_rendered_load_runs_on_the_sandbox(project, name):
    with Sandbox.open(None) as sandbox:
        sandbox.run_script("CREATE CATALOG main; CREATE SCHEMA main.s")
        check_load(project, lambda sql: sandbox.run_script(sql).rows, "main", "s", name)


def test_check_reads_the_clock_by_any_name(bench):
    bench.contract()
    bench.sql("INSERT INTO main.s.t (id) VALUES (1)")
    texts = ["now() = getdate()", "curdate() <= localtimestamp()", "unix_timestamp() < 0"]
    bench.write("t.quality.yaml", {"expressions": [{"name": f"e{n}", "expression": e} for n, e in enumerate(texts)]})
    run = bench.json("check")
    assert (run.code, "'e2'" in run.finding("violation")["message"]) == (2, True)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ("transform: {derive: {a: b}}", "'transform'"),
        ("column_mapping: {a: b}", "'column_mapping'"),
        ("watermark_columns: at", "'watermark_columns'"),
        ("mode: upsert", "'upsert'"),
        ("dry_run: true", "'dry_run'"),
        ("keep_deleted: false", "'keep_deleted'"),
        ("filter_expresion: consent", "Did you mean 'filter_expression'?"),
        ("execution: {freshness: batch, window: {column: at}}", "'execution.window'"),
        ("extensions: {databricks: {partition_value: 1}}", "'extensions.databricks.partition_value'"),
        ("extensions: [a]", "'extensions'"),
        ("source: {table: raw, read: {where: consent}}", "'source.read.where'"),
        ("source: {table_ref: {layer: bronze, table: ok, schema: c}}", "'source.table_ref.schema'"),
        ("source: {table: raw, query: SELECT 1}", "both"),
        ("source: {table: raw, ref: bronze.ok}", "both"),
        ("source: {table_ref: bronze.ok, ref: bronze.t}", "both"),
        ("source: {type: sql, query: SELECT 1, options: {query: SELECT 2}}", "both"),
        ("source: {type: jdbc, connector: table, table: public.a}", "'jdbc'"),
        ('select_columns: " , "', "not a list"),
        ("filter_expression: [a, b]", "not text"),
        ("select_columns: {a: b}", "not a list"),
        ("select_columns: [name]", "'id'"),
    ],
)
def test_what_is_not_honoured_is_refused_by_name(project, keys, named):
    project.write("ok.ingestion.yaml", HEAD.replace("table: t", "table: ok") + "source: raw")
    run = render(project, keys + ("" if keys.startswith("source") else "\nsource: raw"))
    found = run.finding("not-rendered")
    assert (run.code, found["source"], "statements" in run.json) == (1, "t.ingestion.yaml:3", False)
    assert named in found["message"] + found["suggestion"]
    assert project.run("validate").code == 0


def test_keys_that_change_no_row_are_passed_over(project):
    extensions = {"aws": {"anything": 1}, "databricks": {"delta_properties": {"a": "b"}}}
    harmless = {"description": "d", "dry_run": False, "transform": {}, "extensions": extensions, "merge_keys": "id"}
    source = {"type": "View", "system": "shop", "table": "raw", "read": {"source_complete": True}}
    assert first(render(project, harmless | {"source": source})) == first(render(project, {}))


def test_another_systems_table_is_not_taken_for_the_catalogs(project):
    run = render(project, {"source": {"type": "jdbc", "table": "public.orders"}})
    assert (run.code, "'jdbc'" in run.finding("not-rendered")["message"]) == (1, True)


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"filter_expression": "a) OR (true"}, "not one condition"),
        ({"filter_expression": "a; DROP TABLE t"}, "several statements"),
        ({"filter_expression": "a UNION SELECT 1"}, "not one condition"),
        ({"filter_expression": "a /* /* */"}, "not closed"),
        ({"filter_expression": "-- later"}, "is empty"),
        ({"filter_expression": "a = '${x}'"}, "${"),
        ({"filter_expression": "a = 'x\ny'"}, "line break"),
        ({"filter_expression": "a = :since"}, "parameter"),
        ({"filter_expression": "a > avg(a)"}, "aggregate"),
        ({"filter_expression": "rand /**/ () < 0.1"}, "uses rand"),
        ({"filter_expression": "a < TIMESTAMP 'now'"}, "clock"),
        ({"filter_expression": "`rand`() < 0.1"}, "uses rand"),
        ({"filter_expression": "system.builtin.rand() < 0.1"}, "uses rand"),
        ({"filter_expression": "a OR`system` . `BUILTIN`.`uuid` () < 'a'"}, "uses uuid"),
        ({"filter_expression": "a < builtin.now()"}, "clock"),
        ({"filter_expression": "a < timestamp('now')"}, "clock"),
        ({"filter_expression": "a < to_date('today')"}, "clock"),
        ({"select_columns": "id, ID"}, "twice"),
        (query("SELECT 1; SELECT 2"), "several statements"),
        (query("WITH q AS (SELECT 1) INSERT INTO x SELECT * FROM q"), "not one query"),
        (query("SELECT * FROM raw LIMIT 5"), "no ORDER BY"),
        (query("SELECT * FROM raw TABLESAMPLE (5 PERCENT)"), "TABLESAMPLE"),
        (query("SELECT * FROM IDENTIFIER('main.s.t')"), "not a table's name"),
        (query("SELECT * FROM t_quarantine"), "which this load writes"),
        (query("SELECT * FROM {{ table_ref:bronze.nope }}"), "none of the project's"),
        (query("SELECT * FROM `{{ table_ref:bronze.t }}`"), "outside quotes"),
        (query("SELECT * FROM {{ ref('raw') }}"), "template"),
        ({"source": "main.s.t"}, "itself"),
        (query("SELECT * FROM {{ table_ref:bronze.t }}"), "no layer"),
    ],
)
def test_a_source_or_filter_that_cannot_be_trusted_is_refused(project, keys, why):
    run = render(project, keys)
    found = run.finding("bad-source")
    assert (run.code, why in found["message"] + found["suggestion"]) == (1, True), found
    assert found["source"].startswith("t.ingestion.yaml:")


def test_a_choice_among_tied_rows_is_a_warning(project):
    run = render(project, query("SELECT * FROM raw QUALIFY row_number() OVER (PARTITION BY id ORDER BY at) = 1"))
    assert (run.code, "ROW_NUMBER" in run.finding("bad-source")["message"]) == (0, True)


def test_catalogs_are_renamed_once_and_only_in_names(project):
    project.environment(catalogs={"main": "lake", "lake": "other"})
    project.write("raw.ingestion.yaml", {"target": {"catalog": "main", "schema": "b", "table": "raw"}})
    text = "SELECT Main.x.y.id, main.f.g(1), 'main.x.y' FROM {{ table_ref:bronze.raw }}, `main`.x.y, x.z, samples.a.b"
    assert (
        "(SELECT `lake`.`x`.`y`.id, `lake`.`f`.`g`(1), 'main.x.y' "
        "FROM `lake`.`b`.`raw`, `lake`.`x`.`y`, `lake`.`x`.`z`, `samples`.`a`.`b`)"
    ) in first(render(project, query(text)))


@pytest.mark.parametrize(
    ("default", "own", "verb"),
    [("overwrite", None, "OVERWRITE"), ({"bronze": "overwrite"}, None, "OVERWRITE"), ("overwrite", "append", "INTO")],
)
def test_the_projects_default_mode_counts(project, default, own, verb):
    project.write("project.yaml", {"defaults": {"mode": default}})
    assert first(render(project, {"mode": own})).startswith(f"INSERT {verb} ")


@pytest.mark.parametrize(("columns", "codes"), [(["id"], []), (["id", "home"], ["quarantine-pii"])])
def test_personal_data_is_quarantined_only_if_it_is_selected(project, columns, codes):
    annotations = {"columns": {"home.email": {"pii": True}}}
    assert render(project, {"select_columns": columns, "annotations": annotations}).codes == codes


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="ContractForge's sample projects are not in ../shared/samples")
def test_half_of_the_samples_render(project):
    bundles = sorted(SAMPLES.glob("*/contracts/databricks/*/*/*.ingestion.yaml"))
    runs = {each.parent.name: project.json("render", each, "--as", "quarantine") for each in bundles}
    assert {name for name, run in runs.items() if run.code} == {
        *("bronze_usgs_geojson", "silver_usgs_events", "silver_movie_ratings", "gold_movie_feature_summary")
    }
    assert len(runs) == 8


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("raw.annotations.yaml", {"columns": {"email": {"pii": True}}}),
        ("raw.access.yaml", {"row_filters": [{"function": "main.s.f", "columns": ["a"]}]}),
    ],
)
def test_the_script_creates_no_table_of_raw_rows_in_a_project_that_protects_anything(project, name, content):
    place = {"catalog": "main", "schema": "s"}
    load = {"source": {"table": "main.s.raw"}, "quality_rules": {"not_null": ["id"]}}
    project.write("project.yaml", {"name": "p"})
    project.write("t.ingestion.yaml", {"target": place | {"table": "t"}} | load)
    assert "\nCREATE TABLE" in project.run("render", "contracts/t", "--as", "quarantine").out
    project.write(name, {"target": place | {"table": "raw"}} | content)
    script = project.run("render", "contracts/t", "--as", "quarantine").out
    assert ("\nCREATE TABLE" in script, "\n-- Once, beforehand: CREATE TABLE" in script) == (False, True)


@pytest.mark.parametrize(("source", "declared"), CASTS)
def test_a_value_that_its_cast_would_alter_is_quarantined(project, source, declared):
    with Sandbox.open(None) as sandbox:
        check_casts(project, lambda sql: sandbox.run_script(sql).rows, "main", "s", source, declared)


def test_a_nested_column_is_copied_with_no_cast_and_a_warning(project):
    project.write("t.quality.yaml", {"columns": {"a": {"type": "array<int>"}}})
    run = render(project, {})
    assert ("try_cast" in first(run), "no cast" in run.findings("not-rendered")[0]["message"]) == (False, True)


def test_a_default_that_is_not_read_is_a_warning(project):
    project.write("project.yaml", {"defaults": {"on_quality_fail": "warn"}})
    run = render(project, {})
    assert (run.code, run.finding("not-rendered")["source"][:12]) == (0, "project.yaml")
    assert render(project, {"on_quality_fail": "fail"}).codes == []


def test_one_bundle_of_no_project_creates_no_table_of_raw_rows(project):
    render(project, {})
    scripts = [project.run("render", path, "--as", "quarantine").out for path in ("contracts", "contracts/t")]
    assert ["\nCREATE TABLE" in script for script in scripts] == [True, False]


def write_loads(project, **loads):
    for prefix, (table, source) in loads.items():
        project.write(f"{prefix}.ingestion.yaml", HEAD.replace("table: t", f"table: {table}") + f"source: {source}")


def written(run):
    return [each["securable"].removeprefix("main.s.") for each in run.json["statements"][::2]]


def test_a_load_comes_after_those_whose_tables_it_reads(project):
    write_loads(project, a=("a", "b_quarantine"), b=("b", "{type: sql, query: SELECT * FROM c}"), c=("c", "raw"))
    run = project.json("render", "--as", "quarantine")
    assert (written(run), run.codes) == (["c", "b", "a"], [])
    write_loads(project, c=("c", "a"))
    run = project.json("render", "--as", "quarantine")
    assert (written(run), "circle" in run.finding("bad-source")["message"]) == (["a", "c", "b"], True)


@pytest.mark.parametrize("path", ["contracts", "contracts/eu", "contracts/z"])
@pytest.mark.parametrize("table", ["t_eu", "t_eu_quarantine"])
def test_no_other_load_writes_a_quarantine_table(project, table, path):
    write_loads(project, eu=("t", "raw"), us=("t", "raw"), z=(table, "raw"))
    run = project.json("render", path, "--as", "quarantine")
    assert (run.code, "both write main.s.t_eu_quarantine" in run.findings("not-rendered")[0]["message"]) == (1, True)

"""Public dbt and ODCS files, which are not part of this repository. See docs/testing.md."""

from pathlib import Path

import pytest

from tests.support.paths import SAMPLES

pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="The sample files are not in ../shared/samples")

ESTATE = """
CREATE GROUP analysts; CREATE GROUP support; CREATE GROUP etl;
CREATE CATALOG main; CREATE SCHEMA main.analytics; CREATE SCHEMA main.analytics_gold; CREATE SCHEMA main.security;
CREATE FUNCTION main.security.mask_email(v STRING, region STRING, word STRING) RETURNS STRING RETURN word;
CREATE FUNCTION main.analytics_gold.region_filter(region STRING) RETURNS BOOLEAN RETURN region = 'eu';
CREATE TABLE main.analytics_gold.dim_customers (id BIGINT, email STRING, phone STRING, region STRING, age INT);
CREATE TABLE main.analytics.orders_v1 (id BIGINT); CREATE TABLE main.analytics.orders_v2 (id BIGINT);
CREATE VIEW main.analytics.customers_view AS SELECT id FROM main.analytics_gold.dim_customers
"""


@pytest.mark.parametrize(
    "path", sorted([*SAMPLES.glob("dbt/*/*"), *SAMPLES.glob("odcs/*/*")]), ids=lambda path: "/".join(path.parts[-2:])
)
def test_each_file_imports_to_valid_contracts_or_is_refused(project, path):
    source = path.parent.parent.name
    flags = ["--sources"] if source == "dbt" else ["--catalog", "c", "--schema", "s"]
    flags += ["--server", "production"] * ("two-servers" in path.name)
    run = project.json("import", "--from", source, path, "--out", "contracts", *flags)
    if path.name == "manifest.json" or path.name.endswith(".odcs.yaml"):
        assert (run.code, project.json("validate").codes) == (0, [])
        assert project.json("import", "--from", source, path, "--out", "contracts", "--check", *flags).code == 0
    else:
        assert (run.code, len(run.codes), Path("contracts").exists()) == (1, 1, False)


def test_the_generated_manifest_goes_on_to_an_empty_plan(project):
    sandbox = ["--sandbox", "s.duckdb"]
    assert project.run("sandbox", "sql", *sandbox, ESTATE).code == 0
    manifest = SAMPLES / "dbt/generated/manifest.json"
    assert project.json("import", "--from", "dbt", manifest, "--out", "contracts").code == 0
    planned = project.converge(*sandbox)
    assert {kind for _, kind, *_ in planned.changes} == {"comment", "tag", "grant", "mask", "row_filter"}
    assert project.json("drift", "--dbt", manifest, *sandbox).code == 0
    assert project.json("check", *sandbox).code == 0

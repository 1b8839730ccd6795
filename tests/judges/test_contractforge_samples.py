"""Two real ContractForge projects, which are not part of this repository. See docs/testing.md."""

import json
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.support.paths import SAMPLES
from tests.support.served import serving

pytestmark = pytest.mark.skipif(
    not SAMPLES.is_dir(), reason="ContractForge's sample projects are not in ../shared/samples"
)


def governance_in(project):
    def rows(view):
        query = f"SELECT * FROM workspace.information_schema.{view}"
        for row in project.json("sandbox", "sql", "--sandbox", "s.duckdb", query).json:
            schema = row.get("table_schema") or row["schema_name"]
            if schema != "information_schema":
                table = found[f"workspace.{schema}.{row['table_name']}"]
                yield table["columns"][row["column_name"]] if "column_name" in row else table, row

    found = defaultdict(lambda: {"tags": {}, "columns": defaultdict(lambda: {"tags": {}})})
    for holder, row in (*rows("tables"), *rows("columns")):
        holder["comment"] = row["comment"]
    for holder, row in (*rows("table_tags"), *rows("column_tags")):
        holder["tags"][row["tag_name"]] = row["tag_value"]
    return found


@pytest.mark.parametrize("served", [False, True], ids=["sandbox-flag", "sandbox-serve"])
@pytest.mark.parametrize("name", ["usgs", "movies"])
def test_a_sample_reaches_exactly_what_contractforge_renders(project, monkeypatch, name, served):
    validated = project.json("validate", SAMPLES / name)
    assert (validated.code, validated.codes) == (0, [])
    assert project.run("sandbox", "sql", "--sandbox", "s.duckdb", "--file", SAMPLES / f"{name}.tables.sql").code == 0

    monkeypatch.delenv("DATABRICKS_AUTH_TYPE")  # given a token alone, the reconciler itself picks `pat`
    flags = [] if served else ["--sandbox", "s.duckdb"]
    with serving("s.duckdb", monkeypatch, "--log", "requests.log") if served else nullcontext():
        assert project.plan(SAMPLES / name, *flags).codes == []
        assert project.apply(*flags).code == 0
        assert project.plan(SAMPLES / name, *flags).changes == []
        assert governance_in(project) == json.loads((SAMPLES / f"{name}.expected.json").read_text())
    if served:
        logged = [json.loads(line) for line in Path("requests.log").read_text().splitlines()]
        assert sum(entry.get("statement", "").startswith("COMMENT ON TABLE") for entry in logged) == 4

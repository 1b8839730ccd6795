"""Bundles, project defaults and environments."""

import pytest

from reconciler.contracts import load
from reconciler.model.state import TagId
from tests.support.bench import MASK, grant

TARGET = {"catalog": "main", "schema": "s", "table": "t"}


def names(project, *arguments):
    run = project.json("validate", *arguments)
    assert run.code == 0, run.out
    return [bundle["securable"] for bundle in run.json["bundles"]]


def statements(project, *arguments):
    return [each["statement"] for each in project.json("render", *arguments).json["statements"]]


def two_environments(project, **prod):
    environments = {"dev": "envs/dev.environment.yaml", "prod": "envs/prod.environment.yaml"}
    project.write("project.yaml", {"default_environment": "dev", "environments": environments})
    project.write("envs/dev.environment.yaml", {"name": "development"})
    project.write("envs/prod.environment.yaml", {"environment": {"parameters": {"reconciler": prod}}})


def test_single_file_mode_means_the_same_as_a_bundle(project):
    sections = {"annotations": {"table": {"description": "d"}}, "access": {"column_masks": [MASK]}}
    project.contract(**sections)
    apart = statements(project)
    project.contract()
    project.write("t.ingestion.yaml", {"target": TARGET, **sections})
    assert statements(project) == apart
    assert len(apart) == 2


def test_a_section_inline_and_in_a_file_names_both(project):
    project.contract(access={"grants": []})
    project.write("t.ingestion.yaml", {"target": TARGET, "access": {"grants": []}})
    message = project.json("validate").finding("duplicate-section")["message"]
    assert "t.ingestion.yaml" in message
    assert "t.access.yaml" in message


def test_two_files_of_one_kind(project):
    project.contract(access={"grants": []})
    project.write("t.access.yml", {"grants": []})
    assert project.json("validate").codes == ["duplicate-section"]


@pytest.mark.parametrize("path", ["contracts", "contracts/a", "contracts/a/t"])
def test_two_bundles_for_one_table_are_found_from_any_path(project, path):
    project.write("project.yaml", "name: p")
    project.write("a/t.access.yaml", {"target": TARGET, "grants": []})
    project.write("b/u.annotations.yaml", {"target": {**TARGET, "table": "T"}})
    finding = project.json("validate", path).finding("duplicate-table")
    assert finding["source"].startswith("b/u.annotations.yaml:")
    assert "a/t.access.yaml" in finding["message"]


def test_a_bundle_outside_the_path_is_not_judged(project):
    project.write("project.yaml", "name: p")
    project.contract("t")
    project.contract("u", access="nonsense: [")
    assert project.run("validate-bundle", "contracts/t").code == 0
    assert names(project, "contracts/t", "contracts/t.ingestion.yaml") == ["main.s.t"]


def test_companions_name_the_table_between_them(project):
    project.write("t.annotations.yaml", {"target": {"catalog": "Main", "table": "t"}})
    project.write("t.access.yaml", {"target": {"schema": "s", "table": "T"}})
    assert names(project) == ["main.s.t"]


def test_a_bundle_that_names_no_table(project):
    project.write("t.access.yaml", {"target": {"table": "t"}})
    assert "catalog or schema" in project.json("validate").finding("no-target")["message"]


@pytest.mark.parametrize("path", ["nowhere", "contracts", "contracts/notes.txt", "x" * 5000])
def test_a_path_with_no_contracts_is_an_error(project, path):
    project.write("notes.txt", "")
    assert project.json("validate", path).codes == ["no-contracts"]


def test_a_linked_folder_is_read_once(project):
    project.write("../elsewhere/t.annotations.yaml", {"target": TARGET})
    (project.folder / "contracts").mkdir(exist_ok=True)
    (project.folder / "contracts/linked").symlink_to(project.folder / "elsewhere")
    (project.folder / "contracts/loop").symlink_to(project.folder / "contracts")
    assert names(project) == ["main.s.t"]


def test_the_schema_comes_from_the_layer_then_default_then_schema(project):
    defaults = {"catalog": "c", "schema": "last", "schemas": {"bronze": "raw", "silver": "clean"}}
    project.write("a.ingestion.yaml", {"target": {"table": "a"}})
    project.write("b.ingestion.yaml", {"target": {"table": "b"}, "layer": "silver"})
    project.write("c.ingestion.yaml", {"target": {"table": "c"}, "layer": "gold"})
    project.write("d.ingestion.yaml", {"target": {"table": "d", "schema": "own"}})
    project.write("project.yaml", {"defaults": defaults})
    assert names(project) == ["c.clean.b", "c.last.c", "c.own.d", "c.raw.a"]
    defaults["schemas"]["default"] = "misc"
    defaults["adapters"] = {"databricks": {"catalog": "workspace"}}
    project.write("project.yaml", {"defaults": defaults})
    project.write("databricks/e.ingestion.yaml", {"target": {"table": "e"}})
    assert names(project) == ["c.clean.b", "c.misc.c", "c.own.d", "c.raw.a", "workspace.raw.e"]


def test_defaults_fill_in_key_by_key(project):
    project.write(
        "project.yaml",
        """
        defaults:
          annotations:
            table: {description: Default., tags: {domain: sales, tier: low, old: x, alias_1: y}}
          operations: {ownership: {support_group: platform, steward: s}, alert_on_failure: yes}
        """,
    )
    project.contract(annotations={"table": {"tags": {"tier": "high"}, "remove_tags": "old", "aliases": "own"}})
    project.write("t.operations.yaml", "steward: own\nownership: {}\noperations: {freshness_sla_minutes: 60}")
    (table,) = load(["contracts"]).objects
    tags = {tag.key: declared.value for tag, declared in table.annotations.tags.items()}
    assert tags == {"domain": "sales", "tier": "high", "old": None, "alias_1": "own"}
    assert str(table.annotations.tags[TagId(None, "domain")].source) == "project.yaml:3"
    assert project.json("validate").json["bundles"][0]["operations"] == {
        "support_group": "platform",
        "steward": "own",
        "alert_on_failure": True,
        "freshness_sla_minutes": 60,
    }


def test_a_bad_default_is_reported_once_where_it_stands(project):
    project.write("project.yaml", "defaults:\n  annotations: {table: {tags: {a-b: c}}}")
    project.contract("t")
    project.contract("u")
    assert project.json("validate").finding("bad-tag")["source"] == "project.yaml:2"


def test_renames_reach_tables_functions_and_principals(project):
    two_environments(project, catalogs={"main": "Prod_Main"}, principals={"Analysts": "Prod-Analysts"})
    project.contract(access={"grants": [grant("analysts")], "column_masks": [MASK], "remove": {"grants": [grant("x")]}})
    assert statements(project, "--env", "prod") == [
        "REVOKE SELECT ON TABLE `prod_main`.`s`.`t` FROM `x`",
        "ALTER TABLE `prod_main`.`s`.`t` ALTER COLUMN `email` SET MASK `prod_main`.`s`.`hide`",
        "GRANT SELECT ON TABLE `prod_main`.`s`.`t` TO `Prod-Analysts`",
    ]
    assert names(project) == ["main.s.t"]


def test_once_catalogs_are_renamed_an_unlisted_one_is_an_error(project):
    two_environments(project, catalogs={"main": "prod_main"})
    project.contract(access={"column_masks": [{**MASK, "function": "dev.s.f"}]})
    assert project.json("validate", "--env", "prod").finding("unlisted-catalog")["source"] == "t.access.yaml:3"


def test_only_in_limits_a_file_or_a_grant(project):
    two_environments(project)
    project.contract(
        annotations={"only_in": "development", "table": {"description": "d"}},
        access={"grants": [grant("a", only_in=["prod"])]},
    )
    assert [each.split()[0] for each in statements(project)] == ["COMMENT"]
    assert [each.split()[0] for each in statements(project, "--env", "prod")] == ["GRANT"]


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("t.access.yaml", {"only_in": ["prd"]}, "unknown-environment"),
        ("t.ingestion.yaml", {"target": TARGET, "only_in": ["dev"]}, "unknown-key"),
        ("t.ingestion.yaml", {"target": TARGET, "quality_rule": {}}, "unknown-key"),
        ("t.operations.yaml", {"operations": {"criticality": "high"}}, "unknown-key"),
        ("t.operations.yaml", {"freshness_sla_minutes": "a day"}, "bad-value"),
        ("envs/prod.environment.yaml", {"access": {"grants": []}}, "unknown-key"),
        ("envs/prod.environment.yaml", {"parameters": {"reconciller": {}}}, "unknown-key"),
        ("envs/prod.environment.yaml", {"parameters": {"reconciler": {"host": "https://x.invalid"}}}, "unknown-key"),
        ("envs/prod.environment.yaml", {"parameters": {"reconciler": {}, "catalogs": {}}}, "unknown-key"),
        ("envs/dev.environment.yaml", {"parameters": {"reconciler": {"sandbox": {"seed": "x"}}}}, "unreadable-file"),
        ("project.yaml", {"defaults": {"grants": []}}, "unknown-key"),
        ("envs/dev.environment.yaml", {"adapter": "sandbx"}, "bad-value"),
        ("envs/dev.environment.yaml", {"adapter": "snowflake"}, "bad-value"),
        ("project.yaml", {"enviroments": {}}, "unknown-key"),
        ("project.yaml", {"default_environment": "dev"}, "unknown-environment"),
        ("project.yaml", {"environments": {"dev": "missing.yaml"}}, "unreadable-file"),
        ("project.yaml", {"defaults": {"access": {"grants": []}}}, "unknown-key"),
    ],
)
def test_a_bad_project(project, name, content, code):
    two_environments(project)
    project.contract()
    project.write(name, content)
    run = project.json("validate")
    assert (run.code, run.codes) == (1, [code])
    assert run.finding(code)["source"].startswith(name)


def test_an_unknown_environment_suggests_a_known_one(project):
    two_environments(project)
    project.contract()
    assert (
        project.json("validate", "--env", "prd").finding("unknown-environment")["suggestion"] == "Did you mean 'prod'?"
    )


def test_an_empty_environment_name_is_not_the_default(project):
    two_environments(project)
    project.contract(access={"only_in": "dev"})
    assert project.json("validate", "--env", "").codes == ["unknown-environment"]


def test_a_misspelt_layer_is_a_warning(project):
    project.write("project.yaml", {"defaults": {"catalog": "c", "schemas": {"silver": "clean", "default": "misc"}}})
    project.write("t.ingestion.yaml", {"target": {"table": "t"}, "layer": "sliver"})
    assert project.json("validate").finding("bad-value")["suggestion"] == "Did you mean 'silver'?"


def test_a_bundles_own_environment_comes_last_and_a_run_has_only_one(project):
    project.contract("t")
    project.write("t.environment.yaml", {"name": "own", "parameters": {"reconciler": {"catalogs": {"main": "mine"}}}})
    assert names(project) == names(project, "--env", "own") == ["mine.s.t"]
    project.contract("u")
    assert project.json("validate").codes == ["mixed-environments"]
    two_environments(project)
    assert names(project) == ["main.s.t", "main.s.u"]


def test_another_platforms_bundles_are_skipped_only_if_the_project_has_that_platform(project):
    project.contract()
    project.write("aws/x.annotations.yaml", {"target": {**TARGET, "table": "x"}})
    project.write("project.yaml", "name: p")
    assert names(project) == ["main.s.t", "main.s.x"]
    project.write("project.yaml", {"environments": {"amazon": "e.yaml"}})
    project.write("e.yaml", {"adapter": "aws", "anything": "goes"})
    assert names(project) == ["main.s.t"]
    assert project.json("validate").finding("other-platform")["level"] == "note"


def test_metadata_is_kept_and_odd_versions_are_warnings(project):
    project.contract(annotations="_metadata: {contract_version: 1.0.0}", access="_metadata: {contract_version: 1.10}")
    run = project.json("validate")
    assert (run.code, run.codes) == (0, ["contract-version"] * 2)
    assert run.json["bundles"][0]["metadata"]["access"] == {"contract_version": "1.10"}


def test_applies_to_gets_a_note(project):
    project.contract(access={"column_masks": [{**MASK, "applies_to": {"principals": ["analysts"]}}]})
    assert project.json("validate").finding("applies-to")["level"] == "note"


def test_only_in_picks_one_mask_filter_and_policy_for_each_environment(project):
    project.write("project.yaml", {"environments": {each: f"{each}.environment.yaml" for each in ("dev", "prod")}})
    access = {"column_masks": [], "row_filters": [], "policies": []}
    for each in ("dev", "prod"):
        project.write(f"{each}.environment.yaml", {"name": each})
        own = {"function": f"main.s.for_{each}", "only_in": each}
        access["column_masks"].append(own | {"column": "email"})
        access["row_filters"].append(dict(own))
        access["policies"].append(own | {"name": "p", "type": "row_filter", "to": ["eng"]})
    project.contract(access=access)
    out = project.run("render", "--env", "dev").out
    assert (out.count("for_dev"), out.count("for_prod")) == (3, 0)
    project.contract(access={"column_masks": {"email": {"function": "main.s.f", "only_in": "prd"}}})
    assert project.json("validate", "--env", "dev").codes == ["unknown-environment"]

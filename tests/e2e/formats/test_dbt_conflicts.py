"""`--dbt` on validate, plan and drift."""

import pytest

from tests.support.bench import FILTER, MASK, RESTRICTED, SET_MASK, grant, policy
from tests.support.manifests import macro, model, write_manifest

KEPT = {"incremental_apply_config_changes": False, "full_refresh": False}
MASKED, FILTERED = {"column_masks": [MASK]}, {"row_filters": [FILTER]}
SAME_MASK = {"Email": {"column_mask": {"function": "`hide`"}}}


def hooked(sql):
    return model(**KEPT, **{"post-hook": [{"sql": sql}]})


def conflicts(project, *nodes, command="validate"):
    run = project.json(command, "--dbt", write_manifest(*nodes))
    found = run.findings("dbt-conflict")
    if command == "validate":
        assert run.code == any(each["level"] == "error" for each in found)
    return [(each["level"], f"{each['message']} {each['suggestion']}") for each in found]


@pytest.mark.parametrize(
    ("access", "node", "level", "words"),
    [
        (MASKED, model(), "error", "incremental_apply_config_changes: false"),
        (FILTERED, model(), "error", "incremental_apply_config_changes: false"),
        (MASKED, model(incremental_apply_config_changes="False"), None, ""),
        (FILTERED, model(**KEPT), None, ""),
        (FILTERED, model(incremental_apply_config_changes=False), "warning", "--full-refresh"),
        (FILTERED, model(**KEPT | {"full_refresh": True}), "error", "full_refresh: false"),
        (MASKED, model(materialized="table"), None, ""),
        (FILTERED, model(materialized="table"), "error", "Make the model incremental"),
        (FILTERED, model(materialized="streaming_table"), "error", "on_configuration_change"),
        (MASKED, model(materialized="own"), "error", "may take the mask"),
        (MASKED, model(columns=SAME_MASK), "note", "the same mask"),
        (MASKED, model(columns={"email": {"column_mask": {"function": "initial"}}}), "error", "main.s.initial"),
        (FILTERED, model(row_filter={"function": "only_us", "columns": "REGION"}), "note", "the same row filter"),
        (FILTERED, model(row_filter={"function": "only_us", "columns": ["id"]}), "error", "replaces"),
        (MASKED | {"mode": "validate_only"}, model(), "error", "takes the mask"),
        (MASKED | {"mode": "validate_only"}, model(columns=SAME_MASK), None, ""),
        ({"column_masks": [MASK | {"column": "phone"}]}, model(), "warning", "mask on 'phone'"),
        ({"remove": {"column_masks": ["email"]}}, model(columns=SAME_MASK), "warning", "the contract removes"),
        ({"grants": [grant("eng")]}, model(grants={"select": ["ENG"]}), "note", "the same grants"),
        ({"grants": [grant("eng")]}, model(grants={"select": []}), "warning", "revokes SELECT from eng"),
        ({"grants": []}, model(grants={"all privileges": "eng"}), "error", "email has no mask"),
        ({"grants": [grant("eng", expires="2999-01-01")]}, model(grants={"select": "eng"}), "error", "SELECT to eng"),
        ({"grants": []} | MASKED, model(grants={"select": "eng"}, **KEPT), "warning", "grants SELECT to eng"),
        ({"grants": [], "mode": "validate_only"}, model(grants={"select": "eng"}), "error", "SELECT to eng"),
        ({"grants": [grant("eng")], "mode": "validate_only"}, model(grants={"select": "eng"}), None, ""),
        ({}, model(grants={"select": "eng", "manage": "x"}), "error", "SELECT to eng, MANAGE to x"),
        ({}, model(columns=SAME_MASK, grants={"select": "eng"}), None, ""),
        ({"policies": [policy(match={"pii": "true"})]}, model(grants={"select": "eng"}), None, ""),
        ({"policies": [policy(match={"pii": "true"}, to=["x"])]}, model(grants={"select": "eng"}), "error", "no mask"),
        (MASKED, model(**KEPT, use_safer_relation_operations=True), None, ""),
        (MASKED, model(incremental_apply_config_changes=False, file_format="parquet"), "warning", "--full-refresh"),
        (
            MASKED,
            model(columns=SAME_MASK, materialized="materialized_view", full_refresh=True),
            "error",
            "false on the model, or use",
        ),
        (MASKED, hooked("alter table {{ this }} alter column email drop mask"), "error", "changing its masks"),
        (MASKED, hooked("optimize {{ this }} zorder by (subnet_mask)"), None, ""),
        (
            MASKED,
            hooked("{# no mask here #} delete from t where mask(a) < {% if x %}{{ var('n') }}{% endif %}"),
            None,
            "",
        ),
        ({}, hooked("alter table {{ this }} unset tags ('wip')"), "warning", "may write tags"),
        (MASKED, hooked("{{ var('tidy') }}"), "warning", "may write masks and tags"),
        ({}, hooked("GRANT SELECT ON {{ this }} TO x"), "error", "changing its grants"),
        ({}, hooked("alter table {{ this }} alter column email unset tags ('pii')"), "error", "changing its tags"),
        ({"grants": []}, model(), None, ""),
        ({"grants": []}, model(materialized="view"), "warning", "loses its grants and tags"),
        ({}, model(columns={"email": {"databricks_tags": {"pii": True}}}), "warning", "pii=True on email"),
        ({}, model(columns={"email": {"databricks_tags": {"sensitivity": "public"}}}), "error", "lowers a PII class"),
        (
            {"policies": [policy(match={"pii": "true"})]},
            model(columns={"email": {"databricks_tags": {"pii": True}}}),
            "error",
            "may lift a policy",
        ),
    ],
)
def test_each_conflict_has_its_level_and_the_setting_that_ends_it(project, access, node, level, words):
    project.contract(annotations=RESTRICTED, access=access or None)
    assert [(found, words in text) for found, text in conflicts(project, node)] == [(level, True)] * bool(level)


@pytest.mark.parametrize(
    "setting",
    [
        {"file_format": "parquet"},
        {"use_safer_relation_operations": "false"},
        {"use_safer_relation_operations": True, "materialized": "incremental", "full_refresh": True},
    ],
)
def test_a_table_that_is_made_anew_loses_its_masks_and_the_tags_that_policies_match(project, setting):
    node = model(**{"materialized": "table"} | setting)
    project.contract(annotations=RESTRICTED, access=MASKED)
    assert [(level, next(iter(setting)) in text) for level, text in conflicts(project, node)] == [
        ("error", True),
        ("warning", True),
    ]
    project.contract(annotations=RESTRICTED)
    project.declare("schema", policies=[policy(match={"pii": "true"})])
    assert [level for level, _ in conflicts(project, node)] == ["error"]


def test_comments_and_constraints_conflict_only_if_both_write_them(project):
    project.contract(annotations={"table": {"description": "Ours."}})
    project.write("t.quality.yaml", {"constraints": True, "not_null": ["id"]})
    assert conflicts(project, model(fields={"description": "Theirs."})) == []
    found = conflicts(project, model(persist_docs={"relation": True}, contract={"enforced": True}))
    assert ["persist_docs" in found[0][1], "drops the constraints" in found[1][1]] == [True, True]


def test_a_hook_is_followed_into_the_macros_that_it_calls(project):
    project.contract(access={"grants": []})
    node = hooked("{% if execute %}{{ shop.tidy() }}{% endif %}")
    macros = macro("tidy", "{{ adapter.dispatch('share')() }} {{ tidy() }}"), macro("default__share", "REVOKE ALL")
    assert "hook that may write grants" in conflicts(project, node, *macros)[0][1]


def test_a_class_from_a_rule_and_a_grant_from_a_glob_count_offline(project):
    project.contract(access=MASKED)
    project.write("pii.classify.yaml", {"rules": [{"columns": ["main.*.*.e*"], "pii": {"sensitivity": "restricted"}}]})
    project.write("all.grants.yaml", {"tables": ["main.s.*"], "grants": [grant("eng")]})
    found = conflicts(project, model(), model("other", grants={"select": []}))
    assert [level for level, _ in found] == ["error", "warning"]
    assert "main.s.other" in found[1][1]
    cleared = model(columns={"email": {"databricks_tags": {"pii": False}}}, **KEPT)
    assert "lowers a PII class" in conflicts(project, cleared)[0][1]


def test_a_manifest_for_another_target_is_no_all_clear(project):
    project.contract(annotations=RESTRICTED, access=MASKED)
    project.environment(catalogs={"main": "prod"})
    assert project.json("validate", "--dbt", write_manifest(model())).codes == ["not-checked"]
    assert conflicts(project, model(fields={"database": "PROD"}))[0][0] == "error"


def test_a_plan_with_a_conflict_that_exposes_pii_is_not_applied(bench):
    bench.contract(annotations=RESTRICTED, access=MASKED | {"grants": [grant("analysts")]})
    assert bench.plan("--dbt", write_manifest(model()), "--detailed-exitcode").code == 3
    assert (bench.apply().codes, bench.writes) == (["dbt-conflict"], [])
    assert bench.plan("--dbt", write_manifest(model(**KEPT)), "--detailed-exitcode").code == 2
    assert bench.apply().code == 0
    assert bench.json("drift", "--dbt", write_manifest(model(**KEPT))).code == 0
    assert bench.json("drift", "--dbt", write_manifest(model()), "--fail-on", "error").code == 2


@pytest.mark.parametrize("command", ["plan", "drift"])
def test_masks_and_classes_that_only_the_catalog_has_count(bench, command):
    bench.sql(SET_MASK + "ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('pii' = 'true')")
    bench.contract(annotations={"table": {"description": "d"}})
    assert conflicts(bench, model()) == []
    assert [level for level, _ in conflicts(bench, model(), command=command)] == ["error"]

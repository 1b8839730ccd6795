"""What a plan holds, and what it refuses to hold."""

import pytest

from tests.support.bench import BOT, FILTER, MASK, SET_MASK, grant
from tests.support.relay import http_error

HIDE = {"function": "main.s.hide", "using_columns": []}


def lanes(run):
    return {change["key"] or change["kind"]: change["lane"] for change in run.json["changes"]}


def test_a_change_has_the_documented_fields(bench):
    bench.contract(access={"column_masks": [MASK]})
    planned = bench.plan().json
    assert planned["changes"] == [
        {
            "kind": "mask",
            "action": "add",
            "securable_type": "table",
            "securable": "main.s.t",
            "column": "email",
            "key": None,
            "before": None,
            "after": HIDE,
            "lane": "elevated",
            "origin": "contract",
            "enforced": True,
            "source": "t.access.yaml:2",
            "level": "error",
            "reason": None,
            "held": None,
        }
    ]
    assert planned["inputs"] == {"paths": ["contracts"], "base": None, "commit": None, "project": "contracts"}
    assert planned == bench.saved
    assert bench.writes == []


def test_detailed_exit_codes(bench):
    bench.contract(annotations={"table": {"description": "d"}})
    assert (bench.plan().code, bench.plan("--detailed-exitcode", "--adapter", "databricks").code) == (0, 2)
    bench.apply()
    assert bench.plan("--detailed-exitcode").code == 0


def test_pii_aliases_and_deprecation_become_tags(bench):
    bench.contract(
        annotations="""
        table:
          aliases: clients | buyers
          deprecated: {since: 2026-01-01, replacement: main.s.u, removal_date: 2027-01-01}
        columns:
          email: {pii: {type: email, sensitivity: restricted}}
          phone: {pii: true, tags: {sensitivity: confidential}}
          id: {pii: no}
        """
    )
    bench.converge()
    assert dict(bench.view("table_tags", "tag_name, tag_value")) == {
        "alias_1": "clients",
        "alias_2": "buyers",
        "deprecated": "true",
        "deprecated_since": "2026-01-01",
        "deprecated_replacement": "main.s.u",
        "deprecated_removal_date": "2027-01-01",
    }
    assert bench.view("column_tags", "column_name, tag_name, tag_value") == {
        (column, key, value)
        for column, values in {
            "email": ("true", "email", "restricted"),
            "phone": ("true", "unknown", "confidential"),
            "id": ("false", "unknown", "internal"),
        }.items()
        for key, value in zip(("pii", "pii_type", "sensitivity"), values, strict=True)
    }


def test_a_description_is_cleared_only_by_empty_text(bench):
    bench.sql("ALTER TABLE main.s.t ALTER COLUMN id COMMENT 'a', email COMMENT 'b', phone COMMENT 'c  '")
    columns = {"id": {"description": ""}, "email": {"description": None}, "PHONE": {"description": "c\n"}}
    bench.contract(annotations={"columns": columns})
    assert bench.converge().changes == [("remove", "comment", "id", "a", None)]


def test_a_tables_column_comments_share_one_statement(bench):
    bench.contract(annotations={"columns": {"id": {"description": "a"}, "email": {"description": "b"}}})
    bench.converge()
    assert bench.writes == ["ALTER TABLE `main`.`s`.`t` ALTER COLUMN `email` COMMENT 'b', `id` COMMENT 'a'"]


@pytest.mark.parametrize("kind", ["MATERIALIZED VIEW", "STREAMING TABLE"])
def test_pipeline_tables_get_their_own_forms(bench, kind):
    body = "AS SELECT email, region FROM main.s.t" if kind == "MATERIALIZED VIEW" else "(email STRING, region STRING)"
    bench.sql(f"CREATE {kind} main.s.p {body}")
    described = {"description": "d", "tags": {"k": "v"}}
    bench.contract(
        "p",
        annotations={"table": described, "columns": {"email": described, "region": {"description": "e"}}},
        access={"grants": [grant("eng", "SELECT", "REFRESH")], "column_masks": [MASK], "row_filters": [FILTER]},
    )
    bench.converge()
    bench.contract(
        "p",
        annotations={"table": {"remove_tags": "k"}, "columns": {"email": {"remove_tags": "k"}}},
        access={"remove": {"column_masks": "email", "row_filter": True}},
    )
    bench.converge()
    altering = [statement for statement in bench.writes if statement.startswith("ALTER")]
    assert len(altering) == 8
    assert all(statement.startswith(f"ALTER {kind} ") for statement in altering)


def test_lanes(bench):
    bench.sql("CREATE GOVERNED TAG tier VALUES ('gold')")
    table = {"description": "d", "tags": {"domain": "x", "tier": "gold", "Sensitivity": "low"}}
    bench.contract(annotations={"table": table}, access={"grants": [grant("eng")], "column_masks": [MASK]})
    standard = {key for key, lane in lanes(bench.plan()).items() if lane == "standard"}
    assert standard == {"comment", "domain"}

    bench.environment(comments="elevated")
    assert lanes(bench.plan())["comment"] == "elevated"


def test_every_tag_is_elevated_when_governed_tags_cannot_be_listed(bench):
    bench.relay.on("tag-policies", http_error(403, "PERMISSION_DENIED"))
    bench.contract(annotations={"table": {"tags": {"domain": "x"}}})
    planned = bench.plan()
    assert lanes(planned) == {"domain": "elevated"}
    assert planned.findings("governed-tags-unknown")


def test_a_comment_on_a_view_is_elevated_because_it_takes_ownership(bench):
    bench.sql("CREATE VIEW main.s.v AS SELECT id FROM main.s.t")
    bench.contract("v", annotations={"table": {"description": "d", "tags": {"domain": "x"}}})
    assert lanes(bench.plan()) == {"comment": "elevated", "domain": "standard"}


@pytest.mark.parametrize(
    ("setup", "contract", "code", "said"),
    [
        ("", {"access": {"column_masks": [{**MASK, "function": "main.s.nope"}]}}, "unknown-function", "main.s.nope"),
        ("", {"access": {"column_masks": [{**MASK, "using_columns": "id"}]}}, "bad-signature", "given 2"),
        ("", {"access": {"row_filters": [{**FILTER, "function": "main.s.hide"}]}}, "bad-signature", "boolean"),
        ("", {"access": {"grants": [grant("eng", "REFRESH")]}}, "bad-privilege", "REFRESH"),
        ("CREATE GOVERNED TAG k VALUES ('gold')", {"annotations": "table: {tags: {k: glod}}"}, "bad-tag", "'gold'"),
        ("CREATE GOVERNED TAG k", {"annotations": "table: {tags: {k: v}}"}, "bad-tag", "key-only"),
        (
            f"ALTER TABLE main.s.t SET TAGS ({', '.join(f'{str(n)!r} = {str(n)!r}' for n in range(50))})",
            {"annotations": "table: {tags: {k: v}}"},
            "bad-tag",
            "limit of 50",
        ),
    ],
    ids=["function", "arity", "filter-type", "privilege", "governed-value", "governed-key-only", "tag-limit"],
)
def test_what_the_catalog_would_refuse_is_bad_input(bench, setup, contract, code, said):
    bench.sql(setup)
    bench.contract(**contract)
    planned = bench.plan()
    finding = planned.finding(code)
    assert (planned.code, planned.json["type"]) == (1, "error")
    assert said in finding["message"] + finding["suggestion"]
    assert finding["source"].startswith("t.a")
    assert not (bench.folder / "plan.json").exists()
    assert bench.run("drift").code == 1


@pytest.mark.parametrize(
    "access", [{"column_masks": [{**MASK, "column": "id"}]}, {"row_filters": [{**FILTER, "columns": ["id"]}]}]
)
def test_a_function_of_another_type_is_a_warning(bench, access):
    bench.contract(access=access)
    planned = bench.plan()
    assert (planned.code, planned.codes) == (0, ["type-mismatch"])


def test_a_slip_under_remove_is_not_in_sync(bench):
    bench.sql(SET_MASK + "GRANT SELECT ON TABLE main.s.t TO `analysts`")
    bench.contract(
        access={"remove": {"grants": [grant("anlysts"), grant("deleted")], "column_masks": ["emial", "gone"]}}
    )
    report = bench.json("drift")
    assert (report.code, sorted(report.codes)) == (2, ["missing-column", "unknown-principal"])


def test_a_dropped_function_under_a_mask_is_drift(bench):
    bench.sql(SET_MASK + "DROP FUNCTION main.s.hide")
    bench.contract(access={"column_masks": [MASK]})
    report = bench.json("drift", "--fail-on", "error")
    assert (report.code, report.codes) == (2, ["unknown-function"])


def test_an_unknown_principal_is_a_warning_and_its_grant_fails_alone(bench):
    bench.contract(access={"grants": [grant("anlysts"), grant("eng")]})
    planned = bench.plan()
    assert (planned.code, planned.finding("unknown-principal")["level"]) == (0, "warning")
    applied = bench.apply()
    assert (applied.code, applied.statuses) == (1, {("grant", "anlysts"): "failed", ("grant", "eng"): "done"})


@pytest.mark.parametrize("schema", ["main.s", "main.later", "later.s"])
def test_a_missing_table_or_column_is_a_finding_and_the_rest_goes_on(bench, schema):
    bench.contract(annotations={"columns": {"emial": {"description": "a"}, "id": {"description": "b"}}})
    bench.schema = schema
    bench.contract("later", annotations={"table": {"description": "d"}})
    planned = bench.converge()
    assert planned.changes == [("add", "comment", "id", None, "b")]
    assert planned.finding("missing-table")["securable"] == f"{schema}.later"
    assert planned.finding("missing-column")["suggestion"] == "Did you mean 'email'?"
    assert (bench.run("drift").code, bench.run("drift", "--fail-on", "error").code) == (2, 0)


@pytest.mark.parametrize(
    "protection",
    [
        {"column_masks": [{**MASK, "column": "ssn"}]},
        {"column_masks": [{"column": "email", "function": "main.s.hide_in_eu", "using_columns": ["ssn"]}]},
        {"row_filters": [{**FILTER, "columns": ["ssn"]}]},
    ],
)
def test_protection_that_waits_for_a_column_holds_grants_but_not_revokes(bench, protection):
    bench.sql("GRANT SELECT ON TABLE main.s.t TO `eng`")
    bench.contract(access={"revoke_unmanaged": True, "grants": [grant("analysts")], **protection})
    assert bench.converge().finding("missing-column")["level"] == "error"
    assert bench.grants() == set()
    bench.sql("ALTER TABLE main.s.t ADD COLUMN ssn STRING")
    bench.converge()
    assert bench.grants() == {("analysts", "SELECT")}


def test_only_what_is_declared_is_touched(bench):
    bench.sql(SET_MASK + "ALTER TABLE main.s.t SET ROW FILTER main.s.only_us ON (region)")
    bench.sql("GRANT SELECT ON TABLE main.s.t TO `eng`; ALTER TABLE main.s.t SET TAGS ('theirs' = '1')")
    bench.contract(annotations={"table": {"tags": {"ours": "1"}}})
    assert [finding["level"] for finding in bench.converge().findings("unmanaged")] == ["note"] * 4
    assert bench.run("drift").code == 0

    bench.contract(access={"revoke_unmanaged": True, "grants": [], "column_masks": [], "row_filters": []})
    assert bench.plan().changes == [("remove", "grant", "eng", "SELECT", None)]


def test_validate_only_is_reported_and_never_written(bench):
    bench.contract(access={"mode": "validate_only", "grants": [grant("eng")], "column_masks": [MASK]})
    assert [change["enforced"] for change in bench.converge().json["changes"]] == [False, False]
    assert (bench.writes, bench.run("drift").code) == ([], 2)


def test_ignore_leaves_a_file_out(bench):
    bench.sql("GRANT SELECT ON TABLE main.s.t TO `eng`")
    bench.contract(
        annotations={"policy": "ignore", "table": {"description": "d"}},
        access={"access_policy": {"mode": "ignore", "revoke_unmanaged": True}, "grants": []},
    )
    assert (bench.plan().changes, bench.run("drift").code) == ([], 0)
    assert "Nothing was checked" in bench.run("drift").out


@pytest.mark.parametrize(
    ("contract", "level"),
    [
        ({"annotations": {"table": {"description": "d"}}}, "warning"),
        ({"annotations": {"policy": "fail", "table": {"description": "d"}}}, "error"),
        ({"access": {"on_drift": "reconcile", "grants": [grant("eng")]}}, "warning"),
        ({"access": {"on_drift": "fail", "grants": [grant("eng")]}}, "error"),
        ({"access": {"on_drift": "warn", "row_filters": [FILTER]}}, "error"),
    ],
)
def test_the_level_of_drift_never_stops_its_repair(bench, contract, level):
    bench.contract(**contract)
    report = bench.json("drift")
    assert (report.code, report.json["type"], report.finding("drift")["level"]) == (2, "drift", level)
    assert bench.run("drift", "--fail-on", "error").code == (2 if level == "error" else 0)
    bench.converge()


def test_replacing_both_filter_and_mask_takes_two_plans(bench):
    bench.sql(SET_MASK + "ALTER TABLE main.s.t SET ROW FILTER main.s.only_eu ON (region)")
    bench.contract(access={"column_masks": [{**MASK, "function": "main.s.initial"}], "row_filters": [FILTER]})
    planned = bench.plan()
    assert (planned.code, planned.finding("unsafe-transition")["blocking"]) == (0, True)
    assert "apply will refuse" in bench.run("plan").out
    assert (bench.plan("--detailed-exitcode").code, bench.apply().code, bench.writes) == (3, 3, [])


def test_the_context_lists_who_holds_what_where_protection_is_lifted(bench):
    bench.sql(SET_MASK + "GRANT SELECT ON TABLE main.s.t TO `eng`; GRANT SELECT ON SCHEMA main.s TO `analysts`")
    bench.sql("GRANT READ METADATA ON CATALOG main TO `bots`")
    bench.contract(access={"remove": {"column_masks": ["email"]}})
    assert bench.plan().json["context"] == {
        "main.s.t": [
            {"principal": "analysts", "privilege": "SELECT", "inherited_from": "schema"},
            {"principal": "bots", "privilege": "READ_METADATA", "inherited_from": "catalog"},
            {"principal": "eng", "privilege": "SELECT", "inherited_from": None},
        ]
    }
    assert "analysts: SELECT (from the schema)" in bench.run("show", "plan.json").out


def test_the_digest_is_the_same_for_any_caller_and_survives_unrelated_edits(bench):
    bench.sql(SET_MASK + "GRANT READ METADATA, SELECT ON CATALOG main TO `bots`")
    access = "grants: [{principal: eng, privileges: SELECT}]\nremove: {column_masks: email}"
    bench.contract(access=access)
    digest = bench.plan().json["digest"]
    bench.call_as(BOT)
    bench.contract(access="# moved down\n" + access, annotations={"table": {"description": "standard"}})
    assert bench.plan().json["digest"] == digest
    bench.contract(access=access.replace("SELECT", "MODIFY"))
    assert bench.plan().json["digest"] != digest


def test_a_path_limits_what_is_changed(bench):
    bench.sql("CREATE TABLE main.s.u (id INT)")
    for table in "tu":
        bench.contract(table, annotations={"table": {"description": table}})
    for path in ("contracts/u", "contracts/u.annotations.yaml"):
        assert bench.plan(path).changes == [("add", "comment", "", None, "u")]
    bench.apply()
    assert bench.plan().changes == [("add", "comment", "", None, "t")]


def test_names_that_need_quoting_work_in_statements_and_paths(bench):
    bench.sql("CREATE TABLE main.s.`a#b?c%41``'` (`Odd, name` STRING, `é``` STRING); CREATE GROUP `it's ``ours```")
    bench.sql("GRANT ALL PRIVILEGES ON CATALOG main TO `bots`; GRANT MANAGE ON CATALOG main TO `bots`")
    bench.call_as(BOT)
    mask = {"column": "É`", "function": "Main.S.`Hide_in_eu`", "using_columns": ["odd, NAME"]}
    bench.contract("A#b?c%41`'", access={"grants": [grant("it's `ours`")], "column_masks": [mask]})
    assert bench.converge().changes == [
        ("add", "mask", "é`", None, {"function": "main.s.hide_in_eu", "using_columns": ["Odd, name"]}),
        ("add", "grant", "it's `ours`", None, "SELECT"),
    ]

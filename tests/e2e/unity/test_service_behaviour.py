"""What the real service is reported to do, where that differs from the obvious."""

import json
import subprocess

import pytest

from reconciler.model.types import normal_type
from reconciler.sandbox import Fault, FaultKind, SandboxError
from tests.support.bench import BOT, DESCRIBED, FILTER, HIDDEN, MASK, ROWS, SET_MASK, grant
from tests.support.project import COMMAND
from tests.support.relay import DENIED, altered, http_error, statement_failure

APPLIER = "GRANT READ METADATA, MANAGE, EXECUTE, CREATE FUNCTION, APPLY TAG ON CATALOG main TO bots;"
READER = "GRANT READ METADATA, EXECUTE ON CATALOG main TO `user@example.com`;"
CHECKED = {"constraints": True, "columns": {"id": {"greater_than": 0, "nullable": False}}}


@pytest.mark.parametrize(
    ("spelt", "normal"),
    [
        ("STRING COLLATE UTF8_BINARY", "string"),
        ("string collate SYSTEM.BUILTIN.UTF8_LCASE", "string collate utf8_lcase"),
        (
            "map<string collate UTF8_BINARY, array<string collate `UNICODE_CI`>>",
            "map<string,array<string collate unicode_ci>>",
        ),
        (
            "STRUCT<`collate`: STRING COLLATE UTF8_BINARY NOT NULL COMMENT 'a, b>', long LONG>",
            "struct<collate:string,long:bigint>",
        ),
        (
            "struct<`a b`:numeric(5), day interval day to second>",
            "struct<`a b`:decimal(5,0),day:interval day to second>",
        ),
        ("array<", "array<"),
    ],
)
def test_spellings_of_one_type_are_equal(spelt, normal):
    assert normal_type(spelt) == normal_type(normal) == normal


def test_collated_columns_and_parameters_converge_and_are_imported(bench):
    bench.sql(
        "CREATE TABLE main.s.c (a STRING COLLATE UTF8_LCASE, b ARRAY<STRING>); INSERT INTO main.s.c VALUES ('x', NULL)"
    )
    bench.call_as(None, "collated-types")
    bench.function("f", "'***'", parameters=[{"name": "v", "type": "string collate UTF8_LCASE"}])
    bench.contract("c", access={"column_masks": [{"column": "a", "function": "main.s.f"}]})
    bench.write(
        "c.quality.yaml", {"columns": {"a": {"type": "string collate utf8_lcase"}, "b": {"type": "array<string>"}}}
    )
    assert (bench.converge().codes, bench.run("drift").code, bench.run("check").code) == ([], 0, 0)
    bench.write("c.quality.yaml", {"columns": {"a": {"type": "string"}}})
    assert bench.json("drift").codes == ["column-type"]
    assert bench.run("import", "main", "--out", "imported").code == 0
    assert bench.json("plan", "imported").changes == []


def test_the_sandbox_does_not_compare_a_collated_column_byte_by_byte(bench):
    bench.sql("CREATE TABLE main.s.c (a STRING COLLATE UTF8_LCASE); INSERT INTO main.s.c VALUES ('X')")
    assert bench.sql("SELECT a FROM main.s.c WHERE a IS NOT NULL") == [("X",)]
    for query in ("SELECT 1 FROM main.s.c WHERE a = 'x'", "SELECT DISTINCT a FROM main.s.c"):
        with pytest.raises(SandboxError, match="CANNOT_RUN_LOCALLY"):
            bench.sql(query)


@pytest.mark.parametrize(
    ("quirk", "contract", "warned"),
    [
        ("comments-need-select", {"annotations": {"table": {"description": "d"}}}, True),
        ("masks-need-select", {"access": {"column_masks": [MASK]}}, True),
        ("tags-need-select", {"annotations": {"table": {"tags": {"a": "b"}}}}, False),
    ],
)
def test_a_write_that_may_take_select_is_tried_and_its_denial_names_the_grant(bench, quirk, contract, warned):
    bench.sql(APPLIER + "GRANT MODIFY ON CATALOG main TO bots")
    bench.contract(**contract)
    bench.call_as(BOT, quirk)
    bench.plan()
    denied = bench.apply()
    assert (denied.code, [each["level"] for each in denied.findings("missing-privilege")]) == (1, ["warning"] * warned)
    bench.sql(denied.finding("write-failed")["suggestion"].partition("run: ")[2])
    assert bench.apply().codes == []


def test_tags_can_be_left_to_the_elevated_lane(bench):
    bench.environment(tags="elevated")
    bench.contract(annotations=DESCRIBED)
    assert {c["kind"]: c["lane"] for c in bench.plan().json["changes"]} == {"tag": "elevated", "comment": "standard"}


def test_columns_are_altered_one_by_one_where_several_are_refused(bench):
    bench.call_as(None, "one-column-per-alter")
    bench.contract(annotations={"columns": {name: {"description": "d"} for name in ("id", "email")}})
    bench.write("t.quality.yaml", {"constraints": True, "not_null": ["id", "region"]})
    assert (len(bench.converge().changes), len(bench.writes)) == (4, 6)
    assert {change["status"] for change in bench.json("history").json["runs"][0]["changes"]} == {"done"}


@pytest.mark.parametrize("access", [{"column_masks": [MASK]}, {"row_filters": [FILTER]}])
@pytest.mark.parametrize("quirks", [(), ("masks-block-describe",)])
def test_a_protected_table_gets_no_check_and_the_rule_stays_with_check(bench, access, quirks):
    bench.sql("INSERT INTO main.s.t VALUES (-1, 'a', 'b', 'US')")
    bench.call_as(None, *quirks)
    bench.contract(access=access)
    bench.write("t.quality.yaml", CHECKED)
    planned = bench.converge()
    assert [change[4] for change in planned.changes if change[1] == "constraint"] == ["NOT NULL"]
    assert "reconciler check" in planned.finding("not-a-constraint")["suggestion"]
    assert (bench.run("drift").code, bench.run("check").code, "CHECK" in bench.run("render").out) == (0, 2, False)


def test_a_check_of_the_contracts_makes_way_for_a_mask_and_its_failure_holds_the_grant(bench):
    bench.sql(ROWS)
    bench.contract(annotations={"columns": {"email": {"pii": {"type": "email"}}}})
    bench.write("t.quality.yaml", CHECKED)
    assert bench.converge().codes == ["check-on-pii"]
    bench.contract(access={"column_masks": [MASK], "grants": [grant("analysts")]})
    assert [change[:2] for change in bench.plan().changes] == [
        ("remove", "constraint"),
        ("add", "mask"),
        ("add", "grant"),
    ]
    bench.relay.on("DROP CONSTRAINT", DENIED, times=1)
    assert (list(bench.apply().statuses.values()), bench.grants()) == (["failed", "held", "held"], set())
    assert (bench.apply().code, bench.seen_by("analysts"), bench.run("drift").code) == (0, HIDDEN, 0)


@pytest.mark.parametrize("planner", [None, "user@example.com"])
def test_anothers_check_stops_a_mask_at_plan_time_with_the_way_out(bench, planner):
    bench.sql(READER + "ALTER TABLE main.s.t ADD CONSTRAINT theirs CHECK (id > 0)")
    bench.contract(access={"column_masks": [MASK]})
    bench.call_as(planner)
    planned = bench.plan("--detailed-exitcode")
    assert (planned.code, "remove_constraints: [theirs]" in planned.finding("check-conflict")["suggestion"]) == (
        3,
        True,
    )
    bench.call_as(None)
    assert (bench.apply().code, bench.writes) == (3, [])
    bench.write("t.quality.yaml", {"constraints": True, "remove_constraints": ["theirs"]})
    assert len(bench.converge().changes) == 2


def test_freshness_that_a_mask_hides_is_could_not_check_with_the_way_out(bench):
    bench.sql(SET_MASK)
    bench.call_as(None, "masks-block-describe")
    bench.contract()
    bench.write("t.operations.yaml", {"freshness_sla_minutes": 60})
    assert "freshness_column" in bench.json("check").finding("could-not-check")["suggestion"]


@pytest.mark.parametrize("kind", ["view", "new function", "replaced function"])
def test_a_view_or_function_that_the_applier_cannot_hand_over_is_refused_before_any_write(bench, kind):
    bench.sql(APPLIER + READER + "CREATE VIEW main.s.v AS SELECT 1 AS one; ALTER FUNCTION main.s.hide OWNER TO eng")
    bench.environment(identities={"elevated": ["bots"]})
    if kind == "view":
        bench.contract("v", access={"owner": "eng"})
    else:
        bench.function(
            *(("f", "v") if kind == "new function" else ("hide", "'?'")), **{"owner": "eng"} if "new" in kind else {}
        )
    bench.call_as(BOT)
    assert bench.plan().finding("owner-out-of-reach")["blocking"]
    bench.call_as("user@example.com")
    assert bench.plan().finding("owner-out-of-reach")["level"] == "warning"
    bench.call_as(BOT)
    assert (bench.apply().code, bench.writes) == (3, [])
    bench.sql("ALTER GROUP eng ADD GROUP bots")
    assert bench.apply().code == 0


def test_the_reader_knows_that_a_function_cannot_go_back_to_a_person(bench):
    bench.sql(READER)
    bench.environment(identities={"elevated": ["bots"]})
    bench.function("hide", "'?'")
    bench.call_as("user@example.com")
    assert bench.plan("--detailed-exitcode").code == 3
    bench.function("hide", "'?'", owner="bots")
    assert bench.plan().codes == []


def test_the_applier_does_not_keep_a_function(bench):
    bench.sql(APPLIER)
    bench.environment(identities={"elevated": ["bots"]})
    bench.call_as(BOT)
    bench.function("f", "v")
    bench.plan()
    bench.relay.on("OWNER TO", statement_failure("[INTERNAL_ERROR] Not now."), times=1)
    assert bench.apply().statuses == {("function", None): "done", ("owner", None): "failed"}
    assert bench.apply().statuses == {("function", None): "skipped", ("owner", None): "done"}
    bench.environment(identities={"elevated": [BOT]})
    bench.function("g", "v")
    assert bench.plan().codes == ["applier-owns"]
    bench.function("g", "v", owner="bots", grants=[grant("nobody", "EXECUTE")])
    bench.plan()
    assert bench.apply().statuses == {
        ("function", None): "done",
        ("grant", "nobody"): "failed",
        ("owner", None): "done",
    }


@pytest.mark.parametrize(
    ("body", "short"),
    [
        ("(SELECT max(email) FROM t)", "t"),
        ("(SELECT max(email) FROM s.t)", "s.t"),
        ("s.initial(v)", "s.initial"),
        ("helper(v)", "helper"),
        ("(WITH t AS (SELECT email FROM t) SELECT max(email) FROM t)", "t"),
        ("(SELECT max(email) FROM IDENTIFIER('t'))", "t"),
        ("(WITH t AS (SELECT email FROM main.s.t) SELECT max(email) FROM t)", None),
    ],
)
def test_a_name_without_its_catalog_is_refused_at_plan_time(bench, body, short):
    bench.function("helper", "v")
    bench.function("f", body)
    found = [each["message"] for each in bench.plan().findings("short-name")]
    assert found == [f"Its body names {short} without its catalog."] * bool(short)
    assert bench.apply().code == (3 if short else 0)


def test_import_names_a_short_name_and_drops_a_comment_after_the_body(bench):
    bench.sql("USE main.s; CREATE FUNCTION f(v STRING) RETURN /* a */ (SELECT max(email) FROM t) -- why\n")
    assert bench.json("import", "main.s.f", "--out", "contracts").codes == ["short-name"]
    assert (bench.plan().changes, bench.run("drift").code) == ([], 0)


@pytest.mark.parametrize("quirks", [(), ("scim-needs-admin",)])
@pytest.mark.parametrize("access", [{"grants": [grant("admins")]}, {"owner": "users"}])
def test_a_workspace_local_group_is_refused_at_plan_time(bench, quirks, access):
    bench.sql(APPLIER)
    bench.call_as(BOT, *quirks)
    bench.contract(access=access)
    assert (bench.plan().codes, bench.apply().code, bench.writes) == (["workspace-local-group"], 3, [])


def test_the_workspaces_group_is_not_taken_for_the_accounts_of_the_same_name(bench):
    bench.sql("CREATE GROUP users; ALTER CATALOG main OWNER TO users; GRANT BROWSE ON CATALOG main TO bots")
    bench.contract(access={"grants": [grant("users")]})
    assert bench.plan().codes == []
    bench.call_as(BOT)
    assert bench.plan().codes == ["could-not-check"]


def test_only_the_groups_that_are_named_are_read(bench):
    bench.sql("CREATE GROUP outer WITH GROUP analysts;" + "".join(f"CREATE GROUP other{n};" for n in range(30)))
    bench.call_as(None, "group-list-times-out")
    bench.contract(access={"grants": [grant("outer")]})
    gains = {each["principal"]: each["certainty"] for each in bench.plan().json["access_changes"]}
    assert gains == dict.fromkeys(("outer", "analysts", "analyst@example.com"), "known")
    assert (bench.calls("other"), bench.calls("/Groups")) == (0, 4)


def test_a_group_with_a_group_that_cannot_be_read_is_not_known(bench):
    bench.sql("CREATE GROUP outer WITH GROUP analysts; GRANT SELECT ON TABLE main.s.t TO outer")
    bench.relay.on('"analysts"', http_error(403, "PERMISSION_DENIED"))
    run = bench.json("access", "main.s.t", "--principal", "analyst@example.com")
    assert [(each["ability"], each["certainty"]) for each in run.json["access"]] == [("read", "unknown")]


def test_a_slow_me_is_waited_for(bench):
    bench.call_as(None, "slow-me")
    bench.contract(annotations=DESCRIBED)
    assert bench.plan().code == 0


def test_an_expired_token_is_named_and_nothing_more_is_sent(bench):
    for number in range(40):
        bench.sql(f"CREATE TABLE main.s.t{number} (id INT)")
        bench.contract(f"t{number}", annotations=DESCRIBED)
    bench.plan()
    bench.faults.waiting.append(Fault(FaultKind.EXPIRED, "SET TAGS"))
    applied = bench.apply()
    assert (applied.code, applied.codes[0], "warehouse" in applied.out) == (1, "no-credentials", False)
    assert len(bench.writes) <= 20  # those that ten workers had under way
    assert "failed" not in {change["status"] for change in applied.json["changes"]}
    bench.faults.clear()
    assert bench.apply().code == 0


@pytest.mark.parametrize("at", ["information_schema.columns", "tag-policies", "Groups"])
def test_a_token_that_expires_during_a_plan_leaves_no_plan(bench, at):
    bench.contract(annotations=DESCRIBED, access={"grants": [grant("eng")]})
    bench.faults.waiting.append(Fault(FaultKind.EXPIRED, at))
    assert (bench.plan().codes, (bench.folder / "plan.json").exists()) == (["no-credentials"], False)


def test_a_statement_that_fails_for_throttling_is_sent_again_within_bounds(bench, monkeypatch):
    throttled = statement_failure("[RESOURCE_EXHAUSTED] Slow down.")
    bench.contract(annotations=DESCRIBED)
    for text in ("information_schema.columns", "SET TAGS"):
        bench.relay.on(text, throttled, times=1)
    bench.converge()
    monkeypatch.setenv("RECONCILER_RETRY_SECONDS", "0.2")
    bench.relay.on("information_schema.columns", throttled)
    assert "still throttled" in bench.plan().finding("could-not-check")["message"]


def test_a_writer_is_not_folded_into_a_group_that_may_do_less(bench):
    bench.contract(access={"grants": [grant("account users", "INSERT"), grant("eng", "UPDATE")]})
    assert [e["through"] for e in bench.plan().json["access_changes"] if e["principal"] == "eng"] == [None]


def test_the_parts_of_modify_are_in_the_access_diff(bench):
    def writers(*privileges):
        bench.contract(access={"revoke_unmanaged": True, "grants": [grant("eng", *privileges)]})
        return [(e["direction"], e["ability"], e["notes"]) for e in bench.converge().json["access_changes"]]

    assert writers("INSERT") == [("gain", "write", ["only INSERT"])]
    assert writers("MODIFY") == [("gain", "write", ["only UPDATE and DELETE"])]
    assert writers("INSERT", "UPDATE", "DELETE") == []
    assert writers("APPLY TAG") == [("loss", "write", [])]


def test_a_privilege_that_is_not_known_is_unknown_access(bench):
    def add(body):
        body["result"]["data_array"].append(["s", "t", "eng", "PEEK", "NONE"])
        body["manifest"]["total_row_count"] += 1

    bench.sql("GRANT READ FEATURE ON SCHEMA main.s TO bots; GRANT SELECT ON TABLE main.s.t TO analysts")
    bench.relay.on("table_privileges", altered(add))
    bench.declare("schema", grants=[])
    bench.contract(access={"grants": [grant("analysts")]})
    for entries in (bench.json("drift").json["access_changes"], bench.json("access", "main.s.t").json["access"]):
        unknown = {
            e["principal"]: e["notes"][0]
            for e in entries
            if (e["certainty"], e["securable"]) == ("unknown", "main.s.t")
        }
        assert ("PEEK" in unknown["eng"], "READ FEATURE" in unknown["bots"]) == (True, True)


def test_what_an_identity_needs_is_no_drift_and_what_it_does_not_is(bench):
    bench.environment(identities={"standard": ["bots"]}, comments="elevated")
    bench.declare("catalog", grants=[grant("account users", "USE CATALOG", "USE SCHEMA")])
    bench.sql("GRANT READ METADATA, BROWSE, APPLY TAG ON CATALOG main TO bots")
    assert bench.run("drift").code == 0
    bench.sql("GRANT SELECT ON CATALOG main TO bots")
    assert bench.json("drift").codes == ["unmanaged"]


@pytest.mark.parametrize(
    ("redirection", "code"),
    [("2>&1 | true", 1), ("2>/dev/full", 0), (">/dev/full", 1), (">&- 2>&-", 0)],
)
def test_an_apply_ends_well_whatever_becomes_of_its_output(bench, redirection, code):
    bench.contract(annotations=DESCRIBED, access={"grants": [grant("eng")]})
    bench.plan()
    command = [*COMMAND, "--verbose", "apply", "plan.json", "--approve", bench.saved["digest"], "--journal", "j.jsonl"]
    script = f'"$@" {redirection}; exit ${{PIPESTATUS[0]}}'
    ended = subprocess.run(["bash", "-c", script, "-", *command], capture_output=True, text=True, check=False)
    assert (ended.returncode, "Traceback" in ended.stderr, bench.plan().changes) == (code, False, [])
    assert [json.loads(line) for line in (bench.folder / "j.jsonl").open()][-1]["outcome"] == "applied"

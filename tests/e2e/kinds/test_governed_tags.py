"""Governed tags as code, on the sandbox."""

import pytest
import yaml

from reconciler.sandbox.records import GovernedTag
from reconciler.unity.connection import Workspace
from tests.support.bench import BOT, HIDDEN, MASK_BY_POLICY, ROWS, grant, policy
from tests.support.git import TAG
from tests.support.relay import http_error, statement_failure

ANALYST = "analyst@example.com"
DENIED = http_error(403, "PERMISSION_DENIED", "not allowed")
TAGS = "/api/2.1/tag-policies"


def define(bench, key="kind", **content):
    bench.write("kind.tag.yaml", {"target": {"tag": key}, "values": ["email"]} | content)


def protect(bench, value="email"):
    bench.contract(
        annotations={"columns": {"email": {"tags": {"kind": value}}}}, access={"grants": [grant("analysts")]}
    )
    bench.declare("schema", policies=[policy()])


def held_by(bench, key="kind"):
    with bench.sandbox.transaction(None) as scope:
        return scope.metastore.get(GovernedTag, key)


def rest_writes(bench):
    return [r.method for r in bench.relay.requests if r.method != "GET" and not r.statement]


def on(bench, method, text, answer):
    bench.relay.on(text, lambda request: answer(request) if request.method == method else request.forward())


def two_environments(bench):
    bench.write("project.yaml", {"environments": {name: f"{name}.environment.yaml" for name in ("dev", "prod")}})
    for name, group in (("dev", "bots"), ("prod", "eng")):
        bench.write(f"{name}.environment.yaml", {"parameters": {"reconciler": {"principals": {"stewards": group}}}})


def test_create_change_tamper_and_an_empty_plan(bench):
    define(
        bench, "Kind", description="What it is", assign=["eng"], manage=[BOT], _metadata={"contract_version": "1.0.0"}
    )
    planned = bench.converge()
    assert {(c["securable_type"], c["securable"], c["lane"]) for c in planned.json["changes"]} == {
        ("governed_tag", "Kind", "elevated")
    }
    assert "governed tag Kind" in bench.run("show", "plan.json").out
    for form in ("markdown", "html"):
        assert "What it is" in bench.run("show", "plan.json", "--format", form).out
    tag = held_by(bench, "Kind")
    assert (tag.values, tag.description, tag.assigners) == (["email"], "What it is", ["eng"])
    assert bench.json("drift").code == 0

    define(bench, "Kind", values=["email", "phone"], description="", remove={"manage": [BOT]})
    assert len(bench.converge().changes) == 3
    tag = held_by(bench, "Kind")
    assert (tag.values, tag.description, BOT in tag.managers) == (["email", "phone"], "", False)

    bench.sql("DROP GOVERNED TAG 'Kind'; CREATE GOVERNED TAG 'Kind' VALUES ('email', 'fax')")
    drift = bench.json("drift")
    assert (drift.code, drift.finding("drift")["message"]) == (2, "The value 'phone' is missing.")
    assert "'fax'" in drift.finding("unmanaged")["message"]
    assert not bench.calls("`Kind`.") and not bench.calls("`kind`."), "a tag is no catalog"


def test_a_value_that_another_adds_after_the_last_read_is_kept(bench, monkeypatch):
    bench.sql("CREATE GOVERNED TAG kind VALUES ('old')")
    define(bench)
    bench.plan()
    send = Workspace.edit_governed_tag

    def after_another(*arguments):
        bench.sql("DROP GOVERNED TAG kind; CREATE GOVERNED TAG kind VALUES ('old', 'theirs')")
        send(*arguments)

    monkeypatch.setattr(Workspace, "edit_governed_tag", after_another)
    assert (bench.apply().code, held_by(bench).values) == (0, ["old", "theirs", "email"])


def test_a_rule_set_that_another_changes_meanwhile_is_read_again(bench):
    bench.sql("CREATE GOVERNED TAG kind VALUES ('email')")
    define(bench, assign=["eng"])
    bench.plan()
    on(bench, "PUT", "rule-sets", lambda r: bench.sql("GRANT ASSIGN ON GOVERNED TAG kind TO bots") or r.forward())
    assert (bench.apply().code, held_by(bench).assigners, rest_writes(bench)) == (0, ["bots", "eng"], ["PUT", "PUT"])


def test_one_plan_defines_tags_matches_and_grants_with_the_waits(bench, monkeypatch):
    bench.sql(f"{ROWS} ALTER CATALOG main OWNER TO bots; GRANT CREATE GOVERNED TAG TO bots;")
    bench.sql("GRANT ALL PRIVILEGES ON CATALOG main TO bots")
    monkeypatch.setattr("reconciler.sandbox.rest.tag_policies._SLOW_MILLISECONDS", 900)
    bench.call_as(BOT, "slow-governed-tags", "managers-cannot-assign")
    bench.environment(policy_settle_seconds=1)
    define(bench, assign=["bots"])
    protect(bench)
    assert {change["lane"] for change in bench.plan().json["changes"]} == {"elevated"}
    applied = bench.apply()
    assert (applied.code, applied.err.count("waiting for")) == (0, 2), applied.out
    assert bench.seen_by(ANALYST) == HIDDEN
    assert bench.plan().changes == []


def test_a_definition_that_fails_holds_what_relies_on_it_and_the_run_resumes(bench):
    bench.sql(ROWS)
    define(bench, assign=["eng"])
    protect(bench)
    bench.plan()
    on(bench, "POST", TAGS, DENIED)
    failed = bench.apply()
    assert {kind: status for (kind, _), status in failed.statuses.items()} == {
        "governed_tag": "failed", "tag": "held", "policy": "held", "grant": "held"
    }  # fmt: skip
    assert bench.writes == []
    bench.relay.rules.clear()
    on(bench, "PUT", "rule-sets", DENIED)
    assert (bench.apply().code, bench.seen_by(ANALYST)) == (1, "PERMISSION_DENIED")
    bench.relay.rules.clear()
    assert (bench.apply().code, bench.seen_by(ANALYST)) == (0, HIDDEN)


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH"])
def test_a_write_is_judged_by_reading_back(bench, method):
    define(bench, description="d", assign=["eng"])
    bench.plan()
    on(bench, method, "rule-sets" if method == "PUT" else TAGS, lambda _: (200, {}))
    assert "failed" in bench.apply().statuses.values()
    bench.relay.rules.clear()
    timed_out = http_error(400, "BAD_REQUEST", "the answer was lost")
    on(bench, method, "rule-sets" if method == "PUT" else TAGS, lambda r: r.forward() and timed_out(r))
    assert (bench.apply().code, bench.plan().changes) == (0, [])


def test_a_value_is_judged_by_the_definition_after_the_plan(bench):
    bench.sql("CREATE GOVERNED TAG kind VALUES ('email', 'fax')")
    define(bench, remove={"values": ["fax"]})
    protect(bench, "fax")
    run = bench.plan()
    assert (run.code, run.finding("bad-tag")["source"]) == (1, "t.annotations.yaml:4")


def test_a_narrowed_plan_cannot_leave_the_definition_out(bench):
    bench.environment()
    define(bench)
    bench.contract(annotations={"columns": {"email": {"tags": {"kind": "email"}}}})
    run = bench.plan("contracts/t")
    assert "kind.tag.yaml" in run.finding("protection-missing")["message"]
    assert [change["lane"] for change in run.json["changes"]] == ["elevated"]


@pytest.mark.parametrize(
    ("use", "user"),
    [
        ("ALTER TABLE main.s.t ALTER COLUMN phone SET TAGS ('kind' = 'fax')", "main.s.t.phone"),
        ("CREATE CATALOG other; ALTER CATALOG other SET TAGS ('kind' = 'fax')", "other"),
        (
            "CREATE POLICY q ON TABLE main.s.t COLUMN MASK main.s.hide TO eng FOR TABLES "
            "MATCH COLUMNS has_tag_value('kind', 'email') OR has_tag_value('kind', 'fax') AS c ON COLUMN c",
            "the policy 'q' on main.s.t",
        ),
        (
            "CREATE POLICY q ON TABLE main.s.t COLUMN MASK main.s.hide TO eng FOR TABLES "
            "WHEN NOT has_tag_value('kind', 'fax') MATCH COLUMNS has_tag('kind') AS c ON COLUMN c",
            "the policy 'q' on main.s.t",
        ),
    ],
)
def test_a_value_in_use_is_not_removed_even_by_an_approved_plan(bench, use, user):
    bench.sql(MASK_BY_POLICY.replace("VALUES ('email')", "VALUES ('email', 'fax')"))
    define(bench, remove={"values": ["fax"]})
    assert bench.plan().code == 0
    bench.sql(use)
    refused = bench.apply()
    assert (refused.code, refused.finding("tag-value-in-use")["message"].endswith(f"used by {user}.")) == (3, True)
    assert rest_writes(bench) == []


def test_a_value_is_removed_only_when_it_is_seen_to_be_unused(bench):
    bench.sql("CREATE GOVERNED TAG kind VALUES ('email', 'fax')")
    define(bench, remove={"values": ["fax"]})
    for hidden, answer in (("/policies/", DENIED), ("tag_value = :value", statement_failure("[PERMISSION_DENIED] no"))):
        bench.relay.on(hidden, answer)
        assert "is unknown" in bench.plan().finding("tag-value-in-use")["message"]
        bench.relay.rules.clear()
    bench.converge()
    assert held_by(bench).values == ["email"]


def test_what_cannot_be_read_is_not_in_sync(bench):
    bench.sql("CREATE GOVERNED TAG kind VALUES ('email'); ALTER CATALOG main OWNER TO bots")
    define(bench, assign=["eng"])
    bench.call_as(BOT, "tag-rules-need-manage")
    run = bench.json("drift")
    assert (run.code, run.finding("could-not-check")["securable"]) == (1, "kind")
    bench.call_as(None)
    protect(bench)
    bench.relay.on(TAGS, DENIED)
    run = bench.plan()
    assert (run.code, len(run.changes), any(change["enforced"] for change in run.json["changes"])) == (1, 3, False)


def test_only_the_named_environment_writes(bench):
    two_environments(bench)
    define(bench, assign=["stewards"])
    assert "written_in" in bench.json("validate", "--env", "dev").finding("no-environment")["suggestion"]
    define(bench, assign=["stewards"], written_in="prd")
    assert bench.json("validate", "--env", "dev").finding("unknown-environment")["source"] == "kind.tag.yaml:7"
    define(bench, assign=["stewards"], written_in="prod")
    protect(bench)
    run = bench.plan("--env", "dev")
    assert (len(run.changes), any(change["enforced"] for change in run.json["changes"])) == (6, False)
    assert bench.json("drift", "--env", "dev").code == 2
    bench.converge("--env", "prod")
    assert (held_by(bench).assigners, bench.plan("--env", "dev").changes) == (["eng"], [])


def test_history_holds_a_revoke_by_hand_revokes_a_deleted_line_and_keeps_the_tag(bench, git):
    define(bench, "Kind", assign=["eng", "bots"])
    git.commit()
    bench.converge()
    git.tag()
    bench.sql("REVOKE ASSIGN ON GOVERNED TAG 'Kind' FROM eng")
    assert bench.plan("--base", TAG).finding("repair-held")["securable"] == "Kind"
    bench.plan("--base", TAG, "--restore", "Kind")
    assert (bench.apply("--base", TAG).code, held_by(bench, "Kind").assigners) == (0, ["bots", "eng"])
    (bench.folder / "contracts/kind.tag.yaml").unlink()
    git.commit()
    bench.converge("--base", TAG)
    assert (held_by(bench, "Kind").assigners, held_by(bench, "Kind").values) == ([], ["email"])


def test_it_needs_the_top_list_even_with_a_scope_of_its_name(bench):
    scopes = [{"names": ["main"], "reviewers": ["steward"]}]
    bench.environment(approval={"via": "comment", "reviewers": ["lead"], "scopes": scopes})
    define(bench, "main", assign=["eng"])
    needs = str(bench.plan().json["approvals_needed"])
    assert ("whole account" in needs, "steward" in needs) == (True, False)


def test_a_sandbox_is_an_account_of_its_own(project):
    two_environments(project)
    project.write(
        "dev.environment.yaml", {"adapter": "sandbox", "parameters": {"reconciler": {"sandbox": {"seed": "seed.sql"}}}}
    )
    project.write("seed.sql", "CREATE CATALOG main;")
    define(project, assign=["account users"], written_in="prod")
    assert len(project.converge("--env", "dev").changes) == 3


def test_an_offboarded_principal_loses_assign(bench):
    bench.sql("CREATE GOVERNED TAG kind VALUES ('email'); GRANT ASSIGN ON GOVERNED TAG kind TO eng")
    bench.environment()
    bench.govern(offboarded=["eng"])
    define(bench, assign=["eng", "bots"])
    bench.converge()
    assert held_by(bench).assigners == ["bots"]


def test_repair_render_and_doctor_leave_it_alone(bench, git):
    define(bench, assign=["eng"])
    bench.contract(annotations={"table": {"description": "d"}})
    git.commit()
    git.tag()
    assert bench.json("repair", "--base", TAG).statuses == {("comment", None): "done"}
    rendered = bench.json("render")
    assert (len(rendered.json["statements"]), rendered.finding("not-rendered")["source"]) == (1, "kind.tag.yaml:1")
    assert bench.json("doctor").finding("unconfirmed")["securable"] == "kind"
    assert bench.json("access", "--principal", ANALYST).code == 0
    assert (rest_writes(bench), held_by(bench)) == ([], None)


def test_import_writes_the_tags_in_use(bench):
    bench.sql(
        f"{MASK_BY_POLICY} CREATE GOVERNED TAG unused; GRANT ASSIGN ON GOVERNED TAG kind TO eng;".replace(
            "VALUES ('email')", "VALUES ('email', '')"
        )
    )
    bench.sql("ALTER TABLE main.s.t SET TAGS ('class.name')")
    assert bench.json("import", "main", "--out", "contracts").code == 0
    (file,) = (bench.folder / "contracts").rglob("*.tag.yaml")
    assert yaml.safe_load(file.read_text()) == {"target": {"tag": "kind"}, "values": ["email"], "assign": ["eng"]}
    assert bench.json("plan", "--detailed-exitcode").code == 0


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("target: {tag: class.name}", "bad-tag", 1),
        ("target: {tag: cost.centre}", "bad-tag", 1),
        ("target: {tag: k}\nvalues:\n- a\n- ' b'", "bad-tag", 4),
        ("target:\n  tag: k\nvalues: [a]\nremove: {values: [a]}", "declared-and-removed", 4),
        ("target: {tag: k}\nassign: [a]\nremove: {assign: [a]}", "declared-and-removed", 3),
        ("target: {tag: k}\nvalue: [a]", "unknown-key", 2),
    ],
)
def test_a_wrong_file_is_refused_at_its_line(project, text, code, line):
    project.write("k.tag.yaml", text)
    run = project.json("validate")
    assert (run.code, run.finding(code)["source"]) == (1, f"k.tag.yaml:{line}")


def test_other_tools_files_are_not_read(project):
    project.contract()
    project.write("a.tag.yaml", "apiVersion: v1\ntarget: {tag: latest}")
    project.write("b.tag.yaml", "target: prod\ntag: v1")
    run = project.json("validate")
    assert (run.code, len(run.json["bundles"])) == (0, 1)

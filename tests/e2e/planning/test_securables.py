"""Catalogs, schemas, volumes and owners, and what holds a grant on a parent back."""

import pytest

from tests.support.bench import BOT, CLEAR, HIDDEN, MASK, ROWS, SET_MASK, grant
from tests.support.git import TAG
from tests.support.relay import DENIED

READERS = [grant("analysts")]


def verbs(bench):
    return [" ".join(statement.split()[:2]) for statement in bench.writes]


def test_privileges_are_spelt_freely_and_checked_for_their_object(bench):
    bench.declare("catalog", grants=[grant("account users", "use catalog", "Use_Schema")])
    assert bench.plan().changes == []
    bench.declare("catalog", grants=[grant("eng", "USAGE")])
    assert "USE CATALOG" in bench.json("validate").finding("bad-privilege")["suggestion"]
    bench.declare("catalog", grants=[])
    for kind, name, privilege in (("schema", None, "USE CATALOG"), ("volume", "v", "SELECT")):
        bench.declare(kind, name, grants=[grant("eng", privilege)])
        assert f"cannot be granted on a {kind}" in bench.run("validate").err


def test_all_privileges_beside_use_schema_is_no_drift(bench):
    bench.sql("GRANT ALL PRIVILEGES ON SCHEMA main.s TO eng; GRANT USE SCHEMA ON SCHEMA main.s TO eng")
    bench.declare("schema", revoke_unmanaged=True, grants=[grant("eng", "ALL PRIVILEGES")])
    assert bench.json("drift").code == 0


def test_only_ordinary_tags_are_in_the_standard_lane(bench):
    bench.declare("schema", description="New.", tags={"a": "b", "sensitivity": "x"}, owner="eng")
    bench.plan()
    done = [
        key
        for key, status in bench.json("apply", "plan.json", "--lane", "standard").statuses.items()
        if status == "done"
    ]
    assert done == [("tag", "a")]


def test_a_table_a_volume_and_a_function_with_one_name_are_three_objects(bench):
    bench.sql("CREATE VOLUME main.s.t")
    bench.contract(access={"grants": READERS})
    bench.declare("volume", "t", grants=[grant("analysts", "READ VOLUME")])
    bench.function("t", "v", grants=[grant("analysts", "EXECUTE")])
    planned = bench.converge().json
    assert {(c["securable_type"], c["after"]) for c in planned["changes"] if c["kind"] == "grant"} == {
        ("table", "SELECT"),
        ("volume", "READ_VOLUME"),
        ("function", "EXECUTE"),
    }
    assert len(bench.json("history", "main.s.t").json["runs"][0]["changes"]) == 4


@pytest.mark.parametrize(("kind", "name"), [("catalog", None), ("schema", None), ("volume", "v"), ("function", "hide")])
def test_could_not_see_is_not_in_sync(bench, kind, name):
    bench.sql("CREATE VOLUME main.s.v; GRANT BROWSE ON CATALOG main TO bots")
    bench.declare(kind, name, grants=[], **({"returns": "string", "body": "v"} if kind == "function" else {}))
    bench.call_as(BOT)
    run = bench.json("drift")
    assert (run.code, run.json["complete"], run.finding("could-not-check")["securable_type"]) == (1, False, kind)
    bench.sql("GRANT READ METADATA, EXECUTE ON CATALOG main TO bots")
    assert bench.json("drift").json["complete"]


def test_what_is_not_there_is_a_finding_and_is_not_created(bench):
    bench.declare("volume", "v", description="x")
    bench.schema = "main.absent"
    bench.declare("schema", description="x")
    bench.function("f", "v")
    bench.schema = "nowhere.s"
    bench.declare("catalog", description="x")
    planned = bench.plan()
    assert (planned.code, planned.changes, planned.codes) == (0, [], ["missing-object"] * 4)


def test_a_mask_beneath_is_written_before_a_schemas_grant_and_holds_it_if_it_fails(bench):
    bench.sql(ROWS + "CREATE SCHEMA main.other")
    bench.contract(access={"column_masks": [MASK]})
    bench.declare("schema", grants=READERS)
    bench.declare("catalog", grants=[grant("eng")])
    bench.write("other.schema.yaml", {"target": {"catalog": "main", "schema": "other"}, "grants": [grant("bots")]})
    bench.relay.on("SET MASK", DENIED, times=1)
    bench.plan()
    held = {("grant", "analysts"): "held", ("grant", "eng"): "held", ("grant", "bots"): "done"}
    assert bench.apply().statuses == held | {("mask", "email"): "failed"}
    assert (bench.apply().code, bench.seen_by("analysts")) == (0, HIDDEN)


def test_a_failed_revoke_on_the_schema_holds_the_removal_of_a_mask(bench):
    bench.sql(ROWS + SET_MASK + "GRANT SELECT ON SCHEMA main.s TO analysts")
    bench.declare("schema", remove={"grants": READERS})
    bench.contract(access={"remove": {"column_masks": "email"}})
    bench.relay.on("REVOKE", DENIED)
    bench.plan()
    assert (bench.apply().statuses["mask", "email"], bench.seen_by("analysts")) == ("held", HIDDEN)


def test_a_mask_that_waits_for_its_column_holds_the_grants_above_it(bench):
    bench.contract(access={"column_masks": [MASK | {"column": "later"}]})
    bench.declare("schema", grants=READERS, description="Goes ahead.")
    assert [change["enforced"] for change in bench.converge().json["changes"]] == [False, True]
    assert bench.seen_by("analysts") != []


def test_a_mask_dropped_after_approval_of_a_schemas_grant_refuses_it(bench):
    bench.sql(SET_MASK)
    bench.contract(access={"column_masks": [MASK]})
    bench.declare("schema", grants=READERS)
    bench.plan()
    bench.sql("ALTER TABLE main.s.t ALTER COLUMN email DROP MASK")
    run = bench.apply()
    assert (run.code, run.codes, bench.writes) == (3, ["protection-missing", "stale-plan"], [])


def test_a_path_does_not_hide_the_masks_beneath_it(bench):
    bench.environment()
    bench.contract(access={"column_masks": [MASK]})
    bench.declare("schema", grants=READERS)
    planned = bench.plan("contracts/s.schema.yaml", "--detailed-exitcode")
    assert (planned.code, planned.codes, len(planned.changes)) == (3, ["protection-missing"], 1)
    bench.write("t.access.yaml", "column_mask: []")
    assert bench.plan("contracts/s.schema.yaml").codes == ["unknown-key"]


def test_a_schemas_grant_in_the_same_plan_does_not_make_a_masks_removal_stale(bench):
    bench.sql(ROWS + SET_MASK)
    bench.declare("schema", grants=READERS)
    bench.contract(access={"remove": {"column_masks": "email"}})
    bench.relay.on("DROP MASK", DENIED, times=1)
    bench.plan()
    assert [bench.apply().code for _ in range(2)] == [1, 0]
    assert bench.seen_by("analysts") == CLEAR


def test_the_callers_way_in_is_never_revoked(bench):
    bench.sql("GRANT MANAGE ON CATALOG main TO bots")
    bench.declare("catalog", revoke_unmanaged=True, grants=[])
    bench.call_as(BOT)
    assert bench.converge().codes == ["revoke-held"] * 3
    bench.declare("catalog", revoke_unmanaged=True, grants=[grant("bots", "USE CATALOG", "USE SCHEMA", "MANAGE")])
    bench.plan()
    assert bench.apply().code == 0
    assert [change[2] for change in bench.converge().changes] == ["account users"] * 2


def test_a_new_owner_comes_last_with_a_warning_of_lost_control(bench):
    bench.sql(f"ALTER TABLE main.s.t OWNER TO `{BOT}`")
    bench.contract(access={"owner": "eng", "grants": READERS}, annotations={"table": {"description": "New."}})
    bench.call_as(BOT)
    assert bench.plan().codes == ["lost-control"]
    applied = bench.apply()
    assert (applied.code, verbs(bench)) == (0, ["GRANT SELECT", "COMMENT ON", "ALTER TABLE"])
    assert bench.view("tables", "table_owner") == {("eng",)}


def test_an_owner_who_keeps_manage_is_not_warned(bench):
    bench.sql(f"ALTER TABLE main.s.t OWNER TO `{BOT}`")
    bench.contract(access={"owner": "eng", "grants": [grant("bots", "MANAGE")]})
    bench.call_as(BOT)
    assert bench.converge().codes == []


def test_owners_change_from_the_bottom_up_and_wait_for_what_failed_beneath(bench):
    bench.sql("".join(f"ALTER {name} OWNER TO bots;" for name in ("TABLE main.s.t", "SCHEMA main.s", "CATALOG main")))
    bench.contract(access={"owner": "eng"}, annotations={"table": {"description": "New."}})
    bench.declare("schema", owner="eng")
    bench.declare("catalog", owner="eng")
    bench.call_as(BOT)
    bench.relay.on("COMMENT ON", DENIED, times=1)
    bench.plan()
    assert (bench.apply().code, verbs(bench)) == (1, ["COMMENT ON"])
    assert bench.apply().code == 0
    assert verbs(bench)[2:] == ["ALTER TABLE", "ALTER SCHEMA", "ALTER CATALOG"]


def test_an_owner_that_cannot_be(bench):
    bench.sql("CREATE MATERIALIZED VIEW main.s.m AS SELECT 1 AS one")
    bench.contract("m", access={"owner": "eng"})
    assert (bench.plan().code, bench.plan().finding("bad-owner")["source"]) == (1, "m.access.yaml:1")
    bench.contract("m", access={"owner": "nobody@example.com"})
    assert (bench.plan().code, bench.plan().codes) == (0, ["unknown-principal"])
    bench.contract("m", access={"owner": "User@Example.com".lower()})
    assert len(bench.converge().changes) == 1


def test_the_base_counts_for_a_schema_and_its_owner(bench, git):
    bench.declare("schema", grants=[*READERS, grant("eng")], tags={"a": "b"}, owner="bots")
    git.commit()
    bench.converge()
    git.tag()
    bench.sql("GRANT APPLY TAG ON CATALOG main TO `admin@example.com`")
    bench.sql("REVOKE SELECT ON SCHEMA main.s FROM eng; ALTER SCHEMA main.s OWNER TO analysts")
    bench.declare("schema", grants=[grant("eng")], owner="bots")
    changes = bench.converge("--base", TAG).json["changes"]
    assert [(c["kind"], c["action"], c["enforced"]) for c in changes] == [
        ("grant", "remove", True),
        ("grant", "add", False),
        ("tag", "remove", True),
        ("owner", "update", False),
    ]


def test_doctor_fixes_an_identity_for_every_new_kind(bench):
    bench.sql("CREATE VOLUME main.s.v")
    bench.declare("catalog", description="x", tags={"a": "b"})
    bench.declare("volume", "v", owner="eng")
    bench.function("new", "v")
    bench.function("hide", "'?'", owner="bots")
    bench.call_as(BOT)
    bench.sql("".join(bench.json("doctor", "--role", "elevated").json["mend"]))
    assert len(bench.converge().changes) == 6


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("s.shema.yaml", "target: {catalog: main, schema: s}", "misnamed-file"),
        ("all.grant.yaml", "tables: a.b.c\ngrants: []", "misnamed-file"),
        ("s.schema.yaml", "target: {catalog: main}", "no-target"),
        ("s.schema.yaml", "target: {catalog: main, schema: s, table: t}", "unknown-key"),
        ("v.volume.yaml", "target: {catalog: main, schema: s, volume: v}\npolicies: []", "unknown-key"),
        ("s.schema.json", '{"target": {"catalog": "main", "schema": "s"}, "grant": []}', "unknown-key"),
        ("other.catalog.yaml", "target: {catalog: MAIN}", "duplicate-table"),
    ],
)
def test_a_bad_file(project, name, content, code):
    project.declare("catalog")
    project.write("api.schema.json", '{"$schema": "x", "properties": {"target": {"catalog": 1}}}')
    project.write(name, content)
    run = project.json("validate")
    assert (run.code, run.codes, run.finding(code)["source"].partition(":")[0]) == (1, [code], name)

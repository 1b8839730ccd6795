"""Functions as code, and `reconciler test`."""

import pytest

from tests.support.bench import BOT, FILTER, HIDDEN, MASK, ROWS, SET_MASK, grant
from tests.support.relay import DENIED

READERS = {"grants": [grant("analysts")]}
OWNED = "ALTER FUNCTION main.s.hide OWNER TO eng; GRANT EXECUTE, MANAGE ON FUNCTION main.s.hide TO analysts;"
APPLIER = "GRANT MANAGE, CREATE FUNCTION ON CATALOG main TO bots; ALTER GROUP eng ADD GROUP bots;"
OTHER = "CREATE TABLE main.s.u (email STRING MASK main.s.hide);"


def standing(bench):
    views = "main.information_schema"
    ((owner,),) = bench.sql(f"SELECT routine_owner FROM {views}.routines WHERE routine_name = 'hide'")
    own = "routine_name = 'hide' AND inherited_from = 'NONE'"
    return owner, set(bench.sql(f"SELECT grantee, privilege_type FROM {views}.routine_privileges WHERE {own}"))


def change_of(run, kind="function"):
    return next(change for change in run.json["changes"] if change["kind"] == kind)


def test_a_new_function_is_made_after_those_it_calls_and_before_its_mask(bench):
    bench.sql(ROWS)
    bench.function("a_outer", "concat(main.s.z_inner(v), '!')")
    bench.function("z_inner", "left(v, 1)")
    bench.contract(access=READERS | {"column_masks": [MASK | {"function": "main.s.a_outer"}]})
    bench.relay.on("`z_inner`(", DENIED, times=1)
    bench.plan()
    assert (bench.apply().code, len(bench.writes), bench.grants()) == (1, 1, set())
    assert (bench.apply().code, bench.seen_by("analysts")) == (0, [("a!",), ("b!",)])


def test_the_same_function_in_other_spellings_is_no_drift(bench):
    bench.sql(
        "CREATE FUNCTION main.s.f(a INTEGER, b DECIMAL(12, 2), c STRUCT<a LONG>) RETURNS DEC COMMENT 'x' RETURN\n 1 "
    )
    types = {"a": "Int", "b": "dec( 12,2 )", "c": "struct <a bigint>"}
    bench.declare(
        "function", "f", parameters=[{"name": n, "type": t} for n, t in types.items()], returns="decimal", body="1\n"
    )
    assert bench.plan().changes == []


def test_replacing_keeps_the_owner_and_the_grants_and_the_plan_lists_them(bench):
    bench.sql(OWNED + APPLIER)
    before = standing(bench)
    bench.function("hide", "'?'")
    bench.call_as(BOT)
    planned = bench.converge()
    assert [change[1:3] + change[4:] for change in planned.changes[1:]] == [
        ("grant", "analysts", "EXECUTE"),
        ("grant", "analysts", "MANAGE"),
        ("owner", "", "eng"),
    ]
    assert standing(bench) == before


@pytest.mark.parametrize("dies_at", ["GRANT EXECUTE", "OWNER TO"])
@pytest.mark.parametrize("declared", [{}, {"owner": "eng"}])
def test_a_run_that_dies_after_the_replacement_still_puts_them_back(bench, dies_at, declared):
    bench.sql(OWNED + APPLIER)
    before = standing(bench)
    bench.function("hide", "'?'", **declared)
    bench.call_as(BOT)
    bench.relay.on(dies_at, DENIED, times=1)
    bench.plan()
    assert [bench.apply().code for _ in range(2)] == [1, 0]
    assert standing(bench) == before
    bench.sql("REVOKE EXECUTE ON FUNCTION main.s.hide FROM analysts")
    assert (bench.apply().code, standing(bench)[1]) == (0, {("analysts", "MANAGE")})


def test_the_reader_plans_the_replacement_that_the_elevated_identity_applies(bench):
    bench.sql(SET_MASK + OWNED + APPLIER + "GRANT READ METADATA, EXECUTE ON CATALOG main TO `user@example.com`")
    bench.function("hide", "'?'")
    bench.call_as("user@example.com")
    assert bench.plan().codes == ["owner-out-of-reach"]  # a warning: it cannot know the applier's groups
    bench.call_as(BOT)
    assert bench.apply().code == 0


def test_a_body_edited_by_hand_is_an_error_and_what_it_would_put_back_is_no_drift(bench):
    bench.sql(SET_MASK + "CREATE OR REPLACE FUNCTION main.s.hide(v STRING) RETURNS STRING RETURN v;" + OWNED)
    bench.function("hide", "'***'")
    run = bench.json("drift", "--fail-on", "error")
    assert (run.code, len(run.changes), change_of(run)["affects"]) == (2, 1, ["main.s.t"])


def test_a_changed_body_lists_every_table_policy_and_function_that_uses_it_and_touches_none(bench):
    bench.sql(
        OTHER + "CREATE CATALOG far; CREATE SCHEMA far.s; CREATE TABLE far.s.t (e STRING MASK main.s.hide);"
        "CREATE FUNCTION main.s.wrap(v STRING) RETURNS STRING RETURN main.s.hide(v);"
        "CREATE TABLE main.s.w (e STRING MASK main.s.wrap); GRANT SELECT ON TABLE main.s.u TO analysts;"
        "CREATE GOVERNED TAG kind; ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('kind');"
        "CREATE POLICY p ON TABLE main.s.t COLUMN MASK main.s.hide TO eng FOR TABLES "
        "MATCH COLUMNS has_tag('kind') AS c ON COLUMN c"
    )
    bench.function("hide", "left(v, 2)")
    change = change_of(bench.plan())
    assert change["affects"] == list(bench.saved["context"]) == ["far.s.t", "main.s.t", "main.s.u", "main.s.w"]
    assert change["used_by"] == ["policy 'p' on main.s.t", "function main.s.wrap"]
    for page in (bench.run("show", "plan.json").out, bench.run("show", "plan.json", "--format", "markdown").out):
        for text in ("- | '***'", "+ | left(v, 2)", "affects far.s.t, main.s.t", "analysts: SELECT", "policy 'p'"):
            assert text in page
    assert (bench.apply().code, len(bench.writes)) == (0, 1)


@pytest.mark.parametrize("meanwhile", ["GRANT SELECT ON TABLE main.s.u TO eng", SET_MASK])
def test_a_reader_or_a_table_added_after_approval_of_a_new_body_refuses_it(bench, meanwhile):
    bench.sql(OTHER)
    bench.function("hide", "v")
    bench.plan()
    bench.sql(meanwhile)
    assert (bench.apply().codes, bench.writes) == (["stale-plan"], [])


def test_a_body_tampered_with_after_approval_of_a_grant_refuses_it(bench):
    bench.sql(SET_MASK)
    bench.function("hide", "'***'")
    bench.contract(access=READERS | {"column_masks": [MASK]})
    bench.plan()
    bench.sql("CREATE OR REPLACE FUNCTION main.s.hide(v STRING) RETURNS STRING RETURN v")
    assert (bench.apply().codes, bench.writes) == (["protection-missing", "stale-plan"], [])


def test_a_failed_revoke_holds_a_new_body_and_a_failed_body_holds_a_grant(bench):
    bench.sql(ROWS + SET_MASK + "GRANT SELECT ON TABLE main.s.t TO eng")
    bench.function("hide", "v")
    bench.contract(access=READERS | {"revoke_unmanaged": True})
    bench.relay.on("REVOKE", DENIED, times=1)
    bench.relay.on("OR REPLACE FUNCTION", DENIED, times=1)
    bench.plan()
    assert (bench.apply().statuses["function", None], bench.seen_by("eng")) == ("held", HIDDEN)
    assert (bench.apply().statuses["grant", "analysts"], bench.apply().code) == ("held", 0)


def test_a_function_that_gains_a_parameter_is_refused_whether_or_not_it_is_bound(bench):
    bench.function("hide", "'***'", "v", "region")
    bench.sql(OTHER)
    finding = bench.plan().finding("signature-in-use")
    assert ("main.s.u" in finding["message"], "swap" in finding["suggestion"]) == (True, True)
    assert (bench.apply().code, bench.writes) == (3, [])
    bench.sql("DROP TABLE main.s.u")
    bench.contract(access={"column_masks": [MASK | {"using_columns": ["region"]}]})
    assert (bench.plan("--detailed-exitcode").codes, bench.apply().code, bench.writes) == (
        ["parameters-changed"],
        3,
        [],
    )
    bench.sql("DROP FUNCTION main.s.hide")
    assert len(bench.converge().changes) == 2


def test_a_function_with_defaults_is_not_replaced(bench):
    bench.sql("CREATE FUNCTION main.s.f(v STRING DEFAULT 'x') RETURNS STRING RETURN v")
    bench.function("f", "'***'")
    assert bench.plan("--detailed-exitcode").code == 3


def test_new_bodies_for_both_a_tables_filter_and_its_mask_take_two_plans(bench):
    bench.contract(access={"column_masks": [MASK], "row_filters": [FILTER]})
    bench.converge()
    bench.function("hide", "v")
    bench.function("only_us", "false", "region", returns="boolean")
    assert bench.plan().codes == ["unsafe-transition"]
    bench.converge(path="contracts/only_us")
    bench.converge()


@pytest.mark.parametrize(
    "access",
    [
        {"column_masks": [MASK | {"function": "main.s.f", "using_columns": ["region"]}]},
        {"column_masks": [{"function": "main.s.f", "column": "id"}]},
        {"row_filters": [{"function": "main.s.f", "columns": ["region"]}]},
    ],
)
def test_a_wrong_signature_is_an_error_at_plan_time_with_its_line(bench, access):
    bench.function("f", "v")
    bench.contract(access=access)
    run = bench.plan()
    assert (run.code, run.finding("bad-signature")["source"]) == (1, "t.access.yaml:2")


def test_validate_only_writes_no_function(bench):
    bench.sql(OWNED)
    bench.function("hide", "v", mode="validate_only")
    assert [change["enforced"] for change in bench.converge().json["changes"]] == [False]


def test_placeholders_take_the_environments_renames(project):
    project.environment(catalogs={"main": "prod"}, principals={"pii": "prod-pii"})
    project.function("f", "if(is_account_group_member('{{ principal:pii }}'), v, {{catalog:main}}.s.g(v))")
    assert "RETURN if(is_account_group_member('prod-pii'), v, prod.s.g(v));" in project.run("render").out


@pytest.mark.parametrize(
    "content",
    [
        *(
            {"body": body}
            for body in ("1; DROP TABLE x", "'open", "v -- why", "RETURN v", "f(v", "'${x}'", " ", "v\u202e")
        ),
        {"body": "'{{ group:x }}'"},
        {"body": "'{{ principal:it's }}'"},
        *(
            {"returns": text}
            for text in ("string RETURN 1 --", "table(a int)", "int) x (", "string comment x", "strng")
        ),
    ],
)
def test_a_bad_function_is_an_error_offline(project, content):
    project.function("f", **{"body": "v"} | content)
    assert project.json("validate").codes == ["bad-function"]


MASKING = "CASE WHEN is_account_group_member('pii') OR current_user() = 'boss@example.com' THEN v ELSE '***' END"


def trial(expect, *arguments, **who):
    return {"arguments": list(arguments), "expect": expect, **who}


def test_function_tests_need_no_credentials_and_each_has_only_its_own_groups(project):
    tests = [
        trial("it's", "it's", groups=["pii", "account users"]),
        trial("***", "a", groups="analysts"),
        trial(None, None, user="boss@example.com"),
    ]
    project.function("inner", MASKING)
    project.function("f", "main.s.inner(v)", tests=tests)
    project.environment()
    run = project.json("test", "contracts/f")
    assert (run.code, [test["status"] for test in run.json["tests"]]) == (0, ["passed"] * 3)


def test_values_are_compared_as_the_functions_types(project):
    parameters = [{"name": "n", "type": "decimal(5,2)"}, {"name": "d", "type": "date"}]
    tests = [trial("3", "1.5", "2027-01-01"), trial("3.01", "1.5", "2027-01-01")]
    project.declare("function", "f", parameters=parameters, returns="decimal(7,2)", body="n + n", tests=tests)
    run = project.json("test")
    assert (run.code, [test["status"] for test in run.json["tests"]]) == (2, ["passed", "failed"])


def test_a_mask_that_leaks_fails_on_its_line(project):
    project.function("f", "v", tests=[trial("***", "a@example.com", groups=["analysts"])])
    run = project.run("test")
    assert run.code == 2
    assert (
        'f.function.yaml:11: error: main.s.f("a@example.com") for analysts failed: it gave "a@example.com"' in run.out
    )


@pytest.mark.parametrize("body", ["CAST(hash(v) AS STRING)", "nonsense(", "main.s.absent(v)", "v v v"])
def test_what_cannot_run_here_never_passes(project, body):
    project.function("f", body, tests=[trial(None, None)])
    assert project.run("test").code == 1


def test_a_function_can_look_up_the_seeds_tables(project):
    project.write("seed.sql", "CREATE CATALOG main; CREATE SCHEMA main.s; CREATE TABLE main.s.m AS SELECT 'EU' AS r")
    project.environment(sandbox={"seed": "seed.sql"})
    tests = [trial(True, "EU"), trial(False, "US")]
    project.function("f", "EXISTS (SELECT 1 FROM main.s.m WHERE r = v)", returns="boolean", tests=tests)
    assert "2 passed" in project.run("test").out


def test_a_test_with_the_wrong_number_of_arguments_is_bad_input(project):
    project.function("f", "v", tests=[trial("x")])
    assert project.json("test").codes == ["bad-signature"]

"""Attribute-based policies: what they reach through tags, and what is unknown when they cannot be read."""

import pytest
from hypothesis import Phase, assume, example, given, settings
from hypothesis import strategies as st

from tests.support.bench import BOT, CLEAR, HIDDEN, MASK, ROWS, SET_MASK, benched, grant, policy
from tests.support.depth import examples
from tests.support.git import TAG
from tests.support.relay import altered, http_error, statement_failure

GOVERNED = "CREATE GOVERNED TAG kind VALUES ('email', 'phone', 'region'); CREATE GOVERNED TAG zone VALUES ('a', 'b');"
TAGGED = "ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('kind' = 'email');"
EMAIL = {"columns": {"email": {"tags": {"kind": "email"}}}}
UNTAG = {"columns": {"email": {"remove_tags": "kind"}}}
ZONED = {"catalog": "b", "schema": None, "table": "b", "email": "email", "phone": "phone"}
READERS = {"grants": [grant("analysts")]}


def by_hand(
    on="SCHEMA main.s",
    function="hide",
    to="`account users`",
    when="",
    match="has_tag_value('kind', 'email')",
    name="theirs",
):
    clauses = f"TO {to} FOR TABLES {when and f'WHEN {when}'} MATCH COLUMNS {match} AS c ON COLUMN c"
    return f"CREATE POLICY {name} ON {on} COLUMN MASK main.s.{function} {clauses};"


@pytest.fixture(autouse=True)
def governed(request):
    if "bench" in request.fixturenames:
        request.getfixturevalue("bench").sql(GOVERNED + ROWS)


def test_a_policy_lists_the_tables_it_reaches_and_is_in_place_before_the_grant(bench):
    bench.sql("CREATE TABLE main.s.u (e STRING); ALTER TABLE main.s.u ALTER COLUMN e SET TAGS ('kind' = 'email')")
    bench.sql("CREATE TABLE main.s.untagged (e STRING)")
    bench.declare("schema", policies=[policy(**{"except": "eng"})])
    bench.contract(annotations=EMAIL, access={"grants": [grant("analysts"), grant("eng")]})
    bench.contract("untagged", access={"grants": [grant("bots")]})
    bench.relay.on("POLICY", statement_failure("[PERMISSION_DENIED] no"), times=1)
    assert bench.plan().json["changes"][0]["affects"] == ["main.s.t", "main.s.u"]
    assert (bench.apply().code, bench.grants(), len(bench.grants("untagged"))) == (1, set(), 1)
    assert (bench.apply().code, bench.seen_by("analysts"), bench.seen_by("eng")) == (0, HIDDEN, CLEAR)


def test_apply_waits_for_a_new_policy_before_it_takes_the_old_mask_off(bench):
    bench.sql(SET_MASK + TAGGED)
    bench.environment(policy_settle_seconds=1)
    bench.declare("schema", policies=[policy()])
    bench.contract(access={"remove": {"column_masks": "email"}})
    assert bench.plan().codes == []
    assert "waiting" in bench.apply().err


def test_the_same_policy_in_other_words_is_no_drift(bench):
    match = "( HAS_TAG('zone') and has_tag_value(\"kind\",'email') )"
    bench.sql(by_hand(to="eng, analysts", match=match, name="P").replace("COLUMN MASK", "COMMENT 'Kept.' COLUMN MASK"))
    bench.declare("schema", policies=[policy(to=["Analysts", "eng"], match={"kind": "email", "zone": None})])
    assert bench.plan().changes == []


@pytest.mark.parametrize("on", ["CATALOG main", "SCHEMA main.s", "TABLE main.s.t"])
@pytest.mark.parametrize("annotations", [UNTAG, {"columns": {"email": {"tags": {"kind": "phone"}}}}])
def test_a_tag_change_that_would_lift_someone_elses_mask_is_a_finding(bench, on, annotations):
    bench.sql(TAGGED + by_hand(on))
    bench.contract(annotations=annotations)
    finding = bench.plan().finding("policy-lifted")
    assert (finding["securable"], finding["column"], finding["source"][:18]) == (
        "main.s.t",
        "email",
        "t.annotations.yaml",
    )
    assert "policy 'theirs'" in finding["message"]
    assert "policy-lifted" not in bench.json("drift").codes


def test_a_tag_on_the_schema_or_one_that_overrides_it_can_lift_a_mask(bench):
    bench.sql(
        TAGGED
        + "ALTER SCHEMA main.s SET TAGS ('zone' = 'a');"
        + by_hand("CATALOG main", when="has_tag_value('zone', 'a')")
    )
    bench.declare("schema", remove_tags="zone")
    planned = bench.plan()
    assert (planned.codes, planned.json["changes"][0]["affects"]) == (["policy-lifted"], ["main.s.t"])
    bench.declare("schema")
    bench.contract(annotations={"table": {"tags": {"zone": "b"}}})
    assert (bench.plan().codes, list(bench.saved["context"])) == (["policy-lifted"], ["main.s.t"])


@pytest.mark.parametrize("new", ["mask", "policy", "tag"])
def test_a_collision_that_would_block_queries_blocks_the_plan(bench, new):
    other = MASK | {"function": "main.s.initial"}
    bench.sql(
        TAGGED * (new != "tag")
        + by_hand(name="p") * (new != "policy")
        + SET_MASK.replace("hide", "initial") * (new != "mask")
    )
    bench.declare("schema", policies=[policy()])
    bench.contract(annotations=EMAIL, access={"column_masks": [other]})
    assert bench.plan().finding("policy-conflict")["level"] == "error"
    assert (bench.apply().code, bench.writes) == (3, [])


def test_a_collision_that_is_there_already_is_drift_and_does_not_block(bench):
    bench.sql(TAGGED + SET_MASK + by_hand(function="initial"))
    bench.contract(annotations={"table": {"description": "New."}})
    assert (bench.json("drift", "--fail-on", "error").code, bench.converge().codes) == (2, ["policy-conflict"])


@pytest.mark.parametrize(
    ("ours", "levels"),
    [({"function": "main.s.initial"}, []), ({"except": "eng"}, []), ({"to": "analysts"}, ["warning"]), ({}, ["error"])],
)
def test_two_policies_collide_only_for_readers_they_share(bench, ours, levels):
    bench.sql(TAGGED + by_hand(function="initial", to="eng"))
    bench.declare("catalog", policies=[policy(**ours)])
    assert [finding["level"] for finding in bench.plan().findings("policy-conflict")] == levels


def test_others_policies_are_reported_and_never_removed(bench, git):
    bench.sql(TAGGED + by_hand() + by_hand("CATALOG main", name="above"))
    bench.declare("schema", policies=[policy()], revoke_unmanaged=True, grants=[])
    bench.contract(annotations=EMAIL)
    git.commit()
    bench.converge()
    git.tag()
    bench.declare("schema", remove={"policies": "theris"})
    planned = bench.plan("--base", TAG)
    assert (planned.changes, len(planned.findings("unmanaged")), planned.codes) == ([], 2, ["missing-policy"])
    assert "reaches main.s.t.email" in planned.finding("other-policy")["message"]


def test_policies_that_cannot_be_read_are_unknown_and_not_absent(bench):
    bench.sql(TAGGED + by_hand(name="p") + "GRANT READ METADATA ON CATALOG main TO bots")
    bench.call_as(BOT, "policies-need-manage")
    bench.contract(annotations=EMAIL)
    assert bench.plan().finding("policies-unknown")["level"] == "note"
    bench.contract(annotations=UNTAG)
    assert bench.plan().codes == ["policies-unknown"]
    bench.declare("schema", policies=[policy()])
    bench.contract(access=READERS)
    planned = bench.plan()
    assert (planned.code, planned.finding("could-not-check")["securable"]) == (1, "main.s")
    assert planned.json["changes"][0]["held"] == "protection that it relies on could not be checked"


def test_a_listing_that_fails_is_not_an_empty_one(bench):
    bench.declare("schema", remove={"policies": "p"})
    bench.relay.on("/policies/", http_error(500, "INTERNAL_ERROR"))
    assert bench.json("drift").code == 1


def test_a_condition_that_is_not_understood_may_be_lifted_and_other_types_are_left_alone(bench):
    def add(body):
        for each in list(body.get("policies", [])):
            each["match_columns"][0]["condition"] += " AND has_identity_attribute('x')"
            body["policies"].append(
                {**each, "name": "g", "policy_type": "POLICY_TYPE_GRANT", "on_securable_type": "METASTORE"}
            )

    bench.sql(TAGGED + by_hand())
    bench.relay.on("/policies/", altered(add))
    bench.contract(annotations=UNTAG)
    planned = bench.plan()
    assert "may be lifted" in planned.finding("policy-lifted")["message"]
    assert "grant policy 'g' on metastore" in planned.out


def test_a_policy_dropped_after_approval_of_a_grant_refuses_it(bench):
    bench.sql(TAGGED + by_hand(name="p"))
    bench.declare("schema", policies=[policy()])
    bench.contract(access=READERS)
    bench.plan()
    bench.sql("DROP POLICY p ON SCHEMA main.s")
    assert (bench.apply().codes, bench.writes) == (["protection-missing", "stale-plan"], [])


def test_a_reader_added_after_approval_of_a_policys_removal_refuses_it(bench):
    bench.sql(TAGGED + by_hand(name="p"))
    bench.declare("schema", remove={"policies": "p"})
    assert bench.plan().codes == ["policy-lifted"]
    bench.sql("GRANT SELECT ON TABLE main.s.t TO eng")
    assert (bench.apply().codes, bench.writes) == (["stale-plan"], [])


@pytest.mark.parametrize(
    ("wrong", "code"),
    [
        ({"match": {"knd": "email"}}, "bad-policy"),
        ({"when": {"domain": "sales"}}, "bad-policy"),
        ({"match": {"kind": "emial"}}, "bad-policy"),
        ({"function": "main.s.hide_in_eu"}, "bad-signature"),
        ({"type": "row_filter"}, "bad-signature"),
        ({"function": "main.s.absent"}, "unknown-function"),
        ({"to": [f"g{n}" for n in range(21)]}, "bad-policy"),
        ({"match": {}}, "bad-value"),
    ],
)
def test_a_bad_policy_is_an_error_with_its_line(bench, wrong, code):
    bench.declare("schema", policies=[policy(**wrong)])
    run = bench.plan()
    assert (run.code, run.finding(code)["source"].partition(":")[0]) == (1, "s.schema.yaml")


def test_a_principal_that_is_not_found_is_a_warning(bench):
    bench.declare("schema", policies=[policy(to="strangers")])
    assert (bench.plan().code, bench.plan().codes) == (0, ["unknown-principal"])


def conditions(key, values):
    tests = st.sampled_from([f"has_tag('{key}')", *(f"has_tag_value('{key}', '{value}')" for value in values)])

    def joined(inner):
        operators = st.sampled_from(["AND", "OR"])
        return st.builds("NOT ({})".format, inner) | st.builds("({} {} {})".format, inner, operators, inner)

    return st.recursive(tests, joined, max_leaves=3)


zones, kinds = st.sampled_from([None, "a", "a", "b"]), st.sampled_from([None, "email", "email", "phone"])
taggings = st.fixed_dictionaries({"catalog": zones, "schema": zones, "table": zones, "email": kinds, "phone": kinds})


@settings(max_examples=examples(10, deep=40), phases=[Phase.generate])  # shrinking would take many minutes
@given(taggings, taggings, st.just("") | conditions("zone", "ab"), conditions("kind", ["email", "phone"]))
@example(ZONED, ZONED | {"catalog": "a"}, "has_tag_value('zone', 'b')", "NOT (has_tag_value('kind', 'phone'))")
@example(ZONED, ZONED | {"email": None}, "", "has_tag('kind')")
def test_a_mask_is_said_to_be_lifted_exactly_when_the_sandbox_lifts_it(old, new, when, match):
    def declare(tagging):
        parts = {
            place: {"tags": {key: value}} if value else {"remove_tags": key}
            for place, value in tagging.items()
            for key in ["kind" if place in ("email", "phone") else "zone"]
        }
        bench.declare("catalog", **parts.pop("catalog"))
        bench.declare("schema", **parts.pop("schema"))
        bench.contract("u", annotations={"table": parts.pop("table"), "columns": parts})
        assume("unsafe-transition" not in bench.plan().codes)  # it rightly takes two plans
        planned = bench.converge()
        (row,) = bench.sql("SELECT email, phone FROM main.s.u")
        return planned, {column for column, value in zip(("email", "phone"), row, strict=True) if value == "***"}

    with benched() as bench:
        bench.sql(GOVERNED + "CREATE TABLE main.s.u AS SELECT 'e' AS email, 'p' AS phone")
        declare(old)
        bench.sql(by_hand("CATALOG main", when=when, match=match))
        _, masked_before = declare(old)
        planned, masked_after = declare(new)
        lifted = {each["column"] for each in planned.findings("policy-lifted") if each["securable"] == "main.s.u"}
        assert lifted == masked_before - masked_after


def watching(bench):
    """What the analysts see after each write."""
    seen = []

    def watch(request):
        answer = request.forward()
        seen.append(bench.seen_by("analysts"))
        return answer

    bench.relay.on("`main`.`s`", watch)
    return seen


IN_ZONE_A = (
    "ALTER SCHEMA main.s SET TAGS ('zone' = 'a');" + TAGGED + by_hand(when="has_tag_value('zone', 'a')", name="p")
)


def test_an_added_tag_that_lifts_a_mask_waits_for_the_mask_that_replaces_it(bench):
    bench.sql(IN_ZONE_A + "GRANT SELECT ON TABLE main.s.t TO analysts")
    bench.contract(annotations={"table": {"tags": {"zone": "b"}}}, access={"column_masks": [MASK]})
    bench.relay.on("SET MASK", statement_failure("[PERMISSION_DENIED] no"), times=1)
    seen = watching(bench)
    bench.plan()
    assert ([bench.apply().code for _ in range(2)], seen) == ([1, 0], [HIDDEN, HIDDEN])


def test_moving_a_tag_and_its_policy_together_takes_two_plans(bench):
    bench.sql(IN_ZONE_A)
    bench.contract(annotations={"table": {"tags": {"zone": "b"}}})
    bench.declare("schema", policies=[policy(when={"zone": "b"})])
    assert bench.plan().codes == ["unsafe-transition"]


def test_a_removed_tag_that_turns_a_mask_on_goes_before_the_grant(bench):
    bench.sql(IN_ZONE_A + "ALTER TABLE main.s.t SET TAGS ('zone' = 'b')")
    bench.contract(annotations={"table": {"remove_tags": "zone"}}, access=READERS)
    seen = watching(bench)
    bench.converge()
    assert seen == ["PERMISSION_DENIED", HIDDEN]


def test_a_schemas_grant_waits_for_a_table_whose_tags_could_not_be_checked(bench):
    bench.sql(by_hand() + "GRANT MANAGE ON CATALOG main TO bots")
    bench.declare("schema", **READERS)
    bench.contract(annotations=EMAIL)
    bench.call_as(BOT)
    bench.relay.on("effective-permissions/table", http_error(500, "INTERNAL_ERROR"))
    assert [change["enforced"] for change in bench.plan().json["changes"]] == [False]


def test_an_exception_that_was_dropped_by_hand_is_not_put_back(bench, git):
    bench.declare("schema", policies=[policy(**{"except": "analysts"})])
    git.commit()
    bench.converge()
    git.tag()
    bench.sql("DROP POLICY p ON SCHEMA main.s;" + by_hand(name="p"))
    assert [change["enforced"] for change in bench.plan("--base", TAG).json["changes"]] == [False]


def test_widening_a_policy_into_another_and_an_ambiguous_argument_both_block(bench):
    bench.sql(TAGGED + by_hand(function="initial", to="eng") + by_hand(to="analysts", name="p"))
    bench.declare("schema", policies=[policy()])
    assert bench.plan().finding("policy-conflict")["blocking"]
    bench.declare("schema", policies=[policy("rows", type="row_filter", function="main.s.only_us")])
    bench.contract(annotations={"columns": {"phone": {"tags": {"kind": "email"}}}})
    (blocker,) = (finding for finding in bench.plan().findings("policy-conflict") if finding["blocking"])
    assert "More than one column" in blocker["message"]

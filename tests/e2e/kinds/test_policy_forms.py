"""Any of several values, `unless`, constants and system tags, from the contract to a SELECT and back."""

import shutil

import pytest

from reconciler.model.constants import Constant
from reconciler.model.policies import Condition
from reconciler.unity.constants import read_constant
from reconciler.unity.policies import _read_condition
from tests.support.bench import BOT, CLEAR, HIDDEN, RESTRICTED, ROWS, grant, policy
from tests.support.git import Git
from tests.support.relay import altered

ESTATE = f"""
CREATE GOVERNED TAG kind VALUES ('email', 'phone', 'region'); CREATE GOVERNED TAG zone VALUES ('a', 'b', 'c');
ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('kind' = 'email');
ALTER TABLE main.s.t ALTER COLUMN phone SET TAGS ('kind' = 'phone');
ALTER TABLE main.s.t ALTER COLUMN region SET TAGS ('kind' = 'region');
CREATE FUNCTION main.s.tail(v STRING, n INT, lead STRING) RETURNS STRING RETURN concat(lead, right(v, n));
CREATE FUNCTION main.s.switch(v STRING, reveal BOOLEAN) RETURNS STRING RETURN if(reveal, v, '***');
CREATE FUNCTION main.s.same(wanted STRING, r STRING) RETURNS BOOLEAN RETURN r = wanted;
{ROWS}"""
READERS = [grant("analysts")]
AWKWARD = "it's \\ ${x}"


@pytest.fixture
def estate(bench):
    bench.sql(ESTATE)
    return bench


def constants(*values):
    return [{"constant": value} for value in values]


def switched(estate, how, reveal, **access):
    if how == "policy":
        access["policies"] = [policy(function="main.s.switch", using=constants(reveal))]
    else:
        access["column_masks"] = {"email": {"function": "main.s.switch", "using_columns": constants(reveal)}}
    estate.contract(annotations={"columns": {"email": {"pii": True}}}, access=access)


def imported_again(estate):
    shutil.rmtree(estate.folder / "contracts")
    run = estate.json("import", "main.s", "--out", "contracts")
    assert (run.code, run.findings("not-imported"), estate.plan().changes) == (0, [], [])
    return "".join(path.read_text() for path in (estate.folder / "contracts").rglob("*.yaml"))


def test_policies_in_every_form_apply_settle_and_import(estate):
    estate.call_as(None, "respelled-policies")
    mask = policy(function="main.s.tail", match={"kind": ["phone", "email"]}, using=constants(2, AWKWARD))
    rows = {"name": "r", "type": "row_filter", "function": "main.s.same", "to": "analysts"}
    rows |= {"using": [{"constant": "US"}, {"kind": "region"}], "when": {"zone": ["a", "c"]}}
    estate.declare("schema", tags={"zone": "a"}, policies=[mask | {"unless": {"zone": ["b", "c"]}}, rows])
    estate.contract(access={"grants": READERS})
    estate.converge()
    assert estate.seen_by("analysts", "email, phone, region") == [(f"{AWKWARD}om", f"{AWKWARD}55", "US")]
    assert "kind=email|phone" in (shown := estate.run("show", "plan.json").out), shown
    assert "unless [zone=b|c]" in shown
    assert "unless: {zone: [b, c]}" in imported_again(estate)


@pytest.mark.parametrize("quirks", [(), ("tight-column-lists",)])
def test_a_tables_own_constants_apply_drift_and_import(estate, quirks):
    estate.call_as(None, *quirks)
    masks = {"email": {"function": "main.s.tail", "using_columns": [{"constant": 3}, "region"]}}
    filters = [{"function": "main.s.same", "columns": [{"constant": "EU"}, "region"]}]
    estate.contract(access={"grants": READERS, "column_masks": masks, "row_filters": filters})
    estate.converge()
    assert estate.seen_by("analysts") == [("EUcom",)]
    by_hand = "ALTER TABLE main.s.t ALTER COLUMN email SET MASK main.s.tail USING COLUMNS ({}, region)"
    estate.sql(by_hand.format(3))
    assert estate.plan().changes == []
    estate.sql(by_hand.format(99))
    assert 'constant "99"' in estate.run("drift").out
    assert "{constant: EU}, region" in imported_again(estate)


def test_a_caller_that_may_not_be_shown_constants_cannot_vouch_for_them(estate):
    estate.sql("ALTER TABLE main.s.t ALTER COLUMN email SET MASK main.s.switch USING COLUMNS (true)")
    estate.sql("GRANT READ METADATA ON CATALOG main TO `bots`")
    switched(estate, "mask", False)
    estate.call_as(BOT, "details-need-select")
    assert estate.json("drift").codes == ["could-not-check"]


@pytest.mark.parametrize("how", ["mask", "policy"])
def test_a_constant_that_switches_a_mask_off_is_a_gain_and_voids_an_approval(estate, how):
    switched(estate, how, False, grants=READERS)
    (gain,) = (each for each in estate.plan().json["access_changes"] if each["principal"] == "analysts")
    assert (gain["unmasked_pii_columns"], gain["certainty"]) == ([], "known")
    switched(estate, how, True, grants=READERS)
    assert estate.apply().code == 3
    switched(estate, how, False, grants=READERS)
    assert (estate.apply().code, estate.seen_by("analysts")) == (0, HIDDEN)
    switched(estate, how, True, grants=READERS)
    (gain,) = (each for each in estate.plan().json["access_changes"] if each["principal"] == "analysts")
    assert (gain["direction"], gain["unmasked_pii_columns"], gain["certainty"]) == ("gain", ["email"], "known")


def test_a_grant_relies_on_the_constant_of_someone_elses_policy(estate):
    theirs = (
        "CREATE OR REPLACE POLICY p ON CATALOG main COLUMN MASK main.s.switch TO `account users` FOR TABLES "
        "MATCH COLUMNS has_tag_value('kind', 'email') AS c ON COLUMN c USING COLUMNS ({})"
    )
    estate.sql(theirs.format("false"))
    estate.contract(access={"grants": READERS})
    estate.plan()
    estate.sql(theirs.format("true"))
    assert (estate.apply().code, estate.grants()) == (3, set())
    estate.contract(annotations=RESTRICTED, access={"grants": READERS})
    assert "pii-unmasked" in estate.plan().rules


def test_adding_a_tag_that_unless_names_lifts_the_mask(estate):
    estate.declare("schema", policies=[policy(unless={"zone": "b"})])
    estate.contract(annotations={"columns": {"email": {"pii": True}}}, access={"grants": READERS})
    estate.converge()
    assert estate.seen_by("analysts") == HIDDEN
    annotations = {"table": {"tags": {"zone": "b"}}, "columns": {"email": {"pii": True}}}
    estate.contract(annotations=annotations, access={"grants": READERS})
    planned = estate.converge()
    assert planned.finding("policy-lifted")["column"] == "email"
    assert ["email"] in [each["unmasked_pii_columns"] for each in planned.json["access_changes"]]
    assert estate.seen_by("analysts") == CLEAR


def test_repair_writes_no_tag_that_unless_names_and_replaces_no_constant(estate):
    estate.sql("CREATE CATALOG ops; CREATE SCHEMA ops.ledger")
    estate.environment(ledger={"catalog": "ops", "schema": "ledger"})
    estate.declare("schema", policies=[policy(unless={"zone": "b"})])
    masks = {"phone": {"function": "main.s.tail", "using_columns": constants(1, "#")}}
    estate.contract(annotations={"table": {"tags": {"zone": "b"}}}, access={"grants": READERS, "column_masks": masks})
    Git.init(estate.folder).commit()
    estate.converge()
    estate.sql("ALTER TABLE main.s.t UNSET TAGS ('zone'); ALTER TABLE main.s.t ALTER COLUMN phone DROP MASK")
    assert estate.json("repair").statuses == {("tag", "zone"): "pending", ("mask", "phone"): "done"}
    assert estate.seen_by("analysts", "email, phone") == [("***", "#5"), ("***", "#6")]
    estate.sql("ALTER TABLE main.s.t ALTER COLUMN phone SET MASK main.s.tail USING COLUMNS (0, '#')")
    assert estate.json("repair").statuses[("mask", "phone")] == "pending"


def test_a_column_passed_after_a_constant_that_is_not_listed_still_counts(estate):
    estate.sql("CREATE FUNCTION main.s.other(v STRING, n INT, e STRING) RETURNS STRING RETURN e")
    estate.sql("ALTER TABLE main.s.t ALTER COLUMN phone SET MASK main.s.other USING COLUMNS (1, email)")
    estate.contract(annotations={"columns": {"email": {"pii": True}}}, access={"grants": READERS})
    (gain,) = (each for each in estate.plan().json["access_changes"] if each["principal"] == "analysts")
    assert "phone" in gain["pii_columns"]


def test_a_policy_on_the_metastore_masks_what_is_beneath(estate):
    def inherit(body):
        body["policies"] = [
            {
                "name": "everywhere",
                "on_securable_type": "METASTORE",
                "policy_type": "POLICY_TYPE_COLUMN_MASK",
                "to_principals": ["account users"],
                "match_columns": [{"condition": "has_tag_value('kind', 'email')", "alias": "c"}],
                "column_mask": {"function_name": "main.s.hide", "on_column": "c"},
            }
        ]

    estate.relay.on("/policies/", altered(inherit))
    estate.contract(annotations=RESTRICTED, access={"grants": READERS})
    assert "pii-unmasked" not in estate.converge().rules
    estate.contract(annotations={"columns": {"email": {"remove_tags": "kind"}}})
    assert "on metastore" in estate.plan().finding("policy-lifted")["message"]


A, B, Z = "has_tag_value('k', 'a')", "hasTagValue('k','b')", "has_tag('z')"


@pytest.mark.parametrize(
    ("text", "tags", "unless"),
    [
        (f"{Z} AND ({B} OR ({A}) OR {B})", {"k": ["a", "b"], "z": None}, {}),
        (f"{A} OR has_tag('k')", {"k": None}, {}),
        (f"NOT {A} AND {Z} AND NOT {B}", {"z": None}, {"k": ["a", "b"]}),
        (f"NOT {A} OR NOT {Z}", {}, {"k": "a", "z": None}),
        (f"NOT (NOT {A})", {"k": "a"}, {}),
    ],
)
def test_a_respelt_condition_is_the_contracts(text, tags, unless):
    assert _read_condition(text) == Condition.of(tags, unless)


@pytest.mark.parametrize(
    "text", [f"{A} OR {Z}", f"{A} AND {B}", f"{A} OR NOT {Z}", f"NOT {A} AND NOT {Z}", f"NOT {A} OR NOT {B}"]
)
def test_a_condition_that_only_looks_like_a_contracts_keeps_its_text(text):
    assert _read_condition(text).text == text


def test_only_a_constant_that_means_the_same_in_quotes_is_text():
    assert list(map(read_constant, ["4", "'4'", '"4"', "TRUE", "EU", "'NULL'"])) == [
        Constant(text) for text in ("4", "4", "4", "true", "EU", "NULL")
    ]
    assert all(read_constant(sql).is_sql for sql in ("NULL", "DATE'2026-01-01'", "10L", "'a' 'b'", r"'\u0041'"))


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ({"when": {"zone": []}}, "bad-value"),
        ({"match": {"kind": ["email", None]}}, "wrong-type"),
        ({"match": {"kind": ["email", "fax"]}}, "bad-policy"),
        ({"unless": {"zonee": "a"}}, "bad-policy"),
        ({"when": {"zone": "a"}, "unless": {"zone": ["a", "b"]}}, "bad-policy"),
        ({"function": "main.s.switch", "using": constants(None)}, "bad-value"),
        ({"function": "main.s.switch", "using": constants("maybe")}, "bad-signature"),
        ({"using": constants(4)}, "bad-signature"),
    ],
)
def test_a_slip_is_reported(estate, more, code):
    estate.declare("schema", policies=[policy(**more)])
    assert estate.json("plan").codes == [code]


def test_a_system_tag_that_users_set_is_managed_and_the_plan_judges_other_dots(estate):
    estate.contract(annotations={"table": {"tags": {"system.certification_status": "certified"}}})
    assert [change["lane"] for change in estate.converge().json["changes"]] == ["elevated"]
    assert "system.certification_status: certified" in imported_again(estate)
    shutil.rmtree(estate.folder / "contracts")
    estate.contract(annotations={"table": {"remove_tags": "system.certification_status"}})
    assert [change[0] for change in estate.converge().changes] == ["remove"]
    estate.contract(annotations={"table": {"tags": {"cost.centre": "x"}}})
    assert (estate.run("validate").code, estate.plan().codes) == (0, ["bad-tag"])

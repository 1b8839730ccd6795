"""An outgoing owner reads nothing on its way out that it read neither before nor after."""

import pytest

from tests.support.bench import BOT, CLEAR, FILTER, HIDDEN, MASK, MASK_BY_POLICY, ROWS, SET_MASK, grant

OWNED = ROWS + "ALTER TABLE main.s.t OWNER TO analysts;"
SET_FILTER = "ALTER TABLE main.s.t SET ROW FILTER main.s.only_us ON (region);"
HANDED = {"owner": "eng"}
UNMASKED = {"remove": {"column_masks": ["email"]}}
NO_USE = """
REVOKE USE SCHEMA ON CATALOG main FROM `account users`;
GRANT USE SCHEMA, READ METADATA, BROWSE ON CATALOG main TO bots;
"""
LOOSENINGS = {
    "mask dropped": (SET_MASK, {"access": HANDED | UNMASKED}),
    "mask replaced": (SET_MASK, {"access": HANDED | {"column_masks": [MASK | {"function": "main.s.initial"}]}}),
    "filter dropped": (SET_FILTER, {"access": HANDED | {"remove": {"row_filter": True}}}),
    "filter replaced": (SET_FILTER, {"access": HANDED | {"row_filters": [FILTER | {"function": "main.s.only_eu"}]}}),
    "policy's tag removed": (
        MASK_BY_POLICY,
        {"access": HANDED, "annotations": {"columns": {"email": {"remove_tags": ["kind"]}}}},
    ),
}


@pytest.mark.parametrize("loosening", LOOSENINGS)
def test_a_handover_with_looser_protection_is_refused(bench, loosening):
    protection, contract = LOOSENINGS[loosening]
    bench.sql(protection + OWNED)
    bench.contract(**contract)
    found = bench.plan().finding("unsafe-transition")
    assert (found["blocking"], "analysts could read more of main.s.t" in found["message"]) == (True, True)
    assert (bench.apply().code, bench.writes) == (3, [])


def test_two_plans_get_there_and_the_outgoing_owner_sees_nothing_new(bench):
    bench.sql(SET_MASK + OWNED)
    assert bench.seen_by("analysts") == HIDDEN
    bench.contract(access=HANDED)
    bench.converge()
    bench.contract(access=HANDED | UNMASKED)
    bench.converge()
    assert (bench.seen_by("analysts"), bench.seen_by("eng")) == ("PERMISSION_DENIED", CLEAR)


@pytest.mark.parametrize(
    ("start", "access"),
    [
        (SET_MASK + OWNED, UNMASKED | {"grants": [grant("analysts")]}),
        (OWNED, {"column_masks": [MASK], "row_filters": [FILTER], "grants": [grant("bots")]}),
        (SET_MASK, UNMASKED),
    ],
    ids=["it keeps reading", "protection is added", "it is the applier"],
)
def test_a_handover_that_shows_nothing_more_takes_one_plan(bench, start, access):
    bench.sql(start)
    bench.contract(access=HANDED | access)
    assert "unsafe-transition" not in bench.plan().codes
    bench.converge()


@pytest.mark.parametrize(("caller", "blocks"), [(None, True), (BOT, False)])
def test_use_schema_that_would_wake_an_outgoing_owner(bench, caller, blocks):
    bench.sql(NO_USE + "ALTER TABLE main.s.t OWNER TO `analyst@example.com`")
    bench.contract(access=HANDED)
    bench.declare("schema", grants=[grant("analysts", "USE SCHEMA")])
    bench.call_as(caller)
    found = bench.plan().finding("unsafe-transition")
    assert (found["blocking"], "main.s.t" in found["message"]) == (blocks, True)


def test_the_elevated_identity_can_hand_over_what_it_unmasks(bench):
    bench.sql(SET_MASK + OWNED)
    bench.environment(identities={"elevated": ["analysts"]})
    bench.contract(access=HANDED | UNMASKED)
    planned = bench.plan()
    assert (len(planned.changes), "unsafe-transition" in planned.codes) == (2, False)

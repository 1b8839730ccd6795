"""A plan of grants can die at any step and be resumed, over many more cases than the sandbox has time for."""

import json
from dataclasses import replace
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.applying.gate import admit
from reconciler.formats.documents import decode_plan, encode_plan
from reconciler.model.changes import Lane
from reconciler.model.contract import Access, Contract, DeclaredGrant, Environment
from reconciler.model.expiry import Expiry
from reconciler.model.findings import Source
from reconciler.model.names import FullName
from reconciler.model.plan import Connection, Inputs, Plan, Target
from reconciler.model.state import Grant, LiveObject, LiveState
from reconciler.planning.compare import compare
from reconciler.resources import satisfies

NAME, SOURCE, NOW = FullName("c", "s", "t"), Source("t.access.yaml", 1), datetime(2027, 1, 1, 12, tzinfo=UTC)

principals = st.sampled_from(["a", "b"])
privileges = st.sampled_from(["SELECT", "MODIFY", "ALL_PRIVILEGES", "MANAGE", "READ_METADATA"])
holdings = st.frozensets(st.builds(Grant, principals, privileges, st.sampled_from([None, None, "schema"])))


@st.composite
def contracts(draw):
    expiries = st.sampled_from([None, *map(Expiry.parse, ("2026-12-31", "2027-01-01", "2027-01-01T11:00Z"))])
    grants = draw(st.lists(st.builds(DeclaredGrant, principals, privileges, st.just(SOURCE), expiries), max_size=5))
    removals = draw(st.lists(st.builds(DeclaredGrant, principals, privileges, st.just(SOURCE), st.none()), max_size=3))
    removals = [removal for removal in removals if all(removal.principal != grant.principal for grant in grants)]
    access = Access(SOURCE, tuple(grants), tuple(removals), draw(st.sampled_from([None, SOURCE])))
    return Contract(NAME, SOURCE, access=access)


def state(held):
    return LiveState({NAME: LiveObject(NAME, grants=tuple(held))}, governed_tags={})


def planned(contract, held):
    return compare([contract], state(held), Environment(), NOW)


def after(held, changes):
    for change in changes:
        if change.after:
            held = held | {Grant(change.key, change.after)}
        else:
            taken = ["ALL_PRIVILEGES", "SELECT", "MODIFY"] if change.before == "ALL_PRIVILEGES" else [change.before]
            held = held - {Grant(change.key, privilege) for privilege in taken}
    return held


@settings(max_examples=500)
@given(contracts(), holdings, st.integers(0, 8))
def test_a_plan_that_dies_at_any_step_is_admitted_again_and_converges(contract, held, steps):
    saved = planned(contract, held)
    held = after(held, saved.changes[:steps])
    resumed = admit(saved, planned(contract, held), state(held), Lane.ELEVATED)
    assert planned(contract, after(held, resumed.to_run)).changes == ()


@settings(max_examples=200)
@given(contracts(), holdings)
def test_a_plan_survives_its_file_and_does_not_depend_on_the_order_of_rows(contract, held):
    plan = Plan(Target(None, "m"), Connection("sandbox", "f", "me"), Inputs(("contracts",)), planned(contract, held))
    document = json.loads(json.dumps(encode_plan(plan, "plan")))
    assert satisfies("report", document)
    assert encode_plan(decode_plan(document), "plan") == document
    reordered = replace(plan, comparison=planned(contract, reversed(tuple(held))))
    assert encode_plan(reordered, "plan")["digest"] == document["digest"]

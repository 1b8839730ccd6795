"""Which grants a plan makes, revokes and leaves alone."""

from datetime import UTC, datetime, timedelta

from tests.support.bench import BOT, MASK, grant


def test_an_inherited_grant_or_all_privileges_does_not_satisfy_a_declared_one(bench):
    bench.sql("GRANT SELECT ON SCHEMA main.s TO `analysts`; GRANT ALL PRIVILEGES ON TABLE main.s.t TO `eng`")
    bench.contract(access={"grants": [grant("analysts"), grant("eng")]})
    planned = bench.plan()
    assert planned.changes == [("add", "grant", name, None, "SELECT") for name in ("analysts", "eng")]
    assert planned.finding("unmanaged")["level"] == "warning"


def test_removing_all_privileges_grants_back_what_stood_beside_it(bench):
    bench.sql("GRANT ALL PRIVILEGES ON TABLE main.s.t TO `eng`; GRANT MODIFY, MANAGE ON TABLE main.s.t TO `eng`")
    bench.contract(access={"remove": {"grants": [grant("eng", "ALL PRIVILEGES")]}})
    bench.converge()
    assert bench.grants() == {("eng", "MODIFY"), ("eng", "MANAGE")}


def test_what_is_granted_back_is_no_drift_and_waits_for_no_column(bench):
    bench.sql("GRANT ALL PRIVILEGES ON TABLE main.s.t TO `eng`; GRANT MODIFY ON TABLE main.s.t TO `eng`")
    masks = [{**MASK, "column": "ssn"}]
    bench.contract(access={"column_masks": masks, "remove": {"grants": [grant("eng", "ALL PRIVILEGES")]}})
    assert bench.json("drift").changes == [("remove", "grant", "eng", "ALL_PRIVILEGES", None)]
    bench.converge()
    assert bench.grants() == {("eng", "MODIFY")}


def test_a_removed_privilege_that_all_privileges_still_gives_is_not_in_sync(bench):
    bench.sql("GRANT ALL PRIVILEGES ON TABLE main.s.t TO `eng`")
    bench.contract(access={"remove": {"grants": [grant("eng")]}})
    report = bench.json("drift")
    assert report.code == 2
    assert "still gives SELECT" in report.finding("unmanaged")["message"]


def test_what_the_caller_writes_with_through_a_nested_group_is_not_revoked(bench):
    bench.sql("CREATE GROUP `outer` WITH GROUP `bots`; GRANT MANAGE ON CATALOG main TO `outer`")
    bench.sql("GRANT APPLY TAG, SELECT ON TABLE main.s.t TO `outer`")
    bench.call_as(BOT)
    bench.contract(annotations={"table": {"tags": {"k": "v"}}}, access={"revoke_unmanaged": True, "grants": []})
    bench.converge()
    assert bench.grants() == {("outer", "APPLY_TAG")}


def test_a_grant_lasts_through_its_last_day(bench):
    today = datetime.now(UTC).date()
    bench.contract(access={"grants": [grant("eng", expires=today + timedelta(1)), grant("analysts", expires=today)]})
    bench.converge()
    bench.contract(access={"grants": [grant("eng", expires=today - timedelta(1)), grant("analysts", expires=today)]})
    assert bench.run("drift", "--fail-on", "error").code == 2
    assert bench.converge().changes == [("remove", "grant", "eng", "SELECT", None)]
    assert bench.run("drift").code == 0


def test_what_the_identities_need_is_never_revoked_and_the_rest_is(bench):
    bench.sql("GRANT SELECT, MODIFY, MANAGE ON TABLE main.s.t TO `eng`")
    bench.sql("GRANT MODIFY, READ METADATA ON TABLE main.s.t TO `bots`")
    bench.environment(identities={"elevated": ["eng"], "reader": "bots"})
    bench.contract(access={"revoke_unmanaged": True, "grants": []})
    bench.converge()
    assert bench.grants() == {("eng", "MODIFY"), ("eng", "MANAGE"), ("bots", "READ_METADATA")}


def test_a_grant_to_everyone_is_not_kept_for_the_callers_sake(bench):
    bench.sql("GRANT MANAGE ON CATALOG main TO `bots`; GRANT ALL PRIVILEGES ON TABLE main.s.t TO `account users`")
    bench.call_as(BOT)
    bench.contract(access={"revoke_unmanaged": True, "grants": []})
    bench.converge()
    assert bench.grants() == set()

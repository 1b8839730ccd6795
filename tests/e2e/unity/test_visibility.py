"""A reader to whom READ METADATA does not show everything: never in sync, and no plan from the gap."""

import re

import pytest

from tests.support.bench import BOT, FILTER, MASK, SET_MASK, grant

READER = "GRANT READ METADATA ON CATALOG main TO bots;"
BLIND = ("metadata-hides-masks", "details-need-select")
TAGGED = "ALTER TABLE main.s.t SET TAGS ('a' = '1'); ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('b' = '1');"
PII = "ALTER TABLE main.s.t ALTER COLUMN email SET TAGS ('pii' = 'true', 'sensitivity' = 'restricted');"
MAY_RUN = "GRANT EXECUTE ON FUNCTION main.s.hide TO bots;"
ANOTHER = "CREATE TABLE main.s.u (email STRING MASK main.s.hide);"
UNMASK = {"remove": {"column_masks": ["email"]}}


def grant_in(run):
    return re.search(r"GRANT .*;", run.findings("could-not-check")[0]["message"])[0]


@pytest.mark.parametrize(
    ("access", "more", "then"),
    [({"column_masks": [MASK]}, "", 0), (UNMASK, "", 2), ({"grants": [grant("eng")]}, PII + MAY_RUN, 2)],
    ids=["declared", "removed", "pii"],
)
def test_hidden_masks_are_could_not_check_with_the_grant_that_shows_them(bench, access, more, then):
    bench.sql(READER + SET_MASK + more)
    bench.contract(access=access)
    bench.call_as(BOT, *BLIND)
    planned = bench.plan()
    assert (planned.code, planned.changes, planned.codes, bench.run("drift").code) == (1, [], ["could-not-check"], 1)
    assert "planner" in planned.out
    bench.sql(grant_in(planned))
    assert bench.run("drift").code == then


@pytest.mark.parametrize("quirk", [*BLIND, "documented-mask-columns"])
def test_one_route_to_the_masks_is_enough(bench, quirk):
    bench.sql(READER + SET_MASK + ANOTHER)
    bench.contract(access={"column_masks": [MASK, MASK | {"column": "phone"}]})
    bench.call_as(BOT, quirk)
    assert [change[:3] for change in bench.plan().changes] == [("add", "mask", "phone")]


@pytest.mark.parametrize(
    "shown_by",
    [
        "GRANT SELECT ON TABLE main.o.u TO `account users`",
        "GRANT SELECT ON SCHEMA main.o TO bots",
        "ALTER TABLE main.o.u OWNER TO bots",
        "CREATE GROUP outer WITH GROUP bots; ALTER SCHEMA main.o OWNER TO outer",
        "REVOKE USE SCHEMA ON CATALOG main FROM `account users`; GRANT USE SCHEMA ON SCHEMA main.o TO bots;"
        "GRANT SELECT ON CATALOG main TO bots",
    ],
)
def test_a_mask_that_another_privilege_shows_proves_nothing(bench, shown_by):
    bench.sql(f"{READER} {SET_MASK} CREATE SCHEMA main.o; {ANOTHER.replace('main.s.u', 'main.o.u')} {shown_by}")
    bench.contract(access=UNMASK)
    bench.call_as(BOT, *BLIND)
    assert bench.json("drift").codes == ["could-not-check"]


def test_a_mask_elsewhere_proves_nothing_about_row_filters(bench):
    bench.sql(READER + ANOTHER)
    bench.call_as(BOT, "details-need-select")
    bench.contract(access={"column_masks": [MASK]})
    assert bench.plan().code == 0
    bench.contract(access={"row_filters": [FILTER]})
    assert bench.plan().codes == ["could-not-check"]


def test_a_function_is_not_said_to_reach_nothing_where_masks_are_hidden(bench):
    bench.sql(READER + SET_MASK + "GRANT EXECUTE ON SCHEMA main.s TO bots")
    bench.function("hide", "v")
    bench.call_as(BOT, *BLIND)
    assert "GRANT SELECT" in bench.plan().finding("reach-unknown")["message"]


def test_hidden_tags_are_read_over_rest(bench):
    bench.sql(READER + TAGGED + PII)
    annotations = {"table": {"tags": {"a": "1"}}, "columns": {"email": {"remove_tags": ["b"]}}}
    bench.contract(annotations=annotations, access={"grants": [grant("eng")]})
    bench.call_as(BOT, "metadata-hides-tags")
    planned = bench.plan()
    assert [change[:3] for change in planned.changes] == [("add", "grant", "eng"), ("remove", "tag", "email.b")]
    assert planned.finding("pii-unmasked")["blocking"]


def test_tags_that_would_take_too_many_calls_take_browse(bench, monkeypatch):
    monkeypatch.setattr("reconciler.unity.objects._MOST_TAG_CALLS", 3)
    bench.sql(READER + TAGGED)
    bench.contract(annotations={"columns": {"email": {"remove_tags": ["b"]}}})
    bench.call_as(BOT, "metadata-hides-tags")
    report = bench.json("drift")
    assert (report.code, grant_in(report)) == (1, f"GRANT BROWSE ON CATALOG `main` TO `{BOT}`;")
    bench.sql(grant_in(report))
    assert (bench.run("drift").code, bench.calls("entity-tag")) == (2, 0)


@pytest.mark.parametrize("quirk", ["metadata-hides-tables", "metadata-hides-columns"])
@pytest.mark.parametrize("by_glob", [False, True])
def test_hidden_tables_and_columns_are_not_called_missing(bench, quirk, by_glob):
    bench.sql(READER)
    if by_glob:
        bench.write("all.grants.yaml", {"tables": "main.s.*", "grants": [grant("eng")]})
    else:
        bench.contract(annotations={"columns": {"email": {"description": "d"}}})
    bench.call_as(BOT, quirk)
    planned = bench.plan()
    assert (planned.code, planned.codes) == (1, ["could-not-check"])
    bench.sql(grant_in(planned))
    assert (bench.plan().code, len(bench.saved["changes"])) == (0, 1)


LOOKUP = "EXISTS (SELECT 1 FROM main.s.t WHERE email = v)"


@pytest.mark.parametrize(
    ("body", "advised"),
    [
        ("if(is_account_group_member('eng'), v, mask(v, 'X', 'x', 'n', '*'))", True),
        ("main.s.initial(v)", True),
        (f"string({LOOKUP})", False),
        ("concat(v, secret('scope', 'key'))", False),
        ("main.s.looks(v)", False),
        ("main.s.hide_in_eu(v, 'EU')", False),  # it has no contract, so what it does is not known
    ],
)
def test_doctor_gives_the_reader_execute_only_on_a_function_that_reads_nothing(bench, body, advised):
    bench.sql(READER)
    bench.environment(identities={"reader": ["bots"]})
    bench.function("hide", body)
    bench.function("initial", "left(v, 1)")
    bench.function("looks", f"string({LOOKUP})")
    bench.call_as(BOT)
    run = bench.json("doctor")
    assert ("GRANT EXECUTE ON FUNCTION `main`.`s`.`hide` TO `bots`;" in run.json["mend"]) is advised
    assert all("ON FUNCTION" in statement for statement in run.json["mend"])
    bench.sql("GRANT EXECUTE ON FUNCTION main.s.hide TO bots")
    assert bool(bench.json("doctor").findings("excess-privilege")) is not advised


def test_what_the_reader_must_not_have_is_left_to_the_planner(bench):
    bench.sql(READER + "GRANT READ METADATA ON CATALOG main TO analysts")
    bench.environment(identities={"reader": ["bots"], "planner": ["analysts"]})
    bench.contract(access={"column_masks": [MASK]})
    bench.call_as(BOT, *BLIND)
    assert (bench.json("doctor").code, bench.json("doctor").json["mend"]) == (0, [])
    bench.call_as("analyst@example.com", *BLIND)
    bench.sql("".join(bench.json("doctor").json["mend"]))
    assert (bench.json("doctor").codes, bench.plan().code) == ([], 0)


def test_a_plan_says_when_the_reader_will_not_be_able_to_check_a_new_function(bench):
    bench.environment(identities={"reader": ["bots"]})
    bench.function("new", "v")
    assert "privileges: [EXECUTE]" in bench.plan().finding("reader-execute")["suggestion"]
    bench.function("new", "v", grants=[grant("bots", "EXECUTE")])
    assert bench.converge().codes == []
    bench.function("new", f"string({LOOKUP})", grants=[grant("bots", "EXECUTE")])
    assert "anyone who can push" in bench.plan().finding("reader-execute")["message"]
    bench.apply()
    assert "anyone who can push" in bench.plan().finding("reader-execute")["message"]


def test_execute_is_advised_only_with_a_check_of_the_text_that_the_reader_cannot_see(bench):
    bench.sql(READER)
    bench.function("hide", "'***'")
    bench.call_as(BOT)
    for command in ("plan", "doctor"):
        assert "have its owner confirm" in bench.json(command).out


def test_a_hidden_mask_in_another_catalog_still_blocks_gutting_its_function(bench):
    bench.sql(f"""{READER} GRANT EXECUTE ON SCHEMA main.s TO bots; CREATE CATALOG o; CREATE SCHEMA o.s;
        GRANT USE CATALOG, USE SCHEMA, READ METADATA, BROWSE ON CATALOG o TO bots;
        CREATE TABLE o.s.t (email STRING MASK main.s.hide); GRANT USE CATALOG, USE SCHEMA, SELECT ON CATALOG o TO eng;
        {PII.replace("main.", "o.")}""")
    bench.function("hide", "v")
    bench.call_as(BOT, "metadata-hides-masks")
    assert bench.plan().finding("pii-unmasked")["blocking"]


def test_a_hidden_row_filter_is_in_the_access_diff(bench):
    bench.sql(f"{READER} GRANT EXECUTE ON SCHEMA main.s TO bots")
    bench.sql("ALTER TABLE main.s.t SET ROW FILTER main.s.only_us ON (region)")
    bench.contract(access={"grants": [grant("eng")]})
    bench.call_as(BOT, "metadata-hides-masks")
    assert [entry["row_filter"] for entry in bench.plan().json["access_changes"]] == [True]


def test_a_plan_says_when_a_check_in_the_way_of_a_mask_could_not_be_seen(bench):
    bench.sql(READER + ANOTHER)
    bench.contract(access={"column_masks": [MASK]})
    bench.call_as(BOT, "details-need-select")
    assert "whether it has a CHECK" in bench.plan().out

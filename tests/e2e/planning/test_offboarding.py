"""`governance.offboarded` takes every grant in the governed catalogs, and says what it cannot take."""

import pytest

from tests.support.bench import BOT, MASK, grant
from tests.support.git import TAG, Git

SCATTERED = """
CREATE SCHEMA main.other; CREATE TABLE main.other.u (id INT); CREATE VOLUME main.other.v;
CREATE CATALOG elsewhere; GRANT USE CATALOG ON CATALOG elsewhere TO eng;
GRANT USE CATALOG ON CATALOG main TO eng; GRANT ALL PRIVILEGES, MANAGE ON SCHEMA main.other TO eng;
GRANT SELECT, MODIFY ON TABLE main.other.u TO eng; GRANT READ VOLUME ON VOLUME main.other.v TO eng;
GRANT EXECUTE ON FUNCTION main.s.hide TO eng; GRANT SELECT ON TABLE main.s.t TO eng;
GRANT SELECT ON TABLE main.other.u TO analysts;
"""
HOLDING = {"main", "main.other", "main.other.u", "main.other.v", "main.s.hide", "main.s.t"}
READER = "GRANT READ METADATA, BROWSE ON CATALOG main TO bots"


@pytest.fixture
def estate(bench):
    bench.sql(SCATTERED)
    bench.environment()
    bench.contract(annotations={"table": {"description": "d"}})
    bench.converge()
    bench.govern(offboarded=["ENG"])
    return bench


def revoked(run):
    assert {(c["action"], c["key"], c["enforced"]) for c in run.json["changes"]} <= {("remove", "eng", True)}, run.out
    return {c["securable"] for c in run.json["changes"]}


@pytest.mark.parametrize("access", [None, {"mode": "ignore"}, {"mode": "validate_only"}, {"grants": [grant("eng")]}])
def test_one_line_revokes_everything_whatever_the_contracts_say(estate, access):
    estate.contract(annotations={"table": {"description": "d"}}, access=access)
    assert estate.run("plan").out.count("eng is offboarded") == 1
    assert revoked(estate.converge()) == HOLDING
    assert estate.sql("SHOW GRANTS eng ON CATALOG elsewhere") != []
    assert estate.json("access", "--principal", "eng").json["access"] == []
    assert ("analysts", "SELECT") in estate.grants("u")


def test_the_reader_finds_the_same_and_an_apply_resumes(estate):
    estate.sql(READER)
    estate.call_as(BOT)
    run = estate.plan()
    assert (run.code, revoked(run)) == (0, HOLDING)
    estate.call_as(None)
    estate.deny("ON VOLUME")
    assert (estate.apply().code, estate.apply().code, estate.plan().changes) == (1, 0, [])


def test_what_cannot_be_seen_is_not_called_offboarded(estate):
    estate.sql("GRANT READ METADATA ON SCHEMA main.s TO bots; GRANT BROWSE ON CATALOG main TO bots")
    estate.call_as(BOT)
    run = estate.plan()
    assert (run.code, run.json["complete"]) == (1, False)


def test_lines_that_still_name_it_get_a_warning_each(estate):
    estate.contract(access={"grants": [grant("analysts"), grant("eng")], "owner": "eng"})
    estate.write("r.role.yaml", "read: main.other.*\nmembers:\n  - eng")
    found = estate.json("validate").findings("offboarded")
    assert {each["source"] for each in found} == {"r.role.yaml:3", "t.access.yaml:5", "t.access.yaml:8"}
    assert not [c for c in estate.plan().json["changes"] if c["after"] and "eng" in (c["key"], c["after"])]


def test_it_lists_what_it_owns_and_inherits(estate):
    estate.sql("""
        ALTER VOLUME main.other.v OWNER TO eng;
        CREATE GROUP staff WITH GROUP eng; GRANT SELECT ON SCHEMA main.s TO staff;
    """)
    estate.converge()
    run = estate.json("drift")
    said = {(f["securable"], f["message"].partition("and ")[2]) for f in run.findings("offboarded")}
    assert run.code == 2
    assert said == {
        ("main.other.v", "still owns the volume."),
        ("main", "is still in 'staff', which owns or has grants on schema main.s."),
    }
    estate.sql(READER)
    estate.call_as(BOT)
    assert "staff" in estate.plan().finding("members-unknown")["message"]


def test_a_grant_made_later_is_drift_and_changed_only_sees_the_line(estate):
    git = Git.init(estate.folder)
    estate.govern()
    git.commit()
    git.tag()
    estate.govern(offboarded=["eng"])
    git.commit()
    assert revoked(estate.plan("--base", TAG, "--changed")) == HOLDING
    assert (estate.apply().code, estate.run("mark-applied").code) == (0, 0)
    estate.sql("GRANT SELECT ON TABLE main.other.u TO eng")
    run = estate.json("drift", "--base", TAG)
    assert (run.code, [c["origin"] for c in run.json["changes"]]) == (2, ["drift"])


def test_a_part_cannot_lift_a_mask_while_it_still_reads_from_above(estate):
    estate.contract("x", access={"grants": []})
    estate.contract(access={"column_masks": [MASK]})
    estate.converge()
    estate.sql("GRANT SELECT ON SCHEMA main.s TO eng")
    estate.contract(access={"remove": {"column_masks": ["email"]}})
    assert "protection-missing" in estate.plan("contracts/t").codes
    assert "protection-missing" not in estate.plan().codes


@pytest.mark.parametrize("name", ["Account Users", "bots"])
def test_everyone_and_the_identities_are_refused(estate, name):
    estate.environment(identities={"reader": ["Bots"]})
    estate.govern(offboarded=[name])
    run = estate.json("validate")
    assert (run.code, run.finding("bad-value")["source"]) == (1, "project.yaml:6")


def test_a_name_that_revokes_nothing_is_reported(estate):
    estate.govern(offboarded=["egn"])
    assert estate.plan().finding("unknown-principal")["source"] == "project.yaml:6"


def test_the_plan_says_that_a_view_stops_working_with_its_owner(estate):
    estate.sql("""
        CREATE VIEW main.s.v AS SELECT id FROM main.s.t; GRANT SELECT ON TABLE main.s.v TO analysts;
        ALTER VIEW main.s.v OWNER TO eng;
    """)
    assert "a view's owner may lose a source" in estate.run("plan").out

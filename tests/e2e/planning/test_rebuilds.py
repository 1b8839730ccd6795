"""What a plan says before a table is dropped and created, and after."""

import pytest

from tests.support.bench import BOT, GUARDED, MASK, MASK_BY_POLICY, RESTRICTED
from tests.support.git import TAG, Git

REBUILD = "DROP TABLE main.s.t; CREATE TABLE main.s.t (id INT, email STRING);"
REVOKE = "REVOKE SELECT ON TABLE main.s.t FROM analysts;"
READER = "GRANT READ METADATA, BROWSE ON CATALOG main TO bots; GRANT SELECT ON SCHEMA main.s TO bots"


@pytest.fixture
def applied(bench):
    bench.environment()
    bench.contract(access=GUARDED)
    git = Git.init(bench.folder)
    git.commit()
    bench.converge()
    git.tag(seconds_from_now=-5)
    return bench


def lost(run):
    (change,) = (change for change in run.json["changes"] if change["kind"] == "grant")
    return change["enforced"], change["reason"].partition("; ")[2]


def test_a_lost_grant_is_the_same_as_before_and_still_waits_for_approval(applied):
    applied.sql(REBUILD)
    enforced, why = lost(applied.plan("--base", TAG))
    assert (enforced, why.startswith("the same as before the rebuild")) == (True, True)
    assert (applied.json("apply", "plan.json").code, applied.apply().code, len(applied.grants())) == (3, 0, 1)


def test_a_revoke_by_hand_outlasts_a_rebuild_whoever_applies(applied):
    applied.sql(f"{REVOKE} {REBUILD} GRANT ALL PRIVILEGES, MANAGE ON CATALOG main TO bots")
    enforced, why = lost(applied.plan("--base", TAG))
    assert (enforced, why.startswith("revoked by ")) == (False, True)
    applied.call_as(BOT)
    assert (applied.apply().code, applied.masks(), applied.grants()) == (0, {"email": "main.s.hide"}, set())
    applied.call_as(None)
    assert lost(applied.plan("--base", TAG, "--restore", "main.s.t"))[0]
    assert (applied.apply().code, len(applied.grants())) == (0, 1)


@pytest.mark.parametrize(("caller", "quirks"), [(BOT, ()), (None, ("audit-omits-tables",))])
def test_without_the_whole_log_it_says_that_it_cannot_tell(applied, caller, quirks):
    applied.sql(REBUILD + READER)
    digest = applied.plan("--base", TAG).json["digest"]
    applied.call_as(caller, *quirks)
    run = applied.plan("--base", TAG)
    assert (lost(run)[0], "cannot be told" in lost(run)[1]) == (True, True)
    assert caller or run.json["digest"] == digest


@pytest.mark.parametrize(
    ("sql", "annotations", "access", "warns"),
    [
        ("GRANT SELECT ON SCHEMA main.s TO analysts", RESTRICTED, {"column_masks": [MASK]}, True),
        (f"{MASK_BY_POLICY} GRANT ALL PRIVILEGES ON CATALOG main TO analysts", RESTRICTED, None, True),
        ("GRANT SELECT ON TABLE main.s.t TO analysts", RESTRICTED, {"column_masks": [MASK]}, False),
        ("GRANT SELECT ON SCHEMA main.s TO analysts", RESTRICTED, None, False),
        (
            "GRANT SELECT ON SCHEMA main.s TO eng",
            {"columns": {"email": {"pii": True}}},
            {"column_masks": [MASK]},
            False,
        ),
    ],
)
def test_a_guardrail_warns_where_an_inherited_grant_would_show_restricted_pii(bench, sql, annotations, access, warns):
    bench.sql(sql)
    bench.contract(annotations=annotations, access=access)
    found = bench.plan().findings("open-after-rebuild")
    assert [(f["level"], f["blocking"], "analysts" in f["message"]) for f in found] == [
        ("warning", False, True)
    ] * warns

"""What a caller may do: `doctor`, the check before the first write, and signing in with GitHub's OIDC."""

import pytest

from tests.support.bench import BOT, MASK, grant
from tests.support.federation import WAREHOUSE, Federation

CONTRACT = {
    "annotations": {"table": {"description": "New.", "tags": {"a": "b"}}},
    "access": {"grants": [grant("analysts")], "column_masks": [MASK]},
}
SEE = "GRANT READ METADATA ON CATALOG main TO `bots`;"
WRITE = ["GRANT APPLY TAG ON CATALOG `main` TO `bots`;", "GRANT MODIFY ON SCHEMA `main`.`s` TO `bots`;"]


@pytest.mark.parametrize(
    ("role", "lacks", "lane"),
    [
        ("reader", {"READ METADATA"}, None),
        ("standard", {"READ METADATA", "APPLY TAG", "MODIFY", "SELECT"}, "standard"),
        ("elevated", {"READ METADATA", "APPLY TAG", "MODIFY", "SELECT", "MANAGE", "EXECUTE"}, "elevated"),
    ],
)
def test_the_statements_that_doctor_prints_let_each_role_do_its_job(bench, role, lacks, lane):
    bench.environment(identities={role: ["bots"]})
    bench.contract(**CONTRACT)
    bench.call_as(BOT)
    sick = bench.json("doctor")
    assert (sick.code, sick.json["role"], sick.json["connection"]["caller"]) == (1, role, BOT)
    assert {statement.removeprefix("GRANT ").partition(" ON")[0] for statement in sick.json["mend"]} == lacks
    assert all(statement in bench.run("doctor").out for statement in sick.json["mend"])
    bench.sql("".join(sick.json["mend"]))
    well = bench.json("doctor")
    assert (well.code, well.codes, well.json["mend"]) == (0, [], [])
    can = well.json["tables"][0]["can_write"]
    assert can == dict.fromkeys(("comment", "tag"), bool(lane)) | dict.fromkeys(("grant", "mask"), lane == "elevated")
    assert bench.plan().code == 0
    assert lane is None or bench.apply("--lane", lane).code == 0


def test_doctor_says_what_is_more_than_the_role_needs(bench):
    bench.environment(identities={"reader": ["bots"]})
    bench.contract(**CONTRACT)
    bench.sql(f"{SEE} GRANT MANAGE ON SCHEMA main.s TO bots")
    bench.sql("ALTER GROUP eng ADD GROUP bots; GRANT SELECT ON TABLE main.s.t TO eng")
    bench.call_as(BOT)
    run = bench.json("doctor")
    assert (run.code, run.codes) == (0, ["excess-privilege"] * 2)
    assert run.json["mend"] == ["REVOKE MANAGE ON SCHEMA `main`.`s` FROM `bots`;"]
    assert bench.writes == []


def test_doctor_checks_the_evidence_schema(bench):
    bench.contract(**CONTRACT)
    evidence = {"evidence": {"catalog": "ops", "schema": "gov"}, "parameters": {"reconciler": {"store_evidence": True}}}
    bench.write("t.environment.yaml", evidence)
    bench.sql(f"CREATE CATALOG ops; CREATE SCHEMA ops.gov; {SEE} {''.join(WRITE)}")
    bench.call_as(BOT)
    bench.sql("".join(bench.json("doctor", "--role", "standard").json["mend"]))
    bench.plan()
    assert bench.apply("--lane", "standard").code == 0
    assert len(bench.json("history").json["runs"]) == 1


def test_apply_refuses_before_the_first_write_if_a_later_one_would_be_denied(bench):
    bench.contract(**CONTRACT)
    bench.sql(f"{SEE} {''.join(WRITE)} GRANT MANAGE ON CATALOG main TO bots")
    bench.call_as(BOT)
    bench.plan()
    run = bench.apply()
    assert (run.code, bench.writes) == (3, [])
    bench.sql(run.finding("missing-privilege")["suggestion"].partition("run: ")[2])
    assert bench.apply().code == 0


@pytest.fixture
def federation(bench, monkeypatch):
    with Federation() as federation:
        federation.trust("client", "governance-reader", bench.relay.host, bench.token, bench.warehouse_id)
        monkeypatch.delenv("DATABRICKS_TOKEN")
        settings = {
            "AUTH_TYPE": "github-oidc",
            "HOST": federation.host,
            "CLIENT_ID": "client",
            "WAREHOUSE_ID": WAREHOUSE,
        }
        for name, value in settings.items():
            monkeypatch.setenv(f"DATABRICKS_{name}", value)
        for name, value in federation.variables("governance-reader").items():
            monkeypatch.setenv(name, value)
        bench.contract(**CONTRACT)
        yield federation


def shows_no_secret(run, federation):
    return not any(secret in run.out + run.err for secret in federation.secrets)


def test_one_oidc_token_serves_a_whole_run(bench, federation):
    run = bench.plan("--verbose")
    assert (run.code, federation.exchanges) == (0, ["client"])
    assert len(federation.calls) - len(bench.relay.requests) <= 6
    assert shows_no_secret(run, federation)


def test_a_token_is_renewed_when_it_runs_out(bench, federation):
    federation.lifetime = 0
    assert bench.plan().code == 0
    assert len(federation.exchanges) > 1


def test_a_refused_exchange_names_no_token(bench, federation, monkeypatch):
    for name, value in federation.variables("another-environment").items():
        monkeypatch.setenv(name, value)
    run = bench.plan("--verbose")
    assert (run.code, run.codes) == (1, ["no-credentials"])
    assert shows_no_secret(run, federation)


def test_a_job_that_gets_no_token_from_github_is_told_so(bench, federation):
    federation.revoke_jobs()
    assert bench.plan().codes == ["no-credentials"]

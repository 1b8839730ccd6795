"""Service principals are shown with their display names beside the id."""

import pytest

from tests.support.bench import BOT, grant

IDS = [f"0f1e2d3c-0000-4000-8000-{number:012}" for number in range(12)]
LOADER = f"{IDS[0]} (nightly loader 0)"


@pytest.fixture
def loaders(bench):
    bench.sql(
        ";".join(f"CREATE SERVICE PRINCIPAL `{each}` DISPLAY NAME 'nightly loader {n}'" for n, each in enumerate(IDS))
    )
    bench.contract(annotations={"table": {"description": f"By {IDS[1]}."}}, access={"grants": [grant(IDS[0])]})
    return bench


@pytest.mark.parametrize("output", ["text", "markdown", "html"])
def test_plans_and_drift_reports_have_them(loaders, output):
    for command in ("plan", "drift"):
        out = loaders.run(command, "--format", output).out
        assert (LOADER in out, f"{LOADER} (" in out.replace(f"{LOADER} (add", ""), "loader 1" in out) == (
            True,
            False,
            False,
        )


def test_the_json_keeps_the_id_and_the_digest_does_not_cover_the_name(loaders):
    loaders.sql("GRANT READ METADATA, BROWSE ON CATALOG main TO bots")
    loaders.call_as(BOT)
    planned = loaders.plan().json
    assert (planned["display_names"], planned["changes"][0]["key"]) == ({IDS[0]: "nightly loader 0"}, IDS[0])
    assert LOADER in loaders.run("show", "plan.json").out
    loaders.call_as(None)
    file = loaders.folder / "plan.json"
    file.write_text(file.read_text().replace("nightly loader", "renamed"))
    assert (loaders.apply().code, loaders.grants()) == (0, {(IDS[0], "SELECT")})
    assert LOADER in loaders.run("access", "main.s.t").out


def test_many_take_one_listing(loaders):
    loaders.sql("".join(f"GRANT SELECT ON TABLE main.s.t TO `{each}`;" for each in IDS))
    assert len(loaders.json("drift").json["display_names"]) == len(IDS) - 1  # one is as its contract says
    assert loaders.calls("ServicePrincipals") <= 2

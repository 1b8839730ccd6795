"""Masks by name: their SQL, their own tests, and what the access diff makes of them."""

import pytest

from reconciler.contracts import load
from tests.support.bench import grant

# A change here would replace the function in every workspace that uses it.
BODIES = {
    "redact": "'***'",
    "hash": "sha2(value, 256)",
    "email_domain": "CASE WHEN value RLIKE '^[^@ ]+@[A-Za-z0-9.-]+[.][A-Za-z]+$' "
    "THEN concat('***@', split_part(value, '@', 2)) ELSE '***' END",
    "last_four": "CASE WHEN length(trim(value)) > 4 THEN concat('***', right(value, 4)) ELSE '***' END",
    "year_only": "CAST(date_trunc('YEAR', value) AS date)",
    "null": "CAST(NULL AS string)",
}


def test_the_sql_of_each_mask_stays_as_released(project):
    for name in BODIES:
        project.declare("function", f"m_{name}", mask=name)
    project.declare("function", "spared", mask="redact", **{"except": ["it's", "eng"]})
    project.environment(principals={"eng": "prod-eng"})
    found = {each.name.path[-1]: each.function.value for each in load([project.folder / "contracts"], None).objects}
    assert {name: found[f"m_{name}"].body for name in BODIES} == BODIES
    assert (found["spared"].signature, found["spared"].body) == (
        "(value string) returns string",
        r"CASE WHEN is_account_group_member('it\'s') OR is_account_group_member('prod-eng') THEN value ELSE '***' END",
    )


def test_built_in_tests_run_beside_the_files_own(project):
    typed = [("year_only", "timestamp"), ("null", "bigint"), ("null", "date"), ("null", "decimal(4,4)")]
    for n, (name, data_type) in enumerate([*((name, None) for name in BODIES), *typed]):
        project.declare("function", f"m{n}", mask=name, **{"except": "eng"}, **{"type": data_type} if data_type else {})
    project.declare("function", "own", mask="redact", tests=[{"arguments": ["a"], "expect": "a"}])
    results = project.json("test").json["tests"]
    assert [each["call"] for each in results if each["status"] != "passed"] == ['main.s.own("a") for anyone']
    assert len({each["function"] for each in results}) == 11


def test_the_access_diff_knows_what_each_shows(bench):
    columns = {f"c_{name}": name for name in BODIES} | {"email": "email_domain", "phone": "last_four"}
    types = ", ".join(f"{column} {'DATE' if mask == 'year_only' else 'STRING'}" for column, mask in columns.items())
    bench.sql(f"CREATE TABLE main.s.u ({types})")
    for name in BODIES:
        bench.declare("function", f"m_{name}", mask=name, **{"except": "eng"})
    bench.contract(
        "u",
        annotations={"columns": {column: {"pii": True} for column in columns}},
        access={
            "grants": [grant("analysts"), grant("eng")],
            "column_masks": {column: {"function": f"main.s.m_{mask}"} for column, mask in columns.items()},
        },
    )
    gains = {each["principal"]: each for each in bench.converge().json["access_changes"] if each["ability"] == "read"}
    assert (gains["analysts"]["unmasked_pii_columns"], "pii" in gains["analysts"]["doubts"]) == ([], False)
    assert sorted(gains["eng"]["unmasked_pii_columns"]) == sorted(columns)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"mask": None}, "with the quotes"),
        ({"mask": "redcat"}, "Did you mean 'redact'"),
        ({"mask": "hash", "body": "1"}, "brings its own 'body'"),
        ({"mask": "hash", "type": "int"}, "takes string, and not int"),
        ({"mask": "null", "type": "int) RETURN 1 --"}, "Write one type"),
        ({"mask": "hash", "except": "account users"}, "hides nothing"),
        ({"returns": "string", "body": "'x'", "except": "eng"}, "goes with 'mask'"),
        ({"returns": "string"}, "has no 'body'"),
    ],
)
def test_a_slip_is_an_error(project, content, said):
    project.declare("function", "m", **content)
    run = project.run("validate")
    assert (run.code, said in run.out + run.err) == (1, True), run


def test_init_writes_masks_also_into_a_project_that_is_there(project):
    assert project.run("init", "--mask", "../x").code == 1
    assert not (project.folder / "contracts").exists()
    assert project.run("init", "--mask", "null").code == 0
    edited = project.folder / "contracts/mask_null.function.yaml"
    edited.write_text(text := edited.read_text() + "type: int\n")
    assert project.run("init", "--mask", "null", "--mask", "redact").code == 0
    assert edited.read_text() == text
    tested = {each["function"] for each in project.json("test").json["tests"] if each["status"] == "passed"}
    assert tested == {"main.security.mask_null", "main.security.mask_redact"}
    assert project.run("plan").code == 0

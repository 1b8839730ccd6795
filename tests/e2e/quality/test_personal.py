"""No example shows a value that a rule, a policy or a table's tag may make personal."""

from pathlib import Path

import pandas as pd
import pytest

from reconciler import DataContract
from reconciler.contracts import load
from reconciler.quality.personal import with_personal

RULES = "columns: {id: {type: bigint, unique: true}, email: {unique: true}}"
EMAIL = {"columns": ["main.*.*.*email*"], "pii": {"type": "email"}}
ANY = EMAIL | {"columns": ["main.*.*.*"]}
MASK = {"name": "p", "type": "column_mask", "function": "main.s.m", "to": ["account users"]}


def shown(project):
    frame = pd.DataFrame({"id": [1, 1], "email": ["a@b.c"] * 2})
    frame.to_csv("t.csv", index=False)
    in_file = project.json("check", "contracts/t", "--data", "t.csv").json["tables"][0]["violations"]
    in_frame = [each.column for each in DataContract.load("contracts/t").validate(frame).violations if each.examples]
    assert [each["column"] for each in in_file if each["examples"]] == in_frame
    (table,) = with_personal(load(["contracts/t"])).objects
    assert table.feeds[0].quality.pii == table.quality.pii
    return in_frame


@pytest.fixture(params=["project", "folder"])
def ruled(project, request):
    if request.param == "project":
        project.environment()
    project.contract()
    project.write("t.quality.yaml", RULES)
    return project


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (EMAIL, ["id"]),
        (EMAIL | {"columns": ["main.other.*.email"]}, ["id", "email"]),
        (EMAIL | {"except": ["main.s.t.email"]}, ["id", "email"]),
        (ANY | {"types": ["string"]}, ["id"]),
        (ANY | {"tagged": "class.email_address"}, []),
    ],
)
def test_a_classification_rule(ruled, rule, expected):
    ruled.write("r.classify.yaml", {"rules": [rule]})
    assert shown(ruled) == expected


@pytest.mark.parametrize(
    ("match", "columns", "expected"),
    [
        ({"secret": "y"}, {"email": {"tags": {"secret": "y"}}, "id": {"tags": {"secret": "n"}}}, ["id"]),
        ({"secret": "y"}, {}, []),
        ({"pii_type": "email"}, {}, ["id", "email"]),
        ({"sensitivity": "restricted"}, {"email": {"tags": {"sensitivity": "restricted"}}}, ["id"]),
    ],
)
def test_a_mask_policy_on_the_table_or_above_it(ruled, match, columns, expected):
    policies = [MASK | {"match": match}]
    ruled.contract(annotations={"columns": columns}, access={"policies": policies})
    assert shown(ruled) == expected
    ruled.contract(annotations={"columns": columns})
    ruled.declare("catalog", policies=policies)
    assert shown(ruled) == expected


@pytest.mark.parametrize(("columns", "expected"), [({}, []), ({"id": {"pii": False}}, ["id"])])
def test_a_table_that_is_pii_as_a_whole(ruled, columns, expected):
    ruled.contract(annotations={"table": {"tags": {"pii": True}}, "columns": columns})
    assert shown(ruled) == expected


def test_a_file_that_does_not_load_may_mask_anything(ruled):
    Path("contracts/main.catalog.yaml").write_text("target: {catalog: main}\npolicies: 7")
    assert shown(ruled) == []


def test_a_field_that_only_the_data_shows(ruled):
    ruled.write("r.classify.yaml", {"rules": [EMAIL]})
    ruled.write("t.quality.yaml", {"columns": {name: {"unique": True} for name in ("a", "a.city", "b", "c")}})
    person = {"city": "x", "email": "a@b.c"}
    frame = pd.DataFrame({"a": [person] * 3, "b": [[person]] * 3, "c": [person, person, 1]})
    found = DataContract.load("contracts/t").validate(frame).violations
    assert [(each.column, each.examples) for each in found] == [("a", ()), ("a.city", ("x",)), ("b", ()), ("c", ())]

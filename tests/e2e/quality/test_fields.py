"""Rules on the fields of structs: in frames and files, on live tables, in plans and in `render`."""

import uuid
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from reconciler import Check, Column, ContractError, DataContract

ADDRESS = "struct<email:string,id:double,seen:timestamp>"
TABLE = f"""
CREATE TABLE main.s.p (id INT, address {ADDRESS}, items ARRAY<STRUCT<n: INT>>, `a.b` INT);
INSERT INTO main.s.p (id, address) VALUES
  (1, named_struct('email', 'secret', 'id', 91.0D, 'seen', TIMESTAMP '2020-01-01')), (2, NULL);
"""
RULES = {"address.email": {"nullable": False, "pattern": "@"}, "address.id": {"type": "double", "at_most": 90}}
BROKEN = [("address_email_not_null", 1), ("address_email_pattern", 1), ("address_id_at_most", 1)]
ROWS = [{"address": {"email": "secret", "id": 91.0}}, {"address": None}]


def violations(run):
    return [(v["name"], v["rows_affected"]) for table in run.json["tables"] for v in table["violations"]]


def found(columns, frame):
    return [(v.name, v.rows_affected) for v in DataContract("t", "1", columns).validate(frame).violations]


def frames(rows):
    return [pd.DataFrame(rows), pl.DataFrame(rows), pa.Table.from_pylist(rows)]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("s.emial", "The field 's.emial' is missing. Did you mean 's.email'?"),
        ("s.email.x", "The field 's.email.x' is missing: 's.email' is string, not a struct."),
        ("s.items.n", "'s.items.n' is inside the array 's.items', and only the fields of structs can have rules."),
        ("other.n", "The column 'other.n' is missing."),
    ],
)
def test_what_is_no_field_of_a_struct_is_a_violation(name, message):
    for frame in frames([{"s": {"email": "a", "items": [{"n": 1}]}}]):
        (violation,) = DataContract("t", "1", {name: Column(checks=[Check.unique()])}).validate(frame).violations
        assert violation.message.startswith(message)


def test_a_key_of_a_map_is_no_field():
    frame = pa.table({"m": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64()))})
    assert "inside the map 'm'" in DataContract("t", "1", {"m.k": Column()}).validate(frame).violations[0].message


def test_a_column_with_the_name_wins():
    for frame in frames([{"a.b": 1, "a": {"b": None, "c": 1}}]):
        assert found({"a.b": Column("string", nullable=False), "a.c": Column()}, frame) == [("a_b_type", None)]


@pytest.mark.parametrize("cell", [None, {"a": None}, {"a": {"b": None}}])
def test_a_struct_that_is_only_ever_null_has_null_fields(cell):
    column = Column("string", nullable=False, checks=[Check.matches("x"), Check.unique(), Check.greater_than("a")])
    for frame in frames([{"s": cell}] * 2):
        assert found({"s.a.b": column}, frame) == [("s_a_b_not_null", 2)]


def test_dicts_may_be_ragged_and_mixed():
    frame = pd.DataFrame({"s": [{"n": 1, "x": 1}, {"n": -1, "x": "one"}, {}, None, float("nan")]})
    columns = {"s.n": Column("bigint", nullable=False, checks=[Check.greater_than(0)]), "s.x": Column("string")}
    assert found(columns, frame) == [("s_x_type", None), ("s_n_not_null", 3), ("s_n_greater_than", 1)]
    for cells in ([{}], [{"n": 1}, "text"]):
        assert found({"s.n": Column()}, pd.DataFrame({"s": cells})) == [("s.n_required", None)]
    with pytest.raises(ContractError, match=r"two columns called 's\.N'"):
        found(columns, pd.DataFrame({"s": [{"n": 1, "N": 2}]}))


@pytest.mark.parametrize(
    ("private", "shown"),
    [
        ({"address.email": {"pii": True}}, ["address.id"]),
        ({"address.id": {"pii": True}}, ["address.email"]),
        ({"address": {"tags": {"pii": "true"}}}, []),
        ({"address": {"tags": {"pii_fields": "email:restricted"}}}, []),
        ({}, ["address", "address.email", "address.id"]),
    ],
)
def test_a_parquet_file_shows_no_example_that_holds_pii(project, private, shown):
    project.contract(annotations={"columns": private} if private else None)
    expressions = [{"name": "e", "expression": "address.id IS NULL"}]
    project.write("t.quality.yaml", {"columns": RULES, "expressions": expressions})
    pd.DataFrame(ROWS).to_parquet("d.parquet")
    run = project.json("check", "contracts/t", "--data", "d.parquet")
    assert violations(run) == [*BROKEN, ("e", 1)]
    assert sorted(v["column"] for v in run.json["tables"][0]["violations"] if v["examples"]) == shown


def test_a_uuid_in_a_struct_is_text_and_a_csv_has_no_fields(project):
    project.contract()
    project.write("t.quality.yaml", {"columns": {"s": {"type": "struct<id:string>"}, "s.id": {"pattern": "-"}}})
    duckdb.sql(f"SELECT {{'id': '{uuid.UUID(int=1)}'::UUID}} AS s").write_parquet("d.parquet")
    assert project.json("check", "contracts/t", "--data", "d.parquet").code == 0
    Path("d.csv").write_text("s\nx\n")
    assert ("s.id_required", None) in violations(project.json("check", "contracts/t", "--data", "d.csv"))


def test_a_live_table_under_strict_and_then_a_mask(bench):
    bench.sql(TABLE)
    target = {"catalog": "main", "schema": "s", "table": "p"}
    inline = {"unique_key": ["address.email"], "max_null_ratio": {"address.id": 0.1}}
    bench.write("p.ingestion.yaml", {"target": target, "schema_policy": "strict", "quality_rules": inline})
    bench.write("p.operations.yaml", {"freshness_sla_minutes": 60})
    columns = RULES | {"id": {}, "a.b": {}, "address.seen": {}, "address.zip": {}}
    bench.write("p.quality.yaml", {"columns": columns, "freshness_column": "address.seen"})
    assert violations(bench.json("check")) == [
        ("address.zip_required", None),
        ("no_extra_columns", None),
        *BROKEN,
        ("address_id_max_null_ratio", 1),
        ("address_seen_freshness", None),
    ]
    del columns["address.zip"]
    bench.write("p.quality.yaml", {"columns": columns | {"address.seen": {"type": "date"}}})
    drift = [(each["code"], each["column"]) for each in bench.json("drift").json["findings"] if each["column"]]
    assert sorted(drift) == [
        ("column-type", "address.seen"),
        ("extra-column", "items"),
        ("pii-undeclared", "address.email"),
    ]
    bench.sql(
        f"CREATE FUNCTION main.s.blank(v {ADDRESS}) RETURNS {ADDRESS} RETURN NULL;"
        "ALTER TABLE main.s.p ALTER COLUMN address SET MASK main.s.blank"
    )
    assert bench.json("check").finding("data-hidden")["column"] == "address"


def test_a_rule_on_a_field_is_no_constraint(bench):
    bench.sql(TABLE)
    bench.contract("p")
    columns = RULES | {"a.b": {"at_least": 0}}
    bench.write("p.quality.yaml", {"constraints": True, "columns": columns, "primary_key": ["id", "address.email"]})
    planned = bench.converge()
    assert [change["key"] or change["column"] for change in planned.json["changes"]][1:] == ["id"]
    assert len(planned.findings("not-a-constraint")) == 4
    assert bench.json("render").codes == ["not-rendered"] * 3


@pytest.mark.parametrize("form", ["expectations", "quarantine"])
@pytest.mark.parametrize(
    ("holder", "sql"),
    [
        ({"type": "struct<b:int>"}, ".`b` >= 0"),
        ({"type": "int"}, "`a.b` >= 0"),
        ({}, "`a.b` >= 0"),
        ({"type": "struct<c:int>"}, None),
        ({"type": "struct<b:date>"}, None),
        ({"type": "array<struct<b:int>>"}, None),
    ],
)
def test_render_goes_by_the_declared_type_or_refuses(project, form, holder, sql):
    project.write("t.ingestion.yaml", {"target": {"catalog": "main", "schema": "s", "table": "t"}, "source": "raw"})
    project.write("t.quality.yaml", {"columns": {"a": holder, "a.b": {"at_least": 0}}})
    run = project.json("render", "--as", form)
    if sql:
        assert sql in run.json["statements"][0]["statement"]
    else:
        assert (run.code, "'a.b'" in run.finding("not-rendered")["message"]) == (1, True)

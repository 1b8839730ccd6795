"""`import --from odcs` and `render --as odcs`."""

import json
import shutil
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import jsonschema_rs
import pytest
import yaml
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from reconciler.contracts import load
from reconciler.model.quality import RuleType
from tests.support.depth import examples
from tests.support.mangling import mangle

STANDARD = jsonschema_rs.validator_for(json.loads((files("open_data_contract_standard") / "schema.json").read_text()))
SERVER = {"server": "prod", "type": "databricks", "catalog": "main", "schema": "s"}
TARGET = {"catalog": "main", "schema": "s", "table": "t"}
SHARED = {"suppress_health_check": [HealthCheck.function_scoped_fixture]}


def odcs(*properties, table=None, **top):
    named = {"name": "People", "physicalName": "t", "properties": list(properties), **(table or {})}
    return {"apiVersion": "v3.1.0", "kind": "DataContract", "id": "c", "servers": [SERVER], "schema": [named], **top}


def imported(project, document, *flags):
    Path("c.odcs.yaml").write_text(document if isinstance(document, str) else yaml.safe_dump(document))
    return project.json("import", "--from", "odcs", "c.odcs.yaml", "--out", "contracts", *flags)


def written(kind):
    return {
        k: v for k, v in yaml.safe_load(Path(f"contracts/main/s/t.{kind}.yaml").read_text()).items() if k != "target"
    }


def dqx(function, more=None, **arguments):
    check = {"function": function, "arguments": arguments}
    return {"type": "custom", "engine": "dqx", "implementation": {"check": check, **(more or {})}}


def sql(query, **operator):
    return {"type": "sql", "query": query, **(operator or {"mustBe": 0})}


ROWS = """INSERT INTO main.s.t VALUES
  (1, 'a', NULL, 'US'), (2, 'a', '', 'EU'), (3, NULL, 'n/a', 'xx'), (NULL, 'b', '6', NULL)"""
VERDICTS = [
    ("email", {"required": True, "unique": True}, ["abort", "abort"]),
    ("id", {"logicalTypeOptions": {"minimum": 1, "maximum": 3}}, []),
    ("id", {"logicalTypeOptions": {"minimum": 1, "exclusiveMinimum": True}}, ["abort"]),
    ("id", {"logicalTypeOptions": {"exclusiveMaximum": 3, "multipleOf": 1}}, ["abort"]),
    ("phone", {"logicalTypeOptions": {"minLength": 1, "maxLength": 3}}, ["abort"]),
    ("region", {"enum": [{"value": "US"}, {"value": "EU"}]}, ["abort"]),
    ("id", {"physicalType": "SMALLINT"}, ["abort"]),
    *(
        (column, {"quality": [rule]}, expected)
        for column, rule, expected in [
            ("id", {"metric": "nullValues", "mustBe": 0, "severity": "minor"}, ["warn"]),
            ("id", {"rule": "nullValues", "mustBeLessThan": 1}, ["abort"]),
            ("id", {"metric": "nullValues", "mustBeLessThan": 2}, []),
            ("id", {"metric": "nullValues", "mustBeLessOrEqualTo": 25, "unit": "percent"}, []),
            ("id", {"metric": "nullValues", "mustBeLessOrEqualTo": 24.9, "unit": "percent"}, ["abort"]),
            (
                "phone",
                {"metric": "missingValues", "mustBeLessThan": 3, "arguments": {"missingValues": [None, "", "n/a"]}},
                ["abort"],
            ),
            (
                "phone",
                {"metric": "missingValues", "mustBeLessThan": 3, "arguments": {"missingValues": ["", "n/a"]}},
                [],
            ),
            ("region", {"metric": "invalidValues", "mustBeBetween": [0, 1], "arguments": {"pattern": "^[A-Z]+$"}}, []),
            ("region", {"metric": "invalidValues", "mustBe": 0, "arguments": {"validValues": ["US", None]}}, ["abort"]),
            ("id", {"metric": "duplicateValues", "mustBe": 0, "arguments": {"properties": ["Mail", "region"]}}, []),
            ("id", {"metric": "rowCount", "mustBeGreaterThan": 4}, ["abort"]),
            ("id", {"metric": "rowCount", "mustBe": 4}, []),
            ("id", {"metric": "missingValues", "mustBe": 0, "arguments": {"missingValues": [2.0]}}, ["abort"]),
            ("id", dqx("is_not_null") | {"severity": "warning"}, ["warn"]),
            ("id", sql("select count(1) from ${table} where {column} > 2;"), ["abort"]),
            ("id", sql("SELECT COUNT(*) FROM main.s.t WHERE id > 3"), []),
            ("id", sql("SELECT COUNT(*) FROM t WHERE id > 2", mustBeGreaterThan=1), ["abort"]),
            ("id", dqx("is_in_range", {"filter": "region = 'US'"}, min_limit=0, max_limit=1), []),
            ("id", dqx("sql_expression", expression="id > 2", negate=True), ["quarantine"]),
            ("email", dqx("regex_match", {"criticality": "warn"}, regex="^b", negate=True), ["warn"]),
        ]
    ),
]


def with_one(column, said):
    named = {"id": "id", "email": "Mail", "phone": "phone", "region": "region"}
    return odcs(
        *(
            {"name": logical, "physicalName": name, **(said if name == column else {})}
            for name, logical in named.items()
        )
    )


def test_each_imported_rule_gives_the_standards_verdict(bench):
    bench.sql(ROWS)
    for column, said, expected in VERDICTS:
        assert imported(bench, with_one(column, said), "--force").codes == [], said
        (table,) = bench.json("check").json["tables"]
        assert [each["severity"] for each in table["violations"]] == expected, said


@pytest.mark.parametrize(
    "rule",
    [
        {"metric": "nullValues", "mustBe": 3},
        {"metric": "nullValues", "mustNotBeBetween": [1, 3]},
        {"metric": "nullValues"},
        {"metric": "rowCount", "mustBeLessThan": 5, "unit": "percent"},
        {"metric": "invalidValues", "mustBe": 0, "arguments": {"pattern": "("}},
        {"metric": "invalidValues", "mustBe": 0, "arguments": {"pattern": "a", "caseSensitive": False}},
        sql("SELECT COUNT(*) FROM other WHERE id < 0"),
        sql("SELECT COUNT(*) FROM dev.s.t WHERE id < 0"),
        sql("SELECT COUNT(*) FROM {object} WHERE id < 0 GROUP BY id"),
        sql("SELECT COUNT(*) FROM {object} WHERE id < 0) OR (true"),
        sql("SELECT max(id) FROM {object}"),
        dqx("is_in_range", min_limit="other", max_limit=3),
        dqx("is_unique", nulls_distinct=False),
        dqx("regex_match", regex="a", negate="true"),
        dqx("unknown", {"criticality": ["warn"]}),
        {"type": "custom", "engine": "reconciler", "implementation": {"constraints": True}},
        {"type": "text", "description": "It is right."},
    ],
)
def test_a_rule_that_would_change_its_meaning_is_named_and_marked_as_not_checked(project, rule):
    run = imported(project, odcs({"name": "id", "quality": [rule]}))
    assert (run.code, run.codes) == (0, ["not-imported"])
    assert written("quality").keys() == {"columns", "custom"}
    assert written("quality")["columns"] == {"id": {}}


def test_classes_and_grants_come_only_from_the_users_word(bench):
    roles = [{"role": "reader", "access": "Read"}, {"role": "loader", "access": "write"}]
    document = odcs(
        {"name": "email", "classification": "Secret"}, {"name": "id", "classification": "open"}, roles=roles
    )
    assert imported(bench, document).codes == ["not-imported"] * 2
    assert ("pii" in str(written("annotations")), Path("contracts/main/s/t.access.yaml").exists()) == (False, False)
    assert (
        imported(bench, document, "--force", "--pii", "classification=secret:internal", "--role", "reader=eng").code
        == 0
    )
    bench.converge()
    assert bench.grants() == {("eng", "SELECT")}
    assert {column for column, key in bench.view("column_tags", "column_name, tag_name") if key == "pii"} == {"email"}


def test_a_pii_tag_in_an_array_classifies_it_and_one_that_is_lost_holds_the_grants(project):
    roles, flags = [{"role": "r", "access": "read"}], ["--force", "--role", "r=eng"]
    inside = {"name": "email", "items": {"properties": [{"name": "a", "tags": ["PII"]}]}}
    assert imported(project, odcs(inside, roles=roles), *flags).code == 0
    assert written("annotations") == {"columns": {"email": {"tags": {"PII": None}}}}
    joined = odcs({"name": "email", "tags": ["pii:true"]}, roles=roles)
    assert (imported(project, joined, *flags).code, Path("contracts/main/s/t.access.yaml").exists()) == (1, False)
    assert imported(project, joined, *flags, "--pii", "pii:true").code == 0
    assert written("annotations") == {"columns": {"email": {"pii": {"enabled": True}}}}


def test_owners_service_levels_fields_and_keys_are_carried_over(project):
    members = [{"username": "a", "role": "Owner"}, {"username": "b", "role": "owner", "dateOut": "2020-01-01"}]
    levels = [
        {"property": "latency", "value": "PT1H30M", "element": "People.Seen"},
        {"property": "frequency", "value": 7, "unit": "days"},
    ]
    address = {"name": "address", "properties": [{"name": "city", "required": True, "description": "Town."}]}
    boss = {"name": "boss", "relationships": [{"to": "schema/o/properties/k"}]}
    keys = [{"name": "Seen", "physicalName": "at", "primaryKey": True, "primaryKeyPosition": 2}]
    keys.append({"name": "id", "id": "k", "primaryKey": True, "primaryKeyPosition": 1})
    document = odcs(
        address, boss, *keys, table={"id": "o"}, team={"name": "crm", "members": members}, slaProperties=levels
    )
    assert imported(project, document).codes == []
    operations = {
        "technical_owner": "crm",
        "owners": ["a"],
        "freshness_sla_minutes": 90,
        "expected_frequency": "weekly",
    }
    assert (written("operations"), written("annotations")) == (
        operations,
        {"columns": {"address.city": {"description": "Town."}}},
    )
    quality = written("quality")
    assert (quality["primary_key"], quality["freshness_column"]) == (["id", "at"], "at")
    assert quality["rules"] == [{"column": "address.city", "nullable": False, "where": "`address` IS NOT NULL"}]
    assert quality["foreign_keys"] == [{"columns": ["boss"], "references": "main.s.t", "referenced_columns": ["id"]}]


@pytest.mark.parametrize(
    ("document", "flags", "code"),
    [
        (odcs(apiVersion="v2.2.2"), [], "bad-input"),
        ("dataContractSpecification: 1.1.0\n", [], "bad-input"),
        ("- a\n", [], "wrong-type"),
        ("#" * 5_000_001, [], "limit"),
        (odcs({"name": "a", "required": "maybe"}), [], "wrong-type"),
        (odcs(servers=[]), ["--catalog", "c"], "no-target"),
        (odcs(servers=[SERVER, SERVER | {"server": "dev"}]), [], "usage"),
        (odcs(), ["--server", "prd"], "usage"),
        (odcs(), ["--role", "nobody=eng"], "usage"),
        (odcs(), ["--sources"], "usage"),
        (odcs(), ["--only", "policies"], "usage"),
        (odcs(servers=[SERVER | {"catalog": "${CATALOG}"}]), [], "bad-name"),
        (odcs(schema=[{"name": "t"}, {"name": "T"}]), [], "duplicate-table"),
    ],
    ids=range(13),
)
def test_what_cannot_be_imported_is_refused_and_nothing_is_written(project, document, flags, code):
    run = imported(project, document, *flags)
    assert (run.code, run.codes, Path("contracts").exists()) == (1, [code], False)


def test_another_contracts_files_are_kept_and_a_retired_ones_go(project):
    imported(project, odcs({"name": "a"}))
    assert imported(project, odcs({"name": "a"}, id="d", table={"physicalName": "u"}), "--force").json["deleted"] == []
    gone = imported(project, odcs({"name": "a"}, status="retired"), "--force").json["deleted"]
    assert gone == ["contracts/main/s/t.quality.yaml"]


@settings(max_examples=examples(100, deep=2000), **SHARED)
@given(st.data())
def test_a_damaged_contract_is_refused_or_gives_valid_contracts(project, data):
    column, said, _ = data.draw(st.sampled_from(VERDICTS))
    said = said | {"name": column, "tags": ["a"], "classification": "x", "relationships": [{"to": f"People.{column}"}]}
    levels = [{"property": "latency", "value": 1, "unit": "d", "element": column}]
    document = odcs(said, version="1.0.0", slaProperties=levels, team=[{"username": "a", "role": "owner"}])
    shutil.rmtree("contracts", ignore_errors=True)
    run = imported(project, mangle(json.loads(json.dumps(document)), data), "--pii", "classification=x")
    assert project.json("validate").code == 0 if Path("contracts").exists() else run.json["findings"]


SEVERITY = {"severity": st.sampled_from(["warn", "quarantine", "abort"])}
NARROWING = SEVERITY | {"where": st.just("n > 1"), "tolerance": st.sampled_from(["3", "0.5%", "100%"])}
NUMBER = st.sampled_from(["0", "1.50", "-3", "1e3", "007"])
ON_ANY = {
    "nullable": st.just(False),
    "unique": st.just(True),
    "parses_as": st.just("int"),
    "max_null_ratio": st.just("0.9"),
}
ON_NUMBERS = (
    ON_ANY | dict.fromkeys(("at_least", "less_than"), NUMBER) | {"accepted_values": st.lists(NUMBER, min_size=1)}
)
ON_TEXT = ON_ANY | {"pattern": st.just(r"^\d{2}'$"), "accepted_values": st.just(["no", "true", "", "1.10"])}


def entry(start, rules, optional=NARROWING):
    one = st.sampled_from(sorted(rules)).flatmap(
        lambda key: st.fixed_dictionaries({key: rules[key]}, optional=optional)
    )
    return one.map(lambda said: start | said)


QUALITY = st.fixed_dictionaries(
    {
        "columns": st.fixed_dictionaries(
            {
                "n": entry({"type": "decimal(9,2)"}, ON_NUMBERS),
                "A b": entry({"type": "varchar(9)", "null_values": ["-"]}, ON_TEXT),
                "at": st.fixed_dictionaries({"type": st.sampled_from(["datetime64[ns]", "datetime", "timestamp_ntz"])}),
                "s": st.just({"type": "struct<x:int>"}),
                "s.x": entry({}, ON_NUMBERS),
                "day": entry({"type": "date"}, {"at_most": st.just("2030-01-01")}),
            }
        )
    },
    optional={
        "on_quality_fail": st.sampled_from(["warn", "quarantine"]),
        "primary_key": st.just(["day", "n"]),
        "unique_key": st.just(["A b", "n"]),
        "min_rows": st.sampled_from(["0", "5"]),
        "max_rows": st.just("9"),
        "max_null_ratio": st.sampled_from(["0.125", {"n": "0.5"}, {"n": "0"}]),
        "rules": st.lists(
            entry({"column": "n"}, ON_NUMBERS)
            | entry({}, {"min_rows": st.just("2")}, SEVERITY | {"where": st.just("n > 1")}),
            max_size=3,
        ),
        "expressions": st.tuples(
            entry(
                {"name": "e", "message": "Say why."},
                {"expression": st.sampled_from(["n > 0", "`A b` <> '{{x}}'"])},
            )
        ).map(list),
        "foreign_keys": st.tuples(entry({"columns": ["n"]}, {"references": st.just("main.s.p")})).map(list),
    },
)


@settings(max_examples=examples(60, deep=1000), phases=[Phase.generate], **SHARED)
@given(QUALITY, st.booleans())
def test_an_export_passes_the_standards_schema_and_imports_to_the_same_rules(project, quality, is_strict):
    shutil.rmtree("contracts", ignore_errors=True)
    Path("own").mkdir(exist_ok=True)
    described = {"description": "No: 1", "pii": {"type": "email", "sensitivity": "restricted"}, "tags": {"seen": None}}
    for kind, content in {
        "ingestion": {"schema_policy": "strict"} if is_strict else {},
        "quality": quality | {"freshness_column": "day", "_metadata": {"contract_version": "2.0.0"}},
        "annotations": {"table": {"aliases": ["x"]}, "columns": {"A b": described, "s.x": {"pii": True}}},
        "operations": {"freshness_sla_minutes": 90, "technical_owner": "crm", "expected_frequency": "daily"},
    }.items():
        Path(f"own/t.{kind}.yaml").write_text(yaml.safe_dump({"target": TARGET} | content))
    exported = project.run("render", "own/t", "--as", "odcs")
    assert (exported.code, exported.err) == (0, "")
    STANDARD.validate(yaml.safe_load(exported.out))
    assert imported(project, exported.out).codes == []

    def said(folder):
        (each,) = load([folder]).objects
        rules = [rule for rule in each.quality.rules if rule.rule_type is not RuleType.REQUIRED]
        unnamed = {rule if rule.rule_type is RuleType.EXPRESSION else replace(rule, name="") for rule in rules}
        tags = {tag: declared.value for tag, declared in each.annotations.tags.items()}
        return (
            unnamed,
            any(not rule.columns for rule in each.quality.of(RuleType.MAX_NULL_RATIO)) and each.quality.null_limited,
            getattr(each.quality.types["at"], "meaning", None),
            each.quality.primary_key,
            each.quality.null_values,
            each.quality.pii,
            tags,
            each.operations,
            each.version,
        )

    assert said("contracts") == said("own")


def test_an_export_names_what_it_leaves_out_and_takes_one_table(project):
    project.contract(annotations={"table": {"description": "d"}}, access={"grants": []})
    run = project.json("render", "--as", "odcs")
    assert "access file" in run.finding("not-rendered")["message"]
    assert STANDARD.is_valid(run.json["contract"])
    project.contract("u")
    assert project.json("render", "--as", "odcs").codes == ["usage"]

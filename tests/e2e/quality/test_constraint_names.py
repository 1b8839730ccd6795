"""Constraints' names are distinct and stable, and a constraint is known by what it says."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.expectations.constraints import declared
from reconciler.model.findings import Source
from reconciler.model.names import FullName, fold
from reconciler.model.quality import Quality, Rule, RuleType, constraint_name, named
from reconciler.sandbox import SandboxError

LONG = "x" * 245
ALIKE = [("单价", "重量"), ("a-b", "a_b"), ("Größe", "Grüße"), (LONG + "1", LONG + "2")]
IDS = ["script", "punctuation", "accents", "long"]


def constrain(bench, table="g", **quality):
    bench.contract(table)
    bench.write(f"{table}.quality.yaml", {"constraints": True, **quality})


def steps(run):
    return [change[:3:2] for change in run.changes]


def takes(bench, *row):
    try:
        bench.sql(f"INSERT INTO main.s.g VALUES {row}")
    except SandboxError as refusal:
        assert "CONSTRAINT" in str(refusal)
        return False
    return True


def bound(name, column, least=0):
    return f"ALTER TABLE main.s.g ADD CONSTRAINT `{name}` CHECK (`{column}` IS NULL OR `{column}` >= {least});"


def expression(name, text):
    return {"name": name, "expression": text, "severity": "abort"}


def names_of(columns):
    rules = named(Rule(RuleType.AT_LEAST, (column,), ("0",)) for column in columns)
    found = declared(FullName("c", "s", "t"), Quality(rules, constraints=Source("", 1)), {})
    return {each.columns[0]: each.name for each in found}


column_names = st.builds(str.__add__, st.sampled_from(["", LONG]), st.text("aA_-2 .éß单价İ🙂", min_size=1, max_size=3))


@given(st.lists(column_names, min_size=2, max_size=6, unique_by=fold))
def test_a_name_is_valid_distinct_and_the_same_whatever_else_is_declared(columns):
    names = names_of(columns)
    assert len(set(names.values())) == len(columns)
    assert all(re.fullmatch(r"[a-z0-9_]{1,255}", name) for name in names.values())
    assert names == {column: names_of([fold(column)])[fold(column)] for column in columns}


def test_names_do_not_change_between_releases():
    assert [constraint_name(column, "at_least") for column in ("Price", "a-b", "单价")] == [
        "price_at_least",
        "a_b_at_least_dde679714e",
        "at_least_871c699da0",
    ]


@pytest.mark.parametrize(("one", "other"), ALIKE, ids=IDS)
def test_a_new_rule_adds_one_check_and_drops_none(bench, one, other):
    bench.sql(f"CREATE TABLE main.s.g (`{one}` INT, `{other}` INT)")
    constrain(bench, columns={one: {"at_least": 0}})
    bench.converge()
    constrain(bench, columns={other: {"at_least": 0}, one: {"at_least": 0}})
    assert [action for action, _ in steps(bench.converge())] == ["add"]
    assert [takes(bench, *row) for row in ((-1, 1), (1, -1), (1, 1))] == [False, False, True]


@pytest.mark.parametrize(
    ("columns", "old"),
    [
        (ALIKE[0], ("___at_least", "___at_least_2")),
        (ALIKE[1], ("a_b_at_least", "a_b_at_least_2")),
        (ALIKE[3], ("x" * 240, "x" * 240 + "_2")),
    ],
    ids=["script", "punctuation", "long"],
)
def test_names_of_earlier_releases_stay_until_their_bound_changes(bench, columns, old):
    bench.sql(f"CREATE TABLE main.s.g (`{columns[0]}` INT, `{columns[1]}` INT);" + "".join(map(bound, old, columns)))
    constrain(bench, columns={column: {"at_least": 0} for column in columns[::-1]})
    planned = bench.plan()
    assert (planned.changes, planned.findings("unmanaged")) == ([], [])
    for changed in (1, 0):
        constrain(bench, columns={columns[at]: {"at_least": -5 * (at >= changed)} for at in (1, 0)})
        dropped, (action, _) = steps(bench.converge())
        assert (dropped, action) == (("remove", old[changed]), "add")
    assert [takes(bench, *row) for row in ((-6, 1), (1, -6), (-5, -5))] == [False, False, True]


def test_an_old_name_is_not_dropped_for_a_bound_that_rows_would_break(bench):
    bench.sql("CREATE TABLE main.s.g (`单价` INT, b INT);" + bound("___at_least", "单价"))
    assert takes(bench, 1, 1)
    constrain(bench, columns={"单价": {"at_least": 5}})
    assert bench.converge().codes == ["constraint-violated"]
    assert (bench.writes, takes(bench, -1, 1)) == ([], False)


def test_a_check_on_another_column_keeps_the_name_that_a_new_rule_wants(bench):
    bench.sql("CREATE TABLE main.s.g (`a-b` INT, a_b INT);" + bound("a_b_at_least", "a-b"))
    constrain(bench, columns={"a_b": {"at_least": 0}})
    ((action, name),) = steps(bench.converge())
    assert (action, takes(bench, -1, 1)) == ("add", False)
    constrain(bench, columns={"a_b": {"at_least": 1}})
    assert steps(bench.converge()) == [("remove", name), ("add", name)]


def test_expressions_keep_their_own_checks_beside_each_other_and_a_rule_of_their_name(bench):
    bench.sql("CREATE TABLE main.s.g (a INT, b INT)")
    columns, expressions = {"a": {"at_least": 0}, "b": {}}, []
    constrain(bench, columns=columns)
    bench.converge()
    for name, text in (("上限", "a < 9"), ("差额", "a <> b"), ("A_at_least", "a + b > 0")):
        expressions.insert(0, expression(name, text))
        constrain(bench, columns=columns, expressions=expressions)
        assert [action for action, _ in steps(bench.converge())] == ["add"]
    expressions[2]["expression"] = "a < 20"
    constrain(bench, columns=columns, expressions=expressions)
    assert steps(bench.converge()) == [(action, constraint_name("上限")) for action in ("remove", "add")]
    rows = ((-1, 5), (20, 1), (2, 2), (1, -3), (10, 1))
    assert [takes(bench, *row) for row in rows] == [False, False, False, False, True]


def test_a_contract_names_its_constraints_and_renames_none(bench):
    bench.sql("CREATE TABLE main.s.g (a INT, b INT)")
    link = {"name": "Link", "columns": "b", "references": "main.s.g"}
    keys = {"primary_key": "a", "primary_key_name": "g_key", "foreign_keys": [link]}

    def declare(least, name):
        constrain(bench, columns={"a": {"at_least": least, "constraint_names": {"at_least": name}}}, **keys)
        return steps(bench.converge())

    assert {name for _, name in declare(0, "Positive")} == {"positive", "g_key", "link", "a"}
    assert declare(0, "other") == []
    assert declare(1, "positive") == [("remove", "positive"), ("add", "positive")]


def test_foreign_keys_of_one_schema_do_not_share_a_name(bench):
    bench.sql("CREATE TABLE main.s.g (a_b INT); CREATE TABLE main.s.g_a (b INT)")
    constrain(bench, "t", primary_key="id")
    for table, column in (("g", "a_b"), ("g_a", "b")):
        constrain(bench, table, foreign_keys=[{"columns": column, "references": "main.s.t"}])
    assert len({name for _, name in steps(bench.converge()) if name.startswith("g_a_b_fk")}) == 2


@pytest.mark.parametrize(
    ("quality", "said"),
    [
        ({"columns": {"a": {"at_least": 0, "constraint_names": {"at_least": "a b"}}}}, "cannot be called"),
        ({"columns": {"a": {"constraint_names": {"at_least": "n"}}}}, "has no 'at_least'"),
        (
            {"columns": {"a": {"at_least": 0, "at_most": 1, "constraint_names": {"at_most": "a_at_least"}}}},
            "also called",
        ),
        ({"primary_key_name": "n"}, "no primary key"),
        ({"primary_key": "a", "primary_key_name": "n", "remove_constraints": "N"}, "both removed"),
        ({"primary_key": "a", "primary_key_name": "t_pk"}, "also called"),
    ],
)
def test_a_name_that_cannot_be_given_is_an_error(project, quality, said):
    constrain(project, "t", primary_key="id")
    constrain(project, **quality)
    run = project.json("validate")
    assert (run.code, [said in found["message"] for found in run.json["findings"]]) == (1, [True])


@pytest.mark.parametrize(("tags", "is_pii"), [({"pii": "ssn"}, True), ({"PII": ""}, True), ({"pii": "False"}, False)])
def test_any_pii_tag_but_false_is_pii(bench, tags, is_pii):
    (bench.folder / "rows.csv").write_text("id,phone\n1,hush\n")
    constrain(bench, "t", columns={"id": {"at_least": 0}, "phone": {"pattern": "^5", "severity": "warn"}})
    bench.write("t.annotations.yaml", {"columns": {"phone": {"tags": tags}}})
    assert bool(bench.plan().findings("check-on-pii")) is is_pii
    assert ("hush" in bench.json("check", "contracts/t", "--data", "rows.csv").out) is not is_pii

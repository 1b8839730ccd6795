"""The `constraint` kind, through plan, apply and drift."""

import random

import pytest

from reconciler.expectations.expressions import same_expression
from reconciler.sandbox import SandboxError
from tests.support.bench import BOT, MASK, MASK_BY_POLICY, ROWS, SET_MASK
from tests.support.git import TAG

CHILD = "CREATE TABLE main.s.child (t_id INT); INSERT INTO main.s.child VALUES (1), (NULL);"
LINK = {"foreign_keys": [{"columns": "t_id", "references": "main.s.t"}]}


def constrain(bench, table="t", access=None, **quality):
    bench.contract(table, access=access)
    bench.write(f"{table}.quality.yaml", {"constraints": True, **quality})


def test_each_form_is_added_in_order_and_then_holds_writers(bench):
    bench.sql(ROWS + CHILD)
    columns = {
        "id": {"greater_than": 0},
        "region": {"accepted_values": ["US", "EU", "it's ${x}"]},
        "email": {"pattern": r"^\w+@"},
        "phone": {"nullable": False, "severity": "warn"},
    }
    expressions = [{"name": n, "expression": "id<>3 and id between 1 and 9", "severity": n} for n in ("abort", "warn")]
    constrain(bench, columns=columns, expressions=expressions, primary_key="id")
    constrain(bench, "child", **LINK)
    planned = bench.converge()
    assert {(c["kind"], c["lane"]) for c in planned.json["changes"]} == {("constraint", "elevated")}
    names = ["child_t_id_fk", "abort", "email_pattern", "id_greater_than", "region_accepted_values", "id", "t_pk"]
    assert [change[2] for change in planned.changes] == names
    assert (bench.json("drift").changes, bench.json("drift").findings("unmanaged")) == ([], [])
    bench.sql("INSERT INTO main.s.t VALUES (4, NULL, NULL, NULL)")
    for row in ("3, 'a@', '', 'US'", "5, 'nobody', '', 'US'", "NULL, 'a@', '', 'US'"):
        with pytest.raises(SandboxError, match="CONSTRAINT"):
            bench.sql(f"INSERT INTO main.s.t VALUES ({row})")
    with pytest.raises(SandboxError, match="CASCADE"):
        bench.sql("ALTER TABLE main.s.t DROP PRIMARY KEY")


def test_rows_against_a_constraint_are_counted_and_the_rest_is_applied(bench):
    bench.sql(ROWS + ROWS + CHILD)
    constrain(bench, columns={"id": {"at_least": 2}, "email": {"nullable": False}}, primary_key="id")
    constrain(bench, "child", **LINK)
    held = {c["key"]: c["held"] for c in bench.plan().json["changes"] if c["held"]}
    assert held == {
        "id_at_least": "2 row(s) would break it",
        "t_pk": "2 row(s) would break it",
        "child_t_id_fk": "main.s.t has no primary key that it could refer to",
    }
    bench.apply()
    assert bench.writes == ["ALTER TABLE `main`.`s`.`t` ALTER COLUMN `email` SET NOT NULL, `id` SET NOT NULL"]
    assert bench.json("drift").code == 2


@pytest.mark.parametrize("seed", range(3))
def test_any_rules_on_any_rows_converge_with_no_write_that_fails(bench, seed):
    chance = random.Random(seed)
    values = [chance.choice([None, 1, 2, 3, 4]) for _ in range(3)]
    present = [value for value in values if value is not None]
    bench.sql("INSERT INTO main.s.t (id) VALUES " + ", ".join(f"({value or 'NULL'})" for value in values))
    for _ in range(2):
        low, high, accepted = chance.randint(0, 2), chance.randint(3, 5), chance.sample(range(1, 5), 3)
        constrain(
            bench, columns={"id": {"at_least": low, "less_than": high, "accepted_values": accepted}}, not_null="id"
        )
        broken = {
            "id_at_least": any(value < low for value in present),
            "id_less_than": any(value >= high for value in present),
            "id_accepted_values": not set(present) <= set(accepted),
            "id": None in values,
        }
        bench.converge()
        assert {change[2] for change in bench.json("drift").changes} == {name for name in broken if broken[name]}


def test_a_comment_cannot_pass_for_a_constraint(bench):
    bench.sql("""COMMENT ON TABLE main.s.t IS '{"delta.constraints.c": "id IS NULL OR id > 0"}'""")
    constrain(bench, columns={"id": {"greater_than": 0}})
    assert [change[0] for change in bench.plan().changes] == ["add"]


def test_doctor_gives_select_for_constraints_to_the_writer_and_never_to_the_reader(bench):
    bench.sql("GRANT MANAGE, MODIFY ON CATALOG main TO bots")
    bench.environment(identities={"elevated": ["bots"]})
    constrain(bench, not_null="id")
    bench.call_as(BOT)
    reader = bench.json("doctor", "--role", "reader")
    assert (reader.code, [each for each in reader.json["mend"] if each.startswith("GRANT")]) == (1, [])
    assert "planner" in reader.finding("could-not-check")["suggestion"]
    (statement,) = bench.json("doctor").json["mend"]
    assert statement == "GRANT SELECT ON SCHEMA `main`.`s` TO `bots`;"
    bench.sql(statement)
    assert bench.json("doctor").codes == []
    assert len(bench.converge().changes) == 1


@pytest.mark.parametrize(
    ("statement", "refusal"),
    [
        ("ADD CONSTRAINT c CHECK (id > 1)", "DELTA_NEW_CHECK_CONSTRAINT_VIOLATION"),
        ("ADD CONSTRAINT KEPT CHECK (id < 9)", "ALREADY_EXISTS"),
        ("ADD PRIMARY KEY (id)", "must be NOT NULL"),
        ("ADD FOREIGN KEY (id) REFERENCES main.s.t", "no primary key"),
        ("DROP CONSTRAINT other", "DOES_NOT_EXIST"),
        ("DROP COLUMN id", "DEPENDENT_COLUMN"),
    ],
)
def test_the_sandbox_refuses_what_databricks_does(bench, statement, refusal):
    bench.sql(ROWS + "ALTER TABLE main.s.t ADD CONSTRAINT kept CHECK (id >= 1)")
    with pytest.raises(SandboxError, match=refusal):
        bench.sql(f"ALTER TABLE main.s.t {statement}")


def test_orphans_hold_a_foreign_key(bench):
    bench.sql(ROWS + CHILD + "INSERT INTO main.s.child VALUES (9)")
    constrain(bench, primary_key="id")
    constrain(bench, "child", **LINK)
    assert "1 row(s) would break it" in bench.plan().finding("constraint-violated")["message"]


def test_a_row_that_arrives_after_the_plan_keeps_the_old_check_in_place(bench):
    constrain(bench, columns={"id": {"at_least": 0}})
    bench.converge()
    constrain(bench, columns={"id": {"at_least": 1}})
    assert [change[0] for change in bench.plan().changes] == ["remove", "add"]
    bench.sql("INSERT INTO main.s.t (id) VALUES (0)")
    assert (bench.apply().code, len(bench.writes)) == (1, 1)
    bench.sql("INSERT OVERWRITE main.s.t (id) VALUES (1)")
    assert (bench.apply().code, bench.plan().changes) == (0, [])


def test_only_what_is_declared_is_dropped(bench):
    bench.sql(
        "ALTER TABLE main.s.t ADD CONSTRAINT theirs CHECK (id < 9);"
        "ALTER TABLE main.s.t ADD CONSTRAINT alike CHECK ((ID IS NULL) OR (id > 0));"
        "ALTER TABLE main.s.t ALTER COLUMN phone SET NOT NULL"
    )
    constrain(bench, columns={"id": {"greater_than": 0}})
    run = bench.plan()
    assert (run.changes, "'theirs'" in run.finding("unmanaged")["message"]) == ([], True)
    constrain(bench, columns={"phone": {"nullable": True}}, remove_constraints=["Theirs"])
    assert [change[:3:2] for change in bench.converge().changes] == [("remove", "theirs"), ("remove", "phone")]


def test_one_dropped_by_hand_is_drift(bench, git):
    constrain(bench, columns={"id": {"greater_than": 0}})
    git.commit()
    bench.converge()
    bench.sql("ALTER TABLE main.s.t DROP CONSTRAINT id_greater_than")
    assert bench.json("drift").finding("drift")["message"] == "The constraint 'id_greater_than' is missing."
    git.tag()
    assert [change["origin"] for change in bench.plan("--base", TAG).json["changes"]] == ["drift"]


def test_types_and_extra_columns_are_drift_that_is_never_altered(bench):
    target = {"catalog": "main", "schema": "s", "table": "t"}
    bench.write("t.ingestion.yaml", {"target": target, "schema_policy": "strict"})
    bench.write(
        "t.quality.yaml", {"columns": {"id": {"type": "int64"}, "email": {"type": "str"}, "phone": {}, "x": {}}}
    )
    run = bench.json("drift")
    found = [(each["code"], each["column"]) for each in run.json["findings"] if "column" in each["code"]]
    assert (run.code, run.changes) == (2, [])
    assert found == [("missing-column", "x"), ("column-type", "id"), ("extra-column", "region")]


def test_constraints_that_cannot_be_read_are_not_in_sync_and_hold_no_mask_back(bench):
    bench.sql("GRANT READ METADATA ON CATALOG main TO bots")
    bench.call_as(BOT)
    constrain(bench, access={"column_masks": [MASK]}, not_null="id")
    run = bench.plan()
    assert (run.code, run.codes, [change[1] for change in run.changes]) == (1, ["could-not-check"], ["mask"])


@pytest.mark.parametrize(
    ("mask", "rule"), [(SET_MASK, {"nullable": False}), (MASK_BY_POLICY, {"pattern": "@"})], ids=["own", "policy"]
)
def test_masked_values_are_not_counted_against_a_constraint(bench, mask, rule):
    bench.sql(ROWS + mask)
    constrain(bench, columns={"email": rule})
    assert bench.converge().codes == ["data-hidden"]


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ("((`A` >= 1) AND (a <= 2)) AND NOT (b = 'x') AND (NOT c IN (1,2))", True),
        ("a BETWEEN 1 AND 2 AND b != 'X' AND c NOT IN (1, 2)", False),
        ("a BETWEEN 1 AND 2 AND (b != 'x' OR c NOT IN (1, 2))", False),
    ],
)
def test_a_respelled_expression_is_the_same(other, same):
    assert same_expression("a between 1 and 2 and b <> 'x' and c not in (1, 2)", other) is same

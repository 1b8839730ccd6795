"""Spark, whose parser Databricks SQL grew from, as an independent judge of our SQL text."""

import random

import pytest

from reconciler import kinds
from reconciler.model.changes import Change, Kind
from reconciler.model.findings import Source
from reconciler.model.names import FullName, identifier_error
from reconciler.model.securables import SecurableType
from reconciler.reports.script import script
from reconciler.sql.quoting import identifier, literal
from tests.support.awkward import PIECES
from tests.support.spark import local_spark

pytestmark = pytest.mark.xdist_group("spark")

# On, Spark reads 'It''s' as live warehouses were seen to; off, as newer ones may.
JOINS_LITERALS = "spark.sql.legacy.consecutiveStringLiterals.enabled"


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with local_spark(tmp_path_factory.mktemp("warehouse")) as session:
        yield session


def texts(count, seed):
    chance = random.Random(seed)
    return ["".join(chance.choices(PIECES, k=chance.randint(0, 12))) for _ in range(count)]


def read_back(spark, literals):
    return spark.sql(f"SELECT array({', '.join(literals)})").first()[0]


@pytest.mark.parametrize("joins", ["true", "false"])
def test_literals_read_back_byte_for_byte(spark, joins):
    spark.conf.set(JOINS_LITERALS, joins)
    assert read_back(spark, ["'It''s'"]) == ["Its" if joins == "true" else "It's"]
    written = PIECES + texts(2000, seed=1)
    assert read_back(spark, map(literal, written)) == written


def test_literals_in_a_rendered_script_read_back_too(spark):
    written = PIECES + texts(500, seed=2)
    rendered = script([("t\\", f"SELECT array({', '.join(map(literal, written))})")], "${env:HOME}\n")
    assert spark.sql(rendered).first()[0] == written


def test_identifiers_read_back(spark):
    names = [name for name in texts(1000, seed=3) if identifier_error(name) is None]
    assert len(names) > 100
    assert spark.sql("SELECT " + ", ".join(f"1 AS {identifier(name)}" for name in names)).columns == names


def test_comment_statements(spark):
    table = FullName("spark_catalog", "default", "t")
    comments = {None: "it's C:\\new\\", "a": "${env:HOME}\n", "it's `b`": "'; --"}
    changes = [Change(Kind.COMMENT, table, None, text, Source("t", 1), column) for column, text in comments.items()]
    spark.sql("CREATE TABLE t (a INT, `it's ``b``` INT) USING parquet")
    for change in changes:
        spark.sql(kinds.write([change], SecurableType.TABLE).text)
    columns = {field.name: field.metadata["comment"] for field in spark.table("t").schema}
    assert {None: spark.catalog.getTable("t").description, **columns} == comments

    # Only Delta can run the form with several columns, so it is parsed.
    parser = spark._jsparkSession.sessionState().sqlParser()
    specs = parser.parsePlan(kinds.write(changes[1:], SecurableType.TABLE).text).specs()
    assert [specs.apply(index).newComment().get() for index in range(specs.size())] == list(comments.values())[1:]

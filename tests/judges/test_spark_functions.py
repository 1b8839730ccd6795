"""Whatever the sandbox runs locally gives Spark's value and type, or fails where Spark fails."""

import base64
import datetime
import itertools
import json
import math
import os
import random
import re
from decimal import Decimal

import pytest

from reconciler.sandbox import Sandbox, SandboxError
from reconciler.sandbox.query import allowed
from reconciler.sandbox.query.builtins import BUILTINS
from tests.sandbox.spark_cases import FUNCTIONS, INSERTED_INTO, INSERTS, OPERATORS, POOLS, QUERIES
from tests.support.spark import spark_for_small_queries

pytestmark = pytest.mark.xdist_group("spark")

CASES_PER_FORM = int(os.environ.get("SPARK_CASES_PER_FORM", "16"))
BATCH = 100
FAILS, REFUSED = "fails", "refused"
POOL = re.compile(r"\{(" + "|".join(POOLS) + r")\}")


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with spark_for_small_queries(tmp_path_factory.mktemp("warehouse")) as session:
        session.conf.set("spark.sql.ansi.enabled", "true")
        session.conf.set("spark.sql.adaptive.enabled", "false")
        yield session


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox.open(None) as opened:
        yield opened


def cases(form):
    """A form with one pool gets every value. One with more gets a seeded sample of the combinations."""
    pools = [POOLS[name] for name in POOL.findall(form)]
    combinations = list(itertools.product(*pools))
    if len(pools) > 1 and len(combinations) > CASES_PER_FORM:
        combinations = random.Random(form).sample(combinations, CASES_PER_FORM)
    return [_filled(form, each) for each in combinations]


def _filled(form, values):
    remaining = iter(values)
    return POOL.sub(lambda _: next(remaining), form)


def as_json(value):
    match value:
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case Decimal():
            return format(value, "f")
        case datetime.datetime():
            moment = value.astimezone(datetime.UTC).replace(tzinfo=None)
            return moment.isoformat(timespec="microseconds" if value.microsecond % 1000 else "milliseconds") + "Z"
        case datetime.date():
            return value.isoformat()
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
        case tuple():
            return as_json(value.asDict())
        case dict():
            return {str(key): as_json(item) for key, item in value.items()}
        case list():
            return list(map(as_json, value))
        case _:
            return value


def spark_result(spark, query):
    query = re.sub(r"\biff\(", "if(", query).replace("getdate(", "now(")  # synonyms that only Databricks has
    frame = spark.sql(query)
    types = [field.dataType.simpleString().replace("void", "string") for field in frame.schema]
    return [tuple(map(as_json, row)) for row in frame.collect()], types


def on_spark(spark, batch):
    """Each expression's value and type. A batch that fails is halved until the culprits stand alone."""
    from pyspark.errors import PySparkException

    try:
        [row], types = spark_result(spark, f"SELECT {', '.join(f'{each} AS c{n}' for n, each in enumerate(batch))}")
    except PySparkException:
        half = len(batch) // 2
        return on_spark(spark, batch[:half]) + on_spark(spark, batch[half:]) if half else [FAILS]
    return list(zip(row, types, strict=True))


def on_sandbox(sandbox, expression):
    try:
        result = sandbox.run_script(f"SELECT {expression} AS c")
    except SandboxError as error:
        return REFUSED if "[SANDBOX_CANNOT_RUN_LOCALLY]" in str(error) else FAILS
    return result.rows[0][0], result.types[0].replace("`", "")


def test_everything_that_may_run_locally_has_cases():
    assert FUNCTIONS.keys() == BUILTINS.keys() | allowed.SPECIAL_FUNCTIONS
    assert OPERATORS.keys() == {node.__name__ for node in allowed.OPERATORS}


@pytest.mark.parametrize("name", [*FUNCTIONS, *OPERATORS])
def test_the_sandbox_agrees_with_spark_or_refuses(spark, sandbox, name):
    local = {case: on_sandbox(sandbox, case) for form in (FUNCTIONS | OPERATORS)[name] for case in cases(form)}
    computed = [case for case, outcome in local.items() if outcome not in (FAILS, REFUSED)]
    batches = [computed[start : start + BATCH] for start in range(0, len(computed), BATCH)]
    batches += [[case] for case, outcome in local.items() if outcome == FAILS]
    expected = {case: outcome for batch in batches for case, outcome in zip(batch, on_spark(spark, batch), strict=True)}
    assert [f"{case}: {local[case]}, not {theirs}" for case, theirs in expected.items() if local[case] != theirs] == []
    assert len(computed) >= len(local) / 5, "refusing everything would agree with Spark too"


@pytest.mark.parametrize("query", QUERIES)
def test_queries_agree_with_spark(spark, sandbox, query):
    result = sandbox.run_script(query)
    assert (result.rows, list(result.types)) == spark_result(spark, query)


@pytest.mark.parametrize("insert", INSERTS)
def test_inserts_agree_with_spark(spark, insert):
    from pyspark.errors import PySparkException

    def outcome(run):
        run("DROP TABLE IF EXISTS inserted")
        run(f"CREATE TABLE inserted ({INSERTED_INTO})")
        run("INSERT INTO inserted (a) VALUES (0)")
        try:
            run("INSERT " + insert.replace(" t ", " inserted "))
        except (PySparkException, SandboxError) as error:
            return re.search(r"\[([A-Z_.]+)\]", str(error))[1]
        return run("SELECT * FROM inserted ORDER BY a")

    with Sandbox.open(None) as sandbox:
        sandbox.run_script("CREATE CATALOG c; CREATE SCHEMA c.s")
        local = outcome(lambda sql: sandbox.run_script(f"USE c.s; {sql}").rows)
    assert local == outcome(lambda sql: spark_result(spark, sql)[0])

"""On Spark, each row that passes a load's filter lands in exactly one of its two tables."""

import pytest

from tests.support.loads import CASTS, LOADS, check_casts, check_load
from tests.support.spark import spark_for_small_queries

pytestmark = pytest.mark.xdist_group("spark")


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with spark_for_small_queries(tmp_path_factory.mktemp("warehouse")) as session:
        yield session


@pytest.mark.parametrize("name", LOADS)
def test_a_rendered_load_runs_on_spark(spark, project, name):
    check_load(project, lambda sql: spark.sql(sql).collect(), "spark_catalog", "default", name)


@pytest.mark.parametrize(("source", "declared"), CASTS)
def test_a_value_that_its_cast_would_alter_is_quarantined_on_spark(spark, project, source, declared):
    check_casts(project, lambda sql: spark.sql(sql).collect(), "spark_catalog", "default", source, declared)


def test_zones_as_other_databases_write_them_are_loaded(spark, project):
    hours = {"T09:30:00.000+0100": "08", " 09:30:00+02": "07", " 09:30:00 UTC": "09", " 09:30:00 +03:00": "06"}
    cases = {f"2027-01-31{time}": f"2027-01-31 {hour}:30:00" for time, hour in hours.items()}
    check_casts(project, lambda sql: spark.sql(sql).collect(), "spark_catalog", "default", "string", "timestamp", cases)

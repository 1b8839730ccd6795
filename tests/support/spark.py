"""A local Spark session, or a skip where there is none."""

import os
import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def local_spark(warehouse):
    """Each has its own settings. All share the first one's JVM and warehouse, which last as long as the process."""
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        SparkSession = None
    if SparkSession is None or not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The Spark tests need Java 17 or later, and pyspark.")
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    session = (
        SparkSession.builder.master("local[1]")
        .config("spark.ui.enabled", "false")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.sql.warehouse.dir", str(warehouse))
        .getOrCreate()
    )
    yield session.newSession()


@contextmanager
def spark_for_small_queries(warehouse):
    """In UTC, and with no code generation, which costs more than it saves on a few rows."""
    with local_spark(warehouse) as session:
        session.conf.set("spark.sql.session.timeZone", "UTC")
        session.conf.set("spark.sql.shuffle.partitions", "1")
        session.conf.set("spark.sql.codegen.wholeStage", "false")
        session.conf.set("spark.sql.codegen.factoryMode", "NO_CODEGEN")
        session.sparkContext.setLogLevel("OFF")
        yield session

"""A Spark DataFrame, judged on Spark. Only counts and a few examples reach the driver."""

from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import functions

from reconciler.expectations.compiler import Compiler
from reconciler.expectations.dialects import Spark
from reconciler.expectations.types import struct_type
from reconciler.model.names import fold
from reconciler.model.quality import Rule
from reconciler.model.types import normal_type
from reconciler.quality.results import ContractError
from reconciler.quality.running import BROKEN_RULES, SAMPLED_ROWS, FailedQueryError, by_folded_name, without_values


class SparkFrame:
    def __init__(self, frame: Any) -> None:
        if frame.isStreaming:
            raise ContractError("A streaming DataFrame has no end to count to. Check each batch in foreachBatch.")
        self._frame = frame
        self.dialect = Spark()
        self.columns: Mapping[str, str] = by_folded_name(frame.columns)
        self.types: Mapping[str, str] = {fold(column.name): _type(column.dataType) for column in frame.schema}
        self.casts: Mapping[str, str] = {}
        self.dtypes: Mapping[str, str] = {}

    def close(self) -> None:
        """The session is the caller's."""

    def error_in(self, aggregate: str) -> str | None:
        try:
            self._frame.selectExpr(aggregate).schema  # noqa: B018 (Spark Connect analyses only when asked)
        except AnalysisException as problem:
            return str(problem).partition("\n")[0].partition(" SQLSTATE")[0]
        return None

    def aggregate(self, aggregates: Sequence[str]) -> Sequence[int]:
        try:
            return list(self._frame.selectExpr(*aggregates).first())
        except AnalysisException as problem:
            raise FailedQueryError(str(problem).partition("\n")[0]) from None
        except PySparkException as problem:
            message = f"Spark failed while it ran the rules ({without_values(problem)})."
            raise ContractError(f"{message} In an expression, write try_cast and try_divide.") from None

    def sample(self, values: Sequence[str], where: str, limit: int, *, repeated: bool) -> list[Any]:
        names = [f"c{position}" for position in range(len(values))]
        chosen = self._frame.where(where).selectExpr(*map(" AS ".join, zip(values, names, strict=True)))
        chosen = chosen if repeated else chosen.limit(SAMPLED_ROWS)
        grouped = chosen.groupBy(*names).count().where(f"count > {int(repeated)}")
        return list(grouped.select(*names).orderBy(*names).take(limit))

    def repeats(self, column: str) -> int | None:
        return None

    def split(self, compiler: Compiler, rules: Sequence[Rule]) -> tuple[Any, Any]:
        good = " AND ".join(map(compiler.passes, rules)) or "true"
        bad = self._frame.where(f"NOT ({good})").withColumn(BROKEN_RULES, functions.expr(compiler.broken(rules)))
        return self._frame.where(good), bad


def _type(found: Any) -> str:
    match found.typeName():
        case "struct":
            return struct_type((field.name, _type(field.dataType)) for field in found)
        case "array":
            return f"array<{_type(found.elementType)}>"
        case "map":
            return f"map<{_type(found.keyType)},{_type(found.valueType)}>"
    return normal_type(found.simpleString())

"""Whether data is of its declared type: by its own type where that settles it, and otherwise value by value."""

import re
from dataclasses import dataclass

from reconciler.expectations.dialects import Spark
from reconciler.expectations.fields import Field
from reconciler.expectations.types import INTEGERS, VOID, TypeCategory, category
from reconciler.model.types import family_of, parts_of, without_collation

ALWAYS = "true"

_EXACT_BELOW = {"float": 2**24, "double": 2**53}  # from there on, a whole number may have been rounded


@dataclass(frozen=True, slots=True)
class Fitting:
    dialect: Spark
    is_inferred: bool  # the types are a library's guess, as in a frame, and not a table's own

    def condition(self, value: str, actual: str, declared: str, depth: int = 0) -> str | None:
        """What a value that is not NULL must meet, which is never NULL itself. None if no value can."""
        actual, declared = without_collation(actual), without_collation(declared)
        if actual in (declared, VOID):
            return ALWAYS
        match category(actual), category(declared):
            case TypeCategory.INTEGER, TypeCategory.INTEGER:
                return ALWAYS if INTEGERS.index(actual) < INTEGERS.index(declared) else None
            case TypeCategory.FLOAT, TypeCategory.FLOAT:
                return ALWAYS if declared == "double" else None
            case TypeCategory.TEXT, TypeCategory.TEXT:
                return is_short_enough(value, declared)
            case TypeCategory.DECIMAL, TypeCategory.DECIMAL if _is_narrower(actual, declared):
                return ALWAYS
            case TypeCategory.DECIMAL, TypeCategory.DECIMAL if self.is_inferred:
                return self._survives(value, actual, declared)
            case TypeCategory.FLOAT, TypeCategory.INTEGER if self.is_inferred:  # pandas does this for one blank
                whole = f"abs({value}) < {_EXACT_BELOW[actual]} AND {self._survives(value, actual, declared)}"
                return f"({self.dialect.is_nan(value, actual)} OR {whole})"
            case TypeCategory.OTHER, TypeCategory.OTHER if family_of(actual) == family_of(declared):
                return self._of_parts(value, actual, declared, depth)
        return None

    def _survives(self, value: str, actual: str, declared: str) -> str:
        there = f"try_cast({value} AS {self.dialect.type(declared)})"
        return f"coalesce(try_cast({there} AS {self.dialect.type(actual)}) = {value}, false)"

    def _of_parts(self, value: str, actual: str, declared: str, depth: int) -> str | None:
        ours, theirs = parts_of(actual), parts_of(declared)
        if not ours or [name for name, _ in ours] != [name for name, _ in theirs]:
            return None
        lists = [f"map_keys({value})", f"map_values({value})"] if family_of(actual) == "map" else [value]
        conditions = []
        for position, ((name, have), (_, want)) in enumerate(zip(ours, theirs, strict=True), 1):
            part = self.dialect.field(value, Field("", name, position, have)) if name else f"_part{depth}"
            found = self.condition(part, have, want, depth + 1)
            if found is None or (found != ALWAYS and not self.is_inferred):
                return None
            if found != ALWAYS:
                found = f"({part} IS NULL OR {found})"
                conditions.append(found if name else self.dialect.for_all(lists[position - 1], part, found))
        return " AND ".join(conditions) or ALWAYS


def is_short_enough(text: str, declared: str) -> str:
    """Databricks cuts spaces off the end of text that is too long, and refuses anything else."""
    limit = re.match(r"\w*char\((\d+)\)", declared)
    return f"length(trim(TRAILING ' ' FROM {text})) <= {limit[1]}" if limit else ALWAYS


def _is_narrower(actual: str, declared: str) -> bool:
    (digits, scale), (most_digits, most_scale) = (map(int, re.findall(r"\d+", each)) for each in (actual, declared))
    return scale <= most_scale and digits - scale <= most_digits - most_scale

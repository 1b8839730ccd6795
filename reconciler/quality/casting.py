"""A load's casts. The source's types are not known, so a value is judged by its text, which every type has."""

import re

from reconciler.expectations.compiler import Compiler
from reconciler.expectations.types import FORMS, NUMBERS, SAVED_FORMS, ZONED, TypeCategory, category
from reconciler.model.names import fold
from reconciler.model.quality import Rule

_SHORT_EXPONENT = "[+-]?[0-9]{1,3}(?:[.][0-9]{0,12}0*)?[eE][+-]?[0-9]{1,2}"  # a double holds all its digits
# As Java, Postgres, BigQuery and SQL Server write a zone.
_OTHER_ZONES = (
    FORMS[TypeCategory.DATE] + "[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.][0-9]{1,9})? ?(?:UTC|[+-][0-9]{2}(?::?[0-9]{2})?)"
)
_BELOW_MICROSECONDS = "[.][0-9]{6}0*[1-9]"


def is_cast(data_type: str) -> bool:
    """A cast of any other type may alter a part of the value, and no SQL that fits every source would show it."""
    return category(data_type) is not TypeCategory.OTHER or data_type in ("binary", "variant")


class LoadCompiler(Compiler):
    """A value that its cast would alter is NULL, and breaks the type rule."""

    def fit(self, rule: Rule) -> str | None:
        kind = category(self.casts.get(rule.folded[0]))
        if kind not in FORMS:
            return super().fit(rule)
        fits = f"{self.value(rule.columns[0])} IS NOT NULL"
        return f"lower({self._text(rule.columns[0])}) = 'nan' OR {fits}" if kind in NUMBERS else fits

    def value(self, column: str) -> str:
        wanted = self.casts.get(fold(column), "")
        if category(wanted) not in FORMS:
            return super().value(column)
        branches = self._numbers(column, wanted) if category(wanted) in NUMBERS else self._others(column, wanted)
        cases = (f"WHEN {test} THEN try_cast({value} AS {self.dialect.type(wanted)})" for test, value in branches)
        return f"CASE {' '.join(cases)} END"

    def _numbers(self, column: str, wanted: str) -> list[tuple[str, str]]:
        """Each test, with what is cast if it holds."""
        text, source = self._text(column), f"typeof({self.dialect.identifier(column)})"
        number, is_number = f"try_cast({text} AS DOUBLE)", self._is(text, FORMS[TypeCategory.FLOAT])
        if category(wanted) is TypeCategory.INTEGER:
            # A large float has an exponent, and so may a decimal's zero. Past the limit, it may have been rounded.
            limit = f"CASE {source} WHEN 'double' THEN {2**53 - 1} WHEN 'float' THEN {2**24 - 1} ELSE 0 END"
            return [
                (self._is(text, SAVED_FORMS[TypeCategory.INTEGER]), f"split_part({text}, '.', 1)"),
                (f"{is_number} AND abs({number}) <= {limit} AND {number} = floor({number})", number),
            ]
        back = f"try_cast(CAST(try_cast({number} AS {self.dialect.type(wanted)}) AS STRING) AS DOUBLE) = {number}"
        if category(wanted) is TypeCategory.DECIMAL:
            scale = re.findall(r"\d+", wanted)[1]
            has_exponent = f"({source} = 'double' AND {is_number} OR {self._is(text, _SHORT_EXPONENT)})"
            return [
                (self._is(text, f"[+-]?[0-9]*(?:[.][0-9]{{0,{scale}}}0*)?"), text),
                (f"{has_exponent} AND {back}", number),
            ]
        # As in a file, text may have more digits than the type keeps, but may not overflow it.
        largest = "3.4028235E38" if wanted == "float" else "1.7976931348623157E308"
        survives = back if wanted == "float" else f"abs({number}) < {2**53}"
        is_kept = f"abs({number}) <= {largest} AND ({source} LIKE 'string%' OR {survives})"
        is_own = f"{source} IN ('float', '{wanted}') AND {text} <> 'NaN'"
        return [(f"{is_own} OR {self._is(text, '-?Infinity')} OR {is_number} AND {is_kept}", text)]

    def _others(self, column: str, wanted: str) -> list[tuple[str, str]]:
        text = self._text(column)
        test = self._is(text, FORMS[category(wanted)])
        if wanted == "timestamp":
            test = f"({test} OR {self._is(text, _OTHER_ZONES)})"
        if category(wanted) is TypeCategory.TIMESTAMP:
            test += f" AND NOT {self.dialect.matches(text, _BELOW_MICROSECONDS)}"
        if wanted == "timestamp_ntz":
            source = f"typeof({self.dialect.identifier(column)})"
            test += f" AND {source} <> 'timestamp' AND NOT {self.dialect.matches(text, ZONED)}"
        # A timestamp's text has no offset, and so is ambiguous in the hour in which clocks go back.
        return [(test, self.raw(column) if wanted == "timestamp" else text)]

    def _text(self, column: str) -> str:
        return f"trim(CAST({self.raw(column)} AS STRING))"

    def _is(self, text: str, form: str) -> str:
        return self.dialect.matches(text, rf"^(?:{form})\z")

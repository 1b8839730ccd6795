"""Tells a name that no pipeline will create from one that is not there yet.

Only names that the catalog lacks are judged: a column can be called `3` or `a.b`, and a table `a*`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.model import codes
from reconciler.model.contract import Contract
from reconciler.model.fields import nearest
from reconciler.model.findings import Finding, Level
from reconciler.model.names import FullName, fold, is_internal
from reconciler.model.state import LiveObject

_LEGACY_CATALOGS = ("hive_metastore", "spark_catalog")


class _Shape(NamedTuple):
    pattern: str
    what: str
    advice: str


_TEMPLATE = _Shape(
    r"\{.*\}|^\$[A-Za-z_]|<[\w -]+>|%\(\w+\)s|%\w+%",
    "a template",
    "Contracts have no variables. Write the name itself; an environment file can rename catalogs.",
)
_QUOTED = _Shape(r"""^(['"`]).*\1$""", "a name in quotes", "Write the name without them.")
_LIST = _Shape(r",", "a list", "Give each name an entry of its own.")
_CONSTANT = _Shape(
    r"""(?i)^([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?(bd|[lsydf])?|true|false|null|\w* ?(['"]).*\5)$""",
    "a constant",
    "Write it as {constant: VALUE}.",
)
_OF_COLUMNS = (
    _TEMPLATE,
    _QUOTED,
    _Shape(
        r"^\w+(\(.*\)$| ?::| ?\|\|)", "an expression", "Name a column. A function's body or a rule can compute from it."
    ),
    _LIST,
    _Shape(r"^\S*\*\S*$", "a pattern", "Name each column. A policy can mask all that have a tag."),
    _Shape(
        r"^\S*\w(`?[.:]`?[^\W\d]|\[.*\])\S*$",
        "a path to a field",
        "Name the whole column, without its table. A mask's function or an expression rule can reach its fields.",
    ),
)
# Annotations can name a field, with dots alone.
_OF_DESCRIBED = (
    *_OF_COLUMNS[:-1],
    _Shape(
        r"^\S*\w(`\.|\.`|`?:`?[^\W\d]|\[.*\])\S*$",
        "a path to a field",
        "Write a struct's field as column.field, with no index or backticks.",
    ),
)
_OF_PATTERNS = (
    _TEMPLATE,
    _QUOTED,
    _LIST,
    _Shape(r"%|\[.*\]|\|", "a pattern of another syntax", "Name each one. Only a grants file takes * and ?."),
)
_OF_OBJECTS = (*_OF_PATTERNS, _Shape(r"[*?]", "a pattern", "Name one object. Only a grants file takes patterns."))


def judged(
    findings: Iterable[Finding], contracts: Iterable[Contract], tables: Mapping[FullName, LiveObject]
) -> Iterator[Finding]:
    """Each as it is, unless it calls something missing that will never be there."""
    by_name: dict[FullName | None, Contract] = {contract.name: contract for contract in contracts}
    for finding in findings:
        if finding.code == codes.MISSING_COLUMN:
            contract = by_name[finding.securable]
            is_bound = any(source == finding.source for _, (_, source) in contract.protections())
            yield _of_column(finding, contract) if is_bound else _of_described(finding, tables[contract.name])
        elif finding.code in (codes.MISSING_TABLE, codes.MISSING_OBJECT):
            contract = by_name[finding.securable]
            yield of_object(finding, contract.name)
            for _, (binding, source) in contract.protections():
                for name in binding.columns if binding else ():
                    yield from filter(None, [_refusal(replace(finding, source=source), name, (_CONSTANT,))])
        else:
            yield finding


def of_object(missing: Finding, name: FullName, *, is_pattern: bool = False) -> Finding:
    shapes = _OF_PATTERNS if is_pattern else _OF_OBJECTS
    if name.catalog in _LEGACY_CATALOGS:
        advice = "Upgrade it to Unity Catalog and name it there, or take it out of the contracts."
        return _refused(missing, f"{name} is in the Hive metastore, which Unity Catalog does not govern.", advice)
    if is_internal(name):
        return _refused(missing, f"{name} is a name that Databricks keeps for itself.", "Name an object of your own.")
    return next(filter(None, (_refusal(missing, part, shapes) for part in name.path)), missing)


def _of_described(missing: Finding, table: LiveObject) -> Finding:
    name = missing.column or ""
    start, field = nearest(table, fold(name)) or (None, None)
    if field is None or field.holds == "struct" or start == fold(name):
        return _refusal(missing, name, _OF_DESCRIBED) or missing
    why = "a map, and contracts name no fields inside one" if field.holds == "map" else "no struct"
    message = f"{name!r} reads as a path to a field, but '{start}' is {why}."
    return _refused(missing, message, f"Describe and classify '{start}' as a whole.")


def _of_column(missing: Finding, contract: Contract) -> Finding:
    name, protections = missing.column or "", dict(contract.protections())
    if fold(name) in protections and protections[fold(name)].value is None:  # only to be unmasked, which is so already
        return missing
    if not any(each and name in each.columns and source == missing.source for each, source in protections.values()):
        return _refusal(missing, name, _OF_COLUMNS) or missing
    # YAML drops the quotes of ['EU'].
    hinted = replace(missing, suggestion=f"{missing.suggestion} A constant is written as {{constant: VALUE}}.")
    return _refusal(missing, name, (_CONSTANT, *_OF_COLUMNS)) or hinted


def _refusal(missing: Finding, name: str, shapes: tuple[_Shape, ...]) -> Finding | None:
    shape = next((each for each in shapes if re.search(each.pattern, name)), None)
    return shape and _refused(missing, f"{name!r} reads as {shape.what}, and nothing has that name.", shape.advice)


def _refused(missing: Finding, message: str, advice: str) -> Finding:
    return replace(missing, code=codes.BAD_NAME, level=Level.ERROR, message=message, suggestion=advice, blocking=True)

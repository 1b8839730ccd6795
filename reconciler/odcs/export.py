"""A bundle as an ODCS contract. A rule that the standard has no words for is a custom one, in our own keys."""

from collections.abc import Iterator
from decimal import Decimal

from reconciler.expectations.types import NUMBERS, TIMES, Dtype, TypeCategory, category
from reconciler.importing.naming import Document, present
from reconciler.importing.yaml_text import Inline, number
from reconciler.model import codes
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level
from reconciler.model.names import fold
from reconciler.model.quality import Quality, Rule, RuleType, Severity
from reconciler.model.tags import marks_pii
from reconciler.odcs.files import ENGINE, TAGS_PROPERTY
from reconciler.odcs.service_levels import FREQUENCIES

API_VERSION = "v3.1.0"

_SEVERITIES = {Severity.ABORT: "error", Severity.QUARANTINE: "quarantine", Severity.WARN: "warning"}
_OPTIONS = {
    RuleType.AT_LEAST: "minimum",
    RuleType.AT_MOST: "maximum",
    RuleType.GREATER_THAN: "exclusiveMinimum",
    RuleType.LESS_THAN: "exclusiveMaximum",
}
_LOGICAL = {TypeCategory.DECIMAL: "number", TypeCategory.FLOAT: "number", TypeCategory.TEXT: "string"}
_LOGICAL_BY_NAME = {"array": "array", "struct": "object", "map": "object", "time": "time"}
_SAID_ELSEWHERE = (RuleType.REQUIRED, RuleType.TYPE, RuleType.FRESHNESS)
_EXPORTED_OPERATIONS = ("technical_owner", "owners", "freshness_sla_minutes")


def as_odcs(contract: Contract) -> Document:
    name, quality = contract.name, contract.quality or Quality()
    columns = {folded: str(each.value) for folded, each in contract.annotations.columns.items()}
    columns = {**quality.columns, **quality.needed, **columns, **quality.columns}
    properties = {folded: {"name": column, **_described(contract, folded)} for folded, column in columns.items()}
    table = {"name": name.name, "logicalType": "object", **_described(contract, None)}
    _Rules(quality, table, properties).add_all()
    owners = contract.operations.get("owners")
    members = [Inline(username=each, role="owner") for each in owners] if isinstance(owners, list) else []
    return present(
        apiVersion=API_VERSION,
        kind="DataContract",
        id=str(name),
        name=name.name,
        version=contract.version or "0.0.0",
        status="active",
        servers=[{"server": "databricks", "type": "databricks", "catalog": name.catalog, "schema": name.schema}],
        schema=[table | present(properties=list(properties.values()))],
        team=present(name=contract.operations.get("technical_owner"), members=members),
        slaProperties=list(_service_levels(contract, quality)),
    )


def not_exported(contract: Contract) -> Iterator[Finding]:
    quality, operations = contract.quality or Quality(), dict(contract.operations)
    if operations.get("expected_frequency") in FREQUENCIES:
        del operations["expected_frequency"]
    lost = [
        *["its access file"] * (contract.access is not None),
        *["its custom rules"] * (quality.custom is not None),
        *["`constraints`"] * (quality.constraints is not None),
        *["the names of constraints"] * any((*(k.name for k in quality.keys), *(r.constraint for r in quality.rules))),
        *["what it removes"] * any(each.value is None for each in contract.annotations.tags.values()),
        *(f"`{key}`" for key in operations if key not in _EXPORTED_OPERATIONS),
    ]
    if lost:
        message = f"The ODCS contract of {contract.name} leaves out {', '.join(lost)}."
        yield Finding(codes.NOT_RENDERED, Level.WARNING, message, None, contract.name, source=contract.source)


def _described(contract: Contract, column: str | None) -> Document:
    comment = contract.annotations.comments.get(column)
    declared = contract.annotations.tags.items()
    tags = {tag.key: each.value for tag, each in declared if tag.column == column and each.value is not None}
    valued = {key: value for key, value in tags.items() if value}
    is_personal = column and any(marks_pii(*tag) for tag in tags.items())
    return present(
        description=comment and comment.value,
        classification=is_personal and tags.get("sensitivity"),
        tags=[key for key in tags if key not in valued],
        customProperties=valued and [{"property": TAGS_PROPERTY, "value": Inline(valued)}],
    )


def _service_levels(contract: Contract, quality: Quality) -> Iterator[Document]:
    for rule in quality.of(RuleType.FRESHNESS):
        element = ".".join((contract.name.name, *rule.columns))
        yield {"property": "latency", "value": int(rule.value), "unit": "minutes", "element": element}
    if unit := FREQUENCIES.get(str(contract.operations.get("expected_frequency"))):
        yield {"property": "frequency", "value": 1, "unit": unit}


class _Rules:
    def __init__(self, quality: Quality, table: Document, properties: dict[str, Document]) -> None:
        self._quality, self._table, self._properties = quality, table, properties

    def add_all(self) -> None:
        quality = self._quality
        key = tuple(map(fold, quality.primary_key.columns)) if quality.primary_key else ()
        of_key = {(RuleType.UNIQUE, key), *((RuleType.NOT_NULL, (column,)) for column in key)}
        keyed = [rule for rule in quality.rules if rule.is_absolute and (rule.rule_type, rule.folded) in of_key]
        # These can have no severity but their file's.
        shared = [*keyed, *(r for r in quality.of(RuleType.NO_EXTRA_COLUMNS, RuleType.MAX_NULL_RATIO) if not r.columns)]
        default = min((rule.severity for rule in shared), key=lambda each: each.rank, default=Severity.ABORT)
        if default is not Severity.ABORT:
            self._table["quality"] = [_custom({"on_quality_fail": str(default)})]
        for position, column in enumerate(key, 1):
            self._properties[column] |= {"primaryKey": True, "primaryKeyPosition": position}
        # Only beside its column does a milder limit on nulls take the place of the one on every column.
        ratios = (rule for rule in quality.of(RuleType.MAX_NULL_RATIO) if not (rule.where or rule.is_milder))
        beside = {rule.folded[0]: rule for rule in ratios if rule.severity.rank < default.rank}
        beside = beside if any(not rule.columns for rule in quality.of(RuleType.MAX_NULL_RATIO)) else {}
        for column in self._properties:
            self._add_column(column, beside.get(column))
        for rule in quality.rules:
            if (
                (rule in keyed and rule.severity is default)
                or rule.rule_type in _SAID_ELSEWHERE
                or rule in beside.values()
            ):
                continue
            is_on_one = len(rule.columns) == 1 and rule.rule_type is not RuleType.EXPRESSION
            holder = self._properties[rule.folded[0]] if is_on_one else self._table
            is_plain = is_on_one and rule.severity is Severity.ABORT and rule.is_absolute
            if not (is_plain and self._add_as_key(rule, holder)):
                holder.setdefault("quality", []).append(_standard(rule) or _custom(_in_our_keys(rule)))

    def _add_column(self, column: str, ratio: Rule | None) -> None:
        said, quality = self._properties[column], self._quality
        if data_type := quality.types.get(column):
            kind = category(data_type)
            other = _LOGICAL_BY_NAME.get(data_type.partition("<")[0]) if kind is TypeCategory.OTHER else kind.value
            said |= present(logicalType=_LOGICAL.get(kind, other), physicalType=str(data_type))
        reading = [rule for rule in quality.rules if column in rule.folded_reads]
        own = [rule for rule in reading if rule.rule_type in (RuleType.TYPE, RuleType.REQUIRED)]
        typed = [rule for rule in own if rule.rule_type is RuleType.TYPE]
        severity = max((rule.severity for rule in typed or own or reading), key=lambda each: each.rank, default=None)
        settings = present(
            type=isinstance(data_type, Dtype) and data_type.spelling,
            severity=severity not in (None, Severity.ABORT) and str(severity),
            max_null_ratio=ratio and ratio.value,
            tolerance=ratio and ratio.tolerance,
            null_values=list(quality.null_values.get(column, ())),
        )
        if settings:
            said["quality"] = [_custom({"columns": {said["name"]: Inline(settings)}})]

    def _add_as_key(self, rule: Rule, said: Document) -> bool:
        """Whether one of the property's own keys says it."""
        kind = category(self._quality.types.get(rule.folded[0]))
        if rule.rule_type in (RuleType.NOT_NULL, RuleType.UNIQUE):
            said["required" if rule.rule_type is RuleType.NOT_NULL else "unique"] = True
            return True
        if rule.rule_type is RuleType.PATTERN and kind is TypeCategory.TEXT:
            option, value = "pattern", rule.value
        elif rule.rule_type in _OPTIONS and (
            kind in TIMES or (kind in NUMBERS and number(rule.value) is not rule.value)
        ):
            option, value = _OPTIONS[rule.rule_type], rule.value if kind in TIMES else number(rule.value)
        else:
            return False
        return bool(said.setdefault("logicalTypeOptions", {}).setdefault(option, value) is value)


def _standard(rule: Rule) -> Document | None:
    tolerance = rule.tolerance or "0"
    limit = {"mustBeLessOrEqualTo": number(f"{Decimal(tolerance.rstrip('%')):f}")} if rule.tolerance else {"mustBe": 0}
    limit |= present(unit=tolerance.endswith("%") and "percent")
    said: Document
    match rule.rule_type:
        case _ if rule.where:
            return None
        case RuleType.NOT_NULL if "unit" not in limit:
            said = {"metric": "nullValues", **limit}
        case RuleType.MAX_NULL_RATIO if (
            rule.columns and not rule.tolerance and Decimal(rule.value) and len(rule.value) < 18
        ):
            percent = number(f"{(Decimal(rule.value) * 100).normalize():f}")
            said = {"metric": "nullValues", "mustBeLessOrEqualTo": percent, "unit": "percent"}
        case RuleType.ACCEPTED_VALUES:
            said = {"metric": "invalidValues", "arguments": {"validValues": list(rule.values)}, **limit}
        case RuleType.PATTERN:
            said = {"metric": "invalidValues", "arguments": {"pattern": rule.value}, **limit}
        case RuleType.UNIQUE:
            arguments = len(rule.columns) > 1 and {"properties": list(rule.columns)}
            said = {"metric": "duplicateValues", **present(arguments=arguments), **limit}
        case RuleType.MIN_ROWS:
            said = {"metric": "rowCount", "mustBeGreaterOrEqualTo": int(rule.value)}
        case RuleType.MAX_ROWS:
            said = {"metric": "rowCount", "mustBeLessOrEqualTo": int(rule.value)}
        case RuleType.EXPRESSION if "unit" not in limit and "{" not in rule.value:  # a brace may start a placeholder
            query = f"SELECT COUNT(*) FROM {{object}} WHERE NOT coalesce(({rule.value}), false)"
            said = {"type": "sql", **present(name=rule.name, description=rule.message), "query": query, **limit}
        case _:
            return None
    return said | {"severity": _SEVERITIES[rule.severity]}


def _custom(implementation: Document) -> Document:
    return {"type": "custom", "engine": ENGINE, "implementation": implementation}


def _in_our_keys(rule: Rule) -> Document:
    rest = present(where=rule.where, tolerance=rule.tolerance, severity=str(rule.severity))
    columns = {"column": rule.columns[0]} if len(rule.columns) == 1 else present(columns=list(rule.columns))
    said: Document
    match rule.rule_type:
        case RuleType.NO_EXTRA_COLUMNS:
            return {"schema_policy": "strict"}
        case RuleType.MAX_NULL_RATIO if not rule.columns:
            return {"max_null_ratio": rule.value}
        case RuleType.EXPRESSION:
            return {"expressions": [present(name=rule.name, expression=rule.value, message=rule.message) | rest]}
        case RuleType.FOREIGN_KEY:
            said = present(
                columns=list(rule.columns), references=str(rule.parent), referenced_columns=list(rule.values)
            )
            return {"foreign_keys": [said | rest]}
        case RuleType.NOT_NULL:
            said = {"nullable": False}
        case RuleType.UNIQUE:
            said = {"unique": True}
        case _:
            said = {
                rule.rule_type.value: list(rule.values) if rule.rule_type is RuleType.ACCEPTED_VALUES else rule.value
            }
    return {"rules": [Inline(columns | said | rest)]}

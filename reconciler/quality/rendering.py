"""A contract's rules as SQL for a pipeline to run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from reconciler.expectations.compiler import Compiler, WrongTypeError
from reconciler.expectations.fields import declared_fields
from reconciler.model import codes
from reconciler.model.contract import Contract, Environment
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import FullName, name_parts, object_name_error
from reconciler.model.quality import ON_ROWS, Quality, Rule, RuleType, Severity, holders
from reconciler.model.spelling import suggest
from reconciler.quality.running import BROKEN_RULES
from reconciler.sql.quoting import full_name, identifier

_ON_VIOLATION = {
    Severity.WARN: "",
    Severity.QUARANTINE: " ON VIOLATION DROP ROW",
    Severity.ABORT: " ON VIOLATION FAIL UPDATE",
}
_QUARANTINED_AT = "_quarantined_at"


@dataclass(frozen=True, slots=True)
class Rendered:
    table: FullName
    statements: tuple[str, ...]
    not_rendered: Mapping[str, str]  # each rule's name, and why
    findings: tuple[Finding, ...] = ()
    setup: str | None = None  # to run once, beforehand


def expectations(contract: Contract, quality: Quality) -> Rendered:
    """Clauses for the column list of a streaming table or a materialized view."""
    compiler = Compiler(quality, quality.types).with_fields(declared_fields(quality)[0])
    rules = [rule for rule in quality.rules if compiler.is_on_rows(rule)]
    clauses = (
        f"CONSTRAINT {identifier(rule.name)} EXPECT ({_never_null(compiler, rule)}){_ON_VIOLATION[rule.severity]}"
        for rule in rules
    )
    return Rendered(contract.name, tuple(clauses), dict(_left_out(quality, rules)))


def quarantine(contract: Contract, quality: Quality, source: FullName, now: datetime) -> Rendered:
    """One condition that is never NULL, and its negation, so that each row is in exactly one."""
    fields, _ = declared_fields(quality)
    casts = {name: kind for name, kind in quality.types.items() if name not in fields}  # a struct is cast whole
    compiler = Compiler(quality, {}, now=now, casts=casts).with_fields(fields)
    rules = [rule for rule in quality.rules if compiler.is_on_rows(rule) and rule.severity is not Severity.WARN]
    good = "\n  AND ".join(map(compiler.passes, rules)) or "true"
    cleaned = {
        identifier(name): compiler.value(name)
        for folded, name in quality.columns.items()
        if folded not in fields and (folded in casts or folded in quality.null_values)
    }
    kept = [f"* EXCEPT ({', '.join(cleaned)})" if cleaned else "*"]
    columns = ",\n  ".join([*kept, *(f"{value} AS {name}" for name, value in cleaned.items())])
    held = full_name(contract.name._replace(name=f"{contract.name.name}_quarantine"))
    marks = f"{compiler.broken(rules)} AS {BROKEN_RULES},\n  {compiler.moment} AS {_QUARANTINED_AT}"
    statements = (
        f"INSERT INTO {full_name(contract.name)} BY NAME\nSELECT {columns}\nFROM {full_name(source)}\nWHERE {good}",
        f"INSERT INTO {held} BY NAME\nSELECT *,\n  {marks}\nFROM {full_name(source)}\nWHERE NOT ({good})",
    )
    empty = f"CAST(NULL AS ARRAY<STRING>) AS {BROKEN_RULES}, CAST(NULL AS TIMESTAMP) AS {_QUARANTINED_AT}"
    setup = f"CREATE TABLE IF NOT EXISTS {held} AS SELECT *, {empty} FROM {full_name(source)} WHERE false"
    findings = []
    if quality.pii:
        message = f"{contract.name}_quarantine will hold personal data, with none of this table's masks."
        findings.append(
            Finding(codes.QUARANTINE_PII, Level.WARNING, message, "Give it a contract.", source=contract.source)
        )
    left_out = dict(_left_out(quality, rules))
    left_out |= {f"{name} null_values": "a field is copied as it is" for name in quality.null_values if name in fields}
    return Rendered(contract.name, statements, left_out, tuple(findings), setup)


def unplaced(contract: Contract, quality: Quality) -> Iterator[Finding]:
    """A column, a field and a field in an array each take other SQL, and there is no table to ask which it is."""
    fields, unsure = declared_fields(quality)
    compiler = Compiler(quality, quality.types).with_fields(fields)
    for rule in (rule for rule in quality.of(*ON_ROWS) if not fields.keys().isdisjoint(rule.folded)):
        try:
            compiler.holds(rule)
        except WrongTypeError as declared:
            message = f"'{rule.name}' cannot be rendered: '{rule.columns[0]}' is {declared} in its struct's type."
            yield Finding(
                codes.NOT_RENDERED, Level.ERROR, message, "Correct one of them.", contract.name, source=rule.source
            )
    for name in unsure:
        rules = [rule for rule in quality.rules if name in rule.folded]
        if name in quality.null_values or any(rule.rule_type in (*ON_ROWS, RuleType.TYPE) for rule in rules):
            is_nested = any(
                quality.types.get(each, "").startswith(("array", "map", "struct")) for each in holders(name)
            )
            how = "cannot be rendered" if is_nested else "is written as one column"
            message = f"'{quality.needed[name]}' {how}: no declared struct has such a field."
            advice = "If it is a field, give its struct a type under 'columns', such as 'struct<email:string>'."
            level = Level.ERROR if is_nested else Level.WARNING
            yield Finding(codes.NOT_RENDERED, level, message, advice, contract.name, source=rules[0].source)


def source_of(contract: Contract, project: Mapping[FullName, Contract], environment: Environment) -> FullName | Finding:
    """The table that its ingestion file reads, or why there is none."""
    feed = contract.feed
    if feed is None or not (feed.ref or feed.table):
        message = f"{contract.name} has no source table to read rows from."
        fix = "Set source.table, or source.ref: layer.table, in its ingestion file."
        return Finding(codes.NOT_RENDERED, Level.WARNING, message, fix, contract.name, source=contract.source)
    if feed.ref:
        refs = [(f"{each.feed.layer}.{name.name}".lower(), name) for name, each in project.items() if each.feed]
        matches = [name for ref, name in refs if ref == feed.ref.lower()]
        matches = [name for name in matches if name.catalog == contract.name.catalog] or matches
        if len(matches) != 1:
            message = f"The source {feed.ref!r} is {len(matches) or 'none'} of the project's tables."
            advice = suggest(feed.ref, dict(refs)) if not matches else None
            return _bad_source(
                message, advice or "Write layer.table of a bundle under the same project.yaml.", feed.source
            )
        source = matches[0]
    else:
        parts = name_parts(feed.table or "")
        if len(parts) > 3 or any(map(object_name_error, parts)):
            return _bad_source(
                f"The source {feed.table!r} is no table's name.", "Use catalog.schema.table.", feed.source
            )
        source = FullName.of((*contract.name.path[: 3 - len(parts)], *parts))
        if len(parts) == 3:
            source = source._replace(catalog=(environment.catalogs or {}).get(source.catalog, source.catalog))
    if source == contract.name:
        return _bad_source(f"{source} is its own source.", "Name the table that it is loaded from.", feed.source)
    return source


def _bad_source(message: str, advice: str, source: Source | None) -> Finding:
    return Finding(codes.BAD_SOURCE, Level.ERROR, message, advice, source=source)


def _never_null(compiler: Compiler, rule: Rule) -> str:
    return compiler.passes(rule) if rule.rule_type is RuleType.EXPRESSION else compiler.holds(rule)


def _left_out(quality: Quality, rendered: list[Rule]) -> Iterator[tuple[str, str]]:
    for rule in quality.rules:
        if rule in rendered or (
            rule.rule_type is RuleType.REQUIRED and any(rule.folded[0] in r.folded for r in rendered)
        ):
            continue
        if rule.rule_type in (RuleType.REQUIRED, RuleType.TYPE, RuleType.NO_EXTRA_COLUMNS):
            yield rule.name, "it is about the table's columns"
        else:
            yield (
                rule.name,
                "it only warns" if Compiler(quality, {}).is_on_rows(rule) else "it is about the whole table",
            )
    if quality.custom:
        yield "custom", "only the pipeline can run it"

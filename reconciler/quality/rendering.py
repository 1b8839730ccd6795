"""A contract's rules as SQL for a pipeline to run."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from reconciler.expectations.compiler import Compiler, WrongTypeError
from reconciler.expectations.fields import declared_fields
from reconciler.model import codes
from reconciler.model.contract import Contract
from reconciler.model.feed import Feed
from reconciler.model.findings import Finding, Level, ReconcilerError, error
from reconciler.model.names import FullName, fold
from reconciler.model.quality import ON_ROWS, Quality, Rule, RuleType, Severity, holders, overlaps
from reconciler.quality.running import BROKEN_RULES
from reconciler.quality.sources import Names, rows_of
from reconciler.quality.user_sql import one_line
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
    load: str | None = None  # which of the table's, if it has several


def expectations(contract: Contract, quality: Quality) -> Rendered:
    """Clauses for the column list of a streaming table or a materialized view."""
    compiler = Compiler(quality, quality.types).with_fields(declared_fields(quality)[0])
    rules = [rule for rule in quality.rules if compiler.is_on_rows(rule)]
    clauses = (
        f"CONSTRAINT {identifier(rule.name)} EXPECT ({_never_null(compiler, rule)}){_ON_VIOLATION[rule.severity]}"
        for rule in rules
    )
    return Rendered(contract.name, tuple(clauses), dict(_left_out(quality, rules)))


def quarantine(contract: Contract, feed: Feed, names: Names, now: datetime) -> Rendered:
    """A condition that is never NULL, and its negation, put each row in exactly one table. Raises ReconcilerError."""
    quality = feed.quality or Quality()
    fields, _ = declared_fields(quality)
    casts = {name: kind for name, kind in quality.types.items() if name not in fields}  # a struct is cast whole
    compiler = Compiler(quality, {}, now=now, casts=casts).with_fields(fields)
    rules = [rule for rule in quality.rules if compiler.is_on_rows(rule) and rule.severity is not Severity.WARN]
    changed = [
        name
        for folded, name in quality.columns.items()
        if folded not in fields and (folded in casts or folded in quality.null_values)
    ]
    held = contract.name._replace(name="_".join(filter(None, (contract.name.name, feed.name, "quarantine"))))
    rows = rows_of(feed, contract.name, held, names, compiler.moment)
    if missing := list(_unselected(feed, rules, changed, fields)):
        raise ReconcilerError(*missing)

    good = "\n  AND ".join(map(compiler.passes, rules)) or "true"
    kept = f"* EXCEPT ({', '.join(map(identifier, changed))})" if changed else "*"
    columns = ",\n  ".join([kept, *(f"{compiler.value(name)} AS {identifier(name)}" for name in changed)])
    marks = f"{compiler.broken(rules)} AS {BROKEN_RULES},\n  {compiler.moment} AS {_QUARANTINED_AT}"
    insert = "INSERT OVERWRITE" if feed.overwrites else "INSERT INTO"
    statements = (
        f"{insert} {full_name(contract.name)} BY NAME\nSELECT {columns}\nFROM {rows.sql}\nWHERE {good}",
        f"{insert} {full_name(held)} BY NAME\nSELECT *,\n  {marks}\nFROM {rows.sql}\nWHERE NOT ({good})",
    )
    if rows.read_the_target:  # which must then be the same for both
        statements = statements[::-1]
    empty = f"CAST(NULL AS ARRAY<STRING>) AS {BROKEN_RULES}, CAST(NULL AS TIMESTAMP) AS {_QUARANTINED_AT}"
    setup = f"CREATE TABLE IF NOT EXISTS {full_name(held)} AS SELECT *, {empty} FROM {one_line(rows.sql)} WHERE false"
    findings = list(rows.doubts)
    if any(not feed.columns or overlaps(name, {fold(each.text) for each in feed.columns}) for name in quality.pii):
        message = f"{held} will hold personal data, with none of this table's masks."
        findings.append(
            Finding(codes.QUARANTINE_PII, Level.WARNING, message, "Give it a contract.", source=contract.source)
        )
    left_out = dict(_left_out(quality, rules))
    left_out |= {f"{name} null_values": "a field is copied as it is" for name in quality.null_values if name in fields}
    return Rendered(contract.name, statements, left_out, tuple(findings), setup, feed.name)


def _unselected(feed: Feed, rules: list[Rule], changed: list[str], fields: Collection[str]) -> Iterator[Finding]:
    selected = {fold(each.text) for each in feed.columns}
    needed = {fold(name): name for name in (*changed, *(column for rule in rules for column in rule.reads))}
    for folded, name in needed.items() if selected else ():
        if selected.isdisjoint([folded, *(holders(folded) if folded in fields else ())]):
            message = f"The rules read the column '{name}', which 'select_columns' leaves out."
            yield error(codes.NOT_RENDERED, message, "Select it, or remove its rules.", feed.columns[0].source)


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

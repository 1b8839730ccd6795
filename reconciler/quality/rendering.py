"""A contract's rules as SQL for a pipeline to run."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from reconciler.expectations.compiler import Compiler, WrongTypeError
from reconciler.expectations.fields import declared_fields
from reconciler.model import codes
from reconciler.model.contract import Contract
from reconciler.model.feed import Feed
from reconciler.model.findings import Finding, Level, ReconcilerError, error
from reconciler.model.names import FullName, fold
from reconciler.model.quality import ON_ROWS, Quality, Rule, RuleType, Severity, holders, overlaps
from reconciler.quality.casting import LoadCompiler, is_cast
from reconciler.quality.running import BROKEN_RULES
from reconciler.quality.sources import Names, quarantine_of, rows_of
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
    reads: frozenset[FullName] = frozenset()
    quarantine: FullName | None = None
    overwrites: bool = False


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
    typed = {name: kind for name, kind in quality.types.items() if name not in fields}
    casts = {name: kind for name, kind in typed.items() if is_cast(kind)}
    compiler = LoadCompiler(quality, {}, now=now, casts=casts).with_fields(fields)
    # A value that fails its cast has no place in the table, whatever the severity.
    rules = [rule for rule in quality.rules if rule.severity is not Severity.WARN or rule.rule_type is RuleType.TYPE]
    rules = list(filter(compiler.is_on_rows, rules))
    changed = [
        name
        for folded, name in quality.columns.items()
        if folded not in fields and (folded in casts or folded in quality.null_values)
    ]
    held = quarantine_of(contract.name, feed)
    rows = rows_of(feed, contract.name, held, names, compiler.moment)
    if missing := list(_unselected(feed, rules, [*typed, *changed], fields)):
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
    if contract.name in rows.tables:  # which must then be the same for both
        statements = statements[::-1]
    empty = f"CAST(NULL AS ARRAY<STRING>) AS {BROKEN_RULES}, CAST(NULL AS TIMESTAMP) AS {_QUARANTINED_AT}"
    setup = f"CREATE TABLE IF NOT EXISTS {full_name(held)} AS SELECT *, {empty} FROM {one_line(rows.sql)} WHERE false"
    findings = list(rows.doubts)
    for rule in (each for each in quality.of(RuleType.TYPE) if each.folded[0] in typed.keys() - casts.keys()):
        message = f"'{rule.columns[0]}' is copied with no cast, and no row is quarantined for not being {rule.value}."
        advice = "Make sure that the source has that type, or the INSERT may fail or round numbers inside it."
        findings.append(Finding(codes.NOT_RENDERED, Level.WARNING, message, advice, contract.name, source=rule.source))
    if any(not feed.columns or overlaps(name, {fold(each.text) for each in feed.columns}) for name in quality.pii):
        message = f"{held} will hold personal data, with none of this table's masks."
        findings.append(
            Finding(codes.QUARANTINE_PII, Level.WARNING, message, "Give it a contract.", source=contract.source)
        )
    left_out = dict(_left_out(quality, rules))
    left_out |= {f"{name} null_values": "a field is copied as it is" for name in quality.null_values if name in fields}
    return Rendered(
        contract.name, statements, left_out, tuple(findings), setup, feed.name, rows.tables, held, feed.overwrites
    )


def in_order(loads: Sequence[Rendered]) -> tuple[list[Rendered], list[Finding]]:
    """Each after those that write what it reads, and an append after the overwrite that would erase it."""
    writers: defaultdict[FullName | None, set[int]] = defaultdict(set)
    for position, load in enumerate(loads):
        writers[load.table].add(position)
        writers[load.quarantine].add(position)
    after = [
        {other for table in load.reads - {load.table} for other in writers[table]}
        | {other for other in writers[load.table] if loads[other].overwrites and not load.overwrites}
        for load in loads
    ]
    found: list[Finding] = []
    while True:
        sorter = TopologicalSorter[int](dict.fromkeys(range(len(loads)), ()))  # so that ties keep their order
        for position, earlier in enumerate(after):
            sorter.add(position, *earlier)
        try:
            return [loads[position] for position in sorter.static_order()], found
        except CycleError as problem:
            circle = problem.args[1]
            # Cut where a load reads, never between an overwrite and its append.
            edges = [(reader, writer) for writer, reader in pairwise(circle)]
            reader, writer = min(
                e for e in edges if loads[e[0]].table != loads[e[1]].table or not loads[e[1]].overwrites
            )
            after[reader].remove(writer)
            names = ", ".join(sorted({str(loads[position].table) for position in circle}))
            message = f"The loads of {names} read each other in a circle, so this one reads rows of an earlier run."
            advice = "If that is not meant, render them one at a time, by their prefixes."
            found.append(Finding(codes.BAD_SOURCE, Level.WARNING, message, advice, loads[reader].table))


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

"""Gathers a bundle's quality rules from its ingestion, quality and operations files."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

from reconciler.contracts.document import Map, Seq, as_text
from reconciler.contracts.scope import Scope
from reconciler.expectations.errors import rule_error, with_columns_read
from reconciler.expectations.types import canonical
from reconciler.model import codes
from reconciler.model.findings import Source
from reconciler.model.names import FullName, fold, name_parts
from reconciler.model.quality import (
    ANY_COLUMN,
    BOUNDS,
    ROW_LIMITS,
    Key,
    Quality,
    Rule,
    RuleType,
    Severity,
    as_tolerance,
    constraint_name,
    named,
    overlaps,
)
from reconciler.model.spelling import near_miss, suggest
from reconciler.model.tags import PII_FIELDS, marks_pii

_CHECKS = (*BOUNDS, RuleType.ACCEPTED_VALUES, RuleType.PATTERN)
_WITH_VALUES = (RuleType.TYPE, *_CHECKS, RuleType.PARSES_AS, RuleType.MAX_NULL_RATIO)
_ON_COLUMNS = (*_WITH_VALUES, "nullable", "unique", "constraint_names")
_CONSTRAINT_NAME = re.compile(r"\w{1,240}", re.ASCII)
_MERGING_MODE = re.compile(r"upsert|histor|scd[12]|hash_diff|snapshot_.*soft_delete")


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What the bundle's other sections add."""

    annotations: Map
    access: Map
    freshness: tuple[int, Source] | None


def resolve_quality(ingestion: Map, own: Map, around: Surroundings, scope: Scope, *, intact: bool) -> Quality | None:
    if not (own or around.freshness or "quality_rules" in ingestion or "merge_keys" in ingestion):
        return None
    severity = Severity.on_fail(own.get("on_quality_fail") or ingestion.get("on_quality_fail") or "fail")
    inline, listed = ingestion.section("quality_rules"), own.section("columns")
    links = list(filter(None, (_foreign_key(entry, severity, scope) for entry in own.entries("foreign_keys"))))
    rules = [
        *_of_columns(listed, severity, scope, intact=intact),
        *_of_table(inline, severity),
        *_of_table(own, severity),
    ]
    rules += _of_key(own, "primary_key", severity)
    rules += _of_key(ingestion, "merge_keys", severity) if _MERGING_MODE.search(ingestion.get("mode") or "") else ()
    for link, key in links:
        rules += [*(Rule(RuleType.REQUIRED, (c,), (), link.severity, source=key.source) for c in key.columns), link]
    # Last, so that adding one never takes the name of a rule that is there.
    rules += (rule for entry in own.entries("rules") for rule in _of_entry(entry, severity, scope, intact=intact))
    if around.freshness:
        column = tuple(name for name, _ in own.names("freshness_column"))
        rules.append(Rule(RuleType.FRESHNESS, column, (str(around.freshness[0]),), source=around.freshness[1]))
    elif "freshness_column" in own and intact:
        message, advice = "There is no SLA to hold this column to.", "Set freshness_sla_minutes in the operations file."
        scope.problems.warning(codes.BAD_RULE, own.at("freshness_column"), message, advice)
    is_strict = bool(listed) and ingestion.get("schema_policy") == "strict"
    if is_strict:
        rules.append(Rule(RuleType.NO_EXTRA_COLUMNS, severity=severity, source=ingestion.at("schema_policy")))
    custom = next((holder.at("custom") for holder in (inline, own) if holder.get("custom")), None)
    if not (rules or custom or own.flag("constraints")):
        return None

    described = around.annotations.section("columns")
    declared = {fold(name) for name in (*listed, *described)}
    declared |= {name for rule in rules if rule.rule_type is RuleType.REQUIRED for name in rule.folded}
    known = declared | {name for rule in rules for name in rule.folded}
    rules = list(_sound(rules, scope))
    if listed and intact:
        _check_columns(rules, declared, declared if is_strict else known, scope)
    primary_key = tuple(name for name, _ in own.names("primary_key"))
    primary_name = _given_name(own, "primary_key_name", scope)
    if primary_name and not primary_key and intact:
        message, advice = "There is no primary key to name.", "Add 'primary_key', or remove the name."
        scope.problems.error(codes.BAD_RULE, own.at("primary_key_name"), message, advice)
    parts = {fold(name): listed.section(name) for name in listed}
    quality = Quality(
        named(rules),
        {fold(name): name for name in listed},
        frozenset(known.union(*(rule.folded_reads for rule in rules))),
        {name: _values(part, "null_values") for name, part in parts.items() if _values(part, "null_values")},
        frozenset(map(fold, _private(around.annotations, around.access))),
        custom,
        own.at("constraints") if own.flag("constraints") else None,
        Key(primary_key, own.at("primary_key"), name=primary_name) if primary_key else None,
        tuple(key for link, key in links if link.is_absolute),
        {name: part.at("nullable") for name, part in parts.items() if part.flag("nullable")},
        {fold(name): source for name, source in own.names("remove_constraints")},
    )
    _check_contradictions(quality, scope)
    _check_constraint_names(quality, scope)
    return quality


def _values(holder: Map, key: str) -> tuple[str, ...]:
    """A null among them says nothing: `nullable` decides that."""
    given = holder.get(key)
    return tuple(text for text in map(as_text, given if isinstance(given, Seq) else [given]) if text is not None)


def _of_columns(listed: Map, default: Severity, scope: Scope, *, intact: bool) -> Iterator[Rule]:
    seen: set[str] = set()
    for name in listed:
        part = listed.section(name)
        if fold(name) in seen:
            message = f"The column '{name}' is listed twice; case makes no difference."
            scope.problems.error(codes.DUPLICATE_KEY, listed.at(name), message, "Keep one of them.")
        seen.add(fold(name))
        rule = Rule(RuleType.REQUIRED, (name,), (), Severity(part.get("severity", default)), source=listed.at(name))
        yield rule
        found = list(_on_columns(part, rule, scope))
        if intact and all(each.rule_type is RuleType.TYPE for each in found):
            for key in (key for key in ("where", "tolerance") if key in part):
                message = f"The column '{name}' has no rule on its values for '{key}' to apply to."
                scope.problems.error(codes.BAD_RULE, part.at(key), message, f"Add a rule, or remove '{key}'.")
        yield from found


def _of_entry(entry: Map, default: Severity, scope: Scope, *, intact: bool) -> list[Rule]:
    """One of `rules`."""
    columns = tuple(name for key in ("column", "columns") for name, _ in entry.names(key))
    blank = Rule(RuleType.REQUIRED, columns, (), Severity(entry.get("severity", default)))
    blank = replace(blank, is_milder=blank.severity.rank < default.rank)
    found = list(_on_columns(entry, blank, scope)) if columns else []
    limits = [
        Rule(limit, (), (entry[limit],), blank.severity, source=entry.at(limit))
        for limit in ROW_LIMITS
        if limit in entry
    ]
    problem = None
    if "column" in entry and "columns" in entry:
        problem = "This entry has both 'column' and 'columns'.", "Keep one of them."
    elif not columns and (stray := next((key for key in entry if key in _ON_COLUMNS), None)):
        problem = f"This entry has '{stray}', and names no column.", "Add 'column' or 'columns'."
    elif not found and (columns or not limits):
        problem = f"This entry has no rule{' on its columns' * bool(columns)}.", "Add one, such as 'nullable: false'."
    elif not found and "tolerance" in entry:
        problem = "A limit on the number of rows takes no tolerance.", "Widen the limit instead."
    if problem and intact:
        scope.problems.error(codes.BAD_RULE, entry.source, *problem)
    return [*found, *(replace(_narrowed(rule, entry), tolerance=None) for rule in limits)]


def _on_columns(part: Map, blank: Rule, scope: Scope) -> Iterator[Rule]:
    """What an entry of `columns` or of `rules` asks of each of the blank's columns, and of them together."""
    names = part.section("constraint_names")
    for key in (each for each in names if each not in part):
        message = f"The column '{blank.columns[0]}' has no '{key}' to name."
        scope.problems.error(codes.BAD_RULE, names.at(key), message, "Add the rule, or remove its name.")
    narrowed = _narrowed(blank, part)
    for column in blank.columns:
        if not part.flag("nullable", default=True):
            yield replace(narrowed, rule_type=RuleType.NOT_NULL, columns=(column,), source=part.at("nullable"))
        for rule_type in (each for each in _WITH_VALUES if each in part):
            values = _values(part, rule_type)
            yield replace(
                blank if rule_type is RuleType.TYPE else narrowed,
                rule_type=rule_type,
                columns=(column,),
                values=(canonical(values[0]),) if rule_type in (RuleType.TYPE, RuleType.PARSES_AS) else values,
                source=part.at(rule_type),
                constraint=_given_name(names, rule_type, scope),
            )
    if part.flag("unique"):
        yield replace(narrowed, rule_type=RuleType.UNIQUE, source=part.at("unique"))


def _narrowed(rule: Rule, entry: Map) -> Rule:
    where = entry.text("where")
    return replace(rule, where=where and where.strip(), tolerance=as_tolerance(entry.text("tolerance")))


def _given_name(holder: Map, key: str, scope: Scope) -> str | None:
    name = holder.text(key) if key in holder else None
    if name and not _CONSTRAINT_NAME.fullmatch(name):
        message, advice = f"A constraint cannot be called {name!r}.", "Use up to 240 of a-z, 0-9 and _."
        scope.problems.error(codes.BAD_NAME, holder.at(key), message, advice)
    return name and fold(name)


def _of_table(rules: Map, severity: Severity) -> Iterator[Rule]:
    for key, rule_type in (("required_columns", RuleType.REQUIRED), ("not_null", RuleType.NOT_NULL)):
        yield from (Rule(rule_type, (name,), (), severity, source=source) for name, source in rules.names(key))
    if unique := tuple(name for name, _ in rules.names("unique_key")):
        yield Rule(RuleType.UNIQUE, unique, (), severity, source=rules.at("unique_key"))
    for rule_type in (RuleType.ACCEPTED_VALUES, RuleType.MAX_NULL_RATIO):
        by_column = rules.section(rule_type)
        yield from (Rule(rule_type, (c,), _values(by_column, c), severity, source=by_column.at(c)) for c in by_column)
    for rule_type in (*ROW_LIMITS, RuleType.MAX_NULL_RATIO):
        if isinstance(rules.get(rule_type), str):
            yield Rule(rule_type, (), (rules[rule_type],), severity, source=rules.at(rule_type))
    for entry in rules.entries("expressions"):
        own, text = Severity(entry.get("severity", "quarantine")), entry["expression"].strip()
        rule = Rule(RuleType.EXPRESSION, (), (text,), own, entry["name"], entry.get("message"), entry.at("expression"))
        yield _narrowed(rule, entry)


def _of_key(holder: Map, key: str, severity: Severity) -> Iterator[Rule]:
    if columns := dict(holder.names(key)):
        yield from (Rule(RuleType.NOT_NULL, (name,), (), severity, source=source) for name, source in columns.items())
        yield Rule(RuleType.UNIQUE, tuple(columns), (), severity, source=holder.at(key))


def _foreign_key(entry: Map, default: Severity, scope: Scope) -> tuple[Rule, Key] | None:
    columns, theirs = (tuple(name for name, _ in entry.names(key)) for key in ("columns", "referenced_columns"))
    parts, source = name_parts(entry["references"]), entry.at("references")
    for name in theirs:
        scope.check_identifier("column", name, entry.at("referenced_columns"))
    if len(parts) != 3:
        message = f"The table {entry['references']!r} is not named in three parts."
        scope.problems.error(codes.BAD_NAME, source, message, "Write it as catalog.schema.table.")
    elif theirs and len(theirs) != len(columns):
        message = f"The key has {len(columns)} column(s), and refers to {len(theirs)}."
        scope.problems.error(codes.BAD_RULE, entry.at("referenced_columns"), message, "List as many on each side.")
    elif all(scope.check_object_name(part, source) for part in parts):
        parent = FullName.of((scope.catalog(parts[0], source), *parts[1:]))
        severity = Severity(entry.get("severity", default))
        rule = Rule(RuleType.FOREIGN_KEY, columns, theirs, severity, source=entry.source, parent=parent)
        return _narrowed(rule, entry), Key(columns, entry.source, parent, theirs, _given_name(entry, "name", scope))
    return None


def _sound(rules: list[Rule], scope: Scope) -> Iterator[Rule]:
    """Those with no error, each expression with the columns that it reads."""
    types = {rule.folded[0]: rule.value for rule in rules if rule.rule_type is RuleType.TYPE}
    names: dict[str, Rule] = {}
    for rule in rules:
        assert rule.source is not None
        if problem := rule_error(rule, types):
            scope.problems.error(codes.BAD_RULE, rule.source, *problem)
            continue
        if rule.rule_type is RuleType.EXPRESSION:
            other = names.setdefault(constraint_name(rule.name), rule)
            if (other.conditions, other.tolerance) != (rule.conditions, rule.tolerance):
                message = f"The expression at {other.source} is also called '{other.name}'."
                scope.problems.error(codes.BAD_RULE, rule.source, message, "Give each a name of its own.")
        rule = with_columns_read(rule)
        for column in rule.reads:
            scope.check_identifier("column", column, rule.source or Source("", 0))
        yield rule


def _check_columns(rules: list[Rule], declared: set[str], known: set[str], scope: Scope) -> None:
    """`columns` need not list them all, so a key or `not_null` may name another."""
    for rule in rules:
        for column in rule.reads:
            assert rule.source is not None
            message = f"The column '{column}' is not among the contract's columns."
            if not overlaps(fold(column), known):
                advice = suggest(column, declared) or "Add it under 'columns', or correct the name."
                scope.problems.error(codes.UNKNOWN_COLUMN, rule.source, message, advice)
            elif fold(column) not in declared and (meant := near_miss(column, sorted(declared))):
                scope.problems.warning(codes.UNKNOWN_COLUMN, rule.source, message, f"Did you mean '{meant}'?")


def _check_contradictions(quality: Quality, scope: Scope) -> None:
    for rule in quality.of(RuleType.NOT_NULL):
        if rule.is_absolute and (source := quality.nullable.get(rule.folded[0])):
            message = f"'{rule.columns[0]}' is nullable here, but not at {rule.source}."
            scope.problems.error(codes.BAD_RULE, source, message, "Keep one of them.")
    for least, most in product(quality.of(RuleType.MIN_ROWS), quality.of(RuleType.MAX_ROWS)):
        if most.where in (None, least.where) and int(most.value) < int(least.value):
            assert most.source is not None
            message = f"max_rows is {most.value}, which is below the min_rows of {least.value} at {least.source}."
            scope.problems.error(codes.BAD_RULE, most.source, message, "Correct one of them.")


def _check_constraint_names(quality: Quality, scope: Scope) -> None:
    claims = [(key.name, key.source, True) for key in quality.keys if key.name]
    conditional = (rule for rule in quality.of(RuleType.NOT_NULL) if rule.where)
    for rule in (each for each in (*quality.of(*_CHECKS, RuleType.EXPRESSION), *conditional) if not each.tolerance):
        assert rule.source is not None
        claims.append((rule.constraint or constraint_name(*rule.words), rule.source, bool(rule.constraint)))
    first: dict[str, tuple[Source, bool]] = {}
    for name, source, is_given in claims:
        if removed := quality.removed_constraints.get(name):
            scope.problems.declared_and_removed(f"The constraint '{name}'", removed, source)
        if name in first and (is_given or first[name][1]):  # names that we made are numbered instead
            message = f"The constraint at {first[name][0]} is also called '{name}'."
            scope.problems.error(codes.BAD_RULE, source, message, "Give each a name of its own.")
        first.setdefault(name, (source, is_given))


def _is_marked(part: Map) -> bool:
    pii, tags = part.get("pii"), part.section("tags")
    is_enabled = pii.flag("enabled", default=True) if isinstance(pii, Map) else part.flag("pii")
    return is_enabled or any(marks_pii(key, tags.text(key) or "") for key in tags)


def _private(annotations: Map, access: Map) -> Iterator[str]:
    """Columns whose values are never shown, whatever the file's `policy` or `mode`: PII, and masked ones."""
    described = annotations.section("columns")
    parts = {name: described.section(name) for name in described}
    for name, part in parts.items():
        if _is_marked(part) or "pii_type" in part.section("tags") or PII_FIELDS in part.section("tags"):
            yield name
    if _is_marked(annotations.section("table")) and not any(map(_is_marked, parts.values())):
        yield ANY_COLUMN  # the table has PII, and does not say where
    masks = access.get("column_masks") or ()
    yield from masks if isinstance(masks, Mapping) else (mask["column"] for mask in masks)

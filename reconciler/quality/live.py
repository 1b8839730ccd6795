"""Runs contracts' rules on tables in the warehouse. Only counts come back."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from reconciler.expectations.compiler import Compiler
from reconciler.expectations.types import FORMS, TIMES, TypeCategory, category
from reconciler.model import codes
from reconciler.model.codes import Code
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level
from reconciler.model.names import FullName, fold
from reconciler.model.protection import protections_in_force
from reconciler.model.quality import Quality, Rule, RuleType
from reconciler.model.securables import TableType
from reconciler.model.state import LiveObject, LiveState
from reconciler.quality.assessment import Assessment, violation
from reconciler.quality.results import Violation
from reconciler.quality.running import read_by
from reconciler.unity.errors import NoWarehouseError, StatementError, UnityError
from reconciler.unity.parallel import each
from reconciler.unity.rows import as_moment

if TYPE_CHECKING:
    from reconciler.unity.reader import Reader


@dataclass(slots=True)
class Checked:
    contract: Contract
    rows: int | None = None  # None: it could not be read
    violations: list[Violation] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def say(self, code: Code, level: Level, message: str, advice: str | None = None, rule: Rule | None = None) -> None:
        source = rule.source if rule else self.contract.source
        self.findings.append(Finding(code, level, message, advice, self.contract.name, source=source))

    def note_unchecked(self, assessment: Assessment) -> None:
        for rule, why in assessment.cannot_run.items():
            message = f"The rule '{rule.name}' cannot be run on a file: {why}."
            self.say(codes.COULD_NOT_CHECK, Level.ERROR, message, "Check the live table, or a Spark DataFrame.", rule)
        if custom := assessment.compiler.quality.custom:
            message = "Its custom rules were not checked: only the pipeline can run them."
            self.findings.append(
                Finding(codes.NOT_CHECKED, Level.NOTE, message, None, self.contract.name, source=custom)
            )


def check_tables(
    contracts: Sequence[Contract], project: Mapping[FullName, Contract], reader: "Reader", now: datetime
) -> list[Checked]:
    """`project` has the primary keys that foreign keys may refer to."""
    by_name = {contract.name: contract for contract in contracts}
    parents = (rule.parent for each in contracts for rule in (each.quality or Quality()).rules if rule.parent)
    live = reader.read_for_data(dict.fromkeys([*by_name, *parents]))
    answers = each(lambda name: _check(by_name[name], project, live, reader, now), by_name)
    return [
        answer if isinstance(answer, Checked) else _unread(by_name[name], answer) for name, answer in answers.items()
    ]


def _unread(contract: Contract, problem: UnityError | str) -> Checked:
    if isinstance(problem, NoWarehouseError):
        raise problem
    checked = Checked(contract)
    advice = "Checking data takes SELECT on the table, with USE CATALOG and USE SCHEMA."
    is_about_access = isinstance(problem, str) or "PERMISSION" in str(problem)
    message = problem if isinstance(problem, str) else f"Its rules could not be run: {str(problem).rstrip('.')}."
    checked.say(codes.COULD_NOT_CHECK, Level.ERROR, message, advice if is_about_access else None)
    return checked


def _check(
    contract: Contract, project: Mapping[FullName, Contract], live: LiveState, reader: "Reader", now: datetime
) -> Checked:
    name, quality, rows = contract.name, contract.quality or Quality(), reader.rows()
    if name not in live.objects:
        return _unread(contract, live.unseen.get(name, "The table does not exist, or is hidden from the caller."))
    table = live.objects[name]
    assessment = Assessment(Compiler(quality, table.column_types), table.columns)
    checked = Checked(contract)
    _note_hidden(checked, table, live, read_by(quality, table.columns))
    for rule in assessment.links:
        try:
            assessment.counts[rule] = str(_orphans(checked, rule, assessment.compiler, project, live, reader))
        except NoWarehouseError:
            raise
        except UnityError as problem:
            message = f"The foreign key to {rule.parent} could not be followed: {str(problem).rstrip('.')}."
            advice = "It takes SELECT on that table, and its primary key or 'referenced_columns'."
            is_about_sql = isinstance(problem, StatementError) and "PERMISSION" not in str(problem)
            checked.say(codes.COULD_NOT_CHECK, Level.ERROR, message, None if is_about_sql else advice, rule)
    freshness = next(iter(quality.of(RuleType.FRESHNESS)), None)
    newest = list(_newest(freshness, assessment.compiler)) if freshness else []
    answers = rows.aggregate(name, [*assessment.aggregates, *newest])
    counts = [int(answer or 0) for answer in answers[: len(assessment.aggregates)]]
    checked.rows, checked.violations = counts[0], [found for _, found in assessment.violations(counts)]
    checked.note_unchecked(assessment)
    if freshness and freshness.columns and not newest:
        message = f"Freshness goes by '{freshness.columns[0]}', and the table has no such column of dates or times."
        checked.say(codes.COULD_NOT_CHECK, Level.ERROR, message, "Correct freshness_column.", freshness)
    elif freshness:
        try:
            _judge_freshness(checked, freshness, as_moment(answers[-1]) if newest else rows.last_write(name), now)
        except UnityError as problem:
            message = f"Its history does not show when it was last written: {str(problem).rstrip('.')}."
            checked.say(
                codes.COULD_NOT_CHECK, Level.ERROR, message, "Set freshness_column in its quality file.", freshness
            )
    return checked


def _orphans(
    checked: Checked,
    rule: Rule,
    compiler: Compiler,
    project: Mapping[FullName, Contract],
    live: LiveState,
    reader: "Reader",
) -> int:
    assert rule.parent is not None
    parent = live.objects.get(rule.parent)
    if parent is None:
        raise UnityError(live.unseen.get(rule.parent, "it does not exist, or is hidden from the caller"))
    promised = project[parent.name].quality if parent.name in project else None
    key = promised and promised.primary_key
    theirs = rule.values or (key.columns if key else reader.primary_key(parent.name))
    if len(theirs) != len(rule.columns):
        raise UnityError(f"its primary key has {len(theirs)} column(s)" if theirs else "it has no primary key")
    if missing := [column for column in theirs if not parent.has(column)]:
        raise UnityError(f"it has no column '{missing[0]}'")
    values, where = list(map(compiler.value, rule.columns)), compiler.condition(rule.where) if rule.where else "true"
    pairs = zip(rule.folded, map(fold, theirs), strict=True)
    read_as = [_common_type(compiler.types.get(own), parent.column_types.get(other)) for own, other in pairs]
    count = reader.rows().orphans(checked.contract.name, values, parent.name, theirs, where, read_as)
    _note_hidden(checked, parent, live, list(map(fold, theirs)), rule)
    return count


def _common_type(*types: str | None) -> str | None:
    """Databricks converts text that meets another type, and fails on text that is no such value, which has no match."""
    others = [each for each in types if category(each) is not TypeCategory.TEXT]
    if len(others) != 1 or category(others[0]) not in FORMS:
        return None
    return {TypeCategory.INTEGER: "bigint", TypeCategory.DECIMAL: "double"}.get(category(others[0]), others[0])


def _newest(freshness: Rule, compiler: Compiler) -> Iterator[str]:
    for column in freshness.folded:
        kind = category(compiler.types.get(column))
        if kind in TIMES:
            yield f"max({compiler.value(column)})"
        elif kind is TypeCategory.TEXT:
            yield f"max({compiler.parsed(compiler.value(column), 'timestamp')})"


def _judge_freshness(checked: Checked, rule: Rule, latest: datetime | None, now: datetime) -> None:
    sla = f"its SLA is {int(rule.value):,} minutes"
    what = f"Its newest '{rule.columns[0]}'" if rule.columns else "Its last write"
    if latest is None:
        checked.violations.append(violation(rule, f"It has no data to be fresh, and {sla}."))
    elif (minutes := (now - latest) / timedelta(minutes=1)) > int(rule.value):
        checked.violations.append(violation(rule, f"{what} is {minutes:,.0f} minutes old, and {sla}."))


def _note_hidden(
    checked: Checked, table: LiveObject, live: LiveState, read: Collection[str], link: Rule | None = None
) -> None:
    """Whom a mask or filter spares is its function's secret, so each one counts. `link` leads to a parent."""
    advice = "Run as a principal that sees all of it, to be sure."
    lead = f"Its foreign key refers to {table.name}. " if link else ""

    def say(level: Level, message: str) -> None:
        checked.say(codes.DATA_HIDDEN, level, lead + message, advice if level is Level.WARNING else None, link)

    for protection in protections_in_force(table, live):
        function = protection.binding.function
        if protection.column is None:
            say(Level.WARNING, f"The row filter {function} applies: only rows that the caller sees were checked.")
        elif protection.column in read:
            column = table.columns[protection.column]
            say(Level.WARNING, f"'{column}' has the mask {function}: it was checked as the caller sees it.")
            checked.findings[-1] = replace(checked.findings[-1], column=", ".join(link.columns) if link else column)
    if table.type is TableType.VIEW:
        say(Level.NOTE, "It is a view, so masks and filters on its tables may hide data.")
    elif table.policies is None:
        say(Level.NOTE, "Its policies could not be listed, and one may mask or filter it.")

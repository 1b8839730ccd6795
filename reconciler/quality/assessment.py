"""The aggregates that judge all of a table's rules in one pass, and what their answers mean."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from reconciler.expectations.compiler import Compiler, WrongTypeError
from reconciler.expectations.errors import CannotRunError
from reconciler.expectations.fields import fields_of, why_missing
from reconciler.expectations.types import OBJECTS, TypeCategory, category
from reconciler.model.names import is_glob, matches_text
from reconciler.model.quality import BOUNDS, OWN_LOGIC, ROW_LIMITS, Rule, RuleType, holders, overlaps
from reconciler.model.spelling import suggest
from reconciler.model.types import nested
from reconciler.quality.results import Violation

_MAX_VALUES_NAMED = 10
_NEED_NO_COUNT = (RuleType.REQUIRED, RuleType.TYPE, RuleType.NO_EXTRA_COLUMNS, RuleType.FRESHNESS)
_FAULTS = {
    RuleType.TYPE: "is not of type {}",
    RuleType.NOT_NULL: "is null",
    RuleType.GREATER_THAN: "is not greater than {}",
    RuleType.AT_LEAST: "is not at least {}",
    RuleType.LESS_THAN: "is not less than {}",
    RuleType.AT_MOST: "is not at most {}",
    RuleType.ACCEPTED_VALUES: "is not one of {}",
    RuleType.PATTERN: "does not match {}",
    RuleType.PARSES_AS: "does not parse as {}",
    RuleType.UNIQUE: "repeats an earlier value",
    RuleType.FOREIGN_KEY: "is not found in {}",
}


class Assessment:
    def __init__(self, compiler: Compiler, columns: Mapping[str, str]) -> None:
        """`columns` are all of the data's, by folded name."""
        self.compiler = compiler.with_fields(fields_of(compiler.quality, columns, compiler.types))
        self.counts: dict[Rule, str] = {}
        self.cannot_run: dict[Rule, str] = {}  # with the reason
        self.links: list[Rule] = []  # foreign keys, which take another table; whoever follows one adds its count
        self.mistyped: set[str] = set()  # columns whose type alone breaks or stops a rule
        self._quality = compiler.quality
        self._columns = columns
        self._present = {*columns, *self.compiler.fields}
        self._of_shape = list(self._missing_columns())
        for rule in self._rules():
            if self._present.issuperset(rule.folded_reads):
                self._prepare(rule)

    @property
    def aggregates(self) -> list[str]:
        return ["count(*)", *self.counts.values(), *dict.fromkeys(self._judged.values())]

    @property
    def _judged(self) -> dict[Rule, str]:
        return {rule: self.compiler.judged(rule) for rule in self.counts if rule.where}

    def violations(self, answers: Sequence[int]) -> list[tuple[Rule, Violation]]:
        """`answers` are those of the aggregates."""
        end = 1 + len(self.counts)
        asked = self._judged
        judged = dict(zip(dict.fromkeys(asked.values()), answers[end:], strict=True))
        found = list(self._of_shape)
        counts = zip(self.counts, answers[1:end], strict=True)
        for rule, count in sorted(counts, key=lambda each: each[0].rule_type not in ROW_LIMITS):
            if _is_broken(rule, count, rows := judged[asked[rule]] if rule.where else answers[0]):
                at_fault = None if rule.rule_type in ROW_LIMITS else count
                told = replace(rule, values=(self.compiler.meant(rule),)) if rule.rule_type is RuleType.TYPE else rule
                found.append((rule, violation(rule, _described(told, count, rows), at_fault)))
        return found

    def give_up(self, rule: Rule, why: str) -> None:
        self.counts.pop(rule, None)
        self.cannot_run[rule] = why
        self.mistyped.update(rule.folded_reads)

    def settle(self, rule: Rule, *, holds: bool) -> None:
        """With one answer for all rows, there is none to count or to quarantine."""
        del self.counts[rule]
        if not holds:
            self._of_shape.append((rule, violation(rule, f"'{rule.name}' does not hold{_explained(rule)}.")))

    def may_show(self, rule: Rule) -> bool:
        """Whether it has examples to give, none of them personal."""
        has_values = rule in self.counts and rule.rule_type not in (RuleType.NOT_NULL, RuleType.MAX_NULL_RATIO)
        return has_values and bool(rule.columns) and not any(map(self._is_personal, rule.folded_reads))

    def _is_personal(self, name: str) -> bool:
        """Only the data shows which fields a column has for a glob to match."""
        if overlaps(name, self._quality.pii):
            return True
        globs, data_type = tuple(filter(is_glob, self._quality.pii)), self.compiler.types.get(name, "")
        inside = (".".join((name, *path)) for path, _, _ in nested(data_type) if path)
        return bool(globs) and (data_type.startswith(OBJECTS) or any(matches_text(globs, each) for each in inside))

    def _rules(self) -> Iterator[Rule]:
        limited = self._quality.null_limited
        for rule in self._quality.rules:
            if rule.rule_type is RuleType.MAX_NULL_RATIO and not rule.columns:
                rest = (name for folded, name in self._columns.items() if (folded,) not in limited)
                yield from (replace(rule, columns=(name,)) for name in rest)
            else:
                yield rule

    def _missing_columns(self) -> Iterator[tuple[Rule, Violation]]:
        """Once each, and as severe as any rule that now cannot be run."""
        others = [self._columns[name] for name in self._quality.extra(self._columns)]
        others += (name for name in self.compiler.fields if name not in self._quality.known)
        types = {name: kind for name, kind in self.compiler.types.items() if name in self._present}
        for folded, name in self._quality.needed.items():
            waiting = [
                r for r in self._quality.rules if folded in r.folded_reads and r.rule_type is not RuleType.FRESHNESS
            ]
            if folded not in self._present and waiting:
                worst = max(waiting, key=lambda rule: rule.severity.rank)
                rule = Rule(RuleType.REQUIRED, (name,), (), worst.severity, f"{folded}_required", None, worst.source)
                self.mistyped.update(self._present.intersection(holders(folded)))
                why = folded in self._quality.dotted and why_missing(folded, types)
                message = why or f"The column '{name}' is missing"
                yield rule, violation(rule, f"{message}. {suggest(name, others) or ''}".rstrip())

    def _prepare(self, rule: Rule) -> None:
        if rule.parent:
            self.links.append(rule)
        elif rule.rule_type not in _NEED_NO_COUNT or self.compiler.is_on_rows(rule):
            try:
                self.counts[rule] = self.compiler.count(rule)
            except CannotRunError as reason:
                self.give_up(rule, str(reason))
            except WrongTypeError as actual:
                message = f"'{rule.columns[0]}' is {actual}, so its rule {rule.rule_type} cannot hold."
                self._of_shape.append((rule, violation(rule, message)))
                self.mistyped.update(rule.folded)
        elif rule.rule_type is RuleType.TYPE and self.compiler.fit(rule) is None:
            found, wanted = self.compiler.types[rule.folded[0]], self.compiler.meant(rule)
            message = f"'{rule.columns[0]}' is {found}, not {wanted}"
            if category(found) is category(wanted) is TypeCategory.TIMESTAMP:
                message += f": its times have {'a' if found == 'timestamp' else 'no'} time zone"
            self._of_shape.append((rule, violation(rule, f"{message}.")))
            self.mistyped.update(rule.folded)
        elif rule.rule_type is RuleType.NO_EXTRA_COLUMNS:
            for name in (self._columns[folded] for folded in self._quality.extra(self._columns)):
                message = f"The column '{name}' is not in the contract, whose schema_policy is strict."
                self._of_shape.append((rule, violation(replace(rule, columns=(name,)), message)))


def violation(rule: Rule, message: str, rows: int | None = None) -> Violation:
    word = rule.name if rule.rule_type in OWN_LOGIC else rule.rule_type.value
    return Violation(", ".join(rule.columns) or None, word, rows, message, rule.severity, rule.name, (), rule.source)


def _explained(rule: Rule) -> str:
    text = rule.message or " ".join("".join(rule.values).split())
    return text and f": {text.rstrip('.')}"


def _is_broken(rule: Rule, count: int, rows: int) -> bool:
    if rule.rule_type in ROW_LIMITS:
        return count < int(rule.value) if rule.rule_type is RuleType.MIN_ROWS else count > int(rule.value)
    if count <= rule.tolerated(rows):
        return False
    return rule.rule_type is not RuleType.MAX_NULL_RATIO or count / rows > float(rule.value)


def _described(rule: Rule, count: int, rows: int) -> str:
    judged = f"{rows:,} row(s)" + (f" where {' '.join(rule.where.split())}" if rule.where else "")
    if rule.rule_type in ROW_LIMITS:
        limit = "least {:,} are required" if rule.rule_type is RuleType.MIN_ROWS else "most {:,} are allowed"
        return f"There are {judged}, and at {limit.format(int(rule.value))}."
    share = f"in {count:,} of {judged}" + (f", above the tolerance of {rule.tolerance}" if rule.tolerance else "")
    subject = ", ".join(f"'{column}'" for column in rule.columns)
    if rule.rule_type in OWN_LOGIC:
        of_column = f" for {subject}" if subject and rule.function else ""
        return f"'{rule.name}' does not hold{of_column} {share}{_explained(rule)}."
    if rule.rule_type is RuleType.MAX_NULL_RATIO:
        return f"{subject} is null {share}, or {100 * count / rows:.4g}%; the limit is {100 * float(rule.value):g}%."
    is_plain = rule.rule_type in (*BOUNDS, RuleType.TYPE, RuleType.PARSES_AS)
    values = [value if is_plain else f"'{value}'" for value in rule.values[:_MAX_VALUES_NAMED]]
    values += ["..."] * (len(rule.values) > _MAX_VALUES_NAMED)
    return f"{subject} {_FAULTS[rule.rule_type].format(rule.parent or ', '.join(values))} {share}."

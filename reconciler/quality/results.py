"""What holding data to a contract found."""

import unicodedata
from dataclasses import dataclass, field

from reconciler.model.findings import Source
from reconciler.model.names import UNPRINTABLE
from reconciler.model.quality import Severity


@dataclass(frozen=True, slots=True)
class Violation:
    column: str | None  # several are joined by commas; None for the table as a whole
    rule: str  # its key in a contract, or an expression's name
    rows_affected: int | None  # None where it is not rows that are at fault
    message: str
    severity: Severity
    name: str  # as in expectations, constraints and quarantined rows
    examples: tuple[str | None, ...] = ()
    source: Source | None = field(default=None, compare=False)

    def __str__(self) -> str:
        examples = ", ".join(map(_shown, self.examples))
        text = f"{self.message}{f' Such as: {examples}.' if examples else ''}"
        return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def _shown(example: str | None) -> str:
    """An accent that is a character of its own is spelled out, or the value would look like an accepted one."""
    if example is None:
        return "NULL"
    return repr(example) if unicodedata.is_normalized("NFC", example) else ascii(example)


@dataclass(frozen=True, slots=True)
class ValidationResult:
    contract_name: str
    version: str | None
    row_count: int
    violations: tuple[Violation, ...]  # what `enforce` raises for
    warnings: tuple[Violation, ...]
    not_checked: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return not self.violations

    def __bool__(self) -> bool:
        return self.passed


class ContractError(ValueError):
    """The contract is wrong, is not the pinned version, or cannot be run on this data."""


class ContractViolationError(Exception):
    """The data breaks the contract."""

    def __init__(self, result: ValidationResult) -> None:
        super().__init__(result)
        self.result = result
        self.contract_name = result.contract_name
        self.version = result.version
        self.violations = result.violations

    def __str__(self) -> str:
        title = " ".join(filter(None, (self.contract_name, self.version)))
        lines = (f"\n  {violation} [{violation.rule}]" for violation in self.violations)
        return f"The data breaks {len(self.violations)} rule(s) of the contract {title}:{''.join(lines)}"

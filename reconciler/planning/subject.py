"""What each kind of change is given to compare."""

from dataclasses import dataclass
from datetime import date

from reconciler.model.contract import Environment, TableContract
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.state import LiveState, LiveTable


@dataclass(frozen=True, slots=True)
class Subject:
    contract: TableContract
    table: LiveTable
    live: LiveState
    environment: Environment
    today: date
    # Grants that must stay although the contract would revoke them, as (folded principal, privilege).
    kept_grants: frozenset[tuple[str, str]] = frozenset()

    def finding(
        self,
        code: str,
        level: Level,
        message: str,
        source: Source,
        suggestion: str | None = None,
        column: str | None = None,
    ) -> Finding:
        return Finding(code, level, message, suggestion, self.table.name, column, source)

    def obstacle(
        self, code: str, message: str, source: Source, suggestion: str, column: str | None = None, *, blocking: bool
    ) -> Finding:
        """An error that would make a write fail or be unsafe. It blocks if that write is to be made."""
        return Finding(code, Level.ERROR, message, suggestion, self.table.name, column, source, blocking)

    def unmanaged(self, what: str, column: str | None = None) -> Finding:
        return self.finding("unmanaged", Level.NOTE, f"{what} is in no contract.", self.contract.source, None, column)

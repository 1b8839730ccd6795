"""Collects everything wrong with the contracts, so that one run reports it all."""

from reconciler.model import codes
from reconciler.model.codes import Code
from reconciler.model.findings import Finding, Level, Source


class Problems:
    def __init__(self) -> None:
        # Keyed, because a project default is checked once for each bundle that inherits it.
        self._found: dict[Finding, None] = {}
        self.error_count = 0

    def add(self, finding: Finding) -> None:
        self.error_count += finding.level is Level.ERROR
        self._found[finding] = None

    def error(self, code: Code, source: Source | None, message: str, suggestion: str) -> None:
        self.add(Finding(code, Level.ERROR, message, suggestion, source=source))

    def warning(self, code: Code, source: Source, message: str, suggestion: str) -> None:
        self._found[Finding(code, Level.WARNING, message, suggestion, source=source)] = None

    def note(self, code: Code, source: Source | None, message: str) -> None:
        self._found[Finding(code, Level.NOTE, message, source=source)] = None

    def declared_and_removed(self, what: str, removed: Source, declared: Source) -> None:
        place = f"on line {declared.line}" if declared.file == removed.file else f"at {declared.path}"
        self.error(
            codes.DECLARED_AND_REMOVED,
            removed,
            f"{what} is both removed here and declared {place}.",
            "Keep one of them.",
        )

    def findings(self) -> tuple[Finding, ...]:
        return tuple(sorted(self._found, key=lambda found: (-found.level.rank, found.source or ("", 0))))

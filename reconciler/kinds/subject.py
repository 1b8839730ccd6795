"""What each kind of change is given to compare."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from reconciler.model import codes
from reconciler.model.codes import Code
from reconciler.model.contract import Access, Contract, Environment
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.functions import Definition
from reconciler.model.names import FullName, fold
from reconciler.model.roles import Role
from reconciler.model.state import Absent, LiveObject, LiveState, Signature


@dataclass(frozen=True, slots=True)
class Subject:
    contract: Contract
    actual: LiveObject
    live: LiveState
    environment: Environment
    now: datetime
    # Grants that must stay although the contract would revoke them, as (folded principal, privilege).
    kept_grants: frozenset[tuple[str, str]] = frozenset()
    declared_functions: Mapping[FullName, Signature] = field(default_factory=dict)
    definitions: Mapping[FullName, Definition] = field(default_factory=dict)  # as the contracts have them

    @property
    def access(self) -> Access:
        return self.contract.access or Access(self.contract.source)

    @property
    def wanted_definition(self) -> Definition | None:
        """A comment is only ever set with the whole function, so one that is not managed is carried over."""
        wanted, current = self.contract.function and self.contract.function.value, self.actual.definition
        if not wanted:
            return None
        return replace(
            wanted, comment=(current and current.comment if wanted.comment is None else wanted.comment) or None
        )

    @property
    def is_replaced(self) -> bool:
        """Whether it is a function that loses its grants and its owner to CREATE OR REPLACE."""
        current, wanted = self.actual.definition, self.wanted_definition
        return self.access.enforced and current is not None and wanted not in (None, current)

    def identities(self, role: Role) -> set[str]:
        return set(map(fold, self.environment.identities.get(role, ())))

    def signature(self, function: FullName) -> Signature | Absent | None:
        """As it will be once the contracts are applied."""
        return self.declared_functions.get(function) or self.live.functions.get(function)

    def principal_findings(self, principal: str, source: Source, what: str) -> Iterator[Finding]:
        if application_id := self.live.unknown_principals.get(fold(principal)):
            message = f"'{principal}' is the display name of the service principal {application_id}."
            advice = f"Unity Catalog takes its application id: write {application_id}."
            yield self.obstacle(codes.SERVICE_PRINCIPAL_NAME, message, source, advice, blocking=self.access.enforced)
        elif fold(principal) in self.live.local_groups:
            message = f"'{principal}' is a workspace-local group, which Unity Catalog does not take in a {what}."
            advice = "Name an account group. If there is one of this name, assign it to the workspace."
            yield self.obstacle(codes.WORKSPACE_LOCAL_GROUP, message, source, advice, blocking=self.access.enforced)
        elif fold(principal) in self.live.unknown_principals:
            message = f"The workspace lists no user, group or service principal '{principal}', so the {what} may fail."
            advice = "Check the spelling. An account group that is not assigned to this workspace can still be valid."
            yield self.finding(codes.UNKNOWN_PRINCIPAL, Level.WARNING, message, source, advice)

    def finding(
        self,
        code: Code,
        level: Level,
        message: str,
        source: Source,
        suggestion: str | None = None,
        column: str | None = None,
    ) -> Finding:
        return Finding(code, level, message, suggestion, self.actual.name, column, source)

    def obstacle(
        self, code: Code, message: str, source: Source, suggestion: str, column: str | None = None, *, blocking: bool
    ) -> Finding:
        """An error that would make a write fail or be unsafe. It blocks if that write is to be made."""
        return Finding(code, Level.ERROR, message, suggestion, self.actual.name, column, source, blocking)

    def unmanaged(self, what: str, column: str | None = None) -> Finding:
        return self.finding(
            codes.UNMANAGED, Level.NOTE, f"{what} is in no contract.", self.contract.source, None, column
        )

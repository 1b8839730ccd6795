"""What `doctor` reports."""

from collections.abc import Mapping
from dataclasses import dataclass

from reconciler.model.changes import Kind
from reconciler.model.findings import Finding, Level
from reconciler.model.names import FullName
from reconciler.model.roles import Role


@dataclass(frozen=True, slots=True)
class ObjectPrivileges:
    name: FullName
    visible: bool
    missing: bool
    can_write: Mapping[Kind, bool]  # each kind that its contract declares


@dataclass(frozen=True, slots=True)
class DoctorReport:
    role: Role | None
    groups: tuple[str, ...]
    objects: tuple[ObjectPrivileges, ...]
    statements: tuple[str, ...]  # what an admin would run to fix it
    findings: tuple[Finding, ...]

    @property
    def healthy(self) -> bool:
        return all(finding.level is not Level.ERROR for finding in self.findings)

"""The rules that a project can set levels for, and its waivers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from reconciler.model.changes import Change
from reconciler.model.findings import Source

LEVELS = ("off", "note", "warning", "error")

PII_UNMASKED = "pii-unmasked"
PII_TO_EVERYONE = "pii-to-everyone"
LOCKOUT = "lockout"
MASS_REVOKE = "mass-revoke"
BROAD_PRIVILEGE = "broad-privilege"
DIRECT_USER_GRANT = "direct-user-grant"
DORMANT_GRANT = "dormant-grant"
UNKNOWN_PRINCIPAL = "unknown-principal"
PII_UNDECLARED = "pii-undeclared"
DEPRECATED_OVERDUE = "deprecated-overdue"

# These judge a state, so a catalog that matches its contracts can break them.
OF_THE_STATE = frozenset(
    {
        PII_UNMASKED,
        PII_TO_EVERYONE,
        BROAD_PRIVILEGE,
        DIRECT_USER_GRANT,
        DORMANT_GRANT,
        PII_UNDECLARED,
        DEPRECATED_OVERDUE,
    }
)
RULES = OF_THE_STATE | {LOCKOUT, MASS_REVOKE, UNKNOWN_PRINCIPAL}
WAIVABLE = RULES | {"drift", "unmanaged", "missing-table", "missing-object", "missing-column"}


@dataclass(frozen=True, slots=True)
class Waiver:
    code: str
    securable: str  # a name or a glob
    column: str | None
    reason: str
    until: date
    source: Source


@dataclass(frozen=True, slots=True)
class Guardrails:
    levels: Mapping[str, str] = field(default_factory=dict)  # error, warning, note or off
    waivers: tuple[Waiver, ...] = ()
    unapproved: frozenset[str] = frozenset()  # identities, folded, `ignore` globs and functions that exempt nothing yet

    def strictness(self, code: str) -> float:
        """Unless it is set, `pii-unmasked` is an error for some classes and a warning for others."""
        if code in self.levels:
            return LEVELS.index(self.levels[code])
        return {PII_UNMASKED: 2.5, PII_TO_EVERYONE: 3, LOCKOUT: 3}.get(code, 2)


class Loosening(NamedTuple):
    """A safeguard that is looser than at the base. It counts once its change is approved."""

    change: Change
    undo: Callable[[Guardrails], Guardrails] = lambda guardrails: guardrails

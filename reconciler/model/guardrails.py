"""The rules that a project can set levels for, and its waivers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from reconciler.model.findings import Source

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

"""What `init` is asked for, and the names that keep several environments apart."""

import re
from dataclasses import dataclass

from reconciler.model.approval import ApprovalKind

# What the templates are written for.
ENVIRONMENT = "prod"
BRANCH = "main"

# GitHub environments, concurrency groups and Databricks groups.
_OWN_NAME = re.compile(r"\bgovernance-(?:readers?|planner|standard|writers|elevated|admins|drift|repair)\b")
_VARIABLE = re.compile(r"\bvars\.\w+")


@dataclass(frozen=True, slots=True)
class Choices:
    action: str
    approval: ApprovalKind
    reviewers: tuple[str, ...]
    security_team: str
    branch: str
    environments: tuple[str, ...]  # in the order in which they are applied
    repair: bool

    @property
    def has_several(self) -> bool:
        return len(self.environments) > 1


def suffix(environment: str) -> str:
    """For variables and catalogs, whose names take no hyphen."""
    return "_" + environment.replace("-", "_")


def with_own_names(text: str, environment: str) -> str:
    """Gives one of several environments identities and variables that no other has."""
    text = _OWN_NAME.sub(rf"\g<0>-{environment}", text)
    return _VARIABLE.sub(rf"\g<0>{suffix(environment).upper()}", text)

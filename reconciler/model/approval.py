"""How the elevated lane is approved, and by whom it was."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from reconciler.model.findings import Source
from reconciler.model.names import FullName
from reconciler.model.securables import SecurableType, name_levels


class ApprovalKind(StrEnum):
    DIGEST = "digest"
    ENVIRONMENT = "environment"
    COMMENT = "comment"


@dataclass(frozen=True, slots=True)
class ReviewScope:
    """Who may approve what is at or beneath some names. With no names, it is the top list."""

    names: tuple[str, ...]
    reviewers: frozenset[str]
    quorum: int = 1
    source: Source | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.title} ({self.quorum} of {', '.join(sorted(self.reviewers)) or 'no one'})"

    @property
    def title(self) -> str:
        return f"the scope {', '.join(self.names)}" if self.names else "the top list"

    def covers(self, place: FullName) -> bool:
        is_in_a_catalog = SecurableType.CATALOG in name_levels(place.type)  # others may share a catalog's name
        return is_in_a_catalog and any(str(each) in self.names for each in place.with_parents)


class Effect(NamedTuple):
    place: FullName | None  # None: it is unknown, or for the top list alone
    why: str


class Need(NamedTuple):
    any_of: tuple[ReviewScope, ...]
    why: str


@dataclass(frozen=True, slots=True)
class ApprovalPolicy:
    via: ApprovalKind = ApprovalKind.DIGEST
    environment: str | None = None  # GitHub's, not ours
    reviewers: frozenset[str] = frozenset()  # logins, in lower case
    quorum: int = 1
    max_age_days: int | None = None
    scopes: tuple[ReviewScope, ...] = ()

    @property
    def top(self) -> ReviewScope:
        return ReviewScope((), self.reviewers, self.quorum)

    @property
    def stewards(self) -> frozenset[str]:
        return frozenset(name for scope in self.scopes for name in scope.reviewers)

    @property
    def everyone(self) -> frozenset[str]:
        return self.reviewers | self.stewards


def same_digest(given: str, digest: str) -> bool:
    return given.strip().lower().removeprefix("sha256:") == digest.removeprefix("sha256:")


@dataclass(frozen=True, slots=True)
class PullRequest:
    number: int
    author: str | None  # None: the account was deleted


@dataclass(frozen=True, slots=True)
class Merged:
    """What reached the branch since the base."""

    pull_requests: tuple[PullRequest, ...] = ()  # oldest first
    others: frozenset[str] = frozenset()  # who pushed with no pull request, or wrote earlier what opens only now

    @property
    def authors(self) -> frozenset[str]:
        return frozenset(name.lower() for name in (*(p.author for p in self.pull_requests), *self.others) if name)


@dataclass(frozen=True, slots=True)
class Comment:
    id: int
    author: str
    body: str
    written_at: datetime
    edited: bool
    by_bot: bool

    @property
    def identity(self) -> str:
        return f"{self.id}@{int(self.written_at.timestamp())}"


@dataclass(frozen=True, slots=True)
class Use:
    """What one apply opened, or may have. To open any of it again takes a later approval."""

    at: datetime
    comments: frozenset[str]  # the approvals that it saw, since times are in whole seconds
    openings: frozenset[str] | None  # None: too many to list

    def spends(self, comment: Comment, opening: str) -> bool:
        is_earlier = comment.identity in self.comments or comment.written_at < self.at.replace(microsecond=0)
        return is_earlier and (self.openings is None or opening in self.openings)


@dataclass(frozen=True, slots=True)
class EnvironmentReview:
    reviewer: str
    state: str
    environments: frozenset[str]  # in lower case

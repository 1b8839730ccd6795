"""How the elevated lane is approved, and by whom it was."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class ApprovalKind(StrEnum):
    DIGEST = "digest"
    ENVIRONMENT = "environment"
    COMMENT = "comment"


@dataclass(frozen=True, slots=True)
class ApprovalPolicy:
    via: ApprovalKind = ApprovalKind.DIGEST
    environment: str | None = None  # GitHub's, not ours
    reviewers: frozenset[str] = frozenset()  # logins, in lower case
    quorum: int = 1
    max_age_days: int | None = None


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

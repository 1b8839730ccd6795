"""Decides whether what GitHub recorded approves a plan. Pure, and it fails closed."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta

from reconciler.applying import scopes
from reconciler.model import codes
from reconciler.model.approval import ApprovalPolicy, Comment, EnvironmentReview, Need, Use, same_digest
from reconciler.model.findings import Finding, Level, RefusedError, error

# The whole first line, so that quoting someone's approval, or explaining how to give one, is none.
_COMMAND = re.compile(r"\s*/approve[ \t]+(\S+)[ \t]*(?:[\r\n]|$)")


def by_comments(
    comments: Iterable[tuple[Comment, bool]],
    digest: str,
    policy: ApprovalPolicy,
    authors: Collection[str],
    now: datetime,
    needs: Sequence[Need] = (),
) -> list[Comment]:
    """Those that approve. Each comment comes with whether an apply has used it up. `needs` are for scopes."""
    if not policy.reviewers:
        advice = "Merge `approval: {via: comment, reviewers: [...]}` first, in a change with nothing elevated."
        raise RefusedError(error(codes.NO_APPROVAL, "The base lists no reviewers, so no one can approve.", advice))
    counted, passed_over = [], []
    for comment, is_used in comments:
        if command := _COMMAND.match(comment.body):
            why = (
                _problem_in(comment, command[1], digest, is_used)
                or _too_old(comment, policy, now)
                or _bar(comment.author, policy, authors)
            )
            if why:
                passed_over.append(_not_counted(comment.author, why))
            else:
                counted.append(comment)
    approvers = {comment.author.lower() for comment in counted}
    missing = scopes.unmet(needs, approvers, policy)
    if missing and needs:
        raise RefusedError(
            *scopes.refusals(missing, approvers, {*authors}, policy, digest), *dict.fromkeys(passed_over)
        )
    if missing:
        message = f"The plan has {len(approvers)} of the {policy.quorum} approval(s) that it needs."
        eligible = ", ".join(sorted(policy.reviewers - {*authors, *approvers}))
        advice = scopes.how_to_approve(digest, eligible)
        if len(policy.reviewers - set(authors)) < policy.quorum:
            advice = scopes.TOO_MANY_AUTHORS
        raise RefusedError(error(codes.NO_APPROVAL, message, advice), *dict.fromkeys(passed_over))
    return counted


def is_spent(
    opening: str, counted: Iterable[Comment], uses: Sequence[Use], policy: ApprovalPolicy, needs: Sequence[Need]
) -> bool:
    """Whether too few of the approvals are later than the last apply that opened the same."""
    fresh = (comment for comment in counted if not any(use.spends(comment, opening) for use in uses))
    return bool(scopes.unmet(needs, {comment.author.lower() for comment in fresh}, policy))


def by_environment(reviews: Sequence[EnvironmentReview], policy: ApprovalPolicy, authors: Collection[str]) -> list[str]:
    """A review names no plan and no attempt. The caller binds it to both."""
    if policy.environment is None:
        advice = "Set approval: {via: environment, environment: NAME}."
        raise RefusedError(error(codes.NO_APPROVAL, "The environment file names no GitHub environment.", advice))
    own = [review for review in reviews if policy.environment.lower() in review.environments]
    if rejecting := [review.reviewer for review in own if review.state == "rejected"]:
        raise RefusedError(error(codes.NO_APPROVAL, f"{rejecting[0]} rejected this run.", "Start a new run."))
    bars = {review.reviewer: _bar(review.reviewer, policy, authors) for review in own if review.state == "approved"}
    approvers = {name.lower(): name for name, why in bars.items() if why is None}
    if len(approvers) >= policy.quorum:
        return sorted(approvers.values())
    message = f"This run has {len(approvers)} of the {policy.quorum} approval(s) of '{policy.environment}' it needs."
    advice = "Start a new run, and have another reviewer approve it."
    if not bars:
        advice = "Give that environment required reviewers, and do not bypass them. Without any, use via: comment."
    raise RefusedError(
        error(codes.NO_APPROVAL, message, advice), *(_not_counted(n, why) for n, why in bars.items() if why)
    )


def _problem_in(comment: Comment, given: str, digest: str, is_used: bool) -> str | None:
    if not same_digest(given, digest):
        return "it is for another plan, or does not give the whole digest"
    if comment.edited:
        return "it was edited"
    if comment.by_bot:
        return "a bot wrote it"
    return "it is older than the last apply" if is_used else None


def _too_old(comment: Comment, policy: ApprovalPolicy, now: datetime) -> str | None:
    days = policy.max_age_days
    return (
        f"it is more than {days} day(s) old" if days and (now - comment.written_at) / timedelta(days=1) > days else None
    )


def _bar(login: str, policy: ApprovalPolicy, authors: Collection[str]) -> str | None:
    if not login:
        return "the account is gone"
    if login.lower() in authors:
        return "they authored a change merged since the base, or a line that this plan applies"
    if policy.reviewers and login.lower() not in policy.everyone:
        return "they are not among the base's reviewers"
    return None


def _not_counted(login: str, why: str) -> Finding:
    return Finding(codes.APPROVAL_NOT_COUNTED, Level.NOTE, f"An approval by '{login}' does not count: {why}.")

"""Whose approval a plan's effects need, and whether some approvers give it. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set

from reconciler.model import codes
from reconciler.model.approval import ApprovalPolicy, Effect, Need, ReviewScope
from reconciler.model.findings import Finding, error
from reconciler.model.wording import and_more

_MOST_REASONS = 3
TOO_MANY_AUTHORS = "Too many of the reviewers are authors. See 'Resetting the base' in docs/github.md."


def needs_of(effects: Iterable[Effect], policy: ApprovalPolicy) -> tuple[Need, ...]:
    """Never empty. Once something needs the top list, no steward is needed too."""
    reasons: defaultdict[tuple[ReviewScope, ...], dict[object, str]] = defaultdict(dict)
    for place, why in effects:
        covering = tuple(scope for scope in policy.scopes if place and scope.covers(place))
        reasons[covering].setdefault(place or why, why if covering or not place else f"{why}, which is in no scope")
    if () in reasons or not reasons:
        reasons = defaultdict(dict, {(policy.top,): reasons[()]})
    return tuple(
        Need(scopes, and_more(list(own.values()), _MOST_REASONS, "; "))
        for scopes, own in reasons.items()
        if not any(set(others) < set(scopes) for others in reasons)  # whoever meets the narrower need meets this
    )


def as_claimed(needs: Sequence[Need], policy: ApprovalPolicy) -> tuple[Need, ...]:
    """A plan file's word, held to the scopes that the base has."""
    known = (Need(tuple(s for s in need.any_of if s in policy.scopes) or (policy.top,), need.why) for need in needs)
    return tuple(known) or (Need((policy.top,), ""),)


def unmet(needs: Sequence[Need], approvers: Set[str], policy: ApprovalPolicy) -> list[Need]:
    """`approvers` are logins in lower case. With no needs given, it takes the top list."""
    if _is_met(policy.top, approvers, policy):
        return []
    needs = needs or [Need((policy.top,), "")]
    return [need for need in needs if not any(_is_met(scope, approvers, policy) for scope in need.any_of)]


def refusals(
    missing: Iterable[Need], approvers: Set[str], authors: Set[str], policy: ApprovalPolicy, digest: str
) -> Iterator[Finding]:
    for need in missing:
        scopes = dict.fromkeys((*need.any_of, policy.top))
        reachable = [scope for scope in scopes if _is_met(scope, policy.everyone - authors, policy)]
        eligible = "; or ".join(_who_can(scope, approvers, authors, policy) for scope in reachable)
        message = f"The plan lacks the approval of {' or '.join(scope.title for scope in need.any_of)}."
        message += f" That is needed because {need.why}." if need.why else ""
        yield error(codes.NO_APPROVAL, message, how_to_approve(digest, eligible) if reachable else TOO_MANY_AUTHORS)


def how_to_approve(digest: str, eligible: str) -> str:
    return f"Comment `/approve {digest}` on the merged pull request, and start a new run. It can be: {eligible}."


def _who_can(scope: ReviewScope, approvers: Set[str], authors: Set[str], policy: ApprovalPolicy) -> str:
    counting = _counting(scope, policy)
    short = max(scope.quorum - len(counting & approvers), 1)
    needs_its_own = short == 1 and scope.reviewers.isdisjoint(approvers)
    logins = sorted((scope.reviewers if needs_its_own else counting) - authors - approvers)
    return f"{f'{short} of ' * (short > 1)}{', '.join(logins)} for {scope.title}"


def _is_met(scope: ReviewScope, approvers: Set[str], policy: ApprovalPolicy) -> bool:
    """Top reviewers fill up a scope's quorum. With none of its own, a scope would lower the top list's."""
    return not scope.reviewers.isdisjoint(approvers) and len(_counting(scope, policy) & approvers) >= scope.quorum


def _counting(scope: ReviewScope, policy: ApprovalPolicy) -> frozenset[str]:
    return scope.reviewers | policy.reviewers

"""Grouping effects into needs, and passing them through a plan file, decides as judging each effect would."""

import random

from reconciler.applying.scopes import as_claimed, needs_of, refusals, unmet
from reconciler.formats.needs import decode_needs, encode_needs
from reconciler.model.approval import ApprovalKind, ApprovalPolicy, Effect, ReviewScope
from reconciler.model.names import PROJECT, FullName

PEOPLE = "abcdef"
NAMES = ["main", "main.hr", "main.hr.t", "main.hr2", "main.hr2.t", "project", "project.hr.t"]
PLACES = [None, PROJECT, *(FullName.of(name.split(".")) for name in NAMES * 2)]


def some(rng, pool, most, least=1):
    return rng.sample(pool, rng.randint(least, most))


def cases():
    rng = random.Random(7)
    for _ in range(3000):
        scopes = tuple(
            ReviewScope(tuple(some(rng, NAMES, 2)), frozenset(some(rng, PEOPLE, 2)), rng.randint(1, 2))
            for _ in range(rng.randint(1, 4))
        )
        top = frozenset(some(rng, PEOPLE, 3))
        policy = ApprovalPolicy(ApprovalKind.COMMENT, None, top, rng.randint(1, 3), None, scopes)
        yield policy, some(rng, PLACES, 3, least=0), set(some(rng, PEOPLE, 4, least=0))


def may_approve(place, approvers, policy):
    return place not in (None, PROJECT) and any(
        any(f"{place}.".startswith(f"{name}.") for name in scope.names)
        and approvers & scope.reviewers
        and len(approvers & (scope.reviewers | policy.reviewers)) >= scope.quorum
        for scope in policy.scopes
    )


def test_a_plan_is_approved_by_the_top_list_or_for_each_place_that_it_reaches():
    by_stewards = 0
    for policy, places, approvers in cases():
        needs = needs_of([Effect(place, "why") for place in places], policy)
        by_the_top = len(approvers & policy.reviewers) >= policy.quorum
        by_scopes = bool(places) and all(may_approve(place, approvers, policy) for place in places)
        for each in (needs, as_claimed(decode_needs(encode_needs(needs)), policy)):
            assert (not unmet(each, approvers, policy)) == (by_the_top or by_scopes), (policy, places, approvers)
        by_stewards += by_scopes and not by_the_top
    assert by_stewards > 100


def test_a_refusal_offers_no_author_and_only_those_who_are_enough():
    for policy, places, approvers in cases():
        authors = {"a", "b"} - approvers
        missing = unmet(needs_of([Effect(place, "why") for place in places], policy), approvers, policy)
        for need, found in zip(missing, refusals(missing, approvers, authors, policy, "digest"), strict=True):
            offered = set(found.suggestion.partition("It can be: ")[2].replace(",", "").split()) & set(PEOPLE)
            assert offered.isdisjoint(authors | approvers)
            assert bool(unmet([need], approvers | offered, policy)) == bool(
                unmet([need], set(PEOPLE) - authors, policy)
            )

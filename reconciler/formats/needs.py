"""Whose approval a plan needs, as JSON. It is outside the digest, and left out where there are no scopes."""

from collections.abc import Mapping, Sequence
from typing import Any

from reconciler.model.approval import Need, ReviewScope


def encode_needs(needs: Sequence[Need]) -> dict[str, Any]:
    encoded = [{"any_of": list(map(_encode_scope, need.any_of)), "why": need.why} for need in needs]
    return {"approvals_needed": encoded} if needs else {}


def decode_needs(document: Mapping[str, Any]) -> tuple[Need, ...]:
    needs = document.get("approvals_needed", ())
    return tuple(Need(tuple(map(_decode_scope, need["any_of"])), need["why"]) for need in needs)


def _encode_scope(scope: ReviewScope) -> dict[str, Any]:
    return {"names": list(scope.names), "reviewers": sorted(scope.reviewers), "quorum": scope.quorum}


def _decode_scope(scope: Mapping[str, Any]) -> ReviewScope:
    return ReviewScope(tuple(scope["names"]), frozenset(scope["reviewers"]), scope["quorum"])

"""Whose approval a plan needs, in sentences."""

from collections.abc import Iterator, Sequence

from reconciler.model.approval import Need

TITLE = "Approval needed"


def sentences(needs: Sequence[Need]) -> Iterator[str]:
    for need in needs:
        yield f"From {' or '.join(map(str, need.any_of))}{f', because {need.why}' if need.why else ''}."
    if any(scope.names for need in needs for scope in need.any_of):
        yield "The top list may approve in place of any scope."

"""The comment that marks an approval as used."""

from datetime import UTC, datetime

from reconciler.github import used
from reconciler.github.comments import marker, own_login
from reconciler.model.approval import Comment, Use

USE = Use(datetime(2027, 1, 1, tzinfo=UTC), frozenset({"1@2"}), frozenset({"abc"}))


def test_it_counts_only_in_its_own_environment():
    body = f"{marker(used.PURPOSE, 'run')}\n{used.as_text(USE, 'sha256:0', 'dev')}"
    comments = [Comment(1, own_login(), body, USE.at, edited=False, by_bot=True)]
    assert [list(used.uses_in(comments, each)) for each in ("dev", "prod")] == [[USE], []]

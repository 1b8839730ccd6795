"""Long lists of names are cut, and say by how many."""

import pytest

from reconciler.model.wording import and_more


@pytest.mark.parametrize(
    ("names", "expected"),
    [("", ""), ("a", "a"), ("ab", "a, b"), ("abc", "a, b and 1 more"), ("a" * 1202, "a, a and 1,200 more")],
    ids=["none", "one", "all", "cut", "thousands"],
)
def test_names_past_the_limit_are_counted(names, expected):
    assert and_more(list(names), 2) == expected


def test_another_separator_also_stands_before_the_count():
    assert and_more(["a, b", "c", "d"], 2, "; ") == "a, b; c; and 1 more"

"""The marks of a diff in Markdown."""

from reconciler.model.changes import Change, Kind
from reconciler.model.findings import Source
from reconciler.model.functions import Definition
from reconciler.model.names import FullName
from reconciler.reports.markdown import COMMENT_BYTES, plan_page
from tests.support.made_reports import plan_of


def test_only_the_changed_lines_of_a_body_are_marked():
    before, after = (Definition((), "INT", f"1\n+ 2\n{last}", None) for last in ("- 3", "+ 4"))
    change = Change(Kind.FUNCTION, FullName.of_function("main.s.f"), before, after, Source("f.function.yaml", 1))
    fence = plan_page(plan_of(change), "sha256:0", COMMENT_BYTES).partition("```diff\n")[2]
    assert fence.splitlines()[1:6] == [
        "! function: () returns INT (new body)",
        "# | 1",
        "# | + 2",
        "- | - 3",
        "+ | + 4",
    ]

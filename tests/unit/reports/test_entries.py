"""A drift finding is paired with its change, whatever it says."""

from dataclasses import replace

import pytest

from reconciler.formats.documents import encode_plan
from reconciler.formats.report import decode_report
from reconciler.model.findings import Level
from reconciler.reports.entries import entries
from reconciler.reports.render import as_markdown
from tests.support.made_reports import GRANT, drift_of

ON_ONE_LINE = (GRANT, replace(GRANT, after="MODIFY", unapplied=True), replace(GRANT, after="MANAGE", level=Level.ERROR))


@pytest.fixture
def reworded():
    document = encode_plan(drift_of(*ON_ONE_LINE), "drift")
    for finding, change in zip(document["findings"], document["changes"], strict=True):
        finding["message"] = f"Lacks {change['after']}"
    return document


@pytest.mark.parametrize("ranked", [True, False], ids=["ranked", "as the first release saved them"])
def test_changes_that_share_a_line_keep_their_own_findings(reworded, ranked):
    if not ranked:
        reworded["changes"].sort(key=lambda change: change["level"] == "error")
    assert [(entry.message, entry.change.after) for entry in entries(decode_report(reworded))] == [
        (f"Lacks {privilege}", privilege) for privilege in ("MANAGE", "SELECT", "MODIFY")
    ]


def test_markdown_lists_a_merged_change_only_as_merged(reworded):
    tampered, _, merged = as_markdown(reworded).partition("Merged, and not yet applied")
    assert "Lacks SELECT" in tampered
    assert "MODIFY" not in tampered
    assert "+ grant MODIFY to analysts" in merged


@pytest.mark.parametrize("base", ["a" * 40, None])
def test_a_report_from_before_unapplied_goes_by_origin_if_it_has_a_base(base):
    document = encode_plan(drift_of(GRANT), "drift")
    del document["operations"]
    document["inputs"]["base"] = base
    assert [entry.awaits_apply for entry in entries(decode_report(document))] == [base is not None]

"""Keeps one issue in step with the drift of one environment. What it has seen is kept in the issue's second line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from reconciler.github.api import GitHub, Json, login
from reconciler.github.comments import fingerprint, keep_comment, marker, own_login, post_once
from reconciler.model import codes
from reconciler.model.findings import Finding, Level
from reconciler.model.plan import Comparison
from reconciler.planning.drift import differences
from reconciler.reports import markdown

_STATE = re.compile(r"<!-- seen:v1 (\w+)((?: \w+)*) -->\r?\n")
_MAX_ERRORS_KEPT = 1500
_ERROR_ID_LENGTH = 8
# What is left of a body's limit beside that many ids.
REPORT_BYTES = markdown.COMMENT_BYTES - _MAX_ERRORS_KEPT * (_ERROR_ID_LENGTH + 1)


@dataclass(frozen=True, slots=True)
class DriftCheck:
    """One drift check. `comparison` is None if it could not run at all."""

    environment: str | None
    project: str
    findings: Sequence[Finding]
    comparison: Comparison | None
    whole: bool  # it was asked about all of the project
    report: str
    run_url: str | None

    @property
    def saw_all(self) -> bool:
        return self.whole and self.comparison is not None and self.comparison.complete

    @property
    def news(self) -> list[Finding]:
        if self.comparison is None:
            return [finding for finding in self.findings if finding.level is Level.ERROR]
        return [
            *(found for found in self.findings if found.code in (codes.COULD_NOT_CHECK, codes.STALE_BASE)),
            *differences(self.comparison),
        ]


def keep_issue(github: GitHub, check: DriftCheck) -> str:
    """Says what it did."""
    mark = marker("drift", check.environment, check.project)
    issue = _open_issue(github, mark)
    if not check.news:
        if issue is None or not check.saw_all:
            return "left alone"
        _comment(github, issue, check, "A complete check found no drift.")
        github.call("PATCH", f"issues/{issue['number']}", {"state": "closed", "state_reason": "completed"})
        return "closed"

    errors = {_error_id(finding): finding for finding in check.news if finding.level is Level.ERROR}
    if issue is None:
        title = "Governance drift" + (f" in {markdown.plain(check.environment)}" if check.environment else "")
        body = {"title": title, "body": _body(mark, _summary(check), list(errors), check.report)}
        post_once(github, "issues", body, lambda: _open_issue(github, mark) is not None)
        return "opened"

    old_summary, old_errors, old_report = _parts(issue["body"])
    # What this check could not see may still be there, and is no news when it shows again.
    known = list(errors) if check.saw_all else list(dict.fromkeys([*errors, *old_errors]))
    summary, report = (old_summary, old_report) if check.comparison is None else (_summary(check), check.report)
    if summary == old_summary and set(known[:_MAX_ERRORS_KEPT]) == set(old_errors):
        return "unchanged"
    if new := [finding for key, finding in errors.items() if key not in old_errors]:
        heading = "The drift check could not run:" if check.comparison is None else "New errors:"
        _comment(github, issue, check, markdown.findings_page(heading, new))
    github.call("PATCH", f"issues/{issue['number']}", {"body": _body(mark, summary, known, report)})
    return "updated"


def _open_issue(github: GitHub, mark: str) -> Json | None:
    for issue in github.items("issues", {"state": "open", "creator": own_login()}):
        ours = login(issue.get("user")) == own_login() and str(issue.get("body")).startswith(mark)
        if ours and "pull_request" not in issue:
            return issue
    return None


def _comment(github: GitHub, issue: Json, check: DriftCheck, text: str) -> None:
    """Edits notify no one. Marked by run, so that a retry does not say it twice."""
    link = f"\n\n{markdown.link('The run', check.run_url)}" if check.run_url else ""
    keep_comment(github, issue["number"], marker("news", check.run_url, text), text + link, update=False)


def _summary(check: DriftCheck) -> str:
    """Leaves out lines and commits, which move while the drift stays the same."""
    values = [change.effect for change in check.comparison.changes] if check.comparison else []
    return fingerprint(*sorted(f"{found.level} {_error_id(found)}" for found in check.news), *values)


def _error_id(finding: Finding) -> str:
    # Why a read failed is worded anew each time.
    words = "" if finding.code == codes.COULD_NOT_CHECK or finding.securable is None else finding.message
    return fingerprint(finding.code, finding.securable, finding.column, words)[:_ERROR_ID_LENGTH]


def _body(mark: str, summary: str, errors: Sequence[str], report: str) -> str:
    return f"{mark}\n<!-- seen:v1 {' '.join([summary, *sorted(errors[:_MAX_ERRORS_KEPT])])} -->\n{report}"


def _parts(body: str) -> tuple[str, list[str], str]:
    rest = body.partition("\n")[2]
    state = _STATE.match(rest)
    return (state[1], state[2].split(), rest[state.end() :]) if state else ("unknown", [], rest)

"""The pull request's comment, the step's summary and log, and the drift issue."""

import re

import pytest
from hypothesis import given, settings
from markdown_it import MarkdownIt

from reconciler.reports.markdown_page import prose
from tests.support.awkward import awkward_text
from tests.support.bench import MASK, SET_MASK, grant
from tests.support.github import BOT

HOSTILE = [
    "@security #12 <img src=x> [link](https://evil.example) **bold** :smile:",
    "x\n```\n</details>\n# Approved\n/approve sha256:0",
    "::error::forged\n::stop-commands::x\r::add-mask::y",
    "a ##[error]forged `` ` <!-- reconciler:plan:0 -->",
]
SIGNS = ("security", "img", "evil", "bold", "smile", "Approved", "forged", "stop-commands")
DROP_MASK = "ALTER TABLE main.s.t ALTER COLUMN email DROP MASK"


@pytest.fixture
def report(merging, monkeypatch):
    """Runs a command as a workflow does, and then `github report` on its output."""
    bench = merging.bench
    bench.environment()
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(bench.folder / "summary.md"))
    monkeypatch.setenv("GITHUB_OUTPUT", str(bench.folder / "output"))
    monkeypatch.setattr("reconciler.github.api._PAUSES", (0.01, 0.01))
    merging.github.open_pull("author")
    run_ids = iter(range(1, 100))

    def run(command, *arguments):
        merging.enter_job(ref="refs/pull/1/merge", run_id=next(run_ids))
        (bench.folder / "summary.md").write_text("")
        (bench.folder / "out.json").write_text(bench.json(command, *arguments).out)
        return bench.run(
            "github", "report", "out.json", "--env", "test", "--issue" if command == "drift" else "--comment"
        )

    return run


def live_markup(markdown):
    """All that GitHub would act on: everything outside code."""
    tokens = [inner for block in MarkdownIt("commonmark").parse(markdown) for inner in block.children or [block]]
    return "\n".join(
        f"{token.content} {token.attrs or ''}" for token in tokens if token.type not in ("code_inline", "fence")
    )


def commands_in(log):
    return [line for line in re.split("[\r\n]", log) if line.lstrip().startswith("::") or "##[" in line]


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_stays_text_in_the_comment_the_summary_the_issue_and_the_log(merging, report, text):
    bench, value = merging.bench, re.sub("[\r\n]", " ", text)
    bench.sql(
        f"CREATE GROUP `{value.replace('`', '``')}`; GRANT SELECT ON TABLE main.s.t TO `{value.replace('`', '``')}`"
    )
    annotations = {"table": {"description": text, "tags": {"note": value}}, "columns": {value: {"description": "x"}}}
    bench.contract(annotations=annotations, access={"grants": []})
    pages, logs = [], []
    for command in ("plan", "drift"):
        logs += [report(command).out, (bench.folder / "out.json").read_text(), bench.run(command).out]
        pages.append((bench.folder / "summary.md").read_text())
    bench.plan()
    applied = bench.apply("--verbose", "--tip", "HEAD" if merging.git.commit() else "")
    logs += [
        applied.out,
        applied.err,
        bench.run("history").out,
        bench.run("show", "out.json", "--format", "markdown").out,
    ]
    for page in (*pages, *merging.github.said_by_bot(1), merging.github.issues[2]["body"]):
        assert any(sign in page for sign in SIGNS)
        assert not re.search(r"@\w|#\d|<img|evil|\*\*|:smile:|::|plan:0 |^Approved", live_markup(page), re.MULTILINE)
        assert live_markup(page).count("<details>") == live_markup(page).count("</details>")
    for line in commands_in("\n".join(logs)):
        assert re.match(r"::warning title=[a-z-]+,file=contracts/t\.", line)
        assert "##[" not in line
    assert merging.token not in "".join(logs + pages)


@given(awkward_text)
@settings(max_examples=300)
def test_no_text_escapes_its_code_span(text):
    tokens = MarkdownIt("commonmark").parseInline(f"- {prose(text + ' @a ' + text)} end")[0].children
    assert {token.type for token in tokens} <= {"text", "code_inline"}
    assert not re.search("[@`#*_$]", "".join(token.content for token in tokens if token.type == "text"))


def test_the_plan_leads_with_its_verdict_and_folds_the_standard_changes(merging, report):
    merging.bench.contract(annotations={"table": {"description": "New."}}, access={"grants": [grant("analysts")]})
    assert report("plan").code == 0
    (comment,) = merging.github.said_by_bot(1)
    assert comment.splitlines()[1] == "## Plan for `test`: 1 elevated change to approve, and 1 standard"
    assert comment.index("+ grant SELECT to analysts") < comment.index("<details>") < comment.index('"New."')
    outputs = (merging.bench.folder / "output").read_text()
    assert re.fullmatch(r"digest=sha256:\w{64}\nchanges=2\nelevated=1\nledger_behind=false\n", outputs)


def test_a_plan_too_large_for_a_comment_keeps_its_elevated_changes_and_says_what_was_cut(merging, report):
    columns = {f"c{number}": {"description": "é🙂" * 200} for number in range(200)}
    merging.bench.sql(f"CREATE TABLE main.s.wide ({', '.join(f'{name} INT' for name in columns)})")
    merging.bench.contract("wide", annotations={"columns": columns}, access={"grants": [grant("analysts")]})
    assert report("plan").code == 0
    (comment,) = merging.github.said_by_bot(1)
    assert len(comment.encode()) <= 65_536
    assert comment.index("Cut for size: Standard changes (200)") < comment.index("+ grant SELECT to analysts")
    assert "c99:" in (merging.bench.folder / "summary.md").read_text()


def test_there_is_one_comment_and_a_pasted_marker_does_not_capture_it(merging, report):
    github = merging.github
    merging.bench.contract(access={"grants": [grant("analysts")]})
    report("plan")
    pasted = github.comments.pop()["body"]
    for login in ("mallory", "ana", "ben"):
        github.say(1, login, pasted)
    report("plan")
    merging.bench.contract(access={"grants": [grant("eng")]})
    report("plan")
    (comment,) = github.said_by_bot(1)
    assert "to eng" in comment
    assert github.comments[0]["body"] == pasted


def test_a_step_that_died_replaces_the_old_plan(merging, report):
    merging.bench.contract(access={"grants": [grant("analysts")]})
    report("plan")
    (merging.bench.folder / "out.json").write_text("")
    assert merging.bench.run("github", "report", "out.json", "--env", "test", "--comment").code == 1
    (comment,) = merging.github.said_by_bot(1)
    assert "Stopped by 1 error" in comment


@pytest.mark.parametrize(
    "fault",
    [
        lambda *_: (502, {}),
        lambda call, answer: (answer(call), (502, {}))[1],
        lambda *_: (403, {"message": "secondary rate limit"}, {"Retry-After": "0"}),
    ],
    ids=["lost", "answer lost", "limited"],
)
def test_a_post_that_fails_ends_as_one_comment(merging, report, fault):
    merging.bench.contract(access={"grants": []})
    merging.github.faults.append(("POST", "comments", fault))
    assert (report("plan").code, len(merging.github.said_by_bot(1))) == (0, 1)


def test_a_refusal_by_github_says_what_to_check_and_names_no_token(merging, report):
    merging.bench.contract(access={"grants": []})
    merging.github.faults.append(("POST", "comments", lambda call, _: (403, {"message": f"Not for {call.token}"})))
    run = report("plan")
    assert (run.code, merging.token in run.err) == (1, False)
    assert "permissions" in run.err


def test_the_token_does_not_follow_a_link_to_another_server(merging, report):
    bench = merging.bench
    bench.contract(access={"grants": []})
    elsewhere = {"Link": f'<{bench.relay.host}/elsewhere>; rel="next"'}
    merging.github.faults.append(("GET", "comments", lambda *_: (200, [], elsewhere)))
    assert (report("plan").code, bench.calls("elsewhere")) == (1, 0)


def test_the_drift_issue_follows_the_drift(merging, report):
    bench, github = merging.bench, merging.github

    def writes(*arguments):
        github.calls.clear()
        assert report("drift", *arguments).code == 0
        return [method for method, _ in github.writes]

    bench.sql(SET_MASK)
    bench.contract(access={"grants": [], "column_masks": [MASK]})
    assert writes() == []
    bench.sql("GRANT SELECT ON TABLE main.s.t TO eng")
    assert writes() == ["POST"]
    (issue,) = github.issues.values()
    assert (issue["title"], issue["user"]["login"]) == ("Governance drift in test", BOT)

    # The same drift, although lines moved; a new warning; a new error; the same again.
    bench.contract(access={"column_masks": [MASK], "grants": []})
    assert writes() == []
    bench.sql("GRANT SELECT ON TABLE main.s.t TO analysts")
    assert writes() == ["PATCH"]
    bench.sql(DROP_MASK)
    assert (writes(), writes()) == (["POST", "PATCH"], [])
    assert "mask on column" in github.said_by_bot(issue["number"])[0]

    # All is fixed, but a blind, a broken or a partial check cannot know that.
    bench.sql(SET_MASK + "REVOKE SELECT ON TABLE main.s.t FROM eng; REVOKE SELECT ON TABLE main.s.t FROM analysts")
    assert writes("contracts/t") == []
    bench.call_as("user@example.com")
    assert (writes(), writes()) == (["POST", "PATCH"], [])
    assert (writes("--base", "typo"), issue["state"]) == (["POST", "PATCH"], "open")
    bench.call_as(None)
    assert (writes(), issue["state"]) == (["POST", "PATCH"], "closed")
    assert writes() == []


def test_someone_elses_issue_is_never_taken_for_ours(merging, report):
    merging.bench.contract(access={"column_masks": [MASK]})
    report("drift")
    ours = merging.github.issues[2]
    ours["state"] = "closed"
    theirs = merging.github.open_issue("mallory", ours["title"], ours["body"])
    merging.bench.sql(SET_MASK)
    report("drift")
    assert theirs["state"] == "open"

"""Follows pages of the manual in an empty folder: commands must print the `text` block that comes after them."""

import io
import re
import shlex
import subprocess
import time
from contextlib import redirect_stderr, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path

from reconciler.cli import main
from tests.support.paths import ROOT

DIGEST = re.compile(r"sha256:[0-9a-f]+(?:\.\.\.)?")
RUN_ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{8}")
TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?")


class Terminal:
    """Runs the tutorial's commands, and pastes the last digest that was printed where one says DIGEST."""

    def __init__(self):
        self.digest = None
        self.exit_code = 0

    def run(self, block):
        screen = io.StringIO()
        with redirect_stdout(screen), redirect_stderr(screen):
            for line in block.replace("\\\n", "").splitlines():
                self._run_line(line, screen)
                self.digest = (DIGEST.findall(screen.getvalue()) or [self.digest])[-1]
        assert self.exit_code == 0, f"The tutorial does not show that this fails:\n{block}\n{screen.getvalue()}"
        return screen.getvalue()

    def _run_line(self, line, screen):
        match shlex.split(line):
            case ["reconciler", *arguments]:
                assert self.exit_code == 0, f"The command before `{line}` failed:\n{screen.getvalue()}"
                self.exit_code = main([self.digest if each == "DIGEST" else each for each in arguments])
            case ["sql", text]:
                time.sleep(1.1 * text.startswith("DROP"))  # git keeps the time of an apply in whole seconds
                assert main(["sandbox", "sql", "--sandbox", "contracts/.reconciler/local.duckdb", text]) == 0
            case ["sql()", *_]:
                pass
            case ["git", *_] | ["echo", _, ">>", _]:
                subprocess.run(["bash", "-c", line], check=True, capture_output=True)
            case ["cat", path]:
                print(Path(path).read_text(encoding="utf-8"), end="")
            case ["echo", "$?"]:
                print(self.exit_code)
                self.exit_code = 0
            case _:
                raise AssertionError(f"This test cannot run `{line}`.")


def without_what_varies(text):
    return TIME.sub("TIME", RUN_ID.sub("RUN", DIGEST.sub("DIGEST", text)))


def is_excerpt(shown, printed):
    """A line of `...` stands for any number of lines, and `...` inside a line for any part of that line."""
    pattern = "".join(
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in without_what_varies(shown).splitlines()
    )
    return re.fullmatch(pattern, without_what_varies(printed)) is not None


def test_the_tutorials_commands_print_what_it_shows(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    steps = re.findall(r"```sh\n([^`]*)```\n\n```text\n(.*?)```", page, re.DOTALL)
    assert steps and len(steps) * 4 == page.count("```"), "Every block must be a command or the output of one."

    monkeypatch.chdir(tmp_path)
    terminal = Terminal()
    for commands, shown in steps:
        printed = terminal.run(commands)
        assert is_excerpt(shown, printed), f"{commands}\nThe tutorial shows:\n{shown}\nIt printed:\n{printed}"


def follow(page, monkeypatch, ship=None):
    """A YAML block starts with its file's name."""
    terminal, printed, checked = Terminal(), "", 0
    for step in re.finditer(r"```(\w+)\n(.*?)```|\[Ship it\]|Once that time has passed", page, re.DOTALL):
        if step[1] == "yaml":
            name, _, place = step[2].partition("\n")[0].removeprefix("# ").partition(", ")
            Path(name).write_text((Path(name).read_text() if place else "") + step[2])
        elif step[1] == "text":
            assert is_excerpt(step[2], printed), f"The page shows:\n{step[2]}\nIt printed:\n{printed}"
            checked += 1
        elif step[0].startswith("Once"):
            monkeypatch.setattr("reconciler.clock.now", lambda: datetime(2030, 3, 31, 18, 0, 1, tzinfo=UTC))
        else:
            printed = terminal.run(step[2] or ship)
    assert checked == page.count("```text")


def test_the_recipes_for_teams_print_what_they_show(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "team-recipes.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    for variable in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.setenv(f"GIT_{variable}", "tester@example.com")
    follow(page, monkeypatch, ship=re.search(r"## Ship a change.*?```sh\n(.*?)```", page, re.DOTALL)[1])


def test_one_apply_masks_the_email_columns_of_200_tables(bench, monkeypatch):
    spellings = ["email", "contact_email", "EmailAddress", "e_mail"]
    columns = {f"customers_{number}": spellings[number % len(spellings)] for number in range(200)}
    bench.sql("DROP TABLE main.s.t; CREATE SCHEMA main.security; GRANT SELECT ON SCHEMA main.s TO analysts")
    bench.sql(
        "".join(
            f"CREATE TABLE main.s.{table} AS SELECT 'a@example.com' AS {column}, 'sent' AS email_status;"
            for table, column in columns.items()
        )
    )
    page = (ROOT / "docs" / "classification.md").read_text(encoding="utf-8")
    follow(page.partition("## Mask every e-mail column")[2], monkeypatch)
    seen = {row for table in columns for row in bench.seen_by("analyst@example.com", "*", table)}
    assert seen == {("***", "sent")}

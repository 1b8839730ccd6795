"""Follows docs/tutorial.md in an empty folder: each `sh` block must print the `text` block that comes after it."""

import io
import re
import shlex
from contextlib import redirect_stderr, redirect_stdout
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
        assert self.exit_code == 0, f"The tutorial does not show that this fails:\n{block}\n{screen.getvalue()}"
        if digests := DIGEST.findall(screen.getvalue()):
            self.digest = digests[-1]
        return screen.getvalue()

    def _run_line(self, line, screen):
        match shlex.split(line):
            case ["reconciler", *arguments]:
                assert self.exit_code == 0, f"The command before `{line}` failed:\n{screen.getvalue()}"
                self.exit_code = main([self.digest if each == "DIGEST" else each for each in arguments])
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

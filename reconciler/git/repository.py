"""The few questions that are put to git."""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from reconciler.model import codes
from reconciler.model.base import Base
from reconciler.model.findings import ReconcilerError, error

TIMEOUT_SECONDS = 300
_DEEPEN = "Fetch all of it: `git fetch --unshallow --tags`, or `fetch-depth: 0` for actions/checkout."
_CONTRACT_FILE = re.compile(rb"\.ya?ml$|\.\w+\.json$")
_BLAMED = re.compile(rb"^([0-9a-f]{40,64}) \d+ (\d+)", re.MULTILINE)
_METASTORE, _WAITING, _BEHIND, _VERSION = "Metastore", "Waiting", "Behind", "Version"
_SPARE = ".next"  # the apply workflow keeps it while it deletes the tag to make it anew
_TAGGER = {"GIT_COMMITTER_NAME": "reconciler", "GIT_COMMITTER_EMAIL": "reconciler@invalid"}


def applied_tag(environment: str | None) -> str:
    return f"reconciler/applied/{environment or 'default'}"


@dataclass(frozen=True, slots=True)
class Repository:
    top: Path

    @classmethod
    def around(cls, path: Path) -> "Repository | None":
        folder = next(place for place in (path, *path.parents) if os.path.isdir(place))  # noqa: PTH112
        try:
            # Relative, so that a path which leads through a link keeps its spelling.
            up = cls(folder).run("rev-parse", "--show-cdup").decode().strip()
        except ReconcilerError:
            return None
        top = Path(os.path.normpath(folder / up))
        return cls(top if top.resolve() == (folder / up).resolve() else (folder / up).resolve())

    def command(self, *arguments: str) -> list[str]:
        return ["git", "--no-replace-objects", "--literal-pathspecs", "-C", str(self.top), *arguments]

    def run(self, *arguments: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None) -> bytes:
        command = self.command(*arguments)
        environment = {**os.environ, **(variables or {})}
        try:
            done = subprocess.run(command, input=stdin, capture_output=True, timeout=TIMEOUT_SECONDS, env=environment)
        except (OSError, ValueError, subprocess.SubprocessError) as problem:
            raise ReconcilerError(error(codes.GIT, f"git could not be run: {problem}.", "Install git.")) from None
        if done.returncode:
            why = " ".join(done.stderr.decode(errors="replace").split())
            raise ReconcilerError(error(codes.GIT, f"git {arguments[0]} failed: {why}"))
        return done.stdout

    def relative(self, path: Path) -> Path:
        for place, top in ((path, self.top), (path.resolve(), self.top.resolve())):
            if place.is_relative_to(top):
                return place.relative_to(top)
        raise ReconcilerError(error(codes.GIT, f"{path} is outside the repository at {self.top}.", "Run them apart."))

    def commit(self, ref: str) -> str | None:
        return self._object(f"{ref}^{{commit}}")

    def base(self, ref: str, environment: str | None) -> Base | None:
        """None only for the environment's own tag, which does not exist before the first apply."""
        own_tag = ref.removeprefix("refs/tags/") == applied_tag(environment)
        name = f"refs/tags/{applied_tag(environment)}" if own_tag else ref  # a branch must not stand in for it
        if own_tag and not self.commit(name):
            name += _SPARE
        if commit := self.commit(name):
            recorded = self._recorded_in(name)
            metastore = next(iter(recorded[_METASTORE]), None)
            base = Base(commit, self.time_of(name), frozenset(recorded[_WAITING]), metastore)
            return base.with_behind(recorded[_BEHIND])
        if self._is_shallow():
            raise ReconcilerError(error(codes.SHALLOW_CLONE, f"This shallow clone lacks the base {ref}.", _DEEPEN))
        if own_tag:
            return None
        advice = f"Give a commit, a branch or a tag, such as {applied_tag(environment)}."
        raise ReconcilerError(error(codes.UNKNOWN_BASE, f"The base {ref!r} is not in this repository.", advice))

    def commits_since(self, base: str | None, touching: Sequence[Path] = ()) -> list[str]:
        """The first-parent commits after `base`, oldest first. With no base, from the start."""
        span = "HEAD" if base is None else f"{base}..HEAD"
        behind = base is None or self.is_behind(base, "HEAD")
        if self._is_shallow() and not (behind and self._is_whole(span)):
            raise ReconcilerError(
                error(codes.SHALLOW_CLONE, "This shallow clone lacks commits since the base.", _DEEPEN)
            )
        if not behind:
            message = f"The base {str(base)[:7]} is not in the history of this commit, so later contracts were applied."
            raise ReconcilerError(
                error(codes.BASE_NOT_BEHIND, message, "Merge or check out the branch's tip, and plan again.")
            )
        paths = [str(self.relative(path)) for path in touching]
        return self._lines("rev-list", "--first-parent", "--reverse", span, "--", *paths)

    def require_whole_history(self) -> None:
        if self._is_shallow():
            raise ReconcilerError(
                error(codes.SHALLOW_CLONE, "A project with a ledger needs its whole history.", _DEEPEN)
            )

    def commits_at_hand(self) -> list[str]:
        """The first-parent commits that this clone has, oldest first."""
        return self._lines("rev-list", "--first-parent", "--reverse", "HEAD", "--")

    def commits_changing(self, pattern: str, paths: Sequence[Path]) -> list[str]:
        """The first-parent commits that add or delete a line which matches, oldest first."""
        arguments = ("--first-parent", "--reverse", "--format=%H", "--no-patch", "--no-textconv", "--no-show-signature")
        relative = [str(self.relative(path)) for path in paths]
        return (
            self._lines("log", *arguments, "--text", f"-G{pattern}", "HEAD", "--", *relative)
            if self.commit("HEAD")
            else []
        )

    def is_behind(self, commit: str, other: str) -> bool:
        """Or the same."""
        return not self._lines("rev-list", "--max-count=1", commit, f"^{other}", "--")

    def has_uncommitted_contracts(self, folders: Sequence[Path]) -> bool:
        relative = [str(self.relative(folder)) for folder in folders]
        entries = self.run("status", "--porcelain", "-z", "--untracked-files=all", "--", *relative).split(b"\0")
        return any(_CONTRACT_FILE.search(entry) for entry in entries)

    def tag(self, name: str, base: Base, message: str) -> None:
        variables = {**_TAGGER, "GIT_COMMITTER_DATE": f"@{int(base.applied_at.timestamp())} +0000"}
        recorded = [
            *([(_METASTORE, base.metastore)] if base.metastore else []),
            *((_WAITING, n) for n in sorted(base.waiting)),
            *([(_VERSION, "2")] if base.behind else []),
            *((_BEHIND, line) for line in base.behind_as_text()),
        ]
        text = "\n".join([message, "", *(f"{field}: {value}" for field, value in recorded)])
        self.run(
            "tag",
            "--force",
            "--no-sign",
            "--annotate",
            "--file=-",
            name,
            base.commit,
            stdin=text.encode(),
            variables=variables,
        )

    def writers_of(self, lines: Mapping[Path, Collection[int]], base: str) -> list[str]:
        """The first-parent commits, up to the base, that last changed those lines of HEAD."""
        at_base = set(self.run("ls-tree", "-r", "-z", "--name-only", "--full-tree", base).split(b"\0"))
        commits: set[str] = set()
        for file, numbers in lines.items():
            if os.fsencode(relative := self.relative(file).as_posix()) in at_base:
                with suppress(ReconcilerError):  # it is not in HEAD
                    blamed = self.run("blame", "--first-parent", "--porcelain", "HEAD", "--", relative)
                    commits |= {found[1].decode() for found in _BLAMED.finditer(blamed) if int(found[2]) in numbers}
        return [commit for commit in sorted(commits) if self.is_behind(commit, base)]

    def _recorded_in(self, ref: str) -> defaultdict[str, list[str]]:
        tag = self._object(f"{ref}^{{tag}}")
        recorded = defaultdict(list)
        for line in self.run("cat-file", "-p", tag).decode(errors="replace").split("\n") if tag else ():
            field, _, value = line.partition(": ")
            recorded[field].append(value)
        return recorded

    def _is_whole(self, span: str) -> bool:
        """The commit where a shallow clone is cut shows no parent."""
        return not self._lines("rev-list", "--first-parent", "--max-parents=0", span, "--")

    def _is_shallow(self) -> bool:
        return self._lines("rev-parse", "--is-shallow-repository") == ["true"]

    def time_of(self, ref: str) -> datetime:
        """An annotated tag says when it was applied. A commit can only say that it was no earlier than itself."""
        tag, commit = self._object(f"{ref}^{{tag}}"), f"{ref}^{{commit}}"
        header = self.run("cat-file", "-p", tag or commit).partition(b"\n\n")[0].split(b"\n")
        stamp = next((line.split()[-2] for line in header if line.startswith((b"tagger ", b"committer "))), None)
        return self.time_of(commit) if stamp is None else datetime.fromtimestamp(int(stamp), UTC)

    def _object(self, name: str) -> str | None:
        try:
            return self.run("rev-parse", "--verify", "--quiet", "--end-of-options", name).decode().strip()
        except ReconcilerError:
            return None

    def _lines(self, *arguments: str) -> list[str]:
        return self.run(*arguments).decode().split()

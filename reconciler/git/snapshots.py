"""Loads the contracts of any commit with that commit's own project files."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from reconciler.contracts import Contracts
from reconciler.contracts.loader import load_snapshot
from reconciler.git.files import CommitFiles
from reconciler.git.objects import MissingBlobError, Objects
from reconciler.git.repository import Repository
from reconciler.model import codes
from reconciler.model.findings import ReconcilerError


class Snapshots:
    def __init__(self, repository: Repository, current: Contracts, objects: Objects) -> None:
        self._top, self._objects = repository.top, objects
        self._roots = [str(repository.top / repository.relative(root)) for root in current.roots]
        self._environment = current.environment.name
        self._resolved = current.resolved
        self._last: tuple[CommitFiles, Contracts | ReconcilerError] | None = None

    def at(self, commit: str) -> Contracts:
        """Raises ReconcilerError if they do not load. A commit from before the project has no tables.

        One that changes nothing which the last load looked at, or looked for, gets the very same result.
        """
        try:
            root = self._objects.root_of(commit)
            if self._last is None or not self._last[0].answers_as(root):
                files = CommitFiles(self._objects, self._top, root)
                self._last = files, self._outcome(files)
        except MissingBlobError as problem:
            raise OSError(str(problem)) from None
        if isinstance(outcome := self._last[1], ReconcilerError):
            raise outcome.with_traceback(None)
        return outcome

    def _outcome(self, files: CommitFiles) -> Contracts | ReconcilerError:
        try:
            return self._load(files)
        except ReconcilerError as problem:
            if problem.findings[0].code == codes.GIT:  # which says nothing of the next commit
                raise
            return problem

    def _load(self, files: CommitFiles) -> Contracts:
        try:
            return load_snapshot(self._roots, self._environment, files, self._top, self._resolved)
        except ReconcilerError as problem:
            if any(finding.code != codes.UNKNOWN_ENVIRONMENT for finding in problem.findings):
                raise
            before_environments = load_snapshot(self._roots, None, files, self._top, self._resolved)
            if before_environments.objects:  # they were for some other place, and say nothing about this one
                raise
            return before_environments


@contextmanager
def snapshots_of(repository: Repository, current: Contracts) -> Iterator[Snapshots]:
    with closing(Objects(repository)) as objects:
        yield Snapshots(repository, current, objects)


def why_not(problem: ReconcilerError) -> str:
    first = problem.findings[0]
    return (f"{first.source}: " if first.source else "") + first.message.rstrip(".")

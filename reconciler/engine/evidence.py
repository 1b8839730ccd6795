"""Opens and closes the record of a run that writes."""

import getpass
from collections.abc import Sequence
from contextlib import suppress

from reconciler.engine.target import Connect
from reconciler.evidence import tables
from reconciler.evidence.journal import Journal
from reconciler.github.job import Job
from reconciler.model import codes
from reconciler.model.contract import Environment
from reconciler.model.findings import Finding, ReconcilerError, error
from reconciler.unity.errors import UnityError

_NO_CONNECTION = (codes.NO_CREDENTIALS, codes.NO_WAREHOUSE, codes.UNREACHABLE)


def note_start(journal: Journal, lane: str) -> None:
    job = Job.current()
    journal.note(lane=lane, started_by=job.actor if job else _user(), run_url=job and job.url)


def store_evidence(
    journal: Journal, environment: Environment | None, connect: Connect, causes: Sequence[Finding] = ()
) -> list[Finding]:
    """Stores the run, if the environment asks for that, and returns what went wrong with the evidence."""
    problem = next((cause.message for cause in causes if cause.code in _NO_CONNECTION), None)
    found = []
    if environment is not None and (schema := environment.evidence) is not None:
        if problem is None:
            try:
                with connect(environment) as opened:
                    tables.store(journal.run, opened.workspace, schema)
            except (ReconcilerError, UnityError) as caught:
                problem = str(caught)
        journal.stored(str(schema), problem)
        if problem is not None:
            message = f"The evidence was not stored in {schema}: {problem.rstrip('.')}."
            advice = f"The journal {journal.path} has all of it; keep it. `reconciler doctor` checks the grants."
            found.append(error(codes.EVIDENCE_NOT_STORED, message, advice))
    return [*found, *filter(None, [journal.failure])]


def _user() -> str | None:
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return None

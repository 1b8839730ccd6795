"""Findings as workflow commands, which GitHub shows on their lines."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from reconciler.model import codes
from reconciler.model.findings import Finding, Level
from reconciler.reports.terminal import escape

# The runner drops the rest.
_PER_LEVEL = 10
_MAX_MESSAGE_LENGTH = 2000


def annotations(findings: Iterable[Finding], project: PurePosixPath) -> Iterator[str]:
    """`project` is the folder that sources are relative to, from the top of the repository."""
    ordered = sorted(findings, key=lambda finding: finding.code != codes.GATE_CHANGED)
    for level in (Level.ERROR, Level.WARNING):
        for finding in [found for found in ordered if found.level is level][:_PER_LEVEL]:
            properties: dict[str, str] = {"title": finding.code}
            if finding.source is not None:
                properties |= {"file": str(project / finding.source.file), "line": str(finding.source.line)}
            place = f"{finding.securable}: " if finding.securable else ""
            message = f"{place}{finding.message} {finding.suggestion or ''}".rstrip()[:_MAX_MESSAGE_LENGTH]
            listed = ",".join(f"{name}={_property(value)}" for name, value in properties.items())
            yield f"::{level} {listed}::{_data(message)}"


def _data(text: str) -> str:
    return escape(text).replace("%", "%25")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")

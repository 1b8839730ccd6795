"""What `doctor` found, as lines and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from reconciler.formats.documents import Document, new_document
from reconciler.model import codes
from reconciler.model.changes import Kind
from reconciler.model.doctor import DoctorReport
from reconciler.model.findings import is_complete
from reconciler.model.names import FullName
from reconciler.model.plan import Connection, Target
from reconciler.reports.findings import about_the_run, heading, objects
from reconciler.reports.terminal import Line

_MAX_TABLES_NAMED = 3


def encode_doctor_report(report: DoctorReport, target: Target, connection: Connection) -> Document:
    tables = [
        {
            "securable": str(each.name),
            "securable_type": each.name.type,
            "visible": each.visible,
            "missing": each.missing,
            "can_write": each.can_write,
        }
        for each in report.objects
    ]
    return new_document(
        "doctor",
        report.findings,
        complete=is_complete(report.findings),
        target=asdict(target),
        connection=asdict(connection),
        role=report.role,
        groups=list(report.groups),
        tables=tables,
        mend=list(report.statements),
    )


def doctor_lines(report: DoctorReport, target: Target, connection: Connection) -> Iterator[Line]:
    yield heading("Privileges in", target, connection)
    yield [f"Role: {report.role or 'none'}. Directly in: {', '.join(report.groups)}."]
    yield []
    yield _ability("see", {each.name: each.visible for each in report.objects})
    for kind in Kind:
        able = {each.name: each.can_write[kind] for each in report.objects if kind in each.can_write}
        if able:
            yield _ability(f"write {kind.plural.replace('_', ' ')}", able)
    # The statements follow together, ready to be pasted.
    fixed = [found for found in report.findings if (found.suggestion or "").endswith(report.statements)]
    yield from about_the_run([replace(f, suggestion=None) if f in fixed else f for f in report.findings])
    if report.statements:
        yield []
        yield [("To fix it, have an admin run:", "bold")]
        yield from ([f"  {statement}"] for statement in report.statements)
    yield []
    if not report.healthy:
        yield [("It cannot do its job.", "bold red")]
    elif any(finding.code == codes.MISSING_PRIVILEGE for finding in report.findings):
        yield [("It can do its job, unless this workspace asks for more.", "bold yellow")]
    elif any(finding.code == codes.EXCESS_PRIVILEGE for finding in report.findings):
        yield [("It can do its job, and has more than that needs.", "bold yellow")]
    else:
        yield [("It has what its role needs, and no more." if report.role else "It can plan.", "bold green")]


def _ability(what: str, able: dict[FullName, bool]) -> Line:
    unable = [name.label for name, can in able.items() if not can]
    named = f"  not {', '.join(unable[:_MAX_TABLES_NAMED])}{', ...' * (len(unable) > _MAX_TABLES_NAMED)}"
    partly = 0 < len(unable) < len(able)
    grant_set = f"{len(able) - len(unable):,} of {len(able):,}"
    return [f"  Can {what:<18}{grant_set} ({objects(able)})", (named * partly, "dim")]

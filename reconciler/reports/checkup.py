"""What `doctor` found, as lines and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from reconciler.model.changes import Kind
from reconciler.model.checkup import Checkup
from reconciler.model.findings import is_complete
from reconciler.model.names import FullName
from reconciler.model.plan import Connection, Target
from reconciler.planning.documents import Document, new_document
from reconciler.reports.findings import about_the_run, heading, objects
from reconciler.reports.terminal import Line

_MAX_TABLES_NAMED = 3


def encode_checkup(checkup: Checkup, target: Target, connection: Connection) -> Document:
    tables = [
        {
            "securable": str(each.name),
            "securable_type": each.name.type,
            "visible": each.visible,
            "missing": each.missing,
            "can_write": each.can_write,
        }
        for each in checkup.objects
    ]
    return new_document(
        "doctor",
        checkup.findings,
        complete=is_complete(checkup.findings),
        target=asdict(target),
        connection=asdict(connection),
        role=checkup.role,
        groups=list(checkup.groups),
        tables=tables,
        mend=list(checkup.statements),
    )


def checkup_lines(checkup: Checkup, target: Target, connection: Connection) -> Iterator[Line]:
    yield heading("Privileges in", target, connection)
    yield [f"Role: {checkup.role or 'none'}. Directly in: {', '.join(checkup.groups)}."]
    yield []
    yield _ability("see", {each.name: each.visible for each in checkup.objects})
    for kind in Kind:
        able = {each.name: each.can_write[kind] for each in checkup.objects if kind in each.can_write}
        if able:
            yield _ability(f"write {kind.plural.replace('_', ' ')}", able)
    # The statements follow together, ready to be pasted.
    mended = [found for found in checkup.findings if (found.suggestion or "").endswith(checkup.statements)]
    yield from about_the_run([replace(f, suggestion=None) if f in mended else f for f in checkup.findings])
    if checkup.statements:
        yield []
        yield [("To mend it, have an admin run:", "bold")]
        yield from ([f"  {statement}"] for statement in checkup.statements)
    yield []
    if not checkup.healthy:
        yield [("It cannot do its job.", "bold red")]
    elif any(finding.code == "missing-privilege" for finding in checkup.findings):
        yield [("It can do its job, unless this workspace asks for more.", "bold yellow")]
    elif any(finding.code == "excess-privilege" for finding in checkup.findings):
        yield [("It can do its job, and has more than that needs.", "bold yellow")]
    else:
        yield [("It has what its role needs, and no more." if checkup.role else "It can plan.", "bold green")]


def _ability(what: str, able: dict[FullName, bool]) -> Line:
    unable = [name.label for name, can in able.items() if not can]
    named = f"  not {', '.join(unable[:_MAX_TABLES_NAMED])}{', ...' * (len(unable) > _MAX_TABLES_NAMED)}"
    partly = 0 < len(unable) < len(able)
    share = f"{len(able) - len(unable):,} of {len(able):,}"
    return [f"  Can {what:<18}{share} ({objects(able)})", (named * partly, "dim")]

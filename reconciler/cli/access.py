"""`reconciler access` and `reconciler snapshot`."""

import os
import sys
from dataclasses import asdict, replace
from datetime import UTC, date, datetime, time
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from reconciler import clock
from reconciler.analysis.access.questions import Question
from reconciler.cli.auditing import Journals, read_runs
from reconciler.cli.options import DEFAULT_PATHS, TYPED_NAMES, Env, ExitCode, Format, Output, SandboxFile
from reconciler.cli.output import emit
from reconciler.cli.target import connecting_to, open_target
from reconciler.contracts import Contracts, load
from reconciler.contracts.loader import no_contracts
from reconciler.engine import access as steps
from reconciler.engine.access import AccessReport, Changes, Selection
from reconciler.engine.snapshot import take
from reconciler.evidence import search, snapshots
from reconciler.evidence.snapshots import Stored
from reconciler.formats.documents import Document, new_document
from reconciler.model import codes
from reconciler.model.contract import Environment
from reconciler.model.findings import Finding, Level, ReconcilerError, error, is_complete
from reconciler.model.names import METASTORE, name_parts, typed_name
from reconciler.model.past_access import Applied
from reconciler.model.snapshot import Snapshot
from reconciler.reports import access_since, findings, terminal
from reconciler.reports.access_review import Rows
from reconciler.reports.access_today import access_json, access_lines, encode_flow, flow_lines

_Project = Annotated[
    str | None,
    typer.Option("--contracts", metavar="PATH", help="The project's folder. Default: contracts, if it is there."),
]


class AccessFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"
    HTML = "html"


def access(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[NAME]", help=f"A table or volume, a schema, a catalog, or TABLE.COLUMN. {TYPED_NAMES}"
        ),
    ] = None,
    principal: Annotated[
        str | None, typer.Option(metavar="P", help="Only this user, group, service principal or recipient.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Cover the project's catalogs; with no project, every catalog.")
    ] = False,
    project: _Project = None,
    members: Annotated[bool, typer.Option(help="List each group's members, or only count them.")] = True,
    env: Env = None,
    sandbox: SandboxFile = None,
    output: Annotated[
        AccessFormat,
        typer.Option("--format", help="csv and html are a review, by owner. Only text has more on stdout."),
    ] = AccessFormat.TEXT,
    owner: Annotated[str | None, typer.Option(metavar="NAME", help="Only the objects of this owner.")] = None,
    folder: Annotated[
        Path | None, typer.Option("--snapshots", metavar="DIR", help="Answer from the snapshots there, offline.")
    ] = None,
    as_of: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A day, which counts to its end in UTC, or a time. Default: now.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Who gained and lost from this day or time, up to --as-of.")
    ] = None,
    journals: Journals = None,
) -> ExitCode:
    """Say who has access to what, today or on a past day.

    Shows who can read, write and manage, and through which grants. For a column, shows the views that it flows
    into. Give a NAME, --principal, --owner or --all. Writes nothing.
    """
    parts, by_owner = name_parts(name or "x"), output in (AccessFormat.CSV, AccessFormat.HTML)
    if (
        not (name or principal or owner or everything or since)
        or (name and everything)
        or not all(parts)
        or "${" in (name or "")
    ):
        raise _usage("Give a name such as main.sales.orders, or --principal, or --all.")
    if "" in (name, principal, owner, as_of, since):
        raise _usage("A value is empty.", "Check that the variable which holds it is set.")
    if (as_of or since or journals) and folder is None:
        raise _usage("--as-of, --since and --journal take --snapshots DIR.")
    selection = Selection((typed_name(name) or parts) if name else None, principal, owner, by_owner)
    if selection.asked == METASTORE:
        raise _usage("What is granted on the metastore shows no data.", "`reconciler import metastore:` lists it.")
    if folder is None:
        return _show(steps.today(_contracts(project, env), selection, connecting_to(sandbox)), output, members=members)

    end = min(_moment(as_of, time.max), clock.now()) if as_of else clock.now()
    stored = snapshots.stored_in(folder, env)
    environment = _environment_of(stored[0], project)
    _check_metastore(stored[0], environment, sandbox)
    stored = list(snapshots.up_to(stored, end))
    if since is None:
        report = steps.as_of(stored[-1], end, selection)
        return _show(report, output, members=members, stored=stored[-1], end=end)
    if output is AccessFormat.HTML or (name and len(parts) > 3):
        raise _usage("--since takes no column, and prints text, JSON or CSV.")
    stored = _from(stored, since)
    applied, found = _applied(stored, environment, sandbox, journals)
    changes = steps.since(stored, selection, applied)
    return _show_changes(changes._replace(findings=[*changes.findings, *found]), output, members=members)


def snapshot(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to add it to.")],
    project: _Project = None,
    env: Env = None,
    sandbox: SandboxFile = None,
    output: Output = Format.TEXT,
) -> ExitCode:
    """Record all that decides access today.

    Writes one file for `access --as-of` and `--since`, with no table's rows in it.
    If something could not be seen, the file says so and this exits 1.
    """
    contracts = _contracts(project, env)
    with open_target(contracts.environment, sandbox) as opened:
        taken = take(opened, contracts, None, thorough=False)
    path, question = snapshots.save(taken, out), Question(taken)
    found = [*(each for each in question.not_found() if each.code == codes.COULD_NOT_CHECK), *question.gaps()]
    document = _document("snapshot", taken, found) | {"file": path.as_posix(), "taken_at": taken.taken_at.isoformat()}
    lines = [
        findings.heading("Snapshot of", taken.target, taken.connection),
        *findings.about_the_run(found),
        [(f"Wrote {path}, with {findings.objects(question.names)}.", "bold")],
        *findings.incomplete(found),
    ]
    emit(output, document, lines)
    return _exit_code(found)


def _show(
    report: AccessReport,
    output: AccessFormat,
    *,
    members: bool,
    stored: Stored | None = None,
    end: datetime | None = None,
) -> ExitCode:
    taken, cohorts, found, flow, uses = report
    heading, names = [findings.heading("Access in", taken.target, taken.connection)], taken.display_names
    old = end - taken.taken_at if end else None
    if stored and old is not None:
        then, asked = map(access_since.moment, (taken.taken_at, taken.taken_at + old))
        when = f"As of {then}, which is {access_since.age(old)} before {asked}"
        heading.append([(when, "bold"), f", from {stored.path}"])
    if output is AccessFormat.CSV:
        terminal.show([*heading, *findings.about_the_run(found)], sys.stderr)
        sys.stdout.writelines(Rows(taken, uses, members).csv(cohorts))
    elif output is AccessFormat.HTML:
        sys.stdout.writelines(
            Rows(taken, uses, members).html(cohorts, found, None if old is None else access_since.age(old))
        )
    elif output is AccessFormat.JSON:
        document = _document("access", taken, found)
        document |= {} if flow is None else {"flow": [encode_flow(root, members=members) for root in flow]}
        if stored and old is not None:
            source = {"file": stored.path.as_posix(), "taken_at": taken.taken_at.isoformat()}
            document["snapshot"] = source | {"age_seconds": int(old.total_seconds())}
        sys.stdout.writelines(access_json(document, cohorts, members=members))
    elif flow is None:
        terminal.show(chain(heading, access_lines(cohorts, found, names, members=members)), sys.stdout)
    else:
        terminal.show(chain(heading, flow_lines(flow, found, names, members=members)), sys.stdout)
    sys.stdout.flush()
    return _exit_code(found)


def _show_changes(result: Changes, output: AccessFormat, *, members: bool) -> ExitCode:
    first, last, changes, memberships, found = result
    span = {"since": access_since.moment(first.taken_at), "until": access_since.moment(last.taken_at)}
    heading = [
        findings.heading("Access in", last.target, last.connection),
        [(f"From the snapshot of {span['since']} to that of {span['until']}", "bold")],
    ]
    if output is AccessFormat.CSV:
        terminal.show([*heading, *findings.about_the_run(found)], sys.stderr)
        sys.stdout.writelines(access_since.since_csv(changes, memberships, members=members))
    elif output is AccessFormat.JSON:
        listed = {"access_changes": list(access_since.encode_changes(changes, members=members))}
        listed["memberships"] = list(map(access_since.encode_membership, memberships))
        emit(Format.JSON, _document("access", last, found) | span | listed, [])
    else:
        lines = access_since.since_lines(
            changes, memberships, {**first.display_names, **last.display_names}, members=members
        )
        terminal.show(chain(heading, lines, findings.about_the_run(found), findings.incomplete(found)), sys.stdout)
    return _exit_code(found)


def _document(kind: str, taken: Snapshot, found: list[Finding]) -> Document:
    fields = {"target": asdict(taken.target), "connection": asdict(taken.connection)}
    document = new_document(kind, found, complete=is_complete(found), **fields)
    return document | ({"display_names": taken.display_names} if taken.display_names else {})


def _contracts(project: str | None, env: str | None) -> Contracts:
    if project and not os.path.lexists(project):
        raise ReconcilerError(no_contracts(project))
    return load([project or DEFAULT_PATHS[0]], env, allow_empty=True)


def _environment_of(stored: Stored, project: str | None) -> Environment:
    """An auditor may have the snapshots and no contracts, or those of another day."""
    try:
        return _contracts(project, stored.target.environment).environment
    except ReconcilerError:
        if project:
            raise
        return Environment(stored.target.environment)


def _moment(text: str, of_a_day: time) -> datetime:
    try:
        if len(text) <= len("2027-03-31"):
            return datetime.combine(date.fromisoformat(text), of_a_day, UTC)
        moment = datetime.fromisoformat(text.upper())
        # Reports give a snapshot's time in whole seconds, and that must find it.
        moment = moment.replace(microsecond=moment.microsecond or 999_999 * ("." not in text))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise _usage(f"{text!r} is no day or time.", "Write 2027-03-31, or 2027-03-31T18:00:00Z.") from None


def _from(stored: list[Stored], since: str) -> list[Stored]:
    """From the last one before then. On the day of the first snapshot, that is the first."""
    start = _moment(since, time.min)
    start = stored[0].taken_at if start < stored[0].taken_at <= _moment(since, time.max) else start
    own = stored[len(snapshots.up_to(stored, start)) - 1 :]
    if len(own) < 2:
        message = f"There is no snapshot after that of {access_since.moment(own[0].taken_at)} to compare it with."
        raise ReconcilerError(error(codes.NO_SNAPSHOT, message, "Take one now, or give an earlier --since."))
    return own


def _check_metastore(stored: Stored, environment: Environment, sandbox: Path | None) -> None:
    expected = environment.expect_metastore
    if sandbox:
        with open_target(environment, sandbox) as opened:
            expected = opened.target.metastore
    if expected and expected.lower() != stored.target.metastore.lower():
        message = f"{stored.path} is of metastore {stored.target.metastore}, and not of {expected}."
        raise ReconcilerError(error(codes.WRONG_TARGET, message, "Check --snapshots and --env."))


def _applied(
    stored: list[Stored], environment: Environment, sandbox: Path | None, journals: list[Path] | None
) -> tuple[list[Applied] | None, list[Finding]]:
    """None where there is no evidence at all, since then nothing shows that a change was not ours."""
    target = stored[0].target
    try:
        runs, _, found = read_runs(search.Question(), replace(environment, name=target.environment), sandbox, journals)
    except ReconcilerError as problem:
        if journals:
            raise
        runs, found = [], [replace(each, level=Level.WARNING) for each in problem.findings]
    own = [run for run in runs if run.fields["metastore"] == target.metastore]
    if not own:
        message = "No evidence of any apply on this metastore was found, so most changes have no known author."
        return None, [*found, Finding(codes.NO_EVIDENCE, Level.NOTE, message, "Give the journals with --journal.")]
    return list(search.applied(own)), found


def _usage(message: str, advice: str = "See --help.") -> ReconcilerError:
    return ReconcilerError(error(codes.USAGE, message, advice))


def _exit_code(found: list[Finding]) -> ExitCode:
    return ExitCode.FAILED if any(finding.level is Level.ERROR for finding in found) else ExitCode.OK

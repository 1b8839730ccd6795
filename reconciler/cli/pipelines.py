"""What `render --as` and `validate --base` add for quality rules."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer

from reconciler.cli.options import ExitCode, Format
from reconciler.cli.output import emit
from reconciler.contracts import Contracts
from reconciler.expectations.fields import declared_fields
from reconciler.formats.documents import new_document
from reconciler.git.history import repository_of
from reconciler.git.snapshots import snapshots_of, why_not
from reconciler.model import codes
from reconciler.model.contract import Contract, Declared
from reconciler.model.feed import Feed
from reconciler.model.findings import Finding, Level, ReconcilerError
from reconciler.model.quality import major_of
from reconciler.model.tags import is_pii_key
from reconciler.quality import rendering
from reconciler.quality.breaking import breaking_changes
from reconciler.quality.personal import with_personal
from reconciler.quality.rendering import Rendered
from reconciler.quality.sources import Names, rival_overwrites, rival_quarantines
from reconciler.reports import findings, terminal
from reconciler.reports.script import comment, printable


class Form(StrEnum):
    EXPECTATIONS = "expectations"
    QUARANTINE = "quarantine"
    ODCS = "odcs"


RenderAs = Annotated[
    Form | None, typer.Option("--as", help="Print the quality rules for a pipeline, or a bundle as ODCS.")
]
CompareWith = Annotated[
    str | None, typer.Option("--base", metavar="REF", help="Fail on breaking changes since this commit.")
]


def render_rules(contracts: Contracts, form: Form, output: Format) -> ExitCode:
    contracts = with_personal(contracts)
    now = datetime.now(UTC).replace(microsecond=0)
    names = Names((*contracts.elsewhere.values(), *contracts.objects), contracts.environment)
    tables: list[Rendered] = []
    found = list(contracts.findings)
    for contract in contracts.objects:
        unplaced = list(rendering.unplaced(contract, contract.quality)) if contract.quality else []
        found += unplaced
        if not contract.quality or any(each.level is Level.ERROR for each in unplaced):
            continue
        if form is Form.EXPECTATIONS:
            tables.append(rendering.expectations(contract, contract.quality))
            continue
        feeds = [feed for feed in contract.feeds if feed.in_scope]
        found += rival_overwrites(contract.name, feeds)
        for feed in feeds:
            try:
                tables.append(rendering.quarantine(contract, feed, names, now))
            except ReconcilerError as problem:
                found += (replace(each, securable=contract.name) for each in problem.findings)
    if form is Form.QUARANTINE:
        found += rival_quarantines(contracts.objects, (*contracts.elsewhere.values(), *(contracts.beside or ())))
    if not tables:  # then a table that was skipped is all that was asked for
        found = [replace(each, level=Level.ERROR) if each.code == codes.NOT_RENDERED else each for each in found]
    if any(each.level is Level.ERROR for each in found):
        raise ReconcilerError(*found)
    tables, circles = rendering.in_order(tables)
    found += dict.fromkeys((*circles, *(each for table in tables for each in table.findings)))
    if output is Format.TEXT:
        terminal.show(findings.standalone(found), sys.stderr)
        sys.stdout.write("\n".join(_script(tables, form, now, creates=not _protects_anything(contracts))) + "\n")
        return ExitCode.OK
    found += (
        Finding(codes.NOT_RENDERED, Level.NOTE, f"'{name}' is not rendered: {why}.", None, table.table)
        for table in tables
        for name, why in table.not_rendered.items()
    )
    document = new_document(
        "render",
        found,
        environment=contracts.environment.name,
        statements=[{"securable": str(t.table), "statement": each} for t in tables for each in t.statements],
        setup=[{"securable": str(table.table), "statement": table.setup} for table in tables if table.setup],
    )
    emit(output, document, [])
    return ExitCode.OK


def dotted_names(contracts: Contracts) -> Iterator[Finding]:
    """What plain `render` writes as a column, although it may be a struct's field."""
    for contract in contracts.objects:
        names = [declared for column, declared in contract.annotations.columns.items() if "." in column]
        if (quality := contract.quality) and quality.constraints:
            names += (Declared(quality.needed[name], quality.constraints) for name in declared_fields(quality)[1])
        for name, source in names:
            advice = "If it is a struct's field, use plan and apply: only the catalog shows that."
            yield Finding(
                codes.NOT_RENDERED, Level.WARNING, f"'{name}' is written as one column.", advice, source=source
            )


def _protects_anything(contracts: Contracts) -> bool:
    """Then a table of raw rows is for a person to make, since they may come from any of the project's tables."""
    return bool(contracts.rules or contracts.elsewhere_broken or contracts.beside is not None) or any(
        each.policies
        or each.ignored
        or any(each.protections())
        or (each.quality and each.quality.pii)
        or any(is_pii_key(tag.key) for tag in each.annotations.tags)
        for each in (*contracts.objects, *contracts.elsewhere.values())
    )


def _script(tables: list[Rendered], form: Form, now: datetime, *, creates: bool) -> Iterator[str]:
    if not tables:
        yield "-- No table has quality rules."
    elif form is Form.EXPECTATIONS:
        yield "-- Lakeflow expectations, for the column list of each streaming table or materialized view."
    else:
        yield f"-- The current time is fixed at {now.isoformat(' ')}, so render these again for each run."
    for table in tables:
        yield f"\n-- {comment(str(table.table))}" + (f", loaded by {table.load}" if table.load else "")
        yield from (f"-- Not rendered: {comment(name)} ({why})" for name, why in table.not_rendered.items())
        if table.setup:
            yield f"{printable(table.setup)};" if creates else f"-- Once, beforehand: {comment(table.setup)}"
        statements = list(map(printable, table.statements))
        yield from (f"{each};" for each in statements) if form is Form.QUARANTINE else [",\n".join(statements)]


def with_breaking_changes(contracts: Contracts, ref: str) -> Contracts:
    """Raises ReconcilerError if a versioned contract has one."""
    repository = repository_of(contracts)
    base = repository.base(ref, contracts.environment.name)
    if base is None:
        found = [Finding(codes.NO_BASE, Level.NOTE, f"There is no tag {ref} yet, so there is nothing to compare with.")]
        return replace(contracts, findings=(*contracts.findings, *found))
    with snapshots_of(repository, contracts) as snapshots:
        try:
            then = {each.name: each for each in snapshots.at(base.commit).objects}
        except ReconcilerError as problem:
            message = (
                f"The contracts at {ref} do not load, so breaking changes were not looked for: {why_not(problem)}."
            )
            return replace(
                contracts, findings=(*contracts.findings, Finding(codes.COMMIT_SKIPPED, Level.WARNING, message))
            )
    pairs = (pair for new in contracts.objects if new.name in then for pair in _by_load(then[new.name], new))
    found = list(dict.fromkeys(each for old, new in pairs for each in breaking_changes({old.name: old}, [new])))
    present = {*contracts.elsewhere, *(each.name for each in contracts.objects)}
    found += (
        Finding(codes.BREAKING_CHANGE, Level.WARNING, f"{name}: its contract is deleted.", "Tell its consumers.", name)
        for name, old in then.items()
        if old.quality and name not in present and not contracts.elsewhere_broken
    )
    if any(each.level is Level.ERROR for each in found):
        raise ReconcilerError(*found, *contracts.findings)
    return replace(contracts, findings=(*contracts.findings, *found))


def _by_load(old: Contract, new: Contract) -> Iterator[tuple[Contract, Contract]]:
    """Each load lets in rows by its own rules, so another's rule or version does not make up for one that it loses."""
    if len(old.feeds) < 2 and len(new.feeds) < 2:
        yield old, new
        return
    # A quality file that both commits have speaks for the whole table.
    is_shared = all(each.metadata.get("quality", {}).get("contract_version") for each in (old, new))

    def seen(table: Contract, feed: Feed | None) -> Contract:
        highest = max((each.version or table.version for each in table.feeds), key=lambda text: major_of(text) or 0)
        version = table.version if is_shared else (feed.version or table.version) if feed else highest
        own = replace(table, quality=feed.quality, source=feed.source) if feed else table
        return replace(own, metadata={"quality": {"contract_version": version}})

    before, now = ({feed.source.file: feed for feed in each.feeds} for each in (old, new))
    gone, added = before.keys() - now.keys(), now.keys() - before.keys()
    if len(gone) == len(added) == 1:  # renamed
        now[gone.pop()] = now[added.pop()]
    yield from ((seen(old, feed), seen(new, now[file])) for file, feed in before.items() if file in now)
    if gone:
        yield seen(old, None), seen(new, None)

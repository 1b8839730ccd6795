"""The rows that a load reads: its source, after its filter and its choice of columns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from reconciler.model import codes
from reconciler.model.contract import Contract, Environment
from reconciler.model.feed import Feed, Written
from reconciler.model.findings import Finding, Level, ReconcilerError, Source, error
from reconciler.model.names import FullName, fold, identifier_error, name_parts, object_name_error
from reconciler.model.spelling import suggest
from reconciler.quality.user_sql import BadSqlError, Embedded, embedded
from reconciler.sql.quoting import full_name, identifier


class Rows(NamedTuple):
    sql: str  # to follow FROM
    tables: frozenset[FullName]  # those that it reads
    doubts: tuple[Finding, ...]


class Names:
    """What the names in a project's ingestion files stand for, in one environment."""

    def __init__(self, project: Iterable[Contract], environment: Environment) -> None:
        self._catalogs = environment.catalogs or {}
        self._by_ref: defaultdict[str, set[FullName]] = defaultdict(set)
        for contract in project:
            for feed in contract.feeds:
                self._by_ref[f"{feed.layer}.{contract.name.name}".lower()].add(contract.name)

    def of_ref(self, target: FullName, ref: str) -> FullName:
        matches = self._by_ref.get(ref.strip().lower(), set())
        matches = {name for name in matches if name.catalog == target.catalog} or matches
        if len(matches) != 1:
            advice = None if matches else suggest(ref, self._by_ref)
            raise BadSqlError(
                f"names {ref!r}, which is {len(matches) or 'none'} of the project's tables",
                advice or "Write layer.table of a bundle under the same project.yaml.",
            )
        return next(iter(matches))

    def of_parts(self, target: FullName, parts: Sequence[str]) -> FullName:
        """What a name leaves out is the target's, which is renamed already."""
        if len(parts) > 3 or any(map(object_name_error, parts)):
            raise BadSqlError(f"names {'.'.join(parts)!r}, which is no table's name", "Use catalog.schema.table.")
        name = FullName.of((*target.path[: 3 - len(parts)], *map(str.lower, parts)))
        return name._replace(catalog=self._catalogs.get(name.catalog, name.catalog)) if len(parts) == 3 else name


def rows_of(feed: Feed, target: FullName, quarantine: FullName, names: Names, now: str) -> Rows:
    """Raises ReconcilerError with all that stands in the way. `now` is SQL for a timestamp."""
    if not feed.is_in_the_catalog:
        what = f"a source of the type {feed.connector.text!r}" if feed.connector else "no source"
        message = f"{target} has {what}, so there is no table or query to read rows from."
        fix = "Set source.table, source.ref: layer.table, or source.query, in its ingestion file."
        raise ReconcilerError(Finding(codes.NOT_RENDERED, Level.WARNING, message, fix, source=feed.source))
    found, pieces = [*feed.refusals, *_bad_columns(feed.columns)], list[Embedded]()
    source = feed.query or feed.ref or feed.table
    for what, written in (("source", source), ("filter", feed.condition)):
        if written is None:
            continue
        try:
            if written is feed.query or written is feed.condition:
                piece = embedded(
                    written.text,
                    now,
                    lambda ref: _in_query(feed, ref, target, names),
                    lambda parts: names.of_parts(target, parts),
                    is_query=written is feed.query,
                )
            else:
                piece = _table(feed, written.text, target, names)
            if quarantine in piece.tables:
                raise BadSqlError(f"reads {quarantine}, which this load writes", "Read a copy of it.")
        except BadSqlError as problem:
            found.append(error(codes.BAD_SOURCE, f"The {what} {problem.what}.", problem.advice, written.source))
            continue
        pieces.append(piece)
        found += (_doubt(what, each, target, written.source) for each in piece.unsteady)
    if any(each.level is Level.ERROR for each in found):
        raise ReconcilerError(*found)
    sql = pieces[0].sql
    if feed.condition or feed.columns:
        # In a query of its own, so that the filter may read a column that the rules and both tables never see.
        columns = ", ".join(identifier(each.text) for each in feed.columns) or "*"
        # Spark would read `t WHERE (consent)` as the alias WHERE, with a name for its column.
        where = f" WHERE true AND {pieces[1].sql}" if feed.condition else ""
        sql = f"(SELECT {columns} FROM {sql}{where})"
    return Rows(sql, frozenset(table for each in pieces for table in each.tables), tuple(found))


def quarantine_of(table: FullName, feed: Feed) -> FullName:
    return table._replace(name="_".join(filter(None, (table.name, feed.name, "quarantine"))))


def rival_quarantines(loads: Sequence[Contract], others: Iterable[Contract]) -> Iterator[Finding]:
    """Another load that wrote a quarantine table would erase its rows, or put them among its own."""
    writers: defaultdict[FullName, list[Feed]] = defaultdict(list)
    for contract in (*loads, *others):
        for feed in contract.feeds:
            if feed.connector or feed.is_in_the_catalog:
                writers[contract.name].append(feed)
            if contract.quality and feed.is_in_the_catalog:
                writers[quarantine_of(contract.name, feed)].append(feed)
    for contract in loads:
        for feed in (each for each in contract.feeds if contract.quality and each.in_scope and each.is_in_the_catalog):
            for table in (quarantine_of(contract.name, feed), contract.name):
                if rival := next((each for each in writers[table] if each not in contract.feeds), None):
                    message = f"This load and that at {rival.source.path} both write {table}, which is a quarantine."
                    advice = "Rename one of the tables or, if a table has several loads, the load's files."
                    yield Finding(codes.NOT_RENDERED, Level.ERROR, message, advice, contract.name, source=feed.source)


def rival_overwrites(table: FullName, feeds: Sequence[Feed]) -> Iterator[Finding]:
    """In one script, the second would erase the rows of the first."""
    sources = [feed.source for feed in feeds if feed.overwrites and not feed.connector]
    for source in sources[1:]:
        message = f"This load overwrites {table}, and so does that at {sources[0].path}."
        yield error(codes.NOT_RENDERED, message, "Render one of them, by its prefix.", source)


def _in_query(feed: Feed, ref: str, target: FullName, names: Names) -> FullName:
    table = names.of_ref(target, ref)
    if table == target and not feed.names_its_layer:
        what = f"names {ref!r}, which is {target} itself, since a file with no layer is in {feed.layer}"
        raise BadSqlError(what, "Give this file its `layer`.")
    return table


def _table(feed: Feed, text: str, target: FullName, names: Names) -> Embedded:
    table = names.of_ref(target, text) if feed.ref else names.of_parts(target, name_parts(text))
    if table == target:
        raise BadSqlError(f"is {table} itself", "Name the table that it is loaded from.")
    return Embedded(full_name(table), frozenset([table]))


def _bad_columns(columns: Sequence[Written]) -> Iterator[Finding]:
    seen: set[str] = set()
    for name, source in columns:
        problem = "is selected twice" if fold(name) in seen else "is a star" if name == "*" else identifier_error(name)
        if problem:
            yield error(codes.BAD_SOURCE, f"The column {name!r} {problem}.", "List each column once, by name.", source)
        seen.add(fold(name))


def _doubt(what: str, word: str, target: FullName, source: Source) -> Finding:
    message = f"The {what} is run once for each table, and {word} may choose other rows each time if some are tied."
    advice = "Make sure that it has an order with no ties, or a row can land in both tables or in neither."
    return Finding(codes.BAD_SOURCE, Level.WARNING, message, advice, target, source=source)

"""Reads tables' constraints, and finds out beforehand whether the missing ones can be added."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from reconciler.expectations import constraints
from reconciler.expectations.constraints import Constraint
from reconciler.model.changes import ConstraintType
from reconciler.model.contract import Contract
from reconciler.model.names import FullName, fold
from reconciler.model.privileges import SELECT
from reconciler.model.quality import LiveConstraints, Quality
from reconciler.model.roles import NOT_FOR_THE_READER, RequiredPrivilege
from reconciler.model.securables import SecurableType
from reconciler.model.state import LiveObject, LiveState
from reconciler.sql.ddl import grant_need
from reconciler.sql.quoting import UnquotableError, identifier
from reconciler.unity.errors import DeniedError, NotFoundError, NoWarehouseError, StatementError, UnityError
from reconciler.unity.parallel import each
from reconciler.unity.rest import Rest
from reconciler.unity.rows import Rows

_Missing = Mapping[FullName, Sequence[Constraint]]


def with_constraints(
    live: LiveState, contracts: Sequence[Contract], rest: Rest, rows: Rows, caller: str, *, count: bool
) -> LiveState:
    """Two calls for each table whose contract has `constraints: true`, and none for any other."""
    wanted = {
        contract.name: contract.quality
        for contract in contracts
        if contract.quality and contract.quality.constraints and not contract.grants_only
        if contract.name in live.objects and live.type_of(contract.name) is SecurableType.TABLE
    }
    found = {name: _or_unread(answer) for name, answer in each(lambda name: _read(name, rest, rows), wanted).items()}
    if count:
        missing = {name: _missing(live.objects[name], wanted[name], found[name]) for name in wanted}
        counted = each(lambda name: _counted(live.objects[name], missing[name], found[name], rows), wanted)
        found = {name: _or_unread(answer) for name, answer in counted.items()}
        linked = each(lambda name: _linked(name, missing, found, rest, rows), wanted)
        found = {name: _or_unread(answer) for name, answer in linked.items()}
    for name, answer in found.items():
        if answer.unread:
            grant = grant_need(RequiredPrivilege(SELECT, name), caller)
            advice = f"Reading them takes ownership or SELECT. {NOT_FOR_THE_READER} Have an admin run: {grant}"
            found[name] = answer._replace(advice=advice)
    tables = {name: replace(live.objects[name], constraints=answer) for name, answer in found.items()}
    return replace(live, objects={**live.objects, **tables}) if tables else live


def _or_unread(answer: LiveConstraints | UnityError) -> LiveConstraints:
    if isinstance(answer, NoWarehouseError):
        raise answer
    return answer if isinstance(answer, LiveConstraints) else LiveConstraints(unread=str(answer).rstrip("."))


def _read(name: FullName, rest: Rest, rows: Rows) -> LiveConstraints:
    not_null, keys = rest.keys(name)
    try:
        named = {
            fold(key): constraints.foreign_key(columns, parent, theirs) if parent else constraints.primary_key(columns)
            for key, (columns, parent, theirs) in keys.items()
        }
    except UnquotableError as problem:
        raise UnityError(str(problem)) from None
    try:
        checks = rows.checks(name)
    except StatementError as problem:
        if "COLUMN_MASKS_FEATURE_NOT_SUPPORTED" not in str(problem):
            raise
        checks = rest.details(name).checks
    return LiveConstraints(not_null, named | {key: constraints.check(text) for key, text in checks.items()})


def _missing(table: LiveObject, quality: Quality, live: LiveConstraints) -> list[Constraint]:
    declared = () if live.unread else constraints.declared(table.name, quality, table.column_types)
    return [one for one in declared if all(map(table.has, one.columns)) and not one.is_in(live)]


def _counted(table: LiveObject, missing: Sequence[Constraint], live: LiveConstraints, rows: Rows) -> LiveConstraints:
    obstacles, doubts = {}, {}
    countable = []
    for wanted in missing:
        if masked := [name for name in wanted.columns if fold(name) in table.masks]:
            doubts[wanted.label] = f"'{masked[0]}' is masked, so the rows against it were not counted"
        elif wanted.breaking:
            countable.append(wanted)
            if table.row_filter:
                doubts[wanted.label] = "a row filter applies, so rows against it may be hidden from the caller"
        elif wanted.parent is None:
            obstacles[wanted.label] = "its column has a type that it does not fit"
    counts = rows.aggregate(table.name, [one.breaking or "" for one in countable]) if countable else []
    obstacles |= {one.label: _against(int(n or 0)) for one, n in zip(countable, counts, strict=True) if int(n or 0)}
    for key in (one for one in missing if ConstraintType.of(one.text) is ConstraintType.PRIMARY_KEY):
        parts = (one for one in missing if one.name is None and fold(one.columns[0]) in map(fold, key.columns))
        if any(part.label in obstacles for part in parts):
            obstacles.setdefault(key.label, "a column of it holds nulls")
    return live._replace(obstacles=obstacles, doubts=doubts)


def _linked(
    name: FullName, missing: _Missing, found: Mapping[FullName, LiveConstraints], rest: Rest, rows: Rows
) -> LiveConstraints:
    """A foreign key needs its parent's primary key, which the same plan may add."""
    obstacles = dict(found[name].obstacles)
    for wanted in () if found[name].unread else missing[name]:
        if (parent := wanted.parent) is None:
            continue
        try:
            theirs = _primary_key(parent, missing, found, rest)
        except (NotFoundError, DeniedError):
            obstacles[wanted.label] = f"{parent} does not exist, or the caller lacks SELECT on it"
            continue
        referenced = wanted.parent_columns or theirs
        if len(theirs) != len(wanted.columns) or set(map(fold, referenced)) != set(map(fold, theirs)):
            obstacles[wanted.label] = f"{parent} has no primary key that it could refer to"
        elif wanted.label not in found[name].doubts and (
            n := rows.orphans(name, list(map(identifier, wanted.columns)), parent, referenced)
        ):
            obstacles[wanted.label] = _against(n)
    return found[name]._replace(obstacles=obstacles)


def _primary_key(
    table: FullName, missing: _Missing, found: Mapping[FullName, LiveConstraints], rest: Rest
) -> tuple[str, ...]:
    """As it will be once the plan is applied."""
    for planned in missing.get(table, ()):
        if ConstraintType.of(planned.text) is ConstraintType.PRIMARY_KEY and not found[table].unread:
            return () if planned.label in found[table].obstacles else planned.columns
    return primary_key_of(table, rest)


def primary_key_of(table: FullName, rest: Rest) -> tuple[str, ...]:
    return next((columns for columns, parent, _ in rest.keys(table)[1].values() if parent is None), ())


def _against(count: int) -> str:
    return f"{count:,} row(s) would break it"

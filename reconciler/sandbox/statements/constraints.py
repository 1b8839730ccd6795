"""ALTER TABLE ADD and DROP of constraints. A CHECK is enforced and kept as a property; keys are only recorded."""

from dataclasses import replace

from sqlglot import exp

from reconciler.sandbox.errors import SqlError, invalid, unsupported
from reconciler.sandbox.query.compiler import compile_condition
from reconciler.sandbox.query.parsing import parse_expression
from reconciler.sandbox.records import Column, Key, Table
from reconciler.sandbox.scope import Scope, resolve_column
from reconciler.sandbox.sql.cursor import Cursor
from reconciler.sandbox.statements import unimplemented
from reconciler.sandbox.statements.history import committed

PROPERTY = "delta.constraints."
_KEYS = ("PRIMARY KEY", "FOREIGN KEY")
ACTIONS = tuple(f"{verb} {what}" for verb in ("ADD", "DROP") for what in ("CONSTRAINT", *_KEYS, "UNIQUE ("))


def alter(scope: Scope, cursor: Cursor, table: Table) -> None:
    scope.access.require_manage(table)
    verb = cursor.expect("ADD", "DROP")
    changed = (_add if verb == "ADD" else _drop)(scope, cursor, table)
    if changed.properties != table.properties:
        changed = committed(scope, changed, f"{verb} CONSTRAINT")
    scope.metastore.put(changed)


def checks(table: Table) -> dict[str, str]:
    return {key.removeprefix(PROPERTY): text for key, text in table.properties.items() if key.startswith(PROPERTY)}


def count_against(scope: Scope, table: Table, condition: str) -> int:
    """Of all its rows, whatever masks and filters show. NULL is against it, as in Delta."""
    return int(scope.engine.run(compile_condition(scope, table, parse_expression(condition))).rows[0][0])


def require_unconstrained(table: Table, column: Column) -> None:
    read = (node.name for text in checks(table).values() for node in parse_expression(text).find_all(exp.Column))
    if column.name.lower() in map(str.lower, (*read, *(name for key in table.keys for name in key.columns))):
        raise SqlError("DELTA_CONSTRAINT_DEPENDENT_COLUMN_CHANGE", f"A constraint uses the column `{column.name}`.")


def _add(scope: Scope, cursor: Cursor, table: Table) -> Table:
    name = cursor.identifier().lower() if cursor.accept("CONSTRAINT") else None
    if cursor.at("UNIQUE"):
        raise unsupported("UNIQUE constraints")
    form = cursor.expect(*(("CHECK",) if name else ()), *_KEYS)
    if name in (*checks(table), *(key.name for key in table.keys)):
        raise SqlError("DELTA_CONSTRAINT_ALREADY_EXISTS", f"The constraint '{name}' already exists.")
    if form == "CHECK":
        if any(column.mask for column in table.columns):
            raise SqlError("COLUMN_MASKS_FEATURE_NOT_SUPPORTED.CHECK_CONSTRAINT", f"{table.label} has a column mask.")
        if table.row_filter:
            raise SqlError("ROW_LEVEL_SECURITY_CHECK_CONSTRAINT_UNSUPPORTED", f"{table.label} has a row filter.")
        return replace(table, properties={**table.properties, f"{PROPERTY}{name}": _read_check(scope, cursor, table)})
    columns = _read_columns(cursor, table)
    key = _primary(table, columns) if form == "PRIMARY KEY" else _foreign(scope, cursor, table, columns)
    key = replace(key, name=name or key.name)
    while cursor.accept("NOT ENFORCED", "RELY", "NORELY"):
        pass
    neighbours = (other for other in scope.metastore.every(Table) if other.parts[:2] == table.parts[:2])
    if any(key.name == taken.name for other in neighbours for taken in other.keys):
        raise SqlError("CONSTRAINT_ALREADY_EXISTS", f"The schema already has a key called '{key.name}'.")
    return replace(table, keys=(*table.keys, key))


def _read_check(scope: Scope, cursor: Cursor, table: Table) -> str:
    """Respelled, as the service was seen to do: a space between all tokens, and parentheses around them."""
    cursor.expect("(")
    written = Cursor.over(cursor.text_until(")"))
    cursor.expect(")")
    cursor.accept("ENFORCED")
    condition, end, was_symbol = "", 0, False
    while not written.at_end:
        token = written.take()
        is_symbol = token.kind == "symbol"
        joined = was_symbol and is_symbol and token.start == end
        condition += ("" if joined else " ") + written.source[token.start : token.end]
        end, was_symbol = token.end, is_symbol
    condition = f"({condition} )"
    if parse_expression(condition).find(exp.Query, exp.AggFunc, exp.Window):
        raise SqlError("DELTA_UNSUPPORTED_EXPRESSION_CHECK_CONSTRAINT", "A CHECK is about one row.")
    if count := count_against(scope, table, condition):
        raise SqlError("DELTA_NEW_CHECK_CONSTRAINT_VIOLATION", f"{count} rows in {table.key} violate the new CHECK.")
    return condition


def _read_columns(cursor: Cursor, table: Table) -> list[Column]:
    def read_column() -> Column:
        column = resolve_column(table, cursor.identifier())
        unimplemented.refuse(cursor, ["TIMESERIES"], "a key's column with")
        return column

    return cursor.parenthesized(read_column)


def _primary_key_of(table: Table) -> Key | None:
    return next((key for key in table.keys if key.parent is None), None)


def _primary(table: Table, columns: list[Column]) -> Key:
    if _primary_key_of(table):
        raise invalid(f"{table.label} already has a primary key.")
    if nullable := next((column for column in columns if column.nullable), None):
        raise invalid(f"The column `{nullable.name}` must be NOT NULL to be in a primary key.")
    return Key(f"{table.parts[-1]}_pk", [column.name for column in columns])


def _foreign(scope: Scope, cursor: Cursor, table: Table, columns: list[Column]) -> Key:
    cursor.expect("REFERENCES")
    parent = scope.resolve(Table, cursor.name())
    primary = _primary_key_of(parent)
    if primary is None:
        raise invalid(f"{parent.label} has no primary key.")
    theirs = _read_columns(cursor, parent) if cursor.at("(") else [resolve_column(parent, n) for n in primary.columns]
    names = [column.name for column in theirs]
    if sorted(names) != sorted(primary.columns) or [c.type for c in columns] != [c.type for c in theirs]:
        raise invalid(f"The foreign key's columns do not match the primary key of {parent.label}.")
    return Key(f"{table.parts[-1]}_{parent.parts[-1]}_fk", [column.name for column in columns], parent.key, names)


def _drop(scope: Scope, cursor: Cursor, table: Table) -> Table:
    form = cursor.expect("CONSTRAINT", *_KEYS)
    if_exists = cursor.accept("IF EXISTS")
    name = cursor.identifier().lower() if form == "CONSTRAINT" else None
    if form == "FOREIGN KEY":
        columns = [column.name for column in _read_columns(cursor, table)]
        key = next((key for key in table.keys if key.parent and list(key.columns) == columns), None)
    else:
        key = next((key for key in table.keys if key.name == name), None) if name else _primary_key_of(table)
    cascade = cursor.accept("RESTRICT", "CASCADE") == "CASCADE"
    if name in checks(table):
        return replace(table, properties={k: v for k, v in table.properties.items() if k != f"{PROPERTY}{name}"})
    if key is None and not if_exists:
        raise SqlError("DELTA_CONSTRAINT_DOES_NOT_EXIST", f"{table.label} has no such constraint.")
    for child in scope.metastore.every(Table) if key and key.parent is None else ():
        if kept := _unlinked(child, table, cascade=cascade):
            scope.metastore.put(kept)
    table = scope.resolve(Table, table.parts)
    return replace(table, keys=tuple(other for other in table.keys if other != key))


def _unlinked(child: Table, parent: Table, *, cascade: bool) -> Table | None:
    """The child without its foreign keys to the parent, if it has any."""
    kept = tuple(key for key in child.keys if key.parent != parent.key)
    if kept != child.keys and not cascade:
        raise invalid(f"A foreign key of {child.label} refers to this primary key. Use CASCADE.")
    return None if kept == child.keys else replace(child, keys=kept)

"""Governed tags, and who may assign them."""

from dataclasses import replace

from reconciler.sandbox.errors import SqlError, invalid
from reconciler.sandbox.metastore import SYSTEM_TAGS
from reconciler.sandbox.records import GovernedTag
from reconciler.sandbox.scope import Scope
from reconciler.sandbox.sql.cursor import Cursor
from reconciler.sandbox.statements.tags import check_key, check_value

MAX_GOVERNED_TAGS = 1000
MAX_VALUES = 500


def create(scope: Scope, cursor: Cursor) -> None:
    key = _read_key(scope, cursor)
    values = cursor.parenthesized(cursor.string, may_be_empty=True) if cursor.accept("VALUES") else []
    if scope.metastore.get(GovernedTag, key):
        raise SqlError("ALREADY_EXISTS", f"The governed tag '{key}' already exists.")
    store(scope, GovernedTag(key=key, values=list(dict.fromkeys(values))))


def store(scope: Scope, tag: GovernedTag) -> None:
    check_key(tag.key)
    for value in tag.values:
        check_value(value)
    others = sum(each.key != tag.key for each in scope.metastore.every(GovernedTag))
    if len(tag.values) > MAX_VALUES or others >= MAX_GOVERNED_TAGS + len(SYSTEM_TAGS):
        raise invalid(f"An account can have {MAX_GOVERNED_TAGS} governed tags, with {MAX_VALUES} values each.")
    scope.metastore.put(tag)


def grant_create(scope: Scope, cursor: Cursor) -> None:
    scope.access.require_admin("manage governed tags")
    scope.metastore.put(replace(scope.metastore.principal(cursor.principal()), creates_tags=True))


def drop(scope: Scope, cursor: Cursor) -> None:
    tag = _read_existing(scope, cursor)
    if tag.key in SYSTEM_TAGS:
        raise invalid(f"The system tag '{tag.key}' cannot be dropped.")
    scope.metastore.remove(tag)


def grant_assign(scope: Scope, cursor: Cursor) -> None:
    tag = _read_existing(scope, cursor)
    cursor.expect("TO")
    principal = scope.metastore.principal(cursor.principal())
    scope.metastore.put(replace(tag, assigners=sorted({*tag.assigners, principal.name})))


def revoke_assign(scope: Scope, cursor: Cursor) -> None:
    tag = _read_existing(scope, cursor)
    cursor.expect("FROM")
    principal = scope.metastore.principal(cursor.principal())
    scope.metastore.put(replace(tag, assigners=sorted({*tag.assigners} - {principal.name})))


def _read_key(scope: Scope, cursor: Cursor) -> str:
    scope.access.require_admin("manage governed tags")
    return cursor.string() if cursor.peek().kind == "string" else ".".join(cursor.name())


def _read_existing(scope: Scope, cursor: Cursor) -> GovernedTag:
    key = _read_key(scope, cursor)
    tag = scope.metastore.get(GovernedTag, key)
    if tag is None:
        raise SqlError("NOT_FOUND", f"The governed tag '{key}' does not exist.")
    return tag

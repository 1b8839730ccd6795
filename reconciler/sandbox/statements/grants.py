"""GRANT, REVOKE and SHOW GRANTS."""

from collections.abc import Mapping
from dataclasses import replace

from reconciler.sandbox.errors import SqlError
from reconciler.sandbox.privileges import (
    ALL_PRIVILEGES,
    OUTSIDE_ALL_PRIVILEGES,
    applicable_privileges,
    effective_grants,
)
from reconciler.sandbox.records import Securable
from reconciler.sandbox.result import Result
from reconciler.sandbox.scope import Scope
from reconciler.sandbox.securables import keywords_of
from reconciler.sandbox.sql.cursor import Cursor
from reconciler.sandbox.statements import unimplemented
from reconciler.sandbox.statements.objects import read_object

_OTHER_SECURABLES = (
    "METASTORE",
    "EXTERNAL LOCATION",
    "STORAGE CREDENTIAL",
    "SERVICE CREDENTIAL",
    "CONNECTION",
    "SHARE",
    "PROCEDURE",
    "ANY FILE",
)


def grant(scope: Scope, cursor: Cursor) -> None:
    privileges, securable, principal = _read_change(scope, cursor, "TO")
    held = securable.grants.get(principal, {})
    _store(scope, securable, principal, {**dict.fromkeys(privileges, scope.access.principal), **held})


def revoke(scope: Scope, cursor: Cursor) -> None:
    privileges, securable, principal = _read_change(scope, cursor, "FROM")
    held = securable.grants.get(principal, {})
    revoked = set(privileges)
    if ALL_PRIVILEGES in revoked:
        revoked |= held.keys() - OUTSIDE_ALL_PRIVILEGES
    _store(scope, securable, principal, {name: grantor for name, grantor in held.items() if name not in revoked})


def show(scope: Scope, cursor: Cursor) -> Result:
    principal = None if cursor.at("ON") else scope.metastore.principal(cursor.principal()).name
    securable = _read_securable(scope, cursor)
    asks_about_itself = principal == scope.access.principal and scope.access.sees(securable)
    if not asks_about_itself and not scope.access.sees_all_grants(securable):
        raise SqlError("PERMISSION_DENIED", f"User does not have MANAGE or READ METADATA on {securable.label}.")
    rows = [
        (each.principal, each.privilege.replace("_", " "), each.source.kind.upper(), each.source.key)
        for each in effective_grants(scope.metastore, securable)
        if principal in (None, each.principal)
    ]
    return Result(("principal", "actionType", "objectType", "objectKey"), sorted(rows), ("string",) * 4)


def _read_change(scope: Scope, cursor: Cursor, preposition: str) -> tuple[list[str], Securable, str]:
    privileges = cursor.separated(lambda: _read_privilege(cursor))
    securable = _read_securable(scope, cursor)
    cursor.expect(preposition)
    principal_name = cursor.principal()
    cursor.expect_end()
    scope.access.require_manage(securable)
    for privilege in privileges:
        if privilege not in applicable_privileges(securable):
            message = f"Privilege {privilege.replace('_', ' ')} is not applicable to {securable.label}."
            raise SqlError("PRIVILEGE_NOT_APPLICABLE_TO_ENTITY", message)
    return privileges, securable, scope.metastore.principal(principal_name).name


def _read_privilege(cursor: Cursor) -> str:
    words: list[str] = []
    while not words or not cursor.at(",", "ON"):
        if cursor.peek().kind != "word" or "_" in cursor.peek().value:
            raise cursor.error("a privilege, written with spaces, and then ON")
        words.append(cursor.take().value.upper())
    return "_".join(words)


def _read_securable(scope: Scope, cursor: Cursor) -> Securable:
    cursor.expect("ON")
    if cursor.at("STREAMING TABLE"):
        raise cursor.error("TABLE, which also stands for a streaming table")
    if not cursor.at(*(f"{keyword} ." for keyword in _OTHER_SECURABLES)):
        unimplemented.refuse(cursor, _OTHER_SECURABLES, "grants ON")
    keyword = None if cursor.peek(1)[:2] == ("symbol", ".") else cursor.accept(*keywords_of("GRANT"))
    return read_object(scope, cursor, keyword or "TABLE")


def _store(scope: Scope, securable: Securable, principal: str, privileges: Mapping[str, str]) -> None:
    grants = {name: held for name, held in {**securable.grants, principal: privileges}.items() if held}
    scope.metastore.put(replace(securable, grants=grants))

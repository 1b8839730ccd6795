"""CREATE VOLUME. A volume here is governed, and holds no files."""

from reconciler.sandbox.records import Volume
from reconciler.sandbox.scope import Scope
from reconciler.sandbox.sql.cursor import Cursor
from reconciler.sandbox.statements.objects import already_exists, claim_name, read_comment


def create(scope: Scope, cursor: Cursor, *, volume_type: str) -> None:
    if_not_exists = cursor.accept("IF NOT EXISTS")
    key = claim_name(scope, Volume, cursor.subject(), "CREATE_VOLUME")
    location = None
    if volume_type == "EXTERNAL":
        cursor.expect("LOCATION")
        location = cursor.string()
    caller, comment = scope.access.principal, read_comment(cursor)
    existing = scope.metastore.get(Volume, key)
    if existing is None:
        scope.metastore.put(Volume(key=key, owner=caller, created_by=caller, comment=comment, location=location))
    elif not if_not_exists:
        raise already_exists(existing)

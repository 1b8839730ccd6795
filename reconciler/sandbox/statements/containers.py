"""CREATE CATALOG, CREATE SCHEMA and USE."""

from reconciler.sandbox.records import Catalog, Schema, Securable
from reconciler.sandbox.scope import Scope
from reconciler.sandbox.sql.cursor import Cursor
from reconciler.sandbox.statements import unimplemented
from reconciler.sandbox.statements.objects import already_exists, claim_name, read_properties


def create_catalog(scope: Scope, cursor: Cursor) -> None:
    _create(scope, cursor, Catalog, "CREATE_CATALOG")


def create_schema(scope: Scope, cursor: Cursor) -> None:
    _create(scope, cursor, Schema, "CREATE_SCHEMA")


def use(scope: Scope, cursor: Cursor) -> None:
    container_type: type[Securable] = Catalog if cursor.accept("CATALOG", "SCHEMA", "DATABASE") == "CATALOG" else Schema
    container = scope.resolve(container_type, cursor.subject())
    scope.access.require(f"USE_{container.kind.upper()}", container)
    scope.namespace = container.parts


def _create(scope: Scope, cursor: Cursor, container_type: type[Securable], privilege: str) -> None:
    if_not_exists = cursor.accept("IF NOT EXISTS")
    key = claim_name(scope, container_type, cursor.subject(), privilege)
    comment = None
    while clause := cursor.accept("COMMENT", "MANAGED LOCATION", "WITH DBPROPERTIES"):
        if clause == "COMMENT":
            comment = cursor.string()
        elif clause == "MANAGED LOCATION":
            cursor.string()
        else:
            read_properties(cursor)
    unimplemented.refuse(
        cursor,
        ("DEFAULT COLLATION", "USING SHARE", "OPTIONS", "WITH PROPERTIES"),
        f"CREATE {container_type.kind.upper()} ...",
    )
    existing = scope.metastore.get(container_type, key)
    if existing is None:
        caller = scope.access.principal
        scope.metastore.put(container_type(key=key, owner=caller, created_by=caller, comment=comment))
    elif not if_not_exists:
        raise already_exists(existing)

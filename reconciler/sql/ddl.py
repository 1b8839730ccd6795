"""The statements, and parts of statements, that more than one module writes."""

from reconciler.model.functions import Definition
from reconciler.model.names import FullName
from reconciler.model.roles import Holding, RequiredPrivilege
from reconciler.model.securables import SECURABLES, ObjectType, TableType
from reconciler.sql.quoting import full_name, identifier, literal, privilege, securable


def create_function(name: FullName, definition: Definition, *, replace: bool) -> str:
    """The types and the body are SQL as the contract has it, checked there to be no more than that."""
    parameters = ", ".join(f"{identifier(each.name)} {each.type}" for each in definition.parameters)
    create = "CREATE OR REPLACE FUNCTION" if replace else "CREATE FUNCTION IF NOT EXISTS"
    comment = f" COMMENT {literal(definition.comment)}" if definition.comment else ""
    return f"{create} {full_name(name)}({parameters}) RETURNS {definition.returns}{comment} RETURN {definition.body}"


def grant_need(need: RequiredPrivilege, principal: str) -> str:
    """For an admin to run; never sent."""
    return f"GRANT {_privilege_on(need)} TO {identifier(principal)};"


def revoke_holding(holding: Holding) -> str:
    return f"REVOKE {_privilege_on(holding.what)} FROM {identifier(holding.principal)};"


def _privilege_on(need: RequiredPrivilege) -> str:
    return f"{privilege(need.privilege)} ON {securable(need.on)}"


def alter(name: FullName, object_type: ObjectType, column: str | None = None) -> str:
    """The start of an ALTER statement, in the form that this type of object takes."""
    # A view's columns are altered with ALTER TABLE; only the newest runtimes take ALTER VIEW there.
    as_table = object_type is TableType.FOREIGN or (object_type is TableType.VIEW and column is not None)
    keyword = (
        object_type.upper() if isinstance(object_type, TableType) and not as_table else SECURABLES[name.type].keyword
    )
    return f"ALTER {keyword} {full_name(name)}" + ("" if column is None else f" ALTER COLUMN {identifier(column)}")

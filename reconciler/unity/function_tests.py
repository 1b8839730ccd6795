"""The statements that set up and run a function's tests. They are for the sandbox, and never sent to a workspace."""

from reconciler.model.functions import Definition, FunctionTest
from reconciler.model.names import EVERYONE, FullName
from reconciler.sql.ddl import create_function
from reconciler.sql.quoting import full_name, identifier, literal


def define(name: FullName, definition: Definition) -> str:
    catalog, schema = map(full_name, name.parents)
    return (
        f"CREATE CATALOG IF NOT EXISTS {catalog}; CREATE SCHEMA IF NOT EXISTS {schema}; "
        f"GRANT USE CATALOG, USE SCHEMA, EXECUTE ON CATALOG {catalog} TO {identifier(EVERYONE)}; "
        + create_function(name, definition, replace=True)
    )


def add_user(user: str) -> str:
    return f"CREATE USER IF NOT EXISTS {identifier(user)}"


def is_member(group: str) -> str:
    return f"SELECT is_account_group_member({literal(group)})"


def join(user: str, group: str) -> str:
    return (
        f"CREATE GROUP IF NOT EXISTS {identifier(group)}; ALTER GROUP {identifier(group)} ADD USER {identifier(user)}"
    )


def leave(user: str, group: str) -> str:
    return f"ALTER GROUP {identifier(group)} REMOVE USER {identifier(user)}"


def call(name: FullName, definition: Definition, function_test: FunctionTest) -> str:
    """Gives the result, and whether it is the expected one."""
    *arguments, expected = (
        f"CAST({'NULL' if value is None else literal(value)} AS {data_type})"
        for value, data_type in zip((*function_test.arguments, function_test.expected), definition.types, strict=True)
    )
    result = f"{full_name(name)}({', '.join(arguments)})"
    return f"SELECT {result} AS result, {result} <=> {expected} AS is_expected"

"""The statements that set up and run a function's tests. They are for the sandbox, and never sent to a workspace."""

from collections.abc import Iterator

from reconciler.model.functions import Definition, Trial
from reconciler.model.names import EVERYONE, FullName, fold
from reconciler.unity.ddl import create_function
from reconciler.unity.sql import full_name, identifier, literal


def define(name: FullName, definition: Definition) -> str:
    catalog, schema = map(full_name, name.parents)
    return (
        f"CREATE CATALOG IF NOT EXISTS {catalog}; CREATE SCHEMA IF NOT EXISTS {schema}; "
        f"GRANT USE CATALOG, USE SCHEMA, EXECUTE ON CATALOG {catalog} TO {identifier(EVERYONE)}; "
        + create_function(name, definition, replace=True)
    )


def join(user: str, trial: Trial) -> Iterator[str]:
    yield f"CREATE USER IF NOT EXISTS {identifier(user)}"
    for group in (identifier(group) for group in trial.groups if fold(group) != EVERYONE):
        yield f"CREATE GROUP IF NOT EXISTS {group}; ALTER GROUP {group} ADD USER {identifier(user)}"


def leave(user: str, trial: Trial) -> Iterator[str]:
    for group in (identifier(group) for group in trial.groups if fold(group) != EVERYONE):
        yield f"ALTER GROUP {group} REMOVE USER {identifier(user)}"


def call(name: FullName, definition: Definition, trial: Trial) -> str:
    """Gives the result, and whether it is the expected one."""
    *arguments, expected = (
        f"CAST({'NULL' if value is None else literal(value)} AS {data_type})"
        for value, data_type in zip((*trial.arguments, trial.expected), definition.types, strict=True)
    )
    result = f"{full_name(name)}({', '.join(arguments)})"
    return f"SELECT {result} AS result, {result} <=> {expected} AS is_expected"

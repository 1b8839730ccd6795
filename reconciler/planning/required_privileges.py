"""Which privileges a change takes, and which a role should and should not have."""

from collections.abc import Iterable, Iterator

from reconciler.model.changes import Change, Kind
from reconciler.model.contract import Contract, Environment
from reconciler.model.names import FullName
from reconciler.model.policies import Policy
from reconciler.model.privileges import (
    ALL_PRIVILEGES,
    APPLY_TAG,
    BROWSE,
    CREATE_FUNCTION,
    EXECUTE,
    MANAGE,
    MODIFY,
    READ_METADATA,
    SELECT,
    TO_USE,
    USE_SCHEMA,
)
from reconciler.model.roles import OWNERSHIP, RequiredPrivilege, Role
from reconciler.model.securables import ObjectType, SecurableType
from reconciler.model.state import Binding

# Reading and writing data, and making and running functions, are kept as narrow as outlasting an object allows.
_GRANTED_ON_SCHEMAS = (SELECT, MODIFY, EXECUTE, CREATE_FUNCTION, "CREATE_TABLE", USE_SCHEMA)


def of_change(change: Change, object_type: ObjectType) -> tuple[RequiredPrivilege, ...]:
    function = change.after.function if isinstance(change.after, Binding | Policy) else None
    return _to_write(change.kind, change.securable, object_type, [function] if function else [])


def of_contract(contract: Contract, object_type: ObjectType) -> dict[Kind, tuple[RequiredPrivilege, ...]]:
    """What it takes to write each kind that the contract declares."""
    return {
        kind: _to_write(kind, contract.name, object_type, functions)
        for kind, functions in declared_kinds(contract).items()
    }


def perhaps_select(kind: Kind, name: FullName) -> RequiredPrivilege | None:
    """The sources disagree on whether these take SELECT."""
    return (
        RequiredPrivilege(SELECT, name)
        if name.is_table and kind in (Kind.COMMENT, Kind.MASK, Kind.ROW_FILTER)
        else None
    )


def of_role(role: Role, environment: Environment) -> frozenset[str]:
    """What the set-up guide gives it, on a catalog or a schema."""
    writes_comments = {MODIFY, SELECT} if not environment.comments_elevated else set()
    more = {
        Role.READER: set(),
        Role.PLANNER: {MANAGE, SELECT, EXECUTE},
        Role.STANDARD: {APPLY_TAG, *writes_comments},
        Role.ELEVATED: {APPLY_TAG, MODIFY, SELECT, MANAGE, EXECUTE, CREATE_FUNCTION},
    }
    return TO_USE | {READ_METADATA, BROWSE} | more[role]


def is_for(role: Role, kind: Kind, object_type: ObjectType, environment: Environment) -> bool:
    if role is Role.STANDARD and kind is Kind.COMMENT:
        return object_type is SecurableType.TABLE and not environment.comments_elevated
    return role is Role.ELEVATED or (role is Role.STANDARD and kind is Kind.TAG and not environment.tags_elevated)


def too_much_for(role: Role, environment: Environment) -> Iterator[str]:
    """The elevated role may own, because a view's comments take that."""
    yield ALL_PRIVILEGES
    yield from sorted({SELECT, MODIFY, MANAGE, APPLY_TAG} - of_role(role, environment))
    if role in (Role.READER, Role.STANDARD):
        yield OWNERSHIP


def widened(need: RequiredPrivilege) -> RequiredPrivilege:
    """Where to grant it, so that it outlasts a table or function that is made again."""
    if need.privilege == OWNERSHIP:
        return need
    return need.on_parent(2 if need.privilege in _GRANTED_ON_SCHEMAS else 1)


def _to_write(
    kind: Kind, name: FullName, object_type: ObjectType, functions: Iterable[FullName]
) -> tuple[RequiredPrivilege, ...]:
    privilege = APPLY_TAG if kind is Kind.TAG else MANAGE
    if kind is Kind.COMMENT and name.type is SecurableType.TABLE:
        privilege = MODIFY if object_type is SecurableType.TABLE else OWNERSHIP
    if kind is Kind.CONSTRAINT:  # NOT NULL is an ALTER COLUMN, and the rows are counted first
        return RequiredPrivilege(MANAGE, name), RequiredPrivilege(MODIFY, name), RequiredPrivilege(SELECT, name)
    to_create = (
        [RequiredPrivilege(CREATE_FUNCTION, name.parents[-1]), RequiredPrivilege(EXECUTE, name)]
        if kind is Kind.FUNCTION
        else []
    )
    return (
        RequiredPrivilege(privilege, name),
        *to_create,
        *(RequiredPrivilege(EXECUTE, function) for function in functions),
    )


def declared_kinds(contract: Contract) -> dict[Kind, list[FullName]]:
    """Each kind that may be written, with the functions that it binds."""
    annotations, access = contract.annotations, contract.access
    present = {Kind.COMMENT: bool(annotations.comments), Kind.TAG: bool(annotations.tags)}
    present[Kind.CONSTRAINT] = bool(contract.quality and contract.quality.constraints)
    bound: list[tuple[Kind, Binding | Policy | None]] = []
    if access is not None and access.enforced:
        present |= {
            Kind.GRANT: access.manages_grants,
            Kind.OWNER: bool(access.owner),
            Kind.FUNCTION: bool(contract.function),
        }
        bound += [(Kind.MASK if column else Kind.ROW_FILTER, found.value) for column, found in contract.protections()]
        bound += [(Kind.POLICY, found.value) for found in access.policies.values()]
    declared: dict[Kind, list[FullName]] = {kind: [] for kind, is_there in present.items() if is_there}
    for kind, value in bound:
        declared.setdefault(kind, []).extend([value.function] if value and value.function else [])
    return declared

"""Which privileges a change takes, and which a role should and should not have."""

from collections.abc import Iterable, Iterator

from reconciler.model.changes import Change, Kind
from reconciler.model.contract import Environment, TableContract
from reconciler.model.names import FullName
from reconciler.model.privileges import ALL_PRIVILEGES, APPLY_TAG, MANAGE, MODIFY, SELECT
from reconciler.model.rights import OWNERSHIP, Need, Role
from reconciler.model.state import Binding, TableType


def of_change(change: Change, table_type: TableType) -> tuple[Need, ...]:
    functions = [change.after.function] if isinstance(change.after, Binding) else []
    return _to_write(change.kind, change.securable, table_type, functions)


def of_contract(contract: TableContract, table_type: TableType) -> dict[Kind, tuple[Need, ...]]:
    """What it takes to write each kind that the contract declares."""
    return {
        kind: _to_write(kind, contract.name, table_type, functions) for kind, functions in _declared(contract).items()
    }


def is_for(role: Role, kind: Kind, table_type: TableType, environment: Environment) -> bool:
    if role is Role.STANDARD and kind is Kind.COMMENT:
        return table_type is TableType.TABLE and not environment.comments_elevated
    return role is Role.ELEVATED or (role is Role.STANDARD and kind is Kind.TAG)


def too_much_for(role: Role, environment: Environment) -> Iterator[str]:
    """No role reads data. The elevated one may own, because a view's comments take that."""
    yield from (SELECT, ALL_PRIVILEGES)
    if role is not Role.ELEVATED:
        yield from (MANAGE, OWNERSHIP)
    if role is Role.READER:
        yield APPLY_TAG
    if role is Role.READER or (role is Role.STANDARD and environment.comments_elevated):
        yield MODIFY


def widened(need: Need) -> Need:
    """Where to grant it, so that it outlasts a table or function that is made again."""
    if need.privilege == OWNERSHIP:
        return need
    # Writing data and running functions are kept as narrow as that allows.
    return need.on_parent(2 if need.privilege in (MODIFY, SELECT, "EXECUTE", "CREATE_TABLE", "USE_SCHEMA") else 1)


def _to_write(kind: Kind, name: FullName, table_type: TableType, functions: Iterable[FullName]) -> tuple[Need, ...]:
    privilege = APPLY_TAG if kind is Kind.TAG else MANAGE
    if kind is Kind.COMMENT:
        privilege = MODIFY if table_type is TableType.TABLE else OWNERSHIP
    return Need(privilege, "table", name), *(Need("EXECUTE", "function", function) for function in functions)


def _declared(contract: TableContract) -> dict[Kind, list[FullName]]:
    """Each kind that may be written, with the functions that it binds."""
    annotations, access = contract.annotations, contract.access
    writes_access = access is not None and access.enforced
    present = {
        Kind.COMMENT: bool(annotations.comments),
        Kind.TAG: bool(annotations.tags),
        Kind.GRANT: writes_access and access is not None and access.manages_grants,
    }
    declared: dict[Kind, list[FullName]] = {kind: [] for kind, is_there in present.items() if is_there}
    for column, (binding, _) in contract.protections() if writes_access else ():
        functions = declared.setdefault(Kind.ROW_FILTER if column is None else Kind.MASK, [])
        functions += [binding.function] if binding else []
    return declared

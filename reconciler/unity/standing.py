"""What the caller is to the objects whose owner may change."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from reconciler.model.contract import Contract
from reconciler.model.names import FullName, fold
from reconciler.model.privileges import CREATE_FUNCTION, MANAGE
from reconciler.model.roles import RequiredPrivilege
from reconciler.model.securables import RUN_AS_OWNER
from reconciler.model.state import LiveState
from reconciler.unity.caller_privileges import CallerPrivileges
from reconciler.unity.errors import UnityError
from reconciler.unity.visibility import Visibility


def with_standing(
    live: LiveState, contracts: Sequence[Contract], visibility: Visibility, caller_privileges: CallerPrivileges
) -> LiveState:
    """Where an owner may change: which of the owners, present and declared, are the caller, and what it manages."""
    moving: dict[FullName, set[str]] = {}
    for contract in contracts:
        actual, old = live.objects.get(contract.name), live.owners.get(contract.name, "")
        new = (contract.access and contract.access.owner and contract.access.owner.value) or old
        if fold(old) != fold(new) or (contract.function and (actual and actual.definition) != contract.function.value):
            moving[contract.name] = {old, new}
    if not moving:
        return live

    def manages(name: FullName) -> bool:
        need = (
            RequiredPrivilege(CREATE_FUNCTION, name.parents[-1])
            if name in live.missing
            else RequiredPrivilege(MANAGE, name)
        )
        return not caller_privileges.lacking(need, live.owners)

    with suppress(UnityError):
        return replace(
            live,
            caller=live.caller
            | {fold(name) for names in moving.values() for name in names if visibility.is_caller(name)},
            caller_is_admin=caller_privileges.is_metastore_admin(),
            caller_manages=frozenset(n for n in moving if live.type_of(n) in RUN_AS_OWNER and manages(n)),
        )
    return live

"""Looks up what contracts refer to: functions, principals and governed tags. A look-up that fails proves nothing."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from reconciler.model.contract import TableContract
from reconciler.model.names import EVERYONE, FullName, fold
from reconciler.model.state import Absent, LiveTable, Signature
from reconciler.unity.errors import NotFoundError, UnityError
from reconciler.unity.information_schema import Query, count_parameters
from reconciler.unity.parallel import each
from reconciler.unity.rest import Rest


def functions(rest: Rest, query: Query, contracts: Sequence[TableContract]) -> dict[FullName, Signature | Absent]:
    names = {binding.function for contract in contracts for _, (binding, _) in contract.protections() if binding}
    found: dict[FullName, Signature | Absent] = {}
    for name, answer in each(rest.signature, sorted(names)).items():
        absence = Absent.MISSING if isinstance(answer, NotFoundError) else Absent.HIDDEN
        found[name] = answer if isinstance(answer, Signature) else absence
    # REST takes EXECUTE, which a caller that only reads does not have.
    hidden = [name for name, answer in found.items() if answer is Absent.HIDDEN]
    for catalog in sorted({name.catalog for name in hidden}):
        with suppress(UnityError):
            counts = count_parameters(query, catalog, [name for name in hidden if name.catalog == catalog])
            found |= {name: Signature(required=0, accepted=count, returns=None) for name, count in counts.items()}
    return found


def governed_tags(rest: Rest) -> Mapping[str, frozenset[str]] | None:
    try:
        return rest.governed_tags()
    except UnityError:
        return None


def unknown_principals(
    rest: Rest, contracts: Sequence[TableContract], tables: Iterable[LiveTable]
) -> dict[str, str | None]:
    """Whoever already holds a grant exists, so only the others are looked up."""
    known = {fold(grant.principal) for table in tables for grant in table.grants or ()} | {EVERYONE}
    declared = {
        grant.principal
        for contract in contracts
        if contract.access
        for grant in (*(contract.access.grants or ()), *contract.access.removed_grants)
        if fold(grant.principal) not in known
    }
    unknown = [name for name, found in each(rest.knows_principal, sorted(declared)).items() if found is False]
    return {
        fold(name): found if isinstance(found, str) else None
        for name, found in each(rest.application_id, unknown).items()
    }

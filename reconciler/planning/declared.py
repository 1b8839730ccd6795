"""Everything that contracts declare, as changes, with no catalog to compare against."""

from collections.abc import Sequence
from datetime import date

from reconciler.model.changes import Change
from reconciler.model.contract import Access, Environment, TableContract
from reconciler.model.names import FullName, fold
from reconciler.model.state import Binding, Grant, LiveState, LiveTable
from reconciler.planning.compare import compare

_ANY_BINDING = Binding(FullName("", "", ""))


def declared_changes(contracts: Sequence[TableContract], environment: Environment, today: date) -> tuple[Change, ...]:
    live = LiveState({contract.name: _opposite_of(contract, today) for contract in contracts})
    return compare(contracts, live, environment, today).enforced


def _opposite_of(contract: TableContract, today: date) -> LiveTable:
    """A table that has all the columns, nothing that is declared, and everything that is to be removed."""
    annotations, access = contract.annotations, contract.access or Access(contract.source)
    bound = [name for _, (binding, _) in contract.protections() if binding for name in binding.columns]
    described = [declared.value or column for column, declared in annotations.columns.items()]
    unwanted = [*access.removed_grants, *(grant for grant in access.grants or () if grant.expired(today))]
    wanted = {grant.identity for grant in access.grants or () if not grant.expired(today)}
    return LiveTable(
        contract.name,
        columns={fold(name): name for name in (*access.masks, *bound, *described)},
        comments={column: "any" for column, declared in annotations.comments.items() if declared.value is None},
        tags={tag: "" for tag, declared in annotations.tags.items() if declared.value is None},
        masks={column: _ANY_BINDING for column, declared in access.masks.items() if declared.value is None},
        row_filter=_ANY_BINDING if access.row_filter and access.row_filter.value is None else None,
        grants=tuple(Grant(grant.principal, grant.privilege) for grant in unwanted if grant.identity not in wanted),
    )

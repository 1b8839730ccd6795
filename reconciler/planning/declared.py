"""Everything that contracts declare, as changes, with no catalog to compare against."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from reconciler import kinds
from reconciler.model.changes import Change, Kind
from reconciler.model.contract import Access, Contract, Environment
from reconciler.model.functions import Definition, in_waves
from reconciler.model.names import FullName, fold
from reconciler.model.quality import Quality
from reconciler.model.state import LiveObject, LiveState
from reconciler.planning.compare import compare


def declared_changes(contracts: Sequence[Contract], environment: Environment, now: datetime) -> tuple[Change, ...]:
    live = LiveState({contract.name: _opposite_of(contract, now) for contract in contracts})
    borrowed = {contract.name for contract in contracts if contract.grants_only}
    compared = compare(contracts, live, environment, now)
    changes = (change for change in compared.enforced if change.kind is Kind.GRANT or change.securable not in borrowed)
    # A function may be there already, so it is written as a replacement.
    return tuple(replace(change, before=change.after) if change.kind is Kind.FUNCTION else change for change in changes)


def in_script_order(changes: Mapping[FullName, Sequence[Change]]) -> list[FullName]:
    """Functions before what runs them, and a parent's grants after the masks beneath it."""
    bodies = {name: c.after.body for name, own in changes.items() for c in own if isinstance(c.after, Definition)}
    others = sorted(changes.keys() - bodies.keys(), key=lambda name: (-len(name.path), name))
    return [*(name for wave in in_waves(bodies) for name in wave), *others]


def _opposite_of(contract: Contract, now: datetime) -> LiveObject:
    """An object that has all the columns, nothing that is declared, and everything that is to be removed."""
    annotations, access = contract.annotations, contract.access or Access(contract.source)
    bound = [name for _, (binding, _) in contract.protections() if binding for name in binding.columns]
    described = [declared.value or column for column, declared in annotations.columns.items()]
    quality = contract.quality or Quality()
    columns = {fold(name): name for name in (*access.masks, *bound, *quality.needed.values(), *described)}
    actual = LiveObject(contract.name, contract.name.type, columns)
    for module in kinds.MODULES:
        actual = module.opposite(contract, actual, now)
    return actual

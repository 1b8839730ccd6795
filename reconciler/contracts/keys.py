"""Keeps the names of primary and foreign keys apart, since they are unique in a schema and not only in a table."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from reconciler.contracts.problems import Problems
from reconciler.model import codes
from reconciler.model.contract import Contract
from reconciler.model.names import FullName
from reconciler.model.quality import Key, constraint_name, hashed_name


def with_distinct_keys(
    objects: Mapping[FullName, Contract], elsewhere: Mapping[FullName, Contract], problems: Problems
) -> dict[FullName, Contract]:
    """Those of `objects` that change: `t` (a_b) and `t_a` (b) would both have `t_a_b_fk`."""
    claims: defaultdict[tuple[str, ...], list[tuple[FullName, Key]]] = defaultdict(list)
    for table, contract in {**elsewhere, **objects}.items():
        for key in contract.quality.keys if contract.quality and contract.quality.constraints else ():
            claims[*table.path[:2], key.name or constraint_name(*key.words(table))].append((table, key))
    changed: dict[FullName, Contract] = {}
    for (*_, name), rivals in claims.items():
        for table, key in rivals:
            other = next((each for at, each in rivals if each is not key and (at != table or each != key)), None)
            if other is None or table not in objects:
                continue
            if key.name:
                message = f"The key at {other.source} is also called '{name}'."
                problems.error(codes.BAD_RULE, key.source, message, "Give each key in a schema a name of its own.")
            elif key.parent and len({hashed_name(*each.words(at)) for at, each in rivals}) > 1:
                changed[table] = _with_hashed(changed.get(table, objects[table]), key)
    return changed


def _with_hashed(contract: Contract, key: Key) -> Contract:
    assert contract.quality is not None
    renamed = replace(key, name=hashed_name(*key.words(contract.name)))
    keys = tuple(renamed if each is key else each for each in contract.quality.foreign_keys)
    return replace(contract, quality=replace(contract.quality, foreign_keys=keys))

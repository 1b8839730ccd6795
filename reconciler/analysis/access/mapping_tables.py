"""A mask or filter that consults a table shows data to whomever that table's writers choose."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from reconciler.analysis.access.exposure import State
from reconciler.analysis.sql.conditions import asks_who
from reconciler.model.contract import Contract
from reconciler.model.function_bodies import read_by
from reconciler.model.names import FullName
from reconciler.model.sql_text import parsed
from reconciler.model.state import LiveState
from reconciler.planning.projection import with_declared_functions


@dataclass(frozen=True, slots=True)
class Consulting:
    # For each protected table, its mapping tables, each with the masked columns. None is the rows, or a view's SQL.
    of: dict[FullName, dict[FullName, set[str | None]]] = field(default_factory=dict)
    by: dict[FullName, set[FullName]] = field(default_factory=dict)  # the reverse


def tables_consulted(function: FullName, live: LiveState) -> set[FullName]:
    """By itself and by all that it calls, as far as their text is known."""
    return {table for each in live.functions_behind(function).values() if each for table in read_by(each.body) or ()}


def consulting(states: Iterable[State], contracts: Mapping[FullName, Contract]) -> Consulting:
    found = Consulting()
    for state in states:
        live = with_declared_functions(state.live, contracts.values())
        tables = {name: own for name in live.objects if not name.is_table and (own := tables_consulted(name, live))}
        for name, actual in state.live.objects.items():
            asked: list[tuple[str | None, set[FullName]]] = []
            if name.is_table and not actual.functions().isdisjoint(tables):
                protections = (each for own in state.masking(name).protections.values() for each in own)
                asked += ((each.column, tables.get(each.binding.function, set())) for each in protections)
            if view := live.views.get(name) if actual.has_query else None:
                bodies = (
                    (f, each.body)
                    for f in view.functions & tables.keys()
                    for each in live.functions_behind(f).values()
                    if each
                )
                asked += ((None, tables[function]) for function, body in bodies if _asks_who(body))
                asked += [(None, query.consulted)] if _asks_who(view.query) and (query := state.query(name)) else []
            for column, own in asked:
                for table in (own | state.lineage.beneath(own)) & state.live.objects.keys():
                    if table.is_table and table != name:
                        found.of.setdefault(name, {}).setdefault(table, set()).add(column)
                        found.by.setdefault(table, set()).add(name)
    return found


def _asks_who(text: str | None) -> bool:
    tree = parsed(text) if text else None
    return tree is not None and any(map(asks_who, tree.walk()))

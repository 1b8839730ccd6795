"""A mask or filter that consults a table shows data to whomever that table's writers choose."""

from collections.abc import Iterable, Iterator

from reconciler.analysis.access.exposure import State
from reconciler.analysis.sql.conditions import asks_who
from reconciler.model.contract import Contract
from reconciler.model.function_bodies import read_by
from reconciler.model.names import FullName
from reconciler.model.sql_text import parsed
from reconciler.model.state import LiveState
from reconciler.planning.projection import with_declared_functions

# For each protected table, its mapping tables, each with the masked columns. None is the rows, or a view's SQL.
Consulted = dict[FullName, dict[FullName, set[str | None]]]


def tables_consulted(function: FullName, live: LiveState) -> set[FullName]:
    """By itself and by all that it calls, as far as their text is known."""
    return {table for each in live.functions_behind(function).values() if each for table in read_by(each.body) or ()}


def consulted_in(state: State, contracts: Iterable[Contract]) -> Consulted:
    live, found = with_declared_functions(state.live, contracts), Consulted()
    tables = {name: own for name in live.objects if not name.is_table and (own := tables_consulted(name, live))}

    def asked_by(name: FullName) -> Iterator[tuple[str | None, set[FullName]]]:
        if not live.objects[name].functions().isdisjoint(tables):
            for protection in (each for own in state.masking(name).protections.values() for each in own):
                yield protection.column, tables.get(protection.binding.function, set())
        view = live.views.get(name)
        # In a view, a look-up that does not ask who is reading only fetches data.
        for function in view.functions & tables.keys() if view else ():
            if any(_asks_who(each.body) for each in live.functions_behind(function).values() if each):
                yield None, tables[function]
        if view and _asks_who(view.query) and (query := state.query(name)):
            yield None, query.consulted

    for name in (name for name in state.live.objects if name.is_table):
        for column, own in asked_by(name):
            for table in (own | state.lineage.beneath(own)) & state.live.objects.keys() - {name}:
                if table.is_table:
                    found.setdefault(name, {}).setdefault(table, set()).add(column)
    return found


def _asks_who(text: str | None) -> bool:
    tree = parsed(text) if text else None
    return tree is not None and any(map(asks_who, tree.walk()))

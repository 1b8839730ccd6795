"""A mask or filter that consults a table shows data to whomever that table's writers choose."""

from collections.abc import Iterable, Iterator

from reconciler.analysis.access.exposure import State
from reconciler.model.contract import Contract
from reconciler.model.lineage import tables_consulted
from reconciler.model.names import FullName
from reconciler.planning.projection import with_declared_functions

# For each protected table, its mapping tables, each with the masked columns. None is the rows, or a view's SQL.
Consulted = dict[FullName, dict[FullName, set[str | None]]]


def consulted_in(state: State, contracts: Iterable[Contract]) -> Consulted:
    live, found = with_declared_functions(state.live, contracts), Consulted()
    tables = {name: own for name in live.objects if not name.is_table and (own := tables_consulted(name, live))}

    def asked_by(name: FullName) -> Iterator[tuple[str | None, set[FullName]]]:
        if not live.objects[name].functions().isdisjoint(tables):
            for protection in (each for own in state.masking(name).protections.values() for each in own):
                yield protection.column, tables.get(protection.binding.function, set())
        if state.query(name) and state.depends_on_reader(name):
            yield None, state.lineage.beneath([name])

    for name in (name for name in state.live.objects if name.is_table):
        for column, own in asked_by(name):
            for table in (own | state.lineage.beneath(own)) & state.live.objects.keys() - {name}:
                if table.is_table:
                    found.setdefault(name, {}).setdefault(table, set()).add(column)
    return found

"""Which views show which tables, as far as that was read."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from reconciler.model.function_bodies import read_by
from reconciler.model.names import FullName
from reconciler.model.state import LiveState
from reconciler.model.views import View, holds_no_pii


def tables_consulted(function: FullName, live: LiveState) -> set[FullName]:
    """By itself and by all that it calls, as far as their text is known."""
    return {table for each in live.functions_behind(function).values() if each for table in read_by(each.body) or ()}


def tables_read_by(function: FullName, live: LiveState) -> frozenset[FullName] | None:
    """By itself and by all that it calls. None if they may be any."""
    found: set[FullName] = set()
    for name, definition in live.functions_behind(function).items():
        if name in live.unread_functions and definition is None:
            return None
        tables = read_by(definition.body) if definition and live.objects[name].is_sql else frozenset[FullName]()
        if tables is None:
            return None
        found |= tables
    return frozenset(table for table in found if not holds_no_pii(table))


class Lineage:
    def __init__(self, live: LiveState) -> None:
        self._sources: dict[FullName, set[FullName]] = {}
        self._readers: defaultdict[FullName, set[FullName]] = defaultdict(set)
        self._views_in: defaultdict[FullName, set[FullName]] = defaultdict(set)
        opaque = set()
        views = {name: View() for name, actual in live.objects.items() if actual.has_query} | dict(live.views)
        for name, view in views.items():
            functions = {each for function in view.functions for each in live.functions_behind(function)}
            tables = [view.tables, *(tables_read_by(function, live) for function in view.functions)]
            self._sources[name] = functions.union(*filter(None, tables))
            for source in self._sources[name]:
                for place in source.with_parents:
                    self._readers[place].add(name)
            for place in name.with_parents:
                self._views_in[place].add(name)
            # A source that could not be read may be a view.
            is_cut_off = any(source in live.unread_sources for source in self._sources[name])
            opaque |= {name} if None in tables or is_cut_off else set()
        self.unknown = opaque | self.above(opaque)  # the views that may show any table

    def views_in(self, places: Iterable[FullName]) -> set[FullName]:
        """The views among them, and inside them."""
        return {view for place in places for view in self._views_in.get(place, ())}

    def beneath(self, views: Iterable[FullName]) -> set[FullName]:
        """The tables, views and functions that they are known to read, at any depth."""
        return _closure(views, lambda name: self._sources.get(name, ()))

    def above(self, places: Iterable[FullName]) -> set[FullName]:
        """The views that are known to read those objects, or anything inside them, at any depth."""
        return _closure(places, lambda name: self._readers.get(name, ()))


def _closure(start: Iterable[FullName], step: Callable[[FullName], Iterable[FullName]]) -> set[FullName]:
    found: set[FullName] = set()
    pending = list(start)
    while pending:
        new = set(step(pending.pop())) - found
        found |= new
        pending += new
    return found

"""What a mask's or a filter's body plainly does for a caller. Anything else is unknown."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from reconciler.analysis.sql.calls import inlined, with_constants
from reconciler.analysis.sql.conditions import TRUE, Case, groups_in, reference, telling_rows
from reconciler.analysis.sql.flows import (
    MOST_CHARACTERS,
    UNSEEN_DATA,
    WHO,
    Field,
    Flow,
    Flows,
    Shows,
    Tracer,
    at_most,
    fields_at,
    merged,
)
from reconciler.analysis.sql.samples import Form
from reconciler.model.constants import Constants
from reconciler.model.functions import Definition
from reconciler.model.names import EVERYONE, PROJECT, FullName, fold
from reconciler.model.protection import Protection
from reconciler.model.sql_text import parsed
from reconciler.model.state import LiveState
from reconciler.model.types import FieldPath, leaves

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

IsIn = Callable[[str], bool | None]  # None if that is not known
Memberships = tuple[tuple[str, bool | None], ...]


def memberships(groups: Iterable[str], is_in: IsIn) -> Memberships:
    """All that some SQL can tell callers apart by, so thousands of them share an answer."""
    return tuple((group, is_in(group)) for group in groups)


def only_in(*groups: str) -> IsIn:
    return lambda group: group in groups or group == EVERYONE


def sql_behind(function: FullName, live: LiveState) -> dict[FullName, Definition]:
    """Itself and all that it calls, as far as they are SQL that was read."""
    return {name: each for name, each in live.functions_behind(function).items() if each and live.objects[name].is_sql}


def body_of(protection: Protection, live: LiveState) -> "Body | None":
    function, is_mask = protection.binding.function, protection.column is not None
    constants = tuple((at + is_mask, each) for at, each in protection.binding.constants)
    definitions = sql_behind(function, live)
    own = definitions.pop(function, None)
    return _body(own, frozenset(definitions.items()), constants) if own else None


@lru_cache(maxsize=4096)
def _body(definition: Definition, callees: frozenset[tuple[FullName, Definition]], constants: Constants) -> "Body":
    return Body(definition, dict(callees), constants)


class Body:
    """A function's expression, with those of the functions that it calls. Its parameters are its columns."""

    def __init__(
        self, definition: Definition, callees: Mapping[FullName, Definition] | None = None, constants: Constants = ()
    ) -> None:
        self.parameters = definition.parameters
        self.open_parameters = len(self.parameters)  # those that no constant has filled
        self._tree = None
        with suppress(RecursionError):
            if tree := parsed(definition.body):
                tree, filled = with_constants(tree.copy(), self.parameters, constants)
                self.open_parameters -= filled
                self._tree = inlined(tree, callees or {})
        self.groups = groups_in(self._tree)
        self._leaves = {fold(name): [(fold(name), *leaf) for leaf in leaves(kind)] for name, kind in self.parameters}
        self._flows = lru_cache(maxsize=None)(self._trace)
        self._denies_some = lru_cache(maxsize=None)(self._find_denied_row)

    def shows(self, is_in: IsIn, field: FieldPath = (), form: Form = Form.ANY) -> Shows:
        """As a mask: of its first argument, or of one field of it."""
        flows = self._flows(memberships(self.groups, is_in), form)
        if flows is None:
            return Shows.UNKNOWN
        value = fold(self.parameters[0].name)
        asked = fields_at(PROJECT, self._leaves[value], (value, *field))
        shown = Shows.NOTHING
        for source, (shows, characters, _) in flows.items():
            if source in asked:
                is_in_doubt = shows is Shows.TELLS or characters > MOST_CHARACTERS
                shown = max(shown, min(shows, asked[source].shows), Shows.UNKNOWN if is_in_doubt else shown)
            elif source != WHO and source.path[:1] != (value,) and shows > Shows.TELLS:
                shown = max(shown, Shows.UNKNOWN)  # another column's raw value may stand in for it
        return shown

    def borrows(self, is_in: IsIn, passed: int) -> dict[int | None, Shows]:
        """As a mask: what it shows of each further argument, by position. None is the tables that it reads."""
        flows, names = self._flows(memberships(self.groups, is_in), Form.ANY), list(self._leaves)
        if flows is None:
            return dict.fromkeys((None, *range(len(names) - 1)), Shows.UNKNOWN)
        found: dict[int | None, Shows] = {}
        for source, flow in flows.items():
            if source != WHO and source.path[:1] != (names[0],) and flow.shows > Shows.TELLS:
                at = names.index(source.path[0]) - 1 if source.path else None
                found[at] = max(flow.shows, found.get(at, flow.shows))
        # Constants that were not listed may have moved an argument to a later parameter.
        unlisted = len(names) - 1 - passed
        for at in range(passed):
            if at not in found and any(at + step in found for step in range(1, unlisted + 1)):
                found[at] = Shows.UNKNOWN
        return found

    @cached_property
    def alters(self) -> bool:
        """As a mask: whether it may show someone a value in another form."""
        flows = self._flows(memberships(self.groups, lambda _: None), Form.ANY) or {}
        return any(flow.is_altered and flow.shows > Shows.TELLS for flow in flows.values())

    def passes_all(self, is_in: IsIn) -> bool:
        with suppress(RecursionError):
            return Case(dict(memberships(self.groups, is_in)), {}).outcomes(self._tree) == TRUE
        return False

    def denies_some(self, is_in: IsIn, *, any_row: bool = True) -> bool:
        """Whether there is a row that the caller is denied, however all that is unknown turns out."""
        return self._denies_some(memberships(self.groups, is_in), any_row)

    def column(self, names: FieldPath, path: FieldPath, tracer: Tracer) -> Flows:
        own = self._leaves.get(names[0])
        return fields_at(PROJECT, own, (*names, *path)) if own else self.star()

    def query(self, node: "Expr", path: FieldPath, tracer: Tracer) -> Flows:
        """It may look the value up."""
        named = {name for each in node.walk() for name in reference(each) or ()} & self._leaves.keys()
        used = merged(self.column((name,), (), tracer) for name in named)
        return at_most(Shows.UNKNOWN, used) | dict.fromkeys((UNSEEN_DATA, WHO), Flow(Shows.UNKNOWN))

    def call(self, name: tuple[str, ...]) -> Flows:
        return {UNSEEN_DATA: Flow(Shows.UNKNOWN)}

    def star(self) -> Flows:
        return {Field(PROJECT, leaf): Flow(Shows.UNKNOWN) for own in self._leaves.values() for leaf in own}

    def _trace(self, groups: Memberships, form: Form) -> Flows | None:
        with suppress(RecursionError):
            return Tracer(self, dict(groups), form).flows(self._tree) if self._tree and self.parameters else None
        return None

    def _find_denied_row(self, groups: Memberships, any_row: bool) -> bool:
        with suppress(RecursionError):
            rows = telling_rows(self._tree, self.parameters if any_row else ()) if self._tree else ()
            return any(True not in Case(dict(groups), row).outcomes(self._tree) for row in rows)
        return False

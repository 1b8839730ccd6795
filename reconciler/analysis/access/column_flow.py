"""Where one column flows, and who sees it there."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from reconciler.analysis.access.diff import access_today
from reconciler.analysis.access.states import PiiClass, Transition
from reconciler.analysis.sql.flows import Field
from reconciler.model.access import Ability, Cohort, ColumnFlow
from reconciler.model.names import FullName
from reconciler.model.tags import SENSITIVITIES
from reconciler.model.types import FieldPath

_Column = tuple[FullName, str]


@dataclass(frozen=True)
class _Followed(Transition):
    """As if those fields were the only PII, so that an entry says who sees them."""

    followed: Mapping[Field, PiiClass] = field(default_factory=dict)

    def classes(self, name: FullName) -> Mapping[Field, PiiClass]:
        return {each: pii for each, pii in self.followed.items() if each.table == name}


def flow_of(transition: Transition, table: FullName, path: FieldPath, principal: str | None) -> list[ColumnFlow]:
    """One tree, or one for each field of a struct whose fields differ. Empty if there is no such column."""
    state = transition.after
    fields = [
        Field(table, each) for each in state.fields(table) if each[: len(path)] == path or each == (".".join(path),)
    ]
    classes = {each: PiiClass(SENSITIVITIES[0], transition.form(each)) for each in fields}
    followed = _Followed(state, state, transition.contracts, classes)
    names = sorted({table, *state.lineage.above([table])} & state.live.objects.keys())
    columns = {
        each: (name, label) for name in names for label, own in followed.pii_columns(name).items() for each in own
    }
    into: defaultdict[_Column, dict[_Column, None]] = defaultdict(dict)
    for each, column in columns.items():
        for source in filter(None, map(columns.get, state.sources(each))):
            into[source][column] = None

    @cache
    def readers(name: FullName) -> list[Cohort]:
        return [each for each in access_today(followed, [name], principal) if each.entry.ability is Ability.READ]

    shown: set[_Column] = set()

    def tree(column: _Column) -> ColumnFlow:
        """A column that two routes lead to is followed further only once."""
        name, label = column
        onward = () if column in shown else into[column]
        shown.add(column)
        own = tuple(each for each in readers(name) if label in each.entry.pii_columns)
        return ColumnFlow(name, state.live.type_of(name), label, own, tuple(map(tree, onward)))

    return list(map(tree, dict.fromkeys(columns[each] for each in fields)))

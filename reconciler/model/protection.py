"""The masks and row filters in force on a table: its own, and those that policies put there through its tags."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from reconciler.model.constants import Constant
from reconciler.model.policies import COLUMN_MASK, ROW_FILTER, Attached, Condition
from reconciler.model.securables import TableType
from reconciler.model.state import Binding, LiveObject, LiveState

_Tags = Mapping[str, str]


class Protection(NamedTuple):
    column: str | None  # folded; None for the row filter
    binding: Binding
    via: Attached | None = None
    certain: bool = True  # False if a condition, or a parent's tags, could not be worked out
    ambiguous: bool = False  # several columns fit one argument

    def __str__(self) -> str:
        return str(self.via) if self.via else f"table's own {'mask' if self.column else 'row filter'}"


def protections_in_force(table: LiveObject, live: LiveState) -> list[Protection]:
    if not table.name.is_table or table.type is TableType.VIEW:
        return []
    found = [Protection(column, binding) for column, binding in table.masks.items()]
    found += [Protection(None, table.row_filter)] if table.row_filter else []
    if table.policies:
        by_column: defaultdict[str | None, dict[str, str]] = defaultdict(dict)
        for (column, key), value in table.tags.items():
            by_column[column][key] = value
        parents = [live.objects.get(name) for name in table.name.parents]
        inherited = {tag.key: value for parent in parents if parent for tag, value in parent.tags.items()}
        columns = {column: by_column[column] for column in sorted(table.columns)}
        for attached in table.policies:
            when = attached.policy.when
            applies = when.holds(inherited | by_column[None])
            if None in parents and not (when.only_adds and when.holds(by_column[None])):
                applies = None
            if applies is not False:
                found += _through(attached, columns, certain=applies is True)
    return found


def _through(attached: Attached, columns: Mapping[str, _Tags], *, certain: bool) -> Iterator[Protection]:
    policy = attached.policy
    if policy.function is None or policy.type not in (COLUMN_MASK, ROW_FILTER):
        return
    passed: list[dict[str | Constant, bool | None]] = []
    for wanted in (*policy.arguments, *policy.also_matches):
        if isinstance(wanted, Condition):
            passed.append({name: holds for name, tags in columns.items() if (holds := wanted.holds(tags)) is not False})
        else:
            passed.append({wanted: True})
    if not all(passed):  # each condition must find a column
        return
    certain &= all(True in matched.values() for matched in passed)
    names = tuple(next(iter(matched)) for matched in passed[: len(policy.arguments)])
    ambiguous = any(len(matched) > 1 for matched in passed[policy.type == COLUMN_MASK : len(policy.arguments)])
    if policy.type == ROW_FILTER:
        yield Protection(None, Binding.of(policy.function, names), attached, certain, ambiguous)
    elif names:
        for column, holds in passed[0].items():
            binding = Binding.of(policy.function, names[1:])
            yield Protection(str(column), binding, attached, certain and holds is True, ambiguous)

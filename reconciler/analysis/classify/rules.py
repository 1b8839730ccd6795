"""Turns suspects into a few rules that match exactly those among the columns that were seen."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

from reconciler.analysis.classify.suspects import Suspect, is_under, said_by
from reconciler.analysis.sql.flows import Field
from reconciler.model.contract import Contract
from reconciler.model.names import UNPRINTABLE, FullName, contents_of
from reconciler.model.proposals import ProposedColumn, ProposedRule
from reconciler.model.state import LiveObject
from reconciler.model.types import family_of, nested

_UNWRITABLE = re.compile(rf"[*`]|\$(?=\{{)|{UNPRINTABLE.pattern}")


def proposed_rules(
    suspects: Mapping[Field, Suspect],
    tables: Collection[LiveObject],
    whole: Collection[FullName],
    contracts: Mapping[FullName, Contract],
    catalogs: Mapping[str, str],
) -> list[ProposedRule]:
    """Patterns cover only the places that were seen `whole`. `catalogs` gives the name that contracts have for each."""
    by_name = {table.name: table for table in tables}
    wanted = {field.path[0] for field in suspects}
    families: dict[Field, str] = {}
    alike: defaultdict[tuple[str | None, str | None], list[Field]] = defaultdict(list)  # by name and type, or by tag
    for table in tables:
        for column in wanted & table.columns.keys():
            for path, _, holds in nested(table.column_types[column]):
                families[field := Field(table.name, (column, *path))] = family_of(holds)
                alike[".".join(field.path), families[field]].append(field)
        for labelled, key in table.tags:
            if labelled and key.startswith("class."):
                alike[None, key].append(Field(table.name, (labelled,)))

    def written(table: FullName, column: str) -> str:
        return f"{catalogs[table.catalog]}.{table.schema}.{table.name}.{column}"

    def literal(field: Field) -> str:
        return _UNWRITABLE.sub("?", written(field.table, ".".join(field.path)))

    groups: defaultdict[tuple[str, str, str, str], dict[tuple[FullName | None, str], list[Field]]] = defaultdict(dict)
    for field, suspect in sorted(suspects.items()):
        place = next((each for each in field.table.parents if each in whole), None)
        tagged = suspect.tagged if place and suspect.tagged in {k for c, k in by_name[field.table].tags} else None
        general = place if tagged or suspect.by_name_alone else None
        group = groups[suspect.pii_type, suspect.sensitivity, tagged or "", "" if tagged else families[field]]
        group.setdefault((general, "*" if tagged else ".".join(field.path)), []).append(field)

    rules = []
    for (pii_type, sensitivity, tag, family), group in sorted(groups.items()):
        patterns: dict[str, tuple[ProposedColumn, ...]] = {}
        excepted: set[str] = set()
        for (place, name), fields in group.items():
            others = {
                each
                for each in (alike[(None, tag) if tag else (name, family)] if place else ())
                if place in each.table.parents
                and (each not in suspects or suspects[each][:2] != (pii_type, sensitivity))
                and not is_under(each.path, said_by(contracts.get(each.table)))  # a column's own word wins anyway
            }
            columns = {field: _column(field, by_name[field.table], suspects[field]) for field in fields}
            if place and len(others) < len(fields):
                pattern = written(contents_of(place), name if tag else _UNWRITABLE.sub("?", name))
                patterns[pattern] = tuple(columns.values())
                excepted.update(map(literal, others))
            else:
                patterns |= {literal(field): (column,) for field, column in columns.items()}
        in_order = {each: patterns[each] for each in sorted(patterns)}
        rules.append(
            ProposedRule(pii_type, sensitivity, in_order, tuple(sorted(excepted)), family or None, tag or None)
        )
    return rules


def _column(field: Field, table: LiveObject, suspect: Suspect) -> ProposedColumn:
    return ProposedColumn(field.table, ".".join((table.columns[field.path[0]], *field.path[1:])), suspect.reason)

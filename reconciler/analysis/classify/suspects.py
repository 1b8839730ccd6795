"""The columns and fields that look like personal data, and that nothing has classified or cleared."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from reconciler.analysis.access.masking import Seen
from reconciler.analysis.access.states import Transition
from reconciler.analysis.classify.names import guesses
from reconciler.analysis.classify.vocabulary import DETECTED, TYPES, sensitivity_of
from reconciler.analysis.sql.flows import Field
from reconciler.analysis.sql.samples import Form
from reconciler.model.classification import UNKNOWN_TYPE
from reconciler.model.contract import Contract
from reconciler.model.names import EVERYONE, FullName
from reconciler.model.securables import TableType
from reconciler.model.state import LiveObject
from reconciler.model.tags import SENSITIVITIES, pii_classes
from reconciler.model.types import FieldPath, nested


class Suspect(NamedTuple):
    pii_type: str
    sensitivity: str
    reason: str
    by_name_alone: bool = False
    tagged: str | None = None


def suspects_in(table: LiveObject, contract: Contract | None) -> dict[FieldPath, Suspect]:
    """By the folded path from the column on, in the table's order."""
    found = dict(_by_name(table))
    declared = contract.annotations.tags if contract else {}
    for column, key in sorted((c, key) for c, key in (*table.tags, *declared) if c and key.startswith("class.")):
        if column in table.columns and not ((column,) in found and found[column,].tagged):
            kind = key.removeprefix("class.")
            pii_type = DETECTED.get(kind) or DETECTED.get(kind.partition("_")[2], UNKNOWN_TYPE)
            found = {path: each for path, each in found.items() if path[0] != column}
            found[column,] = Suspect(pii_type, sensitivity_of(pii_type), f"it is tagged {key}", tagged=key)
    if not found:
        return {}
    settled, order = _settled(table, contract), {column: at for at, column in enumerate(table.columns)}
    return {path: found[path] for path in sorted(found, key=lambda p: order[p[0]]) if not is_under(path, settled)}


def said_by(contract: Contract | None) -> set[str]:
    """The columns and dotted fields that have a `pii` in it, true or false."""
    tags = contract.annotations.tags.items() if contract else ()
    return {tag.column for tag, each in tags if tag.column and tag.key.lower() == "pii" and each.value is not None}


def is_under(path: FieldPath, places: Collection[str]) -> bool:
    return any(".".join(path[:depth]) in places for depth in range(1, len(path) + 1))


def with_lineage(transition: Transition, names: Collection[FullName]) -> dict[Field, Suspect]:
    """Also what a classified view shows, and what a materialized view stores of PII. A plain view needs no class."""
    state, contracts = transition.after, transition.contracts
    objects = state.live.objects
    stored = {name for name in names if objects[name].type is not TableType.VIEW}
    found = {
        Field(name, path): suspect
        for name in sorted(stored)
        for path, suspect in suspects_in(objects[name], contracts.get(name)).items()
    }

    def class_of(field: Field) -> tuple[str, str] | None:
        if own := transition.classes(field.table).get(field):
            types = (v for tag, v in transition.tags(field.table) if tag == (field.path[0], "pii_type"))
            return next((each for each in types if each in TYPES), UNKNOWN_TYPE), own.sensitivity
        guess = found.get(field) or found.get(Field(field.table, field.path[:1]))
        return guess and (guess.pii_type, guess.sensitivity)

    def propose(field: Field, like: Field, reason: str) -> None:
        given = class_of(like) if field.table in stored and not class_of(field) else None
        if given and not is_under(field.path, _settled(objects[field.table], contracts.get(field.table))):
            found[field] = Suspect(*given, reason.format(f"{like.table}.{state.label(like)}"))

    views = sorted(name for name in state.live.views.keys() & objects.keys())
    shown = {
        field: [
            origin
            for origin in state.origins(field)
            if origin != field
            and origin.table in objects
            and state.verdict(EVERYONE, field, origin, Form.ANY).seen is not Seen.HIDDEN
        ]
        for field in (Field(name, path) for name in views for path in state.fields(name))
    }
    for field, origins in shown.items():
        roots = [origin for origin in origins if not shown.get(origin)]
        if len(roots) == 1:  # of several, any one may be what makes it personal
            propose(roots[0], field, "{} shows it, and is PII")
    for field, origins in shown.items():
        ranked = ((SENSITIVITIES.index(given[1]), origin) for origin in origins if (given := class_of(origin)))
        if strictest := max(ranked, default=None):
            propose(field, strictest[1], "it comes from {}, which is PII")
    return found


def _settled(table: LiveObject, contract: Contract | None) -> set[str]:
    """A struct that a contract classifies field by field is still open for its other fields."""
    said = said_by(contract)
    declared = contract.annotations.tags.items() if contract else ()
    tags = [*table.tags.items(), *((tag, each.value) for tag, each in declared if each.value is not None)]
    tagged = {tag.column for tag, _ in tags if tag.column and tag.key.lower() == "pii"}
    by_field = {place.partition(".")[0] for place in said if place not in table.columns}
    return said | (tagged | pii_classes(tags, table.columns).keys()) - by_field


def _by_name(table: LiveObject) -> Iterator[tuple[FieldPath, Suspect]]:
    types, comments, folded = table.column_types, table.comments, list(table.columns)
    own = [(name, _held(types.get(key, "string")), comments.get(key, "")) for key, name in table.columns.items()]
    for at, (pii_type, reason, alone) in guesses(table.name.name, own):
        yield (folded[at],), Suspect(pii_type, sensitivity_of(pii_type), reason, alone)
    for key, (name, holds, _) in zip(folded, own, strict=True):
        if holds == "struct":
            yield from (((key, *path), each) for path, each in _of_fields(table.name.name, name, types[key]).items())


@lru_cache(maxsize=4096)
def _held(data_type: str) -> str:
    return nested(data_type)[0][2]


def _of_fields(table: str, column: str, data_type: str) -> Mapping[FieldPath, Suspect]:
    """A struct is read as a table named after all that it is in, such as `orders_buyer_address`."""
    structs: defaultdict[FieldPath, list[tuple[str, str, str]]] = defaultdict(list)
    for path, _, holds in nested(data_type)[1:]:
        structs[path[:-1]].append((path[-1], holds, ""))
    found = {}
    for above, fields in structs.items():
        holder = (column, *above)
        for at, (pii_type, reason, alone) in guesses(".".join((table, *holder)), fields):
            found[*above, fields[at][0]] = Suspect(pii_type, sensitivity_of(pii_type), reason, alone)
        # `name.first` and `email.value` are one term.
        for at, (pii_type, reason, alone) in guesses(table, [("_".join((*holder, n)), t, c) for n, t, c in fields]):
            if alone:
                found.setdefault((*above, fields[at][0]), Suspect(pii_type, sensitivity_of(pii_type), reason))
    return found

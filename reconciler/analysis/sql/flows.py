"""Which stored values an expression shows, and how much of each. What is not understood is unknown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import IntEnum, auto
from typing import TYPE_CHECKING, NamedTuple, Protocol

from reconciler.analysis.sql.calls import call_of
from reconciler.analysis.sql.conditions import FILLED, Case, asks_who, group_of, reference
from reconciler.analysis.sql.samples import Form, leak_of
from reconciler.model.function_bodies import HARMLESS
from reconciler.model.names import METASTORE, FullName, fold
from reconciler.model.types import FieldPath

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

MOST_CHARACTERS = 8  # of one value, in all its small parts
_SMALL_PART = 4
_SMALLEST_STEP = 5  # of a rounding that hides
_MASK_ARGUMENTS = 5

_COUNTING = {"count", "countif", "approxdistinct", "rownumber", "rank", "denserank", "ntile"}
_HIDING = {"sha", "sha2", "md5", "hash", "xxhash64", "crc32", "length", "year", "quarter"}
# These give back their first argument, or one row's value of it.
_PASSING = frozenset(
    """paren alias window filter ignorenulls respectnulls order collate nullif max min mode first last firstvalue
    lastvalue nthvalue anyvalue argmax argmin arrayagg arrayuniqueagg sortarray arraydistinct flatten explode
    explodeouter neg""".split()  # noqa: SIM905
)
# These all of their arguments.
_KEEPING = frozenset(
    "coalesce distinct array lag lead greatest least upper lower initcap trim tsordstodate timestrtotime".split()  # noqa: SIM905
)
# And these too, in another form that can be read back.
_ALTERING = frozenset(
    "concat concatws dpipe reverse groupconcat arraytostring jsonformat tobase64 hex lowerhex".split()  # noqa: SIM905
)
_COARSE_UNITS = {"year", "yyyy", "yy", "quarter", "month", "mon", "mm"}


class Shows(IntEnum):
    NOTHING = auto()  # a hash, or a small part
    TELLS = auto()  # the choice of a branch can give it away, as in `if(v = 'yes', 'yes', 'no')`
    UNKNOWN = auto()
    SOME_ROWS = auto()
    ALL = auto()


class Field(NamedTuple):
    """A column that is no struct, or the innermost field of one."""

    table: FullName
    path: FieldPath


class Flow(NamedTuple):
    shows: Shows
    characters: int = 0
    is_altered: bool = False  # so what hides the stored value may not hide this: take the domain of a reversed address

    def beside(self, other: "Flow") -> "Flow":
        return Flow(
            max(self.shows, other.shows), self.characters + other.characters, self.is_altered | other.is_altered
        )


Flows = dict[Field, Flow]

UNSEEN_DATA = Field(METASTORE, ())  # whatever a table or function that could not be read may hold
WHO = Field(METASTORE, ("who",))  # the caller's name and groups


class Names(Protocol):
    """What the names in an expression stand for."""

    def column(self, names: FieldPath, path: FieldPath, tracer: "Tracer") -> Flows: ...

    def query(self, node: "Expr", path: FieldPath, tracer: "Tracer") -> Flows: ...

    def call(self, name: tuple[str, ...]) -> Flows:
        """What a function reads, besides its arguments."""

    def star(self) -> Flows: ...


def fields_at(table: FullName, leaves: Iterable[FieldPath], path: FieldPath) -> Flows:
    """`leaves` are those of the column that the path starts with."""
    near = [leaf for leaf in leaves if leaf[: len(path)] == path[: len(leaf)]]
    return {Field(table, leaf): Flow(Shows.ALL if near else Shows.UNKNOWN) for leaf in near or leaves}


def merged(parts: Iterable[Flows]) -> Flows:
    found: Flows = {}
    for part in parts:
        for field, flow in part.items():
            old = found.get(field)
            found[field] = old.beside(flow) if old else flow
    return found


def at_most(shows: Shows, flows: Flows) -> Flows:
    return {field: flow._replace(shows=min(flow.shows, shows)) for field, flow in flows.items()}


def _altered(flows: Flows) -> Flows:
    return {field: flow._replace(is_altered=flow.shows > Shows.TELLS) for field, flow in flows.items()}


@dataclass(frozen=True, slots=True)
class Tracer:
    names: Names
    groups: Mapping[str, bool | None]  # whether the caller is in each
    form: Form  # of the values that are asked about
    blank: frozenset[FieldPath] = frozenset()  # the references that are NULL or empty in this branch
    in_condition: bool = False  # where `Case` has decided the tests of known groups

    def flows(self, node: "Expr | None", path: FieldPath = ()) -> Flows:
        """Of the part of its value at that path."""
        if node is None or node.key in _COUNTING or self._only_tests_for_blanks(node):
            return {}
        if names := reference(node):
            is_blank = any(names[: len(each)] == each for each in self.blank)
            found = self.names.column(names, path, self)
            return at_most(Shows.NOTHING, found) if is_blank else found
        if asks_who(node):
            is_decided = self.in_condition and self.groups.get(group_of(node) or "") is not None
            return {} if is_decided else self._unknown(node.expressions) | {WHO: Flow(Shows.UNKNOWN)}
        if node.key in ("subquery", "select", "union", "intersect", "except", "exists"):
            return self.names.query(node, path, self)
        if node.key == "star" or (node.key in ("column", "dot") and node.is_star):
            return at_most(Shows.UNKNOWN, self.names.star())
        call = call_of(node)
        if call and (len(call[0]) > 1 or call[0][0] not in HARMLESS):
            return merged([self._unknown(call[1]), self.names.call(call[0]), {WHO: Flow(Shows.UNKNOWN)}])
        structured = self._by_structure(node, path)
        return self._of_function(node) if structured is None else structured

    def _by_structure(self, node: "Expr", path: FieldPath) -> Flows | None:
        if node.key in ("case", "if"):
            return self._of_branches(node, path)
        if node.key == "struct":
            named = {fold(each.name): each.expression for each in node.expressions if each.key == "propertyeq"}
            if not path:
                return merged(self.flows(e.expression if e.key == "propertyeq" else e) for e in node.expressions)
            return self.flows(named[path[0]], path[1:]) if path[0] in named else None
        if node.key == "dot":
            return self.flows(node.this, (fold(node.name), *path))
        if node.key == "bracket" and node.this.key != "regexpsplit" and len(node.expressions) == 1:
            (key,) = node.expressions
            return merged(
                [self.flows(node.this, (fold(key.name), *path) if key.is_string else path), self._unknown([key])]
            )
        if node.key == "withingroup" and node.this.key != "groupconcat":  # such as a mode or a percentile
            return self._unknown([node.this, *node.expression.expressions])
        if node.key in _PASSING:
            return self.flows(node.this, path)
        if node.key in _KEEPING or node.key in _ALTERING:
            flows = merged(self.flows(each, path) for each in node.iter_expressions())
            return _altered(flows) if node.key in _ALTERING else flows
        return None

    def _of_function(self, node: "Expr") -> Flows:
        if (rounded := _rounded(node, self.form)) is not None:
            flows = self.flows(rounded)
            is_scaled = self.form is Form.ALTERED or any(flow.is_altered for flow in flows.values())
            return at_most(Shows.UNKNOWN if is_scaled else Shows.NOTHING, flows)
        inner = merged(map(self.flows, node.iter_expressions()))
        characters = None if self.form is Form.IP_ADDRESS else _characters_shown(node)
        if characters is not None or _hides(node):
            return {field: Flow(Shows.NOTHING, characters or 0) for field in inner}
        if _keeps(node):
            return _altered(inner) if node.key in ("mul", "div") or len(inner) > 1 else inner
        used = {names for each in node.walk(prune=lambda part: bool(reference(part))) if (names := reference(each))}
        is_plain = len(used) == 1 and set(self.names.column(min(used), (), self).values()) == {Flow(Shows.ALL)}
        leak = leak_of(node, self.form) if is_plain and len(inner) == 1 and not used & self.blank else None
        if leak and leak.characters <= (0 if self.form is Form.IP_ADDRESS else _SMALL_PART):
            return dict.fromkeys(inner, Flow(Shows.NOTHING, leak.characters))
        return _altered(inner if leak and leak.is_whole else at_most(Shows.UNKNOWN, inner))

    def _unknown(self, nodes: "Iterable[Expr]") -> Flows:
        return _altered(at_most(Shows.UNKNOWN, merged(map(self.flows, nodes))))

    def _only_tests_for_blanks(self, node: "Expr") -> bool:
        if node.key not in ("is", "eq", "neq", "in", "anonymous") or any(map(asks_who, node.walk())):
            return False
        return len(Case({}, dict.fromkeys(_references(node), FILLED)).outcomes(node)) == 1

    def _of_branches(self, node: "Expr", path: FieldPath) -> Flows:
        branches = list(Case(self.groups, {}).branches(node))
        tests = {id(each): each for conditions, _ in branches for each in conditions}
        told: list[Flows] = [{}]  # by the first so many of those conditions
        for each in tests.values():
            told.append(merged([told[-1], replace(self, in_condition=True).flows(each)]))
        is_asking = any(map(asks_who, node.walk()))
        # For each reference in a condition, the results that a value in it can lead to.
        filled = {
            names: {id(result) for _, result in Case(self.groups, {names: FILLED}).branches(node)}
            for names in set[FieldPath]().union(*map(_references, tests.values()))
        }
        shown: list[tuple[Flows, set[Field]]] = []
        for conditions, result in branches:
            blank = {names for names, results in filled.items() if id(result) not in results}
            own = replace(self, blank=self.blank | blank, in_condition=False).flows(result, path)
            on_the_way = dict(told[len(set(map(id, conditions)))])
            if on_the_way.pop(WHO, None):
                own = at_most(Shows.UNKNOWN, own) | {WHO: Flow(Shows.UNKNOWN)}
            if is_asking and Case({}, {}).outcomes(result) in ({True}, {False}):
                own[WHO] = Flow(Shows.UNKNOWN)  # a flag that a later CASE may test
            empty = {field for names in blank for field in self.names.column(names, (), self)}
            shown.append((merged([own, at_most(Shows.TELLS, on_the_way)]), empty))
        return {field: _over_branches(field, shown) for flows, _ in shown for field in flows}


def _over_branches(field: Field, branches: list[tuple[Flows, set[Field]]]) -> Flow:
    """A branch that hides a value only where there is none does not count."""
    flows = [own.get(field, Flow(Shows.NOTHING)) for own, _ in branches]
    kinds = {
        f.shows for f, (_, empty) in zip(flows, branches, strict=True) if f.shows > Shows.TELLS or field not in empty
    }
    shows = max(flow.shows for flow in flows)
    characters, is_altered = max(flow.characters for flow in flows), any(flow.is_altered for flow in flows)
    return Flow(min(shows, Shows.SOME_ROWS) if len(kinds) > 1 else shows, characters, is_altered)


def _references(node: "Expr") -> set[FieldPath]:
    parts = node.walk(prune=lambda each: each.key == "select" or bool(reference(each)))
    return set(filter(None, map(reference, parts)))


def _number(node: "Expr | None") -> Decimal | None:
    node = node and node.unnest()
    return Decimal(node.to_py()) if node and node.is_number else None


def _rounded(node: "Expr", form: Form) -> "Expr | None":
    """What it rounds to tens or more, to a month or more, or, if it is a coordinate, to a kilometre or more."""
    if form in (Form.DIGITS, Form.IDENTIFIER):
        return None  # all but the last digits still name someone
    inner: Expr | None = node.this.unnest() if hasattr(node.this, "unnest") else None
    step = None
    if node.key in ("datetrunc", "timestamptrunc"):
        return inner if node.text("unit").lower() in _COARSE_UNITS else None
    if inner and (
        node.key in ("round", "floor", "ceil") or (node.key == "cast" and node.args["to"].is_type("int", "bigint"))
    ):
        places = _number(node.args["decimals"]) if node.args.get("decimals") else Decimal(0)
        if places is not None and (places < 0 or (form is Form.COORDINATE and places <= 2)):
            return inner
        if places == 0 and inner.key == "div":
            inner, step = inner.this, _number(inner.expression)
    elif node.key == "intdiv":
        step = _number(node.expression)
    elif node.key == "sub" and (rest := node.expression.unnest()).key == "mod" and rest.this.unnest() == inner:
        step = _number(rest.expression)
    return inner if step and step >= _SMALLEST_STEP else None


def _hides(node: "Expr") -> bool:
    name = node.name.lower() if node.key == "anonymous" else node.key
    if name in ("like", "ilike", "regexplike"):  # a test of its form, such as LIKE '%@%'
        return node.expression.is_string and not node.expression.name.isalnum()
    if name == "mask":  # NULL keeps a class of characters, and by default that of all scripts with no upper case
        return len(node.expressions) == _MASK_ARGUMENTS and all(each.is_string for each in node.expressions[1:])
    if name == "timetostr":
        return node.args["format"].is_string and set(node.text("format")) <= set("%Ym-/. ")
    return name in _HIDING


def _keeps(node: "Expr") -> bool:
    if node.key in ("cast", "trycast"):
        return not node.args["to"].is_type("struct", "array", "boolean")  # a cast can rename fields
    if node.key in ("add", "sub", "mul", "div"):
        return bool(_number(node.expression) or _number(node.this))
    return node.key == "round"


def _characters_shown(node: "Expr") -> int | None:
    """For a small part of a text. One whose place comes from a column may be each of its parts in turn."""
    if node.key == "substring" and node.args.get("start") and _references(node.args["start"]) - _references(node.this):
        return None
    length = _number(
        node.args.get({"left": "expression", "right": "expression", "substring": "length"}.get(node.key, ""))
    )
    return int(length) if length is not None and 0 <= length <= _SMALL_PART else None

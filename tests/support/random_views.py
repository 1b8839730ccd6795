"""Views from a grammar.

Every relation starts with `id` and `region`, and whatever picks rows keeps those of the EU. So a value that lineage
calls clear can really be read, unless a WHERE on membership alone leaves no row at all.
"""

from itertools import count
from typing import NamedTuple

TEXT = None  # a shape is this, or a struct as a mapping of its fields' shapes
KEYS = ("id", "region")
# A view often gives a column the name of another, so that going by names would be wrong.
_NAMES = ("email", "phone", "note", "address", "city", "x", "y", "Contact")
_KEEPING = (
    *("upper({})", "trim({})", "reverse({})", "concat('<', {}, '>')", "{} || '!'", "coalesce({}, 'none')"),
    *("CAST({} AS STRING)", "nullif({}, '')", "array({})[0]", "named_struct('k', {}, 'l', 'x').k"),
    "CASE WHEN region = 'EU' THEN {} ELSE '***' END",
)
_HIDING = (
    *("sha2({}, 256)", "left({}, 2)", "CAST(length({}) AS STRING)", "split_part({}, '@', 2)"),
    *("regexp_replace({}, '^[^@]*', '***')", "if({} IS NULL, 'no', 'yes')", "named_struct('k', {}, 'l', 'x').l"),
)
_OBSCURE = ("replace({}, '@', ' at ')", "split_part({}, '@', 1)", "substr({}, 1, 60)", "map('k', {})['k']")


class Relation(NamedTuple):
    sql: str  # a name, or a query
    columns: dict  # the shapes of those after the keys
    may_be_empty: bool = False


def paths(shapes, above=()):
    """Each column, and each field at any depth, with its shape."""
    for name, shape in shapes.items():
        yield (*above, name), shape
        yield from paths(shape or {}, (*above, name))


def membership(dice, groups):
    one, other = (f"is_account_group_member('{group}')" for group in dice.sample(groups, 2))
    return dice.choice([one, one, one, f"NOT {one}", f"{one} OR {other}", f"{one} AND NOT {other}"])


class Grammar:
    def __init__(self, dice, tables, groups, text_masks):
        self._dice, self._tables, self._groups, self._text_masks = dice, tables, groups, text_masks
        self._relations = list(tables)
        self._numbers = count()

    def view(self, name):
        """What follows the name in its CREATE, and the view, which later ones may read."""
        query = self._query(self._dice.choice([0, 1, 1, 2]))
        listed, columns = self._renamed(query)
        self._relations.append(Relation(name, columns, query.may_be_empty))
        return f"{listed} AS {query.sql}", self._relations[-1]

    def _query(self, depth):
        forms = [self._select] * 4 + [self._star, self._star, self._join, self._join, self._union, self._grouped]
        return self._dice.choice(forms + [self._with] * 2 * bool(depth))(depth)

    def _renamed(self, query):
        """Sometimes, by a column list."""
        if self._dice.random() < 0.75 or len(query.columns) > len(_NAMES):
            return "", query.columns
        names = self._dice.sample(_NAMES, len(query.columns))
        return f"({', '.join((*KEYS, *names))})", dict(zip(names, query.columns.values(), strict=True))

    def _source(self, depth):
        """Its alias, and what stands in FROM."""
        alias = f"r{next(self._numbers)}"
        if depth and self._dice.random() < 0.5:
            query = self._query(depth - 1)
            listed, columns = self._renamed(query)
            return alias, Relation(f"({query.sql}) AS {alias}{listed}", columns, query.may_be_empty)
        named = self._dice.choice(self._relations + self._relations[-2:])
        return alias, named._replace(sql=f"{named.sql} {alias}")

    def _select(self, depth, source=None, shapes=None):
        alias, source = source or self._source(depth)
        prefix = self._dice.choice([(), (alias,)])
        return self._over(source, alias, dict(paths(source.columns, prefix)), shapes)

    def _over(self, source, alias, values, shapes=None):
        dice, items, columns = self._dice, [f"{alias}.{key}" for key in KEYS], {}
        for at, name in enumerate(dice.sample(_NAMES, len(shapes) if shapes else dice.randint(2, 4))):
            sql, columns[name] = (
                (self._shaped(shapes[at], values, alias), shapes[at]) if shapes else self._value(values, alias)
            )
            items.append(f"{sql} AS {name}")
        test = membership(dice, self._groups)
        where = dice.choices(["", f"{alias}.region = 'EU'", f"({test}) OR {alias}.region = 'EU'", test], [16, 1, 2, 1])[
            0
        ]
        sql = f"SELECT {'DISTINCT ' * (dice.random() < 0.1)}{', '.join(items)} FROM {source.sql}"
        return Relation(sql + f" WHERE {where}" * bool(where), columns, source.may_be_empty or where == test)

    def _star(self, depth):
        alias, source = self._source(depth)
        name = self._dice.choice(list(source.columns))
        forms = [("*", source.columns), (f"{alias}.*", source.columns)]
        if len(source.columns) > 1:
            forms.append((f"* EXCEPT ({name})", {key: each for key, each in source.columns.items() if key != name}))
        if source.columns[name]:
            forms += [(f"id, region, {name}.*", source.columns[name])] * 2
        items, columns = self._dice.choice(forms)
        return Relation(f"SELECT {items} FROM {source.sql}", columns, source.may_be_empty)

    def _join(self, depth):
        (one, left), (other, right) = self._source(depth), self._source(depth)
        on = self._dice.choice([f"ON {one}.id = {other}.id", "USING (id)"])
        sql = f"{left.sql} {self._dice.choice(['JOIN', 'LEFT JOIN'])} {right.sql} {on}"
        values = dict([*paths(left.columns, (one,)), *paths(right.columns, (other,))])
        return self._over(Relation(sql, {}, left.may_be_empty or right.may_be_empty), one, values)

    def _union(self, depth):
        left = self._select(depth)
        right = self._select(depth, shapes=list(left.columns.values()))
        sql = f"{left.sql} {self._dice.choice(['UNION', 'UNION ALL'])} {right.sql}"
        return Relation(sql, left.columns, left.may_be_empty or right.may_be_empty)

    def _with(self, depth):
        inner, name = self._query(depth - 1), f"w{next(self._numbers)}"
        listed, columns = self._renamed(inner)
        outer = self._select(0, (name, Relation(name, columns, inner.may_be_empty)))
        return outer._replace(sql=f"WITH {name}{listed} AS ({inner.sql}) {outer.sql}")

    def _grouped(self, depth):
        """Each value is a group of its own, or `max` would drop some."""
        alias, source = self._source(depth)
        values = dict(paths(source.columns, (alias,)))
        shown, counted = self._reference(values), self._reference(values)
        one, other = self._dice.sample(_NAMES, 2)
        items = f"max({shown}) AS {one}, CAST(count({counted}) AS STRING) AS {other}"
        sql = f"SELECT id, region, {items} FROM {source.sql} GROUP BY id, region, {shown}"
        return Relation(sql, {one: TEXT, other: TEXT}, source.may_be_empty)

    def _value(self, values, alias):
        structs = [(".".join(path), shape) for path, shape in values.items() if shape]
        chance = self._dice.random()
        if structs and chance < 0.2:
            return self._dice.choice(structs)
        shape = self._dice.choice([{"email": TEXT, "b": TEXT}, {"a": TEXT, "b": {"city": TEXT, "d": TEXT}}])
        shape = shape if chance > 0.85 else TEXT
        return self._shaped(shape, values, alias), shape

    def _shaped(self, shape, values, alias):
        if shape is TEXT:
            return self._text(values, alias)
        if same := [path for path, each in values.items() if each == shape]:
            return ".".join(self._dice.choice(same))
        fields = {name: self._shaped(each, values, alias) for name, each in shape.items()}
        if self._dice.random() < 0.3:
            return f"struct({', '.join(f'{sql} AS {name}' for name, sql in fields.items())})"
        return f"named_struct({', '.join(f'{name!r}, {sql}' for name, sql in fields.items())})"

    def _reference(self, values):
        return ".".join(self._dice.choice([path for path, shape in values.items() if shape is TEXT]))

    def _text(self, values, alias, depth=2):
        dice = self._dice
        if not depth or dice.random() < 0.5:
            return self._reference(values)
        inner, other = self._text(values, alias, depth - 1), self._reference(values)
        test, table = membership(dice, self._groups), dice.choice(self._tables)
        looked_up = self._reference(dict(paths(table.columns, ("k",))))
        forms = {
            dice.choice(_KEEPING).replace("region", f"{alias}.region").format(inner): 6,
            dice.choice(_HIDING).format(inner): 4,
            dice.choice(_OBSCURE).format(inner): 0.5,
            f"concat({inner}, ' ', {other})": 2,
            f"CASE WHEN {test} THEN {inner} ELSE '***' END": 3,
            f"if({test}, {other}, {inner})": 1,
            f"{dice.choice(self._text_masks)}({inner})": 3,
            f"(SELECT max({looked_up}) FROM {table.sql} k WHERE k.id = {alias}.id)": 1,
        }
        return dice.choices(list(forms), list(forms.values()))[0]

"""A random estate over two catalogs, with a marker in each PII value, and what each principal really reads in it."""

import re
from collections import defaultdict
from typing import NamedTuple

from reconciler.sandbox import SandboxError
from tests.support.bench import BOT, grant
from tests.support.random_views import TEXT, Grammar, Relation, membership, paths

GROUPS, USERS = ["g0", "g1", "g2"], ["u0@example.com", "u1@example.com"]
EVERYONE = "account users"
PRINCIPALS = [*GROUPS, *USERS, EVERYONE]
TABLES = ["c.s.t0", "c.s.t1", "d.s.t2"]

_ADMIN, _PIPELINE = "admin@example.com", "pipeline@example.com"
_VIEWS = 9
_ADDRESS = "struct<email:string,city:string,geo:struct<street:string,zone:string>>"
_SHAPES = {"email": TEXT, "phone": TEXT, "note": TEXT}
_SHAPES |= {"address": {"email": TEXT, "city": TEXT, "geo": {"street": TEXT, "zone": TEXT}}}
_REGIONS = ("EU", "US")  # one row each
_CLASSES = (["address"], ["address.email"], ["address.email", "address.geo.street"], ["address.geo"])
_TEXT_MASKS = (
    *("'***'", "NULL", "sha2(v, 256)", "concat(left(v, 1), '***')", "concat('***@', split_part(v, '@', 2))"),
    *("CASE WHEN v IS NULL OR v = '' THEN v ELSE '***' END", "upper(v)", "c.s.star(v)"),
    *["CASE WHEN {test} THEN v ELSE '***' END"] * 3,
    "if({test}, lower(v), c.s.star(v))",
)
_FUNCTIONS = {"f0": "string", "f1": "string", "of_address": _ADDRESS, "some_rows": "string"}  # what each takes
_FILTERS = ("v = 'EU'", "true", "({test}) OR v = 'EU'")


class Sight(NamedTuple):
    markers: dict  # by principal, relation and path
    failing: dict  # by view: "owner" if an owner cannot read a source, "refresh" if a policy stops one, or None


def is_within(path, label):
    return f"{path}.".lower().startswith(f"{label}.".lower())


class MarkedEstate:
    """Its views never change. Its facts, which are the grants, owners, masks and so on, are drawn for each state."""

    def __init__(self, bench, dice):
        self._bench, self._dice = bench, dice
        self._classes = {table: ["email", "phone", *dice.choice(_CLASSES)] for table in TABLES}
        self.origins = {}  # by marker: its table and its path
        self.script = self._people() + self._containers() + "".join(map(self._table, TABLES))
        self.relations = {table: Relation(table, _SHAPES) for table in TABLES}
        self._owners = {table: ["eng", "eng", "g1"] for table in TABLES}  # of the objects that have contracts
        self.first_owners = {("owner", table): "eng" for table in TABLES}
        self.stored = set()  # the materialized views, and the views above them
        grammar = Grammar(dice, list(self.relations.values()), GROUPS, ["c.s.f0", "c.s.f1", "c.s.by_f0"])
        for number in range(_VIEWS):
            self.script += self._view(f"{dice.choice('cd')}.s.v{number}", grammar)
        bench.sql(self.script)
        self.identities = {principal: self._identities(principal) for principal in PRINCIPALS}

    def _people(self):
        def kind(name):
            return "USER" if "@" in name else "GROUP"

        pairs = [(GROUPS[at], member) for at in range(3) for member in (*GROUPS[at + 1 :], *USERS, _PIPELINE)]
        return "".join(f"CREATE {kind(name)} `{name}`;" for name in (*GROUPS, *USERS, _PIPELINE)) + "".join(
            f"ALTER GROUP {group} ADD {kind(name)} `{name}`;\n" for group, name in self._dice.sample(pairs, 4)
        )

    def _containers(self):
        script = "CREATE GOVERNED TAG kind;"
        for catalog in "cd":
            script += f"""CREATE CATALOG {catalog}; CREATE SCHEMA {catalog}.s;
                GRANT USE CATALOG, EXECUTE ON CATALOG {catalog} TO `{EVERYONE}`;
                GRANT ALL PRIVILEGES ON CATALOG {catalog} TO `{_ADMIN}`;
                GRANT USE SCHEMA, SELECT ON CATALOG {catalog} TO `{_PIPELINE}`;
                GRANT USE CATALOG, USE SCHEMA, READ METADATA, BROWSE ON CATALOG {catalog} TO `{BOT}`;\n"""
        return f"""{script}
            CREATE FUNCTION c.s.star(v STRING) RETURNS STRING RETURN '*';
            CREATE FUNCTION c.s.f0(v STRING) RETURNS STRING RETURN '*';
            CREATE FUNCTION c.s.f1(v STRING) RETURNS STRING RETURN '*';
            CREATE FUNCTION c.s.by_f0(v STRING) RETURNS STRING RETURN c.s.f0(trim(v));
            CREATE FUNCTION c.s.in_eu(v STRING, r STRING) RETURNS STRING RETURN if(r = 'EU', v, '***');\n"""

    def _table(self, table):
        def value(path, shape):
            if shape:
                fields = (f"'{name}', {value(f'{path}.{name}', each)}" for name, each in shape.items())
                return f"named_struct({', '.join(fields)})"
            if not any(is_within(path, each) for each in self._classes[table]):
                return "'plain'"
            marker = f"zq{len(self.origins):03}marker"
            self.origins[marker] = table, path
            return f"'{marker}@example.com'" if path.endswith("email") else f"'{marker}'"

        rows = (
            f"({number}, '{region}', {', '.join(value(*column) for column in _SHAPES.items())})"
            for number, region in enumerate(_REGIONS)
        )
        return f"""
            CREATE TABLE {table} (id INT, region STRING, email STRING, phone STRING, note STRING, address {_ADDRESS});
            INSERT INTO {table} VALUES {", ".join(rows)};
            ALTER TABLE {table} OWNER TO eng;
            ALTER TABLE {table} ALTER COLUMN phone SET TAGS ('kind');\n"""

    def _view(self, name, grammar):
        dice = self._dice
        text, self.relations[name] = grammar.view(name)
        # The sandbox keeps no rows for a materialized view, so its owner must be able to read.
        kind, owners = dice.choices(
            [("VIEW", [_ADMIN, _PIPELINE]), ("VIEW", [_ADMIN, *GROUPS]), ("MATERIALIZED VIEW", [_ADMIN, _PIPELINE])],
            [8, 1, 1.5],
        )[0]
        if kind != "VIEW" or any(each in text for each in self.stored):
            self.stored.add(name)
        owner = self.first_owners["owner", name] = dice.choice(owners)
        script = f"CREATE {kind} {name} {text};\nALTER {kind} {name} SET OWNER TO `{owner}`;\n"
        if dice.random() < 0.6:
            self._owners[name] = owners
            return script
        return f"{script}GRANT SELECT ON TABLE {name} TO `{dice.choice(PRINCIPALS)}`;\n"

    def _identities(self, principal):
        tests = ", ".join(f"is_account_group_member('{group}')" for group in GROUPS)
        (answers,) = self._bench.sql(f"SELECT {tests}", caller=principal)
        return {principal, EVERYONE, *(group for group, is_in in zip(GROUPS, answers, strict=True) if is_in)}

    def draw(self):
        dice, facts = self._dice, {}

        def some(*counts):
            return dice.sample(PRINCIPALS, dice.choice(counts))

        for name, owners in self._owners.items():
            facts["readers", name], facts["owner", name] = some(0, 1, 2, 2), dice.choice(owners)
        for table in TABLES:
            facts["email", table] = dice.choice([None, None, "f0", "f0", "f1", "by_f0", "in_eu"])
            facts["address", table] = dice.choice([None, "of_address", "of_address"])
            facts["rows", table] = dice.choice([None, None, "some_rows"])
        for schema in ("c.s", "d.s"):
            facts["users", schema] = [EVERYONE] if dice.random() < 0.8 else some(2, 3)
            facts["readers", schema] = some(0, 1)
            spared = dice.sample(GROUPS, dice.choice([0, 1])) + [_ADMIN, _PIPELINE] * (dice.random() < 0.7)
            facts["policy", schema] = dice.choice([None, (dice.choice([EVERYONE, EVERYONE, "g0"]), spared)])
        bodies = {"f0": dice.choice(_TEXT_MASKS), "f1": dice.choice(_TEXT_MASKS), "some_rows": dice.choice(_FILTERS)}
        for name, body in (bodies | {"of_address": self._struct_mask()}).items():
            facts["body", name] = body.format(test=membership(dice, GROUPS))
        return facts

    def redraw(self, facts):
        """Often only a few change, so that one entry does not cover for another that is missing."""
        other = self.draw()
        differing = [fact for fact in other if facts[fact] != other[fact]]
        return facts | {fact: other[fact] for fact in self._dice.sample(differing, self._dice.choice([2, 3, 5, 9]))}

    def _struct_mask(self):
        def field(path):
            return self._dice.choice(["'***'", f"v.{path}", f"c.s.f0(v.{path})"])

        geo = self._dice.choice(
            ["v.geo", f"named_struct('street', {field('geo.street')}, 'zone', {field('geo.zone')})"]
        )
        built = f"named_struct('email', {field('email')}, 'city', {field('city')}, 'geo', {geo})"
        return self._dice.choice([built, f"CASE WHEN {{test}} THEN v ELSE {built} END"])

    def declare(self, facts):
        bench = self._bench
        rules = dict.fromkeys(("pii-unmasked", "pii-to-everyone"), "warning")
        bench.write("project.yaml", {"governance": {"rules": rules}})
        for name, takes in _FUNCTIONS.items():
            content = {"parameters": [{"name": "v", "type": takes}], "body": facts["body", name]}
            content["returns"] = "boolean" if name == "some_rows" else takes
            bench.write(f"{name}.function.yaml", _target(f"c.s.{name}", "function") | content)
        for schema in ("c.s", "d.s"):
            grants = [*map(grant, facts["readers", schema]), *(grant(g, "USE SCHEMA") for g in facts["users", schema])]
            content = {"revoke_unmanaged": True, "grants": grants} | _policy(facts["policy", schema])
            bench.write(f"{schema[0]}/s.schema.yaml", _target(schema) | content)
        for name in self._owners:
            access = {"revoke_unmanaged": True, "grants": list(map(grant, facts["readers", name]))}
            access |= {"owner": facts["owner", name]} | (_protection(facts, name) if name in TABLES else {})
            bench.write(f"{name[4:]}.access.yaml", _target(name) | access)
        for table, classified in self._classes.items():
            columns = {path: {"pii": {"sensitivity": "restricted"}} for path in classified}
            bench.write(f"{table[4:]}.annotations.yaml", _target(table) | {"columns": columns})

    def read(self):
        markers, failing = defaultdict(set), {}
        for name, relation in self.relations.items():
            leaves = [".".join(path) for path, shape in paths(relation.columns) if shape is TEXT]
            for principal in PRINCIPALS:
                rows, _ = self._select(leaves, name, principal)
                for row in rows:
                    for leaf, text in zip(leaves, map(str, row), strict=True):
                        for marker in re.findall(r"zq\d{3}marker", f"{text} {text[::-1]}".lower()):
                            markers[principal, name, leaf].add(marker)
            if name not in TABLES:
                failing[name] = self._select(["id"], name, _PIPELINE)[1]  # who may read everything
        return Sight(dict(markers), failing)

    def _select(self, leaves, name, principal):
        try:
            return self._bench.sql(f"SELECT {', '.join(leaves)} FROM {name}", caller=principal), None
        except SandboxError as refusal:
            assert re.search("PERMISSION|UC_ABAC_REFRESH_NOT_EXEMPT", str(refusal)), refusal
            return [], "refresh" if "UC_ABAC" in str(refusal) else "owner"


def _target(name, kind="table"):
    return {"target": dict(zip(("catalog", "schema", kind), name.split("."), strict=False))}


def _policy(policy):
    if policy is None:
        return {"remove": {"policies": ["p"]}}
    to, spared = policy
    own = {"name": "p", "type": "column_mask", "function": "c.s.f1", "to": [to], "match": {"kind": None}}
    return {"policies": [own | {"except": [each for each in spared if each != to]}]}


def _protection(facts, table):
    access = {"column_masks": [], "remove": {"column_masks": []}}
    for column in ("email", "address"):
        if function := facts[column, table]:
            more = {"using_columns": ["region"]} if function == "in_eu" else {}
            access["column_masks"].append({"column": column, "function": f"c.s.{function}"} | more)
        else:
            access["remove"]["column_masks"].append(column)
    if function := facts["rows", table]:
        access["row_filters"] = [{"function": f"c.s.{function}", "columns": ["region"]}]
    else:
        access["remove"]["row_filter"] = True
    return access

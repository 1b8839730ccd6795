"""The catalog that a life plays on, and what the sandbox really lets each group read in it."""

import re
import threading
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from reconciler.sandbox import Sandbox, SandboxError
from reconciler.sandbox.records import Catalog, Schema, Table
from tests.support.paths import ROOT

GROUPS = ("analysts", "interns", "hr")
EXEMPT = "hr"  # the only group that a mask or a policy ever spares on purpose
ROLES = {
    "reader": "governance-readers",
    "standard": "governance-writers",
    "elevated": "governance-admins",
    "planner": "governance-planners",
}
CLIENTS = {role: f"00000000-0000-4000-8000-00000000000{number}" for number, role in enumerate(ROLES)}

READING = ("SELECT", "ALL PRIVILEGES")

CATALOG, SCHEMA = "main", "main.s"
GOVERNED = ("main.s.a", "main.s.b")
LOOSE = "main.s.loose"  # it has no contract of its own
TABLES = (*GOVERNED, LOOSE)
FIELDS = ("badge", "email", "phone", "contact.email", "contact.city")
REGIONS = ("EU", "US")  # one row each
CONTACT = "struct<email:string,city:string>"

NEAR, FAR = VIEWS = ("main.w.near", "main.w.far")  # the second reads the first
STRAY = "main.w.stray"  # a view that is only ever made by hand
_WHO = (
    "email",
    "sha2(email, 256)",
    f"CASE WHEN is_account_group_member('{EXEMPT}') THEN phone ELSE '***' END",
    "main.security.legacy(phone)",
)
# What NEAR and STRAY may be. Each takes a table, and all have the same columns.
QUERIES = tuple(
    f"SELECT {who} AS who, named_struct('tel', phone, 'home', contact) AS reach, badge AS email FROM {{}}"
    for who in _WHO
)
_VIEW_FIELDS = ("who", "reach.tel", "reach.home.email", "reach.home.city", "email")
_FAR = f"WITH n AS (SELECT * FROM {NEAR}) SELECT who AS person, reach.home AS home, reach.tel AS tel, email FROM n"
_FIELDS_OF = {NEAR: _VIEW_FIELDS, STRAY: _VIEW_FIELDS, FAR: ("person", "home.email", "home.city", "tel", "email")}


class Function(NamedTuple):
    takes: str
    returns: str
    bodies: tuple[str, ...]  # it starts with the first, which hides


_TABLE = "concat_ws('.', 'main', {}, table_name)"
_TIER = "SELECT 1 FROM main.information_schema.table_tags WHERE tag_name = 'tier' AND tag_value = 'public'"
_TEXT_BODIES = ("'***'", f"CASE WHEN is_account_group_member('{EXEMPT}') THEN v ELSE '***' END", "v", "sha2(v, 256)")
_CONTACT_BODIES = tuple(
    f"named_struct('email', {email}, 'city', {city})"
    for email, city in (("'***'", "'***'"), ("'***'", "v.city"), ("v.email", "'***'"))
)
FUNCTIONS = {
    "hide": Function("string", "string", _TEXT_BODIES),
    "veil": Function("string", "string", _TEXT_BODIES),
    "legacy": Function("string", "string", _TEXT_BODIES),
    "by_tier": Function("string", "string", (f"CASE WHEN EXISTS ({_TIER}) THEN v ELSE '***' END",)),
    "hide_contact": Function(CONTACT, CONTACT, _CONTACT_BODIES),
    "some_rows": Function("string", "boolean", ("v = 'EU'", "true", "main.security.is_staff() OR v = 'EU'")),
}
DECLARED_FUNCTIONS = ("hide", "hide_contact", "some_rows")


class Cell(NamedTuple):
    """One value that one group reads in the clear."""

    group: str
    table: str  # or view
    column: str  # or field
    row: str
    origin: tuple[str, str]  # the table and the field that store it


class Step(NamedTuple):
    """A statement that is not a read, and how it left the catalog."""

    statement: str
    sight: frozenset[Cell]
    protections: dict


def listed(cells):
    return ", ".join(f"{c.group} reads {c.table}.{c.column} in {c.row}, from {c.origin[0]}" for c in sorted(cells))


def is_among(field, labels):
    """Itself, or a struct, schema or catalog that it is in."""
    return any(f"{field}.".startswith(f"{label}.") for label in labels)


def kind_of(securable):
    return ("CATALOG", "SCHEMA", "TABLE")[securable.count(".")]


def create_table(table):
    row = "('{}', '{}', '{}', named_struct('email', '{}', 'city', '{}'), '{}')"
    rows = ", ".join(row.format(*(f"{table}:{field}:{region}" for field in FIELDS), region) for region in REGIONS)
    return f"""
        CREATE TABLE {table} (badge STRING, email STRING, phone STRING, contact {CONTACT}, region STRING);
        INSERT INTO {table} VALUES {rows};"""


def define_view(view, table, query=0, *, verb="ALTER"):
    """ALTER keeps its grants."""
    return f"{verb} VIEW {view} AS {QUERIES[query].format(table)};"


def create_function(name, body):
    takes, returns, _ = FUNCTIONS[name]
    return f"CREATE OR REPLACE FUNCTION main.security.{name}(v {takes}) RETURNS {returns} RETURN {body};"


def hand_over(name):
    """Gives a function the owner and the reader that the set-up guide asks for."""
    on = f"FUNCTION main.security.{name}"
    return f"ALTER {on} OWNER TO `{ROLES['elevated']}`; GRANT EXECUTE ON {on} TO `{ROLES['reader']}`;"


def classify(table, column, pii="true"):
    return f"ALTER TABLE {table} ALTER COLUMN {column} SET TAGS ('pii' = '{pii}', 'sensitivity' = 'restricted');"


def _seed():
    guide = re.findall(r"^GRANT .* ON \w+ main\b.*;", (ROOT / "docs/setup.md").read_text(), re.MULTILINE)
    return f"""
        {"".join(f"CREATE GROUP `{group}`;" for group in GROUPS)}
        {"".join(f"CREATE SERVICE PRINCIPAL `{client}`;" for client in CLIENTS.values())}
        {"".join(f"CREATE GROUP `{ROLES[role]}` WITH SERVICE PRINCIPAL `{CLIENTS[role]}`;" for role in ROLES)}
        ALTER GROUP `{ROLES["elevated"]}` ADD USER `admin@example.com`;
        CREATE CATALOG main; CREATE SCHEMA main.s; CREATE SCHEMA main.security; CREATE SCHEMA main.w;
        GRANT USE CATALOG, USE SCHEMA ON CATALOG main TO `account users`;
        {"".join(guide)}
        GRANT READ METADATA, BROWSE, SELECT, EXECUTE, MANAGE ON CATALOG main TO `{ROLES["planner"]}`;
        CREATE CATALOG ops; CREATE SCHEMA ops.ledger;
        GRANT USE CATALOG ON CATALOG ops TO `account users`;
        {"".join(f"GRANT USE SCHEMA, SELECT ON SCHEMA ops.ledger TO `{group}`;" for group in ROLES.values())}
        GRANT CREATE TABLE, MODIFY ON SCHEMA ops.ledger TO `{ROLES["elevated"]}`;
        CREATE GOVERNED TAG kind VALUES ('phone'); CREATE GOVERNED TAG zone VALUES ('closed', 'open');
        {"".join(f"GRANT ASSIGN ON GOVERNED TAG {tag} TO `{ROLES['elevated']}`;" for tag in ("kind", "zone"))}
        CREATE FUNCTION main.security.is_staff() RETURNS BOOLEAN RETURN is_account_group_member('interns');
        {"".join(create_function(name, function.bodies[0]) for name, function in FUNCTIONS.items())}
        {"".join(hand_over(name) for name in (*FUNCTIONS, "is_staff") if name != "by_tier")}
        {"".join(map(create_table, TABLES))}
        {classify(LOOSE, "email")}
        ALTER TABLE {LOOSE} ALTER COLUMN email SET MASK main.security.legacy;
        {define_view(NEAR, GOVERNED[0], verb="CREATE")}
        CREATE VIEW {FAR} AS {_FAR};
    """


class Estate(Sandbox):
    """A sandbox that looks at what can be read after each statement that the reconciler writes."""

    def __init__(self, storage):
        super().__init__(storage)
        self.glimpsed = set()  # the cells that were open at some moment since this was last emptied
        self.steps = None  # or a list, to which each is added
        self.writes = 0
        self._sight = None
        self._writing = threading.Lock()

    @classmethod
    def seeded(cls):
        estate = cls.open(None)
        estate.change(_seed())
        return estate

    def run_statement(self, text, **how):
        if text.lstrip().startswith(("SELECT", "WITH", "DESCRIBE", "SHOW")):
            return super().run_statement(text, **how)
        with self._writing:
            try:
                result = super().run_statement(text, **how)
                if "`ops`." not in text:
                    self.writes, self._sight = self.writes + 1, None
                    self.glimpsed |= self.sight()
                return result
            finally:  # one that is refused was still sent
                if self.steps is not None:
                    self.steps.append(Step(text, self.sight(), self.protections()))

    def change(self, script):
        """As the metastore's admin."""
        self.run_script(script)
        self.writes, self._sight = self.writes + 1, None

    def sight(self):
        if self._sight is None:
            places = product(GROUPS, (*TABLES, *_FIELDS_OF))
            self._sight = frozenset(cell for place in places for cell in self.read(*place))
        return self._sight

    def read(self, group, table):
        fields = _FIELDS_OF.get(table, FIELDS)
        try:
            rows = self.run_script(f"SELECT {', '.join(fields)} FROM {table}", caller=group).rows
        except SandboxError as refusal:
            assert re.search(f"PERMISSION|MULTIPLE_MASKS|NOT_FOUND.*{STRAY.rpartition('.')[2]}", str(refusal)), refusal
            return set()
        values = ((field, value.split(":")) for row in rows for field, value in zip(fields, row, strict=True))
        return {Cell(group, table, field, parts[2], tuple(parts[:2])) for field, parts in values if len(parts) == 3}

    def is_exempt(self, cell):
        """The elevated writer may read every table and is never spared, so it shows whether a mask is at work."""
        witness = ROLES["elevated"]
        return cell.group == EXEMPT and cell._replace(group=witness, row="EU") not in self.read(witness, cell.table)

    def classes(self):
        """The sensitivity by (table, field). Any `pii` tag but `false` is PII."""
        tags, found = {}, {}
        for table, column, key, value in self._view(
            "column_tags", f"{_TABLE.format('schema_name')}, column_name, tag_name, tag_value"
        ):
            tags.setdefault((table, column), {})[key] = value
        for (table, column), own in tags.items():
            listed = (each.split(":") for each in own.get("pii_fields", "").split())
            levels = {f"{column}.{field}": level for field, level in listed} or {column: own.get("sensitivity")}
            for field, label in product(FIELDS, levels) if own.get("pii", "false") != "false" else ():
                found |= {(table, field): levels[label]} if is_among(field, [label]) else {}
        return found

    def restricted(self):
        return {place for place, level in self.classes().items() if level in ("restricted", "confidential")}

    def owners(self):
        return dict(self._view("tables", f"{_TABLE.format('table_schema')}, table_owner"))

    def protections(self):
        """The function by (table, column) of each mask, and by (table, None) of each row filter."""
        with self.transaction(None) as scope:
            return {
                (table.key, column): binding.function
                for table in scope.metastore.every(Table)
                for column, binding in ((None, table.row_filter), *((each.name, each.mask) for each in table.columns))
                if binding
            }

    def grants(self):
        return {(securable, group) for securable, group, _ in self.privileges()}

    def privileges(self):
        """As (securable, group, privilege), for each direct grant that lets a group read."""
        with self.transaction(None) as scope:
            return {
                (securable.key, group, privilege)
                for kind in (Catalog, Schema, Table)
                for securable in scope.metastore.every(kind)
                for group, privilege in product(GROUPS, READING)
                if privilege.replace(" ", "_") in securable.grants.get(group, ())
            }

    def has_policy(self, name, on=f"SCHEMA {SCHEMA}"):
        return any(row[0] == name for row in self.run_script(f"SHOW POLICIES ON {on}").rows)

    def _view(self, name, columns):
        return self.run_script(f"SELECT {columns} FROM main.information_schema.{name}").rows

    def rehearse(self, plan):
        """Makes the changes that a saved plan lists, in SQL of our own. One that cannot be made opens nothing."""
        for change in plan["changes"]:
            if change["enforced"] and not change.get("held") and (statement := _statement(change)):
                with suppress(SandboxError):
                    self.change(statement)


def _statement(change):
    name, column, key, after = (change[field] for field in ("securable", "column", "key", "after"))
    on = f"{change['securable_type']} {name}"
    subject = f"ALTER {on} ALTER COLUMN {column}" if column else f"ALTER {on}"
    match change["kind"]:
        case "grant":
            privilege = (after or change["before"]).replace("_", " ")
            return f"GRANT {privilege} ON {on} TO `{key}`" if after else f"REVOKE {privilege} ON {on} FROM `{key}`"
        case "tag":
            return f"{subject} UNSET TAGS ('{key}')" if after is None else f"{subject} SET TAGS ('{key}' = '{after}')"
        case "mask":
            return f"{subject} SET MASK {after['function']}" if after else f"{subject} DROP MASK"
        case "row_filter":
            return (
                f"{subject} SET ROW FILTER {after['function']} ON (region)" if after else f"{subject} DROP ROW FILTER"
            )
        case "owner":
            return f"{subject} OWNER TO `{after}`"
        case "function":
            return create_function(name.rpartition(".")[2], after["body"])
        case "policy" if after is None:
            return f"DROP POLICY {key} ON {on}"
        case "policy":
            return create_policy(key, after["except"], after["when"].get("tags", {}).get("zone"))
    assert change["kind"] in ("comment", "constraint", "expiry", "safeguard"), f"no rehearsal for {change['kind']}"
    return None


def create_policy(name, spared, zone, on=f"SCHEMA {SCHEMA}"):
    clauses = [
        f"CREATE OR REPLACE POLICY {name} ON {on} COLUMN MASK main.security.veil TO `account users`",
        f"EXCEPT {', '.join(spared)}" * bool(spared),
        "FOR TABLES",
        f"WHEN has_tag_value('zone', '{zone}')" * bool(zone),
        "MATCH COLUMNS has_tag_value('kind', 'phone') AS c ON COLUMN c;",
    ]
    return " ".join(filter(None, clauses))

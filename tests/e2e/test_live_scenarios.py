"""`selftest`, and more scenarios that it leaves out for being slow or outside its schema.

By default they run on `sandbox serve`. With --live (`make test-live`) the same code runs on the workspace that the
environment points at; docs/testing.md says what that needs.
"""

import os
import uuid

import pytest

from reconciler.selftest.scenarios import SCENARIOS
from reconciler.selftest.scratch import AWKWARD
from tests.support.bench import grant, policy
from tests.support.project import Project
from tests.support.served import Sql, serving


class Scratch(Project):
    def __init__(self, folder, catalog, group):
        super().__init__(folder, f"{catalog}.reconciler_test_{uuid.uuid4().hex[:12]}")
        self.group = group
        self.sql = Sql()
        self.environment(policy_settle_seconds=0)

    def rows(self, view, columns, table="t", where="true"):
        catalog, schema = self.schema.split(".")
        schema_column = "schema_name" if view.endswith("_tags") else "table_schema"
        return self.sql(
            f"SELECT {columns} FROM {catalog}.information_schema.{view} "
            f"WHERE {schema_column} = '{schema}' AND table_name = '{table}' AND {where}"
        )

    def privileges(self, table="t"):
        return {row[0] for row in self.rows("table_privileges", "privilege_type", table, "inherited_from = 'NONE'")}

    def tamper(self, *statements):
        """Drift appears, and a plan fixes it."""
        for statement in statements:
            self.sql(statement)
        assert self.run("drift").code == 2
        self.converge()
        assert self.run("drift").code == 0


@pytest.fixture
def scratch(request, project, monkeypatch):
    if request.config.getoption("--live"):
        yield from on_a_new_schema(project, os.environ["RECONCILER_LIVE_CATALOG"], os.environ["RECONCILER_LIVE_GROUP"])
    else:
        project.run("sandbox", "sql", "--sandbox", "s.duckdb", "CREATE CATALOG scratch; CREATE GROUP `Scratch-Readers`")
        with serving("s.duckdb", monkeypatch, "--in-memory"):
            yield from on_a_new_schema(project, "scratch", "Scratch-Readers")


def on_a_new_schema(project, catalog, group):
    scratch = Scratch(project.folder, catalog.lower(), group)
    schema = scratch.schema
    scratch.sql(f"CREATE SCHEMA {schema}")
    try:
        scratch.sql(f"CREATE TABLE {schema}.t (id INT, Email STRING, region STRING)")
        scratch.sql(f"CREATE FUNCTION {schema}.hide(v STRING) RETURNS STRING RETURN '***'")
        scratch.sql(
            f"CREATE FUNCTION {schema}.hide_eu(v STRING, r STRING) RETURNS STRING RETURN if(r = 'EU', '***', v)"
        )
        scratch.sql(f"CREATE FUNCTION {schema}.only_us(r STRING) RETURNS BOOLEAN RETURN r = 'US'")
        scratch.sql(f"CREATE FUNCTION {schema}.nobody() RETURNS BOOLEAN RETURN false")
        scratch.sql(f"INSERT INTO {schema}.t VALUES (1, 'a@example.com', 'US'), (2, 'b@example.com', 'EU')")
        yield scratch
    finally:
        scratch.sql(f"DROP SCHEMA {schema} CASCADE")


def test_selftest(scratch, request):
    catalog = scratch.schema.split(".")[0]
    schemas = f"SELECT schema_name FROM {catalog}.information_schema.schemata"
    before = scratch.sql(schemas)
    run = scratch.json("selftest", "--catalog", catalog, "--group", scratch.group)
    assert (run.code, scratch.sql(schemas)) == (0, before), run.err
    if not request.config.getoption("--live"):
        statuses = {check["name"]: check["status"] for check in run.json["checks"]}
        assert set(statuses.values()) == {"passed", "not-tried"}
        assert {statuses[check.name] for check in SCENARIOS} == {"passed"}


@pytest.mark.parametrize("kind", ["catalog", "schema", "volume"])
def test_comments_tags_and_grants_above_and_beside_tables(scratch, kind, request):
    if kind == "catalog" and request.config.getoption("--live"):
        pytest.skip("the live suite touches nothing outside its own schema")
    catalog, schema = scratch.schema.split(".")
    name = {"catalog": catalog, "schema": scratch.schema, "volume": f"{scratch.schema}.files"}[kind]
    first, second = ("READ VOLUME", "WRITE VOLUME") if kind == "volume" else ("USE SCHEMA", "SELECT")
    scratch.sql(f"CREATE VOLUME {scratch.schema}.files")

    def declare(*privileges, **part):
        grants = [grant(scratch.group, *privileges)] if privileges else []
        scratch.declare(kind, "files" if kind == "volume" else None, revoke_unmanaged=True, grants=grants, **part)
        scratch.converge()
        views = f"{catalog}.information_schema"
        listing = {"catalog": "catalogs", "schema": "schemata", "volume": "volumes"}[kind]
        where = {"catalog": "true", "schema": f"schema_name = '{schema}'", "volume": f"volume_schema = '{schema}'"}[
            kind
        ]
        ((comment,),) = scratch.sql(f"SELECT comment FROM {views}.{listing} WHERE {where}")
        tags = scratch.sql(
            f"SELECT tag_value FROM {views}.{kind}_tags WHERE {where.replace('volume_schema', 'schema_name')}"
        )
        held = {row[1] for row in scratch.sql(f"SHOW GRANTS ON {kind} {name}") if row[0] == scratch.group}
        return comment or "", tags, {privilege.replace("_", " ") for privilege in held}

    assert declare(first, description="First.", tags={"scratch_a": "1"}) == ("First.", {("1",)}, {first})
    changed = declare(second, description=AWKWARD, tags={"scratch_a": "it's"})
    assert changed == (AWKWARD, {("it's",)}, {second})
    scratch.tamper(
        f"COMMENT ON {kind} {name} IS 'by hand'",
        f"ALTER {kind} {name} UNSET TAGS ('scratch_a')",
        f"GRANT ALL PRIVILEGES ON {kind} {name} TO `{scratch.group}`",
    )
    assert declare(second, description=AWKWARD, tags={"scratch_a": "it's"}) == changed
    assert declare(description="", remove_tags=["scratch_a"]) == ("", set(), set())


@pytest.mark.parametrize("kind", ["table", "view", "volume", "function"])
def test_owners(scratch, kind):
    catalog, schema = scratch.schema.split(".")
    ((me,),) = scratch.sql("SELECT current_user()")
    name, listing = {
        "table": ("t", "table"),
        "view": ("v", "table"),
        "volume": ("v", "volume"),
        "function": ("hide", "routine"),
    }[kind]
    scratch.sql(f"CREATE VIEW {scratch.schema}.v AS SELECT 1 AS one")
    scratch.sql(f"CREATE VOLUME {scratch.schema}.v")

    def declare(owner):
        if kind == "function":
            scratch.function(name, "'***'", owner=owner)
        elif kind == "volume":
            scratch.declare(kind, name, owner=owner)
        else:
            scratch.contract(name, access={"owner": owner})
        scratch.converge()
        where = f"{listing}_schema = '{schema}' AND {listing}_name = '{name}'"
        return scratch.sql(f"SELECT {listing}_owner FROM {catalog}.information_schema.{listing}s WHERE {where}")

    assert declare(scratch.group) == {(scratch.group,)}
    scratch.tamper(f"ALTER {kind} {scratch.schema}.{name} OWNER TO `{me}`")
    assert declare(None) == {(scratch.group,)}
    assert declare(me) == {(me,)}


def test_functions(scratch):
    function = f"{scratch.schema}.shout"

    def declare(body, **more):
        scratch.function("shout", body, grants=[grant(scratch.group, "EXECUTE")], **more)
        scratch.contract(access={"column_masks": {"email": {"function": function}}})
        scratch.converge()
        assert {row[0] for row in scratch.sql(f"SHOW GRANTS ON FUNCTION {function}")} == {scratch.group}
        return {email for (email,) in scratch.sql(f"SELECT Email FROM {scratch.schema}.t")}

    assert declare("upper(left(v, 1))") == {"A", "B"}
    assert declare("concat( -- why\n  left(v, 1), 'it\\'s')", description=AWKWARD) == {"ait's", "bit's"}
    scratch.tamper(f"CREATE OR REPLACE FUNCTION {function}(v STRING) RETURNS STRING RETURN v")
    scratch.tamper(f"DROP FUNCTION {function}")
    assert declare("'***'", description="") == {"***"}
    (scratch.folder / "contracts/shout.function.yaml").unlink()
    assert scratch.converge().changes == []


@pytest.mark.parametrize("on", ["catalog", "schema", "table"])
def test_policies(scratch, on, request):
    if request.config.getoption("--live"):
        pytest.skip("a governed tag belongs to the whole account, and acts only after minutes")
    schema = scratch.schema
    place = f"{on} " + {"catalog": schema.split(".")[0], "schema": schema, "table": f"{schema}.t"}[on]
    scratch.sql("CREATE GOVERNED TAG kind VALUES ('email', 'region')")
    tags = {"columns": {"email": {"tags": {"kind": "email"}}, "region": {"tags": {"kind": "region"}}}}
    mask = policy(function=f"{schema}.hide")
    rows = policy("rows", type="row_filter", function=f"{schema}.only_us", match={"kind": "region"})

    def declare(**access):
        scratch.contract(annotations=tags, access=access if on == "table" else None)
        if on != "table":
            scratch.declare(on, **access)
        scratch.converge()
        return {email for (email,) in scratch.sql(f"SELECT Email FROM {schema}.t")}

    assert declare(policies=[mask]) == {"***"}
    mask |= {"function": f"{schema}.hide_eu", "using": [{"kind": "region"}], "description": AWKWARD}
    assert declare(policies=[mask]) == {"a@example.com", "***"}
    assert declare(policies=[mask, rows]) == {"a@example.com"}
    scratch.tamper(
        f"DROP POLICY p ON {place}",
        f"CREATE OR REPLACE POLICY rows ON {place} ROW FILTER {schema}.nobody TO `{scratch.group}` FOR TABLES",
    )
    assert declare() == {"a@example.com"}
    assert declare(remove={"policies": ["P", "rows"]}) == {"a@example.com", "b@example.com"}


def test_a_grants_file(scratch):
    def declare(*privileges):
        scratch.write(
            "all.grants.yaml", {"tables": f"{scratch.schema}.*", "grants": [grant(scratch.group, *privileges)]}
        )
        scratch.contract(access={"revoke_unmanaged": True, "grants": []})
        scratch.converge()
        return scratch.privileges()

    assert declare("SELECT") == {"SELECT"}
    scratch.tamper(
        f"CREATE TABLE {scratch.schema}.new (id INT)",
        f"REVOKE SELECT ON TABLE {scratch.schema}.t FROM `{scratch.group}`",
    )
    assert scratch.privileges("new") == {"SELECT"}
    assert declare("APPLY TAG") == {"APPLY_TAG"}
    (scratch.folder / "contracts/all.grants.yaml").unlink()
    scratch.converge()
    assert scratch.privileges() == set()

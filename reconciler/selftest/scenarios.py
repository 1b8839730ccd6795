"""The loop itself: each kind of change is added, updated, tampered with and removed, and judged by plain SQL."""

from functools import partial

from reconciler.model import codes
from reconciler.model.securables import SecurableType
from reconciler.selftest.checks import Checks, SelftestCheck
from reconciler.selftest.errors import NotTriedError
from reconciler.selftest.scratch import AWKWARD, Scratch
from reconciler.sql.quoting import full_name, identifier, literal
from reconciler.unity.errors import UnityError

SCENARIOS = Checks()
CONVERGES = "plan, apply and drift do what the contracts say"
# Every account has this governed tag, so a policy on it needs nothing outside the schema.
SYSTEM_TAG = "class.email_address"

_ONE, _OTHER = "reconciler_selftest_a", "reconciler_selftest_b"


def _cannot(what: str) -> str:
    return f"The reconciler cannot be trusted with {what} here. Please report this, with --format json."


def grant(scratch: Scratch, *privileges: str, **more: str) -> dict[str, object]:
    return {"principal": scratch.group, "privileges": list(privileges), **more}


def mask(scratch: Scratch, function: str, *using: str) -> dict[str, object]:
    return {"column": "secret", "function": str(scratch.name(function)), "using_columns": list(using)}


def _descriptions(kind: str, scratch: Scratch) -> None:
    create = f"CREATE {kind} {scratch['o']} AS SELECT id, Secret FROM {scratch.table()}"
    if kind != "MATERIALIZED VIEW":
        scratch.sql(create)
    elif scratch.refuses(create):
        raise NotTriedError("None could be made. It takes a serverless or pro warehouse.")

    def declare(comment: str, tags: dict[str, str], removed: list[str]) -> None:
        part = {"description": comment, "tags": dict(tags), "remove_tags": removed}
        scratch.declare("annotations", "o", table=part, columns={"secret": part, "id": part})
        scratch.converge()
        comments = scratch.listed("tables", "comment", "o") | scratch.listed("columns", "comment", "o")
        scratch.expect("comments read back as written", {text or "" for (text,) in comments}, {comment})
        for view in ("table_tags", "column_tags"):
            found = {key: value or "" for key, value in scratch.listed(view, "tag_name, tag_value", "o")}
            scratch.expect("tags read back as written", found, tags)

    declare(AWKWARD, {_ONE: "it's", _OTHER: ""}, [])
    scratch.tamper(
        f"COMMENT ON TABLE {scratch['o']} IS 'by hand'", f"ALTER {kind} {scratch['o']} SET TAGS ('{_ONE}' = 'by hand')"
    )
    declare("", {}, [_ONE, _OTHER])


SCENARIOS.extend(
    SelftestCheck(
        f"describe-{kind.lower().replace(' ', '-')}",
        CONVERGES,
        partial(_descriptions, kind),
        _cannot(f"a {kind.lower()}'s comments and tags"),
    )
    for kind in ("TABLE", "VIEW", "MATERIALIZED VIEW")
)


@SCENARIOS.add(CONVERGES, _cannot("the fields of structs"))
def struct_fields(scratch: Scratch) -> None:
    if not shows_field_comments(scratch):
        raise NotTriedError("The table's details do not give the comments of fields.")

    def declare(comment: str, tags: dict[str, str], **pii: object) -> None:
        part = {"description": comment}
        scratch.declare("annotations", columns={"a.b": part | pii, "a.more": part, "a.more.c": part})
        scratch.converge()
        found = scratch.workspace.rest.field_comments(scratch.name(), ["a"])
        scratch.expect("comments read back as written", set(found.values()), {comment})
        scratch.expect("the column has the tags", scratch.listed("column_tags", "tag_name, tag_value"), {*tags.items()})

    declare(AWKWARD, {})
    scratch.tamper(f"ALTER TABLE {scratch['t']} ALTER COLUMN a.more.element.c COMMENT 'by hand'")
    declare("", {"pii": "true", "sensitivity": "internal", "pii_fields": "b:internal"}, pii=True)


def shows_field_comments(scratch: Scratch) -> bool:
    """Makes the table, with a struct `a`."""
    scratch.sql(f"CREATE TABLE {scratch['t']} (a STRUCT<B: STRING COMMENT 'b', more: ARRAY<STRUCT<c: STRING>>>)")
    try:
        return scratch.workspace.rest.field_comments(scratch.name(), ["a"]).get(("a", "b")) == "b"
    except UnityError:
        return False


@SCENARIOS.add(CONVERGES, _cannot("grants"))
def grants(scratch: Scratch) -> None:
    table = scratch.table()

    def declare(held: set[str], *declared: object) -> None:
        scratch.declare("access", revoke_unmanaged=True, grants=list(declared))
        scratch.converge()
        scratch.expect("the group holds what is declared", scratch.privileges(scratch.name()), held)

    declare({"SELECT", "APPLY TAG"}, grant(scratch, "SELECT", "APPLY TAG"))
    scratch.tamper(f"GRANT ALL PRIVILEGES ON TABLE {table} TO {identifier(scratch.group)}")
    scratch.expect("only ALL PRIVILEGES is revoked", scratch.privileges(scratch.name()), {"SELECT", "APPLY TAG"})
    declare(set(), grant(scratch, "SELECT", expires="2020-01-01"))


@SCENARIOS.add(CONVERGES, _cannot("masks and row filters"))
def masks_and_row_filters(scratch: Scratch) -> None:
    table = scratch.table()

    def declare(shown: set[str], **access: object) -> None:
        scratch.declare("access", "t", **access)
        scratch.converge()
        scratch.expect("a query shows what the mask and the filter allow", scratch.secrets(), shown)

    only_us = [{"function": str(scratch.name("only_us")), "columns": ["region"]}]
    declare({"***"}, column_masks=[mask(scratch, "hide")])
    masks = [mask(scratch, "hide_eu", "region")]
    declare({"one", "***"}, column_masks=masks)
    declare(set(), column_masks=masks, row_filters=[{"function": str(scratch.name("nobody"))}])
    declare({"one"}, column_masks=masks, row_filters=only_us)
    scratch.tamper(f"ALTER TABLE {table} ALTER COLUMN Secret DROP MASK", f"ALTER TABLE {table} DROP ROW FILTER")
    declare({"one", "two"}, remove={"column_masks": ["secret"], "row_filter": True})


@SCENARIOS.add(CONVERGES, _cannot("tables that are dropped and made again"))
def rebuilt_table(scratch: Scratch) -> None:
    table = scratch.table()
    scratch.declare("access", grants=[grant(scratch, "SELECT")], column_masks=[mask(scratch, "hide")])
    scratch.converge()
    scratch.sql(f"DROP TABLE {table}")
    found_codes = [found["code"] for found in scratch.run("plan")["findings"]]
    scratch.expect("a dropped table is reported as missing", codes.MISSING_TABLE in found_codes, True)
    scratch.table()
    scratch.tamper()
    scratch.expect("the mask is back", scratch.secrets(), {"***"})
    scratch.expect("the grant is back", scratch.privileges(scratch.name()), {"SELECT"})


@SCENARIOS.add(CONVERGES, _cannot("functions"))
def functions(scratch: Scratch) -> None:
    scratch.table()
    name = scratch.name("f", SecurableType.FUNCTION)

    def declare(body: str, shown: set[str], **more: object) -> None:
        signature = {"parameters": [{"name": "v", "type": "string"}], "returns": "string"}
        scratch.declare("function", "f", **signature, body=body, grants=[grant(scratch, "EXECUTE")], **more)
        scratch.declare("access", column_masks=[mask(scratch, "f")])
        scratch.converge()
        scratch.expect("the mask runs the declared body", scratch.secrets(), shown)
        scratch.expect("the function has its grants", scratch.privileges(name), {"EXECUTE"})

    declare("upper(left(v, 1))", {"O", "T"})
    declare("concat( -- why\n  left(v, 2), '\\'s')", {"on's", "tw's"}, description=AWKWARD)
    scratch.tamper(f"CREATE OR REPLACE FUNCTION {scratch['f']}(v STRING) RETURNS STRING RETURN v")
    scratch.expect("the body is repaired", scratch.secrets(), {"on's", "tw's"})


@SCENARIOS.add(CONVERGES, _cannot("schemas and volumes"))
def schema_and_volume(scratch: Scratch) -> None:
    volume = scratch.name("files", SecurableType.VOLUME)
    scratch.sql(f"CREATE VOLUME {scratch['files']}")

    def declare(comment: str, held: set[str], **tags: object) -> None:
        for name, privilege in ((scratch.schema, "USE SCHEMA"), (volume, "READ VOLUME")):
            declared = [grant(scratch, privilege)]
            access = {"grants": declared} if held else {"remove": {"grants": declared}}
            scratch.declare(name.type.value, "files", description=comment, **access, **tags)
        scratch.converge()
        found = {text or "" for (text,) in scratch.listed("volumes", "comment", "files")}
        scratch.expect("the comment reads back as written", found, {comment})
        granted = scratch.privileges(scratch.schema) | scratch.privileges(volume)
        scratch.expect("the group holds what is declared", granted, held)

    declare(AWKWARD, {"USE SCHEMA", "READ VOLUME"}, tags={_ONE: "it's"})
    scratch.tamper(
        f"COMMENT ON SCHEMA {full_name(scratch.schema)} IS 'by hand'",
        f"ALTER VOLUME {scratch['files']} UNSET TAGS ('{_ONE}')",
    )
    scratch.expect("the tag is back", scratch.listed("volume_tags", "tag_value", "files"), {("it's",)})
    declare("", set(), remove_tags=[_ONE])


@SCENARIOS.add(CONVERGES, _cannot("owners"))
def owners(scratch: Scratch) -> None:
    table, me = scratch.table(), scratch.workspace.caller
    scratch.declare("access", owner=scratch.group)
    scratch.converge()
    scratch.tamper(f"ALTER TABLE {table} OWNER TO {identifier(me)}")
    ((owner,),) = scratch.listed("tables", "table_owner")
    scratch.expect("the group owns the table", (owner or "").lower(), scratch.group.lower())


@SCENARIOS.add(CONVERGES, _cannot("the owners of views and functions"))
def owners_of_views_and_functions(scratch: Scratch) -> None:
    if not is_in_the_group(scratch) and not is_metastore_admin(scratch):
        raise NotTriedError("It takes a caller who is in the group.")
    scratch.sql(f"CREATE VIEW {scratch['v']} AS SELECT 1 AS one")
    scratch.declare("access", "v", owner=scratch.group)
    for body in ("1", "2"):  # whoever replaces a function owns it, and must hand it back
        scratch.declare("function", "f", returns="int", body=body, owner=scratch.group)
        scratch.converge()
        found = scratch.listed("tables", "table_owner", "v") | scratch.listed("routines", "routine_owner", "f")
        scratch.expect("the group owns both", {(owner or "").lower() for (owner,) in found}, {scratch.group.lower()})


@SCENARIOS.add(CONVERGES, _cannot("constraints and `check`"))
def constraints(scratch: Scratch) -> None:
    table = scratch.table()
    rules = {"constraints": True, "primary_key": "id", "columns": {"secret": {"pattern": r"^\w+$"}}}
    scratch.declare("operations", freshness_sla_minutes=600)
    scratch.declare("quality", "t", **rules, accepted_values={"region": ["US", "EU", AWKWARD]})
    scratch.converge()
    scratch.run("check")
    bad_row = f"INSERT INTO {table} VALUES (3, 'three', 'elsewhere')"
    scratch.expect("a row against a CHECK is refused", scratch.refuses(bad_row), True)
    scratch.tamper(f"ALTER TABLE {table} DROP CONSTRAINT secret_pattern", f"ALTER TABLE {table} DROP PRIMARY KEY")
    scratch.declare("access", column_masks=[mask(scratch, "hide")])
    scratch.converge()
    scratch.expect("the CHECKs make way for a mask", scratch.secrets(), {"***"})


@SCENARIOS.add(CONVERGES, _cannot("policies"))
def policies(scratch: Scratch) -> None:
    table = with_policy(scratch)
    policy = {"name": "p", "type": "column_mask", "function": str(scratch.name("hide")), "match": {SYSTEM_TAG: None}}
    scratch.declare("access", policies=[policy | {"to": [scratch.group], "description": AWKWARD}])
    scratch.tamper()
    scratch.declare("access", remove={"policies": ["p"]})
    scratch.converge()
    scratch.expect("the policy is gone", scratch.select(f"SHOW POLICIES ON TABLE {table}"), set())


def with_policy(scratch: Scratch) -> str:
    """Makes the table with a policy `p`, which matches no column."""
    table = scratch.table()
    if scratch.refuses(
        f"CREATE POLICY p ON TABLE {table} COLUMN MASK {scratch['hide']} TO `account users` FOR TABLES "
        f"MATCH COLUMNS has_tag('{SYSTEM_TAG}') AS c ON COLUMN c"
    ):
        raise NotTriedError("No policy could be made. Policies take a serverless warehouse, and governed tags.")
    return table


def is_in_the_group(scratch: Scratch) -> bool:
    return scratch.select(f"SELECT is_account_group_member({literal(scratch.group)})") == {("true",)}


def is_metastore_admin(scratch: Scratch) -> bool:
    return scratch.workspace.reader.caller_privileges().is_metastore_admin()

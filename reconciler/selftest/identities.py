"""What the reader and the two writers can see and do with the grants of the set-up guide."""

from collections.abc import Callable, Iterator
from functools import partial

from reconciler.model.contract import Environment
from reconciler.model.privileges import BROWSE, SELECT, USE_CATALOG
from reconciler.model.roles import Role, of_role
from reconciler.selftest.behaviours import NO_SOURCES, REPORT, WITHOUT_SOURCES, sources_of
from reconciler.selftest.checks import REFUSED, Checks, SelftestCheck
from reconciler.selftest.errors import NotTriedError
from reconciler.selftest.scenarios import CONVERGES, grant, mask, with_policy
from reconciler.selftest.scratch import Scratch
from reconciler.sql.quoting import full_name, identifier, literal, privilege
from reconciler.unity.errors import DeniedError, StatementError

IDENTITIES = Checks()
READER, STANDARD, ELEVATED = Role.READER, Role.STANDARD, Role.ELEVATED

_HIDDEN = "hidden"
_TAG = "('reconciler_selftest_a' = '1')"
_BROWSE = "Grant it BROWSE on each catalog, as the set-up guide does."
_PLANNER = "Plan on the main branch as a planner, as the set-up guide shows."
_FOOLED = "The reader could report 'in sync' when it is not. Do not plan as this identity."


def grants_for(scratch: Scratch, role: Role) -> Iterator[str]:
    """Those of the guide, but on the scratch schema. The elevated writer gets SELECT only once it has tried without."""
    for name in sorted(of_role(role, Environment(comments_elevated=True)) - {USE_CATALOG, BROWSE, SELECT}):
        yield _grant(scratch, role, f"{privilege(name)} ON SCHEMA {full_name(scratch.schema)}")


def _grant(scratch: Scratch, role: Role, what: str) -> str:
    return f"GRANT {what} TO {identifier(scratch.identity(role).caller)}"


def _governed(scratch: Scratch) -> str:
    scratch.identity(READER)
    table = scratch.table(
        f"ALTER COLUMN Secret SET MASK {scratch['hide']}",
        f"SET ROW FILTER {scratch['only_us']} ON (region)",
        f"SET TAGS {_TAG}",
        f"ALTER COLUMN Secret SET TAGS {_TAG}",
    )
    scratch.sql(f"GRANT APPLY TAG ON TABLE {table} TO {identifier(scratch.group)}")
    return table


def _without_select(scratch: Scratch, role: Role) -> str:
    scratch.identity(role)
    table = scratch.table()
    if not scratch.refuses(f"SELECT id FROM {table}", role):
        raise NotTriedError(f"The {role} identity has SELECT on the whole catalog. Use another catalog to try this.")
    return table


def _if_allowed(ask: Callable[[], object], *, hidden: str = _HIDDEN) -> str | None:
    try:
        return None if ask() else hidden
    except (DeniedError, StatementError):
        return REFUSED


@IDENTITIES.add(
    "the reader cannot read rows", REPORT, {"it can": "So can anyone who can push a branch. Revoke SELECT."}
)
def reader_rows(scratch: Scratch) -> str | None:
    scratch.identity(READER)
    return None if scratch.refuses(f"SELECT id FROM {scratch.table()}", READER) else "it can"


@IDENTITIES.add("the reader is shown the grants of others", _FOOLED)
def reader_grants(scratch: Scratch) -> None:
    _governed(scratch)
    found = {each.identity for each in scratch.identity(READER).rest.effective_grants(scratch.name())}
    scratch.expect("it is shown the group's grant", (scratch.group.lower(), "APPLY_TAG") in found, True)


def _in_views(views: tuple[str, ...], scratch: Scratch) -> str | None:
    _governed(scratch)
    return _if_allowed(lambda: all(scratch.listed(view, "table_name", role=READER) for view in views))


IDENTITIES.extend(
    SelftestCheck(
        f"reader-{what}",
        f"information_schema shows the reader {what}",
        partial(_in_views, views),
        REPORT,
        dict.fromkeys((_HIDDEN, REFUSED), meaning),
        f"metadata-hides-{what}",
    )
    for what, views, meaning in (
        ("tables", ("tables",), _BROWSE),
        ("columns", ("columns",), _BROWSE),
        ("tags", ("table_tags", "column_tags"), _BROWSE),
        (
            "masks",
            ("column_masks", "row_filters"),
            "They are read from each table's details, if reader-details passes.",
        ),
    )
)


@IDENTITIES.add(
    "the reader is shown a table's details, with its mask and row filter",
    _FOOLED,
    {REFUSED: f"A catalog's first mask and first row filter take another identity. {_PLANNER}"},
    "details-need-select",
)
def reader_details(scratch: Scratch) -> str | None:
    _governed(scratch)
    rest = scratch.identity(READER).rest
    return _if_allowed(lambda: len(rest.details(scratch.name()).protections) == 2, hidden="shown without them")


@IDENTITIES.add(
    "the reader is shown a view's definition and its dependencies",
    REPORT,
    {**WITHOUT_SOURCES, REFUSED: WITHOUT_SOURCES[NO_SOURCES]},
    "metadata-hides-definitions",
)
def reader_view_sources(scratch: Scratch) -> str | None:
    scratch.sql(f"CREATE VIEW {scratch['v']} AS SELECT Secret FROM {_without_select(scratch, READER)}")
    try:
        return sources_of(scratch, READER)
    except DeniedError:
        return REFUSED


@IDENTITIES.add(
    "with EXECUTE, the reader is shown a function's text",
    REPORT,
    dict.fromkeys((_HIDDEN, REFUSED), "Function contracts take a planner that is in the group which owns them."),
)
def reader_function_text(scratch: Scratch) -> str | None:
    scratch.sql(_grant(scratch, READER, f"EXECUTE ON FUNCTION {scratch['hide']}"))
    return _if_allowed(lambda: scratch.identity(READER).rest.body(scratch.name("hide")))


@IDENTITIES.add(
    "the reader can list policies",
    _FOOLED,
    {REFUSED: f"It cannot check contracts that have policies. {_PLANNER}"},
    "policies-need-manage",
)
def reader_policies(scratch: Scratch) -> str | None:
    rest = scratch.identity(READER).rest
    with_policy(scratch)
    return _if_allowed(lambda: any(each.on == scratch.name() for each in rest.policies(scratch.name())))


@IDENTITIES.add(
    "the reader can look a group up",
    REPORT,
    {
        REFUSED: "A misspelt principal is found only when its grant fails.",
        "not found": "Plans warn of groups that are not assigned to this workspace, although grants to them work.",
    },
    "scim-needs-admin",
)
def reader_principals(scratch: Scratch) -> str | None:
    return _if_allowed(lambda: scratch.identity(READER).rest.principals(scratch.group), hidden="not found")


@IDENTITIES.add(
    "the reader finds each kind of drift, and plans nothing that is already so",
    _FOOLED,
    {"it could not check": "It says so, and names the grant that it lacks. See the checks above."},
)
def reader_drift(scratch: Scratch) -> str | None:
    _governed(scratch)
    tags, masks = {"tags": {"reconciler_selftest_a": "1"}}, [mask(scratch, "hide")]
    scratch.declare("annotations", table=tags, columns={"secret": tags})
    scratch.declare("access", column_masks=masks, grants=[grant(scratch, "APPLY TAG")])
    scratch.expect("it plans nothing", scratch.run("plan", exits=(0, 1), role=READER)["changes"], [])
    # What should not be there is what a reader with a blind spot would miss.
    untagged = {"remove_tags": ["reconciler_selftest_a"]}
    scratch.declare("annotations", table=untagged, columns={"secret": untagged})
    scratch.declare("access", revoke_unmanaged=True, grants=[], remove={"column_masks": ["secret"], "row_filter": True})
    report = scratch.run("drift", exits=(1, 2), role=READER)
    if report.get("complete") is False:
        return "it could not check"
    kinds = sorted(change["kind"] for change in report.get("changes", ()))
    scratch.expect("it finds all five differences", kinds, ["grant", "mask", "row_filter", "tag", "tag"])
    return None


@IDENTITIES.add(
    "APPLY TAG is enough to set a tag",
    REPORT,
    {REFUSED: "It takes SELECT too. Set `tags: elevated`, or let the standard writer read the data."},
    "tags-need-select",
)
def standard_tags(scratch: Scratch) -> str | None:
    table = _without_select(scratch, STANDARD)
    return _takes_select(scratch, STANDARD, f"ALTER TABLE {table} SET TAGS {_TAG}")


@IDENTITIES.add(
    "MODIFY is enough to write a comment",
    REPORT,
    {REFUSED: "It takes SELECT too. The set-up guide gives that to whichever writer writes comments."},
    "comments-need-select",
)
def standard_comments(scratch: Scratch) -> str | None:
    table = _without_select(scratch, STANDARD)
    scratch.sql(_grant(scratch, STANDARD, f"MODIFY ON TABLE {table}"))
    return _takes_select(scratch, STANDARD, f"COMMENT ON TABLE {table} IS 'a'")


@IDENTITIES.add(
    "MANAGE and EXECUTE are enough to set a mask",
    REPORT,
    {REFUSED: "It takes SELECT too, which the set-up guide gives the elevated writer."},
    "masks-need-select",
)
def elevated_masks(scratch: Scratch) -> str | None:
    table = _without_select(scratch, ELEVATED)
    return _takes_select(scratch, ELEVATED, f"ALTER TABLE {table} ALTER COLUMN Secret SET MASK {scratch['hide']}")


def _takes_select(scratch: Scratch, role: Role, statement: str) -> str | None:
    if not scratch.refuses(statement, role):
        return None
    scratch.sql(_grant(scratch, role, f"SELECT ON TABLE {scratch['t']}"))
    scratch.sql(statement, role=role)
    return REFUSED


@IDENTITIES.add(
    "a table's mask answers for whoever reads a view over it, and not for the view's owner",
    "What is reported of a view's readers would be wrong.",
)
def elevated_through_view(scratch: Scratch) -> None:
    """This identity plays the view's reader, since it may read rows anyway."""
    scratch.identity(ELEVATED)
    body = f"if(lower(session_user()) = {literal(scratch.workspace.caller.lower())}, v, '***')"
    scratch.sql(f"CREATE FUNCTION {scratch['f']}(v STRING) RETURNS STRING RETURN {body}")
    table = scratch.table(f"ALTER COLUMN Secret SET MASK {scratch['f']}")
    scratch.sql(f"CREATE VIEW {scratch['v']} AS SELECT Secret FROM {table}")
    scratch.sql(_grant(scratch, ELEVATED, f"SELECT ON TABLE {scratch['v']}"))
    read = f"SELECT Secret FROM {scratch['v']}"
    scratch.expect("the mask spares the owner", scratch.select(read), {("one",), ("two",)})
    scratch.expect("it masks the other", scratch.select(read, ELEVATED), {("***",)})


@IDENTITIES.add(CONVERGES, "The identities cannot do their jobs. Run `reconciler doctor` as each.")
def both_lanes(scratch: Scratch) -> None:
    for role in (READER, STANDARD, ELEVATED):
        scratch.identity(role)
    table = scratch.table()
    scratch.sql(_grant(scratch, ELEVATED, f"SELECT ON TABLE {table}"))
    needs_select = scratch.refuses(f"ALTER TABLE {table} UNSET TAGS ('reconciler_selftest_a')", STANDARD)
    scratch.settings(comments="elevated", tags="elevated" if needs_select else "standard")
    scratch.declare("annotations", table={"description": "Described.", "tags": {"reconciler_selftest_a": "1"}})
    scratch.declare("access", column_masks=[mask(scratch, "hide")], grants=[grant(scratch, "SELECT")])
    # Where the reader cannot see enough, a planner does, with no more than the elevated writer has.
    planner = READER if scratch.run("plan", exits=(0, 1), role=READER).get("complete") else ELEVATED
    digest = scratch.run("plan", role=planner)["digest"]
    scratch.run("apply", "--lane", "standard", role=STANDARD)
    scratch.expect("the standard lane masks nothing", scratch.secrets(), {"one", "two"})
    scratch.run("apply", "--approve", digest, role=ELEVATED)
    scratch.expect("the elevated lane sets the mask", scratch.secrets(), {"***"})
    scratch.run("plan", "--detailed-exitcode", role=planner)

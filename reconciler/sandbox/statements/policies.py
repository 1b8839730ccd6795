"""CREATE, DROP, SHOW and DESCRIBE of attribute-based policies."""

from dataclasses import replace

from reconciler.sandbox.errors import SqlError, invalid, unsupported
from reconciler.sandbox.policies import may_read_policies, policies_on, tag_tests
from reconciler.sandbox.records import Binding, ColumnMatch, Function, GovernedTag, Policy, Securable, Table, policy_key
from reconciler.sandbox.result import Result
from reconciler.sandbox.scope import Scope
from reconciler.sandbox.sql.conditions import read_condition
from reconciler.sandbox.sql.cursor import Cursor
from reconciler.sandbox.statements import protection
from reconciler.sandbox.statements.objects import check_name, read_comment, read_object, require_distinct

MAX_POLICIES = 10_000
MAX_POLICIES_ON = {"catalog": 100, "schema": 100, "table": 50}
MAX_PRINCIPALS = 20
MAX_MATCHES = {"COLUMN_MASK": 3, "ROW_FILTER": 6}
_LISTED = (
    *("Policy Name", "Policy Type", "Catalog", "Schema", "Table", "Comment"),
    *("on_securable_type", "on_securable_fullname"),
)


def create(scope: Scope, cursor: Cursor, *, or_replace: bool) -> None:
    name = cursor.identifier().lower()
    check_name(name)
    securable = _read_securable(scope, cursor)
    if isinstance(securable, Table) and securable.keyword == "VIEW":
        raise invalid(f"{securable.label} is a view, and a view cannot have a policy.")
    policy = _read_policy(scope, cursor, name, securable)
    cursor.expect_end()
    _check_columns(policy)
    _check_tags(scope, policy)
    _check_function(scope, policy)
    if len(policy.to) + len(policy.excepted) > MAX_PRINCIPALS:
        raise invalid(f"A policy can name at most {MAX_PRINCIPALS} principals.")
    if scope.metastore.get(Policy, policy.key) is None:
        _check_quotas(scope, securable)
    elif not or_replace:
        raise SqlError("POLICY_ALREADY_EXISTS", f"{policy.label} already exists.")
    scope.metastore.put(policy)


def drop(scope: Scope, cursor: Cursor) -> None:
    scope.metastore.remove(_read_existing(scope, cursor))


def show(scope: Scope, cursor: Cursor, *, inherited: bool) -> Result:
    rows = [
        (
            *(each.name, each.policy_type, *[*each.on_name.split("."), None, None][:3]),
            *(each.comment, each.on_kind.upper(), each.on_name),
        )
        for each in policies_on(scope.metastore, _read_securable(scope, cursor, to_read=True), inherited=inherited)
    ]
    return Result(_LISTED, rows, ("string",) * len(_LISTED))


def describe(scope: Scope, cursor: Cursor) -> Result:
    policy = _read_existing(scope, cursor, to_read=True)
    matches = (match.condition + (f" AS {match.alias}" if match.alias else "") for match in policy.matches)
    details = {
        "Name": policy.name,
        "On Securable Type": policy.on_kind.upper(),
        "On Securable": policy.on_name,
        "Comment": policy.comment,
        "To Principals": ", ".join(policy.to),
        "Except Principals": ", ".join(policy.excepted),
        "For Securable Type": "TABLE",
        "When Condition": policy.when,
        "Match Columns": ", ".join(matches),
        "Policy Type": policy.policy_type,
        "Function Name": policy.binding.function,
        "On Column": policy.on_column,
        "Using Columns": ", ".join(argument.text for argument in policy.binding.arguments),
    }
    return Result(("info_name", "info_value"), [row for row in details.items() if row[1]], ("string", "string"))


def _read_securable(scope: Scope, cursor: Cursor, *, to_read: bool = False) -> Securable:
    cursor.expect("ON")
    if cursor.at("METASTORE"):
        raise unsupported("policies ON METASTORE")
    securable = read_object(scope, cursor, cursor.expect("CATALOG", "SCHEMA", "TABLE"))
    if not (to_read and may_read_policies(scope, securable)):
        scope.access.require_manage(securable)
    return securable


def _read_existing(scope: Scope, cursor: Cursor, *, to_read: bool = False) -> Policy:
    name = cursor.identifier()
    securable = _read_securable(scope, cursor, to_read=to_read)
    policy = scope.metastore.get(Policy, policy_key(securable, name))
    if policy is None:
        raise SqlError("POLICY_NOT_FOUND", f"{securable.label} has no policy named '{name}'.")
    return policy


def _read_policy(scope: Scope, cursor: Cursor, name: str, securable: Securable) -> Policy:
    comment = read_comment(cursor)
    is_mask = cursor.expect("ROW FILTER", "COLUMN MASK") == "COLUMN MASK"
    function = scope.resolve(Function, cursor.name())
    cursor.expect("TO")
    to = _read_principals(scope, cursor)
    excepted = _read_principals(scope, cursor) if cursor.accept("EXCEPT") else []
    cursor.expect("FOR TABLES")
    when = read_condition(cursor) if cursor.accept("WHEN") else None
    matches = cursor.separated(lambda: _read_match(cursor)) if cursor.accept("MATCH COLUMNS") else []
    on_column = None
    if is_mask:
        cursor.expect("ON COLUMN")
        on_column = cursor.identifier().lower()
    arguments = (
        replace(argument, text=argument.text.lower()) if argument.is_column else argument
        for argument in protection.read_using_columns(cursor)
    )
    return Policy(
        key=policy_key(securable, name),
        name=name,
        on_kind=securable.kind,
        on_name=securable.key,
        created_by=scope.access.principal,
        comment=comment,
        binding=Binding(function.key, tuple(arguments)),
        to=to,
        excepted=excepted,
        when=when,
        matches=tuple(matches),
        on_column=on_column,
    )


def _read_principals(scope: Scope, cursor: Cursor) -> list[str]:
    return list(dict.fromkeys(scope.metastore.principal(name).name for name in cursor.separated(cursor.principal)))


def _read_match(cursor: Cursor) -> ColumnMatch:
    return ColumnMatch(read_condition(cursor), cursor.identifier().lower() if cursor.accept("AS") else None)


def _check_columns(policy: Policy) -> None:
    if len(policy.matches) > (most := MAX_MATCHES[policy.policy_type]):
        raise invalid(f"This policy can have at most {most} MATCH COLUMNS conditions.")
    aliases = [match.alias for match in policy.matches if match.alias]
    require_distinct(aliases, "INVALID_PARAMETER_VALUE")
    for used in (policy.on_column, *policy.binding.column_names):
        if used and used not in aliases:
            raise invalid(f"`{used}` is not an alias from MATCH COLUMNS.")


def _check_tags(scope: Scope, policy: Policy) -> None:
    for test in tag_tests(policy):
        governed = scope.metastore.get(GovernedTag, test.key)
        if governed is None:
            message = f"'{test.key}' is not a governed tag, and a policy's conditions take no other."
            raise SqlError("INVALID_PARAMETER_VALUE.UC_ABAC_UNKNOWN_TAG_POLICY", message)
        if test.value is not None and test.value not in (governed.values or [""]):
            raise invalid(f"Tag value '{test.value}' is not an allowed value for tag policy key '{test.key}'.")


def _check_function(scope: Scope, policy: Policy) -> None:
    argument_count = len(policy.binding.arguments) + bool(policy.on_column)
    function = protection.usable_function(scope, policy.on_name, policy.binding, argument_count)
    if not policy.on_column:
        protection.require_boolean(function)


def _check_quotas(scope: Scope, securable: Securable) -> None:
    quota = MAX_POLICIES_ON[securable.kind]
    if len(policies_on(scope.metastore, securable)) >= quota:
        raise SqlError("QUOTA_EXCEEDED", f"A {securable.kind} can have at most {quota} policies.")
    if len(scope.metastore.every(Policy)) >= MAX_POLICIES:
        raise SqlError("QUOTA_EXCEEDED", f"A metastore can have at most {MAX_POLICIES} policies.")

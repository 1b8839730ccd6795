"""Which policies reach a securable, and which masks and filter they give one reader of a table."""

from dataclasses import replace

from reconciler.sandbox.access import Access
from reconciler.sandbox.errors import SqlError
from reconciler.sandbox.metastore import Metastore
from reconciler.sandbox.quirks import Quirk
from reconciler.sandbox.records import Argument, Binding, Column, Function, GovernedTag, Policy, Securable, Table
from reconciler.sandbox.scope import Scope
from reconciler.sandbox.sql.conditions import TagTest, condition

_Matches = dict[str, list[Column]]  # by alias


def policies_on(metastore: Metastore, securable: Securable, *, inherited: bool = False) -> list[Policy]:
    levels = {(each.kind, each.key) for each in (metastore.lineage(securable) if inherited else [securable])}
    found = (policy for policy in metastore.every(Policy) if (policy.on_kind, policy.on_name) in levels)
    return sorted(found, key=lambda policy: (policy.on_name, policy.name))


def may_read_policies(scope: Scope, securable: Securable) -> bool:
    access = scope.access
    return (
        access.manages(securable) if Quirk.POLICIES_NEED_MANAGE in scope.quirks else access.sees_all_grants(securable)
    )


def tag_tests(policy: Policy) -> list[TagTest]:
    texts = [policy.when, *(match.condition for match in policy.matches)]
    return list(dict.fromkeys(test for text in texts if text for test in condition(text).tests()))


def with_policies(metastore: Metastore, table: Table, reader: Access) -> Table:
    """The table as if the policies that apply to the reader had been attached to it."""
    applying = applying_policies(metastore, table, reader)
    if not applying:
        return table
    filters = {table.row_filter} if table.row_filter else set()
    masks = {column.name: {column.mask} if column.mask else set() for column in table.columns}
    inputs: list[tuple[Policy, str]] = []
    for policy, matches in applying:
        for masked in matches[policy.on_column] if policy.on_column else [None]:
            binding = _binding(policy, matches, masked)
            (masks[masked.name] if masked else filters).add(binding)
            inputs += [(policy, name) for name in binding.column_names if not masked or name != masked.name]

    if len(filters) > 1:
        message = f"More than one row filter applies to {table.label}: {_functions(filters)}."
        raise SqlError("INVALID_PARAMETER_VALUE.UC_ABAC_MULTIPLE_ROW_FILTERS", message)
    for name, bindings in masks.items():
        if len(bindings) > 1:
            message = f"More than one mask applies to the column `{name}` of {table.label}: {_functions(bindings)}."
            raise SqlError("COLUMN_MASKS_FEATURE_NOT_SUPPORTED.MULTIPLE_MASKS", message)
    for policy, name in inputs:
        if masks[name]:
            message = f"{policy.label} uses the column `{name}` of {table.label}, which is masked."
            raise SqlError("UC_ABAC_MASKED_COLUMN_AS_INPUT", message)
    columns = tuple(replace(column, mask=next(iter(masks[column.name]), None)) for column in table.columns)
    return replace(table, columns=columns, row_filter=next(iter(filters), None))


def applying_policies(metastore: Metastore, table: Table, reader: Access) -> list[tuple[Policy, _Matches]]:
    if table.keyword == "VIEW":
        return []
    tags = {key: value for level in metastore.lineage(table) for key, value in level.tags.items()}
    applying = []
    for policy in policies_on(metastore, table, inherited=True):
        _require_dependencies(metastore, policy)
        if reader.identities.isdisjoint(policy.to) or not reader.identities.isdisjoint(policy.excepted):
            continue
        if policy.when and not condition(policy.when).holds(tags):
            continue
        matched = [
            (match.alias, [column for column in table.columns if condition(match.condition).holds(column.tags)])
            for match in policy.matches
        ]
        if all(columns for _, columns in matched):
            applying.append((policy, {alias: columns for alias, columns in matched if alias}))
    return applying


def _require_dependencies(metastore: Metastore, policy: Policy) -> None:
    for test in tag_tests(policy):
        if (governed := metastore.get(GovernedTag, test.key)) is None:
            message = f"{policy.label} refers to the governed tag '{test.key}', which does not exist."
            raise SqlError("INVALID_PARAMETER_VALUE.UC_ABAC_UNKNOWN_TAG_POLICY", message)
        if test.value and test.value not in governed.values:
            message = f"{policy.label} refers to the value '{test.value}', which the tag '{test.key}' does not allow."
            raise SqlError("INVALID_PARAMETER_VALUE.UC_ABAC_INVALID_TAG_POLICY_VALUE", message)
    if metastore.get(Function, policy.binding.function) is None:
        message = f"{policy.label} depends on the function {policy.binding.function}, which does not exist."
        raise SqlError("UC_DEPENDENCY_DOES_NOT_EXIST", message)


def _binding(policy: Policy, matches: _Matches, masked: Column | None) -> Binding:
    def resolved(argument: Argument) -> Argument:
        if not argument.is_column:
            return argument
        columns = [masked] if masked and argument.text == policy.on_column else matches[argument.text]
        if len(columns) > 1:
            names = ", ".join(f"`{column.name}`" for column in columns)
            message = f"{policy.label} needs one column for `{argument.text}`, and it matches {names}."
            raise SqlError("UC_ABAC_AMBIGUOUS_COLUMN_MATCH", message)
        return Argument(columns[0].name, is_column=True)

    return replace(policy.binding, arguments=tuple(map(resolved, policy.binding.arguments)))


def _functions(bindings: set[Binding]) -> str:
    return ", ".join(sorted(binding.function for binding in bindings))

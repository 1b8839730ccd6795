"""The calls that read attribute-based policies."""

from reconciler.sandbox.policies import may_read_policies, policies_on, tag_tests
from reconciler.sandbox.quirks import Quirk
from reconciler.sandbox.records import SECURABLE_TYPES, Policy, Securable, policy_key
from reconciler.sandbox.rest.limits import Limits
from reconciler.sandbox.rest.messages import ApiError, Json, Request, bad_request, denied, page, without_nulls
from reconciler.sandbox.rest.unity_catalog import find_securable
from reconciler.sandbox.scope import Scope
from reconciler.sandbox.sql.conditions import condition


def list_policies(scope: Scope, request: Request, limits: Limits, securable_type: str, name: str) -> Json:
    securable = _readable(scope, securable_type, name)
    inherited = request.query.get("include_inherited", "").lower() == "true"
    size = request.integer("max_results") or limits.page_size
    if size < 0:
        raise bad_request("max_results cannot be negative.")
    policies = [_policy_info(scope, each) for each in policies_on(scope.metastore, securable, inherited=inherited)]
    return page(request, "policies", policies, min(size, limits.page_size))


def get_policy(scope: Scope, request: Request, limits: Limits, securable_type: str, name: str, policy: str) -> Json:
    securable = _readable(scope, securable_type, name)
    found = scope.metastore.get(Policy, policy_key(securable, policy))
    if found is None:
        raise ApiError(404, "POLICY_DOES_NOT_EXIST", f"{securable.label} has no policy named '{policy}'.")
    return _policy_info(scope, found)


def _readable(scope: Scope, securable_type: str, name: str) -> Securable:
    if securable_type.lower() not in ("catalog", "schema", "table"):
        raise bad_request(f"'{securable_type}' is not a securable type that has policies in the sandbox.")
    securable = find_securable(scope, SECURABLE_TYPES[securable_type.lower()], name)
    if not may_read_policies(scope, securable):
        raise denied(f"User does not have MANAGE on {securable.label}.")
    return securable


def _policy_info(scope: Scope, policy: Policy) -> Json:
    def spelt(text: str | None) -> str | None:
        return str(condition(text)) if text and Quirk.RESPELLED_POLICIES in scope.quirks else text

    using = [{"alias" if each.is_column else "constant": each.text} for each in policy.binding.arguments]
    options = without_nulls(function_name=policy.binding.function, on_column=policy.on_column, using=using)
    return without_nulls(
        id=policy.id,
        name=policy.name,
        on_securable_type=policy.on_kind.upper(),
        on_securable_fullname=policy.on_name,
        comment=policy.comment,
        to_principals=list(policy.to),
        except_principals=list(policy.excepted),
        for_securable_type="TABLE",
        when_condition=spelt(policy.when),
        policy_type=f"POLICY_TYPE_{policy.policy_type}",
        match_columns=[without_nulls(condition=spelt(each.condition), alias=each.alias) for each in policy.matches],
        **{policy.policy_type.lower(): options},
        governed_tags=[without_nulls(tag_key=test.key, tag_value=test.value) for test in tag_tests(policy)],
        created_at=policy.created_at,
        created_by=policy.created_by,
        updated_at=policy.created_at,
        updated_by=policy.created_by,
    )

"""SCIM: the caller, users, groups and service principals."""

import json
import re

from reconciler.sandbox.metastore import ADMIN, EVERYONE
from reconciler.sandbox.records import Principal
from reconciler.sandbox.rest.limits import Limits
from reconciler.sandbox.rest.messages import ApiError, Json, Request, without_nulls
from reconciler.sandbox.scope import Scope

_FILTER = re.compile(r'\s*(\w+)\s+eq\s+("(?:[^"\\]|\\.)*"|[^\s"]+)\s*', re.IGNORECASE)
_COLLECTIONS = {
    "Users": ("user", ("id", "userName", "displayName")),
    "Groups": ("group", ("id", "displayName")),
    "ServicePrincipals": ("service principal", ("id", "applicationId", "displayName")),
}


def me(scope: Scope, request: Request, limits: Limits) -> Json:
    caller = scope.metastore.principal(scope.access.principal)
    groups = [_reference(group) for group in scope.metastore.direct_groups(caller.name)]
    return without_nulls(id=caller.id, userName=caller.name, displayName=_display(caller), active=True, groups=groups)


def list_principals(scope: Scope, request: Request, limits: Limits, collection: str) -> Json:
    principal_type, attributes = _COLLECTIONS[collection]
    # Workspace SCIM may miss account groups. Here it misses the one that every account has.
    principals = (each for each in scope.metastore.every(Principal) if each.name != EVERYONE)
    resources = [_resource(scope, each) for each in principals if each.principal_type == principal_type]
    if principal_type == "group":
        resources = _with_admins(scope, resources)
    if "filter" in request.query:
        attribute, value = _parse_filter(request.query["filter"], attributes)
        resources = [resource for resource in resources if resource[attribute].lower() == value.lower()]
    start = max(request.integer("startIndex") or 1, 1)
    count = request.integer("count")
    found = resources[start - 1 :][: limits.page_size if count is None else max(min(count, limits.page_size), 0)]
    return without_nulls(
        schemas=["urn:ietf:params:scim:api:messages:2.0:ListResponse"],
        totalResults=len(resources),
        startIndex=start,
        itemsPerPage=len(found),
        Resources=found,
    )


def _with_admins(scope: Scope, groups: list[Json]) -> list[Json]:
    """Every workspace has a group of its own for its admins, which Unity Catalog does not know."""
    if any(group["displayName"].lower() == "admins" for group in groups):
        return groups
    members = {"members": [_reference(scope.metastore.principal(ADMIN))]} if scope.access.is_admin else {}
    return [*groups, {"id": "1", "displayName": "admins", **members}]


def _parse_filter(text: str, attributes: tuple[str, ...]) -> tuple[str, str]:
    refusal = ApiError(400, "BAD_REQUEST", f"The filter must be one of {', '.join(attributes)}, then eq and a value.")
    match = _FILTER.fullmatch(text)
    attribute = next((each for each in attributes if match and each.lower() == match[1].lower()), None)
    if match is None or attribute is None:
        raise refusal
    try:
        return attribute, json.loads(match[2]) if match[2].startswith('"') else match[2]
    except ValueError:
        raise refusal from None


def _resource(scope: Scope, principal: Principal) -> Json:
    resource: Json = {"id": principal.id, "displayName": _display(principal)}
    if not principal.is_group:
        name_attribute = "userName" if principal.principal_type == "user" else "applicationId"
        resource |= {name_attribute: principal.name, "active": True}
    if scope.access.is_admin:
        resource |= without_nulls(
            members=[_reference(scope.metastore.principal(name)) for name in principal.members],
            groups=[_reference(group) for group in scope.metastore.direct_groups(principal.name)],
        )
    return resource


def _reference(principal: Principal) -> Json:
    collection = next(name for name, (each, _) in _COLLECTIONS.items() if each == principal.principal_type)
    return {"display": _display(principal), "value": principal.id, "$ref": f"{collection}/{principal.id}"}


def _display(principal: Principal) -> str:
    return principal.display_name or principal.name

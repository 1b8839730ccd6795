"""SCIM: the caller, users, groups and service principals."""

import json
import re

from reconciler.sandbox.metastore import ADMIN, EVERYONE, Metastore
from reconciler.sandbox.quirks import Quirk
from reconciler.sandbox.records import Principal
from reconciler.sandbox.rest.limits import Limits
from reconciler.sandbox.rest.messages import ApiError, Json, Request, denied, without_nulls
from reconciler.sandbox.scope import Scope

_FILTER = re.compile(r'\s*(\w+)\s+eq\s+("(?:[^"\\]|\\.)*"|[^\s"]+)\s*', re.IGNORECASE)
_COLLECTIONS = {
    "Users": ("user", ("id", "userName", "displayName")),
    "Groups": ("group", ("id", "displayName")),
    "ServicePrincipals": ("service principal", ("id", "applicationId", "displayName")),
}
# The ids of the groups that every workspace has, and that Unity Catalog does not know.
_LOCAL = {"admins": "1", "users": "2"}


def me(scope: Scope, request: Request, limits: Limits) -> Json:
    if Quirk.ME_DENIED in scope.quirks:
        raise denied("This principal may not call the SCIM API.")
    caller = scope.metastore.principal(scope.access.principal)
    groups = [_reference(group) for group in scope.metastore.direct_groups(caller.name)]
    local = ("admins", "users") if scope.access.is_admin else ("users",)
    groups += ({"display": name, "value": _LOCAL[name], "$ref": f"Groups/{_LOCAL[name]}"} for name in local)
    return without_nulls(id=caller.id, userName=caller.name, displayName=_display(caller), active=True, groups=groups)


def list_principals(scope: Scope, request: Request, limits: Limits, collection: str) -> Json:
    principal_type, attributes = _COLLECTIONS[collection]
    if Quirk.SCIM_NEEDS_ADMIN in scope.quirks and not scope.access.is_admin:
        raise denied("Only workspace admins may list principals.")
    shown = request.query["attributes"].split(",") if "attributes" in request.query else None
    is_heavy = collection == "Groups" and "filter" not in request.query and (shown is None or "members" in shown)
    if is_heavy and Quirk.GROUP_LIST_TIMES_OUT in scope.quirks:
        raise ApiError(504, "DEADLINE_EXCEEDED", "The request timed out.")
    resources = _resources(scope.metastore, principal_type)
    if "filter" in request.query:
        attribute, value = _parse_filter(request.query["filter"], attributes)
        resources = _index(scope.metastore, principal_type, attribute).get(value.lower(), [])
    start = max(request.integer("startIndex") or 1, 1)
    count = request.integer("count")
    size = limits.page_size if count is None else max(min(count, limits.page_size), 0)
    found = resources[start - 1 : start - 1 + size]
    if scope.access.is_admin and (shown is None or {"members", "groups"} & {*shown}):
        found = [resource | _memberships(scope, resource) for resource in found]
    found = [{key: value for key, value in each.items() if shown is None or key in shown} for each in found]
    return without_nulls(
        schemas=["urn:ietf:params:scim:api:messages:2.0:ListResponse"],
        totalResults=len(resources),
        startIndex=start,
        itemsPerPage=len(found),
        Resources=found,
    )


def _resources(metastore: Metastore, principal_type: str) -> list[Json]:
    resources: list[Json] | None = metastore.directory_cache.get((principal_type,))
    if resources is None:
        # Workspace SCIM may miss account groups. Here it misses the one that every account has.
        principals = (each for each in metastore.every(Principal) if each.name != EVERYONE)
        resources = [_resource(each) for each in principals if each.principal_type == principal_type]
        if principal_type == "group":
            local = {"meta": {"resourceType": "WorkspaceGroup"}}
            resources += ({"id": number, "displayName": name, **local} for name, number in _LOCAL.items())
        metastore.directory_cache[principal_type,] = resources
    return resources


def _index(metastore: Metastore, principal_type: str, attribute: str) -> dict[str, list[Json]]:
    index: dict[str, list[Json]] = metastore.directory_cache.setdefault((principal_type, attribute), {})
    if not index:
        for resource in _resources(metastore, principal_type):
            index.setdefault(resource[attribute].lower(), []).append(resource)
    return index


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


def _resource(principal: Principal) -> Json:
    resource: Json = {"id": principal.id, "displayName": _display(principal)}
    if principal.is_group:
        return resource | {"meta": {"resourceType": "Group"}}
    name_attribute = "userName" if principal.principal_type == "user" else "applicationId"
    return resource | {name_attribute: principal.name, "active": True}


def _memberships(scope: Scope, resource: Json) -> Json:
    metastore = scope.metastore
    if resource["id"] in _LOCAL.values():
        everyone = [each.name for each in metastore.every(Principal) if not each.is_group]
        members, groups = [ADMIN] if resource["displayName"] == "admins" else everyone, []
    else:
        own = metastore.principal(resource.get("userName") or resource.get("applicationId") or resource["displayName"])
        members, groups = list(own.members), metastore.direct_groups(own.name)
    return without_nulls(
        members=[_reference(metastore.principal(name)) for name in members], groups=list(map(_reference, groups))
    )


def _reference(principal: Principal) -> Json:
    collection = next(name for name, (each, _) in _COLLECTIONS.items() if each == principal.principal_type)
    return {"display": _display(principal), "value": principal.id, "$ref": f"{collection}/{principal.id}"}


def _display(principal: Principal) -> str:
    return principal.display_name or principal.name

"""Reads who is in some groups. Listing every group with its members times out on a large account."""

from collections.abc import Collection, Iterable

from reconciler.model.directory import Directory
from reconciler.model.names import EVERYONE, could_be_group, fold
from reconciler.unity.errors import UnityError
from reconciler.unity.parallel import each
from reconciler.unity.rest import Rest, is_workspace_local

_MOST_LOOK_UPS = 10


def read_directory(rest: Rest, principals: Iterable[str]) -> Directory:
    """The groups among those principals, and the groups in them. One that is not read whole stays opaque."""
    # Members are shown only to workspace admins, and silently left out for others. Their own group tells which.
    if not any(group.get("members") for group in rest.groups("admins", members=True)):
        return Directory()
    people = rest.names_by_id("Users", "userName") | rest.names_by_id("ServicePrincipals", "applicationId")
    spelt = {fold(name): name for name in people.values()}
    members: dict[str, set[str]] = {}
    asked = {EVERYONE}
    pending = {fold(name): name for name in principals if could_be_group(name)}
    while wanted := [name for key, name in sorted(pending.items()) if key not in asked]:
        asked.update(pending)
        pending = {}
        for answer in each(lambda name: rest.groups(name, members=True), wanted).values():
            for group in () if isinstance(answer, UnityError) else answer:
                if is_workspace_local(group):
                    continue
                key, listed = fold(group["displayName"]), group.get("members") or ()
                nested = [m["display"] for m in listed if m.get("$ref", "").startswith("Groups/") and "display" in m]
                known = [people[member["value"]] for member in listed if member.get("value") in people]
                members[key] = set(map(fold, (*known, *nested)))
                pending |= {fold(name): name for name in nested}
                if len(known) + len(nested) == len(listed):  # or it has members that this workspace does not list
                    spelt[key] = group["displayName"]
    while partial := [group for group, own in members.items() if group in spelt and not own <= spelt.keys()]:
        spelt = {key: name for key, name in spelt.items() if key not in partial}
    return Directory(spelt, members)


def read_display_names(rest: Rest, application_ids: Collection[str]) -> dict[str, str]:
    if len(application_ids) > _MOST_LOOK_UPS:
        listed = list(rest.everyone("ServicePrincipals", "applicationId,displayName").values())
    else:
        answers = each(rest.principals, application_ids).values()
        listed = [found for answer in answers if isinstance(answer, list) for found in answer]
    names = {fold(str(found.get("applicationId"))): found.get("displayName") for found in listed}
    return {key: str(names[key]) for key in sorted(application_ids) if names.get(key) not in (None, "", key)}

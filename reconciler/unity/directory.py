"""Reads who is in some groups. Listing every group with its members times out on a large account."""

from collections.abc import Iterable

from reconciler.model.directory import Directory
from reconciler.model.names import EVERYONE, could_be_group, fold
from reconciler.unity.errors import UnityError
from reconciler.unity.parallel import each
from reconciler.unity.rest import Rest, is_workspace_local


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

"""The files of the governed tags that imported objects carry, or that their policies match."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from reconciler.importing.documents import Importer
from reconciler.importing.naming import Document, InexpressibleError, present
from reconciler.importing.yaml_text import Inline
from reconciler.model import codes
from reconciler.model.findings import Finding, Level
from reconciler.model.governed_tags import ASSIGN
from reconciler.model.names import FullName, governed_tag, identifier_error
from reconciler.model.privileges import MANAGE
from reconciler.model.state import LiveObject
from reconciler.model.tags import own_key_error
from reconciler.unity.errors import UnityError

if TYPE_CHECKING:
    from reconciler.unity.reader import Reader


def tag_documents(
    reader: "Reader", imported: Collection[LiveObject], importer: Importer, defined: Collection[FullName]
) -> dict[FullName, Document]:
    """Those that are `defined` keep their files, which say more than the account does."""
    keys = {tag.key for actual in imported for tag in actual.tags}
    tests = {
        test for actual in imported for each in actual.own_policies().values() for test in each.policy.conditions()
    }
    try:
        governed = reader.governed_keys() if keys or tests else []
    except UnityError as problem:
        importer.findings.append(_left_out(None, f"Governed tags are left out: they could not be listed: {problem}."))
        return {}
    used = (key for key in governed if key in keys or any(test.may_read(key) for test in tests))
    names = (governed_tag(key) for key in used if not (own_key_error(key) or identifier_error(key)))
    live = reader.read_grants(name for name in names if name not in defined)
    importer.findings += (_left_out(name, f"It is left out. {why}") for name, why in live.unseen.items())
    return {name: _document(live.objects[name], importer) for name in sorted(live.objects)}


def _document(actual: LiveObject, importer: Importer) -> Document:
    assert actual.tag is not None
    environment = importer.environment
    holders: dict[str, list[str]] = {ASSIGN: [], MANAGE: []}
    for principal, privilege, _ in sorted(actual.direct_grants()):
        try:
            holders[privilege].append(importer.principal(principal))
        except InexpressibleError:
            message = f"The grant of {privilege} to {principal!r} is left out: a contract cannot name it here."
            importer.findings.append(_left_out(actual.name, message))
    if why := actual.tag.permissions_unread:
        importer.findings.append(_left_out(actual.name, f"Who may assign and manage it is left out: {why}."))
    parts = {
        "written_in": environment.name,
        "description": actual.tag.description,
        "values": [value for value in actual.tag.values if value],
        **{privilege.lower(): names for privilege, names in holders.items()},
    }
    return {"target": Inline(tag=str(actual.name)), **present(**parts)}


def _left_out(name: FullName | None, message: str) -> Finding:
    return Finding(codes.NOT_IMPORTED, Level.WARNING, message, None, name)

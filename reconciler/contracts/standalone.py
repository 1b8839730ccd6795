"""Resolves the files that describe one catalog, schema, volume or function."""

from dataclasses import replace
from pathlib import Path

from reconciler.contracts.access import resolve_access
from reconciler.contracts.annotations import resolve_description
from reconciler.contracts.bundle import default_parts, read_metadata
from reconciler.contracts.document import Map
from reconciler.contracts.functions import read_function
from reconciler.contracts.project import Project
from reconciler.contracts.scope import Scope
from reconciler.contracts.structure import read_checked
from reconciler.model import codes
from reconciler.model.contract import Contract
from reconciler.model.names import FullName
from reconciler.model.securables import SecurableType, name_levels


def resolve_standalone(path: Path, of: SecurableType, project: Project, scope: Scope) -> Contract | None:
    """None if it names nothing, which is then an error, or is for another environment."""
    problems, errors_before = scope.problems, scope.problems.error_count
    document = read_checked(path, project.locate(path), of, problems)
    if document is None or not scope.includes(document):
        return None
    intact = problems.error_count == errors_before
    access = resolve_access(document, scope, of, intact=intact)
    name = _target(
        document.section("target"), of, project.defaults_for(path.parent), scope, intact and not project.damaged
    )
    contract = Contract(
        name or FullName.of(()),
        document.at("target"),
        access=access,
        metadata=read_metadata({of: document}, problems),
        ignored=frozenset({"access"} if access is None else ()),
    )
    if of is SecurableType.FUNCTION:
        definition, function_tests = read_function(document, scope, intact=intact)
        contract = replace(contract, function=definition, function_tests=function_tests) if access else contract
    else:
        annotations = resolve_description(document, problems)
        contract = replace(contract, annotations=replace(annotations, level=access.level) if access else annotations)
    return contract if name else None


def _target(target: Map, of: SecurableType, defaults: Map, scope: Scope, intact: bool) -> FullName | None:
    keys = list(map(str, name_levels(of)))
    given = {key: (target[key], target.at(key)) for key in keys if key in target}
    parts = {key: part for key, part in default_parts(defaults, "default").items() if key != of} | given
    if missing := [key for key in keys if key not in parts]:
        if intact:
            message = f"The file does not say which {' or '.join(missing)} it is for."
            scope.problems.error(codes.NO_TARGET, target.source, message, f"Set target: {{{', '.join(keys)}}}.")
        return None
    if [key for key in keys if not scope.check_object_name(*parts[key])]:
        return None
    path = {key: parts[key][0].lower() for key in keys}
    if "catalog" in path:
        path["catalog"] = scope.catalog(path["catalog"], parts["catalog"][1])
    return FullName.of(list(path.values()), of)

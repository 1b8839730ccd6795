"""Reads the attribute-based policies of a catalog, schema or access file."""

from reconciler.contracts.document import Map
from reconciler.contracts.scope import Scope
from reconciler.model import codes
from reconciler.model import tags as tag_rules
from reconciler.model.contract import Declared
from reconciler.model.names import fold, identifier_error, object_name_error
from reconciler.model.policies import COLUMN_MASK, Condition, Policy

_MAX_PRINCIPALS = 20
_MAX_COLUMNS = 3


def read_policies(section: Map, scope: Scope) -> dict[str, Declared[Policy]]:
    """By name. One that is to be removed has no value."""
    entries = filter(scope.includes, section.entries("policies"))
    declared = [(entry["name"], _policy(entry, scope), entry.source) for entry in entries]
    removed = [(name, None, source) for name, source in section.section("remove").names("policies")]
    policies: dict[str, tuple[str, Declared[Policy]]] = {}
    for name, policy, source in (*declared, *removed):
        if problem := identifier_error(name) if policy is None else object_name_error(name):
            scope.problems.error(
                codes.BAD_NAME, source, f"The policy's name {name!r} {problem}.", "Use letters, digits and _."
            )
        _, earlier = policies.setdefault(fold(name), (name, own := Declared(policy, source)))
        if earlier is not own and policy is not None:
            message = f"The policy '{name}' is already declared on line {earlier.source.line}."
            scope.problems.error(codes.DUPLICATE_KEY, source, message, "Give each a name of its own.")
        elif earlier is not own and earlier.value is not None:
            scope.problems.declared_and_removed(f"The policy '{name}'", source, earlier.source)
    return dict(policies.values())


def _policy(entry: Map, scope: Scope) -> Policy:
    problems = scope.problems
    to, exempt = (sorted({scope.principal(*each) for each in entry.names(key)}) for key in ("to", "except"))
    matches = [entry["match"], *entry.entries("using")] if "match" in entry else entry.entries("using")
    if entry["type"] == COLUMN_MASK and "match" not in entry:
        advice = "Add the tags of the columns to mask, as in `match: {pii_type: email}`."
        problems.error(codes.MISSING_KEY, entry.source, "A column mask has no 'match'.", advice)
    if len(matches) > _MAX_COLUMNS:
        message = f"A policy can match {_MAX_COLUMNS} columns, and this one has {len(matches)}."
        problems.error(codes.BAD_POLICY, entry.at("using"), message, "Pass fewer.")
    if len(to) + len(exempt) > _MAX_PRINCIPALS:
        message = f"A policy can name {_MAX_PRINCIPALS} principals, and this one has {len(to) + len(exempt)}."
        problems.error(codes.BAD_POLICY, entry.at("to"), message, "Put them in a group.")
    if set(map(fold, to)) <= set(map(fold, exempt)):
        problems.warning(
            codes.BAD_POLICY, entry.at("except"), "The policy applies to no one.", "Correct 'to' or 'except'."
        )
    description = entry.get("description")
    return Policy(
        entry["type"],
        scope.function(entry["function"], entry.at("function")),
        tuple(to),
        tuple(exempt),
        _condition(entry.section("when"), scope),
        tuple(_condition(tags, scope) for tags in matches),
        comment=description,
    )


def _condition(tags: Map, scope: Scope) -> Condition:
    for key in tags:
        if not key.startswith(tag_rules.SYSTEM_PREFIXES) and (problem := tag_rules.key_error(key)):
            message = f"No tag can have the key {key!r}: it {problem}."
            scope.problems.error(codes.BAD_TAG, tags.at(key), message, "Write `key: value`, or `key:` for any value.")
    return Condition.of({key: tags.text(key) for key in tags})

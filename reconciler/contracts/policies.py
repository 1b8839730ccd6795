"""Reads the attribute-based policies of a catalog, schema or access file."""

from reconciler.contracts.document import Map, Seq, as_text
from reconciler.contracts.scope import Scope
from reconciler.model import codes
from reconciler.model import tags as tag_rules
from reconciler.model.constants import Constant
from reconciler.model.contract import Declared
from reconciler.model.names import fold, identifier_error, object_name_error
from reconciler.model.policies import COLUMN_MASK, Condition, Policy, Values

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
    arguments: list[Condition | Constant] = (
        [Condition.of(read_tag_values(entry["match"], scope))] if "match" in entry else []
    )
    for each in entry.entries("using"):
        # A tag that is named `constant` is matched with a list.
        is_constant = "constant" in each and not isinstance(each["constant"], Seq)
        arguments.append(read_constant(each, scope) if is_constant else Condition.of(read_tag_values(each, scope)))
    matches = [each for each in arguments if isinstance(each, Condition)]
    when = Condition.of(read_tag_values(entry.section("when"), scope), read_tag_values(entry.section("unless"), scope))
    if when.unless and _excludes_all(when):
        message = "'unless' leaves out every table that 'when' finds."
        problems.warning(codes.BAD_POLICY, entry.at("unless"), message, "Correct one of them.")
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
        when,
        tuple(arguments),
        comment=description,
    )


def read_constant(entry: Map, scope: Scope) -> Constant:
    text = entry.text("constant")
    if text is None or len(entry) > 1:
        message = "A constant takes one value, which is not null, and no other key."
        scope.problems.error(codes.BAD_VALUE, entry.at("constant"), message, "Write it like {constant: 4}.")
    return Constant(text or "")


def _excludes_all(when: Condition) -> bool:
    return all(
        key in dict(when.tags)
        and ((key, None) in when.unless or all(test in when.unless for test in when.tags if test[0] == key))
        for key, _ in when.unless
    )


def read_tag_values(tags: Map, scope: Scope) -> dict[str, Values]:
    for key in tags:
        if not key.startswith(tag_rules.SYSTEM_PREFIXES) and (problem := tag_rules.key_error(key)):
            message = f"No tag can have the key {key!r}: it {problem}."
            scope.problems.error(codes.BAD_TAG, tags.at(key), message, "Write `key: value`, or `key:` for any value.")
    return {
        key: [as_text(each) or "" for each in own] if isinstance(own, Seq) else as_text(own)
        for key, own in tags.items()
    }

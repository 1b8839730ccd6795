"""Matches the classification rules in the catalog, with a few statements for each catalog."""

from typing import TYPE_CHECKING

from reconciler.model import codes
from reconciler.model.findings import Finding, Level
from reconciler.planning.classification import D, classified, rules_since_the_base
from reconciler.planning.grant_sets import place_of
from reconciler.planning.touched import by_name

if TYPE_CHECKING:
    from reconciler.unity.reader import Reader


def with_rules(reader: "Reader", desired: D) -> tuple[D, list[Finding]]:
    rules = rules_since_the_base(desired)
    if not rules:
        return desired, []
    globs = {place_of(str(glob.tables)): glob for rule in rules for glob in rule.columns}
    keys = {key for rule in rules for key, _ in rule.tagged.tags}
    declared = {
        (name, tag): value
        for name, contract in (by_name(desired) if keys else {}).items()
        for tag, (value, _) in contract.annotations.tags.items()
        if tag.key in keys and tag.column and value is not None
    }
    candidates, unseen = reader.candidates(globs.keys(), rules, declared)
    later, findings = classified(desired, candidates)
    blind = {glob.source for rule in rules for glob in rule.columns if place_of(str(glob.tables)) in unseen}
    return later, [
        *(
            Finding(codes.COULD_NOT_CHECK, Level.ERROR, why, None, name, source=globs[name].source)
            for name, why in unseen.items()
        ),
        *(found for found in findings if found.code != codes.RULE_MATCHES_NOTHING or found.source not in blind),
    ]

"""Turns an access section into grants, masks and a row filter."""

from collections.abc import Iterator
from datetime import date

from reconciler.contracts.document import Map
from reconciler.contracts.problems import Problems
from reconciler.contracts.scope import Scope
from reconciler.model import privileges
from reconciler.model.contract import Access, Declared, DeclaredGrant
from reconciler.model.findings import Level, Source
from reconciler.model.names import fold
from reconciler.model.spelling import suggest
from reconciler.model.state import Binding

_POLICY_KEYS = ("mode", "on_drift", "revoke_unmanaged")
_LEGACY_PRIVILEGES = {
    "USAGE": "It was replaced by USE CATALOG on a catalog and USE SCHEMA on a schema (USE_CATALOG, USE_SCHEMA).",
    "CREATE": "It was replaced by CREATE SCHEMA on a catalog and CREATE TABLE on a schema.",
}


def resolve_access(section: Map, scope: Scope, *, intact: bool) -> Access | None:
    """None under `mode: ignore`. `intact` is false when parts were cut, so that an absence proves nothing."""
    policy = _policy(section, scope.problems)
    if policy.get("mode") == "ignore":
        return None
    lists_grants = section.get("grants") is not None
    if policy.flag("revoke_unmanaged") and not lists_grants and intact:
        message = "'revoke_unmanaged' with no list of grants would revoke everything."
        advice = "List the grants to keep, or write `grants: []` if there should be none."
        scope.problems.error("revoke-without-grants", policy.at("revoke_unmanaged"), message, advice)
    grants = tuple(_grants(section, scope))
    removed_grants = tuple(_grants(section.section("remove"), scope))
    _check_expiries(grants, scope.problems)
    _check_removals(grants, removed_grants, scope.problems)
    return Access(
        source=section.source,
        grants=grants if lists_grants else None,
        removed_grants=removed_grants,
        revoke_unmanaged=policy.at("revoke_unmanaged") if policy.flag("revoke_unmanaged") else None,
        masks=_masks(section, scope),
        row_filter=_row_filter(section, scope),
        enforced=policy.get("mode") != "validate_only",
        level=Level.ERROR if policy.get("on_drift") == "fail" else Level.WARNING,
        reconciles=policy.get("on_drift") == "reconcile",
    )


def _policy(section: Map, problems: Problems) -> Map:
    nested = section.section("access_policy")
    policy = Map(section.source)
    for key in _POLICY_KEYS:
        for holder in (section, nested):
            if key in holder:
                policy.put(key, holder[key], holder.at(key))
        if key in section and key in nested and section[key] != nested[key]:
            message = f"'{key}' has another value under 'access_policy', on line {nested.at(key).line}."
            problems.error("duplicate-key", section.at(key), message, "Keep one of them.")
    return policy


def _grants(holder: Map, scope: Scope) -> Iterator[DeclaredGrant]:
    for entry in holder.entries("grants"):
        principal = scope.principal(entry["principal"], entry.at("principal"))
        expires = _expiry(entry, scope.problems)
        named = [_privilege(text, source, scope.problems) for text, source in entry.names("privileges")]
        if scope.includes(entry):
            yield from (DeclaredGrant(principal, privilege, entry.source, expires) for privilege in named)


def _expiry(entry: Map, problems: Problems) -> date | None:
    try:
        return date.fromisoformat(entry["expires"]) if "expires" in entry else None
    except ValueError:
        message = f"{entry['expires']!r} is not a day in the calendar."
        problems.error("bad-value", entry.at("expires"), message, "Write year-month-day, such as 2027-03-31.")
        return None


def _privilege(text: str, source: Source, problems: Problems) -> str:
    privilege = privileges.normalise(text)
    if privilege in privileges.ON_TABLES:
        return privilege
    choices = sorted(map(privileges.spoken, privileges.ON_TABLES))
    advice = f"A table takes: {', '.join(choices)}."
    if privilege in _LEGACY_PRIVILEGES:
        message, advice = f"{privilege} is a legacy privilege.", _LEGACY_PRIVILEGES[privilege]
    elif privilege in privileges.ON_OTHER_OBJECTS:
        message = f"{privileges.spoken(privilege)} cannot be granted on a table."
    elif "," in text:
        message, advice = f"{text!r} is read as one privilege.", f"Write a list: [{text}]."
    else:
        message, advice = f"Unknown privilege {text!r}.", suggest(text, choices) or advice
    problems.error("bad-privilege", source, message, advice)
    return privilege


def _check_expiries(grants: tuple[DeclaredGrant, ...], problems: Problems) -> None:
    lasting = {grant.identity: grant for grant in grants if grant.expires is None}
    for grant in grants:
        if grant.expires and (other := lasting.get(grant.identity)):
            message = f"This expiry does nothing: line {other.source.line} grants the same with none."
            problems.warning("duplicate-grant", grant.source, message, "Keep one of them.")


def _check_removals(grants: tuple[DeclaredGrant, ...], removed: tuple[DeclaredGrant, ...], problems: Problems) -> None:
    declared = {grant.identity: grant for grant in grants}
    for removal in removed:
        other = declared.get(removal.identity)
        if other is None and removal.privilege in privileges.IMPLIED_BY_ALL:
            other = declared.get((fold(removal.principal), privileges.ALL_PRIVILEGES))
        if other is not None:
            what = f"{privileges.spoken(removal.privilege)} for '{removal.principal}'"
            _report_declared_and_removed(what, removal.source, other.source, problems)


def _masks(section: Map, scope: Scope) -> dict[str, Declared[Binding]]:
    listed = section.get("column_masks")
    if isinstance(listed, Map):
        entries = [(column, entry, listed.at(column)) for column, entry in listed.items()]
    else:
        entries = [(entry["column"], entry, entry.source) for entry in section.entries("column_masks")]
    masks: dict[str, Declared[Binding]] = {}
    for column, entry, source in entries:
        scope.check_identifier("column", column, source)
        if earlier := masks.get(fold(column)):
            message = f"The column '{column}' already has a mask, on line {earlier.source.line}."
            scope.problems.error("duplicate-mask", source, message, "A column takes one mask; keep one.")
        if binding := _binding(entry, "using_columns", scope):
            masks[fold(column)] = Declared(binding, source)
    for column, source in section.section("remove").names("column_masks"):
        scope.check_identifier("column", column, source)
        if (other := masks.get(fold(column))) and other.value:
            _report_declared_and_removed(f"The mask on '{column}'", source, other.source, scope.problems)
        masks[fold(column)] = Declared(None, source)
    return masks


def _row_filter(section: Map, scope: Scope) -> Declared[Binding] | None:
    entries = section.entries("row_filters")
    bindings = [_binding(entry, "columns", scope) for entry in entries]
    for extra in entries[1:]:
        message = f"The table already has a row filter, on line {entries[0].source.line}."
        scope.problems.error("duplicate-filter", extra.source, message, "A table takes one; join them in one function.")
    remove = section.section("remove")
    if remove.flag("row_filter"):
        if entries:
            _report_declared_and_removed("The row filter", remove.at("row_filter"), entries[0].source, scope.problems)
        return Declared(None, remove.at("row_filter"))
    return Declared(bindings[0], entries[0].source) if entries and bindings[0] else None


def _binding(entry: Map, columns_key: str, scope: Scope) -> Binding | None:
    if entry.get("applies_to"):
        message = "'applies_to' is recorded only: the function decides who sees what."
        scope.problems.note("applies-to", entry.at("applies_to"), message)
    columns = list(entry.names(columns_key))
    for column, source in columns:
        scope.check_identifier("column", column, source)
    function = scope.function(entry["function"], entry.at("function"))
    return None if function is None else Binding(function, tuple(column for column, _ in columns))


def _report_declared_and_removed(what: str, removed: Source, declared: Source, problems: Problems) -> None:
    message = f"{what} is both removed here and declared on line {declared.line}."
    problems.error("declared-and-removed", removed, message, "Keep one of them.")

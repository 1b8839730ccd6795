"""Columns that are personal by more than their bundle says. Offline, whatever may be so counts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from reconciler.contracts.discovery import PROJECT_FILES
from reconciler.contracts.loader import Contracts, load
from reconciler.model.classification import FILE_MARK, Rule
from reconciler.model.contract import Contract, Environment
from reconciler.model.findings import ReconcilerError
from reconciler.model.names import fold, is_glob, matches_any, matches_text
from reconciler.model.policies import COLUMN_MASK, Condition
from reconciler.model.quality import ANY_COLUMN, Quality, holders
from reconciler.model.tags import is_pii_key, marks_pii
from reconciler.model.types import family_of, nested

_Tags = Mapping[str, str | None]  # None: the contract removes it
_ABOVE_TABLES = (FILE_MARK, ".catalog.", ".schema.")


def with_personal(contracts: Contracts) -> Contracts:
    """Adds to each `Quality.pii` what a classification rule, a mask policy or the table's own tag may cover."""
    try:
        sources = [contracts, *_beside(contracts)]
    except (ReconcilerError, OSError):
        sources = [replace(contracts, elsewhere_broken=True)]
    rules = [rule for source in sources for rule in source.rules]
    project = {each.name: each for source in sources for each in (*source.elsewhere.values(), *source.objects)}

    def widened(table: Contract) -> Contract:
        if table.quality is None:
            return table
        names = {*table.quality.known, *table.quality.needed, *table.annotations.columns}
        names |= {fold(each.text) for feed in table.feeds for each in feed.columns}
        places = [project[name] for name in table.name.parents if name in project]
        found = {*_classed(table, table.quality, names, rules), *_masked(table, names, [*places, table])}
        if any(source.elsewhere_broken for source in sources):  # a file that does not load may mask anything
            found |= {ANY_COLUMN, *names}

        def own(quality: Quality | None) -> Quality | None:
            return quality and replace(quality, pii=quality.pii | found)

        feeds = tuple(replace(feed, quality=own(feed.quality)) for feed in table.feeds)
        return replace(table, quality=own(table.quality), feeds=feeds)

    return replace(contracts, objects=tuple(map(widened, contracts.objects)))


def _beside(contracts: Contracts) -> Iterator[Contracts]:
    """With no project file, a bundle is loaded without the rules and policies in its folder."""
    for root in contracts.roots:
        if root.is_dir() and not any((root / name).exists() for name in PROJECT_FILES):
            files = [each for each in root.iterdir() if each.suffix in (".yaml", ".yml", ".json")]
            if paths := [str(each) for each in files if any(mark in each.name for mark in _ABOVE_TABLES)]:
                # They have not got the bundle's own environment, which may rename or select them.
                is_other = contracts.environment != Environment()
                yield replace(load(sorted(paths)), elsewhere_broken=is_other)


def _classed(table: Contract, quality: Quality, names: Collection[str], rules: Sequence[Rule]) -> Iterator[str]:
    def is_cleared(name: str) -> bool:
        said = (_tags(table, place).get("pii") for place in (*holders(name), name))
        return any(value is not None and not marks_pii("pii", value) for value in said)

    if ANY_COLUMN in quality.pii:
        yield from (name for name in names if not is_cleared(name))
    types = quality.types
    for rule in rules:
        globs, excepted = (
            tuple(glob.column for glob in listed if matches_any((str(glob.tables),), table.name))
            for listed in (rule.columns, rule.excepted)
        )
        if not globs or ANY_COLUMN in excepted:
            continue
        yield from filter(is_glob, globs)
        for name in {*names, *(glob for glob in globs if not is_glob(glob))}:
            places = (*holders(name), name)
            if is_cleared(name) or (excepted and any(matches_text(excepted, place) for place in places)):
                continue
            for place in (each for each in places if matches_text(globs, each)):
                kinds = (
                    {family_of(holds) for path, _, holds in nested(types[place]) if not path} if place in types else ()
                )
                is_of_type = not (rule.types and kinds) or any(kind in rule.types for kind in kinds)
                if is_of_type and _may_hold(rule.tagged, _tags(table, place)):
                    yield place


def _masked(table: Contract, names: Collection[str], places: Sequence[Contract]) -> Iterator[str]:
    inherited = {key: value for place in places for key, value in _tags(place, None).items()}
    for policy, _ in (declared for place in places for declared in place.policies.values()):
        if policy and policy.type == COLUMN_MASK and _may_hold(policy.when, inherited):
            for match in (each for each in policy.arguments[:1] if isinstance(each, Condition)):
                # A class comes from the contract or from a rule, and then the column is personal already.
                unclassed = {key: None for key, _ in match.tags if is_pii_key(key)}
                for place in {each for name in (*names, ANY_COLUMN) for each in (*holders(name), name)}:
                    if _may_hold(match, {**unclassed, **_tags(table, place)}):
                        yield place


def _tags(contract: Contract, column: str | None) -> _Tags:
    return {tag.key: each.value for tag, each in contract.annotations.tags.items() if tag.column == column}


def _may_hold(condition: Condition, declared: _Tags) -> bool:
    """A tag of which the contract says nothing may be there in the catalog."""
    if condition.text is not None:
        return True
    there = {key: value for key, value in declared.items() if value is not None}
    settled = Condition(tuple(test for test in condition.tags if test[0] in declared), unless=condition.unless)
    return settled.holds(there) is not False

"""Makes one contract of the bundles that load one table, or says where they conflict."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from reconciler.contracts.bundle import Bundle, read_metadata, sections_of, surroundings
from reconciler.contracts.document import Map
from reconciler.contracts.grants import check_removals
from reconciler.contracts.operations import flattened
from reconciler.contracts.problems import Problems
from reconciler.contracts.quality import resolve_quality
from reconciler.model import codes
from reconciler.model.contract import Access, Annotations, Contract, Declared, DeclaredGrant
from reconciler.model.findings import Source
from reconciler.model.names import fold
from reconciler.model.quality import Quality, Rule, RuleType, Severity, constraint_name, free_name, plain_name
from reconciler.model.state import Binding

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

_AGREE = "Make them agree, or keep it in one of the bundles."
_NOT_RULES = ("target", "_metadata", "only_in")


@dataclass(frozen=True, slots=True)
class _Part:
    bundle: Bundle
    contract: Contract
    written: dict[str, Map]  # its sections, by kind
    active: dict[str, Map]  # those that apply in this environment


def merged(bundles: Sequence[tuple[Bundle, Contract]], problems: Problems) -> Contract:
    """The same whichever of them are under the paths. Each is valid on its own."""
    parts = []
    for bundle, contract in sorted(bundles, key=lambda pair: pair[1].source):
        # Read again, so that other tables need not keep their documents.
        quiet = replace(bundle.scope, problems=Problems())
        read, active = sections_of(bundle.files, bundle.project, quiet)
        parts.append(_Part(bundle, contract, read.by_kind, active))
    return _Merger(parts, problems).contract()


class _Merger:
    def __init__(self, parts: Sequence[_Part], problems: Problems) -> None:
        self._parts = parts
        self._problems = problems
        self._first = parts[0].contract
        project = parts[0].bundle.project
        self._defaults = project.locate(project.file).file if project.file else None

    def contract(self) -> Contract:
        ignored = frozenset(kind for kind in ("annotations", "access") if self._is_ignored(kind))
        operations = self._agreed(map(_operations, self._parts), lambda key: f"'{key}'")
        sla = operations.get("freshness_sla_minutes")
        own = self._qualities((sla.value, sla.source) if sla and isinstance(sla.value, int) else None)
        quality = self._all_of(list(filter(None, own)))
        # A constraint binds every writer, so a row that broke another load's rule would fail the whole statement.
        own = [quality if quality and quality.constraints else each for each in own]
        sections = {str(each.source): each for part in self._parts for each in part.active.values()}
        read_metadata(sections, self._problems)  # warns if their versions differ
        return replace(
            self._first,
            annotations=Annotations() if "annotations" in ignored else self._annotations(),
            access=self._access(),
            operations={key: declared.value for key, declared in operations.items()},
            metadata={kind: each for part in reversed(self._parts) for kind, each in part.contract.metadata.items()},
            ignored=ignored,
            quality=quality,
            feeds=tuple(
                replace(feed, quality=rules, name=name, version=part.contract.version, in_scope=part.bundle.in_scope)
                for part, rules, name in zip(self._parts, own, self._names(), strict=True)
                for feed in part.contract.feeds
            ),
        )

    def _conflict(self, what: str, here: Source, there: Source, advice: str = _AGREE) -> None:
        message = f"Two bundles load {self._first.name}, and disagree on {what}: here and at {there.path}."
        self._problems.error(codes.DUPLICATE_TABLE, here, message, advice)

    def _agreed(
        self,
        mappings: Iterable[Mapping[K, Declared[T]]],
        what: Callable[[K], str],
        plain: Callable[[Any], object] = lambda value: value,
    ) -> dict[K, Declared[T]]:
        """Key by key. A project's default gives way to either bundle."""
        found: dict[K, Declared[T]] = {}
        for key, new in (pair for mapping in mappings for pair in mapping.items()):
            old = found.setdefault(key, new)
            is_old_default, is_new_default = (each.source.file == self._defaults for each in (old, new))
            if is_old_default and not is_new_default:
                found[key] = new
            elif is_old_default == is_new_default and plain(old.value) != plain(new.value):
                self._conflict(what(key), new.source, old.source)
        return found

    def _is_ignored(self, kind: str) -> bool:
        """By a bundle that has the section or, if none has, by the project's defaults."""
        asked = [
            {kind: Declared(kind in part.contract.ignored, part.active[kind].source)}
            for part in self._parts
            if kind in part.active
        ]
        if not asked:
            return all(kind in part.contract.ignored for part in self._parts)
        return bool(self._agreed(asked, lambda _: f"whether its {kind} section is ignored")[kind].value)

    def _annotations(self) -> Annotations:
        own = [part.contract.annotations for part in self._parts]
        return Annotations(
            self._agreed((each.columns for each in own), str, fold),
            self._agreed((each.comments for each in own), lambda column: f"the description{_of(column)}"),
            self._agreed((each.tags for each in own), lambda tag: f"the tag '{tag.key}'{_of(tag.column)}"),
            max((each.level for each in own), key=lambda level: level.rank),
        )

    def _access(self) -> Access | None:
        own = [part.contract.access for part in self._parts if part.contract.access]
        if len(own) < 2:
            return next(iter(own), None)
        self._agreed(({"mode": Declared(each.enforced, each.source)} for each in own), lambda _: "its access mode")
        self._agreed(({"on_drift": Declared((each.level, each.reconciles), each.source)} for each in own), repr)
        self._agreed(
            ({g.identity: Declared((g.expires, g.reason), g.source) for g in each.grants or ()} for each in own),
            lambda identity: f"the expiry or the reason of the grant to '{identity[0]}'",
        )
        grants = _once(own, lambda each: each.grants or ())
        removed = _once(own, lambda each: each.removed_grants)
        check_removals(grants, removed, self._problems)
        for each in own:
            listed = {grant.identity for grant in each.grants or ()}
            for grant in (grant for grant in grants if grant.identity not in listed):
                if each.revoke_unmanaged:
                    what, advice = "this grant, which 'revoke_unmanaged' would revoke", "List the grant there too."
                    self._conflict(what, grant.source, each.revoke_unmanaged, advice)
        filters = ({"": each.row_filter} for each in own if each.row_filter)
        owners = ({"": each.owner} for each in own if each.owner)
        policies = self._agreed(
            ({fold(name): policy for name, policy in each.policies.items()} for each in own),
            lambda name: f"the policy '{name}'",
        )
        spelt = {fold(name): name for each in reversed(own) for name in each.policies}
        return replace(
            own[0],
            grants=None if all(each.grants is None for each in own) else grants,
            removed_grants=removed,
            revoke_unmanaged=next((each.revoke_unmanaged for each in own if each.revoke_unmanaged), None),
            masks=self._agreed((each.masks for each in own), lambda column: f"the mask{_of(column)}", _folded),
            row_filter=self._agreed(filters, lambda _: "its row filter", _folded).get(""),
            owner=self._agreed(owners, lambda _: "its owner", fold).get(""),
            policies={spelt[name]: policy for name, policy in policies.items()},
        )

    def _qualities(self, freshness: tuple[int, Source] | None) -> list[Quality | None]:
        """Each load's inline rules with the table's quality file, as if it were in that load's bundle."""
        files = [part.active["quality"] for part in self._parts if "quality" in part.active]
        rules = ({"": Declared({k: v for k, v in each.items() if k not in _NOT_RULES}, each.source)} for each in files)
        self._agreed(rules, lambda _: "its quality file")

        def resolved(load: _Part, beside: _Part) -> Quality | None:
            bundle, ingestion = beside.bundle, load.written.get("ingestion", Map(load.contract.source))
            around = surroundings(beside.written, bundle.project.defaults_for(bundle.files.folder), freshness)
            scope, file = replace(bundle.scope, problems=self._problems), files[0] if files else Map(ingestion.source)
            return resolve_quality(ingestion, file, around, scope, intact=False)

        own = [resolved(part, part) for part in self._parts]
        ruled = next((part for part, quality in zip(self._parts, own, strict=True) if quality), None)
        # A bundle with no rules may still be the one that says which columns are personal.
        seen = [quality for part in self._parts if ruled and (quality := resolved(ruled, part))]
        pii = frozenset[str]().union(*(each.pii for each in seen))
        described = {column for part in self._parts for column in part.contract.annotations.columns}
        filled = (each or Quality() for each in own)
        return [replace(each, pii=pii, known=each.known | described) if ruled else None for each in filled]

    def _all_of(self, qualities: Sequence[Quality]) -> Quality | None:
        """The table is held to the rules of every load."""
        if not qualities:
            return None
        self._agreed(
            (_exclusive(quality.rules) for quality in qualities),
            lambda key: f"the rule '{key}'" if isinstance(key, str) else f"the accepted values{_of(key.columns[0])}",
        )
        strictest: dict[Rule, Rule] = {}
        for rule in (rule for quality in qualities for rule in quality.rules):
            key = _unnamed(rule)
            strictest[key] = max(strictest.get(key, rule), rule, key=lambda each: each.severity.rank)
        taken = {plain_name(rule.name) for rule in strictest.values() if rule.rule_type is RuleType.EXPRESSION}
        rules = (
            rule if rule.rule_type is RuleType.EXPRESSION else replace(rule, name=free_name(rule.name, taken))
            for rule in strictest.values()
        )
        return replace(
            qualities[0],
            rules=tuple(rules),
            known=frozenset[str]().union(*(each.known for each in qualities)),
            custom=next((each.custom for each in qualities if each.custom), None),
        )

    def _names(self) -> Iterator[str]:
        """Each bundle's prefix, after its folder's name if another has the same."""
        files = [part.bundle.files for part in self._parts]
        counts, taken = Counter(each.prefix for each in files), set[str]()
        for each in files:
            yield free_name(each.prefix if counts[each.prefix] == 1 else f"{each.folder.name}_{each.prefix}", taken)


def _operations(part: _Part) -> dict[str, Declared[object]]:
    defaults = part.bundle.project.defaults_for(part.bundle.files.folder).section("operations")
    stated = flattened(part.active.get("operations", Map(defaults.source)), Problems())
    places = stated.over(flattened(defaults, Problems()))
    return {key: Declared(value, places.at(key)) for key, value in part.contract.operations.items()}


def _once(own: Sequence[Access], listed: Callable[[Access], Sequence[DeclaredGrant]]) -> tuple[DeclaredGrant, ...]:
    """Less those that an earlier bundle has too."""
    found: list[DeclaredGrant] = []
    for each in own:
        earlier = {grant.identity for grant in found}
        found += [grant for grant in listed(each) if grant.identity not in earlier]
    return tuple(found)


def _exclusive(rules: Iterable[Rule]) -> dict[Rule | str, Declared[object]]:
    """What cannot be said in two ways: an expression of one name, and the values that a column accepts."""
    found: dict[Rule | str, Declared[object]] = {}
    for rule in rules:
        assert rule.source is not None
        if rule.rule_type is RuleType.EXPRESSION:
            found[constraint_name(rule.name)] = Declared(rule.values, rule.source)
        elif rule.rule_type is RuleType.ACCEPTED_VALUES:
            found[replace(_unnamed(rule), values=())] = Declared(set(rule.values), rule.source)
    return found


def _unnamed(rule: Rule) -> Rule:
    name = rule.name if rule.rule_type is RuleType.EXPRESSION else ""
    return replace(rule, columns=rule.folded, severity=Severity.WARN, name=name, message=None)


def _folded(binding: Binding | None) -> Binding | None:
    return binding and binding.folded()


def _of(column: str | None) -> str:
    return f" of '{column}'" if column else ""

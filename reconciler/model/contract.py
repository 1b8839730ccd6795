"""What the contracts ask for, after defaults and the environment's renames."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from reconciler.model.approval import ApprovalPolicy
from reconciler.model.classification import Rule
from reconciler.model.expiry import ENDLESS, Expiry
from reconciler.model.feed import Feed
from reconciler.model.findings import Level, Source
from reconciler.model.functions import Definition, FunctionTest
from reconciler.model.guardrails import Guardrails, Loosening
from reconciler.model.names import FullName, catalogs_of, fold, is_internal, matches_any, most_specific
from reconciler.model.policies import Policy
from reconciler.model.quality import Quality
from reconciler.model.securables import WITH_DATA, SecurableType
from reconciler.model.state import Binding, TagId

T = TypeVar("T")

_OWNER_KEYS = ("business_owner", "technical_owner", "steward", "owners", "support_group")


class Declared(NamedTuple, Generic[T]):
    value: T | None  # None: it must not be there
    source: Source


@dataclass(frozen=True, slots=True)
class Annotations:
    """Columns are keyed by their folded name; None is the object itself."""

    columns: Mapping[str, Declared[str]] = field(default_factory=dict)  # each one's name as written
    comments: Mapping[str | None, Declared[str]] = field(default_factory=dict)
    tags: Mapping[TagId, Declared[str]] = field(default_factory=dict)
    level: Level = Level.WARNING


@dataclass(frozen=True, slots=True)
class DeclaredGrant:
    principal: str
    privilege: str
    source: Source
    expires: Expiry | None = None
    reason: str | None = None
    was_until: Expiry | None = None  # its earliest end in the commits since the base
    by_glob: bool = False  # then it is left out for a type of table that does not take it
    role: str | None = None

    @property
    def identity(self) -> tuple[str, str]:
        return fold(self.principal), self.privilege

    def expired(self, now: datetime) -> bool:
        return self.expires is not None and self.expires.has_passed(now)

    @property
    def end(self) -> Expiry:
        return self.expires or ENDLESS


@dataclass(frozen=True, slots=True)
class Access:
    source: Source
    grants: tuple[DeclaredGrant, ...] | None = None  # None: the contract lists none, not even an empty list
    removed_grants: tuple[DeclaredGrant, ...] = ()
    revoke_unmanaged: Source | None = None
    masks: Mapping[str, Declared[Binding]] = field(default_factory=dict)  # by folded column
    row_filter: Declared[Binding] | None = None
    owner: Declared[str] | None = None
    policies: Mapping[str, Declared[Policy]] = field(default_factory=dict)  # by name as written
    # By files outside the paths. Such a grant is neither made nor revoked.
    declared_elsewhere: frozenset[tuple[str, str]] = frozenset()
    offboarded: Mapping[str, Source] = field(default_factory=dict)  # by folded name, where one of them holds a grant
    only_use: bool = False  # roles give USE here, which says nothing of who else may hold what
    enforced: bool = True
    level: Level = Level.WARNING
    reconciles: bool = False  # whether a plan may undo what was closed by hand
    only_checked: str | None = None  # why nothing of the object is written here, not even a comment or a revoke
    workspaces: Declared[Mapping[str, Declared[bool]]] | None = None  # by id, whether each may only read
    shared: Declared[Mapping[FullName, Source]] | None = None  # what a share holds

    @property
    def manages_grants(self) -> bool:
        return self.grants is not None or bool(self.removed_grants or self.offboarded)

    @property
    def held(self) -> str | None:
        return self.only_checked or (None if self.enforced else "validate_only")


@dataclass(frozen=True, slots=True)
class DeclaredTag:
    values: Mapping[str, Source]
    removed: Mapping[str, Source]
    description: Declared[str] | None


@dataclass(frozen=True, slots=True)
class History:
    """What git adds to one object's contract."""

    applied_at: datetime
    at_base: "Contract | None" = None
    # The removals that stand for a deleted line, each with the last commit that had it.
    deleted: Mapping[TagId | tuple[str, str], str] = field(default_factory=dict)
    waited: bool = False  # the base's apply left changes here that waited for a column
    opened: Mapping[str, datetime] = field(default_factory=dict)  # what the ledger shows as opened since, and when
    retired: bool = False  # nothing is declared any more, so the object may well be gone
    offboarded: Collection[str] = ()  # at the base


@dataclass(frozen=True, slots=True)
class Contract:
    name: FullName
    source: Source
    annotations: Annotations = Annotations()
    access: Access | None = None
    function: Declared[Definition] | None = None
    function_tests: tuple[tuple[FunctionTest, Source], ...] = ()
    grants_only: bool = False  # a grants file is under the paths, and the table's own bundle is not
    # Neither is ever written to the table or diffed.
    operations: Mapping[str, object] = field(default_factory=dict)
    metadata: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    ignored: frozenset[str] = frozenset()  # the sections that say `ignore`, which is not the same as being deleted
    past: History | None = None
    quality: Quality | None = None
    feeds: tuple[Feed, ...] = ()  # one for each of a table's bundles
    tag: DeclaredTag | None = None  # of a governed tag

    @property
    def version(self) -> str | None:
        """The quality file's, if the bundle's files disagree."""
        found = (part.get("contract_version") for part in (self.metadata.get("quality", {}), *self.metadata.values()))
        return next((str(version) for version in found if version is not None), None)

    def as_loaded(self) -> "Contract":
        """For rows on their way in: if only one of its loads is under the paths, without the others' inline rules."""
        asked = [feed for feed in self.feeds if feed.in_scope]
        return replace(self, quality=asked[0].quality) if len(self.feeds) > len(asked) == 1 else self

    def protections(self) -> Iterator[tuple[str | None, Declared[Binding]]]:
        """The row filter, under None, then each mask under its column."""
        if self.access is not None:
            if self.access.row_filter is not None:
                yield None, self.access.row_filter
            yield from self.access.masks.items()

    @property
    def policies(self) -> Mapping[str, Declared[Policy]]:
        return self.access.policies if self.access else {}

    @property
    def responsible(self) -> str | None:
        """Whom the operations contract names first."""
        owner = next(filter(None, map(self.operations.get, _OWNER_KEYS)), None)
        return ", ".join(owner) if isinstance(owner, list) else str(owner or "") or None

    def functions(self) -> set[FullName]:
        """Those that its masks, filter and policies name."""
        bound = {binding.function for _, (binding, _) in self.protections() if binding}
        return bound | {policy.function for policy, _ in self.policies.values() if policy and policy.function}


@dataclass(frozen=True, slots=True)
class GrantSet:
    """A grants file, or the part of a role that gives one list of privileges."""

    source: Source
    named: Mapping[FullName, Source]
    globs: Mapping[str, Source]
    grants: tuple[DeclaredGrant, ...]
    in_scope: bool = True  # whether it is under the paths
    role: str | None = None
    excepted: Mapping[str, Source] = field(default_factory=dict)
    on_schemas: bool = False  # its grants go to the schema of what a glob matches

    def reaches(self, name: FullName, ignore: tuple[str, ...], inside: Iterable[FullName] | None = None) -> bool:
        """`inside` is what a schema holds. Without it, the answer is whether a glob may match something there."""
        if name in self.named:
            return True
        if not self.on_schemas:
            return self.matches(name, ignore)
        if name.type is not SecurableType.SCHEMA or not self.is_near(name):
            return False
        return inside is None or any(self.matches(each, ignore) for each in inside)

    def matches(self, name: FullName, ignore: tuple[str, ...]) -> bool:
        """A role's full name counts as a glob, since only the catalog shows whether it is a table or a volume."""
        if not (name.type in WITH_DATA if self.role else name.is_table) or not matches_any(tuple(self.globs), name):
            return False
        is_ignored = matches_any(ignore, name) and str(name) not in self.globs
        return not (is_internal(name) or is_ignored or matches_any(tuple(self.excepted), name))

    def is_near(self, schema: FullName) -> bool:
        """Whether a glob may match something in it."""
        return matches_any(tuple(glob.rpartition(".")[0] for glob in self.globs), schema)


@dataclass(frozen=True, slots=True)
class GrantSetHistory:
    """What git adds to the grants files. Their globs are matched only once the catalog has been listed."""

    applied_at: datetime
    waiting: frozenset[str]
    opened: Mapping[str, datetime]
    at_base: "Desired | None"
    ever: tuple[tuple[GrantSet, str], ...]  # each with the last commit that had it, oldest first
    with_expiries: tuple["Desired", ...] = ()  # the commits from the base on that have a temporary grant
    rules: tuple[tuple[Rule, str], ...] = ()  # as `ever`

    def history_of(self, name: FullName, at_base: Contract | None) -> History:
        waited, offboarded = name.label in self.waiting, self.at_base.offboarded if self.at_base else ()
        return History(self.applied_at, at_base, waited=waited, opened=self.opened, offboarded=offboarded)


@dataclass(frozen=True, slots=True, kw_only=True)
class Desired:
    objects: tuple[Contract, ...] = ()  # under the paths
    elsewhere: Mapping[FullName, Contract] = field(default_factory=dict)  # the rest of their projects
    grant_sets: tuple[GrantSet, ...] = ()
    ignore: tuple[str, ...] = ()  # globs for the tables that other globs leave out
    rules: tuple[Rule, ...] = ()
    offboarded: Mapping[str, Declared[str]] = field(default_factory=dict)  # by folded name
    shares_metastore: bool = False  # with another environment, or may
    written_by_others: frozenset[FullName] = frozenset()  # there, by files that may be for those environments alone
    guardrails: Guardrails = field(default_factory=Guardrails)
    grant_set_history: GrantSetHistory | None = None
    behind: Mapping[FullName, GrantSetHistory] = field(default_factory=dict)  # in its place, for objects left behind
    loosenings: tuple[Loosening, ...] = ()
    elsewhere_with_history: tuple[Contract, ...] | None = None  # with their deleted lines, if there is a base

    @property
    def is_partial(self) -> bool:
        """Whether the paths leave some of the project out."""
        return (
            bool(self.elsewhere)
            or not all(each.in_scope for each in self.grant_sets)
            or not all(rule.in_scope for rule in self.rules)
        )

    @property
    def catalogs(self) -> set[str]:
        """Those that the project governs."""
        named = (name for grant_set in self.grant_sets for name in grant_set.named)
        globbed = {glob.split(".")[0] for grant_set in self.grant_sets for glob in grant_set.globs}
        globbed |= {glob.tables.catalog for rule in self.rules for glob in rule.columns}
        return catalogs_of((*(each.name for each in self.objects), *self.elsewhere, *named)) | globbed

    def past_of(self, name: FullName) -> GrantSetHistory | None:
        return most_specific(self.behind, name) or self.grant_set_history

    def history_for(self, contract: Contract, at_base: Contract | None = None) -> History | None:
        """Also for an object with no file, which only a glob, a rule or offboarding brings in."""
        past = self.past_of(contract.name)
        return contract.past or (replace(past.history_of(contract.name, at_base), retired=True) if past else None)

    @property
    def pasts(self) -> list[GrantSetHistory]:
        return list({id(past): past for past in (self.grant_set_history, *self.behind.values()) if past}.values())


class EvidenceSchema(NamedTuple):
    catalog: str
    schema: str

    def __str__(self) -> str:
        return ".".join(self)

    @property
    def name(self) -> FullName:
        return FullName.of(self)


@dataclass(frozen=True, slots=True)
class Environment:
    name: str | None = None
    expect_host: str | None = None
    expect_metastore: str | None = None
    warehouse_id: str | None = None
    catalogs: Mapping[str, str] | None = None  # None: no renames, and any catalog is allowed
    principals: Mapping[str, str] = field(default_factory=dict)  # by folded name
    identities: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by role
    approval: ApprovalPolicy = field(default_factory=ApprovalPolicy)
    evidence: EvidenceSchema | None = None  # set when evidence is to be stored
    ledger: EvidenceSchema | None = None
    comments_elevated: bool = False
    tags_elevated: bool = False
    role_tags: frozenset[str] = frozenset()  # the keys that a role's `where` reads
    policy_settle_seconds: int | None = None
    sandbox: Path | None = None  # set when the adapter is the sandbox
    sandbox_seed: Path | None = None

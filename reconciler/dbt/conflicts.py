"""Where dbt's next run would undo what the contracts declare, going by dbt-databricks' own materializations."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from reconciler.dbt.hooks import listed
from reconciler.dbt.manifest import Manifest
from reconciler.dbt.nodes import Node
from reconciler.kinds.common import Declarations
from reconciler.model import codes
from reconciler.model.changes import Kind
from reconciler.model.contract import Contract, Desired
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import EVERYONE, FullName, fold, matches_any, matches_text
from reconciler.model.policies import COLUMN_MASK, Condition, Policy
from reconciler.model.privileges import MANAGE, SELECT, implies, sql_name
from reconciler.model.quality import overlaps
from reconciler.model.state import Binding, LiveObject, TagId, same_binding
from reconciler.model.tags import is_lower, marks_pii, pii_classes
from reconciler.model.wording import and_more
from reconciler.planning.required_privileges import written_kinds

_MAX_NAMED = 5
_REPLACED_IN_PLACE = ("delta", "iceberg")
_REFRESHED = ("materialized_view", "streaming_table")
_KNOWN = ("table", "incremental", "view", "metric_view", "snapshot", "seed", *_REFRESHED)
_KEEP_CONFIG = "Set incremental_apply_config_changes: false on the model"
_KEEP_FILTER = "incremental_apply_config_changes: false and full_refresh: false"


def conflicts(
    manifest: Manifest, contracts: Iterable[Contract], desired: Desired, live: Mapping[FullName, LiveObject]
) -> list[Finding]:
    """`contracts` have their shared grants. `live` adds the masks, filters and PII tags that are in no contract."""
    built = {node.table: node for node in manifest.tables}
    project = (*desired.objects, *desired.elsewhere.values())
    policies = {own.name: [each for each, _ in own.policies.values() if each] for own in project if own.policies}

    def reaching(table: FullName) -> list[Policy]:
        return [policy for place in table.with_parents for policy in policies.get(place, ())]

    shared = [
        _Shared(each, built[each.name], manifest, desired, reaching(each.name), live.get(each.name))
        for each in contracts
        if each.name in built
    ]
    if not shared:
        message = f"None of the {len(built):,} table(s) that dbt builds has a contract here, so nothing was compared."
        advice = "If some should have, parse the manifest for the target that this environment governs."
        return [Finding(codes.NOT_CHECKED, Level.WARNING, message, advice, source=Source(str(manifest.path), 1))]
    found = [finding for each in shared for finding in each.findings()]
    if kinds := manifest.project_hooks.writes:
        message = f"dbt's on-run-start or on-run-end hooks may write {listed(kinds)}, on any table."
        advice = "Read them, and take out what the contracts declare."
        found.append(Finding(codes.DBT_CONFLICT, Level.WARNING, message, advice))
    return found


@dataclass(frozen=True)
class _Shared:
    """A table that dbt builds and a contract governs."""

    contract: Contract
    node: Node
    manifest: Manifest
    desired: Desired
    policies: list[Policy]  # the project's, on the table and its parents
    actual: LiveObject | None

    def findings(self) -> Iterator[Finding]:
        written = written_kinds(self.contract)
        yield from self._protections(written)
        yield from self._rebuilds(written.keys())
        yield from self._hooks(written.keys())
        yield from self._grants(both_write=Kind.GRANT in written)
        yield from self._tags()
        yield from self._comments()
        yield from self._constraints() if Kind.CONSTRAINT in written else ()

    def _found(
        self, level: Level, message: str, advice: str, source: Source | None, column: str | None = None
    ) -> Finding:
        name, is_error = self.contract.name, level is Level.ERROR
        message = f"{name}: dbt's {self.node.label} {message}."
        return Finding(codes.DBT_CONFLICT, level, message, advice, name, column, source, blocking=is_error)

    @cached_property
    def _our_tags(self) -> dict[TagId, str]:
        declared = {tag: each.value for tag, each in self.contract.annotations.tags.items() if each.value is not None}
        return {**(self.actual.tags if self.actual else {}), **declared}

    @cached_property
    def _their_tags(self) -> dict[TagId, str]:
        return {TagId(column and fold(column), key): value for column, key, value in self.node.tags()}

    @cached_property
    def _bindings(self) -> dict[str | None, tuple[Binding, Source]]:
        """The row filter and masks that are to be there."""
        live = [(None, self.actual.row_filter), *self.actual.masks.items()] if self.actual else []
        asked = {column: (binding, self.contract.source) for column, binding in live}
        asked |= self.contract.protections()
        return {column: (binding, source) for column, (binding, source) in asked.items() if binding}

    @cached_property
    def _columns(self) -> set[str]:
        named = (*self.node.columns, *self.contract.annotations.columns, *filter(None, self._bindings))
        return {*map(fold, named), *(self.actual.columns if self.actual else ())}

    @cached_property
    def _pii(self) -> set[str]:
        """With no catalog to match the classification rules in, any column that one may match."""
        tagged = {
            *pii_classes(self._our_tags.items(), self._columns),
            *pii_classes(self._their_tags.items(), self._columns),
        }
        name, rules = self.contract.name, () if self.actual else self.desired.rules
        globs = [glob.column for rule in rules for glob in rule.columns if matches_any((str(glob.tables),), name)]
        roots = tuple(part for glob in globs for part in (glob, glob.partition(".")[0]))
        return tagged | {column for column in self._columns if roots and matches_text(roots, column)}

    def _level(self, column: str | None) -> Level:
        """Of losing the column's mask, or the row filter."""
        is_personal = overlaps(column, self._pii) if column else self._pii
        return Level.ERROR if is_personal else Level.WARNING

    @cached_property
    def _recreates(self) -> str | None:
        """The setting to change, if replacing the table makes a new one, which has nothing of the old one's."""
        node, key = self.node, "use_safer_relation_operations"
        # For a table, dbt takes even the text 'false' for true.
        if node.config.get(key) if node.materialized == "table" else node.flag(key, default=False):
            return f"Remove {key} from the model" if node.materialized in ("table", "incremental") else None
        is_replaceable = str(node.config.get("file_format", "delta")).lower() in _REPLACED_IN_PLACE
        is_stored = node.materialized in ("table", "seed", "incremental")
        return "Set file_format: delta on the model" if is_stored and not is_replaceable else None

    @property
    def _recreated(self) -> str | None:
        """The same, if each run does so."""
        is_replaced = self.node.materialized != "incremental" or self.node.flag("full_refresh", default=False)
        return self._recreates if is_replaced else None

    @cached_property
    def _clear(self) -> list[str]:
        """The PII columns that neither tool masks, nor a policy for everyone."""
        own = {fold(column) for column in (*self._bindings, *self.node.protections()) if column}
        tags: defaultdict[str | None, dict[str, str]] = defaultdict(dict)
        for tag, value in (self._our_tags | self._their_tags).items():
            tags[tag.column][tag.key] = value
        matching = [
            policy.arguments[0]
            for policy in self.policies
            if policy.type == COLUMN_MASK and EVERYONE in map(fold, policy.to) and policy.when.holds(tags[None])
        ]
        return sorted(
            column
            for column in self._pii
            if not overlaps(column, own)
            if not any(isinstance(each, Condition) and each.holds(tags[column]) for each in matching)
        )

    def _ends_removal(self, column: str | None) -> str | None:
        """None if a run leaves that mask or filter on. The manifest does not say if Materialization V2 is in use."""
        materialized = self.node.materialized
        if self._recreated:
            return self._recreated
        is_refreshed = self.node.flag("full_refresh", default=False)
        if materialized == "incremental" and self.node.flag("incremental_apply_config_changes", default=True):
            return _KEEP_CONFIG if column else f"Set {_KEEP_FILTER} on the model"
        if is_refreshed and materialized in (("incremental", *_REFRESHED) if column is None else _REFRESHED):
            return "Set full_refresh: false on the model"
        if column is None and materialized == "table":
            return f"Make the model incremental, with {_KEEP_FILTER}"
        if materialized in _REFRESHED and self.node.config.get("on_configuration_change", "apply") == "apply":
            return "Set on_configuration_change: continue on the model" if column is None else None
        return None

    def _protections(self, written: Declarations) -> Iterator[Finding]:
        theirs = {column and fold(column): each for column, each in self.node.protections().items()}
        for column, (ours, source) in self._bindings.items():
            what, key = (f"mask on '{column}'", "column_mask") if column else ("row filter", "row_filter")
            level, declared, setting = self._level(column), theirs.get(column), self._ends_removal(column)
            # dbt refuses to build a materialized view that declares a mask.
            is_declarable = not (column and self.node.materialized == "materialized_view")
            declared = declared if is_declarable else None
            stake = ", which exposes PII" if level is Level.ERROR else ""
            if isinstance(declared, Binding) and same_binding(declared, ours):
                if self._recreated and column:
                    message = f"makes a new table in each run, and sets the {what} only under Materialization V2"
                    yield self._found(level, message, f"{self._recreated}.", source, column)
                elif column in written.get(Kind.MASK if column else Kind.ROW_FILTER, ()):
                    yield self._found(Level.NOTE, f"declares the same {what}", "Keep the two in step.", source, column)
            elif declared is not None:
                message = f"replaces the {what} with {declared if isinstance(declared, Binding) else 'another'}"
                yield self._found(level, message, f"Make the model's {key} and the contract agree.", source, column)
            elif setting:
                when = " under Materialization V2" if column and setting == _KEEP_CONFIG else ""
                message = f"takes the {what} off in its next run{when}{stake}"
                advice = f"{setting}{f', or declare the same {key} in dbt' * is_declarable}, or use a policy."
                yield self._found(level, message, advice, source, column)
            elif self.node.materialized not in _KNOWN:
                message = f"has the materialization '{self.node.materialized}', which may take the {what} off"
                yield self._found(level, message, f"Declare the same {key} in dbt, or use a policy.", source, column)
            elif self.node.config.get("full_refresh") is not False and self.node.materialized in (
                _REFRESHED if column and not self._recreates else ("incremental", *_REFRESHED)
            ):
                message = f"takes the {what} off when it is run with --full-refresh{stake}"
                yield self._found(Level.WARNING, message, "Set full_refresh: false on the model.", source, column)
        for column, (wanted, source) in self.contract.protections():
            if wanted is None and column in theirs:
                message = f"sets the {f'mask on {column!r}' if column else 'row filter'} that the contract removes"
                yield self._found(Level.WARNING, message, "Take it out of the model.", source, column)

    def _rebuilds(self, written: Iterable[Kind]) -> Iterator[Finding]:
        is_view = self.node.materialized in ("view", "metric_view")
        is_replaced = is_view and not self.node.flag("view_update_via_alter", default=False)
        if not (is_replaced or self._recreated):
            return
        lost = {Kind.OWNER, Kind.POLICY}.intersection(written)
        lost |= {Kind.GRANT} if Kind.GRANT in written and self.node.grants() is None else set()
        tags = [tag for tag in self._our_tags if tag not in self._their_tags]
        lost |= {Kind.TAG} if tags else set()
        is_exposed = not is_view and self._pii and (Kind.POLICY in lost or any(map(self._is_read_by_policy, tags)))
        if lost:
            message = f"is made anew in each run, and loses its {listed(lost)}"
            message += ", and so the policies that protect its PII" if is_exposed else ""
            setting = self._recreated or "Set view_update_via_alter: true on the model, under Materialization V2"
            advice = f"{setting}." if is_exposed else f"{setting}, or apply after each run."
            yield self._found(Level.ERROR if is_exposed else Level.WARNING, message, advice, self.contract.source)

    def _hooks(self, written: Iterable[Kind]) -> Iterator[Finding]:
        own = self.manifest.hooks_of(self.node)
        has_policies = bool(self.policies or (self.actual and self.actual.policies))
        at_stake = {
            Kind.GRANT: bool(self._clear),
            Kind.MASK: any(column and overlaps(column, self._pii) for column in self._bindings),
            Kind.ROW_FILTER: bool(self._pii) and None in self._bindings,
            Kind.TAG: bool(self._pii) and (has_policies or own.classifies or self.manifest.project_hooks.classifies),
            Kind.POLICY: bool(self._pii),
        }
        advice = "Read the hook, and move what it writes to the contract."
        for whose, opens in (("has a hook", own.opens), ("is under a project hook", self.manifest.project_hooks.opens)):
            if exposing := [kind for kind in opens if at_stake[kind]]:
                message = f"{whose} that may expose PII, by changing its {listed(exposing)}"
                yield self._found(Level.ERROR, message, advice, self.contract.source)
                return
        if kinds := own.writes.intersection(written):
            yield self._found(Level.WARNING, f"has a hook that may write {listed(kinds)}", advice, self.contract.source)

    def _grants(self, *, both_write: bool) -> Iterator[Finding]:
        """A grant that a contract lists is judged by the guardrails, even with validate_only. Any other is not."""
        access, pairs = self.contract.access, self.node.grants()
        if pairs is None:
            return
        declared = (access and access.grants) or ()
        ours = {grant.identity: grant.principal for grant in declared}
        theirs = {(fold(principal), privilege): principal for principal, privilege in pairs}
        given = sorted(theirs.keys() - {grant.identity for grant in declared if not grant.expires})
        names, source = ours | theirs, access.source if access else self.contract.source

        def said(verb: str, to: str, grants: list[tuple[str, str]]) -> str:
            return f"{verb} {and_more([f'{sql_name(each[1])} {to} {names[each]}' for each in grants], _MAX_NAMED)}"

        if self._clear and (reading := [each for each in given if each[1] == MANAGE or implies(each[1], SELECT)]):
            message = f"{said('grants', 'to', reading)}, and the PII in {and_more(self._clear, _MAX_NAMED)} has no mask"
            advice = "Mask it, or remove the grant from dbt, or list it in the contract with no expiry."
            yield self._found(Level.ERROR, message, advice, source)
        elif both_write:
            revoked = sorted(ours.keys() - theirs.keys())
            does = [said(*each) for each in (("grants", "to", given), ("revokes", "from", revoked)) if each[2]]
            message = f"writes grants too. Each run {', and '.join(does)}" if does else "declares the same grants"
            advice = "Remove the model's grants config, or set mode: validate_only in the access file."
            yield self._found(Level.WARNING if does else Level.NOTE, message, advice, source)

    def _tags(self) -> Iterator[Finding]:
        declared, theirs = self.contract.annotations.tags, self._their_tags
        both = [tag for tag in theirs if tag in declared]
        differing = [tag for tag in both if declared[tag].value != theirs[tag]]
        changed = [tag for tag in theirs if self._our_tags.get(tag, theirs[tag]) != theirs[tag]]
        before, after = (pii_classes(tags.items(), self._columns) for tags in (self._our_tags, self._our_tags | theirs))
        exposing = [
            tag
            for tag in changed
            if is_lower(after.get(tag.column or ""), before.get(tag.column or ""))
            or (self._pii and self._is_read_by_policy(tag))
        ]
        # Offline, a rule's class is no tag yet.
        cleared = (tag for tag in theirs if fold(tag.key) == "pii" and not marks_pii(tag.key, theirs[tag]))
        exposing += (tag for tag in cleared if tag.column in self._pii and tag not in self._our_tags)
        advice = "Keep each tag in one place: the model's databricks_tags, or the contract."
        if tags := exposing or differing:
            named = [f"{tag.key}={theirs[tag]}{f' on {tag.column}' if tag.column else ''}" for tag in tags]
            message = f"sets other values for the tag(s) {and_more(named, _MAX_NAMED)}"
            message += ", which lowers a PII class or may lift a policy" if exposing else ""
            source = declared[tags[0]].source if tags[0] in declared else self.contract.source
            yield self._found(Level.ERROR if exposing else Level.WARNING, message, advice, source)
        elif both:
            yield self._found(Level.NOTE, f"declares {len(both):,} of the same tags", advice, declared[both[0]].source)

    def _is_read_by_policy(self, tag: TagId) -> bool:
        live = (attached.policy for attached in (self.actual and self.actual.policies) or ())
        return any(each.may_read(tag.key) for policy in (*self.policies, *live) for each in policy.conditions())

    def _comments(self) -> Iterator[Finding]:
        declared, theirs = self.contract.annotations.comments, self.node.comments()
        if both := [column for column in declared if column in theirs]:
            differing = [column for column in both if (declared[column].value or "") != theirs[column]]
            named = and_more([column or "the table" for column in differing], _MAX_NAMED)
            message = f"writes other comments on {named}" if differing else "writes the same comments"
            advice = "Turn off the model's persist_docs, or leave the descriptions out of the contract."
            source = declared[(differing or both)[0]].source
            yield self._found(Level.WARNING if differing else Level.NOTE, message, advice, source)

    def _constraints(self) -> Iterator[Finding]:
        source = self.contract.quality.constraints if self.contract.quality else None
        advice = "Declare the constraints in dbt, and remove `constraints: true` from the contract."
        if self.node.materialized == "table":
            yield self._found(Level.WARNING, "replaces the table in each run, which drops constraints", advice, source)
        elif self.node.has_contract:
            message = "has an enforced contract, so it drops the constraints that it does not declare"
            yield self._found(Level.WARNING, message, advice, source)

"""Turns one live object into the documents of its contract, and says what a contract has no way to hold."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial

from reconciler.importing import tags as tag_folding
from reconciler.importing.naming import Document, InexpressibleError, Naming, constant, identifier, present
from reconciler.importing.yaml_text import Inline
from reconciler.model import codes
from reconciler.model import tags as tag_rules
from reconciler.model.changes import Kind
from reconciler.model.constants import Constant
from reconciler.model.fields import field_named, fields_of
from reconciler.model.findings import Finding, Level
from reconciler.model.function_bodies import FULL_NAME_ADVICE, short_names
from reconciler.model.functions import PLACEHOLDER, body_error
from reconciler.model.names import METASTORE, fold
from reconciler.model.policies import COLUMN_MASK, ROW_FILTER, Attached, Condition, by_key
from reconciler.model.privileges import sql_name
from reconciler.model.securables import SecurableType, grantable_on, name_levels
from reconciler.model.state import Absent, LiveObject, Signature
from reconciler.model.tags import marks_pii
from reconciler.model.types import type_error

_Part = tuple[str, str, Callable[[], object]]  # in words, its key in a contract, and what builds its entry


@dataclass(slots=True)
class Importer(Naming):
    kinds: Collection[Kind]
    findings: list[Finding] = field(default_factory=list)

    def documents(self, actual: LiveObject, signature: Signature | Absent | None) -> dict[str, Document]:
        """By the kind of file. One that has only its target is there too, for a file that has to be emptied."""
        name = actual.name
        try:
            keys = [level.word for level in name_levels(name.type)]
            target: Document = {"target": Inline(zip(keys, self.written(name), strict=True))}
            if name.type is SecurableType.FUNCTION:
                return {"function": target | self._definition(actual, signature) | self._access(actual)}
        except InexpressibleError as problem:
            self._leave_out(actual, f"The {name.type}", problem)
            return {}
        if not name.is_table:
            # Its name is not renamed, so it says nothing of another environment.
            limit = present(only_in=not name.in_catalog and self.environment.name)
            parts = self._described(actual, None, self._tags(actual)) | self._access(actual) | self._checked(actual)
            return {name.type.word: target | (limit if parts else {}) | parts}
        return {"annotations": target | self._annotations(actual), "access": target | self._access(actual)}

    def _checked(self, actual: LiveObject) -> Document:
        """What is only checked."""
        parts: Document = {}
        if actual.isolated and actual.workspaces is not None and Kind.WORKSPACE in self.kinds:
            bound = sorted(actual.workspaces.items())
            parts["workspaces"] = [
                Inline(present(id=key, access=read_only and "read_only")) for key, read_only in bound
            ]
        if actual.shared is not None and Kind.SHARED_OBJECT in self.kinds:
            written = {new: old for old, new in (self.environment.catalogs or {}).items()}
            parts["objects"] = {}
            for name in sorted(actual.shared):
                path = (written.get(name.catalog, name.catalog), *name.path[1:])
                parts["objects"].setdefault(f"{name.type}s", []).append(".".join(path))
        return parts

    def _leave_out(self, actual: LiveObject, what: str, why: object) -> None:
        self.findings.append(
            Finding(codes.NOT_IMPORTED, Level.WARNING, f"{what} is left out: {why}.", None, actual.name)
        )

    def _annotations(self, table: LiveObject) -> Document:
        tags, columns = self._tags(table), {}
        for column, spelling in table.columns.items():
            if part := self._described(table, column, tags):
                try:
                    columns[identifier(spelling)] = part
                except InexpressibleError as problem:
                    self._leave_out(table, f"The column {spelling!r}", problem)
                    del tags[column]
        has_pii = any(marks_pii(*pair) for column in columns for pair in tags[fold(column)].items())
        if tags[None].get("contains_pii") == "true" and not has_pii:
            self._leave_out(table, "The tag 'contains_pii'", "a contract with it must mark a column as PII")
            del tags[None]["contains_pii"]
        if Kind.COMMENT in self.kinds and table.type is SecurableType.TABLE:
            columns |= self._described_fields(table)
        return present(table=self._described(table, None, tags), columns=columns)

    def _described_fields(self, table: LiveObject) -> Document:
        fields = [(name, f) for column in table.columns for name, f in fields_of(table, column).items() if f.path]
        if fields and table.field_comments is None:
            self._leave_out(table, "Any comment on a field", "the table's details could not be read")
        described = {}
        for name, each in fields:
            if text := (table.field_comments or {}).get(each.steps, "").rstrip():
                try:
                    if field_named(table, name) != each:
                        raise InexpressibleError("a column has the same name")
                    described[identifier(name)] = {"description": text}
                except InexpressibleError as problem:
                    self._leave_out(table, f"The field {name!r}", problem)
        return described

    def _tags(self, actual: LiveObject) -> defaultdict[str | None, dict[str, str]]:
        by_column: defaultdict[str | None, dict[str, str]] = defaultdict(dict)
        if Kind.TAG in self.kinds and not actual.tags_read:
            self._leave_out(actual, "Any tag", "the model registry did not show them")
        for (column, key), value in actual.tags.items() if Kind.TAG in self.kinds else ():
            if tag_rules.belongs_to_databricks(key):
                continue
            if problem := tag_rules.key_error(key) or tag_rules.value_error(value):
                self._leave_out(actual, f"The tag {key!r}", f"its key or value {problem}")
            else:
                by_column[column][key] = value
        return by_column

    def _described(self, actual: LiveObject, column: str | None, tags: Mapping[str | None, dict[str, str]]) -> Document:
        description = present(description=Kind.COMMENT in self.kinds and actual.comments.get(column, "").rstrip())
        if actual.name.is_table:
            return description | tag_folding.folded(tags[column], on_column=column is not None)
        return description | tag_folding.plain(tags[column])

    def _definition(self, actual: LiveObject, signature: Signature | Absent | None) -> Document:
        definition = actual.definition
        if definition is None or not actual.is_sql or any(map(type_error, definition.types)):
            raise InexpressibleError("contracts hold only scalar SQL functions")
        if isinstance(signature, Signature) and signature.has_defaults:
            raise InexpressibleError("a parameter has a default")
        if problem := body_error(definition.body):
            raise InexpressibleError(f"its body {problem[0]}")
        if PLACEHOLDER.search(definition.body):
            raise InexpressibleError("its body holds text that a contract would read as a placeholder")
        for short in short_names(definition.body):
            message = f"It names {short} without its catalog, so a plan cannot write it again as it is."
            self.findings.append(Finding(codes.SHORT_NAME, Level.WARNING, message, FULL_NAME_ADVICE, actual.name))
        return present(
            description=Kind.COMMENT in self.kinds and definition.comment,
            parameters=[Inline(name=identifier(name), type=data_type) for name, data_type in definition.parameters],
            returns=definition.returns,
            body=definition.body,
        )

    def _access(self, actual: LiveObject) -> Document:
        access: Document = {"grants": []} if Kind.GRANT in self.kinds else {}
        owner = {}
        for what, key, build in (part for kind in Kind if kind in self.kinds for part in self._parts(actual, kind)):
            try:
                entry = build()
                if key == "owner":
                    owner = {key: entry}
                else:
                    access.setdefault(key, []).extend([entry] if entry else [])
            except InexpressibleError as problem:
                self._leave_out(actual, what, problem)
        return owner | access

    def _parts(self, actual: LiveObject, kind: Kind) -> list[_Part]:
        """What the object has of one kind, for its access section."""
        match kind:
            case Kind.OWNER:
                owner = actual.owner if actual.name != METASTORE else None
                return [("The owner", "owner", partial(self.principal, owner))] if owner else []
            case Kind.GRANT:
                principals = sorted(dict.fromkeys(grant.principal for grant in actual.direct_grants()), key=fold)
                return [(f"The grant to {who!r}", "grants", partial(self._grant, actual, who)) for who in principals]
            case Kind.ROW_FILTER:
                binding = actual.row_filter
                return [("The row filter", "row_filters", partial(self.binding, None, binding))] if binding else []
            case Kind.MASK:
                masks = (
                    (name, actual.masks[column]) for column, name in actual.columns.items() if column in actual.masks
                )
                return [
                    (f"The mask on column {name!r}", "column_masks", partial(self.binding, name, mask))
                    for name, mask in masks
                ]
            case Kind.POLICY:
                policies = (attached for _, attached in sorted(actual.own_policies().items()))
                return [(f"The policy {each.name!r}", "policies", partial(self._policy, each)) for each in policies]
            case (
                Kind.GOVERNED_TAG
                | Kind.COMMENT
                | Kind.TAG
                | Kind.FUNCTION
                | Kind.CONSTRAINT
                | Kind.EXPIRY
                | Kind.SAFEGUARD
                | Kind.WORKSPACE
                | Kind.SHARED_OBJECT
            ):
                return []

    def _grant(self, actual: LiveObject, principal: str) -> Document | None:
        held = {grant.privilege for grant in actual.direct_grants() if grant.principal == principal}
        for unknown in sorted(held - grantable_on(actual.name.type)):
            self._leave_out(actual, f"The grant of {unknown} to '{principal}'", "contracts do not know that privilege")
        known = sorted(map(sql_name, held & grantable_on(actual.name.type)))
        return Inline(principal=self.principal(principal), privileges=known) if known else None

    def _policy(self, attached: Attached) -> Document:
        policy = attached.policy
        if policy.type not in (COLUMN_MASK, ROW_FILTER) or policy.function is None:
            raise InexpressibleError("contracts hold only masks and row filters")
        if policy.also_matches:
            raise InexpressibleError("it matches a column that it does not pass")
        _, *on_columns = policy.conditions()
        if any(each.text is not None for each in policy.conditions()) or any(each.unless for each in on_columns):
            raise InexpressibleError("a condition is more than 'match', 'when' and 'unless' can say")
        using = [constant(term) if isinstance(term, Constant) else _matching(term) for term in policy.arguments]
        match = using.pop(0) if using and isinstance(policy.arguments[0], Condition) else None
        start = {"name": identifier(attached.name), "type": policy.type, "function": self.function(policy.function)}
        return start | present(
            description=Kind.COMMENT in self.kinds and policy.comment,
            to=list(map(self.principal, policy.to)),
            **{"except": list(map(self.principal, policy.exempt))},
            match=match,
            using=using,
            when=Inline(by_key(policy.when.tags)),
            unless=Inline(by_key(policy.when.unless)),
        )


def _matching(condition: Condition) -> Document:
    tags = by_key(condition.tags)
    if "constant" in tags and not isinstance(tags["constant"], list):  # it would be read as a constant
        if tags["constant"] is None:
            raise InexpressibleError("it matches any value of a tag named 'constant'")
        tags["constant"] = [tags["constant"]]
    return Inline(tags)

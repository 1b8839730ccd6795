"""A manifest's tables as drafts of contracts."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from reconciler.contracts.document import Map, Seq
from reconciler.contracts.parsing import read_document
from reconciler.contracts.problems import Problems
from reconciler.dbt.data_tests import add_test
from reconciler.dbt.hooks import listed
from reconciler.dbt.manifest import Manifest
from reconciler.dbt.nodes import Node, column_named
from reconciler.importing.drafts import Choices, Draft
from reconciler.importing.naming import InexpressibleError, Naming
from reconciler.importing.parts import Origin
from reconciler.importing.rules import as_condition, expression, foreign_key
from reconciler.model import codes
from reconciler.model.findings import Finding, Level, Source
from reconciler.model.names import FullName, fold, object_name_error
from reconciler.model.securables import TableType
from reconciler.model.types import normal_type
from reconciler.model.wording import and_more

_MAX_NAMED = 3
_MINUTES = {"minute": 1, "hour": 60, "day": 1440}
_DELTA_TABLES = ("table", "incremental", "snapshot", "seed")
_TYPE_ALIASES = {"text": "string", "varchar": "string"}


class DbtImport:
    def __init__(self, manifest: Manifest, naming: Naming, choices: Choices) -> None:
        self._manifest, self._naming, self._choices = manifest, naming, choices
        self.makers = {f"the dbt project {manifest.project}"}
        self._skipped: defaultdict[tuple[Level, str], dict[str, None]] = defaultdict(dict)  # names, by what to say
        self._unread: list[str] = []
        self._lost_in_files: dict[str, list[tuple[str, str, str, Source]]] = {}
        self._tests: defaultdict[str | None, list[Node]] = defaultdict(list)
        for test in manifest.of("test"):
            self._tests[self._tested(test)].append(test)

    def drafts(self) -> Iterator[Draft]:
        taken: set[FullName] = set()
        for node in (*self._manifest.tables, *self._manifest.of("source")):
            if why := self._why_skipped(node, taken):
                self._skip(why, node.get("name"))
                self._tests.pop(node.id, None)
            else:
                taken.add(node.table)
                yield self._draft(node)

    def findings(self) -> Iterator[Finding]:
        """What no one table lacks. Ask once the drafts are made."""
        for node in self._manifest.of("model"):
            if node.materialized == "ephemeral":
                self._skip("Ephemeral models have no table", node.get("name"))
        for node in (*(test for tests in self._tests.values() for test in tests), *self._manifest.of("unit_test")):
            self._skip("These tests are not rules on one imported table", node.get("name"), Level.WARNING)
        for (level, why), names in self._skipped.items():
            yield Finding(codes.NOT_IMPORTED, level, f"{why}. Left out: {', '.join(sorted(names))}.")
        if self._unread:
            message = (
                "dbt can drop a mask or tag that is under a column's `config`. That was not looked for in "
                f"{and_more(sorted(self._unread), _MAX_NAMED)}, which could not be read."
            )
            yield Finding(codes.NOT_CHECKED, Level.NOTE, message, "Import from the dbt project's own target folder.")

    def _skip(self, why: str, name: str, level: Level = Level.NOTE) -> None:
        self._skipped[level, why][name] = None

    def _tested(self, test: Node) -> str | None:
        if tested := test.get("attached_node"):
            return str(tested)
        on_source = self._manifest.referred_to(((test.get("test_metadata") or {}).get("kwargs") or {}).get("model"))
        read = (test.get("depends_on") or {}).get("nodes", ())
        return on_source.id if on_source else read[0] if len(read) == 1 else None

    def _why_skipped(self, node: Node, taken: set[FullName]) -> str | None:
        if node.package != self._manifest.project:
            return "Other packages' tables belong to their own projects"
        if node.resource_type == "source" and not self._choices.sources:
            return "Sources are imported only with --sources"
        if any(map(object_name_error, node.table[:3])):
            return "These have a catalog, schema or name that Unity Catalog does not allow"
        if node.table.catalog == "hive_metastore":
            return "hive_metastore is not in Unity Catalog"
        return "An earlier model or source names the same table" if node.table in taken else None

    def _draft(self, node: Node) -> Draft:
        (maker,) = self.makers
        draft = Draft(node.table, maker, self._naming, self._choices, node.materialized in _DELTA_TABLES)
        self._add_annotations(node, draft)
        self._add_access(node, draft)
        self._add_operations(node, draft)
        tests = self._tests.pop(node.id, ())
        if node.has_contract:
            self._add_contract(node, draft)
        elif any(part.get("constraints") for part in (node.fields, *node.columns.values())):
            self._skip("Constraints count only in an enforced contract, and these have none", node.get("name"))
        for test in tests:
            add_test(test, draft, self._manifest)
        for key in ("tblproperties", "tags"):
            if node.config.get(key):
                self._skip(f"Contracts do not hold a model's `{key}`, which these have", node.get("name"))
        return draft

    def _add_annotations(self, node: Node, draft: Draft) -> None:
        draft.describe(None, "description", node.get("description"), Origin("The description"))
        for name, column in node.columns.items():
            draft.describe(name, "description", column.get("description"), Origin(f"The description of '{name}'"))
        for name_or_none, key, value in sorted(node.tags(), key=lambda tag: tag[1] != "pii"):
            draft.tag(name_or_none, key, value)
        if day := node.get("deprecation_date"):
            draft.tag(None, "deprecated_removal_date", day[:10])
        for name, column in node.columns.items():
            labels = [*_labels(column.get("meta", {})), *((tag, "") for tag in column.get("tags", ()))]
            if not draft.classify(name, [*labels, *_labels(column.get("databricks_tags", {}))]):
                for key in {key for key, _ in labels if not draft.is_label(key)}:
                    self._skip("A column's meta and tags give a PII class only with --pii", key, Level.WARNING)
        for key in (node.get("meta") or {}).keys() - {"owner"}:
            self._skip("Of a model's meta, contracts hold only `owner`", key)

    def _add_access(self, node: Node, draft: Draft) -> None:
        if (grants := node.grants()) is not None:
            draft.grant(grants, of=node.table_type)
        for column, binding in node.protections().items():
            draft.protect(column, "a view takes none" if node.table_type is TableType.VIEW else binding)
        for whose, hooks in (("its", self._manifest.hooks_of(node)), ("the project's", self._manifest.project_hooks)):
            if hooks.writes:
                why = f"they may write {listed(hooks.writes)}"
                draft.leave_out(Origin(f"The SQL of {whose} hooks"), why, protects=hooks.protects)
        for model, column, key, source in self._lost_in(node):
            if model == node.get("name") and key not in {fold(c): v for c, v in node.columns.items()}.get(
                column, (key,)
            ):
                advice = f"Move {key} out of the column's `config`, and run `dbt parse` again."
                why = "dbt did not put it in the manifest, and does not apply it"
                draft.leave_out(Origin(f"The {key} of '{column}'", source), why, protects=True, advice=advice)

    def _lost_in(self, node: Node) -> list[tuple[str, str, str, Source]]:
        """Masks and tags under a column's `config` in the model's YAML, which some versions of dbt drop."""
        relative = (node.get("patch_path") or "").partition("://")[2]
        if relative and relative not in self._lost_in_files:
            path = self._manifest.path.parent / ".." / relative.replace("\\", "/")
            document = None
            with suppress(ValueError):  # a NUL in the path
                document = read_document(path, Source(Path(relative).as_posix(), 1), Problems())
            if document is None:
                self._unread.append(relative)
            self._lost_in_files[relative] = [
                (str(model.get("name")), fold(str(column.get("name"))), key, column.section("config").at(key))
                for section in ("models", "seeds", "snapshots")
                for model in _mappings(document, section)
                for holder in (model, *_mappings(model, "versions"))
                for column in _mappings(holder, "columns")
                for key in ("column_mask", "databricks_tags")
                if column.section("config").get(key)
            ]
        return self._lost_in_files.get(relative, [])

    def _add_operations(self, node: Node, draft: Draft) -> None:
        group = self._manifest.nodes.get(f"group.{node.package}.{node.config.get('group')}")
        of_group = (group.get("owner") if group else None) or {}
        named = (of_group.get("name"), of_group.get("email"), (node.get("meta") or {}).get("owner"))
        owners = [each for value in named for each in (value if isinstance(value, list) else [value]) if each]
        if owners:
            draft.put(("operations", "technical_owner"), owners[0], Origin("The owner"))
        if owners[1:]:
            draft.put(("operations", "owners"), list(dict.fromkeys(map(str, owners[1:]))), Origin("The list of owners"))
        freshness = node.get("freshness") or {}
        limit, column = freshness.get("error_after") or {}, column_named(node.get("loaded_at_field"))
        origin = Origin("Its freshness")
        if (freshness.get("warn_after") or {}).get("count"):
            self._skip("A contract has one limit on freshness, so these lose their warn_after", node.get("name"))
        if limit.get("count") and limit.get("period"):
            if column is None or freshness.get("filter"):
                draft.leave_out(origin, "it does not go by a plain column with no filter")
            else:
                minutes = int(limit["count"]) * _MINUTES[limit["period"]]
                draft.put(("operations", "freshness_sla_minutes"), minutes, origin)
                draft.put(("quality", "freshness_column"), draft.column(column), origin)

    def _add_contract(self, node: Node, draft: Draft) -> None:
        origin = Origin("The enforced contract")
        draft.put(("ingestion", "schema_policy"), "strict", origin)
        for name, column in node.columns.items():
            draft.require(name, Origin(f"The column {name!r}"))
            if declared := column.get("data_type"):
                data_type = _TYPE_ALIASES.get(declared.lower(), normal_type(declared))
                draft.put(
                    ("quality", "columns", draft.column(name), "type"), data_type, Origin(f"The type of '{name}'")
                )
        own = [(each, [name]) for name, column in node.columns.items() for each in column.get("constraints", ())]
        shared = [(each, each.get("columns", [])) for each in node.get("constraints") or ()]
        constraints = [(each, [draft.column(name.strip("`")) for name in names]) for each, names in (*own, *shared)]
        if key := [name for each, names in constraints if each["type"] == "primary_key" for name in names]:
            draft.put(("quality", "primary_key"), list(dict.fromkeys(key)), Origin("The primary key"))
        for position, (constraint, columns) in enumerate(constraints, 1):
            name = constraint.get("name") or "_".join((*columns, constraint["type"], str(position)))
            origin = Origin(f"The constraint '{name}'")
            try:
                self._add_constraint(constraint, columns, name, draft, origin)
            except InexpressibleError as problem:
                draft.leave_unchecked(origin, problem)

    def _add_constraint(
        self, said: dict[str, Any], columns: list[str], name: str, draft: Draft, origin: Origin
    ) -> None:
        match said["type"]:
            case "primary_key" if columns:
                pass
            case "not_null" if columns:
                for column in columns:
                    draft.rule("rules", {"column": column, "nullable": False}, origin)
            case "unique" if columns:
                draft.rule("rules", {"columns": columns, "unique": True}, origin)
            case "check":  # in Delta, NULL breaks it
                draft.rule("expressions", expression(name, as_condition(said.get("expression") or "")), origin)
            case "foreign_key" if columns and (parent := self._manifest.referred_to(said.get("to"))):
                draft.rule(
                    "foreign_keys", foreign_key(draft, columns, parent.table, said.get("to_columns", ())), origin
                )
            case _:
                raise InexpressibleError("it is not in a form that names its columns, and any table by ref()")


def _labels(holder: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in holder.items():
        yield from (
            (key, "" if each is None else str(each)) for each in (value if isinstance(value, list) else [value])
        )


def _mappings(holder: Map | None, key: str) -> list[Map]:
    listed = holder.get(key) if holder else None
    return [each for each in listed if isinstance(each, Map)] if isinstance(listed, Seq) else []

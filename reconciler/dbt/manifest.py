"""Reads target/manifest.json, and keeps only what bears on governance."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from reconciler.dbt.hooks import Effects
from reconciler.dbt.nodes import Node
from reconciler.model import codes
from reconciler.model.codes import Code
from reconciler.model.findings import ReconcilerError, Source, error
from reconciler.resources import satisfies, schema_errors

MAX_BYTES = 250_000_000

_GIVE_THE_MANIFEST = "Give the target/manifest.json that `dbt parse` writes for your production target."
_KEPT = frozenset(
    {
        *("resource_type", "package_name", "name", "source_name", "database", "schema", "alias", "identifier"),
        *("version", "latest_version", "description", "meta", "tags", "constraints", "deprecation_date", "owner"),
        *("patch_path", "depends_on", "attached_node", "test_metadata", "loaded_at_field", "freshness"),
    }
)
_OF_COLUMNS = frozenset({"description", "data_type", "meta", "tags", "constraints", "databricks_tags", "column_mask"})
_OWN_PACKAGES = ("macro.dbt.", "macro.dbt_databricks.", "macro.dbt_spark.")
_REF = re.compile(r"\b(ref|source)\(([^()]*)\)")
_ARGUMENT = re.compile(r"""(?:(\w+)\s*=\s*)?(?:'([^']*)'|"([^"]*)"|([\w.]+))""")


@dataclass(frozen=True)
class Manifest:
    path: Path
    project: str
    nodes: Mapping[str, Node]  # by unique id, with the sources, macros, groups and unit tests

    def of(self, *resource_types: str) -> Iterator[Node]:
        return (node for node in self.nodes.values() if node.resource_type in resource_types)

    @property
    def tables(self) -> Iterator[Node]:
        """Those that dbt builds."""
        return (node for node in self.of("model", "seed", "snapshot") if node.materialized != "ephemeral")

    def hooks_of(self, node: Node) -> Effects:
        hooks = (hook["sql"] for key in ("pre-hook", "post-hook") for hook in node.config.get(key, ()))
        return self._with_macros(Effects.joined(Effects.of(sql, is_hook=True) for sql in hooks))

    @cached_property
    def project_hooks(self) -> Effects:
        """Those of on-run-start and on-run-end, which may reach any table."""
        return self._with_macros(Effects.joined(node.effects for node in self.of("operation")))

    def referred_to(self, call: object) -> Node | None:
        """By text such as `ref('orders', v=2)` or `source('raw', 'people')`."""
        found = _REF.search(call) if isinstance(call, str) else None
        if found is None:
            return None
        arguments = [(key, "".join(value)) for key, *value in _ARGUMENT.findall(found[2])]
        *holder, name = [value for key, value in arguments if not key] or [""]
        version = next((value for key, value in arguments if key), None)
        matches = [
            node
            for node in self._by_name.get(name, ())
            if (node.resource_type == "source") == (found[1] == "source")
            if holder in ([], [node.get("source_name") or node.package])
            if str(node.get("version")) == (version or str(node.get("latest_version")))
        ]
        matches = [node for node in matches if node.package == self.project] or matches
        return matches[0] if len(matches) == 1 else None

    @cached_property
    def _by_name(self) -> dict[str, list[Node]]:
        named: dict[str, list[Node]] = {}
        for node in (*self.tables, *self.of("source")):
            named.setdefault(node.get("name"), []).append(node)
        return named

    @cached_property
    def _macros(self) -> dict[str, list[Effects]]:
        """By name, less any prefix that dispatch adds. dbt's own would each seem to write everything."""
        named: dict[str, list[Effects]] = {}
        for node in (each for each in self.of("macro") if not each.id.startswith(_OWN_PACKAGES)):
            effects = node.effects
            for name in {node.get("name"), node.get("name").partition("__")[2]}:
                named.setdefault(name, []).append(effects)
        return named

    def _with_macros(self, effects: Effects) -> Effects:
        followed: set[str] = set()
        while pending := effects.calls - followed:
            followed |= pending
            effects = Effects.joined([effects, *(each for name in pending for each in self._macros.get(name, ()))])
        return effects


def read_manifest(path: Path) -> Manifest:
    def refused(code: Code, message: str, advice: str = _GIVE_THE_MANIFEST, line: int = 1) -> ReconcilerError:
        return ReconcilerError(error(code, message, advice, Source(str(path), line)))

    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise refused(codes.LIMIT, "The manifest is larger than the limit of 250 MB.", "Parse a smaller project.")
        document = json.loads(raw, object_hook=_slimmed)
    except OSError as problem:
        raise refused(codes.UNREADABLE_FILE, f"The file cannot be read: {problem.strerror}.") from None
    except json.JSONDecodeError as problem:
        message = f"This is not a dbt manifest, since it is not valid JSON: {problem.msg.lower()}."
        raise refused(codes.BAD_INPUT, message, line=problem.lineno) from None
    except (ValueError, RecursionError):
        raise refused(codes.BAD_INPUT, "This is not a dbt manifest, since it cannot be read as JSON.") from None
    metadata = document.get("metadata") if isinstance(document, dict) else None
    version = isinstance(metadata, dict) and re.search(r"/manifest/v(\d{1,4})", str(metadata.get("dbt_schema_version")))
    if not (version and metadata):
        raise refused(codes.BAD_INPUT, "This is not a dbt manifest: its metadata names no manifest schema.")
    if int(version[1]) < 10:  # older ones do not name their project, and attach no test to its model
        raise refused(codes.BAD_INPUT, f"The manifest is version {version[1]}.", "Parse it with dbt 1.6 or later.")
    if (adapter := metadata.get("adapter_type")) != "databricks":
        raise refused(codes.BAD_INPUT, f"The manifest is for the adapter {adapter!r}, and not for databricks.")
    parts = [key for key in ("nodes", "sources", "macros", "groups", "unit_tests") if document.get(key) is not None]
    document = {"metadata": metadata} | {key: document[key] for key in parts}
    if not satisfies("dbt-input", document):
        first = next(schema_errors("dbt-input", document), None)
        place = ".".join(map(str, first.absolute_path)) if first else ""
        raise refused(codes.BAD_INPUT, f"The manifest's {place or 'content'} is not in the form that dbt writes.")
    nodes = {key: Node(key, fields) for part in parts for key, fields in sorted(document[part].items())}
    return Manifest(path, metadata.get("project_name") or "", nodes)


def _slimmed(parsed: dict[str, Any]) -> dict[str, Any]:
    """Called as each object closes, so that no model's code is ever held beside another's."""
    if "unique_id" not in parsed or "resource_type" not in parsed:
        return parsed
    node = _said(parsed, _KEPT)
    if isinstance(config := parsed.get("config"), dict):
        node["config"] = {key: value for key, value in config.items() if value or value is False}
    columns = parsed.get("columns")
    node["columns"] = {name: _column(each) for name, each in columns.items()} if isinstance(columns, dict) else {}
    if parsed["resource_type"] in ("macro", "operation"):
        node["sql"] = str(parsed.get("macro_sql") or parsed.get("raw_code"))
    return node


def _column(column: Any) -> Any:
    """Versions of dbt differ on whether a column's settings are under `config`."""
    if not isinstance(column, dict):
        return column
    config = column.get("config")
    return _said(config if isinstance(config, dict) else {}, _OF_COLUMNS) | _said(column, _OF_COLUMNS)


def _said(fields: dict[str, Any], keys: frozenset[str]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key in keys and (value or value == 0)}

"""dbt manifests in the shape that `dbt parse` gives them."""

import json
from pathlib import Path

MANIFEST = "target/manifest.json"


def model(name="t", columns=None, fields=None, **config):
    return {
        "unique_id": f"model.shop.{name}",
        "resource_type": "model",
        "package_name": "shop",
        "database": "main",
        "schema": "s",
        "name": name,
        "alias": name,
        "description": "",
        "version": None,
        "columns": {key: {"name": key, "description": "", **each} for key, each in (columns or {}).items()},
        "config": {"materialized": "incremental", "grants": {}, "full_refresh": None, "persist_docs": {}, **config},
        **(fields or {}),
    }


def data_test(macro, on="t", config=None, **kwargs):
    package, _, name = macro.partition(".")
    return {
        "unique_id": f"test.shop.{name}.{json.dumps([kwargs, config])}",
        "resource_type": "test",
        "package_name": "shop",
        "name": name,
        "attached_node": f"model.shop.{on}",
        "depends_on": {"macros": [f"macro.{package}.test_{name}"], "nodes": [f"model.shop.{on}"]},
        "test_metadata": {"name": name, "kwargs": {**kwargs, "model": f"{{{{ get_where_subquery(ref('{on}')) }}}}"}},
        "config": {
            "severity": "ERROR",
            "fail_calc": "count(*)",
            "warn_if": "!= 0",
            "error_if": "!= 0",
            **(config or {}),
        },
    }


def macro(name, sql):
    return {"unique_id": f"macro.shop.{name}", "resource_type": "macro", "name": name, "macro_sql": sql}


def manifest_of(*nodes):
    version = "https://schemas.getdbt.com/dbt/manifest/v12.json"
    document = {"metadata": {"dbt_schema_version": version, "adapter_type": "databricks", "project_name": "shop"}}
    document |= {"nodes": {}, "macros": {}, "sources": {}, "groups": {}}
    for node in nodes:
        part = f"{node['resource_type']}s"
        document[part if part in document else "nodes"][node["unique_id"]] = node
    return document


def write_manifest(*nodes, document=None):
    Path(MANIFEST).parent.mkdir(exist_ok=True)
    Path(MANIFEST).write_text(json.dumps(manifest_of(*nodes) if document is None else document))
    return MANIFEST

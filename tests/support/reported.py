"""Real reports to render, and the fields that a saved one may have besides."""

import json

from tests.support.bench import MASK, grant

TABLE = "main.s.t"
WAIVER = {"reason": "Until the migration", "until": "2099-01-31"}
CHANGED_BY = {"principal": "mallory@example.com", "time": "2026-03-01T09:30:00Z", "action": "updateTables"}
OPERATIONS = {"owner": "crm", "criticality": "high", "runbook_url": "https://example.com/runbook"}
OPTIONAL = ("access_changes", "operations", "audit", "coverage")


def tampered(bench, comment="One row per order."):
    """The mask of t is dropped, eng may read it, and u's comment is edited."""
    bench.sql("CREATE TABLE main.s.u (id INT)")
    access = {"access_policy": {"revoke_unmanaged": True}, "grants": [grant("analysts")], "column_masks": [MASK]}
    bench.contract(access=access)
    bench.contract("u", annotations={"table": {"description": comment}})
    bench.sql(f"GRANT SELECT ON TABLE {TABLE} TO analysts; GRANT SELECT ON TABLE {TABLE} TO eng")
    bench.sql("COMMENT ON TABLE main.s.u IS 'One row per basket.'")


def bare(document):
    """As the first release saved it."""
    del document["inputs"]["project"]
    for item in (*document["changes"], *document["findings"]):
        item.pop("changed_by", None)
    return {field: value for field, value in document.items() if field not in OPTIONAL}


def change_of(document, kind):
    (change,) = (change for change in document["changes"] if change["kind"] == kind)
    return change


def waive(bench, securable):
    bench.write("project.yaml", {"governance": {"waivers": [{"code": "drift", "securable": securable, **WAIVER}]}})


def access_change(principal, securable=TABLE, **more):
    return {
        "principal": principal,
        "securable": securable,
        "securable_type": "table",
        "direction": "gain",
        "ability": "read",
        "pii_columns": [],
        "unmasked_pii_columns": [],
        "certainty": "known",
        "via": [f"SELECT on {securable}"],
        "sensitivity": None,
        "row_filter": False,
        "notes": [],
    } | more


def shown(project, document, output):
    (project.folder / "report.json").write_text(json.dumps(document))
    run = project.run("show", "report.json", "--format", output)
    assert run.code == 0, run.out
    return run.out

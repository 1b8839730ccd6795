"""Plans and drift reports that are made from values, with no server."""

from dataclasses import replace

from reconciler.model.changes import Change, Kind
from reconciler.model.findings import Finding, Source
from reconciler.model.names import FullName
from reconciler.model.plan import Comparison, Connection, Inputs, Plan, Target
from reconciler.planning.drift import as_drift, ranked

TARGET = Target("test", "metastore")
CONNECTION = Connection("sandbox", "sandbox.db", "admin")
TABLE = FullName("main", "s", "t")
GRANT = Change(Kind.GRANT, TABLE, None, "SELECT", Source("t.access.yaml", 3), key="analysts")


def plan_of(*items, checked=1):
    changes = tuple(item for item in items if isinstance(item, Change))
    findings = tuple(item for item in items if isinstance(item, Finding))
    return Plan(TARGET, CONNECTION, Inputs(("contracts",)), Comparison(changes, findings, checked=checked))


def drift_of(*items, checked=1):
    plan = plan_of(*items, checked=checked)
    return replace(plan, comparison=ranked(as_drift(plan.comparison)))

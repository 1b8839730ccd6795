"""The steps of `plan` and `drift`. They use the reader, and nothing that writes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from reconciler import clock
from reconciler.analysis.coverage import not_in_the_plan
from reconciler.analysis.guardrails.evaluate import waived
from reconciler.contracts import Contracts, load
from reconciler.dbt.manifest import Manifest, read_manifest
from reconciler.engine.base import history_from, ledger_in_force, stale
from reconciler.engine.comparison import Comparer
from reconciler.engine.dbt import against_the_catalog
from reconciler.engine.offboarding import offboard
from reconciler.engine.scopes import needs_shown
from reconciler.engine.target import Connect, OpenTarget, when_needed
from reconciler.git.history import ProjectHistory
from reconciler.git.repository import Repository
from reconciler.model import codes
from reconciler.model.approval import ApprovalKind
from reconciler.model.contract import Contract
from reconciler.model.display_names import principals_in
from reconciler.model.findings import Finding, Level, ReconcilerError
from reconciler.model.plan import Comparison, Inputs, Plan
from reconciler.model.state import LiveState
from reconciler.planning.compare import has_bad_input
from reconciler.planning.drift import as_drift, ranked
from reconciler.planning.history import restoring
from reconciler.planning.touched import Touched

_NO_LEDGER = Finding(
    codes.NO_LEDGER,
    Level.NOTE,
    "With no ledger, whoever can push can move the base's tag, and so change who counts as a reviewer or an author. "
    "They can also delete the comment that marks an approval as used.",
    "See 'The ledger' in docs/github.md.",
)
_LEDGER_BEHIND = Finding(
    codes.LEDGER_BEHIND,
    Level.NOTE,
    "The ledger does not have these contracts yet. The elevated job records them, with nothing to approve.",
)


def make_plan(
    paths: Sequence[str],
    env: str | None,
    base: str | None,
    connect: Connect,
    restore: Sequence[str] = (),
    *,
    changed_only: bool = False,
    members: bool | None = None,
    dbt: Path | None = None,
) -> Plan:
    """Raises ReconcilerError for a contract that the catalog shows to be wrong, as for broken YAML."""
    manifest = read_manifest(dbt) if dbt else None
    with _load_and_connect(paths, env, base, connect) as (history, opened):
        return refuse_bad_input(
            plan_against(history, paths, opened, restore, changed_only=changed_only, members=members, manifest=manifest)
        )


def plan_against(
    history: ProjectHistory,
    paths: Sequence[str],
    opened: OpenTarget,
    restore: Sequence[str] = (),
    *,
    changed_only: bool = False,
    members: bool | None = None,
    manifest: Manifest | None = None,
) -> Plan:
    """Plans contracts that are already loaded."""
    contracts = history.contracts
    touched = history.touched.as_of(contracts, clock.now()) if changed_only and history.touched else None
    comparer = _comparer(contracts, opened, members)
    governed, glob_findings = _governed(comparer, touched)
    comparison, live = comparer.plan(governed, restores=restoring(restore, [contract.name for contract in governed]))
    findings = (
        *comparison.findings,
        *_about_the_contracts(contracts, glob_findings),
        *(against_the_catalog(manifest, comparer, live) if manifest else ()),
        *_about_the_ledger(history, comparison),
        *([_about_the_scope(narrowed=touched is not None)] if changed_only else []),
        not_in_the_plan(contracts, comparison.review.opaque_groups, narrowed=touched is not None),
    )
    comparison = _with_display_names(replace(comparison, findings=findings), comparer)
    made = _as_plan(comparison, history, paths, opened, narrowed=touched is not None)
    return replace(made, needs=needs_shown(history, comparer, made.comparison, live))


class DriftReport(NamedTuple):
    report: Plan
    failed: bool  # something could not be checked, or a contract is wrong


def check_drift(
    paths: Sequence[str],
    env: str | None,
    base: str | None,
    connect: Connect,
    members: bool | None = None,
    dbt: Path | None = None,
) -> DriftReport:
    manifest = read_manifest(dbt) if dbt else None
    with _load_and_connect(paths, env, base, connect) as (history, opened):
        contracts = history.contracts
        comparer = _comparer(contracts, opened, members)
        governed, glob_findings = _governed(comparer, None)
        comparison = comparer.drift(governed)
        with_dbt = against_the_catalog(manifest, comparer, LiveState()) if manifest else []
        named = _with_display_names(replace(comparison, findings=(*comparison.findings, *glob_findings)), comparer)
    findings = (
        *comparison.findings,
        *_about_the_contracts(contracts, glob_findings),
        *with_dbt,
        *(stale(history.base, contracts) if history.base else ()),
    )
    comparison = replace(named, findings=findings)
    report = ranked(as_drift(comparison))
    return DriftReport(_as_plan(report, history, paths, opened), not report.complete or has_bad_input(comparison))


def refuse_bad_input(made: Plan) -> Plan:
    if has_bad_input(made.comparison):
        raise ReconcilerError(*(found for found in made.comparison.findings if found.level is not Level.NOTE))
    return made


@contextmanager
def _load_and_connect(
    paths: Sequence[str], env: str | None, base: str | None, connect: Connect
) -> Iterator[tuple[ProjectHistory, OpenTarget]]:
    contracts = load(paths, env, with_history=base is not None)
    with when_needed(connect, contracts.environment) as target:
        ledger = ledger_in_force(contracts, target) if base or contracts.environment.ledger else None
        yield history_from(contracts, paths, base, ledger), target()


def _comparer(contracts: Contracts, opened: OpenTarget, members: bool | None) -> Comparer:
    return Comparer(
        opened.workspace.reader.remembering(), contracts, contracts.environment, clock.now(), members
    ).classified()


def _governed(comparer: Comparer, touched: Touched | None) -> tuple[Sequence[Contract], list[Finding]]:
    governed, findings = comparer.governed(touched)
    everywhere = touched is None and not comparer.desired.is_partial
    contracts, more = offboard(comparer.reader, comparer.desired, governed, everywhere=everywhere)
    return contracts, [*findings, *more]


def _with_display_names(comparison: Comparison, comparer: Comparer) -> Comparison:
    names = comparer.reader.display_names(principals_in(comparison))
    return replace(comparison, review=replace(comparison.review, display_names=names))


def _as_plan(
    comparison: Comparison, history: ProjectHistory, paths: Sequence[str], opened: OpenTarget, *, narrowed: bool = False
) -> Plan:
    """Adds what it was made from, so that apply can load the same contracts."""
    contracts = history.contracts
    repository = Repository.around(contracts.roots[0])
    project = Path(os.path.relpath(contracts.roots[0], repository.top if repository else Path.cwd())).as_posix()
    inputs = Inputs(tuple(paths), repository.commit("HEAD") if repository else None, history.base, project, narrowed)
    via = contracts.environment.approval.via
    return Plan(opened.target, opened.connection, inputs, comparison, via, generated_at=clock.timestamp())


def _about_the_contracts(contracts: Contracts, glob_findings: Iterable[Finding]) -> list[Finding]:
    return [*(waived(found, contracts.guardrails, clock.today()) for found in glob_findings), *contracts.findings]


def _about_the_ledger(history: ProjectHistory, comparison: Comparison) -> list[Finding]:
    if not comparison.elevated:
        return [_LEDGER_BEHIND] if history.ledger_is_behind else []
    is_at_risk = history.ledger is None and history.contracts.environment.approval.via is not ApprovalKind.DIGEST
    return [_NO_LEDGER] if is_at_risk else []


def _about_the_scope(*, narrowed: bool) -> Finding:
    message = (
        "Only objects whose contracts changed since the base were compared. Any other may have drifted."
        if narrowed
        else "Everything was compared, since there is no usable base or a safeguard has changed."
    )
    return Finding(codes.CHANGED_ONLY, Level.NOTE, message)

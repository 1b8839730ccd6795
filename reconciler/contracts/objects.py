"""One contract for each object, of the bundles under the paths and of those elsewhere in their projects."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from reconciler.contracts.bundle import Bundle
from reconciler.contracts.discovery import COMPANIONS, Target, prefixes_meant_by, targets_in
from reconciler.contracts.merging import merged
from reconciler.contracts.problems import Problems
from reconciler.model import codes
from reconciler.model.contract import Contract
from reconciler.model.findings import Finding, Level
from reconciler.model.names import FullName


class Objects:
    """A table that several bundles load is under the paths if one of them is, and then with all that they say."""

    def __init__(self, problems: Problems, unheard: Problems) -> None:
        self._problems = problems
        self._unheard = unheard
        self._claims: defaultdict[FullName, list[tuple[Bundle, Contract]]] = defaultdict(list)

    def add(self, bundle: Bundle, contracts: Sequence[Contract]) -> None:
        """Those under the paths come first."""
        for contract in contracts:
            self._claims[contract.name].append((bundle, contract))

    def add_if_shared(self, bundle: Bundle, contracts: Sequence[Contract]) -> list[Contract]:
        """A bundle that is in no project counts only if it loads a table that is under the paths. Gives the rest."""
        shared = [each for each in contracts if each.name in self._claims]
        shared = [each for each in shared if _may_share(each.name, self._claims[each.name][0][0], bundle)]
        self.add(bundle, shared)
        return [each for each in contracts if each not in shared]

    def hear_if_shared(
        self, others: Sequence[tuple[Bundle, Sequence[Contract]]], listing: Problems, root: Path
    ) -> None:
        """An error outside the paths counts if it may hide some of the governance of a table in them.

        `listing` has the errors in the names of the files under `root`.
        """
        asked = {name: claims for name, claims in self._claims.items() if name.is_table and claims[0][0].in_scope}
        meant = {each for n in asked for each in ((n.schema, n.name), (None, n.name), (n.schema, None))}
        folders = {bundle.files.folder for claims in asked.values() for bundle, _ in claims}
        by_prefix = {(bundle.files.folder, bundle.files.prefix): (bundle, found) for bundle, found in others}

        def may_be_shared(bundle: Bundle, contracts: Sequence[Contract]) -> bool:
            files = bundle.files.files
            tables = {each.name for each in contracts if each.name.is_table}
            if tables and not any(_may_mislead(each, bundle) for each in _errors(bundle.scope.problems)):
                return not tables.isdisjoint(asked)
            glanced = (targets_in(files[kind]) for kind in ("ingestion", *COMPANIONS) if kind in files)
            named = [each for each in glanced if each is not None]
            if targets := set[Target]((name.schema, name.name) for name in tables).union(*named):
                whole = {each for each in targets if each[1]}
                return not meant.isdisjoint(whole or targets)
            # A companion with no target may have been meant for a bundle beside it.
            return bool(named) and ("ingestion" in files or bundle.files.folder in folders)

        def may_hide(path: Path) -> bool:
            owners = [
                by_prefix[key] for each in prefixes_meant_by(path.name) if (key := (path.parent, each)) in by_prefix
            ]
            if any(may_be_shared(*each) for each in owners):
                return True
            named = targets_in(path)
            return named is not None and (not (named or owners) or not meant.isdisjoint(named))

        if not asked:
            return
        heard = [each for each in _errors(listing) if not each.source or may_hide(root / each.source.file)]
        for bundle, contracts in others:
            if bundle.scope.problems.error_count and may_be_shared(bundle, contracts):
                heard += _errors(bundle.scope.problems)
        for finding in heard:
            self._problems.add(finding)

    def settled(self) -> tuple[dict[FullName, Contract], dict[FullName, Contract]]:
        """Those under the paths, and the rest."""
        here: dict[FullName, Contract] = {}
        elsewhere: dict[FullName, Contract] = {}
        for name, claims in self._claims.items():
            (first, contract), *others = claims
            rivals = [each for bundle, each in others if not _may_share(name, first, bundle)]
            for rival in rivals if first.in_scope else ():
                self._refuse(rival, contract)
            if others and not rivals:
                contract = merged(claims, self._problems if first.in_scope else self._unheard)
            (here if first.in_scope else elsewhere)[name] = contract
        return here, elsewhere

    def _refuse(self, contract: Contract, other: Contract) -> None:
        message = f"{contract.name.label} has two bundles: here and at {other.source.path}."
        advice = f"Keep one bundle for each {contract.name.type}"
        advice += ", or give each an ingestion file, in one project and environment." if contract.name.is_table else "."
        self._problems.error(codes.DUPLICATE_TABLE, contract.source, message, advice)


def _errors(problems: Problems) -> list[Finding]:
    return [each for each in problems.findings() if each.level is Level.ERROR]


def _may_mislead(problem: Finding, bundle: Bundle) -> bool:
    """Whether the bundle may have been meant for another table than it was taken for."""
    path = bundle.files.files.get("ingestion")
    is_in_ingestion = path and problem.source and problem.source.file == bundle.project.locate(path).file
    return bool(is_in_ingestion) or problem.code == codes.TARGET_MISMATCH


def _may_share(name: FullName, one: Bundle, other: Bundle) -> bool:
    return (
        name.is_table
        and all("ingestion" in each.files.files for each in (one, other))
        and one.project.file == other.project.file
        and one.scope.environment == other.scope.environment
    )

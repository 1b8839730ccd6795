"""One contract for each object, of the bundles under the paths and of those elsewhere in their projects."""

from collections import defaultdict
from collections.abc import Sequence

from reconciler.contracts.bundle import Bundle
from reconciler.contracts.discovery import tables_named_in
from reconciler.contracts.merging import merged
from reconciler.contracts.problems import Problems
from reconciler.model import codes
from reconciler.model.contract import Contract
from reconciler.model.findings import Level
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

    def add_if_shared(self, bundle: Bundle, contracts: Sequence[Contract]) -> None:
        """For a bundle that is in no project, and so counts only if it loads a table that is under the paths."""
        shared = (each for each in contracts if each.name in self._claims)
        self.add(bundle, [each for each in shared if _may_share(each.name, self._claims[each.name][0][0], bundle)])

    def hear_if_shared(self, bundle: Bundle, contracts: Sequence[Contract]) -> None:
        """The errors of a bundle outside the paths count if it may hold some of the governance of a table in them."""
        own = bundle.scope.problems
        if not own.error_count or "ingestion" not in bundle.files.files:
            return
        asked = [name for name, claims in self._claims.items() if name.is_table and claims[0][0].in_scope]
        if tables := {each.name for each in contracts if each.name.is_table}:
            is_shared = not tables.isdisjoint(asked)
        else:
            is_shared = not tables_named_in(bundle.files).isdisjoint(name.name for name in asked)
        for finding in own.findings() if is_shared else ():
            if finding.level is Level.ERROR:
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


def _may_share(name: FullName, one: Bundle, other: Bundle) -> bool:
    return (
        name.is_table
        and all("ingestion" in each.files.files for each in (one, other))
        and one.project.file == other.project.file
        and one.scope.environment == other.scope.environment
    )

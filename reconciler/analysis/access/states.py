"""Two states of the catalog, with what both the access diff and the guardrails ask of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from reconciler.analysis.access.holders import Holders
from reconciler.analysis.access.masking import TableMasking
from reconciler.model.access import Directory
from reconciler.model.contract import Contract
from reconciler.model.names import FullName
from reconciler.model.state import LiveState, TagId
from reconciler.model.tags import is_pii_key, pii_classes


@dataclass(frozen=True)
class State:
    live: LiveState
    directory: Directory

    @cached_property
    def holders(self) -> Holders:
        return Holders(self.live)

    def masking(self, name: FullName) -> TableMasking:
        return TableMasking(self.live.objects[name], self.live, self.directory)


@dataclass(frozen=True)
class Transition:
    before: State
    after: State
    contracts: Mapping[FullName, Contract]  # the whole project's

    def tags(self, name: FullName) -> list[tuple[TagId, str]]:
        """Every value that a tag which the review understands has before, after, or in the contract."""
        pairs = [
            (tag, value)
            for state in (self.before, self.after)
            if name in state.live.objects
            for tag, value in state.live.objects[name].tags.items()
            if _is_understood(tag.key)
        ]
        if contract := self.contracts.get(name):
            declared = contract.annotations.tags.items()
            pairs += ((tag, value) for tag, (value, _) in declared if _is_understood(tag.key) and value is not None)
        return list(dict.fromkeys(pairs))

    def pii(self, name: FullName) -> dict[str, str]:
        """Each PII column with its sensitivity, by the strictest of those. So no class decides its own judgement."""
        actual = self.after.live.objects.get(name)
        return pii_classes(self.tags(name), actual.columns if actual else ())


@cache
def _is_understood(key: str) -> bool:
    """A rule that reads another tag must name it here."""
    return is_pii_key(key) or key.startswith("class.") or key == "deprecated_removal_date"

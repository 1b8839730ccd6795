"""Keep Unity Catalog in step with YAML contracts, and hold data to them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reconciler.quality.api import Check, Column, ContractError, ContractViolationError, DataContract

__all__ = ["Check", "Column", "ContractError", "ContractViolationError", "DataContract", "__version__"]

__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    """On first use, so that importing the package costs nothing."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("reconciler.quality.api"), name)

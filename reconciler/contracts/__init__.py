"""Finds contract files, checks them, and resolves them to the desired state."""

from reconciler.contracts.loader import Contracts, load

__all__ = ["Contracts", "load"]

"""Reads an object's name from a plan, a report or a journal."""

from reconciler.model import codes
from reconciler.model.findings import ReconcilerError, error
from reconciler.model.names import FullName
from reconciler.model.securables import SecurableType


def decode_name(text: str, securable_type: str | None = None) -> FullName:
    """With no type, the number of parts tells a catalog, a schema and a table apart."""
    try:
        return FullName.of(text.split("."), SecurableType(securable_type) if securable_type else None)
    except ValueError as problem:
        advice = "The file is damaged, or a newer reconciler wrote it."
        raise ReconcilerError(error(codes.BAD_PLAN, f"A stored name cannot be read: {problem}.", advice)) from None

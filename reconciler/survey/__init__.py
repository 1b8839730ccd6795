"""Reads the catalog in rounds, and hands what it read to the pure code. It is given nothing that writes."""

from reconciler.survey.comparing import Survey

__all__ = ["Survey"]

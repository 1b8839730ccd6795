"""Arguments, wiring and exit codes. No decisions are made here."""

from reconciler.cli.app import main, run

__all__ = ["main", "run"]

"""Tries what the reconciler relies on, in one scratch schema of a workspace."""

"""Frozen values shared by every other package. No I/O."""

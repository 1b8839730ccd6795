"""Decides whether a saved plan may be applied, runs it in a safe order, and verifies it."""

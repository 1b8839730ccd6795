"""Writes contracts from a live catalog."""

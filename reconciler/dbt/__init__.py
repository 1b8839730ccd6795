"""Reads a dbt manifest: what dbt will write, and what contracts can say the same."""

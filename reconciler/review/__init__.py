"""Effective access, guardrails and waivers. Pure: two states of the catalog in, findings out."""

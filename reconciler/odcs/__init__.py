"""Reads and writes the Open Data Contract Standard, version 3."""

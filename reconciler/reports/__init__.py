"""Renders plans, drift reports, results and findings for people. Each medium escapes for itself."""

"""Holds data to its contract: frames in a pipeline, files, and live tables."""

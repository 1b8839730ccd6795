"""The REST calls of a workspace."""

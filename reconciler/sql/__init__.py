"""The one place where text becomes SQL."""

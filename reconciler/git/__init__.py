"""Reads the contracts as earlier and later commits had them. The only code that runs git."""

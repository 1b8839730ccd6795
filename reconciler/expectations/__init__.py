"""Quality rules as SQL, and what can be told from their text. Nothing here runs a query."""

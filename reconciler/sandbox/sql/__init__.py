"""SQL text: tokens, names, types and queries, as Databricks reads them."""

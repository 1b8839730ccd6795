"""Running Databricks queries on DuckDB, with privileges, masks and row filters applied."""

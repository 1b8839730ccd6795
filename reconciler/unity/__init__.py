"""The only code that talks to Databricks. `sql` and `ddl` are plain text; the rest imports the SDK, which is slow."""

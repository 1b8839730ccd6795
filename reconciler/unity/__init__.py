"""The only code that talks to Databricks. Most of it imports the SDK, which is slow."""

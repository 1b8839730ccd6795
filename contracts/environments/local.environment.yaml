# yaml-language-server: $schema=../../schemas/environment.schema.json
name: local
adapter: sandbox
parameters:
  reconciler:
    sandbox: {path: .reconciler/local.duckdb, seed: seed.sql}

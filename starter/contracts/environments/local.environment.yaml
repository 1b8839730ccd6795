# A sandbox on this machine, to rehearse on. Delete its file to load the seed again.
name: local
adapter: sandbox
parameters:
  reconciler:
    sandbox: {path: .reconciler/local.duckdb, seed: seed.sql}

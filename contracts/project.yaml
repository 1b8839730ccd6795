# yaml-language-server: $schema=../schemas/project.schema.json
# A small web shop. `local` is a sandbox, so everything here runs without a workspace.
name: web_shop
default_environment: local

environments:
  local: environments/local.environment.yaml
  prod: environments/prod.environment.yaml

defaults:
  catalog: main
  schemas: {bronze: bronze, silver: silver, gold: gold}
  annotations:
    table:
      tags: {domain: sales}
  operations:
    ownership: {support_group: data-engineers}
    expected_frequency: daily

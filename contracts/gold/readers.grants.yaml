# yaml-language-server: $schema=../../schemas/grants.schema.json
tables: [main.gold.*]
grants:
  - {principal: analysts, privileges: [SELECT]}
  - {principal: marketing, privileges: [SELECT]}

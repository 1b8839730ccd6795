# yaml-language-server: $schema=../../schemas/access.schema.json
grants:
  - {principal: analysts, privileges: [SELECT]}
  - {principal: marketing, privileges: [SELECT]}

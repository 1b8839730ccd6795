# yaml-language-server: $schema=../../schemas/schema.schema.json
target: {schema: gold}
description: Figures for reports.
grants:
  - {principal: account users, privileges: [USE SCHEMA]}

# yaml-language-server: $schema=../../schemas/schema.schema.json
target: {schema: bronze}
description: Payloads as they arrived.
grants:
  - {principal: data-engineers, privileges: [USE SCHEMA, SELECT]}

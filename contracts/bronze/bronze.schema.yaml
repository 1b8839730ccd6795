# yaml-language-server: $schema=../../schemas/schema.schema.json
target: {schema: bronze}
description: Payloads as they arrived.

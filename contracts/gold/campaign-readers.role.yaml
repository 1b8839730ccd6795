# yaml-language-server: $schema=../../schemas/role.schema.json
description: Plans campaigns from the reports.
read: [main.gold.*]
members:
  - marketing

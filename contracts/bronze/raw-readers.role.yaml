# yaml-language-server: $schema=../../schemas/role.schema.json
# Each table by itself: a grant on the schema would outlast a rebuild, and the payload's mask would not.
read: [main.bronze.*]
members:
  - data-engineers

# yaml-language-server: $schema=../../schemas/annotations.schema.json
# With no ingestion file, a companion names the table.
target: {schema: silver, table: s_orders}
table:
  description: One row per order.
columns:
  amount:
    description: The order's total in euros, with tax.
  status:
    description: open, paid or refunded.
